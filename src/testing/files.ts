import { ApiError, refuse } from './errors.js';
import { type Exchange, MEGABYTE, type Route, readBody } from './http.js';
import { everyBlock } from './rules/content.js';
import { newId, type Turn } from './wire.js';

const MAX_FILE_BYTES = 500 * MEGABYTE;

export interface StoredFile {
  id: string;
  type: 'file';
  filename: string;
  mime_type: string;
  size_bytes: number;
  created_at: string;
  downloadable: false;
  data: Buffer;
}

/** The Files API. */
export class Files {
  readonly stored: StoredFile[] = [];
  readonly #byId = new Map<string, StoredFile>();

  readonly routes: Route[] = [
    ['POST /v1/files', (exchange) => this.#upload(exchange)],
    ['GET /v1/files/:id', ({ id }) => metadataOf(this.#find(id))],
    ['DELETE /v1/files/:id', ({ id }) => this.#delete(id)],
  ];

  checkReferences(turns: Turn[]): void {
    for (const block of everyBlock(turns)) {
      const id = block.type === 'container_upload' ? String(block.file_id) : block.source?.file_id;
      if (id !== undefined && !this.#byId.has(id)) refuse(`File not found: ${id}`, 404);
    }
  }

  async #upload({ request }: Exchange): Promise<object> {
    const headers = { 'content-type': request.headers['content-type'] ?? '' };
    const form = await new Response(await readBody(request, MAX_FILE_BYTES), { headers })
      .formData()
      .catch(() => refuse('The request body is not valid multipart/form-data.'));
    const upload = form.get('file');
    if (upload === null || typeof upload === 'string') refuse('file: Field required');
    const file: StoredFile = {
      id: newId('file'),
      type: 'file',
      filename: upload.name,
      mime_type: upload.type,
      size_bytes: upload.size,
      created_at: new Date().toISOString(),
      downloadable: false,
      data: Buffer.from(await upload.arrayBuffer()),
    };
    this.stored.push(file);
    this.#byId.set(file.id, file);
    return metadataOf(file);
  }

  #delete(id: string): object {
    this.stored.splice(this.stored.indexOf(this.#find(id)), 1);
    this.#byId.delete(id);
    return { id, type: 'file_deleted' };
  }

  #find(id: string): StoredFile {
    const file = this.#byId.get(id);
    if (!file) throw new ApiError(404, { message: `File not found: ${id}` });
    return file;
  }
}

function metadataOf({ data: _, ...metadata }: StoredFile): object {
  return metadata;
}

import { readFile, stat } from 'node:fs/promises';
import { dirname, resolve } from 'node:path';
import { type ImageMeta, imageMeta } from 'image-meta';
import { refuse } from '../../core/errors.js';
import { IMAGE_TYPES, MAX_IMAGE_PIXELS } from '../../core/limits.js';
import { reasonOf } from './problems.js';

export interface Attachment {
  path: string;
  mediaType: string;
}

const PDF_BYTES = 32e6;
/** The API takes 10 MB, counted in base64. */
const IMAGE_BYTES = 7.5e6;

function measureImage(bytes: Buffer): ImageMeta | undefined {
  try {
    return imageMeta(bytes);
  } catch {
    return undefined;
  }
}

/** By content, because the API refuses a PNG that is sent as the JPEG its name claims. */
async function mediaTypeOf(path: string): Promise<string> {
  const unreadable = (thrown: unknown): never =>
    refuse(`Cannot read the attachment ${path}: ${reasonOf(thrown)}. Correct the path, or leave it empty for none.`);
  const stats = await stat(path).catch(unreadable);
  if (!stats.isFile()) unreadable('it is not a file');
  if (stats.size > PDF_BYTES) refuse(`The attachment ${path} is over ${PDF_BYTES / 1e6} MB. Split or compress it.`);
  const bytes = await readFile(path).catch(unreadable);
  const image = measureImage(bytes);
  const mediaType = IMAGE_TYPES[image?.type ?? ''];
  if (!image || !mediaType) {
    if (bytes.subarray(0, 1024).includes('%PDF-')) return 'application/pdf';
    refuse(`The attachment ${path} is not a PDF, JPEG, PNG, GIF or WebP. Convert it to one.`);
  }
  if (bytes.length > IMAGE_BYTES || Math.max(image.width, image.height) > MAX_IMAGE_PIXELS) {
    refuse(`The image ${path} is over ${IMAGE_BYTES / 1e6} MB or ${MAX_IMAGE_PIXELS} pixels on a side. Scale it down.`);
  }
  return mediaType;
}

/** Finds the files that an input names. Each is looked at once, so every pass over the rows gives the same answer. */
export function attachmentFinder(inputPath: string): (name: string) => Promise<Attachment> {
  const isStream = inputPath === '-' || /^\/(dev\/(stdin$|fd\/)|proc\/)/.test(inputPath);
  const folder = resolve(isStream ? '.' : dirname(inputPath));
  const mediaTypes = new Map<string, string>();
  return async (name: string): Promise<Attachment> => {
    const path = resolve(folder, name);
    const mediaType = mediaTypes.get(path) ?? (await mediaTypeOf(path));
    mediaTypes.set(path, mediaType);
    return { path, mediaType };
  };
}

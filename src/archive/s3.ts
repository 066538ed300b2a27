import { paginateListObjectsV2, S3 } from '@aws-sdk/client-s3';
import type { Storage } from './storage.js';

const REMOVED_AT_ONCE = 1000;
const SILENCE_MS = 10_000;
/** A request's wait for a socket counts as silence, so those of a step must not queue many deep. */
const AGENT = { maxSockets: 128 };

/** A bucket, reached with the credentials, region and endpoint that any AWS tool would use here. */
export function openBucket(Bucket: string, prefix: string): Storage {
  const { AWS_ENDPOINT_URL_S3, AWS_ENDPOINT_URL, AWS_REGION, AWS_DEFAULT_REGION } = process.env;
  const isAmazon = !AWS_ENDPOINT_URL_S3 && !AWS_ENDPOINT_URL;
  const client = new S3({
    // Other stores seldom have regions, a host name for each bucket, or Amazon's newer checksums.
    region: AWS_REGION || AWS_DEFAULT_REGION || (isAmazon ? undefined : 'us-east-1'),
    forcePathStyle: !isAmazon,
    requestChecksumCalculation: 'WHEN_REQUIRED',
    followRegionRedirects: true,
    requestHandler: { connectionTimeout: SILENCE_MS, socketTimeout: SILENCE_MS, httpAgent: AGENT, httpsAgent: AGENT },
  });

  async function* list(folder: string): AsyncGenerator<string> {
    for await (const { Contents = [] } of paginateListObjectsV2({ client }, { Bucket, Prefix: prefix + folder })) {
      for (const { Key = '' } of Contents) yield Key.slice(prefix.length);
    }
  }

  return {
    async create() {},
    async write(name, bytes) {
      await client.putObject({ Bucket, Key: prefix + name, Body: bytes });
    },
    async flush() {},
    async read(name) {
      try {
        const { Body } = await client.getObject({ Bucket, Key: prefix + name });
        return Body && Buffer.from(await Body.transformToByteArray());
      } catch (error) {
        if ((error as Error).name === 'NoSuchKey') return undefined;
        throw error;
      }
    },
    list,
    async remove(names) {
      const objects = names.filter((name) => !name.endsWith('/'));
      for (const folder of names.filter((name) => name.endsWith('/'))) {
        for await (const name of list(folder)) objects.push(name);
      }
      let refusal: string | undefined;
      for (let from = 0; from < objects.length; from += REMOVED_AT_ONCE) {
        const Objects = objects.slice(from, from + REMOVED_AT_ONCE).map((name) => ({ Key: prefix + name }));
        const { Errors: [refused] = [] } = await client.deleteObjects({ Bucket, Delete: { Objects, Quiet: true } });
        if (refused) refusal = `${refused.Key} was not deleted: ${refused.Message}`;
      }
      if (refusal) throw new Error(refusal);
    },
    close: () => client.destroy(),
  };
}

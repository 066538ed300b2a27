import { measureImage } from './blocks.js';
import { LIMITS } from './limits.js';
import { onceFor } from './once.js';
import { mayHavePieces, type Piece, piecesOf, withPieces } from './pieces.js';
import type { Entry } from './transcript.js';

/** How much of a request's room for images and documents some blocks take. */
interface Load {
  bytes: number;
  images: number;
  largeImages: number;
}

export const NO_MEDIA: Load = { bytes: 0, images: 0, largeImages: 0 };

/** The API takes images above this size only in a request that holds few. */
const FEW = { images: 20, pixels: 2000 };
/** To leave an image out breaks the prompt cache, so many go at once. */
const SHARE_TO_KEEP = 1 / 2;
const NOTE: Piece = { type: 'text', text: '[This image is left out, to make room for later ones.]' };

const maxImagesOf = (model: string): number => (/claude-(3-|[a-z]+-4-([0-5](?!\d)|\d{8}))/.test(model) ? 100 : 600);

const loadOfMedia = onceFor((piece: Piece): Load => {
  const data = piece.type === 'image' && piece.source.type === 'base64' && piece.source.data;
  const isLarge = data && measureImage(Buffer.from(data, 'base64')).longestSide > FEW.pixels;
  return { bytes: JSON.stringify(piece).length, images: piece.type === 'image' ? 1 : 0, largeImages: isLarge ? 1 : 0 };
});

const loadOf = (piece: Piece): Load =>
  piece.type === 'text' || piece.type === 'browser_state' ? NO_MEDIA : loadOfMedia(piece);

function combine(load: Load, piece: Piece, sign: 1 | -1): Load {
  const { bytes, images, largeImages } = loadOf(piece);
  return {
    bytes: load.bytes + sign * bytes,
    images: load.images + sign * images,
    largeImages: load.largeImages + sign * largeImages,
  };
}

export const plus = (load: Load, piece: Piece): Load => combine(load, piece, 1);

export function fits({ bytes, images, largeImages }: Load, model: string, share = 1): boolean {
  const maxImages = largeImages > 0 ? FEW.images : maxImagesOf(model);
  return bytes <= LIMITS.mediaBytesPerRun * share && images <= maxImages * share;
}

/** A tool can take another screenshot, but nothing could bring back what a user has sent. */
export const givesWay = (entry: Entry, piece: Piece): boolean => entry.kind === 'results' && piece.type === 'image';

const findMedia = onceFor((entry: Entry): Piece[] =>
  piecesOf(entry).flatMap(({ piece }) => (loadOf(piece) === NO_MEDIA ? [] : piece)),
);

export const mediaIn = (entry: Entry): Piece[] => (mayHavePieces(entry) ? findMedia(entry) : []);

/** Leaves the oldest images out, if the entry at `latest` would not fit beside them. Gives the load that remains. */
export function makeRoomForMedia(entries: Entry[], latest: number, model: string): { load: Load; isEdited: boolean } {
  const whole = entries
    .slice(0, latest + 1)
    .flatMap(mediaIn)
    .reduce(plus, NO_MEDIA);
  let load = whole;
  for (let index = 0; index < latest && !fits(whole, model); index++) {
    const entry = entries[index] as Entry;
    entries[index] = withPieces(entry, (piece) => {
      if (!givesWay(entry, piece) || fits(load, model, SHARE_TO_KEEP)) return piece;
      load = combine(load, piece, -1);
      return NOTE;
    });
  }
  return { load, isEdited: load !== whole };
}

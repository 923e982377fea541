// Reads one file out of a tar archive as that arrives.

const BLOCK = 512;
const NAME_BYTES = 100;
const SIZE_FIELD = [124, 136] as const;
const decoder = new TextDecoder();

/** The contents of the first entry whose name matches, or nothing. */
export async function* fileInTar(archive: AsyncIterable<Uint8Array>, wanted: RegExp): AsyncGenerator<Uint8Array, void> {
  const header = new Uint8Array(BLOCK);
  let [filled, toSkip, toYield] = [0, 0, 0];
  for await (let rest of archive) {
    while (rest.length > 0) {
      const piece = rest.subarray(0, toYield || toSkip || BLOCK - filled);
      rest = rest.subarray(piece.length);
      if (toYield > 0) {
        yield piece;
        toYield -= piece.length;
        if (toYield === 0) return;
      } else if (toSkip > 0) {
        toSkip -= piece.length;
      } else {
        header.set(piece, filled);
        filled = (filled + piece.length) % BLOCK;
        if (filled > 0) continue;
        const [name = ""] = decoder.decode(header.subarray(0, NAME_BYTES)).split("\0");
        if (wanted.test(name)) toYield = sizeIn(header);
        else toSkip = Math.ceil(sizeIn(header) / BLOCK) * BLOCK;
      }
    }
  }
}

/** In octal, or from 8 GiB in binary, which the first bit announces. */
function sizeIn(header: Uint8Array): number {
  const field = header.subarray(...SIZE_FIELD);
  if (field[0] === 0x80) return field.subarray(1).reduce((size, byte) => size * 256 + byte, 0);
  return parseInt(decoder.decode(field), 8) || 0;
}

// SHA-256, as in FIPS 180-4, for where the browser's own will not do: a page on plain HTTP has no `crypto.subtle`.

import { hex } from "anser/src/hex";

/** The browser's is faster, but needs it all in memory. */
const MAX_NATIVE_BYTES = 2 ** 28;
const BLOCK_BYTES = 64;
/** A whole number of blocks, and few enough that the page stays responsive. */
const SLICE_BYTES = 2 ** 21;

const PRIMES: number[] = [];
for (let number = 2; PRIMES.length < 64; number++) if (PRIMES.every((prime) => number % prime)) PRIMES.push(number);

const fraction = (root: number) => (root % 1) * 2 ** 32;
const START = Int32Array.from(PRIMES.slice(0, 8), (prime) => fraction(Math.sqrt(prime)));
const ROUNDS = Int32Array.from(PRIMES, (prime) => fraction(Math.cbrt(prime)));

const at = (words: Int32Array, index: number) => words[index] as number;
const rotate = (word: number, bits: number) => (word >>> bits) | (word << (32 - bits));

function absorb(state: Int32Array, blocks: DataView) {
  const words = new Int32Array(64);
  for (let offset = 0; offset < blocks.byteLength; offset += BLOCK_BYTES) {
    for (let i = 0; i < 16; i++) words[i] = blocks.getInt32(offset + 4 * i);
    for (let i = 16; i < 64; i++) {
      const early = at(words, i - 15);
      const late = at(words, i - 2);
      const mixed =
        (rotate(early, 7) ^ rotate(early, 18) ^ (early >>> 3)) + (rotate(late, 17) ^ rotate(late, 19) ^ (late >>> 10));
      words[i] = at(words, i - 16) + at(words, i - 7) + mixed;
    }
    let [a, b, c, d] = [at(state, 0), at(state, 1), at(state, 2), at(state, 3)];
    let [e, f, g, h] = [at(state, 4), at(state, 5), at(state, 6), at(state, 7)];
    for (let i = 0; i < 64; i++) {
      const choice = (rotate(e, 6) ^ rotate(e, 11) ^ rotate(e, 25)) + ((e & f) ^ (~e & g));
      const majority = (rotate(a, 2) ^ rotate(a, 13) ^ rotate(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
      const sum = (h + choice + at(ROUNDS, i) + at(words, i)) | 0;
      h = g;
      g = f;
      f = e;
      e = (d + sum) | 0;
      d = c;
      c = b;
      b = a;
      a = (sum + majority) | 0;
    }
    [a, b, c, d, e, f, g, h].forEach((word, i) => (state[i] = at(state, i) + word));
  }
}

/** A one bit, zeros, and the length in bits, to the end of a block. */
function padding(size: number) {
  const bytes = new Uint8Array(Math.ceil((size + 9) / BLOCK_BYTES) * BLOCK_BYTES - size);
  bytes[0] = 0x80;
  new DataView(bytes.buffer).setBigUint64(bytes.length - 8, BigInt(size) * 8n);
  return bytes;
}

/** In hex. `onRead` is told how many bytes are done, and can throw to stop it. */
export async function sha256(content: Blob, onRead: (bytes: number) => void): Promise<string> {
  if (Reflect.has(crypto, "subtle") && content.size <= MAX_NATIVE_BYTES) {
    onRead(0);
    return hex(new Uint8Array(await crypto.subtle.digest("SHA-256", await content.arrayBuffer())));
  }
  const [state, padded] = [START.slice(), new Blob([content, padding(content.size)])];
  for (let offset = 0; offset < padded.size; offset += SLICE_BYTES) {
    onRead(offset);
    absorb(state, new DataView(await padded.slice(offset, offset + SLICE_BYTES).arrayBuffer()));
  }
  return Array.from(state, (word) => (word >>> 0).toString(16).padStart(8, "0")).join("");
}

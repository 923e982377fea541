// FP16 and BF16, which most runtimes have no arrays for. Narrowing rounds to the nearest, and a tie to even.

const SIGN = 0x8000;
const FP16_INFINITY = 0x7c00;
const FP16_NAN = 0x7e00;
const BF16_NAN = 0x7fc0;

export function toFp16(values: Float32Array): Uint16Array {
  return Uint16Array.from(bitsOf(values), (bits, index) => {
    const magnitude = Math.abs(values[index] ?? NaN);
    if (Number.isNaN(magnitude)) return FP16_NAN;
    // Subnormals have the spacing of the smallest exponent. A fraction that rounds up carries into the exponent.
    const exponent = Math.max(((bits >>> 23) & 0xff) - 127, -14);
    const rounded = (exponent + 14) * 1024 + roundToEven(magnitude * 2 ** (10 - exponent));
    return ((bits >>> 16) & SIGN) | Math.min(rounded, FP16_INFINITY);
  });
}

export function fromFp16(halves: Uint16Array): Float32Array {
  return Float32Array.from(halves, (bits) => {
    const [sign, exponent, fraction] = [bits & SIGN ? -1 : 1, (bits >> 10) & 0x1f, bits & 0x3ff];
    if (exponent === 0x1f) return fraction ? NaN : sign * Infinity;
    return sign * (exponent ? (1024 + fraction) * 2 ** (exponent - 25) : fraction * 2 ** -24);
  });
}

export function toBf16(values: Float32Array): Uint16Array {
  return Uint16Array.from(bitsOf(values), (bits, index) =>
    Number.isNaN(values[index]) ? BF16_NAN : roundToEven(bits / 0x10000),
  );
}

export function fromBf16(halves: Uint16Array): Float32Array {
  return new Float32Array(Uint32Array.from(halves, (bits) => bits << 16).buffer);
}

function bitsOf(values: Float32Array): Uint32Array {
  return new Uint32Array(values.buffer, values.byteOffset, values.length);
}

function roundToEven(value: number): number {
  return value % 1 === 0.5 ? 2 * Math.round(value / 2) : Math.round(value);
}

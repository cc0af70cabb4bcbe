/** The length of -0.0000012345678901234567. */
export const MOST_NUMBER_BYTES = 25;

const ZERO = 48;
const POINT = 46;
const BILLION = 1e9;

/** Writes a number below 2^31 with at least `leastDigits` digits. */
function writeDigits(out: Uint8Array, start: number, value: number, leastDigits: number): number {
  let digits = 1;
  for (let rest = value; rest >= 10; rest = (rest / 10) | 0) digits++;
  const end = start + Math.max(digits, leastDigits);
  for (let at = end - 1, rest = value; at >= start; at--, rest = (rest / 10) | 0)
    out[at] = ZERO + (rest % 10);
  return end;
}

function writeInteger(out: Uint8Array, start: number, value: number): number {
  if (value < BILLION) return writeDigits(out, start, value | 0, 1);
  const low = value % BILLION;
  return writeDigits(out, writeDigits(out, start, ((value - low) / BILLION) | 0, 1), low | 0, 9);
}

/**
 * Writes a finite number as text that parses back to the same number, and returns the end. Most
 * readings have three decimals at most, and for those this is several times faster than String().
 */
export function writeNumber(out: Uint8Array, start: number, value: number): number {
  if (value >= 0 && Number.isSafeInteger(value)) return writeInteger(out, start, value);

  const thousandths = Math.round(value * 1000);
  if (value > 0 && value < 1e12 && thousandths / 1000 === value) {
    const point = writeInteger(out, start, Math.floor(value));
    out[point] = POINT;
    let end = writeDigits(out, point + 1, (thousandths % 1000) | 0, 3);
    while (out[end - 1] === ZERO) end--;
    return end;
  }

  const text = String(value);
  for (let i = 0; i < text.length; i++) out[start + i] = text.charCodeAt(i);
  return start + text.length;
}

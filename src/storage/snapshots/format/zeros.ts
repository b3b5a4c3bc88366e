/** Whether every byte from `start` to `end` is zero. The range is not empty. */
export function isAllZeros(bytes: Buffer, start: number, end: number): boolean {
  // Bytes that equal themselves shifted by one are all the same, and this compares them natively.
  return bytes[start] === 0 && bytes[end - 1] === 0 && bytes.compare(bytes, start + 1, end, start, end - 1) === 0;
}

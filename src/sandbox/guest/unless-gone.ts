/** Files and processes come and go while they are read, and an agent can take away the right to. */
export function unlessGone<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

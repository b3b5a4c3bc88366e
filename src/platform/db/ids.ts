/** Whether PostgreSQL takes this as a `uuid`. Any other text names no row, and must not reach such a parameter. */
export function isId(text: string): boolean {
  return /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/i.test(text);
}

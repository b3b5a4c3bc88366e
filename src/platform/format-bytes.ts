const UNITS = ["bytes", "KiB", "MiB", "GiB", "TiB"];

export function formatBytes(bytes: number): string {
  const power = Math.min(UNITS.length - 1, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  return bytes === 1 ? "1 byte" : `${Number((bytes / 1024 ** power).toFixed(1))} ${UNITS[power]}`;
}

const SIGNATURES = {
  "image/png": /^\x89PNG\r\n/,
  "image/jpeg": /^\xff\xd8\xff/,
  "image/gif": /^GIF8[79]a/,
  "image/webp": /^RIFF....WEBP/s,
};

/** Models take these kinds of picture, and none can hold a script. */
export type ImageType = keyof typeof SIGNATURES;

/** Goes by the bytes, whatever their sender called them. */
export function imageTypeOf(bytes: Buffer): ImageType | undefined {
  const start = bytes.toString("latin1", 0, 12);
  return (Object.keys(SIGNATURES) as ImageType[]).find((type) => SIGNATURES[type].test(start));
}

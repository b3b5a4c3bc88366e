type Write = (details: object, message: string) => void;

/** The part of pino's interface that the server uses. */
export interface Log {
  debug: Write;
  info: Write;
  warn: Write;
  error: Write;
}

const ignore = (): void => {};

export const SILENT: Log = { debug: ignore, info: ignore, warn: ignore, error: ignore };

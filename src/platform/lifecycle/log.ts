type Write = (details: object, message: string) => void;

/** The part of pino's interface that the server uses. */
export interface Log {
  debug: Write;
  info: Write;
  warn: Write;
  error: Write;
}

/** A log that is one server's own, though several may be given the same. */
export function ownLog(log: Log): Log {
  return {
    debug: (details, message) => log.debug(details, message),
    info: (details, message) => log.info(details, message),
    warn: (details, message) => log.warn(details, message),
    error: (details, message) => log.error(details, message),
  };
}

const ignore = (): void => {};

export const SILENT: Log = { debug: ignore, info: ignore, warn: ignore, error: ignore };

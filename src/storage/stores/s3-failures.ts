// What the errors of S3 and of its SDK mean for the store.
import { CheckpointStoreUnavailable, ConfigurationError, messageOf, TidemarkError } from "../../platform/errors.js";

interface SdkError {
  name?: string;
  $metadata?: { httpStatusCode?: number; clockSkewCorrected?: boolean };
}

const PASSING = new Set(["RequestTimeout", "IncompleteBody", "XAmzContentSHA256Mismatch", "ExpiredToken"]);

export function statusOf(error: unknown): number | undefined {
  return (error as SdkError | undefined)?.$metadata?.httpStatusCode;
}

/** A reply to HEAD has no body, so its 404 is a bare `NotFound`. */
export function isMissingKey(error: unknown): boolean {
  return statusOf(error) === 404 && ["NoSuchKey", "NotFound"].includes((error as SdkError).name ?? "");
}

export function mayPass(error: unknown): boolean {
  if (error instanceof TidemarkError) return false;
  const { name = "", $metadata } = (error ?? {}) as SdkError;
  if (PASSING.has(name) || $metadata?.clockSkewCorrected) return true;
  const status = statusOf(error);
  if (status === undefined || status < 300) return adviceFor(error, "") === undefined;
  return status === 408 || status === 429 || (status >= 500 && status !== 501 && status !== 507);
}

/** A failure that only another setting can cure is a `ConfigurationError`. `permission` is what the request needs. */
export function toStoreError(cause: unknown, location: string, action: string, permission: string): TidemarkError {
  if (cause instanceof TidemarkError) return cause;
  const status = statusOf(cause);
  const answer = status && status >= 300 ? `${status} ${(cause as SdkError).name}, ` : "";
  const message = `The checkpoint store ${location} could not ${action}: ${answer}${messageOf(cause).replace(/\.$/, "")}.`;
  const advice = adviceFor(cause, permission);
  if (advice) return new ConfigurationError(`${message} ${advice}`, { cause });
  return new CheckpointStoreUnavailable(message, { cause });
}

function adviceFor(error: unknown, permission: string): string | undefined {
  switch ((error as SdkError | undefined)?.name) {
    case "NoSuchBucket":
    case "InvalidBucketName":
      return "Create the bucket, or correct its name.";
    case "CredentialsProviderError":
      return "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or use a profile or a role.";
    case "InvalidAccessKeyId":
    case "SignatureDoesNotMatch":
      return "Check the access key and its secret.";
    case "RequestTimeTooSkewed":
      return "Set this machine's clock.";
    case "PermanentRedirect":
    case "AuthorizationHeaderMalformed":
      return "Set `region` to the bucket's region.";
  }
  if (/Region is missing/.test(messageOf(error))) return "Set `region` or AWS_REGION.";
  const status = statusOf(error);
  return status === 401 || status === 403 ? `The credentials need the permission ${permission}.` : undefined;
}

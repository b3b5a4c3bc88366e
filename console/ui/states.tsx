// What stands in for content that is loading, missing, refused or broken.

import { AlertIcon, type Icon, LockIcon, SearchIcon } from "@primer/octicons-react";
import type { UseQueryResult } from "@tanstack/react-query";
import type { ReactNode } from "react";
import { statusOf } from "../../src/client/errors";
import { isPassing } from "../api/queries";

export function Spinner(): ReactNode {
  return <span className="spinner" aria-hidden="true" />;
}

export function Loading(): ReactNode {
  return (
    <div className="blank" role="status">
      <span className="row">
        <Spinner /> Loading…
      </span>
    </div>
  );
}

export function Empty({
  icon: Picture = SearchIcon,
  title,
  children,
}: {
  icon?: Icon;
  title: string;
  children?: ReactNode;
}): ReactNode {
  return (
    <div className="blank">
      <Picture size={24} />
      <strong>{title}</strong>
      {children}
    </div>
  );
}

export function Failure({ error, retry }: { error: Error; retry: () => unknown }): ReactNode {
  const status = statusOf(error);
  if (status === 403)
    return (
      <Empty icon={LockIcon} title="Not allowed">
        <p>{error.message}</p>
      </Empty>
    );
  if (status === 404 || status === 410)
    return (
      <Empty title="Not found">
        <p>{error.message}</p>
      </Empty>
    );
  return (
    <div role="alert">
      <Empty icon={AlertIcon} title="This could not be loaded">
        <p>{error.message}</p>
        <button type="button" onClick={retry}>
          Try again
        </button>
      </Empty>
    </div>
  );
}

/** Why an action failed, if it did. */
export function Problem({ error }: { error: Error | null | undefined }): ReactNode {
  if (!error) return null;
  const forbidden = statusOf(error) === 403;
  return (
    <p className="flash danger" role="alert">
      {forbidden && "Not allowed. "}
      {error.message}
    </p>
  );
}

/** What was loaded stays on show through an outage, and while its user signs in again. */
export function Loaded<T>({
  query,
  children,
}: {
  query: UseQueryResult<T>;
  children: (data: T) => ReactNode;
}): ReactNode {
  const { data, error, refetch } = query;
  const passes = isPassing(error) || statusOf(error) === 401;
  if (error && (data === undefined || !passes)) return <Failure error={error} retry={() => refetch()} />;
  return data === undefined ? <Loading /> : children(data);
}

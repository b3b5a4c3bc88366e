import type { ReactNode } from "react";
import type { WorkspacePlace } from "../../src/client/calls/workspaces";
import { useApi } from "../api/queries";
import { reveal } from "../code/unseen";
import { count } from "../ui/format";
import { Problem } from "../ui/states";

/** A longer list starts folded, so that the changes stay in view. */
const MAX_UNFOLDED = 10;

interface Props {
  place: WorkspacePlace;
  total: number;
}

/** The paths that a checkpoint lacks, and why. */
export function LeftOut({ place, total }: Props): ReactNode {
  const { data, error } = useApi(["workspace", place], (api) => api.workspace(place).info(), { fixed: true });
  const listed = data?.skipped ?? [];
  return (
    <details className="box padded" open={total <= MAX_UNFOLDED}>
      <summary>{count(total, "path", "paths")} left out of this checkpoint</summary>
      <Problem error={error} />
      <ul aria-label="Left out">
        {listed.map(({ path, reason }) => (
          <li key={path} className="row">
            <code className="clipped">{reveal(path)}</code> <span className="muted whole">{reason}</span>
          </li>
        ))}
      </ul>
      {data && total > listed.length && <p className="muted">And {count(total - listed.length, "other", "others")}.</p>}
    </details>
  );
}

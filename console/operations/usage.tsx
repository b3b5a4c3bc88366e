import { CreditCardIcon } from "@primer/octicons-react";
import { type ReactNode, useMemo } from "react";
import type { Usage } from "../../src/client/wire/usage";
import type { Grouping } from "../../src/client/wire/usage-terms";
import { agentName, useApi } from "../api/queries";
import { usePageTitle, useParameters } from "../shell/location";
import { count } from "../ui/format";
import { Empty, Loaded } from "../ui/states";
import { totalCost } from "./cost";
import { usePeriod } from "./periods";

const REFRESH_MS = 30_000;
const GROUPS = { agent: "By agent", user: "By user", model: "By model", day: "By day (UTC)" };

function nameOf(row: Usage, grouping: Grouping): string {
  const name = row[grouping];
  if (!name) return "Not named";
  return grouping === "agent" ? agentName(name) : name;
}

function Rows({ rows, grouping }: { rows: Usage[]; grouping: Grouping }): ReactNode {
  if (rows.length === 0) return <Empty icon={CreditCardIcon} title="No tokens were used in this time" />;
  const tokens = rows.reduce((sum, row) => sum + row.tokens, 0);
  return (
    <section className="box">
      <h2 className="box-head row">
        <span className="grow">{count(tokens, "token")}</span> <span>{totalCost(rows)}</span>
      </h2>
      <ul className="rows">
        {rows.map((row) => (
          <li key={row[grouping] ?? ""} className="row">
            <div className="grow">
              <strong>{nameOf(row, grouping)}</strong>
              <p className="muted small">
                {count(row.input_tokens)} input · {count(row.cache_read_input_tokens)} read from the cache ·{" "}
                {count(row.cache_creation_input_tokens)} written to it · {count(row.output_tokens)} output
                {row.unpriced_tokens > 0 && ` · ${count(row.unpriced_tokens)} with no price`}
              </p>
            </div>
            <span>{totalCost([row])}</span>
          </li>
        ))}
      </ul>
    </section>
  );
}

export default function UsagePage(): ReactNode {
  const [parameters, set] = useParameters();
  const grouping = (Object.keys(GROUPS).find((name) => name === parameters.by) ?? "agent") as Grouping;
  const [hours, period] = usePeriod(720);
  const since = useMemo(() => new Date(Date.now() - hours * 3_600_000).toISOString(), [hours]);
  const usage = useApi(["usage", grouping, since], (api) => api.usage.grouped({ group_by: grouping, since }), {
    everyMs: REFRESH_MS,
  });
  usePageTitle("Usage");
  return (
    <div className="stack">
      <div className="row">
        <h1 className="grow">Usage</h1>
        <select aria-label="Grouping" value={grouping} onChange={(event) => set({ by: event.target.value })}>
          {Object.entries(GROUPS).map(([value, label]) => (
            <option key={value} value={value}>
              {label}
            </option>
          ))}
        </select>
        {period}
      </div>
      <Loaded query={usage}>{(rows) => <Rows rows={rows} grouping={grouping} />}</Loaded>
      <p className="muted small">
        A run is charged to whoever started it. Operators see everyone's, and others their own. Costs are at list
        prices, or at those in the server's configuration.
      </p>
    </div>
  );
}

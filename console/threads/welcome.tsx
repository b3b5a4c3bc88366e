import { GitCommitIcon, InboxIcon, ShieldCheckIcon } from "@primer/octicons-react";
import type { ReactNode } from "react";
import { Link } from "wouter";
import { agentName, useAssistants } from "../api/queries";
import { withQuery } from "../shell/location";
import { Loaded } from "../ui/states";

const POINTS = [
  {
    icon: ShieldCheckIcon,
    title: "Work survives a crash",
    text: "Reload this page or kill the server in the middle of a run. It goes on from its last step.",
  },
  {
    icon: GitCommitIcon,
    title: "Every turn is a checkpoint",
    text: "Browse its files, read its diff, and fork or rewind. Only what changed is stored.",
  },
  {
    icon: InboxIcon,
    title: "You approve what matters",
    text: "An agent can stop before a command or an edit, and wait for days with nothing running.",
  },
];

/** What a server with no threads shows. */
export function Welcome(): ReactNode {
  return (
    <div className="welcome stack">
      <h1>Run agents without losing their work</h1>
      <ul className="tiles three points">
        {POINTS.map((point) => (
          <li key={point.title}>
            <point.icon size={24} className="toned accent" />
            <h2>{point.title}</h2>
            <p className="muted">{point.text}</p>
          </li>
        ))}
      </ul>
      <h2>Choose an agent to start your first thread</h2>
      <Loaded query={useAssistants()}>
        {(assistants) => (
          <ul className="tiles three">
            {assistants.map(({ assistant_id, graph_id, name, description }) => (
              <li key={assistant_id}>
                <Link
                  className="box padded tile"
                  href={withQuery("/threads/new", { agent: name === graph_id ? name : assistant_id })}
                >
                  <strong>{agentName(name)}</strong> <span className="muted sentence">{description}</span>
                </Link>
              </li>
            ))}
          </ul>
        )}
      </Loaded>
    </div>
  );
}

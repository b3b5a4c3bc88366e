import {
  CheckIcon,
  ChevronRightIcon,
  FileIcon,
  HubotIcon,
  LightBulbIcon,
  PersonIcon,
  ToolsIcon,
  XIcon,
} from "@primer/octicons-react";
import { type ReactNode, useState } from "react";
import type { Message, ToolCall } from "../api/types";
import { Code } from "../code/highlight";
import { Markdown } from "../code/markdown";
import { gist, ToolInput } from "../code/tool-input";
import { bytes } from "../ui/format";
import { Spinner } from "../ui/states";
import { attachmentsOf, outputOf, reasoningOf, textOf } from "./content";

/** Its contents are drawn only while it is open. */
function Fold({ summary, children }: { summary: ReactNode; children: ReactNode }): ReactNode {
  const [open, setOpen] = useState(false);
  return (
    <details className="fold" onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>
        <ChevronRightIcon className="chevron" />
        {summary}
      </summary>
      {open && children}
    </details>
  );
}

function Outcome({ result, working }: { result: Message | undefined; working: boolean }): ReactNode {
  if (!result) return working ? <Spinner /> : <span className="muted">No result yet</span>;
  return result.status === "error" ? (
    <XIcon className="toned danger" aria-label="Failed" />
  ) : (
    <CheckIcon className="toned success" aria-label="Done" />
  );
}

function Call({ call, result, working }: { call: ToolCall; result: Message | undefined; working: boolean }): ReactNode {
  return (
    <Fold
      summary={
        <>
          <ToolsIcon />
          <strong>{String(call.name)}</strong>
          <span className="mono muted clipped grow">{gist(call.args)}</span>
          <Outcome result={result} working={working} />
        </>
      }
    >
      <ToolInput args={call.args} />
      {result && (
        <div className="tool-input">
          <p className="file-name">Result</p>
          <Code text={outputOf(result) || "(empty)"} />
        </div>
      )}
    </Fold>
  );
}

interface BodyProps {
  message: Message;
  /** Whether its text is a program's output, and not Markdown. */
  plain?: boolean;
  /** By the id of the call. */
  results?: ReadonlyMap<string | undefined, Message>;
  working?: boolean;
}

export function MessageBody({ message, plain, results, working = false }: BodyProps): ReactNode {
  const [text, reasoning, attachments] = [
    textOf(message.content),
    reasoningOf(message),
    attachmentsOf(message.content),
  ];
  const calls = Array.isArray(message.tool_calls) ? message.tool_calls : [];
  return (
    <>
      {reasoning && (
        <Fold
          summary={
            <>
              <LightBulbIcon /> Reasoning
            </>
          }
        >
          <div className="padded muted">
            <Markdown text={reasoning} />
          </div>
        </Fold>
      )}
      {text && (plain ? <Code text={text} /> : <Markdown text={text} />)}
      {plain && !text && !working && attachments.length === 0 && <p className="muted">No output</p>}
      {attachments.length > 0 && (
        <div className="row">
          {attachments.map(({ name, size, picture }, index) => {
            const key = `${index} ${name}`;
            if (picture) return <img key={key} className="picture" src={picture} alt={name} />;
            return (
              <span key={key} className="label">
                <FileIcon /> {name}
                {size !== undefined && ` · ${bytes(size)}`}
              </span>
            );
          })}
        </div>
      )}
      {calls.map((call, index) => (
        <Call key={call.id ?? index} call={call} result={results?.get(call.id)} working={working} />
      ))}
    </>
  );
}

interface CardProps {
  author: string;
  human?: boolean;
  /** Goes at the end of its heading. */
  aside?: ReactNode;
  children: ReactNode;
}

export function Card({ author, human, aside, children }: CardProps): ReactNode {
  return (
    <article className={human ? "card human" : "card"}>
      <span className="avatar">{human ? <PersonIcon /> : <HubotIcon />}</span>
      <div className="box">
        <div className="box-head">
          <strong className="grow">{author}</strong>
          {aside}
        </div>
        <div className="padded stack tight">{children}</div>
      </div>
    </article>
  );
}

/** Something that happened between messages. */
export function Note({
  icon,
  tone = "neutral",
  children,
}: {
  icon: ReactNode;
  tone?: string;
  children: ReactNode;
}): ReactNode {
  return (
    <div className="note">
      <span className={`badge ${tone}`}>{icon}</span>
      <div className="grow">{children}</div>
    </div>
  );
}

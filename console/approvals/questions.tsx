import { type FormEvent, type ReactNode, useId, useState } from "react";
import type { Decision } from "../../src/client/wire/approvals";
import { isJsonObject, type JsonObject } from "../../src/platform/json";
import { Problem } from "../ui/states";
import type { Action } from "./request";

function objectsIn(list: unknown): JsonObject[] {
  return Array.isArray(list) ? list.filter(isJsonObject) : [];
}

/** Each question of a call, with the answer that a decision gave it. */
export function Answers({ action, decision }: { action: Action; decision: Decision | undefined }): ReactNode {
  const answers = decision?.type === "edit" && decision.editedAction.args.answers;
  return objectsIn(action.args.questions).map(({ question }) => (
    <p key={String(question)}>
      {String(question)} {isJsonObject(answers) && <strong>{String(answers[String(question)] ?? "")}</strong>}
    </p>
  ));
}

/** Words and options replace each other, so the form always shows the answer that it would send. */
function dropOtherKind({ target, currentTarget }: FormEvent<HTMLFieldSetElement>): void {
  const { type, value } = target as HTMLInputElement;
  for (const field of currentTarget.querySelectorAll("input")) {
    if (type === "text" && value.trim()) field.checked = false;
    if (type !== "text" && field.type === "text") field.value = "";
  }
}

interface Props {
  action: Action;
  busy: boolean;
  decide(decision: Decision): void;
  /** More buttons. */
  children: ReactNode;
}

/** Claude Code's questions: each takes one of its options, or several, or the person's own words. */
export function QuestionForm({ action: { name, args }, busy, decide, children }: Props): ReactNode {
  const id = useId();
  const questions = objectsIn(args.questions);
  const [error, setError] = useState<Error>();

  function onSubmit(event: FormEvent<HTMLFormElement>): void {
    event.preventDefault();
    const fields = new FormData(event.currentTarget);
    const answers = questions.map(({ question }, index) => {
      const given = fields.getAll(`${id}${index}`).map((value) => String(value).trim());
      return [String(question), given.filter(Boolean).join(", ")];
    });
    const open = answers.find(([, answer]) => !answer);
    setError(open && new Error(`“${open[0]}” has no answer yet.`));
    if (!open)
      decide({ type: "edit", editedAction: { name, args: { ...args, answers: Object.fromEntries(answers) } } });
  }

  return (
    <form className="stack" onSubmit={onSubmit}>
      {questions.map(({ question, options, multiSelect }, index) => (
        <fieldset key={String(question)} className="stack tight" onInput={dropOtherKind}>
          <legend>{String(question)}</legend>
          {objectsIn(options).map(({ label, description = "" }) => (
            <label key={String(label)} className="box choice option">
              <input type={multiSelect ? "checkbox" : "radio"} name={`${id}${index}`} value={String(label)} />
              <span>
                <strong>{String(label)}</strong> <span className="muted">{String(description)}</span>
              </span>
            </label>
          ))}
          <input
            name={`${id}${index}`}
            aria-label="In your own words"
            placeholder="In your own words"
            autoComplete="off"
          />
        </fieldset>
      ))}
      <Problem error={error} />
      <div className="row decisions">
        <button type="submit" className="primary" disabled={busy}>
          Send the answer
        </button>
        {children}
      </div>
    </form>
  );
}

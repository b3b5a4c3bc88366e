// The document as one page with no script. Hono's `html` escapes whatever is put into it.

import { html, raw } from "hono/html";
import { sha256 } from "../../platform/sha256.js";
import type { ApiDocument, DescribedOperation } from "./document.js";
import type { Schema } from "./json-schema.js";

type Html = ReturnType<typeof html>;

const STYLE = `
:root { color-scheme: light dark; --line: #8885; font: 15px/1.5 system-ui, sans-serif }
body { display: grid; grid-template-columns: 11rem minmax(0, 62rem); gap: 2rem; justify-content: center; margin: 1rem }
nav { position: sticky; top: 1rem; align-self: start; display: grid; gap: .3rem; padding-top: 1.5rem }
code { font: 13px ui-monospace, monospace; overflow-wrap: anywhere }
details { border-top: 1px solid var(--line); padding: .4rem 0 }
details > div { padding: 0 0 .6rem 1.1rem }
summary { cursor: pointer }
summary b { display: inline-block; width: 4rem; font-size: 12px }
summary span { float: right; padding-left: 1rem }
details h3 { margin: .8rem 0 .2rem; font-size: 1rem }
table { border-collapse: collapse; width: 100% }
th, td { border-top: 1px solid var(--line); padding: .25rem 1rem .25rem 0; text-align: left; vertical-align: top }
th { width: 12rem; font-weight: normal }
td tr:first-child > * { border-top: 0 }
@media (max-width: 50rem) { body { display: block } nav { position: static } summary span { display: none } }
`;

export const CONTENT_SECURITY_POLICY: string = [
  "default-src 'none'",
  `style-src 'sha256-${sha256(STYLE, "base64")}'`,
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
].join("; ");

const BOUNDS = {
  default: "default",
  minimum: "at least",
  exclusiveMinimum: "over",
  maximum: "at most",
  pattern: "matching",
  minLength: "shortest",
  maxLength: "longest",
  minItems: "fewest items",
  maxItems: "most items",
};

/** Text with `code` in it. */
function prose(text = ""): Html[] {
  return text.split("`").map((part, index) => (index % 2 ? html`<code>${part}</code>` : html`${part}`));
}

function joined(items: Html[], word: string): Html {
  return html`${items.map((item, index) => html`${index > 0 ? word : ""}${item}`)}`;
}

function typeOf(schema: Schema): Html {
  const name = schema.$ref?.split("/").at(-1);
  if (name) return html`<a href="#schema-${name}">${name}</a>`;
  if (schema.anyOf) return joined(schema.anyOf.map(typeOf), " or ");
  if (schema.allOf) return joined(schema.allOf.map(typeOf), " and ");
  const values = schema.enum ?? (schema.const === undefined ? undefined : [schema.const]);
  if (values)
    return joined(
      values.map((value) => html`<code>${JSON.stringify(value)}</code>`),
      ", ",
    );
  if (schema.type === "array") return html`list of ${typeOf((schema.items ?? {}) as Schema)}`;
  const fields = Object.entries(schema.properties ?? {}) as [string, Schema][];
  if (fields.length === 0) return html`${schema.format ?? [schema.type ?? "any JSON"].flat().join(" or ")}`;
  return html`<table>${fields.map(([field, inner]) => row(field, inner, schema.required?.includes(field)))}</table>`;
}

function explained(schema: Schema): Html {
  const bounds = Object.entries(BOUNDS)
    .filter(([key]) => schema[key] !== undefined && !(key === "pattern" && schema.format))
    .map(([key, words]) => html`; ${words} <code>${JSON.stringify(schema[key])}</code>`);
  return html`${typeOf(schema)}${bounds}${schema.description && html`<div>${prose(schema.description)}</div>`}`;
}

function row(name: string, schema: Schema, required = false, place = ""): Html {
  const remarks = [place, required && "required"].filter(Boolean).join(", ");
  return html`<tr><th scope="row"><code>${name}</code> <small>${remarks}</small></th><td>${explained(schema)}</td></tr>`;
}

function showOperation(method: string, path: string, operation: DescribedOperation): Html {
  const { operationId, summary, description, parameters, requestBody, responses } = operation;
  const body = requestBody?.content["application/json"]?.schema;
  const rows = parameters.map(({ name, schema, required, in: place }) => row(name, schema, required, place));
  const answers = Object.entries(responses).map(([status, { description, content = {}, $ref }]) => {
    const [type, { schema } = {}] = Object.entries(content)[0] ?? [];
    const shown = $ref ? html`<a href="#schema-Error">Error</a>` : schema ? typeOf(schema) : prose(type ?? description);
    return html`<tr><th scope="row">${$ref ? "Any other" : status}</th><td>${shown}</td></tr>`;
  });
  return html`<details><summary><b>${method.toUpperCase()}</b> <code>${path}</code> <span>${summary}</span></summary>
    <div id="${operationId}">${description && html`<p>${prose(description)}</p>`}
    ${rows.length > 0 && html`<h3>Parameters</h3><table>${rows}</table>`}
    ${body && html`<h3>Body</h3>${explained(body)}`}
    <h3>Answers</h3><table>${answers}</table></div></details>`;
}

export async function renderPage({ info, tags, paths, components }: ApiDocument): Promise<string> {
  const anchor = (name: string): string => name.toLowerCase().replaceAll(" ", "-");
  const operationsOf = (tag: string): Html[] =>
    Object.entries(paths).flatMap(([path, methods]) =>
      Object.entries(methods)
        .filter(([, operation]) => operation.tags.includes(tag))
        .map(([method, operation]) => showOperation(method, path, operation)),
    );
  const areas = tags.map(
    ({ name, description }) =>
      html`<h2 id="${anchor(name)}">${name}</h2><p>${prose(description)}</p>${operationsOf(name)}`,
  );
  const schemas = Object.entries(components.schemas).map(
    ([name, schema]) => html`<h3 id="schema-${name}">${name}</h3>${explained(schema)}`,
  );
  const links = [...tags.map(({ name }) => name), "Schemas"].map(
    (name) => html`<a href="#${anchor(name)}">${name}</a>`,
  );
  const page = await html`<!doctype html><html lang="en"><head><meta charset="utf-8">
    <meta name="viewport" content="width=device-width, initial-scale=1">
    <title>${info.title} API</title><style>${raw(STYLE)}</style></head>
    <body><nav>${links}<a href="openapi.json">openapi.json</a></nav>
    <main><h1>${info.title} API <small>${info.version}</small></h1><p>${prose(info.description)}</p>
    ${areas}<h2 id="schemas">Schemas</h2>${schemas}</main></body></html>`;
  return page.toString();
}

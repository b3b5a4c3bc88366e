import { randomUUID } from "node:crypto";
import { v5 as uuidV5 } from "uuid";
import { type Database, only, type Page } from "../db/database.js";
import { isId } from "../db/ids.js";
import { escapeText, fromBytes, fromSearchable, toBytes, toSearchable, unescapeText } from "../db/lossless.js";
import { TidemarkError } from "../errors.js";
import type { JsonObject } from "../json.js";
import type { Principal } from "../principal.js";

interface Settings {
  description: string | null;
  config: JsonObject;
  context: JsonObject;
}

export interface Assistant extends Settings {
  assistant_id: string;
  /** The name of the configured agent or graph that it runs. */
  graph_id: string;
  name: string;
  version: number;
  metadata: JsonObject;
  created_at: Date;
  updated_at: Date;
}

export interface NewAssistant extends Partial<Pick<Assistant, keyof Settings | "assistant_id" | "name" | "metadata">> {
  graph_id: string;
  if_exists?: "raise" | "do_nothing";
}

export interface AssistantFilter {
  graph_id?: string;
  /** Any part of the name, in either case. */
  name?: string;
  metadata?: JsonObject;
}

export const ASSISTANT_ORDERS = ["assistant_id", "graph_id", "name", "created_at", "updated_at"] as const;

type Row = Omit<Assistant, keyof Settings> & { settings: Uint8Array };

const COLUMNS = "assistant_id, graph_id, name, version, metadata, settings, created_at, updated_at";
/** The owner of each configured agent's own assistant. */
const EVERYBODY = "";
const VISIBLE = "(owner = $1 OR (owner = '' AND graph_id = ANY($2::text[])))";
const MATCHES = `${VISIBLE} AND ($3::text IS NULL OR graph_id = $3)
  AND strpos(lower(name), lower($4)) > 0 AND metadata @> $5::text::jsonb`;

/** The id that LangGraph's own server gives a graph's assistant, so that stored ids carry over. */
function defaultId(name: string): string {
  return uuidV5(name, "6ba7b821-9dad-11d1-80b4-00c04fd430c8");
}

function fromRow({ settings, ...row }: Row): Assistant {
  return {
    ...row,
    ...fromBytes<Settings>(settings),
    name: unescapeText(row.name),
    metadata: fromSearchable(row.metadata),
  };
}

export class Assistants {
  /** `agents` has the description of each configured agent, by name. */
  constructor(
    private readonly db: Database,
    private readonly agents: ReadonlyMap<string, { description?: string }>,
  ) {}

  /** Gives each configured agent its assistant. */
  async register(): Promise<void> {
    for (const [name, { description = null }] of this.agents) {
      await this.db.query(
        `INSERT INTO tidemark.assistants (assistant_id, owner, graph_id, name, metadata, settings)
         VALUES ($1, $2, $3, $3, '{"created_by": "system"}', $4)
         ON CONFLICT (assistant_id) DO UPDATE SET settings = $4, updated_at = now()
         WHERE assistants.owner = $2 AND assistants.settings <> $4`,
        [defaultId(name), EVERYBODY, name, toBytes({ description, config: {}, context: {} } satisfies Settings)],
      );
    }
  }

  async create(principal: Principal, assistant: NewAssistant): Promise<Assistant> {
    const { assistant_id = randomUUID(), graph_id, name = "Untitled", metadata = {} } = assistant;
    const { description = null, config = {}, context = {} } = assistant;
    if (!this.agents.has(graph_id)) throw this.#unknown(graph_id);
    const [row] = await this.db.query<Row>(
      `INSERT INTO tidemark.assistants (assistant_id, owner, graph_id, name, metadata, settings)
       VALUES ($1, $2, $3, $4, $5::text::jsonb, $6) ON CONFLICT DO NOTHING RETURNING ${COLUMNS}`,
      [
        assistant_id,
        principal.owner,
        graph_id,
        escapeText(name),
        toSearchable(metadata),
        toBytes({ description, config, context }),
      ],
    );
    if (row) return fromRow(row);
    if (assistant.if_exists === "do_nothing") return this.get(principal, assistant_id);
    throw new TidemarkError("AssistantExists", "conflict", `Assistant ${assistant_id} already exists.`);
  }

  /** Takes an assistant's id or an agent's name. */
  async get(principal: Principal, idOrName: string): Promise<Assistant> {
    const id = this.agents.has(idOrName) ? defaultId(idOrName) : idOrName;
    if (!isId(id)) throw this.#unknown(idOrName);
    const [row] = await this.db.query<Row>(
      `SELECT ${COLUMNS} FROM tidemark.assistants WHERE ${VISIBLE} AND assistant_id = $3`,
      [principal.owner, [...this.agents.keys()], id],
    );
    if (!row) throw this.#unknown(idOrName);
    return fromRow(row);
  }

  async search(
    principal: Principal,
    query: AssistantFilter & Page & { sort_by: (typeof ASSISTANT_ORDERS)[number]; sort_order: "asc" | "desc" },
  ): Promise<Assistant[]> {
    const rows = await this.db.query<Row>(
      `SELECT ${COLUMNS} FROM tidemark.assistants WHERE ${MATCHES}
       ORDER BY ${query.sort_by} ${query.sort_order}, assistant_id LIMIT $6 OFFSET $7`,
      [...this.#filter(principal, query), query.limit, query.offset],
    );
    return rows.map(fromRow);
  }

  async count(principal: Principal, filter: AssistantFilter): Promise<number> {
    const sql = `SELECT count(*) FROM tidemark.assistants WHERE ${MATCHES}`;
    return only(await this.db.query<{ count: number }>(sql, this.#filter(principal, filter))).count;
  }

  #filter({ owner }: Principal, { graph_id, name = "", metadata = {} }: AssistantFilter): unknown[] {
    const graph = graph_id === undefined ? null : escapeText(graph_id);
    return [owner, [...this.agents.keys()], graph, escapeText(name), toSearchable(metadata)];
  }

  #unknown(name: string): TidemarkError {
    const known = [...this.agents.keys()].join(", ");
    const message = `There is no assistant or agent ${JSON.stringify(name.slice(0, 100))}. This server has: ${known}.`;
    return new TidemarkError("AssistantNotFound", "not-found", message);
  }
}

import type { Journal } from "../../../engine/runs/agent.js";
import type { Queryable } from "../../../platform/db/database.js";
import { SERVER_TABLES } from "../../../storage/checkpoints/graph/rows.js";
import { Decoder } from "./decoder.js";
import { Encoder } from "./encoder.js";
import { RowSaver, type ThreadAccess } from "./row-saver.js";

/** The server's checkpointer for one thread. Its rows go into a journal, and can be read once that is stored. */
export class JournalSaver extends RowSaver {
  readonly #access: ThreadAccess;

  /** `onlyShown` promises that nothing will change the values that it reads. */
  constructor(db: Queryable, journal: Journal, onlyShown = false) {
    super(db, SERVER_TABLES);
    this.#access = {
      encoder: new Encoder(this.serde, (document) => journal.encode(document)),
      decoder: new Decoder(this.serde, journal.documents, onlyShown),
      insert: (kind, row) => journal.add(kind, row),
    };
  }

  async deleteThread(): Promise<void> {
    throw new Error("A graph cannot delete its thread. Use the API.");
  }

  protected access(): ThreadAccess {
    return this.#access;
  }
}

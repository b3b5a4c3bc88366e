import type { Committer } from "../../../engine/runs/change.js";
import type { Queryable } from "../../../platform/db/database.js";
import { SERVER_TABLES } from "../../../storage/checkpoints/graph/rows.js";
import { Decoder } from "./decoder.js";
import { Encoder } from "./encoder.js";
import { RowSaver, type ThreadAccess } from "./row-saver.js";

/** The server's checkpointer for one thread. Its rows can be read once they are committed. */
export class ServerSaver extends RowSaver {
  readonly #access: ThreadAccess;

  /** `onlyShown` promises that nothing will change the values that it reads. */
  constructor(db: Queryable, committer: Committer, onlyShown = false) {
    super(db, SERVER_TABLES);
    this.#access = {
      encoder: new Encoder(this.serde, (document) => committer.encode(document)),
      decoder: new Decoder(this.serde, committer.documents, onlyShown),
      insert: (kind, row) => committer.commit({ when: "soon", rows: [{ kind, row }] }),
    };
  }

  async deleteThread(): Promise<void> {
    throw new Error("A graph cannot delete its thread. Use the API.");
  }

  protected access(): ThreadAccess {
    return this.#access;
  }
}

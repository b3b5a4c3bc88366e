import { loadPeer } from "../../platform/config/peers.js";
import { ConfigurationError, messageOf } from "../../platform/errors.js";
import type { ExternalSaver } from "./external.js";
import type { MongoCheckpointerConfig } from "./settings.js";

const PURPOSE = "The MongoDB checkpointer";
const DELETIONS_AT_ONCE = 500;

/** Connects LangGraph's own MongoDB saver. */
export async function openMongo(config: MongoCheckpointerConfig, env: NodeJS.ProcessEnv): Promise<ExternalSaver> {
  const url = config.url ?? env.MONGODB_URI;
  if (!url) throw new ConfigurationError("checkpointer.url: MongoDB needs a URL, here or in MONGODB_URI.");
  const { MongoClient } = await loadPeer("mongodb", PURPOSE, () => import("mongodb"));
  const { MongoDBSaver } = await loadPeer(
    "@langchain/langgraph-checkpoint-mongodb",
    PURPOSE,
    () => import("@langchain/langgraph-checkpoint-mongodb"),
  );
  const client = await MongoClient.connect(url).catch((error) => {
    const reason = messageOf(error).replaceAll(url, "the URL");
    throw new ConfigurationError(`Cannot connect to the MongoDB checkpointer: ${reason}. Check its URL.`);
  });
  const saver = new MongoDBSaver({ client, dbName: config.database });
  const [failure] = await saver.setup();
  if (failure) {
    await client.close();
    throw new ConfigurationError(`Cannot create the MongoDB checkpointer's indexes: ${messageOf(failure)}`);
  }
  return {
    saver,
    close: () => client.close(),
    remove: async (places) => {
      for (let start = 0; start < places.length; start += DELETIONS_AT_ONCE) {
        for (const name of [saver.checkpointCollectionName, saver.checkpointWritesCollectionName]) {
          const $or = places.slice(start, start + DELETIONS_AT_ONCE);
          await client.db(config.database).collection(name).deleteMany({ $or });
        }
      }
    },
  };
}

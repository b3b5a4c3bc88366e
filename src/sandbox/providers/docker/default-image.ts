import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import type Docker from "dockerode";
import { TidemarkError } from "../../../platform/errors.js";
import { sha256 } from "../../../platform/sha256.js";
import { DEFAULT_DOCKERFILE } from "./dockerfile.js";
import { engineMessage } from "./engine.js";
import { tarOfText } from "./tar.js";

/** Named for its Dockerfile, so that a release which changes that builds it again. */
export const DEFAULT_IMAGE = `tidemark-default:${sha256(DEFAULT_DOCKERFILE).slice(0, 12)}`;

export async function buildDefaultImage(docker: Docker, signal: AbortSignal): Promise<void> {
  const context = Readable.from([tarOfText("Dockerfile", DEFAULT_DOCKERFILE)]);
  let printed = "";
  try {
    const progress = await docker.buildImage(context, { t: DEFAULT_IMAGE, forcerm: true, abortSignal: signal });
    // A build that fails still answers 200, and says so in its last line.
    for await (const line of createInterface({ input: progress })) {
      const { stream = "", error } = JSON.parse(line || "{}") as { stream?: string; error?: string };
      printed = (printed + stream).slice(-1000);
      if (error) throw new Error(error);
    }
  } catch (error) {
    signal.throwIfAborted();
    const advice = "The engine must reach Docker Hub and Debian's packages. Or else name an image in sandbox.image.";
    const message = `Cannot build the default image: ${engineMessage(error)}. ${advice}\n${printed}`.trim();
    throw new TidemarkError("ImageBuildFailed", "failed", message);
  }
}

import { ConfigurationError, codeOf, messageOf } from "../errors.js";

/** Loads an optional peer dependency on first use, or explains how to install it. Spaces part several names. */
export async function loadPeer<T>(name: string, purpose: string, load: () => Promise<T>): Promise<T> {
  try {
    return await load();
  } catch (error) {
    const missing =
      codeOf(error)?.endsWith("MODULE_NOT_FOUND") && name.split(" ").some((each) => messageOf(error).includes(each));
    if (!missing) throw error;
    throw new ConfigurationError(`${purpose} needs the package ${name}. Install it with: npm install ${name}`, {
      cause: error,
    });
  }
}

import type { SandboxSettings } from "../config/sections/sandbox.js";
import { ConfigurationError, messageOf } from "../errors.js";
import type { SandboxProvider } from "./provider.js";

export interface KnownProviders {
  bubblewrap: SandboxProvider;
  docker: SandboxProvider;
  /** The operator's own, which is then what `auto` means. */
  custom?: SandboxProvider | undefined;
}

/** Decides which provider an agent gets. */
export class Providers {
  constructor(readonly known: KnownProviders) {}

  /** The first of the agent's candidates that works here. The error says what is wrong with each. */
  async choose(settings: SandboxSettings): Promise<SandboxProvider> {
    const problems: string[] = [];
    for (const provider of this.#candidates(settings)) {
      try {
        await provider.check({ image: settings.image });
        return provider;
      } catch (error) {
        problems.push(messageOf(error));
      }
    }
    throw new ConfigurationError(["Coding agents run only in a sandbox, and none works here.", ...problems].join("\n"));
  }

  nameOf(provider: SandboxProvider): string {
    const { bubblewrap, docker } = this.known;
    return provider === bubblewrap ? "bubblewrap" : provider === docker ? "Docker" : "sandboxProvider";
  }

  /** `auto` never picks a provider that would ignore the agent's image or its toolchains. */
  #candidates({ type, image, toolchains }: SandboxSettings): SandboxProvider[] {
    const { bubblewrap, docker, custom } = this.known;
    if (type !== "auto") return [this.known[type]];
    if (custom) return [custom];
    if (image) return [docker];
    return toolchains.length > 0 ? [bubblewrap] : [bubblewrap, docker];
  }
}

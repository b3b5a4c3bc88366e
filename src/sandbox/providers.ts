import { ConfigurationError, messageOf } from "../platform/errors.js";
import type { SandboxProvider } from "./provider.js";
import type { ResourceLimits, SandboxSettings } from "./settings.js";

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
        await provider.check({ image: settings.image, toolchains: settings.toolchains });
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

  /** Why a provider leaves a limit out of those in force. */
  whyUnlimited(provider: SandboxProvider, limit: keyof ResourceLimits): string {
    if (provider === this.known.docker) return "the Docker engine says that its kernel cannot enforce it";
    if (provider !== this.known.bubblewrap) return "the sandboxProvider's limitsInForce does not return it";
    const otherwise =
      limit === "cpus"
        ? "nothing else can share out the processor"
        : `a resource limit needs util-linux's prlimit${limit === "processes" ? " and Linux 5.14" : ""}`;
    return `this host does not let the server make a control group for it, and ${otherwise}`;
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

import { ConfigurationError, messageOf } from "../../platform/errors.js";
import type { SandboxProvider } from "../provider.js";
import type { ResourceLimits, SandboxSettings } from "../settings.js";

/** A provider, with what the server needs to know in order to choose it and to speak of it. */
export interface KnownProvider {
  provider: SandboxProvider;
  name: string;
  /** Whether `auto` may pick it. It must not if it would ignore the agent's image or its toolchains. */
  suits(needs: Pick<SandboxSettings, "image" | "toolchains">): boolean;
  /** Why it leaves a limit out of those in force. */
  whyUnlimited(limit: keyof ResourceLimits): string;
}

const CUSTOM: Pick<KnownProvider, "name" | "whyUnlimited"> = {
  name: "sandboxProvider",
  whyUnlimited: () => "the sandboxProvider's limitsInForce does not return it",
};

/** Decides which provider an agent gets. */
export class Providers {
  constructor(
    /** By `sandbox.type`, in the order in which `auto` tries them. */
    readonly builtIn: Record<Exclude<SandboxSettings["type"], "auto">, KnownProvider>,
    /** The operator's own, which is then what `auto` means. */
    private readonly custom?: SandboxProvider,
  ) {}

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

  about(provider: SandboxProvider): Pick<KnownProvider, "name" | "whyUnlimited"> {
    return Object.values(this.builtIn).find((known) => known.provider === provider) ?? CUSTOM;
  }

  #candidates(settings: SandboxSettings): SandboxProvider[] {
    if (settings.type !== "auto") return [this.builtIn[settings.type].provider];
    if (this.custom) return [this.custom];
    return Object.values(this.builtIn).flatMap((known) => (known.suits(settings) ? [known.provider] : []));
  }
}

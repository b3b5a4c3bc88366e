import { defineConfig } from "vitest/config";
import { SHORT_LIVED } from "./scripts/environment.mjs";

export default defineConfig({
  test: {
    include: ["src/**/*.test.ts", "test/**/*.test.ts"],
    globalSetup: "test/support/global-setup.ts",
    setupFiles: "test/support/each-file.ts",
    // These only end a hung test. No test asserts on speed.
    testTimeout: 120_000,
    hookTimeout: 120_000,
    maxWorkers: 2,
    execArgv: SHORT_LIVED,
  },
});

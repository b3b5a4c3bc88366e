export type { EvalOptions, RecoveryOptions } from "./app/evals.js";
export { createHandler, createServer, openRunCheckpoint, runEvals, runRecoverySuite } from "./app/on-use.js";
export type { RunCheckpoint, RunCheckpointOptions } from "./app/run-checkpoint.js";
export type { HandlerOptions, ServerOptions, TidemarkHandler, TidemarkServer } from "./app/server.js";
export { CachedCheckpointStore, type CachedCheckpointStoreOptions } from "./checkpoints/stores/cache.js";
export { FileCheckpointStore, type FileCheckpointStoreOptions } from "./checkpoints/stores/file.js";
export { PostgresCheckpointStore, type PostgresCheckpointStoreOptions } from "./checkpoints/stores/postgres.js";
export { S3CheckpointStore, type S3CheckpointStoreOptions } from "./checkpoints/stores/s3.js";
export type { ByteRange, CheckpointStore, ObjectDetails, StoredObject } from "./checkpoints/stores/store.js";
export { Workspace, type WorkspaceOptions } from "./checkpoints/workspace.js";
export type { ApiKeyConfig, AuthConfig, JwtConfig } from "./config/sections/auth.js";
export type { CompanyConfig, ProductConfig, RoutineConfig } from "./config/sections/company.js";
export type { ApprovalPredicate, McpServerConfig, ProposedCall } from "./config/sections/harness.js";
export type { HttpConfig } from "./config/sections/http.js";
export type { EmbedFunction, StoreConfig } from "./config/sections/memory.js";
export type { BudgetConfig, GatewayConfig } from "./config/sections/models.js";
export type { NetworkConfig, RouteConfig } from "./config/sections/network.js";
export type { ResourceLimits, SandboxConfig } from "./config/sections/sandbox.js";
export type { ThreadsConfig } from "./config/sections/threads.js";
export type { WebhooksConfig } from "./config/sections/webhooks.js";
export {
  type AgentConfig,
  type ClaudeAgentConfig,
  type CodexAgentConfig,
  type CommandAgentConfig,
  claudeAgent,
  codexAgent,
  commandAgent,
  defineConfig,
  type RepositoryConfig,
  type TidemarkConfig,
} from "./config/types.js";
export {
  CheckpointDamaged,
  CheckpointObjectNotFound,
  CheckpointStoreUnavailable,
  ConfigurationError,
  TidemarkError,
} from "./errors.js";
export {
  defineEvals,
  type EvalCase,
  type EvalExpectations,
  type EvalSuite,
  type EvalTurn,
  type Scorer,
} from "./evals/cases.js";
export { toJUnit } from "./evals/junit.js";
export type { CaseResult, CheckResult, EvalReport, TrialResult } from "./evals/report.js";
export type { EvalProgress } from "./evals/runner.js";
export type { ApprovalRecord } from "./executors/coding/approvals/inbox.js";
export type { ActionRequest, ApprovalRequest, Decision } from "./executors/coding/approvals/request.js";
export { type ClaudeModel, type ClaudeProvider, claude } from "./models/claude.js";
export type { OpenAIModel } from "./models/openai.js";
export type { Resolver } from "./network/addresses.js";
export type { WorkspaceInfo } from "./runs/workspaces.js";
export { type BubblewrapOptions, BubblewrapSandbox } from "./sandbox/bubblewrap.js";
export { type DockerOptions, DockerSandbox } from "./sandbox/docker/docker.js";
export { DEFAULT_DOCKERFILE } from "./sandbox/docker/dockerfile.js";
export type { GuestProcess, Mount, SandboxProvider, SandboxSpec } from "./sandbox/provider.js";
export type { Entry, Snapshot } from "./snapshots/types.js";

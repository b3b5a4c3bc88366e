export { openRunCheckpoint, type RunCheckpoint, type RunCheckpointOptions } from "./app/run-checkpoint.js";
export { createServer, type ServerOptions, type TidemarkServer } from "./app/server.js";
export { CachedCheckpointStore, type CachedCheckpointStoreOptions } from "./checkpoints/stores/cache.js";
export { FileCheckpointStore, type FileCheckpointStoreOptions } from "./checkpoints/stores/file.js";
export { PostgresCheckpointStore, type PostgresCheckpointStoreOptions } from "./checkpoints/stores/postgres.js";
export { S3CheckpointStore, type S3CheckpointStoreOptions } from "./checkpoints/stores/s3.js";
export type { ByteRange, CheckpointStore, ObjectDetails, StoredObject } from "./checkpoints/stores/store.js";
export { Workspace, type WorkspaceOptions } from "./checkpoints/workspace.js";
export {
  type AgentConfig,
  type ClaudeAgentConfig,
  type CommandAgentConfig,
  claudeAgent,
  commandAgent,
  defineConfig,
  type RepositoryConfig,
  type SandboxConfig,
  type TidemarkConfig,
} from "./config/types.js";
export {
  CheckpointDamaged,
  CheckpointObjectNotFound,
  CheckpointStoreUnavailable,
  ConfigurationError,
  TidemarkError,
} from "./errors.js";
export { type ClaudeModel, claude } from "./models/claude.js";
export type { WorkspaceInfo } from "./runs/workspaces.js";
export { type BubblewrapOptions, BubblewrapSandbox } from "./sandbox/bubblewrap.js";
export type { GuestProcess, Mount, SandboxProvider, SandboxSpec } from "./sandbox/provider.js";
export type { Entry, Snapshot } from "./snapshots/types.js";

// What the console reads of the replies in docs/openapi.yaml.

export interface Identity {
  name: string;
  admin: boolean;
  anonymous: boolean;
}

export type SessionState = "starting" | "idle" | "busy" | "paused" | "dead" | "stopped";

export interface Limits {
  memory_mb: number;
  cpus: number;
  disk_mb: number;
}

export interface Usage {
  cpu_s: number;
  memory_mb: number;
  disk_mb: number;
  pids: number;
}

export interface Summary {
  id: string;
  name: string | null;
  state: SessionState;
  owner: string;
  kernel: string | null;
  profile: string;
  workspace: string | null;
  forked_from: string | null;
  limits: Limits;
  usage: Usage | null;
  last_disk_mb: number | null;
  created_at: string;
  last_activity_at: string;
}

export interface NotCarried {
  kind: string;
  name: string;
  reason?: string;
}

export interface Session extends Omit<Summary, "name"> {
  kernels: { name: string; last_death: { message: string } | null }[];
  network: { allow: string[] } | null;
  metadata: Record<string, unknown>;
  stop_reason: string | null;
  saved: { bytes: number; not_carried: NotCarried[] } | null;
  image?: { source: string } | null;
  not_carried?: NotCarried[];
}

export type Bundle = Record<string, unknown>;

export interface DisplayOutput {
  output_type: "display_data" | "execute_result";
  data: Bundle;
  metadata?: Record<string, unknown>;
  transient?: { display_id: string };
}

export type Output =
  | DisplayOutput
  | { output_type: "stream"; name: string; text: string | string[] }
  | { output_type: "error"; ename: string; evalue: string; traceback: string[] };

export type ExecutionStatus =
  "queued" | "running" | "ok" | "error" | "interrupted" | "timeout" | "aborted" | "died";

export interface Execution {
  id: string;
  status: ExecutionStatus;
  execution_count: number | null;
  code: string;
  kernel: string;
  outputs: Output[];
  error: { ename: string; evalue: string } | null;
  files: string[];
  truncated: boolean;
  limit?: { advice: string };
  duration_ms: number;
  created_at: string;
}

export interface TimelineEntry {
  id: string;
  status: ExecutionStatus;
  last_event: number;
  named_displays: boolean;
}

export interface Cell {
  id: string;
  cell_type: "code" | "markdown" | "raw";
  source: string;
  execution_count?: number | null;
  outputs?: Output[];
  execution_id: string | null;
}

export interface Command {
  id: string;
  status: "running" | "exited" | "killed" | "timeout" | "failed";
  exit_code: number | null;
  error: string | null;
  duration_ms: number;
  argv: string[];
  terminal: boolean;
  created_at: string;
  stdout?: string;
  stderr?: string;
}

export interface FileEntry {
  name: string;
  path: string;
  url_path?: string;
  type: "file" | "directory" | "symlink" | "other";
  size: number;
  modified_at: string;
}

export interface Mount {
  path: string;
  access: "ro" | "rw" | "cow";
}

export interface Profile {
  name: string;
  limits: Limits;
  ceilings: Limits;
  network: { allow: string[]; may_allow: string[] };
  packages: { may_ask: boolean };
  kernels: string[] | null;
  fork: boolean;
}

export interface Profiles {
  profiles: Profile[];
  default: string;
}

// The JSON API, as monitor/src writes it. Times are RFC 3339.

export interface Trouble { reason: string; message: string }

export interface Summary {
  namespace: string;
  name: string;
  phase: string;
  health: "Ready" | "Reconciling" | "Stalled";
  cause: Trouble | null;
  warnings: Trouble[];
  workers: number;
  readyWorkers: number;
}

export interface Job extends Summary {
  now: string;
  findings: (Trouble & { severity: "Error" | "Warning" | "Notice" })[];
  sources: string[];
  sink: string | null;
  stages: Stage[];
  records: { read: number; written: number; invalid: number; late: number; partlyLate: number };
  watermark: { time: string | null } | null;
  rules: Rule[];
  canary: Canary | null;
  upgrade: { to: { name: string; image: string }; mode: string; phase: string; since: string } | null;
  keys: { active: number; created: string | null; next: number | null; state: number[]; savepoints: number[] } | null;
  savepoints: { name: string; phase: string; time: string | null; sizeBytes: number | null; keyVersions: number[] }[];
  scaling: { message: string };
  pods: { name: string; answers: boolean; ready: boolean; troubles: Trouble[] }[];
}

export interface Stage {
  name: string;
  steps: string[];
  inPerSecond: number;
  outPerSecond: number;
  busyPercent: number;
  commitPercent: number;
  backpressurePercent: number;
  lag: number | null;
  partitions: Partition[];
  checkpoints: { shards: number; newest: string | null; longestSeconds: number; bytes: number; failingShards: number } | null;
}

export interface Partition {
  topic: string;
  partition: number;
  offset: number | null;
  lag: number | null;
  watermark: string | null;
  idle: boolean;
  holdsWatermark: boolean;
  stalledSeconds: number | null;
  worker: string | null;
  wait: "InvalidRecord" | "Dependency" | "Ahead" | "Backpressure" | "Hold" | "Restoring" | "Firing" | "Failing" | "NoLeader" | null;
}

export interface Rule {
  maskingRule: string;
  name: string;
  generation: number | null;
  fields: string[];
  finds: string;
  records: number;
  matches: number;
  neverMatched: boolean;
}

export interface Canary {
  maskingRules: { name: string; generation: number }[];
  phase: "Running" | "Promoted" | "HeldBack";
  since: string;
  durationSeconds: number;
  minRecords: number;
  records: number;
  exposed: number;
  rejected: number;
  timePercent: number;
  message: string;
}

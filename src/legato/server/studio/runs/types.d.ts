// The run log's records, as its routes give them.

export interface Usage {
  input_tokens?: number;
  output_tokens?: number;
  cache_read_tokens?: number;
}

export interface LoggedError {
  type: string;
  message: string | null;
  status: number | null;
  location: string | null;
}

export interface Span {
  kind: string;
  name: string;
  started_at: string | null;
  ended_at: string | null;
  status: string;
  error: LoggedError | null;
  input: unknown;
  output: unknown;
  request: { tools?: { name: string }[]; settings?: object } | null;
  is_withheld: boolean;
  attributes: Record<string, unknown>;
  usage: Usage;
  cost: string | null;
  spans: Span[];
}

export interface Run {
  run_id: string;
  key: string;
  kind: string;
  agent: string;
  answered_by: string;
  thread: string | null;
  resource: string | null;
  tenant: string | null;
  status: string;
  /** Only in the list. */
  question?: string;
  feedback: { name: string; value: number | string | boolean; comment: string | null; by: string | null }[];
  continued_run_id: string | null;
  started_at: string;
  ended_at: string;
  finish_reason: string;
  error: LoggedError | null;
  tripwire: { processor_id: string; reason: string | null } | null;
  usage: Usage;
  cost: string | null;
  warnings: string[];
  scores: { scorer_id: string; score: number; agent: string; reason: string | null }[];
  input: unknown;
  output: unknown;
  spans: Span[];
}

export interface Total {
  group: string | null;
  runs: number;
  failures: number;
  known_cost: string;
  unpriced_runs: number;
  timed_runs: number;
  mean_seconds: number;
}

export interface LoggedMessage {
  role: string;
  parts: LoggedPart[];
}

export type LoggedPart =
  | { type: 'text' | 'reasoning'; text: string }
  | { type: 'tool-call'; tool_name: string; args: unknown; invalid_args?: string }
  | { type: 'tool-result'; tool_name: string; output: unknown; model_output?: unknown; is_error?: boolean }
  | { type: 'file'; media_type: string; data?: string; url?: string; filename?: string }
  | { type: 'source'; url: string; title?: string }
  | { type: 'provider' };

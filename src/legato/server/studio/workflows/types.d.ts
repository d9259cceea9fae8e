// Workflows and their runs, as the workflow routes give them.
import type { Schema } from '../lib/schema.js';

export interface Workflow {
  graph: Graph;
  isDurable: boolean;
}

export interface Graph {
  id: string;
  description: string | null;
  input_schema: Schema | null;
  nodes: GraphNode[];
}

export interface GraphNode {
  type: string;
  steps: GraphStep[];
  conditions?: (string | null)[];
  concurrency?: number;
  /** A sleep has an id, and no steps. */
  id?: string;
  seconds?: number | null;
}

export interface GraphStep {
  id: string;
  kind: string;
  description: string | null;
  workflow: Graph | null;
}

export interface Suspension {
  id: string;
  path: string[];
  index: number | null;
  /** An approval has these fields. A question has whatever its step passed to `suspend`. */
  payload: { tool_name?: string; args?: unknown };
  kind: 'question' | 'approval' | 'interrupted';
  answerSchema: Schema | null;
  approver: string | null;
}

export interface Failure {
  name: string;
  message: string;
}

export interface StepState {
  status: string;
  payload?: unknown;
  output?: unknown;
  error?: Failure;
  startedAt?: number;
  endedAt?: number;
}

export interface WorkflowRun {
  runId: string;
  status: string;
  payload?: unknown;
  result?: unknown;
  /** Why a durable run stays queued. */
  problem?: string;
  error?: Failure;
  tripwire?: { processorId: string; reason: string };
  suspensions?: Suspension[];
  /** By the step's path, joined with dots. */
  steps: Record<string, StepState>;
}

/** One item or pass of a step, or the step itself. An end user gets no input, output or text. */
export interface Execution {
  label: string;
  status: string;
  input?: unknown;
  output?: unknown;
  error?: Failure;
  emitted: unknown[];
  failedTools: string[];
  /** What the step's agent has written so far. */
  agentText?: string;
}

export interface Steps {
  /** By the step's path. `counts` has the executions by status, and `failed` the labels of some that failed. */
  steps: Record<string, { counts: Record<string, number>; failed: string[]; hasFailedTool: boolean }>;
  selected: string | undefined;
  /** Those of the selected step. */
  executions: Execution[];
  /** The label names the item or the pass, if there is one. */
  failedConditions: { path: string; label: string }[];
  /** Why a guard or a sub-agent refused the latest answer. */
  refusal: string | null;
}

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
  error?: Failure;
  tripwire?: { processorId: string; reason: string };
  suspensions?: Suspension[];
  /** By the step's path, joined with dots. */
  steps: Record<string, StepState>;
}

/** What a step reported while it ran. The server keeps only the events of a run's latest start or answer. */
export interface StepReports {
  emitted: unknown[];
  /** What the step's agent has written so far. */
  agentText: string;
  progress?: string;
}

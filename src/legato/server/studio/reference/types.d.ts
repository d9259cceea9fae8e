// The parts of an OpenAPI document that the API page reads.
import type { Schema } from '../lib/schema.js';

export type Content = Record<string, { schema?: Schema }>;

export interface Parameter {
  name: string;
  in: string;
  required?: boolean;
  description?: string;
  schema: Schema;
}

export interface Operation {
  summary?: string;
  description?: string;
  tags?: string[];
  parameters?: Parameter[];
  requestBody?: { content: Content };
  responses: Record<string, { description?: string; content?: Content }>;
  security?: unknown[];
}

export interface Document {
  paths: Record<string, Record<string, Operation>>;
}

export interface Route {
  method: string;
  path: string;
  operation: Operation;
}

/** Names that exist on this server, for the examples. */
export interface Names {
  agent?: string;
  workflow?: string;
  /** The input of that workflow. */
  workflowInput?: Schema | null;
}

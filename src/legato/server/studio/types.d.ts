// What every view shares.
import type { Address } from './lib/address.js';
import type { Workflow } from './workflows/types.js';

export interface Agent {
  name: string;
  description: string;
  instructions: string;
  provider: string;
  modelId: string;
  tools: Record<string, { description: string }>;
  inputProcessors: { id: string }[];
  outputProcessors: { id: string }[];
}

export interface Server {
  /** The resource that the server's `authenticate` gave. */
  signedIn: string | null;
  agents: Record<string, Agent>;
  agentsWithThreads: string[];
  agentsWithRunLog: string[];
  agentsWithFeedback: string[];
  /** The tools that search documents. End users get none. */
  searches: { agent: string; tool: string }[];
  workflows: Record<string, Workflow>;
  workflowsWithRunLog: string[];
  /** The database of the log that the runs view reads. */
  runLog: string | null;
  allowsRequestContext: boolean;
  allowsEditedArguments: boolean;
}

export interface Page {
  element: HTMLElement;
  show(address: Address): void;
  /** Called when another page takes this page's place. */
  hide?(): void;
}

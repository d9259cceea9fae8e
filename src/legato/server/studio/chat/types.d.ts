// A conversation as the page holds it: the AI SDK's UI messages, with a few more fields.
import type { Schema } from '../lib/schema.js';

/** Which conversation. Without memory there is no resource, and only the page knows the thread. */
export type Place = { agent: string; resource?: string; thread: string };

export interface FilePart {
  type: 'file';
  url: string;
  mediaType: string;
  filename?: string;
}

export interface Part {
  type: string;
  text?: string;
  html?: string;
  url?: string;
  title?: string;
  mediaType?: string;
  filename?: string;
  data?: unknown;
  /** Set on the part that the page makes of all of a reply's sources. */
  sources?: Part[];
  /** What came with a call's result, or with a message that joined the run. */
  files?: FilePart[];
  id?: string;
  providerMetadata?: unknown;
}

export interface Call extends Part {
  toolCallId: string;
  /** The AI SDK's state, which the server reads. */
  state: string;
  /** How the call stands, which the user reads. */
  status: string;
  input?: unknown;
  /** The arguments so far, while the model writes them. */
  inputText?: string;
  output?: unknown;
  errorText?: string;
  approval?: { id: string } & Partial<Approval>;
  answerSchema?: Schema;
  approver?: string | null;
  callProviderMetadata?: unknown;
  resultProviderMetadata?: unknown;
}

export interface Approval {
  approved: boolean;
  reason?: string;
  args?: unknown;
  answer?: unknown;
}

/** What a person says to a call that waits: an approval, or a client tool's result. */
export type Decision = Approval | { output: unknown };

/** How one run ended. The thread stores the first four fields. The rest is known only from the stream. */
export interface Ending {
  runId: string;
  agentName?: string;
  finishReason?: string | null;
  cause?: string | null;
  detail?: string;
  usage?: { inputTokens: number; outputTokens: number };
  warnings?: string[];
  steps?: Step[];
  /** What the model had thought when the run was stopped. */
  reasoning?: Part[];
}

export interface Step {
  number: number;
  model: string;
  attempts: number;
  finish_reason: string;
  usage: { input_tokens: number; output_tokens: number };
  request: unknown;
}

export interface Message {
  id: string;
  role: string;
  parts: Part[];
  endings: Ending[];
  /** It stands for runs that ended without a reply. */
  isPlaceholder?: boolean;
  isInterrupted?: boolean;
  /** A reload has dropped the files of this message, which was not sent. */
  hasLostFiles?: boolean;
  /** Set on a user's message that is not part of the conversation. */
  unsent?: { reason: string; after: string | null; runId: string | null };
}

/** A run that the page has asked for. Without a question, the run takes up a decision on a call. */
export interface AskedRun {
  runId: string;
  question?: Message;
}

/** What a call reported while it ran. The thread does not store this. */
export interface Activity {
  progress: unknown[];
  /** The reply of the sub-agent that the call runs. */
  child?: Message;
  childActivities: Map<string, Activity>;
}

export interface Draft {
  text: string;
  files: FilePart[];
  /** The names of the files that a reload has dropped. */
  lostFiles?: string;
}

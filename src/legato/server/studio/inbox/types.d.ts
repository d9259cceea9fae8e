// What the routes under `approvals` give.
import type { Schema } from '../lib/schema.js';

export interface Wait {
  id: string;
  runId: string;
  name: string;
  step: string | null;
  kind: 'approval' | 'question';
  toolName: string | null;
  args: Record<string, unknown> | null;
  argsText: string | null;
  payload: unknown;
  answerSchema: Schema | null;
  approver: string | null;
  threadId: string | null;
  resourceId: string | null;
  tenantId: string | null;
  createdAt: string;
  decision: string | null;
  editedArgsText: string | null;
  reason: string | null;
  answeredBy: string | null;
  answeredAt: string | null;
  problem: string | null;
}

// Building a reply from the chunks of the AI SDK's UI message stream.
import { reasonOf } from '../lib/api.js';

/** @import { Activity, Call, Ending, Message, Part } from './types.js' */

/**
 * @param {Part} part
 * @returns {part is Call}
 */
export function isCall(part) {
  return 'toolCallId' in part;
}

/**
 * Whether a part is a call that waits for a person.
 * @param {Part} part
 */
export function waits(part) {
  return isCall(part) && part.status.startsWith('needs');
}

/**
 * Add a chunk to a reply. The reply's last ending is that of the run which streams.
 * @param {Message} reply
 * @param {Map<string, Activity>} activities By the id of the call.
 * @param {any} chunk
 */
export function applyChunk(reply, activities, chunk) {
  if (chunk.type.startsWith('tool-')) applyToCall(reply.parts, chunk);
  else if (chunk.type === 'data-progress') activityOf(activities, chunk.data.toolCallId).progress.push(chunk.data.data);
  else if (chunk.type === 'data-child') applyToChild(activityOf(activities, chunk.data.toolCallId), chunk.data);
  else applyToParts(reply.parts, chunk);
  applyToEnding(reply.endings[reply.endings.length - 1], chunk);
}

/**
 * @param {Part[]} parts
 * @param {any} chunk
 */
function applyToParts(parts, chunk) {
  switch (chunk.type) {
    case 'start-step':
      parts.push({ type: 'step-start' });
      break;
    case 'text-start':
    case 'reasoning-start':
      parts.push({ type: chunk.type.replace('-start', ''), id: chunk.id, text: '' });
      break;
    case 'text-delta':
    case 'reasoning-delta': {
      const part = parts.findLast(({ id }) => id === chunk.id);
      if (part) part.text += chunk.delta;
      break;
    }
    case 'text-end':
    case 'reasoning-end': {
      const part = parts.findLast(({ id }) => id === chunk.id);
      if (part) part.providerMetadata = chunk.providerMetadata;
      break;
    }
    case 'data-user-message':
      parts.push({ type: 'user-message', text: chunk.data.text, files: chunk.data.files });
      break;
    case 'data-reply': // This and providerMetadata hold what the provider needs back in later turns.
    case 'data-receipt': // It proves a denial or a failure to the server in later turns.
    case 'file':
    case 'source-url':
    case 'data-object':
      parts.push(chunk);
  }
}

/**
 * @param {Ending} ending
 * @param {any} chunk
 */
function applyToEnding(ending, chunk) {
  Object.assign(ending, chunk.messageMetadata);
  switch (chunk.type) {
    case 'data-handoff':
      ending.agentName = chunk.data.agentName;
      break;
    case 'data-step':
      ending.steps = [...(ending.steps ?? []), chunk.data];
      break;
    case 'data-tripwire':
      ending.cause = chunk.data.processorId;
      ending.detail = chunk.data.reason;
      break;
    case 'abort':
      ending.finishReason = 'aborted';
      break;
    case 'error':
      ending.finishReason = 'error';
      ending.detail = reasonOf(chunk.errorText);
  }
}

/**
 * @param {Part[]} parts
 * @param {any} chunk
 */
function applyToCall(parts, chunk) {
  let call = parts.filter(isCall).findLast(({ toolCallId }) => toolCallId === chunk.toolCallId);
  if (!call && chunk.toolName) {
    call = {
      type: `tool-${chunk.toolName}`,
      toolCallId: chunk.toolCallId,
      state: 'input-streaming',
      status: 'running',
    };
    parts.push(call);
  }
  if (!call) return;
  if (chunk.type === 'tool-input-error')
    parts.splice(parts.indexOf(call), 1); // The call follows under another id.
  else Object.assign(call, changesToCall(call, chunk));
}

/**
 * @param {Call} call
 * @param {any} chunk
 * @returns {Partial<Call>}
 */
function changesToCall(call, chunk) {
  switch (chunk.type) {
    case 'tool-input-delta':
      return { inputText: (call.inputText ?? '') + chunk.inputTextDelta };
    case 'tool-input-available':
      return {
        state: 'input-available',
        input: chunk.input,
        inputText: undefined,
        callProviderMetadata: chunk.providerMetadata,
      };
    case 'tool-approval-request': {
      const { answerSchema, approver } = chunk.approvalDescriptor ?? {};
      const status = answerSchema ? 'needs an answer' : 'needs approval';
      return { state: 'approval-requested', status, approval: { id: chunk.approvalId }, answerSchema, approver };
    }
    case 'tool-output-available':
      return {
        state: 'output-available',
        status: 'done',
        output: chunk.output,
        resultProviderMetadata: chunk.providerMetadata,
      };
    case 'tool-output-error':
      return {
        state: 'output-error',
        status: chunk.providerMetadata?.legato?.outcome ?? 'failed',
        errorText: chunk.errorText,
      };
    case 'tool-output-denied':
      return { state: 'output-denied', status: 'denied' };
    default:
      return {};
  }
}

/**
 * @param {Activity} activity
 * @param {{ agentName: string, chunk: unknown }} event
 */
function applyToChild(activity, { agentName, chunk }) {
  activity.child ??= { id: 'child', role: 'assistant', parts: [], endings: [{ runId: '', agentName }] };
  const { endings } = activity.child;
  if (endings.at(-1)?.finishReason) endings.push({ runId: '', agentName }); // It goes on after a pause.
  applyChunk(activity.child, activity.childActivities, chunk);
}

/**
 * @param {Map<string, Activity>} activities
 * @param {string} callId
 * @returns {Activity}
 */
function activityOf(activities, callId) {
  const activity = activities.get(callId) ?? { progress: [], childActivities: new Map() };
  activities.set(callId, activity);
  return activity;
}

/**
 * Once a run has ended, none of its calls is running, and neither is any call of its sub-agents.
 * @param {Message} reply
 * @param {Map<string, Activity>} activities
 * @param {boolean} isPaused
 */
export function closeCalls(reply, activities, isPaused) {
  reply.parts = reply.parts.filter((part) => !isCall(part) || part.state !== 'input-streaming');
  const calls = reply.parts.filter(isCall);
  for (const call of calls) {
    const activity = activities.get(call.toolCallId);
    if (activity?.child) closeCalls(activity.child, activity.childActivities, isPaused);
    if (call.status !== 'running') continue;
    if (isPaused) {
      const hasInnerCall = calls.some(({ toolCallId }) => toolCallId.startsWith(`${call.toolCallId}:`));
      call.status = hasInnerCall ? 'paused' : 'needs a result';
    } else {
      const errorText = 'The call was interrupted, and its outcome is unknown.';
      Object.assign(call, { state: 'output-error', status: 'unknown', errorText });
    }
  }
}

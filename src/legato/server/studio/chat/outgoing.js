// What the chat route is sent.
import { isCall } from './reply.js';

/** @import { Call, Decision, Message, Part } from './types.js' */

const PAGE_FIELDS = ['html', 'id', 'status', 'files', 'answerSchema', 'inputText'];

/**
 * A message without what the page has added to it.
 * @param {Message} message
 */
export function asUiMessage({ id, role, parts }) {
  return { id, role, parts: parts.map(withoutPageFields) };
}

/** @param {Part} part */
function withoutPageFields(part) {
  return Object.fromEntries(Object.entries(part).filter(([name]) => !PAGE_FIELDS.includes(name)));
}

/**
 * A call with a person's decision in it.
 * @param {Call} call
 * @param {Decision} decision
 * @returns {Call}
 */
export function decided(call, decision) {
  if ('output' in decision) return { ...call, state: 'output-available', status: 'done', output: decision.output };
  const approval = { id: call.approval?.id ?? '', ...decision };
  return { ...call, state: 'approval-responded', status: 'running', approval };
}

/**
 * A reply as it stands once the user has gone on without answering its calls.
 * @param {Message} message
 * @returns {Message}
 */
export function abandoned(message) {
  const parts = message.parts.map((part) => {
    if (!isCall(part) || part.state.startsWith('output-')) return part;
    return { ...part, state: 'output-denied', status: 'denied' };
  });
  return { ...message, parts };
}

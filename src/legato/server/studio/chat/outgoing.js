// What the chat route is sent.
import { isCall } from './reply.js';

/** @import { Call, Decision, Message, Part } from './types.js' */

const PAGE_FIELDS = ['html', 'id', 'status', 'files', 'answerSchema', 'approver', 'inputText'];

/**
 * A message without what the page has added to it. What the user sent in the middle of a reply divides that reply.
 * @param {Message} message
 */
export function asUiMessages({ id, role, parts }) {
  const messages = [{ id, role, parts: /** @type {object[]} */ ([]) }];
  for (const [index, part] of parts.entries()) {
    if (part.type === 'user-message') {
      const words = part.text ? [{ type: 'text', text: part.text }] : [];
      const said = { id: `${id}:${index}`, role: 'user', parts: [...(part.files ?? []), ...words] };
      messages.push(said, { id: `${id}:after:${index}`, role, parts: [] });
    } else {
      messages[messages.length - 1].parts.push(withoutPageFields(part));
    }
  }
  return messages.filter((message) => message.parts.length > 0);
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

// What one span did. A model's request reads as a conversation, and its raw form is one click away.
import { requestJson } from '../lib/api.js';
import { button, el, fill } from '../lib/dom.js';
import { counted, formatCost } from '../lib/format.js';
import { notice, problem } from '../widgets/status.js';
import { codeBlock, externalLink, factList, fileView, namedValue } from '../widgets/values.js';
import { describeError, describeTokens, statusOf, tokenCount } from './describe.js';

/** @import { LoggedMessage, LoggedPart, Span } from './types.js' */

const MESSAGES_AT_FIRST = 40;

/**
 * A span's text is read only when the span is opened.
 * @param {string} runKey
 * @param {number} number
 */
export function spanDetails(runKey, number) {
  const element = el('div', { class: 'span-details stack' }, el('p', { class: 'quiet' }, 'Loading…'));
  async function load() {
    try {
      fill(element, drawSpan(await requestJson('studio/span', { query: { run: runKey, number } })));
    } catch (error) {
      fill(element, problem(error, load));
    }
  }
  void load();
  return element;
}

/** @param {Span} span */
function drawSpan(span) {
  const content = el('div', { class: 'stack' }, readable(span));
  const rawButton = button('Raw JSON', toggleRaw, { class: 'small', 'aria-pressed': 'false' });
  function toggleRaw() {
    const showsRaw = rawButton.ariaPressed === 'false';
    rawButton.ariaPressed = String(showsRaw);
    fill(content, showsRaw ? codeBlock({ ...span, spans: undefined }) : readable(span));
  }
  return [el('div', { class: 'row spread' }, facts(span), rawButton), content];
}

/** @param {Span} span */
function facts(span) {
  const hasTokens = tokenCount(span.usage) > 0;
  const attributes = Object.entries(span.attributes).filter(([, value]) => value !== null);
  const settings = Object.entries(span.request?.settings ?? {});
  const named = [...attributes, ...settings].map(([name, value]) => [
    name.charAt(0).toUpperCase() + name.slice(1).replaceAll('_', ' '),
    typeof value === 'string' ? value : JSON.stringify(value),
  ]);
  return factList({
    Status: statusOf(span),
    Tokens: hasTokens && describeTokens(span.usage),
    Cost: hasTokens && formatCost(span.cost),
    Tools: span.request?.tools?.map(({ name }) => name).join(', '),
    ...Object.fromEntries(named),
  });
}

/** @param {Span} span */
function readable(span) {
  return [
    span.error && notice('bad', describeError(span.error)),
    span.is_withheld && notice('plain', 'The text was kept out of the log, because a guard had not passed it.'),
    inputAndOutput(span),
  ];
}

/** @param {{ kind: string, input: any, output: any }} part A span or a run. */
export function inputAndOutput({ kind, input, output }) {
  if (kind !== 'model' && kind !== 'agent') {
    return el(
      'div',
      { class: 'stack' },
      input !== null && namedValue('Input', input),
      output !== null && namedValue('Output', output),
    );
  }
  const reply = typeof output === 'string' ? { role: 'assistant', parts: [{ type: 'text', text: output }] } : output;
  return el('div', { class: 'transcript' }, transcript(input ?? []), output && messageView(reply, 'reply'));
}

/**
 * Of a long prompt, the first message and the latest messages are shown at first.
 * @param {LoggedMessage[]} messages
 */
function transcript(messages) {
  /** @param {LoggedMessage[]} some */
  const draw = (some) => some.map((message) => messageView(message, message.role));
  if (messages.length <= MESSAGES_AT_FIRST + 1) return draw(messages);
  const middle = messages.slice(1, -MESSAGES_AT_FIRST);
  const gap = el(
    'div',
    { tabindex: -1 },
    button(`Show ${counted(middle.length, 'more message')}`, showMiddle, { class: 'small' }),
  );
  function showMiddle() {
    fill(gap, draw(middle));
    gap.focus({ preventScroll: true });
  }
  return [...draw(messages.slice(0, 1)), gap, ...draw(messages.slice(-MESSAGES_AT_FIRST))];
}

/**
 * @param {LoggedMessage} message
 * @param {string} label
 */
function messageView({ parts }, label) {
  return el(
    'div',
    { class: 'said', 'data-role': label },
    el('p', { class: 'caption' }, label),
    el('div', { class: 'stack' }, parts.map(partView)),
  );
}

/** @param {LoggedPart} part */
function partView(part) {
  switch (part.type) {
    case 'text':
      return el('p', { class: 'verbatim' }, part.text);
    case 'reasoning':
      return el('p', { class: 'verbatim quiet' }, `Reasoning: ${part.text}`);
    case 'tool-call':
      return namedValue(`Call of ${part.tool_name}`, part.invalid_args ?? part.args);
    case 'tool-result':
      return namedValue(`${part.is_error ? 'Error' : 'Result'} of ${part.tool_name}`, part.model_output ?? part.output);
    case 'file':
      return el(
        'p',
        {},
        fileView({
          url: part.url ?? `data:${part.media_type};base64,${part.data}`,
          mediaType: part.media_type,
          filename: part.filename,
        }),
      );
    case 'source':
      return el('p', {}, 'Source: ', externalLink(part.url, part.title || part.url));
    default:
      return codeBlock(part);
  }
}

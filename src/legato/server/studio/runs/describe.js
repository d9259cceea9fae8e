// The log's values in words.

/** @import { LoggedError, Span, Usage } from './types.js' */

/** @param {Usage} usage */
export function tokenCount(usage) {
  return (usage.input_tokens ?? 0) + (usage.output_tokens ?? 0);
}

/** @param {Usage} usage */
export function describeTokens(usage) {
  const [total, input, output] = [tokenCount(usage), usage.input_tokens ?? 0, usage.output_tokens ?? 0].map((count) =>
    count.toLocaleString('en-US'),
  );
  const cached = usage.cache_read_tokens ? `, of which ${usage.cache_read_tokens.toLocaleString('en-US')} cached` : '';
  return `${total} (${input} in${cached}, ${output} out)`;
}

/**
 * A call has the words that it has in the chat.
 * @param {Span} span
 */
export function statusOf({ kind, status, attributes }) {
  if (kind !== 'tool') return status;
  return String(attributes.outcome ?? { ok: 'done', error: 'failed' }[status] ?? status);
}

/** @param {LoggedError} error */
export function describeError({ type, status, location, message }) {
  const heading = [type, status && `(status ${status})`, location && `at ${location}`].filter(Boolean).join(' ');
  return message ? `${heading}: ${message}` : heading;
}

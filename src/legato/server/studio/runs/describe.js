// The log's values in words.

/** @import { LoggedError, Usage } from './types.js' */

/** @param {Usage} usage */
export function tokenCount(usage) {
  return (usage.input_tokens ?? 0) + (usage.output_tokens ?? 0);
}

/** @param {Usage} usage */
export function describeTokens(usage) {
  const [total, input, output] = [tokenCount(usage), usage.input_tokens ?? 0, usage.output_tokens ?? 0].map((count) =>
    count.toLocaleString('en-US'),
  );
  return `${total} (${input} in, ${output} out)`;
}

/** @param {LoggedError} error */
export function describeError({ type, status, location, message }) {
  const heading = [type, status && `(status ${status})`, location && `at ${location}`].filter(Boolean).join(' ');
  return message ? `${heading}: ${message}` : heading;
}

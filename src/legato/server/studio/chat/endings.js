// How a run ended, in words, and what it used.
import { hrefOf } from '../lib/address.js';
import { disclosure, el } from '../lib/dom.js';
import { counted } from '../lib/format.js';
import { notice } from '../widgets/status.js';
import { namedValue } from '../widgets/values.js';

/** @import { Tone } from '../widgets/status.js' */
/** @import { Ending, Message, Step } from './types.js' */

/**
 * Null for a run that simply finished, or that waits for an answer.
 * @param {Ending} ending
 * @returns {{ tone: Tone, text: string } | null}
 */
export function describeEnding({ finishReason, cause, detail }) {
  switch (finishReason) {
    case 'aborted':
      return { tone: 'plain', text: 'Stopped before the reply was finished.' };
    case 'disconnected':
      return { tone: 'bad', text: `The reply broke off. ${detail}` };
    case 'error':
      return { tone: 'bad', text: detail ? `The run failed. ${detail}` : `The run failed with ${cause}.` };
    case 'interrupted':
      return { tone: 'bad', text: 'The server ended before the reply was finished.' };
    case 'tripwire':
      return { tone: 'warning', text: `The guard ${cause} blocked this turn. ${detail ?? ''}` };
    case 'length':
      return { tone: 'warning', text: 'The reply was cut off at a token limit.' };
    case 'content-filter':
      return { tone: 'warning', text: 'The model refused, or the provider filtered its reply.' };
    case 'max-steps':
      return { tone: 'warning', text: 'The run reached its limit of steps before it had an answer.' };
    case 'stop-condition':
      return { tone: 'plain', text: 'The run ended because its stop condition was met.' };
    default:
      return null;
  }
}

/** @param {Message} reply */
export function hasFailed({ endings }) {
  return ['error', 'interrupted'].includes(endings.at(-1)?.finishReason ?? '');
}

/**
 * For a run that left the decided call waiting: its warnings say why. Remove them, and give their text.
 * @param {Ending} ending
 */
export function takeRefusal(ending) {
  const refusal = ending.warnings?.join(' ') ?? '';
  ending.warnings = [];
  return refusal;
}

/**
 * What stands under a reply. A reply has several runs if it paused for an approval.
 * @param {Ending[]} endings
 * @param {boolean} hasRunLog
 */
export function endingsView(endings, hasRunLog) {
  const notices = endings.map(describeEnding).filter((described) => described !== null);
  const warnings = new Set(endings.flatMap((ending) => ending.warnings ?? []));
  for (const { text } of notices) warnings.delete(text);
  const steps = endings.flatMap((ending) => ending.steps ?? []);
  const runIds = new Set(endings.map(({ runId }) => runId).filter((runId) => hasRunLog && runId));
  const links = [...runIds].map((runId, index) =>
    runLink(runId, runIds.size > 1 ? `View run ${index + 1}` : 'View run'),
  );
  const tokens = describeTokens(endings);
  return [
    notices.map(({ tone, text }) => notice(tone, text)),
    [...warnings].map((warning) => el('p', { class: 'quiet' }, `Warning: ${warning}`)),
    (links.length > 0 || tokens) && el('p', { class: 'quiet row' }, links, tokens),
    steps.length > 0 && disclosure(counted(steps.length, 'step'), () => steps.map(stepView), { class: 'steps quiet' }),
  ];
}

/**
 * @param {string} runId
 * @param {string} label
 */
export function runLink(runId, label) {
  return el('a', { href: hrefOf({ view: 'runs', run: runId }) }, label);
}

/**
 * A sum is given only if every run of the reply is in it.
 * @param {Ending[]} endings
 */
function describeTokens(endings) {
  let tokens = 0;
  for (const { usage } of endings) {
    if (!usage) return null;
    tokens += usage.inputTokens + usage.outputTokens;
  }
  return tokens > 0 ? counted(tokens, 'token') : null;
}

/** @param {Step} step */
function stepView({ number, model, attempts, usage, request }) {
  const summary = `Step ${number}: ${model}, ${usage.input_tokens} tokens in, ${usage.output_tokens} out, ${counted(attempts, 'attempt')}`;
  return request ? disclosure(summary, () => namedValue('Request', request)) : el('p', {}, summary);
}

// Two saved evaluations side by side.
import { requestJson } from '../lib/api.js';
import { disclosure, el, fill } from '../lib/dom.js';
import { formatMoment, formatScore } from '../lib/format.js';
import { problem } from '../widgets/status.js';
import { table } from '../widgets/table.js';
import { codeBlock, factList, namedValue } from '../widgets/values.js';
import { evaluationPicker } from './picker.js';

/** @import { Page } from '../types.js' */
/** @typedef {{ agent: string, started_at: string, means: Record<string, number>, setup: string[] }} Side */
/**
 * @typedef {object} Change
 * @property {string} name
 * @property {string} input
 * @property {string} scorer
 * @property {number} before
 * @property {number} after
 * @property {string} answer_before
 * @property {string} answer_after
 */

/** @returns {Page} */
export function evaluationsPage() {
  const pickers = ['Baseline', 'New evaluation'].map((label) => evaluationPicker(label, compare));
  const results = el('div', { class: 'stack' });
  const element = el(
    'main',
    { class: 'page' },
    el('h1', {}, 'Evaluations'),
    el('p', { class: 'quiet' }, 'Choose two files that ', el('code', {}, 'legato eval --json FILE'), ' has written.'),
    el(
      'div',
      { class: 'sides' },
      pickers.map((picker) => picker.element),
    ),
    results,
  );

  async function compare() {
    const [before, after] = pickers.map((picker) => picker.read());
    if (before === undefined || after === undefined) return fill(results);
    fill(results, await requestJson('studio/comparison', { body: { before, after } }).then(comparisonView, problem));
  }

  void compare();
  return { element, show() {} };
}

/** @param {{ sides: Side[], summary: string[], changes: Change[] }} comparison */
function comparisonView({ sides, summary, changes }) {
  return [
    el('div', { class: 'sides' }, sides.map(sideView)),
    summary.map((line) => el('p', {}, line)),
    el('h2', {}, changes.length > 0 ? 'Cases that changed, the largest drop first' : 'No score changed'),
    changes.map(changeView),
  ];
}

/** @param {Side} side */
function sideView({ agent, started_at, means, setup }) {
  const rows = Object.entries(means).map(([scorer, mean]) => [scorer, formatScore(mean)]);
  return el(
    'div',
    { class: 'card stack' },
    factList({ Evaluated: agent, On: formatMoment(started_at) }),
    table(['Scorer', 'Mean'], rows),
    setup.length > 0 && disclosure('Prompt and model', () => codeBlock(setup.join('\n'))),
  );
}

/** @param {Change} change */
function changeView({ name, input, scorer, before, after, answer_before, answer_after }) {
  return el(
    'article',
    { class: 'card stack' },
    el('h3', {}, `${name}: ${scorer} ${formatScore(before)} to ${formatScore(after)}`),
    el('p', { class: 'verbatim' }, input),
    el('div', { class: 'sides' }, namedValue('Before', answer_before), namedValue('After', answer_after)),
  );
}

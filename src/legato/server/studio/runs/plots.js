// Bar charts of runs, failures, cost and time. A bar leads to its runs.
import { hrefOf } from '../lib/address.js';
import { el } from '../lib/dom.js';
import { counted, formatCost, formatDuration } from '../lib/format.js';
import { asLocalText } from './periods.js';

/** @import { Address } from '../lib/address.js' */
/** @import { Period } from './periods.js' */
/** @import { Total } from './types.js' */
/** @typedef {{ label: string, address: Address, totals: Total[] }} Bucket */

const LABEL_FORMATS = {
  hour: new Intl.DateTimeFormat(undefined, { weekday: 'short', hour: 'numeric' }),
  day: new Intl.DateTimeFormat(undefined, { month: 'short', day: 'numeric' }),
};

/**
 * @param {Total[]} totals
 * @param {(total: Total) => number} measure
 */
const sum = (totals, measure) => totals.reduce((result, total) => result + measure(total), 0);
/** @param {Total[]} totals */
const runsOf = (totals) => sum(totals, (total) => total.runs);
/** @param {Total[]} totals */
const failuresOf = (totals) => sum(totals, (total) => total.failures);
/** @param {Total[]} totals */
const costOf = (totals) => sum(totals, (total) => Number(total.known_cost));
/** @param {Total[]} totals */
const timedOf = (totals) => sum(totals, (total) => total.timed_runs);
/** @param {Total[]} totals */
const secondsOf = (totals) => sum(totals, (total) => total.mean_seconds * total.timed_runs) / (timedOf(totals) || 1);

/**
 * @param {Total[]} totals Those of the whole period.
 * @param {Total[][]} totalsByBucket
 * @param {Period} period
 * @param {Address} address
 */
export function plots(totals, totalsByBucket, { by, edges }, address) {
  const buckets = totalsByBucket.map((each, index) => {
    const times = { since: undefined, from: asLocalText(edges[index]), until: asLocalText(edges[index + 1]) };
    return { label: LABEL_FORMATS[by].format(edges[index]), address: { ...address, ...times }, totals: each };
  });
  const [runs, failures] = [runsOf(totals), failuresOf(totals)];
  const unpriced = sum(totals, (total) => total.unpriced_runs);
  return el(
    'div',
    { class: 'plots' },
    plot(buckets, { name: 'Runs', headline: runs.toLocaleString('en-US'), measure: runsOf, format: String }),
    plot(buckets, {
      name: 'Failures',
      headline: failures.toLocaleString('en-US'),
      note: `${((100 * failures) / runs).toFixed(1)}% of runs`,
      measure: failuresOf,
      format: String,
      tone: 'bad',
      filters: { status: 'failed' },
    }),
    plot(buckets, {
      name: 'Cost',
      headline: formatCost(unpriced === runs ? null : costOf(totals)),
      note: unpriced > 0 ? `${counted(unpriced, 'run')} unpriced` : undefined,
      measure: costOf,
      format: formatCost,
    }),
    plot(buckets, {
      name: 'Mean time',
      headline: timedOf(totals) > 0 ? formatDuration(secondsOf(totals)) : 'unknown',
      measure: secondsOf,
      format: formatDuration,
    }),
  );
}

/**
 * @param {Bucket[]} buckets
 * @param {{ name: string, headline: string, note?: string, tone?: string, filters?: Address, measure: (totals: Total[]) => number, format: (value: number) => string }} series
 */
function plot(buckets, { name, headline, note, tone = 'busy', filters, measure, format }) {
  const values = buckets.map(({ totals }) => measure(totals));
  const highest = Math.max(...values);
  const bars = buckets.map(({ label, address }, index) => {
    if (values[index] === 0) return el('div');
    const bar = el('div');
    const reading = `${name}, ${label}: ${format(values[index])}`;
    bar.style.height = `max(2px, ${(100 * values[index]) / highest}%)`;
    return el('a', { href: hrefOf({ ...address, ...filters }), title: reading, 'aria-label': reading }, bar);
  });
  return el(
    'figure',
    { class: 'plot card' },
    el(
      'figcaption',
      {},
      el('p', { class: 'caption' }, name),
      el('strong', {}, headline),
      ' ',
      el('span', { class: 'quiet' }, note),
    ),
    el('p', { class: 'axis' }, highest > 0 && `peak ${format(highest)}`),
    el('div', { class: `bars ${tone}` }, bars),
    el('p', { class: 'axis' }, el('span', {}, buckets[0].label), el('span', {}, buckets[buckets.length - 1].label)),
  );
}

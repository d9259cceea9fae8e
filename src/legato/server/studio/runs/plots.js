// Bar charts of runs, failures, cost and time. Hours and days are those of UTC, as in the log.
import { el } from '../lib/dom.js';
import { counted, formatCost, formatDuration } from '../lib/format.js';

/** @import { Total } from './types.js' */
/** @typedef {{ label: string, total: Total | undefined }} Bucket */

const MILLISECONDS_IN = { hour: 3_600_000, day: 86_400_000 };
const MOST_BARS = 120;
const LABEL_FORMATS = {
  hour: new Intl.DateTimeFormat(undefined, { weekday: 'short', hour: 'numeric' }),
  day: new Intl.DateTimeFormat(undefined, { month: 'short', day: 'numeric', timeZone: 'UTC' }),
};

/**
 * @param {Total[]} totals Oldest first.
 * @param {{ by: 'hour' | 'day', count: number }} period At least `count` hours or days are shown.
 */
export function plots(totals, period) {
  const buckets = bucketsOf(totals, period);
  /** @param {(total: Total) => number} measure */
  const sum = (measure) => totals.reduce((result, total) => result + measure(total), 0);
  const runs = sum((total) => total.runs);
  const failures = sum((total) => total.failures);
  const unpriced = sum((total) => total.unpriced_runs);
  const cost = formatCost(unpriced === runs ? null : sum((total) => Number(total.known_cost)));
  const meanSeconds = sum((total) => total.mean_seconds * total.runs) / runs;
  return el(
    'div',
    { class: 'plots' },
    plot(buckets, {
      name: 'Runs',
      headline: runs.toLocaleString('en-US'),
      measure: (total) => total.runs,
      format: String,
    }),
    plot(buckets, {
      name: 'Failures',
      headline: failures.toLocaleString('en-US'),
      note: `${((100 * failures) / runs).toFixed(1)}% of runs`,
      measure: (total) => total.failures,
      format: String,
      tone: 'bad',
    }),
    plot(buckets, {
      name: 'Cost',
      headline: cost,
      note: unpriced > 0 ? `${counted(unpriced, 'run')} unpriced` : undefined,
      measure: (total) => Number(total.known_cost),
      format: formatCost,
    }),
    plot(buckets, {
      name: 'Mean time',
      headline: formatDuration(meanSeconds),
      measure: (total) => total.mean_seconds,
      format: formatDuration,
    }),
  );
}

/**
 * One bucket for each hour or day up to now, including those that the log leaves out because they have no run.
 * @param {Total[]} totals
 * @param {{ by: 'hour' | 'day', count: number }} period
 * @returns {Bucket[]}
 */
function bucketsOf(totals, { by, count }) {
  const length = MILLISECONDS_IN[by];
  const byNumber = new Map(totals.map((total) => [Math.floor(Date.parse(total.group) / length), total]));
  const last = Math.max(Math.floor(Date.now() / length), ...byNumber.keys());
  const earliest = Math.min(last - count + 1, ...byNumber.keys());
  const buckets = [];
  for (let number = Math.max(earliest, last - MOST_BARS + 1); number <= last; number++) {
    buckets.push({ label: LABEL_FORMATS[by].format(number * length), total: byNumber.get(number) });
  }
  return buckets;
}

/**
 * @param {Bucket[]} buckets
 * @param {{ name: string, headline: string, note?: string, tone?: string, measure: (total: Total) => number, format: (value: number) => string }} series
 */
function plot(buckets, { name, headline, note, tone = 'busy', measure, format }) {
  const values = buckets.map(({ total }) => (total ? measure(total) : 0));
  const highest = Math.max(...values);
  const readings = buckets.map(({ label }, index) => `${label}: ${format(values[index])}`);
  const bars = values.map((value, index) => {
    const bar = el('div');
    bar.style.height = value > 0 ? `max(2px, ${(100 * value) / highest}%)` : '0';
    return el('div', { title: readings[index] }, bar);
  });
  const description = readings.filter((_, index) => values[index] > 0).join('; ') || 'None';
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
    el('div', { class: `bars ${tone}`, role: 'img', 'aria-label': description }, bars),
    el('p', { class: 'axis' }, el('span', {}, buckets[0].label), el('span', {}, buckets[buckets.length - 1].label)),
  );
}

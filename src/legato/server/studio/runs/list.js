// The list of runs, with its filters and plots.
import { goTo, hrefOf } from '../lib/address.js';
import { requestJson } from '../lib/api.js';
import { button, el, fill, form, labelled, select } from '../lib/dom.js';
import { formatCost, formatDuration, formatMoment, secondsBetween } from '../lib/format.js';
import { badge, emptyState, problem } from '../widgets/status.js';
import { tokenCount } from './describe.js';
import { plots } from './plots.js';

/** @import { Address } from '../lib/address.js' */
/** @import { Server } from '../types.js' */
/** @import { Run } from './types.js' */

const PER_PAGE = 50;
const DEFAULT_PERIOD = '24h';
/** @type {Record<string, { label: string, by: 'hour' | 'day', count: number }>} */
const PERIODS = {
  '24h': { label: 'Last 24 hours', by: 'hour', count: 24 },
  '7d': { label: 'Last 7 days', by: 'day', count: 7 },
  '30d': { label: 'Last 30 days', by: 'day', count: 30 },
  all: { label: 'All time', by: 'day', count: 1 },
};
const ENDINGS = [
  'stop',
  'tool-calls',
  'error',
  'aborted',
  'tripwire',
  'length',
  'content-filter',
  'max-steps',
  'stop-condition',
  'success',
  'failed',
  'suspended',
  'cancelled',
];

/** @param {Server} server */
export function runList(server) {
  const filters = filterForm(server);
  const summary = el('div');
  const results = el('div', { class: 'stack' });
  const heading = el(
    'div',
    { class: 'row spread' },
    el('h1', {}, 'Runs'),
    button('Refresh', () => show(wanted)),
  );
  /** @type {Address} */
  let wanted = {};

  /** @param {Address} address */
  async function show(address) {
    wanted = address;
    const periodName = address.since && Object.hasOwn(PERIODS, address.since) ? address.since : DEFAULT_PERIOD;
    const period = PERIODS[periodName];
    const { agent, resource, thread, finish_reason } = address;
    const query = { agent, resource, thread, finish_reason, since: periodName === 'all' ? undefined : periodName };
    filters.show({ ...address, since: periodName });
    try {
      const [page, { totals }] = await Promise.all([
        requestJson('runs', { query: { ...query, limit: PER_PAGE } }),
        requestJson('run-totals', { query: { ...query, by: period.by } }),
      ]);
      if (wanted !== address) return;
      fill(summary, totals.length > 0 && plots(totals, period));
      fill(
        results,
        page.runs.length > 0
          ? runTable(page, query)
          : emptyState('No runs', el('p', {}, 'No run in this period meets the filters.')),
      );
    } catch (error) {
      if (wanted !== address) return;
      fill(summary);
      fill(
        results,
        problem(error, () => show(address)),
      );
    }
  }

  return { element: el('div', { class: 'contents' }, heading, filters.element, summary, results), show };
}

/** @param {Server} server */
function filterForm(server) {
  const knownNames = el(
    'datalist',
    { id: 'agent-names' },
    Object.keys(server.agents).map((value) => el('option', { value })),
  );
  const controls = {
    agent: el('input', { list: knownNames.id }),
    resource: el('input'),
    thread: el('input'),
    finish_reason: select(
      [['', 'Any'], ...ENDINGS.map((ending) => /** @type {[string, string]} */ ([ending, ending]))],
      '',
    ),
    since: select(
      Object.entries(PERIODS).map(([name, { label }]) => [name, label]),
      DEFAULT_PERIOD,
    ),
  };
  function apply() {
    const values = Object.entries(controls).map(([name, control]) => [name, control.value.trim()]);
    goTo({ view: 'runs', ...Object.fromEntries(values) });
  }
  return {
    element: form(
      apply,
      { class: 'filters', role: 'search', onchange: apply },
      labelled('Agent or workflow', controls.agent),
      labelled('Resource', controls.resource),
      labelled('Thread', controls.thread),
      labelled('Ending', controls.finish_reason),
      labelled('Period', controls.since),
      knownNames,
    ),
    /** @param {Address} address */
    show(address) {
      for (const [name, control] of Object.entries(controls)) control.value = address[name] ?? '';
    },
  };
}

/**
 * @param {{ runs: Run[], next: string | null }} firstPage
 * @param {Address} query
 */
function runTable(firstPage, query) {
  const rows = el('tbody', {}, firstPage.runs.map(runRow));
  const trouble = el('div');
  let before = firstPage.next;
  const moreButton = button('Show more runs', showMore, { hidden: !before });

  async function showMore() {
    moreButton.disabled = true;
    try {
      const page = await requestJson('runs', { query: { ...query, before, limit: PER_PAGE } });
      const added = page.runs.map(runRow);
      rows.append(...added);
      added[0]?.querySelector('a').focus();
      before = page.next;
      fill(trouble);
    } catch (error) {
      fill(trouble, problem(error));
    }
    moreButton.disabled = false;
    moreButton.hidden = !before;
  }

  const headings = el(
    'tr',
    {},
    el('th', {}, 'Started'),
    el('th', {}, 'Agent'),
    el('th', { class: 'wide-only' }, 'Resource'),
    el('th', {}, 'Ending'),
    el('th', { class: 'number' }, 'Time'),
    el('th', { class: 'number wide-only' }, 'Tokens'),
    el('th', { class: 'number wide-only' }, 'Cost'),
  );
  return [
    el('table', { class: 'listing' }, el('thead', {}, headings), rows),
    trouble,
    el('div', { class: 'row' }, moreButton),
  ];
}

/** @param {Run} run */
function runRow(run) {
  return el(
    'tr',
    {},
    el('td', {}, el('a', { href: hrefOf({ view: 'runs', run: run.key }) }, formatMoment(run.started_at))),
    el('td', { class: 'name' }, run.agent, run.answered_by !== run.agent && ` → ${run.answered_by}`),
    el('td', { class: 'wide-only' }, run.resource),
    el('td', {}, badge(run.finish_reason)),
    el('td', { class: 'number' }, formatDuration(secondsBetween(run.started_at, run.ended_at))),
    el('td', { class: 'number wide-only' }, tokenCount(run.usage).toLocaleString('en-US')),
    el('td', { class: 'number wide-only' }, formatCost(run.cost)),
  );
}

// The list of runs, with its filters and plots.
import { goTo, hrefOf } from '../lib/address.js';
import { requestJson } from '../lib/api.js';
import { button, el, fill, form, labelled, select } from '../lib/dom.js';
import { formatCost, formatDuration, formatMoment, secondsBetween } from '../lib/format.js';
import { badge, emptyState, problem } from '../widgets/status.js';
import { tokenCount } from './describe.js';
import { DEFAULT_PERIOD, PERIODS, periodOf } from './periods.js';
import { plots } from './plots.js';
import { spendingPanel } from './spending.js';
import { underWayList } from './under-way.js';

/** @import { Address } from '../lib/address.js' */
/** @import { Query } from '../lib/api.js' */
/** @import { Server } from '../types.js' */
/** @import { Run } from './types.js' */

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

const STATUSES = ['queued', 'running', 'waiting', 'finished', 'failed', 'stopped', 'interrupted'];

/** @param {Server} server */
export function runList(server) {
  const filters = filterForm(server);
  const underWay = underWayList();
  const spending = spendingPanel();
  const summary = el('div');
  const results = el('div', { class: 'stack' });
  const title = el('h1', { tabindex: -1 }, 'Runs');
  const heading = el(
    'div',
    { class: 'row spread' },
    el('div', {}, title, el('p', { class: 'quiet verbatim' }, `From ${server.runLog}`)),
    button('Refresh', read),
  );
  /** @type {Address | null} */
  let wanted = null;
  let latestRead = 0;

  /**
   * The same filters again, as after Back, leave the list as it was.
   * @param {Address} address
   */
  function show(address) {
    if (wanted && hrefOf(address) === hrefOf(wanted) && !results.querySelector('[role=alert]')) return;
    wanted = address;
    filters.show(address);
    void read();
  }

  async function read() {
    const address = wanted ?? {};
    latestRead += 1;
    const thisRead = latestRead;
    const period = periodOf(address);
    const { text, agent, tenant, resource, thread, status, finish_reason, feedback } = address;
    const times = { since: period.since?.toISOString(), until: period.until?.toISOString() };
    const query = { text, agent, tenant, resource, thread, status, finish_reason, feedback, ...times };
    spending.show(address, query);
    try {
      const [page, { totals }, { periods }] = await Promise.all([
        requestJson('studio/runs', { query }),
        requestJson('run-totals', { query: { ...query, by: 'agent' } }),
        requestJson('studio/periods', { query, body: { edges: period.edges } }),
      ]);
      if (thisRead !== latestRead) return;
      if (summary.matches(':focus-within')) title.focus({ preventScroll: true }); // The chosen bar is about to go.
      fill(summary, totals.length > 0 && plots(totals, periods, period, address));
      fill(
        results,
        page.runs.length > 0
          ? runTable(page, query)
          : emptyState('No runs', el('p', {}, 'No run in this period meets the filters.')),
      );
    } catch (error) {
      if (thisRead !== latestRead) return;
      fill(summary);
      fill(results, problem(error, read));
    }
  }

  return {
    element: el(
      'div',
      { class: 'contents' },
      heading,
      underWay.element,
      filters.element,
      summary,
      spending.element,
      results,
    ),
    show,
    readUnderWay: underWay.read,
    /** Read the list again, unless the user is at work in it. */
    async catchUp() {
      const isInUse = results.matches(':hover, :focus-within') || results.querySelector('[data-has-more-pages]');
      if (!isInUse && !summary.matches(':focus-within')) await read();
    },
    get href() {
      return hrefOf(wanted ?? { view: 'runs' });
    },
  };
}

/** @param {string[]} words */
function anyOf(words) {
  return select([['', 'Any'], ...words.map((word) => /** @type {[string, string]} */ ([word, word]))], '');
}

/** @param {Server} server */
function filterForm(server) {
  const knownNames = el(
    'datalist',
    { id: 'agent-names' },
    [...Object.keys(server.agents), ...Object.keys(server.workflows)].map((value) => el('option', { value })),
  );
  const controls = {
    text: el('input', { type: 'search' }),
    agent: el('input', { list: knownNames.id }),
    tenant: el('input'),
    resource: el('input'),
    thread: el('input'),
    status: anyOf(STATUSES),
    finish_reason: anyOf(ENDINGS),
    feedback: select(Object.entries({ '': 'Any', 'thumbs=0': 'Bad', 'thumbs=1': 'Good' }), ''),
    since: select([...Object.entries(PERIODS), ['', 'From and until']], DEFAULT_PERIOD),
    from: el('input', { type: 'datetime-local' }),
    until: el('input', { type: 'datetime-local' }),
  };
  controls.since.addEventListener('change', () => {
    controls.from.value = '';
    controls.until.value = '';
  });
  function apply() {
    const values = Object.entries(controls).map(([name, control]) => [name, control.value.trim()]);
    goTo({ view: 'runs', ...Object.fromEntries(values) });
  }
  return {
    element: form(
      apply,
      { class: 'filters', role: 'search', onchange: apply },
      labelled('Words', controls.text),
      labelled('Agent or workflow', controls.agent),
      labelled('Tenant', controls.tenant),
      labelled('Resource', controls.resource),
      labelled('Thread', controls.thread),
      labelled('Status', controls.status),
      labelled('Ending', controls.finish_reason),
      labelled('Feedback', controls.feedback),
      labelled('Period', controls.since),
      labelled('From', controls.from),
      labelled('Until', controls.until),
      knownNames,
    ),
    /** @param {Address} address */
    show(address) {
      for (const [name, control] of Object.entries(controls)) control.value = address[name] ?? '';
      if (!address.from && !address.until) controls.since.value ||= DEFAULT_PERIOD;
      else controls.since.value = '';
    },
  };
}

/**
 * @param {{ runs: Run[], next: string | null }} firstPage
 * @param {Query} query
 */
function runTable(firstPage, query) {
  const rows = el('tbody', {}, firstPage.runs.map(runRow));
  const trouble = el('div');
  let before = firstPage.next;
  const moreButton = button('Show more runs', showMore, { hidden: !before });

  async function showMore() {
    moreButton.disabled = true;
    rows.dataset.hasMorePages = '';
    try {
      const page = await requestJson('studio/runs', { query: { ...query, before } });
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
    el('th', {}, 'Agent and question'),
    el('th', { class: 'wide-only' }, 'Resource'),
    el('th', {}, 'Ending'),
    el('th', { class: 'number wide-only' }, 'Time'),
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
  const isDisliked = run.feedback.some(({ name, value }) => name === 'thumbs' && !value);
  return el(
    'tr',
    {},
    el('td', {}, el('a', { href: hrefOf({ view: 'runs', run: run.key }) }, formatMoment(run.started_at))),
    el(
      'td',
      { class: 'name' },
      run.agent,
      run.answered_by !== run.agent && ` → ${run.answered_by}`,
      el('p', { class: 'quiet two-lines' }, run.question),
    ),
    el('td', { class: 'wide-only' }, run.resource),
    el('td', {}, badge(run.finish_reason), isDisliked && [' ', badge('bad reply')]),
    el('td', { class: 'number wide-only' }, formatDuration(secondsBetween(run.started_at, run.ended_at))),
    el('td', { class: 'number wide-only' }, tokenCount(run.usage).toLocaleString('en-US')),
    el('td', { class: 'number wide-only' }, formatCost(run.cost)),
  );
}

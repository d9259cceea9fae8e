// A workflow's earlier runs, newest first.
import { hrefOf } from '../lib/address.js';
import { path, requestJson } from '../lib/api.js';
import { button, el, fill } from '../lib/dom.js';
import { formatMoment } from '../lib/format.js';
import { keyedList, redrawn } from '../lib/views.js';
import { badge, problem } from '../widgets/status.js';

/** @typedef {{ runId: string, createdAt: string, snapshot: { status: string } }} ListedRun */

const PER_PAGE = 20;

/** @param {string} workflowId */
export function earlierRuns(workflowId) {
  /** @type {ListedRun[]} */
  let runs = [];
  /** @type {string | undefined} */
  let openRunId;
  let latestRead = 0;
  let pageCount = 1;

  const list = el('ul', { class: 'earlier-runs' });
  const note = el('div', { class: 'quiet' });
  const moreButton = button('Show more runs', showMore, { class: 'small', hidden: true });
  const showRuns = keyedList(
    list,
    (/** @type {ListedRun} */ { runId }) => runId,
    () => redrawn(({ runId, snapshot }) => [snapshot.status, runId === openRunId], drawRun, el('li')),
  );

  /** @param {ListedRun} run */
  function drawRun({ runId, createdAt, snapshot }) {
    const href = hrefOf({ view: 'workflows', workflow: workflowId, run: runId });
    return el(
      'a',
      { href, 'aria-current': runId === openRunId && 'page' },
      formatMoment(createdAt),
      badge(snapshot.status),
    );
  }

  async function read() {
    latestRead += 1;
    const thisRead = latestRead;
    try {
      const page = await requestJson(path`workflows/${workflowId}/runs`, {
        query: { perPage: pageCount * PER_PAGE, summary: 'true' },
      });
      if (thisRead !== latestRead) return;
      runs = page.runs;
      showRuns(runs);
      moreButton.hidden = runs.length >= page.total;
      fill(note, runs.length === 0 && 'No runs yet.');
    } catch (error) {
      if (thisRead === latestRead) fill(note, problem(error, read));
    }
  }

  async function showMore() {
    const firstNew = runs.length;
    pageCount += 1;
    await read();
    list.children[firstNew]?.querySelector('a')?.focus();
  }

  return {
    element: el(
      'section',
      { class: 'stack' },
      el('h2', {}, 'Earlier runs'),
      list,
      note,
      el('div', { class: 'row' }, moreButton),
    ),
    /** @param {string | undefined} runId */
    show(runId) {
      openRunId = runId;
      void read();
    },
  };
}

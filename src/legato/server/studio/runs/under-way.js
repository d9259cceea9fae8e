// The runs that are queued or running now, in any process.
import { hrefOf } from '../lib/address.js';
import { request, requestJson } from '../lib/api.js';
import { button, el, fill } from '../lib/dom.js';
import { formatMoment } from '../lib/format.js';
import { keyedList, redrawn } from '../lib/views.js';
import { badge, problem } from '../widgets/status.js';

/**
 * @typedef {object} ActiveRun
 * @property {string} id
 * @property {string} name
 * @property {string} kind
 * @property {string} status
 * @property {string | null} resource
 * @property {string | null} problem
 * @property {number} created_at
 */

export function underWayList() {
  const list = el('div', { class: 'stack' });
  const trouble = el('div');
  const element = el(
    'section',
    { class: 'card stack', 'aria-label': 'Under way', hidden: true },
    el('h2', {}, 'Under way'),
    list,
    trouble,
  );
  const show = keyedList(
    list,
    (/** @type {ActiveRun} */ { name, id }) => `${name} ${id}`,
    () => redrawn((run) => [run.status, run.problem], draw, el('div', { class: 'row' })),
  );

  /** @param {ActiveRun} run */
  function draw({ id, name, kind, status, resource, problem: reason, created_at }) {
    const href = hrefOf(
      kind === 'workflow' ? { view: 'workflows', workflow: name, run: id } : { view: 'runs', run: id },
    );
    return [
      el('a', { href }, name),
      badge(status),
      el('span', { class: 'quiet' }, [resource, formatMoment(created_at * 1000), reason].filter(Boolean).join(' · ')),
      button('Stop', () => stop(name, id), { class: 'small', 'aria-label': `Stop the run of ${name}` }),
    ];
  }

  /**
   * @param {string} name
   * @param {string} run
   */
  async function stop(name, run) {
    /** @type {HTMLElement | null} */ (element.closest('main'))?.focus({ preventScroll: true });
    fill(trouble, await request('studio/stop', { body: { name, run } }).then(() => null, problem));
  }

  async function read() {
    const { runs } = await requestJson('studio/under-way').catch(() => ({ runs: [] })); // The list reports failures.
    show(runs);
    element.hidden = runs.length === 0;
  }

  return { element, read };
}

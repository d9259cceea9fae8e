// The threads that an agent has with a resource: paged, and searched on the server.
import { goTo, hrefOf } from '../lib/address.js';
import { requestJson } from '../lib/api.js';
import { button, el, fill } from '../lib/dom.js';
import { keyedList, redrawn } from '../lib/views.js';
import { problem } from '../widgets/status.js';

/** @import { Place } from './types.js' */
/** @typedef {{ id: string, title: string }} Thread */

const PER_PAGE = 50;
const TYPING_PAUSE_MILLISECONDS = 150;

/** @param {(place: Place) => Promise<void>} deleteThread */
export function threadList(deleteThread) {
  /** @type {Place} */
  let place = { agent: '', thread: '' };
  let wantedCount = PER_PAGE;
  let latestRead = 0;
  let typingTimer = 0;

  const search = el('input', {
    type: 'search',
    'aria-label': 'Search threads',
    placeholder: 'Search threads',
    maxlength: 200,
    oninput: searchSoon,
  });
  const list = el('ul');
  const note = el('div', { class: 'quiet' });
  const moreButton = button('Show more threads', showMore, { class: 'small', hidden: true });
  const showThreads = keyedList(
    list,
    (/** @type {Thread} */ { id }) => id,
    () => redrawn(({ id, title }) => [title, id === place.thread], drawThread, el('li')),
  );

  /** @param {Thread} thread */
  function drawThread(thread) {
    const title = thread.title || 'Untitled';
    const href = hrefOf({ ...place, thread: thread.id });
    return [
      el('a', { class: 'clipped', href, title, 'aria-current': thread.id === place.thread && 'page' }, title),
      button('×', () => remove(thread.id, title), { class: 'bare', 'aria-label': `Delete ${title}` }),
    ];
  }

  /** Every thread that is shown is read again, since using a thread moves it to the top. */
  async function refresh() {
    latestRead += 1;
    const thisRead = latestRead;
    const scope = { agentId: place.agent, resourceId: place.resource };
    const query = { ...scope, onlyAgent: 'true', search: search.value.trim(), perPage: wantedCount };
    try {
      const { threads, hasMore } = await requestJson('memory/threads', { query });
      if (thisRead !== latestRead) return;
      showThreads(threads);
      moreButton.hidden = !hasMore;
      fill(
        note,
        threads.length === 0 && (query.search ? 'No thread has these words in its title.' : 'No threads yet.'),
      );
    } catch (error) {
      if (thisRead === latestRead) fill(note, problem(error, refresh));
    }
  }

  function searchSoon() {
    wantedCount = PER_PAGE;
    clearTimeout(typingTimer);
    typingTimer = setTimeout(refresh, TYPING_PAUSE_MILLISECONDS);
  }

  async function showMore() {
    const firstNew = list.children.length;
    wantedCount += PER_PAGE;
    await refresh();
    list.children[firstNew]?.querySelector('a')?.focus();
  }

  /**
   * @param {string} thread
   * @param {string} title
   */
  async function remove(thread, title) {
    if (!confirm(`Delete “${title}” and its messages?`)) return;
    try {
      await deleteThread({ ...place, thread });
    } catch (error) {
      fill(note, problem(error));
      return;
    }
    search.focus();
    if (thread === place.thread) goTo({ ...place, thread: undefined });
    else await refresh();
  }

  /** @param {Place} opened */
  function show(opened) {
    if (opened.agent !== place.agent || opened.resource !== place.resource) {
      search.value = '';
      wantedCount = PER_PAGE;
      showThreads([]);
    }
    place = opened;
    void refresh();
  }

  return { elements: [search, el('div', { class: 'thread-list' }, list, note, moreButton)], show };
}

// Rating a reply. The rating goes to the run log, with the run.
import { request, requestJson } from '../lib/api.js';
import { button, el, fill, form } from '../lib/dom.js';
import { problem } from '../widgets/status.js';

/** @import { Place } from './types.js' */

/**
 * The ratings that a thread's runs have, by the id of the run.
 * @param {Place} place
 * @returns {Promise<Map<string, number>>}
 */
export async function readThumbs({ thread, resource }) {
  if (!resource) return new Map();
  const query = { threadId: thread, resourceId: resource, feedbackType: 'thumbs', perPage: 200 };
  const listed = await requestJson('observability/feedback', { query, isQuiet: true }).catch(() => ({ feedback: [] }));
  return new Map(listed.feedback.map((/** @type {any} */ { runId, value }) => [runId, value]));
}

/**
 * @param {string} runId
 * @param {Promise<Map<string, number>>} earlier
 */
export function thumbsView(runId, earlier) {
  const buttons = [
    button('Bad reply', () => rate(0), { class: 'bare small' }),
    button('Good reply', () => rate(1), { class: 'bare small' }),
  ];
  const comment = el('input', { 'aria-label': 'What was wrong?', placeholder: 'What was wrong?' });
  const commentForm = form(
    () => rate(0, comment.value.trim()),
    { class: 'row', hidden: true },
    comment,
    el('button', { class: 'small' }, 'Send comment'),
  );
  const outcome = el('span', { class: 'quiet', role: 'status' });

  /** @param {number | undefined} value */
  function mark(value) {
    for (const [index, each] of buttons.entries()) each.ariaPressed = String(index === value);
  }

  /**
   * @param {number} value
   * @param {string} [text]
   */
  async function rate(value, text) {
    try {
      const feedback = { feedbackType: 'thumbs', runId, value, comment: text || undefined };
      await request('observability/feedback', { body: { feedback } });
    } catch (error) {
      fill(outcome, problem(error));
      return;
    }
    (await earlier).set(runId, value);
    mark(value);
    if (text !== undefined) buttons[0].focus();
    commentForm.hidden = value === 1 || text !== undefined;
    fill(outcome, text && 'Saved.');
  }

  void earlier.then((ratings) => mark(ratings.get(runId)));
  return el('div', { class: 'row thumbs' }, buttons.toReversed(), commentForm, outcome);
}

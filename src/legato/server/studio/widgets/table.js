// Tables of text.
import { el } from '../lib/dom.js';

/** @import { Child } from '../lib/dom.js' */

/**
 * @param {string[]} headings
 * @param {Child[][]} rows
 */
export function table(headings, rows) {
  const head = el(
    'tr',
    {},
    headings.map((heading) => el('th', {}, heading)),
  );
  const body = rows.map((cells) =>
    el(
      'tr',
      {},
      cells.map((cell) => el('td', {}, cell)),
    ),
  );
  return el('table', { class: 'listing' }, el('thead', {}, head), el('tbody', {}, body));
}

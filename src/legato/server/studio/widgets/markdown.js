// Markdown, which the server renders with raw HTML off and remote images as links.
import { requestJson } from '../lib/api.js';
import { el, fill } from '../lib/dom.js';
import { sleep } from '../lib/time.js';
import { codeBlock } from './values.js';

/** @import { View } from '../lib/views.js' */

const SHORTEST_PAUSE_MILLISECONDS = 60;
const CHARACTERS_PER_MILLISECOND = 40; // A longer text costs more to render, so it is rendered less often.

/**
 * Text that may still grow. Without `html`, the server is asked for it, and the plain text stands in meanwhile.
 * @returns {View<{ text?: string, html?: string }>}
 */
export function markdownView() {
  const element = el('div', { class: 'markdown' });
  let wantedText = '';
  let shownText = '';
  let shownHtml = '';
  let isRendering = false;

  /**
   * @param {string} text
   * @param {string} html
   */
  function show(text, html) {
    shownText = text;
    if (html && html === shownHtml) return;
    shownHtml = html;
    if (html) insertHtml(element, html);
    else fill(element, el('p', { class: 'verbatim' }, text));
  }

  async function catchUp() {
    isRendering = true;
    while (shownText !== wantedText) {
      const text = wantedText;
      const rendered = await requestJson('studio/markdown', { body: { text } }).catch(() => ({ html: '' }));
      if (shownText !== wantedText) show(text, rendered.html);
      const pause = SHORTEST_PAUSE_MILLISECONDS + text.length / CHARACTERS_PER_MILLISECOND;
      await sleep(pause);
    }
    isRendering = false;
  }

  return {
    element,
    update({ text = '', html }) {
      wantedText = text;
      if (html !== undefined) {
        show(text, html);
      } else if (shownText !== text && !isRendering) {
        if (!shownHtml) fill(element, el('p', { class: 'verbatim' }, text));
        void catchUp();
      }
    },
  };
}

/**
 * The only place where the page reads a string as HTML.
 * @param {HTMLElement} element
 * @param {string} html
 */
function insertHtml(element, html) {
  element.innerHTML = html;
  for (const pre of element.querySelectorAll('pre')) {
    pre.replaceWith(codeBlock(pre.textContent.replace(/\n$/, '')));
  }
  for (const table of element.querySelectorAll('table')) table.tabIndex = 0; // A wide table scrolls.
}

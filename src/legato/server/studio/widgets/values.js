// Showing what a model, a tool or a document wrote. It stays text, and nothing is loaded from elsewhere.
import { button, el, fill } from '../lib/dom.js';
import { asText } from '../lib/json.js';

/** @import { Child } from '../lib/dom.js' */

const LONGEST_AT_FIRST = 20_000;
const COPIED_MILLISECONDS = 1500;

/**
 * A value in a box, with a button that copies it. Of a very long value, the start is shown first.
 * @param {unknown} value
 */
export function codeBlock(value) {
  const text = asText(value);
  const pre = el('pre', { tabindex: 0 }, text.slice(0, LONGEST_AT_FIRST));
  const block = el('div', { class: 'code' }, pre, copyButton(text));
  if (text.length > LONGEST_AT_FIRST) {
    const showAll = button(`Show all ${text.length.toLocaleString('en-US')} characters`, () => {
      fill(pre, text);
      pre.focus();
      showAll.remove();
    });
    block.append(showAll);
  }
  return block;
}

/**
 * A value under its name.
 * @param {string} name
 * @param {unknown} value
 */
export function namedValue(name, value) {
  return el('div', {}, el('p', { class: 'caption' }, name), codeBlock(value));
}

/** @param {string} text */
function copyButton(text) {
  const element = button('Copy', copy, { class: 'copy small' });
  async function copy() {
    try {
      await navigator.clipboard.writeText(text);
      element.textContent = 'Copied';
    } catch {
      // A page on plain HTTP has no clipboard, except on the browser's own machine.
      getSelection()?.selectAllChildren(/** @type {Element} */ (element.previousElementSibling));
      element.textContent = 'Selected: press Ctrl+C';
    }
    setTimeout(() => fill(element, 'Copy'), COPIED_MILLISECONDS);
  }
  return element;
}

/**
 * A link to the web. Any other kind of address is shown as text.
 * @param {string} url
 * @param {string} label
 */
export function externalLink(url, label) {
  if (!/^(https?:\/\/|mailto:)/i.test(url)) return el('span', { title: url }, label);
  return el('a', { href: url, target: '_blank', rel: 'noopener noreferrer', title: url }, label);
}

/**
 * A picture or a document. Loading a remote image would tell its host whatever a model wrote in the address.
 * @param {{ url: string, mediaType: string, filename?: string }} file
 */
export function fileView({ url, mediaType, filename }) {
  const name = filename || mediaType;
  if (/^data:image\//i.test(url)) return el('img', { src: url, alt: filename || 'An image' });
  if (url.startsWith('data:')) return el('a', { class: 'chip', href: url, download: filename || 'file' }, name);
  return externalLink(url, `[${name}: not loaded]`);
}

/**
 * Facts side by side. A fact without a value is left out.
 * @param {Record<string, Child>} facts
 */
export function factList(facts) {
  const known = Object.entries(facts).filter(([, value]) => value || value === 0);
  const items = known.map(([name, value]) => el('div', {}, el('dt', {}, name), el('dd', {}, value)));
  return el('dl', { class: 'facts' }, items);
}

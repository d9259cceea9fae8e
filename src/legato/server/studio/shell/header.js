// The bar at the top of every page.
import { el } from '../lib/dom.js';
import { themeButton } from './theme.js';

/** @import { Child } from '../lib/dom.js' */

/**
 * @param {Child} links
 * @param {Child} account
 */
export function header(links, account) {
  return el(
    'header',
    { class: 'top' },
    el('span', { class: 'brand' }, 'Legato'),
    el('nav', { 'aria-label': 'Views' }, links),
    account,
    themeButton(),
  );
}

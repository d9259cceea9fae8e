// The studio's views, as the links in the bar of every page.
import { hrefOf } from '../lib/address.js';
import { requestJson } from '../lib/api.js';
import { el } from '../lib/dom.js';

/** @import { Server } from '../types.js' */

/** @type {{ name: string, label: string, isOffered?: (server: Server) => boolean }[]} */
export const TABS = [
  { name: 'chat', label: 'Chat' },
  { name: 'inbox', label: 'Inbox' },
  { name: 'runs', label: 'Runs', isOffered: ({ signedIn }) => !signedIn },
  {
    name: 'workflows',
    label: 'Workflows',
    isOffered: ({ signedIn, workflows }) => !signedIn || Object.keys(workflows).length > 0,
  },
  { name: 'knowledge', label: 'Knowledge', isOffered: ({ searches }) => searches.length > 0 },
  { name: 'evaluations', label: 'Evaluations', isOffered: ({ signedIn }) => !signedIn },
];

/**
 * A link to each view, by the view's name.
 * @param {string} page The studio's address as seen from this page.
 */
export function tabLinks(page) {
  return new Map(TABS.map(({ name, label }) => [name, el('a', { href: page + hrefOf({ view: name }) }, label)]));
}

/**
 * Hide the links to the views that this server has no use for.
 * @param {ReturnType<typeof tabLinks>} links
 * @param {Server} server
 */
export function showOffered(links, server) {
  for (const { name, isOffered } of TABS) links.get(name)?.toggleAttribute('hidden', isOffered?.(server) === false);
}

/** @returns {Promise<Server>} */
export async function describeServer() {
  const [about, agents, workflows] = await Promise.all([
    requestJson('studio'),
    requestJson('agents'),
    requestJson('workflows'),
  ]);
  return { ...about, agents, workflows };
}

// The workflows view. Its address names the workflow, the run and the selected step.
import { hrefOf } from '../lib/address.js';
import { el, fill } from '../lib/dom.js';
import { emptyState } from '../widgets/status.js';
import { codeBlock } from '../widgets/values.js';
import { workflowView } from './workflow.js';

/** @import { Address } from '../lib/address.js' */
/** @import { Page, Server } from '../types.js' */

/**
 * @param {Server} server
 * @returns {Page}
 */
export function workflowsPage(server) {
  const ids = Object.keys(server.workflows);
  if (ids.length === 0) return { element: withoutWorkflows(), show() {} };

  const views = new Map(ids.map((id) => [id, workflowView(server.workflows[id], server)]));
  const links = new Map(ids.map((id) => [id, el('a', { href: hrefOf({ view: 'workflows', workflow: id }) }, id)]));
  const choices = el('nav', { class: 'row choices', 'aria-label': 'Workflows' }, [...links.values()]);
  const slot = el('div', { class: 'contents' });
  const element = el('main', { class: 'page' }, choices, slot);
  /** @type {Page | undefined} */
  let shownView;

  /** @param {Address} address */
  function show(address) {
    const wanted = address.workflow ?? ids[0];
    hide();
    shownView = views.get(wanted);
    for (const [id, link] of links) link.ariaCurrent = id === wanted ? 'page' : null;
    choices.hidden = shownView !== undefined && ids.length === 1;
    const content = shownView?.element ?? el('h1', {}, `There is no workflow named ${wanted}`);
    if (content.parentElement !== slot) fill(slot, content);
    shownView?.show(address);
  }

  function hide() {
    shownView?.hide?.();
  }

  return { element, show, hide };
}

function withoutWorkflows() {
  const example = codeBlock('create_app(agent, workflows=[flow])');
  return el(
    'main',
    { class: 'page' },
    el('h1', {}, 'Workflows'),
    emptyState('This server has no workflows', el('p', {}, 'Give the app some:'), example),
  );
}

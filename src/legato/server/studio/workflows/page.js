// The workflows view. Its address names the workflow, the run and the selected step.
import { hrefOf } from '../lib/address.js';
import { requestJson } from '../lib/api.js';
import { el, fill } from '../lib/dom.js';
import { emptyState, problem } from '../widgets/status.js';
import { codeBlock } from '../widgets/values.js';
import { workflowView } from './workflow.js';

/** @import { Address } from '../lib/address.js' */
/** @import { Page, Server } from '../types.js' */

/**
 * @param {Server} server
 * @returns {Page}
 */
export function workflowsPage(server) {
  const element = el('main', { class: 'page' });
  const choices = el('nav', { class: 'row choices', 'aria-label': 'Workflows' });
  /** @type {Map<string, Page> | null} */
  let views = null;

  async function load() {
    /** @type {Record<string, { graph: import('./types.js').Graph }>} */
    const workflows = await requestJson('workflows');
    return new Map(Object.entries(workflows).map(([id, { graph }]) => [id, workflowView(graph, server)]));
  }

  /** @param {Address} address */
  async function show(address) {
    if (!server.hasWorkflows) {
      const example = codeBlock('create_app(agent, workflows=[flow])');
      fill(
        element,
        el('h1', {}, 'Workflows'),
        emptyState('This server has no workflows', el('p', {}, 'Give the app some:'), example),
      );
      return;
    }
    try {
      views ??= await load();
    } catch (error) {
      fill(
        element,
        el('h1', {}, 'Workflows'),
        problem(error, () => show(address)),
      );
      return;
    }
    if (!element.isConnected) return;
    const ids = [...views.keys()];
    const wanted = address.workflow ?? ids[0];
    const view = views.get(wanted);
    fill(
      choices,
      ids.map((id) =>
        el('a', { href: hrefOf({ view: 'workflows', workflow: id }), 'aria-current': id === wanted && 'page' }, id),
      ),
    );
    choices.hidden = view !== undefined && ids.length === 1;
    if (!view?.element.isConnected)
      fill(element, choices, view?.element ?? el('h1', {}, `There is no workflow named ${wanted}`));
    view?.show(address);
  }

  return { element, show };
}

// The runs view: the run log as a list, or the one run that the address names.
import { el, fill } from '../lib/dom.js';
import { emptyState, problem } from '../widgets/status.js';
import { codeBlock } from '../widgets/values.js';
import { runDetails } from './details.js';
import { runList } from './list.js';

/** @import { Address } from '../lib/address.js' */
/** @import { Page, Server } from '../types.js' */

/**
 * @param {Server} server
 * @returns {Page}
 */
export function runsPage(server) {
  const element = el('main', { class: 'page', tabindex: -1 });
  const list = runList(server);
  /** @type {Address} */
  let wanted = {};

  /** @param {Address} address */
  async function show(address) {
    wanted = address;
    if (!server.hasRunLog) {
      fill(element, el('h1', {}, 'Runs'), withoutLog(server));
    } else if (address.run) {
      fill(element, el('p', { class: 'quiet' }, 'Loading the run…'));
      const content = await runDetails(address, server).catch((error) => [
        el('h1', {}, 'Run'),
        problem(error, () => show(address)),
      ]);
      if (wanted !== address) return;
      fill(element, content);
      element.focus({ preventScroll: true });
      element.querySelector('[aria-expanded="true"]')?.scrollIntoView({ block: 'center' });
    } else {
      if (!list.element.isConnected) fill(element, list.element);
      list.show(address);
    }
  }

  return { element, show };
}

/** @param {Server} server */
function withoutLog(server) {
  if (server.signedIn) {
    return emptyState(
      'Runs are not shown to end users',
      el('p', {}, 'The run log holds prompts, and the runs of other people.'),
    );
  }
  return emptyState(
    'This server has no run log',
    el(
      'p',
      {},
      'A run log records each run with its requests, tools, time and cost. The command legato dev keeps a log. So does an app that is given one:',
    ),
    codeBlock('create_app(agent, run_log=RunLog("sqlite:///runs.db"))'),
  );
}

// The runs view: the run log as a list, or the one run that the address names.
import { changeWatcher } from '../lib/changes.js';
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
  let listPosition = 0;
  const watcher = changeWatcher('studio/changes', catchUp);

  async function catchUp() {
    if (list.element.isConnected) await Promise.all([list.readUnderWay(), list.catchUp()]);
    else if (element.querySelector('h1 + .badge.busy')) await show(wanted); // The run was under way.
  }

  /** @param {Address} address */
  async function show(address) {
    wanted = address;
    if (list.element.isConnected) listPosition = element.parentElement?.scrollTop ?? 0;
    if (server.runLog) watcher.watch();
    if (!server.runLog) {
      fill(element, el('h1', {}, 'Runs'), withoutLog(server));
    } else if (address.run) {
      fill(element, el('p', { class: 'quiet' }, 'Loading the run…'));
      const content = await runDetails(address, server, list.href).catch((error) => [
        el('h1', {}, 'Run'),
        problem(error, () => show(address)),
      ]);
      if (wanted !== address) return;
      fill(element, content);
      element.focus({ preventScroll: true });
      element.querySelector('[aria-expanded="true"]')?.scrollIntoView({ block: 'center' });
    } else {
      if (!list.element.isConnected) {
        fill(element, list.element);
        element.parentElement?.scrollTo({ top: listPosition });
        void list.readUnderWay();
      }
      list.show(address);
    }
  }

  return { element, show, hide: watcher.stop };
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

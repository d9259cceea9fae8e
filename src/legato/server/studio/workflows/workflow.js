// One workflow: its graph, the form that starts a run, and the run that the address names.
import { amendAddress, goTo, hrefOf, newId } from '../lib/address.js';
import { changeWatcher } from '../lib/changes.js';
import { disclosure, el, fill } from '../lib/dom.js';
import { tabSlot } from '../lib/storage.js';
import { answerForm } from '../widgets/decision.js';
import { requestContextField } from '../widgets/request-context.js';
import { earlierRuns } from './earlier-runs.js';
import { graphView } from './graph.js';
import { runPanel } from './run-panel.js';
import { WatchedRun } from './watched-run.js';

/** @import { Address } from '../lib/address.js' */
/** @import { Page, Server } from '../types.js' */
/** @import { Workflow } from './types.js' */

/**
 * @param {Workflow} workflow
 * @param {Server} server
 * @returns {Page}
 */
export function workflowView({ graph }, server) {
  const home = { view: 'workflows', workflow: graph.id };
  /** @type {Map<string, { run: WatchedRun, panel: ReturnType<typeof runPanel> }>} Kept for what was typed in them. */
  const opened = new Map();
  /** @type {Address} */
  let address = home;
  /** A start whose reply was lost is repeated under the same id, also after a reload, until the input is changed. */
  const unconfirmedId = tabSlot(`start.${graph.id}`, '');

  const drawing = graphView(graph, selectStep);
  const earlier = earlierRuns(graph.id);
  const starter = el(
    'section',
    { class: 'stack', oninput: () => unconfirmedId.write(null) },
    el('h2', {}, 'Start a run'),
    answerForm(
      { name: 'Input', schema: graph.input_schema, submitLabel: 'Start', draftKey: `start.${graph.id}` },
      start,
    ),
  );
  const watcher = changeWatcher('studio/changes', read);
  const slot = el('div');
  const contextField =
    server.allowsRequestContext &&
    disclosure('More options', () => requestContextField(`workflow.${graph.id}`), { class: 'quiet' });
  const newRunLink = el('a', { href: hrefOf(home) }, 'New run');
  const element = el(
    'div',
    { class: 'contents' },
    el(
      'div',
      {},
      el('div', { class: 'row spread' }, el('h1', {}, graph.id), newRunLink),
      el('p', { class: 'quiet' }, graph.description),
    ),
    el(
      'div',
      { class: 'workflow' },
      el('div', { class: 'stack' }, slot, contextField),
      drawing.element,
      earlier.element,
    ),
  );

  /** @param {string} runId */
  function open(runId) {
    let found = opened.get(runId);
    if (!found) {
      const run = new WatchedRun(graph.id, runId, server);
      run.addEventListener('change', draw);
      found = { run, panel: runPanel(run, server) };
      opened.set(runId, found);
    }
    return found;
  }

  /** @param {unknown} input */
  async function start(input) {
    const { run } = open(unconfirmedId.read() || newId());
    unconfirmedId.write(run.runId);
    await run.start(input);
    unconfirmedId.write(null);
    if (starter.isConnected) goTo({ ...home, run: run.runId });
    else earlier.show(address.run); // The user has gone elsewhere meanwhile.
  }

  /** @param {string} stepPath */
  async function selectStep(stepPath) {
    address = { ...address, step: address.step === stepPath ? undefined : stepPath };
    amendAddress(address);
    draw();
    await readRun();
    slot.querySelector('[aria-label="Selected step"]')?.scrollIntoView({ block: 'nearest' });
  }

  function draw() {
    const { run, panel } = address.run ? open(address.run) : {};
    const shown = panel?.element ?? starter;
    if (shown.parentElement !== slot) fill(slot, shown);
    panel?.update(address.step);
    newRunLink.hidden = !run;
    drawing.update({ run, selected: address.step });
  }

  async function readRun() {
    if (!address.run) return;
    const { run } = open(address.run);
    run.selected = address.step;
    await run.read();
  }

  async function read() {
    earlier.show(address.run);
    await readRun();
  }

  /** @param {Address} wanted */
  function show(wanted) {
    address = { ...wanted, ...home };
    amendAddress(address);
    draw();
    watcher.watch({ name: graph.id, run: address.run });
    if (address.run && document.activeElement === document.body) {
      open(address.run).panel.element.focus({ preventScroll: true });
    }
  }

  return { element, show, hide: watcher.stop };
}

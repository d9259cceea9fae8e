// One workflow: its graph, the form that starts a run, and the run that the address names.
import { amendAddress, goTo, hrefOf, newId } from '../lib/address.js';
import { disclosure, el, fill } from '../lib/dom.js';
import { answerForm } from '../widgets/decision.js';
import { requestContextField } from '../widgets/request-context.js';
import { problem } from '../widgets/status.js';
import { earlierRuns } from './earlier-runs.js';
import { graphView } from './graph.js';
import { runPanel } from './run-panel.js';
import { WatchedRun } from './watched-run.js';

/** @import { Address } from '../lib/address.js' */
/** @import { Page, Server } from '../types.js' */
/** @import { Graph } from './types.js' */

const POLL_MILLISECONDS = 1000;

/**
 * @param {Graph} graph
 * @param {Server} server
 * @returns {Page}
 */
export function workflowView(graph, server) {
  const home = { view: 'workflows', workflow: graph.id };
  /** @type {Map<string, { run: WatchedRun, panel: ReturnType<typeof runPanel> }>} */
  const watched = new Map();
  /** @type {Address} */
  let address = home;
  let listedStatus = '';
  let pollTimer = 0;

  const drawing = graphView(graph, selectStep);
  const history = earlierRuns(graph.id);
  const starter = startForm(graph, server, start);
  const side = el('div');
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
    el('div', { class: 'workflow' }, el('div', { class: 'workflow-side' }, side), drawing.element, history.element),
  );

  /** @param {string} runId */
  function watch(runId) {
    let found = watched.get(runId);
    if (!found) {
      const run = new WatchedRun(graph.id, runId, server);
      run.addEventListener('change', draw);
      found = { run, panel: runPanel(run, server) };
      watched.set(runId, found);
    }
    return found;
  }

  /** @param {unknown} input */
  async function start(input) {
    const { run } = watch(newId());
    await run.start(input);
    goTo({ ...home, run: run.runId });
  }

  /** @param {string} stepPath */
  function selectStep(stepPath) {
    address = { ...address, step: address.step === stepPath ? undefined : stepPath };
    amendAddress(address);
    draw();
    side.querySelector('[aria-label="Selected step"]')?.scrollIntoView({ block: 'nearest' });
  }

  function draw() {
    const { run, panel } = address.run ? watch(address.run) : {};
    const shown = panel?.element ?? starter;
    if (shown.parentElement !== side) fill(side, shown);
    panel?.update(address.step);
    newRunLink.hidden = !run;
    drawing.update({ steps: run?.state?.steps ?? {}, reports: run?.reports ?? new Map(), selected: address.step });

    const status = `${address.run} ${run?.state?.status}`;
    if (status !== listedStatus) history.show(address.run);
    listedStatus = status;

    // A run that another tab or a worker drives has no stream here.
    clearTimeout(pollTimer);
    if (run?.isUnderWay && !run.isStreaming && element.isConnected)
      pollTimer = setTimeout(() => run.refresh(), POLL_MILLISECONDS);
  }

  return {
    element,
    show(opened) {
      address = { ...opened, ...home };
      amendAddress(address);
      listedStatus = '';
      draw();
      if (!address.run) return;
      const { run, panel } = watch(address.run);
      if (document.activeElement === document.body) panel.element.focus({ preventScroll: true });
      run.problem = null;
      void run.refresh();
    },
  };
}

/**
 * @param {Graph} graph
 * @param {Server} server
 * @param {(input: unknown) => Promise<void>} start
 */
function startForm(graph, server, start) {
  const refusal = el('div');
  let isStarting = false;

  /** @param {unknown} input */
  async function submit(input) {
    if (isStarting) return;
    isStarting = true;
    fill(refusal);
    await start(input).catch((error) => fill(refusal, problem(error)));
    isStarting = false;
  }

  return el(
    'section',
    { class: 'stack' },
    el('h2', {}, 'Start a run'),
    answerForm({ name: 'Input', schema: graph.input_schema, submitLabel: 'Start' }, submit),
    refusal,
    server.allowsRequestContext &&
      disclosure('More options', () => requestContextField(`workflow.${graph.id}`), { class: 'quiet' }),
  );
}

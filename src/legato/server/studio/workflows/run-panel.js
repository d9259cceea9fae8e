// Beside the graph: how a run stands, what it waits for, and the step that is selected.
import { hrefOf } from '../lib/address.js';
import { messageOf } from '../lib/api.js';
import { button, el } from '../lib/dom.js';
import { formatDuration } from '../lib/format.js';
import { keyedList, redrawn } from '../lib/views.js';
import { answerForm, approvalControls } from '../widgets/decision.js';
import { badge, notice, problem } from '../widgets/status.js';
import { namedValue } from '../widgets/values.js';

/** @import { View } from '../lib/views.js' */
/** @import { Server } from '../types.js' */
/** @import { Failure, StepReports, StepState, Suspension } from './types.js' */
/** @import { WatchedRun } from './watched-run.js' */

/**
 * @param {WatchedRun} run
 * @param {Server} server
 * @returns {View<string | undefined>} It is updated with the path of the selected step.
 */
export function runPanel(run, server) {
  const { isDurable } = server.workflows[run.workflowId];
  const hasRunLog = server.workflowsWithRunLog.includes(run.workflowId);
  const heading = redrawn(() => [run.state?.status], drawHeading, el('div', { class: 'row' }));
  const trouble = redrawn(
    (/** @type {string[]} */ messages) => messages,
    (messages) => messages.map((message) => problem(message)),
    el('div', { class: 'stack' }),
  );
  const restartOffer = notice(
    'warning',
    'This server is not executing the run. A worker may be, or else a restart has interrupted the run.',
    button('Continue here', restart, { class: 'small' }),
  );
  const outcome = redrawn(() => [run.state?.status], drawOutcome, el('div', { class: 'stack' }));
  const step = redrawn(
    (/** @type {string} */ stepPath) => [
      stepPath,
      JSON.stringify(run.state?.steps[stepPath]),
      run.reports.get(stepPath)?.emitted.length,
      run.reports.get(stepPath)?.agentText,
    ],
    (stepPath) => stepPath && drawStep(stepPath, run.state?.steps[stepPath], run.reports.get(stepPath)),
  );
  const questions = el('div', { class: 'stack' });
  const element = el(
    'section',
    { class: 'stack', 'aria-label': 'Run', tabindex: -1 },
    heading.element,
    trouble.element,
    restartOffer,
    questions,
    step.element,
    outcome.element,
  );
  const showQuestions = keyedList(questions, (/** @type {Suspension} */ { id }) => id, questionView);

  function drawHeading() {
    const status = run.state?.status;
    const cancelButton = button('Cancel the run', cancel, { class: 'small' });
    const logLink = el('a', { class: 'quiet', href: hrefOf({ view: 'runs', run: run.runId }) }, 'View timeline');
    return [
      el('h2', {}, 'Run'),
      el('span', { role: 'status', id: 'run-status' }, status && badge(status)),
      hasRunLog && status && !run.isUnderWay && logLink,
      run.isOpen && cancelButton,
    ];
  }

  function cancel() {
    element.focus({ preventScroll: true });
    void run.cancel();
  }

  function restart() {
    element.focus({ preventScroll: true });
    void run.restart();
  }

  function drawOutcome() {
    const { state } = run;
    if (!state) return null;
    return [
      state.error && notice('bad', describeFailure(state.error)),
      state.tripwire &&
        notice('bad', `The guard ${state.tripwire.processorId} blocked this run. ${state.tripwire.reason}`),
      state.status === 'success' && namedValue('Result', state.result),
      namedValue('Input', state.payload),
    ];
  }

  /**
   * @param {Suspension} suspension
   * @returns {View<Suspension>}
   */
  function questionView(suspension) {
    /** @param {unknown} answer */
    function send(answer) {
      element.focus({ preventScroll: true }); // A second Enter must not answer the next question.
      void run.answer(suspension, answer);
    }
    const item = suspension.index === null ? '' : `, item ${suspension.index + 1}`;
    const card = el(
      'fieldset',
      { class: 'question stack' },
      el('legend', {}, suspension.path.join(' › '), item),
      questionContent(suspension, send),
    );
    return {
      element: card,
      update() {
        card.disabled = run.isSending;
      },
    };
  }

  return {
    element,
    update(selected) {
      const errors = [run.refusal, run.readProblem].filter((error) => error !== null);
      heading.update(null);
      trouble.update([...new Set(errors.map(messageOf))]);
      restartOffer.hidden = !isDurable || !run.mayNeedRestart;
      showQuestions(run.state?.status === 'canceled' ? [] : (run.state?.suspensions ?? []));
      step.update(selected ?? '');
      outcome.update(null);
    },
  };
}

/**
 * @param {Suspension} suspension
 * @param {(answer: unknown) => void} send
 */
function questionContent({ kind, payload, answerSchema }, send) {
  if (kind === 'approval') {
    return [namedValue(`Call of ${payload.tool_name}`, payload.args), approvalControls(payload.args, send)];
  }
  if (kind === 'interrupted') {
    const explanation =
      'A crash interrupted this step, so its outcome is unknown. Approve runs it again, and Deny fails the run.';
    return [notice('warning', explanation), approvalControls(undefined, send)];
  }
  return [
    payload !== null && namedValue('The step asks', payload),
    answerForm({ name: 'Answer', schema: answerSchema, submitLabel: 'Answer' }, send),
  ];
}

/**
 * @param {string} stepPath
 * @param {StepState | undefined} state
 * @param {StepReports | undefined} reports
 */
function drawStep(stepPath, state, reports) {
  const { startedAt, endedAt } = state ?? {};
  const time = startedAt && endedAt && el('span', { class: 'quiet' }, formatDuration((endedAt - startedAt) / 1000));
  return el(
    'section',
    { class: 'card stack', 'aria-label': 'Selected step' },
    el('div', { class: 'row' }, el('h3', {}, el('code', {}, stepPath)), badge(state?.status ?? 'not reached'), time),
    state?.error && notice('bad', describeFailure(state.error)),
    state && 'payload' in state && namedValue('Input', state.payload),
    reports && reports.emitted.length > 0 && namedValue('Emitted', reports.emitted),
    state?.status === 'running' && reports?.agentText && namedValue('So far', reports.agentText),
    state?.status === 'success' && namedValue('Output', state.output),
  );
}

/** @param {Failure} failure */
function describeFailure(failure) {
  return `${failure.name}: ${failure.message}`;
}

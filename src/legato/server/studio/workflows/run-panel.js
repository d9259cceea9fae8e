// Beside the graph: how a run stands, what it waits for, and the step that is selected.
import { hrefOf } from '../lib/address.js';
import { messageOf } from '../lib/api.js';
import { button, disclosure, el } from '../lib/dom.js';
import { foldedList, redrawn } from '../lib/views.js';
import { answerForm, approvalControls, isForStaff } from '../widgets/decision.js';
import { markdownView } from '../widgets/markdown.js';
import { badge, notice, problem } from '../widgets/status.js';
import { codeBlock, namedValue } from '../widgets/values.js';
import { describeFailure, markOf, stepDetails } from './steps.js';

/** @import { View } from '../lib/views.js' */
/** @import { Server } from '../types.js' */
/** @import { Suspension } from './types.js' */
/** @import { WatchedRun } from './watched-run.js' */

/**
 * @param {WatchedRun} run
 * @param {Server} server
 * @returns {View<string | undefined>} It is updated with the path of the selected step.
 */
export function runPanel(run, server) {
  const hasRunLog = server.workflowsWithRunLog.includes(run.workflowId);
  const heading = redrawn(() => [run.state?.status], drawHeading, el('div', { class: 'row' }));
  const trouble = redrawn(
    (/** @type {string[]} */ messages) => messages,
    (messages) => messages.map((message) => problem(message)),
    el('div', { class: 'stack' }),
  );
  const outcome = redrawn(() => [run.state?.status], drawOutcome, el('div', { class: 'stack' }));
  const step = redrawn(
    (/** @type {string} */ stepPath) => [stepPath, JSON.stringify([markOf(run, stepPath), run.steps?.executions])],
    (stepPath) => stepPath && stepDetails(run, stepPath),
  );
  const questions = foldedList((/** @type {Suspension} */ { id }) => id, questionView);
  const element = el(
    'section',
    { class: 'stack', 'aria-label': 'Run', tabindex: -1 },
    heading.element,
    trouble.element,
    questions.element,
    step.element,
    outcome.element,
  );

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

  function drawOutcome() {
    const { state } = run;
    if (!state) return null;
    return [
      state.error && notice('bad', describeFailure(state.error)),
      state.tripwire &&
        notice('bad', `The guard ${state.tripwire.processorId} blocked this run. ${state.tripwire.reason}`),
      state.status === 'interrupted' && notice('warning', 'The process that had this run ended before the run did.'),
      state.status === 'success' && resultView(state.result),
      namedValue('Input', state.payload),
    ];
  }

  /**
   * @param {Suspension} suspension
   * @returns {View<Suspension>}
   */
  function questionView(suspension) {
    /** @param {unknown} answer */
    async function send(answer) {
      element.focus({ preventScroll: true }); // A second Enter must not answer the next question.
      await run.answer(suspension, answer);
      if (run.refusal) throw run.refusal;
    }
    const item = suspension.index === null ? '' : `, item ${suspension.index + 1}`;
    const refusal = redrawn(
      (/** @type {unknown} */ reason) => [reason],
      (reason) => Boolean(reason) && problem(reason),
    );
    const card = el(
      'fieldset',
      { class: 'question stack' },
      el('legend', {}, suspension.path.join(' › '), item),
      questionContent(suspension, `answer.${run.workflowId}.${run.runId}.${suspension.id}`, send),
      refusal.element,
    );
    return {
      element: card,
      update() {
        card.disabled = run.isSending;
        refusal.update(wasAnsweredLast(suspension) && !run.isSending && !run.refusal && run.steps?.refusal);
      },
    };
  }

  /**
   * A call that is refused as the run goes on waits again under a new id.
   * @param {Suspension} suspension
   */
  function wasAnsweredLast({ path, index }) {
    return run.answered?.index === index && run.answered.path.join() === path.join();
  }

  return {
    element,
    update(selected) {
      const suspensions = (run.isOpen && run.state?.suspensions) || [];
      const isBesideItsForm = run.isSending || suspensions.some(({ id }) => id === run.answered?.id);
      const errors = [!isBesideItsForm && run.refusal, run.readProblem, run.state?.problem].filter(Boolean);
      heading.update(null);
      trouble.update([...new Set(errors.map(messageOf))]);
      questions.update(suspensions);
      step.update(selected ?? '');
      outcome.update(null);
    },
  };
}

/**
 * A text is rendered like a reply in the chat, and its exact characters are a click away.
 * @param {unknown} result
 */
function resultView(result) {
  if (typeof result !== 'string' || !result.trim()) return namedValue('Result', result);
  const rendered = markdownView();
  rendered.update({ text: result });
  const source = disclosure(el('span', { class: 'quiet' }, 'Plain text'), () => codeBlock(result));
  return el(
    'div',
    {},
    el('p', { class: 'caption' }, 'Result'),
    el('div', { class: 'report card stack' }, rendered.element, source),
  );
}

/**
 * @param {Suspension} suspension
 * @param {string} draftKey
 * @param {(answer: unknown) => Promise<void>} send
 */
function questionContent({ kind, payload, answerSchema, approver }, draftKey, send) {
  if (isForStaff({ approver })) return notice('plain', `This waits for staff with the role ${approver}.`);
  if (kind === 'approval') {
    return [
      namedValue(`Call of ${payload.tool_name}`, payload.args),
      approvalControls({ args: payload.args, draftKey }, send),
    ];
  }
  if (kind === 'interrupted') {
    const explanation =
      'A crash interrupted this step, so its outcome is unknown. Approve runs it again, and Deny fails the run.';
    return [notice('warning', explanation), approvalControls({ args: undefined, draftKey }, send)];
  }
  return [
    payload !== null && namedValue('The step asks', payload),
    answerForm({ name: 'Answer', schema: answerSchema, submitLabel: 'Answer', draftKey }, send),
  ];
}

// How a step stands, over all of its items and passes.
import { disclosure, el } from '../lib/dom.js';
import { formatDuration } from '../lib/format.js';
import { badge, notice } from '../widgets/status.js';
import { namedValue } from '../widgets/values.js';

/** @import { Execution, Failure } from './types.js' */
/** @import { WatchedRun } from './watched-run.js' */

const MOST_TELLING_FIRST = ['failed', 'tripwire', 'running', 'suspended', 'waiting', 'unfinished', 'success'];

/**
 * Without a status, the step was not reached.
 * @param {WatchedRun | undefined} run
 * @param {string} stepPath
 * @returns {{ status?: string, note?: string }}
 */
export function markOf(run, stepPath) {
  const condition = run?.steps?.failedConditions.find(({ path }) => path === stepPath);
  if (condition)
    return { status: 'failed', note: `its condition failed${condition.label && ` at ${condition.label}`}` };
  const { counts = {}, failed = [], hasFailedTool = false } = run?.steps?.steps[stepPath] ?? {};
  const own = run?.state?.steps[stepPath]?.status;
  const status = MOST_TELLING_FIRST.find((each) => counts[each]);
  const total = Object.values(counts).reduce((sum, count) => sum + count, 0);
  const notes = [
    failed.length > 0 ? failed.join('; ') : total > 1 && `${counts.success ?? 0} of ${total}`,
    hasFailedTool && 'a tool failed',
  ];
  const isCutOff = status === 'unfinished' && own !== 'canceled';
  return { status: isCutOff ? status : (own ?? status), note: notes.filter(Boolean).join(', ') };
}

/**
 * @param {WatchedRun} run
 * @param {string} stepPath
 */
export function stepDetails(run, stepPath) {
  const { startedAt, endedAt } = run.state?.steps[stepPath] ?? {};
  const time = startedAt && endedAt && el('span', { class: 'quiet' }, formatDuration((endedAt - startedAt) / 1000));
  const executions = run.steps?.selected === stepPath ? run.steps.executions : [];
  const total = Object.values(run.steps?.steps[stepPath]?.counts ?? {}).reduce((sum, count) => sum + count, 0);
  const { status = 'not reached', note } = markOf(run, stepPath);
  return el(
    'section',
    { class: 'card stack', 'aria-label': 'Selected step' },
    el(
      'div',
      { class: 'row' },
      el('h3', {}, el('code', {}, stepPath)),
      badge(status),
      note && el('span', { class: 'quiet' }, note),
      time,
    ),
    executions.map((execution) =>
      execution.label
        ? disclosure([`${execution.label} `, badge(execution.status)], () => executionView(execution))
        : executionView(execution),
    ),
    executions.length > 0 &&
      total > executions.length &&
      el('p', { class: 'quiet' }, `The first ${executions.length} of ${total}, with those that failed first.`),
  );
}

/** @param {Execution} execution */
function executionView(execution) {
  const { status, error, emitted, failedTools, agentText } = execution;
  return el(
    'div',
    { class: 'stack' },
    error && notice('bad', describeFailure(error)),
    failedTools.length > 0 && notice('warning', `These calls failed: ${failedTools.join(', ')}.`),
    'input' in execution && namedValue('Input', execution.input),
    emitted.length > 0 && namedValue('Emitted', emitted),
    status === 'running' && agentText && namedValue('So far', agentText),
    status === 'success' && 'output' in execution && namedValue('Output', execution.output),
  );
}

/** @param {Failure} failure */
export function describeFailure(failure) {
  return `${failure.name}: ${failure.message}`;
}

// The inbox: the approvals and questions that the caller may answer, across threads and workflows.
import { hrefOf } from '../lib/address.js';
import { path, request, requestJson } from '../lib/api.js';
import { changeWatcher } from '../lib/changes.js';
import { disclosure, el, fill } from '../lib/dom.js';
import { formatMoment } from '../lib/format.js';
import { foldedList, redrawn } from '../lib/views.js';
import { answerForm, approvalControls } from '../widgets/decision.js';
import { badge, emptyState, problem } from '../widgets/status.js';
import { table } from '../widgets/table.js';
import { codeBlock, factList, namedValue } from '../widgets/values.js';

/** @import { View } from '../lib/views.js' */
/** @import { Page, Server } from '../types.js' */
/** @import { Wait } from './types.js' */

const MOST_DECIDED = 20;

const MOST_WAITS = 200;

/**
 * @param {Server} server
 * @returns {Page}
 */
export function inboxPage(server) {
  /** @type {View<Wait[]>} */
  const list = foldedList(
    (/** @type {Wait} */ { id }) => id,
    (wait) => waitView(wait, server, element, read),
  );
  const overflow = el(
    'p',
    { class: 'quiet', hidden: true },
    `These are the oldest ${MOST_WAITS}. Others follow as you answer.`,
  );
  const empty = emptyState('Nothing waits for you', el('p', {}, 'Approvals and questions appear here as they come.'));
  const trouble = el('div');
  const decided = el('section', { class: 'stack', 'aria-label': 'Decided' });
  const element = el(
    'main',
    { class: 'page', tabindex: -1 },
    el('h1', {}, 'Inbox'),
    trouble,
    empty,
    overflow,
    list.element,
    decided,
  );
  const watcher = changeWatcher('studio/inbox-changes', read);
  empty.hidden = true;

  async function read() {
    try {
      const [open, past] = await Promise.all([
        requestJson('approvals', { query: { limit: MOST_WAITS + 1 } }),
        requestJson('approvals', { query: { decided: 'true', limit: MOST_DECIDED } }),
      ]);
      list.update(open.approvals.slice(0, MOST_WAITS));
      overflow.hidden = open.approvals.length <= MOST_WAITS;
      empty.hidden = open.approvals.length > 0;
      fill(decided, past.approvals.length > 0 && [el('h2', {}, 'Decided'), decidedTable(past.approvals)]);
      fill(trouble);
    } catch (error) {
      fill(trouble, problem(error));
    }
  }

  return { element, show: () => watcher.watch(), hide: watcher.stop };
}

/**
 * @param {Wait} wait
 * @param {Server} server
 * @param {HTMLElement} page
 * @param {() => Promise<void>} onAnswered
 * @returns {View<Wait>}
 */
function waitView(wait, { signedIn }, page, onAnswered) {
  const mayOpenRun = wait.step !== null && (!signedIn || signedIn === wait.resourceId);
  const runHref = hrefOf({ view: 'workflows', workflow: wait.name, run: wait.runId });
  const draftKey = `inbox.${wait.id}`;
  const controls =
    wait.kind === 'question'
      ? answerForm({ name: 'Answer', schema: wait.answerSchema, submitLabel: 'Answer', draftKey }, (answer) =>
          send({ approved: true, answer }),
        )
      : approvalControls({ args: wait.args ?? undefined, draftKey, isByStaff: wait.approver !== null }, send);
  const obstacle = redrawn(
    (/** @type {Wait} */ latest) => [latest.problem],
    (latest) => latest.problem !== null && problem(latest.problem),
  );
  const element = el(
    'fieldset',
    { class: 'question stack' },
    el('legend', {}, subjectOf(wait)),
    factList({
      'Asked by': wait.resourceId,
      Tenant: wait.tenantId,
      For: wait.approver,
      Since: formatMoment(wait.createdAt),
      Run: mayOpenRun && el('a', { href: runHref }, wait.runId),
    }),
    wait.args ? namedValue('Arguments', wait.args) : wait.payload !== null && namedValue('It asks', wait.payload),
    wait.threadId && disclosure('The conversation', () => conversationOf(wait)),
    wait.step !== null && disclosure("The run's input", () => inputOf(wait)),
    obstacle.element,
    controls,
  );

  /** @param {object} decision */
  async function send(decision) {
    page.focus({ preventScroll: true }); // A second Enter must not answer the next one.
    element.disabled = true;
    try {
      await request(path`approvals/${wait.id}`, { body: decision });
      await onAnswered();
    } finally {
      element.disabled = false;
    }
  }

  return { element, update: obstacle.update };
}

/** @param {Wait} wait */
function subjectOf({ name, step, toolName }) {
  return [name, step, toolName !== step && toolName].filter(Boolean).join(' › ');
}

/** @param {Wait} wait */
function inputOf(wait) {
  const element = el('div');
  requestJson(path`approvals/${wait.id}`).then(
    ({ input }) => fill(element, codeBlock(input)),
    (error) => fill(element, problem(error)),
  );
  return element;
}

/** @param {Wait} wait */
function conversationOf(wait) {
  const element = el('div', { class: 'transcript' });
  /** @param {{ role: string, text: string }} message */
  const draw = ({ role, text }) =>
    el('div', { class: 'said' }, el('p', { class: 'caption' }, role), el('p', { class: 'verbatim' }, text));
  requestJson(path`approvals/${wait.id}`).then(
    ({ conversation }) => fill(element, conversation.map(draw)),
    (error) => fill(element, problem(error)),
  );
  return element;
}

/** @param {Wait[]} waits */
function decidedTable(waits) {
  const rows = waits.map((wait) => [
    [subjectOf(wait), el('p', { class: 'quiet' }, wait.resourceId, ' ', wait.argsText)],
    [
      badge(wait.decision ?? ''),
      el('p', { class: 'quiet' }, wait.editedArgsText && `Edited to ${wait.editedArgsText}`, wait.reason),
    ],
    [wait.answeredBy, el('p', { class: 'quiet' }, formatMoment(wait.answeredAt ?? wait.createdAt))],
  ]);
  return table(['What', 'Decision', 'By'], rows);
}

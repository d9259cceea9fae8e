// The parts of a message. A call holds its sub-agent's reply, which has parts in turn.
import { disclosure, el, fill } from '../lib/dom.js';
import { parseJson } from '../lib/json.js';
import { keyedList, redrawn } from '../lib/views.js';
import { answerForm, approvalControls, isForStaff } from '../widgets/decision.js';
import { markdownView } from '../widgets/markdown.js';
import { badge } from '../widgets/status.js';
import { codeBlock, externalLink, fileView, namedValue } from '../widgets/values.js';
import { endingsView } from './endings.js';
import { isCall, waits } from './reply.js';

/** @import { View } from '../lib/views.js' */
/** @import { Activity, Call, Decision, FilePart, Message, Part } from './types.js' */

/**
 * @typedef {object} Setting
 * @property {Map<string, Activity>} activities
 * @property {() => boolean} canDecide
 * @property {string} [messageId] Where the calls are, if they can be decided.
 * @property {((call: Call, decision: Decision) => Promise<void>) | null} decide Null in a sub-agent's reply, whose parent asks.
 */

const HANDOFF = 'tool-transfer_to_';
const LATEST_REPORTS = 20;
const PREVIEW_LENGTH = 120;

/**
 * @param {Setting} setting
 * @returns {View<Message>}
 */
export function partsView(setting) {
  const element = el('div', { class: 'parts' });
  let role = '';
  const show = keyedList(element, keyOf, (/** @type {Part} */ part) => partView(part, role, setting));
  return {
    element,
    update(message) {
      role = message.role;
      show(shownParts(message.parts));
    },
  };
}

/**
 * The agent that takes over after this part, if it is a handoff.
 * @param {Part} part
 */
export function speakerAfter(part) {
  return isCall(part) && part.type.startsWith(HANDOFF) && part.status === 'done'
    ? part.type.slice(HANDOFF.length)
    : null;
}

/**
 * The parts that have something to show. Each handoff is followed by its speaker, and the sources come last.
 * @param {Part[]} parts
 * @returns {Part[]}
 */
function shownParts(parts) {
  const passages = parts.flatMap((part) => (isCall(part) && Array.isArray(part.output) ? part.output : []));
  const sources = parts
    .filter(({ type }) => type === 'source-url')
    .map((source) => ({ ...source, data: passages.find((each) => each?.source?.url === source.url)?.text }));
  const shown = parts.filter((part) => {
    if (part.type === 'data-object') return !parts.some(({ text }) => isJsonOf(text, part.data));
    return isCall(part) || part.text || part.type === 'file' || part.files?.length;
  });
  const withSpeakers = shown.flatMap((part) => {
    const speaker = speakerAfter(part);
    return speaker ? [part, { type: 'speaker', text: speaker }] : [part];
  });
  return sources.length > 0 ? [...withSpeakers, { type: 'sources', sources }] : withSpeakers;
}

/**
 * @param {string | undefined} text
 * @param {unknown} value
 */
function isJsonOf(text, value) {
  try {
    return JSON.stringify(parseJson(text ?? '')) === JSON.stringify(value);
  } catch {
    return false;
  }
}

/**
 * @param {Part} part
 * @param {number} index
 */
function keyOf(part, index) {
  if (isCall(part)) return `call ${part.toolCallId}`;
  return part.type === 'sources' ? 'sources' : `${part.type} ${index}`;
}

/**
 * @param {Part} part
 * @param {string} role
 * @param {Setting} setting
 * @returns {View<any>}
 */
function partView(part, role, setting) {
  if (isCall(part)) return callView(part, setting);
  if (part.type === 'reasoning') return reasoningView();
  if (part.type === 'text' && role === 'assistant') return markdownView();
  return redrawn(({ text, url, sources }) => [text, url, sources?.length], drawPlainPart);
}

/** @param {Part} part */
function drawPlainPart(part) {
  const { type, text, sources } = part;
  if (type === 'file') return fileView(/** @type {FilePart} */ (part));
  if (type === 'data-object') return namedValue('Object', part.data);
  if (sources) return drawSources(sources);
  if (type === 'speaker') return el('p', { class: 'caption speaker' }, text);
  const words = text && el('p', { class: 'verbatim' }, text);
  return type === 'user-message' ? el('div', { class: 'correction' }, part.files?.map(fileView), words) : words;
}

/**
 * Passages of one document differ only after the `#` of their addresses, and are listed once.
 * @param {Part[]} sources
 */
function drawSources(sources) {
  const byDocument = Map.groupBy(sources, ({ url = '', title }) => `${url.split('#')[0]} ${title}`);
  const chips = [...byDocument.values()].map((cited) => {
    const [{ url = '', title }] = cited;
    const passages = cited.map(({ data }) => data).filter(Boolean);
    if (passages.length === 0) return el('span', { class: 'chip' }, externalLink(url, title || url));
    return disclosure(title || url, () => [passages.map(codeBlock), externalLink(url, url)], { class: 'chip' });
  });
  return el('div', { class: 'quiet row' }, 'Sources', chips);
}

/** @returns {View<Part>} */
function reasoningView() {
  const content = markdownView();
  const element = el('details', { class: 'reasoning' }, el('summary', {}, 'Reasoning'), content.element);
  return whileOpen(element, content.update);
}

/**
 * A view that does its work only while its `details` element is open.
 * @template T
 * @param {HTMLDetailsElement} element
 * @param {(item: T) => void} update
 * @returns {View<T>}
 */
function whileOpen(element, update) {
  /** @type {T} */
  let latest;
  element.addEventListener('toggle', () => element.open && update(latest));
  return {
    element,
    update(item) {
      latest = item;
      if (element.open) update(item);
    },
  };
}

/**
 * @param {Call} first
 * @param {Setting} setting
 * @returns {View<Call>}
 */
function callView(first, setting) {
  const name = first.type.slice('tool-'.length);
  const preview = el('span', { class: 'quiet clipped' });
  const status = redrawn((/** @type {string} */ text) => [text], badge, el('span', { class: 'row' }));
  const body = callBody(setting);
  const details = el('details', {}, el('summary', {}, el('code', {}, name), preview, status.element), body.element);
  const content = whileOpen(details, body.update);
  const element = el('div', { class: 'tool', role: 'group', 'aria-label': `Call of ${name}`, tabindex: -1 }, details);
  let wasNotable = false;
  return {
    element,
    update(call) {
      const activity = setting.activities.get(call.toolCallId);
      const asks = waits(call) && setting.decide !== null && !isForStaff(call);
      const isNotable = asks || activity?.child !== undefined;
      if (isNotable !== wasNotable) details.open = isNotable; // Between such changes, the user opens and closes it.
      wasNotable = isNotable;
      element.classList.toggle('asks', asks);
      const text = previewOf(call, activity);
      if (preview.textContent !== text) fill(preview, text);
      status.update(waits(call) && isForStaff(call) ? 'waits for staff' : call.status);
      content.update(call);
    },
  };
}

/**
 * The latest report of a running call, or else the arguments.
 * @param {Call} call
 * @param {Activity | undefined} activity
 */
function previewOf(call, activity) {
  const report = call.status === 'running' ? activity?.progress.at(-1) : undefined;
  const shown = report ?? call.inputText ?? call.input ?? '';
  return (typeof shown === 'string' ? shown : JSON.stringify(shown)).slice(0, PREVIEW_LENGTH);
}

/**
 * @param {Setting} setting
 * @returns {View<Call>}
 */
function callBody(setting) {
  const args = redrawn(
    (/** @type {Call} */ call) => [call.inputText ?? JSON.stringify(call.input)],
    (call) => namedValue('Arguments', call.inputText ?? call.input),
  );
  const progress = redrawn((/** @type {unknown[]} */ reports) => [reports.length], drawProgress);
  const childSlot = el('div');
  /** @type {View<Message> | undefined} */
  let child;
  const result = redrawn((/** @type {Call} */ call) => [call.status, call.errorText, call.files?.length], drawResult);
  /** @type {Call} The stream and the thread give one wait different approval ids, and its form outlasts that. */
  let latest;
  const controls = el('fieldset', { class: 'decision' });
  const decision = redrawn(
    (/** @type {Call} */ call) => [call.status, JSON.stringify(call.input)],
    drawDecision,
    controls,
  );
  const element = el(
    'div',
    { class: 'tool-body stack' },
    args.element,
    progress.element,
    childSlot,
    result.element,
    controls,
  );

  /** @param {Call} call */
  function drawDecision(call) {
    const { decide } = setting;
    if (!decide) return null;
    return decisionControls(call, `call.${setting.messageId}.${call.toolCallId}`, (made) => {
      // The focus rests on the call, so that a second Enter can neither decide another call nor send the draft.
      /** @type {HTMLElement | null} */ (element.closest('.tool'))?.focus({ preventScroll: true });
      return decide(latest, made);
    });
  }

  return {
    element,
    update(call) {
      const activity = setting.activities.get(call.toolCallId);
      args.update(call);
      progress.update(activity?.progress ?? []);
      if (activity?.child) {
        child ??= subAgentView(activity);
        if (!child.element.isConnected) fill(childSlot, child.element);
        child.update(activity.child);
      }
      result.update(call);
      // The controls are hidden, and not removed, so that what was typed is still there if the decision is not sent.
      latest = call;
      if (waits(call)) decision.update(call);
      controls.hidden = !waits(call) || setting.decide === null || isForStaff(call);
      controls.disabled = !setting.canDecide();
    },
  };
}

/** @param {unknown[]} reports */
function drawProgress(reports) {
  const lines = reports
    .slice(-LATEST_REPORTS)
    .map((report) => (typeof report === 'string' ? report : JSON.stringify(report)));
  const name =
    reports.length > LATEST_REPORTS ? `Progress: the last ${LATEST_REPORTS} of ${reports.length} reports` : 'Progress';
  return lines.length > 0 && namedValue(name, lines.join('\n'));
}

/** @param {Call} call */
function drawResult(call) {
  if (call.errorText) return namedValue('What the model was told', call.errorText);
  return 'output' in call && [namedValue('Result', call.output), call.files?.map(fileView)];
}

/**
 * @param {Call} call
 * @param {string} draftKey
 * @param {(decision: Decision) => Promise<void>} decide
 */
function decisionControls(call, draftKey, decide) {
  if (call.status === 'needs approval') return approvalControls({ args: call.input, draftKey }, decide);
  if (call.status === 'needs a result') {
    return answerForm({ name: 'Result', schema: {}, submitLabel: 'Send result', draftKey }, (output) =>
      decide({ output }),
    );
  }
  if (call.status !== 'needs an answer') return null;
  return answerForm(
    { name: 'Answer', schema: call.answerSchema, submitLabel: 'Answer', draftKey },
    (answer) => decide({ approved: true, answer }),
    () => decide({ approved: false }),
  );
}

/**
 * @param {Activity} activity
 * @returns {View<Message>}
 */
function subAgentView({ childActivities }) {
  const name = el('p', { class: 'caption' });
  const parts = partsView({ activities: childActivities, canDecide: () => false, decide: null });
  const ending = redrawn(
    (/** @type {Message} */ { endings }) => endings.map(({ finishReason }) => finishReason),
    ({ endings }) => endingsView(endings, false),
    el('div', { class: 'ending' }),
  );
  return {
    element: el('div', { class: 'message sub-agent' }, name, parts.element, ending.element),
    update(reply) {
      name.textContent = reply.endings[0].agentName ?? '';
      parts.update(reply);
      ending.update(reply);
    },
  };
}

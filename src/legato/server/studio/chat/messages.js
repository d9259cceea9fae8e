// The list of a conversation's messages.
import { button, el } from '../lib/dom.js';
import { counted } from '../lib/format.js';
import { keyedList, redrawn } from '../lib/views.js';
import { emptyState, notice } from '../widgets/status.js';
import { endingsView, hasFailed, runLink } from './endings.js';
import { partsView, speakerAfter } from './parts.js';
import { readThumbs, thumbsView } from './thumbs.js';

/** @import { View } from '../lib/views.js' */
/** @import { Server } from '../types.js' */
/** @import { Conversation } from './conversation.js' */
/** @import { Message } from './types.js' */

const NEAR_THE_END_PIXELS = 60;

/**
 * @param {Conversation} conversation
 * @param {Server} server
 * @param {() => void} focusComposer
 */
export function messageList(conversation, server, focusComposer) {
  const { agent } = conversation.place;
  const hasRunLog = server.agentsWithRunLog.includes(agent);
  const ratings = server.agentsWithFeedback.includes(agent) ? readThumbs(conversation.place) : null;
  const list = el('div', { class: 'messages' });
  const earlierButton = button('', showEarlier, { class: 'small' });
  const greeting = emptyState(agent, el('p', {}, server.agents[agent].description || 'Send a message to start.'));
  const element = el(
    'div',
    { class: 'log', role: 'log', 'aria-label': 'Conversation', tabindex: 0 },
    earlierButton,
    greeting,
    list,
  );
  const show = keyedList(
    list,
    (/** @type {Message} */ message) => `${message.id} ${Boolean(message.unsent)}`,
    (message) =>
      message.unsent
        ? unsentView(message, conversation, hasRunLog, focusComposer)
        : messageView(message, conversation, hasRunLog, ratings),
  );

  // The list follows its end until the user scrolls up. It also grows later, when Markdown or an image arrives.
  let followsTheEnd = true;
  let lastScrollTop = 0;
  element.addEventListener('scroll', () => {
    const isNearTheEnd = element.scrollHeight - element.scrollTop - element.clientHeight < NEAR_THE_END_PIXELS;
    if (isNearTheEnd || element.scrollTop < lastScrollTop) followsTheEnd = isNearTheEnd;
    lastScrollTop = element.scrollTop;
  });
  // Opening a call to read it must not scroll it away.
  list.addEventListener('click', ({ target }) => {
    if (target instanceof Element && target.closest('summary')) followsTheEnd = false;
  });
  const resizes = new ResizeObserver(() => followsTheEnd && scrollToEnd());
  resizes.observe(list);
  resizes.observe(element);

  function scrollToEnd() {
    followsTheEnd = true;
    element.scrollTop = element.scrollHeight;
  }

  async function showEarlier() {
    followsTheEnd = false;
    element.focus({ preventScroll: true });
    const distanceFromEnd = element.scrollHeight - element.scrollTop;
    await conversation.showEarlier();
    draw();
    element.scrollTop = element.scrollHeight - distanceFromEnd;
  }

  function draw() {
    const messages = conversation.outbox.mergedInto(conversation.messages);
    const earlier = conversation.stored?.earlier ?? 0;
    earlierButton.hidden = earlier === 0;
    earlierButton.disabled = conversation.phase !== 'idle';
    earlierButton.textContent = `Show earlier (${counted(earlier, 'message')})`;
    greeting.hidden = messages.length > 0 || conversation.stored?.isRead === false;
    element.ariaBusy = String(conversation.phase !== 'idle'); // A screen reader then reads a reply once, whole.
    show(messages);
  }

  return { element, draw, scrollToEnd };
}

/**
 * @param {Message} first
 * @param {Conversation} conversation
 * @param {boolean} hasRunLog
 * @param {Promise<Map<string, number>> | null} ratings Null if the server takes no feedback.
 * @returns {View<Message>}
 */
function messageView(first, conversation, hasRunLog, ratings) {
  const { role } = first;
  const speaker = redrawn((/** @type {string} */ name) => [name], String, el('p', { class: 'caption' }));
  const parts = partsView({
    activities: conversation.activities,
    messageId: first.id,
    canDecide: () => conversation.phase === 'idle',
    decide: conversation.otherOwner ? null : (call, decision) => conversation.decide(call, decision),
  });
  const footer = redrawn(
    (/** @type {Message['endings']} */ endings) => [
      JSON.stringify(endings.map((ending) => [ending.runId, ending.finishReason, ending.warnings])),
    ],
    (endings) => endingsView(endings, hasRunLog),
    el('div', { class: 'ending' }),
  );
  const thumbs = redrawn(
    (/** @type {string | undefined} */ runId) => [runId],
    (runId) => runId && ratings && thumbsView(runId, ratings),
  );
  const retryButton = button('Retry', () => conversation.retry(), { class: 'small retry' });
  const element = el(
    'article',
    { class: `message ${role}`, 'aria-label': role },
    speaker.element,
    parts.element,
    footer.element,
    retryButton,
    thumbs.element,
  );
  return {
    element,
    update(message) {
      const endings = shownEndings(message, conversation);
      if (role !== 'user') speaker.update(firstSpeaker(message, conversation));
      const thoughts = message.parts.some(({ type }) => type === 'reasoning') ? [] : (endings.at(-1)?.reasoning ?? []);
      parts.update({ ...message, parts: [...thoughts, ...message.parts] });
      thumbs.update(endings.findLast(({ finishReason }) => finishReason === 'stop')?.runId);
      retryButton.hidden = !conversation.canRetry(message);
      footer.update(endings);
      element.hidden = Boolean(message.isPlaceholder) && (endings.length === 0 || wasRetried(message, conversation));
    },
  };
}

/**
 * The thread keeps the ending of a run that failed, also once another run has answered the same message.
 * @param {Message} reply
 * @param {Conversation} conversation
 */
function wasRetried(reply, { messages }) {
  return hasFailed(reply) && messages[messages.indexOf(reply) + 1]?.role === 'assistant';
}

/**
 * @param {Message} reply
 * @param {Conversation} conversation
 */
function firstSpeaker(reply, { messages, place }) {
  const answerer = reply.endings.at(-1)?.agentName;
  if (answerer && !reply.parts.some(speakerAfter)) return answerer;
  const earlier = messages.slice(0, messages.indexOf(reply)).flatMap(({ endings }) => endings);
  return earlier.at(-1)?.agentName ?? place.agent;
}

/**
 * The stored endings, with the details that only their streams gave. An unsent message tells its own ending.
 * @param {Message} message
 * @param {Conversation} conversation
 */
function shownEndings(message, { streamedEndings, outbox, phase }) {
  if (message.isInterrupted && message.endings.length === 0) return [{ runId: '', finishReason: 'aborted' }];
  const told = outbox.unsent.map(({ unsent }) => unsent?.runId);
  const endings = message.endings.filter(
    (ending) => !told.includes(ending.runId) && (ending.finishReason || phase === 'idle'),
  );
  // A run keeps its id across its pauses. The page may have seen only its later parts.
  return endings.map((ending, index) => {
    const later = endings.slice(index).filter(({ runId }) => runId === ending.runId);
    return { ...streamedEndings.get(ending.runId)?.at(-later.length), ...ending };
  });
}

/**
 * @param {Message} message
 * @param {Conversation} conversation
 * @param {boolean} hasRunLog
 * @param {() => void} focusComposer
 * @returns {View<Message>}
 */
function unsentView(message, conversation, hasRunLog, focusComposer) {
  /**
   * @param {string} label
   * @param {() => void} act
   */
  function action(label, act) {
    function actAndShow() {
      act();
      conversation.changed();
      focusComposer();
    }
    return button(label, actAndShow, { class: 'small' });
  }

  const parts = partsView({ activities: new Map(), canDecide: () => false, decide: null });
  const refusal = notice(
    'bad',
    el('span', { role: 'alert' }, el('strong', {}, 'Not sent. '), message.unsent?.reason),
    message.hasLostFiles && el('span', {}, 'Its files were not kept. Choose Edit, and attach them again.'),
    el(
      'span',
      { class: 'row' },
      !message.hasLostFiles && action('Retry', () => conversation.resend(message)),
      action('Edit', () => conversation.outbox.edit(message)),
      action('Discard', () => conversation.outbox.discard([message])),
      hasRunLog && message.unsent?.runId && runLink(message.unsent.runId, 'View run'),
    ),
  );
  return {
    element: el('article', { class: 'message user unsent', 'aria-label': 'Not sent' }, parts.element, refusal),
    update: parts.update,
  };
}

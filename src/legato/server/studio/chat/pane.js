// The middle of the chat: one conversation's messages, what is going on, and the composer.
import { hrefOf } from '../lib/address.js';
import { el } from '../lib/dom.js';
import { oncePerFrame, redrawn } from '../lib/views.js';
import { notice, problem } from '../widgets/status.js';
import { composer } from './composer.js';
import { messageList } from './messages.js';

/** @import { Server } from '../types.js' */
/** @import { Conversation } from './conversation.js' */
/** @import { Message } from './types.js' */

const NOTABLE_SILENCE_SECONDS = 2;

/**
 * @param {Conversation} conversation
 * @param {Server} server
 */
export function conversationPane(conversation, server) {
  const box = composer(conversation, () => messages.scrollToEnd());
  const messages = messageList(conversation, server, box.focus);
  const activity = el('p', { class: 'activity quiet' });
  const unread = redrawn(
    (/** @type {Message[]} */ corrections) => corrections,
    (corrections) => corrections.map(unreadNotice),
    el('div', { class: 'stack' }),
  );
  const trouble = redrawn(
    (/** @type {Conversation} */ { problem: error, otherOwner }) => [error, otherOwner],
    ({ problem: error, otherOwner }) => [
      error !== null && problem(error, error instanceof Error ? () => conversation.refresh() : undefined),
      otherOwner && ownerNotice(otherOwner),
    ],
  );
  const element = el(
    'div',
    {
      class: 'conversation',
      ondragover: (/** @type {DragEvent} */ event) => event.preventDefault(),
      ondrop: attachDropped,
    },
    messages.element,
    el('div', { class: 'dock stack' }, unread.element, activity, trouble.element, box.element),
  );

  /** @param {DragEvent} event */
  function attachDropped(event) {
    if (!event.dataTransfer?.files.length) return;
    event.preventDefault();
    void box.attach(event.dataTransfer.files);
  }

  /** @param {string} owner */
  function ownerNotice(owner) {
    const href = hrefOf({ ...conversation.place, agent: owner });
    const link = Object.hasOwn(server.agents, owner) && el('a', { href }, `Continue with ${owner}`);
    return notice('warning', `This thread belongs to the agent ${owner}.`, link);
  }

  let clock = 0;

  function drawActivity() {
    const silentSeconds = Math.floor((Date.now() - conversation.lastHeardAt) / 1000);
    const silence = silentSeconds >= NOTABLE_SILENCE_SECONDS ? ` Nothing has arrived for ${silentSeconds} s.` : '';
    activity.hidden = conversation.phase !== 'running';
    activity.textContent = `Working.${silence} Escape stops the run.`;
    clearTimeout(clock);
    if (!activity.hidden) clock = setTimeout(drawActivity, 1000);
  }

  function draw() {
    messages.draw();
    box.draw();
    box.element.hidden = conversation.otherOwner !== null;
    trouble.update(conversation);
    unread.update(conversation.unreadCorrections);
    unread.element.hidden = conversation.unreadCorrections.length === 0;
    drawActivity();
  }

  conversation.addEventListener('change', oncePerFrame(draw));
  draw();
  return { conversation, element, focus: box.focus, scrollToEnd: messages.scrollToEnd };
}

/** @param {Message} message */
function unreadNotice({ parts }) {
  const said = parts.map((part) => part.text ?? 'A file').join(' ');
  return notice('plain', el('span', { class: 'two-lines' }, `Your message follows this step: ${said}`));
}

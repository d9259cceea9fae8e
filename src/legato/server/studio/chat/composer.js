// The box in which a message is written.
import { button, el, form } from '../lib/dom.js';
import { redrawn } from '../lib/views.js';
import { notice } from '../widgets/status.js';
import { readFile } from './files.js';

/** @import { Conversation } from './conversation.js' */
/** @import { Draft, FilePart } from './types.js' */

/**
 * @param {Conversation} conversation
 * @param {() => void} onSend
 */
export function composer(conversation, onSend) {
  const { outbox } = conversation;
  /** @type {HTMLTextAreaElement} */
  const text = el('textarea', {
    rows: 1,
    'aria-label': 'Message',
    placeholder: `Message ${conversation.place.agent}`,
    oninput: () => outbox.changeDraft({ text: text.value }),
    onkeydown: sendOnEnter,
    onpaste: (/** @type {ClipboardEvent} */ event) => attach(event.clipboardData?.files),
  });
  /** @type {HTMLInputElement} */
  const picker = el('input', { type: 'file', multiple: true, hidden: true, onchange: () => attach(picker.files) });
  const attachments = redrawn(
    (/** @type {Draft} */ { files, lostFiles }) => [lostFiles, ...files],
    ({ files, lostFiles }) => [
      files.map(attachmentButton),
      lostFiles && notice('warning', `A reload does not keep files. Attach again: ${lostFiles}`),
    ],
    el('div', { class: 'attachments row' }),
  );
  const sendButton = el('button', { class: 'primary' }, 'Send');
  const stopButton = button('Stop', () => {
    conversation.stop();
    text.focus();
  });
  const element = form(
    send,
    { class: 'composer' },
    attachments.element,
    button('+', () => picker.click(), { class: 'bare', 'aria-label': 'Attach files' }),
    picker,
    text,
    stopButton,
    sendButton,
  );

  /** @param {KeyboardEvent} event */
  function sendOnEnter(event) {
    if (event.key !== 'Enter' || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    send();
  }

  function send() {
    const draft = { text: text.value.trim(), files: outbox.draft.files };
    if (!draft.text && draft.files.length === 0) return;
    outbox.changeDraft({ text: '', files: [], lostFiles: undefined });
    conversation.send(draft);
    draw();
    text.focus();
    onSend();
  }

  /** @param {FileList | null | undefined} chosen */
  async function attach(chosen) {
    try {
      const files = await Promise.all(Array.from(chosen ?? [], readFile));
      if (files.length > 0) outbox.changeDraft({ files: [...outbox.draft.files, ...files], lostFiles: undefined });
    } catch (error) {
      conversation.problem = error;
    }
    picker.value = '';
    conversation.changed();
  }

  /** @param {FilePart} file */
  function attachmentButton(file) {
    function remove() {
      outbox.changeDraft({ files: outbox.draft.files.filter((other) => other !== file) });
      draw();
      text.focus();
    }
    const thumbnail = file.mediaType.startsWith('image/') && el('img', { src: file.url, alt: '' });
    return button([thumbnail, el('span', { class: 'clipped' }, file.filename), '×'], remove, {
      class: 'small',
      'aria-label': `Remove ${file.filename}`,
    });
  }

  function draw() {
    if (text.value !== outbox.draft.text) text.value = outbox.draft.text;
    attachments.update(outbox.draft);
    stopButton.hidden = conversation.phase !== 'running';
  }

  return { element, draw, attach, focus: () => text.focus() };
}

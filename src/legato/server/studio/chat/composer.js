// The box in which a message is written.
import { button, el, form } from '../lib/dom.js';
import { redrawn } from '../lib/views.js';

/** @import { Conversation } from './conversation.js' */
/** @import { FilePart } from './types.js' */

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
    (/** @type {FilePart[]} */ files) => files,
    (files) => files.map(attachmentButton),
    el('div', { class: 'attachments row' }),
  );
  const sendButton = el('button', { class: 'primary' }, 'Send');
  const stopButton = button('Stop', () => {
    conversation.stop();
    text.focus();
  });
  const element = form(
    send,
    {
      class: 'composer',
      ondragover: (/** @type {DragEvent} */ event) => event.preventDefault(),
      ondrop: attachDropped,
    },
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
    outbox.changeDraft({ text: '', files: [] });
    conversation.send(draft);
    draw();
    text.focus();
    onSend();
  }

  /** @param {DragEvent} event */
  function attachDropped(event) {
    if (!event.dataTransfer?.files.length) return;
    event.preventDefault();
    void attach(event.dataTransfer.files);
  }

  /** @param {FileList | null | undefined} chosen */
  async function attach(chosen) {
    try {
      const files = await Promise.all(Array.from(chosen ?? [], readFile));
      outbox.changeDraft({ files: [...outbox.draft.files, ...files] });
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
    return button([thumbnail, `${file.filename} ×`], remove, {
      class: 'small',
      'aria-label': `Remove ${file.filename}`,
    });
  }

  function draw() {
    if (text.value !== outbox.draft.text) text.value = outbox.draft.text;
    attachments.update(outbox.draft.files);
    stopButton.hidden = conversation.phase !== 'running';
  }

  return { element, draw, focus: () => text.focus() };
}

/**
 * @param {File} file
 * @returns {Promise<FilePart>}
 */
function readFile(file) {
  const mediaType = file.type || 'application/octet-stream';
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve({ type: 'file', mediaType, filename: file.name, url: String(reader.result) });
    reader.onerror = () => reject(new Error(`The file ${file.name} cannot be read.`));
    reader.readAsDataURL(file);
  });
}

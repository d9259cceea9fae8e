// What the user has written and the conversation does not have: the draft, and the messages that were not sent.
import { tabSlot } from '../lib/storage.js';

/** @import { Draft, FilePart, Message } from './types.js' */

/** Text survives a reload. Files last as long as the page, since a browser stores only a few megabytes. */
export class Outbox {
  /** @type {Draft} */
  draft;
  /** @type {Message[]} */
  unsent;
  #slot;

  /** @param {string} key Names the conversation. */
  constructor(key) {
    this.#slot = tabSlot(`outbox.${key}`, { text: '', unsent: /** @type {Message[]} */ ([]) });
    const { text, unsent } = this.#slot.read();
    this.draft = { text, files: [] };
    this.unsent = unsent;
  }

  /** @param {Partial<Draft>} changes */
  changeDraft(changes) {
    this.draft = { ...this.draft, ...changes };
    this.#store();
  }

  /** @param {Message} message */
  keep(message) {
    this.unsent = [...this.unsent, message];
    this.#store();
  }

  /** @param {Message} message */
  discard(message) {
    this.unsent = this.unsent.filter(({ id }) => id !== message.id);
    this.#store();
  }

  /**
   * Move a message that was not sent back into the draft.
   * @param {Message} message
   */
  edit(message) {
    const texts = [...message.parts.map((part) => part.text), this.draft.text];
    const files = /** @type {FilePart[]} */ (message.parts.filter(({ type }) => type === 'file'));
    this.draft = { text: texts.filter(Boolean).join('\n'), files: [...files, ...this.draft.files] };
    this.discard(message);
  }

  /**
   * The conversation, with each unsent message where it was written. A message that did arrive is shown once.
   * @param {Message[]} messages
   */
  mergedInto(messages) {
    const merged = [...messages];
    const missing = this.unsent.filter((message) => !messages.some(({ id }) => id === message.id));
    for (const message of missing.reverse()) {
      const after = message.unsent?.after;
      const position = merged.findIndex(({ id }) => id === after) + 1;
      merged.splice(after && position === 0 ? messages.length : position, 0, message);
    }
    return merged;
  }

  #store() {
    const withoutFiles = this.unsent.map((message) => ({
      ...message,
      parts: message.parts.filter((part) => part.text),
    }));
    const unsent = withoutFiles.filter(({ parts }) => parts.length > 0);
    const { text } = this.draft;
    this.#slot.write(text || unsent.length > 0 ? { text, unsent } : null);
  }
}

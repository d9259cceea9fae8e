// What the user has written and the conversation does not have yet: the draft, and messages that are unsent or on their way.
import { tabSlot } from '../lib/storage.js';

/** @import { AskedRun, Draft, FilePart, Message } from './types.js' */
/** @typedef {{ text?: string, lostFiles?: string, unsent?: Message[], underWay?: AskedRun[] }} Stored */

/** Text survives a reload. Files last as long as the page, since a browser stores only a few megabytes. */
export class Outbox {
  /** @type {Draft} */
  draft;
  /** @type {Message[]} */
  unsent;
  /** @type {AskedRun[]} The runs whose outcome the page has yet to learn. */
  underWay;
  #slot;

  /** @param {string} key Names the conversation. */
  constructor(key) {
    this.#slot = tabSlot(`outbox.${key}`, /** @type {Stored} */ ({}));
    const { text = '', lostFiles, unsent = [], underWay = [] } = this.#slot.read();
    this.draft = { text, files: [], lostFiles };
    this.unsent = unsent;
    this.underWay = underWay;
  }

  /** @param {AskedRun} run */
  begin(run) {
    this.underWay = [...this.underWay, run];
    this.#store();
  }

  /** @param {AskedRun} run */
  end(run) {
    this.underWay = this.underWay.filter(({ runId }) => runId !== run.runId);
    this.#store();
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

  /** @param {Message[]} messages */
  discard(messages) {
    const ids = new Set(messages.map(({ id }) => id));
    this.unsent = this.unsent.filter(({ id }) => !ids.has(id));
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
    this.discard([message]);
  }

  /**
   * The conversation, with each unsent message where it was written.
   * @param {Message[]} messages
   */
  mergedInto(messages) {
    const merged = [...messages];
    for (const message of this.unsent.toReversed()) {
      const after = message.unsent?.after;
      const position = merged.findIndex(({ id }) => id === after) + 1;
      merged.splice(after && position === 0 ? messages.length : position, 0, message);
    }
    return merged;
  }

  /** Forget what was written, because the thread is deleted. */
  clear() {
    this.draft = { text: '', files: [] };
    this.unsent = [];
    this.#store();
  }

  #store() {
    const { text, files } = this.draft;
    const lostFiles = files.map(({ filename }) => filename).join(', ') || undefined;
    const unsent = this.unsent.map(withoutFiles);
    const underWay = this.underWay.map(({ runId, question }) => ({
      runId,
      question: question && withoutFiles(question),
    }));
    const isEmpty = !text && !lostFiles && unsent.length === 0 && underWay.length === 0;
    this.#slot.write(isEmpty ? null : { text, lostFiles, unsent, underWay });
  }
}

/** @param {Message} message */
function withoutFiles(message) {
  const parts = message.parts.filter((part) => part.text);
  return { ...message, parts, hasLostFiles: message.hasLostFiles || parts.length < message.parts.length };
}

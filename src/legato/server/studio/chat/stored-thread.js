// The part of a stored thread that the page has read.
import { path, request, requestJson } from '../lib/api.js';

/** @import { Message, Place } from './types.js' */

const TITLE_LENGTH = 60;

export class StoredThread {
  /** @type {Message[]} */
  messages = [];
  /** How many messages come before the first message that has been read. */
  earlier = 0;
  /** @type {{ title: string, agent: string | null } | null} Null until the thread exists. */
  about = null;
  isRead = false;
  /** Whether a run was under way in the thread, from any client. */
  isBusy = false;
  #place;
  #total = 0;
  #perPage = 1;
  #latestRead = 0;

  /** @param {Place} place */
  constructor(place) {
    this.#place = place;
  }

  /** Read the newest messages. Earlier messages that were read before are kept, if no gap comes between. */
  async readLatest() {
    this.#latestRead += 1;
    const thisRead = this.#latestRead;
    const page = await this.#readPage(0);
    if (thisRead !== this.#latestRead) return;
    const overlap = this.messages.findIndex(({ id }) => id === page.messages[0]?.id);
    if (overlap <= 0) this.earlier = page.earlier;
    this.messages = [...this.messages.slice(0, Math.max(overlap, 0)), ...page.messages];
    this.about = page.thread;
    this.isRead = true;
    this.isBusy = page.isBusy;
    this.#total = page.total;
    this.#perPage = page.perPage;
  }

  async readEarlier() {
    const page = await this.#readPage(Math.floor((this.#total - this.earlier) / this.#perPage));
    const known = new Set(this.messages.map(({ id }) => id));
    this.messages = [...page.messages.filter(({ id }) => !known.has(id)), ...this.messages];
    this.earlier = Math.min(this.earlier, page.earlier);
    this.#total = page.total;
  }

  /** Name an untitled thread after its first message as stored, which is what the guards left of it. */
  async ensureTitle() {
    if (!this.about || this.about.title || this.earlier > 0) return;
    const userParts = this.messages.filter(({ role }) => role === 'user').flatMap(({ parts }) => parts);
    const text = userParts.find((part) => part.text)?.text ?? userParts.find((part) => part.filename)?.filename;
    if (!text) return;
    const title = [...text.replace(/\s+/g, ' ').trim()].slice(0, TITLE_LENGTH).join('');
    await this.#request({ method: 'PATCH', body: { title } });
    this.about.title = title;
  }

  async delete() {
    await this.#request({ method: 'DELETE' });
  }

  /** @param {{ method: string, body?: object }} options */
  #request(options) {
    const { agent, resource, thread } = this.#place;
    return request(path`memory/threads/${thread}`, { ...options, query: { agentId: agent, resourceId: resource } });
  }

  /**
   * @param {number} page
   * @returns {Promise<{ thread: StoredThread['about'], messages: Message[], total: number, earlier: number, perPage: number, isBusy: boolean }>}
   */
  #readPage(page) {
    return requestJson('studio/messages', { query: { ...this.#place, page } });
  }
}

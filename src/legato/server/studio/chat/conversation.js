// One conversation. A reply is shown as it streams, and afterwards the stored thread takes its place.
import { newId } from '../lib/address.js';
import { messageOf, path, readRecords, request } from '../lib/api.js';
import { sleep } from '../lib/time.js';
import { readRequestContext } from '../widgets/request-context.js';
import { describeEnding } from './endings.js';
import { Outbox } from './outbox.js';
import { abandoned, asUiMessage, decided } from './outgoing.js';
import { applyChunk, closeCalls, isCall, waits } from './reply.js';
import { StoredThread } from './stored-thread.js';

/** @import { Server } from '../types.js' */
/** @import { Activity, AskedRun, Call, Decision, Draft, Ending, Message, Place } from './types.js' */

// After a stop, the server needs a moment to store what the run has finished.
const WAITS_FOR_STORAGE = [0, 50, 100, 200, 400, 800, 1600];

/** Dispatches `change` whenever there is something new to show, and `stored` when a run has changed the thread. */
export class Conversation extends EventTarget {
  /** @type {Message[]} */
  messages = [];
  /** @type {'idle' | 'running' | 'closing'} */
  phase = 'idle';
  /** @type {unknown} What went wrong other than in a run. */
  problem = null;
  /** @type {Map<string, Activity>} By the id of the call. */
  activities = new Map();
  /** @type {Map<string, Ending>} What the streams said of their runs, by the id of the run. */
  streamedEndings = new Map();
  lastHeardAt = 0;
  #server;
  #controller = new AbortController();
  #work = Promise.resolve();

  /**
   * @param {Place} place
   * @param {Server} server
   */
  constructor(place, server) {
    super();
    this.place = place;
    this.stored = server.agentsWithThreads.includes(place.agent) ? new StoredThread(place) : null;
    this.outbox = new Outbox(JSON.stringify(place));
    this.#server = server;
    for (const run of this.outbox.underWay) this.#enqueue(run, () => this.#recover(run));
  }

  /** The other agent that the thread belongs to, if there is one. */
  get otherOwner() {
    const owner = this.stored?.about?.agent;
    return owner && owner !== this.place.agent ? owner : null;
  }

  changed() {
    this.dispatchEvent(new Event('change'));
  }

  /** Show what is stored now. Another tab may have changed it. */
  refresh() {
    return this.#read((stored) => stored.readLatest());
  }

  showEarlier() {
    return this.#read((stored) => stored.readEarlier());
  }

  /** @param {(stored: StoredThread) => Promise<void>} read */
  async #read(read) {
    if (!this.stored || this.phase !== 'idle') return;
    this.problem = null;
    try {
      await read(this.stored);
      if (this.phase === 'idle') this.#adopt(this.stored);
    } catch (error) {
      this.problem = error;
    }
    this.changed();
  }

  /** @param {StoredThread} stored */
  #adopt({ messages }) {
    this.messages = messages;
    this.outbox.discard(messages); // A message may have arrived although its reply did not.
  }

  /** @param {Draft} draft */
  send({ text, files }) {
    const parts = text ? [...files, { type: 'text', text }] : files;
    this.#submit({ id: newId(), role: 'user', parts, endings: [] });
  }

  /**
   * Send an unsent message again. It keeps its id, so the thread cannot get it twice.
   * @param {Message} message
   */
  resend(message) {
    this.outbox.discard([message]);
    this.#submit({ ...message, unsent: undefined });
  }

  /** @param {Message} question */
  #submit(question) {
    const run = { runId: newId(), question };
    this.outbox.begin(run);
    this.#enqueue(run, () => this.#ask(question, run.runId));
  }

  /**
   * @param {Call} call
   * @param {Decision} decision
   */
  decide(call, decision) {
    if (this.phase !== 'idle') return;
    const run = { runId: newId() };
    this.outbox.begin(run);
    this.#enqueue(run, () => this.#answer(call, decision, run.runId));
  }

  stop() {
    if (this.phase !== 'running') return;
    this.phase = 'closing';
    this.#controller.abort();
    this.changed();
  }

  /** The run is stopped first, since it would otherwise store its turn in a new thread of the same id. */
  async delete() {
    this.stop();
    await this.#work;
    await this.stored?.delete();
    this.outbox.clear();
  }

  /**
   * A run starts only after the run before it is stored, so that turns keep their order.
   * @param {AskedRun} run
   * @param {() => Promise<void>} carryOut
   */
  #enqueue(run, carryOut) {
    this.#work = this.#work.then(async () => {
      this.phase = 'running';
      this.problem = null;
      try {
        await carryOut();
      } catch (error) {
        this.problem = error;
      }
      this.outbox.end(run);
      this.phase = 'idle';
      this.changed();
      this.dispatchEvent(new Event('stored'));
    });
  }

  /**
   * A reload has stopped this run. The server may still be storing it, or may never have heard of it.
   * @param {AskedRun} run
   */
  async #recover({ runId, question }) {
    this.phase = 'closing';
    this.changed();
    await this.#showStored({ runId, finishReason: 'aborted' }, true);
    if (!question || this.#has(question)) return;
    this.#keepUnsent(question, 'The page was reloaded before the reply came.', null);
  }

  /**
   * @param {Message} question
   * @param {string} runId
   */
  async #ask(question, runId) {
    const before = this.messages;
    const ending = this.#newEnding(runId);
    /** @type {Message} */
    const reply = { id: `reply:${question.id}`, role: 'assistant', parts: [], endings: [ending] };
    const earlier = this.stored ? before : before.map(abandoned);
    this.messages = [...earlier, question, reply];

    const hasStarted = await this.#stream([...earlier, question], reply);
    const isStored = await this.#showStored(ending, hasStarted);
    const hasArrived = isStored ? this.#has(question) : hasStarted && !wasRefused(reply);
    if (hasArrived) return;
    if (!isStored) this.messages = before;
    const reason = hasStarted ? describeEnding(ending)?.text : ending.detail;
    this.#keepUnsent(question, reason ?? 'It was stopped.', hasStarted ? runId : null);
    this.problem = null;
  }

  /** @param {Message} message */
  #has(message) {
    return this.messages.some(({ id }) => id === message.id);
  }

  /**
   * @param {Message} question
   * @param {string} reason
   * @param {string | null} runId The run that refused the question, if it got so far.
   */
  #keepUnsent(question, reason, runId) {
    const after = this.messages.findLast(({ isPlaceholder }) => !isPlaceholder)?.id ?? null;
    this.outbox.keep({ ...question, unsent: { reason, after, runId } });
  }

  /**
   * @param {Call} call
   * @param {Decision} decision
   * @param {string} runId
   */
  async #answer(call, decision, runId) {
    const index = this.messages.findLastIndex(({ parts }) => parts.some((part) => isSameCall(part, call)));
    const asking = this.messages[index];
    const ending = this.#newEnding(runId);
    const parts = asking.parts.map((part) => (isSameCall(part, call) ? decided(call, decision) : part));
    const reply = { ...asking, parts, endings: [...asking.endings, ending] };

    const before = this.messages;
    this.messages = before.with(index, reply);

    // The response starts only once the tool has answered. So without a response, the tool may still have run.
    const hasStarted = await this.#stream(this.messages.slice(0, index + 1), reply);
    if (!hasStarted && ending.finishReason !== 'aborted') this.messages = before;
    await this.#showStored(ending, hasStarted);
    const isWaiting = this.messages.some(({ parts }) => parts.some((part) => isSameCall(part, call) && waits(part)));
    if (!hasStarted && ending.detail) this.problem = isWaiting ? `Not sent. ${ending.detail}` : ending.detail;
  }

  /**
   * @param {string} runId
   * @returns {Ending}
   */
  #newEnding(runId) {
    const agentName = this.messages.flatMap(({ endings }) => endings).at(-1)?.agentName ?? this.place.agent;
    return { runId, agentName };
  }

  /**
   * Run, and build the reply. Gives whether the server began the run. The reply's last ending says how it went.
   * @param {Message[]} transcript
   * @param {Message} reply
   */
  async #stream(transcript, reply) {
    const ending = reply.endings[reply.endings.length - 1];
    let hasStarted = false;
    this.#controller = new AbortController();
    this.#heard();
    try {
      const options = { body: this.#body(transcript, ending.runId), signal: this.#controller.signal };
      const response = await request(path`agents/${this.place.agent}/chat`, options);
      hasStarted = true;
      for await (const chunk of readRecords(response)) {
        if (chunk.type === 'start') reply.id = chunk.messageId ?? reply.id;
        applyChunk(reply, this.activities, chunk);
        this.#heard();
      }
      if (!ending.finishReason) throw new Error('The connection was lost.');
    } catch (error) {
      const isStopped = this.#controller.signal.aborted;
      ending.finishReason = isStopped ? 'aborted' : 'disconnected';
      ending.detail = isStopped ? undefined : messageOf(error);
    }
    this.phase = 'closing';
    this.streamedEndings.set(ending.runId, ending);
    closeCalls(reply, this.activities, ending.finishReason === 'tool-calls');
    this.changed();
    return hasStarted;
  }

  #heard() {
    this.lastHeardAt = Date.now();
    this.changed();
  }

  /**
   * @param {Message[]} transcript
   * @param {string} runId
   */
  #body(transcript, runId) {
    const { agent, resource, thread } = this.place;
    const sent = this.stored ? transcript.slice(-1) : transcript.filter(({ parts }) => parts.length > 0);
    return {
      messages: sent.map(asUiMessage),
      memory: this.stored ? { thread, resource } : undefined,
      requestContext: this.#server.allowsRequestContext ? readRequestContext(`agent.${agent}`) : undefined,
      runId,
      keepRequests: !this.#server.agentsWithRunLog.includes(agent), // Without a log, the stream is the only record of the steps.
    };
  }

  /**
   * Replace what was streamed by what is stored. Gives whether that could be done.
   * @param {Ending} ending
   * @param {boolean} hasStarted
   */
  async #showStored(ending, hasStarted) {
    const { stored } = this;
    if (!stored) return false;
    const mayStillRun = ending.finishReason === 'aborted' || (hasStarted && ending.finishReason === 'disconnected');
    try {
      for (const milliseconds of mayStillRun ? WAITS_FOR_STORAGE : [0]) {
        await sleep(milliseconds);
        await stored.readLatest();
        if (stored.hasEnded(ending.runId)) break;
      }
    } catch (error) {
      this.problem = error;
      return false;
    }
    this.#adopt(stored);
    await stored.ensureTitle().catch(console.warn); // The next turn tries again.
    return true;
  }
}

/**
 * @param {Message['parts'][number]} part
 * @param {Call} call
 */
function isSameCall(part, call) {
  return isCall(part) && part.toolCallId === call.toolCallId;
}

/**
 * Whether sending the same question with every later turn would fail those turns too.
 * @param {Message} reply
 */
function wasRefused({ parts, endings: [{ finishReason }] }) {
  if (parts.some(isCall)) return false;
  return finishReason === 'tripwire' || (finishReason === 'error' && !parts.some((part) => part.text));
}

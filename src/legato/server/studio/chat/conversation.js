// One conversation. A reply is shown as it streams, whoever began it, and afterwards the stored thread takes its place.
import { newId } from '../lib/address.js';
import { messageOf, path, readRecords, request, requestJson } from '../lib/api.js';
import { sleep } from '../lib/time.js';
import { readRequestContext } from '../widgets/request-context.js';
import { describeEnding, hasFailed, takeRefusal } from './endings.js';
import { Outbox } from './outbox.js';
import { abandoned, asUiMessages, decided } from './outgoing.js';
import { applyChunk, closeCalls, isCall, waits } from './reply.js';
import { StoredThread } from './stored-thread.js';
import { tenantSlot } from './tenant.js';

/** @import { Server } from '../types.js' */
/** @import { Activity, AskedRun, Call, Decision, Draft, Ending, Message, Place } from './types.js' */

const RECONNECT_MILLISECONDS = 1000;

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
  /** @type {Map<string, Ending[]>} What the streams said of each part of their runs, by the id of the run. */
  streamedEndings = new Map();
  lastHeardAt = 0;
  /** @type {Message[]} The messages that were sent to the run under way, and that it has not yet read. */
  unreadCorrections = [];
  #server;
  /** The id of the run under way. Only a conversation without a thread needs it. */
  #runId = '';
  #hasMissedNews = false;
  #controller = new AbortController();
  #work = Promise.resolve();
  #stopping = Promise.resolve();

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

  /** Show what is stored now, and follow the run that is under way. Another tab may have begun it. */
  async refresh() {
    this.#hasMissedNews = this.phase !== 'idle';
    const isRead = await this.#read((stored) => stored.readLatest());
    if (isRead && this.stored?.isBusy) this.#enqueue({ runId: '' }, () => this.#follow());
  }

  showEarlier() {
    return this.#read((stored) => stored.readEarlier());
  }

  /** @param {(stored: StoredThread) => Promise<void>} read */
  async #read(read) {
    if (!this.stored || this.phase !== 'idle') return false;
    let isRead = false;
    try {
      await read(this.stored);
      isRead = this.phase === 'idle';
      if (isRead) this.#adopt(this.stored);
      if (this.problem instanceof Error) this.problem = null;
    } catch (error) {
      this.problem = error;
    }
    this.changed();
    return isRead;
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
    if (this.phase === 'running') return void this.#correct(question);
    const run = { runId: newId(), question };
    this.outbox.begin(run);
    this.#enqueue(run, () => this.#ask(question, run.runId));
  }

  /**
   * Add a message to the run under way. In a thread, it starts another run if that one has just ended.
   * @param {Message} question
   */
  async #correct(question) {
    const { agent, resource, thread } = this.place;
    const target = this.stored ? { threadId: thread, resourceId: resource } : { runId: this.#runId };
    this.unreadCorrections = [...this.unreadCorrections, question];
    this.changed();
    try {
      const ifIdle = { streamOptions: { requestContext: this.#requestContext(), tenantId: this.#tenant() } };
      await request(path`agents/${agent}/send-message`, { body: { ...target, message: question.parts, ifIdle } });
    } catch (error) {
      this.unreadCorrections = this.unreadCorrections.filter((message) => message !== question);
      this.#keepUnsent(question, messageOf(error), null);
    }
    this.changed();
  }

  /**
   * Asking again is safe if the last turn failed before it had called anything.
   * @param {Message} reply
   */
  canRetry(reply) {
    const isLast = this.messages.at(-1) === reply && this.messages.at(-2)?.role === 'user';
    return this.phase === 'idle' && hasFailed(reply) && isLast && !reply.parts.some(isCall);
  }

  retry() {
    const question = this.messages[this.messages.length - 2];
    const run = { runId: newId() };
    this.messages = this.messages.slice(0, -2);
    this.#enqueue(run, () => this.#ask(question, run.runId, 'regenerate-message'));
  }

  /**
   * Rejects with the reason if the decision was not taken, and the call still waits.
   * @param {Call} call
   * @param {Decision} decision
   */
  async decide(call, decision) {
    if (this.phase !== 'idle') return;
    const run = { runId: newId() };
    let refusal = '';
    this.outbox.begin(run);
    this.#enqueue(run, async () => {
      refusal = await this.#answer(call, decision, run.runId);
    });
    await this.#work;
    if (refusal) throw new Error(`Not sent. ${refusal}`);
  }

  /** The run's own stream then says that it has ended. If the server has no such run yet, the request is given up. */
  async stop() {
    if (this.phase !== 'running') return;
    const controller = this.#controller;
    this.phase = 'closing';
    this.changed();
    this.#stopping = this.#askToStop().then(async (wasStopped) => {
      if (wasStopped) return;
      controller.abort();
      await this.#askToStop(); // The request may have arrived in between.
    });
    await this.#stopping;
  }

  /** @returns {Promise<boolean>} */
  async #askToStop() {
    const { agent, resource, thread } = this.place;
    const route = this.stored
      ? path`agents/${agent}/chat/${thread}/stop`
      : path`agents/${agent}/runs/${this.#runId}/abort`;
    const reply = await requestJson(route, { body: { resourceId: resource } }).catch(() => ({}));
    return reply.stopped ?? reply.aborted ?? false;
  }

  /** The run is stopped first, since it would otherwise store its turn in a new thread of the same id. */
  async delete() {
    await this.stop();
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
      await this.#stopping; // It must not reach the next run.
      this.outbox.end(run);
      this.unreadCorrections = [];
      this.phase = 'idle';
      this.changed();
      this.dispatchEvent(new Event('stored'));
      if (this.#hasMissedNews) void this.refresh();
    });
  }

  /**
   * The page was reloaded during this run. The server may never have heard of it.
   * @param {AskedRun} run
   */
  async #recover({ question }) {
    await this.#showStored();
    if (this.stored?.isBusy) await this.#follow();
    if (!question || this.#has(question)) return;
    this.#keepUnsent(question, 'The page was reloaded before the reply came.', null);
  }

  /** Show the reply that is under way from its beginning, in place of what the thread has of it so far. */
  async #follow() {
    const { agent, resource, thread } = this.place;
    const before = this.messages;
    /** @type {Message} */
    const reply = { id: '', role: 'assistant', parts: [], endings: [this.#newEnding('')] };
    await this.#stream(
      (signal) => request(path`agents/${agent}/chat/${thread}/stream`, { query: { resourceId: resource }, signal }),
      reply,
      () => {
        const start = before.findIndex(({ id }) => id === reply.id);
        this.messages = [...(start < 0 ? before : before.slice(0, start)), reply];
      },
    );
    await this.#showStored();
  }

  /**
   * @param {Message} question
   * @param {string} runId
   * @param {string} [trigger]
   */
  async #ask(question, runId, trigger) {
    const before = this.messages;
    const ending = this.#newEnding(runId);
    /** @type {Message} */
    const reply = { id: `reply:${question.id}`, role: 'assistant', parts: [], endings: [ending] };
    const earlier = this.stored ? before : before.map(abandoned);
    this.messages = [...earlier, question, reply];

    this.#runId = runId;
    const hasStarted = await this.#stream(this.#posting([...earlier, question], runId, trigger), reply);
    const isStored = await this.#showStored();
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
   * Gives the reason why the call still waits, if there is one.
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
    this.#runId = 'output' in decision ? runId : (asking.endings.at(-1)?.runId ?? runId);
    const hasStarted = await this.#stream(this.#posting(this.messages.slice(0, index + 1), runId), reply);
    if (!hasStarted && ending.finishReason !== 'aborted') this.messages = before;
    await this.#showStored();
    const isWaiting = this.messages.some(({ parts }) => parts.some((part) => isSameCall(part, call) && waits(part)));
    if (isWaiting) return ending.detail ?? takeRefusal(ending);
    if (!hasStarted && ending.detail) this.problem = ending.detail;
    return '';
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
   * @param {(signal: AbortSignal) => Promise<Response>} open
   * @param {Message} reply
   * @param {() => void} [onStart]
   */
  async #stream(open, reply, onStart) {
    const ending = reply.endings[reply.endings.length - 1];
    let hasStarted = false;
    this.#controller = new AbortController();
    this.#heard();
    try {
      const response = await open(this.#controller.signal);
      if (response.status === 204) return false;
      hasStarted = true;
      for await (const chunk of readRecords(response)) {
        if (chunk.type === 'start') {
          reply.id = chunk.messageId ?? reply.id;
          onStart?.();
        }
        if (chunk.type === 'data-user-message') chunk.data.files = this.#takeCorrection();
        applyChunk(reply, this.activities, chunk);
        this.#heard();
      }
      if (!ending.finishReason) throw new Error('The connection was lost.');
    } catch (error) {
      const isStopped = this.#controller.signal.aborted;
      ending.finishReason = isStopped ? 'aborted' : 'disconnected';
      ending.detail = isStopped ? undefined : messageOf(error);
      if (hasStarted && !isStopped) void sleep(RECONNECT_MILLISECONDS).then(() => this.refresh());
    }
    this.phase = 'closing';
    if (ending.finishReason === 'aborted') ending.reasoning = reply.parts.filter(({ type }) => type === 'reasoning');
    this.streamedEndings.set(ending.runId, [...(this.streamedEndings.get(ending.runId) ?? []), ending]);
    closeCalls(reply, this.activities, ending.finishReason === 'tool-calls');
    this.changed();
    return hasStarted;
  }

  /** The run has read the oldest unread correction. Gives that message's files, which the stream does not repeat. */
  #takeCorrection() {
    const [read, ...unread] = this.unreadCorrections;
    this.unreadCorrections = unread;
    return read?.parts.filter(({ type }) => type === 'file');
  }

  #heard() {
    this.lastHeardAt = Date.now();
    this.changed();
  }

  /**
   * @param {Message[]} transcript
   * @param {string} runId
   * @param {string} [trigger]
   * @returns {(signal: AbortSignal) => Promise<Response>}
   */
  #posting(transcript, runId, trigger) {
    const { agent, resource, thread } = this.place;
    return (signal) => {
      const body = {
        messages: (this.stored ? transcript.slice(-1) : transcript).flatMap(asUiMessages),
        memory: this.stored ? { thread, resource } : undefined,
        requestContext: this.#requestContext(),
        tenantId: this.#tenant(),
        runId,
        trigger,
        // Without a log, only the stream has the steps.
        keepRequests: !this.#server.signedIn && !this.#server.agentsWithRunLog.includes(agent),
      };
      return request(path`agents/${agent}/chat`, { body, signal });
    };
  }

  #tenant() {
    return (!this.#server.signedIn && tenantSlot(this.place.resource).read()) || undefined;
  }

  #requestContext() {
    return this.#server.allowsRequestContext ? readRequestContext(`agent.${this.place.agent}`) : undefined;
  }

  /** Replace what was streamed by what is stored. Gives whether that could be done. */
  async #showStored() {
    const { stored } = this;
    if (!stored) return false;
    await this.#stopping;
    try {
      await stored.readLatest();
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

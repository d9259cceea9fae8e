// One run of a workflow. The run executes in the server's background, and needs no connection to this page.
// What is shown is always read from the server. The run's events say when to read again, and what the steps emit.
import { isAbort, path, RequestError, readRecords, request, requestJson } from '../lib/api.js';
import { sleep } from '../lib/time.js';
import { readRequestContext } from '../widgets/request-context.js';

/** @import { Server } from '../types.js' */
/** @import { StepReports, Suspension, WorkflowRun } from './types.js' */

const RECORD_SEPARATOR = '\x1e';
const PAUSE_BETWEEN_READS_MILLISECONDS = 100;
const POLL_MILLISECONDS = 1000;

/** Dispatches `change` whenever there is something new to show. */
export class WatchedRun extends EventTarget {
  /** @type {WorkflowRun | null} */
  state = null;
  /** @type {Map<string, StepReports>} By the step's path. */
  reports = new Map();
  /** @type {unknown} Why the latest read failed. */
  readProblem = null;
  /** @type {unknown} Why the user's latest request failed. */
  refusal = null;
  /** The server has yet to take up an answer or a restart. */
  isSending = false;
  #server;
  /** The run was still under way after this server's last event of it. */
  #isElsewhere = false;
  /** @type {AbortController | null} Set while the run is watched. */
  #watching = null;
  /** @type {AbortController | null} Set while the run's events are read. */
  #stream = null;
  #isStale = false;
  /** @type {Promise<void> | null} */
  #reading = null;

  /**
   * @param {string} workflowId
   * @param {string} runId
   * @param {Server} server
   */
  constructor(workflowId, runId, server) {
    super();
    this.workflowId = workflowId;
    this.runId = runId;
    this.#server = server;
  }

  get isUnderWay() {
    return ['pending', 'running', 'waiting'].includes(this.state?.status ?? '');
  }

  get isOpen() {
    return this.isUnderWay || this.state?.status === 'suspended';
  }

  /** The server cannot tell a run that a worker executes from a run whose process has ended. */
  get mayNeedRestart() {
    return this.isUnderWay && this.#isElsewhere && !this.isSending && this.readProblem === null;
  }

  /**
   * Resolves once the run has begun. Rejects if the server refuses it.
   * @param {unknown} inputData
   */
  start(inputData) {
    return this.#execute('start', { inputData });
  }

  /**
   * @param {Suspension} suspension
   * @param {unknown} resumeData
   */
  answer(suspension, resumeData) {
    return this.#goOn('resume', { at: suspension.id, resumeData });
  }

  /** Have this server go on with a durable run. If the run sleeps, the reply comes only when the run wakes. */
  restart() {
    return this.#goOn('restart', {}, this.#watching?.signal);
  }

  cancel() {
    return this.#command(request(path`workflows/${this.workflowId}/runs/${this.runId}/cancel`, { body: {} }));
  }

  /** Keep up with the run. This takes one of the six connections that a browser's tabs may have to one server. */
  watch() {
    this.unwatch();
    this.#watching = new AbortController();
    const timer = setInterval(() => this.#poll(), POLL_MILLISECONDS);
    this.#watching.signal.addEventListener('abort', () => clearInterval(timer));
    this.#isElsewhere = false;
    void this.#refresh();
    void this.#observe();
  }

  unwatch() {
    this.#watching?.abort();
    this.#watching = null;
    this.#stream?.abort();
    this.#stream = null;
  }

  /**
   * @param {string} route
   * @param {object} fields
   * @param {AbortSignal} [signal]
   */
  async #goOn(route, fields, signal) {
    if (this.isSending) return;
    this.isSending = true;
    await this.#command(this.#execute(route, fields, signal));
    this.isSending = false;
    this.#changed();
  }

  /**
   * @param {string} route
   * @param {object} fields
   * @param {AbortSignal} [signal]
   */
  async #execute(route, fields, signal) {
    const owner = `workflow.${this.workflowId}`;
    const requestContext = this.#server.allowsRequestContext ? readRequestContext(owner) : undefined;
    const options = { query: { runId: this.runId }, body: { ...fields, requestContext }, signal };
    await request(path`workflows/${this.workflowId}/${route}`, options);
  }

  /** @param {Promise<unknown>} sent */
  async #command(sent) {
    this.refusal = null;
    this.#changed();
    try {
      await sent;
      if (this.#watching) this.watch(); // Each answer has a stream of its own.
    } catch (error) {
      if (!isAbort(error)) this.refusal = error;
    }
    await this.#refresh();
  }

  /** Other clients and other processes change a run too, and this server may have no events of that. */
  #poll() {
    if (this.#stream) this.#isElsewhere = false;
    else if (this.isUnderWay) void this.#observe();
    if (this.isOpen || !this.state) void this.#refresh();
  }

  /** Read the events of the run's latest start or answer, from the first. */
  async #observe() {
    const stream = new AbortController();
    this.#stream = stream;
    try {
      const options = { method: 'POST', query: { runId: this.runId }, signal: stream.signal };
      const response = await request(path`workflows/${this.workflowId}/observe`, options);
      for await (const record of readRecords(response, RECORD_SEPARATOR)) {
        this.#note(record);
        void this.#refresh();
      }
      await this.#refresh();
      if (this.#stream === stream) this.#isElsewhere = this.isUnderWay;
      this.#changed();
    } catch (error) {
      // The next read says why a request failed, and the next poll tries again.
      if (!(error instanceof RequestError || isAbort(error))) throw error;
    } finally {
      if (this.#stream === stream) this.#stream = null;
    }
  }

  /** @param {{ type: string, from: string, payload: any }} record */
  #note({ type, from, payload }) {
    // A step's reports are those of its latest execution, so events that are read twice count once.
    if (type === 'workflow-step-start') this.reports.set(payload.id, { emitted: [], agentText: '' });
    const reports = this.reports.get(payload.id);
    if (!reports) return;
    if (type === 'workflow-step-progress') reports.progress = `${payload.completedCount} of ${payload.totalCount}`;
    if (type !== 'workflow-step-output') return;
    if (from !== 'AGENT') reports.emitted.push(payload.output);
    else if (payload.output.type === 'text-delta') reports.agentText += payload.output.payload.text;
  }

  /** Read the run. Calls that come during a read share one more read. */
  #refresh() {
    this.#isStale = true;
    this.#reading ??= this.#readWhileStale();
    return this.#reading;
  }

  async #readWhileStale() {
    while (this.#isStale) {
      this.#isStale = false;
      await this.#read();
      this.#changed();
      await sleep(PAUSE_BETWEEN_READS_MILLISECONDS);
    }
    this.#reading = null;
  }

  async #read() {
    try {
      this.state = await requestJson(path`workflows/${this.workflowId}/runs/${this.runId}`);
      this.readProblem = null;
    } catch (error) {
      this.readProblem = error;
      if (error instanceof RequestError && error.status === 404) {
        this.state = null;
        this.unwatch();
      }
    }
  }

  #changed() {
    this.dispatchEvent(new Event('change'));
  }
}

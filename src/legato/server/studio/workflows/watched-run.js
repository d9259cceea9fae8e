// One run of a workflow. The run executes in the server's background, and needs no connection to this page.
import { path, RequestError, request, requestJson } from '../lib/api.js';
import { readRequestContext } from '../widgets/request-context.js';

/** @import { Server } from '../types.js' */
/** @import { Steps, Suspension, WorkflowRun } from './types.js' */

/** Dispatches `change` whenever there is something new to show. */
export class WatchedRun extends EventTarget {
  /** @type {WorkflowRun | null} */
  state = null;
  /** @type {Steps | null} */
  steps = null;
  /** @type {string | undefined} The path of the step whose executions are read. */
  selected;
  /** @type {unknown} Why the latest read failed. */
  readProblem = null;
  /** @type {unknown} Why the user's latest request failed. */
  refusal = null;
  /** @type {Suspension | null} What the user answered last. */
  answered = null;
  /** The server has yet to take up an answer. */
  isSending = false;
  #server;
  #latestRead = 0;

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

  /**
   * Resolves once the run has begun, now or by an earlier request whose reply was lost.
   * @param {unknown} inputData
   */
  async start(inputData) {
    try {
      await this.#execute('start', { inputData });
    } catch (error) {
      if (!(error instanceof RequestError && error.status === 409)) throw error;
    }
  }

  /**
   * @param {Suspension} suspension
   * @param {unknown} resumeData
   */
  async answer(suspension, resumeData) {
    if (this.isSending) return;
    this.isSending = true;
    this.answered = suspension;
    await this.#command(this.#execute('resume', { at: suspension.id, resumeData }));
    this.isSending = false;
    this.#changed();
  }

  cancel() {
    this.answered = null;
    return this.#command(request(path`workflows/${this.workflowId}/runs/${this.runId}/cancel`, { body: {} }));
  }

  async read() {
    this.#latestRead += 1;
    const thisRead = this.#latestRead;
    const query = { workflow: this.workflowId, run: this.runId, step: this.selected };
    try {
      const [state, steps] = await Promise.all([
        requestJson(path`workflows/${this.workflowId}/runs/${this.runId}`),
        requestJson('studio/steps', { query }),
      ]);
      if (thisRead !== this.#latestRead) return;
      Object.assign(this, { state, steps: { ...steps, selected: query.step }, readProblem: null });
    } catch (error) {
      if (thisRead !== this.#latestRead) return;
      this.readProblem = error;
      if (error instanceof RequestError && error.status === 404) Object.assign(this, { state: null, steps: null });
    }
    this.#changed();
  }

  /**
   * @param {string} route
   * @param {object} fields
   */
  async #execute(route, fields) {
    const owner = `workflow.${this.workflowId}`;
    const requestContext = this.#server.allowsRequestContext ? readRequestContext(owner) : undefined;
    const options = { query: { runId: this.runId }, body: { ...fields, requestContext } };
    await request(path`workflows/${this.workflowId}/${route}`, options);
  }

  /** @param {Promise<unknown>} sent */
  async #command(sent) {
    this.refusal = null;
    this.#changed();
    try {
      await sent;
    } catch (error) {
      this.refusal = error;
    }
    await this.read();
  }

  #changed() {
    this.dispatchEvent(new Event('change'));
  }
}

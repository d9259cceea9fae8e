// One run of a workflow. What is shown is always read from the server: a stream only says when to read again.
import { path, RequestError, readRecords, request, requestJson } from '../lib/api.js';
import { readRequestContext } from '../widgets/request-context.js';

/** @import { Server } from '../types.js' */
/** @import { StepReports, Suspension, WorkflowRun } from './types.js' */

const RECORD_SEPARATOR = '\x1e';
const PAUSE_BETWEEN_READS_MILLISECONDS = 100;

/** Dispatches `change` whenever there is something new to show. */
export class WatchedRun extends EventTarget {
  /** @type {WorkflowRun | null} */
  state = null;
  /** @type {Map<string, StepReports>} By the step's path. */
  reports = new Map();
  /** @type {unknown} */
  problem = null;
  isStreaming = false;
  #server;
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

  /**
   * Resolves once the run has begun. Rejects if the server refuses it.
   * @param {unknown} inputData
   */
  start(inputData) {
    return this.#begin('stream', { inputData });
  }

  /**
   * @param {Suspension} suspension
   * @param {unknown} resumeData
   */
  async answer(suspension, resumeData) {
    if (this.isStreaming) return;
    await this.#begin('resume-stream', { at: suspension.id, resumeData }).catch((error) => {
      this.problem = error;
    });
    await this.refresh();
  }

  async cancel() {
    await request(path`workflows/${this.workflowId}/runs/${this.runId}/cancel`, { body: {} }).catch((error) => {
      this.problem = error;
    });
    await this.refresh();
  }

  /** Read the run. Calls that come during a read share one more read. */
  refresh() {
    this.#isStale = true;
    this.#reading ??= this.#readWhileStale();
    return this.#reading;
  }

  async #readWhileStale() {
    while (this.#isStale) {
      this.#isStale = false;
      try {
        this.state = await requestJson(path`workflows/${this.workflowId}/runs/${this.runId}`);
      } catch (error) {
        this.problem = error;
      }
      this.#changed();
      await new Promise((resolve) => setTimeout(resolve, PAUSE_BETWEEN_READS_MILLISECONDS));
    }
    this.#reading = null;
  }

  /**
   * @param {string} route
   * @param {object} fields
   */
  async #begin(route, fields) {
    this.problem = null;
    this.isStreaming = true;
    this.#changed();
    try {
      const requestContext = this.#server.allowsRequestContext
        ? readRequestContext(`workflow.${this.workflowId}`)
        : undefined;
      const options = { query: { runId: this.runId }, body: { ...fields, requestContext } };
      const records = readRecords(
        await request(path`workflows/${this.workflowId}/${route}`, options),
        RECORD_SEPARATOR,
      );
      await untilBegun(records);
      void this.#follow(records);
    } catch (error) {
      this.isStreaming = false;
      throw error;
    }
  }

  /** @param {AsyncGenerator<any>} records */
  async #follow(records) {
    void this.refresh();
    try {
      for await (const record of records) {
        this.#note(record);
        void this.refresh();
      }
    } catch (error) {
      this.problem = error;
    }
    this.isStreaming = false;
    await this.refresh();
  }

  /** @param {{ type: string, from: string, payload: any }} record */
  #note({ type, from, payload }) {
    if (!type.startsWith('workflow-step-')) return;
    const reports = this.reports.get(payload.id) ?? { emitted: [], agentText: '' };
    this.reports.set(payload.id, reports);
    if (type === 'workflow-step-progress') reports.progress = `${payload.completedCount} of ${payload.totalCount}`;
    if (type !== 'workflow-step-output') return;
    if (from !== 'AGENT') reports.emitted.push(payload.output);
    else if (payload.output.type === 'text-delta') reports.agentText += payload.output.payload.text;
  }

  #changed() {
    this.dispatchEvent(new Event('change'));
  }
}

/**
 * A stream that cannot begin says why in its last record, before any step has started.
 * @param {AsyncGenerator<any>} records
 */
async function untilBegun(records) {
  while (true) {
    const { done, value } = await records.next();
    if (done) throw new RequestError('The connection was lost.', 0);
    if (value.type === 'workflow-start') continue;
    const refusal = value.payload?.metadata?.errorMessage;
    if (refusal) throw new Error(refusal);
    return;
  }
}

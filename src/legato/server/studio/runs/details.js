// One run: its facts, what it was asked and answered, and its timeline.
import { hrefOf } from '../lib/address.js';
import { request, requestJson } from '../lib/api.js';
import { button, disclosure, el, fill } from '../lib/dom.js';
import { formatCost, formatDuration, formatMoment, formatScore, secondsBetween } from '../lib/format.js';
import { badge, notice, problem } from '../widgets/status.js';
import { table } from '../widgets/table.js';
import { factList } from '../widgets/values.js';
import { describeError, describeTokens } from './describe.js';
import { inputAndOutput } from './span.js';
import { timeline } from './timeline.js';

/** @import { Address } from '../lib/address.js' */
/** @import { Server } from '../types.js' */
/** @import { Run } from './types.js' */

/**
 * @param {Address} address
 * @param {Server} server
 * @param {string} listHref
 */
export async function runDetails(address, server, listHref) {
  /** @type {Run} */
  const run = await requestJson('studio/run', { query: { run: address.run } });
  /** @type {{ runs: Run[] }} */
  const { runs: sameId } = await requestJson('runs', { query: { run_id: run.run_id } });
  const { error, tripwire } = run;
  return [
    el('p', { class: 'quiet' }, el('a', { href: listHref }, '← All runs')),
    el('div', { class: 'row' }, el('h1', {}, `Run of ${run.agent}`), badge(run.finish_reason), saveAsCase(run)),
    sameId.length > 1 && partLinks(sameId.toReversed(), run),
    facts(run, server),
    error && notice('bad', describeError(error)),
    tripwire && notice('warning', `The guard ${tripwire.processor_id} blocked this run. ${tripwire.reason ?? ''}`),
    run.warnings.map((warning) => notice('warning', warning)),
    run.feedback.length > 0 && feedbackTable(run),
    run.scores.length > 0 && scoreTable(run),
    disclosure('Input and output', () => inputAndOutput(run)),
    el('section', { class: 'stack' }, el('h2', {}, 'Timeline'), timeline(run, address)),
  ];
}

/**
 * @param {Run} run
 * @param {Server} server
 */
function facts(run, server) {
  const { agent, thread, resource, continued_run_id: continued } = run;
  const threadHref = hrefOf({ agent, resource: resource ?? undefined, thread: thread ?? undefined });
  const isServed = server.agentsWithThreads.includes(agent);
  return factList({
    Started: formatMoment(run.started_at),
    Time: formatDuration(secondsBetween(run.started_at, run.ended_at)),
    Tokens: describeTokens(run.usage),
    Cost: formatCost(run.cost),
    'Answered by': run.answered_by !== agent && run.answered_by,
    Tenant: run.tenant,
    Resource: resource,
    Thread: thread && isServed ? el('a', { href: threadHref }, thread) : thread,
    Continues:
      continued && continued !== run.run_id && el('a', { href: hrefOf({ view: 'runs', run: continued }) }, continued),
    'Run id': run.run_id,
  });
}

/**
 * A run that is resumed under its own id has a record for each part.
 * @param {Run[]} parts Oldest first.
 * @param {Run} shown
 */
function partLinks(parts, shown) {
  const links = parts.map(({ key, finish_reason }, index) => {
    const attributes = { href: hrefOf({ view: 'runs', run: key }), 'aria-current': key === shown.key && 'page' };
    return el('a', attributes, `Part ${index + 1}: ${finish_reason}`);
  });
  return el('nav', { class: 'row choices', 'aria-label': 'Parts of the run' }, links);
}

/** @param {Run} run */
function scoreTable(run) {
  const rows = run.scores.map(({ scorer_id, agent, score, reason }) => [scorer_id, agent, formatScore(score), reason]);
  return table(['Scorer', 'Agent', 'Score', 'Reason'], rows);
}

/** @param {Run} run */
function feedbackTable(run) {
  const rows = run.feedback.map(({ name, value, by, comment }) => [name, String(value), by, comment]);
  return table(['Feedback', 'Value', 'By', 'Comment'], rows);
}

/** @param {Run} run */
function saveAsCase(run) {
  const trouble = el('span');
  async function save() {
    try {
      const file = await (await request('run-cases', { query: { run_id: run.run_id, agent: run.agent } })).blob();
      if (file.size === 0) throw new Error('The log did not keep what this run was asked.');
      const href = URL.createObjectURL(file);
      el('a', { href, download: `case-${run.run_id}.jsonl` }).click();
      URL.revokeObjectURL(href);
      fill(trouble);
    } catch (error) {
      fill(trouble, problem(error));
    }
  }
  return run.kind === 'agent' && [button('Save as a case', save, { class: 'small' }), trouble];
}

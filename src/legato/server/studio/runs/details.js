// One run: its facts, what it was asked and answered, and its timeline.
import { hrefOf } from '../lib/address.js';
import { requestJson } from '../lib/api.js';
import { disclosure, el } from '../lib/dom.js';
import { formatCost, formatDuration, formatMoment, secondsBetween } from '../lib/format.js';
import { badge, notice } from '../widgets/status.js';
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
 */
export async function runDetails(address, server) {
  /** @type {Run} */
  const run = await requestJson('studio/run', { query: { run: address.run } });
  /** @type {{ runs: Run[] }} */
  const { runs: sameId } = await requestJson('runs', { query: { run_id: run.run_id } });
  const { error, tripwire } = run;
  return [
    el('p', { class: 'quiet' }, el('a', { href: hrefOf({ view: 'runs' }) }, '← All runs')),
    el('div', { class: 'row' }, el('h1', {}, `Run of ${run.agent}`), badge(run.finish_reason)),
    sameId.length > 1 && partLinks(sameId.toReversed(), run),
    facts(run, server),
    error && notice('bad', describeError(error)),
    tripwire && notice('bad', `The guard ${tripwire.processor_id} blocked this run. ${tripwire.reason ?? ''}`),
    run.warnings.map((warning) => notice('warning', warning)),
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
  const headings = ['Scorer', 'Agent', 'Score', 'Reason'].map((name) => el('th', {}, name));
  const rows = run.scores.map(({ scorer_id, agent, score, reason }) => {
    const cells = [scorer_id, agent, score, reason].map((value) => el('td', {}, value));
    return el('tr', {}, cells);
  });
  return el('table', { class: 'listing' }, el('thead', {}, el('tr', {}, headings)), el('tbody', {}, rows));
}

// Who and what the selected runs have cost, and how much of each budget is used.
import { hrefOf } from '../lib/address.js';
import { requestJson } from '../lib/api.js';
import { el, fill, labelled, select } from '../lib/dom.js';
import { formatCost } from '../lib/format.js';
import { problem } from '../widgets/status.js';
import { table } from '../widgets/table.js';

/** @import { Address } from '../lib/address.js' */
/** @import { Query } from '../lib/api.js' */
/** @import { Total } from './types.js' */

const GROUPINGS = ['agent', 'model', 'tenant', 'resource'];
const MOST_GROUPS = 10;

export function spendingPanel() {
  const choice = select(
    GROUPINGS.map((name) => [name, name]),
    'agent',
    { onchange: read },
  );
  const groups = el('div');
  const budgets = el('div');
  const sides = el(
    'div',
    { class: 'sides' },
    el('div', { class: 'stack' }, labelled('Cost by', choice), groups),
    budgets,
  );
  const element = el('details', { ontoggle: read }, el('summary', {}, 'Cost and budgets'), sides);
  /** @type {{ address: Address, query: Query }} */
  let wanted = { address: {}, query: {} };

  async function read() {
    if (!element.open) return;
    const [asked, by] = [wanted, choice.value];
    try {
      const [{ totals }, used] = await Promise.all([
        requestJson('run-totals', { query: { ...asked.query, by } }),
        requestJson('studio/budgets'),
      ]);
      if (asked !== wanted || by !== choice.value) return;
      fill(groups, groupTable(totals.slice(0, MOST_GROUPS), by, asked.address));
      fill(budgets, used.budgets.length > 0 && budgetTable(used.budgets));
    } catch (error) {
      fill(groups, problem(error, read));
    }
  }

  return {
    element,
    /**
     * @param {Address} address
     * @param {Query} query
     */
    show(address, query) {
      wanted = { address, query };
      void read();
    },
  };
}

/**
 * @param {Total[]} totals The most costly first.
 * @param {string} by
 * @param {Address} address
 */
function groupTable(totals, by, address) {
  const rows = totals.map(({ group, runs, known_cost, unpriced_runs }) => [
    group && by !== 'model' ? el('a', { href: hrefOf({ ...address, [by]: group }) }, group) : (group ?? 'None'),
    runs.toLocaleString('en-US'),
    unpriced_runs === runs ? 'unknown' : `${unpriced_runs > 0 ? 'over ' : ''}${formatCost(known_cost)}`,
  ]);
  return table(['Name', 'Runs', 'Cost'], rows);
}

/** @param {{ key: string, period: string, spent: string, cap: string }[]} uses */
function budgetTable(uses) {
  const rows = uses.map(({ key, period, spent, cap }) => [
    key,
    el('meter', { value: spent, max: cap, 'aria-label': `Budget of ${key}` }),
    `${formatCost(spent)} of ${formatCost(cap)} ${period === 'day' ? 'today' : `this ${period}`}`,
  ]);
  return table(['Budget', 'Use', 'Spent'], rows);
}

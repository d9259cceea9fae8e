// Trying a search of an agent's documents. Its address holds the search.
import { goTo } from '../lib/address.js';
import { requestJson } from '../lib/api.js';
import { el, fill, form, labelled, select } from '../lib/dom.js';
import { emptyState, problem } from '../widgets/status.js';
import { codeBlock } from '../widgets/values.js';

/** @import { Address } from '../lib/address.js' */
/** @import { Page, Server } from '../types.js' */
/** @typedef {{ title: string, heading: string | null, columns: string | null, text: string }} Hit */

/**
 * @param {Server} server
 * @returns {Page}
 */
export function knowledgePage({ searches }) {
  const controls = {
    search: select(
      searches.map(({ agent, tool }, index) => [String(index), `${agent} › ${tool}`]),
      '0',
    ),
    query: el('input', { type: 'search', required: true }),
    tenant: el('input'),
    resource: el('input'),
  };
  const results = el('div', { class: 'stack', role: 'status' });
  const element = el(
    'main',
    { class: 'page' },
    el('h1', {}, 'Knowledge'),
    form(
      submit,
      { class: 'filters', role: 'search' },
      labelled('Query', controls.query),
      labelled('Tool', controls.search),
      labelled('Tenant', controls.tenant),
      labelled('Resource', controls.resource),
      el('button', { class: 'primary' }, 'Search'),
    ),
    results,
  );
  /** @type {Address} */
  let wanted = {};

  function submit() {
    const values = Object.entries(controls).map(([name, control]) => [name, control.value.trim()]);
    const before = location.hash;
    goTo({ view: 'knowledge', ...Object.fromEntries(values) });
    if (location.hash === before) void show({ ...wanted });
  }

  /** @param {Address} address */
  async function show(address) {
    wanted = address;
    for (const [name, control] of Object.entries(controls)) control.value = address[name] ?? '';
    controls.search.value ||= '0';
    const { query, tenant, resource } = address;
    fill(results, query && el('p', { class: 'quiet' }, 'Searching…'));
    if (!query) return;
    const body = { ...searches[Number(controls.search.value)], query, tenant, resource };
    const content = await requestJson('studio/search', { body }).then(({ hits }) => hitsView(hits), problem);
    if (wanted === address) fill(results, content);
  }

  return { element, show };
}

/** @param {Hit[]} hits */
function hitsView(hits) {
  if (hits.length === 0) {
    return emptyState('No passage', el('p', {}, "A tenant's or a resource's documents are found only with its name."));
  }
  return hits.map(({ title, heading, columns, text }) =>
    el(
      'article',
      { class: 'stack' },
      el('h2', {}, title, ' ', el('span', { class: 'quiet' }, heading)),
      codeBlock(columns ? `${columns}\n${text}` : text),
    ),
  );
}

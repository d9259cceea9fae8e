// The panel beside the chat: the agent, its working memory and the request context.
import { path, requestJson } from '../lib/api.js';
import { disclosure, el, fill } from '../lib/dom.js';
import { requestContextField } from '../widgets/request-context.js';
import { problem } from '../widgets/status.js';
import { codeBlock } from '../widgets/values.js';

/** @import { Child } from '../lib/dom.js' */
/** @import { Agent, Server } from '../types.js' */
/** @import { Place } from './types.js' */

/** @param {Server} server */
export function aboutPanel(server) {
  const element = el('section', { class: 'about stack', 'aria-label': 'Details' });
  const workingMemory = el('div', { id: 'working-memory' });
  let shownPlace = '';
  let shownAgent = '';

  /** @param {Place} place */
  async function show(place) {
    const key = JSON.stringify(place);
    if (key !== shownPlace) fill(workingMemory);
    shownPlace = key;
    if (place.agent !== shownAgent) {
      const context = server.allowsRequestContext && requestContextField(`agent.${place.agent}`);
      fill(element, describeAgent(server.agents[place.agent], server), workingMemory, context);
      shownAgent = place.agent;
    }
    if (!server.agentsWithThreads.includes(place.agent)) return;
    const content = await readWorkingMemory(place).catch((error) => section('Working memory', problem(error)));
    if (key === shownPlace) fill(workingMemory, content);
  }

  return { element, show };
}

/** @param {Place} place */
async function readWorkingMemory({ agent, resource, thread }) {
  const query = { agentId: agent, resourceId: resource };
  const stored = await requestJson(path`memory/threads/${thread}/working-memory`, { query });
  if (!stored.workingMemoryTemplate) return null;
  return section(
    'Working memory',
    stored.workingMemory ? codeBlock(stored.workingMemory) : el('p', { class: 'quiet' }, 'Nothing yet.'),
  );
}

/**
 * An end user is usually not told the model.
 * @param {Agent} agent
 * @param {Server} server
 */
function describeAgent(agent, { signedIn }) {
  const model = [agent.provider, agent.modelId].filter(Boolean).join('/');
  const tools = Object.entries(agent.tools).map(([name, tool]) =>
    el('code', { class: 'chip', title: tool.description }, name),
  );
  const guardIds = new Set([...agent.inputProcessors, ...agent.outputProcessors].map(({ id }) => id));
  const guards = [...guardIds].map((id) => el('code', { class: 'chip' }, id));
  return [
    (model || !signedIn) && section('Model', el('p', {}, model || 'Chosen for each request')),
    tools.length > 0 && section('Tools', el('div', { class: 'row' }, tools)),
    guards.length > 0 && section('Guards', el('div', { class: 'row' }, guards)),
    agent.instructions && disclosure('Instructions', () => codeBlock(agent.instructions), { class: 'quiet' }),
  ];
}

/**
 * @param {string} heading
 * @param {Child} content
 */
function section(heading, content) {
  return el('section', { class: 'stack' }, el('h2', { class: 'caption' }, heading), content);
}

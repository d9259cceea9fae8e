// The chat view. Its address names the agent, the resource and the thread.
import { amendAddress, goTo, hrefOf, newId } from '../lib/address.js';
import { changeWatcher } from '../lib/changes.js';
import { button, el, fill, labelled, select } from '../lib/dom.js';
import { lastingSlot } from '../lib/storage.js';
import { emptyState } from '../widgets/status.js';
import { aboutPanel } from './about.js';
import { Conversation } from './conversation.js';
import { conversationPane } from './pane.js';
import { tenantSlot } from './tenant.js';
import { threadList } from './threads.js';

/** @import { Address } from '../lib/address.js' */
/** @import { Page, Server } from '../types.js' */
/** @import { Place } from './types.js' */
/** @typedef {ReturnType<typeof conversationPane>} Pane */

const PANELS = ['Threads', 'Messages', 'Details']; // A narrow screen shows one of these at a time.
const lastResource = lastingSlot('resource', 'studio');

/**
 * @param {Server} server
 * @returns {Page}
 */
export function chatPage(server) {
  const agentNames = Object.keys(server.agents);
  const element = el('div', { class: 'contents' });
  const chat = agentNames.length > 0 ? chatView(server) : null;
  return {
    element,
    hide: () => chat?.hide(),
    show(address) {
      const agent = address.agent ?? agentNames[0];
      if (chat && agentNames.includes(agent)) {
        if (!chat.element.isConnected) fill(element, chat.element);
        chat.open(placeOf({ ...address, agent }, server));
      } else {
        fill(element, noSuchAgent(agent, agentNames));
      }
    },
  };
}

/**
 * @param {string | undefined} agent
 * @param {string[]} agentNames
 */
function noSuchAgent(agent, agentNames) {
  const links = agentNames.map((name) => el('a', { href: hrefOf({ agent: name }) }, name));
  const heading = agent ? `There is no agent named ${agent}` : 'This server has no agents';
  return el('main', { class: 'page' }, el('h1', { class: 'unseen' }, 'Chat'), emptyState(heading, links));
}

/**
 * @param {Address & { agent: string }} address
 * @param {Server} server
 * @returns {Place}
 */
function placeOf({ agent, resource, thread }, server) {
  const hasThreads = server.agentsWithThreads.includes(agent);
  return {
    agent,
    resource: hasThreads ? (server.signedIn ?? (resource || lastResource.read())) : undefined,
    thread: thread || newId(),
  };
}

/** @param {Server} server */
function chatView(server) {
  /** @type {Map<string, Pane>} A conversation stays as it is, and its run goes on, while another is open. */
  const panes = new Map();
  /** @type {Pane | null} */
  let current = null;

  const threads = threadList(deleteThread);
  const about = aboutPanel(server);
  const watcher = changeWatcher('studio/changes', catchUp);
  const agentChoice = select(
    Object.keys(server.agents).map((name) => [name, name]),
    '',
    { onchange: () => startThread({ agent: agentChoice.value }) },
  );
  const resourceInput = el('input', { maxlength: 256, required: true, onchange: changeResource });
  const resourceField = labelled('Resource', resourceInput);
  const tenantInput = el('input', { maxlength: 256, oninput: changeTenant });
  const noMemory = el(
    'p',
    { class: 'quiet' },
    'This agent stores no threads, so the conversation lasts as long as this page.',
  );
  const tabs = PANELS.map((name) => button(name, () => showPanel(name)));
  const paneSlot = el('div', { class: 'contents' });
  const element = el(
    'main',
    { class: 'chat' },
    el('h1', { class: 'unseen' }, 'Chat'),
    el('nav', { class: 'panel-tabs', 'aria-label': 'Panels' }, tabs),
    el(
      'nav',
      { class: 'threads', 'aria-label': 'Threads' },
      labelled('Agent', agentChoice),
      resourceField,
      !server.signedIn && labelled('Tenant', tenantInput),
      button('New thread', () => startThread({})),
      threads.elements,
      noMemory,
    ),
    paneSlot,
    about.element,
  );

  /** @param {Address} changes */
  function startThread(changes) {
    goTo({ ...current?.conversation.place, ...changes, thread: newId() });
  }

  function changeResource() {
    const resource = resourceInput.value.trim();
    resourceInput.value = resource || (current?.conversation.place.resource ?? '');
    if (!resource || resource === current?.conversation.place.resource) return;
    lastResource.write(resource);
    startThread({ resource });
  }

  function changeTenant() {
    tenantSlot(current?.conversation.place.resource).write(tenantInput.value.trim());
  }

  /** @param {string} name */
  function showPanel(name) {
    element.dataset.panel = name;
    for (const tab of tabs) tab.ariaPressed = String(tab.textContent === name);
  }

  function showSidePanels() {
    if (!current) return;
    const { place, stored } = current.conversation;
    if (stored) threads.show(place);
    void about.show(place);
  }

  async function catchUp() {
    showSidePanels();
    await current?.conversation.refresh();
  }

  /** @param {Place} place */
  function paneFor(place) {
    const key = hrefOf(place);
    let pane = panes.get(key);
    if (!pane) {
      pane = conversationPane(new Conversation(place, server), server);
      pane.conversation.addEventListener('stored', showSidePanels);
      panes.set(key, pane);
    }
    return pane;
  }

  /** @param {Place} place */
  async function deleteThread(place) {
    await paneFor(place).conversation.delete();
    panes.delete(hrefOf(place));
  }

  /** @param {Place} place */
  function open(place) {
    amendAddress(place);
    current = paneFor(place);
    const hasThreads = current.conversation.stored !== null;
    agentChoice.value = place.agent;
    resourceInput.value = place.resource ?? '';
    tenantInput.value = tenantSlot(place.resource).read();
    resourceField.hidden = !hasThreads || server.signedIn !== null;
    noMemory.hidden = hasThreads;
    for (const part of threads.elements) part.hidden = !hasThreads;
    if (!current.element.isConnected) fill(paneSlot, current.element);
    const isChoosing = document.activeElement === agentChoice; // The arrow keys go on choosing an agent.
    if (!isChoosing) showPanel('Messages');
    if (hasThreads) watcher.watch({ name: place.agent, resource: place.resource });
    else watcher.stop();
    showSidePanels();
    current.scrollToEnd();
    if (!isChoosing) current.focus();
    void current.conversation.refresh();
  }

  // A click on the open thread changes no address, but on a narrow screen it still has to show the messages.
  element.addEventListener('click', ({ target }) => {
    if (target instanceof Element && target.matches('.thread-list a')) showPanel('Messages');
  });
  addEventListener('keydown', ({ key, target, isComposing }) => {
    // Escape also closes a dialog, a list or an input method, and empties a search.
    const hasOwnUse = isComposing || (target instanceof Element && target.closest('dialog, select, [type=search]'));
    if (key !== 'Escape' || hasOwnUse) return;
    if (element.isConnected) current?.conversation.stop();
  });
  for (const event of ['focus', 'online']) {
    addEventListener(event, () => element.isConnected && current?.conversation.refresh());
  }
  return { element, open, hide: watcher.stop };
}

// The studio's state, and what its controls do. The address keeps the agent and the thread.
import { apply, chunks, get, request } from './api.js';
import { code, el, image } from './dom.js';
import { markdown } from './markdown.js';
import { drawMessage, runView } from './views.js';

const $ = (id) => document.getElementById(id);
const newId = () => [...crypto.getRandomValues(new Uint8Array(12))].map((byte) => byte.toString(16).padStart(2, '0')).join('');
const runsByThread = {};
let agents = {};
let view; // the open thread: agent, thread, messages, runs, and while one is running its controller
let attached = [];

const remembers = () => agents[view.agent].supportsMemory;
const resource = () => $('resource').value.trim() || undefined;
const memoryPath = (path, more = {}) => `memory/threads${path}?${new URLSearchParams({ agentId: view.agent, ...(resource() && { resourceId: resource() }), ...more })}`;
const threadPath = (thread, rest = '', more = {}) => memoryPath(`/${encodeURIComponent(thread)}${rest}`, more);

function report(error) {
  $('problem').textContent = error?.message ?? '';
  $('sign-in').hidden = error?.status !== 401;
}

const reporting = (action) => (...values) => action(...values).catch(report);

function showPanel(name) {
  document.body.dataset.panel = name;
  for (const tab of $('tabs').children) tab.ariaPressed = tab.dataset.panel === name;
}

function draw() {
  const log = $('messages');
  const followsTheEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 80;
  view.messages.forEach((message, index) => drawMessage(log.children[index] ?? log.appendChild(el('article')), message, decide));
  if (followsTheEnd) log.scrollTop = log.scrollHeight;
  $('send').hidden = Boolean(view.controller);
  $('stop').hidden = !view.controller;
}

const drawRuns = () => $('runs').replaceChildren(...view.runs.map((run, index) => runView(run, index + 1)).reverse());
const drawAttached = () => $('attached').replaceChildren(...attached.map((file) =>
  el('button', { type: 'button', title: 'Remove', onclick: () => { attached = attached.filter((each) => each !== file); drawAttached(); } }, image(file.url, `Remove ${file.filename}`))));

async function refreshMemory() {
  const shown = view;
  const [{ threads }, working] = remembers() ? await Promise.all([get(memoryPath('')), get(threadPath(view.thread, '/working-memory'))]) : [{ threads: [] }, {}];
  if (shown !== view) return;
  $('threads').replaceChildren(...threads.map((thread) => {
    const title = thread.title || 'Untitled';
    return el('li', {},
      el('a', { href: `#${new URLSearchParams({ agent: view.agent, thread: thread.id })}`, ariaCurrent: thread.id === view.thread ? 'page' : null }, title),
      el('button', { type: 'button', ariaLabel: `Delete ${title}`, onclick: reporting(() => deleteThread(thread.id, title)) }, '×'));
  }));
  $('working').hidden = !working.workingMemoryTemplate;
  const text = working.workingMemory ?? 'Nothing yet.';
  $('working').lastChild.replaceChildren(...(text.startsWith('{') ? [code(text)] : markdown(text)));
}

async function deleteThread(thread, title) {
  if (!confirm(`Delete “${title}” and its messages?`)) return;
  await request(threadPath(thread), { method: 'DELETE' });
  if (thread === view.thread) go(view.agent);
  else await refreshMemory();
}

const go = (agent) => { location.hash = new URLSearchParams({ agent, thread: newId() }); };

async function open() {
  const wanted = new URLSearchParams(location.hash.slice(1));
  const agent = Object.hasOwn(agents, wanted.get('agent')) ? wanted.get('agent') : Object.keys(agents)[0];
  const thread = wanted.get('thread') || newId();
  history.replaceState(null, '', `#${new URLSearchParams({ agent, thread })}`);
  view?.controller?.abort();
  const opened = (view = { agent, thread, messages: [], runs: (runsByThread[`${agent}/${thread}`] ??= []) });
  $('agent').value = agent;
  $('model').textContent = agents[agent].modelId;
  $('no-memory').hidden = remembers();
  $('resource-label').hidden = !remembers();
  $('messages').replaceChildren();
  report();
  showPanel('chat');
  drawRuns();
  draw();
  if (remembers()) {
    const stored = await get(threadPath(thread, '/messages', { perPage: false })).catch((error) => (error.status === 404 ? { uiMessages: [] } : Promise.reject(error)));
    opened.messages.unshift(...stored.uiMessages);
    $('messages').replaceChildren();
    draw();
  }
  await refreshMemory();
}

async function run() {
  const own = view;
  const title = own.messages[0].parts.find((part) => part.type === 'text')?.text.slice(0, 60);
  const memory = remembers() ? { thread: { id: own.thread, title }, resource: resource() } : undefined;
  const body = structuredClone({ messages: memory ? own.messages.slice(-1) : own.messages, memory, keepRequests: true });
  if (own.messages.at(-1).role === 'user') own.messages.push({ id: newId(), role: 'assistant', parts: [] });
  const [message, record, began] = [own.messages.at(-1), { steps: [] }, performance.now()];
  own.runs.push(record);
  own.controller = new AbortController();
  report();
  draw();
  try {
    const response = await request(`agents/${encodeURIComponent(own.agent)}/chat`, { method: 'POST', body, signal: own.controller.signal });
    for await (const chunk of chunks(response)) {
      apply(message, chunk);
      if (chunk.type === 'data-step') record.steps.push({ ...chunk.data, start: record.steps.at(-1)?.end ?? 0, end: performance.now() - began });
      if (chunk.type === 'finish') Object.assign(record, chunk.messageMetadata);
      if (chunk.type === 'start' || chunk.type === 'data-step') drawRuns();
      requestAnimationFrame(draw);
    }
  } catch (error) {
    record.finishReason = error.name === 'AbortError' ? 'aborted' : 'error';
    if (error.name === 'AbortError') message.metadata = { interrupted: true };
    else report(error);
    // A refused answer decided nothing, so it can be given again.
    for (const part of error.status && error.status !== 404 ? message.parts : []) {
      if (part.state === 'approval-responded') part.state = 'approval-requested';
    }
  }
  own.controller = null;
  draw();
  drawRuns();
  (document.querySelector('.approval-requested button') ?? $('text')).focus();
  await refreshMemory();
}

const decide = reporting(async (part, approved) => {
  if (view.controller) return;
  Object.assign(part, { state: 'approval-responded', approval: { ...part.approval, approved } });
  draw();
  const next = document.querySelector('.approval-requested button');
  if (next) next.focus();
  else await run();
});

async function send(event) {
  event.preventDefault();
  const text = $('text').value.trim();
  if (!view || view.controller || !(text || attached.length)) return;
  for (const part of view.messages.at(-1)?.parts ?? []) {
    if (part.state?.startsWith('approval-')) part.state = 'output-denied';
  }
  view.messages.push({ id: newId(), role: 'user', parts: [...attached, ...(text ? [{ type: 'text', text }] : [])] });
  $('text').value = '';
  attached = [];
  drawAttached();
  $('messages').scrollTop = $('messages').scrollHeight;
  await run();
}

function attach(files) {
  for (const file of [...files].filter((each) => each.type.startsWith('image/'))) {
    const reader = new FileReader();
    reader.onload = () => {
      attached.push({ type: 'file', mediaType: file.type, filename: file.name, url: reader.result });
      drawAttached();
    };
    reader.readAsDataURL(file);
  }
  $('files').value = '';
}

async function start() {
  agents = await get('agents');
  $('agent').replaceChildren(...Object.keys(agents).map((name) => el('option', { value: name }, name)));
  await open().catch((error) => {
    if (error.status !== 403 || !resource()) throw error;
    $('resource').value = ''; // where `authenticate` fixes the resource, the page names none
    return open();
  });
}

function setTheme(theme) {
  document.documentElement.style.colorScheme = theme;
  localStorage.setItem('legato.theme', theme);
}

$('resource').value = localStorage.getItem('legato.resource') ?? 'studio';
setTheme(localStorage.getItem('legato.theme') ?? '');
$('theme').onclick = () => {
  const isDark = (document.documentElement.style.colorScheme || (matchMedia('(prefers-color-scheme: dark)').matches && 'dark')) === 'dark';
  setTheme(isDark ? 'light' : 'dark');
};
$('resource').onchange = () => { localStorage.setItem('legato.resource', $('resource').value); go(view.agent); };
$('agent').onchange = () => go($('agent').value);
$('new-thread').onclick = () => { go(view.agent); $('text').focus(); };
$('tabs').onclick = (event) => showPanel(event.target.dataset.panel ?? 'chat');
$('composer').onsubmit = reporting(send);
$('stop').onclick = () => view.controller?.abort();
$('attach').onclick = () => $('files').click();
$('files').onchange = () => attach($('files').files);
$('text').onpaste = (event) => attach(event.clipboardData.files);
$('text').onkeydown = (event) => {
  if (event.key === 'Enter' && !event.shiftKey && !event.isComposing) reporting(send)(event);
};
$('sign-in').onsubmit = reporting(async (event) => {
  event.preventDefault();
  sessionStorage.setItem('legato.token', $('token').value.trim());
  await start();
});
addEventListener('keydown', (event) => event.key === 'Escape' && view?.controller?.abort());
addEventListener('hashchange', reporting(open));
reporting(start)();

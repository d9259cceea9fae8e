// The real clients begin a run on one server, and go on with it on another: node two_servers.mjs URL URL
import assert from 'node:assert/strict';
import { HttpAgent } from '@ag-ui/client';
import { MastraClient } from '@mastra/client-js';
import * as ai from 'ai';

const [first, second] = process.argv.slice(2);
const WORDS = Array.from({ length: 40 }, (_, number) => `w${number}`).join(' ');
const agentAt = (baseUrl, abortSignal) => new MastraClient({ baseUrl, abortSignal, retries: 0 }).getAgent('desk');
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const textOf = (chunks) => chunks.filter((chunk) => chunk.type === 'text-delta').map((chunk) => chunk.payload.text).join('');

async function read(response, onChunk = () => {}) {
  const chunks = [];
  await (await response).processDataStream({ onChunk: async (chunk) => { chunks.push(chunk); await onChunk(chunk); } });
  return chunks;
}

/** Calls `action` at the first chunk of text. */
function atFirstWord(action) {
  let isDone = false;
  return async (chunk) => {
    if (chunk.type !== 'text-delta' || isDone) return;
    isDone = true;
    await action(chunk.runId);
  };
}

function chatAt(baseUrl, id, messages = []) {
  const state = {
    status: 'ready', messages, snapshot: (value) => structuredClone(value),
    pushMessage(message) { this.messages.push(message); },
    popMessage() { this.messages.pop(); },
    replaceMessage(index, message) { this.messages[index] = message; },
  };
  const transport = new ai.DefaultChatTransport({ api: `${baseUrl}/api/agents/desk/chat` });
  return new (class extends ai.AbstractChat {})({ id, state, transport, onError(error) { throw error; } });
}
const replyOf = (chat) => chat.messages.filter((each) => each.role === 'assistant').flatMap((each) => each.parts).map((part) => part.text ?? '').join('');

const scenarios = {
  async reload() {
    const before = chatAt(first, 'reload');
    const sending = before.sendMessage({ text: 'talk' });
    while (!replyOf(before)) await sleep(5);
    await before.stop();
    await sending;
    assert.notEqual(replyOf(before), WORDS);
    const after = chatAt(second, 'reload', before.messages.slice(0, 1));
    await after.resumeStream();
    assert.equal(replyOf(after), WORDS);
  },
  async observe() {
    const leaving = new AbortController();
    let runId;
    const leave = atFirstWord((id) => { runId = id; leaving.abort(); });
    await read(agentAt(first, leaving.signal).stream('talk', { memory: { thread: 'observe' } }), leave).catch(() => {});
    const all = await read(agentAt(second).observe({ runId }));
    assert.equal(textOf(all), WORDS);
    const rest = await read(agentAt(first).observe({ runId, offset: all[10].index + 1 }));
    assert.equal(textOf([...all.slice(0, 11), ...rest]), WORDS);
  },
  async stop() {
    const stop = atFirstWord(async (runId) => assert.deepEqual(await agentAt(second).abortRun(runId), { aborted: true }));
    const chunks = await read(agentAt(first).stream('talk', { memory: { thread: 'stop' } }), stop);
    assert.notEqual(textOf(chunks), WORDS);
    assert.ok(chunks.some((chunk) => chunk.type === 'abort'));
  },
  async send() {
    const send = atFirstWord((runId) => agentAt(second).sendMessage({ runId, message: 'in blue' }));
    const chunks = await read(agentAt(first).stream('talk', { memory: { thread: 'send' } }), send);
    assert.equal(textOf(chunks), `${WORDS}Heard: in blue`);
  },
  async answer() {
    const chunks = await read(agentAt(first).stream('pay', { memory: { thread: 'answer' } }));
    const { runId, payload } = chunks.find((chunk) => chunk.type === 'tool-call-approval');
    assert.equal(textOf(await read(agentAt(second).approveToolCall({ runId, toolCallId: payload.toolCallId }))), 'Paid.');
    await assert.rejects(agentAt(first).approveToolCall({ runId, toolCallId: payload.toolCallId }), /404/);
  },
  async agui() {
    const remote = new HttpAgent({ url: `${first}/api/agents/desk/ag-ui`, threadId: 'agui' });
    remote.addMessage({ id: 'u1', role: 'user', content: 'pay' });
    let interrupts;
    await remote.runAgent({}, { onRunFinishedEvent: ({ event }) => { interrupts = event.outcome.interrupts; } });
    remote.url = `${second}/api/agents/desk/ag-ui`;
    await remote.runAgent({ resume: [{ interruptId: interrupts[0].id, status: 'resolved', payload: { approved: true } }] });
    assert.equal(remote.messages.at(-1).content, 'Paid.');
  },
};
await Promise.all(Object.values(scenarios).map((scenario) => scenario()));
process.exit(0);

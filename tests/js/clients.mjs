// The real clients of Mastra, the AI SDK and AG-UI against a running server: node clients.mjs URL SCENARIO AGENT
import assert from 'node:assert/strict';
import { z } from 'zod';

const [baseUrl, scenario, agentId] = process.argv.slice(2);
const memory = agentId === 'shop' ? { thread: 't', resource: 'ada' } : undefined;
const hi = [{ role: 'user', content: 'hi' }];
const clientTools = { pick: { id: 'pick', description: 'Pick', inputSchema: z.object({ hint: z.string() }), execute: async ({ hint }) => `${hint} red` } };
const client = /^(ui|agui)/.test(scenario) ? null : new (await import('@mastra/client-js')).MastraClient({ baseUrl });
const agent = client?.getAgent(agentId);

async function read(response) {
  const chunks = [];
  await (await response).processDataStream({ onChunk: (chunk) => chunks.push(chunk) });
  return chunks;
}
const textOf = (chunks) => chunks.filter((chunk) => chunk.type === 'text-delta').map((chunk) => chunk.payload.text).join('');

async function newChat(messages = []) {
  const ai = await import('ai');
  const state = {
    status: 'ready', messages, snapshot: (value) => structuredClone(value),
    pushMessage(message) { this.messages.push(message); },
    popMessage() { this.messages.pop(); },
    replaceMessage(index, message) { this.messages[index] = message; },
  };
  const transport = new ai.DefaultChatTransport({ api: `${baseUrl}/api/agents/${agentId}/chat`, body: { resourceId: 'ada' } });
  return new (class extends ai.AbstractChat {})({ id: 't', state, transport, onError(error) { throw error; } });
}

async function newAguiAgent() {
  const { HttpAgent } = await import('@ag-ui/client');
  const remote = new HttpAgent({ url: `${baseUrl}/api/agents/${agentId}/ag-ui`, threadId: 't' });
  const events = [];
  const run = (input) => remote.runAgent({ forwardedProps: { resourceId: 'ada', other: 1 }, ...input }, { onEvent: ({ event }) => { events.push(event); } });
  return { remote, events, run };
}

const scenarios = {
  // On the support desk, as a customer.
  async complaints() {
    const own = new client.constructor({ baseUrl: `${baseUrl}/desk`, headers: { cookie: 'user=ada' } });
    for (let number = 0; number < 9; number++) {
      const { runId } = await own.getAgent(agentId).generate(`My teapot broke (${number}).`, { memory: { thread: `t${number}` } });
      const feedback = { feedbackType: 'thumbs', value: number ? 0 : 1, comment: 'Wrong order.', traceId: runId };
      assert.deepEqual(await own.createFeedback({ feedback }), { success: true });
    }
    const listed = await own.listFeedback({ filters: { feedbackType: ['thumbs'] }, pagination: { page: 1, perPage: 5 } });
    assert.deepEqual([listed.feedback.length, listed.pagination.total, listed.feedback[0].feedbackUserId], [4, 9, 'tea:ada']);
  },
  async scores() {
    const { runId } = await agent.generate('hi', { memory });
    const { messages } = await client.getMemoryThread({ threadId: 't', agentId }).listMessages();
    assert.equal(messages.at(-1).content.metadata.traceId, runId);
    const score = { runId, scorerId: 'tone', score: 0.5, reason: 'Curt.', entityId: agentId, output: {}, scorer: {}, entity: {}, source: 'LIVE' };
    await client.saveScore({ score });
    for (const { scores } of [
      await client.listScoresByRunId({ runId }),
      await client.listScoresByScorerId({ scorerId: 'tone' }),
      await client.listScoresByEntityId({ entityType: 'AGENT', entityId: agentId }),
    ]) assert.deepEqual(scores.map((each) => [each.runId, each.score, each.reason]), [[runId, 0.5, 'Curt.']]);
    await assert.rejects(client.saveScore({ score: { ...score, runId: 'nope' } }), /404/);
  },
  async generate() {
    assert.equal(JSON.parse((await agent.details()).tools.weather.inputSchema).json.type, 'object');
    assert.deepEqual(Object.keys(await client.listAgents()), ['shop', 'plain']);
    const result = await agent.generate('hi', { memory, modelSettings: { temperature: 0.5 }, requestContext: { a: 1 } });
    assert.deepEqual([result.text, result.toolCalls[0].payload.args, result.usage.inputTokens], ['It is mild.', { city: 'Oslo' }, 20]);
    const old = await agent.generateLegacy({ messages: 'hi', temperature: 0.5, threadId: memory?.thread, resourceId: memory?.resource });
    assert.deepEqual([old.text, old.toolResults[0].result, old.usage.promptTokens], ['It is mild.', { celsius: 21 }, 20]);
    const schema = z.object({ n: z.number() });
    assert.deepEqual((await agent.generate('hi', { structuredOutput: { schema } })).object, { n: 1 });
    assert.deepEqual((await agent.generateLegacy({ messages: 'hi', output: schema })).object, { n: 1 });
  },
  async streams() {
    const chunks = await read(agent.stream('hi', { memory }));
    assert.deepEqual([...new Set(chunks.map((chunk) => chunk.type))], [
      'start', 'step-start', 'tool-call-input-streaming-start', 'tool-call-delta', 'tool-call-input-streaming-end', 'tool-call',
      'tool-result', 'step-finish', 'text-start', 'text-delta', 'text-end', 'finish',
    ]);
    assert.equal(textOf(chunks), 'It is mild.');
    const seen = [];
    const onPart = (part) => seen.push(part.result ?? part.finishReason ?? part);
    await (await agent.streamLegacy({ messages: 'hi', memory })).processDataStream({ onTextPart: onPart, onToolResultPart: onPart, onFinishMessagePart: onPart });
    assert.deepEqual(seen, [{ celsius: 21 }, 'It ', 'is ', 'mild.', 'stop']);
  },
  async clientTools() {
    assert.equal((await agent.generate(hi, { memory, clientTools })).text, 'Red.');
    assert.equal((await agent.generateLegacy({ messages: hi, memory, clientTools })).text, 'Red.');
    assert.equal(textOf(await read(agent.stream(hi, { memory, clientTools }))), 'Red.');
    let text = '';
    await (await agent.streamLegacy({ messages: hi, memory, clientTools })).processDataStream({ onTextPart: (part) => { text += part; } });
    assert.equal(text, 'Red.');
  },
  async approvals() {
    const { runId, payload } = (await read(agent.stream('hi', { memory }))).find((chunk) => chunk.type === 'tool-call-approval');
    assert.equal(payload.args.amount, 5);
    await assert.rejects(agent.approveToolCall({ runId, toolCallId: 'forged' }), /404/);
    assert.equal(textOf(await read(agent.approveToolCall({ runId, toolCallId: payload.toolCallId }))), 'Done.');
    await assert.rejects(agent.approveToolCallGenerate({ runId, toolCallId: payload.toolCallId }), /404/);
    const paused = await agent.generate('hi', { memory });
    const declined = await agent.declineToolCallGenerate({ runId: paused.runId, toolCallId: paused.suspendPayload.toolCallId, reason: 'No.' });
    assert.match(declined.toolResults[0].payload.result, /denied.*No\./);
  },
  async threads() {
    assert.equal((await client.getMemoryStatus(agentId)).result, true);
    await client.createMemoryThread({ agentId, resourceId: 'ada', threadId: 't', title: 'First', metadata: { a: 1 } });
    await agent.generate('hi', { memory });
    const thread = client.getMemoryThread({ threadId: 't', agentId });
    assert.deepEqual((await thread.update({ title: 'Second', metadata: { b: 2 }, resourceId: 'ada' })).metadata, { a: 1, b: 2 });
    const listed = await client.listMemoryThreads({ agentId, resourceId: 'ada', perPage: 1 });
    assert.deepEqual([listed.total, listed.hasMore, listed.threads[0].title, (await thread.get()).resourceId], [1, false, 'Second', 'ada']);
    const { messages } = await thread.listMessages();
    assert.deepEqual(messages.map((message) => message.content.parts.map((part) => part.type)), [['text'], ['tool-invocation', 'step-start', 'text']]);
    assert.equal((await thread.listMessages({ perPage: 1 })).messages[0].role, 'assistant');
    assert.equal((await client.getWorkingMemory({ agentId, threadId: 't' })).threadExists, true);
    await thread.deleteMessages(messages[1].id);
    assert.equal((await thread.listMessages()).total, 1);
    await thread.delete();
    await assert.rejects(thread.get(), /404/);
  },
  async uiApproval() {
    let chat = await newChat();
    await chat.sendMessage({ text: 'hi' });
    if (memory) {
      const { uiMessages } = await (await fetch(`${baseUrl}/api/memory/threads/t/messages`)).json();
      chat = await newChat(await (await import('ai')).validateUIMessages({ messages: uiMessages }));
    }
    const asked = chat.lastMessage.parts.find((part) => part.state === 'approval-requested');
    await chat.addToolApprovalResponse({ id: asked.approval.id, approved: true });
    const forged = await newChat(structuredClone(chat.messages));
    forged.lastMessage.parts.find((part) => part.approval).input.amount = 500;
    await assert.rejects(forged.sendMessage(), /other arguments/);
    await chat.sendMessage();
    assert.deepEqual(chat.lastMessage.parts.map((part) => part.output ?? part.text).filter(Boolean), ['Hm.', 'refunded', 'Done.']);
    await chat.sendMessage({ text: 'again' });
    await chat.addToolApprovalResponse({ id: chat.lastMessage.parts.find((part) => part.approval).approval.id, approved: false });
    await chat.sendMessage();
    assert.deepEqual([chat.messages.length, chat.lastMessage.parts.find((part) => part.approval).state], [4, 'output-denied']);
  },
  // These two deny a call, and then send the whole transcript again.
  async uiAgain() {
    const chat = await newChat();
    await chat.sendMessage({ text: 'hi' });
    await chat.addToolApprovalResponse({ id: chat.lastMessage.parts.find((part) => part.approval).approval.id, approved: false, reason: 'Too much.' });
    await chat.sendMessage();
    await chat.sendMessage({ text: 'bye' });
    assert.deepEqual(chat.lastMessage.metadata.warnings, []);
  },
  async aguiAgain() {
    const { remote, events, run } = await newAguiAgent();
    remote.addMessage({ id: 'u1', role: 'user', content: 'hi' });
    await run({});
    await run({ resume: [{ interruptId: events.at(-1).outcome.interrupts[0].id, status: 'cancelled' }] });
    remote.addMessage({ id: 'u2', role: 'user', content: 'bye' });
    await run({});
    assert.deepEqual(events.at(-1).result.warnings, []);
  },
  async aguiEdits() {
    const { remote, run } = await newAguiAgent();
    const say = (id, content) => remote.addMessage({ id, role: 'user', content });
    const tools = [{ name: 'pick', description: 'Pick', parameters: { type: 'object', properties: { hint: { type: 'string' } } } }];
    say('u1', 'one');
    await run({});
    say('u2', 'two');
    say('u3', 'three');
    await run({});
    remote.setMessages(remote.messages.slice(0, 2));
    say('u2', 'TWO');
    await run({});
    remote.setMessages(remote.messages.slice(0, 1));
    await run({});
    say('u4', 'pick');
    await run({ tools });
    remote.addMessage({ id: 'r1', role: 'tool', toolCallId: remote.messages.at(-1).toolCalls[0].id, content: 'warm red' });
    say('u5', 'thanks');
    await run({ tools });
  },
  async mastraExtras() {
    const options = {
      activeTools: ['weather'], toolCallConcurrency: 2, requireToolApproval: false, includeRawChunks: false, maxProcessorRetries: 2,
      modelSettings: { reasoning: 'low' }, memory: { thread: { id: 't', resourceId: 'ada' }, options: { generateTitle: false } },
    };
    assert.match((await agent.generate('hi', options)).warnings[0].message, /reasoning was ignored/);
    assert.equal((await client.getMemoryConfig({ agentId })).config.workingMemory.enabled, true);
    await client.updateWorkingMemory({ agentId, threadId: 't', workingMemory: '2*3*4' });
    assert.equal((await client.getWorkingMemory({ agentId, threadId: 't' })).workingMemory, '2*3*4');
    const content = { format: 2, parts: [{ type: 'text', text: 'saved' }] };
    await client.saveMessageToMemory({ agentId, messages: [{ id: 'm', role: 'user', threadId: 't', resourceId: 'ada', createdAt: new Date(), content }] });
    await assert.rejects(client.searchMemory({ agentId, resourceId: 'ada', searchQuery: 'saved' }), /semantic_recall/);
    await client.getMemoryThread({ threadId: 't', agentId }).clone({ newThreadId: 'copy', options: { messageLimit: 2 } });
    const { messages } = await client.getMemoryThread({ threadId: 'copy', agentId }).listMessages();
    assert.deepEqual(messages.map((message) => message.content.content), ['It is mild.', 'saved']);

    const { runId } = await agent.generate('hi', { memory });
    const { runs } = await agent.listSuspendedRuns({ resourceId: 'ada', fromDate: new Date(0) });
    assert.deepEqual(runs.map((run) => [run.runId, run.threadId, run.toolCalls[0].toolName]), [[runId, 't', 'refund']]);
    assert.equal(textOf(await read(agent.resumeStream({ approved: true }, { runId }))), 'Done.');
    assert.deepEqual(await agent.abortRun(runId), { aborted: false });
  },

  // Each team scenario has a tool, a client tool, a sub-agent whose call is approved with edited arguments, and a handoff.
  async mastraTeam() {
    const first = await read(agent.stream(hi, { memory, clientTools }));
    const outputs = first.filter((chunk) => chunk.type === 'tool-output').map((chunk) => chunk.payload.output);
    assert.deepEqual(outputs[0], { found: 1 });
    assert.equal(outputs.find((output) => output.type === 'tool-call').payload.toolName, 'refund');
    assert.equal(first.find((chunk) => chunk.type === 'source').payload.url, 'https://example.com/terms');
    const { runId, payload } = first.find((chunk) => chunk.type === 'tool-call-approval');
    const rest = await read(agent.approveToolCall({ runId, toolCallId: payload.toolCallId, args: { ...payload.args, amount: 3 } }));
    assert.equal(rest.find((chunk) => chunk.type === 'handoff').payload.agentName, 'billing');
    assert.deepEqual([textOf(rest), rest.at(-1).payload.metadata.agentName], ['All done.', 'billing']);
  },
  async uiTeam() {
    const chat = await newChat();
    const part = (type) => chat.lastMessage.parts.findLast((each) => each.type === type);
    const tools = { pick: { description: 'Pick', parameters: { type: 'object', properties: { hint: { type: 'string' } } } } };
    const extras = { body: { tools, system: 'Be kind.', metadata: {} } };
    await chat.resumeStream();
    await chat.sendMessage({ text: 'hi' }, extras);
    assert.deepEqual([part('data-progress').data.data, part('source-url').url], [{ found: 1 }, 'https://example.com/terms']);
    if (!memory) assert.ok(part('reasoning').providerMetadata.anthropic);
    await chat.addToolOutput({ tool: 'pick', toolCallId: part('tool-pick').toolCallId, output: 'warm red' });
    await chat.sendMessage(undefined, extras);
    const asked = part('tool-refund');
    assert.match(asked.approval.descriptor.argsText, /9007199254740993/);
    await chat.addToolApprovalResponse({ id: asked.approval.id, approved: true });
    part('tool-refund').approval.args = { ...asked.input, amount: 3 };
    await chat.sendMessage(undefined, extras);
    assert.deepEqual([part('tool-refund').output, part('tool-agent-clerk').output], ['refunded', 'Refunded.']);
    assert.deepEqual([part('data-agent').data.agentName, part('data-handoff').data.agentName], ['clerk', 'billing']);
    assert.deepEqual([part('text').text, chat.lastMessage.metadata.agentName, chat.messages.length], ['All done.', 'billing', 2]);
    await (await import('ai')).validateUIMessages({ messages: chat.messages });
    await chat.sendMessage({ text: 'thanks' });
    assert.equal(part('text').text, 'Welcome.');
  },
  async aguiTeam() {
    const { remote, events, run } = await newAguiAgent();
    const tools = [{ name: 'pick', description: 'Pick', parameters: { type: 'object', properties: { hint: { type: 'string' } } } }];
    remote.addMessage({ id: 'u1', role: 'user', content: 'hi' });
    await run({ tools, context: [{ description: 'Page', value: 'Orders' }] });
    const pick = remote.messages.flatMap((message) => message.toolCalls ?? []).find((call) => call.function.name === 'pick');
    assert.deepEqual(JSON.parse(pick.function.arguments), { hint: 'warm' });
    remote.addMessage({ id: 'r1', role: 'tool', toolCallId: pick.id, content: 'warm red' });
    await run({ tools });
    const [asked] = events.at(-1).outcome.interrupts;
    const payload = { approved: true, args: { ...asked.metadata.args, amount: 3 } };
    await run({ tools, resume: [{ interruptId: asked.id, status: 'resolved', payload }] });
    assert.deepEqual([remote.messages.at(-1).content, events.at(-1).result.agentName], ['All done.', 'billing']);
    assert.equal(events.find((event) => event.type === 'SUBAGENT_STARTED').name, 'clerk');
    assert.equal(remote.messages.find((message) => message.content === 'Refunded.' && message.role === 'assistant').subagentRunId, 'c3');
    assert.deepEqual(events.filter((event) => event.type === 'CUSTOM').map((event) => event.name), ['tool-progress', 'source', 'handoff']);
    remote.addMessage({ id: 'u2', role: 'user', content: [{ type: 'text', text: 'thanks' }] });
    await run({});
    assert.equal(remote.messages.at(-1).content, 'Welcome.');
  },
};
await scenarios[scenario]();
process.exit(0);

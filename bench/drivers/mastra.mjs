// Mastra's driver and worker in one: the same line protocol as worker.py.
// Evaluated from its environment's folder, so that imports resolve there. Argument: generate | legacy.
import { readFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { isDeepStrictEqual } from 'node:util';
import { Agent } from '@mastra/core/agent';
import { createTool } from '@mastra/core/tools';
import { z } from 'zod';

const legacy = process.argv.at(-1) === 'legacy';
const { createOpenAI } = await import(legacy ? '@ai-sdk/openai' : 'openai-v2');
console.log = console.info = console.error;

const cpuSeconds = () => {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1e6;
};

const tool = (id, description, shape, execute) => [id, createTool({ id, description, inputSchema: z.object(shape), execute })];
const makeTools = () => Object.fromEntries([
  tool('add', 'Add two integers.', { a: z.int(), b: z.int() }, async ({ a, b }) => String(a + b)),
  tool('get_weather', 'Get the weather in a city.', { city: z.string(), unit: z.string() }, async ({ city, unit }) => `21${unit} in ${city}`),
  tool('search', 'Search the documents.', { query: z.string(), limit: z.int() }, async () => 'nothing'),
  tool('send_email', 'Send an email.', { to: z.string(), subject: z.string(), body: z.string() }, async () => 'sent'),
  tool('get_time', 'Get the time in a time zone.', { zone: z.string() }, async () => 'noon'),
]);
const makeSchema = () => z.object({
  name: z.string(), age: z.int(), email: z.string(), active: z.boolean(), score: z.number(),
  tags: z.array(z.string()), role: z.enum(['admin', 'user']), nickname: z.string().nullable(),
  address: z.object({ street: z.string(), city: z.string(), zip: z.string() }),
  orders: z.array(z.object({ sku: z.string(), quantity: z.int(), price: z.number() })),
});

function build({ spec, url }) {
  const agent = new Agent({
    id: 'bench', name: 'bench', instructions: 'You are a helpful assistant.',
    model: createOpenAI({ baseURL: url, apiKey: 'mock' }).chat('gpt-4o-mini'),
    tools: spec.tools ? makeTools() : {},
  });
  const schema = spec.structured && makeSchema();
  const options = schema ? (legacy ? { output: schema } : { structuredOutput: { schema } }) : { maxSteps: 60 };
  const run = async () => {
    const messages = [...(spec.history ?? []), { role: 'user', content: spec.prompt }];
    if (spec.stream) {
      const deltas = [];
      const { textStream } = await agent[legacy ? 'streamLegacy' : 'stream'](messages);
      for await (const delta of textStream) if (delta) deltas.push(delta);
      return deltas;
    }
    const result = await agent[legacy ? 'generateLegacy' : 'generate'](messages, { ...options });
    return schema ? result.object : result.text;
  };
  return async () => {
    const result = await run();
    if (!isDeepStrictEqual(result, spec.expect)) throw new Error(`wrong result: ${JSON.stringify(result)}`);
  };
}

async function measure(runChecked, command) {
  let runs = 0;
  const wall = performance.now(), cpu = cpuSeconds();
  for (; runs === 0 || performance.now() - wall < command.seconds * 1000; runs++) {
    await Promise.all(Array.from({ length: command.parallel }, runChecked));
  }
  const cpuEnd = cpuSeconds(), wallEnd = performance.now();
  return {
    cpu_ms: ((cpuEnd - cpu) * 1000) / runs,
    wall_ms: (wallEnd - wall) / runs,
    process_cpu_ms: cpuEnd * 1000,
    rss_mb: readFileSync('/proc/self/status', 'utf8').match(/VmHWM:\s*(\d+)/)[1] / 1024,
    runs,
  };
}

const drivers = {};
for await (const line of createInterface({ input: process.stdin })) {
  const command = JSON.parse(line);
  let reply;
  try {
    reply = await measure((drivers[command.name] ??= build(command)), command);
  } catch (error) {
    reply = { error: String(error).slice(0, 400) };
  }
  process.stdout.write(JSON.stringify(reply) + '\n');
}
process.exit(0);

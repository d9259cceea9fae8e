// Drives a served workflow with Mastra's own client: node workflows.mjs URL
import assert from "node:assert/strict";
import { MastraClient } from "@mastra/client-js";

const client = new MastraClient({ baseUrl: process.argv[2], retries: 0 });
const workflow = client.getWorkflow("approval");

async function records(stream) {
  const all = [];
  for await (const record of await stream) all.push(record);
  return all;
}

assert.ok("approval" in (await client.listWorkflows()));
assert.deepEqual((await workflow.getSchema()).inputSchema.required, ["n"]);

const waited = await workflow.createRun({ resourceId: "ada" });
const paused = await waited.startAsync({ inputData: { n: 1 } });
assert.deepEqual([paused.status, paused.suspended], ["suspended", [["ask"]]]);
await assert.rejects(waited.resumeAsync({ step: "ask", resumeData: { extra: "x" } }), /Invalid resume data/);
assert.deepEqual((await waited.resumeAsync({ step: ["ask"], resumeData: { extra: 10 } })).result, { n: 12 });

const streamed = await workflow.createRun({ runId: "a/b ü?" });
const first = await records(streamed.stream({ inputData: { n: 2 } }));
assert.equal(first.at(-1).payload.workflowStatus, "suspended");
const second = await records(streamed.resumeStream({ resumeData: { extra: 1 } }));
assert.deepEqual(second.at(-1).payload.finalWorkflowResult, { n: 4 });
assert.deepEqual((await records(streamed.observe({ offset: 1 }))).map((each) => each.type), second.slice(1).map((each) => each.type));
assert.equal((await workflow.runById(streamed.runId)).status, "success");

const failed = await (await workflow.createRun()).startAsync({ inputData: { n: -1 } });
assert.ok(failed.error instanceof Error);
assert.equal(failed.error.message, "negative");

const slow = await workflow.createRun();
const seen = [];
for await (const record of await slow.stream({ inputData: { n: 1000 } })) {
  seen.push(record.type);
  if (record.type === "workflow-step-output") await slow.cancel();
}
assert.deepEqual(seen.slice(-2), ["workflow-canceled", "workflow-finish"]);
assert.equal((await workflow.runById(slow.runId)).status, "canceled");

assert.equal((await workflow.runs({ page: 0, perPage: 2 })).total, 4);
assert.deepEqual((await workflow.runs({ resourceId: "ada" })).runs.map((each) => each.runId), [waited.runId]);
await workflow.deleteRunById(slow.runId);
await assert.rejects(workflow.runById(slow.runId), /not found/);

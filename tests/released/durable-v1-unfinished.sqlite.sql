BEGIN TRANSACTION;
CREATE TABLE application_versions (
    version_id TEXT NOT NULL PRIMARY KEY,
    version_name TEXT NOT NULL UNIQUE,
    version_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    created_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
, "application_name" TEXT DEFAULT NULL);
INSERT INTO "application_versions" VALUES('68a71d9b-d2b7-41e8-8465-51b10f13af5a','legato-1',1798283427000,1798283427000,'legato');
CREATE TABLE dbos_migrations (version INTEGER NOT NULL PRIMARY KEY);
INSERT INTO "dbos_migrations" VALUES(142);
CREATE TABLE "durable_object_state" (
    "application_name" TEXT NOT NULL,
    "object_name" TEXT NOT NULL,
    "object_id" TEXT NOT NULL,
    "key" TEXT NOT NULL,
    "value" TEXT NOT NULL,
    "serialization" TEXT,
    "updated_at" INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    PRIMARY KEY ("application_name", "object_name", "object_id", "key")
);
CREATE TABLE "external_objects" (
    "object_key" TEXT NOT NULL,
    "store_id" TEXT NOT NULL,
    "workflow_uuid" TEXT NOT NULL,
    "created_at" INTEGER NOT NULL,
    PRIMARY KEY ("store_id", "object_key")
);
CREATE TABLE notifications (
    message_uuid TEXT NOT NULL DEFAULT (hex(randomblob(16))) PRIMARY KEY,
    destination_uuid TEXT NOT NULL,
    topic TEXT,
    message TEXT NOT NULL,
    created_at_epoch_ms INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000), "serialization" TEXT DEFAULT NULL, "consumed" BOOLEAN NOT NULL DEFAULT FALSE, consumed_by_function_id INTEGER,
    FOREIGN KEY (destination_uuid) REFERENCES workflow_status(workflow_uuid) 
        ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE TABLE "operation_outputs" (
    workflow_uuid TEXT NOT NULL,
    function_id INTEGER NOT NULL,
    function_name TEXT NOT NULL DEFAULT '',
    output TEXT,
    error TEXT,
    child_workflow_id TEXT,
    started_at_epoch_ms INTEGER,
    completed_at_epoch_ms INTEGER,
    serialization TEXT,
    application_name TEXT DEFAULT NULL,
    retention_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    PRIMARY KEY (workflow_uuid, function_id)
);
INSERT INTO "operation_outputs" VALUES('0:in-a-tool',1,'memory:''load''','{"version":1,"value":{"value":{"system":[],"history":[],"new":[{"role":"user","parts":[{"type":"text","text":"Buy."}],"id":"5dbc1188305a63f10fa617ef"}],"pauses":[],"turn":null,"warnings":[]}}}',NULL,NULL,1798283427672,1798283427761,'legato_json','legato',1798283427000);
INSERT INTO "operation_outputs" VALUES('0:in-a-tool',2,'reply:''reply''','{"version":1,"value":{"value":{"message":{"role":"assistant","parts":[{"type":"tool-call","tool_call_id":"c1","tool_name":"charge","args":{"item":"a"}},{"type":"tool-call","tool_call_id":"c2","tool_name":"charge","args":{"item":"slow"}}],"id":"50d1e840fc7ec60e55bd95cc"},"finish_reason":"stop","usage":{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{}},"model":"openai-chat/gpt-4o-mini","warnings":[],"raw_finish_reason":"tool_calls","schema_needs_own_step":false,"request":null,"attempts":1},"charges":[["openai-chat/gpt-4o-mini",{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{}}]]}}',NULL,NULL,1798283427856,1798283430147,'legato_json','legato',1798283430000);
INSERT INTO "operation_outputs" VALUES('0:in-a-tool',3,'tool:''charge''','{"version":1,"value":{"value":{"result":{"type":"tool-result","tool_call_id":"c1","tool_name":"charge","output":"a ok"}}}}',NULL,NULL,1798283430180,1798283430193,'legato_json','legato',1798283430000);
INSERT INTO "operation_outputs" VALUES('0:between-steps',1,'memory:''load''','{"version":1,"value":{"value":{"system":[],"history":[],"new":[{"role":"user","parts":[{"type":"text","text":"Buy."}],"id":"7b425c520ad2b81bf16906c9"}],"pauses":[],"turn":null,"warnings":[]}}}',NULL,NULL,1798283440138,1798283440168,'legato_json','legato',1798283440000);
INSERT INTO "operation_outputs" VALUES('0:between-steps',2,'reply:''reply''','{"version":1,"value":{"value":{"message":{"role":"assistant","parts":[{"type":"tool-call","tool_call_id":"c1","tool_name":"charge","args":{"item":"b"}}],"id":"3d93d08e313d66d1bff7565b"},"finish_reason":"stop","usage":{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{}},"model":"openai-chat/gpt-4o-mini","warnings":[],"raw_finish_reason":"tool_calls","schema_needs_own_step":false,"request":null,"attempts":1},"charges":[["openai-chat/gpt-4o-mini",{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{}}]]}}',NULL,NULL,1798283440227,1798283442501,'legato_json','legato',1798283442000);
INSERT INTO "operation_outputs" VALUES('0:between-steps',3,'tool:''charge''','{"version":1,"value":{"value":{"result":{"type":"tool-result","tool_call_id":"c1","tool_name":"charge","output":"b ok"}}}}',NULL,NULL,1798283442516,1798283442526,'legato_json','legato',1798283442000);
INSERT INTO "operation_outputs" VALUES('0:between-steps',4,'memory:''save''','{"version":1,"value":{"value":1}}',NULL,NULL,1798283442557,1798283442624,'legato_json','legato',1798283442000);
INSERT INTO "operation_outputs" VALUES('0:in-turn',1,'reply:''reply''','{"version":1,"value":{"value":{"message":{"role":"assistant","parts":[{"type":"tool-call","tool_call_id":"c1","tool_name":"charge","args":{"item":"d"}},{"type":"tool-call","tool_call_id":"c2","tool_name":"charge","args":{"item":"e"}},{"type":"tool-call","tool_call_id":"c3","tool_name":"charge","args":{"item":"f"}}],"id":"4fe2ff8feb6a66d812fe941b"},"finish_reason":"stop","usage":{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{}},"model":"openai-chat/gpt-4o-mini","warnings":[],"raw_finish_reason":"tool_calls","schema_needs_own_step":false,"request":null,"attempts":1},"charges":[["openai-chat/gpt-4o-mini",{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{}}]]}}',NULL,NULL,1798283451082,1798283452684,'legato_json','legato',1798283452000);
INSERT INTO "operation_outputs" VALUES('0:in-turn',2,'tool:''charge''','{"version":1,"value":{"value":{"result":{"type":"tool-result","tool_call_id":"c1","tool_name":"charge","output":"d ok"}}}}',NULL,NULL,1798283452764,1798283452788,'legato_json','legato',1798283452000);
INSERT INTO "operation_outputs" VALUES('0:paused',1,'reply:''reply''','{"version":1,"value":{"value":{"message":{"role":"assistant","parts":[{"type":"tool-call","tool_call_id":"c1","tool_name":"charge","args":{"item":"g"}},{"type":"tool-call","tool_call_id":"c2","tool_name":"refund","args":{"item":"h"}}],"id":"a821aa3d68c0ae606c4aab56"},"finish_reason":"stop","usage":{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{}},"model":"openai-chat/gpt-4o-mini","warnings":[],"raw_finish_reason":"tool_calls","schema_needs_own_step":false,"request":null,"attempts":1},"charges":[["openai-chat/gpt-4o-mini",{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{}}]]}}',NULL,NULL,1798283459032,1798283460609,'legato_json','legato',1798283460000);
INSERT INTO "operation_outputs" VALUES('0:paused',2,'tool:''charge''','{"version":1,"value":{"value":{"result":{"type":"tool-result","tool_call_id":"c1","tool_name":"charge","output":"g ok"}}}}',NULL,NULL,1798283460649,1798283460664,'legato_json','legato',1798283460000);
INSERT INTO "operation_outputs" VALUES('0:paused',3,'tool:''refund''','{"version":1,"value":{"value":{"pause":{"call":{"type":"tool-call","tool_call_id":"c2","tool_name":"refund","args":{"item":"h"}},"needs_approval":true,"run_id":"paused"}}}}',NULL,NULL,1798283460658,1798283460673,'legato_json','legato',1798283460000);
INSERT INTO "operation_outputs" VALUES('0:paused-thread',1,'memory:''load''','{"version":1,"value":{"value":{"system":[],"history":[],"new":[{"role":"user","parts":[{"type":"text","text":"Refund."}],"id":"960ab8250088743cc4a71874"}],"pauses":[],"turn":null,"warnings":[]}}}',NULL,NULL,1798283460828,1798283460850,'legato_json','legato',1798283460000);
INSERT INTO "operation_outputs" VALUES('0:paused-thread',2,'reply:''reply''','{"version":1,"value":{"value":{"message":{"role":"assistant","parts":[{"type":"tool-call","tool_call_id":"c1","tool_name":"charge","args":{"item":"g"}},{"type":"tool-call","tool_call_id":"c2","tool_name":"refund","args":{"item":"h"}}],"id":"4be84588c7c4a4ba8823b325"},"finish_reason":"stop","usage":{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{}},"model":"openai-chat/gpt-4o-mini","warnings":[],"raw_finish_reason":"tool_calls","schema_needs_own_step":false,"request":null,"attempts":1},"charges":[["openai-chat/gpt-4o-mini",{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{}}]]}}',NULL,NULL,1798283460870,1798283460966,'legato_json','legato',1798283460000);
INSERT INTO "operation_outputs" VALUES('0:paused-thread',3,'tool:''charge''','{"version":1,"value":{"value":{"result":{"type":"tool-result","tool_call_id":"c1","tool_name":"charge","output":"g ok"}}}}',NULL,NULL,1798283461023,1798283461037,'legato_json','legato',1798283461000);
INSERT INTO "operation_outputs" VALUES('0:paused-thread',4,'tool:''refund''','{"version":1,"value":{"value":{"pause":{"call":{"type":"tool-call","tool_call_id":"c2","tool_name":"refund","args":{"item":"h"}},"needs_approval":true,"run_id":"paused-thread"}}}}',NULL,NULL,1798283461023,1798283461044,'legato_json','legato',1798283461000);
INSERT INTO "operation_outputs" VALUES('0:paused-thread',5,'memory:''save''','{"version":1,"value":{"value":1}}',NULL,NULL,1798283461116,1798283461154,'legato_json','legato',1798283461000);
INSERT INTO "operation_outputs" VALUES('0:paused-thread',6,'memory:''finish''','{"version":1,"value":{}}',NULL,NULL,1798283461218,1798283461240,'legato_json','legato',1798283461000);
INSERT INTO "operation_outputs" VALUES('0:in-an-approved-tool',1,'memory:''load''','{"version":1,"value":{"value":{"system":[],"history":[],"new":[{"role":"user","parts":[{"type":"text","text":"Refund."}],"id":"a1715845ce9f39e59040414b"}],"pauses":[],"turn":null,"warnings":[]}}}',NULL,NULL,1798283461523,1798283461552,'legato_json','legato',1798283461000);
INSERT INTO "operation_outputs" VALUES('0:in-an-approved-tool',2,'reply:''reply''','{"version":1,"value":{"value":{"message":{"role":"assistant","parts":[{"type":"tool-call","tool_call_id":"c1","tool_name":"charge","args":{"item":"g"}},{"type":"tool-call","tool_call_id":"c2","tool_name":"refund","args":{"item":"h"}}],"id":"5fa456f412faea808b92ca4b"},"finish_reason":"stop","usage":{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{}},"model":"openai-chat/gpt-4o-mini","warnings":[],"raw_finish_reason":"tool_calls","schema_needs_own_step":false,"request":null,"attempts":1},"charges":[["openai-chat/gpt-4o-mini",{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{}}]]}}',NULL,NULL,1798283461604,1798283461706,'legato_json','legato',1798283461000);
INSERT INTO "operation_outputs" VALUES('0:in-an-approved-tool',3,'tool:''charge''','{"version":1,"value":{"value":{"result":{"type":"tool-result","tool_call_id":"c1","tool_name":"charge","output":"g ok"}}}}',NULL,NULL,1798283461769,1798283461830,'legato_json','legato',1798283461000);
INSERT INTO "operation_outputs" VALUES('0:in-an-approved-tool',4,'tool:''refund''','{"version":1,"value":{"value":{"pause":{"call":{"type":"tool-call","tool_call_id":"c2","tool_name":"refund","args":{"item":"h"}},"needs_approval":true,"run_id":"in-an-approved-tool"}}}}',NULL,NULL,1798283461784,1798283461872,'legato_json','legato',1798283461000);
INSERT INTO "operation_outputs" VALUES('0:in-an-approved-tool',5,'memory:''save''','{"version":1,"value":{"value":1}}',NULL,NULL,1798283461919,1798283462014,'legato_json','legato',1798283462000);
INSERT INTO "operation_outputs" VALUES('0:in-an-approved-tool',6,'memory:''finish''','{"version":1,"value":{}}',NULL,NULL,1798283462053,1798283462064,'legato_json','legato',1798283462000);
INSERT INTO "operation_outputs" VALUES('1:in-an-approved-tool',1,'input:''decisions''','{"version":1,"value":{}}',NULL,NULL,1798283471417,1798283471448,'legato_json','legato',1798283471000);
INSERT INTO "operation_outputs" VALUES('1:in-an-approved-tool',2,'memory:''load''','{"version":1,"value":{"value":{"system":[],"history":[{"role":"user","parts":[{"type":"text","text":"Refund."}],"id":"a1715845ce9f39e59040414b","created_at":"2026-12-26T11:11:01.960745Z"},{"role":"assistant","parts":[{"type":"tool-call","tool_call_id":"c1","tool_name":"charge","args":{"item":"g"}},{"type":"tool-call","tool_call_id":"c2","tool_name":"refund","args":{"item":"h"}}],"id":"5fa456f412faea808b92ca4b","created_at":"2026-12-26T11:11:01.960745Z"},{"role":"tool","parts":[{"type":"tool-result","tool_call_id":"c1","tool_name":"charge","output":"g ok"}],"id":"5fa456f412faea808b92ca4b-results","created_at":"2026-12-26T11:11:01.960745Z"}],"new":[],"pauses":[{"call":{"type":"tool-call","tool_call_id":"c2","tool_name":"refund","args":{"item":"h"}},"needs_approval":true,"run_id":"in-an-approved-tool"}],"turn":1,"warnings":[]}}}',NULL,NULL,1798283471520,1798283471595,'legato_json','legato',1798283471000);
INSERT INTO "operation_outputs" VALUES('0:failed',1,'reply:''reply''','{"version":1,"value":{"value":{"message":{"role":"assistant","parts":[{"type":"tool-call","tool_call_id":"c1","tool_name":"charge","args":{"item":"i"}}],"id":"5f09135363e1f4bef1ac9d50"},"finish_reason":"stop","usage":{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{}},"model":"openai-chat/gpt-4o-mini","warnings":[],"raw_finish_reason":"tool_calls","schema_needs_own_step":false,"request":null,"attempts":1},"charges":[["openai-chat/gpt-4o-mini",{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{}}]]}}',NULL,NULL,1798283477534,1798283478563,'legato_json','legato',1798283478000);
INSERT INTO "operation_outputs" VALUES('0:failed',2,'tool:''charge''','{"version":1,"value":{"value":{"result":{"type":"tool-result","tool_call_id":"c1","tool_name":"charge","output":"i ok"}}}}',NULL,NULL,1798283478648,1798283478650,'legato_json','legato',1798283478000);
CREATE TABLE queues (
    queue_id TEXT PRIMARY KEY DEFAULT (hex(randomblob(16))),
    name TEXT NOT NULL UNIQUE,
    concurrency INTEGER,
    worker_concurrency INTEGER,
    rate_limit_max INTEGER,
    rate_limit_period_sec REAL,
    priority_enabled BOOLEAN NOT NULL DEFAULT FALSE,
    partition_queue BOOLEAN NOT NULL DEFAULT FALSE,
    polling_interval_sec REAL NOT NULL DEFAULT 1.0,
    created_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    updated_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
, "application_name" TEXT DEFAULT NULL, "partition_concurrency" INTEGER DEFAULT NULL, "partition_worker_concurrency" INTEGER DEFAULT NULL, "partition_rate_limit_max" INTEGER DEFAULT NULL, "partition_rate_limit_period_sec" REAL DEFAULT NULL);
CREATE TABLE streams (
    workflow_uuid TEXT NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL,
    "offset" INTEGER NOT NULL, function_id INTEGER NOT NULL DEFAULT 0, "serialization" TEXT DEFAULT NULL,
    PRIMARY KEY (workflow_uuid, key, "offset"),
    FOREIGN KEY (workflow_uuid) REFERENCES workflow_status(workflow_uuid) 
        ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE TABLE workflow_events (
    workflow_uuid TEXT NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL, "serialization" TEXT DEFAULT NULL,
    PRIMARY KEY (workflow_uuid, key),
    FOREIGN KEY (workflow_uuid) REFERENCES workflow_status(workflow_uuid) 
        ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE TABLE workflow_events_history (
    workflow_uuid TEXT NOT NULL,
    function_id INTEGER NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL, "serialization" TEXT DEFAULT NULL,
    PRIMARY KEY (workflow_uuid, function_id, key),
    FOREIGN KEY (workflow_uuid) REFERENCES workflow_status(workflow_uuid)
        ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE TABLE workflow_input (
    workflow_uuid TEXT NOT NULL PRIMARY KEY,
    inputs TEXT,
    retention_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
);
INSERT INTO "workflow_input" VALUES('0:in-a-tool','{"version":1,"value":{"args":[{"agent":"shop","run_id":"in-a-tool","key":"c51b29704d0e059fa9552805","fingerprint":"704acef1fce219dab708f5c57af0b471b76d047dbdbe7e287373e0e77ec67d64","is_legacy":false,"options":{"memory":{"dict":{"thread":"t1","resource":"u"}}},"messages":[{"role":"user","parts":[{"type":"text","text":"Buy."}],"id":"5dbc1188305a63f10fa617ef"}],"context":[],"admission":{}}],"kwargs":{}}}',1798283427000);
INSERT INTO "workflow_input" VALUES('0:between-steps','{"version":1,"value":{"args":[{"agent":"shop","run_id":"between-steps","key":"651a4f29d40099294e27e1ab","fingerprint":"a281b155c2a21d3f8b83cb49666b212ad1cc4c5c725289d5cdf5c39bcba9d97d","is_legacy":false,"options":{"memory":{"dict":{"thread":"t2","resource":"u"}},"save_per_step":true},"messages":[{"role":"user","parts":[{"type":"text","text":"Buy."}],"id":"7b425c520ad2b81bf16906c9"}],"context":[],"admission":{}}],"kwargs":{}}}',1798283440000);
INSERT INTO "workflow_input" VALUES('0:in-turn','{"version":1,"value":{"args":[{"agent":"shop","run_id":"in-turn","key":"4d01faa8f03630a7835a253f","fingerprint":"0f5a074ec8d3b797b3bf134dfcc34dc753c13eb8405d9b158b6a4ef062b06174","is_legacy":false,"options":{"tool_concurrency":1},"messages":[{"role":"user","parts":[{"type":"text","text":"Buy."}],"id":"5e5712cdac67484039386ef3"}],"context":[],"admission":{}}],"kwargs":{}}}',1798283450000);
INSERT INTO "workflow_input" VALUES('0:paused','{"version":1,"value":{"args":[{"agent":"shop","run_id":"paused","key":"359da21234b6e5028f80aca2","fingerprint":"dd1a0176d27ec0787f0109951d4c401e57297f133357481361a7d8b09e0aa23b","is_legacy":false,"options":{},"messages":[{"role":"user","parts":[{"type":"text","text":"Refund."}],"id":"73fabef5856cac3848c0f94e"}],"context":[],"admission":{}}],"kwargs":{}}}',1798283459000);
INSERT INTO "workflow_input" VALUES('0:paused-thread','{"version":1,"value":{"args":[{"agent":"shop","run_id":"paused-thread","key":"5baeba6a7069aaa9857742e5","fingerprint":"3283a84810ff464b688bfef86b5d05c852080a94877a3e24f5c5d954362aa55d","is_legacy":false,"options":{"memory":{"dict":{"thread":"t3","resource":"u"}}},"messages":[{"role":"user","parts":[{"type":"text","text":"Refund."}],"id":"960ab8250088743cc4a71874"}],"context":[],"admission":{}}],"kwargs":{}}}',1798283460000);
INSERT INTO "workflow_input" VALUES('0:in-an-approved-tool','{"version":1,"value":{"args":[{"agent":"shop","run_id":"in-an-approved-tool","key":"acc6e9ae8d789a9e0e70870f","fingerprint":"b4a0429d07d4a535661c5ecba9d56b7a04b6946a3f1e5816ba772e75934c287a","is_legacy":false,"options":{"memory":{"dict":{"thread":"t4","resource":"u"}}},"messages":[{"role":"user","parts":[{"type":"text","text":"Refund."}],"id":"a1715845ce9f39e59040414b"}],"context":[],"admission":{}}],"kwargs":{}}}',1798283461000);
INSERT INTO "workflow_input" VALUES('0:queued','{"version":1,"value":{"args":[{"agent":"shop","run_id":"queued","key":"3fcb122dedf1c22377e00a2b","fingerprint":"748a2255f9c93b6b61fbf129d60ba7457b49e5c1007c783da0551dcb87a676de","is_legacy":false,"options":{},"messages":[{"role":"user","parts":[{"type":"text","text":"Refund."}],"id":"affd0c3306d83895cebdcc3a"}],"context":[],"admission":{}}],"kwargs":{}}}',1798283462000);
INSERT INTO "workflow_input" VALUES('1:in-an-approved-tool','{"version":1,"value":{"args":[{"agent":"shop","run_id":"in-an-approved-tool","key":"bc316187a74c7ac0a504e49e","fingerprint":"5bd8bf311052534150b07f81070cf5f9c5d43b3682c69a32a3170bac155fbf7b","is_legacy":false,"options":{"memory":{"dict":{"thread":"t4","resource":"u"}}},"messages":[],"context":[],"admission":{},"decisions":{"c2":true}}],"kwargs":{}}}',1798283471000);
INSERT INTO "workflow_input" VALUES('0:failed','{"version":1,"value":{"args":[{"agent":"shop","run_id":"failed","key":"65c382213aadb001496f20ca","fingerprint":"32fffc3f15a9a7353b49ccd61a83059fc345b2d2f123b043376310909d1bfd8f","is_legacy":false,"options":{},"messages":[{"role":"user","parts":[{"type":"text","text":"Buy."}],"id":"75035b95e2b2dfdeb7e2027f"}],"context":[],"admission":{}}],"kwargs":{}}}',1798283477000);
CREATE TABLE workflow_output (
    workflow_uuid TEXT NOT NULL PRIMARY KEY,
    output TEXT,
    error TEXT,
    retention_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
);
INSERT INTO "workflow_output" VALUES('0:paused','{"version":1,"value":{"text":"","finish_reason":"tool-calls","steps":[{"number":1,"message":{"role":"assistant","parts":[{"type":"tool-call","tool_call_id":"c1","tool_name":"charge","args":{"item":"g"}},{"type":"tool-call","tool_call_id":"c2","tool_name":"refund","args":{"item":"h"}}],"id":"a821aa3d68c0ae606c4aab56"},"tool_results":[{"type":"tool-result","tool_call_id":"c1","tool_name":"charge","output":"g ok"}],"finish_reason":"tool-calls","usage":{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{}},"model":"openai-chat/gpt-4o-mini","attempts":1,"warnings":[],"raw_finish_reason":"tool_calls"}],"messages":[{"role":"assistant","parts":[{"type":"tool-call","tool_call_id":"c1","tool_name":"charge","args":{"item":"g"}},{"type":"tool-call","tool_call_id":"c2","tool_name":"refund","args":{"item":"h"}}],"id":"a821aa3d68c0ae606c4aab56"},{"role":"tool","parts":[{"type":"tool-result","tool_call_id":"c1","tool_name":"charge","output":"g ok"}],"id":"a821aa3d68c0ae606c4aab56-results"}],"pending_tool_calls":[{"tool_call_id":"c2","tool_name":"refund","args":{"item":"h"},"needs_approval":true}],"usage":{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{"openai-chat/gpt-4o-mini":{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{}}}},"warnings":[],"tripwire":null,"used_fallback_value":false,"run_id":"paused","state":"{\"version\":1,\"messages\":[{\"role\":\"user\",\"parts\":[{\"type\":\"text\",\"text\":\"Refund.\"}],\"id\":\"73fabef5856cac3848c0f94e\"},{\"role\":\"assistant\",\"parts\":[{\"type\":\"tool-call\",\"tool_call_id\":\"c1\",\"tool_name\":\"charge\",\"args\":{\"item\":\"g\"}},{\"type\":\"tool-call\",\"tool_call_id\":\"c2\",\"tool_name\":\"refund\",\"args\":{\"item\":\"h\"}}],\"id\":\"a821aa3d68c0ae606c4aab56\"},{\"role\":\"tool\",\"parts\":[{\"type\":\"tool-result\",\"tool_call_id\":\"c1\",\"tool_name\":\"charge\",\"output\":\"g ok\"}],\"id\":\"a821aa3d68c0ae606c4aab56-results\"}],\"pauses\":[{\"call\":{\"type\":\"tool-call\",\"tool_call_id\":\"c2\",\"tool_name\":\"refund\",\"args\":{\"item\":\"h\"}},\"needs_approval\":true,\"run_id\":\"paused\"}]}","object_text":null}}',NULL,1798283460000);
INSERT INTO "workflow_output" VALUES('0:paused-thread','{"version":1,"value":{"text":"","finish_reason":"tool-calls","steps":[{"number":1,"message":{"role":"assistant","parts":[{"type":"tool-call","tool_call_id":"c1","tool_name":"charge","args":{"item":"g"}},{"type":"tool-call","tool_call_id":"c2","tool_name":"refund","args":{"item":"h"}}],"id":"4be84588c7c4a4ba8823b325"},"tool_results":[{"type":"tool-result","tool_call_id":"c1","tool_name":"charge","output":"g ok"}],"finish_reason":"tool-calls","usage":{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{}},"model":"openai-chat/gpt-4o-mini","attempts":1,"warnings":[],"raw_finish_reason":"tool_calls"}],"messages":[{"role":"assistant","parts":[{"type":"tool-call","tool_call_id":"c1","tool_name":"charge","args":{"item":"g"}},{"type":"tool-call","tool_call_id":"c2","tool_name":"refund","args":{"item":"h"}}],"id":"4be84588c7c4a4ba8823b325"},{"role":"tool","parts":[{"type":"tool-result","tool_call_id":"c1","tool_name":"charge","output":"g ok"}],"id":"4be84588c7c4a4ba8823b325-results"}],"pending_tool_calls":[{"tool_call_id":"c2","tool_name":"refund","args":{"item":"h"},"needs_approval":true}],"usage":{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{"openai-chat/gpt-4o-mini":{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{}}}},"warnings":[],"tripwire":null,"used_fallback_value":false,"run_id":"paused-thread","state":null,"object_text":null}}',NULL,1798283461000);
INSERT INTO "workflow_output" VALUES('0:in-an-approved-tool','{"version":1,"value":{"text":"","finish_reason":"tool-calls","steps":[{"number":1,"message":{"role":"assistant","parts":[{"type":"tool-call","tool_call_id":"c1","tool_name":"charge","args":{"item":"g"}},{"type":"tool-call","tool_call_id":"c2","tool_name":"refund","args":{"item":"h"}}],"id":"5fa456f412faea808b92ca4b"},"tool_results":[{"type":"tool-result","tool_call_id":"c1","tool_name":"charge","output":"g ok"}],"finish_reason":"tool-calls","usage":{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{}},"model":"openai-chat/gpt-4o-mini","attempts":1,"warnings":[],"raw_finish_reason":"tool_calls"}],"messages":[{"role":"assistant","parts":[{"type":"tool-call","tool_call_id":"c1","tool_name":"charge","args":{"item":"g"}},{"type":"tool-call","tool_call_id":"c2","tool_name":"refund","args":{"item":"h"}}],"id":"5fa456f412faea808b92ca4b"},{"role":"tool","parts":[{"type":"tool-result","tool_call_id":"c1","tool_name":"charge","output":"g ok"}],"id":"5fa456f412faea808b92ca4b-results"}],"pending_tool_calls":[{"tool_call_id":"c2","tool_name":"refund","args":{"item":"h"},"needs_approval":true}],"usage":{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{"openai-chat/gpt-4o-mini":{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{}}}},"warnings":[],"tripwire":null,"used_fallback_value":false,"run_id":"in-an-approved-tool","state":null,"object_text":null}}',NULL,1798283462000);
INSERT INTO "workflow_output" VALUES('0:failed',NULL,'{"version":1,"failure":{"kind":"ModelError","message":"openai-chat/gpt-4o-mini: HTTP 400: mock error 400","details":{"status":400,"retryable":false,"retry_after":0.0,"context_overflow":false},"result":{"text":"","finish_reason":"error","steps":[{"number":1,"message":{"role":"assistant","parts":[{"type":"tool-call","tool_call_id":"c1","tool_name":"charge","args":{"item":"i"}}],"id":"5f09135363e1f4bef1ac9d50"},"tool_results":[{"type":"tool-result","tool_call_id":"c1","tool_name":"charge","output":"i ok"}],"finish_reason":"tool-calls","usage":{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{}},"model":"openai-chat/gpt-4o-mini","attempts":1,"warnings":[],"raw_finish_reason":"tool_calls"}],"messages":[{"role":"assistant","parts":[{"type":"tool-call","tool_call_id":"c1","tool_name":"charge","args":{"item":"i"}}],"id":"5f09135363e1f4bef1ac9d50"},{"role":"tool","parts":[{"type":"tool-result","tool_call_id":"c1","tool_name":"charge","output":"i ok"}],"id":"5f09135363e1f4bef1ac9d50-results"}],"pending_tool_calls":[],"usage":{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":2,"by_model":{"openai-chat/gpt-4o-mini":{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":2,"by_model":{}}}},"warnings":[],"tripwire":null,"used_fallback_value":false,"run_id":"failed","state":null,"object_text":null}}}',1798283478000);
CREATE TABLE workflow_schedules (
    schedule_id TEXT PRIMARY KEY,
    schedule_name TEXT NOT NULL UNIQUE,
    workflow_name TEXT NOT NULL,
    workflow_class_name TEXT,
    schedule TEXT NOT NULL,
    status TEXT NOT NULL DEFAULT 'ACTIVE',
    context TEXT NOT NULL
, "last_fired_at" TEXT DEFAULT NULL, "automatic_backfill" BOOLEAN NOT NULL DEFAULT FALSE, "cron_timezone" TEXT DEFAULT NULL, "queue_name" TEXT DEFAULT NULL, "application_name" TEXT DEFAULT NULL, "object_name" TEXT DEFAULT NULL, "object_id" TEXT DEFAULT NULL, "queue_partition_key" TEXT DEFAULT NULL);
CREATE TABLE workflow_status (
    workflow_uuid TEXT PRIMARY KEY,
    status TEXT,
    name TEXT,
    authenticated_user TEXT,
    assumed_role TEXT,
    authenticated_roles TEXT,
    request TEXT,
    output TEXT,
    error TEXT,
    executor_id TEXT,
    created_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    updated_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    application_version TEXT,
    application_id TEXT,
    class_name TEXT DEFAULT NULL,
    config_name TEXT DEFAULT NULL,
    recovery_attempts INTEGER DEFAULT 0,
    queue_name TEXT,
    workflow_timeout_ms INTEGER,
    workflow_deadline_epoch_ms INTEGER,
    inputs TEXT,
    started_at_epoch_ms INTEGER,
    deduplication_id TEXT,
    priority INTEGER NOT NULL DEFAULT 0
, queue_partition_key TEXT, forked_from TEXT, "owner_xid" TEXT DEFAULT NULL, "parent_workflow_id" TEXT DEFAULT NULL, "serialization" TEXT DEFAULT NULL, "delay_until_epoch_ms" BIGINT DEFAULT NULL, "was_forked_from" BOOLEAN NOT NULL DEFAULT FALSE, "rate_limited" BOOLEAN NOT NULL DEFAULT FALSE, "completed_at" BIGINT, "attributes" TEXT, "schedule_name" TEXT, "debounce_deadline_epoch_ms" BIGINT DEFAULT NULL, "is_debounced" BOOLEAN NOT NULL DEFAULT FALSE, "application_name" TEXT DEFAULT NULL, "creator_xid" TEXT DEFAULT NULL, "suspend_key" TEXT DEFAULT NULL, "archive_pending" BOOLEAN DEFAULT NULL, "result_waiter_ids" TEXT DEFAULT NULL, "object_name" TEXT DEFAULT NULL, "object_id" TEXT DEFAULT NULL);
INSERT INTO "workflow_status" VALUES('0:in-a-tool','PENDING','legato.run',NULL,NULL,NULL,NULL,NULL,NULL,'caller-42ff0d611c11f85ea86332df',1798283427000,1798283427000,'legato-1','',NULL,NULL,1,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,'92c4f7ad-8f5c-487e-8479-118025f48415',NULL,'legato_json',NULL,0,0,NULL,'null',NULL,NULL,0,'legato','92c4f7ad-8f5c-487e-8479-118025f48415',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('0:between-steps','PENDING','legato.run',NULL,NULL,NULL,NULL,NULL,NULL,'caller-66657290f2ca9ae71158ae17',1798283440000,1798283440000,'legato-1','',NULL,NULL,1,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,'6613cc72-b88a-4676-b7a3-1fc492012e72',NULL,'legato_json',NULL,0,0,NULL,'null',NULL,NULL,0,'legato','6613cc72-b88a-4676-b7a3-1fc492012e72',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('0:in-turn','PENDING','legato.run',NULL,NULL,NULL,NULL,NULL,NULL,'caller-b49e9e1940cf8bcada54a5de',1798283450000,1798283450000,'legato-1','',NULL,NULL,1,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,'631037ad-b8c1-49fb-a1b6-7d8dc87838f7',NULL,'legato_json',NULL,0,0,NULL,'null',NULL,NULL,0,'legato','631037ad-b8c1-49fb-a1b6-7d8dc87838f7',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('0:paused','SUCCESS','legato.run',NULL,NULL,NULL,NULL,NULL,NULL,'caller-2ac81b4e0f6c6cc5eec14970',1798283459000,1798283460000,'legato-1','',NULL,NULL,1,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,'legato_json',NULL,0,0,1798283460000,'null',NULL,NULL,0,'legato','a67dda8f-5a68-4ca4-b609-15fd38ff681e',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('0:paused-thread','SUCCESS','legato.run',NULL,NULL,NULL,NULL,NULL,NULL,'caller-2ac81b4e0f6c6cc5eec14970',1798283460000,1798283461000,'legato-1','',NULL,NULL,1,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,'legato_json',NULL,0,0,1798283461000,'null',NULL,NULL,0,'legato','d0e8909f-948d-482a-ad8e-5e433813d1a6',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('0:in-an-approved-tool','SUCCESS','legato.run',NULL,NULL,NULL,NULL,NULL,NULL,'caller-2ac81b4e0f6c6cc5eec14970',1798283461000,1798283462000,'legato-1','',NULL,NULL,1,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,'legato_json',NULL,0,0,1798283462000,'null',NULL,NULL,0,'legato','ead48fb2-5731-410d-957f-dcca07a76185',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('0:queued','ENQUEUED','legato.run',NULL,NULL,NULL,NULL,NULL,NULL,NULL,1798283462000,1798283462000,'legato-1',NULL,NULL,NULL,0,'legato:''shop''',NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,'legato_json',NULL,0,0,NULL,'null',NULL,NULL,0,'legato','8afd681b-6fdd-4020-ae7a-f4f34c42c008',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('1:in-an-approved-tool','PENDING','legato.run',NULL,NULL,NULL,NULL,NULL,NULL,'caller-cd477ca5259e9be91ac6f2a7',1798283471000,1798283471000,'legato-1','',NULL,NULL,1,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,'574658d0-f0ea-42cb-842d-31753ba4fdaf',NULL,'legato_json',NULL,0,0,NULL,'null',NULL,NULL,0,'legato','574658d0-f0ea-42cb-842d-31753ba4fdaf',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('0:failed','ERROR','legato.run',NULL,NULL,NULL,NULL,NULL,NULL,'caller-d449c1230ebaea6ce849fcbc',1798283477000,1798283478000,'legato-1','',NULL,NULL,1,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,'legato_json',NULL,0,0,1798283478000,'null',NULL,NULL,0,'legato','a907184e-1fd2-4148-ad07-e38976d9a9d1',NULL,NULL,NULL,NULL,NULL);
CREATE INDEX workflow_status_created_at_index ON workflow_status (created_at);
CREATE INDEX idx_workflow_topic ON notifications (destination_uuid, topic);
CREATE INDEX "idx_workflow_status_delayed" ON "workflow_status" ("delay_until_epoch_ms") WHERE status = 'DELAYED';
CREATE INDEX "idx_workflow_status_forked_from" ON "workflow_status" ("forked_from") WHERE "forked_from" IS NOT NULL;
CREATE INDEX "idx_workflow_status_parent_workflow_id" ON "workflow_status" ("parent_workflow_id") WHERE "parent_workflow_id" IS NOT NULL;
CREATE UNIQUE INDEX "uq_workflow_status_dedup_id" ON "workflow_status" ("queue_name", "deduplication_id") WHERE "deduplication_id" IS NOT NULL;
CREATE INDEX "idx_workflow_status_pending" ON "workflow_status" ("created_at") WHERE "status" = 'PENDING';
CREATE INDEX "idx_workflow_status_failed" ON "workflow_status" ("status", "created_at") WHERE "status" IN ('ERROR', 'CANCELLED', 'MAX_RECOVERY_ATTEMPTS_EXCEEDED');
CREATE INDEX "idx_workflow_status_rate_limited" ON "workflow_status" ("queue_name", "started_at_epoch_ms") WHERE "rate_limited" = TRUE;
CREATE INDEX "idx_workflow_status_completed_at" ON "workflow_status" ("completed_at") WHERE "completed_at" IS NOT NULL;
CREATE INDEX "idx_workflow_status_started_at" ON "workflow_status" ("started_at_epoch_ms") WHERE "started_at_epoch_ms" IS NOT NULL;
CREATE INDEX "idx_workflow_status_schedule_name" ON "workflow_status" ("schedule_name") WHERE "schedule_name" IS NOT NULL;
CREATE UNIQUE INDEX "uq_application_versions_owner_version"
    ON application_versions ("application_name", "version_name")
    WHERE "application_name" IS NOT NULL;
CREATE UNIQUE INDEX "uq_application_versions_unclaimed_version"
    ON application_versions ("version_name")
    WHERE "application_name" IS NULL;
CREATE INDEX idx_workflow_input_retention
    ON workflow_input (retention_timestamp);
CREATE INDEX idx_workflow_output_retention
    ON workflow_output (retention_timestamp);
CREATE INDEX idx_operation_outputs_retention
    ON operation_outputs (retention_timestamp);
CREATE INDEX "idx_workflow_status_in_flight_v2" ON "workflow_status" ("queue_name", "status", "priority", "created_at", "application_name") WHERE "status" IN ('ENQUEUED', 'PENDING');
CREATE INDEX "idx_workflow_status_partition_dequeue_v3" ON "workflow_status" ("queue_name", "status", "queue_partition_key", "priority", "created_at", "workflow_uuid", "application_name") WHERE "status" IN ('ENQUEUED', 'PENDING') AND "queue_partition_key" IS NOT NULL;
CREATE INDEX "idx_operation_outputs_completed_at_function_name_v2" ON "operation_outputs" ("completed_at_epoch_ms", "function_name", "application_name");
CREATE INDEX "idx_application_versions_timestamp" ON "application_versions" ("version_timestamp" DESC);
CREATE INDEX "idx_application_versions_owner_timestamp" ON "application_versions" ("application_name", "version_timestamp" DESC);
CREATE INDEX "idx_workflow_status_suspended" ON "workflow_status" ("delay_until_epoch_ms") WHERE "status" = 'SUSPENDED';
CREATE INDEX "idx_workflow_status_deadline_v2" ON "workflow_status" ("workflow_deadline_epoch_ms") WHERE "status" IN ('ENQUEUED', 'PENDING', 'DELAYED', 'SUSPENDED') AND "workflow_deadline_epoch_ms" IS NOT NULL;
CREATE INDEX "idx_external_objects_store_created_at" ON "external_objects" ("store_id", "created_at");
CREATE INDEX "idx_workflow_status_archive_pending" ON "workflow_status" ("application_name", "completed_at", "workflow_uuid") WHERE "archive_pending" IS TRUE;
CREATE INDEX "idx_workflow_status_object" ON "workflow_status" ("object_name", "created_at", "application_name") WHERE "object_name" IS NOT NULL;
CREATE INDEX "idx_workflow_status_object_id" ON "workflow_status" ("object_id", "created_at", "application_name") WHERE "object_id" IS NOT NULL;
COMMIT;

BEGIN TRANSACTION;
CREATE TABLE application_versions (
    version_id TEXT NOT NULL PRIMARY KEY,
    version_name TEXT NOT NULL UNIQUE,
    version_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    created_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
, "application_name" TEXT DEFAULT NULL);
INSERT INTO "application_versions" VALUES('41a1091d-5cf8-44ae-a630-81d251c39475','legato-1',1798283673000,1798283673000,'legato');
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
INSERT INTO "operation_outputs" VALUES('flow:sample:r',1,'checkpoints','{"version":2,"value":{"record:1":{"key":"0:pick","status":"success","started_at":1798283674.0618298,"ended_at":1798283674.062128,"number":1,"output":{"data":"a"},"attempts":1}}}',NULL,NULL,1798283674062,1798283674074,'legato_json','legato',1798283674000);
INSERT INTO "operation_outputs" VALUES('flow:sample:r',2,'checkpoints','{"version":2,"value":{"record:2":{"key":"1:confirm","status":"suspended","started_at":1798283674.0859542,"ended_at":1798283674.0880756,"number":2,"waits":[{"id":"1:confirm#1","kind":"question","payload":{"data":{"item":"a"}},"answer_schema":{"type":"string"}}],"suspensions":1,"attempts":1}}}',NULL,NULL,1798283674088,1798283674094,'legato_json','legato',1798283674000);
INSERT INTO "operation_outputs" VALUES('flow:sample:r',3,'checkpoints','{"version":2,"value":{"record:3":{"key":"1:confirm","status":"success","started_at":1798283674.0859542,"ended_at":1798283674.311135,"number":3,"output":{"data":"a yes"},"answered":[{"wait":{"id":"1:confirm#1","kind":"question","payload":{"data":{"item":"a"}}},"answer":{"id":"1:confirm#1","value":{"data":"yes"}},"at":1798283674.3001766}],"suspensions":1,"attempts":2}}}',NULL,NULL,1798283674311,1798283674320,'legato_json','legato',1798283674000);
INSERT INTO "operation_outputs" VALUES('flow:sample:r',4,'checkpoints','{"version":2,"value":{"step:2%3Aclerk%231/0":{"name":"reply:''reply''","value":{"message":{"role":"assistant","parts":[{"type":"tool-call","tool_call_id":"c1","tool_name":"charge","args":{"item":"a"}}],"id":"bbc3a86ee1f92a5f7b5684fc"},"finish_reason":"stop","usage":{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{}},"model":"openai-chat/gpt-4o-mini","warnings":[],"raw_finish_reason":"tool_calls","schema_needs_own_step":false,"request":null,"attempts":1},"charges":[["openai-chat/gpt-4o-mini",{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{}},null]]}}}',NULL,NULL,1798283674505,1798283674517,'legato_json','legato',1798283674000);
INSERT INTO "operation_outputs" VALUES('flow:sample:r',5,'checkpoints','{"version":2,"value":{"step:2%3Aclerk%231/start:c1":"started"}}',NULL,NULL,1798283674544,1798283674572,'legato_json','legato',1798283674000);
INSERT INTO "operation_outputs" VALUES('flow:sample:r',6,'checkpoints','{"version":2,"value":{"step:2%3Aclerk%231/call:c1":{"name":"tool:''charge''","value":{"result":{"type":"tool-result","tool_call_id":"c1","tool_name":"charge","output":"a ok"}}}}}',NULL,NULL,1798283674601,1798283674602,'legato_json','legato',1798283674000);
INSERT INTO "operation_outputs" VALUES('flow:sample:r',7,'checkpoints','{"version":2,"value":{"step:2%3Aclerk%231/1":{"name":"reply:''reply''","value":{"message":{"role":"assistant","parts":[{"type":"tool-call","tool_call_id":"c2","tool_name":"look","args":{"item":"a"}}],"id":"f6668484c47d8f747ef92c8f"},"finish_reason":"stop","usage":{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{}},"model":"openai-chat/gpt-4o-mini","warnings":[],"raw_finish_reason":"tool_calls","schema_needs_own_step":false,"request":null,"attempts":1},"charges":[["openai-chat/gpt-4o-mini",{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{}},null]]}}}',NULL,NULL,1798283674632,1798283674636,'legato_json','legato',1798283674000);
INSERT INTO "operation_outputs" VALUES('flow:sample:r',8,'checkpoints','{"version":2,"value":{"step:2%3Aclerk%231/start:c2":"started"}}',NULL,NULL,1798283674638,1798283674664,'legato_json','legato',1798283674000);
INSERT INTO "operation_outputs" VALUES('0:r',1,'checkpoints','{"version":2,"value":{"0":{"name":"reply:''reply''","value":{"message":{"role":"assistant","parts":[{"type":"tool-call","tool_call_id":"c1","tool_name":"agent-clerk","args":{"prompt":"a"}}],"id":"2ff2a70b282fb650f622534b"},"finish_reason":"stop","usage":{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{}},"model":"openai-chat/gpt-4o-mini","warnings":[],"raw_finish_reason":"tool_calls","schema_needs_own_step":false,"request":null,"attempts":1},"charges":[["openai-chat/gpt-4o-mini",{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{}},null]]}}}',NULL,NULL,1798283682249,1798283682260,'legato_json','legato',1798283682000);
INSERT INTO "operation_outputs" VALUES('0:r',2,'checkpoints','{"version":2,"value":{"start:c1":"delegated"}}',NULL,NULL,1798283682321,1798283682328,'legato_json','legato',1798283682000);
INSERT INTO "operation_outputs" VALUES('0:r',3,'checkpoints','{"version":2,"value":{"call:c1/0":{"name":"reply:''reply''","value":{"message":{"role":"assistant","parts":[{"type":"tool-call","tool_call_id":"c1","tool_name":"charge","args":{"item":"a"}}],"id":"f8f1670e5242cf29d87080d8"},"finish_reason":"stop","usage":{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{}},"model":"openai-chat/gpt-4o-mini","warnings":[],"raw_finish_reason":"tool_calls","schema_needs_own_step":false,"request":null,"attempts":1},"charges":[["openai-chat/gpt-4o-mini",{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{}},null]]}}}',NULL,NULL,1798283682364,1798283682390,'legato_json','legato',1798283682000);
INSERT INTO "operation_outputs" VALUES('0:r',4,'checkpoints','{"version":2,"value":{"call:c1/start:c1":"started"}}',NULL,NULL,1798283682407,1798283682420,'legato_json','legato',1798283682000);
INSERT INTO "operation_outputs" VALUES('0:r',5,'checkpoints','{"version":2,"value":{"call:c1/call:c1":{"name":"tool:''charge''","value":{"result":{"type":"tool-result","tool_call_id":"c1","tool_name":"charge","output":"a ok"}}}}}',NULL,NULL,1798283682441,1798283682442,'legato_json','legato',1798283682000);
INSERT INTO "operation_outputs" VALUES('0:r',6,'checkpoints','{"version":2,"value":{"call:c1/1":{"name":"reply:''reply''","value":{"message":{"role":"assistant","parts":[{"type":"tool-call","tool_call_id":"c2","tool_name":"look","args":{"item":"a"}}],"id":"cf9a155f71cc09c927029cb8"},"finish_reason":"stop","usage":{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{}},"model":"openai-chat/gpt-4o-mini","warnings":[],"raw_finish_reason":"tool_calls","schema_needs_own_step":false,"request":null,"attempts":1},"charges":[["openai-chat/gpt-4o-mini",{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{}},null]]}}}',NULL,NULL,1798283682456,1798283682476,'legato_json','legato',1798283682000);
INSERT INTO "operation_outputs" VALUES('0:r',7,'checkpoints','{"version":2,"value":{"call:c1/start:c2":"started"}}',NULL,NULL,1798283682497,1798283682508,'legato_json','legato',1798283682000);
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
INSERT INTO "queues" VALUES('E2288537306F1C1FEFDDD129E70A857A','caller-d3fd95e178d5e6c327ac0e15',NULL,NULL,NULL,NULL,1,0,1.0,1798283681000,1798283681761,'legato',NULL,NULL,NULL,NULL);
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
INSERT INTO "workflow_input" VALUES('flow:sample:r','{"version":2,"value":{"args":[{"workflow":"sample","key":"a619b685b843f4d2d72fa0bc","start":{"version":1,"workflow_id":"sample","run_id":"r","input":{"data":"a"},"state":{},"outline":{"0":"then(pick)","1":"then(confirm)","2":"then(clerk)"}}}],"kwargs":{}}}',1798283674000);
INSERT INTO "workflow_input" VALUES('0:r','{"version":2,"value":{"args":[{"agent":"boss","run_id":"r","key":"78c4d680919a0706eb42ddcc","fingerprint":"df23cada0f6dda97594e7788d910eb15a4bf54386ac85db5644da0f8ecaa259c","is_legacy":false,"options":{},"messages":[{"role":"user","parts":[{"type":"text","text":"go"}],"id":"1389529d98ea1659c1c019c1"}],"context":[],"admission":{}}],"kwargs":{}}}',1798283682000);
CREATE TABLE workflow_output (
    workflow_uuid TEXT NOT NULL PRIMARY KEY,
    output TEXT,
    error TEXT,
    retention_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
);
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
INSERT INTO "workflow_status" VALUES('flow:sample:r','PENDING','legato.run',NULL,NULL,NULL,NULL,NULL,NULL,'caller-ad27f2694cce8cfdea3ea6f8',1798283674000,1798283674000,'legato-1','',NULL,NULL,1,'caller-ad27f2694cce8cfdea3ea6f8',NULL,NULL,NULL,1798283674000,NULL,0,NULL,NULL,'d8ca8a93-16eb-4ffc-86c8-8f0cb01119b4',NULL,'legato_json',NULL,0,0,NULL,'{"inputs":[["\"1:confirm#1\"","{\"version\":2,\"value\":{\"id\":\"1:confirm#1\",\"value\":{\"data\":\"yes\"}}}"]],"wakings": 1}',NULL,NULL,0,'legato','732b2ffe-7410-4e22-a34d-b67bcc79b73e',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('0:r','PENDING','legato.run',NULL,NULL,NULL,NULL,NULL,NULL,'caller-d3fd95e178d5e6c327ac0e15',1798283682000,1798283682000,'legato-1','',NULL,NULL,1,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,'338ff307-6a05-420a-b5bd-a30074d5c3da',NULL,'legato_json',NULL,0,0,NULL,'null',NULL,NULL,0,'legato','338ff307-6a05-420a-b5bd-a30074d5c3da',NULL,NULL,NULL,NULL,NULL);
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

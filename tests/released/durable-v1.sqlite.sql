PRAGMA application_id = 0;
BEGIN TRANSACTION;
CREATE TABLE application_versions (
    version_id TEXT NOT NULL PRIMARY KEY,
    version_name TEXT NOT NULL UNIQUE,
    version_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    created_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
, "application_name" TEXT DEFAULT NULL);
INSERT INTO "application_versions" VALUES('f8e9908e-bdee-4651-8d60-dbce12758ba6','legato-1',1798234535000,1798234535000,'legato');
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
INSERT INTO "operation_outputs" VALUES('0:finished',1,'reply:''reply''','{"version":1,"value":{"value":{"message":{"role":"assistant","parts":[{"type":"tool-call","tool_call_id":"c1","tool_name":"charge","args":{"item":"a"}}],"id":"bfab4e074698c34b7bcd23d1"},"finish_reason":"stop","usage":{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{}},"model":"openai-chat/gpt-4o-mini","warnings":[],"raw_finish_reason":"tool_calls","schema_needs_own_step":false,"request":null,"attempts":1},"charges":[["openai-chat/gpt-4o-mini",{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{}}]]}}',NULL,NULL,1798234535441,1798234535653,'legato_json','legato',1798234535000);
INSERT INTO "operation_outputs" VALUES('0:finished',2,'tool:''charge''','{"version":1,"value":{"value":{"result":{"type":"tool-result","tool_call_id":"c1","tool_name":"charge","output":"a ok"}}}}',NULL,NULL,1798234535659,1798234535662,'legato_json','legato',1798234535000);
INSERT INTO "operation_outputs" VALUES('0:finished',3,'reply:''reply''','{"version":1,"value":{"value":{"message":{"role":"assistant","parts":[{"type":"text","text":"{\"total\": 3}"}],"id":"3bf4b830e6f6f10f302effbb"},"finish_reason":"stop","usage":{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{}},"model":"openai-chat/gpt-4o-mini","warnings":[],"raw_finish_reason":"stop","schema_needs_own_step":false,"request":null,"attempts":1},"charges":[["openai-chat/gpt-4o-mini",{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{}}]]}}',NULL,NULL,1798234535665,1798234535672,'legato_json','legato',1798234535000);
INSERT INTO "operation_outputs" VALUES('0:killed',1,'reply:''reply''','{"version":1,"value":{"value":{"message":{"role":"assistant","parts":[{"type":"tool-call","tool_call_id":"c1","tool_name":"charge","args":{"item":"a"}}],"id":"54f2897ffe35602c5b80db8e"},"finish_reason":"stop","usage":{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{}},"model":"openai-chat/gpt-4o-mini","warnings":[],"raw_finish_reason":"tool_calls","schema_needs_own_step":false,"request":null,"attempts":1},"charges":[["openai-chat/gpt-4o-mini",{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{}}]]}}',NULL,NULL,1798234537474,1798234537656,'legato_json','legato',1798234537000);
INSERT INTO "operation_outputs" VALUES('0:killed',2,'tool:''charge''','{"version":1,"value":{"value":{"result":{"type":"tool-result","tool_call_id":"c1","tool_name":"charge","output":"a ok"}}}}',NULL,NULL,1798234537661,1798234537663,'legato_json','legato',1798234537000);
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
INSERT INTO "workflow_input" VALUES('0:finished','{"version":1,"value":{"args":[{"agent":"shop","run_id":"finished","key":"20f42b9fdf357b1bb685d9c5","fingerprint":"dd918d419302afbd45248659cf5efe61e80041100e4e7169b22f1bd510dfd03a","is_legacy":false,"options":{"structured_output":{"dict":{"schema":{"import":"durable_app:Total"}}}},"messages":[{"role":"user","parts":[{"type":"text","text":"Buy."}],"id":"cdc05f534f15873cd64549e6"}],"context":[],"admission":{}}],"kwargs":{}}}',1798234535000);
INSERT INTO "workflow_input" VALUES('0:killed','{"version":1,"value":{"args":[{"agent":"shop","run_id":"killed","key":"087f83995bf4fa382fcc5e88","fingerprint":"1af13577fd415211d52ec81ec56d3dcd4b593250cba842e8edaf1cce6493147c","is_legacy":false,"options":{"structured_output":{"dict":{"schema":{"import":"durable_app:Total"}}}},"messages":[{"role":"user","parts":[{"type":"text","text":"Buy."}],"id":"2e52aecd069865dfef0eeed5"}],"context":[],"admission":{}}],"kwargs":{}}}',1798234537000);
CREATE TABLE workflow_output (
    workflow_uuid TEXT NOT NULL PRIMARY KEY,
    output TEXT,
    error TEXT,
    retention_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
);
INSERT INTO "workflow_output" VALUES('0:finished','{"version":1,"value":{"text":"{\"total\": 3}","finish_reason":"stop","steps":[{"number":1,"message":{"role":"assistant","parts":[{"type":"tool-call","tool_call_id":"c1","tool_name":"charge","args":{"item":"a"}}],"id":"bfab4e074698c34b7bcd23d1"},"tool_results":[{"type":"tool-result","tool_call_id":"c1","tool_name":"charge","output":"a ok"}],"finish_reason":"tool-calls","usage":{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{}},"model":"openai-chat/gpt-4o-mini","attempts":1,"warnings":[],"raw_finish_reason":"tool_calls"},{"number":2,"message":{"role":"assistant","parts":[{"type":"text","text":"{\"total\": 3}"}],"id":"3bf4b830e6f6f10f302effbb"},"tool_results":[],"finish_reason":"stop","usage":{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{}},"model":"openai-chat/gpt-4o-mini","attempts":1,"warnings":[],"raw_finish_reason":"stop"}],"messages":[{"role":"assistant","parts":[{"type":"tool-call","tool_call_id":"c1","tool_name":"charge","args":{"item":"a"}}],"id":"bfab4e074698c34b7bcd23d1"},{"role":"tool","parts":[{"type":"tool-result","tool_call_id":"c1","tool_name":"charge","output":"a ok"}],"id":"bfab4e074698c34b7bcd23d1-results"},{"role":"assistant","parts":[{"type":"text","text":"{\"total\": 3}"}],"id":"3bf4b830e6f6f10f302effbb"}],"pending_tool_calls":[],"usage":{"input_tokens":20,"output_tokens":10,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":2,"by_model":{"openai-chat/gpt-4o-mini":{"input_tokens":20,"output_tokens":10,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":2,"by_model":{}}}},"warnings":[],"tripwire":null,"used_fallback_value":false,"run_id":"finished","state":null,"object_text":"{\"total\": 3}"}}',NULL,1798234535000);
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
INSERT INTO "workflow_status" VALUES('0:finished','SUCCESS','legato.run',NULL,NULL,NULL,NULL,NULL,NULL,'caller-02f0ea15200bae6641982e29',1798234535000,1798234535000,'legato-1','',NULL,NULL,1,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,'legato_json',NULL,0,0,1798234535000,'null',NULL,NULL,0,'legato','efd549b3-96cf-4112-8e8f-b9704d9e28d1',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('0:killed','PENDING','legato.run',NULL,NULL,NULL,NULL,NULL,NULL,'caller-df5fc0bbc010adbb0552612a',1798234537000,1798234537000,'legato-1','',NULL,NULL,1,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,'9d4d6cfb-4447-4866-8af8-407b8c89fcce',NULL,'legato_json',NULL,0,0,NULL,'null',NULL,NULL,0,'legato','9d4d6cfb-4447-4866-8af8-407b8c89fcce',NULL,NULL,NULL,NULL,NULL);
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

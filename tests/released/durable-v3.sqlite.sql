PRAGMA application_id = 1281848431;
BEGIN;
CREATE TABLE dbos_migrations (version INTEGER NOT NULL PRIMARY KEY);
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
CREATE TABLE notifications (
    message_uuid TEXT NOT NULL DEFAULT (hex(randomblob(16))) PRIMARY KEY,
    destination_uuid TEXT NOT NULL,
    topic TEXT,
    message TEXT NOT NULL,
    created_at_epoch_ms INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000), "serialization" TEXT DEFAULT NULL, "consumed" BOOLEAN NOT NULL DEFAULT FALSE, consumed_by_function_id INTEGER,
    FOREIGN KEY (destination_uuid) REFERENCES workflow_status(workflow_uuid) 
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
CREATE TABLE streams (
    workflow_uuid TEXT NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL,
    "offset" INTEGER NOT NULL, function_id INTEGER NOT NULL DEFAULT 0, "serialization" TEXT DEFAULT NULL,
    PRIMARY KEY (workflow_uuid, key, "offset"),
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
CREATE TABLE workflow_schedules (
    schedule_id TEXT PRIMARY KEY,
    schedule_name TEXT NOT NULL UNIQUE,
    workflow_name TEXT NOT NULL,
    workflow_class_name TEXT,
    schedule TEXT NOT NULL,
    status TEXT NOT NULL DEFAULT 'ACTIVE',
    context TEXT NOT NULL
, "last_fired_at" TEXT DEFAULT NULL, "automatic_backfill" BOOLEAN NOT NULL DEFAULT FALSE, "cron_timezone" TEXT DEFAULT NULL, "queue_name" TEXT DEFAULT NULL, "application_name" TEXT DEFAULT NULL, "object_name" TEXT DEFAULT NULL, "object_id" TEXT DEFAULT NULL, "queue_partition_key" TEXT DEFAULT NULL);
CREATE TABLE application_versions (
    version_id TEXT NOT NULL PRIMARY KEY,
    version_name TEXT NOT NULL UNIQUE,
    version_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    created_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
, "application_name" TEXT DEFAULT NULL);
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
CREATE TABLE workflow_input (
    workflow_uuid TEXT NOT NULL PRIMARY KEY,
    inputs TEXT,
    retention_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
);
CREATE TABLE workflow_output (
    workflow_uuid TEXT NOT NULL PRIMARY KEY,
    output TEXT,
    error TEXT,
    retention_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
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
CREATE TABLE "external_objects" (
    "object_key" TEXT NOT NULL,
    "store_id" TEXT NOT NULL,
    "workflow_uuid" TEXT NOT NULL,
    "created_at" INTEGER NOT NULL,
    PRIMARY KEY ("store_id", "object_key")
);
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
CREATE TABLE legato_hosted_runs_version (version INTEGER NOT NULL);
CREATE TABLE legato_hosted_runs (
            seq INTEGER PRIMARY KEY AUTOINCREMENT,
            key TEXT NOT NULL UNIQUE,
            id TEXT NOT NULL,
            long_id TEXT,
            space TEXT NOT NULL,
            name TEXT NOT NULL,
            kind TEXT NOT NULL,
            status TEXT NOT NULL,
            thread TEXT,
            resource TEXT,
            tenant TEXT,
            leg BIGINT NOT NULL DEFAULT 1,
            resumed_leg BIGINT NOT NULL DEFAULT 1,
            host TEXT,
            events BIGINT NOT NULL DEFAULT 0,
            batches BIGINT NOT NULL DEFAULT 0,
            journal_bytes BIGINT NOT NULL DEFAULT 0,
            is_stopping SMALLINT NOT NULL DEFAULT 0,
            is_untidy SMALLINT NOT NULL DEFAULT 0,
            is_durable SMALLINT NOT NULL DEFAULT 0,
            is_for_workers SMALLINT NOT NULL DEFAULT 0,
            is_retryable SMALLINT NOT NULL DEFAULT 0,
            is_tripped SMALLINT NOT NULL DEFAULT 0,
            job BIGINT NOT NULL DEFAULT 1,
            attempt BIGINT NOT NULL DEFAULT 0,
            crashes BIGINT NOT NULL DEFAULT 0,
            wake_at DOUBLE PRECISION,
            problem TEXT,
            fingerprint TEXT NOT NULL,
            request TEXT,
            input TEXT,
            state TEXT,
            message_ids TEXT,
            created_at DOUBLE PRECISION NOT NULL,
            updated_at DOUBLE PRECISION NOT NULL,
            alive_at DOUBLE PRECISION NOT NULL,
            ended_at DOUBLE PRECISION,
            expires_at DOUBLE PRECISION,
            UNIQUE (id, space)
        );
CREATE TABLE legato_run_journal (
            run TEXT NOT NULL REFERENCES legato_hosted_runs (key) ON DELETE CASCADE,
            number BIGINT NOT NULL,
            leg BIGINT NOT NULL,
            first_event BIGINT NOT NULL,
            last_event BIGINT NOT NULL,
            opening TEXT,
            records TEXT,
            ending TEXT,
            events TEXT NOT NULL,
            PRIMARY KEY (run, last_event, number)
        );
CREATE TABLE legato_run_waits (
            seq INTEGER PRIMARY KEY AUTOINCREMENT,
            id TEXT NOT NULL UNIQUE,
            run TEXT NOT NULL REFERENCES legato_hosted_runs (key) ON DELETE CASCADE,
            call_id TEXT NOT NULL,
            state TEXT NOT NULL,
            resource TEXT,
            tenant TEXT,
            approver TEXT,
            question TEXT NOT NULL,
            created_at DOUBLE PRECISION NOT NULL,
            leg BIGINT,
            ticket TEXT,
            answer TEXT,
            decision TEXT,
            remarks TEXT,
            answered_by TEXT,
            answered_at DOUBLE PRECISION
        );
CREATE TABLE legato_run_inbox (
            seq INTEGER PRIMARY KEY AUTOINCREMENT,
            id TEXT NOT NULL UNIQUE,
            run TEXT NOT NULL REFERENCES legato_hosted_runs (key) ON DELETE CASCADE,
            is_accepted SMALLINT NOT NULL DEFAULT 0,
            body TEXT NOT NULL
        );
CREATE TABLE legato_run_signals (
            host TEXT NOT NULL,
            run TEXT NOT NULL,
            kind TEXT NOT NULL,
            id TEXT NOT NULL,
            sender TEXT,
            sent_at DOUBLE PRECISION NOT NULL,
            PRIMARY KEY (host, run, kind, id)
        );
CREATE TABLE legato_run_hosts (
            id TEXT PRIMARY KEY,
            alive_at DOUBLE PRECISION NOT NULL,
            silence DOUBLE PRECISION
        );
CREATE TABLE legato_run_jobs (
            id TEXT PRIMARY KEY,
            run TEXT REFERENCES legato_hosted_runs (key) ON DELETE SET NULL,
            number BIGINT NOT NULL,
            route TEXT NOT NULL,
            is_spent SMALLINT NOT NULL DEFAULT 0,
            checkpoints TEXT
        );
CREATE TABLE legato_run_starts (
            scope TEXT NOT NULL,
            owner TEXT NOT NULL,
            times TEXT NOT NULL,
            latest DOUBLE PRECISION NOT NULL,
            PRIMARY KEY (scope, owner)
        );
CREATE TABLE legato_owners_version (version INTEGER NOT NULL);
CREATE TABLE legato_owners (resource TEXT PRIMARY KEY, tenant TEXT NOT NULL);
CREATE TABLE legato_forgotten (owner TEXT PRIMARY KEY, forgotten_at DOUBLE PRECISION NOT NULL);
INSERT INTO dbos_migrations VALUES(142);
INSERT INTO workflow_status VALUES('b4a9e186e99fb31f263c9cc2:1','SUCCESS','legato.leg',NULL,NULL,NULL,NULL,NULL,NULL,'caller-d710ca54b0f23d55f97d8f86',1798787910000,1798787910000,'legato-1','',NULL,NULL,1,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,'legato_json',NULL,0,0,1798787910000,'null',NULL,NULL,0,'legato','77225734-fa25-4a8a-8712-b78626415988',NULL,NULL,NULL,NULL,NULL);
INSERT INTO workflow_status VALUES('8823719b4440116e738f7897:1','PENDING','legato.leg',NULL,NULL,NULL,NULL,NULL,NULL,'caller-0a472f0c0e217b5781c92d58',1798787910000,1798787910000,'legato-1','',NULL,NULL,1,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,'87a7a94c-a406-4ed6-ab0e-d863eecdf947',NULL,'legato_json',NULL,0,0,NULL,'null',NULL,NULL,0,'legato','87a7a94c-a406-4ed6-ab0e-d863eecdf947',NULL,NULL,NULL,NULL,NULL);
INSERT INTO application_versions VALUES('14332336-12ca-496f-87b8-685159ac5ef4','legato-1',1798787910000,1798787910000,'legato');
INSERT INTO workflow_input VALUES('b4a9e186e99fb31f263c9cc2:1','{"version":3,"value":{"args":["b4a9e186e99fb31f263c9cc2",1],"kwargs":{}}}',1798787910000);
INSERT INTO workflow_input VALUES('8823719b4440116e738f7897:1','{"version":3,"value":{"args":["8823719b4440116e738f7897",1],"kwargs":{}}}',1798787910000);
INSERT INTO workflow_output VALUES('b4a9e186e99fb31f263c9cc2:1','{"version":3,"value":null}',NULL,1798787910000);
INSERT INTO operation_outputs VALUES('b4a9e186e99fb31f263c9cc2:1',1,'checkpoints','{"version":3,"value":"{\"record:1\":{\"key\":\"0:pick\",\"status\":\"success\",\"started_at\":1798787910.2907555,\"ended_at\":1798787910.2910864,\"number\":1,\"output\":{\"data\":\"a\"},\"attempts\":1}}"}',NULL,NULL,1798787910287,1798787910291,'legato_json','legato',1798787910000);
INSERT INTO operation_outputs VALUES('b4a9e186e99fb31f263c9cc2:1',2,'checkpoints','{"version":3,"value":"{\"record:2\":{\"key\":\"1:confirm\",\"status\":\"suspended\",\"started_at\":1798787910.2944129,\"ended_at\":1798787910.2949233,\"number\":2,\"waits\":[{\"id\":\"1:confirm#1\",\"kind\":\"question\",\"payload\":{\"data\":{\"item\":\"a\"}},\"answer_schema\":{\"type\":\"string\"}}],\"suspensions\":1,\"attempts\":1}}"}',NULL,NULL,1798787910295,1798787910296,'legato_json','legato',1798787910000);
INSERT INTO operation_outputs VALUES('8823719b4440116e738f7897:1',1,'checkpoints','{"version":3,"value":"{\"0\":{\"name\":\"reply:''reply''\",\"value\":{\"message\":{\"role\":\"assistant\",\"parts\":[{\"type\":\"tool-call\",\"tool_call_id\":\"c1\",\"tool_name\":\"agent-clerk\",\"args\":{\"prompt\":\"Buy.\"}}],\"id\":\"8823719b4440116e738f78971-0\"},\"finish_reason\":\"stop\",\"usage\":{\"input_tokens\":10,\"output_tokens\":5,\"cache_read_tokens\":0,\"cache_write_tokens\":0,\"reasoning_tokens\":0,\"requests\":1,\"by_model\":{},\"estimated_requests\":0},\"model\":\"openai-chat/gpt-4o-mini\",\"warnings\":[],\"raw_finish_reason\":\"tool_calls\",\"schema_needs_own_step\":false,\"request\":null,\"attempts\":1,\"summary\":null},\"charges\":[[\"openai-chat/gpt-4o-mini\",{\"input_tokens\":10,\"output_tokens\":5,\"cache_read_tokens\":0,\"cache_write_tokens\":0,\"reasoning_tokens\":0,\"requests\":1,\"by_model\":{},\"estimated_requests\":0},null]]}}"}',NULL,NULL,1798787910584,1798787910598,'legato_json','legato',1798787910000);
INSERT INTO operation_outputs VALUES('8823719b4440116e738f7897:1',2,'checkpoints','{"version":3,"value":"{\"start:c1\":\"delegated\"}"}',NULL,NULL,1798787910602,1798787910603,'legato_json','legato',1798787910000);
INSERT INTO operation_outputs VALUES('8823719b4440116e738f7897:1',3,'checkpoints','{"version":3,"value":"{\"call:c1/0\":{\"name\":\"reply:''reply''\",\"value\":{\"message\":{\"role\":\"assistant\",\"parts\":[{\"type\":\"tool-call\",\"tool_call_id\":\"c1\",\"tool_name\":\"charge\",\"args\":{\"item\":\"a\"}}],\"id\":\"6af855fda08d4387e1e478a7-0\"},\"finish_reason\":\"stop\",\"usage\":{\"input_tokens\":10,\"output_tokens\":5,\"cache_read_tokens\":0,\"cache_write_tokens\":0,\"reasoning_tokens\":0,\"requests\":1,\"by_model\":{},\"estimated_requests\":0},\"model\":\"openai-chat/gpt-4o-mini\",\"warnings\":[],\"raw_finish_reason\":\"tool_calls\",\"schema_needs_own_step\":false,\"request\":null,\"attempts\":1,\"summary\":null},\"charges\":[[\"openai-chat/gpt-4o-mini\",{\"input_tokens\":10,\"output_tokens\":5,\"cache_read_tokens\":0,\"cache_write_tokens\":0,\"reasoning_tokens\":0,\"requests\":1,\"by_model\":{},\"estimated_requests\":0},null]]}}"}',NULL,NULL,1798787910608,1798787910609,'legato_json','legato',1798787910000);
INSERT INTO operation_outputs VALUES('8823719b4440116e738f7897:1',4,'checkpoints','{"version":3,"value":"{\"call:c1/start:c1\":\"started\"}"}',NULL,NULL,1798787910611,1798787910612,'legato_json','legato',1798787910000);
INSERT INTO operation_outputs VALUES('8823719b4440116e738f7897:1',5,'checkpoints','{"version":3,"value":"{\"call:c1/call:c1\":{\"name\":\"tool:''charge''\",\"value\":{\"result\":{\"type\":\"tool-result\",\"tool_call_id\":\"c1\",\"tool_name\":\"charge\",\"output\":\"a ok\"}}}}"}',NULL,NULL,1798787910614,1798787910615,'legato_json','legato',1798787910000);
INSERT INTO operation_outputs VALUES('8823719b4440116e738f7897:1',6,'checkpoints','{"version":3,"value":"{\"call:c1/1\":{\"name\":\"reply:''reply''\",\"value\":{\"message\":{\"role\":\"assistant\",\"parts\":[{\"type\":\"tool-call\",\"tool_call_id\":\"c9\",\"tool_name\":\"look\",\"args\":{\"item\":\"a\"}}],\"id\":\"6af855fda08d4387e1e478a7-2\"},\"finish_reason\":\"stop\",\"usage\":{\"input_tokens\":10,\"output_tokens\":5,\"cache_read_tokens\":0,\"cache_write_tokens\":0,\"reasoning_tokens\":0,\"requests\":1,\"by_model\":{},\"estimated_requests\":0},\"model\":\"openai-chat/gpt-4o-mini\",\"warnings\":[],\"raw_finish_reason\":\"tool_calls\",\"schema_needs_own_step\":false,\"request\":null,\"attempts\":1,\"summary\":null},\"charges\":[[\"openai-chat/gpt-4o-mini\",{\"input_tokens\":10,\"output_tokens\":5,\"cache_read_tokens\":0,\"cache_write_tokens\":0,\"reasoning_tokens\":0,\"requests\":1,\"by_model\":{},\"estimated_requests\":0},null]]}}"}',NULL,NULL,1798787910618,1798787910619,'legato_json','legato',1798787910000);
INSERT INTO operation_outputs VALUES('8823719b4440116e738f7897:1',7,'checkpoints','{"version":3,"value":"{\"call:c1/start:c9\":\"started\"}"}',NULL,NULL,1798787910621,1798787910622,'legato_json','legato',1798787910000);
INSERT INTO legato_hosted_runs_version VALUES(1);
INSERT INTO legato_hosted_runs VALUES(1,'b4a9e186e99fb31f263c9cc2','w',NULL,'sample','sample','workflow','waiting',NULL,NULL,NULL,1,1,NULL,6,1,1160,0,0,1,0,0,0,2,1,0,NULL,NULL,'170708d52f8026b35b6c4c9e1357f76889817af34c3cc428e2c8a7d2634182d8','{"version":1,"workflow_id":"sample","run_id":"w","input":{"data":"a"},"state":{},"outline":{"0":"then(pick)","1":"then(confirm)","2":"then(clerk)"},"resource":null,"tenant":null,"needs_context":false,"input_types":{"pick":"00404e686415","confirm":"00404e686415","clerk":"00404e686415"}}',NULL,NULL,'',1.79878791027435231209e+09,1.79878791029896664623e+09,1.69878791027499437336e+09,NULL,NULL);
INSERT INTO legato_hosted_runs VALUES(2,'8823719b4440116e738f7897','r',NULL,'','boss','agent','running',NULL,NULL,NULL,1,1,'caller-0a472f0c0e217b5781c92d58',0,0,0,0,0,1,0,0,0,1,1,0,NULL,NULL,'d794c1482b56f255150f279cfe7c289c0f0178d0d621f0fc3d49d43eddd9cdcd','{"admission":{}}','[{"role":"user","parts":[{"type":"text","text":"go"}],"id":"40958a99f9e62bf2fb1e39f9"}]',NULL,'',1.79878791047325301173e+09,1.79878791047325301173e+09,1.6987879104759991169e+09,NULL,NULL);
INSERT INTO legato_run_journal VALUES('b4a9e186e99fb31f263c9cc2',1,1,1,6,'{"key":"b4a9e186e99fb31f263c9cc2-1"}','[{"key":"0:pick","status":"success","started_at":1798787910.2907555,"ended_at":1798787910.2910864,"number":1,"output":{"data":"a"},"attempts":1},{"key":"1:confirm","status":"suspended","started_at":1798787910.2944129,"ended_at":1798787910.2949233,"number":2,"waits":[{"id":"1:confirm#1","kind":"question","payload":{"data":{"item":"a"}},"answer_schema":{"type":"string"}}],"suspensions":1,"attempts":1}]','{"status":"waiting","result":{}}','[[1798787910.2906075,1798787910.2907825,1798787910.2943814,1798787910.2944207,1798787910.2976446],[["workflow-start",{"workflow_id":"sample","run_id":"w"}],["workflow-step-start",{"key":"0:pick","path":["pick"],"index":null,"input":"a","is_resumed":false,"resume_data":null}],["workflow-step-result",{"key":"0:pick","path":["pick"],"index":null,"status":"success","output":"a","error":null}],["workflow-step-start",{"key":"1:confirm","path":["confirm"],"index":null,"input":"a","is_resumed":false,"resume_data":null}],["workflow-step-suspended",{"key":"1:confirm","path":["confirm"],"index":null,"suspended":[{"id":"1:confirm#1","path":["confirm"],"index":null,"payload":{"item":"a"},"kind":"question","answer_schema":{"type":"string"},"approver":null}]}]]]');
INSERT INTO legato_run_waits VALUES(1,'313985d9f924feec39bfdf96','b4a9e186e99fb31f263c9cc2','1:confirm#1','open',NULL,NULL,NULL,'{"call_id":"1:confirm#1","kind":"question","payload":{"item":"a"},"answer_schema":{"type":"string"}}',1.79878791029852056499e+09,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO legato_run_hosts VALUES('caller-0a472f0c0e217b5781c92d58',1.69878791045499753951e+09,1.0);
INSERT INTO legato_run_jobs VALUES('b4a9e186e99fb31f263c9cc2:1','b4a9e186e99fb31f263c9cc2',1,'direct',1,NULL);
INSERT INTO legato_run_jobs VALUES('8823719b4440116e738f7897:1','8823719b4440116e738f7897',1,'direct',0,NULL);
INSERT INTO legato_owners_version VALUES(1);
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
CREATE INDEX legato_hosted_runs_by_time ON legato_hosted_runs (created_at, key);
CREATE INDEX legato_hosted_runs_by_name ON legato_hosted_runs (name, created_at, key);
CREATE INDEX legato_hosted_runs_by_status ON legato_hosted_runs (status, resource);
CREATE INDEX legato_hosted_runs_by_resource ON legato_hosted_runs (resource, created_at, key)
           WHERE resource IS NOT NULL;
CREATE INDEX legato_hosted_runs_by_tenant ON legato_hosted_runs (tenant, created_at, key)
           WHERE tenant IS NOT NULL;
CREATE INDEX legato_hosted_runs_by_host ON legato_hosted_runs (host) WHERE host IS NOT NULL;
CREATE INDEX legato_hosted_runs_left ON legato_hosted_runs (wake_at)
           WHERE is_durable = 1 AND is_for_workers = 0 AND host IS NULL AND ended_at IS NULL
           AND (status = 'queued' OR wake_at IS NOT NULL);
CREATE INDEX legato_hosted_runs_by_thread ON legato_hosted_runs (thread, resource) WHERE thread IS NOT NULL;
CREATE INDEX legato_hosted_runs_open_in_thread ON legato_hosted_runs (thread, resource)
           WHERE thread IS NOT NULL AND (ended_at IS NULL OR is_untidy = 1);
CREATE UNIQUE INDEX legato_hosted_runs_one_in_a_thread ON legato_hosted_runs (thread, resource)
           WHERE thread IS NOT NULL AND status = 'running';
CREATE INDEX legato_hosted_runs_by_expiry ON legato_hosted_runs (expires_at) WHERE expires_at IS NOT NULL;
CREATE INDEX legato_hosted_runs_untidy ON legato_hosted_runs (seq) WHERE is_untidy = 1;
CREATE INDEX legato_run_waits_by_run ON legato_run_waits (run, state, call_id);
CREATE INDEX legato_run_waits_decided ON legato_run_waits (answered_at) WHERE decision IS NOT NULL;
CREATE INDEX legato_run_waits_decided_by_staff ON legato_run_waits (tenant, answered_at)
           WHERE approver IS NOT NULL AND decision IS NOT NULL;
CREATE INDEX legato_run_waits_by_tenant ON legato_run_waits (tenant, approver, seq) WHERE state = 'open';
CREATE INDEX legato_run_waits_by_resource ON legato_run_waits (resource, seq) WHERE state = 'open';
CREATE INDEX legato_run_waits_by_answerer ON legato_run_waits (answered_by) WHERE answered_by IS NOT NULL;
CREATE INDEX legato_run_inbox_by_run ON legato_run_inbox (run, seq);
CREATE INDEX legato_run_jobs_by_run ON legato_run_jobs (run, is_spent);
CREATE INDEX legato_run_jobs_unsent ON legato_run_jobs (id) WHERE route = 'unsent';
CREATE INDEX legato_owners_by_tenant ON legato_owners (tenant);
COMMIT;

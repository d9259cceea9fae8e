PRAGMA application_id = 1281848431;
CREATE TABLE legato_runlog_version (version INTEGER NOT NULL);
CREATE TABLE legato_runs (
            key TEXT PRIMARY KEY,
            run_id TEXT NOT NULL,
            agent TEXT NOT NULL,
            thread TEXT,
            resource TEXT,
            finish_reason TEXT NOT NULL,
            started_at BIGINT NOT NULL,
            ended_at BIGINT NOT NULL,
            
        input_tokens BIGINT NOT NULL,
        output_tokens BIGINT NOT NULL,
        cache_read_tokens BIGINT NOT NULL,
        cache_write_tokens BIGINT NOT NULL,
        reasoning_tokens BIGINT NOT NULL,
        requests BIGINT NOT NULL,
        cost BIGINT,
            summary TEXT NOT NULL
        , tenant TEXT, status TEXT NOT NULL DEFAULT 'finished', heartbeat_at BIGINT, next_key TEXT, is_durable INTEGER NOT NULL DEFAULT 0, is_evaluation INTEGER NOT NULL DEFAULT 0, estimated_requests BIGINT NOT NULL DEFAULT 0);
CREATE TABLE legato_run_details (
            key TEXT PRIMARY KEY REFERENCES legato_runs ON DELETE CASCADE,
            details TEXT NOT NULL
        );
CREATE TABLE legato_run_models (
            key TEXT NOT NULL REFERENCES legato_runs ON DELETE CASCADE,
            model TEXT NOT NULL,
            
        input_tokens BIGINT NOT NULL,
        output_tokens BIGINT NOT NULL,
        cache_read_tokens BIGINT NOT NULL,
        cache_write_tokens BIGINT NOT NULL,
        reasoning_tokens BIGINT NOT NULL,
        requests BIGINT NOT NULL,
        cost BIGINT, estimated_requests BIGINT NOT NULL DEFAULT 0,
            PRIMARY KEY (key, model)
        );
CREATE TABLE legato_run_scores (
            key TEXT NOT NULL,
            id TEXT NOT NULL,
            resource TEXT,
            started_at BIGINT NOT NULL,
            score TEXT NOT NULL, tenant TEXT, name TEXT, number DOUBLE PRECISION,
            PRIMARY KEY (key, id)
        );
CREATE INDEX legato_run_scores_by_resource ON legato_run_scores (resource) WHERE resource IS NOT NULL;
CREATE INDEX legato_run_scores_by_time ON legato_run_scores (started_at);
CREATE INDEX legato_runs_by_run_id ON legato_runs (run_id, started_at, key);
CREATE INDEX legato_runs_by_thread ON legato_runs (thread, started_at, key) WHERE thread IS NOT NULL;
CREATE TABLE legato_run_feedback (
            run_id TEXT NOT NULL,
            name TEXT NOT NULL,
            author TEXT NOT NULL,
            key TEXT,
            started_at BIGINT NOT NULL,
            resource TEXT,
            tenant TEXT,
            number DOUBLE PRECISION,
            label TEXT,
            feedback TEXT NOT NULL,
            PRIMARY KEY (run_id, name, author)
        );
CREATE TABLE legato_run_sums (
            hour BIGINT NOT NULL,
            agent TEXT NOT NULL,
            tenant TEXT NOT NULL,
            resource TEXT NOT NULL,
            model TEXT NOT NULL,
            runs BIGINT NOT NULL, failures BIGINT NOT NULL, priced_runs BIGINT NOT NULL, millionths BIGINT NOT NULL, picodollars BIGINT NOT NULL, microseconds BIGINT NOT NULL, input_tokens BIGINT NOT NULL, output_tokens BIGINT NOT NULL, cache_read_tokens BIGINT NOT NULL, cache_write_tokens BIGINT NOT NULL, reasoning_tokens BIGINT NOT NULL, requests BIGINT NOT NULL, estimated_requests BIGINT NOT NULL, longest BIGINT NOT NULL,
            PRIMARY KEY (hour, agent, tenant, resource, model)
        );
CREATE TABLE legato_run_words (
            id INTEGER PRIMARY KEY,
            key TEXT NOT NULL UNIQUE REFERENCES legato_runs ON DELETE CASCADE,
            words TEXT NOT NULL
        );
CREATE VIRTUAL TABLE legato_run_search USING fts5 (
            words, content = legato_run_words, content_rowid = id, detail = none, columnsize = 0, tokenize = ascii);
CREATE TRIGGER legato_run_words_added AFTER INSERT ON legato_run_words BEGIN
            INSERT INTO legato_run_search (rowid, words) VALUES (new.id, new.words); END;
CREATE TRIGGER legato_run_words_deleted AFTER DELETE ON legato_run_words BEGIN
            INSERT INTO legato_run_search (legato_run_search, rowid, words) VALUES ('delete', old.id, old.words);
            END;
CREATE INDEX legato_runs_by_time ON legato_runs (is_evaluation, started_at, key);
CREATE INDEX legato_runs_by_agent ON legato_runs (is_evaluation, agent, started_at, key);
CREATE INDEX legato_runs_by_finish_reason ON legato_runs (is_evaluation, finish_reason, started_at, key);
CREATE INDEX legato_runs_by_agent_finish_reason ON legato_runs (is_evaluation, agent, finish_reason, started_at, key);
CREATE INDEX legato_runs_by_resource ON legato_runs (is_evaluation, resource, started_at, key) WHERE resource IS NOT NULL;
CREATE INDEX legato_runs_by_resource_agent ON legato_runs (is_evaluation, resource, agent, started_at, key) WHERE resource IS NOT NULL;
CREATE INDEX legato_runs_by_resource_finish_reason ON legato_runs (is_evaluation, resource, finish_reason, started_at, key) WHERE resource IS NOT NULL;
CREATE INDEX legato_runs_by_resource_agent_finish_reason ON legato_runs (is_evaluation, resource, agent, finish_reason, started_at, key) WHERE resource IS NOT NULL;
CREATE INDEX legato_runs_by_status ON legato_runs (is_evaluation, status, started_at, key);
CREATE INDEX legato_runs_by_agent_status ON legato_runs (is_evaluation, agent, status, started_at, key);
CREATE INDEX legato_runs_by_tenant ON legato_runs (is_evaluation, tenant, started_at, key) WHERE tenant IS NOT NULL;
CREATE INDEX legato_runs_by_tenant_agent ON legato_runs (is_evaluation, tenant, agent, started_at, key) WHERE tenant IS NOT NULL;
CREATE INDEX legato_runs_by_tenant_status ON legato_runs (is_evaluation, tenant, status, started_at, key) WHERE tenant IS NOT NULL;
CREATE INDEX legato_runs_by_heartbeat_at ON legato_runs (heartbeat_at) WHERE heartbeat_at IS NOT NULL;
CREATE INDEX legato_run_scores_by_name ON legato_run_scores (name, started_at, key);
CREATE INDEX legato_run_scores_by_name_number ON legato_run_scores (name, number, started_at, key);
CREATE INDEX legato_run_scores_by_tenant ON legato_run_scores (tenant) WHERE tenant IS NOT NULL;
CREATE INDEX legato_run_feedback_by_name ON legato_run_feedback (name, started_at, key);
CREATE INDEX legato_run_feedback_by_name_number ON legato_run_feedback (name, number, started_at, key);
CREATE INDEX legato_run_feedback_by_tenant ON legato_run_feedback (tenant) WHERE tenant IS NOT NULL;
CREATE INDEX legato_run_feedback_by_label_name ON legato_run_feedback (label, name, started_at, key) WHERE label IS NOT NULL;
CREATE INDEX legato_run_feedback_by_key ON legato_run_feedback (key);
CREATE INDEX legato_run_feedback_by_resource ON legato_run_feedback (resource) WHERE resource IS NOT NULL;
CREATE INDEX legato_run_feedback_by_author ON legato_run_feedback (author);
CREATE INDEX legato_run_feedback_by_started_at ON legato_run_feedback (started_at);
CREATE INDEX legato_run_sums_by_resource ON legato_run_sums (resource, hour);
CREATE INDEX legato_run_sums_by_tenant ON legato_run_sums (tenant, resource, hour);
CREATE TABLE legato_run_inner_owners (
            key TEXT NOT NULL REFERENCES legato_runs ON DELETE CASCADE,
            resource TEXT,
            tenant TEXT
        );
CREATE INDEX legato_run_inner_owners_by_key ON legato_run_inner_owners (key);
CREATE INDEX legato_run_inner_owners_by_resource ON legato_run_inner_owners (resource) WHERE resource IS NOT NULL;
CREATE INDEX legato_run_inner_owners_by_tenant ON legato_run_inner_owners (tenant) WHERE tenant IS NOT NULL;
CREATE TABLE legato_owners_version (version INTEGER NOT NULL);
CREATE TABLE legato_owners (resource TEXT PRIMARY KEY, tenant TEXT NOT NULL);
CREATE INDEX legato_owners_by_tenant ON legato_owners (tenant);
CREATE TABLE legato_forgotten (owner TEXT PRIMARY KEY, forgotten_at DOUBLE PRECISION NOT NULL);
INSERT INTO legato_runlog_version VALUES(3);
INSERT INTO legato_runs VALUES('7459c8e1ccf5e36cb2506372','nightly','reminders',NULL,NULL,'success',1798864032825118,1798864032827094,10,5,0,0,0,1,20000000,'{"key":"7459c8e1ccf5e36cb2506372","run_id":"nightly","kind":"workflow","agent":"reminders","answered_by":"reminders","started_at":1798864032825118,"ended_at":1798864032827094,"finish_reason":"success","charges":[["test/desk",{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{},"estimated_requests":0},"0.00002"]]}',NULL,'finished',NULL,NULL,0,0,0);
INSERT INTO legato_run_details VALUES('7459c8e1ccf5e36cb2506372','{"root":{"kind":"workflow","name":"reminders","started_at":1798864032825723,"ended_at":1798864032827084,"status":"success","input":3,"output":2,"spans":[{"kind":"workflow-step","name":"remind","started_at":1798864032825929,"ended_at":1798864032827050,"status":"success","input":3,"output":2,"attributes":{"path":["remind"],"index":null,"attempt":1},"spans":[{"kind":"agent","name":"desk","started_at":1798864032826161,"ended_at":1798864032826964,"status":"stop","input":[[0,1]],"output":2,"attributes":{"run_id":"a0ba6609b78f03724252d53a"},"spans":[{"kind":"model","name":"test/desk","started_at":1798864032826363,"ended_at":1798864032826873,"input":[[0,1]],"output":1,"request":0,"attributes":{"finish_reason":"stop"},"charges":[0]}]}]}]},"messages":[{"role":"user","parts":[{"type":"text","text":"Remind me."}]}],"values":[{"tools":[],"tool_choice":"auto","settings":{},"output_schema":null,"stream":false},{"role":"assistant","parts":[{"type":"text","text":"Your tea is due."}]},"Your tea is due.","ada"]}');
INSERT INTO legato_run_models VALUES('7459c8e1ccf5e36cb2506372','test/desk',10,5,0,0,0,1,20000000,0);
INSERT INTO legato_run_sums VALUES(1798862400000000,'reminders','\none','\any','\any',1,0,1,20,0,1976,10,5,0,0,0,1,0,1976);
INSERT INTO legato_run_sums VALUES(1798862400000000,'reminders','\none','\any','test/desk',1,0,1,20,0,1976,10,5,0,0,0,1,0,1976);
INSERT INTO legato_run_sums VALUES(1798862400000000,'reminders','\none','\none','\any',1,0,1,20,0,1976,10,5,0,0,0,1,0,1976);
INSERT INTO legato_run_sums VALUES(1798862400000000,'reminders','\none','\none','test/desk',1,0,1,20,0,1976,10,5,0,0,0,1,0,1976);
INSERT INTO legato_run_words VALUES(1842036769612920832,'7459c8e1ccf5e36cb2506372','4b1891551d4c 291fbb8b1816 a8b0e7c330bf 3d59c44afb8a 321eb5fe3992');
INSERT INTO legato_run_inner_owners VALUES('7459c8e1ccf5e36cb2506372','ada',NULL);
INSERT INTO legato_owners_version VALUES(1);

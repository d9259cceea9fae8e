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
INSERT INTO legato_runlog_version VALUES(2);
INSERT INTO legato_runs VALUES('512fd1354e73521e89d88013','rated','desk',NULL,'ada','stop',1798763579259174,1798763579266486,20,10,0,0,0,2,40000000,'{"key":"512fd1354e73521e89d88013","run_id":"rated","kind":"agent","agent":"desk","answered_by":"desk","started_at":1798763579259174,"ended_at":1798763579266486,"finish_reason":"stop","resource":"ada","tenant":"acme","charges":[["test/desk",{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{},"estimated_requests":0},"0.00002"],["test/desk",{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{},"estimated_requests":0},"0.00002"]]}','acme','finished',NULL,NULL,0,0,0);
INSERT INTO legato_runs VALUES('30a2f301c87696d22de94ee7','trial','desk',NULL,'ada','stop',1798763579345601,1798763579345922,10,5,0,0,0,1,20000000,'{"key":"30a2f301c87696d22de94ee7","run_id":"trial","kind":"agent","agent":"desk","answered_by":"desk","started_at":1798763579345601,"ended_at":1798763579345922,"finish_reason":"stop","resource":"ada","tenant":"acme","is_evaluation":true,"charges":[["test/desk",{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{},"estimated_requests":0},"0.00002"]]}','acme','finished',NULL,NULL,0,1,0);
INSERT INTO legato_runs VALUES('079dbe7311dc9fe35be6b706','dead','desk',NULL,'ada','running',1798763579347922,1798763579565320,0,0,0,0,0,0,0,'{"key":"079dbe7311dc9fe35be6b706","run_id":"dead","kind":"agent","agent":"desk","answered_by":"desk","started_at":1798763579347922,"ended_at":1798763579565320,"finish_reason":"running","resource":"ada","tenant":"acme"}','acme','running',1,NULL,0,0,0);
INSERT INTO legato_run_details VALUES('512fd1354e73521e89d88013','{"root":{"kind":"agent","name":"desk","started_at":1798763579261168,"ended_at":1798763579266476,"status":"stop","input":[[0,1]],"output":5,"spans":[{"kind":"model","name":"test/desk","started_at":1798763579265096,"ended_at":1798763579265237,"input":[[0,1]],"output":1,"request":0,"attributes":{"finish_reason":"tool-calls"},"charges":[0]},{"kind":"tool","name":"weather","started_at":1798763579265524,"ended_at":1798763579266264,"input":2,"output":3,"attributes":{"tool_call_id":"call_512fd1354e73"}},{"kind":"model","name":"test/desk","started_at":1798763579266339,"ended_at":1798763579266424,"input":[[0,3]],"output":4,"request":0,"attributes":{"finish_reason":"stop"},"charges":[1]}]},"messages":[{"role":"user","parts":[{"type":"text","text":"Oslo?"}]},{"role":"assistant","parts":[{"type":"tool-call","tool_call_id":"call_512fd1354e73","tool_name":"weather","args":{"city":"Oslo"}}]},{"role":"tool","parts":[{"type":"tool-result","tool_call_id":"call_512fd1354e73","tool_name":"weather","output":"Sunny in Oslo"}]}],"values":[{"tools":[{"name":"weather","description":"The weather in a city.","parameters":{"additionalProperties":false,"properties":{"city":{"type":"string"}},"required":["city"],"type":"object"}}],"tool_choice":"auto","settings":{},"output_schema":null,"stream":false},{"role":"assistant","parts":[{"type":"tool-call","tool_call_id":"","tool_name":"weather","args":{"city":"Oslo"}}]},{"city":"Oslo"},"Sunny in Oslo",{"role":"assistant","parts":[{"type":"text","text":"Sunny."}]},"Sunny."]}');
INSERT INTO legato_run_details VALUES('30a2f301c87696d22de94ee7','{"root":{"kind":"agent","name":"desk","started_at":1798763579345630,"ended_at":1798763579345914,"status":"stop","input":[[0,1]],"output":2,"spans":[{"kind":"model","name":"test/desk","started_at":1798763579345786,"ended_at":1798763579345854,"input":[[0,1]],"output":1,"request":0,"attributes":{"finish_reason":"stop"},"charges":[0]}]},"messages":[{"role":"user","parts":[{"type":"text","text":"hi"}]}],"values":[{"tools":[],"tool_choice":"auto","settings":{},"output_schema":null,"stream":false},{"role":"assistant","parts":[{"type":"text","text":"ok"}]},"ok"]}');
INSERT INTO legato_run_details VALUES('079dbe7311dc9fe35be6b706','{"root":{"kind":"agent","name":"desk","started_at":1798763579347948,"status":"unfinished","input":[[0,1]],"spans":[{"kind":"model","name":"test/desk","started_at":1798763579348070,"status":"unfinished"}]},"messages":[{"role":"user","parts":[{"type":"text","text":"Bergen?"}]}],"values":[]}');
INSERT INTO legato_run_models VALUES('512fd1354e73521e89d88013','test/desk',20,10,0,0,0,2,40000000,0);
INSERT INTO legato_run_models VALUES('30a2f301c87696d22de94ee7','test/desk',10,5,0,0,0,1,20000000,0);
INSERT INTO legato_run_scores VALUES('512fd1354e73521e89d88013','512fd1354e73521e89d88013:0000','ada',1798763579259174,'{"scorer_id":"includes(Sunny)","score":1.0,"agent":"desk","reason":null,"cost":"0"}','acme','includes(Sunny)',1.0);
INSERT INTO legato_run_feedback VALUES('rated','thumbs','ada','512fd1354e73521e89d88013',1798763579259174,'ada','acme',0.0,NULL,'{"name":"thumbs","value":0,"comment":"No.","by":"ada","added_at":"2027-01-01T00:32:59.337765Z"}');
INSERT INTO legato_run_sums VALUES(1798761600000000,'desk','acme','\any','\any',1,0,1,40,0,7312,20,10,0,0,0,2,0,7312);
INSERT INTO legato_run_sums VALUES(1798761600000000,'desk','acme','\any','test/desk',1,0,1,40,0,7312,20,10,0,0,0,2,0,7312);
INSERT INTO legato_run_sums VALUES(1798761600000000,'desk','acme','ada','\any',1,0,1,40,0,7312,20,10,0,0,0,2,0,7312);
INSERT INTO legato_run_sums VALUES(1798761600000000,'desk','acme','ada','test/desk',1,0,1,40,0,7312,20,10,0,0,0,2,0,7312);
INSERT INTO legato_run_words VALUES(1841933905161394176,'512fd1354e73521e89d88013','6d79995c78bc 138422791981 588667182d18');
INSERT INTO legato_run_words VALUES(1841933905249895424,'30a2f301c87696d22de94ee7','97ee3f2abc6a bca510d21567');
INSERT INTO legato_run_words VALUES(1841933905252272128,'079dbe7311dc9fe35be6b706','d619d6b8f3c7 c27cb4a8393b 33a96abc075b');

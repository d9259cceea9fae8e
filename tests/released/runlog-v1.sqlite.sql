PRAGMA application_id = 1281848431;
BEGIN TRANSACTION;
CREATE TABLE legato_run_details (
            key TEXT PRIMARY KEY REFERENCES legato_runs ON DELETE CASCADE,
            details TEXT NOT NULL
        );
INSERT INTO "legato_run_details" VALUES('4d9e0a02cdc8f916c62f9991','{"root":{"kind":"agent","name":"desk","started_at":1798282601592434,"ended_at":1798282601620887,"status":"tool-calls","input":[[1,2]],"output":3,"spans":[{"kind":"memory","name":"load","started_at":1798282601612151,"ended_at":1798282601612858},{"kind":"model","name":"test/desk","started_at":1798282601613025,"ended_at":1798282601613155,"input":[[0,2]],"output":1,"request":0,"attributes":{"finish_reason":"tool-calls"},"charges":[0]},{"kind":"tool","name":"weather","started_at":1798282601616328,"ended_at":1798282601616606,"status":"paused","input":2,"attributes":{"tool_call_id":"call_4d9e0a02cdc8"}},{"kind":"memory","name":"save","started_at":1798282601616742,"ended_at":1798282601620746},{"kind":"memory","name":"finish","started_at":1798282601620816,"ended_at":1798282601620822}]},"messages":[{"role":"system","parts":[{"type":"text","text":"Be brief."}]},{"role":"user","parts":[{"type":"text","text":"Oslo?"}]}],"values":[{"tools":[{"name":"weather","description":"The weather in a city.","parameters":{"additionalProperties":false,"properties":{"city":{"type":"string"}},"required":["city"],"type":"object"}},{"name":"agent-expert","description":"Ask the expert agent.","parameters":{"type":"object","properties":{"prompt":{"type":"string","description":"The task, with all that is needed to do it."}},"required":["prompt"],"additionalProperties":false}}],"tool_choice":"auto","settings":{},"output_schema":null,"stream":false},{"role":"assistant","parts":[{"type":"tool-call","tool_call_id":"","tool_name":"weather","args":{"city":"Oslo"}}]},{"city":"Oslo"},""]}');
INSERT INTO "legato_run_details" VALUES('c3021f6bbd4eecc919a0af43','{"root":{"kind":"agent","name":"desk","started_at":1798282601621763,"ended_at":1798282601649133,"status":"stop","input":[],"output":9,"spans":[{"kind":"memory","name":"load","started_at":1798282601622262,"ended_at":1798282601636165},{"kind":"tool","name":"weather","started_at":1798282601636312,"ended_at":1798282601636974,"input":0,"output":1,"attributes":{"tool_call_id":"call_4d9e0a02cdc8"}},{"kind":"memory","name":"save","started_at":1798282601637080,"ended_at":1798282601638714},{"kind":"model","name":"test/desk","started_at":1798282601638883,"ended_at":1798282601638976,"input":[[0,4]],"output":3,"request":2,"attributes":{"finish_reason":"tool-calls"},"charges":[0]},{"kind":"tool","name":"agent-expert","started_at":1798282601640216,"ended_at":1798282601640858,"input":7,"output":6,"attributes":{"tool_call_id":"call_c3021f6bbd4e"},"spans":[{"kind":"agent","name":"expert","started_at":1798282601640455,"ended_at":1798282601640837,"status":"stop","input":[[4,5]],"output":6,"attributes":{"run_id":"ca37e4c4e09bd02e82448534"},"spans":[{"kind":"model","name":"test/expert","started_at":1798282601640735,"ended_at":1798282601640784,"input":[[4,5]],"output":5,"request":4,"attributes":{"finish_reason":"stop"},"charges":[1]}]}]},{"kind":"model","name":"test/desk","started_at":1798282601640944,"ended_at":1798282601640974,"input":[[0,4],[5,7]],"output":8,"request":2,"attributes":{"finish_reason":"stop"},"charges":[2]},{"kind":"memory","name":"save","started_at":1798282601641056,"ended_at":1798282601648878},{"kind":"memory","name":"finish","started_at":1798282601648991,"ended_at":1798282601648998}]},"messages":[{"role":"system","parts":[{"type":"text","text":"Be brief."}]},{"role":"user","parts":[{"type":"text","text":"Oslo?"}]},{"role":"assistant","parts":[{"type":"tool-call","tool_call_id":"call_4d9e0a02cdc8","tool_name":"weather","args":{"city":"Oslo"}}]},{"role":"tool","parts":[{"type":"tool-result","tool_call_id":"call_4d9e0a02cdc8","tool_name":"weather","output":"Sunny in Oslo"}]},{"role":"user","parts":[{"type":"text","text":"Sure?"}]},{"role":"assistant","parts":[{"type":"tool-call","tool_call_id":"call_c3021f6bbd4e","tool_name":"agent-expert","args":{"prompt":"Sure?"}}]},{"role":"tool","parts":[{"type":"tool-result","tool_call_id":"call_c3021f6bbd4e","tool_name":"agent-expert","output":"Yes."}]}],"values":[{"city":"Oslo"},"Sunny in Oslo",{"tools":[{"name":"weather","description":"The weather in a city.","parameters":{"additionalProperties":false,"properties":{"city":{"type":"string"}},"required":["city"],"type":"object"}},{"name":"agent-expert","description":"Ask the expert agent.","parameters":{"type":"object","properties":{"prompt":{"type":"string","description":"The task, with all that is needed to do it."}},"required":["prompt"],"additionalProperties":false}}],"tool_choice":"auto","settings":{},"output_schema":null,"stream":false},{"role":"assistant","parts":[{"type":"tool-call","tool_call_id":"","tool_name":"agent-expert","args":{"prompt":"Sure?"}}]},{"tools":[],"tool_choice":"auto","settings":{},"output_schema":null,"stream":false},{"role":"assistant","parts":[{"type":"text","text":"Yes."}]},"Yes.",{"prompt":"Sure?"},{"role":"assistant","parts":[{"type":"text","text":"Sunny. \u0000\ud83d"}]},"Sunny. \u0000\ud83d"]}');
INSERT INTO "legato_run_details" VALUES('894f22bf50ecd4779260b87b','{"root":{"kind":"agent","name":"desk","started_at":1798282601649664,"ended_at":1798282601651125,"status":"error","error":{"type":"ModelError","message":"no such model","status":404,"location":null},"input":[[7,8]],"output":1,"spans":[{"kind":"memory","name":"load","started_at":1798282601650340,"ended_at":1798282601650782},{"kind":"model","name":"test/desk","started_at":1798282601650936,"ended_at":1798282601650971,"status":"error","error":{"type":"ModelError","message":"no such model","status":404,"location":null},"input":[[0,8]],"request":0,"charges":[0]}]},"messages":[{"role":"system","parts":[{"type":"text","text":"Be brief."}]},{"role":"user","parts":[{"type":"text","text":"Oslo?"}]},{"role":"assistant","parts":[{"type":"tool-call","tool_call_id":"call_4d9e0a02cdc8","tool_name":"weather","args":{"city":"Oslo"}}]},{"role":"tool","parts":[{"type":"tool-result","tool_call_id":"call_4d9e0a02cdc8","tool_name":"weather","output":"Sunny in Oslo"}]},{"role":"assistant","parts":[{"type":"tool-call","tool_call_id":"call_c3021f6bbd4e","tool_name":"agent-expert","args":{"prompt":"Sure?"}}]},{"role":"tool","parts":[{"type":"tool-result","tool_call_id":"call_c3021f6bbd4e","tool_name":"agent-expert","output":"Yes."}]},{"role":"assistant","parts":[{"type":"text","text":"Sunny. \u0000\ud83d"}]},{"role":"user","parts":[{"type":"text","text":"More?"}]}],"values":[{"tools":[{"name":"weather","description":"The weather in a city.","parameters":{"additionalProperties":false,"properties":{"city":{"type":"string"}},"required":["city"],"type":"object"}},{"name":"agent-expert","description":"Ask the expert agent.","parameters":{"type":"object","properties":{"prompt":{"type":"string","description":"The task, with all that is needed to do it."}},"required":["prompt"],"additionalProperties":false}}],"tool_choice":"auto","settings":{},"output_schema":null,"stream":false},""]}');
CREATE TABLE legato_run_models (
            key TEXT NOT NULL REFERENCES legato_runs ON DELETE CASCADE,
            model TEXT NOT NULL,
            
        input_tokens BIGINT NOT NULL,
        output_tokens BIGINT NOT NULL,
        cache_read_tokens BIGINT NOT NULL,
        cache_write_tokens BIGINT NOT NULL,
        reasoning_tokens BIGINT NOT NULL,
        requests BIGINT NOT NULL,
        cost BIGINT,
            PRIMARY KEY (key, model)
        );
INSERT INTO "legato_run_models" VALUES('4d9e0a02cdc8f916c62f9991','test/desk',10,5,0,0,0,1,20000000);
INSERT INTO "legato_run_models" VALUES('c3021f6bbd4eecc919a0af43','test/desk',20,10,0,0,0,2,40000000);
INSERT INTO "legato_run_models" VALUES('c3021f6bbd4eecc919a0af43','test/expert',10,5,0,0,0,1,20000000);
INSERT INTO "legato_run_models" VALUES('894f22bf50ecd4779260b87b','test/desk',0,0,0,0,0,1,0);
CREATE TABLE legato_run_scores (
            key TEXT NOT NULL,
            id TEXT NOT NULL,
            resource TEXT,
            started_at BIGINT NOT NULL,
            score TEXT NOT NULL,
            PRIMARY KEY (key, id)
        );
INSERT INTO "legato_run_scores" VALUES('c3021f6bbd4eecc919a0af43','c3021f6bbd4eecc919a0af43:0000','ada',1798282601621759,'{"scorer_id":"quality","score":0.75,"agent":"desk","reason":"Mostly right.","cost":"0"}');
CREATE TABLE legato_runlog_version (version INTEGER NOT NULL);
INSERT INTO "legato_runlog_version" VALUES(1);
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
        );
INSERT INTO "legato_runs" VALUES('4d9e0a02cdc8f916c62f9991','paused','desk','t','ada','tool-calls',1798282601592421,1798282601620935,10,5,0,0,0,1,20000000,'{"key":"4d9e0a02cdc8f916c62f9991","run_id":"paused","kind":"agent","agent":"desk","answered_by":"desk","started_at":1798282601592421,"ended_at":1798282601620935,"finish_reason":"tool-calls","thread":"t","resource":"ada","charges":[["test/desk",{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{}},"0.00002"]]}');
INSERT INTO "legato_runs" VALUES('c3021f6bbd4eecc919a0af43','resumed','desk','t','ada','stop',1798282601621759,1798282601649154,30,15,0,0,0,3,60000000,'{"key":"c3021f6bbd4eecc919a0af43","run_id":"resumed","kind":"agent","agent":"desk","answered_by":"desk","started_at":1798282601621759,"ended_at":1798282601649154,"finish_reason":"stop","thread":"t","resource":"ada","continued_run_id":"paused","charges":[["test/desk",{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{}},"0.00002"],["test/expert",{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{}},"0.00002"],["test/desk",{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{}},"0.00002"]]}');
INSERT INTO "legato_runs" VALUES('894f22bf50ecd4779260b87b','failed','desk','t','ada','error',1798282601649660,1798282601651140,0,0,0,0,0,1,0,'{"key":"894f22bf50ecd4779260b87b","run_id":"failed","kind":"agent","agent":"desk","answered_by":"desk","started_at":1798282601649660,"ended_at":1798282601651140,"finish_reason":"error","thread":"t","resource":"ada","error":{"type":"ModelError","message":"no such model","status":404,"location":null},"charges":[["test/desk",{"input_tokens":0,"output_tokens":0,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{}},"0"]]}');
CREATE INDEX legato_run_scores_by_resource ON legato_run_scores (resource) WHERE resource IS NOT NULL;
CREATE INDEX legato_run_scores_by_time ON legato_run_scores (started_at);
CREATE INDEX legato_runs_by_time ON legato_runs (started_at, key);
CREATE INDEX legato_runs_by_run_id ON legato_runs (run_id, started_at, key) WHERE run_id IS NOT NULL;
CREATE INDEX legato_runs_by_thread ON legato_runs (thread, started_at, key) WHERE thread IS NOT NULL;
CREATE INDEX legato_runs_by_agent ON legato_runs (agent, started_at, key) WHERE agent IS NOT NULL;
CREATE INDEX legato_runs_by_finish_reason ON legato_runs (finish_reason, started_at, key) WHERE finish_reason IS NOT NULL;
CREATE INDEX legato_runs_by_agent_finish_reason ON legato_runs (agent, finish_reason, started_at, key) WHERE agent IS NOT NULL;
CREATE INDEX legato_runs_by_resource ON legato_runs (resource, started_at, key) WHERE resource IS NOT NULL;
CREATE INDEX legato_runs_by_resource_agent ON legato_runs (resource, agent, started_at, key) WHERE resource IS NOT NULL;
CREATE INDEX legato_runs_by_resource_finish_reason ON legato_runs (resource, finish_reason, started_at, key) WHERE resource IS NOT NULL;
CREATE INDEX legato_runs_by_resource_agent_finish_reason ON legato_runs (resource, agent, finish_reason, started_at, key) WHERE resource IS NOT NULL;
COMMIT;

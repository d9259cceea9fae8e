PRAGMA application_id = 1281848431;
BEGIN TRANSACTION;
CREATE TABLE legato_run_details (
            key TEXT PRIMARY KEY REFERENCES legato_runs ON DELETE CASCADE,
            details TEXT NOT NULL
        );
INSERT INTO "legato_run_details" VALUES('75cc43cb922cb7f79e353033','{"root":{"kind":"agent","name":"desk","started_at":1798283153888865,"ended_at":1798283153921018,"status":"tool-calls","input":[[1,2]],"output":3,"spans":[{"kind":"memory","name":"load","started_at":1798283153913806,"ended_at":1798283153914470},{"kind":"model","name":"test/desk","started_at":1798283153914610,"ended_at":1798283153914730,"input":[[0,2]],"output":1,"request":0,"attributes":{"finish_reason":"tool-calls"},"charges":[0]},{"kind":"tool","name":"weather","started_at":1798283153916898,"ended_at":1798283153917152,"status":"paused","input":2,"attributes":{"tool_call_id":"call_75cc43cb922c"}},{"kind":"memory","name":"save","started_at":1798283153917270,"ended_at":1798283153920894},{"kind":"memory","name":"finish","started_at":1798283153920955,"ended_at":1798283153920960}]},"messages":[{"role":"system","parts":[{"type":"text","text":"Be brief."}]},{"role":"user","parts":[{"type":"text","text":"Oslo?"}]}],"values":[{"tools":[{"name":"weather","description":"The weather in a city.","parameters":{"additionalProperties":false,"properties":{"city":{"type":"string"}},"required":["city"],"type":"object"}},{"name":"agent-expert","description":"Ask the expert agent.","parameters":{"type":"object","properties":{"prompt":{"type":"string","description":"The task, with all that is needed to do it."}},"required":["prompt"],"additionalProperties":false}}],"tool_choice":"auto","settings":{},"output_schema":null,"stream":false},{"role":"assistant","parts":[{"type":"tool-call","tool_call_id":"","tool_name":"weather","args":{"city":"Oslo"}}]},{"city":"Oslo"},""]}');
INSERT INTO "legato_run_details" VALUES('a1784eb8e92ee2c6dd279669','{"root":{"kind":"agent","name":"desk","started_at":1798283153921845,"ended_at":1798283153948061,"status":"stop","input":[],"output":9,"spans":[{"kind":"memory","name":"load","started_at":1798283153924040,"ended_at":1798283153940111},{"kind":"tool","name":"weather","started_at":1798283153940263,"ended_at":1798283153940881,"input":0,"output":1,"attributes":{"tool_call_id":"call_75cc43cb922c"}},{"kind":"memory","name":"save","started_at":1798283153940988,"ended_at":1798283153941834},{"kind":"model","name":"test/desk","started_at":1798283153942004,"ended_at":1798283153942068,"input":[[0,4]],"output":3,"request":2,"attributes":{"finish_reason":"tool-calls"},"charges":[0]},{"kind":"tool","name":"agent-expert","started_at":1798283153942546,"ended_at":1798283153942982,"input":7,"output":6,"attributes":{"tool_call_id":"call_a1784eb8e92e"},"spans":[{"kind":"agent","name":"expert","started_at":1798283153942771,"ended_at":1798283153942965,"status":"stop","input":[[4,5]],"output":6,"attributes":{"run_id":"fb86385e0eab2426491a95b3"},"spans":[{"kind":"model","name":"test/expert","started_at":1798283153942874,"ended_at":1798283153942918,"input":[[4,5]],"output":5,"request":4,"attributes":{"finish_reason":"stop"},"charges":[1]}]}]},{"kind":"model","name":"test/desk","started_at":1798283153943035,"ended_at":1798283153943067,"input":[[0,4],[5,7]],"output":8,"request":2,"attributes":{"finish_reason":"stop"},"charges":[2]},{"kind":"memory","name":"save","started_at":1798283153943136,"ended_at":1798283153943820},{"kind":"memory","name":"finish","started_at":1798283153947908,"ended_at":1798283153947918}]},"messages":[{"role":"system","parts":[{"type":"text","text":"Be brief."}]},{"role":"user","parts":[{"type":"text","text":"Oslo?"}]},{"role":"assistant","parts":[{"type":"tool-call","tool_call_id":"call_75cc43cb922c","tool_name":"weather","args":{"city":"Oslo"}}]},{"role":"tool","parts":[{"type":"tool-result","tool_call_id":"call_75cc43cb922c","tool_name":"weather","output":"Sunny in Oslo"}]},{"role":"user","parts":[{"type":"text","text":"Sure?"}]},{"role":"assistant","parts":[{"type":"tool-call","tool_call_id":"call_a1784eb8e92e","tool_name":"agent-expert","args":{"prompt":"Sure?"}}]},{"role":"tool","parts":[{"type":"tool-result","tool_call_id":"call_a1784eb8e92e","tool_name":"agent-expert","output":"Yes."}]}],"values":[{"city":"Oslo"},"Sunny in Oslo",{"tools":[{"name":"weather","description":"The weather in a city.","parameters":{"additionalProperties":false,"properties":{"city":{"type":"string"}},"required":["city"],"type":"object"}},{"name":"agent-expert","description":"Ask the expert agent.","parameters":{"type":"object","properties":{"prompt":{"type":"string","description":"The task, with all that is needed to do it."}},"required":["prompt"],"additionalProperties":false}}],"tool_choice":"auto","settings":{},"output_schema":null,"stream":false},{"role":"assistant","parts":[{"type":"tool-call","tool_call_id":"","tool_name":"agent-expert","args":{"prompt":"Sure?"}}]},{"tools":[],"tool_choice":"auto","settings":{},"output_schema":null,"stream":false},{"role":"assistant","parts":[{"type":"text","text":"Yes."}]},"Yes.",{"prompt":"Sure?"},{"role":"assistant","parts":[{"type":"text","text":"Sunny. \u0000\ud83d"}]},"Sunny. \u0000\ud83d"]}');
INSERT INTO "legato_run_details" VALUES('6a87803d663548064301a984','{"root":{"kind":"agent","name":"desk","started_at":1798283153948545,"ended_at":1798283153952432,"status":"error","error":{"type":"ModelError","message":"no such model","status":404,"location":null},"input":[[7,8]],"output":1,"spans":[{"kind":"memory","name":"load","started_at":1798283153951669,"ended_at":1798283153952133},{"kind":"model","name":"test/desk","started_at":1798283153952244,"ended_at":1798283153952273,"status":"error","error":{"type":"ModelError","message":"no such model","status":404,"location":null},"input":[[0,8]],"request":0,"charges":[0]}]},"messages":[{"role":"system","parts":[{"type":"text","text":"Be brief."}]},{"role":"user","parts":[{"type":"text","text":"Oslo?"}]},{"role":"assistant","parts":[{"type":"tool-call","tool_call_id":"call_75cc43cb922c","tool_name":"weather","args":{"city":"Oslo"}}]},{"role":"tool","parts":[{"type":"tool-result","tool_call_id":"call_75cc43cb922c","tool_name":"weather","output":"Sunny in Oslo"}]},{"role":"assistant","parts":[{"type":"tool-call","tool_call_id":"call_a1784eb8e92e","tool_name":"agent-expert","args":{"prompt":"Sure?"}}]},{"role":"tool","parts":[{"type":"tool-result","tool_call_id":"call_a1784eb8e92e","tool_name":"agent-expert","output":"Yes."}]},{"role":"assistant","parts":[{"type":"text","text":"Sunny. \u0000\ud83d"}]},{"role":"user","parts":[{"type":"text","text":"More?"}]}],"values":[{"tools":[{"name":"weather","description":"The weather in a city.","parameters":{"additionalProperties":false,"properties":{"city":{"type":"string"}},"required":["city"],"type":"object"}},{"name":"agent-expert","description":"Ask the expert agent.","parameters":{"type":"object","properties":{"prompt":{"type":"string","description":"The task, with all that is needed to do it."}},"required":["prompt"],"additionalProperties":false}}],"tool_choice":"auto","settings":{},"output_schema":null,"stream":false},""]}');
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
INSERT INTO "legato_run_models" VALUES('75cc43cb922cb7f79e353033','test/desk',10,5,0,0,0,1,20000000);
INSERT INTO "legato_run_models" VALUES('a1784eb8e92ee2c6dd279669','test/desk',20,10,0,0,0,2,40000000);
INSERT INTO "legato_run_models" VALUES('a1784eb8e92ee2c6dd279669','test/expert',10,5,0,0,0,1,20000000);
INSERT INTO "legato_run_models" VALUES('6a87803d663548064301a984','test/desk',0,0,0,0,0,1,0);
CREATE TABLE legato_run_scores (
            key TEXT NOT NULL,
            id TEXT NOT NULL,
            resource TEXT,
            started_at BIGINT NOT NULL,
            score TEXT NOT NULL,
            PRIMARY KEY (key, id)
        );
INSERT INTO "legato_run_scores" VALUES('a1784eb8e92ee2c6dd279669','a1784eb8e92ee2c6dd279669:0000','ada',1798283153921840,'{"scorer_id":"quality","score":0.75,"agent":"desk","reason":"Mostly right.","cost":"0"}');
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
INSERT INTO "legato_runs" VALUES('75cc43cb922cb7f79e353033','paused','desk','t','ada','tool-calls',1798283153888854,1798283153921035,10,5,0,0,0,1,20000000,'{"key":"75cc43cb922cb7f79e353033","run_id":"paused","kind":"agent","agent":"desk","answered_by":"desk","started_at":1798283153888854,"ended_at":1798283153921035,"finish_reason":"tool-calls","thread":"t","resource":"ada","charges":[["test/desk",{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{}},"0.00002"]]}');
INSERT INTO "legato_runs" VALUES('a1784eb8e92ee2c6dd279669','resumed','desk','t','ada','stop',1798283153921840,1798283153948079,30,15,0,0,0,3,60000000,'{"key":"a1784eb8e92ee2c6dd279669","run_id":"resumed","kind":"agent","agent":"desk","answered_by":"desk","started_at":1798283153921840,"ended_at":1798283153948079,"finish_reason":"stop","thread":"t","resource":"ada","continued_run_id":"paused","charges":[["test/desk",{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{}},"0.00002"],["test/expert",{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{}},"0.00002"],["test/desk",{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{}},"0.00002"]]}');
INSERT INTO "legato_runs" VALUES('6a87803d663548064301a984','failed','desk','t','ada','error',1798283153948542,1798283153952444,0,0,0,0,0,1,0,'{"key":"6a87803d663548064301a984","run_id":"failed","kind":"agent","agent":"desk","answered_by":"desk","started_at":1798283153948542,"ended_at":1798283153952444,"finish_reason":"error","thread":"t","resource":"ada","error":{"type":"ModelError","message":"no such model","status":404,"location":null},"charges":[["test/desk",{"input_tokens":0,"output_tokens":0,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{}},"0"]]}');
CREATE INDEX legato_run_scores_by_resource ON legato_run_scores (resource) WHERE resource IS NOT NULL;
CREATE INDEX legato_run_scores_by_time ON legato_run_scores (started_at);
CREATE INDEX legato_runs_by_time ON legato_runs (started_at, key);
CREATE INDEX legato_runs_by_run_id ON legato_runs (run_id, started_at, key);
CREATE INDEX legato_runs_by_thread ON legato_runs (thread, started_at, key) WHERE thread IS NOT NULL;
CREATE INDEX legato_runs_by_agent ON legato_runs (agent, started_at, key);
CREATE INDEX legato_runs_by_finish_reason ON legato_runs (finish_reason, started_at, key);
CREATE INDEX legato_runs_by_agent_finish_reason ON legato_runs (agent, finish_reason, started_at, key);
CREATE INDEX legato_runs_by_resource ON legato_runs (resource, started_at, key) WHERE resource IS NOT NULL;
CREATE INDEX legato_runs_by_resource_agent ON legato_runs (resource, agent, started_at, key) WHERE resource IS NOT NULL;
CREATE INDEX legato_runs_by_resource_finish_reason ON legato_runs (resource, finish_reason, started_at, key) WHERE resource IS NOT NULL;
CREATE INDEX legato_runs_by_resource_agent_finish_reason ON legato_runs (resource, agent, finish_reason, started_at, key) WHERE resource IS NOT NULL;
COMMIT;

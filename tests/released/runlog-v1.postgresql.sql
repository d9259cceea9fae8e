SELECT pg_catalog.set_config('search_path', '', false);
CREATE TABLE public.legato_run_details (
    key text NOT NULL,
    details text NOT NULL
);
CREATE TABLE public.legato_run_models (
    key text NOT NULL,
    model text NOT NULL,
    input_tokens bigint NOT NULL,
    output_tokens bigint NOT NULL,
    cache_read_tokens bigint NOT NULL,
    cache_write_tokens bigint NOT NULL,
    reasoning_tokens bigint NOT NULL,
    requests bigint NOT NULL,
    cost bigint
);
CREATE TABLE public.legato_run_scores (
    key text NOT NULL,
    id text NOT NULL,
    resource text,
    started_at bigint NOT NULL,
    score text NOT NULL
);
CREATE TABLE public.legato_runlog_version (
    version integer NOT NULL
);
CREATE TABLE public.legato_runs (
    key text NOT NULL,
    run_id text NOT NULL,
    agent text NOT NULL,
    thread text,
    resource text,
    finish_reason text NOT NULL,
    started_at bigint NOT NULL,
    ended_at bigint NOT NULL,
    input_tokens bigint NOT NULL,
    output_tokens bigint NOT NULL,
    cache_read_tokens bigint NOT NULL,
    cache_write_tokens bigint NOT NULL,
    reasoning_tokens bigint NOT NULL,
    requests bigint NOT NULL,
    cost bigint,
    summary text NOT NULL
);
INSERT INTO public.legato_run_details VALUES ('9a86a6d619ba52c7867c1a6d', '{"root":{"kind":"agent","name":"desk","started_at":1798283157529748,"ended_at":1798283157568268,"status":"tool-calls","input":[[1,2]],"output":3,"spans":[{"kind":"memory","name":"load","started_at":1798283157558082,"ended_at":1798283157560437},{"kind":"model","name":"test/desk","started_at":1798283157560640,"ended_at":1798283157560727,"input":[[0,2]],"output":1,"request":0,"attributes":{"finish_reason":"tool-calls"},"charges":[0]},{"kind":"tool","name":"weather","started_at":1798283157564346,"ended_at":1798283157564420,"status":"paused","input":2,"attributes":{"tool_call_id":"call_9a86a6d619ba"}},{"kind":"memory","name":"save","started_at":1798283157564550,"ended_at":1798283157568126},{"kind":"memory","name":"finish","started_at":1798283157568198,"ended_at":1798283157568205}]},"messages":[{"role":"system","parts":[{"type":"text","text":"Be brief."}]},{"role":"user","parts":[{"type":"text","text":"Oslo?"}]}],"values":[{"tools":[{"name":"weather","description":"The weather in a city.","parameters":{"additionalProperties":false,"properties":{"city":{"type":"string"}},"required":["city"],"type":"object"}},{"name":"agent-expert","description":"Ask the expert agent.","parameters":{"type":"object","properties":{"prompt":{"type":"string","description":"The task, with all that is needed to do it."}},"required":["prompt"],"additionalProperties":false}}],"tool_choice":"auto","settings":{},"output_schema":null,"stream":false},{"role":"assistant","parts":[{"type":"tool-call","tool_call_id":"","tool_name":"weather","args":{"city":"Oslo"}}]},{"city":"Oslo"},""]}');
INSERT INTO public.legato_run_details VALUES ('4a54df7925f89e996ca22707', '{"root":{"kind":"agent","name":"desk","started_at":1798283157570612,"ended_at":1798283157590096,"status":"stop","input":[],"output":9,"spans":[{"kind":"memory","name":"load","started_at":1798283157574648,"ended_at":1798283157577522},{"kind":"tool","name":"weather","started_at":1798283157577632,"ended_at":1798283157578006,"input":0,"output":1,"attributes":{"tool_call_id":"call_9a86a6d619ba"}},{"kind":"memory","name":"save","started_at":1798283157578110,"ended_at":1798283157581914},{"kind":"model","name":"test/desk","started_at":1798283157582078,"ended_at":1798283157582143,"input":[[0,4]],"output":3,"request":2,"attributes":{"finish_reason":"tool-calls"},"charges":[0]},{"kind":"tool","name":"agent-expert","started_at":1798283157583005,"ended_at":1798283157583436,"input":7,"output":6,"attributes":{"tool_call_id":"call_4a54df7925f8"},"spans":[{"kind":"agent","name":"expert","started_at":1798283157583197,"ended_at":1798283157583412,"status":"stop","input":[[4,5]],"output":6,"attributes":{"run_id":"a8dcab7dda23cc5a491cc828"},"spans":[{"kind":"model","name":"test/expert","started_at":1798283157583301,"ended_at":1798283157583365,"input":[[4,5]],"output":5,"request":4,"attributes":{"finish_reason":"stop"},"charges":[1]}]}]},{"kind":"model","name":"test/desk","started_at":1798283157583486,"ended_at":1798283157583512,"input":[[0,4],[5,7]],"output":8,"request":2,"attributes":{"finish_reason":"stop"},"charges":[2]},{"kind":"memory","name":"save","started_at":1798283157583590,"ended_at":1798283157589892},{"kind":"memory","name":"finish","started_at":1798283157589964,"ended_at":1798283157589972}]},"messages":[{"role":"system","parts":[{"type":"text","text":"Be brief."}]},{"role":"user","parts":[{"type":"text","text":"Oslo?"}]},{"role":"assistant","parts":[{"type":"tool-call","tool_call_id":"call_9a86a6d619ba","tool_name":"weather","args":{"city":"Oslo"}}]},{"role":"tool","parts":[{"type":"tool-result","tool_call_id":"call_9a86a6d619ba","tool_name":"weather","output":"Sunny in Oslo"}]},{"role":"user","parts":[{"type":"text","text":"Sure?"}]},{"role":"assistant","parts":[{"type":"tool-call","tool_call_id":"call_4a54df7925f8","tool_name":"agent-expert","args":{"prompt":"Sure?"}}]},{"role":"tool","parts":[{"type":"tool-result","tool_call_id":"call_4a54df7925f8","tool_name":"agent-expert","output":"Yes."}]}],"values":[{"city":"Oslo"},"Sunny in Oslo",{"tools":[{"name":"weather","description":"The weather in a city.","parameters":{"additionalProperties":false,"properties":{"city":{"type":"string"}},"required":["city"],"type":"object"}},{"name":"agent-expert","description":"Ask the expert agent.","parameters":{"type":"object","properties":{"prompt":{"type":"string","description":"The task, with all that is needed to do it."}},"required":["prompt"],"additionalProperties":false}}],"tool_choice":"auto","settings":{},"output_schema":null,"stream":false},{"role":"assistant","parts":[{"type":"tool-call","tool_call_id":"","tool_name":"agent-expert","args":{"prompt":"Sure?"}}]},{"tools":[],"tool_choice":"auto","settings":{},"output_schema":null,"stream":false},{"role":"assistant","parts":[{"type":"text","text":"Yes."}]},"Yes.",{"prompt":"Sure?"},{"role":"assistant","parts":[{"type":"text","text":"Sunny. \u0000\ud83d"}]},"Sunny. \u0000\ud83d"]}');
INSERT INTO public.legato_run_details VALUES ('643b9cb09b207cb52c5d2876', '{"root":{"kind":"agent","name":"desk","started_at":1798283157590615,"ended_at":1798283157596597,"status":"error","error":{"type":"ModelError","message":"no such model","status":404,"location":null},"input":[[7,8]],"output":1,"spans":[{"kind":"memory","name":"load","started_at":1798283157593757,"ended_at":1798283157596258},{"kind":"model","name":"test/desk","started_at":1798283157596414,"ended_at":1798283157596458,"status":"error","error":{"type":"ModelError","message":"no such model","status":404,"location":null},"input":[[0,8]],"request":0,"charges":[0]}]},"messages":[{"role":"system","parts":[{"type":"text","text":"Be brief."}]},{"role":"user","parts":[{"type":"text","text":"Oslo?"}]},{"role":"assistant","parts":[{"type":"tool-call","tool_call_id":"call_9a86a6d619ba","tool_name":"weather","args":{"city":"Oslo"}}]},{"role":"tool","parts":[{"type":"tool-result","tool_call_id":"call_9a86a6d619ba","tool_name":"weather","output":"Sunny in Oslo"}]},{"role":"assistant","parts":[{"type":"tool-call","tool_call_id":"call_4a54df7925f8","tool_name":"agent-expert","args":{"prompt":"Sure?"}}]},{"role":"tool","parts":[{"type":"tool-result","tool_call_id":"call_4a54df7925f8","tool_name":"agent-expert","output":"Yes."}]},{"role":"assistant","parts":[{"type":"text","text":"Sunny. \u0000\ud83d"}]},{"role":"user","parts":[{"type":"text","text":"More?"}]}],"values":[{"tools":[{"name":"weather","description":"The weather in a city.","parameters":{"additionalProperties":false,"properties":{"city":{"type":"string"}},"required":["city"],"type":"object"}},{"name":"agent-expert","description":"Ask the expert agent.","parameters":{"type":"object","properties":{"prompt":{"type":"string","description":"The task, with all that is needed to do it."}},"required":["prompt"],"additionalProperties":false}}],"tool_choice":"auto","settings":{},"output_schema":null,"stream":false},""]}');
INSERT INTO public.legato_run_models VALUES ('9a86a6d619ba52c7867c1a6d', 'test/desk', 10, 5, 0, 0, 0, 1, 20000000);
INSERT INTO public.legato_run_models VALUES ('4a54df7925f89e996ca22707', 'test/desk', 20, 10, 0, 0, 0, 2, 40000000);
INSERT INTO public.legato_run_models VALUES ('4a54df7925f89e996ca22707', 'test/expert', 10, 5, 0, 0, 0, 1, 20000000);
INSERT INTO public.legato_run_models VALUES ('643b9cb09b207cb52c5d2876', 'test/desk', 0, 0, 0, 0, 0, 1, 0);
INSERT INTO public.legato_run_scores VALUES ('4a54df7925f89e996ca22707', '4a54df7925f89e996ca22707:0000', 'ada', 1798283157570608, '{"scorer_id":"quality","score":0.75,"agent":"desk","reason":"Mostly right.","cost":"0"}');
INSERT INTO public.legato_runlog_version VALUES (1);
INSERT INTO public.legato_runs VALUES ('9a86a6d619ba52c7867c1a6d', 'paused', 'desk', 't', 'ada', 'tool-calls', 1798283157529732, 1798283157568292, 10, 5, 0, 0, 0, 1, 20000000, '{"key":"9a86a6d619ba52c7867c1a6d","run_id":"paused","kind":"agent","agent":"desk","answered_by":"desk","started_at":1798283157529732,"ended_at":1798283157568292,"finish_reason":"tool-calls","thread":"t","resource":"ada","charges":[["test/desk",{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{}},"0.00002"]]}');
INSERT INTO public.legato_runs VALUES ('4a54df7925f89e996ca22707', 'resumed', 'desk', 't', 'ada', 'stop', 1798283157570608, 1798283157590113, 30, 15, 0, 0, 0, 3, 60000000, '{"key":"4a54df7925f89e996ca22707","run_id":"resumed","kind":"agent","agent":"desk","answered_by":"desk","started_at":1798283157570608,"ended_at":1798283157590113,"finish_reason":"stop","thread":"t","resource":"ada","continued_run_id":"paused","charges":[["test/desk",{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{}},"0.00002"],["test/expert",{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{}},"0.00002"],["test/desk",{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{}},"0.00002"]]}');
INSERT INTO public.legato_runs VALUES ('643b9cb09b207cb52c5d2876', 'failed', 'desk', 't', 'ada', 'error', 1798283157590610, 1798283157596615, 0, 0, 0, 0, 0, 1, 0, '{"key":"643b9cb09b207cb52c5d2876","run_id":"failed","kind":"agent","agent":"desk","answered_by":"desk","started_at":1798283157590610,"ended_at":1798283157596615,"finish_reason":"error","thread":"t","resource":"ada","error":{"type":"ModelError","message":"no such model","status":404,"location":null},"charges":[["test/desk",{"input_tokens":0,"output_tokens":0,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{}},"0"]]}');
ALTER TABLE ONLY public.legato_run_details
    ADD CONSTRAINT legato_run_details_pkey PRIMARY KEY (key);
ALTER TABLE ONLY public.legato_run_models
    ADD CONSTRAINT legato_run_models_pkey PRIMARY KEY (key, model);
ALTER TABLE ONLY public.legato_run_scores
    ADD CONSTRAINT legato_run_scores_pkey PRIMARY KEY (key, id);
ALTER TABLE ONLY public.legato_runs
    ADD CONSTRAINT legato_runs_pkey PRIMARY KEY (key);
CREATE INDEX legato_run_scores_by_resource ON public.legato_run_scores USING btree (resource) WHERE (resource IS NOT NULL);
CREATE INDEX legato_run_scores_by_time ON public.legato_run_scores USING btree (started_at);
CREATE INDEX legato_runs_by_agent ON public.legato_runs USING btree (agent, started_at, key);
CREATE INDEX legato_runs_by_agent_finish_reason ON public.legato_runs USING btree (agent, finish_reason, started_at, key);
CREATE INDEX legato_runs_by_finish_reason ON public.legato_runs USING btree (finish_reason, started_at, key);
CREATE INDEX legato_runs_by_resource ON public.legato_runs USING btree (resource, started_at, key) WHERE (resource IS NOT NULL);
CREATE INDEX legato_runs_by_resource_agent ON public.legato_runs USING btree (resource, agent, started_at, key) WHERE (resource IS NOT NULL);
CREATE INDEX legato_runs_by_resource_agent_finish_reason ON public.legato_runs USING btree (resource, agent, finish_reason, started_at, key) WHERE (resource IS NOT NULL);
CREATE INDEX legato_runs_by_resource_finish_reason ON public.legato_runs USING btree (resource, finish_reason, started_at, key) WHERE (resource IS NOT NULL);
CREATE INDEX legato_runs_by_run_id ON public.legato_runs USING btree (run_id, started_at, key);
CREATE INDEX legato_runs_by_thread ON public.legato_runs USING btree (thread, started_at, key) WHERE (thread IS NOT NULL);
CREATE INDEX legato_runs_by_time ON public.legato_runs USING btree (started_at, key);
ALTER TABLE ONLY public.legato_run_details
    ADD CONSTRAINT legato_run_details_key_fkey FOREIGN KEY (key) REFERENCES public.legato_runs(key) ON DELETE CASCADE;
ALTER TABLE ONLY public.legato_run_models
    ADD CONSTRAINT legato_run_models_key_fkey FOREIGN KEY (key) REFERENCES public.legato_runs(key) ON DELETE CASCADE;

SELECT pg_catalog.set_config('search_path', '', false);
CREATE TABLE public.legato_run_details (
    key text NOT NULL,
    details text NOT NULL
);
CREATE TABLE public.legato_run_feedback (
    run_id text NOT NULL,
    name text NOT NULL,
    author text NOT NULL,
    key text,
    started_at bigint NOT NULL,
    resource text,
    tenant text,
    number double precision,
    label text,
    feedback text NOT NULL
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
    cost bigint,
    estimated_requests bigint DEFAULT 0 NOT NULL
);
CREATE TABLE public.legato_run_scores (
    key text NOT NULL,
    id text NOT NULL,
    resource text,
    started_at bigint NOT NULL,
    score text NOT NULL,
    tenant text,
    name text,
    number double precision
);
CREATE TABLE public.legato_run_sums (
    hour bigint NOT NULL,
    agent text NOT NULL,
    tenant text NOT NULL,
    resource text NOT NULL,
    model text NOT NULL,
    runs bigint NOT NULL,
    failures bigint NOT NULL,
    priced_runs bigint NOT NULL,
    millionths bigint NOT NULL,
    picodollars bigint NOT NULL,
    microseconds bigint NOT NULL,
    input_tokens bigint NOT NULL,
    output_tokens bigint NOT NULL,
    cache_read_tokens bigint NOT NULL,
    cache_write_tokens bigint NOT NULL,
    reasoning_tokens bigint NOT NULL,
    requests bigint NOT NULL,
    estimated_requests bigint NOT NULL,
    longest bigint NOT NULL
);
CREATE TABLE public.legato_run_words (
    id bigint NOT NULL,
    key text NOT NULL,
    words text NOT NULL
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
    summary text NOT NULL,
    tenant text,
    status text DEFAULT 'finished'::text NOT NULL,
    heartbeat_at bigint,
    next_key text,
    is_durable integer DEFAULT 0 NOT NULL,
    is_evaluation integer DEFAULT 0 NOT NULL,
    estimated_requests bigint DEFAULT 0 NOT NULL
);
INSERT INTO public.legato_run_details VALUES ('ae4250bc26e5eeca8e53a298', '{"root":{"kind":"agent","name":"desk","started_at":1798763581345310,"ended_at":1798763581347400,"status":"stop","input":[[0,1]],"output":5,"spans":[{"kind":"model","name":"test/desk","started_at":1798763581345910,"ended_at":1798763581346056,"input":[[0,1]],"output":1,"request":0,"attributes":{"finish_reason":"tool-calls"},"charges":[0]},{"kind":"tool","name":"weather","started_at":1798763581346269,"ended_at":1798763581347140,"input":2,"output":3,"attributes":{"tool_call_id":"call_ae4250bc26e5"}},{"kind":"model","name":"test/desk","started_at":1798763581347249,"ended_at":1798763581347303,"input":[[0,3]],"output":4,"request":0,"attributes":{"finish_reason":"stop"},"charges":[1]}]},"messages":[{"role":"user","parts":[{"type":"text","text":"Oslo?"}]},{"role":"assistant","parts":[{"type":"tool-call","tool_call_id":"call_ae4250bc26e5","tool_name":"weather","args":{"city":"Oslo"}}]},{"role":"tool","parts":[{"type":"tool-result","tool_call_id":"call_ae4250bc26e5","tool_name":"weather","output":"Sunny in Oslo"}]}],"values":[{"tools":[{"name":"weather","description":"The weather in a city.","parameters":{"additionalProperties":false,"properties":{"city":{"type":"string"}},"required":["city"],"type":"object"}}],"tool_choice":"auto","settings":{},"output_schema":null,"stream":false},{"role":"assistant","parts":[{"type":"tool-call","tool_call_id":"","tool_name":"weather","args":{"city":"Oslo"}}]},{"city":"Oslo"},"Sunny in Oslo",{"role":"assistant","parts":[{"type":"text","text":"Sunny."}]},"Sunny."]}');
INSERT INTO public.legato_run_details VALUES ('31594478921c9fbcfcff1325', '{"root":{"kind":"agent","name":"desk","started_at":1798763581511295,"ended_at":1798763581511573,"status":"stop","input":[[0,1]],"output":2,"spans":[{"kind":"model","name":"test/desk","started_at":1798763581511468,"ended_at":1798763581511518,"input":[[0,1]],"output":1,"request":0,"attributes":{"finish_reason":"stop"},"charges":[0]}]},"messages":[{"role":"user","parts":[{"type":"text","text":"hi"}]}],"values":[{"tools":[],"tool_choice":"auto","settings":{},"output_schema":null,"stream":false},{"role":"assistant","parts":[{"type":"text","text":"ok"}]},"ok"]}');
INSERT INTO public.legato_run_details VALUES ('476f766141cdba191b1e40e4', '{"root":{"kind":"agent","name":"desk","started_at":1798763581513606,"status":"unfinished","input":[[0,1]],"spans":[{"kind":"model","name":"test/desk","started_at":1798763581513894,"status":"unfinished"}]},"messages":[{"role":"user","parts":[{"type":"text","text":"Bergen?"}]}],"values":[]}');
INSERT INTO public.legato_run_feedback VALUES ('rated', 'thumbs', 'ada', 'ae4250bc26e5eeca8e53a298', 1798763581339456, 'ada', 'acme', 0, NULL, '{"name":"thumbs","value":0,"comment":"No.","by":"ada","added_at":"2027-01-01T00:33:01.505165Z"}');
INSERT INTO public.legato_run_models VALUES ('ae4250bc26e5eeca8e53a298', 'test/desk', 20, 10, 0, 0, 0, 2, 40000000, 0);
INSERT INTO public.legato_run_models VALUES ('31594478921c9fbcfcff1325', 'test/desk', 10, 5, 0, 0, 0, 1, 20000000, 0);
INSERT INTO public.legato_run_scores VALUES ('ae4250bc26e5eeca8e53a298', 'ae4250bc26e5eeca8e53a298:0000', 'ada', 1798763581339456, '{"scorer_id":"includes(Sunny)","score":1.0,"agent":"desk","reason":null,"cost":"0"}', 'acme', 'includes(Sunny)', 1);
INSERT INTO public.legato_run_sums VALUES (1798761600000000, 'desk', 'acme', '\any', '\any', 1, 0, 1, 40, 0, 7962, 20, 10, 0, 0, 0, 2, 0, 7962);
INSERT INTO public.legato_run_sums VALUES (1798761600000000, 'desk', 'acme', '\any', 'test/desk', 1, 0, 1, 40, 0, 7962, 20, 10, 0, 0, 0, 2, 0, 7962);
INSERT INTO public.legato_run_sums VALUES (1798761600000000, 'desk', 'acme', 'ada', '\any', 1, 0, 1, 40, 0, 7962, 20, 10, 0, 0, 0, 2, 0, 7962);
INSERT INTO public.legato_run_sums VALUES (1798761600000000, 'desk', 'acme', 'ada', 'test/desk', 1, 0, 1, 40, 0, 7962, 20, 10, 0, 0, 0, 2, 0, 7962);
INSERT INTO public.legato_run_words VALUES (1841933907291602944, 'ae4250bc26e5eeca8e53a298', '6d79995c78bc 138422791981 588667182d18');
INSERT INTO public.legato_run_words VALUES (1841933907467415552, '31594478921c9fbcfcff1325', '97ee3f2abc6a bca510d21567');
INSERT INTO public.legato_run_words VALUES (1841933907469912064, '476f766141cdba191b1e40e4', 'd619d6b8f3c7 c27cb4a8393b 33a96abc075b');
INSERT INTO public.legato_runlog_version VALUES (2);
INSERT INTO public.legato_runs VALUES ('ae4250bc26e5eeca8e53a298', 'rated', 'desk', NULL, 'ada', 'stop', 1798763581339456, 1798763581347418, 20, 10, 0, 0, 0, 2, 40000000, '{"key":"ae4250bc26e5eeca8e53a298","run_id":"rated","kind":"agent","agent":"desk","answered_by":"desk","started_at":1798763581339456,"ended_at":1798763581347418,"finish_reason":"stop","resource":"ada","tenant":"acme","charges":[["test/desk",{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{},"estimated_requests":0},"0.00002"],["test/desk",{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{},"estimated_requests":0},"0.00002"]]}', 'acme', 'finished', NULL, NULL, 0, 0, 0);
INSERT INTO public.legato_runs VALUES ('31594478921c9fbcfcff1325', 'trial', 'desk', NULL, 'ada', 'stop', 1798763581511148, 1798763581511580, 10, 5, 0, 0, 0, 1, 20000000, '{"key":"31594478921c9fbcfcff1325","run_id":"trial","kind":"agent","agent":"desk","answered_by":"desk","started_at":1798763581511148,"ended_at":1798763581511580,"finish_reason":"stop","resource":"ada","tenant":"acme","is_evaluation":true,"charges":[["test/desk",{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{},"estimated_requests":0},"0.00002"]]}', 'acme', 'finished', NULL, NULL, 0, 1, 0);
INSERT INTO public.legato_runs VALUES ('476f766141cdba191b1e40e4', 'dead', 'desk', NULL, 'ada', 'running', 1798763581513586, 1798763581811646, 0, 0, 0, 0, 0, 0, 0, '{"key":"476f766141cdba191b1e40e4","run_id":"dead","kind":"agent","agent":"desk","answered_by":"desk","started_at":1798763581513586,"ended_at":1798763581811646,"finish_reason":"running","resource":"ada","tenant":"acme"}', 'acme', 'running', 1, NULL, 0, 0, 0);
ALTER TABLE ONLY public.legato_run_details
    ADD CONSTRAINT legato_run_details_pkey PRIMARY KEY (key);
ALTER TABLE ONLY public.legato_run_feedback
    ADD CONSTRAINT legato_run_feedback_pkey PRIMARY KEY (run_id, name, author);
ALTER TABLE ONLY public.legato_run_models
    ADD CONSTRAINT legato_run_models_pkey PRIMARY KEY (key, model);
ALTER TABLE ONLY public.legato_run_scores
    ADD CONSTRAINT legato_run_scores_pkey PRIMARY KEY (key, id);
ALTER TABLE ONLY public.legato_run_sums
    ADD CONSTRAINT legato_run_sums_pkey PRIMARY KEY (hour, agent, tenant, resource, model);
ALTER TABLE ONLY public.legato_run_words
    ADD CONSTRAINT legato_run_words_key_key UNIQUE (key);
ALTER TABLE ONLY public.legato_run_words
    ADD CONSTRAINT legato_run_words_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.legato_runs
    ADD CONSTRAINT legato_runs_pkey PRIMARY KEY (key);
CREATE INDEX legato_run_feedback_by_author ON public.legato_run_feedback USING btree (author);
CREATE INDEX legato_run_feedback_by_key ON public.legato_run_feedback USING btree (key);
CREATE INDEX legato_run_feedback_by_label_name ON public.legato_run_feedback USING btree (label, name, started_at, key) WHERE (label IS NOT NULL);
CREATE INDEX legato_run_feedback_by_name ON public.legato_run_feedback USING btree (name, started_at, key);
CREATE INDEX legato_run_feedback_by_name_number ON public.legato_run_feedback USING btree (name, number, started_at, key);
CREATE INDEX legato_run_feedback_by_resource ON public.legato_run_feedback USING btree (resource) WHERE (resource IS NOT NULL);
CREATE INDEX legato_run_feedback_by_started_at ON public.legato_run_feedback USING btree (started_at);
CREATE INDEX legato_run_feedback_by_tenant ON public.legato_run_feedback USING btree (tenant) WHERE (tenant IS NOT NULL);
CREATE INDEX legato_run_scores_by_name ON public.legato_run_scores USING btree (name, started_at, key);
CREATE INDEX legato_run_scores_by_name_number ON public.legato_run_scores USING btree (name, number, started_at, key);
CREATE INDEX legato_run_scores_by_resource ON public.legato_run_scores USING btree (resource) WHERE (resource IS NOT NULL);
CREATE INDEX legato_run_scores_by_tenant ON public.legato_run_scores USING btree (tenant) WHERE (tenant IS NOT NULL);
CREATE INDEX legato_run_scores_by_time ON public.legato_run_scores USING btree (started_at);
CREATE INDEX legato_run_search ON public.legato_run_words USING gin (string_to_array(words, ' '::text) COLLATE "C") WITH (gin_pending_list_limit='256');
CREATE INDEX legato_run_sums_by_resource ON public.legato_run_sums USING btree (resource, hour);
CREATE INDEX legato_run_sums_by_tenant ON public.legato_run_sums USING btree (tenant, resource, hour);
CREATE INDEX legato_runs_by_agent ON public.legato_runs USING btree (is_evaluation, agent, started_at, key);
CREATE INDEX legato_runs_by_agent_finish_reason ON public.legato_runs USING btree (is_evaluation, agent, finish_reason, started_at, key);
CREATE INDEX legato_runs_by_agent_status ON public.legato_runs USING btree (is_evaluation, agent, status, started_at, key);
CREATE INDEX legato_runs_by_finish_reason ON public.legato_runs USING btree (is_evaluation, finish_reason, started_at, key);
CREATE INDEX legato_runs_by_heartbeat_at ON public.legato_runs USING btree (heartbeat_at) WHERE (heartbeat_at IS NOT NULL);
CREATE INDEX legato_runs_by_resource ON public.legato_runs USING btree (is_evaluation, resource, started_at, key) WHERE (resource IS NOT NULL);
CREATE INDEX legato_runs_by_resource_agent ON public.legato_runs USING btree (is_evaluation, resource, agent, started_at, key) WHERE (resource IS NOT NULL);
CREATE INDEX legato_runs_by_resource_agent_finish_reason ON public.legato_runs USING btree (is_evaluation, resource, agent, finish_reason, started_at, key) WHERE (resource IS NOT NULL);
CREATE INDEX legato_runs_by_resource_finish_reason ON public.legato_runs USING btree (is_evaluation, resource, finish_reason, started_at, key) WHERE (resource IS NOT NULL);
CREATE INDEX legato_runs_by_run_id ON public.legato_runs USING btree (run_id, started_at, key);
CREATE INDEX legato_runs_by_status ON public.legato_runs USING btree (is_evaluation, status, started_at, key);
CREATE INDEX legato_runs_by_tenant ON public.legato_runs USING btree (is_evaluation, tenant, started_at, key) WHERE (tenant IS NOT NULL);
CREATE INDEX legato_runs_by_tenant_agent ON public.legato_runs USING btree (is_evaluation, tenant, agent, started_at, key) WHERE (tenant IS NOT NULL);
CREATE INDEX legato_runs_by_tenant_status ON public.legato_runs USING btree (is_evaluation, tenant, status, started_at, key) WHERE (tenant IS NOT NULL);
CREATE INDEX legato_runs_by_thread ON public.legato_runs USING btree (thread, started_at, key) WHERE (thread IS NOT NULL);
CREATE INDEX legato_runs_by_time ON public.legato_runs USING btree (is_evaluation, started_at, key);
ALTER TABLE ONLY public.legato_run_details
    ADD CONSTRAINT legato_run_details_key_fkey FOREIGN KEY (key) REFERENCES public.legato_runs(key) ON DELETE CASCADE;
ALTER TABLE ONLY public.legato_run_models
    ADD CONSTRAINT legato_run_models_key_fkey FOREIGN KEY (key) REFERENCES public.legato_runs(key) ON DELETE CASCADE;
ALTER TABLE ONLY public.legato_run_words
    ADD CONSTRAINT legato_run_words_key_fkey FOREIGN KEY (key) REFERENCES public.legato_runs(key) ON DELETE CASCADE;

SELECT pg_catalog.set_config('search_path', '', false);
CREATE TABLE public.legato_forgotten (
    owner text NOT NULL,
    forgotten_at double precision NOT NULL
);
CREATE TABLE public.legato_owners (
    resource text NOT NULL,
    tenant text NOT NULL
);
CREATE TABLE public.legato_owners_version (
    version integer NOT NULL
);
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
CREATE TABLE public.legato_run_inner_owners (
    key text NOT NULL,
    resource text,
    tenant text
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
INSERT INTO public.legato_owners_version VALUES (1);
INSERT INTO public.legato_run_details VALUES ('dd08b64bb7a3691646bccb28', '{"root":{"kind":"workflow","name":"reminders","started_at":1798864034123878,"ended_at":1798864034125534,"status":"success","input":3,"output":2,"spans":[{"kind":"workflow-step","name":"remind","started_at":1798864034124217,"ended_at":1798864034125489,"status":"success","input":3,"output":2,"attributes":{"path":["remind"],"index":null,"attempt":1},"spans":[{"kind":"agent","name":"desk","started_at":1798864034124717,"ended_at":1798864034125380,"status":"stop","input":[[0,1]],"output":2,"attributes":{"run_id":"dec9f1ffe225e2b2d21c6e18"},"spans":[{"kind":"model","name":"test/desk","started_at":1798864034125104,"ended_at":1798864034125236,"input":[[0,1]],"output":1,"request":0,"attributes":{"finish_reason":"stop"},"charges":[0]}]}]}]},"messages":[{"role":"user","parts":[{"type":"text","text":"Remind me."}]}],"values":[{"tools":[],"tool_choice":"auto","settings":{},"output_schema":null,"stream":false},{"role":"assistant","parts":[{"type":"text","text":"Your tea is due."}]},"Your tea is due.","ada"]}');
INSERT INTO public.legato_run_inner_owners VALUES ('dd08b64bb7a3691646bccb28', 'ada', NULL);
INSERT INTO public.legato_run_models VALUES ('dd08b64bb7a3691646bccb28', 'test/desk', 10, 5, 0, 0, 0, 1, 20000000, 0);
INSERT INTO public.legato_run_sums VALUES (1798862400000000, 'reminders', '\none', '\any', '\any', 1, 0, 1, 20, 0, 2151, 10, 5, 0, 0, 0, 1, 0, 2151);
INSERT INTO public.legato_run_sums VALUES (1798862400000000, 'reminders', '\none', '\any', 'test/desk', 1, 0, 1, 20, 0, 2151, 10, 5, 0, 0, 0, 1, 0, 2151);
INSERT INTO public.legato_run_sums VALUES (1798862400000000, 'reminders', '\none', '\none', '\any', 1, 0, 1, 20, 0, 2151, 10, 5, 0, 0, 0, 1, 0, 2151);
INSERT INTO public.legato_run_sums VALUES (1798862400000000, 'reminders', '\none', '\none', 'test/desk', 1, 0, 1, 20, 0, 2151, 10, 5, 0, 0, 0, 1, 0, 2151);
INSERT INTO public.legato_run_words VALUES (1842036770942368768, 'dd08b64bb7a3691646bccb28', '4b1891551d4c 291fbb8b1816 a8b0e7c330bf 3d59c44afb8a 321eb5fe3992');
INSERT INTO public.legato_runlog_version VALUES (3);
INSERT INTO public.legato_runs VALUES ('dd08b64bb7a3691646bccb28', 'nightly', 'reminders', NULL, NULL, 'success', 1798864034123407, 1798864034125558, 10, 5, 0, 0, 0, 1, 20000000, '{"key":"dd08b64bb7a3691646bccb28","run_id":"nightly","kind":"workflow","agent":"reminders","answered_by":"reminders","started_at":1798864034123407,"ended_at":1798864034125558,"finish_reason":"success","charges":[["test/desk",{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{},"estimated_requests":0},"0.00002"]]}', NULL, 'finished', NULL, NULL, 0, 0, 0);
ALTER TABLE ONLY public.legato_forgotten
    ADD CONSTRAINT legato_forgotten_pkey PRIMARY KEY (owner);
ALTER TABLE ONLY public.legato_owners
    ADD CONSTRAINT legato_owners_pkey PRIMARY KEY (resource);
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
CREATE INDEX legato_owners_by_tenant ON public.legato_owners USING btree (tenant);
CREATE INDEX legato_run_feedback_by_author ON public.legato_run_feedback USING btree (author);
CREATE INDEX legato_run_feedback_by_key ON public.legato_run_feedback USING btree (key);
CREATE INDEX legato_run_feedback_by_label_name ON public.legato_run_feedback USING btree (label, name, started_at, key) WHERE (label IS NOT NULL);
CREATE INDEX legato_run_feedback_by_name ON public.legato_run_feedback USING btree (name, started_at, key);
CREATE INDEX legato_run_feedback_by_name_number ON public.legato_run_feedback USING btree (name, number, started_at, key);
CREATE INDEX legato_run_feedback_by_resource ON public.legato_run_feedback USING btree (resource) WHERE (resource IS NOT NULL);
CREATE INDEX legato_run_feedback_by_started_at ON public.legato_run_feedback USING btree (started_at);
CREATE INDEX legato_run_feedback_by_tenant ON public.legato_run_feedback USING btree (tenant) WHERE (tenant IS NOT NULL);
CREATE INDEX legato_run_inner_owners_by_key ON public.legato_run_inner_owners USING btree (key);
CREATE INDEX legato_run_inner_owners_by_resource ON public.legato_run_inner_owners USING btree (resource) WHERE (resource IS NOT NULL);
CREATE INDEX legato_run_inner_owners_by_tenant ON public.legato_run_inner_owners USING btree (tenant) WHERE (tenant IS NOT NULL);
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
ALTER TABLE ONLY public.legato_run_inner_owners
    ADD CONSTRAINT legato_run_inner_owners_key_fkey FOREIGN KEY (key) REFERENCES public.legato_runs(key) ON DELETE CASCADE;
ALTER TABLE ONLY public.legato_run_models
    ADD CONSTRAINT legato_run_models_key_fkey FOREIGN KEY (key) REFERENCES public.legato_runs(key) ON DELETE CASCADE;
ALTER TABLE ONLY public.legato_run_words
    ADD CONSTRAINT legato_run_words_key_fkey FOREIGN KEY (key) REFERENCES public.legato_runs(key) ON DELETE CASCADE;

SELECT pg_catalog.set_config('search_path', '', false);
CREATE TABLE public.legato_calls (
    seq bigint NOT NULL,
    thread text NOT NULL,
    id text NOT NULL,
    owner text,
    turn bigint,
    pause text,
    claimed_until double precision DEFAULT 0 NOT NULL
);
ALTER TABLE public.legato_calls ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.legato_calls_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.legato_deletions (
    resource text NOT NULL,
    number bigint NOT NULL,
    messages text NOT NULL
);
CREATE TABLE public.legato_embedders (
    name text NOT NULL,
    kind text NOT NULL,
    embedding bytea NOT NULL
);
CREATE TABLE public.legato_messages (
    seq bigint NOT NULL,
    thread text NOT NULL,
    resource text NOT NULL,
    id text NOT NULL,
    turn bigint NOT NULL,
    "position" bigint NOT NULL,
    body text NOT NULL,
    embedded smallint DEFAULT 0 NOT NULL,
    observed smallint DEFAULT 0 NOT NULL,
    role text DEFAULT ''::text NOT NULL,
    starts_group smallint DEFAULT 1 NOT NULL
);
ALTER TABLE public.legato_messages ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.legato_messages_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.legato_resources (
    id text NOT NULL,
    working_memory text,
    epoch text NOT NULL,
    deletions bigint DEFAULT 0 NOT NULL
);
CREATE TABLE public.legato_schema (
    version integer NOT NULL
);
CREATE TABLE public.legato_threads (
    id text NOT NULL,
    resource text NOT NULL,
    title text NOT NULL,
    metadata text NOT NULL,
    created_at double precision NOT NULL,
    updated_at double precision NOT NULL,
    turns bigint DEFAULT 0 NOT NULL,
    working_memory text,
    observations text,
    agent text,
    agent_paths text DEFAULT '{}'::text NOT NULL,
    search_title text DEFAULT ''::text NOT NULL,
    message_count bigint DEFAULT 0 NOT NULL,
    group_count bigint DEFAULT 0 NOT NULL,
    window_start bigint,
    window_tokens bigint,
    superseding_run text
);
CREATE TABLE public.legato_vectors (
    seq bigint NOT NULL,
    message bigint NOT NULL,
    resource text NOT NULL,
    embedder text NOT NULL,
    embedding bytea NOT NULL
);
ALTER TABLE public.legato_vectors ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.legato_vectors_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
INSERT INTO public.legato_calls OVERRIDING SYSTEM VALUE VALUES (1, 't', 'c1', NULL, 3, '{"call":{"type":"tool-call","tool_call_id":"c1","tool_name":"refund","args":{"amount":5}},"needs_approval":true,"run_id":"fe56db1c12f783351a982fa0"}', 0);
INSERT INTO public.legato_deletions VALUES ('ada', 1, '[7]');
INSERT INTO public.legato_deletions VALUES ('ada', 2, '[12]');
INSERT INTO public.legato_messages OVERRIDING SYSTEM VALUE VALUES (1, 't', 'ada', 'm1', 1, 1, '{"role":"user","parts":[{"type":"text","text":"I like tea. \u0000\ud83d"},{"type":"file","media_type":"image/jpeg","data":"AAAA"}],"id":"m1","created_at":"2026-12-25T21:35:34.136017Z"}', 1, 1, 'user', 1);
INSERT INTO public.legato_messages OVERRIDING SYSTEM VALUE VALUES (2, 't', 'ada', '1fb82f7f3fadcc949d1b855f-0', 1, 2, '{"role":"assistant","parts":[{"type":"text","text":"Noted."}],"id":"1fb82f7f3fadcc949d1b855f-0","created_at":"2026-12-25T21:35:34.136017Z"}', 1, 1, 'assistant', 1);
INSERT INTO public.legato_messages OVERRIDING SYSTEM VALUE VALUES (3, 't', 'ada', '435c50fe7962036a5c347a18', 2, 1, '{"role":"user","parts":[{"type":"text","text":"Hi."}],"id":"435c50fe7962036a5c347a18","created_at":"2026-12-25T21:35:34.153030Z"}', 1, 0, 'user', 1);
INSERT INTO public.legato_messages OVERRIDING SYSTEM VALUE VALUES (4, 't', 'ada', '513db2cb50211f4c2df457ee-0', 2, 2, '{"role":"assistant","parts":[{"type":"text","text":"Hello."}],"id":"513db2cb50211f4c2df457ee-0","created_at":"2026-12-25T21:35:34.153030Z"}', 1, 0, 'assistant', 1);
INSERT INTO public.legato_messages OVERRIDING SYSTEM VALUE VALUES (5, 't', 'ada', '18e3125ba8a4e8c5331fa735', 3, 1, '{"role":"user","parts":[{"type":"text","text":"Refund."}],"id":"18e3125ba8a4e8c5331fa735","created_at":"2026-12-25T21:35:34.179364Z"}', 1, 0, 'user', 1);
INSERT INTO public.legato_messages OVERRIDING SYSTEM VALUE VALUES (6, 't', 'ada', 'fe56db1c12f783351a982fa0-0', 3, 2, '{"role":"assistant","parts":[{"type":"reasoning","text":"Hm.","provider_data":{"acme":{"signature":"s"}}},{"type":"tool-call","tool_call_id":"c1","tool_name":"refund","args":{"amount":5}}],"id":"fe56db1c12f783351a982fa0-0","created_at":"2026-12-25T21:35:34.179364Z"}', 1, 0, 'assistant', 1);
INSERT INTO public.legato_messages OVERRIDING SYSTEM VALUE VALUES (13, 'handed-off', 'ada', 'p5', 2, 1, '{"role":"user","parts":[{"type":"text","text":"My bill."}],"id":"p5","created_at":"2026-12-26T10:29:29.327501Z"}', 1, 0, 'user', 1);
INSERT INTO public.legato_messages OVERRIDING SYSTEM VALUE VALUES (11, 'handed-off', 'ada', 'p4', 1, 5, '{"role":"user","parts":[{"type":"text","text":"Point 4."}],"id":"p4","created_at":"2026-12-26T10:29:29.303365Z"}', 1, 0, 'user', 1);
INSERT INTO public.legato_messages OVERRIDING SYSTEM VALUE VALUES (10, 'handed-off', 'ada', 'p3', 1, 4, '{"role":"user","parts":[{"type":"text","text":"Point 3."}],"id":"p3","created_at":"2026-12-26T10:29:29.303365Z"}', 1, 0, 'user', 1);
INSERT INTO public.legato_messages OVERRIDING SYSTEM VALUE VALUES (9, 'handed-off', 'ada', 'p2', 1, 3, '{"role":"user","parts":[{"type":"text","text":"Point 2."}],"id":"p2","created_at":"2026-12-26T10:29:29.303365Z"}', 1, 0, 'user', 1);
INSERT INTO public.legato_messages OVERRIDING SYSTEM VALUE VALUES (8, 'handed-off', 'ada', 'p1', 1, 2, '{"role":"user","parts":[{"type":"text","text":"Point 1."}],"id":"p1","created_at":"2026-12-26T10:29:29.303365Z"}', 1, 0, 'user', 1);
INSERT INTO public.legato_resources VALUES ('ada', '"- Name: Ada"', 'ab62bf41b527e8d6ed730079', 2);
INSERT INTO public.legato_schema VALUES (2);
INSERT INTO public.legato_threads VALUES ('t', 'ada', '"Refunds"', '{"tab":1}', 1798234534.1239429, 1798234534.1796076, 3, NULL, '"[2026-12-25]\nLikes tea."', NULL, '{}', 'refunds', 6, 6, NULL, NULL, NULL);
INSERT INTO public.legato_threads VALUES ('handed-off', 'ada', '"Billing"', '{}', 1798280969.3006787, 1798280969.327964, 2, NULL, NULL, '"desk"', '{"desk":["billing"]}', 'billing', 5, 5, 10, 20, 'run-1');
INSERT INTO public.legato_vectors OVERRIDING SYSTEM VALUE VALUES (1, 2, 'ada', 'letters', '\x000000003f3504f33f3504f3');
INSERT INTO public.legato_vectors OVERRIDING SYSTEM VALUE VALUES (2, 1, 'ada', 'letters', '\x3ed105eb3f5105eb3ed105eb');
INSERT INTO public.legato_vectors OVERRIDING SYSTEM VALUE VALUES (3, 4, 'ada', 'letters', '\x000000003f3504f33f3504f3');
INSERT INTO public.legato_vectors OVERRIDING SYSTEM VALUE VALUES (4, 3, 'ada', 'letters', '\x00000000000000003f800000');
INSERT INTO public.legato_vectors OVERRIDING SYSTEM VALUE VALUES (5, 5, 'ada', 'letters', '\x000000003f3504f33f3504f3');
INSERT INTO public.legato_vectors OVERRIDING SYSTEM VALUE VALUES (6, 13, 'ada', 'letters', '\x00000000000000003f800000');
INSERT INTO public.legato_vectors OVERRIDING SYSTEM VALUE VALUES (7, 11, 'ada', 'letters', '\x00000000000000003f800000');
INSERT INTO public.legato_vectors OVERRIDING SYSTEM VALUE VALUES (8, 10, 'ada', 'letters', '\x00000000000000003f800000');
INSERT INTO public.legato_vectors OVERRIDING SYSTEM VALUE VALUES (9, 9, 'ada', 'letters', '\x00000000000000003f800000');
INSERT INTO public.legato_vectors OVERRIDING SYSTEM VALUE VALUES (10, 8, 'ada', 'letters', '\x00000000000000003f800000');
SELECT pg_catalog.setval('public.legato_calls_seq_seq', 2, true);
SELECT pg_catalog.setval('public.legato_messages_seq_seq', 13, true);
SELECT pg_catalog.setval('public.legato_vectors_seq_seq', 10, true);
ALTER TABLE ONLY public.legato_calls
    ADD CONSTRAINT legato_calls_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY public.legato_calls
    ADD CONSTRAINT legato_calls_thread_id_key UNIQUE (thread, id);
ALTER TABLE ONLY public.legato_deletions
    ADD CONSTRAINT legato_deletions_pkey PRIMARY KEY (resource, number);
ALTER TABLE ONLY public.legato_embedders
    ADD CONSTRAINT legato_embedders_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.legato_messages
    ADD CONSTRAINT legato_messages_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY public.legato_messages
    ADD CONSTRAINT legato_messages_thread_id_key UNIQUE (thread, id);
ALTER TABLE ONLY public.legato_messages
    ADD CONSTRAINT legato_messages_thread_turn_position_key UNIQUE (thread, turn, "position");
ALTER TABLE ONLY public.legato_resources
    ADD CONSTRAINT legato_resources_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.legato_threads
    ADD CONSTRAINT legato_threads_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.legato_vectors
    ADD CONSTRAINT legato_vectors_pkey PRIMARY KEY (seq);
CREATE INDEX legato_calls_paused ON public.legato_calls USING btree (thread) WHERE (pause IS NOT NULL);
CREATE INDEX legato_messages_by_resource ON public.legato_messages USING btree (resource, seq);
CREATE INDEX legato_messages_groups ON public.legato_messages USING btree (thread, turn, "position", starts_group) WHERE (starts_group = 1);
CREATE INDEX legato_messages_to_embed ON public.legato_messages USING btree (resource, seq) WHERE (embedded = 0);
CREATE INDEX legato_messages_to_observe ON public.legato_messages USING btree (thread, turn, "position") WHERE (observed = 0);
CREATE INDEX legato_threads_by_resource ON public.legato_threads USING btree (resource, updated_at);
CREATE INDEX legato_vectors_by_message ON public.legato_vectors USING btree (message);
CREATE INDEX legato_vectors_by_resource ON public.legato_vectors USING btree (resource, seq);
ALTER TABLE ONLY public.legato_calls
    ADD CONSTRAINT legato_calls_thread_fkey FOREIGN KEY (thread) REFERENCES public.legato_threads(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.legato_deletions
    ADD CONSTRAINT legato_deletions_resource_fkey FOREIGN KEY (resource) REFERENCES public.legato_resources(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.legato_messages
    ADD CONSTRAINT legato_messages_thread_fkey FOREIGN KEY (thread) REFERENCES public.legato_threads(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.legato_threads
    ADD CONSTRAINT legato_threads_resource_fkey FOREIGN KEY (resource) REFERENCES public.legato_resources(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.legato_vectors
    ADD CONSTRAINT legato_vectors_message_fkey FOREIGN KEY (message) REFERENCES public.legato_messages(seq) ON DELETE CASCADE;
CREATE TABLE public.legato_endings (
    seq bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    thread text NOT NULL REFERENCES public.legato_threads(id) ON DELETE CASCADE,
    run text NOT NULL,
    message text NOT NULL,
    body text NOT NULL,
    UNIQUE (thread, run)
);
CREATE INDEX legato_endings_by_message ON public.legato_endings USING btree (thread, message);

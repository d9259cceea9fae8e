SELECT pg_catalog.set_config('search_path', '', false);
CREATE EXTENSION IF NOT EXISTS vector WITH SCHEMA public;
COMMENT ON EXTENSION vector IS 'vector data type and ivfflat and hnsw access methods';
CREATE TABLE public.legato_budget_accounts (
    owner text NOT NULL,
    period text NOT NULL,
    starts_at bigint NOT NULL,
    amount bigint NOT NULL
);
CREATE TABLE public.legato_budget_estimates (
    owner text NOT NULL,
    period text NOT NULL,
    starts_at bigint NOT NULL,
    request text NOT NULL,
    amount bigint NOT NULL
);
CREATE TABLE public.legato_budget_version (
    version integer NOT NULL
);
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
CREATE TABLE public.legato_endings (
    seq bigint NOT NULL,
    thread text NOT NULL,
    run text NOT NULL,
    message text NOT NULL,
    body text NOT NULL
);
ALTER TABLE public.legato_endings ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.legato_endings_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.legato_forgotten (
    owner text NOT NULL,
    forgotten_at double precision NOT NULL
);
CREATE TABLE public.legato_hosted_runs (
    seq bigint NOT NULL,
    key text NOT NULL,
    id text NOT NULL,
    long_id text,
    space text NOT NULL,
    name text NOT NULL,
    kind text NOT NULL,
    status text NOT NULL,
    thread text,
    resource text,
    tenant text,
    leg bigint DEFAULT 1 NOT NULL,
    resumed_leg bigint DEFAULT 1 NOT NULL,
    host text,
    events bigint DEFAULT 0 NOT NULL,
    batches bigint DEFAULT 0 NOT NULL,
    journal_bytes bigint DEFAULT 0 NOT NULL,
    is_stopping smallint DEFAULT 0 NOT NULL,
    is_untidy smallint DEFAULT 0 NOT NULL,
    is_durable smallint DEFAULT 0 NOT NULL,
    is_for_workers smallint DEFAULT 0 NOT NULL,
    is_retryable smallint DEFAULT 0 NOT NULL,
    is_tripped smallint DEFAULT 0 NOT NULL,
    job bigint DEFAULT 1 NOT NULL,
    attempt bigint DEFAULT 0 NOT NULL,
    crashes bigint DEFAULT 0 NOT NULL,
    wake_at double precision,
    problem text,
    fingerprint text NOT NULL,
    request text,
    input text,
    state text,
    message_ids text,
    created_at double precision NOT NULL,
    updated_at double precision NOT NULL,
    alive_at double precision NOT NULL,
    ended_at double precision,
    expires_at double precision
);
ALTER TABLE public.legato_hosted_runs ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.legato_hosted_runs_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.legato_hosted_runs_version (
    version integer NOT NULL
);
CREATE TABLE public.legato_knowledge_changes (
    revision bigint NOT NULL,
    owner text NOT NULL,
    document bigint NOT NULL
);
ALTER TABLE public.legato_knowledge_changes ALTER COLUMN revision ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.legato_knowledge_changes_revision_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.legato_knowledge_documents (
    number bigint NOT NULL,
    owner text NOT NULL,
    id text NOT NULL,
    folder text,
    fingerprint text NOT NULL,
    passages integer NOT NULL,
    details text NOT NULL
);
ALTER TABLE public.legato_knowledge_documents ALTER COLUMN number ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.legato_knowledge_documents_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.legato_knowledge_embedders (
    name text NOT NULL,
    label text NOT NULL,
    probe bytea NOT NULL
);
CREATE TABLE public.legato_knowledge_fields (
    document bigint NOT NULL,
    path text NOT NULL,
    item integer,
    digest text NOT NULL,
    as_number double precision,
    as_text bytea
);
CREATE TABLE public.legato_knowledge_namespaces (
    store text NOT NULL,
    namespace text NOT NULL,
    owner text,
    embedder text NOT NULL,
    revision bigint NOT NULL
);
CREATE TABLE public.legato_knowledge_passages (
    id bigint NOT NULL,
    document bigint NOT NULL,
    owner text NOT NULL,
    embedder text NOT NULL,
    terms text NOT NULL,
    body text NOT NULL
);
CREATE TABLE public.legato_knowledge_places (
    passage bigint NOT NULL,
    path text NOT NULL,
    digest text NOT NULL,
    as_number double precision,
    as_text bytea
);
CREATE TABLE public.legato_knowledge_schema (
    version integer NOT NULL
);
CREATE TABLE public.legato_knowledge_terms (
    owner text NOT NULL,
    term text NOT NULL,
    passages bigint NOT NULL
);
CREATE TABLE public.legato_knowledge_totals (
    owner text NOT NULL,
    passages bigint NOT NULL,
    terms bigint NOT NULL,
    salt text DEFAULT ''::text NOT NULL
);
CREATE TABLE public.legato_knowledge_vectors (
    id bigint NOT NULL,
    document bigint NOT NULL,
    owner text NOT NULL,
    embedder text NOT NULL,
    embedding bytea NOT NULL,
    sketch public.halfvec(384) NOT NULL
);
ALTER TABLE ONLY public.legato_knowledge_vectors ALTER COLUMN sketch SET STORAGE PLAIN;
CREATE TABLE public.legato_landmarks (
    message bigint NOT NULL,
    thread text NOT NULL,
    turn bigint NOT NULL,
    "position" bigint NOT NULL,
    messages_before bigint NOT NULL,
    groups_before bigint NOT NULL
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
CREATE TABLE public.legato_owners (
    resource text NOT NULL,
    tenant text NOT NULL
);
CREATE TABLE public.legato_owners_version (
    version integer NOT NULL
);
CREATE TABLE public.legato_resources (
    id text NOT NULL,
    working_memory text,
    epoch text NOT NULL,
    deletions bigint DEFAULT 0 NOT NULL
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
CREATE TABLE public.legato_run_hosts (
    id text NOT NULL,
    alive_at double precision NOT NULL,
    silence double precision
);
CREATE TABLE public.legato_run_inbox (
    seq bigint NOT NULL,
    id text NOT NULL,
    run text NOT NULL,
    is_accepted smallint DEFAULT 0 NOT NULL,
    body text NOT NULL
);
ALTER TABLE public.legato_run_inbox ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.legato_run_inbox_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.legato_run_jobs (
    id text NOT NULL,
    run text,
    number bigint NOT NULL,
    route text NOT NULL,
    is_spent smallint DEFAULT 0 NOT NULL,
    checkpoints text
);
CREATE TABLE public.legato_run_journal (
    run text NOT NULL,
    number bigint NOT NULL,
    leg bigint NOT NULL,
    first_event bigint NOT NULL,
    last_event bigint NOT NULL,
    opening text,
    records text,
    ending text,
    events text NOT NULL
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
CREATE TABLE public.legato_run_signals (
    host text NOT NULL,
    run text NOT NULL,
    kind text NOT NULL,
    id text NOT NULL,
    sender text,
    sent_at double precision NOT NULL
);
CREATE TABLE public.legato_run_starts (
    scope text NOT NULL,
    owner text NOT NULL,
    times text NOT NULL,
    latest double precision NOT NULL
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
CREATE TABLE public.legato_run_waits (
    seq bigint NOT NULL,
    id text NOT NULL,
    run text NOT NULL,
    call_id text NOT NULL,
    state text NOT NULL,
    resource text,
    tenant text,
    approver text,
    question text NOT NULL,
    created_at double precision NOT NULL,
    leg bigint,
    ticket text,
    answer text,
    decision text,
    remarks text,
    answered_by text,
    answered_at double precision
);
ALTER TABLE public.legato_run_waits ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.legato_run_waits_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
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
    superseding_run text,
    summary text,
    found_tools text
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
INSERT INTO public.legato_budget_accounts VALUES ('cef41eed96b2cb03f04f8adef1c9def6', 'day', 1798761600, 40000000);
INSERT INTO public.legato_budget_version VALUES (1);
INSERT INTO public.legato_calls OVERRIDING SYSTEM VALUE VALUES (1, 't', 'call_8212a35e4669', NULL, 2, '{"call":{"type":"tool-call","tool_call_id":"call_8212a35e4669","tool_name":"refund","args":{"euros":90}},"needs_approval":true,"run_id":"refund","carryover":{"charges":[{"model":"test/desk","usage":{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{},"estimated_requests":0},"price":{"input":"1","output":"2"}}]},"approver":"manager"}', 0);
INSERT INTO public.legato_endings OVERRIDING SYSTEM VALUE VALUES (1, 't', 'e76650a71892b1a0803e94331', 'e76650a71892b1a0803e94331-0', '{"run_id":"hello","agent_name":"desk","finish_reason":"stop"}');
INSERT INTO public.legato_endings OVERRIDING SYSTEM VALUE VALUES (2, 't', '8212a35e4669aa18a0929e3f1', '8212a35e4669aa18a0929e3f1-0', '{"run_id":"refund","agent_name":"desk","finish_reason":"tool-calls"}');
INSERT INTO public.legato_hosted_runs OVERRIDING SYSTEM VALUE VALUES (1, 'e76650a71892b1a0803e9433', 'hello', NULL, '', 'desk', 'agent', 'finished', 't', 'acme:ada', 'acme', 1, 1, NULL, 6, 2, 575, 0, 0, 0, 0, 0, 0, 1, 0, 0, NULL, NULL, 'e4bea792494102ad70b4fbf0247b7d29c99f7ad857521df2db47eaae3a1b1f44', '{}', NULL, NULL, '"3ae528b07a157f520778a47d"
', 1798786031.5363195, 1798786031.7398589, 1798786031.610396, 1798786031.7398589, 1798872431.7398589);
INSERT INTO public.legato_hosted_runs OVERRIDING SYSTEM VALUE VALUES (2, '8212a35e4669aa18a0929e3f', 'refund', NULL, '', 'desk', 'agent', 'waiting', 't', 'acme:ada', 'acme', 1, 1, NULL, 6, 2, 890, 0, 0, 0, 0, 0, 0, 1, 0, 0, NULL, NULL, 'c93cd64bdc4488950daea6f896730f8140e16a16939e77ec6a6125c6b3ae70d8', '{}', NULL, '{}', '"110c5d78f25d7a3cd6bc1575"
', 1798786031.7421737, 1798786031.7674472, 1798786031.743542, NULL, NULL);
INSERT INTO public.legato_hosted_runs OVERRIDING SYSTEM VALUE VALUES (3, 'dd7bee480151dda95c3dc892', 'quote', NULL, 'quote', 'quote', 'workflow', 'waiting', NULL, 'acme:ada', 'acme', 1, 1, NULL, 4, 1, 759, 0, 0, 0, 0, 0, 0, 1, 0, 0, NULL, NULL, 'c35e275dd409d129e809bda52689f4ec4305166d294ca21cf7d0d568e60e3e98', '{"version":1,"workflow_id":"quote","run_id":"quote","input":{"data":10},"state":{},"outline":{"0":"then(discount)"},"resource":"acme:ada","tenant":"acme"}', NULL, NULL, '', 1798786031.7705545, 1798786031.7923832, 1798786031.772164, NULL, NULL);
INSERT INTO public.legato_hosted_runs_version VALUES (1);
INSERT INTO public.legato_knowledge_changes OVERRIDING SYSTEM VALUE VALUES (1, '\Tenant:acme', 1);
INSERT INTO public.legato_knowledge_documents OVERRIDING SYSTEM VALUE VALUES (1, '\Tenant:acme', 'delivery', NULL, 'd0dab8b384241ecbafaecfc302440c1b3f36099bd5c35a055607a4a70f45d511', 1, '{"id":"delivery","metadata":{},"reader":1}');
INSERT INTO public.legato_knowledge_fields VALUES (1, 'document', NULL, 'dac6b69fe78419c12697c8b4252516d0', NULL, '\x64656c6976657279');
INSERT INTO public.legato_knowledge_passages VALUES (4294967296, 1, '\Tenant:acme', 'letters (3 dimensions)', ' parcel arriv on tuesday ', '{"text":"Parcels arrive on Tuesdays.","start":0}');
INSERT INTO public.legato_knowledge_schema VALUES (2);
INSERT INTO public.legato_knowledge_terms VALUES ('\Tenant:acme', 'on', 1);
INSERT INTO public.legato_knowledge_terms VALUES ('\Tenant:acme', 'tuesday', 1);
INSERT INTO public.legato_knowledge_terms VALUES ('\Tenant:acme', 'arriv', 1);
INSERT INTO public.legato_knowledge_terms VALUES ('\Tenant:acme', 'parcel', 1);
INSERT INTO public.legato_knowledge_totals VALUES ('\Tenant:acme', 1, 4, '133cdc478e689ecf37204d9df4190a02');
INSERT INTO public.legato_knowledge_vectors VALUES (4294967296, 1, '\Tenant:acme', 'letters (3 dimensions)', '\x823982395733', '[-0.68847656,-0.68847656,0.22937012,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0]');
INSERT INTO public.legato_messages OVERRIDING SYSTEM VALUE VALUES (1, 't', 'acme:ada', '3ae528b07a157f520778a47d', 1, 1, '{"role":"user","parts":[{"type":"text","text":"Hello."}],"id":"3ae528b07a157f520778a47d","created_at":"2027-01-01T06:47:11.684850Z"}', 0, 0, 'user', 1);
INSERT INTO public.legato_messages OVERRIDING SYSTEM VALUE VALUES (2, 't', 'acme:ada', 'e76650a71892b1a0803e94331-0', 1, 2, '{"role":"assistant","parts":[{"type":"text","text":"Good day."}],"id":"e76650a71892b1a0803e94331-0","created_at":"2027-01-01T06:47:11.732032Z"}', 0, 0, 'assistant', 1);
INSERT INTO public.legato_messages OVERRIDING SYSTEM VALUE VALUES (3, 't', 'acme:ada', '110c5d78f25d7a3cd6bc1575', 2, 1, '{"role":"user","parts":[{"type":"text","text":"Refund 90 euros."}],"id":"110c5d78f25d7a3cd6bc1575","created_at":"2027-01-01T06:47:11.748715Z"}', 0, 0, 'user', 1);
INSERT INTO public.legato_messages OVERRIDING SYSTEM VALUE VALUES (4, 't', 'acme:ada', '8212a35e4669aa18a0929e3f1-0', 2, 2, '{"role":"assistant","parts":[{"type":"tool-call","tool_call_id":"call_8212a35e4669","tool_name":"refund","args":{"euros":90}}],"id":"8212a35e4669aa18a0929e3f1-0","created_at":"2027-01-01T06:47:11.758106Z"}', 0, 0, 'assistant', 1);
INSERT INTO public.legato_owners VALUES ('acme:ada', 'acme');
INSERT INTO public.legato_owners_version VALUES (1);
INSERT INTO public.legato_resources VALUES ('acme:ada', NULL, '46a4cea3f05eedc4b58d8e88', 0);
INSERT INTO public.legato_run_details VALUES ('e76650a71892b1a0803e94331', '{"root":{"kind":"agent","name":"desk","started_at":1798786031612095,"ended_at":1798786031735334,"status":"stop","input":[[0,1]],"output":2,"spans":[{"kind":"memory","name":"load","started_at":1798786031682836,"ended_at":1798786031682842},{"kind":"model","name":"test/desk","started_at":1798786031725863,"ended_at":1798786031728347,"input":[[0,1]],"output":1,"request":0,"attributes":{"finish_reason":"stop"},"charges":[0]},{"kind":"memory","name":"save","started_at":1798786031728508,"ended_at":1798786031735172}]},"messages":[{"role":"user","parts":[{"type":"text","text":"Hello."}]}],"values":[{"tools":[{"name":"refund","description":"Refund an order.","parameters":{"additionalProperties":false,"properties":{"euros":{"type":"integer"}},"required":["euros"],"type":"object"}}],"tool_choice":"auto","settings":{},"output_schema":null,"stream":true},{"role":"assistant","parts":[{"type":"text","text":"Good day."}]},"Good day."]}');
INSERT INTO public.legato_run_details VALUES ('8212a35e4669aa18a0929e3f1', '{"root":{"kind":"agent","name":"desk","started_at":1798786031744062,"ended_at":1798786031760690,"status":"tool-calls","input":[[2,3]],"output":3,"spans":[{"kind":"memory","name":"load","started_at":1798786031747421,"ended_at":1798786031747426},{"kind":"model","name":"test/desk","started_at":1798786031753148,"ended_at":1798786031754561,"input":[[0,3]],"output":1,"request":0,"attributes":{"finish_reason":"tool-calls"},"charges":[0]},{"kind":"tool","name":"refund","started_at":1798786031756271,"ended_at":1798786031756340,"status":"paused","input":2,"attributes":{"tool_call_id":"call_8212a35e4669"}},{"kind":"memory","name":"save","started_at":1798786031756444,"ended_at":1798786031760596}]},"messages":[{"role":"user","parts":[{"type":"text","text":"Hello."}]},{"role":"assistant","parts":[{"type":"text","text":"Good day."}]},{"role":"user","parts":[{"type":"text","text":"Refund 90 euros."}]}],"values":[{"tools":[{"name":"refund","description":"Refund an order.","parameters":{"additionalProperties":false,"properties":{"euros":{"type":"integer"}},"required":["euros"],"type":"object"}}],"tool_choice":"auto","settings":{},"output_schema":null,"stream":true},{"role":"assistant","parts":[{"type":"tool-call","tool_call_id":"","tool_name":"refund","args":{"euros":90}}]},{"euros":90},""]}');
INSERT INTO public.legato_run_feedback VALUES ('hello', 'thumbs', 'acme:ada', 'e76650a71892b1a0803e94331', 1798786031611904, 'acme:ada', 'acme', 0, NULL, '{"name":"thumbs","value":0,"comment":"Too formal.","by":"acme:ada","added_at":"2027-01-01T06:47:12.058586Z"}');
INSERT INTO public.legato_run_journal VALUES ('e76650a71892b1a0803e9433', 1, 1, 1, 2, '{"key":"e76650a71892b1a0803e94331","has_thread":true}', NULL, NULL, '[[1798786031.6121027,1798786031.6861336],[["start",{"run_id":"hello"}],["step-start",{"number":1}]]]');
INSERT INTO public.legato_run_journal VALUES ('e76650a71892b1a0803e9433', 2, 1, 3, 6, NULL, NULL, '{"status":"finished","result":{"result":{"text":"Good day.","object":null,"finish_reason":"stop","steps":[{"number":1,"message":{"role":"assistant","parts":[{"type":"text","text":"Good day."}],"id":"e76650a71892b1a0803e94331-0"},"tool_results":[],"finish_reason":"stop","usage":{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{},"estimated_requests":0},"model":"test/desk","attempts":1,"warnings":[]}],"messages":[{"role":"assistant","parts":[{"type":"text","text":"Good day."}],"id":"e76650a71892b1a0803e94331-0"}],"pending_tool_calls":[],"usage":{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{"test/desk":{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{},"estimated_requests":0}},"estimated_requests":0},"warnings":[],"tripwire":null,"used_fallback_value":false,"run_id":"hello","state":null,"agent_name":"desk","charges":[{"model":"test/desk","usage":{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{},"estimated_requests":0},"price":{"input":"1","output":"2"},"cost":"0.00002"}]},"object_text":null,"has_unknown_outcome":false}}', '[[1798786031.7259436,1798786031.725955,1798786031.7284076],["Good ","day.",["step-finish",{"step":{"number":1,"message":{"role":"assistant","parts":[{"type":"text","text":"Good day."}],"id":"e76650a71892b1a0803e94331-0"},"tool_results":[],"finish_reason":"stop","usage":{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{},"estimated_requests":0},"model":"test/desk","attempts":1,"warnings":[]}}]]]');
INSERT INTO public.legato_run_journal VALUES ('8212a35e4669aa18a0929e3f', 1, 1, 1, 2, '{"key":"8212a35e4669aa18a0929e3f1","has_thread":true}', NULL, NULL, '[[1798786031.744067,1798786031.7493653],[["start",{"run_id":"refund"}],["step-start",{"number":1}]]]');
INSERT INTO public.legato_run_journal VALUES ('8212a35e4669aa18a0929e3f', 2, 1, 3, 6, NULL, NULL, '{"status":"waiting","result":{"result":{"text":"","object":null,"finish_reason":"tool-calls","steps":[{"number":1,"message":{"role":"assistant","parts":[{"type":"tool-call","tool_call_id":"call_8212a35e4669","tool_name":"refund","args":{"euros":90}}],"id":"8212a35e4669aa18a0929e3f1-0"},"tool_results":[],"finish_reason":"tool-calls","usage":{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{},"estimated_requests":0},"model":"test/desk","attempts":1,"warnings":[]}],"messages":[{"role":"assistant","parts":[{"type":"tool-call","tool_call_id":"call_8212a35e4669","tool_name":"refund","args":{"euros":90}}],"id":"8212a35e4669aa18a0929e3f1-0"}],"pending_tool_calls":[{"tool_call_id":"call_8212a35e4669","tool_name":"refund","args":{"euros":90},"needs_approval":true,"approver":"manager"}],"usage":{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{"test/desk":{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{},"estimated_requests":0}},"estimated_requests":0},"warnings":[],"tripwire":null,"used_fallback_value":false,"run_id":"refund","state":null,"agent_name":"desk","charges":[{"model":"test/desk","usage":{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{},"estimated_requests":0},"price":{"input":"1","output":"2"},"cost":"0.00002"}]},"object_text":null,"has_unknown_outcome":false}}', '[[1798786031.7562356,1798786031.756354,1798786031.7563698],[["tool-call",{"type":"tool-call","tool_call_id":"call_8212a35e4669","tool_name":"refund","args":{"euros":90}}],["approval-request",{"call":{"tool_call_id":"call_8212a35e4669","tool_name":"refund","args":{"euros":90},"needs_approval":true,"approver":"manager"}}],["step-finish",{"step":{"number":1,"message":{"role":"assistant","parts":[{"type":"tool-call","tool_call_id":"call_8212a35e4669","tool_name":"refund","args":{"euros":90}}],"id":"8212a35e4669aa18a0929e3f1-0"},"tool_results":[],"finish_reason":"tool-calls","usage":{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{},"estimated_requests":0},"model":"test/desk","attempts":1,"warnings":[]}}]]]');
INSERT INTO public.legato_run_journal VALUES ('dd7bee480151dda95c3dc892', 1, 1, 1, 4, '{"key":"dd7bee480151dda95c3dc8921"}', '[{"key":"0:discount","status":"suspended","started_at":1798786031.7728143,"ended_at":1798786031.774439,"number":1,"waits":[{"id":"0:discount#1","kind":"question","payload":{"data":"How much off?"},"answer_schema":{"type":"integer"}}],"suspensions":1,"attempts":1}]', '{"status":"waiting","result":{}}', '[[1798786031.7727432,1798786031.7728274,1798786031.7745535],[["workflow-start",{"workflow_id":"quote","run_id":"quote"}],["workflow-step-start",{"key":"0:discount","path":["discount"],"index":null,"input":10,"is_resumed":false,"resume_data":null}],["workflow-step-suspended",{"key":"0:discount","path":["discount"],"index":null,"suspended":[{"id":"0:discount#1","path":["discount"],"index":null,"payload":"How much off?","kind":"question","answer_schema":{"type":"integer"},"approver":null}]}]]]');
INSERT INTO public.legato_run_models VALUES ('e76650a71892b1a0803e94331', 'test/desk', 10, 5, 0, 0, 0, 1, 20000000, 0);
INSERT INTO public.legato_run_models VALUES ('8212a35e4669aa18a0929e3f1', 'test/desk', 10, 5, 0, 0, 0, 1, 20000000, 0);
INSERT INTO public.legato_run_sums VALUES (1798783200000000, 'desk', 'acme', '\any', '\any', 2, 0, 2, 40, 0, 140097, 20, 10, 0, 0, 0, 2, 0, 123442);
INSERT INTO public.legato_run_sums VALUES (1798783200000000, 'desk', 'acme', '\any', 'test/desk', 2, 0, 2, 40, 0, 140097, 20, 10, 0, 0, 0, 2, 0, 123442);
INSERT INTO public.legato_run_sums VALUES (1798783200000000, 'desk', 'acme', 'acme:ada', '\any', 2, 0, 2, 40, 0, 140097, 20, 10, 0, 0, 0, 2, 0, 123442);
INSERT INTO public.legato_run_sums VALUES (1798783200000000, 'desk', 'acme', 'acme:ada', 'test/desk', 2, 0, 2, 40, 0, 140097, 20, 10, 0, 0, 0, 2, 0, 123442);
INSERT INTO public.legato_run_waits OVERRIDING SYSTEM VALUE VALUES (1, '6063c812ccc8cf7432c67b29', '8212a35e4669aa18a0929e3f', 'call_8212a35e4669', 'open', 'acme:ada', 'acme', 'manager', '{"call_id":"call_8212a35e4669","kind":"approval","tool_name":"refund","args":{"euros":90},"approver":"manager"}', 1798786031.7663107, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.legato_run_waits OVERRIDING SYSTEM VALUE VALUES (2, '39abcc5ed36c8b161ad19abc', 'dd7bee480151dda95c3dc892', '0:discount#1', 'open', 'acme:ada', 'acme', NULL, '{"call_id":"0:discount#1","kind":"question","payload":"How much off?","answer_schema":{"type":"integer"}}', 1798786031.784294, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.legato_run_words VALUES (1841956896370589696, 'e76650a71892b1a0803e94331', 'f41b54c7cf95 a6d26b05ca39 028e3c51c3c0 be603ad82b17');
INSERT INTO public.legato_run_words VALUES (1841956896505900032, '8212a35e4669aa18a0929e3f1', 'a9eb2e2b37ee 84ea3414abd2 e0bea9447908 6c61dbb8b443 2538f55e87ea af07b4c8d464');
INSERT INTO public.legato_runlog_version VALUES (2);
INSERT INTO public.legato_runs VALUES ('e76650a71892b1a0803e94331', 'hello', 'desk', 't', 'acme:ada', 'stop', 1798786031611904, 1798786031735346, 10, 5, 0, 0, 0, 1, 20000000, '{"key":"e76650a71892b1a0803e94331","run_id":"hello","kind":"agent","agent":"desk","answered_by":"desk","started_at":1798786031611904,"ended_at":1798786031735346,"finish_reason":"stop","thread":"t","resource":"acme:ada","tenant":"acme","charges":[["test/desk",{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{},"estimated_requests":0},"0.00002"]]}', 'acme', 'finished', NULL, NULL, 0, 0, 0);
INSERT INTO public.legato_runs VALUES ('8212a35e4669aa18a0929e3f1', 'refund', 'desk', 't', 'acme:ada', 'tool-calls', 1798786031744043, 1798786031760698, 10, 5, 0, 0, 0, 1, 20000000, '{"key":"8212a35e4669aa18a0929e3f1","run_id":"refund","kind":"agent","agent":"desk","answered_by":"desk","started_at":1798786031744043,"ended_at":1798786031760698,"finish_reason":"tool-calls","thread":"t","resource":"acme:ada","tenant":"acme","charges":[["test/desk",{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{},"estimated_requests":0},"0.00002"]]}', 'acme', 'waiting', NULL, NULL, 0, 0, 0);
INSERT INTO public.legato_schema VALUES (3);
INSERT INTO public.legato_threads VALUES ('t', 'acme:ada', '""', '{}', 1798786031.6789236, 1798786031.758368, 2, NULL, NULL, '"desk"', '{}', '', 4, 4, NULL, NULL, NULL, NULL, NULL);
SELECT pg_catalog.setval('public.legato_calls_seq_seq', 1, true);
SELECT pg_catalog.setval('public.legato_endings_seq_seq', 2, true);
SELECT pg_catalog.setval('public.legato_hosted_runs_seq_seq', 3, true);
SELECT pg_catalog.setval('public.legato_knowledge_changes_revision_seq', 1, true);
SELECT pg_catalog.setval('public.legato_knowledge_documents_number_seq', 1, true);
SELECT pg_catalog.setval('public.legato_messages_seq_seq', 4, true);
SELECT pg_catalog.setval('public.legato_run_inbox_seq_seq', 1, false);
SELECT pg_catalog.setval('public.legato_run_waits_seq_seq', 2, true);
SELECT pg_catalog.setval('public.legato_vectors_seq_seq', 1, false);
ALTER TABLE ONLY public.legato_budget_accounts
    ADD CONSTRAINT legato_budget_accounts_pkey PRIMARY KEY (owner, period, starts_at);
ALTER TABLE ONLY public.legato_budget_estimates
    ADD CONSTRAINT legato_budget_estimates_pkey PRIMARY KEY (owner, period, starts_at, request);
ALTER TABLE ONLY public.legato_calls
    ADD CONSTRAINT legato_calls_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY public.legato_calls
    ADD CONSTRAINT legato_calls_thread_id_key UNIQUE (thread, id);
ALTER TABLE ONLY public.legato_deletions
    ADD CONSTRAINT legato_deletions_pkey PRIMARY KEY (resource, number);
ALTER TABLE ONLY public.legato_embedders
    ADD CONSTRAINT legato_embedders_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.legato_endings
    ADD CONSTRAINT legato_endings_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY public.legato_endings
    ADD CONSTRAINT legato_endings_thread_run_key UNIQUE (thread, run);
ALTER TABLE ONLY public.legato_forgotten
    ADD CONSTRAINT legato_forgotten_pkey PRIMARY KEY (owner);
ALTER TABLE ONLY public.legato_hosted_runs
    ADD CONSTRAINT legato_hosted_runs_id_space_key UNIQUE (id, space);
ALTER TABLE ONLY public.legato_hosted_runs
    ADD CONSTRAINT legato_hosted_runs_key_key UNIQUE (key);
ALTER TABLE ONLY public.legato_hosted_runs
    ADD CONSTRAINT legato_hosted_runs_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY public.legato_knowledge_changes
    ADD CONSTRAINT legato_knowledge_changes_document_key UNIQUE (document);
ALTER TABLE ONLY public.legato_knowledge_changes
    ADD CONSTRAINT legato_knowledge_changes_pkey PRIMARY KEY (revision);
ALTER TABLE ONLY public.legato_knowledge_documents
    ADD CONSTRAINT legato_knowledge_documents_owner_id_key UNIQUE (owner, id);
ALTER TABLE ONLY public.legato_knowledge_documents
    ADD CONSTRAINT legato_knowledge_documents_pkey PRIMARY KEY (number);
ALTER TABLE ONLY public.legato_knowledge_embedders
    ADD CONSTRAINT legato_knowledge_embedders_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.legato_knowledge_namespaces
    ADD CONSTRAINT legato_knowledge_namespaces_pkey PRIMARY KEY (store, namespace);
ALTER TABLE ONLY public.legato_knowledge_passages
    ADD CONSTRAINT legato_knowledge_passages_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.legato_knowledge_places
    ADD CONSTRAINT legato_knowledge_places_pkey PRIMARY KEY (passage, path);
ALTER TABLE ONLY public.legato_knowledge_terms
    ADD CONSTRAINT legato_knowledge_terms_pkey PRIMARY KEY (owner, term);
ALTER TABLE ONLY public.legato_knowledge_totals
    ADD CONSTRAINT legato_knowledge_totals_pkey PRIMARY KEY (owner);
ALTER TABLE ONLY public.legato_knowledge_vectors
    ADD CONSTRAINT legato_knowledge_vectors_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.legato_landmarks
    ADD CONSTRAINT legato_landmarks_pkey PRIMARY KEY (message);
ALTER TABLE ONLY public.legato_messages
    ADD CONSTRAINT legato_messages_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY public.legato_messages
    ADD CONSTRAINT legato_messages_thread_id_key UNIQUE (thread, id);
ALTER TABLE ONLY public.legato_messages
    ADD CONSTRAINT legato_messages_thread_turn_position_key UNIQUE (thread, turn, "position");
ALTER TABLE ONLY public.legato_owners
    ADD CONSTRAINT legato_owners_pkey PRIMARY KEY (resource);
ALTER TABLE ONLY public.legato_resources
    ADD CONSTRAINT legato_resources_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.legato_run_details
    ADD CONSTRAINT legato_run_details_pkey PRIMARY KEY (key);
ALTER TABLE ONLY public.legato_run_feedback
    ADD CONSTRAINT legato_run_feedback_pkey PRIMARY KEY (run_id, name, author);
ALTER TABLE ONLY public.legato_run_hosts
    ADD CONSTRAINT legato_run_hosts_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.legato_run_inbox
    ADD CONSTRAINT legato_run_inbox_id_key UNIQUE (id);
ALTER TABLE ONLY public.legato_run_inbox
    ADD CONSTRAINT legato_run_inbox_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY public.legato_run_jobs
    ADD CONSTRAINT legato_run_jobs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.legato_run_journal
    ADD CONSTRAINT legato_run_journal_pkey PRIMARY KEY (run, last_event, number);
ALTER TABLE ONLY public.legato_run_models
    ADD CONSTRAINT legato_run_models_pkey PRIMARY KEY (key, model);
ALTER TABLE ONLY public.legato_run_scores
    ADD CONSTRAINT legato_run_scores_pkey PRIMARY KEY (key, id);
ALTER TABLE ONLY public.legato_run_signals
    ADD CONSTRAINT legato_run_signals_pkey PRIMARY KEY (host, run, kind, id);
ALTER TABLE ONLY public.legato_run_starts
    ADD CONSTRAINT legato_run_starts_pkey PRIMARY KEY (scope, owner);
ALTER TABLE ONLY public.legato_run_sums
    ADD CONSTRAINT legato_run_sums_pkey PRIMARY KEY (hour, agent, tenant, resource, model);
ALTER TABLE ONLY public.legato_run_waits
    ADD CONSTRAINT legato_run_waits_id_key UNIQUE (id);
ALTER TABLE ONLY public.legato_run_waits
    ADD CONSTRAINT legato_run_waits_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY public.legato_run_words
    ADD CONSTRAINT legato_run_words_key_key UNIQUE (key);
ALTER TABLE ONLY public.legato_run_words
    ADD CONSTRAINT legato_run_words_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.legato_runs
    ADD CONSTRAINT legato_runs_pkey PRIMARY KEY (key);
ALTER TABLE ONLY public.legato_threads
    ADD CONSTRAINT legato_threads_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.legato_vectors
    ADD CONSTRAINT legato_vectors_pkey PRIMARY KEY (seq);
CREATE INDEX legato_calls_paused ON public.legato_calls USING btree (thread) WHERE (pause IS NOT NULL);
CREATE INDEX legato_endings_by_message ON public.legato_endings USING btree (thread, message);
CREATE INDEX legato_hosted_runs_by_expiry ON public.legato_hosted_runs USING btree (expires_at) WHERE (expires_at IS NOT NULL);
CREATE INDEX legato_hosted_runs_by_host ON public.legato_hosted_runs USING btree (host) WHERE (host IS NOT NULL);
CREATE INDEX legato_hosted_runs_by_name ON public.legato_hosted_runs USING btree (name, created_at, key);
CREATE INDEX legato_hosted_runs_by_resource ON public.legato_hosted_runs USING btree (resource, created_at, key) WHERE (resource IS NOT NULL);
CREATE INDEX legato_hosted_runs_by_status ON public.legato_hosted_runs USING btree (status, resource);
CREATE INDEX legato_hosted_runs_by_tenant ON public.legato_hosted_runs USING btree (tenant, created_at, key) WHERE (tenant IS NOT NULL);
CREATE INDEX legato_hosted_runs_by_thread ON public.legato_hosted_runs USING btree (thread, resource) WHERE (thread IS NOT NULL);
CREATE INDEX legato_hosted_runs_by_time ON public.legato_hosted_runs USING btree (created_at, key);
CREATE INDEX legato_hosted_runs_left ON public.legato_hosted_runs USING btree (wake_at) WHERE ((is_durable = 1) AND (is_for_workers = 0) AND (host IS NULL) AND (ended_at IS NULL) AND ((status = 'queued'::text) OR (wake_at IS NOT NULL)));
CREATE UNIQUE INDEX legato_hosted_runs_one_in_a_thread ON public.legato_hosted_runs USING btree (thread, resource) WHERE ((thread IS NOT NULL) AND (status = 'running'::text));
CREATE INDEX legato_hosted_runs_open_in_thread ON public.legato_hosted_runs USING btree (thread, resource) WHERE ((thread IS NOT NULL) AND ((ended_at IS NULL) OR (is_untidy = 1)));
CREATE INDEX legato_hosted_runs_untidy ON public.legato_hosted_runs USING btree (seq) WHERE (is_untidy = 1);
CREATE INDEX legato_knowledge_changes_by_owner ON public.legato_knowledge_changes USING btree (owner, revision, document);
CREATE INDEX legato_knowledge_documents_by_owner ON public.legato_knowledge_documents USING btree (owner, number);
CREATE INDEX legato_knowledge_fields_by_document ON public.legato_knowledge_fields USING btree (document, path);
CREATE INDEX legato_knowledge_fields_by_value ON public.legato_knowledge_fields USING btree (path, digest, document);
CREATE INDEX legato_knowledge_namespaces_by_owner ON public.legato_knowledge_namespaces USING btree (owner, store);
CREATE INDEX legato_knowledge_passages_by_embedder ON public.legato_knowledge_passages USING btree (owner, embedder, id);
CREATE INDEX legato_knowledge_passages_by_terms ON public.legato_knowledge_passages USING gin (string_to_array(terms, ' '::text) COLLATE "C") WITH (gin_pending_list_limit='256');
CREATE INDEX legato_knowledge_places_by_value ON public.legato_knowledge_places USING btree (path, digest, passage);
CREATE INDEX legato_knowledge_vectors_by_sketch ON public.legato_knowledge_vectors USING hnsw (sketch public.halfvec_l2_ops);
CREATE INDEX legato_landmarks_by_groups ON public.legato_landmarks USING btree (thread, groups_before);
CREATE INDEX legato_landmarks_by_messages ON public.legato_landmarks USING btree (thread, messages_before);
CREATE INDEX legato_landmarks_by_place ON public.legato_landmarks USING btree (thread, turn, "position");
CREATE INDEX legato_messages_by_resource ON public.legato_messages USING btree (resource, seq);
CREATE INDEX legato_messages_groups ON public.legato_messages USING btree (thread, turn, "position", starts_group) WHERE (starts_group = 1);
CREATE INDEX legato_messages_to_embed ON public.legato_messages USING btree (resource, seq) WHERE (embedded = 0);
CREATE INDEX legato_messages_to_observe ON public.legato_messages USING btree (thread, turn, "position") WHERE (observed = 0);
CREATE INDEX legato_owners_by_tenant ON public.legato_owners USING btree (tenant);
CREATE INDEX legato_run_feedback_by_author ON public.legato_run_feedback USING btree (author);
CREATE INDEX legato_run_feedback_by_key ON public.legato_run_feedback USING btree (key);
CREATE INDEX legato_run_feedback_by_label_name ON public.legato_run_feedback USING btree (label, name, started_at, key) WHERE (label IS NOT NULL);
CREATE INDEX legato_run_feedback_by_name ON public.legato_run_feedback USING btree (name, started_at, key);
CREATE INDEX legato_run_feedback_by_name_number ON public.legato_run_feedback USING btree (name, number, started_at, key);
CREATE INDEX legato_run_feedback_by_resource ON public.legato_run_feedback USING btree (resource) WHERE (resource IS NOT NULL);
CREATE INDEX legato_run_feedback_by_started_at ON public.legato_run_feedback USING btree (started_at);
CREATE INDEX legato_run_feedback_by_tenant ON public.legato_run_feedback USING btree (tenant) WHERE (tenant IS NOT NULL);
CREATE INDEX legato_run_inbox_by_run ON public.legato_run_inbox USING btree (run, seq);
CREATE INDEX legato_run_jobs_by_run ON public.legato_run_jobs USING btree (run, is_spent);
CREATE INDEX legato_run_jobs_unsent ON public.legato_run_jobs USING btree (id) WHERE (route = 'unsent'::text);
CREATE INDEX legato_run_scores_by_name ON public.legato_run_scores USING btree (name, started_at, key);
CREATE INDEX legato_run_scores_by_name_number ON public.legato_run_scores USING btree (name, number, started_at, key);
CREATE INDEX legato_run_scores_by_resource ON public.legato_run_scores USING btree (resource) WHERE (resource IS NOT NULL);
CREATE INDEX legato_run_scores_by_tenant ON public.legato_run_scores USING btree (tenant) WHERE (tenant IS NOT NULL);
CREATE INDEX legato_run_scores_by_time ON public.legato_run_scores USING btree (started_at);
CREATE INDEX legato_run_search ON public.legato_run_words USING gin (string_to_array(words, ' '::text) COLLATE "C") WITH (gin_pending_list_limit='256');
CREATE INDEX legato_run_sums_by_resource ON public.legato_run_sums USING btree (resource, hour);
CREATE INDEX legato_run_sums_by_tenant ON public.legato_run_sums USING btree (tenant, resource, hour);
CREATE INDEX legato_run_waits_by_answerer ON public.legato_run_waits USING btree (answered_by) WHERE (answered_by IS NOT NULL);
CREATE INDEX legato_run_waits_by_resource ON public.legato_run_waits USING btree (resource, seq) WHERE (state = 'open'::text);
CREATE INDEX legato_run_waits_by_run ON public.legato_run_waits USING btree (run, state, call_id);
CREATE INDEX legato_run_waits_by_tenant ON public.legato_run_waits USING btree (tenant, approver, seq) WHERE (state = 'open'::text);
CREATE INDEX legato_run_waits_decided ON public.legato_run_waits USING btree (answered_at) WHERE (decision IS NOT NULL);
CREATE INDEX legato_run_waits_decided_by_staff ON public.legato_run_waits USING btree (tenant, answered_at) WHERE ((approver IS NOT NULL) AND (decision IS NOT NULL));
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
CREATE INDEX legato_threads_by_resource ON public.legato_threads USING btree (resource, updated_at);
CREATE INDEX legato_vectors_by_message ON public.legato_vectors USING btree (message);
CREATE INDEX legato_vectors_by_resource ON public.legato_vectors USING btree (resource, seq);
ALTER TABLE ONLY public.legato_budget_estimates
    ADD CONSTRAINT legato_budget_estimates_owner_period_starts_at_fkey FOREIGN KEY (owner, period, starts_at) REFERENCES public.legato_budget_accounts(owner, period, starts_at) ON DELETE CASCADE;
ALTER TABLE ONLY public.legato_calls
    ADD CONSTRAINT legato_calls_thread_fkey FOREIGN KEY (thread) REFERENCES public.legato_threads(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.legato_deletions
    ADD CONSTRAINT legato_deletions_resource_fkey FOREIGN KEY (resource) REFERENCES public.legato_resources(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.legato_endings
    ADD CONSTRAINT legato_endings_thread_fkey FOREIGN KEY (thread) REFERENCES public.legato_threads(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.legato_landmarks
    ADD CONSTRAINT legato_landmarks_message_fkey FOREIGN KEY (message) REFERENCES public.legato_messages(seq) ON DELETE CASCADE;
ALTER TABLE ONLY public.legato_messages
    ADD CONSTRAINT legato_messages_thread_fkey FOREIGN KEY (thread) REFERENCES public.legato_threads(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.legato_run_details
    ADD CONSTRAINT legato_run_details_key_fkey FOREIGN KEY (key) REFERENCES public.legato_runs(key) ON DELETE CASCADE;
ALTER TABLE ONLY public.legato_run_inbox
    ADD CONSTRAINT legato_run_inbox_run_fkey FOREIGN KEY (run) REFERENCES public.legato_hosted_runs(key) ON DELETE CASCADE;
ALTER TABLE ONLY public.legato_run_jobs
    ADD CONSTRAINT legato_run_jobs_run_fkey FOREIGN KEY (run) REFERENCES public.legato_hosted_runs(key) ON DELETE SET NULL;
ALTER TABLE ONLY public.legato_run_journal
    ADD CONSTRAINT legato_run_journal_run_fkey FOREIGN KEY (run) REFERENCES public.legato_hosted_runs(key) ON DELETE CASCADE;
ALTER TABLE ONLY public.legato_run_models
    ADD CONSTRAINT legato_run_models_key_fkey FOREIGN KEY (key) REFERENCES public.legato_runs(key) ON DELETE CASCADE;
ALTER TABLE ONLY public.legato_run_waits
    ADD CONSTRAINT legato_run_waits_run_fkey FOREIGN KEY (run) REFERENCES public.legato_hosted_runs(key) ON DELETE CASCADE;
ALTER TABLE ONLY public.legato_run_words
    ADD CONSTRAINT legato_run_words_key_fkey FOREIGN KEY (key) REFERENCES public.legato_runs(key) ON DELETE CASCADE;
ALTER TABLE ONLY public.legato_threads
    ADD CONSTRAINT legato_threads_resource_fkey FOREIGN KEY (resource) REFERENCES public.legato_resources(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.legato_vectors
    ADD CONSTRAINT legato_vectors_message_fkey FOREIGN KEY (message) REFERENCES public.legato_messages(seq) ON DELETE CASCADE;

SELECT pg_catalog.set_config('search_path', '', false);
CREATE EXTENSION IF NOT EXISTS vector WITH SCHEMA public;
COMMENT ON EXTENSION vector IS 'vector data type and ivfflat and hnsw access methods';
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
CREATE TABLE public.legato_knowledge_passages (
    id bigint NOT NULL,
    document bigint NOT NULL,
    owner text NOT NULL,
    embedder text NOT NULL,
    terms text NOT NULL,
    body text NOT NULL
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
    terms bigint NOT NULL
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
INSERT INTO public.legato_knowledge_documents OVERRIDING SYSTEM VALUE VALUES (1, '', 'policies/returns.md', '/srv/policies', 'f5cd63a1e4956742ffaefce93048134a8e998dad68951fe1ed5dd90f97f3e9a0', 2, '{"id":"policies/returns.md","metadata":{"year":2026,"tags":["shop"]},"file":"returns.md"}');
INSERT INTO public.legato_knowledge_documents OVERRIDING SYSTEM VALUE VALUES (2, 'ada', 'order', NULL, '803627a5f8f870f6cf223335b905677d96e2c547f4c7d82844a2a6a4c678c9fc', 1, '{"id":"order","metadata":{}}');
INSERT INTO public.legato_knowledge_fields VALUES (1, 'year', NULL, '0156bee07c220abb6dc08b0fe0fc5e76', 2026, NULL);
INSERT INTO public.legato_knowledge_fields VALUES (1, 'tags', NULL, '8c5a84dadd224603ee501b27b185c5b6', NULL, NULL);
INSERT INTO public.legato_knowledge_fields VALUES (1, 'tags', 0, 'e3d5b711f7168008d9b1d1199bef0f5e', NULL, '\x73686f70');
INSERT INTO public.legato_knowledge_passages VALUES (4294967296, 1, '', 'letters (3 dimensions)', ' return return shoe within 30 day ', '{"text":"# Returns\n\nReturn shoes within 30 days.","start":0,"headings":["Returns"]}');
INSERT INTO public.legato_knowledge_passages VALUES (4294967297, 1, '', 'letters (3 dimensions)', ' deliveri parcel arriv on tuesday ', '{"text":"# Delivery\n\nParcels arrive on Tuesdays.","start":41,"headings":["Delivery"]}');
INSERT INTO public.legato_knowledge_passages VALUES (8589934592, 2, 'ada', 'letters (3 dimensions)', ' ada order green tea ', '{"text":"Ada ordered green tea.","start":0}');
INSERT INTO public.legato_knowledge_schema VALUES (1);
INSERT INTO public.legato_knowledge_terms VALUES ('', 'day', 1);
INSERT INTO public.legato_knowledge_terms VALUES ('', 'within', 1);
INSERT INTO public.legato_knowledge_terms VALUES ('', 'return', 1);
INSERT INTO public.legato_knowledge_terms VALUES ('', 'shoe', 1);
INSERT INTO public.legato_knowledge_terms VALUES ('', '30', 1);
INSERT INTO public.legato_knowledge_terms VALUES ('', 'tuesday', 1);
INSERT INTO public.legato_knowledge_terms VALUES ('', 'on', 1);
INSERT INTO public.legato_knowledge_terms VALUES ('', 'parcel', 1);
INSERT INTO public.legato_knowledge_terms VALUES ('', 'arriv', 1);
INSERT INTO public.legato_knowledge_terms VALUES ('', 'deliveri', 1);
INSERT INTO public.legato_knowledge_terms VALUES ('ada', 'ada', 1);
INSERT INTO public.legato_knowledge_terms VALUES ('ada', 'tea', 1);
INSERT INTO public.legato_knowledge_terms VALUES ('ada', 'order', 1);
INSERT INTO public.legato_knowledge_terms VALUES ('ada', 'green', 1);
INSERT INTO public.legato_knowledge_totals VALUES ('', 2, 11);
INSERT INTO public.legato_knowledge_totals VALUES ('ada', 1, 4);
INSERT INTO public.legato_knowledge_vectors VALUES (4294967296, 1, '', 'letters (3 dimensions)', '\xd3343c3bd334', '[-0.30151367,-0.9042969,0.30151367,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0]');
INSERT INTO public.legato_knowledge_vectors VALUES (4294967297, 1, '', 'letters (3 dimensions)', '\x0f38c33a6931', '[-0.5073242,-0.84521484,0.16906738,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0]');
INSERT INTO public.legato_knowledge_vectors VALUES (8589934592, 2, 'ada', 'letters (3 dimensions)', '\xd8354e3bd831', '[-0.36523438,-0.91308594,0.18261719,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0]');
SELECT pg_catalog.setval('public.legato_knowledge_documents_number_seq', 2, true);
ALTER TABLE ONLY public.legato_knowledge_documents
    ADD CONSTRAINT legato_knowledge_documents_owner_id_key UNIQUE (owner, id);
ALTER TABLE ONLY public.legato_knowledge_documents
    ADD CONSTRAINT legato_knowledge_documents_pkey PRIMARY KEY (number);
ALTER TABLE ONLY public.legato_knowledge_embedders
    ADD CONSTRAINT legato_knowledge_embedders_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.legato_knowledge_passages
    ADD CONSTRAINT legato_knowledge_passages_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.legato_knowledge_terms
    ADD CONSTRAINT legato_knowledge_terms_pkey PRIMARY KEY (owner, term);
ALTER TABLE ONLY public.legato_knowledge_totals
    ADD CONSTRAINT legato_knowledge_totals_pkey PRIMARY KEY (owner);
ALTER TABLE ONLY public.legato_knowledge_vectors
    ADD CONSTRAINT legato_knowledge_vectors_pkey PRIMARY KEY (id);
CREATE INDEX legato_knowledge_fields_by_document ON public.legato_knowledge_fields USING btree (document, path);
CREATE INDEX legato_knowledge_fields_by_value ON public.legato_knowledge_fields USING btree (path, digest);
CREATE INDEX legato_knowledge_passages_by_embedder ON public.legato_knowledge_passages USING btree (owner, embedder, id);
CREATE INDEX legato_knowledge_passages_by_terms ON public.legato_knowledge_passages USING gin (string_to_array(terms, ' '::text) COLLATE "C") WITH (gin_pending_list_limit='256');
CREATE INDEX legato_knowledge_vectors_by_sketch ON public.legato_knowledge_vectors USING hnsw (sketch public.halfvec_l2_ops);

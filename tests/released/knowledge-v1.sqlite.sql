PRAGMA application_id = 1281848431;
CREATE TABLE legato_knowledge_schema (version INTEGER NOT NULL);
INSERT INTO legato_knowledge_schema VALUES(1);
CREATE TABLE legato_knowledge_documents (
            number INTEGER PRIMARY KEY AUTOINCREMENT, owner TEXT NOT NULL, id TEXT NOT NULL, folder TEXT, fingerprint TEXT NOT NULL,
            passages INTEGER NOT NULL, details TEXT NOT NULL, UNIQUE (owner, id));
INSERT INTO legato_knowledge_documents VALUES(1,'','policies/returns.md','/srv/policies','f5cd63a1e4956742ffaefce93048134a8e998dad68951fe1ed5dd90f97f3e9a0',2,'{"id":"policies/returns.md","metadata":{"year":2026,"tags":["shop"]},"file":"returns.md"}');
INSERT INTO legato_knowledge_documents VALUES(2,'ada','order',NULL,'803627a5f8f870f6cf223335b905677d96e2c547f4c7d82844a2a6a4c678c9fc',1,'{"id":"order","metadata":{}}');
CREATE TABLE legato_knowledge_fields (
            document BIGINT NOT NULL, path TEXT NOT NULL, item INTEGER, digest TEXT NOT NULL,
            as_number DOUBLE PRECISION, as_text BLOB);
INSERT INTO legato_knowledge_fields VALUES(1,'year',NULL,'0156bee07c220abb6dc08b0fe0fc5e76',2026.0,NULL);
INSERT INTO legato_knowledge_fields VALUES(1,'tags',NULL,'8c5a84dadd224603ee501b27b185c5b6',NULL,NULL);
INSERT INTO legato_knowledge_fields VALUES(1,'tags',0,'e3d5b711f7168008d9b1d1199bef0f5e',NULL,X'73686F70');
CREATE INDEX legato_knowledge_fields_by_document ON legato_knowledge_fields (document, path);
CREATE INDEX legato_knowledge_fields_by_value ON legato_knowledge_fields (path, digest);
CREATE TABLE legato_knowledge_passages (
            id INTEGER PRIMARY KEY, document BIGINT NOT NULL,
            owner TEXT NOT NULL, embedder TEXT NOT NULL, terms TEXT NOT NULL, body TEXT NOT NULL);
INSERT INTO legato_knowledge_passages VALUES(4294967296,1,'','letters (3 dimensions)',' return return shoe within 30 day ','{"text":"# Returns\n\nReturn shoes within 30 days.","start":0,"headings":["Returns"]}');
INSERT INTO legato_knowledge_passages VALUES(4294967297,1,'','letters (3 dimensions)',' deliveri parcel arriv on tuesday ','{"text":"# Delivery\n\nParcels arrive on Tuesdays.","start":41,"headings":["Delivery"]}');
INSERT INTO legato_knowledge_passages VALUES(8589934592,2,'ada','letters (3 dimensions)',' ada order green tea ','{"text":"Ada ordered green tea.","start":0}');
CREATE INDEX legato_knowledge_passages_by_embedder ON legato_knowledge_passages (owner, embedder, id);
CREATE TABLE legato_knowledge_terms (
            owner TEXT NOT NULL, term TEXT NOT NULL, passages BIGINT NOT NULL, PRIMARY KEY (owner, term));
INSERT INTO legato_knowledge_terms VALUES('','day',1);
INSERT INTO legato_knowledge_terms VALUES('','within',1);
INSERT INTO legato_knowledge_terms VALUES('','return',1);
INSERT INTO legato_knowledge_terms VALUES('','shoe',1);
INSERT INTO legato_knowledge_terms VALUES('','30',1);
INSERT INTO legato_knowledge_terms VALUES('','tuesday',1);
INSERT INTO legato_knowledge_terms VALUES('','on',1);
INSERT INTO legato_knowledge_terms VALUES('','parcel',1);
INSERT INTO legato_knowledge_terms VALUES('','arriv',1);
INSERT INTO legato_knowledge_terms VALUES('','deliveri',1);
INSERT INTO legato_knowledge_terms VALUES('ada','ada',1);
INSERT INTO legato_knowledge_terms VALUES('ada','tea',1);
INSERT INTO legato_knowledge_terms VALUES('ada','order',1);
INSERT INTO legato_knowledge_terms VALUES('ada','green',1);
CREATE TABLE legato_knowledge_totals (
            owner TEXT PRIMARY KEY, passages BIGINT NOT NULL, terms BIGINT NOT NULL);
INSERT INTO legato_knowledge_totals VALUES('',2,11);
INSERT INTO legato_knowledge_totals VALUES('ada',1,4);
CREATE TABLE legato_knowledge_embedders (name TEXT PRIMARY KEY, label TEXT NOT NULL, probe BLOB NOT NULL);
CREATE TABLE legato_knowledge_vectors (
            id INTEGER PRIMARY KEY, document BIGINT NOT NULL, owner TEXT NOT NULL, embedder TEXT NOT NULL,
            embedding BLOB NOT NULL);
INSERT INTO legato_knowledge_vectors VALUES(4294967296,1,'','letters (3 dimensions)',X'D3343C3BD334');
INSERT INTO legato_knowledge_vectors VALUES(4294967297,1,'','letters (3 dimensions)',X'0F38C33A6931');
INSERT INTO legato_knowledge_vectors VALUES(8589934592,2,'ada','letters (3 dimensions)',X'D8354E3BD831');
CREATE VIRTUAL TABLE legato_knowledge_words USING fts5 (
            terms, content = '', detail = none, columnsize = 0, tokenize = ascii);
REPLACE INTO legato_knowledge_words_data VALUES(1,X'030F');
REPLACE INTO legato_knowledge_words_data VALUES(10,X'000000000102020002010101020101');
REPLACE INTO legato_knowledge_words_data VALUES(137438953473,X'0000007A033033309080808000010561727269769080808001010364617990808080000207656C6976657269908080800101026F6E9080808001010670617263656C9080808001010672657475726E9080808000010473686F6590808080000107747565736461799080808001010677697468696E908080800004090C0A0E090D0D0B0E');
REPLACE INTO legato_knowledge_words_data VALUES(274877906945,X'000000300430616461A0808080000105677265656EA08080800001056F72646572A0808080000103746561A080808000040A0C0C');
REPLACE INTO legato_knowledge_words_idx VALUES(1,X'',2);
REPLACE INTO legato_knowledge_words_idx VALUES(2,X'',2);
REPLACE INTO legato_knowledge_words_config VALUES('version',4);

PRAGMA application_id = 1281848431;
BEGIN TRANSACTION;
CREATE TABLE legato_calls (
        seq INTEGER PRIMARY KEY AUTOINCREMENT,
        thread TEXT NOT NULL REFERENCES legato_threads ON DELETE CASCADE,
        id TEXT NOT NULL,
        owner TEXT, -- the run that made the call, or that has claimed its pause
        turn BIGINT,
        pause TEXT, -- set until the call has a result
        UNIQUE (thread, id)
    );
INSERT INTO "legato_calls" VALUES(1,'t1','c1','c51b29704d0e059fa9552805',NULL,NULL);
INSERT INTO "legato_calls" VALUES(2,'t1','c2','c51b29704d0e059fa9552805',NULL,NULL);
INSERT INTO "legato_calls" VALUES(3,'t2','c1','651a4f29d40099294e27e1ab',NULL,NULL);
INSERT INTO "legato_calls" VALUES(5,'t3','c1','5baeba6a7069aaa9857742e5',NULL,NULL);
INSERT INTO "legato_calls" VALUES(6,'t3','c2',NULL,1,'{"call":{"type":"tool-call","tool_call_id":"c2","tool_name":"refund","args":{"item":"h"}},"needs_approval":true,"run_id":"paused-thread"}');
INSERT INTO "legato_calls" VALUES(9,'t4','c1','acc6e9ae8d789a9e0e70870f',NULL,NULL);
INSERT INTO "legato_calls" VALUES(10,'t4','c2','bc316187a74c7ac0a504e49e',1,'{"call":{"type":"tool-call","tool_call_id":"c2","tool_name":"refund","args":{"item":"h"}},"needs_approval":true,"run_id":"in-an-approved-tool"}');
CREATE TABLE legato_embedders ( -- those without a name of their own, known by their vector for one fixed text
        name TEXT PRIMARY KEY,
        kind TEXT NOT NULL,
        embedding BLOB NOT NULL
    );
CREATE TABLE legato_messages (
        seq INTEGER PRIMARY KEY AUTOINCREMENT,
        thread TEXT NOT NULL REFERENCES legato_threads ON DELETE CASCADE,
        resource TEXT NOT NULL,
        id TEXT NOT NULL,
        turn BIGINT NOT NULL,
        position BIGINT NOT NULL,
        body TEXT NOT NULL,
        embedded SMALLINT NOT NULL DEFAULT 0,
        observed SMALLINT NOT NULL DEFAULT 0,
        UNIQUE (thread, turn, position),
        UNIQUE (thread, id)
    );
INSERT INTO "legato_messages" VALUES(1,'t2','u','7b425c520ad2b81bf16906c9',1,1,'{"role":"user","parts":[{"type":"text","text":"Buy."}],"id":"7b425c520ad2b81bf16906c9","created_at":"2026-12-26T11:10:42.593922Z"}',0,0);
INSERT INTO "legato_messages" VALUES(2,'t2','u','3d93d08e313d66d1bff7565b',1,2,'{"role":"assistant","parts":[{"type":"tool-call","tool_call_id":"c1","tool_name":"charge","args":{"item":"b"}}],"id":"3d93d08e313d66d1bff7565b","created_at":"2026-12-26T11:10:42.593922Z"}',0,0);
INSERT INTO "legato_messages" VALUES(3,'t2','u','3d93d08e313d66d1bff7565b-results',1,3,'{"role":"tool","parts":[{"type":"tool-result","tool_call_id":"c1","tool_name":"charge","output":"b ok"}],"id":"3d93d08e313d66d1bff7565b-results","created_at":"2026-12-26T11:10:42.593922Z"}',0,0);
INSERT INTO "legato_messages" VALUES(4,'t3','u','960ab8250088743cc4a71874',1,1,'{"role":"user","parts":[{"type":"text","text":"Refund."}],"id":"960ab8250088743cc4a71874","created_at":"2026-12-26T11:11:01.152203Z"}',0,0);
INSERT INTO "legato_messages" VALUES(5,'t3','u','4be84588c7c4a4ba8823b325',1,2,'{"role":"assistant","parts":[{"type":"tool-call","tool_call_id":"c1","tool_name":"charge","args":{"item":"g"}},{"type":"tool-call","tool_call_id":"c2","tool_name":"refund","args":{"item":"h"}}],"id":"4be84588c7c4a4ba8823b325","created_at":"2026-12-26T11:11:01.152203Z"}',0,0);
INSERT INTO "legato_messages" VALUES(6,'t3','u','4be84588c7c4a4ba8823b325-results',1,3,'{"role":"tool","parts":[{"type":"tool-result","tool_call_id":"c1","tool_name":"charge","output":"g ok"}],"id":"4be84588c7c4a4ba8823b325-results","created_at":"2026-12-26T11:11:01.152203Z"}',0,0);
INSERT INTO "legato_messages" VALUES(7,'t4','u','a1715845ce9f39e59040414b',1,1,'{"role":"user","parts":[{"type":"text","text":"Refund."}],"id":"a1715845ce9f39e59040414b","created_at":"2026-12-26T11:11:01.960745Z"}',0,0);
INSERT INTO "legato_messages" VALUES(8,'t4','u','5fa456f412faea808b92ca4b',1,2,'{"role":"assistant","parts":[{"type":"tool-call","tool_call_id":"c1","tool_name":"charge","args":{"item":"g"}},{"type":"tool-call","tool_call_id":"c2","tool_name":"refund","args":{"item":"h"}}],"id":"5fa456f412faea808b92ca4b","created_at":"2026-12-26T11:11:01.960745Z"}',0,0);
INSERT INTO "legato_messages" VALUES(9,'t4','u','5fa456f412faea808b92ca4b-results',1,3,'{"role":"tool","parts":[{"type":"tool-result","tool_call_id":"c1","tool_name":"charge","output":"g ok"}],"id":"5fa456f412faea808b92ca4b-results","created_at":"2026-12-26T11:11:01.960745Z"}',0,0);
CREATE TABLE legato_resources (
        id TEXT PRIMARY KEY,
        working_memory TEXT,
        epoch TEXT NOT NULL -- new whenever something is deleted, so that indexes held in processes are rebuilt
    );
INSERT INTO "legato_resources" VALUES('u',NULL,'eeacc1fb1783acbbb4393019');
CREATE TABLE legato_schema (version INTEGER NOT NULL);
INSERT INTO "legato_schema" VALUES(1);
CREATE TABLE legato_threads (
        id TEXT PRIMARY KEY,
        resource TEXT NOT NULL REFERENCES legato_resources ON DELETE CASCADE,
        title TEXT NOT NULL,
        metadata TEXT NOT NULL,
        created_at DOUBLE PRECISION NOT NULL,
        updated_at DOUBLE PRECISION NOT NULL,
        turns BIGINT NOT NULL DEFAULT 0,
        working_memory TEXT,
        observations TEXT
    );
INSERT INTO "legato_threads" VALUES('t1','u','""','{}',1.79828342725270104406e+09,1.79828342725270104406e+09,0,NULL,NULL);
INSERT INTO "legato_threads" VALUES('t2','u','""','{}',1.79828343962041640284e+09,1.7982834425939536095e+09,1,NULL,NULL);
INSERT INTO "legato_threads" VALUES('t3','u','""','{}',1.79828346078838634484e+09,1.79828346115223145483e+09,1,NULL,NULL);
INSERT INTO "legato_threads" VALUES('t4','u','""','{}',1.79828346142418384555e+09,1.79828346196077132226e+09,1,NULL,NULL);
CREATE TABLE legato_vectors (
        seq INTEGER PRIMARY KEY AUTOINCREMENT,
        message BIGINT NOT NULL REFERENCES legato_messages ON DELETE CASCADE,
        resource TEXT NOT NULL,
        embedder TEXT NOT NULL,
        embedding BLOB NOT NULL
    );
CREATE INDEX legato_threads_by_resource ON legato_threads (resource, updated_at);
CREATE INDEX legato_messages_by_resource ON legato_messages (resource, seq);
CREATE INDEX legato_messages_to_embed ON legato_messages (resource, seq) WHERE embedded = 0;
CREATE INDEX legato_messages_to_observe ON legato_messages (thread, turn, position) WHERE observed = 0;
CREATE INDEX legato_calls_paused ON legato_calls (thread) WHERE pause IS NOT NULL;
CREATE INDEX legato_vectors_by_resource ON legato_vectors (resource, seq);
CREATE INDEX legato_vectors_by_message ON legato_vectors (message);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('legato_calls',12);
INSERT INTO "sqlite_sequence" VALUES('legato_messages',9);
COMMIT;

PRAGMA application_id = 1281848431;
BEGIN TRANSACTION;
CREATE TABLE legato_calls (
        seq INTEGER PRIMARY KEY AUTOINCREMENT,
        thread TEXT NOT NULL REFERENCES legato_threads ON DELETE CASCADE,
        id TEXT NOT NULL,
        owner TEXT, -- the run that made the call, or that has claimed its pause
        turn BIGINT,
        pause TEXT, claimed_until DOUBLE PRECISION NOT NULL DEFAULT 0, -- set until the call has a result
        UNIQUE (thread, id)
    );
INSERT INTO "legato_calls" VALUES(1,'t','c1',NULL,3,'{"call":{"type":"tool-call","tool_call_id":"c1","tool_name":"refund","args":{"amount":5}},"needs_approval":true,"run_id":"dea67942e7491e923a34b970"}',0.0);
CREATE TABLE legato_deletions (
            resource TEXT NOT NULL REFERENCES legato_resources ON DELETE CASCADE,
            number BIGINT NOT NULL,
            messages TEXT NOT NULL,
            PRIMARY KEY (resource, number)
        );
INSERT INTO "legato_deletions" VALUES('ada',1,'[7]');
INSERT INTO "legato_deletions" VALUES('ada',2,'[12]');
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
        observed SMALLINT NOT NULL DEFAULT 0, role TEXT NOT NULL DEFAULT '', starts_group SMALLINT NOT NULL DEFAULT 1,
        UNIQUE (thread, turn, position),
        UNIQUE (thread, id)
    );
INSERT INTO "legato_messages" VALUES(1,'t','ada','m1',1,1,'{"role":"user","parts":[{"type":"text","text":"I like tea. \u0000\ud83d"},{"type":"file","media_type":"image/jpeg","data":"AAAA"}],"id":"m1","created_at":"2026-12-25T21:35:33.269792Z"}',1,1,'user',1);
INSERT INTO "legato_messages" VALUES(2,'t','ada','22fd34021f3790cd1032d07e-0',1,2,'{"role":"assistant","parts":[{"type":"text","text":"Noted."}],"id":"22fd34021f3790cd1032d07e-0","created_at":"2026-12-25T21:35:33.269792Z"}',1,1,'assistant',1);
INSERT INTO "legato_messages" VALUES(3,'t','ada','9416baed50173f907d630d8d',2,1,'{"role":"user","parts":[{"type":"text","text":"Hi."}],"id":"9416baed50173f907d630d8d","created_at":"2026-12-25T21:35:33.278461Z"}',1,0,'user',1);
INSERT INTO "legato_messages" VALUES(4,'t','ada','cd6eaabf4d6302d401f27386-0',2,2,'{"role":"assistant","parts":[{"type":"text","text":"Hello."}],"id":"cd6eaabf4d6302d401f27386-0","created_at":"2026-12-25T21:35:33.278461Z"}',1,0,'assistant',1);
INSERT INTO "legato_messages" VALUES(5,'t','ada','1f902556075c6ab0112fb1eb',3,1,'{"role":"user","parts":[{"type":"text","text":"Refund."}],"id":"1f902556075c6ab0112fb1eb","created_at":"2026-12-25T21:35:33.287026Z"}',1,0,'user',1);
INSERT INTO "legato_messages" VALUES(6,'t','ada','dea67942e7491e923a34b970-0',3,2,'{"role":"assistant","parts":[{"type":"reasoning","text":"Hm.","provider_data":{"acme":{"signature":"s"}}},{"type":"tool-call","tool_call_id":"c1","tool_name":"refund","args":{"amount":5}}],"id":"dea67942e7491e923a34b970-0","created_at":"2026-12-25T21:35:33.287026Z"}',1,0,'assistant',1);
INSERT INTO "legato_messages" VALUES(8,'handed-off','ada','p1',1,2,'{"role":"user","parts":[{"type":"text","text":"Point 1."}],"id":"p1","created_at":"2026-12-26T10:29:28.155473Z"}',1,0,'user',1);
INSERT INTO "legato_messages" VALUES(9,'handed-off','ada','p2',1,3,'{"role":"user","parts":[{"type":"text","text":"Point 2."}],"id":"p2","created_at":"2026-12-26T10:29:28.155473Z"}',1,0,'user',1);
INSERT INTO "legato_messages" VALUES(10,'handed-off','ada','p3',1,4,'{"role":"user","parts":[{"type":"text","text":"Point 3."}],"id":"p3","created_at":"2026-12-26T10:29:28.155473Z"}',1,0,'user',1);
INSERT INTO "legato_messages" VALUES(11,'handed-off','ada','p4',1,5,'{"role":"user","parts":[{"type":"text","text":"Point 4."}],"id":"p4","created_at":"2026-12-26T10:29:28.155473Z"}',1,0,'user',1);
INSERT INTO "legato_messages" VALUES(13,'handed-off','ada','p5',2,1,'{"role":"user","parts":[{"type":"text","text":"My bill."}],"id":"p5","created_at":"2026-12-26T10:29:28.164377Z"}',1,0,'user',1);
CREATE TABLE legato_resources (
        id TEXT PRIMARY KEY,
        working_memory TEXT,
        epoch TEXT NOT NULL -- new whenever something is deleted, so that indexes held in processes are rebuilt
    , deletions BIGINT NOT NULL DEFAULT 0);
INSERT INTO "legato_resources" VALUES('ada','"- Name: Ada"','e4d9aa9c40056da88e7cb31f',2);
CREATE TABLE legato_schema (version INTEGER NOT NULL);
INSERT INTO "legato_schema" VALUES(2);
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
    , agent TEXT, agent_paths TEXT NOT NULL DEFAULT '{}', search_title TEXT NOT NULL DEFAULT '', message_count BIGINT NOT NULL DEFAULT 0, group_count BIGINT NOT NULL DEFAULT 0, window_start BIGINT, window_tokens BIGINT, superseding_run TEXT);
INSERT INTO "legato_threads" VALUES('t','ada','"Refunds"','{"tab":1}',1.7982345332667126655e+09,1.79823453328704261776e+09,3,NULL,'"[2026-12-25]\nLikes tea."',NULL,'{}','refunds',6,6,NULL,NULL,NULL);
INSERT INTO "legato_threads" VALUES('handed-off','ada','"Billing"','{}',1.79828096815513086316e+09,1.79828096816441321366e+09,2,NULL,NULL,'"desk"','{"desk":["billing"]}','billing',5,5,10,20,'run-1');
CREATE TABLE legato_vectors (
        seq INTEGER PRIMARY KEY AUTOINCREMENT,
        message BIGINT NOT NULL REFERENCES legato_messages ON DELETE CASCADE,
        resource TEXT NOT NULL,
        embedder TEXT NOT NULL,
        embedding BLOB NOT NULL
    );
INSERT INTO "legato_vectors" VALUES(1,2,'ada','letters',X'00000000F304353FF304353F');
INSERT INTO "legato_vectors" VALUES(2,1,'ada','letters',X'EB05D13EEB05513FEB05D13E');
INSERT INTO "legato_vectors" VALUES(3,4,'ada','letters',X'00000000F304353FF304353F');
INSERT INTO "legato_vectors" VALUES(4,3,'ada','letters',X'00000000000000000000803F');
INSERT INTO "legato_vectors" VALUES(5,5,'ada','letters',X'00000000F304353FF304353F');
INSERT INTO "legato_vectors" VALUES(6,13,'ada','letters',X'00000000000000000000803F');
INSERT INTO "legato_vectors" VALUES(7,11,'ada','letters',X'00000000000000000000803F');
INSERT INTO "legato_vectors" VALUES(8,10,'ada','letters',X'00000000000000000000803F');
INSERT INTO "legato_vectors" VALUES(9,9,'ada','letters',X'00000000000000000000803F');
INSERT INTO "legato_vectors" VALUES(10,8,'ada','letters',X'00000000000000000000803F');
CREATE INDEX legato_threads_by_resource ON legato_threads (resource, updated_at);
CREATE INDEX legato_messages_by_resource ON legato_messages (resource, seq);
CREATE INDEX legato_messages_to_embed ON legato_messages (resource, seq) WHERE embedded = 0;
CREATE INDEX legato_messages_to_observe ON legato_messages (thread, turn, position) WHERE observed = 0;
CREATE INDEX legato_calls_paused ON legato_calls (thread) WHERE pause IS NOT NULL;
CREATE INDEX legato_vectors_by_resource ON legato_vectors (resource, seq);
CREATE INDEX legato_vectors_by_message ON legato_vectors (message);
CREATE INDEX legato_messages_groups ON legato_messages (thread, turn, position, starts_group)
        WHERE starts_group = 1
    ;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('legato_messages',13);
INSERT INTO "sqlite_sequence" VALUES('legato_vectors',10);
INSERT INTO "sqlite_sequence" VALUES('legato_calls',2);
COMMIT;
CREATE TABLE legato_endings (
            seq INTEGER PRIMARY KEY AUTOINCREMENT,
            thread TEXT NOT NULL REFERENCES legato_threads ON DELETE CASCADE,
            run TEXT NOT NULL,
            message TEXT NOT NULL,
            body TEXT NOT NULL,
            UNIQUE (thread, run)
        );
CREATE INDEX legato_endings_by_message ON legato_endings (thread, message);

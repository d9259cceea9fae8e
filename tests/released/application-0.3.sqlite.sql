PRAGMA application_id = 1281848431;
BEGIN;
CREATE TABLE legato_hosted_runs_version (version INTEGER NOT NULL);
CREATE TABLE legato_hosted_runs (
            seq INTEGER PRIMARY KEY AUTOINCREMENT,
            key TEXT NOT NULL UNIQUE,
            id TEXT NOT NULL,
            long_id TEXT,
            space TEXT NOT NULL,
            name TEXT NOT NULL,
            kind TEXT NOT NULL,
            status TEXT NOT NULL,
            thread TEXT,
            resource TEXT,
            tenant TEXT,
            leg BIGINT NOT NULL DEFAULT 1,
            resumed_leg BIGINT NOT NULL DEFAULT 1,
            host TEXT,
            events BIGINT NOT NULL DEFAULT 0,
            batches BIGINT NOT NULL DEFAULT 0,
            journal_bytes BIGINT NOT NULL DEFAULT 0,
            is_stopping SMALLINT NOT NULL DEFAULT 0,
            is_untidy SMALLINT NOT NULL DEFAULT 0,
            is_durable SMALLINT NOT NULL DEFAULT 0,
            is_for_workers SMALLINT NOT NULL DEFAULT 0,
            is_retryable SMALLINT NOT NULL DEFAULT 0,
            is_tripped SMALLINT NOT NULL DEFAULT 0,
            job BIGINT NOT NULL DEFAULT 1,
            attempt BIGINT NOT NULL DEFAULT 0,
            crashes BIGINT NOT NULL DEFAULT 0,
            wake_at DOUBLE PRECISION,
            problem TEXT,
            fingerprint TEXT NOT NULL,
            request TEXT,
            input TEXT,
            state TEXT,
            message_ids TEXT,
            created_at DOUBLE PRECISION NOT NULL,
            updated_at DOUBLE PRECISION NOT NULL,
            alive_at DOUBLE PRECISION NOT NULL,
            ended_at DOUBLE PRECISION,
            expires_at DOUBLE PRECISION,
            UNIQUE (id, space)
        );
CREATE TABLE legato_run_journal (
            run TEXT NOT NULL REFERENCES legato_hosted_runs (key) ON DELETE CASCADE,
            number BIGINT NOT NULL,
            leg BIGINT NOT NULL,
            first_event BIGINT NOT NULL,
            last_event BIGINT NOT NULL,
            opening TEXT,
            records TEXT,
            ending TEXT,
            events TEXT NOT NULL,
            PRIMARY KEY (run, last_event, number)
        );
CREATE TABLE legato_run_waits (
            seq INTEGER PRIMARY KEY AUTOINCREMENT,
            id TEXT NOT NULL UNIQUE,
            run TEXT NOT NULL REFERENCES legato_hosted_runs (key) ON DELETE CASCADE,
            call_id TEXT NOT NULL,
            state TEXT NOT NULL,
            resource TEXT,
            tenant TEXT,
            approver TEXT,
            question TEXT NOT NULL,
            created_at DOUBLE PRECISION NOT NULL,
            leg BIGINT,
            ticket TEXT,
            answer TEXT,
            decision TEXT,
            remarks TEXT,
            answered_by TEXT,
            answered_at DOUBLE PRECISION
        );
CREATE TABLE legato_run_inbox (
            seq INTEGER PRIMARY KEY AUTOINCREMENT,
            id TEXT NOT NULL UNIQUE,
            run TEXT NOT NULL REFERENCES legato_hosted_runs (key) ON DELETE CASCADE,
            is_accepted SMALLINT NOT NULL DEFAULT 0,
            body TEXT NOT NULL
        );
CREATE TABLE legato_run_signals (
            host TEXT NOT NULL,
            run TEXT NOT NULL,
            kind TEXT NOT NULL,
            id TEXT NOT NULL,
            sender TEXT,
            sent_at DOUBLE PRECISION NOT NULL,
            PRIMARY KEY (host, run, kind, id)
        );
CREATE TABLE legato_run_hosts (
            id TEXT PRIMARY KEY,
            alive_at DOUBLE PRECISION NOT NULL,
            silence DOUBLE PRECISION
        );
CREATE TABLE legato_run_jobs (
            id TEXT PRIMARY KEY,
            run TEXT REFERENCES legato_hosted_runs (key) ON DELETE SET NULL,
            number BIGINT NOT NULL,
            route TEXT NOT NULL,
            is_spent SMALLINT NOT NULL DEFAULT 0,
            checkpoints TEXT
        );
CREATE TABLE legato_run_starts (
            scope TEXT NOT NULL,
            owner TEXT NOT NULL,
            times TEXT NOT NULL,
            latest DOUBLE PRECISION NOT NULL,
            PRIMARY KEY (scope, owner)
        );
CREATE TABLE legato_owners_version (version INTEGER NOT NULL);
CREATE TABLE legato_owners (resource TEXT PRIMARY KEY, tenant TEXT NOT NULL);
CREATE TABLE legato_forgotten (owner TEXT PRIMARY KEY, forgotten_at DOUBLE PRECISION NOT NULL);
CREATE TABLE legato_schema (version INTEGER NOT NULL);
CREATE TABLE legato_resources (id TEXT PRIMARY KEY, working_memory TEXT, epoch TEXT NOT NULL, deletions BIGINT NOT NULL DEFAULT 0);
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
        , agent TEXT, agent_paths TEXT NOT NULL DEFAULT '{}', search_title TEXT NOT NULL DEFAULT '', message_count BIGINT NOT NULL DEFAULT 0, group_count BIGINT NOT NULL DEFAULT 0, window_start BIGINT, window_tokens BIGINT, superseding_run TEXT, summary TEXT, found_tools TEXT);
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
CREATE TABLE legato_calls (
            seq INTEGER PRIMARY KEY AUTOINCREMENT,
            thread TEXT NOT NULL REFERENCES legato_threads ON DELETE CASCADE,
            id TEXT NOT NULL,
            owner TEXT,
            turn BIGINT,
            pause TEXT, claimed_until DOUBLE PRECISION NOT NULL DEFAULT 0,
            UNIQUE (thread, id)
        );
CREATE TABLE legato_vectors (
            seq INTEGER PRIMARY KEY AUTOINCREMENT,
            message BIGINT NOT NULL REFERENCES legato_messages ON DELETE CASCADE,
            resource TEXT NOT NULL,
            embedder TEXT NOT NULL,
            embedding BLOB NOT NULL
        );
CREATE TABLE legato_embedders (name TEXT PRIMARY KEY, kind TEXT NOT NULL, embedding BLOB NOT NULL);
CREATE TABLE legato_deletions (
            resource TEXT NOT NULL REFERENCES legato_resources ON DELETE CASCADE,
            number BIGINT NOT NULL,
            messages TEXT NOT NULL,
            PRIMARY KEY (resource, number)
        );
CREATE TABLE legato_endings (
            seq INTEGER PRIMARY KEY AUTOINCREMENT,
            thread TEXT NOT NULL REFERENCES legato_threads ON DELETE CASCADE,
            run TEXT NOT NULL,
            message TEXT NOT NULL,
            body TEXT NOT NULL,
            UNIQUE (thread, run)
        );
CREATE TABLE legato_landmarks (
            message BIGINT PRIMARY KEY REFERENCES legato_messages ON DELETE CASCADE,
            thread TEXT NOT NULL,
            turn BIGINT NOT NULL,
            position BIGINT NOT NULL,
            messages_before BIGINT NOT NULL,
            groups_before BIGINT NOT NULL
        );
CREATE TABLE legato_budget_version (version INTEGER NOT NULL);
CREATE TABLE legato_budget_accounts (
        owner TEXT NOT NULL, period TEXT NOT NULL, starts_at BIGINT NOT NULL, amount BIGINT NOT NULL, PRIMARY KEY (owner, period, starts_at));
CREATE TABLE legato_budget_estimates (
        owner TEXT NOT NULL, period TEXT NOT NULL, starts_at BIGINT NOT NULL, request TEXT NOT NULL, amount BIGINT NOT NULL, PRIMARY KEY (owner, period, starts_at, request),
        FOREIGN KEY (owner, period, starts_at) REFERENCES legato_budget_accounts ON DELETE CASCADE);
CREATE TABLE legato_knowledge_schema (version INTEGER NOT NULL);
CREATE TABLE legato_knowledge_documents (
            number INTEGER PRIMARY KEY AUTOINCREMENT, owner TEXT NOT NULL, id TEXT NOT NULL, folder TEXT, fingerprint TEXT NOT NULL,
            passages INTEGER NOT NULL, details TEXT NOT NULL, UNIQUE (owner, id));
CREATE TABLE legato_knowledge_fields (
            document BIGINT NOT NULL, path TEXT NOT NULL, item INTEGER, digest TEXT NOT NULL,
            as_number DOUBLE PRECISION, as_text BLOB);
CREATE TABLE legato_knowledge_passages (
            id INTEGER PRIMARY KEY, document BIGINT NOT NULL,
            owner TEXT NOT NULL, embedder TEXT NOT NULL, terms TEXT NOT NULL, body TEXT NOT NULL);
CREATE TABLE legato_knowledge_terms (
            owner TEXT NOT NULL, term TEXT NOT NULL, passages BIGINT NOT NULL, PRIMARY KEY (owner, term));
CREATE TABLE legato_knowledge_totals (
            owner TEXT PRIMARY KEY, passages BIGINT NOT NULL, terms BIGINT NOT NULL, salt TEXT NOT NULL DEFAULT '');
CREATE TABLE legato_knowledge_embedders (name TEXT PRIMARY KEY, label TEXT NOT NULL, probe BLOB NOT NULL);
CREATE TABLE legato_knowledge_vectors (
            id INTEGER PRIMARY KEY, document BIGINT NOT NULL, owner TEXT NOT NULL, embedder TEXT NOT NULL,
            embedding BLOB NOT NULL);
CREATE VIRTUAL TABLE legato_knowledge_words USING fts5 (
            terms, content = '', detail = none, columnsize = 0, tokenize = ascii);
CREATE TABLE legato_knowledge_changes (
            revision INTEGER PRIMARY KEY AUTOINCREMENT, owner TEXT NOT NULL, document BIGINT NOT NULL UNIQUE);
CREATE TABLE legato_knowledge_namespaces (
            store TEXT NOT NULL, namespace TEXT NOT NULL, owner TEXT, embedder TEXT NOT NULL, revision BIGINT NOT NULL,
            PRIMARY KEY (store, namespace));
CREATE TABLE legato_knowledge_places (
            passage BIGINT NOT NULL, path TEXT NOT NULL, digest TEXT NOT NULL, as_number DOUBLE PRECISION,
            as_text BLOB, PRIMARY KEY (passage, path));
CREATE TABLE legato_runlog_version (version INTEGER NOT NULL);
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
        , tenant TEXT, status TEXT NOT NULL DEFAULT 'finished', heartbeat_at BIGINT, next_key TEXT, is_durable INTEGER NOT NULL DEFAULT 0, is_evaluation INTEGER NOT NULL DEFAULT 0, estimated_requests BIGINT NOT NULL DEFAULT 0);
CREATE TABLE legato_run_details (
            key TEXT PRIMARY KEY REFERENCES legato_runs ON DELETE CASCADE,
            details TEXT NOT NULL
        );
CREATE TABLE legato_run_models (
            key TEXT NOT NULL REFERENCES legato_runs ON DELETE CASCADE,
            model TEXT NOT NULL,
            
        input_tokens BIGINT NOT NULL,
        output_tokens BIGINT NOT NULL,
        cache_read_tokens BIGINT NOT NULL,
        cache_write_tokens BIGINT NOT NULL,
        reasoning_tokens BIGINT NOT NULL,
        requests BIGINT NOT NULL,
        cost BIGINT, estimated_requests BIGINT NOT NULL DEFAULT 0,
            PRIMARY KEY (key, model)
        );
CREATE TABLE legato_run_scores (
            key TEXT NOT NULL,
            id TEXT NOT NULL,
            resource TEXT,
            started_at BIGINT NOT NULL,
            score TEXT NOT NULL, tenant TEXT, name TEXT, number DOUBLE PRECISION,
            PRIMARY KEY (key, id)
        );
CREATE TABLE legato_run_feedback (
            run_id TEXT NOT NULL,
            name TEXT NOT NULL,
            author TEXT NOT NULL,
            key TEXT,
            started_at BIGINT NOT NULL,
            resource TEXT,
            tenant TEXT,
            number DOUBLE PRECISION,
            label TEXT,
            feedback TEXT NOT NULL,
            PRIMARY KEY (run_id, name, author)
        );
CREATE TABLE legato_run_sums (
            hour BIGINT NOT NULL,
            agent TEXT NOT NULL,
            tenant TEXT NOT NULL,
            resource TEXT NOT NULL,
            model TEXT NOT NULL,
            runs BIGINT NOT NULL, failures BIGINT NOT NULL, priced_runs BIGINT NOT NULL, millionths BIGINT NOT NULL, picodollars BIGINT NOT NULL, microseconds BIGINT NOT NULL, input_tokens BIGINT NOT NULL, output_tokens BIGINT NOT NULL, cache_read_tokens BIGINT NOT NULL, cache_write_tokens BIGINT NOT NULL, reasoning_tokens BIGINT NOT NULL, requests BIGINT NOT NULL, estimated_requests BIGINT NOT NULL, longest BIGINT NOT NULL,
            PRIMARY KEY (hour, agent, tenant, resource, model)
        );
CREATE TABLE legato_run_words (
            id INTEGER PRIMARY KEY,
            key TEXT NOT NULL UNIQUE REFERENCES legato_runs ON DELETE CASCADE,
            words TEXT NOT NULL
        );
CREATE VIRTUAL TABLE legato_run_search USING fts5 (
            words, content = legato_run_words, content_rowid = id, detail = none, columnsize = 0, tokenize = ascii);
INSERT INTO legato_hosted_runs_version VALUES(1);
INSERT INTO legato_hosted_runs VALUES(1,'e7f3d362ae35457a2a6571d5','hello',NULL,'','desk','agent','finished','t','acme:ada','acme',1,1,NULL,6,2,574,0,0,0,0,0,0,1,0,0,NULL,NULL,'5c7877e5ac6699e55bd8d059432cde10361391ded6851b264e458281ae82e646','{}',NULL,NULL,'"3422ccebbbe56f6b53ccf2a5"
',1.79878603133241724964e+09,1.79878603141160249706e+09,1.79878603135201334956e+09,1.79878603141160249706e+09,1.79887243141160249712e+09);
INSERT INTO legato_hosted_runs VALUES(2,'4a9e48edba9e4985bcd0479f','refund',NULL,'','desk','agent','waiting','t','acme:ada','acme',1,1,NULL,6,2,891,0,0,0,0,0,0,1,0,0,NULL,NULL,'9a5325375095869ada36cd30ec70e52cf0e649dd7573e525e09c0436980291dc','{}',NULL,'{}','"53a1225f48710b48cd64c666"
',1.79878603141709613802e+09,1.7987860314347276688e+09,1.79878603141900157928e+09,NULL,NULL);
INSERT INTO legato_hosted_runs VALUES(3,'b2081db311eb83f11a7ed03d','quote',NULL,'quote','quote','workflow','waiting',NULL,'acme:ada','acme',1,1,NULL,4,1,758,0,0,0,0,0,0,1,0,0,NULL,NULL,'1c8e86ecff41382c87d55075495df352f5bdd271ff7f9a784654e120c688f663','{"version":1,"workflow_id":"quote","run_id":"quote","input":{"data":10},"state":{},"outline":{"0":"then(discount)"},"resource":"acme:ada","tenant":"acme"}',NULL,NULL,'',1.79878603143614149099e+09,1.79878603144003295895e+09,1.79878603143597984312e+09,NULL,NULL);
INSERT INTO legato_run_journal VALUES('e7f3d362ae35457a2a6571d5',1,1,1,2,'{"key":"e7f3d362ae35457a2a6571d51","has_thread":true}',NULL,NULL,'[[1798786031.365408,1798786031.3946865],[["start",{"run_id":"hello"}],["step-start",{"number":1}]]]');
INSERT INTO legato_run_journal VALUES('e7f3d362ae35457a2a6571d5',2,1,3,6,NULL,NULL,'{"status":"finished","result":{"result":{"text":"Good day.","object":null,"finish_reason":"stop","steps":[{"number":1,"message":{"role":"assistant","parts":[{"type":"text","text":"Good day."}],"id":"e7f3d362ae35457a2a6571d51-0"},"tool_results":[],"finish_reason":"stop","usage":{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{},"estimated_requests":0},"model":"test/desk","attempts":1,"warnings":[]}],"messages":[{"role":"assistant","parts":[{"type":"text","text":"Good day."}],"id":"e7f3d362ae35457a2a6571d51-0"}],"pending_tool_calls":[],"usage":{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{"test/desk":{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{},"estimated_requests":0}},"estimated_requests":0},"warnings":[],"tripwire":null,"used_fallback_value":false,"run_id":"hello","state":null,"agent_name":"desk","charges":[{"model":"test/desk","usage":{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{},"estimated_requests":0},"price":{"input":"1","output":"2"},"cost":"0.00002"}]},"object_text":null,"has_unknown_outcome":false}}','[[1798786031.405905,1798786031.4059134,1798786031.4066896],["Good ","day.",["step-finish",{"step":{"number":1,"message":{"role":"assistant","parts":[{"type":"text","text":"Good day."}],"id":"e7f3d362ae35457a2a6571d51-0"},"tool_results":[],"finish_reason":"stop","usage":{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{},"estimated_requests":0},"model":"test/desk","attempts":1,"warnings":[]}}]]]');
INSERT INTO legato_run_journal VALUES('4a9e48edba9e4985bcd0479f',1,1,1,2,'{"key":"4a9e48edba9e4985bcd0479f1","has_thread":true}',NULL,NULL,'[[1798786031.421116,1798786031.4269464],[["start",{"run_id":"refund"}],["step-start",{"number":1}]]]');
INSERT INTO legato_run_journal VALUES('4a9e48edba9e4985bcd0479f',2,1,3,6,NULL,NULL,'{"status":"waiting","result":{"result":{"text":"","object":null,"finish_reason":"tool-calls","steps":[{"number":1,"message":{"role":"assistant","parts":[{"type":"tool-call","tool_call_id":"call_4a9e48edba9e","tool_name":"refund","args":{"euros":90}}],"id":"4a9e48edba9e4985bcd0479f1-0"},"tool_results":[],"finish_reason":"tool-calls","usage":{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{},"estimated_requests":0},"model":"test/desk","attempts":1,"warnings":[]}],"messages":[{"role":"assistant","parts":[{"type":"tool-call","tool_call_id":"call_4a9e48edba9e","tool_name":"refund","args":{"euros":90}}],"id":"4a9e48edba9e4985bcd0479f1-0"}],"pending_tool_calls":[{"tool_call_id":"call_4a9e48edba9e","tool_name":"refund","args":{"euros":90},"needs_approval":true,"approver":"manager"}],"usage":{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{"test/desk":{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{},"estimated_requests":0}},"estimated_requests":0},"warnings":[],"tripwire":null,"used_fallback_value":false,"run_id":"refund","state":null,"agent_name":"desk","charges":[{"model":"test/desk","usage":{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{},"estimated_requests":0},"price":{"input":"1","output":"2"},"cost":"0.00002"}]},"object_text":null,"has_unknown_outcome":false}}','[[1798786031.4303012,1798786031.4304376,1798786031.4304543],[["tool-call",{"type":"tool-call","tool_call_id":"call_4a9e48edba9e","tool_name":"refund","args":{"euros":90}}],["approval-request",{"call":{"tool_call_id":"call_4a9e48edba9e","tool_name":"refund","args":{"euros":90},"needs_approval":true,"approver":"manager"}}],["step-finish",{"step":{"number":1,"message":{"role":"assistant","parts":[{"type":"tool-call","tool_call_id":"call_4a9e48edba9e","tool_name":"refund","args":{"euros":90}}],"id":"4a9e48edba9e4985bcd0479f1-0"},"tool_results":[],"finish_reason":"tool-calls","usage":{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{},"estimated_requests":0},"model":"test/desk","attempts":1,"warnings":[]}}]]]');
INSERT INTO legato_run_journal VALUES('b2081db311eb83f11a7ed03d',1,1,1,4,'{"key":"b2081db311eb83f11a7ed03d1"}','[{"key":"0:discount","status":"suspended","started_at":1798786031.4373345,"ended_at":1798786031.4386234,"number":1,"waits":[{"id":"0:discount#1","kind":"question","payload":{"data":"How much off?"},"answer_schema":{"type":"integer"}}],"suspensions":1,"attempts":1}]','{"status":"waiting","result":{}}','[[1798786031.4372525,1798786031.4373486,1798786031.43873],[["workflow-start",{"workflow_id":"quote","run_id":"quote"}],["workflow-step-start",{"key":"0:discount","path":["discount"],"index":null,"input":10,"is_resumed":false,"resume_data":null}],["workflow-step-suspended",{"key":"0:discount","path":["discount"],"index":null,"suspended":[{"id":"0:discount#1","path":["discount"],"index":null,"payload":"How much off?","kind":"question","answer_schema":{"type":"integer"},"approver":null}]}]]]');
INSERT INTO legato_run_waits VALUES(1,'146c6023629bc303c287048c','4a9e48edba9e4985bcd0479f','call_4a9e48edba9e','open','acme:ada','acme','manager','{"call_id":"call_4a9e48edba9e","kind":"approval","tool_name":"refund","args":{"euros":90},"approver":"manager"}',1798786031.43438,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO legato_run_waits VALUES(2,'b417ff4dfd32f9763aaa8e8f','b2081db311eb83f11a7ed03d','0:discount#1','open','acme:ada','acme',NULL,'{"call_id":"0:discount#1","kind":"question","payload":"How much off?","answer_schema":{"type":"integer"}}',1.79878603143993449214e+09,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO legato_owners_version VALUES(1);
INSERT INTO legato_owners VALUES('acme:ada','acme');
INSERT INTO legato_schema VALUES(3);
INSERT INTO legato_resources VALUES('acme:ada',NULL,'952b13deaf0a6989ba669fc9',0);
INSERT INTO legato_threads VALUES('t','acme:ada','""','{}',1.79878603139078354833e+09,1798786031.43186,2,NULL,NULL,'"desk"','{}','',4,4,NULL,NULL,NULL,NULL,NULL);
INSERT INTO legato_messages VALUES(1,'t','acme:ada','3422ccebbbe56f6b53ccf2a5',1,1,'{"role":"user","parts":[{"type":"text","text":"Hello."}],"id":"3422ccebbbe56f6b53ccf2a5","created_at":"2027-01-01T06:47:11.394224Z"}',0,0,'user',1);
INSERT INTO legato_messages VALUES(2,'t','acme:ada','e7f3d362ae35457a2a6571d51-0',1,2,'{"role":"assistant","parts":[{"type":"text","text":"Good day."}],"id":"e7f3d362ae35457a2a6571d51-0","created_at":"2027-01-01T06:47:11.407360Z"}',0,0,'assistant',1);
INSERT INTO legato_messages VALUES(3,'t','acme:ada','53a1225f48710b48cd64c666',2,1,'{"role":"user","parts":[{"type":"text","text":"Refund 90 euros."}],"id":"53a1225f48710b48cd64c666","created_at":"2027-01-01T06:47:11.426634Z"}',0,0,'user',1);
INSERT INTO legato_messages VALUES(4,'t','acme:ada','4a9e48edba9e4985bcd0479f1-0',2,2,'{"role":"assistant","parts":[{"type":"tool-call","tool_call_id":"call_4a9e48edba9e","tool_name":"refund","args":{"euros":90}}],"id":"4a9e48edba9e4985bcd0479f1-0","created_at":"2027-01-01T06:47:11.431823Z"}',0,0,'assistant',1);
INSERT INTO legato_calls VALUES(1,'t','call_4a9e48edba9e',NULL,2,'{"call":{"type":"tool-call","tool_call_id":"call_4a9e48edba9e","tool_name":"refund","args":{"euros":90}},"needs_approval":true,"run_id":"refund","carryover":{"charges":[{"model":"test/desk","usage":{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{},"estimated_requests":0},"price":{"input":"1","output":"2"}}]},"approver":"manager"}',0.0);
INSERT INTO legato_endings VALUES(1,'t','e7f3d362ae35457a2a6571d51','e7f3d362ae35457a2a6571d51-0','{"run_id":"hello","agent_name":"desk","finish_reason":"stop"}');
INSERT INTO legato_endings VALUES(2,'t','4a9e48edba9e4985bcd0479f1','4a9e48edba9e4985bcd0479f1-0','{"run_id":"refund","agent_name":"desk","finish_reason":"tool-calls"}');
INSERT INTO legato_budget_version VALUES(1);
INSERT INTO legato_budget_accounts VALUES('cef41eed96b2cb03f04f8adef1c9def6','day',1798761600,40000000);
INSERT INTO legato_knowledge_schema VALUES(2);
INSERT INTO legato_knowledge_documents VALUES(1,'\Tenant:acme','delivery',NULL,'d0dab8b384241ecbafaecfc302440c1b3f36099bd5c35a055607a4a70f45d511',1,'{"id":"delivery","metadata":{},"reader":1}');
INSERT INTO legato_knowledge_fields VALUES(1,'document',NULL,'dac6b69fe78419c12697c8b4252516d0',NULL,X'64656C6976657279');
INSERT INTO legato_knowledge_passages VALUES(4294967296,1,'\Tenant:acme','letters (3 dimensions)',' parcel arriv on tuesday ','{"text":"Parcels arrive on Tuesdays.","start":0}');
INSERT INTO legato_knowledge_terms VALUES('\Tenant:acme','on',1);
INSERT INTO legato_knowledge_terms VALUES('\Tenant:acme','tuesday',1);
INSERT INTO legato_knowledge_terms VALUES('\Tenant:acme','arriv',1);
INSERT INTO legato_knowledge_terms VALUES('\Tenant:acme','parcel',1);
INSERT INTO legato_knowledge_totals VALUES('\Tenant:acme',1,4,'d33f5e49f077e15ac0ab55e3f9a927b8');
INSERT INTO legato_knowledge_vectors VALUES(4294967296,1,'\Tenant:acme','letters (3 dimensions)',X'823982395733');
REPLACE INTO legato_knowledge_words_data VALUES(1,X'0104');
REPLACE INTO legato_knowledge_words_data VALUES(10,X'000000000101010001010101');
REPLACE INTO legato_knowledge_words_data VALUES(137438953473,X'00000060113036363530306264633764616634396337908080800001106332313661653834323539353335316290808080000110653131663933303430663763646166649080808000011066653166356135663564356130623930908080800004171717');
REPLACE INTO legato_knowledge_words_idx VALUES(1,X'',2);
REPLACE INTO legato_knowledge_words_config VALUES('version',4);
INSERT INTO legato_knowledge_changes VALUES(1,'\Tenant:acme',1);
INSERT INTO legato_runlog_version VALUES(2);
INSERT INTO legato_runs VALUES('e7f3d362ae35457a2a6571d51','hello','desk','t','acme:ada','stop',1798786031365210,1798786031409313,10,5,0,0,0,1,20000000,'{"key":"e7f3d362ae35457a2a6571d51","run_id":"hello","kind":"agent","agent":"desk","answered_by":"desk","started_at":1798786031365210,"ended_at":1798786031409313,"finish_reason":"stop","thread":"t","resource":"acme:ada","tenant":"acme","charges":[["test/desk",{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{},"estimated_requests":0},"0.00002"]]}','acme','finished',NULL,NULL,0,0,0);
INSERT INTO legato_runs VALUES('4a9e48edba9e4985bcd0479f1','refund','desk','t','acme:ada','tool-calls',1798786031421081,1798786031433604,10,5,0,0,0,1,20000000,'{"key":"4a9e48edba9e4985bcd0479f1","run_id":"refund","kind":"agent","agent":"desk","answered_by":"desk","started_at":1798786031421081,"ended_at":1798786031433604,"finish_reason":"tool-calls","thread":"t","resource":"acme:ada","tenant":"acme","charges":[["test/desk",{"input_tokens":10,"output_tokens":5,"cache_read_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"requests":1,"by_model":{},"estimated_requests":0},"0.00002"]]}','acme','waiting',NULL,NULL,0,0,0);
INSERT INTO legato_run_details VALUES('e7f3d362ae35457a2a6571d51','{"root":{"kind":"agent","name":"desk","started_at":1798786031365398,"ended_at":1798786031409300,"status":"stop","input":[[0,1]],"output":2,"spans":[{"kind":"memory","name":"load","started_at":1798786031393845,"ended_at":1798786031393851},{"kind":"model","name":"test/desk","started_at":1798786031405730,"ended_at":1798786031406640,"input":[[0,1]],"output":1,"request":0,"attributes":{"finish_reason":"stop"},"charges":[0]},{"kind":"memory","name":"save","started_at":1798786031406774,"ended_at":1798786031409166}]},"messages":[{"role":"user","parts":[{"type":"text","text":"Hello."}]}],"values":[{"tools":[{"name":"refund","description":"Refund an order.","parameters":{"additionalProperties":false,"properties":{"euros":{"type":"integer"}},"required":["euros"],"type":"object"}}],"tool_choice":"auto","settings":{},"output_schema":null,"stream":true},{"role":"assistant","parts":[{"type":"text","text":"Good day."}]},"Good day."]}');
INSERT INTO legato_run_details VALUES('4a9e48edba9e4985bcd0479f1','{"root":{"kind":"agent","name":"desk","started_at":1798786031421109,"ended_at":1798786031433593,"status":"tool-calls","input":[[2,3]],"output":3,"spans":[{"kind":"memory","name":"load","started_at":1798786031423774,"ended_at":1798786031423778},{"kind":"model","name":"test/desk","started_at":1798786031427760,"ended_at":1798786031429823,"input":[[0,3]],"output":1,"request":0,"attributes":{"finish_reason":"tool-calls"},"charges":[0]},{"kind":"tool","name":"refund","started_at":1798786031430339,"ended_at":1798786031430422,"status":"paused","input":2,"attributes":{"tool_call_id":"call_4a9e48edba9e"}},{"kind":"memory","name":"save","started_at":1798786031430529,"ended_at":1798786031433469}]},"messages":[{"role":"user","parts":[{"type":"text","text":"Hello."}]},{"role":"assistant","parts":[{"type":"text","text":"Good day."}]},{"role":"user","parts":[{"type":"text","text":"Refund 90 euros."}]}],"values":[{"tools":[{"name":"refund","description":"Refund an order.","parameters":{"additionalProperties":false,"properties":{"euros":{"type":"integer"}},"required":["euros"],"type":"object"}}],"tool_choice":"auto","settings":{},"output_schema":null,"stream":true},{"role":"assistant","parts":[{"type":"tool-call","tool_call_id":"","tool_name":"refund","args":{"euros":90}}]},{"euros":90},""]}');
INSERT INTO legato_run_models VALUES('e7f3d362ae35457a2a6571d51','test/desk',10,5,0,0,0,1,20000000,0);
INSERT INTO legato_run_models VALUES('4a9e48edba9e4985bcd0479f1','test/desk',10,5,0,0,0,1,20000000,0);
INSERT INTO legato_run_feedback VALUES('hello','thumbs','acme:ada','e7f3d362ae35457a2a6571d51',1798786031365210,'acme:ada','acme',0.0,NULL,'{"name":"thumbs","value":0,"comment":"Too formal.","by":"acme:ada","added_at":"2027-01-01T06:47:11.515436Z"}');
INSERT INTO legato_run_sums VALUES(1798783200000000,'desk','acme','\any','\any',2,0,2,40,0,56626,20,10,0,0,0,2,0,44103);
INSERT INTO legato_run_sums VALUES(1798783200000000,'desk','acme','\any','test/desk',2,0,2,40,0,56626,20,10,0,0,0,2,0,44103);
INSERT INTO legato_run_sums VALUES(1798783200000000,'desk','acme','acme:ada','\any',2,0,2,40,0,56626,20,10,0,0,0,2,0,44103);
INSERT INTO legato_run_sums VALUES(1798783200000000,'desk','acme','acme:ada','test/desk',2,0,2,40,0,56626,20,10,0,0,0,2,0,44103);
INSERT INTO legato_run_words VALUES(1841956896117975040,'e7f3d362ae35457a2a6571d51','f41b54c7cf95 a6d26b05ca39 028e3c51c3c0 be603ad82b17');
INSERT INTO legato_run_words VALUES(1841956896175186944,'4a9e48edba9e4985bcd0479f1','a9eb2e2b37ee 84ea3414abd2 e0bea9447908 6c61dbb8b443 2538f55e87ea af07b4c8d464');
REPLACE INTO legato_run_search_data VALUES(1,X'020A');
REPLACE INTO legato_run_search_data VALUES(10,X'000000000102020002010101020101');
REPLACE INTO legato_run_search_data VALUES(137438953473,X'000000600D303032386533633531633363308CE3FEA0CDD2E2E800010C6136643236623035636133398CE3FEA0CDD2E2E800010C6265363033616438326231378CE3FEA0CDD2E2E800010C6634316235346337636639358CE3FEA0CDD2E2E80004171717');
REPLACE INTO legato_run_search_data VALUES(274877906945,X'0000008D0D303235333866353565383765618CE3FEA0CDE0B4E400010C3663363164626238623434338CE3FEA0CDE0B4E400010C3834656133343134616264328CE3FEA0CDE0B4E400010C6139656232653262333765658CE3FEA0CDE0B4E400020B66303762346338643436348CE3FEA0CDE0B4E400010C6530626561393434373930388CE3FEA0CDE0B4E400041717171716');
REPLACE INTO legato_run_search_idx VALUES(1,X'',2);
REPLACE INTO legato_run_search_idx VALUES(2,X'',2);
REPLACE INTO legato_run_search_config VALUES('version',4);
CREATE INDEX legato_hosted_runs_by_time ON legato_hosted_runs (created_at, key);
CREATE INDEX legato_hosted_runs_by_name ON legato_hosted_runs (name, created_at, key);
CREATE INDEX legato_hosted_runs_by_status ON legato_hosted_runs (status, resource);
CREATE INDEX legato_hosted_runs_by_resource ON legato_hosted_runs (resource, created_at, key)
           WHERE resource IS NOT NULL;
CREATE INDEX legato_hosted_runs_by_tenant ON legato_hosted_runs (tenant, created_at, key)
           WHERE tenant IS NOT NULL;
CREATE INDEX legato_hosted_runs_by_host ON legato_hosted_runs (host) WHERE host IS NOT NULL;
CREATE INDEX legato_hosted_runs_left ON legato_hosted_runs (wake_at)
           WHERE is_durable = 1 AND is_for_workers = 0 AND host IS NULL AND ended_at IS NULL
           AND (status = 'queued' OR wake_at IS NOT NULL);
CREATE INDEX legato_hosted_runs_by_thread ON legato_hosted_runs (thread, resource) WHERE thread IS NOT NULL;
CREATE INDEX legato_hosted_runs_open_in_thread ON legato_hosted_runs (thread, resource)
           WHERE thread IS NOT NULL AND (ended_at IS NULL OR is_untidy = 1);
CREATE UNIQUE INDEX legato_hosted_runs_one_in_a_thread ON legato_hosted_runs (thread, resource)
           WHERE thread IS NOT NULL AND status = 'running';
CREATE INDEX legato_hosted_runs_by_expiry ON legato_hosted_runs (expires_at) WHERE expires_at IS NOT NULL;
CREATE INDEX legato_hosted_runs_untidy ON legato_hosted_runs (seq) WHERE is_untidy = 1;
CREATE INDEX legato_run_waits_by_run ON legato_run_waits (run, state, call_id);
CREATE INDEX legato_run_waits_decided ON legato_run_waits (answered_at) WHERE decision IS NOT NULL;
CREATE INDEX legato_run_waits_decided_by_staff ON legato_run_waits (tenant, answered_at)
           WHERE approver IS NOT NULL AND decision IS NOT NULL;
CREATE INDEX legato_run_waits_by_tenant ON legato_run_waits (tenant, approver, seq) WHERE state = 'open';
CREATE INDEX legato_run_waits_by_resource ON legato_run_waits (resource, seq) WHERE state = 'open';
CREATE INDEX legato_run_waits_by_answerer ON legato_run_waits (answered_by) WHERE answered_by IS NOT NULL;
CREATE INDEX legato_run_inbox_by_run ON legato_run_inbox (run, seq);
CREATE INDEX legato_run_jobs_by_run ON legato_run_jobs (run, is_spent);
CREATE INDEX legato_run_jobs_unsent ON legato_run_jobs (id) WHERE route = 'unsent';
CREATE INDEX legato_owners_by_tenant ON legato_owners (tenant);
CREATE INDEX legato_threads_by_resource ON legato_threads (resource, updated_at);
CREATE INDEX legato_messages_by_resource ON legato_messages (resource, seq);
CREATE INDEX legato_messages_to_embed ON legato_messages (resource, seq) WHERE embedded = 0;
CREATE INDEX legato_messages_to_observe ON legato_messages (thread, turn, position) WHERE observed = 0;
CREATE INDEX legato_calls_paused ON legato_calls (thread) WHERE pause IS NOT NULL;
CREATE INDEX legato_vectors_by_resource ON legato_vectors (resource, seq);
CREATE INDEX legato_vectors_by_message ON legato_vectors (message);
CREATE INDEX legato_endings_by_message ON legato_endings (thread, message);
CREATE INDEX legato_messages_groups ON legato_messages (thread, turn, position, starts_group)
        WHERE starts_group = 1
    ;
CREATE INDEX legato_landmarks_by_place ON legato_landmarks (thread, turn, position);
CREATE INDEX legato_landmarks_by_messages ON legato_landmarks (thread, messages_before);
CREATE INDEX legato_landmarks_by_groups ON legato_landmarks (thread, groups_before);
CREATE INDEX legato_knowledge_fields_by_document ON legato_knowledge_fields (document, path);
CREATE INDEX legato_knowledge_passages_by_embedder ON legato_knowledge_passages (owner, embedder, id);
CREATE INDEX legato_knowledge_changes_by_owner ON legato_knowledge_changes (owner, revision, document);
CREATE INDEX legato_knowledge_namespaces_by_owner ON legato_knowledge_namespaces (owner, store);
CREATE INDEX legato_knowledge_documents_by_owner ON legato_knowledge_documents (owner, number);
CREATE INDEX legato_knowledge_places_by_value ON legato_knowledge_places (path, digest, passage);
CREATE INDEX legato_knowledge_fields_by_value ON legato_knowledge_fields (path, digest, document);
CREATE INDEX legato_knowledge_fields_by_order
               ON legato_knowledge_fields (path, as_number, as_text, document);
CREATE INDEX legato_run_scores_by_resource ON legato_run_scores (resource) WHERE resource IS NOT NULL;
CREATE INDEX legato_run_scores_by_time ON legato_run_scores (started_at);
CREATE INDEX legato_runs_by_run_id ON legato_runs (run_id, started_at, key);
CREATE INDEX legato_runs_by_thread ON legato_runs (thread, started_at, key) WHERE thread IS NOT NULL;
CREATE TRIGGER legato_run_words_added AFTER INSERT ON legato_run_words BEGIN
            INSERT INTO legato_run_search (rowid, words) VALUES (new.id, new.words); END;
CREATE TRIGGER legato_run_words_deleted AFTER DELETE ON legato_run_words BEGIN
            INSERT INTO legato_run_search (legato_run_search, rowid, words) VALUES ('delete', old.id, old.words);
            END;
CREATE INDEX legato_runs_by_time ON legato_runs (is_evaluation, started_at, key);
CREATE INDEX legato_runs_by_agent ON legato_runs (is_evaluation, agent, started_at, key);
CREATE INDEX legato_runs_by_finish_reason ON legato_runs (is_evaluation, finish_reason, started_at, key);
CREATE INDEX legato_runs_by_agent_finish_reason ON legato_runs (is_evaluation, agent, finish_reason, started_at, key);
CREATE INDEX legato_runs_by_resource ON legato_runs (is_evaluation, resource, started_at, key) WHERE resource IS NOT NULL;
CREATE INDEX legato_runs_by_resource_agent ON legato_runs (is_evaluation, resource, agent, started_at, key) WHERE resource IS NOT NULL;
CREATE INDEX legato_runs_by_resource_finish_reason ON legato_runs (is_evaluation, resource, finish_reason, started_at, key) WHERE resource IS NOT NULL;
CREATE INDEX legato_runs_by_resource_agent_finish_reason ON legato_runs (is_evaluation, resource, agent, finish_reason, started_at, key) WHERE resource IS NOT NULL;
CREATE INDEX legato_runs_by_status ON legato_runs (is_evaluation, status, started_at, key);
CREATE INDEX legato_runs_by_agent_status ON legato_runs (is_evaluation, agent, status, started_at, key);
CREATE INDEX legato_runs_by_tenant ON legato_runs (is_evaluation, tenant, started_at, key) WHERE tenant IS NOT NULL;
CREATE INDEX legato_runs_by_tenant_agent ON legato_runs (is_evaluation, tenant, agent, started_at, key) WHERE tenant IS NOT NULL;
CREATE INDEX legato_runs_by_tenant_status ON legato_runs (is_evaluation, tenant, status, started_at, key) WHERE tenant IS NOT NULL;
CREATE INDEX legato_runs_by_heartbeat_at ON legato_runs (heartbeat_at) WHERE heartbeat_at IS NOT NULL;
CREATE INDEX legato_run_scores_by_name ON legato_run_scores (name, started_at, key);
CREATE INDEX legato_run_scores_by_name_number ON legato_run_scores (name, number, started_at, key);
CREATE INDEX legato_run_scores_by_tenant ON legato_run_scores (tenant) WHERE tenant IS NOT NULL;
CREATE INDEX legato_run_feedback_by_name ON legato_run_feedback (name, started_at, key);
CREATE INDEX legato_run_feedback_by_name_number ON legato_run_feedback (name, number, started_at, key);
CREATE INDEX legato_run_feedback_by_tenant ON legato_run_feedback (tenant) WHERE tenant IS NOT NULL;
CREATE INDEX legato_run_feedback_by_label_name ON legato_run_feedback (label, name, started_at, key) WHERE label IS NOT NULL;
CREATE INDEX legato_run_feedback_by_key ON legato_run_feedback (key);
CREATE INDEX legato_run_feedback_by_resource ON legato_run_feedback (resource) WHERE resource IS NOT NULL;
CREATE INDEX legato_run_feedback_by_author ON legato_run_feedback (author);
CREATE INDEX legato_run_feedback_by_started_at ON legato_run_feedback (started_at);
CREATE INDEX legato_run_sums_by_resource ON legato_run_sums (resource, hour);
CREATE INDEX legato_run_sums_by_tenant ON legato_run_sums (tenant, resource, hour);
COMMIT;

-- A store of schema 0004. It must open in every later release.
BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0004');
CREATE TABLE bookmarks (
	conversation TEXT NOT NULL, 
	source TEXT NOT NULL, 
	session TEXT NOT NULL, 
	body JSON NOT NULL, 
	size BIGINT DEFAULT '0' NOT NULL, 
	PRIMARY KEY (conversation, source)
);
CREATE TABLE conversations (
	id TEXT NOT NULL, 
	agent TEXT NOT NULL, 
	platform TEXT NOT NULL, 
	title TEXT, 
	title_entry TEXT, 
	session_id TEXT, 
	state TEXT NOT NULL, 
	fullness DOUBLE NOT NULL, 
	expires_at DOUBLE NOT NULL, 
	updated_at DOUBLE NOT NULL, 
	owner TEXT, 
	body JSON NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "conversations" VALUES('c','coder','slack',NULL,NULL,'current','idle',0.0,0.0,1.79861212798139619823e+09,NULL,'{"id": "c", "address": {"agent": "coder", "platform": "slack", "channel": "C1", "thread": null, "reply_token": null, "private": false, "is_direct": false, "is_private_thread": false}, "title": null, "title_entry": null, "session_id": "current", "state": "idle", "fullness": 0.0, "expires_at": 0.0, "updated_at": 1798612127.9813962, "worker": null, "open_request": null, "background_tasks": 0, "background_places": [], "pins": ["nul \u0000, quote '', percent %, caf\u00e9 \ud83d\ude00"], "pinned_by": {}, "footer": "low", "model": null, "model_is_pending": false, "reset_at": 0.0, "memory_from": null, "pending_brief": null, "inherits": [], "handoffs": [], "confirmations": {}, "listed": [], "workspace": null, "folder": null, "worktree": null, "link": null, "has_failed": false, "job": null, "agent_news": [], "restores_told_at": 0.0}');
CREATE TABLE erased (
	id TEXT NOT NULL, 
	PRIMARY KEY (id)
);
CREATE TABLE files (
	"key" TEXT NOT NULL, 
	created_at DOUBLE NOT NULL, 
	content BLOB NOT NULL, 
	PRIMARY KEY ("key")
);
INSERT INTO "files" VALUES('file',1.7986121279942305088e+09,X'00FF');
CREATE TABLE inbox (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	"key" TEXT NOT NULL, 
	conversation TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	thread TEXT, 
	status TEXT NOT NULL, 
	claimed_by TEXT, 
	received_at DOUBLE NOT NULL, 
	body JSON NOT NULL, 
	UNIQUE ("key")
);
INSERT INTO "inbox" VALUES(1,'z','c','prompt',NULL,'done',NULL,1000.0,'{"key": "z", "conversation": "c", "kind": "prompt", "address": {"agent": "coder", "platform": "slack", "channel": "C1", "thread": null, "reply_token": null, "private": false, "is_direct": false, "is_private_thread": false}, "text": "nul \u0000, quote '', percent %, caf\u00e9 \ud83d\ude00", "author": "U1", "author_name": null, "platform_id": null, "link": null, "timing": null, "replies_to": null, "is_too_early": false, "goes_first": false, "is_click": false, "is_repository_command": false, "lacks_thread": false, "is_in_private_thread": false, "trigger": null, "attachments": [], "look_back": null, "quoted": {"quotes": [], "has_more": false, "problem": null}, "bot_name": null, "connected_since": null, "status": "done", "sent_at": 1798612127.9903533, "received_at": 1000.0}');
INSERT INTO "inbox" VALUES(2,'y','c','prompt',NULL,'queued',NULL,1000.0,'{"key": "y", "conversation": "c", "kind": "prompt", "address": {"agent": "coder", "platform": "slack", "channel": "C1", "thread": null, "reply_token": null, "private": false, "is_direct": false, "is_private_thread": false}, "text": "nul \u0000, quote '', percent %, caf\u00e9 \ud83d\ude00", "author": "U1", "author_name": null, "platform_id": null, "link": null, "timing": null, "replies_to": null, "is_too_early": false, "goes_first": false, "is_click": false, "is_repository_command": false, "lacks_thread": false, "is_in_private_thread": false, "trigger": null, "attachments": [], "look_back": null, "quoted": {"quotes": [], "has_more": false, "problem": null}, "bot_name": null, "connected_since": null, "status": "queued", "sent_at": 1798612127.9931357, "received_at": 1000.0}');
INSERT INTO "inbox" VALUES(3,'x','c','prompt',NULL,'queued',NULL,1000.0,'{"key": "x", "conversation": "c", "kind": "prompt", "address": {"agent": "coder", "platform": "slack", "channel": "C1", "thread": null, "reply_token": null, "private": false, "is_direct": false, "is_private_thread": false}, "text": "nul \u0000, quote '', percent %, caf\u00e9 \ud83d\ude00", "author": "U1", "author_name": null, "platform_id": null, "link": null, "timing": null, "replies_to": null, "is_too_early": false, "goes_first": false, "is_click": false, "is_repository_command": false, "lacks_thread": false, "is_in_private_thread": false, "trigger": null, "attachments": [], "look_back": null, "quoted": {"quotes": [], "has_more": false, "problem": null}, "bot_name": null, "connected_since": null, "status": "queued", "sent_at": 1798612127.9935508, "received_at": 1000.0}');
CREATE TABLE jobs (
	id TEXT NOT NULL, 
	cause TEXT NOT NULL, 
	agent TEXT NOT NULL, 
	schedule TEXT, 
	status TEXT NOT NULL, 
	created_at DOUBLE NOT NULL, 
	body JSON NOT NULL, 
	PRIMARY KEY (id), 
	UNIQUE (cause)
);
CREATE TABLE marks (
	conversation TEXT NOT NULL, 
	at DOUBLE NOT NULL, 
	kind TEXT NOT NULL, 
	body JSON NOT NULL, 
	PRIMARY KEY (conversation, at, kind)
);
INSERT INTO "marks" VALUES('c',1000.0,'call','{"kind": "call", "at": 1000.0, "tokens": 122003, "label": null, "cost_usd": null, "changes": []}');
CREATE TABLE notes (
	name TEXT NOT NULL, 
	body JSON NOT NULL, 
	PRIMARY KEY (name)
);
CREATE TABLE outbox (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	"key" TEXT NOT NULL, 
	conversation TEXT NOT NULL, 
	urgent BOOLEAN NOT NULL, 
	status TEXT NOT NULL, 
	pieces_sent INTEGER NOT NULL, 
	reference TEXT, 
	created_at DOUBLE NOT NULL, 
	body JSON NOT NULL, 
	UNIQUE ("key")
);
INSERT INTO "outbox" VALUES(1,'z','c',0,'sent',1,'1.1',1000.0,'{"key": "z", "conversation": "c", "address": {"agent": "coder", "platform": "slack", "channel": "C1", "thread": null, "reply_token": null, "private": false, "is_direct": false, "is_private_thread": false}, "reply": {"markdown": "nul \u0000, quote '', percent %, caf\u00e9 \ud83d\ude00"}, "urgent": false, "replaces": null, "reacts_to": null, "mention": null, "opens_thread": null, "follow_up": null, "announcement": null, "look_back": null, "pieces_sent": 0, "begun_at": 1798612127.9923701, "created_at": 1000.0}');
INSERT INTO "outbox" VALUES(2,'y','c',0,'pending',0,NULL,1000.0,'{"key": "y", "conversation": "c", "address": {"agent": "coder", "platform": "slack", "channel": "C1", "thread": null, "reply_token": null, "private": false, "is_direct": false, "is_private_thread": false}, "reply": {"markdown": "nul \u0000, quote '', percent %, caf\u00e9 \ud83d\ude00"}, "urgent": false, "replaces": null, "reacts_to": null, "mention": null, "opens_thread": null, "follow_up": null, "announcement": null, "look_back": null, "pieces_sent": 0, "begun_at": 1798612127.9934077, "created_at": 1000.0}');
INSERT INTO "outbox" VALUES(3,'x','c',0,'pending',0,NULL,1000.0,'{"key": "x", "conversation": "c", "address": {"agent": "coder", "platform": "slack", "channel": "C1", "thread": null, "reply_token": null, "private": false, "is_direct": false, "is_private_thread": false}, "reply": {"markdown": "nul \u0000, quote '', percent %, caf\u00e9 \ud83d\ude00"}, "urgent": false, "replaces": null, "reacts_to": null, "mention": null, "opens_thread": null, "follow_up": null, "announcement": null, "look_back": null, "pieces_sent": 0, "begun_at": 1798612127.9937139, "created_at": 1000.0}');
CREATE TABLE passages (
	"key" INTEGER NOT NULL, 
	conversation TEXT NOT NULL, 
	position INTEGER NOT NULL, 
	at DOUBLE NOT NULL, 
	kind TEXT NOT NULL, 
	id TEXT NOT NULL, 
	start INTEGER NOT NULL, 
	size INTEGER NOT NULL, 
	exchange TEXT, 
	place TEXT NOT NULL, 
	branch TEXT, 
	session TEXT NOT NULL, 
	speaker TEXT NOT NULL, 
	speaker_id TEXT, 
	link TEXT, 
	text TEXT NOT NULL, 
	terms TEXT NOT NULL, 
	PRIMARY KEY ("key"), 
	CONSTRAINT uq_passages UNIQUE (id, conversation, kind, start)
);
INSERT INTO "passages" VALUES(1,'c',1,100.0,'prompt','8ec041ce-39c0-41a9-a1a2-53270600bda0',0,15,'8ec041ce-39c0-41a9-a1a2-53270600bda0','',NULL,'s','user',NULL,NULL,'An older walrus','§4aff292c §36e9d246 older walrus an');
CREATE TABLE schedules (
	id TEXT NOT NULL, 
	conversation TEXT, 
	due_at DOUBLE, 
	body JSON NOT NULL, 
	PRIMARY KEY (id)
);
CREATE TABLE sessions (
	id TEXT NOT NULL, 
	conversation TEXT NOT NULL, 
	updated_at DOUBLE NOT NULL, 
	body JSON NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "sessions" VALUES('current','c',1000.0,'{"id": "current", "conversation": "c", "meter": {"session_id": null, "model": null, "model_is_announced": false, "started_at": null, "active_at": 1000.0, "messages": 0, "prompts": 0, "last_message_id": null, "tokens": 122003, "estimated": false, "awaits_usage": false, "measured_at": null, "smallest_call": null, "largest_call": 0, "turn_sizes": [], "turn_is_new": false, "limits": null, "model_window": null, "compactions": 0, "compaction": null, "awaits_summary": false, "spend": null, "running_total": {"cost": 0.0, "input": 0, "output": 0, "cache_read": 0, "cache_write": 0}}, "setup": null, "ended": null, "resumed_at": null, "folder": null, "worker": null, "imported": false, "counted_from_start": true, "warned": "ok", "is_low": false, "known_pins": [], "seen_until": {}, "memory_from": null, "grants": [], "is_planning": null, "last_row": null, "hands_off_by_itself": true, "categories": [], "rate_limit": null}');
INSERT INTO "sessions" VALUES('ended','c',1000.0,'{"id": "ended", "conversation": "c", "meter": {"session_id": null, "model": null, "model_is_announced": false, "started_at": null, "active_at": 1000.0, "messages": 0, "prompts": 0, "last_message_id": null, "tokens": 122003, "estimated": false, "awaits_usage": false, "measured_at": null, "smallest_call": null, "largest_call": 0, "turn_sizes": [], "turn_is_new": false, "limits": null, "model_window": null, "compactions": 0, "compaction": null, "awaits_summary": false, "spend": null, "running_total": {"cost": 0.0, "input": 0, "output": 0, "cache_read": 0, "cache_write": 0}}, "setup": null, "ended": null, "resumed_at": null, "folder": null, "worker": null, "imported": false, "counted_from_start": true, "warned": "ok", "is_low": false, "known_pins": [], "seen_until": {}, "memory_from": null, "grants": [], "is_planning": null, "last_row": null, "hands_off_by_itself": true, "categories": [], "rate_limit": null}');
CREATE TABLE spending (
	turn TEXT NOT NULL, 
	day TEXT NOT NULL, 
	model TEXT NOT NULL, 
	agent TEXT NOT NULL, 
	conversation TEXT NOT NULL, 
	person TEXT NOT NULL, 
	person_name TEXT NOT NULL, 
	usd DOUBLE NOT NULL, 
	PRIMARY KEY (turn, day, model)
);
CREATE TABLE threads (
	place TEXT NOT NULL, 
	conversation TEXT NOT NULL, 
	PRIMARY KEY (place)
);
CREATE TABLE transcripts (
	id INTEGER NOT NULL, 
	session_id TEXT NOT NULL, 
	subpath TEXT NOT NULL, 
	"key" TEXT NOT NULL, 
	body JSON NOT NULL, 
	PRIMARY KEY (id), 
	UNIQUE ("key")
);
INSERT INTO "transcripts" VALUES(1,'current','','current//1','{"uuid": "1"}');
INSERT INTO "transcripts" VALUES(2,'current','','current//2','{"uuid": "2", "text": "nul \u0000, quote '', percent %, caf\u00e9 \ud83d\ude00"}');
INSERT INTO "transcripts" VALUES(3,'ended','','ended//1','{"uuid": "1"}');
INSERT INTO "transcripts" VALUES(4,'ended','','ended//2','{"uuid": "2", "text": "nul \u0000, quote '', percent %, caf\u00e9 \ud83d\ude00"}');
CREATE INDEX ix_passages_exchange ON passages (exchange, kind, size, conversation);
CREATE INDEX ix_passages_time ON passages (conversation, at, position, kind, start);
CREATE INDEX ix_passages_kind ON passages (kind, at);
CREATE INDEX ix_passages_position ON passages (conversation, position);
CREATE VIRTUAL TABLE full_text USING fts5(
            terms, content=passages, content_rowid=key, tokenize=ascii, detail=none, columnsize=0);
INSERT INTO full_text(full_text) VALUES ('rebuild');
CREATE TRIGGER full_text_add AFTER INSERT ON passages BEGIN
            INSERT INTO full_text(rowid, terms) VALUES (new.key, new.terms); END;
CREATE TRIGGER full_text_remove AFTER DELETE ON passages BEGIN
            INSERT INTO full_text(full_text, rowid, terms) VALUES ('delete', old.key, old.terms); END;
CREATE INDEX ix_sessions_conversation ON sessions (conversation);
CREATE INDEX ix_inbox_status ON inbox (status, conversation);
CREATE INDEX ix_inbox_conversation ON inbox (conversation, received_at);
CREATE INDEX ix_outbox_status ON outbox (status, conversation);
CREATE INDEX ix_outbox_conversation ON outbox (conversation, created_at);
CREATE INDEX ix_transcripts_session_id ON transcripts (session_id);
CREATE INDEX ix_spending_conversation ON spending (conversation);
CREATE INDEX ix_spending_day ON spending (agent, day);
CREATE INDEX ix_schedules_conversation ON schedules (conversation);
CREATE INDEX ix_schedules_due_at ON schedules (due_at);
CREATE INDEX ix_jobs_status ON jobs (status);
CREATE INDEX ix_jobs_created_at ON jobs (created_at);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('inbox',3);
INSERT INTO "sqlite_sequence" VALUES('outbox',3);
COMMIT;

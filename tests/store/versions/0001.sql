-- A store of schema 0001, as sqlite3's `.dump` gives it. It must open in every later release.
BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL,
	PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0001');
CREATE TABLE conversations (
	id TEXT NOT NULL,
	agent TEXT NOT NULL,
	platform TEXT NOT NULL,
	title TEXT,
	session_id TEXT,
	state TEXT NOT NULL,
	fullness DOUBLE NOT NULL,
	expires_at DOUBLE NOT NULL,
	updated_at DOUBLE NOT NULL,
	owner TEXT,
	body JSON NOT NULL,
	PRIMARY KEY (id)
);
INSERT INTO "conversations" VALUES('c','coder','slack',NULL,'current','idle',0.0,0.0,1.79823031814052367209e+09,NULL,'{"id": "c", "address": {"agent": "coder", "platform": "slack", "channel": "C1", "thread": null, "reply_token": null, "private": false}, "title": null, "session_id": "current", "state": "idle", "fullness": 0.0, "expires_at": 0.0, "updated_at": 1798230318.1405237, "worker": null, "pins": ["nul \u0000, quote '', percent %, caf\u00e9 \ud83d\ude00"], "footer": "low", "model": null, "reset_at": 0.0, "inheritance": null, "handoffs": [], "confirmation": null, "workspace": null}');
CREATE TABLE files (
	"key" TEXT NOT NULL,
	created_at DOUBLE NOT NULL,
	content BLOB NOT NULL,
	PRIMARY KEY ("key")
);
INSERT INTO "files" VALUES('file',1.79823031816294288641e+09,X'00FF');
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
INSERT INTO "inbox" VALUES(1,'z','c','prompt',NULL,'done',NULL,1790000000.0,'{"key": "z", "conversation": "c", "kind": "prompt", "address": {"agent": "coder", "platform": "slack", "channel": "C1", "thread": null, "reply_token": null, "private": false}, "text": "nul \u0000, quote '', percent %, caf\u00e9 \ud83d\ude00", "author": "U1", "author_name": null, "platform_id": null, "attachments": [], "history_wanted": 0, "history": [], "bot_name": null, "connected_since": null, "status": "done", "sent_at": 1798230318.157182, "received_at": 1790000000.0}');
INSERT INTO "inbox" VALUES(2,'y','c','prompt',NULL,'queued',NULL,1790000000.0,'{"key": "y", "conversation": "c", "kind": "prompt", "address": {"agent": "coder", "platform": "slack", "channel": "C1", "thread": null, "reply_token": null, "private": false}, "text": "nul \u0000, quote '', percent %, caf\u00e9 \ud83d\ude00", "author": "U1", "author_name": null, "platform_id": null, "attachments": [], "history_wanted": 0, "history": [], "bot_name": null, "connected_since": null, "status": "queued", "sent_at": 1798230318.160998, "received_at": 1790000000.0}');
INSERT INTO "inbox" VALUES(3,'x','c','prompt',NULL,'queued',NULL,1790000000.0,'{"key": "x", "conversation": "c", "kind": "prompt", "address": {"agent": "coder", "platform": "slack", "channel": "C1", "thread": null, "reply_token": null, "private": false}, "text": "nul \u0000, quote '', percent %, caf\u00e9 \ud83d\ude00", "author": "U1", "author_name": null, "platform_id": null, "attachments": [], "history_wanted": 0, "history": [], "bot_name": null, "connected_since": null, "status": "queued", "sent_at": 1798230318.161738, "received_at": 1790000000.0}');
CREATE TABLE marks (
	conversation TEXT NOT NULL,
	at DOUBLE NOT NULL,
	kind TEXT NOT NULL,
	body JSON NOT NULL,
	PRIMARY KEY (conversation, at, kind)
);
INSERT INTO "marks" VALUES('c',1790000000.0,'call','{"kind": "call", "at": 1790000000.0, "tokens": 122003, "label": null}');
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
INSERT INTO "outbox" VALUES(1,'z','c',0,'sent',1,'1.1',1790000000.0,'{"key": "z", "conversation": "c", "address": {"agent": "coder", "platform": "slack", "channel": "C1", "thread": null, "reply_token": null, "private": false}, "reply": {"markdown": "nul \u0000, quote '', percent %, caf\u00e9 \ud83d\ude00"}, "urgent": false, "pieces_sent": 0, "begun_at": 1798230318.1597636, "created_at": 1790000000.0}');
INSERT INTO "outbox" VALUES(2,'y','c',0,'pending',0,NULL,1790000000.0,'{"key": "y", "conversation": "c", "address": {"agent": "coder", "platform": "slack", "channel": "C1", "thread": null, "reply_token": null, "private": false}, "reply": {"markdown": "nul \u0000, quote '', percent %, caf\u00e9 \ud83d\ude00"}, "urgent": false, "pieces_sent": 0, "begun_at": 1798230318.161462, "created_at": 1790000000.0}');
INSERT INTO "outbox" VALUES(3,'x','c',0,'pending',0,NULL,1790000000.0,'{"key": "x", "conversation": "c", "address": {"agent": "coder", "platform": "slack", "channel": "C1", "thread": null, "reply_token": null, "private": false}, "reply": {"markdown": "nul \u0000, quote '', percent %, caf\u00e9 \ud83d\ude00"}, "urgent": false, "pieces_sent": 0, "begun_at": 1798230318.1620555, "created_at": 1790000000.0}');
CREATE TABLE sessions (
	id TEXT NOT NULL,
	conversation TEXT NOT NULL,
	updated_at DOUBLE NOT NULL,
	body JSON NOT NULL,
	PRIMARY KEY (id)
);
INSERT INTO "sessions" VALUES('current','c',1790000000.0,'{"id": "current", "conversation": "c", "meter": {"session_id": null, "model": null, "model_is_announced": false, "started_at": null, "active_at": 1790000000, "messages": 0, "prompts": 0, "last_message_id": null, "tokens": 122003, "estimated": false, "measured_at": null, "smallest_call": null, "largest_call": 0, "turn_sizes": [], "turn_is_new": false, "limits": null, "model_window": null, "compactions": 0, "compaction": null, "awaits_summary": false, "spend": null, "running_total": {"cost": 0.0, "input": 0, "output": 0, "cache_read": 0, "cache_write": 0}}, "setup": null, "activity": {}, "ended": null, "resumed_at": null, "worker": null, "imported": false, "counted_from_start": true, "warned": "ok", "is_low": false, "known_pins": [], "latest_request": null, "grants": [], "hands_off_by_itself": true, "categories": [], "rate_limit": null}');
INSERT INTO "sessions" VALUES('ended','c',1790000000.0,'{"id": "ended", "conversation": "c", "meter": {"session_id": null, "model": null, "model_is_announced": false, "started_at": null, "active_at": 1790000000, "messages": 0, "prompts": 0, "last_message_id": null, "tokens": 122003, "estimated": false, "measured_at": null, "smallest_call": null, "largest_call": 0, "turn_sizes": [], "turn_is_new": false, "limits": null, "model_window": null, "compactions": 0, "compaction": null, "awaits_summary": false, "spend": null, "running_total": {"cost": 0.0, "input": 0, "output": 0, "cache_read": 0, "cache_write": 0}}, "setup": null, "activity": {}, "ended": null, "resumed_at": null, "worker": null, "imported": false, "counted_from_start": true, "warned": "ok", "is_low": false, "known_pins": [], "latest_request": null, "grants": [], "hands_off_by_itself": true, "categories": [], "rate_limit": null}');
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
CREATE INDEX ix_sessions_conversation ON sessions (conversation);
CREATE INDEX ix_inbox_conversation ON inbox (conversation, received_at);
CREATE INDEX ix_inbox_status ON inbox (status, conversation);
CREATE INDEX ix_outbox_status ON outbox (status, conversation);
CREATE INDEX ix_outbox_conversation ON outbox (conversation, created_at);
CREATE INDEX ix_transcripts_session_id ON transcripts (session_id);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('inbox',3);
INSERT INTO "sqlite_sequence" VALUES('outbox',3);
COMMIT;

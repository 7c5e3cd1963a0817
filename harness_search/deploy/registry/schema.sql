-- Written once, and never changed.
CREATE TABLE versions (
    id INTEGER PRIMARY KEY, scope TEXT NOT NULL, parent INTEGER REFERENCES versions,
    author TEXT NOT NULL, summary TEXT NOT NULL, harness TEXT NOT NULL,
    edit TEXT NOT NULL, edit_hash TEXT NOT NULL
);
CREATE INDEX versions_by_edit ON versions (edit_hash);
CREATE TABLE events (
    id INTEGER PRIMARY KEY, at REAL NOT NULL, user TEXT NOT NULL, action TEXT NOT NULL,
    scope TEXT NOT NULL, version INTEGER, detail TEXT NOT NULL
);
CREATE INDEX events_by_version ON events (version);
CREATE TABLE uses (held_out TEXT, run TEXT, PRIMARY KEY (held_out, run)) WITHOUT ROWID;

-- Each change to these two is also an event.
CREATE TABLE scopes (
    name TEXT PRIMARY KEY, live INTEGER REFERENCES versions, shadow INTEGER REFERENCES versions,
    settings TEXT NOT NULL DEFAULT '{}'
);
CREATE TABLE roles (scope TEXT, user TEXT, role TEXT NOT NULL, PRIMARY KEY (scope, user));

-- Empty unless a server is told to log.
CREATE TABLE served (
    id INTEGER PRIMARY KEY, request TEXT NOT NULL, scope TEXT NOT NULL, version TEXT NOT NULL,
    input TEXT NOT NULL, data TEXT NOT NULL, answer TEXT NOT NULL, label TEXT NOT NULL
);
CREATE INDEX served_by_request ON served (request);
CREATE TABLE reports (
    id INTEGER PRIMARY KEY, request TEXT NOT NULL UNIQUE, at REAL NOT NULL, scope TEXT NOT NULL,
    input TEXT NOT NULL, data TEXT NOT NULL, answer TEXT NOT NULL, expected TEXT NOT NULL,
    label TEXT NOT NULL, split TEXT NOT NULL DEFAULT 'train', searched INTEGER NOT NULL DEFAULT 0
);
-- Counts alone, so it is kept with logging off too.
CREATE TABLE shadows (version INTEGER PRIMARY KEY, cases INTEGER NOT NULL, agreed INTEGER NOT NULL);

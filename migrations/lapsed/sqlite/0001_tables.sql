-- Times are epoch milliseconds.

CREATE TABLE IF NOT EXISTS lapsed_runs (
    orders_table TEXT NOT NULL,
    job          TEXT NOT NULL,
    tick         INTEGER NOT NULL,
    -- Empty in the one row that finishes the tick; else the run's id.
    attempt      TEXT NOT NULL,
    id           TEXT NOT NULL,
    replica      TEXT NOT NULL,
    outcome      TEXT NOT NULL,
    idle         INTEGER NOT NULL,
    closed       INTEGER NOT NULL,
    failed       INTEGER NOT NULL,
    deferred     INTEGER NOT NULL,
    duration_ms  INTEGER NOT NULL,
    error        TEXT,
    PRIMARY KEY (orders_table, job, tick, attempt)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS lapsed_runs_by_age ON lapsed_runs (orders_table, idle, tick);

CREATE TABLE IF NOT EXISTS lapsed_closures (
    orders_table TEXT NOT NULL,
    order_key    TEXT NOT NULL,
    closed_at    INTEGER NOT NULL,
    -- 1 until the webhook has accepted it.
    pending      INTEGER NOT NULL,
    order_number TEXT NOT NULL,
    replica      TEXT NOT NULL,
    -- JSON: [[table, key, quantity], ...]
    stock        TEXT NOT NULL,
    PRIMARY KEY (order_key, orders_table, closed_at)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS lapsed_closures_by_age ON lapsed_closures (pending, closed_at);

CREATE TABLE IF NOT EXISTS lapsed_holds (
    orders_table TEXT NOT NULL,
    order_key    TEXT NOT NULL,
    reason       TEXT NOT NULL,
    detail       TEXT NOT NULL,
    attempts     INTEGER NOT NULL,
    retry_at     INTEGER NOT NULL,
    PRIMARY KEY (orders_table, order_key)
) WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS lapsed_pauses (
    orders_table TEXT NOT NULL PRIMARY KEY,
    reason       TEXT,
    paused_at    INTEGER NOT NULL,
    ends_at      INTEGER
) WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS lapsed_replicas (
    orders_table TEXT NOT NULL,
    instance     TEXT NOT NULL,
    name         TEXT NOT NULL,
    version      TEXT NOT NULL,
    seen_at      INTEGER NOT NULL,
    PRIMARY KEY (orders_table, instance)
) WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS lapsed_locks (
    name       TEXT NOT NULL PRIMARY KEY,
    token      TEXT NOT NULL,
    expires_at INTEGER NOT NULL
) WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS lapsed_migrations (
    version INTEGER NOT NULL PRIMARY KEY
);

INSERT INTO lapsed_migrations (version) VALUES (1) ON CONFLICT DO NOTHING;

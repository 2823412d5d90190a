-- Times are epoch milliseconds.

CREATE TABLE IF NOT EXISTS lapsed_runs (
    orders_table TEXT COLLATE "C" NOT NULL,
    job          TEXT COLLATE "C" NOT NULL,
    tick         BIGINT NOT NULL,
    -- Empty in the one row that finishes the tick; else the run's id.
    attempt      TEXT COLLATE "C" NOT NULL,
    id           TEXT COLLATE "C" NOT NULL,
    replica      TEXT NOT NULL,
    outcome      TEXT NOT NULL,
    idle         SMALLINT NOT NULL,
    closed       BIGINT NOT NULL,
    failed       BIGINT NOT NULL,
    deferred     BIGINT NOT NULL,
    duration_ms  BIGINT NOT NULL,
    error        TEXT,
    PRIMARY KEY (orders_table, job, tick, attempt)
);
CREATE INDEX IF NOT EXISTS lapsed_runs_by_age ON lapsed_runs (orders_table, idle, tick);

CREATE TABLE IF NOT EXISTS lapsed_closures (
    orders_table TEXT COLLATE "C" NOT NULL,
    order_key    TEXT COLLATE "C" NOT NULL,
    closed_at    BIGINT NOT NULL,
    -- 1 until the webhook has accepted it.
    pending      SMALLINT NOT NULL,
    order_number TEXT NOT NULL,
    replica      TEXT NOT NULL,
    -- JSON: [[table, key, quantity], ...]
    stock        TEXT NOT NULL,
    PRIMARY KEY (order_key, orders_table, closed_at)
);
-- Without orders_table, or a planner with no statistics yet walks it to look up keys.
CREATE INDEX IF NOT EXISTS lapsed_closures_by_age ON lapsed_closures (pending, closed_at);

CREATE TABLE IF NOT EXISTS lapsed_holds (
    orders_table TEXT COLLATE "C" NOT NULL,
    order_key    TEXT COLLATE "C" NOT NULL,
    reason       TEXT NOT NULL,
    detail       TEXT NOT NULL,
    attempts     BIGINT NOT NULL,
    retry_at     BIGINT NOT NULL,
    PRIMARY KEY (orders_table, order_key)
);

CREATE TABLE IF NOT EXISTS lapsed_pauses (
    orders_table TEXT COLLATE "C" NOT NULL PRIMARY KEY,
    reason       TEXT,
    paused_at    BIGINT NOT NULL,
    ends_at      BIGINT
);

CREATE TABLE IF NOT EXISTS lapsed_replicas (
    orders_table TEXT COLLATE "C" NOT NULL,
    instance     TEXT COLLATE "C" NOT NULL,
    name         TEXT NOT NULL,
    version      TEXT NOT NULL,
    seen_at      BIGINT NOT NULL,
    PRIMARY KEY (orders_table, instance)
);

CREATE TABLE IF NOT EXISTS lapsed_locks (
    name       TEXT COLLATE "C" NOT NULL PRIMARY KEY,
    token      TEXT COLLATE "C" NOT NULL,
    expires_at BIGINT NOT NULL
);

CREATE TABLE IF NOT EXISTS lapsed_migrations (
    version BIGINT NOT NULL PRIMARY KEY
);

INSERT INTO lapsed_migrations (version) VALUES (1) ON CONFLICT DO NOTHING;

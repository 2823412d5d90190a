-- Times are epoch milliseconds. Names and keys are bytes, so that no collation equates two of them.
-- MySQL commits each CREATE on its own: IF NOT EXISTS lets an interrupted run be repeated.

CREATE TABLE IF NOT EXISTS lapsed_runs (
    orders_table VARBINARY(400) NOT NULL,
    job          VARBINARY(800) NOT NULL,
    tick         BIGINT NOT NULL,
    -- Empty in the one row that finishes the tick; else the run's id.
    attempt      VARBINARY(40) NOT NULL,
    id           VARBINARY(40) NOT NULL,
    replica      TEXT NOT NULL,
    outcome      VARCHAR(16) NOT NULL,
    idle         SMALLINT NOT NULL,
    closed       BIGINT NOT NULL,
    failed       BIGINT NOT NULL,
    deferred     BIGINT NOT NULL,
    duration_ms  BIGINT NOT NULL,
    error        TEXT,
    PRIMARY KEY (orders_table, job, tick, attempt),
    KEY lapsed_runs_by_age (orders_table, idle, tick)
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4;

CREATE TABLE IF NOT EXISTS lapsed_closures (
    orders_table VARBINARY(400) NOT NULL,
    order_key    VARBINARY(1020) NOT NULL,
    closed_at    BIGINT NOT NULL,
    -- 1 until the webhook has accepted it.
    pending      SMALLINT NOT NULL,
    order_number TEXT NOT NULL,
    replica      TEXT NOT NULL,
    -- JSON: [[table, key, quantity], ...]
    stock        MEDIUMTEXT NOT NULL,
    PRIMARY KEY (order_key, orders_table, closed_at),
    KEY lapsed_closures_by_age (pending, closed_at)
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4;

CREATE TABLE IF NOT EXISTS lapsed_holds (
    orders_table VARBINARY(400) NOT NULL,
    order_key    VARBINARY(1020) NOT NULL,
    reason       VARCHAR(16) NOT NULL,
    detail       TEXT NOT NULL,
    attempts     BIGINT NOT NULL,
    retry_at     BIGINT NOT NULL,
    PRIMARY KEY (orders_table, order_key)
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4;

CREATE TABLE IF NOT EXISTS lapsed_pauses (
    orders_table VARBINARY(400) NOT NULL PRIMARY KEY,
    reason       TEXT,
    paused_at    BIGINT NOT NULL,
    ends_at      BIGINT
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4;

CREATE TABLE IF NOT EXISTS lapsed_replicas (
    orders_table VARBINARY(400) NOT NULL,
    instance     VARBINARY(40) NOT NULL,
    name         TEXT NOT NULL,
    version      TEXT NOT NULL,
    seen_at      BIGINT NOT NULL,
    PRIMARY KEY (orders_table, instance)
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4;

CREATE TABLE IF NOT EXISTS lapsed_locks (
    name       VARBINARY(1020) NOT NULL PRIMARY KEY,
    token      VARBINARY(80) NOT NULL,
    expires_at BIGINT NOT NULL
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4;

CREATE TABLE IF NOT EXISTS lapsed_migrations (
    version BIGINT NOT NULL PRIMARY KEY
) ENGINE = InnoDB;

INSERT IGNORE INTO lapsed_migrations (version) VALUES (1);

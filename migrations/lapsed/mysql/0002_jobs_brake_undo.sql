-- The table whose orders each job closes, so that a renamed job does not lose its journal unseen.

CREATE TABLE IF NOT EXISTS lapsed_jobs (
    -- As in the other tables: job:NAME, or for the job default the name of its table.
    orders_table VARBINARY(400) NOT NULL PRIMARY KEY,
    shop_table   VARBINARY(400) NOT NULL
) ENGINE = InnoDB;

INSERT IGNORE INTO lapsed_migrations (version) VALUES (2);

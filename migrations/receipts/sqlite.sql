-- For a database that has stock, and not the orders. A row has the highest payment that one job has
-- made to one stock row, so that a repeat changes nothing. No row may be deleted.

CREATE TABLE IF NOT EXISTS lapsed_receipts (
    id      TEXT NOT NULL PRIMARY KEY,
    payment BIGINT NOT NULL
) WITHOUT ROWID;

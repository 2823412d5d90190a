-- The sample shop. Times are UTC.

CREATE TABLE IF NOT EXISTS sample_products (
    id    INTEGER NOT NULL PRIMARY KEY,
    name  TEXT NOT NULL,
    stock INTEGER NOT NULL CHECK (stock >= 0)
);

CREATE TABLE IF NOT EXISTS sample_orders (
    id        INTEGER PRIMARY KEY AUTOINCREMENT,
    buyer_id  INTEGER NOT NULL,
    -- unpaid, paid, cancelled or closed
    status    TEXT NOT NULL,
    placed_at TEXT NOT NULL,
    ended_at  TEXT
);
CREATE INDEX IF NOT EXISTS sample_orders_by_status ON sample_orders (status, placed_at);
CREATE INDEX IF NOT EXISTS sample_orders_by_buyer ON sample_orders (buyer_id);

CREATE TABLE IF NOT EXISTS sample_order_items (
    order_id   INTEGER NOT NULL,
    product_id INTEGER NOT NULL,
    quantity   INTEGER NOT NULL,
    PRIMARY KEY (order_id, product_id)
) WITHOUT ROWID;

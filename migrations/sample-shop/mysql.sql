-- The sample shop. Times are UTC.

CREATE TABLE IF NOT EXISTS sample_products (
    id    BIGINT NOT NULL PRIMARY KEY,
    name  VARCHAR(200) NOT NULL,
    stock BIGINT NOT NULL CHECK (stock >= 0)
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4;

CREATE TABLE IF NOT EXISTS sample_orders (
    id        BIGINT NOT NULL AUTO_INCREMENT PRIMARY KEY,
    buyer_id  BIGINT NOT NULL,
    -- unpaid, paid, cancelled or closed
    status    VARCHAR(16) NOT NULL,
    placed_at DATETIME(3) NOT NULL,
    ended_at  DATETIME(3),
    KEY sample_orders_by_status (status, placed_at),
    KEY sample_orders_by_buyer (buyer_id)
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4;

CREATE TABLE IF NOT EXISTS sample_order_items (
    order_id   BIGINT NOT NULL,
    product_id BIGINT NOT NULL,
    quantity   BIGINT NOT NULL,
    PRIMARY KEY (order_id, product_id)
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4;

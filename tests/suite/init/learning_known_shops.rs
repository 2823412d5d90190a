//! `init --learn` on the twelve known shops. Each preset stands in for its shop's own cancel.

use crate::support::assert_has;
use crate::support::init::{stock_entries, values};
use crate::support::shop::Shop;

struct Learnt {
    /// The table, the date, and the conditions for unpaid and closed.
    orders: &'static str,
    /// The table, and its columns for the order and the quantity.
    lines: &'static str,
    stock: &'static [&'static str],
}

/// `chosen` is the condition for the one order that is cancelled.
#[track_caller]
fn assert_learnt(preset: &str, number: &str, chosen: &str, learnt: &Learnt) -> String {
    let shop = Shop::known(preset);
    shop.use_preset(preset);
    shop.configure(&format!("shop.orders.unpaid = \"{chosen}\""));
    let warehouse = shop.warehouse_database();
    let tables =
        if preset == "gulimall" { format!("--tables *,{warehouse}.*") } else { String::new() };
    let cancel = || assert_eq!(shop.sweep().orders("order_closed"), [number]);
    let draft = shop
        .learn(&format!("{number} {tables}"), cancel)
        .exits(0)
        .stdout
        .replace(&warehouse, "wms");

    assert_eq!(values(&draft, "[shop.orders]", "table placed_at unpaid closed"), learnt.orders);
    assert_eq!(values(&draft, "[shop.items]", "table order quantity"), learnt.lines);
    assert_eq!(stock_entries(&draft), learnt.stock);
    draft
}

#[test]
fn mmall() {
    let learnt = Learnt {
        orders: "mmall_order | create_time | status = 10 | status = 0",
        lines: "mmall_order_item | order_no | quantity",
        stock: &["mmall_product: stock = stock + n"],
    };
    let draft = assert_learnt("mmall", "1491753014256", "id = 1 AND status = 10", &learnt);
    assert_has(&draft, &["\nreferences = \"order_no\""]);
}

#[test]
fn foodie() {
    let learnt = Learnt {
        orders: "order_status | created_time | order_status = 10 | order_status = 50",
        lines: "order_items | order_id | buy_counts",
        stock: &["items_spec: stock = stock + n"],
    };
    assert_learnt("foodie", "190827F2R9A6ZT2W", "order_status = 10", &learnt);
}

#[test]
fn sell() {
    let learnt = Learnt {
        orders: "order_master | create_time | order_status = 0 AND pay_status = 0 | order_status = 2 AND pay_status = 0",
        lines: "order_detail | order_id | product_quantity",
        stock: &["product_info: product_stock = product_stock + n"],
    };
    assert_learnt("sell", "1497183332311989948", "order_status = 0 AND pay_status = 0", &learnt);
}

#[test]
fn macrozheng_mall() {
    let learnt = Learnt {
        orders: "oms_order | create_time | status = 0 AND delete_status = 0 | status = 4",
        lines: "oms_order_item | order_id | product_quantity",
        stock: &["pms_sku_stock: lock_stock = lock_stock - n"],
    };
    let draft = assert_learnt("macrozheng-mall", "SN1", "id = 1 AND status = 0", &learnt);
    assert_has(
        &draft,
        &["use_status. This chooses others too", "integration + (SELECT SUM(o.use_integration)"],
    );
}

#[test]
fn litemall() {
    let learnt = Learnt {
        orders: "litemall_order | add_time | order_status = 101 AND deleted = 0 | order_status = 103",
        lines: "litemall_order_goods | order_id | number",
        stock: &["litemall_goods_product: number = number + n, update_time = {now}"],
    };
    let draft =
        assert_learnt("litemall", "20261225000001", "id = 1 AND order_status = 101", &learnt);
    assert_has(&draft, &["\nfilter = \"deleted = 0\""]);
}

#[test]
fn crmeb_java() {
    let learnt = Learnt {
        orders: "eb_store_order | create_time | is_del = 0 AND is_system_del = 0 AND paid = 0 | is_del = 1 AND is_system_del = 1 AND paid = 0",
        lines: "?eb_store_order_info | ?order_id | ?pay_num",
        stock: &[
            "?eb_store_product: stock = stock + n, sales = sales - n, version = version + 1",
            "?eb_store_product_attr_value: stock = stock + n, sales = sales - n, version = version + 1",
        ],
    };
    let draft = assert_learnt("crmeb-java", "order1", "id = 1 AND is_del = 0", &learnt);
    assert_has(
        &draft,
        &[
            "only lines with product_type = 0 were seen",
            "INSERT INTO eb_store_order_status (oid, change_type, change_message, create_time) SELECT o.id",
        ],
    );
}

#[test]
fn ruoyi_mall() {
    let learnt = Learnt {
        orders: "trade_order | create_time | ?status = 0 AND pay_status = 0 AND deleted = 0 | status = 40 AND pay_status = 0",
        lines: "trade_order_item | order_id | count",
        stock: &[
            "product_sku: stock = stock + n, sales_count = sales_count - n",
            "product_spu: stock = stock + n, sales_count = sales_count - n",
        ],
    };
    let draft = assert_learnt("ruoyi-mall", "o1", "id = 1 AND status = 0", &learnt);
    assert_has(&draft, &["other payments in pay_order"]);
}

#[test]
fn shopxo() {
    let learnt = Learnt {
        orders: "sxo_order | add_time | status = 1 AND pay_status = 0 | status = 6 AND pay_status = 0",
        lines: "sxo_order_detail | order_id | buy_number",
        stock: &[
            "?sxo_goods_spec_base: inventory = inventory + n",
            "?sxo_warehouse_goods: inventory = inventory + n",
            "?sxo_warehouse_goods_spec: inventory = inventory + n",
            "sxo_goods: inventory = inventory + n",
        ],
    };
    let draft = assert_learnt("shopxo", "20260101001", "id = 1 AND status = 1", &learnt);
    assert_has(
        &draft,
        &["\nplaced_at_unit = \"seconds\"", "a line finds several rows by goods_id"],
    );
}

#[test]
fn gulimall() {
    let learnt = Learnt {
        orders: "oms_order | create_time | status = 0 | status = 4",
        lines: "?order_sn | ?sku_num",
        stock: &["?wms.wms_ware_sku: stock_locked = stock_locked - n"],
    };
    let draft = assert_learnt("gulimall", "202601010001", "id = 1 AND status = 0", &learnt);
    assert_has(
        &draft,
        &["ON stock.sku_id = line.sku_id AND stock.ware_id = line.ware_id", "unique"],
    );
}

#[test]
fn oscar() {
    let learnt = Learnt {
        orders: "order_order | date_placed | ?status = 'Pending' | status = 'Cancelled'",
        lines: "order_line | order_id | num_allocated",
        stock: &["partner_stockrecord: num_allocated = num_allocated - n"],
    };
    let draft = assert_learnt("oscar", "100001", "id = 1 AND status = 'Pending'", &learnt);
    assert_has(&draft, &["other payments in payment_source"]);
}

#[test]
fn opencart() {
    let learnt = Learnt {
        orders: "oc_order | date_added | ?order_status_id = 1 | order_status_id = 7",
        lines: "oc_order_product | order_id | quantity",
        stock: &[
            "oc_product: quantity = quantity + n",
            "oc_product_option_value: quantity = quantity + n",
        ],
    };
    let draft = assert_learnt("opencart", "1", "order_id = 1 AND order_status_id = 1", &learnt);
    assert_has(&draft, &["paid on delivery", "\nfilter = \"subtract = 1\""]);
}

#[test]
fn vendure() {
    let learnt = Learnt {
        orders: "order | orderPlacedAt | ?state = 'PaymentAuthorized' | state = 'Cancelled'",
        lines: "?orderId | ?quantity",
        stock: &["?stock_level: stockAllocated = stockAllocated - n, updatedAt = {now}"],
    };
    let draft =
        assert_learnt("vendure", "AAAA1", "id = 1 AND state = 'PaymentAuthorized'", &learnt);
    assert_has(&draft, &["# key = [\"productVariantId\", \"stockLocationId\"]", "trackInventory"]);
}

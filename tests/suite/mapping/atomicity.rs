//! Refunds that would escape the batch's transaction.

use crate::support::database::{Engine, Server, Setup};
use crate::support::shop::Shop;

on! { [mysql]:
    a_table_without_transactions_is_refused_however_it_is_written,
    a_table_without_transactions_may_be_read,
    a_procedure_may_use_a_temporary_table,
    writes_that_a_hidden_trigger_leaves_behind_are_not_repeated,
}
on! { [mysql, postgres]: a_procedure_cannot_end_the_batchs_transaction }

/// Eight orders, each of one unit and by a member of its own.
fn eight_orders(shop: Shop, members: &str) -> Shop {
    shop.product(1, 0);
    (1..=8).for_each(|id| shop.order(id, "3h", &[(1, 1)]));
    shop.run(&format!(
        "CREATE TABLE members (member BIGINT PRIMARY KEY, points INT) {members};
         INSERT INTO members SELECT id, 0 FROM sample_orders"
    ));
    shop
}

fn a_table_without_transactions_is_refused_however_it_is_written(engine: Engine) {
    let add = "UPDATE members SET points = points + 1 WHERE member";
    for (setup, statement) in [
        (
            "DO 1".into(),
            "UPDATE sample_orders o JOIN members m ON m.member = buyer_id SET m.points = m.points + 1 WHERE o.id IN ({orders})",
        ),
        (
            "DO 1".into(),
            "UPDATE sample_orders, members SET points = points + 1 WHERE member = buyer_id AND id IN ({orders})",
        ),
        (
            "DO 1".into(),
            "DELETE m FROM sample_orders JOIN members m ON member = buyer_id WHERE id IN ({orders})",
        ),
        (
            "CREATE VIEW people AS SELECT * FROM members".into(),
            "UPDATE people SET points = 1 WHERE member = {order}",
        ),
        (format!("CREATE PROCEDURE refund(o BIGINT) {add} = o"), "CALL refund({order})"),
        (
            format!(
                "CREATE TRIGGER refund AFTER UPDATE ON sample_orders FOR EACH ROW {add} = NEW.id"
            ),
            "SELECT {order}",
        ),
    ] {
        let shop = eight_orders(Shop::sample(engine), "ENGINE = MyISAM");
        shop.run(&setup);
        shop.configure(&format!("shop.on_close = ['{statement}']"));

        for command in ["check", "sweep"] {
            shop.lapsed(command).exits(78).says(&["ALTER TABLE", "`members` ENGINE = InnoDB"]);
        }
        assert_eq!(shop.run("SELECT SUM(points), COUNT(*) FROM members"), "0 8");
    }
}

fn a_table_without_transactions_may_be_read(engine: Engine) {
    let shop = eight_orders(Shop::sample(engine), "");
    shop.run("CREATE TABLE rates (rate INT) ENGINE = MyISAM; INSERT INTO rates VALUES (3)");
    shop.run("CREATE TRIGGER unfired AFTER INSERT ON sample_orders FOR EACH ROW DELETE FROM rates");
    shop.configure(
        "shop.on_close = ['UPDATE rates JOIN members SET points = points + rate WHERE member IN ({orders})']",
    );

    shop.sweep();
    assert_eq!(shop.run("SELECT SUM(points) FROM members"), "24");
}

fn a_procedure_may_use_a_temporary_table(engine: Engine) {
    for storage in ["InnoDB", "MEMORY"] {
        let shop = eight_orders(Shop::sample(engine), "");
        shop.refuse_updates_of("members", "NEW.member = 3");
        shop.run(&format!(
            "CREATE PROCEDURE refund(o BIGINT) BEGIN
                 DROP TEMPORARY TABLE IF EXISTS owed;
                 CREATE TEMPORARY TABLE owed (member BIGINT) ENGINE = {storage};
                 INSERT INTO owed VALUES (o);
                 UPDATE members JOIN owed USING (member) SET points = points + 1;
             END"
        ));
        shop.configure("shop.on_close = ['CALL refund({order})']");
        if storage == "InnoDB" {
            shop.lapsed("migrate").exits(0);
            let (user, _) = shop.connect_with_rights("SELECT, INSERT, UPDATE, DELETE, EXECUTE");
            if shop.is_on_recent_mysql() {
                shop.lapsed("sweep").exits(1).says(&["GRANT SESSION_VARIABLES_ADMIN"]);
                shop.run(&format!("GRANT SESSION_VARIABLES_ADMIN ON *.* TO {user}"));
                shop.run("DELETE FROM lapsed_holds");
            }
        }

        assert_eq!(shop.lapsed("sweep --json").exits(1).counts(), [7, 1, 0], "{storage}");
        assert_eq!((shop.run("SELECT SUM(points) FROM members").as_str(), shop.stock(1)), ("7", 7));
    }
}

fn writes_that_a_hidden_trigger_leaves_behind_are_not_repeated(engine: Engine) {
    let server = Server::new(engine, Setup::default());
    let shop = eight_orders(Shop::on(&server), "ENGINE = MyISAM");
    if shop.is_on_recent_mysql() {
        // With GTIDs, MySQL itself refuses the write.
        shop.run("SET GLOBAL gtid_mode = ON_PERMISSIVE; SET GLOBAL gtid_mode = OFF_PERMISSIVE");
        shop.run("SET GLOBAL gtid_mode = OFF; SET GLOBAL enforce_gtid_consistency = OFF");
    }
    shop.run(
        "CREATE TRIGGER refund AFTER UPDATE ON sample_orders FOR EACH ROW
         UPDATE members SET points = points + 1 WHERE member = NEW.id",
    );
    shop.refuse_updates("NEW.id = 3");
    shop.lapsed("migrate").exits(0);
    shop.connect_with_rights("SELECT, INSERT, UPDATE, DELETE");

    shop.lapsed("sweep").exits(78).says(&["without transactions", "ENGINE = InnoDB"]);
    shop.lapsed("sweep").exits(75).says(&["paused", "without transactions"]);
    assert_eq!(shop.run("SELECT MAX(points) FROM members"), "1");

    shop.configure("brake.orders = 50");
    shop.lapsed("resume").exits(0);
    shop.lapsed("sweep").exits(75).says(&["the brake tripped"]);
    shop.lapsed("sweep --limit 8").exits(78).says(&["shows a trip of the brake"]);
    shop.lapsed("sweep --limit 8").exits(75).says(&["paused", "without transactions"]);
    shop.lapsed("status").exits(1).says(&["The brake tripped", "without transactions"]);
}

fn a_procedure_cannot_end_the_batchs_transaction(engine: Engine) {
    let begin = engine.pick("START TRANSACTION;", "", "");
    for (before, after, closed) in [(begin, "COMMIT;", 0), ("", "", 7)] {
        let shop = eight_orders(Shop::sample(engine), "");
        let body = format!(
            "BEGIN {before} UPDATE members SET points = points + 1 WHERE member = o; {after} END"
        );
        shop.refuse_updates_of("members", "NEW.member = 3");
        shop.run(&format!(
            "CREATE PROCEDURE refund(o BIGINT) {}",
            engine.pick(body.clone(), format!("LANGUAGE plpgsql AS '{body}'"), String::new())
        ));
        shop.configure("shop.on_close = ['CALL refund({order})']");

        let warns = shop.lapsed("check").exits(0).stdout.contains("START TRANSACTION or COMMIT");
        let swept = shop.lapsed("sweep --json").exits(1);
        assert_eq!(
            (warns, swept.stdout.contains("tried to end")),
            (closed == 0, closed == 0),
            "{swept:?}"
        );
        assert_eq!(swept.counts(), [closed, 8 - closed, 0]);
        let refunded: u64 = shop.run("SELECT SUM(points) FROM members").parse().unwrap();
        assert_eq!([refunded, shop.count("closed").into(), shop.stock(1) as u64], [closed; 3]);
    }
}

#[test]
fn one_order_can_stand_wherever_a_subquery_can() {
    let shop = eight_orders(Shop::sample(Engine::Postgres), "");
    let add = "UPDATE members SET points = points + 1 WHERE member";
    shop.configure(&format!(
        "shop.on_close = ['{add} = ANY({{order}})', '{add} IN ({{order}})', '{add} = {{order}}']"
    ));

    shop.sweep();
    assert_eq!(shop.run("SELECT DISTINCT points FROM members"), "3");
}

//! The receivers of `examples/receivers`, each on its own runtime.

use std::path::Path;

use chrono::Utc;
use serde_json::{Value, json};
use standardwebhooks::Webhook;

use crate::support::database::Engine;
use crate::support::endpoint::{exchange, post, serve};
use crate::support::eventually;
use crate::support::examples::recipe;
use crate::support::process::{Process, free_port};
use crate::support::shop::Shop;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const MANUAL: &str = include_str!("../../../docs/receivers.md");
const STRIPE_KEY: &str = "sk_test_12345";
/// The config's section, the path and the secret of each endpoint.
const GATE: [&str; 3] = ["gate", "/lapsed/gate", "whsec_dGhlIGdhdGUncyBzZWNyZXQ="];
const CLOSER: [&str; 3] = ["closer", "/lapsed/cancel", "whsec_dGhlIGNsb3NlcidzIHNlY3JldA=="];
const WEBHOOK: [&str; 3] = ["webhook", "/lapsed/events", "whsec_dGhlIHdlYmhvb2sncyBzZWNyZXQ="];

#[derive(Clone, Copy)]
enum Language {
    Java,
    Php,
    Python,
}

macro_rules! in_each_language {
    ($($scenario:ident,)+) => {$(
        mod $scenario {
            use super::{Language, Receiver};
            #[test] fn mysql_and_java() { super::$scenario(&Receiver::start(Language::Java, 0)) }
            #[test] fn mysql_and_php() { super::$scenario(&Receiver::start(Language::Php, 0)) }
            #[test] fn sqlite_and_python() { super::$scenario(&Receiver::start(Language::Python, 0)) }
        }
    )+};
}

in_each_language! {
    it_serves_the_gate_the_closer_and_the_webhook,
    a_wrong_or_stale_signature_changes_nothing,
    the_guard_bears_a_repeat_and_a_payment,
    any_text_arrives_whole_and_once,
    a_secret_that_was_never_filled_in_accepts_nothing,
}

struct Receiver {
    shop: Shop,
    port: u16,
    /// The command that starts it, with its variables.
    line: String,
    process: Process,
}

/// `scripts/test` installs Stripe's library and localstripe there.
fn python() -> String {
    let python = format!("{ROOT}/target/receivers/bin/python");
    assert!(Path::new(&python).exists(), "{python} is not installed; run scripts/test");
    python
}

impl Receiver {
    /// The shop has the tables and the config that the manual gives.
    fn start(language: Language, stripe_port: u16) -> Self {
        let is_python = matches!(language, Language::Python);
        let shop = Shop::sample(if is_python { Engine::Sqlite } else { Engine::MySql });
        let (port, url) = (free_port(), shop.url.parse::<url::Url>().unwrap());
        let (server, examples) = (url.port().unwrap_or(0), format!("{ROOT}/examples/receivers"));
        let line = match language {
            Language::Java => format!(
                "SHOP_DATABASE=jdbc:mariadb://127.0.0.1:{server}/{}?user=root \
                 java -cp /usr/share/java/mariadb-java-client.jar {examples}/Receiver.java",
                shop.database()
            ),
            Language::Php => format!(
                "SHOP_DATABASE=mysql:host=127.0.0.1;port={server};dbname={};user=root;charset=utf8mb4 \
                 php -S 127.0.0.1:{port} {examples}/receiver.php",
                shop.database()
            ),
            Language::Python => format!(
                "SHOP_DATABASE={} STRIPE_API_KEY={STRIPE_KEY} STRIPE_API_BASE=http://127.0.0.1:{stripe_port} \
                 {} {examples}/receiver.py",
                url.path(),
                python()
            ),
        };
        let mut variables = format!("PORT={port}");
        for [section, _, secret] in [GATE, CLOSER, WEBHOOK] {
            variables += &format!(" {}_SECRET={secret}", section.to_uppercase());
            std::fs::write(shop.path(&format!("{section}-secret")), secret).unwrap();
        }
        shop.run(MANUAL.split("```sql\n").nth(1).unwrap().split("```").next().unwrap());
        shop.configure(&recipe(MANUAL, "Trying one").replace(":8080", &format!(":{port}")));
        shop.configure("gate.timeout = '90s'\ncloser.timeout = '90s'\nwebhook.timeout = '90s'");
        let line = format!("{variables} {line}");
        Self { shop, port, process: serve(port, &line), line }
    }

    fn send(&self, [_, path, secret]: [&str; 3], body: &Value) -> (u16, String) {
        let body = body.to_string();
        post(self.port, path, &signed(secret, 0, &body), &body)
    }

    fn mail(&self) -> String {
        self.shop.run("SELECT type, order_number FROM order_mail ORDER BY 1, 2")
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", std::fs::read_to_string(self.process.path("log")).unwrap_or_default());
        }
    }
}

/// The headers of a request that was signed this many seconds ago.
fn signed(secret: &str, age: i64, body: &str) -> String {
    let time = Utc::now().timestamp() - age;
    let signature = Webhook::new(secret).unwrap().sign("msg_1", time, body.as_bytes()).unwrap();
    format!("webhook-id: msg_1\r\nwebhook-timestamp: {time}\r\nwebhook-signature: {signature}\r\n")
}

fn it_serves_the_gate_the_closer_and_the_webhook(receiver: &Receiver) {
    let shop = &receiver.shop;
    shop.run(
        "INSERT INTO sample_orders VALUES (2, 2, 'unpaid', {3h ago}, NULL, 'pi_2'), \
         (3, 3, 'unpaid', {100m ago}, NULL, NULL)",
    );
    shop.lapsed("check").exits(0).says(&["gate.url has", "closer.url has", "webhook.url has"]);

    // The receiver cannot reach a provider about order 2, which so stays open.
    assert_eq!(shop.sweep().counts(), [1, 0, 1]);
    assert_eq!((shop.statuses().as_str(), shop.stock(1)), ("closed, unpaid, unpaid", 10));
    assert_eq!(shop.run("SELECT id FROM sample_orders WHERE ended_at IS NOT NULL"), "1");
    assert_eq!(receiver.mail(), "orders.closed 1, orders.expiring 3");

    let without_fields = json!({ "orders": [{ "key": "2", "number": "2", "fields": {} }] });
    assert_eq!(receiver.send(GATE, &without_fields).0, 500);
}

fn a_wrong_or_stale_signature_changes_nothing(receiver: &Receiver) {
    let order = json!({ "id": "a", "key": "1", "number": "1", "fields": { "payment_id": null } });
    let body = json!({ "orders": [order], "type": "orders.closed", "data": { "orders": [order] } });
    let body = body.to_string();
    for ([_, path, secret], [.., other_secret]) in [(GATE, CLOSER), (CLOSER, GATE), (WEBHOOK, GATE)]
    {
        let right = signed(secret, 0, &body);
        let refused = [
            String::new(),
            signed(other_secret, 0, &body),
            signed(secret, 600, &body),
            signed(secret, -600, &body),
            signed(secret, 0, "{}"),
            right.replace("msg_1", "msg_2"),
            right.replace("timestamp: ", "timestamp: x"),
            right.replace("v1,", "v2,"),
        ];
        for headers in refused {
            assert_eq!(post(receiver.port, path, &headers, &body).0, 401, "{path}\n{headers}");
        }
    }
    assert_eq!((receiver.shop.statuses(), receiver.mail()), ("unpaid".into(), String::new()));

    for [_, path, secret] in [GATE, CLOSER, WEBHOOK] {
        let among_others = signed(secret, 60, &body).replace("v1,", "v1,b2xk v1,");
        assert_eq!(post(receiver.port, path, &among_others, &body).0, 200);
    }
    assert_eq!(
        (receiver.shop.statuses(), receiver.mail()),
        ("closed".into(), "orders.closed 1".into())
    );
}

fn a_secret_that_was_never_filled_in_accepts_nothing(receiver: &Receiver) {
    let (port, body) = (free_port(), r#"{"orders": []}"#);
    let line = receiver.line.replace(GATE[2], "whsec_...").replace(CLOSER[2], "whsec_");
    let line = ["PORT=", "127.0.0.1:"].iter().fold(line, |line, before| {
        line.replace(&format!("{before}{} ", receiver.port), &format!("{before}{port} "))
    });
    let _process = serve(port, &line);

    // HMAC pads its key with zeros, so one zero byte signs as the empty key does.
    for [_, path, _] in [GATE, CLOSER] {
        let (status, _) = post(port, path, &signed("whsec_AA==", 0, body), body);
        assert!([401, 500].contains(&status), "{path} answers {status} to the empty key");
    }
}

/// The payment of order 2 has not committed when the closer gets to that order.
fn the_guard_bears_a_repeat_and_a_payment(receiver: &Receiver) {
    let (shop, port) = (&receiver.shop, receiver.port);
    shop.run(
        "INSERT INTO sample_orders VALUES (2, 2, 'unpaid', {3h ago}, NULL, NULL);
         INSERT INTO sample_order_items VALUES (2, 1, 5)",
    );
    assert_eq!(receiver.send(CLOSER, &json!({ "orders": [{ "key": "1" }] })).0, 200);

    let mut payment = shop.begin("UPDATE sample_orders SET status = 'paid' WHERE id = 2");
    let body = json!({ "orders": [{ "key": "1" }, { "key": "2" }] }).to_string();
    let closing =
        std::thread::spawn(move || post(port, CLOSER[1], &signed(CLOSER[2], 0, &body), &body));
    if shop.engine == Engine::MySql {
        // A plan that reads the index of statuses meets the payment at the first order already.
        let waiting = "SELECT COUNT(*) FROM information_schema.processlist \
                       WHERE db = DATABASE() AND info LIKE 'UPDATE sample_orders%' AND time >= 1";
        eventually("the closer waits for the order", || shop.run(waiting) == "1");
    }
    payment.run("COMMIT");

    assert_eq!(closing.join().unwrap().0, 200);
    assert_eq!((shop.statuses().as_str(), shop.stock(1)), ("closed, paid", 10));
}

fn any_text_arrives_whole_and_once(receiver: &Receiver) {
    let text = "茶 '\"\\ \u{1} $1 ]}😀\n";
    let order = json!({
        "id": text, "key": text, "number": text,
        "fields": { "payment_id": null },
        "lines": [{ "item": null, "quantity": 1.5 }, {}],
    });
    let reply = receiver.send(GATE, &json!({ "orders": [order] })).1;
    assert_eq!(reply.parse::<Value>().unwrap(), json!({ "close": [text] }));

    for _ in 0..2 {
        let event = json!({ "type": "orders.undone", "data": { "orders": [order] } });
        assert_eq!(receiver.send(WEBHOOK, &event).0, 200);
    }
    assert_eq!(receiver.mail(), format!("orders.undone {text}"));
}

#[test]
fn sqlite_and_python_cancel_only_the_intents_that_are_unpaid() {
    let port = free_port();
    let _stripe =
        serve(port, &format!("{} {ROOT}/tests/receivers/local_stripe.py {port}", python()));
    let stripe = |method: &str, path: &str, form: &str| -> Value {
        let headers = format!(
            "authorization: Bearer {STRIPE_KEY}\r\ncontent-type: application/x-www-form-urlencoded\r\n"
        );
        exchange(port, &format!("{method} /v1/payment_intents{path}"), &headers, form)
            .unwrap()
            .1
            .parse()
            .unwrap()
    };
    let card = "&payment_method=pm_card_visa";
    let intents = [
        String::new(),
        format!("{card}&confirm=true"),
        format!("{card}&confirm=true&capture_method=manual"),
        card.into(),
        String::new(),
    ]
    .map(|rest| {
        stripe("POST", "", &format!("amount=1000&currency=usd{rest}"))["id"]
            .as_str()
            .unwrap()
            .to_owned()
    });
    stripe("POST", &format!("/{}/cancel", intents[4]), "");
    let receiver = Receiver::start(Language::Python, port);
    let ids = intents.iter().map(String::as_str).chain(["pi_unknown"]);
    for (id, intent) in (2..).zip(ids) {
        receiver.shop.run(&format!(
            "INSERT INTO sample_orders VALUES ({id}, 1, 'unpaid', {{3h ago}}, NULL, '{intent}')"
        ));
    }

    assert_eq!(receiver.shop.sweep().never_says("gate_failed").counts(), [4, 0, 3]);
    assert_eq!(receiver.shop.statuses(), "closed, closed, unpaid, unpaid, closed, closed, unpaid");
    assert_eq!(
        intents.map(|id| stripe("GET", &format!("/{id}"), "")["status"].clone()),
        ["canceled", "succeeded", "requires_capture", "canceled", "canceled"]
    );
}

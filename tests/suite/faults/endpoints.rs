//! The shop's gate, closer and webhook. Each fails now and then, and keeps a record of its answers.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{Arc, Mutex};

use axum::http::StatusCode;
use serde_json::{Value, json};

use super::scenario::Scenario;
use super::store::{Store, Units, number};
use crate::support::endpoint::{Endpoint, each};

/// The share of requests that fail, and of orders that are passed over, in percent.
pub const USUAL_TROUBLE: u8 = 4;

/// Its type, its order, the time of its close, and the stock that this returned.
pub type Event = (String, i64, i64, Units);

#[derive(Default)]
pub struct Answers {
    /// How often it has allowed each order.
    pub allowed_by_gate: HashMap<i64, usize>,
    /// Each with its id.
    pub events: HashSet<(Event, String)>,
}

pub struct Endpoints {
    pub answers: Arc<Mutex<Answers>>,
    trouble: Arc<AtomicU8>,
    sections: Vec<(&'static str, Endpoint)>,
    scenario: Scenario,
}

impl Endpoints {
    pub fn new(scenario: Scenario, store: &Store) -> Self {
        let (answers, trouble) =
            (Arc::<Mutex<Answers>>::default(), Arc::new(AtomicU8::new(USUAL_TROUBLE)));
        let endpoint = |work: fn(&Request<'_>) -> Option<Value>| {
            let (answers, trouble, store) = (answers.clone(), trouble.clone(), store.clone());
            Endpoint::new(move |body| {
                let is_lucky = || fastrand::u8(..100) >= trouble.load(Ordering::Relaxed);
                let request =
                    Request { body, store: &store, answers: &answers, is_lucky: &is_lucky };
                match is_lucky().then(|| work(&request)).flatten() {
                    Some(reply) => (StatusCode::OK, reply.to_string()),
                    None => (StatusCode::BAD_GATEWAY, String::new()),
                }
            })
        };
        let mut sections = vec![("webhook", endpoint(webhook))];
        sections.extend(scenario.has_gate().then(|| ("gate", endpoint(gate))));
        sections.extend((scenario == Scenario::Closer).then(|| ("closer", endpoint(closer))));
        Self { answers, trouble, sections, scenario }
    }

    pub fn set_trouble(&self, percent: u8) {
        self.trouble.store(percent, Ordering::Relaxed);
    }

    pub fn config(&self) -> String {
        let section = |(name, endpoint): &(_, Endpoint)| match *name {
            "webhook" if self.scenario.can_undo() => {
                endpoint.config(name) + "events = ['closed', 'undone']\n"
            }
            _ => endpoint.config(name),
        };
        self.sections.iter().map(section).collect()
    }
}

struct Request<'a> {
    body: &'a Value,
    store: &'a Store,
    answers: &'a Mutex<Answers>,
    is_lucky: &'a dyn Fn() -> bool,
}

impl Request<'_> {
    fn lucky_orders(&self) -> Vec<i64> {
        let keys = each(&self.body["orders"], "key");
        keys.iter().map(|key| number(key)).filter(|_| (self.is_lucky)()).collect()
    }
}

fn gate(request: &Request<'_>) -> Option<Value> {
    let allowed = request.lucky_orders();
    let counts = &mut request.answers.lock().unwrap().allowed_by_gate;
    allowed.iter().for_each(|order| *counts.entry(*order).or_default() += 1);
    Some(json!({ "close": Vec::from_iter(allowed.iter().map(i64::to_string)) }))
}

/// It may also fail after it has done its work.
fn closer(request: &Request<'_>) -> Option<Value> {
    let (orders, store) = (request.lucky_orders(), request.store);
    if !orders.is_empty() {
        store.end(&mut store.connect().ok()?, &orders, "closed").ok()?;
    }
    (request.is_lucky)().then_some(Value::Null)
}

fn webhook(request: &Request<'_>) -> Option<Value> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let events = request.body["data"]["orders"].as_array().unwrap().iter().map(|order| {
        let closed_at = chrono::DateTime::parse_from_rfc3339(&text(&order["closed_at"])).unwrap();
        let rows =
            order["stock"].as_array().unwrap().iter().filter(|row| row["table"] == "products");
        let stock = rows
            .map(|row| (number(&text(&row["key"])), row["quantity"].as_i64().unwrap()))
            .collect();
        let event = (
            text(&request.body["type"]),
            number(&text(&order["key"])),
            closed_at.timestamp_millis(),
            stock,
        );
        (event, text(&order["id"]))
    });
    request.answers.lock().unwrap().events.extend(events);
    Some(Value::Null)
}

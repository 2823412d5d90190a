//! Checks the books of a shop that has come to rest. It uses nothing of the product but its journal
//! and its undone closures, which it compares with the shop's rows and with what the buyers and the endpoints saw.

use std::collections::{BTreeMap, HashSet};

use super::LIMIT;
use super::buyers::Receipts;
use super::endpoints::Answers;
use super::scenario::Scenario;
use super::store::{PLENTY, Store, Units, number};
use crate::support::session::Session;

/// All that the checker knows from outside the shop's database.
#[derive(Default)]
pub struct Evidence {
    pub receipts: Receipts,
    pub answers: Answers,
    /// The units that have returned to each place outside that database.
    pub elsewhere: Vec<(&'static str, Units)>,
    pub steps_back: Vec<StepBack>,
    pub undos: Vec<Undo>,
}

/// A command to undo these orders, which was given after this row of the table `changes`.
pub struct Undo {
    pub orders: Vec<i64>,
    pub after_change: i64,
    /// Their grace lasts until this time at least.
    pub grace_ends: i64,
}

/// The database's clock had reached this time when it stepped back, and these orders existed.
pub struct StepBack {
    pub from: i64,
    pub last_order: i64,
}

/// What the database's trigger saw.
struct Change {
    id: i64,
    status: String,
    at: i64,
}

#[derive(Default)]
struct Order {
    status: String,
    member: i64,
    points: i64,
    deadline: i64,
    lines: Units,
    changes: Vec<Change>,
    /// The time of each of its journal's closures, with the stock that it says was returned.
    closures: Vec<(i64, Units)>,
    /// The times of its closures that were undone.
    undone: Vec<i64>,
}

struct Books<'a> {
    session: Session,
    scenario: Scenario,
    evidence: &'a Evidence,
    orders: BTreeMap<i64, Order>,
}

pub fn violations(store: &Store, scenario: Scenario, evidence: &Evidence) -> Vec<String> {
    let mut session = store.connect().unwrap();
    let orders = read_orders(store, &mut session);
    let mut books = Books { session, scenario, evidence, orders };
    [books.balances(), books.receipts(), books.histories(), books.webhook()].concat()
}

impl Books<'_> {
    fn balances(&mut self) -> Vec<String> {
        let mut read = |query: &str| -> Units {
            self.session.run(query).iter().map(|row| (number(&row[0]), number(&row[1]))).collect()
        };
        let mut stock = read("SELECT id, stock - supplied FROM products");
        let mut points = read(&format!("SELECT id, points - {PLENTY} FROM members"));
        let shortages = read("SELECT product_id, COUNT(*) FROM shortages GROUP BY 1");
        let mut elsewhere = self.evidence.elsewhere.clone();
        for order in self.orders.values() {
            let lines = order.lines.iter();
            if ["unpaid", "paid"].contains(&order.status.as_str()) {
                lines.for_each(|(product, count)| *stock.entry(*product).or_default() += count);
                *points.entry(order.member).or_default() += order.points;
            } else if order.status == "closed" {
                for (product, count) in lines {
                    elsewhere
                        .iter_mut()
                        .for_each(|(_, units)| *units.entry(*product).or_default() -= count);
                }
            }
        }
        let accounts = [("the stock", stock), ("the points", points)].into_iter().chain(elsewhere);
        let gaps = accounts.flat_map(|(name, gaps)| {
            let gaps = gaps.into_iter().filter(|(_, gap)| *gap != 0);
            gaps.map(move |(row, gap)| format!("row {row} of {name} does not balance: {gap:+}"))
        });
        gaps.chain(shortages.keys().map(|product| format!("product {product} was oversold")))
            .collect()
    }

    fn receipts(&self) -> Vec<String> {
        let Receipts { placed, confirmed, .. } = &self.evidence.receipts;
        let lost = placed
            .iter()
            .filter(|own| self.orders.get(&own.id).is_none_or(|order| order.lines != own.cart));
        let mut found =
            Vec::from_iter(lost.map(|own| format!("order {} lacks its buyer's cart", own.id)));
        for (id, confirmed) in confirmed {
            let status = self.orders.get(id).map_or("gone", |order| &order.status);
            found.extend(
                (status != *confirmed)
                    .then(|| format!("order {id} was {confirmed}, but is {status}")),
            );
        }
        found
    }

    fn histories(&self) -> Vec<String> {
        let mut found = Vec::new();
        for (id, order @ Order { status, changes, closures, undone, .. }) in &self.orders {
            let statuses = Vec::from_iter(changes.iter().map(|change| change.status.as_str()));
            let lawful = [["closed", "unpaid"].repeat(undone.len()), vec![status]].concat();
            let closes = || changes.iter().filter(|change| change.status == "closed");
            let returned = &self.returned_by(order);
            let allowed = self.evidence.answers.allowed_by_gate.get(id).copied().unwrap_or(0);
            let undos =
                || changes.iter().enumerate().filter(|(_, change)| change.status == "unpaid");
            let closes_in_grace = |(place, undo): (usize, &Change)| {
                let next = changes.get(place + 1).filter(|next| next.status == "closed");
                next.zip(self.request_for(*id, undo))
                    .is_some_and(|(close, asked)| !self.has_passed(asked.grace_ends, *id, close))
            };
            let faults = [
                (status == "unpaid", "is still open".into()),
                (
                    status != "unpaid" && statuses != lawful,
                    format!("became {statuses:?}, with {} undos", undone.len()),
                ),
                (
                    closes().any(|close| !self.has_passed(order.deadline, *id, close)),
                    "closed early".into(),
                ),
                (
                    undos().any(|(_, undo)| self.request_for(*id, undo).is_none()),
                    "was undone unasked".into(),
                ),
                (undos().any(closes_in_grace), "closed in its grace".into()),
                (
                    self.scenario.has_gate() && closes().count() > allowed,
                    "closed without the gate".into(),
                ),
                (
                    closures.len() != usize::from(status == "closed"),
                    format!("is {status}, and in the journal {} times", closures.len()),
                ),
                (
                    closures.iter().any(|(_, units)| units != returned),
                    "has other stock in the journal than in its lines".into(),
                ),
            ];
            let faults = faults.into_iter().filter(|(is_so, _)| *is_so);
            found.extend(faults.map(|(_, fault): (_, String)| format!("order {id} {fault}")));
        }
        found
    }

    /// A time that had come when the clock stepped back has passed, for the orders that existed then.
    fn has_passed(&self, time: i64, id: i64, change: &Change) -> bool {
        let had_come = |step: &StepBack| id <= step.last_order && time <= step.from;
        time <= change.at || self.evidence.steps_back.iter().any(had_come)
    }

    /// The latest command before this change that named the order.
    fn request_for(&self, id: i64, change: &Change) -> Option<&Undo> {
        let mut earlier = self.evidence.undos.iter().filter(|undo| undo.after_change < change.id);
        earlier.rfind(|undo| undo.orders.contains(&id))
    }

    /// What `lapsed` itself returns when it closes the order.
    fn returned_by(&self, order: &Order) -> Units {
        if self.scenario == Scenario::Closer { Units::new() } else { order.lines.clone() }
    }

    /// An undo may drop its close's event, so that one is allowed but not required.
    fn webhook(&self) -> Vec<String> {
        let (mut required, mut optional) = (HashSet::new(), HashSet::new());
        for (id, order) in &self.orders {
            let event = |kind: &str, at: &i64| {
                (format!("orders.{kind}"), *id, *at, self.returned_by(order))
            };
            required.extend(order.closures.iter().map(|(at, _)| event("closed", at)));
            required.extend(order.undone.iter().map(|at| event("undone", at)));
            optional.extend(order.undone.iter().map(|at| event("closed", at)));
        }
        let (mut found, mut seen, mut ids) = (Vec::new(), HashSet::new(), HashSet::new());
        for (event, id) in &self.evidence.answers.events {
            if !ids.insert(id) {
                found.push(format!("the webhook got two events with the id {id}"));
            } else if !seen.insert(event) {
                found.push(format!("the webhook got {event:?} under two ids"));
            } else if !required.remove(event) && !optional.contains(event) {
                found.push(format!("the webhook got {event:?}, which never happened"));
            }
        }
        found.extend(required.iter().map(|event| format!("the webhook never got {event:?}")));
        found
    }
}

fn read_orders(store: &Store, session: &mut Session) -> BTreeMap<i64, Order> {
    let mut orders = BTreeMap::<i64, Order>::new();
    let mut read = |query: &str, note: fn(&mut Order, &[String])| {
        for row in session.run(query) {
            note(orders.entry(number(&row[0])).or_default(), &row[1..]);
        }
    };
    for n in 0..store.shards {
        let deadline = format!("{} + {}", store.millis("placed_at"), LIMIT.as_millis());
        read(
            &format!("SELECT id, status, member_id, points, {deadline} FROM orders_{n}"),
            |order, row| {
                order.status.clone_from(&row[0]);
                [order.member, order.points, order.deadline] =
                    [1, 2, 3].map(|place| number(&row[place]));
            },
        );
        read(&format!("SELECT order_id, product_id, quantity FROM lines_{n}"), |order, row| {
            order.lines.insert(number(&row[0]), number(&row[1]));
        });
    }
    read(
        &format!(
            "SELECT order_id, id, status, {} FROM changes ORDER BY id",
            store.millis("changed_at")
        ),
        |order, row| {
            order.changes.push(Change {
                id: number(&row[0]),
                status: row[1].clone(),
                at: number(&row[2]),
            })
        },
    );
    read("SELECT order_key, closed_at, stock FROM lapsed_closures", |order, row| {
        let stock: Vec<(String, String, i64)> = serde_json::from_str(&row[1]).unwrap();
        let own = stock.iter().filter(|(table, ..)| table == "products");
        order.closures.push((
            number(&row[0]),
            own.map(|(_, product, count)| (number(product), *count)).collect(),
        ));
    });
    read("SELECT order_key, closed_at FROM lapsed_corrections", |order, row| {
        order.undone.push(number(&row[0]))
    });
    orders
}

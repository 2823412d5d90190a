//! The brake: it keeps a sweep from closing orders when there is a sign of a mistake.
//!
//! Before its first batch, a pass shows the brake the orders that it has found due ([`census`]).
//! The brake then looks at the new orders ([`newcomers`]), the clocks ([`clock`]) and the settings
//! ([`settings`]). [`rules`] decides without any I/O, and [`look`] does the I/O.
//!
//! A trip is stored, and keeps a pause in place until a person approves it with `resume`. A job
//! without `[brake]` takes the same look, keeps what it saw in memory, and only warns.

mod arrivals;
mod census;
mod clock;
mod definition;
mod evidence;
mod look;
mod newcomers;
mod rules;
mod settings;
mod suspects;
mod zone_clue;

pub(crate) use self::census::Census;
pub(crate) use self::definition::Brake;
pub(crate) use self::evidence::{describe_orders, summary};
pub(crate) use self::look::{Look, Verdict};
pub(crate) use self::zone_clue::find as zone_clue;

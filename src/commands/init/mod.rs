//! `lapsed init`: a first config from a look at the database. It only reads.

mod brake;
mod draft;
mod epoch;
mod guess;
mod joins;
mod known;
mod learn;
mod names;
mod run;
mod schema;
mod text;
mod zone;

pub(crate) use self::learn::Lesson;
pub(crate) use self::run::{Request, run};

//! The `lapsed` command. It is public only for the binary to call.

mod args;
mod dispatch;
mod output;
#[cfg(test)]
mod packaging;
mod signals;

pub use self::dispatch::main;

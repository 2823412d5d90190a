//! The commands that are not the daemon. Each returns a value, which `cli` prints.

pub(crate) mod check;
pub(crate) mod demo;
pub(crate) mod init;
pub(crate) mod report;

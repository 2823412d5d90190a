//! The commands that are not the daemon. Each returns a value, which `cli` prints.

pub(crate) mod answer;
pub(crate) mod check;
pub(crate) mod correct;
pub(crate) mod demo;
mod each_job;
pub(crate) mod init;
pub(crate) mod manual_pass;
pub(crate) mod migrate;
pub(crate) mod page;
pub(crate) mod pause;
pub(crate) mod rehearse;
pub(crate) mod rename_job;
pub(crate) mod report;
mod scope;
mod shop_settings;
pub(crate) mod show_config;
pub(crate) mod sweep;
mod sweep_summary;

//! The commands around the sweep, and the configs that they read.

mod check;
mod config;
mod demo;
mod environment;
mod migrate;
mod reports;
mod rights;
mod strict_status;
mod urls;

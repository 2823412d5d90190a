//! The lock library, on real servers.

mod contract;
mod failover;
mod neighbours;
mod setups;

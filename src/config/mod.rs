//! The config: read, layered, and checked as far as it can be without a server. It is plain data,
//! from which [`crate::job`] builds what connects.

mod closer;
mod database;
mod decisions;
mod elsewhere;
mod endpoint;
mod environment;
mod events;
mod fingerprint;
mod job;
mod jobs;
mod layers;
mod limits;
mod load;
mod lock;
mod neighbours;
mod overrides;
pub(crate) mod presets;
mod secrets;
mod section;
mod shards;
mod shop;
mod source;

pub(crate) use self::database::DatabaseConfig;
pub(crate) use self::decisions::ZONE_QUESTION;
pub(crate) use self::elsewhere::DestinationConfig;
pub(crate) use self::job::JobConfig;
pub(crate) use self::load::Config;
pub(crate) use self::lock::{LockConfig, LockServers};
pub(crate) use self::secrets::{CONFIG_DIRECTORY, read_secret};
pub(crate) use self::source::Source;

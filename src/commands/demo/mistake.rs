//! The demo's second act: a wrong zone, the brake, and an undo.

use serde::Serialize;

use super::program::Program;
use super::shop::{self, MISDATED};
use crate::db::{Connection, Database};
use crate::failure::{Exit, Failure};

#[derive(Serialize)]
pub(super) struct Mistake {
    /// The reason for which the brake tripped.
    braked: String,
    undone: u64,
}

pub(super) async fn play(
    program: &Program<'_>,
    database: &Database,
    connection: &mut Connection,
    say: &dyn Fn(&str),
) -> Result<Mistake, Failure> {
    let since = connection.now().await?.to_rfc3339();
    shop::place_misdated(database).await?;
    say(&format!(
        "\nNow a mistake. The shop's zone changes, and it dates {MISDATED} new orders 8 hours back."
    ));

    let trip = program.trip().await?;
    let [braked, cause] = ["reason", "cause"].map(|field| trip[field].as_str().unwrap_or_default());
    say(&format!(
        "  lapsed sweep   closes none, since the brake trips ({braked}):\n                 {cause}"
    ));
    program.run(&["resume"], Exit::Done).await?;
    say("  lapsed resume  is run all the same, by someone who has not read that");
    let closed = program.run(&["sweep"], Exit::Done).await?["closed"].take();
    say(&format!("  lapsed sweep   closes {closed} live orders, and puts their stock on sale"));
    let undone = program.run(&["undo", "--since", &since], Exit::Done).await?["undone"]
        .as_u64()
        .unwrap_or(0);
    say(&format!(
        "  lapsed undo    makes {undone} orders unpaid again, and takes their stock back"
    ));
    Ok(Mistake { braked: braked.into(), undone })
}

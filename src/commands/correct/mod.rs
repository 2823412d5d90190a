//! The commands that correct closures: `undo`, `audit --retake` and `audit --dismiss`. They take no
//! lock and mind no pause, since each order is locked and tested in its own batch.

mod findings;
mod outcome;
mod undo;

pub(crate) use self::findings::{Remedy, settle};
pub(crate) use self::undo::{UndoRequest, undo};

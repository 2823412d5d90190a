//! `lapsed init`, on shops that it drafts a mapping for, and on shops that it watches.

mod drafts;
mod learning;
mod learning_known_shops;
mod learning_stock;

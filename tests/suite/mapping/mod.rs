//! Real shops' tables, reached by config alone.

mod atomicity;
mod bent_values;
mod compound_keys;
mod hidden_rows;
mod own_lines;
mod partitions;
mod presets;
mod recipes;
mod shapes;
mod stale_reads;
mod values;

//! Real shops' tables, reached by config alone.

mod init;
mod presets;
mod shapes;
mod values;

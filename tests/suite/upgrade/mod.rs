//! What the first release, 82cb0ac, wrote and promised.

mod fixture;
mod side_by_side;
mod stored;

use serde_json::Value;

pub use self::fixture::release_program;

/// Every field of `old` is in `new`. With `same_values`, each has the same value too.
#[track_caller]
fn assert_kept(old: &Value, new: &Value, same_values: bool) {
    match (old, new) {
        (Value::Object(fields), Value::Object(others)) => {
            for (name, value) in fields {
                assert_kept(
                    value,
                    others.get(name).unwrap_or_else(|| panic!("{name} is not in {new}")),
                    same_values,
                );
            }
        }
        (Value::Array(list), Value::Array(others)) => {
            assert!(!same_values || list.len() == others.len(), "{old}\n{new}");
            assert!(list.is_empty() || !others.is_empty(), "{old}\n{new}");
            list.iter().zip(others).for_each(|(old, new)| assert_kept(old, new, same_values));
        }
        _ if same_values => assert_eq!(old, new),
        _ => assert_eq!(std::mem::discriminant(old), std::mem::discriminant(new), "{old}\n{new}"),
    }
}

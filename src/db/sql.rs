//! Statements built from parts. A value can only enter as a bound parameter.

use std::borrow::Cow;
use std::sync::Arc;

use chrono::{DateTime, FixedOffset, NaiveDateTime, Utc};

/// Builds a [`Sql`] as `format!` builds a string. An argument that is a [`Sql`] is spliced in;
/// any other is bound. `{prefix}` stands for `database.table_prefix`. A placeholder that names no
/// argument does not compile.
macro_rules! sql {
    ($template:literal $(, $name:ident $(= $value:expr)?)* $(,)?) => {{
        const _: () = assert!(
            $crate::db::sql::names_only($template, &["prefix" $(, stringify!($name))*]),
            "a placeholder of this template names no argument",
        );
        $crate::db::sql::Sql::compose(
            $template,
            &[$((stringify!($name), &sql!(@value $name $($value)?))),*],
        )
    }};
    (@value $name:ident) => { &$name };
    (@value $name:ident $value:expr) => { &$value };
}
pub(crate) use sql;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Param {
    Text(Option<String>),
    Int(Option<i64>),
    Unsigned(u64),
    Wall(NaiveDateTime),
    /// It is in the session's offset, which is how MySQL reads it.
    Instant(DateTime<FixedOffset>),
    /// PostgreSQL only.
    Texts(Vec<String>),
    /// PostgreSQL only.
    Ints(Vec<i64>),
}

#[derive(Clone, Debug)]
pub(crate) enum Piece {
    Text(Cow<'static, str>),
    Param(Param),
    Prefix,
    Nested(Sql),
}

/// The pieces are shared, since a list of a thousand keys is spliced through several levels.
#[derive(Clone, Debug, Default)]
pub(crate) struct Sql(Arc<Vec<Piece>>);

impl Sql {
    /// Text that is SQL already: a quoted name, or the operator's own.
    pub fn raw(text: impl Into<Cow<'static, str>>) -> Self {
        Self(vec![Piece::Text(text.into())].into())
    }

    pub fn compose(template: &'static str, arguments: &[(&str, &dyn Part)]) -> Self {
        let mut pieces = Vec::new();
        let mut rest = template;
        while let Some((before, name, after)) = next_placeholder(rest) {
            pieces.push(Piece::Text(before.into()));
            match arguments.iter().find(|(known, _)| *known == name) {
                Some((_, part)) => pieces.push(part.piece()),
                None => pieces.push(Piece::Prefix),
            }
            rest = after;
        }
        pieces.push(Piece::Text(rest.into()));
        Self(pieces.into())
    }

    pub fn join(parts: impl IntoIterator<Item = impl Part>, separator: &'static str) -> Self {
        let mut pieces = Vec::new();
        for (index, part) in parts.into_iter().enumerate() {
            if index > 0 {
                pieces.push(Piece::Text(separator.into()));
            }
            pieces.push(part.piece());
        }
        Self(pieces.into())
    }

    /// The statement's text and its parameters. `marker` writes the nth one's place, from 1.
    pub fn render(
        &self,
        prefix: &str,
        marker: impl Fn(&mut String, usize, &Param),
    ) -> (String, Vec<&Param>) {
        let (mut text, mut params) = (String::new(), Vec::new());
        let mut rest: Vec<_> = self.0.iter().rev().collect();
        while let Some(piece) = rest.pop() {
            match piece {
                Piece::Nested(inner) => rest.extend(inner.0.iter().rev()),
                Piece::Text(part) => text.push_str(part),
                Piece::Prefix => text.push_str(prefix),
                Piece::Param(param) => {
                    params.push(param);
                    marker(&mut text, params.len(), param);
                }
            }
        }
        (text, params)
    }
}

/// Whether every `{` of the template begins a placeholder with one of these names.
pub(crate) const fn names_only(template: &str, names: &[&str]) -> bool {
    let mut rest = template.as_bytes();
    while let [first, after @ ..] = rest {
        if *first == b'{' && !begins_with_one_of(after, names) {
            return false;
        }
        rest = after;
    }
    true
}

/// The name must be followed by its closing brace.
const fn begins_with_one_of(text: &[u8], names: &[&str]) -> bool {
    let [name, others @ ..] = names else { return false };
    let (mut rest, mut name) = (text, name.as_bytes());
    while let ([a, after_a @ ..], [b, after_b @ ..]) = (rest, name)
        && *a == *b
    {
        (rest, name) = (after_a, after_b);
    }
    matches!((rest, name), ([b'}', ..], [])) || begins_with_one_of(text, others)
}

fn next_placeholder(template: &str) -> Option<(&str, &str, &str)> {
    let (before, rest) = template.split_once('{')?;
    let (name, after) = rest.split_once('}')?;
    Some((before, name, after))
}

/// What may stand in a statement.
pub(crate) trait Part: Sync {
    fn piece(&self) -> Piece;
}

impl Part for Piece {
    fn piece(&self) -> Piece {
        self.clone()
    }
}

impl Part for Sql {
    fn piece(&self) -> Piece {
        Piece::Nested(self.clone())
    }
}

impl<T: Part + ?Sized> Part for &T {
    fn piece(&self) -> Piece {
        (**self).piece()
    }
}

macro_rules! bound {
    ($($type:ty => |$value:ident| $param:expr;)*) => {$(
        impl Part for $type {
            fn piece(&self) -> Piece {
                let $value = self;
                Piece::Param($param)
            }
        }
    )*};
}

// Instants are bound as epoch milliseconds, which is how the `lapsed_*` tables keep them.
bound! {
    Param => |param| param.clone();
    str => |text| Param::Text(Some(text.to_owned()));
    String => |text| Param::Text(Some(text.clone()));
    Option<String> => |text| Param::Text(text.clone());
    i64 => |number| Param::Int(Some(*number));
    u64 => |count| Param::Int(Some((*count).try_into().unwrap_or(i64::MAX)));
    bool => |flag| Param::Int(Some((*flag).into()));
    DateTime<Utc> => |instant| Param::Int(Some(instant.timestamp_millis()));
    Option<DateTime<Utc>> => |instant| Param::Int(instant.map(|at| at.timestamp_millis()));
}

#[cfg(test)]
mod tests {
    use super::names_only;

    #[test]
    fn a_mistyped_placeholder_fails_the_check_that_the_compiler_runs() {
        let names = ["prefix", "key", "keys"];
        assert!(names_only("SELECT {key} FROM {prefix}t WHERE a IN ({keys})", &names));
        for template in ["{kye}", "{ke}", "{keyss}", "{key", "{}", "{key} {Key}"] {
            assert!(!names_only(template, &names), "{template}");
        }
    }
}

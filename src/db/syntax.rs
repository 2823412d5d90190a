//! Tells code from quoted text and comments, in each database's SQL.

/// What differs between the databases in telling code from quoted text and comments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Syntax {
    MySql,
    Postgres,
    Sqlite,
}

pub(crate) fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '$'
}

pub(crate) fn comment_length(rest: &str, syntax: Syntax) -> Result<Option<usize>, String> {
    let mysql = syntax == Syntax::MySql;
    // In MySQL, `1--1` is a subtraction.
    let dashes = rest
        .strip_prefix("--")
        .is_some_and(|after| !mysql || after.chars().next().is_none_or(char::is_whitespace));
    if dashes || (mysql && rest.starts_with('#')) {
        return Ok(Some(rest.find('\n').unwrap_or(rest.len())));
    }
    let Some(body) = rest.strip_prefix("/*") else { return Ok(None) };
    let end = body.find("*/").ok_or("has a /* without its */")?;
    Ok(Some(end + 4))
}

pub(crate) fn quoted_length(rest: &str, syntax: Syntax) -> Result<Option<usize>, String> {
    let (opening, closing, escapes) = match (syntax, rest.as_bytes()) {
        (_, [b'\'', ..]) => (1, "'", syntax == Syntax::MySql),
        (_, [b'"', ..]) => (1, "\"", syntax == Syntax::MySql),
        (Syntax::MySql | Syntax::Sqlite, [b'`', ..]) => (1, "`", false),
        (Syntax::Sqlite, [b'[', ..]) => (1, "]", false),
        (Syntax::Postgres, [b'E' | b'e', b'\'', ..]) => (2, "'", true),
        (Syntax::Postgres, [b'$', tag @ ..]) => {
            let end = tag.iter().position(|c| !c.is_ascii_alphanumeric() && *c != b'_');
            match end.filter(|end| tag[*end] == b'$') {
                Some(end) => (end + 2, &rest[..end + 2], false),
                None => return Ok(None),
            }
        }
        _ => return Ok(None),
    };
    let mut at = opening;
    while let Some(tail) = rest.as_bytes().get(at..).filter(|tail| !tail.is_empty()) {
        let is_doubled = matches!(tail, [a, b, ..] if a == b && [*a] == closing.as_bytes());
        if (escapes && tail[0] == b'\\') || is_doubled {
            at += 2;
        } else if tail.starts_with(closing.as_bytes()) {
            return Ok(Some(at + closing.len()));
        } else {
            at += 1;
        }
    }
    Err(format!("has a quote without its closing {closing}"))
}

//! Which tables a piece of SQL names and writes, going by its words. It takes any text, such as a
//! trigger's body, and where it is in doubt it finds too much and not too little. No I/O.

use super::schema::TableName;
use super::syntax::{Syntax, comment_length, is_word, quoted_length};

#[derive(Clone, Debug, PartialEq)]
enum Token {
    Word(String),
    QuotedName(String),
    Sign(char),
    Literal,
    /// One of the config's, such as `{orders}`.
    Placeholder,
}

pub(crate) struct Outline(Vec<Token>);

/// A name that may be a table's, with the word after it, which may be its alias.
pub(crate) struct Reference {
    pub table: TableName,
    alias: Option<String>,
}

#[derive(Clone)]
pub(crate) struct Write {
    pub table: TableName,
    /// The events whose triggers it may fire.
    pub events: &'static [&'static str],
    /// In an UPDATE of several tables, it is written only if it has one of these columns.
    pub if_it_has: Option<Vec<String>>,
}

impl Token {
    fn name(&self) -> Option<&str> {
        match self {
            Self::Word(name) | Self::QuotedName(name) => Some(name),
            _ => None,
        }
    }

    fn is(&self, keywords: &[&str]) -> bool {
        matches!(self, Self::Word(word) if keywords.iter().any(|k| word.eq_ignore_ascii_case(k)))
    }
}

impl Write {
    pub fn update(table: TableName) -> Self {
        Self { table, events: &["UPDATE"], if_it_has: None }
    }
}

impl Reference {
    pub fn goes_by(&self, name: &str) -> bool {
        self.alias.iter().chain([&self.table.table]).any(|own| own.eq_ignore_ascii_case(name))
    }
}

impl Outline {
    pub fn of(mut rest: &str, syntax: Syntax) -> Self {
        let mut tokens = Vec::new();
        while let Some(first) = rest.chars().next() {
            let mut length = first.len_utf8();
            if let Ok(Some(comment)) = comment_length(rest, syntax) {
                length = comment;
            } else if let Ok(Some(quoted)) = quoted_length(rest, syntax) {
                length = quoted;
                tokens.push(match first {
                    '`' | '"' | '[' => Token::QuotedName(rest[1..length - 1].into()),
                    _ => Token::Literal,
                });
            } else if is_word(first) {
                length = rest.find(|c| !is_word(c)).unwrap_or(rest.len());
                tokens.push(match rest[..length].parse::<u128>() {
                    Ok(_) => Token::Literal,
                    Err(_) => Token::Word(rest[..length].into()),
                });
            } else if first == '{' {
                length = rest.find('}').map_or(1, |end| end + 1);
                tokens.push(Token::Placeholder);
            } else if !first.is_whitespace() {
                tokens.push(Token::Sign(first));
            }
            rest = &rest[length..];
        }
        Self(tokens)
    }

    /// Lists every name that may be a table's. The caller weeds out columns and keywords by the
    /// catalog.
    pub fn references(&self) -> Vec<Reference> {
        references(&self.0)
    }

    /// Whether each FROM and each JOIN is followed by this table.
    pub fn reads_only(&self, table: &TableName) -> bool {
        let mut starts = (0..self.0.len()).filter(|place| self.0[*place].is(&["FROM", "JOIN"]));
        starts.all(|place| {
            first_table(&self.0[place + 1..])
                .is_some_and(|read| read.table.eq_ignore_ascii_case(&table.table))
        })
    }

    /// Whether it runs SQL that it puts together, whose tables no one can read from its text.
    pub fn is_dynamic(&self) -> bool {
        self.0.iter().any(|token| token.is(&["EXECUTE"]))
    }

    pub fn has_a_temporary_table(&self) -> bool {
        self.0.windows(2).any(|pair| pair[0].is(&["TEMPORARY"]) && pair[1].is(&["TABLE"]))
    }

    pub fn has_a_commit(&self) -> bool {
        self.0.windows(2).any(|pair| {
            (pair[0].is(&["COMMIT"]) && (pair[1] == Token::Sign(';') || pair[1].is(&["WORK"])))
                || (pair[0].is(&["START"]) && pair[1].is(&["TRANSACTION"]))
        })
    }

    /// The dotted names that it compares with the batch's keys, and then those that it joins on.
    pub fn lookup_columns(&self) -> Vec<Vec<&str>> {
        let (mut by_keys, mut joined) = (Vec::new(), Vec::new());
        for start in name_starts(&self.0) {
            let name = dotted(&self.0[start..]);
            match &self.0[start + (2 * name.len()).saturating_sub(1)..] {
                _ if name.is_empty() => {}
                [Token::Sign('='), Token::Placeholder, ..] => by_keys.push(name),
                [word, Token::Sign('('), next, ..]
                    if word.is(&["IN"]) && *next == Token::Placeholder =>
                {
                    by_keys.push(name)
                }
                [word, Token::Sign('('), next, ..] if word.is(&["IN"]) && next.is(&["SELECT"]) => {
                    joined.push(name)
                }
                [Token::Sign('='), Token::Sign('('), next, ..] if next.is(&["SELECT"]) => {
                    joined.push(name)
                }
                [Token::Sign('='), other @ ..] if is_column(other) => {
                    joined.extend([name, dotted(other)])
                }
                _ => {}
            }
        }
        [by_keys, joined].concat()
    }

    /// The column that an UPDATE adds to or takes from, in rows that it finds through another
    /// table and without counting. A row that several orders lead to changes only once.
    pub fn column_adjusted_once(&self) -> Option<String> {
        let verb = self.0.iter().position(|token| token.is(&["UPDATE"]))?;
        let has = |keywords: &[&str]| self.0.iter().any(|token| token.is(keywords));
        let statement = statement(&self.0[verb + 1..]);
        let is_joined = has(&["JOIN", "STRAIGHT_JOIN", "FROM"])
            || split(&statement, &["SET"]).0.contains(&Token::Sign(','));
        if !is_joined || has(&["SUM", "COUNT", "INSERT"]) {
            return None;
        }
        assignments(&statement).into_iter().find_map(|(column, value)| {
            let column = *column.last()?;
            let is_relative = value
                .iter()
                .any(|token| token.name().is_some_and(|name| name.eq_ignore_ascii_case(column)));
            let is_sum = value.iter().any(|token| matches!(token, Token::Sign('+' | '-')));
            (is_relative && is_sum).then(|| column.into())
        })
    }

    pub fn writes(&self) -> Vec<Write> {
        let mut writes = Vec::new();
        for (place, verb) in self.0.iter().enumerate() {
            if !verb.is(&["INSERT", "REPLACE", "MERGE", "UPDATE", "DELETE"]) {
                continue;
            }
            let statement = statement(&self.0[place + 1..]);
            if verb.is(&["DELETE"]) {
                writes.extend(deleted(&statement));
            } else if verb.is(&["UPDATE"]) {
                writes.extend(updated(&statement));
            } else {
                let may_replace = !verb.is(&["INSERT"])
                    || statement.iter().any(|token| token.is(&["UPDATE", "REPLACE"]));
                let events: &[_] =
                    if may_replace { &["INSERT", "UPDATE", "DELETE"] } else { &["INSERT"] };
                let table = first_table(&statement);
                writes.extend(table.map(|table| Write { table, events, if_it_has: None }));
            }
        }
        writes
    }
}

const MODIFIERS: [&str; 13] = [
    "INTO",
    "FROM",
    "ONLY",
    "IGNORE",
    "QUICK",
    "DELAYED",
    "LOW_PRIORITY",
    "HIGH_PRIORITY",
    "OR",
    "REPLACE",
    "ABORT",
    "FAIL",
    "ROLLBACK",
];

/// The tokens up to the statement's end, with a literal in the place of each subquery.
fn statement(tokens: &[Token]) -> Vec<Token> {
    let (mut kept, mut depth, mut subquery_at) = (Vec::new(), 0_usize, None);
    for (place, token) in tokens.iter().enumerate() {
        match token {
            Token::Sign(';') => break,
            Token::Sign(')') if depth == 0 => break,
            Token::Sign(')') => depth -= 1,
            Token::Sign('(') => {
                if tokens.get(place + 1).is_some_and(|next| next.is(&["SELECT", "WITH"])) {
                    subquery_at.get_or_insert(depth);
                }
                depth += 1;
            }
            _ => {}
        }
        if subquery_at.is_none() {
            kept.push(token.clone());
        } else if subquery_at.take_if(|at| *at == depth).is_some() {
            kept.push(Token::Literal);
        }
    }
    kept
}

/// The parts of the dotted name that the tokens begin with.
fn dotted(tokens: &[Token]) -> Vec<&str> {
    let mut parts = Vec::new();
    for pair in tokens.chunks(2) {
        let Some(name) = pair[0].name() else { break };
        parts.push(name);
        if pair.get(1) != Some(&Token::Sign('.')) {
            break;
        }
    }
    parts
}

fn references(tokens: &[Token]) -> Vec<Reference> {
    let reference = |place: usize| {
        let parts = dotted(&tokens[place..]);
        let (schema, table) = match parts[..] {
            [table] => (None, table.into()),
            [schema, table] => (Some(schema.into()), table.into()),
            _ => return None,
        };
        let alias = tokens[place + 2 * parts.len() - 1..].iter().find(|token| !token.is(&["AS"]));
        let alias = alias.and_then(Token::name).map(Into::into);
        Some(Reference { table: TableName { schema, table }, alias })
    };
    name_starts(tokens).filter_map(reference).collect()
}

fn name_starts(tokens: &[Token]) -> impl Iterator<Item = usize> {
    (0..tokens.len()).filter(|n| *n == 0 || tokens[n - 1] != Token::Sign('.'))
}

/// Whether the tokens begin with a name that is no constant.
fn is_column(tokens: &[Token]) -> bool {
    tokens.first().is_some_and(|first| first.name().is_some() && !first.is(&["TRUE", "FALSE"]))
}

/// What stands before the first of these keywords, and what stands after it.
fn split<'a>(tokens: &'a [Token], keywords: &[&str]) -> (&'a [Token], &'a [Token]) {
    let mut parts = tokens.splitn(2, |token| token.is(keywords));
    (parts.next().unwrap_or_default(), parts.next().unwrap_or_default())
}

fn without_modifiers(tokens: &[Token]) -> &[Token] {
    &tokens[tokens.iter().take_while(|token| token.is(&MODIFIERS)).count()..]
}

fn first_table(statement: &[Token]) -> Option<TableName> {
    let statement = without_modifiers(statement);
    statement.first()?.name()?;
    Some(references(statement).into_iter().next()?.table)
}

fn deleted(statement: &[Token]) -> Vec<Write> {
    let ends = ["FROM", "USING", "WHERE", "ORDER", "LIMIT", "RETURNING"];
    let targets =
        Vec::from_iter(split(without_modifiers(statement), &ends).0.iter().filter_map(Token::name));
    let all = references(split(statement, &["WHERE"]).0).into_iter();
    all.filter(|reference| targets.iter().any(|target| reference.goes_by(target)))
        .map(|Reference { table, .. }| Write { table, events: &["DELETE"], if_it_has: None })
        .collect()
}

/// Each assignment of an UPDATE: its column's dotted name, and the tokens of its value.
fn assignments<'a>(statement: &'a [Token]) -> Vec<(Vec<&'a str>, &'a [Token])> {
    let mut depth = 0;
    let parts = split(split(statement, &["SET"]).1, &["WHERE", "FROM"]).0.split(|token| {
        depth += i32::from(*token == Token::Sign('(')) - i32::from(*token == Token::Sign(')'));
        depth == 0 && *token == Token::Sign(',')
    });
    let value = |part: &'a [Token]| part.get(2 * dotted(part).len()..).unwrap_or_default();
    parts.map(|part| (dotted(part), value(part))).collect()
}

fn updated(statement: &[Token]) -> Vec<Write> {
    let (tables, changes) = split(statement, &["SET"]);
    let joins = |token: &Token| token.is(&["JOIN", "STRAIGHT_JOIN"]) || *token == Token::Sign(',');
    // Without a SET it is a clause, as in FOR UPDATE.
    if changes.is_empty() {
        return Vec::new();
    } else if !tables.iter().any(joins) {
        return Vec::from_iter(first_table(tables).map(Write::update));
    }
    let columns = Vec::from_iter(assignments(statement).into_iter().map(|(column, _)| column));
    let bare = Vec::from_iter(columns.iter().filter(|c| c.len() == 1).map(|c| c[0].to_owned()));
    let write = |reference: Reference| {
        let mut qualifiers = columns.iter().filter_map(|column| column.iter().rev().nth(1));
        let is_named = qualifiers.any(|qualifier| reference.goes_by(qualifier));
        let if_it_has = (!is_named).then(|| bare.clone());
        (is_named || !bare.is_empty())
            .then(|| Write { if_it_has, ..Write::update(reference.table) })
    };
    references(tables).into_iter().filter_map(write).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Those of the tables `a`, `b` and `c` that it writes. Each has the column `a_1`, and so on.
    fn written(sql: &str) -> String {
        let has = |table: &str, columns: &[String]| columns.contains(&format!("{table}_1"));
        let writes = Outline::of(sql, Syntax::MySql).writes().into_iter().filter(|write| {
            let table = &write.table.table;
            ["a", "b", "c"].contains(&table.as_str())
                && write.if_it_has.as_ref().is_none_or(|columns| has(table, columns))
        });
        let mut names = Vec::from_iter(writes.map(|write| write.table.to_string()));
        names.dedup();
        names.join(" ")
    }

    #[test]
    fn a_table_that_is_written_is_told_from_one_that_is_read() {
        for (sql, tables) in [
            ("UPDATE LOW_PRIORITY s.`a` SET n = (SELECT n FROM b) WHERE id IN ({orders})", "s.a"),
            ("UPDATE a x JOIN b AS y ON y.id = x.id SET y.n = x.n", "b"),
            ("UPDATE (SELECT * FROM c) d STRAIGHT_JOIN b ON b.id = d.id, a SET b_1 = a_1", "b"),
            ("WITH d AS (SELECT 1 FROM a) UPDATE d JOIN c SET c.n = IF(1, 2, 3), d.n = 1", "c"),
            (
                "INSERT IGNORE INTO a SELECT REPLACE(n, 'x', 'y') FROM b ON DUPLICATE KEY UPDATE c = 1",
                "a",
            ),
            ("DELETE FROM a WHERE id IN (SELECT id FROM b)", "a"),
            ("DELETE y FROM a JOIN b y USING (id)", "b"),
            ("DELETE FROM c USING a JOIN c", "c"),
            (
                "BEGIN SELECT 1 FROM a FOR UPDATE; /* UPDATE b SET */ REPLACE c SET n = 'DELETE FROM b'; END",
                "c",
            ),
        ] {
            assert_eq!(written(sql), tables, "{sql}");
        }
    }
}

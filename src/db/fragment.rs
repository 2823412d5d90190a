//! The operator's own SQL. It is read only as far as needed to find its placeholders, and to be
//! sure that it cannot reach outside the statement that it is set in.

use std::collections::HashSet;
use std::sync::Arc;

use super::outline::Outline;
use super::sql::Sql;
use super::syntax::{Syntax, comment_length, is_word, quoted_length};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Placeholder {
    Now,
    Quantity,
    Order,
    Orders,
}

impl Placeholder {
    fn spelling(self) -> &'static str {
        match self {
            Self::Now => "{now}",
            Self::Quantity => "{quantity}",
            Self::Order => "{order}",
            Self::Orders => "{orders}",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
enum Token {
    /// A word outside all parentheses: a keyword of the statement itself, or a name.
    Word(String),
    Text(String),
    Placeholder(Placeholder),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Fragment {
    /// Its config key, for errors.
    pub key: String,
    pub syntax: Syntax,
    /// They are shared, since a job keeps several copies of its mapping.
    tokens: Arc<[Token]>,
}

impl Fragment {
    pub fn parse(
        key: &str,
        source: &str,
        syntax: Syntax,
        allowed: &[Placeholder],
    ) -> Result<Self, String> {
        let mut tokens = Vec::new();
        let (mut rest, mut depth, mut ended) = (source.trim(), 0_usize, false);
        while let Some(first) = rest.chars().next() {
            let comment = comment_length(rest, syntax)?;
            let mut length = comment.unwrap_or(first.len_utf8());
            if comment.is_some() || first.is_whitespace() || first == ';' {
                ended |= first == ';';
                tokens.push(Token::Text(" ".into()));
            } else if ended {
                return Err("holds a second statement after a semicolon; write one".into());
            } else if let Some(quoted) = quoted_length(rest, syntax)? {
                length = quoted;
                tokens.push(Token::Text(rest[..length].into()));
            } else if first == '{' {
                let placeholder = placeholder(rest, allowed)?;
                length = placeholder.spelling().len();
                tokens.push(Token::Placeholder(placeholder));
            } else if is_parameter(first, syntax) {
                return Err(format!("nothing is bound to {first:?}; write the value itself"));
            } else if rest.starts_with("--") {
                // The two minus signs are parted, since a space after them would turn them into a
                // comment.
                tokens.push(Token::Text("- ".into()));
            } else if is_word(first) {
                length = rest.find(|c| !is_word(c)).unwrap_or(rest.len());
                let word = rest[..length].into();
                tokens.push(if depth == 0 { Token::Word(word) } else { Token::Text(word) });
            } else {
                match first {
                    '(' => depth += 1,
                    ')' => depth = depth.checked_sub(1).ok_or("has a ) without its (")?,
                    '‘' | '’' | '“' | '”' => {
                        return Err(format!("has the curly quote {first}; type a straight one"));
                    }
                    _ => {}
                }
                tokens.push(Token::Text(first.into()));
            }
            rest = &rest[length..];
        }
        if depth > 0 {
            return Err("has a ( without its )".into());
        }
        if tokens.iter().all(|token| matches!(token, Token::Text(text) if text == " ")) {
            return Err("is empty; write the SQL".into());
        }
        Ok(Self { key: key.into(), syntax, tokens: tokens.into() })
    }

    fn part(&self, tokens: &[Token]) -> Self {
        Self { key: self.key.clone(), syntax: self.syntax, tokens: tokens.into() }
    }

    /// The same SQL with each of these words taken out, wherever it stands outside quotes.
    pub fn without(&self, word: &str) -> Self {
        let is_it = |token: &&Token| matches!(token, Token::Word(own) | Token::Text(own) if own.eq_ignore_ascii_case(word));
        self.part(&Vec::from_iter(self.tokens.iter().filter(|token| !is_it(token)).cloned()))
    }

    pub fn outline(&self) -> Outline {
        Outline::of(&self.text(), self.syntax)
    }

    pub fn uses(&self, placeholder: Placeholder) -> bool {
        self.tokens.contains(&Token::Placeholder(placeholder))
    }

    /// Whether it has `{orders}` or `{order}`.
    pub fn names_orders(&self) -> bool {
        self.uses(Placeholder::Orders) || self.uses(Placeholder::Order)
    }

    /// Whether `keyword` stands outside all quotes and parentheses.
    pub fn has_keyword(&self, keyword: &str) -> bool {
        position(&self.tokens, keyword).is_some()
    }

    pub fn starts_with(&self, keyword: &str) -> bool {
        let first = self.tokens.iter().position(|token| matches!(token, Token::Word(_)));
        first.is_some() && first == position(&self.tokens, keyword)
    }

    /// The names that a condition compares outside parentheses, and some that are not names.
    pub fn words(&self) -> impl Iterator<Item = &str> {
        self.tokens.iter().filter_map(|token| match token {
            Token::Word(word) => Some(word.as_str()),
            Token::Text(text) if text.starts_with(['`', '"']) => {
                Some(text.trim_matches(['`', '"']))
            }
            _ => None,
        })
    }

    /// Reads `a = x, b = y` as each column with its new value. `None` if it has another form.
    pub fn assignments(&self) -> Option<Vec<(String, Self)>> {
        let named =
            |(column, value): (Self, Self)| Some((column.words().last()?.to_owned(), value));
        self.spelled_assignments()?.into_iter().map(named).collect()
    }

    /// As [`Self::assignments`], with each column as it is written.
    pub fn spelled_assignments(&self) -> Option<Vec<(Self, Self)>> {
        let is = |token: &Token, sign| matches!(token, Token::Text(text) if text == sign);
        let mut depth = 0;
        let parts = self.tokens.split(|token| {
            depth += i32::from(is(token, "(") || is(token, "["));
            depth -= i32::from(is(token, ")") || is(token, "]"));
            depth == 0 && is(token, ",")
        });
        let assignment = |tokens: &[Token]| {
            let at = tokens.iter().position(|token| is(token, "="))?;
            Some((self.part(&tokens[..at]), self.part(&tokens[at + 1..])))
        };
        parts.map(assignment).collect()
    }

    /// What follows the first word, such as the SELECT of a query.
    pub fn after_first_word(&self) -> Self {
        let first = self.tokens.iter().position(|token| matches!(token, Token::Word(_)));
        self.part(&self.tokens[first.map_or(0, |place| place + 1)..])
    }

    /// What follows the SET of an UPDATE statement.
    pub fn set_clause(&self) -> Option<Self> {
        let (_, rest) = split(&self.tokens, "SET").filter(|_| self.starts_with("UPDATE"))?;
        let end = ["FROM", "WHERE"].iter().filter_map(|word| position(rest, word)).min();
        Some(self.part(&rest[..end.unwrap_or(rest.len())]))
    }

    /// The conditions that must all hold for this one to. It is one of its own if its form is not
    /// plainly `a AND b`.
    pub fn conjuncts(&self) -> Vec<Self> {
        let binds_otherwise =
            ["OR", "XOR", "BETWEEN", "CASE"].iter().any(|word| self.has_keyword(word));
        if binds_otherwise || self.mentions("|") {
            return vec![self.clone()];
        }
        let is_and =
            |token: &Token| matches!(token, Token::Word(w) if w.eq_ignore_ascii_case("AND"));
        self.tokens.split(is_and).map(|tokens| self.part(tokens)).collect()
    }

    /// Whether it is seen to depend on nothing but the row that it is about: it has no subquery, and
    /// calls no function that could hide one.
    pub fn reads_one_row(&self) -> bool {
        const BEFORE_PARENTHESES: [&str; 9] =
            ["IN", "AND", "OR", "NOT", "COALESCE", "NULLIF", "WHEN", "THEN", "ELSE"];
        let words = self.normalized();
        let is_name = |word: &str| word.starts_with(|c: char| c == '`' || c == '"' || is_word(c));
        let is_call = |pair: &[&str]| {
            pair[1] == "("
                && is_name(pair[0])
                && !BEFORE_PARENTHESES.iter().any(|own| own.eq_ignore_ascii_case(pair[0]))
        };
        // On PostgreSQL, `orders.is_paid` may be a call too.
        !["SELECT", "TABLE", "."].iter().any(|word| self.mentions(word))
            && !words.windows(2).any(is_call)
    }

    /// Whether an assignment reads a column that an earlier one wrote.
    pub fn reads_own_writes(&self) -> bool {
        let mut written = HashSet::new();
        self.assignments().unwrap_or_default().into_iter().any(|(column, value)| {
            let reads = value.names().any(|name| written.contains(&name.to_ascii_lowercase()));
            written.insert(column.to_ascii_lowercase());
            reads
        })
    }

    /// Whether some column gets a value made of its own and of `placeholder`.
    pub fn adjusts_a_column_by(&self, placeholder: Placeholder) -> bool {
        let adjusts =
            |(column, value): &(String, Self)| value.uses(placeholder) && value.mentions(column);
        self.assignments().is_none_or(|all| all.iter().any(adjusts))
    }

    /// The columns that get `{quantity}` added or taken as it is, neither scaled nor rounded.
    pub fn plainly_adjusted_columns(&self) -> Vec<String> {
        const CHANGES: [&str; 10] =
            ["*", "/", ":", "DIV", "CAST", "ROUND", "CEIL", "CEILING", "FLOOR", "TRUNCATE"];
        let is_plain = |(column, value): &(String, Self)| {
            value.uses(Placeholder::Quantity)
                && value.mentions(column)
                && !CHANGES.iter().any(|change| value.mentions(change))
        };
        let all = self.assignments().unwrap_or_default();
        all.into_iter().filter(is_plain).map(|(column, _)| column).collect()
    }

    /// Whether `{orders}` stands anywhere that has room for one value alone.
    pub fn takes_orders_for_one_value(&self) -> bool {
        let is =
            |token: Option<&&Token>, sign| matches!(token, Some(Token::Text(text)) if text == sign);
        let tokens: Vec<_> = self.tokens.iter().filter(|token| !is(Some(token), " ")).collect();
        let before = |place: usize, steps| tokens.get(place.checked_sub(steps)?);
        let mut places = (0..tokens.len())
            .filter(|place| *tokens[*place] == Token::Placeholder(Placeholder::Orders));
        places.any(|place| {
            !is(before(place, 1), "(")
                || !is(tokens.get(place + 1), ")")
                || is(before(place, 2), "=")
        })
    }

    /// Whether it has `column IN ({orders})`.
    pub fn looks_among_orders(&self, column: &str) -> bool {
        self.normalized().windows(4).any(|words| {
            words[0].trim_matches(['`', '"']).eq_ignore_ascii_case(column)
                && words[3] == Placeholder::Orders.spelling()
        })
    }

    /// Whether a name stands anywhere outside string literals.
    pub(crate) fn mentions(&self, name: &str) -> bool {
        self.names().any(|own| own.eq_ignore_ascii_case(name))
    }

    /// Every token, without the quotes of a name.
    fn names(&self) -> impl Iterator<Item = &str> {
        self.tokens.iter().filter_map(|token| match token {
            Token::Word(text) | Token::Text(text) => Some(text.trim_matches(['`', '"'])),
            Token::Placeholder(_) => None,
        })
    }

    /// Two pieces of SQL that differ only in their spacing and comments have the same result.
    pub fn normalized(&self) -> Vec<&str> {
        let spelled = self.tokens.iter().map(|token| match token {
            Token::Word(text) | Token::Text(text) => text.as_str(),
            Token::Placeholder(placeholder) => placeholder.spelling(),
        });
        spelled.filter(|text| *text != " ").collect()
    }

    pub(crate) fn text(&self) -> String {
        self.fill(|placeholder| Sql::raw(placeholder.spelling())).render("", |_, _, _| ()).0
    }

    /// Its text for a message.
    pub fn on_one_line(&self) -> String {
        Vec::from_iter(self.text().split_whitespace()).join(" ")
    }

    pub(crate) fn fill(&self, value: impl Fn(Placeholder) -> Sql) -> Sql {
        let parts = self.tokens.iter().map(|token| match token {
            Token::Word(text) | Token::Text(text) => Sql::raw(text.clone()),
            Token::Placeholder(placeholder) => value(*placeholder),
        });
        Sql::join(parts, "")
    }

    /// A SELECT that reads what this statement reads, so that a user who may not write can still
    /// have it planned.
    pub(crate) fn as_select(&self) -> Option<Self> {
        let all = &*self.tokens;
        let text = |text: &str| [Token::Text(text.into())];
        let select = text("SELECT 1 FROM ");
        let tokens = if self.starts_with("UPDATE") {
            let (tables, rest) = split(split(all, "UPDATE")?.1, "SET")?;
            let (changes, condition) = rest.split_at(position(rest, "WHERE").unwrap_or(rest.len()));
            match split(changes, "FROM") {
                Some((_, joined)) => [&select, tables, &text(","), joined, condition].concat(),
                None => [&select, tables, condition].concat(),
            }
        } else if self.starts_with("DELETE") && !self.has_keyword("USING") {
            [&select, split(all, "FROM")?.1].concat()
        } else if self.has_keyword("CONFLICT") || self.has_keyword("DUPLICATE") {
            return None;
        } else {
            all.get(position(all, "SELECT").filter(|_| !self.starts_with("WITH"))?..)?.to_vec()
        };
        Some(self.part(&without_locking_clauses(tokens)))
    }
}

/// Takes out each `FOR UPDATE`, up to the end of its subquery.
fn without_locking_clauses(tokens: Vec<Token>) -> Vec<Token> {
    let is =
        |token: &Token, word: &str| matches!(token, Token::Text(t) if t.eq_ignore_ascii_case(word));
    let mut kept: Vec<Token> = Vec::new();
    let mut tokens = tokens.into_iter();
    while let Some(token) = tokens.next() {
        let last = kept.iter().rposition(|token| !is(token, " "));
        match last.filter(|last| is(&token, "UPDATE") && is(&kept[*last], "FOR")) {
            Some(clause) => {
                kept.truncate(clause);
                kept.extend(tokens.find(|token| is(token, ")")));
            }
            None => kept.push(token),
        }
    }
    kept
}

fn position(tokens: &[Token], keyword: &str) -> Option<usize> {
    tokens
        .iter()
        .position(|token| matches!(token, Token::Word(w) if w.eq_ignore_ascii_case(keyword)))
}

fn split<'a>(tokens: &'a [Token], keyword: &str) -> Option<(&'a [Token], &'a [Token])> {
    let at = position(tokens, keyword)?;
    Some((&tokens[..at], &tokens[at + 1..]))
}

/// A stray parameter would take the value meant for the next one.
fn is_parameter(first: char, syntax: Syntax) -> bool {
    match syntax {
        Syntax::MySql => first == '?',
        Syntax::Postgres => first == '$',
        Syntax::Sqlite => matches!(first, '?' | '$' | ':' | '@'),
    }
}

fn placeholder(rest: &str, allowed: &[Placeholder]) -> Result<Placeholder, String> {
    let found = allowed.iter().find(|placeholder| rest.starts_with(placeholder.spelling()));
    found.copied().ok_or_else(|| {
        let written = rest.split_inclusive('}').next().unwrap_or(rest);
        let known: Vec<_> = allowed.iter().map(|placeholder| placeholder.spelling()).collect();
        let known = if known.is_empty() { "no placeholder".into() } else { known.join(", ") };
        format!("{written} means nothing here; this key knows {known}")
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::Placeholder::{Now, Orders};
    use super::Syntax::{MySql, Postgres, Sqlite};
    use super::*;

    fn text(fragment: &Fragment) -> String {
        let sql = fragment.fill(|placeholder| Sql::raw(format!("<{placeholder:?}>")));
        sql.render("", |_, _, _| ()).0
    }

    fn parse(source: &str, syntax: Syntax) -> Result<Fragment, String> {
        Fragment::parse("key", source, syntax, &[Now, Orders])
    }

    #[test]
    fn braces_in_quotes_and_comments_are_text() {
        for (syntax, source, filled) in [
            (MySql, r"a = 'it\'s {now}', b = {now}", r"a = 'it\'s {now}', b = <Now>"),
            (MySql, "a = 1 # it's {x}\n, b = 1--1", "a = 1   , b = 1- -1"),
            (Postgres, r"a = '\', b = {now};", r"a = '\', b = <Now> "),
            (Postgres, "a = $x$'{now}$x$ AND j ? 'k'", "a = $x$'{now}$x$ AND j ? 'k'"),
            (Sqlite, "[{now}] = 1 -- {now}", "[{now}] = 1  "),
        ] {
            assert_eq!(text(&parse(source, syntax).unwrap()), filled);
        }
    }

    #[test]
    fn what_could_reach_outside_its_statement_is_refused() {
        for (source, cause) in [
            ("a = 1) OR (1 = 1", ") without"),
            ("a = 'x", "closing '"),
            ("a = 1; DROP TABLE t", "second statement"),
            ("a = ?", "nothing is bound"),
            ("a = {quantity}", "this key knows {now}, {orders}"),
            ("a = ‘x’", "curly quote"),
            ("-- nothing", "is empty"),
        ] {
            assert!(parse(source, MySql).unwrap_err().contains(cause), "{source}");
        }
    }

    #[test]
    fn a_write_has_a_select_that_reads_the_same_rows() {
        for (source, select) in [
            ("UPDATE c SET s = 0 WHERE o IN ({orders})", "SELECT 1 FROM c WHERE o IN (<Orders>)"),
            ("update c set s = o.s from o where o.id = 1", "SELECT 1 FROM c , o where o.id = 1"),
            (
                "DELETE FROM c WHERE o IN (SELECT 1 for update nowait)",
                "SELECT 1 FROM c WHERE o IN (SELECT 1 )",
            ),
            ("DELETE FROM c WHERE o = 1", "SELECT 1 FROM c WHERE o = 1"),
            ("INSERT INTO h (a) SELECT id FROM o", "SELECT id FROM o"),
        ] {
            let found = text(&parse(source, Postgres).unwrap().as_select().unwrap());
            assert_eq!(found.replace("  ", " "), select);
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_literal_is_kept_whole_whatever_it_holds(
            syntax in prop::sample::select(&[MySql, Postgres, Sqlite][..]),
            inside in r#"(\{now\}|\{orders\}|--|/\*|\*/|[a'"`\\;()?$#\[\n é])*"#,
        ) {
            let escaped = if syntax == MySql { inside.replace('\\', r"\\") } else { inside };
            let literal = format!("'{}'", escaped.replace('\'', "''"));
            let fragment = parse(&format!("a = {literal} AND b < {{now}}"), syntax).unwrap();
            prop_assert_eq!(text(&fragment), format!("a = {literal} AND b < <Now>"));
        }

        #[test]
        fn what_is_accepted_stays_inside_its_parentheses(
            syntax in prop::sample::select(&[MySql, Postgres, Sqlite][..]),
            source in r#"(\{now\}|--|/\*|\*/|[aE'"`\\;()$#\[\]\n é-]){1,10}"#,
        ) {
            if let Ok(fragment) = parse(&source, syntax) {
                let embedded = format!("({}) AND x IN ({{orders}})", text(&fragment));
                let again = parse(&embedded, syntax).unwrap();
                prop_assert!(again.uses(Orders) && again.has_keyword("AND"));
            }
        }
    }

    #[test]
    fn only_plain_conditions_are_taken_to_read_one_row() {
        let reads_one_row =
            |text| Fragment::parse("key", text, Syntax::MySql, &[]).unwrap().reads_one_row();
        assert!(reads_one_row("status IN (0, 1) AND NOT (COALESCE(paid, 0) = 1 OR note = 'f(x)')"));
        for text in [
            "is_paid(id)",
            "`is paid` (id)",
            "id NOT IN (SELECT id FROM paid)",
            "id IN (TABLE paid)",
            "o.paid",
        ] {
            assert!(!reads_one_row(text), "{text}");
        }
    }
}

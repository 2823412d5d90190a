//! Help for a name that was not found.

const MOST_LISTED: usize = 30;

/// The likely meaning of `wrong`, if there is one, and the names to choose from.
pub(crate) fn hint(wrong: &str, known: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let known: Vec<String> = known.into_iter().map(|name| name.as_ref().to_owned()).collect();
    let likeness = |name: &str| strsim::jaro_winkler(&wrong.to_lowercase(), &name.to_lowercase());
    let nearest = known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    let guess = nearest.filter(|name| likeness(name) > 0.8);
    let guess = guess.map(|name| format!("did you mean {name}? ")).unwrap_or_default();
    match known.len() {
        0 => "there is none to choose from".into(),
        1..=MOST_LISTED => format!("{guess}choose from {}", known.join(", ")),
        _ => format!("{guess}choose from {}, …", known[..MOST_LISTED].join(", ")),
    }
}

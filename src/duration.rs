//! Durations as people write them.

use std::time::Duration;

use chrono::TimeDelta;

pub(crate) const LONGEST: Duration = Duration::from_hours(24 * 3653);

pub(crate) fn parse(text: &str) -> Result<Duration, String> {
    between(Duration::from_millis(1), LONGEST)(text)
}

pub(crate) fn between(
    shortest: Duration,
    longest: Duration,
) -> impl Fn(&str) -> Result<Duration, String> {
    move |text| {
        let text = text.trim();
        if text.starts_with('-') || text.parse() == Ok(0.0) {
            return Err(format!(
                "{text:?} is not above zero; write a time such as \"2h\" or \"30m\""
            ));
        }
        if text.parse::<f64>().is_ok() {
            return Err(format!(
                "{text} has no unit; write \"{text}h\", \"{text}m\" or \"{text}s\""
            ));
        }
        if text.split(|c: char| !c.is_alphabetic()).any(|unit| unit == "M") {
            return Err(format!(
                "{text:?} could mean minutes or months; write \"min\", or count in days"
            ));
        }
        let duration = humantime::parse_duration(&text.to_lowercase()).map_err(|_| {
            format!("{text:?} is not a duration; write one such as \"2h\", \"90 min\", \"1h 30m\" or \"3d\"")
        })?;
        if duration < shortest {
            Err(format!("{text:?} is too short; write {} or more", show(shortest)))
        } else if duration > longest {
            Err(format!("{text:?} is too long; write {} or less", show(longest)))
        } else {
            Ok(duration)
        }
    }
}

/// Writes a duration's two largest units, in a form that [`parse`] reads.
pub(crate) fn show(duration: Duration) -> String {
    const UNITS: [(&str, u128); 5] =
        [("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)];
    let mut left = duration.as_millis();
    let mut parts = Vec::new();
    for (unit, size) in
        UNITS.into_iter().skip_while(|(_, size)| *size > duration.as_millis()).take(2)
    {
        if left >= size {
            parts.push(format!("{}{unit}", left / size));
        }
        left %= size;
    }
    if parts.is_empty() { "0s".into() } else { parts.join(" ") }
}

/// Writes a span of time, cut to whole seconds and without its sign.
pub(crate) fn rough(span: TimeDelta) -> String {
    show(Duration::from_secs(span.num_seconds().unsigned_abs()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_meanings_are_read() {
        for text in [
            "90m",
            "90 min",
            "90 minutes",
            "1h 30m",
            "1h30m",
            "1.5h",
            "1 Hour 30 Minutes",
            " 5400s ",
        ] {
            assert_eq!(parse(text).map(show), Ok("1h 30m".into()), "{text}");
        }
    }

    #[test]
    fn the_rest_is_explained() {
        for (text, cause) in [
            ("2", "write \"2h\""),
            ("0", "above zero"),
            ("0s", "too short"),
            ("-2h", "above zero"),
            ("30M", "minutes or months"),
            ("1h 30", "not a duration"),
            ("99999y", "too long"),
        ] {
            assert!(parse(text).unwrap_err().contains(cause), "{text}");
        }
    }
}

//! The mappings of known shops, which the binary embeds.

use crate::spelling;

pub(crate) const SAMPLE: &str = "sample";

macro_rules! presets {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("../../config/presets/", $name, ".toml")))),*]
    };
}

/// Each name, with its TOML.
pub(crate) const ALL: [(&str, &str); 6] =
    presets!("mmall", "foodie", "sell", "macrozheng-mall", "litemall", "sample");

pub(super) fn find(name: &str) -> Result<&'static str, String> {
    let found = ALL.iter().find(|(known, _)| known.eq_ignore_ascii_case(name.trim()));
    let unknown =
        || format!("{name:?} is no preset; {}", spelling::hint(name, ALL.map(|(name, _)| name)));
    found.map(|(_, text)| *text).ok_or_else(unknown)
}

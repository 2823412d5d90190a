//! The mappings of known shops, which the binary embeds.

use crate::spelling;

pub(crate) const SAMPLE: &str = "sample";

pub(crate) struct Preset {
    pub name: &'static str,
    toml: &'static str,
    /// What its tables' names begin with, where the shop lets people choose that.
    pub prefix: Option<&'static str>,
    /// Selects the limit that the shop's admin sets, for a preset that does not read it. Those
    /// presets were released with a fixed one, and their users' grants do not cover that table.
    limit_query: Option<&'static str>,
    /// Selects the zone that the shop's admin sets.
    zone_query: Option<&'static str>,
    /// What differs from one installation to the next, for `init` to ask.
    pub question: Option<&'static str>,
}

macro_rules! preset {
    ($name:literal $(, $field:ident: $value:expr)* $(,)?) => {
        Preset {
            $($field: Some($value),)*
            ..Preset::plain($name, include_str!(concat!("../../config/presets/", $name, ".toml")))
        }
    };
}

pub(crate) static ALL: [Preset; 13] = [
    preset!("mmall"),
    preset!("foodie"),
    preset!("sell"),
    preset!(
        "macrozheng-mall",
        limit_query: "SELECT normal_order_overtime * 60 FROM oms_order_setting WHERE id = 1",
    ),
    preset!(
        "litemall",
        limit_query: "SELECT key_value * 60 FROM litemall_system WHERE key_name = 'litemall_order_unpaid'",
    ),
    preset!("crmeb-java", prefix: "eb_"),
    preset!("ruoyi-mall"),
    preset!(
        "shopxo",
        prefix: "sxo_",
        zone_query: "SELECT value FROM sxo_config WHERE only_tag = 'common_timezone'",
    ),
    preset!(
        "gulimall",
        prefix: "gulimall_",
        question: "see that the database gulimall_wms is this shop's warehouse, and not that of another copy.",
    ),
    preset!(
        "oscar",
        question: "the preset closes an order that is 'Pending' and has no debited payment source, as 'Cancelled'. \
                   If OSCAR_ORDER_STATUS_PIPELINE has other names, or if the project records payments \
                   otherwise, set orders.unpaid, orders.close and orders.closed.",
    ),
    preset!(
        "opencart",
        prefix: "oc_",
        zone_query: "SELECT value FROM oc_setting WHERE store_id = 0 AND `key` = 'config_timezone'",
        question: "the preset closes Pending (1) orders that are paid by bank transfer. For other methods, set orders.unpaid.",
    ),
    preset!(
        "vendure",
        question: "the preset closes orders whose authorised payment has the method 'bank-transfer'. If the \
                   shop's pay-later method has another code, set orders.unpaid. Never name a card there. \
                   Set timezone to the TZ of Vendure's Node process, which may not be the database's.",
    ),
    preset!("sample"),
];

/// A preset, for tables with one prefix.
#[derive(Clone)]
pub(crate) struct Installation {
    pub preset: &'static Preset,
    /// `None` is the preset's own.
    pub prefix: Option<String>,
}

impl Preset {
    const fn plain(name: &'static str, toml: &'static str) -> Self {
        Self { name, toml, prefix: None, limit_query: None, zone_query: None, question: None }
    }
}

impl Installation {
    pub fn toml(&self) -> String {
        self.prefixed(self.preset.toml)
    }

    pub fn limit_query(&self) -> Option<String> {
        self.preset.limit_query.map(|query| self.prefixed(query))
    }

    pub fn zone_query(&self) -> Option<String> {
        self.preset.zone_query.map(|query| self.prefixed(query))
    }

    /// Replaces the preset's prefix wherever a name begins with it.
    pub fn prefixed(&self, text: &str) -> String {
        let (Some(own), Some(other)) = (self.preset.prefix, &self.prefix) else {
            return text.into();
        };
        let words = text.split_inclusive(|c: char| !is_in_name(c));
        words
            .map(|word| word.strip_prefix(own).map_or(word.into(), |rest| format!("{other}{rest}")))
            .collect()
    }
}

pub(super) fn find(name: &str) -> Result<&'static Preset, String> {
    let found = ALL.iter().find(|known| known.name.eq_ignore_ascii_case(name.trim()));
    let names = ALL.iter().map(|known| known.name);
    found.ok_or_else(|| format!("{name:?} is no preset; {}", spelling::hint(name, names)))
}

/// Reads `shop.prefix`, which becomes part of the preset's SQL.
pub(crate) fn prefix(preset: Option<&Preset>, text: &str) -> Result<String, String> {
    match (preset.and_then(|preset| preset.prefix), text.trim()) {
        (None, _) => {
            let known = Vec::from_iter(
                ALL.iter().filter(|known| known.prefix.is_some()).map(|known| known.name),
            );
            Err(format!(
                "is only for the presets {}; remove it, and name the tables in full",
                known.join(", ")
            ))
        }
        (_, text) if text.chars().all(is_in_name) => Ok(text.into()),
        (Some(own), text) => {
            Err(format!("{text:?} may have only letters, digits and _, as in {own:?}"))
        }
    }
}

fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

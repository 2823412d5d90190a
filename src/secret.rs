//! Keeps credentials out of everything that is shown.

use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use url::{Position, Url};

/// Parses a URL that may hold a password. The error never repeats it.
pub(crate) fn parse_url(text: &str) -> Result<Url, String> {
    let advice = "if the password has any of / ? # @, percent-encode it, or use password_file";
    let url = Url::parse(text.trim()).map_err(|e| format!("is not a URL ({e}); {advice}"))?;
    // An unescaped delimiter ends the authority early, and leaves the password in what follows.
    let has_stray_name = url.query_pairs().any(|(name, _)| name.contains('@'));
    if url.path().contains('@') || has_stray_name || url.fragment().is_some() {
        return Err(format!("has a stray @ or #; {advice}"));
    }
    let place = percent_decode_str(&url[Position::BeforeHost..Position::AfterPath]);
    refuse_stray_password(&place.decode_utf8_lossy())?;
    Ok(url)
}

/// A parameter that lacks its `?` or `&` becomes part of a name, and errors and reports show names.
pub(crate) fn refuse_stray_password(name: &str) -> Result<(), String> {
    if ["password=", "pwd="].iter().any(|stray| name.to_lowercase().contains(stray)) {
        return Err(
            "has a password outside its parameters; put ? before the first of those and & \
                    between them, or use password_file"
                .into(),
        );
    }
    Ok(())
}

/// The URL without its password and its query.
pub(crate) fn redact(url: &Url) -> String {
    let mut url = url.clone();
    if url.password().is_some() {
        let _ = url.set_password(Some("***"));
    }
    url[..Position::AfterPath].to_owned()
}

/// Like [`redact`], but it also hides a user without a password, which is likely to be the secret.
pub(crate) fn redact_lone_user(url: &Url) -> String {
    let mut url = url.clone();
    if url.password().is_none() && !url.username().is_empty() {
        let _ = url.set_username("***");
    }
    redact(&url)
}

pub(crate) fn encode_credential(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}

//! rustls needs a provider to be chosen before its first use.

/// Leaves in place one that the host program chose.
#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but sqlx is built on it too")]
pub(crate) fn install_provider() {
    let _ = rustls::crypto::ring::default_provider().install_default();
}

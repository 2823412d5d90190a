//! Where a process takes its config from. That is settled once, so a reload cannot lose the file.

use std::path::{Path, PathBuf};

use super::environment::Variables;
use super::secrets::CONFIG_DIRECTORY;

/// The environment overrides the file, or stands in for it.
pub(crate) struct Source {
    pub(super) file: Option<PathBuf>,
}

impl Source {
    /// A file that was named must exist. The usual one may be missing if the environment will do.
    pub fn choose(flag: Option<PathBuf>) -> Self {
        let variable = std::env::var_os("LAPSED_CONFIG").filter(|name| !name.is_empty());
        let usual = Path::new(CONFIG_DIRECTORY).join("lapsed.toml");
        // A variable that cannot be read is reported by the load, and must not be blamed on the file.
        let needs_none = || {
            usual.try_exists().is_ok_and(|exists| !exists)
                && Variables::read().map_or(true, |variables| variables.name_a_database())
        };
        Self {
            file: flag
                .or(variable.map(Into::into))
                .or_else(|| (!needs_none()).then(|| usual.clone())),
        }
    }

    /// Relative names of files start here.
    pub(super) fn directory(&self) -> &Path {
        self.file.as_deref().and_then(Path::parent).unwrap_or(CONFIG_DIRECTORY.as_ref())
    }
}

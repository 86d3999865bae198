//! The way by which a loader's rows leave their files.

use std::fmt;

/// Whether a loader takes its rows straight from the files' pages, and why. See [`direct`](crate::LoaderBuilder::direct).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Route {
    direct: bool,
    reason: String,
}

impl Route {
    pub(crate) fn direct(reason: impl Into<String>) -> Self {
        Self { direct: true, reason: reason.into() }
    }

    pub(crate) fn copied(reason: impl Into<String>) -> Self {
        Self { direct: false, reason: reason.into() }
    }

    pub(crate) fn and(self, note: &str) -> Self {
        Self { reason: format!("{}; {note}", self.reason), ..self }
    }

    /// Whether any column is taken with no copy by the host.
    pub fn is_direct(&self) -> bool {
        self.direct
    }

    /// Why, in a few words.
    pub fn reason(&self) -> &str {
        &self.reason
    }
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", if self.direct { "direct" } else { "copied" }, self.reason)
    }
}

//! The crate's one error type.

mod reason;

use std::any::Any;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

pub(crate) use reason::Reason;
pub use reason::{ColumnKind, FormatKind};

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Any error of a [`RowSource`](crate::RowSource).
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// What went wrong. Paths and names are printed quoted and escaped, so a file cannot write to the terminal.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The operating system refused to open, read or write a file.
    #[error("{path:?}: {cause}")]
    #[non_exhaustive]
    Io {
        /// The file.
        path: PathBuf,
        /// The system's error.
        cause: io::Error,
    },
    /// A file is damaged, past a limit, or of a kind that is not read.
    #[error("{path:?}: {reason}")]
    #[non_exhaustive]
    Format {
        /// The file.
        path: PathBuf,
        /// What sort of fault it is.
        kind: FormatKind,
        /// The fault, with its numbers and the remedy.
        reason: String,
    },
    /// Stored rows do not match their checksum.
    #[error(
        "{path:?}: column {column:?} is damaged in rows {} to {}, which fail their checksum; copy or pack it again",
        rows.start,
        rows.end - 1
    )]
    #[non_exhaustive]
    Damaged {
        /// The file that holds the rows.
        path: PathBuf,
        /// The column's name in that file.
        column: String,
        /// The rows that share the checksum, counted from the first that was packed with them.
        rows: Range<u64>,
    },
    /// A file was cut, rewritten or replaced after it was opened.
    #[error("{path:?} changed after it was opened ({change}); open the data again")]
    #[non_exhaustive]
    Changed {
        /// The file.
        path: PathBuf,
        /// What differs.
        change: String,
    },
    /// A column is missing, or cannot be used as asked.
    #[error("column {name:?}: {reason}")]
    #[non_exhaustive]
    Column {
        /// The column.
        name: String,
        /// What sort of fault it is.
        kind: ColumnKind,
        /// The fault, with its numbers and the remedy.
        reason: String,
    },
    /// A [`RowSource`](crate::RowSource) failed or panicked.
    #[error("column {column:?}: reading rows {} failed: {source}", listing(rows.iter().map(|run| format!("{run:?}"))))]
    #[non_exhaustive]
    RowSource {
        /// The name that the source gave its column.
        column: String,
        /// The runs that it was asked for, in its own numbering.
        rows: Vec<Range<u64>>,
        /// Its own error, which `downcast` gives back.
        source: BoxError,
    },
    /// The data as a whole cannot be fed: it has no columns, say, or too few rows for a bunch.
    #[error("{0}")]
    Data(String),
    /// An argument is out of range, or a call came at the wrong time.
    #[error("{0}")]
    Usage(String),
    /// The memory budget cannot hold the smallest cache.
    #[error(
        "a cache of {given_bytes} bytes is too small: these columns and this bunch size need at least {minimum_bytes} bytes"
    )]
    #[non_exhaustive]
    Budget {
        /// The budget.
        given_bytes: u64,
        /// The smallest budget that works.
        minimum_bytes: u64,
    },
    /// A resume state belongs to other data or other settings.
    #[error("cannot resume from this state: {0}")]
    State(String),
    /// An allocation failed.
    #[error(
        "out of memory on {device}: {purpose} needs {bytes} bytes, with {free_bytes} of {total_bytes} free; {remedy}"
    )]
    #[non_exhaustive]
    OutOfMemory {
        /// Where the memory was wanted.
        device: String,
        /// What it was wanted for.
        purpose: String,
        /// The size asked for.
        bytes: u64,
        /// The memory that was free.
        free_bytes: u64,
        /// All the memory there.
        total_bytes: u64,
        /// What to do about it.
        remedy: String,
    },
    /// The device is missing, or its driver reported a failure.
    #[error("{0}")]
    Device(String),
    /// A background thread panicked or could not start.
    #[error("a loader thread failed: {0}")]
    Worker(String),
    /// The caller's [watcher](crate::watch()) or progress callback asked a long call to stop.
    #[error("stopped by the caller")]
    Stopped,
}

impl Error {
    pub(crate) fn io(path: impl AsRef<Path>, cause: io::Error) -> Self {
        match cause.get_ref().and_then(|inner| inner.downcast_ref()) {
            Some(Self::Stopped) => Self::Stopped,
            _ => Self::Io { path: path.as_ref().to_owned(), cause },
        }
    }

    pub(crate) fn format(path: impl AsRef<Path>, reason: impl Into<Reason>) -> Self {
        let Reason { kind, text } = reason.into();
        Self::Format { path: path.as_ref().to_owned(), kind, reason: text }
    }

    pub(crate) fn column(name: impl Into<String>, reason: impl Into<Reason<ColumnKind>>) -> Self {
        let Reason { kind, text } = reason.into();
        Self::Column { name: name.into(), kind, reason: text }
    }

    pub(crate) fn usage(reason: impl Into<String>) -> Self {
        Self::Usage(reason.into())
    }

    /// Where memory ran out, says how to need less. Any other error stays as it is.
    pub(crate) fn advising(mut self, advice: &str) -> Self {
        if let Self::OutOfMemory { remedy, .. } = &mut self {
            *remedy = if remedy.ends_with(RAISE_LIMIT) { format!("{advice}, or {RAISE_LIMIT}") } else { advice.into() };
        }
        self
    }
}

pub(crate) const RAISE_LIMIT: &str = "raise this process's limit (`ulimit -v` or `ulimit -d`)";

/// The failure of code that does not know the file or the column that it works on.
#[derive(Debug)]
pub(crate) enum Failure {
    /// What is wrong with its input.
    Reason(Reason),
    /// Its input is not at fault, as when memory runs out.
    Other(Error),
}

impl Failure {
    /// `blame` makes an error of a reason.
    pub(crate) fn or(self, blame: impl FnOnce(Reason) -> Error) -> Error {
        match self {
            Self::Reason(reason) => blame(reason),
            Self::Other(error) => error,
        }
    }
}

impl From<String> for Failure {
    fn from(reason: String) -> Self {
        Self::Reason(reason.into())
    }
}

impl From<Reason> for Failure {
    fn from(reason: Reason) -> Self {
        Self::Reason(reason)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl From<Failure> for String {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Reason(reason) => reason.text,
            Failure::Other(error) => error.to_string(),
        }
    }
}

/// The message of a panic that was caught.
pub(crate) fn panic_text(payload: &(dyn Any + Send)) -> &str {
    let text = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
    text.unwrap_or("with no message")
}

/// Text from a file, quoted, escaped and short enough for a message.
pub(crate) fn quoted(text: &str) -> String {
    match text.char_indices().nth(120) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// A list for a message, cut short when it is long.
pub(crate) fn listing(mut items: impl Iterator<Item = String>) -> String {
    let shown = items.by_ref().take(20).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 if shown.is_empty() => "none".into(),
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

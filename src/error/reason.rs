//! The kinds of fault that a caller can tell apart, and a fault's text together with its kind.

use std::fmt;

/// What sort of fault an [`Error::Format`](crate::Error::Format) is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FormatKind {
    /// The file ends too soon, as after a download that did not finish.
    CutOff,
    /// The file breaks the rules of its format.
    Damaged,
    /// The file may be sound, but something in it is past a limit.
    Limit,
    /// The file is not in a format that is read, or uses a version or a part of one that is not.
    Unsupported,
    /// Reading the file takes a cargo feature that this build lacks.
    MissingFeature,
    /// A cell or a row of a table is null, malformed or unlike the others.
    BadCell,
    /// A part of the data is not there, such as a shard of a set or any data file in a folder.
    Missing,
    /// Any other fault, such as a file that can be read in two ways. A later release may give it a kind of its own.
    #[default]
    Other,
}

/// What sort of fault an [`Error::Column`](crate::Error::Column) is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ColumnKind {
    /// No column has the name.
    Missing,
    /// Two columns would have the name.
    Duplicate,
    /// Its shards differ in dtype or row shape.
    ShardsDisagree,
    /// It holds a value that cannot be used as asked, such as a label that has no class.
    BadValue,
    /// It is past a limit on its size.
    Limit,
    /// It holds an integer that does not fit the type that it is cast to.
    Overflow,
    /// Any other fault, such as a dtype or a shape that does not suit the call. A later release may give it a kind of
    /// its own.
    #[default]
    Other,
}

/// What is wrong, before the file or the column is known. Plain text converts to one of the kind `Other`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Reason<K = FormatKind> {
    pub kind: K,
    pub text: String,
}

impl FormatKind {
    pub(crate) fn because(self, text: impl Into<String>) -> Reason {
        Reason { kind: self, text: text.into() }
    }
}

impl ColumnKind {
    pub(crate) fn because(self, text: impl Into<String>) -> Reason<Self> {
        Reason { kind: self, text: text.into() }
    }
}

impl Reason {
    /// The same fault, said to lie in `place`, as in "tensor 3".
    pub fn within(self, place: impl fmt::Display) -> Self {
        self.kind.because(format!("{place}: {}", self.text))
    }

    /// The same fault, in an array that lies in no file.
    pub fn of_column(self) -> Reason<ColumnKind> {
        match self.kind {
            FormatKind::Limit => ColumnKind::Limit,
            FormatKind::Damaged => ColumnKind::BadValue,
            _ => ColumnKind::Other,
        }
        .because(self.text)
    }
}

impl<K: Default> From<String> for Reason<K> {
    fn from(text: String) -> Self {
        Self { kind: K::default(), text }
    }
}

impl<K: Default> From<&str> for Reason<K> {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

//! The dict at the head of a `.npy` file, in as much of Python's syntax as writers use.

use crate::dtype::DType;
use crate::error::{FormatKind, Reason, quoted};

/// Why a header gives no array.
#[derive(Debug)]
pub(in crate::format) enum Fault {
    /// The header goes on at least to this byte.
    Short(usize),
    /// The array is sound, but holds text, objects or the like.
    NotNumbers(String),
    Refused(Reason),
}

impl From<String> for Fault {
    fn from(reason: String) -> Self {
        FormatKind::Damaged.because(reason).into()
    }
}

impl From<Reason> for Fault {
    fn from(reason: Reason) -> Self {
        Self::Refused(reason)
    }
}

#[derive(Debug)]
pub(super) struct Header {
    pub(super) dtype: DType,
    pub(super) big_endian: bool,
    pub(super) fortran_order: bool,
    pub(super) shape: Vec<u64>,
}

impl Header {
    pub(super) fn parse(text: &[u8]) -> Result<Self, Fault> {
        let text = String::from_utf8_lossy(text);
        let mut parser = Parser { rest: &text };
        let (mut descr, mut fortran_order, mut shape) = (None, None, None);
        parser.expect("{")?;
        parser.items("}", |parser| {
            let key = parser.string()?;
            parser.expect(":")?;
            match key {
                "descr" if parser.take("[") => {
                    let reason = "it holds a structured array; save each field as an array of its own";
                    return Err(Fault::NotNumbers(reason.into()));
                }
                "descr" => descr = Some(parser.string()?),
                "fortran_order" => fortran_order = Some(parser.boolean()?),
                "shape" => shape = Some(parser.shape()?),
                _ => return Err(format!("its .npy header has the unknown key {}", quoted(key)).into()),
            }
            Ok(())
        })?;
        // More than padding here means that the header's length is wrong, and the data would be read shifted.
        parser.rest = parser.rest.trim_start_matches(|c: char| c.is_ascii_whitespace() || c == '\0');
        if !parser.rest.is_empty() {
            return Err(parser.expected("padding").into());
        }
        let missing = |key: &str| format!("its .npy header lacks the key {key:?}");
        let descr = descr.ok_or_else(|| missing("descr"))?;
        Ok(Self {
            dtype: dtype(descr).map_err(Fault::NotNumbers)?,
            big_endian: descr.starts_with('>'),
            fortran_order: fortran_order.ok_or_else(|| missing("fortran_order"))?,
            shape: shape.ok_or_else(|| missing("shape"))?,
        })
    }
}

/// The type that NumPy calls `descr`, or else what that is.
pub(in crate::format) fn dtype(descr: &str) -> Result<DType, String> {
    let code = descr.strip_prefix(['<', '>', '|', '=']).unwrap_or(descr);
    let unread = |what: &str, remedy: &str| Err(format!("it holds {what} (dtype {}); {remedy}", quoted(descr)));
    Ok(match code {
        "b1" | "?" | "bool" => DType::Bool,
        "u1" | "B" | "uint8" => DType::U8,
        "i1" | "b" | "int8" => DType::I8,
        "u2" | "H" | "uint16" => DType::U16,
        "i2" | "h" | "int16" => DType::I16,
        "u4" | "I" | "uint32" => DType::U32,
        "i4" | "i" | "int32" => DType::I32,
        "u8" | "Q" | "uint64" => DType::U64,
        "i8" | "q" | "int64" => DType::I64,
        "f2" | "e" | "float16" => DType::F16,
        "f4" | "f" | "float32" => DType::F32,
        "f8" | "d" | "float64" => DType::F64,
        "bfloat16" => DType::BF16,
        _ => {
            return match code.chars().next() {
                Some('O') => unread("pickled Python objects", "save an array of numbers with rows of one length"),
                Some('U' | 'S') => unread("text", "save integer codes in its place"),
                Some('c') => unread("complex numbers", "save a view of them as pairs of floats"),
                Some('M' | 'm') => unread("dates or durations", "save them as int64"),
                Some('V') => unread("untyped bytes, which is how NumPy saves bfloat16", "save it as float32"),
                _ => unread("elements of an unknown type", "save it as float32 or another plain type"),
            };
        }
    })
}

struct Parser<'a> {
    rest: &'a str,
}

impl<'a> Parser<'a> {
    /// Skips blanks, then `token` if it is next.
    fn take(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_ascii_start();
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> Result<(), String> {
        if self.take(token) { Ok(()) } else { Err(self.expected(&format!("{token:?}"))) }
    }

    fn expected(&self, what: &str) -> String {
        format!("its .npy header cannot be read: expected {what} at {}", quoted(self.rest.trim_end()))
    }

    /// Items with commas between and perhaps after them, up to `close`.
    fn items<E: From<String>>(
        &mut self,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Result<(), E>,
    ) -> Result<(), E> {
        while !self.take(close) {
            item(self)?;
            if !self.take(",") {
                return Ok(self.expect(close)?);
            }
        }
        Ok(())
    }

    fn string(&mut self) -> Result<&'a str, String> {
        // Python 2 marks Unicode strings.
        self.take("u");
        let quote = ["'", "\""].into_iter().find(|quote| self.take(quote));
        let (string, rest) =
            quote.and_then(|quote| self.rest.split_once(quote)).ok_or_else(|| self.expected("a quoted string"))?;
        self.rest = rest;
        Ok(string)
    }

    fn boolean(&mut self) -> Result<bool, String> {
        let word = ["True", "true", "False", "false"].into_iter().find(|word| self.take(word));
        word.map(|word| word.eq_ignore_ascii_case("true")).ok_or_else(|| self.expected("True or False"))
    }

    fn shape(&mut self) -> Result<Vec<u64>, String> {
        let close = if self.take("[") { "]" } else { self.expect("(").map(|()| ")")? };
        let mut axes = Vec::new();
        self.items::<String>(close, |parser| {
            let digits = parser.rest.bytes().take_while(u8::is_ascii_digit).count();
            axes.push(parser.rest[..digits].parse().map_err(|_| parser.expected("the length of an axis"))?);
            parser.rest = &parser.rest[digits..];
            // Python 2 marks long integers.
            parser.take("L");
            Ok(())
        })?;
        Ok(axes)
    }
}

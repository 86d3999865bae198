//! An Arrow schema, reduced to what finds each column's buffers.

use polars_arrow_format::ipc::{FieldRef, IntRef, Precision, TypeRef, UnionMode};

use super::fault::{Fault, Parsed};
use crate::dtype::DType;
use crate::format::table::{Heading, MAX_NESTING};

/// More than a schema of the most columns needs. A flatbuffer can describe a huge tree in few bytes.
const MAX_NODES: usize = 1 << 20;

/// How many of a batch's nodes, buffers and view columns come before some column.
#[derive(Clone, Copy, Default)]
pub(super) struct Place {
    pub(super) node: usize,
    pub(super) buffer: usize,
    pub(super) views: usize,
}

pub(super) struct Node {
    pub(super) kind: Kind,
    pub(super) place: Place,
}

pub(super) enum Kind {
    Number(DType),
    Decimal {
        bytes: usize,
        scale: i32,
    },
    Text {
        offsets: DType,
    },
    TextView,
    List {
        offsets: DType,
        item: Box<Node>,
    },
    FixedList {
        length: usize,
        item: Box<Node>,
    },
    Dictionary {
        id: i64,
        index: DType,
        values: Box<Node>,
    },
    /// What it holds, for the warning.
    Other(&'static str),
}

impl Node {
    /// Reads the field that starts at `next`, and moves that past it.
    pub(super) fn parse(field: FieldRef, next: &mut Place, depth: usize) -> Parsed<Self> {
        let Some(dictionary) = field.dictionary()? else { return Self::parse_values(field, next, depth) };
        let place = *next;
        // The values lie in a batch of their own.
        let start = Place::default();
        let values = match field.children()? {
            Some(children) if !children.is_empty() => Self { kind: Kind::Other("records"), place: start },
            _ => Self::parse_values(field, &mut { start }, depth)?,
        };
        *next = Place { node: place.node + 1, buffer: place.buffer + 2, ..place };
        let index = dictionary.index_type()?.map_or(Ok(DType::I32), integer)?;
        Ok(Self { kind: Kind::Dictionary { id: dictionary.id()?, index, values: Box::new(values) }, place })
    }

    fn parse_values(field: FieldRef, next: &mut Place, depth: usize) -> Parsed<Self> {
        let (place, of_type) = (*next, field.type_()?.ok_or("a column has no type")?);
        next.node += 1;
        next.views += usize::from(matches!(of_type, TypeRef::Utf8View(_) | TypeRef::BinaryView(_)));
        next.buffer += match of_type {
            TypeRef::Null(_) | TypeRef::RunEndEncoded(_) => 0,
            TypeRef::Struct(_) | TypeRef::FixedSizeList(_) => 1,
            TypeRef::Union(union) => 1 + usize::from(union.mode()? == UnionMode::Dense),
            TypeRef::Utf8(_) | TypeRef::LargeUtf8(_) | TypeRef::Binary(_) | TypeRef::LargeBinary(_) => 3,
            TypeRef::ListView(_) | TypeRef::LargeListView(_) => 3,
            _ => 2,
        };
        let mut last = None;
        for child in field.children()?.into_iter().flatten() {
            if depth == MAX_NESTING || next.node > MAX_NODES {
                return Err(Fault::Limit(format!(
                    "its schema is past the limit of {MAX_NESTING} levels or {MAX_NODES} fields"
                )));
            }
            last = Some(Box::new(Self::parse(child?, next, depth + 1)?));
        }
        let item = || last.ok_or("a list has no type of item");
        let kind = match of_type {
            TypeRef::Bool(_) => Kind::Number(DType::Bool),
            TypeRef::Int(int) => Kind::Number(integer(int)?),
            TypeRef::FloatingPoint(float) => Kind::Number(match float.precision()? {
                Precision::Half => DType::F16,
                Precision::Single => DType::F32,
                Precision::Double => DType::F64,
            }),
            TypeRef::Decimal(decimal) => match decimal.bit_width()? {
                bits @ (32 | 64 | 128) => Kind::Decimal { bytes: bits as usize / 8, scale: decimal.scale()? },
                _ => Kind::Other("decimals of over 38 digits"),
            },
            TypeRef::Utf8(_) => Kind::Text { offsets: DType::I32 },
            TypeRef::LargeUtf8(_) => Kind::Text { offsets: DType::I64 },
            TypeRef::Utf8View(_) => Kind::TextView,
            TypeRef::List(_) => Kind::List { offsets: DType::I32, item: item()? },
            TypeRef::LargeList(_) => Kind::List { offsets: DType::I64, item: item()? },
            TypeRef::FixedSizeList(list) => match usize::try_from(list.list_size()?) {
                Ok(length @ 1..) => Kind::FixedList { length, item: item()? },
                _ => Kind::Other("empty lists"),
            },
            TypeRef::Null(_) => Kind::Other("only nulls"),
            TypeRef::Date(_)
            | TypeRef::Time(_)
            | TypeRef::Timestamp(_)
            | TypeRef::Interval(_)
            | TypeRef::Duration(_) => Kind::Other("dates or times"),
            TypeRef::Binary(_) | TypeRef::LargeBinary(_) | TypeRef::FixedSizeBinary(_) | TypeRef::BinaryView(_) => {
                Kind::Other("bytes")
            }
            TypeRef::Struct(_) | TypeRef::Map(_) | TypeRef::Union(_) => Kind::Other("records"),
            TypeRef::RunEndEncoded(_) => Kind::Other("run-end encoded values"),
            TypeRef::ListView(_) | TypeRef::LargeListView(_) => Kind::Other("list views"),
        };
        Ok(Self { kind, place })
    }

    /// The heading for its values, or else what they are.
    pub(super) fn heading(&self, name: &str) -> Result<Heading, &'static str> {
        match &self.kind {
            Kind::Number(dtype) => Ok(Heading::numbers(name, *dtype)),
            Kind::Decimal { scale, .. } => Ok(Heading::decimals(name, *scale)),
            Kind::Text { .. } | Kind::TextView => Ok(Heading::text(name)),
            Kind::List { item, .. } | Kind::FixedList { item, .. } => {
                item.heading(name).and_then(|heading| if heading.text { Err("lists of text") } else { Ok(heading) })
            }
            Kind::Dictionary { values, .. } => values.heading(name),
            Kind::Other(holds) => Err(holds),
        }
    }

    /// The shape of its rows, where the schema alone fixes it.
    pub(super) fn fixed_shape(&self) -> Option<Vec<u64>> {
        match &self.kind {
            Kind::List { .. } => None,
            Kind::FixedList { length, item } => Some([vec![*length as u64], item.fixed_shape()?].concat()),
            _ => Some(Vec::new()),
        }
    }
}

fn integer(int: IntRef) -> Parsed<DType> {
    let (unsigned, signed) = match int.bit_width()? {
        8 => (DType::U8, DType::I8),
        16 => (DType::U16, DType::I16),
        32 => (DType::U32, DType::I32),
        64 => (DType::U64, DType::I64),
        _ => return Err("an integer has an impossible width".into()),
    };
    Ok(if int.is_signed()? { signed } else { unsigned })
}

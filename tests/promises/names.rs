//! The words that stand for values in flags, settings files and states.

use std::fmt::{Debug, Display};
use std::str::FromStr;

use bunchline::{Compression, DType, Device, Tail};

#[track_caller]
fn assert_named<T: Debug + Display + FromStr + PartialEq>(values: &[T], names: &str) {
    assert_eq!(values.iter().map(T::to_string).collect::<Vec<_>>().join(" "), names);
    for (value, name) in values.iter().zip(names.split(' ')) {
        assert_eq!(name.parse().ok().as_ref(), Some(value));
    }
}

#[test]
fn values_are_printed_and_parsed_as_they_were() {
    use DType::*;
    let dtypes = [Bool, U8, I8, U16, I16, U32, I32, U64, I64, F16, BF16, F32, F64];
    assert_named(&dtypes, "bool u8 i8 u16 i16 u32 i32 u64 i64 f16 bf16 f32 f64");
    assert_named(&[Device::Auto, Device::Cpu, Device::Cuda(3)], "auto cpu cuda:3");
    assert_eq!("cuda".parse().ok(), Some(Device::Cuda(0)));
    assert_named(&[Compression::None, Compression::Lz4, Compression::Zstd], "none lz4 zstd");
    for (tail, name) in [(Tail::Drop, "drop"), (Tail::Short, "short"), (Tail::Pad, "pad")] {
        assert_eq!(tail.to_string(), name);
        assert_eq!(serde_json::to_value(tail).unwrap(), name);
        assert_eq!(serde_json::from_value::<Tail>(name.into()).unwrap(), tail);
    }
}

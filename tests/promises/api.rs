//! Every public item of release 1. This file stops compiling when one of them goes or changes.
//!
//! It is frozen: when it fails, mend the crate. Nothing here runs.
#![allow(dead_code, reason = "compiling is the check")]
#![allow(unsafe_code, reason = "the API has unsafe functions")]

use std::ffi::{OsStr, OsString, c_void};
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::io;
use std::iter::FusedIterator;
use std::ops::{ControlFlow, Index, Range, RangeBounds};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use bunchline::{
    Bunch, BurnpackWriter, Cache, CacheBuilder, CacheState, Col, Column, Compression, DType, Damage, Dataset, Device,
    Element, Epoch, Error, Field, Input, Loader, LoaderBuilder, OpenOptions, PackWriter, Packed, Packer, Result, Reuse,
    Rows, Selection, State, Stats, Stream, Tail, Tensor, Tile, Values, Verified, bench, bf16, col, f16,
};
use serde::{Deserialize, Serialize};

trait Shared: Send + Sync + Unpin {}
impl<T: Send + Sync + Unpin> Shared for T {}

trait Plain: Shared + UnwindSafe + RefUnwindSafe {}
impl<T: Shared + UnwindSafe + RefUnwindSafe> Plain for T {}

macro_rules! implements {
    ($type:ty: $($bounds:tt)+) => {
        const _: fn() = {
            fn check<T: $($bounds)+>() {}
            check::<$type>
        };
    };
}

// In the next three, a value goes through a tuple so that no coercion can hide a change of its type.

macro_rules! fields {
    ($type:ty: $($field:ident: $its_type:ty),+) => {
        $(const _: fn($type) -> ($its_type,) = |it| {
            let value = (it.$field,);
            std::convert::identity(value)
        };)+
    };
}

macro_rules! variant {
    ($type:ident::$variant:ident: $($field:ident: $its_type:ty),+) => {
        $(const _: fn($type) -> Option<($its_type,)> = |it| {
            let $type::$variant { $field, .. } = it else { return None };
            let value = ($field,);
            Some(value)
        };)+
    };
}

/// A caller for each method, as generic as the method was, so that a narrower bound fails too.
macro_rules! methods {
    ($type:ty: $(fn $name:ident $(<$life:lifetime>)? $(<$T:ident: Element>)? ($($arg:ident: $its_type:ty),*) -> $out:ty;)+) => {
        const _: () = {
            $(fn $name<$($life)? $($T: Element)?>($($arg: $its_type),*) -> ($out,) {
                let value = (<$type>::$name $(::<$T>)? ($($arg),*),);
                std::convert::identity(value)
            })+
        };
    };
}

macro_rules! units {
    ($type:ty: $($variant:ident),+) => {
        $(const _: $type = <$type>::$variant;)+
    };
}

implements! { bench::Bottleneck: Plain + Clone + Copy + Debug + PartialEq + Eq + Serialize }
units! { bench::Bottleneck: HostRead, Link, Gather }

implements! { bench::DeviceReport: Plain + Clone + Debug + Serialize }
fields! { bench::DeviceReport: device: String, name: Option<String>, pci: Option<bench::Pci>, h2d_gb_per_s: Option<f64>,
transfers: Vec<bench::Transfer>, threads: Vec<bench::Threads>, threads_to_fill_link: Option<usize>,
copy_gb_per_s: f64, gathers: Vec<bench::Gather>, streaming: Vec<bench::Streaming>, bottleneck: bench::Bottleneck }

implements! { bench::Gather: Plain + Clone + Debug + Serialize }
fields! { bench::Gather: workload: String, rows_per_s: f64, gb_per_s: f64, ceiling_gb_per_s: f64 }

implements! { bench::Pci: Plain + Clone + Debug + Serialize }
fields! { bench::Pci: address: String, numa_node: Option<u32>, current_link_gt_per_s: Option<f64>,
current_link_lanes: Option<u32>, max_link_gt_per_s: Option<f64>, max_link_lanes: Option<u32> }

implements! { bench::Report: Plain + Clone + Debug + Serialize }
fields! { bench::Report: sample_bytes: u64, devices: Vec<bench::DeviceReport>, together: Option<bench::Together>,
notes: Vec<String> }

implements! { bench::Streaming: Plain + Clone + Debug + Serialize }
fields! { bench::Streaming: workload: String, rows_per_s: f64, gb_per_s: f64, ceiling_gb_per_s: f64 }

implements! { bench::Threads: Plain + Clone + Debug + Serialize }
fields! { bench::Threads: threads: usize, read_gb_per_s: f64, upload_gb_per_s: f64 }

implements! { bench::Together: Plain + Clone + Debug + Serialize }
fields! { bench::Together: pinned_gb_per_s: Vec<f64>, ring_gb_per_s: Vec<f64> }

implements! { bench::Transfer: Plain + Clone + Debug + Serialize }
fields! { bench::Transfer: bytes: usize, pageable_gb_per_s: f64, pinned_gb_per_s: f64, ring_gb_per_s: f64 }

implements! { bench::Bench: Plain + Clone + Debug + Default }
fields! { bench::Bench: device: Option<Device>, bytes: Option<u64>, folder: PathBuf, duration: Duration }
methods! { bench::Bench:
    fn run(it: &bench::Bench, progress: &(dyn Fn(&str) + Sync)) -> Result<bench::Report>;
}

implements! { Cache: Shared + Debug }
methods! { Cache:
    fn builder(capacity: usize, bunch_size: usize) -> CacheBuilder;
    fn push(it: &mut Cache, columns: &[Rows<'_>]) -> Result<()>;
    fn synchronize(it: &Cache) -> Result<()>;
    fn take(it: &mut Cache) -> Result<Option<Bunch>>;
    fn finish(it: &mut Cache) -> Result<()>;
    fn shuffle(it: &mut Cache, on: bool) -> Result<()>;
    fn state(it: &Cache) -> CacheState;
    fn is_full(it: &Cache) -> bool;
    fn is_empty(it: &Cache) -> bool;
    fn discarded(it: &Cache) -> u64;
    fn device(it: &Cache) -> Device;
    fn warnings(it: &Cache) -> &[String];
}

implements! { CacheBuilder: Plain + Clone + Debug }
methods! { CacheBuilder:
    fn column(it: CacheBuilder, column: impl Into<Col>, dtype: DType, row_shape: &[usize]) -> CacheBuilder;
    fn device(it: CacheBuilder, device: Device) -> CacheBuilder;
    fn shuffle(it: CacheBuilder, shuffle: bool) -> CacheBuilder;
    fn seed(it: CacheBuilder, seed: u64) -> CacheBuilder;
    fn keep(it: CacheBuilder, keep: f64) -> CacheBuilder;
    fn tail(it: CacheBuilder, tail: Tail) -> CacheBuilder;
    fn reuse(it: CacheBuilder, reuse: Reuse) -> CacheBuilder;
    fn slab_bunches(it: CacheBuilder, slab_bunches: usize) -> CacheBuilder;
    fn build(it: CacheBuilder) -> Result<Cache>;
}

implements! { CacheState: Plain + Clone + Copy + Debug + PartialEq + Eq }
units! { CacheState: Empty, Intake, Full, Draining }

implements! { Rows<'static>: Plain + Clone + Copy + Debug }

implements! { Column: Shared + Clone + Debug }
methods! { Column:
    fn name(it: &Column) -> &str;
    fn dtype(it: &Column) -> DType;
    fn shape(it: &Column) -> &[u64];
    fn is_sparse(it: &Column) -> bool;
    fn classes(it: &Column) -> Option<&[String]>;
    fn read<T: Element>(it: &Column) -> Result<Vec<T>>;
    fn read_bytes(it: &Column) -> Result<Vec<u8>>;
}

implements! { Dataset: Shared + Clone + Debug }
methods! { Dataset:
    fn flatten(it: &Dataset) -> Result<Dataset>;
    fn flatten_only(it: &Dataset, columns: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Dataset>;
    fn mix(parts: impl IntoIterator<Item = (Dataset, f64)>) -> Result<Dataset>;
    fn open_raw(name: impl Into<String>, path: impl AsRef<Path>, dtype: DType, row_shape: &[usize],
        offset: u64) -> Result<Dataset>;
    fn split(it: &Dataset, shares: impl AsRef<[f64]>, seed: u64) -> Result<Vec<Dataset>>;
    fn split_by(it: &Dataset, groups: &str, shares: impl AsRef<[f64]>, seed: u64) -> Result<Vec<Dataset>>;
    fn stack(it: &Dataset, name: impl Into<String>,
        columns: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Dataset>;
    fn with_label(it: &Dataset, label: &str) -> Result<Dataset>;
    fn with_classes(it: &Dataset, column: &str,
        classes: impl IntoIterator<Item = impl Into<String>>) -> Result<Dataset>;
    fn stats(it: &Dataset, column: &str) -> Result<Stats>;
    fn stats_with_progress(it: &Dataset, column: &str, progress: impl FnMut(f64) -> ControlFlow<()>) -> Result<Stats>;
    fn take(it: &Dataset, rows: impl Into<Selection>) -> Result<Dataset>;
    fn windows(it: &Dataset, name: &str, length: usize, stride: usize) -> Result<Dataset>;
    fn open(source: impl AsRef<OsStr>) -> Result<Dataset>;
    fn open_all(sources: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<Dataset>;
    fn options() -> OpenOptions;
    fn from_vec<T: Element>(name: impl Into<String>, values: Vec<T>, shape: &[usize]) -> Result<Dataset>;
    fn from_tile(name: impl Into<String>, tile: Tile, row_shape: &[usize]) -> Result<Dataset>;
    fn from_csr(name: impl Into<String>, values: Tile, indices: Tile, indptr: Tile,
        row_shape: &[usize]) -> Result<Dataset>;
    fn join(parts: impl IntoIterator<Item = Dataset>) -> Result<Dataset>;
    fn select(it: &Dataset, names: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Dataset>;
    fn columns(it: &Dataset) -> &[Column];
    fn files(it: &Dataset) -> impl Iterator<Item = &Path> + Send + Sync;
    fn column<'a>(it: &'a Dataset, name: &str) -> Result<&'a Column>;
    fn rows(it: &Dataset) -> Result<u64>;
    fn verify(it: &Dataset) -> Result<Verified>;
    fn verify_with_progress(it: &Dataset, progress: impl FnMut(f64) -> ControlFlow<()>) -> Result<Verified>;
}

implements! { Input: Shared + Clone + Debug }
const _: fn(OsString) -> Input = Input::Source;
const _: fn(Dataset) -> Input = Input::Data;

implements! { Selection: Plain + Clone + Debug + From<Range<u64>> + for<'a> From<&'a [u64]> + for<'a> From<&'a [bool]> +
From<Vec<u64>> + From<[u64; 3]> + From<Vec<bool>> + From<[bool; 3]> }

implements! { Stats: Plain + Clone + Debug + PartialEq }
fields! { Stats: shape: Vec<usize>, mean: Vec<f64>, std: Vec<f64>, min: Vec<f64>, max: Vec<f64>, count: Vec<u64>,
nans: Vec<u64> }
methods! { Stats:
    fn pool(it: &Stats, axes: impl IntoIterator<Item = usize>) -> Result<Stats>;
}

implements! { Device: Plain + Clone + Copy + Debug + Default + PartialEq + Eq + Hash + Display + FromStr<Err = Error> }
units! { Device: Auto, Cpu }
const _: fn(usize) -> Device = Device::Cuda;

implements! { Stream: Plain + Clone + Copy + Debug + PartialEq + Eq + Hash }
const _: Stream = Stream::DEFAULT;
const _: Stream = Stream::PER_THREAD;

implements! { DType: Plain + Clone + Copy + Debug + PartialEq + Eq + Hash + Display + FromStr<Err = Error> }
units! { DType: Bool, U8, I8, U16, I16, U32, I32, U64, I64, F16, BF16, F32, F64, QFloat }
const _: &[DType] = DType::ALL;
const _: usize = DType::U8.size();
const _: &str = DType::U8.name();
methods! { DType:
    fn size(it: DType) -> usize;
    fn name(it: DType) -> &'static str;
}

implements! { Field: Plain + Clone + Debug + PartialEq + Eq }
const _: usize = Field::MAX_ROW_BYTES;
methods! { Field:
    fn new(name: impl Into<String>, dtype: DType, row_shape: &[usize]) -> Result<Field>;
    fn name(it: &Field) -> &str;
    fn dtype(it: &Field) -> DType;
    fn row_shape(it: &Field) -> &[usize];
    fn row_elements(it: &Field) -> usize;
    fn row_bytes(it: &Field) -> usize;
}

implements! { Error: Shared + Debug + std::error::Error + Display }
variant! { Error::Io: path: PathBuf, cause: io::Error }
variant! { Error::Format: path: PathBuf, reason: String }
variant! { Error::Damaged: path: PathBuf, column: String, rows: Range<u64> }
variant! { Error::Changed: path: PathBuf, change: String }
variant! { Error::Column: name: String, reason: String }
const _: fn(String) -> Error = Error::Data;
const _: fn(String) -> Error = Error::Usage;
variant! { Error::Budget: given_bytes: u64, minimum_bytes: u64 }
const _: fn(String) -> Error = Error::State;
variant! { Error::OutOfMemory: device: String, purpose: String, bytes: u64, free_bytes: u64, total_bytes: u64 }
const _: fn(String) -> Error = Error::Device;
const _: fn(String) -> Error = Error::Worker;

implements! { Bunch: Shared + Clone + Debug + for<'a> Index<&'a str, Output = Tensor> + Index<usize, Output = Tensor> }
methods! { Bunch:
    fn rows(it: &Bunch) -> usize;
    fn real_rows(it: &Bunch) -> usize;
    fn get<'a>(it: &'a Bunch, name: &str) -> Option<&'a Tensor>;
    fn tensors(it: &Bunch) -> &[Tensor];
    fn into_tensors(it: Bunch) -> Vec<Tensor>;
}

implements! { Reuse: Plain + Clone + Copy + Debug + Default + PartialEq + Eq }
units! { Reuse: AfterDevice, AfterStreams }

implements! { Tensor: Shared + Clone + Debug }
methods! { Tensor:
    fn field(it: &Tensor) -> &Field;
    fn dtype(it: &Tensor) -> DType;
    fn rows(it: &Tensor) -> usize;
    fn shape(it: &Tensor) -> Vec<usize>;
    fn byte_len(it: &Tensor) -> usize;
    fn device(it: &Tensor) -> Device;
    fn as_bytes(it: &Tensor) -> Result<&[u8]>;
    fn as_slice<T: Element>(it: &Tensor) -> Result<&[T]>;
    fn to_vec<T: Element>(it: &Tensor) -> Result<Vec<T>>;
    fn copy_to_host(it: &Tensor, out: &mut [u8]) -> Result<()>;
    fn device_ptr(it: &Tensor) -> u64;
    fn ready_on(it: &Tensor, stream: Stream) -> Result<()>;
    fn synchronize(it: &Tensor) -> Result<()>;
    fn slab(it: &Tensor) -> (Tensor, usize);
}

implements! { BurnpackWriter: Plain + Debug }
methods! { BurnpackWriter:
    fn create(path: impl AsRef<Path>, columns: &[(Field, u64)]) -> Result<BurnpackWriter>;
    fn set_metadata(it: &mut BurnpackWriter, key: impl Into<String>, value: impl Into<String>) -> Result<()>;
    fn append(it: &mut BurnpackWriter, column: usize, bytes: &[u8]) -> Result<()>;
    fn finish(it: BurnpackWriter) -> Result<()>;
}

implements! { OpenOptions: Plain + Clone + Debug + Default }
methods! { OpenOptions:
    fn open(it: &OpenOptions, source: impl AsRef<OsStr>) -> Result<Dataset>;
    fn open_all(it: &OpenOptions, sources: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<Dataset>;
    fn join(it: &OpenOptions, inputs: impl IntoIterator<Item = Input>) -> Result<Dataset>;
    fn temp_dir(it: OpenOptions, folder: impl Into<PathBuf>) -> OpenOptions;
    fn pack_hint(it: OpenOptions, hint: bool) -> OpenOptions;
    fn label(it: OpenOptions, column: impl Into<String>) -> OpenOptions;
    fn classes(it: OpenOptions, names: impl IntoIterator<Item = impl Into<String>>) -> OpenOptions;
    fn fill(it: OpenOptions, value: f64) -> OpenOptions;
    fn codes(it: OpenOptions, columns: impl IntoIterator<Item = impl Into<String>>) -> OpenOptions;
    fn skip(it: OpenOptions, columns: impl IntoIterator<Item = impl Into<String>>) -> OpenOptions;
}

implements! { PackWriter: Plain + Debug }
methods! { PackWriter:
    fn check_rows(it: &PackWriter, rows: u64) -> Result<()>;
    fn append(it: &mut PackWriter, rows: u64, columns: &[&[u8]]) -> Result<()>;
    fn finish(it: PackWriter) -> Result<Packed>;
}

implements! { Packed: Plain + Clone + Debug + PartialEq + Eq }
fields! { Packed: rows: u64, tile_rows: u64, bytes: u64, stored_bytes: u64, shards: Vec<PathBuf> }

implements! { Epoch: Shared + Iterator<Item = Result<Bunch, Error>> + FusedIterator + Debug }
methods! { Epoch:
    fn number(it: &Epoch) -> u64;
    fn remaining(it: &Epoch) -> u64;
    fn discarded(it: &Epoch) -> u64;
    fn wait(it: &mut Epoch, timeout: Duration) -> bool;
}

implements! { Loader: Shared + Debug }
methods! { Loader:
    fn builder(data: &Dataset) -> LoaderBuilder;
    fn epoch(it: &Loader) -> Epoch;
    fn set_epoch(it: &mut Loader, epoch: u64) -> ();
    fn state(it: &Loader) -> State;
    fn load_state(it: &mut Loader, state: &State) -> Result<()>;
    fn steps(it: &Loader) -> u64;
    fn rows(it: &Loader) -> u64;
    fn bunch_size(it: &Loader) -> usize;
    fn tail(it: &Loader) -> Tail;
    fn fields(it: &Loader) -> impl ExactSizeIterator<Item = &Field> + Send + Sync;
    fn cache_rows(it: &Loader) -> u64;
    fn is_resident(it: &Loader) -> bool;
    fn device(it: &Loader) -> Device;
    fn waited(it: &Loader) -> Duration;
    fn warnings(it: &Loader) -> &[String];
}

implements! { LoaderBuilder: Shared + Clone + Debug }
methods! { LoaderBuilder:
    fn columns(it: LoaderBuilder, columns: impl IntoIterator<Item = impl Into<Col>>) -> LoaderBuilder;
    fn bunch_size(it: LoaderBuilder, bunch_size: usize) -> LoaderBuilder;
    fn shuffle(it: LoaderBuilder, shuffle: bool) -> LoaderBuilder;
    fn seed(it: LoaderBuilder, seed: u64) -> LoaderBuilder;
    fn weights(it: LoaderBuilder, column: impl Into<String>) -> LoaderBuilder;
    fn balance(it: LoaderBuilder, column: impl Into<String>) -> LoaderBuilder;
    fn draws(it: LoaderBuilder, draws: u64) -> LoaderBuilder;
    fn tail(it: LoaderBuilder, tail: Tail) -> LoaderBuilder;
    fn cache_bytes(it: LoaderBuilder, bytes: u64) -> LoaderBuilder;
    fn cache_rows(it: LoaderBuilder, rows: u64) -> LoaderBuilder;
    fn block_rows(it: LoaderBuilder, block_rows: u64) -> LoaderBuilder;
    fn device(it: LoaderBuilder, device: Device) -> LoaderBuilder;
    fn threads(it: LoaderBuilder, threads: usize) -> LoaderBuilder;
    fn rank(it: LoaderBuilder, rank: usize, world_size: usize) -> LoaderBuilder;
    fn reuse(it: LoaderBuilder, reuse: Reuse) -> LoaderBuilder;
    fn slab_bunches(it: LoaderBuilder, slab_bunches: usize) -> LoaderBuilder;
    fn resume(it: LoaderBuilder, state: State) -> LoaderBuilder;
    fn build(it: LoaderBuilder) -> Result<Loader>;
}

implements! { State: Plain + Clone + Debug + PartialEq + Eq + Serialize + for<'de> Deserialize<'de> }
methods! { State:
    fn epoch(it: &State) -> u64;
    fn step(it: &State) -> u64;
}

implements! { Tail: Plain + Clone + Copy + Debug + PartialEq + Eq + Serialize + for<'de> Deserialize<'de> + Display }
units! { Tail: Drop, Short, Pad }

implements! { Compression: Plain + Clone + Copy + Debug + Default + PartialEq + Eq + Display + FromStr<Err = Error> }
units! { Compression: None, Lz4, Zstd }

implements! { Damage: Plain + Clone + Debug + PartialEq + Eq + Display }
fields! { Damage: path: PathBuf, column: String, rows: Range<u64> }

implements! { Packer: Plain + Clone + Debug + Default }
methods! { Packer:
    fn new() -> Packer;
    fn compression(it: Packer, compression: Compression) -> Packer;
    fn shuffle(it: Packer, seed: u64) -> Packer;
    fn tile_rows(it: Packer, rows: u64) -> Packer;
    fn shard_bytes(it: Packer, bytes: u64) -> Packer;
    fn pack(it: &Packer, data: &Dataset, path: impl AsRef<Path>) -> Result<Packed>;
    fn pack_with_progress(it: &Packer, data: &Dataset, path: impl AsRef<Path>,
        progress: impl FnMut(f64) -> ControlFlow<()>) -> Result<Packed>;
    fn writer(it: &Packer, path: impl AsRef<Path>, fields: &[Field]) -> Result<PackWriter>;
}

implements! { Verified: Plain + Clone + Debug + Default + PartialEq + Eq }
fields! { Verified: bytes: u64, damage: Vec<Damage>, unchecked: Vec<String> }

implements! { Tile: Shared + Clone + Debug }
const _: usize = Tile::MAX_CHUNK_BYTES;
methods! { Tile:
    fn zeroed(dtype: DType, cells: u64, cell_elements: usize) -> Result<Tile>;
    fn from_vec<T: Element>(values: Vec<T>, cells: u64, cell_elements: usize) -> Result<Tile>;
    fn from_owner(owner: impl AsRef<[u8]> + Send + Sync + 'static, dtype: DType, cells: u64,
        cell_elements: usize) -> Result<Tile>;
    fn into_coordinates(it: Tile) -> Tile;
    fn with_version(it: Tile, version: u32) -> Tile;
    fn version(it: &Tile) -> u32;
    fn dtype(it: &Tile) -> DType;
    fn cells(it: &Tile) -> u64;
    fn cell_bytes(it: &Tile) -> usize;
    fn is_coordinates(it: &Tile) -> bool;
    fn is_mapped(it: &Tile) -> bool;
    fn bytes(it: &Tile) -> &[u8];
    fn view<T: Element>(it: &Tile) -> Result<&[T]>;
    fn view_mut<T: Element>(it: &mut Tile) -> Result<&mut [T]>;
    fn chunks(it: &Tile) -> impl Iterator<Item = &[u8]> + Send + Sync;
    fn zip_coordinates(it: &mut Tile) -> Result<()>;
    fn position(it: &Tile) -> u64;
    fn seek(it: &mut Tile, offset: u64) -> Result<()>;
    fn read_next(it: &mut Tile, out: &mut [u8]) -> Result<()>;
    fn write_next(it: &mut Tile, bytes: &[u8]) -> Result<()>;
    fn read_at(it: &Tile, offset: u64, out: &mut [u8]) -> Result<()>;
    fn write_at(it: &mut Tile, offset: u64, bytes: &[u8]) -> Result<()>;
}

implements! { Col: Plain + Clone + Debug + PartialEq + for<'a> From<&'a str> + From<String> + for<'a> From<&'a String> }
methods! { Col:
    fn normalize_with(it: Col, stats: &Stats) -> Col;
    fn slice(it: Col, range: impl RangeBounds<i64>) -> Col;
    fn splice(it: Col, before: usize, after: usize, groups: Option<&str>) -> Col;
    fn one_hot(it: Col, classes: usize) -> Col;
    fn normalize(it: Col, mean: impl Into<Values>, std: impl Into<Values>) -> Col;
    fn cast(it: Col, dtype: DType) -> Col;
    fn name(it: &Col) -> &str;
}

implements! { Values: Plain + Clone + Debug + PartialEq + From<f32> + From<Vec<f32>> + for<'a> From<&'a [f32]> +
From<[f32; 3]> }
methods! { Values:
    fn shaped(values: impl Into<Vec<f32>>, shape: &[usize]) -> Values;
}

const _: unsafe fn(*mut c_void) -> Stream = Stream::from_raw;
const _: unsafe fn(&Tensor, u64, Stream) -> Result<()> = Tensor::copy_to_device;
const _: unsafe fn(DType, u64, usize, Stream) -> Rows<'static> = Rows::device;

fn rows<'a, T: Element>(elements: &'a [T], bytes: &'a [u8]) -> [Rows<'a>; 2] {
    [Rows::host::<T>(elements), Rows::host_bytes(T::DTYPE, bytes)]
}

fn rows_are_covariant<'a>(rows: Rows<'static>) -> Rows<'a> {
    rows
}

fn column(name: impl Into<String>) -> Col {
    col(name)
}

fn arrays_of_any_length<const N: usize>() -> (Selection, Selection, Values) {
    ([0u64; N].into(), [true; N].into(), [0f32; N].into())
}

const _: fn(Result<u8>) -> std::result::Result<u8, Error> = |it| it;
const _: fn(Result<u8, i8>) -> std::result::Result<u8, i8> = |it| it;
const _: fn((f16, bf16)) -> (half::f16, half::bf16) = |it| it;

const fn element<T: Element>() -> DType {
    const fn supertraits<T: bytemuck::Pod + Send + Sync>() {}
    supertraits::<T>();
    T::DTYPE
}

const _: [DType; 4] = [element::<u8>(), element::<u16>(), element::<u32>(), element::<u64>()];
const _: [DType; 4] = [element::<i8>(), element::<i16>(), element::<i32>(), element::<i64>()];
const _: [DType; 4] = [element::<f16>(), element::<bf16>(), element::<f32>(), element::<f64>()];

#[cfg(feature = "cuda")]
mod cudarc_0_19 {
    use std::sync::Arc;

    use bunchline::cudarc_0_19::View;
    use bunchline::cudarc_0_19::cudarc::driver::{CudaStream, CudaView};

    use super::{Element, Result, Shared, Tensor};

    implements! { View<f32>: Shared }

    fn new<T: Element>(tensor: &Tensor, stream: &Arc<CudaStream>) -> Result<View<T>> {
        View::new(tensor, stream)
    }

    fn as_view<T: Element>(view: &View<T>) -> CudaView<'_, T> {
        view.as_view()
    }
}

//! Rows are gathered where they lie, wherever extents cut them.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::device::open;
use crate::error::{Error, Result};
use crate::format::Array;
use crate::loader::mapped::MappedFiles;
use crate::source::{Backing, Checks, Extent, Joined, Plain, Request, Source};
use crate::store::{Contents, File, Mapping};
use crate::{Col, DType, Dataset, Device, Loader, LoaderBuilder, Tail, col};

/// As TileDB has before each chunk.
const HEADER: [u8; 12] = [0xEE; 12];

/// Bytes that lie in two files in turn, cut into extents with a header before each.
#[derive(Debug)]
struct Cut {
    joined: Joined,
    extents: Vec<Extent>,
    read_bytes: Arc<AtomicU64>,
}

impl Cut {
    fn new(mut bytes: &[u8], lengths: &[usize]) -> Self {
        let (mut files, mut ranges) = ([Vec::new(), Vec::new()], Vec::new());
        for (index, &length) in lengths.iter().cycle().enumerate() {
            let Some(chunk) = bytes.split_off(..length.min(bytes.len())).filter(|it| !it.is_empty()) else { break };
            let file = index / 3 % 2;
            ranges.push((file, files[file].len() + HEADER.len(), chunk.len()));
            files[file].extend(HEADER.iter().chain(chunk));
        }
        let files = files.map(File::lent);
        Self::of(
            ranges.into_iter().map(|(file, at, bytes)| Extent::new(&files[file], at as u64, bytes as u64).unwrap()),
        )
    }

    fn of(extents: impl Iterator<Item = Extent>) -> Self {
        let extents = Vec::from_iter(extents);
        let joined = Joined::new(extents.iter().map(|extent| (Arc::new(Plain(extent.clone())) as _, extent.len())));
        Self { joined, extents, read_bytes: Arc::default() }
    }

    fn into_column(self, rows: usize, width: usize) -> Dataset {
        Dataset::from_array("x", Array::dense(DType::U32, vec![rows as u64, width as u64], self)).unwrap()
    }
}

impl Source for Cut {
    fn read(&self, requests: &mut [Request]) -> Result<()> {
        self.read_bytes.fetch_add(requests.iter().map(|request| request.out.len() as u64).sum(), Relaxed);
        self.joined.read(requests)
    }

    fn backing<'a>(&'a self, ranges: &[Range<u64>], found: &mut Backing<'a>) -> Result<()> {
        self.joined.backing(ranges, found)
    }

    fn extents(&self) -> Result<Option<Vec<Extent>>> {
        Ok(Some(self.extents.clone()))
    }
}

fn counting(count: usize) -> Vec<u32> {
    (0..count as u32).map(|index| index.wrapping_mul(0x9E37_79B1)).collect()
}

fn builder(data: &Dataset, columns: &[Col]) -> LoaderBuilder {
    Loader::builder(data).columns(columns.to_vec()).device(Device::Cpu).bunch_size(50).tail(Tail::Short).threads(2)
}

fn delivered(loader: &Loader) -> Result<Vec<Vec<u8>>> {
    let bunches = loader.epoch().collect::<Result<Vec<_>>>()?;
    bunches.iter().flat_map(|bunch| bunch.tensors()).map(|tensor| Ok(tensor.as_bytes()?.to_vec())).collect()
}

#[test]
fn rows_that_extents_cut_anywhere_are_delivered_without_a_copy() {
    let x = || col("x");
    let cases: [(usize, usize, &[usize]); 6] = [
        (1300, 7, &[1000]),
        (1300, 7, &[28 * 9]),
        (1300, 7, &[1, 2, 501, 27, 3, 90]),
        (100, 2, &[1]),
        (60, 1100, &[9001, 20_000]),
        (60, 1100, &[1023]),
    ];
    for (rows, width, lengths) in cases {
        let values = counting(rows * width);
        let cut = Cut::new(bytemuck::cast_slice(&values), lengths);
        let read_bytes = cut.read_bytes.clone();
        let both = [cut.into_column(rows, width), Dataset::from_vec("x", values, &[rows, width]).unwrap()];
        let plain = [x(), x().slice(1..), x().cast(DType::I64)];
        let spliced = [x(), x().splice(2, 1, None), x().slice(..-1).splice(0, 2, None).cast(DType::F32)];
        let windows = |stride| both.each_ref().map(|data| data.windows("x", 3, stride).unwrap());
        for (both, columns) in [(&both, &plain), (&both, &spliced), (&windows(1), &plain), (&windows(5), &plain)] {
            for (shuffle, cache_rows) in [(false, 9999), (true, 9999), (false, 50), (true, 50)] {
                let settings = |data| builder(data, columns).shuffle(shuffle).cache_rows(cache_rows).block_rows(3);
                let [cut, whole] = [0, 1].map(|nth| settings(&both[nth]).direct(nth == 0).build().unwrap());
                read_bytes.store(0, Relaxed);
                assert!(delivered(&cut).unwrap() == delivered(&whole).unwrap(), "{lengths:?}, {columns:?}, {shuffle}");
                assert_eq!(read_bytes.load(Relaxed), 0, "{lengths:?}, {columns:?}");
            }
        }
    }
}

#[test]
fn a_great_many_short_extents_are_copied() {
    let values = counting(5000);
    let cut = Cut::new(bytemuck::cast_slice(&values), &[12]);
    let read_bytes = cut.read_bytes.clone();
    let loader = builder(&cut.into_column(1000, 5), &[col("x")]).shuffle(false).build().unwrap();
    read_bytes.store(0, Relaxed);
    assert!(delivered(&loader).unwrap().concat() == bytemuck::cast_slice::<u32, u8>(&values));
    assert_eq!(read_bytes.load(Relaxed), 20_000);
}

#[derive(Debug)]
struct Checksums {
    verified_bytes: AtomicU64,
    good: bool,
}

impl Checks for Checksums {
    fn verify(&self, bytes: Range<u64>) -> Result<()> {
        self.verified_bytes.fetch_add(bytes.end - bytes.start, Relaxed);
        if self.good { Ok(()) } else { Err(Error::Data("planted fault".into())) }
    }
}

#[test]
fn every_extent_is_verified_before_a_row_is_delivered() {
    const BYTES: u64 = 12 << 20;
    let file = File::lent(vec![0; BYTES as usize]);
    let borders = [0, 10, 999, 5 << 20, (5 << 20) + 1, 8 << 20, BYTES - 7, BYTES];
    for bad in [None, Some(0), Some(999), Some(BYTES - 7)] {
        let [good, damaged] = [true, false].map(|good| Arc::new(Checksums { verified_bytes: 0.into(), good }));
        let extent = |pair: &[u64]| {
            let checks = if bad == Some(pair[0]) { damaged.clone() } else { good.clone() };
            Extent { file: file.clone(), bytes: pair[0]..pair[1], checks: Some(checks) }
        };
        let data = Cut::of(borders.windows(2).map(extent)).into_column(3 << 10, 1 << 10);
        let first = builder(&data, &[col("x")]).build().unwrap().epoch().next().unwrap();
        match bad {
            Some(_) => assert!(first.unwrap_err().to_string().contains("planted fault")),
            None => assert_eq!((first.unwrap().rows(), good.verified_bytes.load(Relaxed)), (50, BYTES)),
        }
    }
}

/// A mapped file that counts the calls to populate it, and their bytes.
struct Populated(Vec<u8>, Arc<[AtomicU64; 2]>);

impl Contents for Populated {
    fn read(&self, _: &mut [Request]) -> Result<()> {
        unreachable!("it is only mapped")
    }

    fn call_bytes(&self) -> u64 {
        0
    }

    fn is_at_hand(&self, _: u64) -> bool {
        true
    }

    fn fetch(&self, _: &[Range<u64>]) {}

    fn check(&self) -> Result<()> {
        Ok(())
    }

    fn version(&self) -> Option<crate::store::Version> {
        None
    }

    fn mapping(&self) -> Option<&dyn Mapping> {
        Some(self)
    }
}

impl Mapping for Populated {
    fn bytes(&self) -> &[u8] {
        &self.0
    }

    fn gather(&self, _: &mut [Request]) -> bool {
        false
    }

    fn populate(&self, bytes: Range<usize>, _: &dyn Fn() -> bool) {
        self.1[0].fetch_add(1, Relaxed);
        self.1[1].fetch_add(bytes.len() as u64, Relaxed);
    }

    fn release(&self, _: Range<usize>) {}
}

#[test]
fn near_extents_are_populated_in_one_call_and_far_gaps_are_left_out() {
    const CHUNK: u64 = 64 << 10;
    let counts = Arc::<[AtomicU64; 2]>::default();
    let file = File::new("tiles".into(), 400 * CHUNK, Populated(vec![0; 400 * CHUNK as usize], counts.clone()));
    let chunks = (0..100).chain(200..300).chain([350, 360]).rev();
    let source = Cut::of(chunks.map(|index| Extent::new(&file, index * (CHUNK + 12), CHUNK).unwrap()));
    let mut mapped = MappedFiles::default();
    assert!(mapped.add(&source, &*open(Device::Cpu).unwrap().0).unwrap().is_ok());
    mapped.populate(&|| true);
    assert_eq!(counts.each_ref().map(|count| count.load(Relaxed)), [2, 2 * (100 * CHUNK + 99 * 12)]);
}

//! Streaming from packed tiles on the CPU, as ratios to a peer in the same run: compressed tiles to their codec alone
//! on as many threads, and checksums to the same rows without them.

use std::hint::black_box;
use std::path::Path;
use std::thread;
use std::time::Instant;

use bunchline::{BurnpackWriter, Compression, Dataset, Device, Field, Loader, Packer, Tail};

const FASHION_MNIST: &str = "/usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz";
/// Far above the processor's caches.
const BYTES: usize = 512 << 20;
const ROUNDS: usize = 15;

/// Median GB/s of each, which take turns so that a drifting machine slows them alike.
fn rates<const N: usize>(bytes: usize, runs: [&dyn Fn(); N]) -> [f64; N] {
    let mut seconds = [[0.0; ROUNDS]; N];
    for round in 0..ROUNDS {
        for (run, seconds) in runs.iter().zip(&mut seconds) {
            let start = Instant::now();
            run();
            seconds[round] = start.elapsed().as_secs_f64();
        }
    }
    seconds.map(|mut seconds| {
        seconds.sort_by(f64::total_cmp);
        bytes as f64 / seconds[ROUNDS / 2] / 1e9
    })
}

/// Runs a shuffled epoch through a cache of 10%. Each has a new loader, so that no work is done outside the timing.
fn epochs(path: &Path, threads: usize) -> impl Fn() + use<> {
    let data = Dataset::open(path).unwrap();
    let rows = data.rows().unwrap();
    let loader = Loader::builder(&data).device(Device::Cpu).threads(threads).bunch_size(256).tail(Tail::Short);
    let loader = loader.cache_rows(rows / 10);
    move || {
        let loader = loader.clone().build().unwrap();
        assert_eq!(loader.epoch().map(|bunch| black_box(bunch.unwrap()).rows() as u64).sum::<u64>(), rows);
    }
}

/// The codec's part of the file's chunks, for the codec alone to decode. Chunks that it did not shrink cost it nothing.
fn payloads(path: &Path, compression: Compression) -> Vec<Vec<u8>> {
    let burn = burn_pack::Reader::from_file(path).unwrap();
    let [chunks, index] = ["bunchline/chunks/x", "bunchline/index/x"].map(|name| burn.tensor_data(name).unwrap());
    let ends = index.as_chunks::<8>().0.iter().step_by(2).map(|end| u64::from_le_bytes(*end) as usize);
    let stored = ends.scan(0, |start, end| Some(&chunks[std::mem::replace(start, end)..end]));
    let payloads: Vec<_> = stored.filter(|chunk| chunk[0] != 0).map(|chunk| chunk[1..].to_vec()).collect();
    assert!(payloads.len() * 10 > index.len() / 16 * 9, "{compression} shrank too few chunks for a fair comparison");
    payloads
}

/// Decodes from memory into a buffer that stays in the core's cache: the most that the codec can do.
fn decode(payloads: &[Vec<u8>], compression: Compression, threads: usize) {
    thread::scope(|scope| {
        for share in payloads.chunks(payloads.len().div_ceil(threads)) {
            scope.spawn(move || {
                let (mut zstd, mut out) = (zstd::bulk::Decompressor::new().unwrap(), vec![0; 64 << 10]);
                for payload in share {
                    black_box(match compression {
                        Compression::Lz4 => lz4_flex::block::decompress_into(payload, &mut out).unwrap(),
                        _ => zstd.decompress_to_buffer(payload, &mut out[..]).unwrap(),
                    });
                }
            });
        }
    });
}

/// Reads, checks and decodes all rows into a buffer of 4 MiB for each thread. That is all that the host does to feed a
/// GPU, though here the rows come in order.
fn staging(path: &Path, threads: usize) -> impl Fn() + use<> {
    let data = Dataset::open(path).unwrap();
    let (rows, threads) = (data.rows().unwrap(), threads as u64);
    let shares =
        Vec::from_iter((0..threads).map(|it| data.take(rows * it / threads..rows * (it + 1) / threads).unwrap()));
    move || {
        thread::scope(|scope| {
            for share in &shares {
                scope.spawn(|| assert!(share.verify().unwrap().damage.is_empty()));
            }
        })
    }
}

fn measure(name: &str, x: Dataset) {
    let threads = thread::available_parallelism().unwrap().get().min(8);
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let rows = x.rows().unwrap();
    let y = Dataset::from_vec("y", Vec::from_iter((0..rows as i64).map(|row| row % 10)), &[rows as usize]).unwrap();
    let data = Dataset::join([x, y]).unwrap();
    let [plain, packed] = ["plain.bpk", "packed.bpk"].map(|name| folder.path().join(name));
    let fields = data.columns().iter().map(|column| {
        let row_shape = Vec::from_iter(column.shape()[1..].iter().map(|&axis| axis as usize));
        (Field::new(column.name(), column.dtype(), &row_shape).unwrap(), rows)
    });
    let mut writer = BurnpackWriter::create(&plain, &Vec::from_iter(fields)).unwrap();
    for (index, column) in data.columns().iter().enumerate() {
        writer.append(index, &column.read_bytes().unwrap()).unwrap();
    }
    writer.finish().unwrap();

    let bytes = Packer::new().pack(&data, &packed).unwrap().bytes as usize;
    let [without, with] = rates(bytes, [&epochs(&plain, threads), &epochs(&packed, threads)]);
    let cost = 100.0 * (1.0 - with / without);
    println!(
        "{name}, {threads} threads\n  none: {with:.2} GB/s, {without:.2} without checksums, which cost {cost:.1}%"
    );
    for compression in [Compression::Lz4, Compression::Zstd] {
        let stored = Packer::new().compress(compression).pack(&data, &packed).unwrap().stored_bytes;
        let payloads = payloads(&packed, compression);
        let alone = || decode(&payloads, compression, threads);
        let [codec, staged, fed] = rates(bytes, [&alone, &staging(&packed, threads), &epochs(&packed, threads)]);
        let [size, staged_share, fed_share] =
            [stored as f64 / bytes as f64, staged / codec, fed / codec].map(|it| 100.0 * it);
        println!(
            "  {compression}, at {size:.0}% of the size: codec {codec:.2} GB/s, into staging {staged:.2} \
             ({staged_share:.0}%), as bunches {fed:.2} ({fed_share:.0}%)"
        );
    }
}

fn main() {
    // `cargo test --benches` runs this without the flag.
    if !std::env::args().any(|argument| argument == "--bench") {
        return;
    }
    match Dataset::open(FASHION_MNIST) {
        Ok(images) => {
            let pixels = images.columns()[0].read::<u8>().unwrap();
            let pixels = pixels.repeat(BYTES / pixels.len());
            let rows = pixels.len() / 784;
            measure("Fashion-MNIST, repeated", Dataset::from_vec("x", pixels, &[rows, 784]).unwrap());
        }
        Err(error) => eprintln!("skipped Fashion-MNIST; install Debian's dataset-fashion-mnist: {error}"),
    }
    // Bell-shaped, like embeddings.
    let next = |state: &u64| Some(state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1));
    let bell = |state: u64| [16, 32, 48].iter().map(|shift| f32::from((state >> shift) as i16)).sum::<f32>() / 32_767.3;
    let floats = Vec::from_iter(std::iter::successors(Some(1), next).take(BYTES / 4).map(bell));
    measure("f32 noise", Dataset::from_vec("x", floats, &[BYTES / 1024, 256]).unwrap());
}

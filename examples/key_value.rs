//! Feeds a loader from a store that bunchline does not read: a log of keys and values, with an index in memory.
//!
//! `cargo run --example key_value`

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use bunchline::{BoxError, DType, Dataset, Error, Field, Loader, RowSource};

const ITEMS: u64 = 5000;
const WIDTH: usize = 16;

/// It stands in for LMDB, RocksDB or Redis.
struct Store {
    log: File,
    index: HashMap<String, Range<u64>>,
    end: u64,
}

impl Store {
    fn put(&mut self, key: String, value: &[u8]) -> io::Result<()> {
        self.log.write_all(value)?;
        let start = self.end;
        self.end += value.len() as u64;
        self.index.insert(key, start..self.end);
        Ok(())
    }

    fn get(&self, key: &str, value: &mut [u8]) -> io::Result<()> {
        let place = self.index.get(key).filter(|place| place.end - place.start == value.len() as u64);
        let missing = || io::Error::new(io::ErrorKind::NotFound, format!("no {} bytes under {key:?}", value.len()));
        self.log.read_exact_at(value, place.ok_or_else(missing)?.start)
    }
}

/// The column whose row `n` is the value under `NAME/n`.
struct Values {
    store: Arc<Store>,
    field: Field,
    rows: u64,
}

impl RowSource for Values {
    fn field(&self) -> bunchline::Result<Field> {
        Ok(self.field.clone())
    }

    fn rows(&self) -> u64 {
        self.rows
    }

    fn read(&self, runs: &[Range<u64>], out: &mut [u8]) -> Result<(), BoxError> {
        for (row, value) in runs.iter().cloned().flatten().zip(out.chunks_mut(self.field.row_bytes())) {
            self.store.get(&format!("{}/{row}", self.field.name()), value)?;
        }
        Ok(())
    }
}

fn main() -> Result<(), BoxError> {
    let mut store = Store { log: tempfile::tempfile()?, index: HashMap::new(), end: 0 };
    for item in 0..ITEMS {
        store.put(format!("embedding/{item}"), &(item as f32).to_le_bytes().repeat(WIDTH))?;
        store.put(format!("id/{item}"), &item.to_le_bytes())?;
    }
    let store = Arc::new(store);
    let column = |field, rows| Dataset::from_source(Values { store: store.clone(), field, rows });
    let (embedding, id) = (Field::new("embedding", DType::F32, &[WIDTH])?, Field::new("id", DType::U64, &[])?);
    let data = Dataset::join([column(embedding, ITEMS)?, column(id.clone(), ITEMS)?])?;

    // The cache holds a fifth of the rows, so they stream.
    let loader = Loader::builder(&data).bunch_size(100).cache_rows(ITEMS / 5).build()?;
    let mut seen = Vec::new();
    for bunch in loader.epoch() {
        let bunch = bunch?;
        let (embeddings, ids) = (bunch["embedding"].to_vec::<f32>()?, bunch["id"].to_vec::<u64>()?);
        assert!(embeddings.chunks(WIDTH).zip(&ids).all(|(row, &id)| row == [id as f32; WIDTH]));
        seen.extend(ids);
    }
    println!("{} rows on {}, starting with {:?}", seen.len(), loader.device(), &seen[..5]);
    seen.sort_unstable();
    assert!(seen.into_iter().eq(0..ITEMS));

    // The store's own error comes back with its type.
    match column(id, ITEMS + 1)?.stats("id") {
        Err(Error::RowSource { rows, source, .. }) => {
            println!("rows {rows:?} failed with {:?}", source.downcast::<io::Error>()?.kind());
            Ok(())
        }
        other => Err(format!("a missing key gave {other:?}").into()),
    }
}

//! The formula from a budget in bytes to cache rows, for each way in which rows lie in the cache.

use std::fs::File;

use bunchline::{DType, Dataset, Device, Error, Loader, LoaderBuilder, col};
use serde_json::{Value, json};

use crate::cases;
use crate::frozen::{self, Records, Result};

pub fn minimum(settings: &LoaderBuilder) -> Result<u64> {
    match settings.clone().cache_bytes(1).build() {
        Err(Error::Budget { minimum_bytes, .. }) => Ok(minimum_bytes),
        other => Err(format!("a budget of one byte gives {other:?}").into()),
    }
}

/// The smallest budget, and the cache rows of budgets that grow from it by half until all rows fit.
fn ladder(settings: LoaderBuilder) -> Result<Value> {
    let minimum = minimum(&settings)?;
    let mut cache_rows = Vec::new();
    for budget in std::iter::successors(Some(minimum), |budget| budget.checked_add(budget / 2)) {
        let loader = settings.clone().cache_bytes(budget).build()?;
        cache_rows.push(loader.cache_rows());
        if loader.is_resident() {
            break;
        }
    }
    Ok(json!({"minimum_bytes": minimum, "cache_rows": cache_rows}))
}

/// Fills of several reads of 4 MiB, each of which adds a margin. The file is a hole, of which little is read.
fn large() -> Result<Records> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("x.bin");
    File::create(&path)?.set_len(48 << 20)?;
    let data = Dataset::open_raw("x", &path, DType::F32, &[40], (48 << 20) % 160)?;
    let cases = [
        ("large", data.clone(), col("x")),
        ("large-splice", data.clone(), col("x").splice(5, 5, None)),
        ("large-splice-of-range", data.take(1000..300_000)?, col("x").splice(5, 5, None)),
        ("large-windows", data.windows("x", 33, 8)?, col("x")),
    ];
    let settings = |data, column| Loader::builder(&data).columns([column]).bunch_size(3).device(Device::Cpu);
    Ok(cases.map(|(name, data, column)| (name.to_owned(), ladder(settings(data, column)))).into())
}

pub fn records() -> Records {
    let cases = cases::all();
    // With bunches of one row, no rounding hides a change.
    let small = cases.iter().map(|case| (case.name.clone(), ladder(case.builder().bunch_size(1))));
    small.chain(large().unwrap()).collect()
}

#[test]
fn a_budget_gives_the_cache_rows_that_it_gave() {
    frozen::assert_kept(frozen::read("budgets"), records());
}

//! The order in which a `Cache` gives back the rows that were pushed.

use bunchline::{Cache, CacheBuilder, DType, Device, Rows, Tail};
use serde_json::{Value, json};

use crate::frozen::{self, Records, Result, digest};

fn record(settings: CacheBuilder) -> Result<Value> {
    let (mut cache, mut bunches) = (settings.column("id", DType::U32, &[]).device(Device::Cpu).build()?, Vec::new());
    for push in Vec::from_iter(0..1003u32).chunks(37) {
        cache.push(&[Rows::host(push)])?;
        bunches.extend(std::iter::from_fn(|| cache.take().transpose()));
    }
    cache.finish()?;
    bunches.extend(std::iter::from_fn(|| cache.take().transpose()));
    Ok(json!({"bunches": digest(bunches)?, "discarded": cache.discarded()}))
}

pub fn records() -> Records {
    let cache = || Cache::builder(160, 16);
    let cases = [
        ("default", cache()),
        ("keep", cache().seed(7).keep(0.5).tail(Tail::Short)),
        ("pad", cache().seed(8).keep(0.25).tail(Tail::Pad)),
        ("unshuffled", cache().shuffle(false)),
    ];
    cases.map(|(name, settings)| (name.to_owned(), record(settings))).into()
}

#[test]
fn a_cache_gives_the_bunches_that_it_gave() {
    frozen::assert_kept(frozen::read("pushed"), records());
}

//! Columns of times, whatever format they come from.

use super::{Column, Dataset, Input};
use crate::dtype::DType;
use crate::format::Array;
use crate::view::{TimeUnit, View};
use crate::{Packer, Result};

fn times(values: &[i64], unit: Option<TimeUnit>) -> Dataset {
    let plain = Dataset::from_vec("t", values.to_vec(), &[values.len()]).unwrap();
    let (shape, view) = (plain.columns[0].shape().into(), View { unit, ..plain.columns[0].view().clone() });
    Dataset::from_array("t", Array { name: None, dtype: DType::I64, shape, view }).unwrap()
}

#[test]
fn a_unit_survives_views_packing_and_the_cache_folder() {
    let (data, folder) = (times(&[1, 2, 3, 4], Some(TimeUnit::Milliseconds)), tempfile::tempdir().unwrap());
    let path = folder.path().join("t.bpk");
    Packer::new().pack(&data, &path).unwrap();
    let mut all = vec![data.take(1..3), data.windows("t", 2, 1).unwrap().flatten(), Dataset::open(&path)];
    all.push(Dataset::join(data.split([0.5, 0.5], 0).unwrap()));
    #[cfg(feature = "deflate")]
    {
        let zipped = path.with_extension("bpk.gz");
        let mut out = flate2::write::GzEncoder::new(std::fs::File::create(&zipped).unwrap(), Default::default());
        std::io::copy(&mut std::fs::File::open(&path).unwrap(), &mut out).and_then(|_| out.finish()).unwrap();
        all.extend((0..2).map(|_| Dataset::options().cache_dir(folder.path()).open(&zipped)));
        assert_eq!(crate::CacheDir::new(folder.path()).entries().unwrap().len(), 1);
    }
    for (case, data) in all.into_iter().enumerate() {
        assert_eq!(data.unwrap().columns[0].unit(), Some(TimeUnit::Milliseconds), "case {case}");
    }
}

#[test]
fn columns_of_different_units_are_not_joined() {
    let join = |first| Dataset::join([times(&[1], first), times(&[1], Some(TimeUnit::Seconds))]);
    let error = join(Some(TimeUnit::Days)).unwrap_err().to_string();
    assert!(error.contains("s in memory") && error.contains("D in memory"), "{error}");
    assert_eq!(join(None).unwrap().columns[0].unit(), Some(TimeUnit::Seconds), "plain numbers take the unit");
}

#[test]
fn times_take_the_unit_of_the_training_set_unless_that_loses_one() {
    let like = |values: &[i64], unit| -> Result<Column> {
        let options = Dataset::options().like(&times(&[0], Some(TimeUnit::Milliseconds)));
        Ok(options.join([Input::Data(times(values, unit))])?.columns[0].clone())
    };
    for (value, unit) in [(-2, Some(TimeUnit::Seconds)), (-2_000_000, Some(TimeUnit::Microseconds)), (-2000, None)] {
        let column = like(&[value], unit).unwrap();
        assert_eq!((column.read::<i64>().unwrap(), column.unit()), (vec![-2000], Some(TimeUnit::Milliseconds)));
    }
    for (value, unit) in [(1500, TimeUnit::Microseconds), (i64::MAX / 100, TimeUnit::Seconds)] {
        let error = like(&[0, value], Some(unit)).unwrap_err().to_string();
        assert!(error.contains("row 1") && error.contains("unit, ms"), "{error}");
    }
}

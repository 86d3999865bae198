//! Record batches in memory.

use std::sync::Arc;

use bunchline::arrow_array::types::Int8Type;
use bunchline::arrow_array::{
    ArrayRef, DictionaryArray, Float32Array, Int64Array, RecordBatch, RecordBatchIterator, RecordBatchReader,
};
use bunchline::{Dataset, Input, RecordBatches};

use crate::{assert_refused, names};

fn batch() -> RecordBatch {
    let columns: [(_, ArrayRef); 3] = [
        ("id", Arc::new(Int64Array::from(vec![2, 0, 1, i64::MAX]))),
        ("x", Arc::new(Float32Array::from(vec![None, Some(0.5), Some(1.5), Some(2.5)]))),
        ("kind", Arc::new(DictionaryArray::<Int8Type>::from_iter(["a", "c", "b", "c"]))),
    ];
    RecordBatch::try_from_iter(columns).unwrap()
}

fn reader<const N: usize>(batches: [RecordBatch; N]) -> impl RecordBatchReader {
    RecordBatchIterator::new(batches.map(Ok), batch().schema())
}

fn held() -> RecordBatches {
    RecordBatches::read(reader([batch().slice(0, 2), batch().slice(2, 0), batch().slice(2, 2)])).unwrap()
}

#[test]
fn batches_take_the_options_of_files() {
    let data = Dataset::options().fill(-1.0).codes(["kind"]).batches(reader([batch().slice(3, 1), batch()])).unwrap();
    assert_eq!(data.column("id").unwrap().read::<i64>().unwrap(), [i64::MAX, 2, 0, 1, i64::MAX]);
    assert_eq!(data.column("x").unwrap().read::<f32>().unwrap(), [2.5, -1.0, 0.5, 1.5, 2.5]);
    assert_eq!(data.column("kind").unwrap().read::<i64>().unwrap(), [2, 0, 2, 1, 2]);
    assert_eq!(data.files().count(), 0);
    assert_refused(Dataset::from_batches(reader([batch().slice(1, 3), batch()])), &["row 3", "\"x\"", "null"]);
    let empty = Dataset::from_batches(reader([])).unwrap();
    assert_eq!((names(&empty), empty.rows().unwrap()), (vec!["id", "x"], 0));
}

#[test]
fn only_the_rows_that_are_taken_are_read() {
    let open = |rows: Vec<u64>| {
        let batches = held().only_rows(rows).with_names("id", ["p", "q"]);
        Dataset::options().codes(["kind"]).join([Input::Batches(batches)])
    };
    let data = open(vec![2, 1, 2]).unwrap();
    let [id, x, kind] = data.columns() else { panic!("{data:?}") };
    assert_eq!((id.read::<i64>().unwrap(), id.classes().unwrap()), (vec![1, 0, 1], &["p", "q"].map(String::from)[..]));
    assert_eq!(x.read::<f32>().unwrap(), [1.5, 0.5, 1.5]);
    assert_eq!(kind.classes().unwrap(), ["b", "c"]);
    assert_eq!(open(vec![3]).unwrap().columns()[0].classes(), None);
    assert_refused(open(vec![4]), &["row 4", "4 rows"]);
}

#[test]
fn the_owner_is_kept_while_a_column_lies_in_its_memory() {
    let owner = Arc::new(());
    let batches = held().with_owner(Arc::clone(&owner));
    let data = Dataset::options().fill(0.0).join([Input::Batches(batches)]).unwrap();
    let converted = data.select(["x"]).unwrap();
    assert_eq!(Arc::strong_count(&owner), 2);
    drop(data);
    assert_eq!((Arc::strong_count(&owner), converted.rows().unwrap()), (1, 4));
}

#[test]
fn a_batch_must_fit_the_schema() {
    for columns in [&[1, 0, 2][..], &[0]] {
        assert_refused(
            Dataset::from_batches(reader([batch(), batch().project(columns).unwrap()])),
            &["batch 1", "schema"],
        );
    }
}

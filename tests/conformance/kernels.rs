//! The GPU's kernels: each gives the reference's bytes, is chosen for its rows, and is dropped if it is wrong.

use bunchline::{Cache, Col, DType, Dataset, Rows, Tail, col};

use crate::gpu::{Caller, needs_gpu};
use crate::sparse::{converted, matrix};
use crate::support::*;
use crate::{reference, sim};

/// Columns that one kernel is made for.
struct Case {
    kernel: String,
    data: Dataset,
    columns: Vec<Col>,
    expected: Vec<Plain>,
}

impl Case {
    /// `x` as it is stored, and a label.
    fn new(kernel: impl Into<String>, x: Dataset, plain: Plain) -> Self {
        let y = Plain::noise("y", DType::I16, plain.rows, &[]);
        let label = converted(&y, DType::I64, |bits, _| reference::cast(DType::I16, DType::I64, bits));
        let data = Dataset::join([x, y.dataset()]).unwrap();
        let columns = vec![col("x"), col("y"), col("y").cast(DType::I64), col("@row")];
        Self { kernel: kernel.into(), data, columns, expected: vec![plain, y, label] }
    }

    fn dense(kernel: impl Into<String>, dtype: DType, rows: usize, elements: usize) -> Self {
        let x = Plain::noise("x", dtype, rows, &[elements]);
        Self::new(kernel, x.dataset(), x)
    }

    fn sparse(dtype: DType, rows: usize, elements: usize) -> Self {
        let x = matrix("x", dtype, rows, &[elements], |row| [elements / 20, 0, elements.min(1500)][row % 3]);
        Self::new(format!("sparse_{}", dtype.size()), x.data, x.dense)
    }

    fn normalized(mut self, to: DType) -> Self {
        let from = self.expected[0].dtype;
        self.columns[0] = col("x").normalize(72.9, 90.0).cast(to);
        self.expected[0] = converted(&self.expected[0], to, |bits, _| reference::normalize(from, to, bits, 72.9, 90.0));
        self
    }

    /// Checks an epoch's bytes. On the simulated driver, returns the launches of its kernel and of the general one.
    fn run(&self) -> Option<[u64; 2]> {
        let count = || sim::active().then(|| [self.kernel.as_str(), "general"].map(sim::launches));
        let (before, rows) = (count(), self.expected[0].rows);
        assert_epoch(
            &loader(&self.data).columns(self.columns.clone()).bunch_size(rows).build().unwrap(),
            &self.expected,
        );
        before.zip(count()).map(|(before, after)| [after[0] - before[0], after[1] - before[1]])
    }
}

/// One for each kernel. Each has more than one block, and ends within a block.
fn one_of_each() -> Vec<Case> {
    use DType::*;
    let mut cases = vec![Case::dense("scalars", F32, 300, 1), Case::dense("wide", F32, 9, 1024)];
    cases.extend([1, 2, 4, 8, 16].map(|width| Case::dense(format!("narrow_{width}"), U8, 301, 7 * width)));
    for from in [U8, I16, F16, BF16, F32] {
        cases.extend(
            [F32, F16, BF16].map(|to| Case::dense(format!("convert_{from}_{to}"), from, 11, 784).normalized(to)),
        );
    }
    cases.extend([U8, F16, F32].map(|dtype| Case::sparse(dtype, 37, 1001)));
    cases
}

#[test]
fn each_family_is_chosen_for_its_rows_and_checked_once() {
    if needs("the simulated driver's counters", sim::active()) {
        alone(&[], || {
            for case in one_of_each() {
                let ([first, checks], [second, general]) = (case.run().unwrap(), case.run().unwrap());
                assert!(first > 1 && second > 0, "{} was not chosen", case.kernel);
                assert_eq!((checks, general), (1, 0), "the general kernel beside {}", case.kernel);
            }
        });
    }
}

#[test]
fn a_wrong_family_gives_way_to_the_general_kernel() {
    if needs("the simulated driver's controls", sim::active()) {
        alone(&[], || {
            for case in one_of_each() {
                sim::break_kernel(&case.kernel);
                let ([checks, _], [later, general]) = (case.run().unwrap(), case.run().unwrap());
                assert!((checks, later) == (1, 0) && general > 0, "{} is still in use", case.kernel);
            }
        });
    }
}

#[test]
fn rows_may_end_anywhere_in_a_tile() {
    if needs_gpu() {
        // Around the lengths at which a tile has the most rows, and at which rows are no longer found by multiplying.
        let lengths = [(3, 600), (9, 600), (32_767, 3), (32_769, 3)];
        let mut cases = Vec::from(lengths.map(|(units, rows)| Case::dense("narrow_1", DType::U8, rows, units)));
        cases.extend([1, 4, 5, 127].map(|units| Case::dense("narrow_16", DType::F32, 1500 / units, 4 * units)));
        cases.extend([128, 129, 288].map(|units| Case::dense("wide", DType::F32, 5, 4 * units)));
        let lengths = [(256, 300), (32_767, 4), (32_768, 3), (32_769, 4)];
        cases.extend(lengths.map(|(elements, rows)| Case::sparse(DType::U8, rows, elements)));
        cases.push(Case::sparse(DType::F32, 3, 20_001).normalized(DType::BF16));
        for case in cases {
            assert!(case.run().is_none_or(|[launches, _]| launches > 0), "{} was not chosen", case.kernel);
        }
    }
}

/// Pushes `x` and its row numbers in runs of `step` rows, by turns from the host and the device, and twice over.
/// Checks that each delivered row is that of its number, and returns the numbers.
fn through_a_cache(x: &Plain, step: usize) -> Vec<i64> {
    let builder = cache(48, 4).column("x", x.dtype, &x.row_shape).column("id", DType::I64, &[]);
    let (mut cache, caller) = (builder.keep(0.25).slab_bunches(2).tail(Tail::Short).build().unwrap(), Caller::new());
    // One byte in, so that the rows are not aligned.
    let on_device = caller.stream.clone_htod(&[&[0], &x.bytes[..]].concat()).unwrap();
    let (all, mut order) = (Vec::from_iter(0..x.rows as i64), Vec::new());
    let mut drain = |cache: &mut Cache| {
        while let Some(bunch) = cache.take().unwrap() {
            let ids = numbers(&bunch, "id");
            x.assert_is(&bunch["x"], &ids);
            order.extend(ids);
        }
    };
    for _ in 0..2 {
        for (turn, ids) in all.chunks(step).enumerate() {
            let (bytes, address) = (x.pick(ids), caller.address(&on_device) + 1 + ids[0] as u64 * x.row_bytes() as u64);
            let rows = match turn % 2 {
                0 => Rows::host_bytes(x.dtype, &bytes),
                #[allow(unsafe_code)]
                // SAFETY: these rows lie within the buffer, which is freed in order with the stream.
                _ => unsafe { Rows::device(x.dtype, address, bytes.len(), caller.handle) },
            };
            cache.push(&[rows, Rows::host(ids)]).unwrap();
            drain(&mut cache);
        }
        cache.finish().unwrap();
        drain(&mut cache);
    }
    order
}

#[test]
fn long_rows_stay_in_a_cache_and_come_in_the_order_of_short_ones() {
    if needs_gpu() {
        let expected = through_a_cache(&Plain::noise("x", DType::U8, 170, &[8]), 170);
        assert_distinct(&expected[..170], 170);
        for (row_bytes, step) in [(257, 7), (264, 31), (2048, 101)] {
            assert_eq!(through_a_cache(&Plain::noise("x", DType::U8, 170, &[row_bytes]), step), expected);
        }
    }
}

#[test]
fn a_cache_moves_its_kept_rows_where_the_scatter_is_wrong() {
    if needs("the simulated driver's controls", sim::active()) {
        alone(&[], || {
            sim::break_kernel("scatter");
            let x = Plain::noise("x", DType::U8, 100, &[256]);
            let (first, checks) = (through_a_cache(&x, 31), sim::launches("scatter"));
            assert_eq!((through_a_cache(&x, 7), sim::launches("scatter")), (first, checks));
        });
    }
}

#[test]
fn a_cache_writes_and_reads_a_long_row_once_and_gathers_a_fill_in_one_go() {
    if needs("the simulated driver's counters", sim::active()) {
        alone(&[], || {
            let mut cache = cache(64, 4).column("x", DType::U8, &[2048]).keep(0.5).slab_bunches(2).build().unwrap();
            let (rows, count) = (vec![1u8; 8 * 2048], || ["scatter", "wide", "general"].map(sim::launches));
            let mut push = |times| {
                (0..times).for_each(|_| cache.push(&[Rows::host(&rows)]).unwrap());
                let (first, launches) = (cache.take().unwrap(), count());
                assert_eq!((first.into_iter().chain(std::iter::from_fn(|| cache.take().unwrap()))).count(), 8);
                assert_eq!(count(), launches);
                launches
            };
            let (before, after) = (push(8), push(4));
            // Four pushes and four slabs. The kept rows are not gathered.
            assert_eq!([0, 1, 2].map(|index| after[index] - before[index]), [4, 4, 0]);
        });
    }
}

/// Runs two epochs of narrow rows with a label and a flag, within `budget`. Returns the scatter's launches.
fn with_small_columns(budget: u64) -> Option<u64> {
    let plain = |name, dtype, row_shape: &[usize]| Plain::noise(name, dtype, 1000, row_shape);
    let stored = [plain("flag", DType::U8, &[]), plain("x", DType::F32, &[27]), plain("y", DType::I64, &[])];
    let last = Plain {
        bytes: stored[1].bytes.chunks(108).flat_map(|row| &row[100..]).copied().collect(),
        ..plain("x", DType::F32, &[2])
    };
    let columns = [col("flag"), col("x"), col("y"), col("x").slice(25..), col("@row")];
    let before = sim::active().then(|| sim::launches("scatter"));
    let loader = loader(&dataset(&stored)).columns(columns).bunch_size(20).cache(budget).build().unwrap();
    assert!(loader.is_resident());
    let expected = [&stored[..], &[last]].concat();
    assert_ne!(assert_epoch(&loader, &expected), assert_epoch(&loader, &expected));
    before.map(|before| sim::launches("scatter") - before)
}

#[test]
fn small_columns_are_put_beside_their_rows_once_where_the_budget_has_room() {
    if needs_gpu() {
        alone(&[], || {
            // The first time also has the launches of the check.
            let [_, roomy, tight] = [1 << 20, 1 << 20, 270_000].map(with_small_columns);
            assert!(matches!((roomy, tight), (Some(3), Some(0)) | (None, None)), "{roomy:?} and {tight:?} launches");
        });
    }
}

#[test]
fn columns_stay_apart_where_the_scatter_is_wrong() {
    if needs("the simulated driver's controls", sim::active()) {
        alone(&[], || {
            sim::break_kernel("scatter");
            assert_ne!(with_small_columns(1 << 20), Some(0));
            assert_eq!(with_small_columns(1 << 20), Some(0));
        });
    }
}

#[test]
fn scalars_are_cast_between_all_integer_types() {
    use DType::*;
    const INTEGERS: [DType; 8] = [U8, I8, U16, I16, U32, I32, U64, I64];
    if needs_gpu() {
        for from in INTEGERS {
            // Every type holds the values up to 127, and a signed one also those down to -128.
            let is_signed = |dtype| matches!(dtype, I8 | I16 | I32 | I64);
            let values = |dtype: DType, low: i64| {
                let bytes = (low..128).flat_map(|value| value.to_le_bytes().into_iter().take(dtype.size())).collect();
                Plain { name: "x".into(), dtype, rows: (128 - low) as usize, row_shape: vec![], bytes }
            };
            for signed in [false, is_signed(from)] {
                let targets = INTEGERS.into_iter().filter(|&to| !signed || is_signed(to));
                let low = if signed { -128 } else { 0 };
                let columns = targets.clone().map(|to| col("x").cast(to)).chain([col("@row")]).collect();
                let expected = targets.map(|to| values(to, low)).collect();
                let case = Case { kernel: "scalars".into(), data: values(from, low).dataset(), columns, expected };
                assert!(case.run().is_none_or(|[launches, _]| launches > 0));
            }
        }
    }
}

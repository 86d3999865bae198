//! Splits that give each part its share of every class.

use bunchline::Dataset;

use crate::assert_refused;

fn labelled<T: bunchline::Element>(labels: Vec<T>) -> Dataset {
    let rows = labels.len();
    let numbers = Dataset::from_vec("row", Vec::from_iter(0..rows as i64), &[rows]);
    Dataset::join([numbers.unwrap(), Dataset::from_vec("y", labels, &[rows]).unwrap()]).unwrap()
}

fn rows(data: &Dataset, shares: &[f64], seed: u64) -> Vec<Vec<i64>> {
    let parts = data.split_stratified("y", shares, seed).unwrap();
    parts.iter().map(|part| part.column("row").unwrap().read().unwrap()).collect()
}

/// One class has half of the rows, and most have a few.
fn skewed() -> Vec<i64> {
    (1..=5000i64).map(|row| if row % 2 == 0 { 0 } else { 5000 / (row * 7919 % 5000 + 1) + row % 700 }).collect()
}

#[test]
fn each_row_is_in_one_part_and_each_class_has_its_shares() {
    let (labels, shares) = (skewed(), [0.65, 0.2, 0.15]);
    let parts = rows(&labelled(labels.clone()), &shares, 1);
    assert_eq!(Vec::from_iter(parts.iter().map(Vec::len)), [3250, 1000, 750]);
    let mut all = parts.concat();
    all.sort_unstable();
    assert!(all.into_iter().eq(0..5000) && parts.iter().all(|part| part.is_sorted()));
    for (part, share) in parts.iter().zip(shares) {
        let mut errors = vec![0.0f64; 6000];
        labels.iter().for_each(|&class| errors[class as usize] -= share);
        part.iter().for_each(|&row| errors[labels[row as usize] as usize] += 1.0);
        assert!(errors.iter().all(|error| error.abs() < 1.0));
    }
    assert_ne!(rows(&labelled(labels), &shares, 2), parts);
}

/// A failure here means that users' seeds would give other rows: fix the code, and never the numbers.
#[test]
fn the_split_of_a_seed_is_frozen() {
    let small = rows(&labelled(vec![0u8, 0, 1, 0, 1, 2, 0, 1, 0, 0]), &[0.7, 0.3], 0);
    let checksum = |rows: &Vec<i64>| (1..).zip(rows).map(|(nth, row)| nth * row).sum::<i64>();
    let large = Vec::from_iter(rows(&labelled(skewed()), &[0.65, 0.2, 0.1, 0.05], 7).iter().map(checksum));
    assert_eq!(small, [vec![0, 1, 2, 4, 5, 8, 9], vec![3, 6, 7]]);
    assert_eq!(large, [17_707_583_653, 1_671_831_973, 403_815_403, 101_907_090]);
}

#[test]
fn the_dtype_and_the_name_of_the_label_play_no_part() {
    let data = labelled(skewed());
    let parts = rows(&data, &[0.8, 0.2], 0);
    assert_eq!(rows(&labelled(skewed().iter().map(|&class| class as f32).collect()), &[0.8, 0.2], 0), parts);
    for name in ["y", "labels"] {
        let valid = data.with_label("y").unwrap().split_stratified(name, [0.8, 0.2], 0).unwrap().remove(1);
        assert!(valid.columns()[0].read::<f32>().unwrap().iter().map(|&row| row as i64).eq(parts[1].clone()));
    }
    assert_refused(data.split_stratified("z", [0.8, 0.2], 0), &["\"z\"", "no such column"]);
    assert_refused(data.split_stratified("y", [0.8, 0.3], 0), &["add up to 1"]);
}

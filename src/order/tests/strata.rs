use crate::order::{Strata, part_sizes};

/// The rows that each class gives each part.
fn counts(shares: &[f64], classes: &[u64], seed: u64) -> Vec<Vec<u64>> {
    let (mut strata, mut rows) = (Strata::new(shares, classes, seed).unwrap(), 0..);
    let deal = |(class, &size): (usize, &u64)| {
        let mut counts = vec![0; shares.len()];
        rows.by_ref().take(size as usize).for_each(|row| counts[strata.draw(class, row).unwrap()] += 1);
        assert_eq!(strata.draw(class, 0), None);
        counts
    };
    classes.iter().enumerate().map(deal).collect()
}

/// How far the furthest class is from its share of a part, once the parts are known to have their sizes.
fn worst_error(shares: &[f64], classes: &[u64], seed: u64) -> f64 {
    let (counts, total) = (counts(shares, classes, seed), shares.iter().sum::<f64>());
    let sizes = Vec::from_iter((0..shares.len()).map(|part| counts.iter().map(|class| class[part]).sum::<u64>()));
    assert_eq!(sizes, part_sizes(shares, classes.iter().sum()), "{shares:?} of {classes:?}");
    let errors = counts.iter().zip(classes).flat_map(|(counts, &size)| {
        counts.iter().zip(shares).map(move |(&count, share)| (count as f64 - share / total * size as f64).abs())
    });
    errors.fold(0.0, f64::max)
}

#[test]
fn classes_get_their_shares_and_parts_their_sizes() {
    let mut state = 1u64;
    let mut below = |limit: u64| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 33) % limit
    };
    for seed in 0..3000 {
        let shares = Vec::from_iter((0..2 + below(6)).map(|part| (below(9) + u64::from(part == 0)) as f64));
        let largest = [1, 3, 12, 200][below(4) as usize];
        let mut classes = Vec::from_iter((0..below(40)).map(|_| 1 + below(largest)));
        // With this many rows, no part needs one more than its share in order not to be empty.
        classes.push(64 + below(50));
        let error = worst_error(&shares, &classes, seed);
        assert!(error < 1.0, "{error} for {shares:?} of {classes:?}");
    }
}

#[test]
fn whole_shares_are_exact_beside_many_rare_classes() {
    let classes = [vec![1; 5000], vec![10; 50], Vec::from_iter(2..60)].concat();
    let counts = counts(&[0.7, 0.2, 0.1], &classes, 3);
    assert!(counts[5000..5050].iter().all(|class| class == &[7, 2, 1]));
    assert!(worst_error(&[0.7, 0.2, 0.1], &classes, 3) < 1.0);
    assert!(worst_error(&[0.001; 1000], &classes, 3) < 1.0);
}

#[test]
fn a_part_with_a_share_is_not_left_empty() {
    assert_eq!(counts(&[0.998, 0.001, 0.001], &[10], 0), [[8, 1, 1]]);
    assert!(worst_error(&[0.998, 0.001, 0.001], &[5, 5], 0) < 1.0);
    assert!(counts(&[0.5, 0.5], &[], 0).is_empty());
}

#[test]
fn every_row_of_a_class_has_the_same_chance() {
    let (seeds, mut chosen) = (2000, [0.0f64; 10]);
    for seed in 0..seeds {
        let mut strata = Strata::new(&[0.7, 0.3], &[10], seed).unwrap();
        (0..10).for_each(|row| chosen[row] += strata.draw(0, row as u64).unwrap() as f64);
    }
    let chi_square: f64 = chosen.iter().map(|count| (count - 600.0).powi(2) / 600.0).sum();
    // The 99.9th percentile for 9 degrees of freedom.
    assert!(chi_square < 27.9, "{chi_square} for {chosen:?}");
}

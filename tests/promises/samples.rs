//! Synthetic data. The frozen hashes follow from it, so it never changes.

use std::ops::Range;

use bunchline::{Dataset, Element, Tile};

pub fn noise(number: u64) -> u64 {
    let mixed = (number + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    (mixed ^ mixed >> 29).wrapping_mul(0xBF58_476D_1CE4_E5B9) >> 32
}

/// A column whose elements are `value` of their places, counted from row 0.
pub fn column<T: Element>(name: &str, rows: Range<u64>, row_shape: &[usize], value: impl Fn(u64) -> T) -> Dataset {
    let width = row_shape.iter().product::<usize>() as u64;
    let shape = [&[(rows.end - rows.start) as usize], row_shape].concat();
    Dataset::from_vec(name, (rows.start * width..rows.end * width).map(value).collect(), &shape).unwrap()
}

/// `id` tells the rows apart, `y` is one of 5 uneven classes in runs, `w` is a weight and `g` is a run of 13 rows.
pub fn dense(rows: Range<u64>) -> Dataset {
    let columns = [
        column("x", rows.clone(), &[4, 2], |at| (noise(at) % 64) as f32 / 4.0 - 3.0),
        column("id", rows.clone(), &[], |row| row as i32),
        column("y", rows.clone(), &[], |row| (row % 250 / 10).isqrt() as u8),
        column("w", rows.clone(), &[], |row| (noise(row) % 9) as f32 / 2.0),
        column("g", rows, &[], |row| (row / 13) as u16),
    ];
    Dataset::join(columns).unwrap()
}

/// As [`dense`], with an `x` of 40 elements that is sparse. Some rows are empty, and a few are full.
pub fn sparse(rows: Range<u64>) -> Dataset {
    fn tile<T: Element>(values: Vec<T>) -> Tile {
        let cells = values.len() as u64;
        Tile::from_vec(values, cells, 1).unwrap()
    }
    let (mut values, mut indices, mut ends) = (Vec::new(), Vec::new(), vec![0i64]);
    for row in rows.clone() {
        for place in (0..40).filter(|place| row % 97 == 5 || noise(row * 40 + place) % 32 < row % 5) {
            values.push((noise(row + place) % 50 + 1) as f32);
            indices.push(place as i32);
        }
        ends.push(values.len() as i64);
    }
    let x = Dataset::from_csr("x", tile(values), tile(indices), tile(ends), &[40]).unwrap();
    Dataset::join([x, dense(rows).select(["id", "y", "w", "g"]).unwrap()]).unwrap()
}

/// A table with numbers, blanks and two columns of text.
pub fn csv(rows: Range<u64>) -> String {
    let line = |row| {
        let age = if row % 17 == 3 { String::new() } else { (noise(row) % 90).to_string() };
        let (city, kind) = (["Oslo", "Lima", "Pune"][noise(row) as usize % 3], ["dog", "cat"][row as usize / 90 % 2]);
        format!("{row},{}.25,{age},{city},{kind}\n", noise(row) % 100)
    };
    "id,price,age,city,kind\n".to_owned() + &rows.map(line).collect::<String>()
}

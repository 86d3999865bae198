//! Columns of dates and timestamps. The expected counts are NumPy's.

use bunchline::{Dataset, Result};

use super::{open, open_shards, read};
use crate::assert_refused;

fn times(shards: &[&[&str]]) -> Result<Vec<i64>> {
    let shards = Vec::from_iter(shards.iter().map(|cells| format!("t;x\n{};1\n", cells.join(";1\n"))));
    let data = open_shards(Dataset::options().times(["t"]), &Vec::from_iter(shards.iter().map(String::as_bytes)))?;
    Ok(read(&data, "t"))
}

#[test]
fn dates_count_days() {
    let counts = vec![19782, -1, 19782, -719162];
    assert_eq!(times(&[&["2024-02-29", "1969-12-31", "20240229", "0001-01-01"]]).unwrap(), counts);
}

#[test]
fn timestamps_count_microseconds_in_utc() {
    let cells = [
        "2024-02-29T09:30:00",
        "2024-02-29 09:30",
        "2024-02-29T09:30:00.000000000Z",
        "2024-02-29 09:30:00 UTC",
        "2024-02-29T15:00:00+05:30",
        "2024-02-29 10:30:00+01",
        "2024-02-28 23:30:00,0 -1000",
        "20240229T093000Z",
    ];
    assert_eq!(times(&[&cells]).unwrap(), vec![1_709_199_000_000_000; 8]);
    assert_eq!(times(&[&["1969-12-31T23:59:59.5"]]).unwrap(), [-500_000]);
}

#[test]
fn shards_share_the_finest_unit() {
    let (day, second, nano) = (["1970-01-02"], ["1970-01-01T00:00:01"], ["1970-01-01T00:00:00.000000007"]);
    assert_eq!(times(&[&day, &second]).unwrap(), vec![86_400_000_000, 1_000_000]);
    assert_eq!(times(&[&second, &nano]).unwrap(), vec![1_000_000_000, 7]);
    assert_refused(times(&[&nano, &["9999-12-31"]]), &["t-1.csv", "line 2", "nanoseconds"]);
}

#[test]
fn anything_else_is_refused_even_with_a_fill() {
    let cells = [
        "01/02/2024",
        "01-02-03",
        "2023-02-29",
        "2024-02",
        "2024",
        "1709199000",
        "09:30:00",
        "2024-02-29T25:00:00",
        "2024-02-29T09:30:99",
        "2024-02-29 09:30 PM",
        "2024-02-29 09:30:00 EST",
        "2024-02-29T09:30:00.0000000001",
        "soon",
    ];
    for cell in cells {
        let opened = open(Dataset::options().times(["t"]).fill(0.0), &format!("t,x\n2024-01-01,1\n{cell},2\n"));
        assert_refused(opened, &["line 3", "column \"t\"", cell, "ISO 8601"]);
    }
}

#[test]
fn a_blank_time_is_missing() {
    let text = "t,x\n1970-01-03,1\n,2\nNaT,3\nNA,4\n";
    assert_refused(open(Dataset::options().times(["t"]), text), &["line 3", "blank", "--fill"]);
    assert_eq!(read::<i64>(&open(Dataset::options().times(["t"]).fill(-1.0), text).unwrap(), "t"), [2, -1, -1, -1]);
}

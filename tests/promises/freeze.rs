//! Writes `tests/fixtures/release-1`. That folder's `generate.sh` runs this on release 1's sources.

use std::fs;

use serde_json::Value;

use crate::frozen::{self, ALL_FEATURES, Records, Result, fixture};
use crate::orders::Run;
use crate::{budgets, cases, files, pushed, states};

fn write(topic: &str, records: Records) {
    let line = |(name, record): (String, Result<Value>)| {
        format!("{name:?}: {}", record.unwrap_or_else(|error| panic!("{topic}: {name}: {error}")))
    };
    let lines: Vec<_> = records.into_iter().map(line).collect();
    fs::write(frozen::path(topic), format!("{{\n{}\n}}\n", lines.join(",\n"))).unwrap();
    assert_eq!(frozen::read(topic).len(), lines.len(), "two cases have one name");
}

fn order(run: Run) -> Result<Value> {
    let mut record = run.record()?;
    if let Some(rest) = states::regrouped(run, serde_json::from_value(record["state"].clone())?)? {
        record["regrouped"] = rest.into();
    }
    Ok(record)
}

#[test]
#[ignore = "it writes the fixtures, which only tests/fixtures/release-1/generate.sh may ask for"]
fn write_the_fixtures() {
    assert!(ALL_FEATURES && std::env::var_os("BUNCHLINE_IS_RELEASE_1").is_some(), "run generate.sh");
    for file in files::all() {
        let path = fixture("release-1").join(file.name);
        if !path.exists() {
            file.write(&path).unwrap();
        }
    }
    write("columns", files::records());
    write("budgets", budgets::records());
    write("pushed", pushed::records());
    write("orders", Run::all(&cases::all()).map(|run| (run.name(), order(run))).collect());
}

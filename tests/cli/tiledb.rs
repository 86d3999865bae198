//! The commands on a SOMA experiment.

use bunchline::Dataset;
use serde_json::json;

use crate::Folder;

fn experiment() -> Folder {
    let folder = Folder::new();
    crate::archive::unpack("tiledb/arrays.tar.gz", "soma_experiment", &folder.path(""));
    folder
}

#[test]
fn each_command_takes_an_experiment_and_its_label() {
    let (folder, source) = (experiment(), "soma_experiment --label cell_type");
    let columns = &folder.json(&format!("inspect {source}"))["columns"];
    assert_eq!((&columns[0]["shape"], &columns[1]["classes"]), (&json!([200, 2500]), &json!(["B", "NK", "T"])));
    folder.stdout(&format!("feed {source} --no-shuffle --save fed.bpk"));
    folder.stdout(&format!("pack {source} -o packed.bpk"));
    for file in ["fed.bpk", "packed.bpk"] {
        assert_eq!(folder.read::<f32>(file, "features"), folder.read::<f32>("soma_experiment", "X"));
        assert_eq!(folder.read::<i64>(file, "labels"), folder.read::<i64>("soma_experiment", "cell_type"));
    }
    let packed = Dataset::open(folder.path("packed.bpk")).unwrap();
    assert!(packed.columns()[0].is_sparse());
    assert_eq!(packed.columns()[1].classes().unwrap(), ["B", "NK", "T"]);
    folder.assert_fails("inspect soma_experiment/ms", 1, "\"RNA/X/data\"");
}

#[test]
fn streaming_bands_warns_and_points_to_pack() {
    let output = experiment().command("feed soma_experiment --bunch-size 10 --cache-rows 50").output().unwrap();
    let warning = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{warning}");
    assert_eq!(warning.matches("`bunchline pack --shuffle SEED`").count(), 1, "{warning}");
}

//! The commands on AnnData.

use serde_json::json;

use crate::Folder;

fn cells() -> Folder {
    let folder = Folder::new();
    crate::archive::unpack("anndata/anndata-0.14.0.tar.gz", "", &folder.path(""));
    folder
}

#[test]
fn the_names_of_genes_are_shown_packed_and_selected() {
    let folder = cells();
    assert!(folder.stdout("inspect csc.h5ad").contains("sparse  names: \"CD4\", \"CD8A\", \"MT-CO1\", and 4 more"));
    folder.stdout("pack gzip.h5ad --label cell_type -o packed.bpk");
    assert_eq!(folder.json("inspect packed.bpk")["columns"][0]["names"][6], json!("β-actin"));
    let feed = "feed packed.bpk --no-shuffle --save fed.bpk --steps features=select";
    folder.stdout(&format!("{feed}([C1orf112,'7',RP11-34P13.3,0])"));
    assert_eq!(folder.read::<f32>("fed.bpk", "features")[..8], [0.0, 0.0, 4.0, 1.0, 0.0, 16.0, 0.0, 0.0]);
    folder.assert_fails(&format!("{feed}('a=(b,c')"), 1, "select names \"a=(b,c\"");
}

#[test]
fn streaming_chunks_warns_and_the_command_in_the_warning_cures_it() {
    let folder = cells();
    let warnings = |source: &str| {
        let output = folder.command(&format!("feed {source} --bunch-size 5 --cache-rows 20")).output().unwrap();
        assert!(output.status.success());
        String::from_utf8(output.stderr).unwrap()
    };
    assert_eq!(warnings("gzip.h5ad --label cell_type").matches("`bunchline pack --shuffle SEED`").count(), 1);
    folder.stdout("pack --shuffle 0 gzip.h5ad --label cell_type -o packed.bpk");
    assert_eq!(warnings("packed.bpk"), "");
    assert!(!folder.read::<i64>("packed.bpk", "labels").is_sorted());
}

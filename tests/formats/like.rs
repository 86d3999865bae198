//! A test set like a training set, the unknown class, and each column's fill.

use bunchline::{DType, Dataset, Element, Input, OpenOptions, Packer, Result};

use crate::scratch::Folder;
use crate::{assert_refused, fixture, names};

const TRAIN: &str = "id,age,price,city,kind\n1,30,0.5,Oslo,dog\n2,,1.5,Lima,cat\n3,50,2.5,007,owl\n";

impl Folder {
    fn open_text(&self, options: OpenOptions, name: &str, text: &str) -> Result<Dataset> {
        options.open(self.write(name, text))
    }

    fn train(&self, options: OpenOptions) -> Dataset {
        let options = options.skip(["id"]).codes(["city"]).fill_column("age", -1.0).fill_column("price", 0.25);
        self.open_text(options, "train.csv", TRAIN).unwrap()
    }

    fn test(&self, train: &Dataset, text: &str) -> Result<Dataset> {
        self.open_text(options().like(train), "test.csv", text)
    }

    fn packed(&self, data: &Dataset, name: &str) -> Dataset {
        Packer::new().tile_rows(1).shard_size(64).pack(data, self.path(name)).unwrap();
        Dataset::open(self.path(name)).unwrap()
    }
}

fn options() -> OpenOptions {
    Dataset::options()
}

fn read<T: Element>(data: &Dataset, name: &str) -> Vec<T> {
    data.column(name).unwrap().read().unwrap()
}

fn classes<'a>(data: &'a Dataset, name: &str) -> &'a [String] {
    data.column(name).unwrap().classes().unwrap()
}

fn column<T: Element>(name: &str, values: &[T]) -> Dataset {
    Dataset::from_vec(name, values.to_vec(), &[values.len()]).unwrap()
}

fn like(train: &Dataset, test: Dataset) -> Result<Dataset> {
    options().like(train).join([Input::Data(test)])
}

#[test]
fn a_test_set_gets_the_order_dtypes_classes_and_fills() {
    let folder = Folder::new();
    let train = folder.train(options());
    // Its prices are integers, its cities look like numbers, its ages are all blank, and `extra` cannot be read.
    let test = folder.test(&train, "city,extra,price,age\n007,5%,3,\n007,2,,\n").unwrap();
    assert_eq!(names(&test), ["age", "price", "city"]);
    assert_eq!((read::<i64>(&test, "age"), read::<f64>(&test, "price")), (vec![-1, -1], vec![3.0, 0.25]));
    assert_eq!((classes(&test, "city"), read::<i64>(&test, "city")), (classes(&train, "city"), vec![0, 0]));

    let own_fill =
        folder.open_text(options().like(&train).fill(9.0), "test.csv", "city,price,age\nOslo,,NA\n").unwrap();
    assert_eq!((read::<i64>(&own_fill, "age"), read::<f64>(&own_fill, "price")), (vec![9], vec![9.0]));
}

#[test]
fn a_labelled_set_a_part_of_it_and_its_packed_file_give_the_same() {
    let folder = Folder::new();
    let train = folder.train(options().label("kind"));
    let part = train.split([0.5, 0.5], 0).unwrap().remove(1);
    let repacked = folder.packed(&folder.packed(&part, "a.bpk"), "b.bpk");
    for train in [&train, &part, &repacked] {
        let test = folder.test(train, "kind,city,price,age,id\nowl,Oslo,,0.5,x\ndog,Lima,7,,y\n").unwrap();
        assert_eq!(read::<f32>(&test, "features"), [0.5, 0.25, 2.0, -1.0, 7.0, 1.0]);
        assert_eq!(read::<i64>(&test, "labels"), [2, 1]);
        assert_eq!(classes(&test, "labels"), ["cat", "dog", "owl"]);
        let again = like(train, folder.packed(&test, "test.bpk")).unwrap();
        assert_eq!((read::<f32>(&again, "features").len(), read::<i64>(&again, "labels")), (6, vec![2, 1]));

        assert_eq!(names(&folder.test(train, "city,price,age\nOslo,1,2\n").unwrap()), ["features"]);
        assert_refused(folder.test(train, "city,price\nOslo,1\n"), &["\"age\"", "test.csv", "skip it in both"]);
    }
}

#[test]
fn the_frozen_file_with_units_and_recipes_still_shapes_a_test_set() {
    let (folder, train) = (Folder::new(), Dataset::open(fixture("packed-v1/recipes.bpk")).unwrap());
    assert_eq!(read::<f32>(&train, "features"), [30.5, 2.0, 1.0, -1.0, 1.0, 2.0]);
    assert_eq!(read::<i64>(&train, "labels"), [86_400_000_000, 1_500_000]);
    assert_eq!(train.column("labels").unwrap().unit(), Some(bunchline::TimeUnit::Microseconds));

    let test =
        folder.test(&train, "seen,day,city,7\n1970-01-03,1970-01-04,Rome,\n1970-01-01,1970-01-01,Oslo,4\n").unwrap();
    assert_eq!(read::<f32>(&test, "features"), [-1.0, 0.0, 3.0, 4.0, 2.0, 0.0]);
    assert_eq!(read::<i64>(&test, "labels"), [172_800_000_000, 0]);
}

#[test]
fn features_that_were_packed_apart_are_refused() {
    let folder = Folder::new();
    let train = folder.train(options().label("kind"));
    let apart = |text| {
        let test = folder.open_text(options().label("kind").codes(["city"]), "test.csv", text).unwrap();
        like(&train, folder.packed(&test, "test.bpk"))
    };
    assert_refused(apart("price,age,city,kind\n1,2,Oslo,dog\n"), &["test.bpk", "\"price\" for \"age\"", "--like"]);
    assert_refused(apart("age,price,city,kind\n1,2,Oslo,dog\n"), &["\"city\" has other codes"]);
}

#[test]
fn faults_name_the_file_the_row_and_the_remedy() {
    let folder = Folder::new();
    let train = folder.train(options());
    let test = |rows: &str| folder.test(&train, &format!("age,price,city\n1,2,Oslo\n{rows}\n"));
    assert_refused(test("1,2,Rome"), &["\"city\"", "row 1", "test.csv", "\"Rome\"", "--unknown"]);
    assert_refused(test("1,2,"), &["\"city\"", "line 3", "test.csv", "--unknown"]);
    assert_refused(test("1.5,2,Oslo"), &["\"age\"", "line 3", "test.csv", "1.5", "i64"]);
    assert_refused(test("1,9007199254740993,Oslo"), &["\"price\"", "line 3", "9007199254740993", "f64"]);
    assert_refused(folder.test(&train, "age,price,city\nold,1,Oslo\nnew,1,Oslo\n"), &["line 3", "\"new\"", "i64"]);
    assert_refused(folder.test(&train, "age,city\n1,Oslo\n"), &["\"price\"", "test.csv", "--skip"]);
    let without = folder.open_text(options().like(&train).skip(["price"]), "test.csv", "age,city\n1,Oslo\n");
    assert_eq!(names(&without.unwrap()), ["age", "city"]);

    folder.write("s-0.csv", "age,price,city\n1,2,Oslo\n1,2,Lima\n");
    folder.write("s-1.csv", "age,price,city\n1,2,Rome\n");
    assert_refused(options().like(&train).open(folder.path("s-*.csv")), &["row 0", "s-1.csv", "\"Rome\""]);
    assert_refused(options().like(&train).codes(["town"]).open(folder.path("s-0.csv")), &["\"town\"", "no such"]);
}

#[test]
fn arrays_are_converted_unless_a_value_would_be_lost() {
    let narrow = like(&column("x", &[0u8]), column("x", &[3.0f64, 255.0, 7.0])).unwrap();
    assert_eq!(read::<u8>(&narrow.take(1..3).unwrap(), "x"), [255, 7]);
    assert_eq!(read::<f32>(&like(&column("x", &[0f32]), column("x", &[0.1f64])).unwrap(), "x"), [0.1]);
    assert_eq!(read::<i64>(&like(&column("x", &[0i64]), column("x", &[-3i8])).unwrap(), "x"), [-3]);
    for lost in [256.0, -1.0, 0.5, f64::NAN] {
        assert_refused(like(&column("x", &[0u8]), column("x", &[1.0, lost])), &["row 1", "u8"]);
    }
    assert_refused(like(&column("x", &[0f32]), column("x", &[0, (1i32 << 24) + 1])), &["row 1", "16777217"]);
    assert_refused(like(&column("x", &[0f32]), column("x", &[1e39f64])), &["row 0", "f32"]);
    assert_refused(like(&column("x", &[0i64]), column("x", &[u64::MAX])), &["row 0"]);
    let pairs = Dataset::from_vec("x", vec![0u8; 2], &[1, 2]).unwrap();
    assert_refused(like(&column("x", &[0u8]), pairs), &["shape [2]", "[]"]);

    let coded = column("y", &[30i16]).with_classes("y", ["7", "30"]).unwrap();
    assert_eq!(read::<i64>(&like(&coded, column("y", &[30.0f32, 7.0])).unwrap(), "y"), [1, 0]);
    assert_refused(like(&column("y", &[0i64]), coded), &["text", "i64"]);
}

#[test]
fn a_plain_column_of_the_training_set_can_be_the_label() {
    let train = Dataset::join([column("a", &[0f32]), column("y", &[0u8]), column("b", &[0f32])]).unwrap();
    let test = [column("b", &[2i64]), column("a", &[1i64]), column("y", &[5i64])].map(Input::Data);
    let with = options().like(&train).label("y").join(test.clone()).unwrap();
    assert_eq!((read::<f32>(&with, "features"), read::<u8>(&with, "labels")), (vec![1.0, 2.0], vec![5]));
    assert_eq!(names(&options().like(&train).label("y").join(test[..2].to_vec()).unwrap()), ["features"]);
}

#[test]
fn features_without_a_recipe_serve_as_far_as_they_can() {
    // This is what release 1 packed with a label.
    let features = Dataset::from_vec("features", vec![0f32; 2], &[1, 2]).unwrap();
    let labels = column("labels", &[0i64]).with_classes("labels", ["cat", "0", "dog"]).unwrap();
    let (folder, text) = (Folder::new(), "a,b,kind\n1,2,dog\n");
    let train = folder.packed(&Dataset::join([features, labels]).unwrap(), "old.bpk");
    assert_refused(folder.test(&train, text), &["does not say", "--label", "pack the training set again"]);
    let labelled = || options().like(&train).label("kind");
    let test = folder.open_text(labelled(), "test.csv", text).unwrap();
    assert_eq!((read::<f32>(&test, "features"), read::<i64>(&test, "labels")), (vec![1.0, 2.0], vec![2]));
    assert_refused(folder.open_text(labelled(), "test.csv", "a,kind\n1,dog\n"), &["shape [1]"]);
    assert_refused(folder.open_text(labelled().codes(["b"]), "test.csv", text), &["cannot be repeated"]);
}

#[test]
fn blank_and_unseen_values_get_the_unknown_class() {
    let folder = Folder::new();
    let coded = || options().codes(["city", "user"]).unknown("<unk>");
    let train = folder.open_text(coded(), "train.csv", "city,user\nOslo,10.0\nLima,\nOslo,9.0\n").unwrap();
    assert_eq!(classes(&train, "city"), ["<unk>", "Lima", "Oslo"]);
    assert_eq!(classes(&train, "user"), ["10.0", "9.0", "<unk>"]);
    assert_eq!(read::<i64>(&train, "user"), [0, 2, 1]);
    for train in [&train, &folder.packed(&train, "train.bpk")] {
        let test = folder.test(train, "city,user\nRome,9\n,10\nLima,11\n").unwrap();
        assert_eq!((read::<i64>(&test, "city"), read::<i64>(&test, "user")), (vec![0, 0, 1], vec![1, 0, 2]));
    }
    let frequent = train.with_classes("city", ["Oslo"]).unwrap();
    assert_eq!(classes(&frequent, "city"), ["Oslo", "<unk>"]);
    assert_eq!(read::<i64>(&frequent, "city"), [0, 1, 0]);

    let ids = options().codes(["id"]).unknown("?").join([Input::Data(column("id", &[9u8, 10, 9]))]).unwrap();
    assert_eq!(classes(&ids, "id"), ["10", "9", "?"]);
    assert_eq!(read::<i64>(&like(&ids, column("id", &[9i64, 11])).unwrap(), "id"), [1, 2]);
}

#[test]
fn the_unknown_class_works_with_a_list_of_classes() {
    let (folder, text) = (Folder::new(), "x,y\n1,dog\n2,\n3,owl\n");
    let open =
        |listed: &[&str]| folder.open_text(options().label("y").classes(listed.to_vec()).unknown("?"), "t.csv", text);
    assert_eq!(read::<i64>(&open(&["cat", "dog"]).unwrap(), "labels"), [1, 2, 2]);
    assert_eq!(read::<i64>(&open(&["?", "dog"]).unwrap(), "labels"), [1, 0, 0]);
    let numbers = folder.open_text(options().label("y").unknown("?"), "t.csv", "x,y\n1,5\n").unwrap();
    assert_eq!(read::<i64>(&numbers, "labels"), [5]);
}

#[test]
fn a_fill_must_name_a_column() {
    let folder = Folder::new();
    let open = |options: OpenOptions| folder.open_text(options.fill(0.0), "t.csv", "a,b\n1,\n,2\n");
    let data = open(options().fill_column("b", -1.0)).unwrap();
    assert_eq!((read::<i64>(&data, "a"), read::<i64>(&data, "b")), (vec![1, 0], vec![-1, 2]));
    assert_refused(open(options().fill_column("c", 1.0)), &["\"c\"", "no such column"]);
    assert_refused(open(options().times(["c"])), &["\"c\"", "no such column"]);
}

#[test]
fn a_cache_folder_keeps_the_conversions_for_different_training_sets_apart() {
    let folder = Folder::new();
    folder.write("test.csv", "a,b\n1,\n2,07\n");
    let open = |train: OpenOptions, text| {
        let train = folder.open_text(train, "train.csv", text).unwrap();
        options().like(&train).cache_dir(folder.path("cache")).open(folder.path("test.csv")).unwrap()
    };
    for _ in 0..2 {
        assert_eq!(names(&open(options(), "a,c\n1,x\n")), ["a"]);
        assert_eq!(read::<i64>(&open(options().fill(-1.0), "a,b\n1,2\n"), "b"), [-1, 7]);
        assert_eq!(read::<i64>(&open(options().fill(-2.0), "a,b\n1,2\n"), "b"), [-2, 7]);
        assert_eq!(open(options().fill(-2.0), "a,b\n1,2.5\n").columns()[1].dtype(), DType::F64);
        assert_eq!(read::<i64>(&open(options().codes(["b"]).unknown("?"), "a,b\n1,07\n2,7\n"), "b"), [2, 0]);
    }
}

//! The index of pandas and the row names of R.

use bunchline::Dataset;

use super::{assert_shape, open, plain, read, words};
use crate::{assert_refused, fixture, names};

#[test]
fn the_index_of_pandas_is_no_feature() {
    let data = Dataset::options().label("kind").open(fixture("tables/pandas.csv")).unwrap();
    assert_eq!(read::<f32>(&data, "features"), [0.5, 4.0, 1.5, 5.0, 2.5, 6.0]);
    assert_eq!(read::<i64>(&data, "labels"), [1, 2, 0]);
}

#[test]
fn an_index_is_left_out_by_any_name_that_pandas_gives_it() {
    let text = "Unnamed: 0.1,Unnamed: 0,x,__index_level_0__,__index_level_12__,__index_level_x\n0,0,1,3,4,5\n";
    assert_shape(Dataset::options(), text, &["x", "__index_level_x"], 1);
    assert_eq!(read::<i64>(&open(Dataset::options().label("__index_level_0__"), text).unwrap(), "labels"), [3]);
}

#[test]
fn a_header_may_lack_the_cell_for_row_names() {
    let tables = [
        "\"a\",\"b\"\n\"1\",1.5,2\n\"2\",2.5,3\n\"3\",3.5,4\n",
        "\"a\",\"b\"\n\"17\",1.5,2\n\"4\",2.5,3\n\"Fiat 128\",3.5,4\n",
        "a,b\n1,1.5,2\n2,2.5,3\n3,3.5,4\n",
        "a,b\n9,1.5,2\n3,2.5,3\n140,3.5,4\n",
        "a,b\ngA,1.5,2\ngB,2.5,3\ngC,3.5,4\n",
        "a,b,\ngA,1.5,2,\ngB,2.5,3,\ngC,3.5,4,\n",
        "\"a\",\"b\"\n\n\"1\",1.5,2\n\n\"2\",2.5,3\n\n\"3\",3.5,4\n",
        "# counts\na,b\ngA,1.5,2\ngB,2.5,3\na,b\ngC,3.5,4\n",
    ];
    for table in tables {
        let european = table.replace(',', ";").replace('.', ",");
        for text in [",", "\t", " ", ";", "|"].map(|it| table.replace(',', it)).into_iter().chain([european]) {
            let data = plain(&text).unwrap_or_else(|error| panic!("{text:?}: {error}"));
            assert_eq!(names(&data), ["a", "b"], "{text:?}");
            assert_eq!((read::<f64>(&data, "a"), read::<i64>(&data, "b")), (vec![1.5, 2.5, 3.5], vec![2, 3, 4]));
        }
    }
    assert_shape(Dataset::options(), "\"x\"\n\"1\" 150\n\"2\" 250\n", &["x"], 2);
    assert_shape(Dataset::options(), "\"a\",\"b\"\n\"1\",1.5,2\n", &["a", "b"], 1);
    assert_shape(Dataset::options(), "2019\t2020\nDE\t1\t2\nFR\t3\t4\n", &["2019", "2020"], 2);
    assert_shape(Dataset::options().fill(0.0), "a\tb\ngA\tNA\tNA\ngB\t3\t4\n", &["a", "b"], 2);
    assert_refused(plain("a,b\n1,oops,2\n2,2.5,3\n3,3.5,4\n"), &["line 2, column \"a\"", "oops"]);
    assert_eq!(words("a\tb\ngA\t1\t2\ngB\t3\t4\n", "Unnamed: 0"), ["gA", "gB"]);
}

#[test]
fn other_short_first_lines_are_no_such_header() {
    assert_shape(Dataset::options(), "Sizes, by kind\nname,a,b\ncat,1,2\ndog,3,4\n", &["a", "b"], 2);
    for text in ["cat,1\ndog,1,2\nowl,3,4\n", "a,b\ncat,1,2\ncat,3,4\n", "a,b\n7,1,2\n4,3,4\n"] {
        assert_refused(plain(text), &["line 1", "--header"]);
    }
    assert_shape(Dataset::options().header(true), "a,b\n7,1,2\n4,3,4\n", &["a", "b"], 2);
}

//! Encodings, and the ends of lines.

use bunchline::Dataset;

use super::{open_shards, plain, read};
use crate::{assert_refused, names, open_bytes};

#[test]
fn records_may_cross_the_pieces_in_which_a_file_is_read() {
    let note = "𝄞\"\"\r\n".repeat(9);
    let text: String = (0..4000).map(|row| format!("{row},\"{note}\"\r\n")).collect();
    let text = format!("\u{FEFF}n,note\r\n{text}");
    let wide: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let data = open_shards(Dataset::options().codes(["note"]), &[text.as_bytes(), &wide]).unwrap();
    assert!(read::<i64>(&data, "n").into_iter().eq((0..4000).chain(0..4000)));
    assert_eq!(data.column("note").unwrap().classes().unwrap(), [note.replace("\"\"", "\"").trim()]);
    assert_refused(plain(&format!("{text}x,y\r\n")), &["line 40002"]);
}

#[test]
fn lines_are_counted_wherever_a_piece_ends() {
    for (end, shift) in ["\n", "\r\n", "\r"].into_iter().flat_map(|end| (0..3).map(move |shift| (end, shift))) {
        let text = format!("a,b{}{}1,2{end} {end}3,oops{end}5,6", " ".repeat(shift), end.repeat(300_000));
        assert_refused(plain(&text), &["line 300003, column \"b\""]);
    }
}

#[test]
fn windows_1252_may_first_show_on_any_line() {
    let bytes = [b"\xB5g,\x80,kind\n", &b"1,2,plain\n".repeat(30_000)[..], b"3,1\xA0234,na\xEFve \x9Cuvre\n"].concat();
    let header = "µg,€,kind\n".len() - 3;
    for bytes in [bytes.clone(), ["µg,€,kind\n".as_bytes(), &bytes[header..]].concat()] {
        let data = open_shards(Dataset::options().codes(["kind"]), &[&bytes]).unwrap();
        assert_eq!(names(&data), ["µg", "€", "kind"]);
        assert_eq!(read::<i64>(&data, "€").last(), Some(&1234));
        assert_eq!(data.column("kind").unwrap().classes().unwrap(), ["naïve œuvre", "plain"]);
    }
}

#[test]
fn utf_16_is_told_by_its_mark() {
    for unit in [u16::to_le_bytes, u16::to_be_bytes] {
        let bytes: Vec<_> = "\u{FEFF}a,b\n1,2\n".encode_utf16().flat_map(unit).collect();
        assert_eq!(names(&open_bytes(&bytes).unwrap()), ["a", "b"]);
        assert_refused(open_shards(Dataset::options(), &[&bytes[2..]]), &["UTF-16 without a byte order mark"]);
    }
}

#[test]
fn a_row_past_the_limit_is_refused() {
    assert_refused(
        plain(&format!("a,b\n{}3,\"{}", "1,2\n".repeat(300), "x".repeat(33 << 20))),
        &["line 302", "16 MiB"],
    );
}

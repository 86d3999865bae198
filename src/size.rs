//! Sizes in bytes, as people type them.

use crate::error::{Error, Result};

const PREFIXES: [&str; 6] = ["", "k", "m", "g", "t", "p"];

/// The bytes in a size such as `4GiB`, `512MB`, `1.5G` or `4096`. As in GNU tools, `GB` counts in thousands, and `G` and
/// `GiB` in 1024s.
///
/// ```
/// assert_eq!(bunchline::parse_size("1.5KiB")?, 1536);
/// # Ok::<(), bunchline::Error>(())
/// ```
pub fn parse_size(text: &str) -> Result<u64> {
    let text = text.trim().to_ascii_lowercase();
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let (Ok(digits), Some(unit)) = ([whole, fraction].concat().parse::<u128>(), unit_bytes(unit.trim_start())) else {
        return Err(Error::usage("give bytes, or a size such as 4GiB, 512MB or 1.5G"));
    };
    // Integers, so that 4.1GB is not a byte short.
    let bytes = || u64::try_from(digits.checked_mul(unit)? / 10u128.checked_pow(fraction.len() as u32)?).ok();
    bytes().ok_or_else(|| Error::usage("the size is out of range; the limit is 2^64 - 1 bytes"))
}

fn unit_bytes(unit: &str) -> Option<u128> {
    PREFIXES.iter().zip(0..).find_map(|(prefix, power)| match unit.strip_prefix(prefix)? {
        "b" => Some(1000u128.pow(power)),
        "" => Some(1024u128.pow(power)),
        "i" | "ib" if power > 0 => Some(1024u128.pow(power)),
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use super::parse_size;

    #[test]
    fn sizes_are_exact() {
        let sizes = [("4GiB", 4 << 30), ("512MB", 512_000_000), ("1.5G", 3 << 29), ("4.1 gb", 4_100_000_000)];
        for (text, bytes) in sizes.into_iter().chain([("4096", 4096), ("7B", 7), (".5Ki", 512), ("2T", 2 << 40)]) {
            assert_eq!(parse_size(text).unwrap(), bytes, "{text}");
        }
        assert_eq!(parse_size(&u64::MAX.to_string()).unwrap(), u64::MAX);
    }

    #[test]
    fn other_text_is_refused() {
        for text in ["", "G", ".", "-1G", "1.2.3", "1e9", "4GiBs", "4ib", "nan", "16384P", "1,5G", "４G"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }
}

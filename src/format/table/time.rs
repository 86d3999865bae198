//! Dates and timestamps, as ISO 8601 writes them.

use chrono::format::{Parsed, StrftimeItems, parse};
use chrono::{DateTime, NaiveDate, NaiveTime, Timelike, Utc};

use crate::view::TimeUnit;

pub(in crate::format) struct Time {
    instant: DateTime<Utc>,
    /// The coarsest that holds it.
    pub(in crate::format) unit: TimeUnit,
}

impl Time {
    /// A date, then perhaps a time, then perhaps an offset. Without one it is taken as UTC.
    pub(in crate::format) fn of(text: &str) -> Option<Self> {
        // Chrono would take a shorter year, and so read 01-02-03.
        let format = match text.bytes().take_while(u8::is_ascii_digit).count() {
            4 => "%Y-%m-%d",
            8 => "%Y%m%d",
            _ => return None,
        };
        let (date, rest) = NaiveDate::parse_and_remainder(text, format).ok()?;
        if rest.is_empty() {
            return Some(Self { instant: date.and_time(NaiveTime::MIN).and_utc(), unit: TimeUnit::Days });
        }
        let rest = rest.strip_prefix(['T', 't', ' '])?.replace(',', ".");
        // Chrono would drop digits past the nanosecond.
        let fraction = rest.split_once('.').map_or("", |(_, fraction)| fraction);
        if fraction.bytes().take_while(u8::is_ascii_digit).skip(9).any(|digit| digit != b'0') {
            return None;
        }
        let formats = ["%H:%M:%S%.f", "%H:%M", "%H%M%S%.f", "%H%M"];
        let (time, zone) = formats.iter().find_map(|format| NaiveTime::parse_and_remainder(&rest, format).ok())?;
        let local = date.and_time(time);
        let instant = match zone.trim_start() {
            "" | "UTC" => local.and_utc(),
            zone => {
                let mut parsed = Parsed::new();
                parse(&mut parsed, zone, StrftimeItems::new("%#z")).ok()?;
                local.checked_sub_offset(parsed.to_fixed_offset().ok()?)?.and_utc()
            }
        };
        let unit = if time.nanosecond() % 1000 == 0 { TimeUnit::Microseconds } else { TimeUnit::Nanoseconds };
        Some(Self { instant, unit })
    }

    /// How many of `unit`, which is its own or a finer one, have passed since 1970. None if i64 cannot hold that.
    pub(in crate::format) fn count(&self, unit: TimeUnit) -> Option<i64> {
        match unit {
            TimeUnit::Days => Some(self.instant.timestamp() / 86_400),
            TimeUnit::Seconds => Some(self.instant.timestamp()),
            TimeUnit::Milliseconds => Some(self.instant.timestamp_millis()),
            TimeUnit::Microseconds => Some(self.instant.timestamp_micros()),
            TimeUnit::Nanoseconds => self.instant.timestamp_nanos_opt(),
        }
    }
}

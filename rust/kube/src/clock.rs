//! Timestamps and durations as text.

use jiff::Timestamp;
use muster_engine::model::{Span, Time};

const UNITS: [(&str, u64); 5] =
    [("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)];

pub fn parse_time(text: &str) -> Option<Time> {
    text.parse::<Timestamp>().ok().map(|time| Time(time.as_millisecond()))
}

/// To the millisecond, so that it reads back the same.
pub fn format_time(time: Time) -> String {
    Timestamp::from_millisecond(time.0).unwrap_or(Timestamp::MAX).to_string()
}

/// To the second, as Kubernetes keeps its own timestamps.
pub fn format_second(time: Time) -> String {
    format_time(time.whole_second())
}

/// Reads `90s`, `1h30m`, `7d`, `500ms` or `0`.
pub fn parse_span(mut text: &str) -> Option<Span> {
    if text == "0" {
        return Some(Span(0));
    }
    let mut total = 0u64;
    loop {
        let (count, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit())?);
        let (unit, rest) =
            rest.split_at(rest.find(|c: char| c.is_ascii_digit()).unwrap_or(rest.len()));
        let (_, length) = UNITS.iter().find(|(name, _)| *name == unit)?;
        total = total.checked_add(count.parse::<u64>().ok()?.checked_mul(*length)?)?;
        if rest.is_empty() {
            return Some(Span(total));
        }
        text = rest;
    }
}

pub fn format_span(Span(mut left): Span) -> String {
    let mut text = String::new();
    for (unit, length) in UNITS {
        if left >= length {
            text += &format!("{}{unit}", left / length);
            left %= length;
        }
    }
    if text.is_empty() { "0s".to_owned() } else { text }
}

/// For a field of a stored object.
pub mod timestamp {
    use muster_engine::model::Time;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(time: &Option<Time>, output: S) -> Result<S::Ok, S::Error> {
        time.map(super::format_time).serialize(output)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Time>, D::Error> {
        Ok(Option::<String>::deserialize(input)?.as_deref().and_then(super::parse_time))
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    #[test]
    fn durations_read_and_write() {
        for (text, millis) in [
            ("0s", 0),
            ("500ms", 500),
            ("1m30s", 90_000),
            ("1h30m", 5_400_000),
            ("7d", 604_800_000),
        ] {
            assert_eq!(parse_span(text), Some(Span(millis)));
            assert_eq!(format_span(Span(millis)), text);
        }
        for text in ["", "60", "-5s", "s", "1.5h", "1h 30m", "5x", "99999999999999999999d"] {
            assert_eq!(parse_span(text), None, "{text}");
        }
    }

    /// Whatever is read reads back, and where Go's form has it too, means what a library takes that to.
    #[test]
    fn any_text_that_is_a_duration_has_one_meaning() {
        let pieces = [
            "0",
            "1",
            "59",
            "007",
            "18446744073709551615",
            "d",
            "h",
            "m",
            "s",
            "ms",
            ".",
            "-",
            "é",
        ];
        let mut compared = 0;
        for text in std::iter::repeat_n(pieces, 4).multi_cartesian_product().map(|it| it.concat()) {
            let Some(span) = parse_span(&text) else { continue };
            assert_eq!(parse_span(&format_span(span)), Some(span), "{text}");
            if let Ok(length) = text.parse::<jiff::SignedDuration>() {
                assert_eq!(length.as_millis(), i128::from(span.0), "{text}");
                compared += 1;
            }
        }
        assert!(compared > 300, "{compared}");
    }

    #[test]
    fn times_read_back() {
        let time = Time(1_798_000_000_123);
        assert_eq!(parse_time(&format_time(time)), Some(time));
        assert_eq!(format_second(time), "2026-12-23T04:26:40Z");
    }
}

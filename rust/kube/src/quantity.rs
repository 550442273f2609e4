//! Kubernetes quantities, read and written exactly.

use std::collections::BTreeMap;

use muster_engine::model::{Amount, Name, Resource};
use serde_json::Value;

use crate::names;

const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
/// From 10⁻⁹ up, in steps of a thousand.
const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];

/// Reads a quantity that is not negative. As in Kubernetes, what is finer than a billionth rounds
/// up. What is larger than [`Amount::MAX`] becomes that.
pub fn parse(text: &str) -> Option<Amount> {
    let text = text.strip_prefix('+').unwrap_or(text);
    let (number, suffix) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if (whole.is_empty() && fraction.is_empty()) || fraction.contains('.') {
        return None;
    }
    let (twos, tens) = scale(suffix)?;
    // With fewer digits, the product fits the mantissa below.
    if twos > 0 && whole.len() + fraction.len() > 18 {
        return parse(&format!(
            "{}e-{}",
            doubled(&[whole, fraction].concat(), twos),
            fraction.len()
        ));
    }

    // The value is mantissa * 10^exponent billionths. Digits past the 38th only round it up.
    let (mut mantissa, mut exponent, mut inexact) =
        (0u128, tens + 9 - fraction.len() as i64, false);
    for digit in whole.bytes().chain(fraction.bytes()).map(|digit| u128::from(digit - b'0')) {
        if mantissa < 10u128.pow(37) {
            mantissa = mantissa * 10 + digit;
        } else {
            exponent += 1;
            inexact |= digit != 0;
        }
    }
    mantissa += u128::from(inexact);

    mantissa <<= twos;

    let power = 10u128.saturating_pow(exponent.unsigned_abs().min(99) as u32);
    Some(Amount::from_nanos(if exponent < 0 {
        mantissa.div_ceil(power)
    } else {
        mantissa.saturating_mul(power)
    }))
}

/// A whole number of any length, doubled so many times.
fn doubled(digits: &str, times: u32) -> String {
    let (mut carry, mut last) = (0u128, Vec::new());
    for digit in digits.bytes().rev() {
        carry += u128::from(digit - b'0') << times;
        last.push(char::from(b'0' + (carry % 10) as u8));
        carry /= 10;
    }
    format!("{carry}{}", last.iter().rev().collect::<String>())
}

/// A suffix as a power of two and a power of ten.
fn scale(suffix: &str) -> Option<(u32, i64)> {
    if let Some(index) = DECIMAL.iter().position(|known| *known == suffix) {
        Some((0, 3 * index as i64 - 9))
    } else if let Some(index) = BINARY.iter().position(|known| *known == suffix) {
        Some((10 * (index as u32 + 1), 0))
    } else {
        // Kubernetes reads 64 bits and keeps 32, and it stores the text as it was written.
        let exponent: i64 = suffix.strip_prefix(['e', 'E'])?.parse().ok()?;
        Some((0, (exponent as i32).into()))
    }
}

/// The exact quantity, as Kubernetes would write it.
pub fn format(resource: &Resource, amount: Amount) -> String {
    let (nanos, one) = (amount.nanos(), Amount::ONE.nanos());
    if nanos == 0 {
        return "0".to_owned();
    }
    let divides = |unit: u128| nanos.is_multiple_of(unit).then(|| nanos / unit);
    let decimal = (0..10)
        .rev()
        .find_map(|index| Some((divides(1000u128.pow(index))?, DECIMAL[index as usize])));
    let binary =
        (0..6).rev().find_map(|index| Some((divides(one << (10 * (index + 1)))?, BINARY[index])));
    let (count, suffix) =
        match decimal.into_iter().chain(binary.filter(|_| is_bytes(resource))).min() {
            // Nobody writes a thousand GPUs as 1k.
            Some((_, "k" | "M")) if !is_bytes(resource) => (nanos / one, ""),
            shortest => shortest.unwrap_or((nanos, "n")),
        };
    format!("{count}{suffix}")
}

/// A device's capacities, sorted by name. The API server has checked that they are quantities.
pub fn parse_all(amounts: &BTreeMap<Name, impl AsRef<str>>) -> Vec<(Name, Amount)> {
    amounts
        .iter()
        .map(|(name, text)| (name.clone(), parse(text.as_ref()).unwrap_or_default()))
        .collect()
}

pub fn format_all(amounts: &[(Name, Amount)]) -> BTreeMap<Name, String> {
    amounts
        .iter()
        .map(|(name, amount)| (name.clone(), format(&Resource::Memory, *amount)))
        .collect()
}

/// For a field that may be a bare number.
pub fn of_value(value: &Value) -> Option<Amount> {
    value.as_str().map_or_else(|| parse(&value.to_string()), parse)
}

pub fn format_quota(amounts: &BTreeMap<Name, Amount>) -> BTreeMap<&Name, String> {
    amounts.iter().map(|(name, &amount)| (name, plain(&names::resource(name), amount))).collect()
}

/// Without a fraction, if it has none.
pub fn number(number: f64) -> Value {
    if number.fract() == 0.0 && number < 1e15 { (number as u64).into() } else { number.into() }
}

/// For a sentence: `0.25` rather than `250m`.
pub fn plain(resource: &Resource, amount: Amount) -> String {
    let (whole, fraction) =
        (amount.nanos() / Amount::ONE.nanos(), amount.nanos() % Amount::ONE.nanos());
    if fraction == 0 {
        return format(resource, amount);
    }
    format!("{whole}.{}", format!("{fraction:09}").trim_end_matches('0'))
}

fn is_bytes(resource: &Resource) -> bool {
    match resource.plain() {
        Resource::Other(name) => {
            ["ephemeral-storage", crate::names::BATCH[1]].contains(&name.as_str())
                || name.starts_with("hugepages-")
        }
        other => *other == Resource::Memory,
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::ChaCha8Rng;
    use rand::seq::IndexedRandom;
    use rand::{RngExt, SeedableRng};

    use super::*;

    const UNIT: u128 = 1_000_000_000;

    #[test]
    fn every_spelling_is_read_exactly() {
        let cases = [
            ("0", 0),
            ("0.3", 300_000_000),
            (".5", 500_000_000),
            ("2.", 2 * UNIT),
            ("+1500m", 1_500_000_000),
            ("1n", 1),
            ("0.1n", 1),
            ("1e-2000000000", 1),
            ("1.5Gi", (3 << 29) * UNIT),
            ("7Ei", (7 << 60) * UNIT),
            ("5E", 5 * 10u128.pow(27)),
            ("5E3", 5000 * UNIT),
            ("1e+3", 1000 * UNIT),
            ("0e99", 0),
            ("8e4294967296", 8 * UNIT),
            ("8e-4294967293", 8000 * UNIT),
            ("0.250000000000000000000000000000000000000000000000", 250_000_000),
            ("0.250000000000000000000000000000000000000000000001", 250_000_001),
        ];
        for (text, nanos) in cases {
            assert_eq!(parse(text).map(Amount::nanos), Some(nanos), "{text}");
        }
    }

    /// By long multiplication and a shift of the decimal point, with no bound on the digits.
    fn on_paper(whole: &str, fraction: &str, (twos, tens): (u32, i64)) -> Amount {
        let mut digits: Vec<u8> =
            whole.bytes().chain(fraction.bytes()).rev().map(|it| it - b'0').collect();
        for _ in 0..twos {
            let mut carry = 0;
            for digit in &mut digits {
                (*digit, carry) = ((*digit * 2 + carry) % 10, (*digit * 2 + carry) / 10);
            }
            digits.push(carry);
        }
        let shift = tens + 9 - fraction.len() as i64;
        let (dropped, kept) = digits.split_at(((-shift).max(0) as usize).min(digits.len()));
        let padded = kept.iter().rev().copied().chain((0..shift).map(|_| 0));
        let nanos = padded.fold(0u128, |sum, it| sum.saturating_mul(10).saturating_add(it.into()));
        Amount::from_nanos(nanos.saturating_add(dropped.iter().any(|&it| it > 0).into()))
    }

    #[test]
    fn any_quantity_is_read_as_on_paper_and_written_so_that_it_reads_back() {
        let mut random = ChaCha8Rng::seed_from_u64(0);
        for _ in 0..20_000 {
            let [whole, fraction] = [1, 0].map(|least| {
                let most = *[3, 12, 45].choose(&mut random).unwrap();
                let length = random.random_range(least..most);
                (0..length)
                    .map(|_| *b"0000123456789".choose(&mut random).unwrap() as char)
                    .collect::<String>()
            });
            let (suffix, scale) = match random.random_range(0..30) {
                at @ 0..6 => (BINARY[at].to_owned(), (10 * (at as u32 + 1), 0)),
                at @ 6..16 => (DECIMAL[at - 6].to_owned(), (0, 3 * (at as i64 - 9))),
                at => (format!("e{}", 7 * (at as i64 - 23)), (0, 7 * (at as i64 - 23))),
            };
            let (text, amount) =
                (format!("{whole}.{fraction}{suffix}"), on_paper(&whole, &fraction, scale));
            assert_eq!(parse(&text), Some(amount), "{text}");
            for written in [
                format(&Resource::Memory, amount),
                format(&Resource::Gpu, amount),
                plain(&Resource::Cpu, amount),
            ] {
                assert_eq!(parse(&written), Some(amount), "{text} as {written}");
            }
        }
    }

    #[test]
    fn absurd_quantities_are_capped() {
        for text in ["1e30", "1e2000000000", "99999999999999999999999999999999999999999999Ei"] {
            assert_eq!(parse(text), Some(Amount::MAX), "{text}");
        }
    }

    #[test]
    fn what_is_no_quantity_is_refused() {
        for text in
            ["", ".", "-1", "1.2.3", "1 Gi", "1GB", "1K", "half", "0,5", "NaN", "1e", "1e1.5", "١"]
        {
            assert_eq!(parse(text), None, "{text}");
        }
    }

    #[test]
    fn what_is_written_reads_back() {
        let cases = [
            (Resource::Gpu, "12500m"),
            (Resource::Gpu, "6000"),
            (Resource::Gpu, "333333333n"),
            (Resource::Cpu, "1024"),
            (Resource::Cpu, "1E"),
            (Resource::Memory, "8Gi"),
            (Resource::Memory, "1800Mi"),
            (Resource::Memory, "10E"),
            (Resource::Memory, "1500"),
        ];
        for (resource, text) in cases {
            assert_eq!(format(&resource, parse(text).unwrap()), text);
        }
        assert_eq!(plain(&Resource::Gpu, parse("250m").unwrap()), "0.25");
    }
}

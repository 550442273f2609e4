//! The two types that Kubernetes adds for devices: quantities and semantic versions.

use std::cmp::Ordering;

use crate::evaluate::Run;
use crate::operators::{OVERFLOW, narrow};
use crate::value::Outcome;
use crate::value::Value::{self, *};

#[rustfmt::skip]
pub const NAMES: &[&str] = &[
    "quantity", "isQuantity", "sign", "isInteger", "asInteger", "asApproximateFloat", "add", "sub",
    "semver", "isSemver", "major", "minor", "patch", "compareTo", "isLessThan", "isGreaterThan",
];

const UNIT: i128 = 1_000_000_000;

pub fn call<'a>(run: &Run<'a>, name: &str, arguments: &[Value<'a>]) -> Outcome<'a> {
    let compared = |order: Ordering| match name {
        "isLessThan" => Bool(order.is_lt()),
        "isGreaterThan" => Bool(order.is_gt()),
        _ => Int(order as i64),
    };
    Ok(match (name, arguments) {
        ("compareTo" | "isLessThan" | "isGreaterThan", &[Quantity(a), Quantity(b)]) => {
            compared(a.cmp(&b))
        }
        ("compareTo" | "isLessThan" | "isGreaterThan", &[Version(a), Version(b)]) => {
            compared(precedence(run, a, b)?)
        }
        ("quantity", &[Text(text)]) => Quantity(quantity(run, text)?),
        ("isQuantity", &[Text(text)]) => Bool(quantity(run, text).is_ok()),
        ("sign", &[Quantity(amount)]) => Int(amount.signum() as i64),
        ("isInteger", &[Quantity(amount)]) => Bool(integer(amount).is_ok()),
        ("asInteger", &[Quantity(amount)]) => Int(integer(amount)?),
        ("asApproximateFloat", &[Quantity(amount)]) => Double(match integer(amount) {
            Ok(whole) => whole as f64,
            Err(_) => amount as f64 / UNIT as f64,
        }),
        ("add" | "sub", &[a @ Quantity(_), Int(b)]) => {
            call(run, name, &[a, Quantity(i128::from(b) * UNIT)])?
        }
        ("add", &[Quantity(a), Quantity(b)]) => Quantity(a.checked_add(b).ok_or(OVERFLOW)?),
        ("sub", &[Quantity(a), Quantity(b)]) => Quantity(a.checked_sub(b).ok_or(OVERFLOW)?),
        ("semver" | "isSemver", &[Text(text), Bool(normalize)]) => {
            call(run, name, &[Text(if normalize { normalized(run, text) } else { text })])?
        }
        ("semver", &[Text(text)]) => version(run, text).map(|_| Version(text))?,
        ("isSemver", &[Text(text)]) => Bool(version(run, text).is_ok()),
        ("major", &[Version(text)]) => Int(narrow(version(run, text)?.major.into())?),
        ("minor", &[Version(text)]) => Int(narrow(version(run, text)?.minor.into())?),
        ("patch", &[Version(text)]) => Int(narrow(version(run, text)?.patch.into())?),
        _ => return Err(run.mismatch(name, arguments)),
    })
}

fn quantity<'a>(run: &Run<'a>, text: &str) -> Outcome<'a, i128> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    match run.device.quantity(unsigned).filter(|_| !unsigned.starts_with(['-', '+'])) {
        Some(amount) if text.starts_with('-') => Ok(amount.saturating_neg()),
        Some(amount) => Ok(amount),
        None => Err(run.write(format_args!("\"{text:.64}\" is no quantity"))),
    }
}

fn integer(amount: i128) -> Outcome<'static, i64> {
    if amount % UNIT == 0 { narrow(amount / UNIT) } else { Err("a quantity is no integer") }
}

/// Build metadata does not count, even for equality.
pub fn precedence<'a>(run: &Run<'a>, a: &str, b: &str) -> Outcome<'a, Ordering> {
    Ok(version(run, a)?.cmp_precedence(&version(run, b)?))
}

fn version<'a>(run: &Run<'a>, text: &str) -> Outcome<'a, semver::Version> {
    run.budget.spend(1 + text.len() / 4)?;
    text.parse().map_err(|_| run.write(format_args!("\"{text:.64}\" is no semantic version")))
}

/// Without a `v` or leading zeros, and with zeros for the numbers that are left out.
fn normalized<'a>(run: &Run<'a>, text: &str) -> &'a str {
    let mut parts = text.strip_prefix('v').unwrap_or(text).splitn(3, '.');
    let [(a, major), (b, minor), (c, patch)] = [(); 3].map(|()| {
        let part = parts.next().unwrap_or("0");
        let bare = if part.len() > 1 { part.trim_start_matches('0') } else { part };
        let lost_its_number = part.len() > 1 && !bare.starts_with(|c: char| c.is_ascii_digit());
        (if lost_its_number { "0" } else { "" }, bare)
    });
    run.write(format_args!("{a}{major}.{b}{minor}.{c}{patch}"))
}

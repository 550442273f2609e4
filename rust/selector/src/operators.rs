//! CEL's own operators, conversions and optional values.

use crate::evaluate::Run;
use crate::value::Value::{self, *};
use crate::value::{Fault, Outcome};

#[rustfmt::skip]
pub const NAMES: &[&str] = &[
    "_==_", "_!=_", "_<_", "_<=_", "_>_", "_>=_", "@in", "!_", "-_", "_+_", "_-_", "_*_", "_/_",
    "_%_", "size", "type", "dyn", "bool", "int", "uint", "double", "string",
    "optional.of", "optional.none", "hasValue", "value",
];

pub const OVERFLOW: Fault = "a number is out of range";

pub fn call<'a>(run: &Run<'a>, name: &str, arguments: &[Value<'a>]) -> Outcome<'a> {
    let mismatch = || run.mismatch(name, arguments);
    Ok(match (name, arguments) {
        // Kubernetes fails here, though not for `!=` or with the sides swapped.
        ("_==_", &[a @ (Quantity(_) | Version(_)), b])
            if a.kind() != b.kind() && !matches!(b, Null) =>
        {
            return Err(mismatch());
        }
        ("_==_", &[a, b]) => Bool(run.equal(a, b)?),
        ("_!=_", &[a, b]) => Bool(!run.equal(a, b)?),
        ("_<_", &[a, b]) => Bool(a.order(b).ok_or_else(mismatch)?.is_lt()),
        ("_<=_", &[a, b]) => Bool(a.order(b).ok_or_else(mismatch)?.is_le()),
        ("_>_", &[a, b]) => Bool(a.order(b).ok_or_else(mismatch)?.is_gt()),
        ("_>=_", &[a, b]) => Bool(a.order(b).ok_or_else(mismatch)?.is_ge()),
        ("@in", &[item, List(items)]) => Bool(run.position(item, items.iter().copied())?.is_some()),
        // An unknown domain can be looked up, but is not in the map.
        ("@in", &[key, map @ Domains(_)]) => {
            Bool(run.lookup(Map(run.entries(map)?), key)?.is_some())
        }
        ("@in", &[key, map]) if map.is_map() => Bool(run.lookup(map, key)?.is_some()),
        ("!_", &[Bool(truth)]) => Bool(!truth),
        ("-_", &[Int(number)]) => Int(number.checked_neg().ok_or(OVERFLOW)?),
        ("-_", &[Double(number)]) => Double(-number),
        ("_+_", &[Text(a), Text(b)]) => Text(run.write(format_args!("{a}{b}"))),
        ("_+_", &[List(a), List(b)]) => run.list(a.iter().chain(b).copied().map(Ok))?,
        ("_+_", &[Double(a), Double(b)]) => Double(a + b),
        ("_-_", &[Double(a), Double(b)]) => Double(a - b),
        ("_*_", &[Double(a), Double(b)]) => Double(a * b),
        ("_/_", &[Double(a), Double(b)]) => Double(a / b),
        ("_%_", &[Int(i64::MIN), Int(-1)]) => return Err(OVERFLOW),
        ("_+_" | "_-_" | "_*_" | "_/_" | "_%_", &[Int(a), Int(b)]) => {
            Int(narrow(arithmetic(name, a.into(), b.into())?)?)
        }
        ("_+_" | "_-_" | "_*_" | "_/_" | "_%_", &[Uint(a), Uint(b)]) => {
            Uint(narrow(arithmetic(name, a.into(), b.into())?)?)
        }
        ("size", &[Text(text)]) => Int(text.chars().count() as i64),
        ("size", &[List(items)]) => Int(items.len() as i64),
        ("size", &[map]) if map.is_map() => Int(run.entries(map)?.len() as i64),
        ("type", &[value]) => Type(value.kind()),
        ("dyn", &[value]) => value,
        ("bool" | "int" | "uint" | "double" | "string", &[value]) => convert(run, name, value)?,
        ("optional.of", &[value]) => run.optional(Some(value)),
        ("optional.none", &[]) => Optional(None),
        ("hasValue", &[Optional(content)]) => Bool(content.is_some()),
        ("value", &[Optional(content)]) => *content.ok_or("an optional has no value")?,
        _ => return Err(mismatch()),
    })
}

/// The parser names an operator with marks for its operands.
pub fn spelling(name: &str) -> &str {
    name.trim_matches(['_', '@'])
}

pub fn narrow<T: TryFrom<i128>>(number: i128) -> Outcome<'static, T> {
    T::try_from(number).map_err(|_| OVERFLOW)
}

fn arithmetic(name: &str, a: i128, b: i128) -> Outcome<'static, i128> {
    match name {
        "_+_" => Ok(a + b),
        "_-_" => Ok(a - b),
        "_*_" => a.checked_mul(b).ok_or(OVERFLOW),
        "_/_" => a.checked_div(b).ok_or("it divides by zero"),
        _ => a.checked_rem(b).ok_or("it divides by zero"),
    }
}

fn convert<'a>(run: &Run<'a>, kind: &str, value: Value<'a>) -> Outcome<'a> {
    Ok(match (kind, value) {
        _ if value.kind() == kind => value,
        ("int", Uint(number)) => Int(narrow(number.into())?),
        ("uint", Int(number)) => Uint(narrow(number.into())?),
        ("int", Double(number)) if number.abs() < i64::MAX as f64 => Int(number as i64),
        ("uint", Double(number)) if (0.0..u64::MAX as f64).contains(&number) => Uint(number as u64),
        ("int" | "uint", Double(_)) => return Err(OVERFLOW),
        ("double", Int(number)) => Double(number as f64),
        ("double", Uint(number)) => Double(number as f64),
        ("string", Bool(truth)) => Text(if truth { "true" } else { "false" }),
        ("string", Int(number)) => Text(run.write(format_args!("{number}"))),
        ("string", Uint(number)) => Text(run.write(format_args!("{number}"))),
        ("string", Double(number)) => Text(write_as_go_does(run, number)),
        (_, Text(text)) => read(kind, text)
            .ok_or_else(|| run.write(format_args!("\"{text:.64}\" is no {kind}")))?,
        _ => return Err(run.mismatch(kind, &[value])),
    })
}

fn read(kind: &str, text: &str) -> Option<Value<'static>> {
    match (kind, text) {
        ("bool", "1" | "t" | "T" | "true" | "True" | "TRUE") => Some(Bool(true)),
        ("bool", "0" | "f" | "F" | "false" | "False" | "FALSE") => Some(Bool(false)),
        ("int", _) => text.parse().ok().map(Int),
        ("uint", _) if !text.starts_with('+') => text.parse().ok().map(Uint),
        ("double", _) => {
            let number: f64 = text.parse().ok()?;
            let overflowed = number.is_infinite() && text.contains(|c: char| c.is_ascii_digit());
            (!overflowed).then_some(Double(number))
        }
        _ => None,
    }
}

fn write_as_go_does<'a>(run: &Run<'a>, number: f64) -> &'a str {
    let scientific = run.write(format_args!("{number:e}")).split_once('e');
    match scientific.and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?))) {
        Some((digits, power @ (..-4 | 6..))) => run.write(format_args!("{digits}e{power:+03}")),
        None if number.is_infinite() => ["-Inf", "+Inf"][usize::from(number > 0.0)],
        _ => run.write(format_args!("{number}")),
    }
}

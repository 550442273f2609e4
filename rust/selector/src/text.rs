//! Functions of strings. CEL counts positions in characters.

use crate::evaluate::Run;
use crate::lists;
use crate::value::Value::{self, *};
use crate::value::{Fault, Outcome};

#[rustfmt::skip]
pub const NAMES: &[&str] = &[
    "contains", "startsWith", "endsWith", "lowerAscii", "upperAscii", "trim", "charAt",
    "substring", "indexOf", "lastIndexOf", "split", "replace",
];

const OUTSIDE: Fault = "an index is out of range";

pub fn call<'a>(run: &Run<'a>, name: &str, arguments: &[Value<'a>]) -> Outcome<'a> {
    let &[Text(text), ref rest @ ..] = arguments else {
        // Lists have an `indexOf` and a `lastIndexOf` too.
        return lists::call(run, name, arguments);
    };
    let offset = |index| byte_offset(text, index).ok_or(OUTSIDE);
    let index =
        |found: Option<usize>| Int(found.map_or(-1, |at| text[..at].chars().count() as i64));
    Ok(match (name, rest) {
        ("contains", &[Text(part)]) => Bool(text.contains(part)),
        ("startsWith", &[Text(part)]) => Bool(text.starts_with(part)),
        ("endsWith", &[Text(part)]) => Bool(text.ends_with(part)),
        ("lowerAscii", []) => edit(run, text, str::make_ascii_lowercase),
        ("upperAscii", []) => edit(run, text, str::make_ascii_uppercase),
        ("trim", []) => Text(text.trim()),
        ("charAt", &[Int(at)]) => {
            let tail = &text[offset(at)?..];
            Text(&tail[..byte_offset(tail, 1).unwrap_or(0)])
        }
        ("substring", &[Int(start)]) => Text(&text[offset(start)?..]),
        ("substring", &[Int(start), Int(end)]) => {
            Text(text.get(offset(start)?..offset(end)?).ok_or(OUTSIDE)?)
        }
        ("indexOf", &[Text(part)]) => index(text.find(part)),
        ("lastIndexOf", &[Text(part)]) => index(text.rfind(part)),
        ("indexOf" | "lastIndexOf", &[Text(""), Int(from)]) => Int(from),
        ("indexOf" | "lastIndexOf", &[Text(_), Int(..0)]) => return Err(OUTSIDE),
        ("indexOf", &[Text(part), Int(from)]) => {
            index(offset(from).ok().and_then(|from| Some(from + text[from..].find(part)?)))
        }
        ("lastIndexOf", &[Text(part), Int(from)]) => {
            let from = offset(from).ok().filter(|from| *from < text.len());
            let head =
                from.and_then(|from| (0..=from + part.len()).rev().find_map(|end| text.get(..end)));
            index(head.and_then(|head| head.rfind(part)))
        }
        ("split", &[Text(separator)]) => split(run, text, separator, usize::MAX)?,
        ("split", &[Text(separator), Int(most)]) => split(run, text, separator, limit(most))?,
        ("replace", &[Text(old), Text(new)]) => replace(run, text, old, new, usize::MAX)?,
        ("replace", &[Text(old), Text(new), Int(most)]) => {
            replace(run, text, old, new, limit(most))?
        }
        _ => return Err(run.mismatch(name, arguments)),
    })
}

/// A negative limit is none.
pub fn limit(most: i64) -> usize {
    usize::try_from(most).unwrap_or(usize::MAX)
}

fn byte_offset(text: &str, index: i64) -> Option<usize> {
    text.char_indices().map(|(at, _)| at).chain([text.len()]).nth(index.try_into().ok()?)
}

fn edit<'a>(run: &Run<'a>, text: &str, change: fn(&mut str)) -> Value<'a> {
    let copy = run.arena.alloc_str(text);
    change(copy);
    Text(copy)
}

fn split<'a>(run: &Run<'a>, text: &'a str, separator: &str, most: usize) -> Outcome<'a> {
    // Rust finds an empty separator at both ends as well, and Go only between characters.
    let (most, skipped) =
        if separator.is_empty() { (most.min(text.chars().count()) + 1, 1) } else { (most, 0) };
    run.list(text.splitn(most, separator).skip(skipped).map(Text).map(Ok))
}

fn replace<'a>(run: &Run<'a>, text: &str, old: &str, new: &str, most: usize) -> Outcome<'a> {
    for _ in text.matches(old).take(most) {
        run.budget.spend(1)?;
        run.budget.spend_on_text(new.len())?;
    }
    Ok(Text(run.arena.alloc_str(&text.replacen(old, new, most))))
}

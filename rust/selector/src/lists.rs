//! Functions of lists, and of lists taken as sets.

use std::cmp::Ordering;

use crate::evaluate::Run;
use crate::operators;
use crate::value::Outcome;
use crate::value::Value::{self, *};

#[rustfmt::skip]
pub const NAMES: &[&str] = &[
    "first", "last", "slice", "reverse", "distinct", "isSorted", "min", "max", "sum", "join",
    "sets.contains", "sets.equivalent", "sets.intersects",
];

pub fn call<'a>(run: &Run<'a>, name: &str, arguments: &[Value<'a>]) -> Outcome<'a> {
    let &[List(items), ref rest @ ..] = arguments else {
        return Err(run.mismatch(name, arguments));
    };
    for item in items {
        run.budget.spend(1)?;
        if let Text(text) = item {
            run.budget.spend_on_text(text.len())?;
        }
    }
    let each = items.iter().copied();
    let order = |a: Value<'a>, b| a.order(b).ok_or_else(|| run.mismatch(name, &[a, b]));
    let extreme = |side: Ordering| -> Outcome<'a> {
        let first = *items.first().ok_or("an empty list has no least or greatest item")?;
        each.clone().try_fold(first, |a, b| Ok(if order(b, a)? == side { b } else { a }))
    };
    Ok(match (name, rest) {
        ("first", []) => Optional(items.first()),
        ("last", []) => Optional(items.last()),
        ("slice", &[Int(start), Int(end)]) => {
            let range = operators::narrow::<usize>(start.into())?..operators::narrow(end.into())?;
            List(items.get(range).ok_or("an index is out of range")?)
        }
        ("reverse", []) => run.list(each.rev().map(Ok))?,
        ("distinct", []) => run.list(each.enumerate().filter_map(|(index, item)| {
            let earlier = run.position(item, items[..index].iter().copied());
            earlier.map(|earlier| earlier.is_none().then_some(item)).transpose()
        }))?,
        ("indexOf", &[item]) => Int(run.position(item, each)?.map_or(-1, |index| index as i64)),
        ("lastIndexOf", &[item]) => {
            let from_end = run.position(item, each.rev())?.unwrap_or(items.len());
            Int(items.len() as i64 - 1 - from_end as i64)
        }
        ("isSorted", []) => Bool(items.windows(2).try_fold(true, |sorted, pair| {
            order(pair[0], pair[1]).map(|order| sorted && order.is_le())
        })?),
        ("min", []) => extreme(Ordering::Less)?,
        ("max", []) => extreme(Ordering::Greater)?,
        ("sum", []) => match items {
            [] => Int(0),
            [first @ (Int(_) | Uint(_) | Double(_)), others @ ..] => {
                others.iter().try_fold(*first, |sum, b| operators::call(run, "_+_", &[sum, *b]))?
            }
            [first, ..] => return Err(run.mismatch(name, &[*first])),
        },
        ("join", []) => join(run, items, "")?,
        ("join", &[Text(separator)]) => join(run, items, separator)?,
        ("sets.contains", &[List(others)]) => Bool(shared(run, others, items)? == others.len()),
        ("sets.intersects", &[List(others)]) => Bool(shared(run, others, items)? > 0),
        ("sets.equivalent", &[List(others)]) => Bool(
            shared(run, others, items)? == others.len()
                && shared(run, items, others)? == items.len(),
        ),
        _ => return Err(run.mismatch(name, arguments)),
    })
}

/// How many of `items` are in `set`.
fn shared<'a>(run: &Run<'a>, items: &[Value<'a>], set: &[Value<'a>]) -> Outcome<'a, usize> {
    run.budget.spend(items.len())?;
    let found = items.iter().map(|item| run.position(*item, set.iter().copied()));
    found.map(|found| Ok(usize::from(found?.is_some()))).sum()
}

fn join<'a>(run: &Run<'a>, items: &[Value<'a>], separator: &str) -> Outcome<'a> {
    run.budget.spend_on_text(items.len() * separator.len())?;
    let parts = items.iter().map(|item| match item {
        Text(part) => Ok(*part),
        other => Err(run.mismatch("join", &[*other])),
    });
    Ok(Text(run.arena.alloc_str(&parts.collect::<Result<Vec<_>, _>>()?.join(separator))))
}

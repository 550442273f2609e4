//! CEL's values, and how they compare.

use std::cmp::Ordering;

use crate::evaluate::Run;
use crate::kubernetes;
use crate::maps::Table;
use Value::*;

/// Borrows from the selector, the device or the run's arena, so a copy costs the same at any size.
#[derive(Clone, Copy, Debug)]
pub enum Value<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    Text(&'a str),
    /// In billionths.
    Quantity(i128),
    Version(&'a str),
    Type(&'static str),
    Optional(Option<&'a Value<'a>>),
    List(&'a [Value<'a>]),
    Map(&'a [Entry<'a>]),
    /// This and the next two are maps that are read from the device on demand.
    Device,
    Domains(Table),
    Domain(Table, &'a str),
}

pub type Entry<'a> = (Value<'a>, Value<'a>);
/// Why there is no value, in words for the user.
pub type Fault<'a> = &'a str;
pub type Outcome<'a, T = Value<'a>> = Result<T, Fault<'a>>;

impl Value<'_> {
    pub fn kind(self) -> &'static str {
        match self {
            Null => "null_type",
            Bool(_) => "bool",
            Int(_) => "int",
            Uint(_) => "uint",
            Double(_) => "double",
            Text(_) => "string",
            Quantity(_) => "quantity",
            Version(_) => "semver",
            Type(_) => "type",
            Optional(_) => "optional_type",
            List(_) => "list",
            Map(_) | Device | Domains(_) | Domain(..) => "map",
        }
    }

    pub fn is_map(self) -> bool {
        self.kind() == "map"
    }

    pub fn whole(self) -> Option<i128> {
        match self {
            Int(number) => Some(number.into()),
            Uint(number) => Some(number.into()),
            _ => None,
        }
    }

    pub fn order(self, other: Self) -> Option<Ordering> {
        match (self, other) {
            (Bool(a), Bool(b)) => Some(a.cmp(&b)),
            (Text(a), Text(b)) => Some(a.cmp(b)),
            (Double(a), Double(b)) => a.partial_cmp(&b),
            (Double(a), b) => a.partial_cmp(&(b.whole()? as f64)),
            (a, Double(b)) => (a.whole()? as f64).partial_cmp(&b),
            (a, b) => Some(a.whole()?.cmp(&b.whole()?)),
        }
    }
}

impl<'a> Run<'a> {
    pub fn equal(&self, a: Value<'a>, b: Value<'a>) -> Outcome<'a, bool> {
        self.equal_at(1, a, b)
    }

    /// Each level costs more than the last, so that the budget bounds the stack too.
    fn equal_at(&self, depth: usize, a: Value<'a>, b: Value<'a>) -> Outcome<'a, bool> {
        self.budget.spend(depth)?;
        Ok(match (a, b) {
            (Text(a), Text(b)) => {
                self.budget.spend_on_text(a.len().min(b.len()))?;
                a == b
            }
            (Version(a), Version(b)) => kubernetes::precedence(self, a, b)?.is_eq(),
            (Quantity(a), Quantity(b)) => a == b,
            (Type(a), Type(b)) => a == b,
            (Null, Null) | (Optional(None), Optional(None)) => true,
            (Optional(Some(a)), Optional(Some(b))) => self.equal_at(depth + 1, *a, *b)?,
            (List(a), List(b)) if a.len() == b.len() => {
                for (a, b) in a.iter().zip(b) {
                    if !self.equal_at(depth + 1, *a, *b)? {
                        return Ok(false);
                    }
                }
                true
            }
            _ if a.is_map() && b.is_map() => {
                let (ours, theirs) = (self.entries(a)?, self.entries(b)?);
                for &(key, value) in ours {
                    match self.lookup(Map(theirs), key)? {
                        Some(other) if self.equal_at(depth + 1, value, other)? => {}
                        _ => return Ok(false),
                    }
                }
                ours.len() == theirs.len()
            }
            _ => a.order(b).is_some_and(Ordering::is_eq),
        })
    }

    pub fn position(
        &self,
        wanted: Value<'a>,
        among: impl IntoIterator<Item = Value<'a>>,
    ) -> Outcome<'a, Option<usize>> {
        for (index, item) in among.into_iter().enumerate() {
            if self.equal(wanted, item)? {
                return Ok(Some(index));
            }
        }
        Ok(None)
    }
}

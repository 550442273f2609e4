//! Looking into maps, the device's among them, and into lists.

use bumpalo::collections::Vec;

use crate::Attribute;
use crate::evaluate::Run;
use crate::value::Value::{self, *};
use crate::value::{Entry, Fault, Outcome};

#[derive(Clone, Copy, Debug)]
pub enum Table {
    Attributes,
    Capacity,
}

impl<'a> Run<'a> {
    pub fn lookup(&self, within: Value<'a>, key: Value<'a>) -> Outcome<'a, Option<Value<'a>>> {
        Ok(match (within, key) {
            (Device, Text(name)) => {
                self.fields().into_iter().find(|field| field.0 == name).map(|field| field.1)
            }
            // Every domain is there, if only as an empty map.
            (Domains(table), Text(domain)) => Some(Domain(table, domain)),
            (Domain(table, domain), Text(name)) => {
                self.budget.spend(2)?;
                self.rows(table).find(|row| row.1 == name && row.0 == domain).map(|row| row.2)
            }
            (Map(entries), _) => self
                .position(key, entries.iter().rev().map(|entry| entry.0))?
                .map(|from_end| entries[entries.len() - 1 - from_end].1),
            (List(items), Double(index)) if index >= 0.0 && index.fract() == 0.0 => {
                items.get(index as usize).copied()
            }
            (List(items), _) => {
                let index = key.whole().ok_or_else(|| self.mismatch("[]", &[within, key]))?;
                usize::try_from(index).ok().and_then(|index| items.get(index)).copied()
            }
            _ => None,
        })
    }

    pub fn missing(&self, within: Value<'a>, key: Value<'a>) -> Fault<'a> {
        match (within, key) {
            (Domain(table, domain), Text(name)) => {
                let noun = match table {
                    Table::Attributes => "attribute",
                    Table::Capacity => "capacity",
                };
                self.write(format_args!("no {noun} \"{domain:.64}/{name:.64}\""))
            }
            (List(_), _) => "an index is out of range",
            (_, Text(name)) => self.write(format_args!("no key \"{name:.64}\"")),
            _ => "no such key",
        }
    }

    /// Each key once, with its last value.
    pub fn entries(&self, map: Value<'a>) -> Outcome<'a, &'a [Entry<'a>]> {
        let mut entries: Vec<Entry> = Vec::new_in(self.arena);
        let mut insert = |(key, value): Entry<'a>| -> Outcome<'a, ()> {
            match self.position(key, entries.iter().map(|entry| entry.0))? {
                Some(index) => entries[index].1 = value,
                None => entries.push((key, value)),
            }
            Ok(())
        };
        self.budget.spend(2)?;
        match map {
            Map(written) => written.iter().copied().try_for_each(insert)?,
            Device => self.fields().into_iter().try_for_each(|(k, v)| insert((Text(k), v)))?,
            Domains(table) => {
                self.rows(table).try_for_each(|row| insert((Text(row.0), Domain(table, row.0))))?;
            }
            Domain(table, domain) => {
                let rows = self.rows(table).filter(|row| row.0 == domain);
                entries.extend(rows.map(|row| (Text(row.1), row.2)));
                self.budget.spend(entries.len())?;
            }
            _ => return Err(self.mismatch("a loop", &[map])),
        }
        Ok(entries.into_bump_slice())
    }

    fn fields(&self) -> [(&'static str, Value<'a>); 4] {
        [
            ("driver", Text(self.device.driver())),
            ("attributes", Domains(Table::Attributes)),
            ("capacity", Domains(Table::Capacity)),
            ("allowMultipleAllocations", Bool(self.device.allows_multiple_allocations())),
        ]
    }

    /// Domain, name and value.
    fn rows(&self, table: Table) -> impl Iterator<Item = (&'a str, &'a str, Value<'a>)> {
        let device = self.device;
        (0..).map_while(move |index| match table {
            Table::Capacity => device.capacity(index).map(|row| (row.0, row.1, Quantity(row.2))),
            Table::Attributes => device.attribute(index).map(|row| (row.0, row.1, row.2.into())),
        })
    }
}

impl<'a> From<Attribute<'a>> for Value<'a> {
    fn from(attribute: Attribute<'a>) -> Self {
        match attribute {
            Attribute::Bool(flag) => Bool(flag),
            Attribute::Int(number) => Int(number),
            Attribute::Text(text) => Text(text),
            Attribute::Version(text) => Version(text),
        }
    }
}

//! Regular expressions, and what they cost.

use regex_lite::{Regex, RegexBuilder};

use crate::budget::Budget;
use crate::evaluate::Run;
use crate::text::limit;
use crate::value::Outcome;
use crate::value::Value::{self, *};

pub const NAMES: &[&str] = &["matches", "find", "findAll"];

const MAX_BYTES: usize = 32 << 10;

#[derive(Debug)]
pub struct Pattern {
    regex: Regex,
    /// No less than the size of the automaton, all of which a search may visit at every character.
    bytes: usize,
}

/// For a pattern that is known only once the device is.
pub fn call<'a>(run: &Run<'a>, name: &str, arguments: &[Value<'a>]) -> Outcome<'a> {
    let &[text, Text(source), ref rest @ ..] = arguments else {
        return Err(run.mismatch(name, arguments));
    };
    let pattern = Pattern::compile(source, &run.budget);
    let pattern = pattern.map_err(|fault| &*run.arena.alloc_str(&fault))?;
    pattern.search(run, name, &[&[text], rest].concat())
}

impl Pattern {
    pub fn compile(source: &str, budget: &Budget) -> Result<Self, String> {
        let refusal = |reason: &str| format!("its pattern \"{source:.64}\" is refused: {reason}");
        // Go reads these as the plain characters, and the library as the edges of a word.
        if source.split(r"\\").any(|part| part.contains(r"\<") || part.contains(r"\>")) {
            return Err(refusal("write < and > without a backslash"));
        }
        // The library does not tell an automaton's size, only whether it fits a limit.
        let mut bytes = 256;
        loop {
            budget.spend((bytes + source.len()) / 8).map_err(|_| refusal("it costs too much"))?;
            match RegexBuilder::new(source).size_limit(bytes).build() {
                Ok(regex) => return Ok(Self { regex, bytes }),
                Err(error) if bytes == MAX_BYTES || !error.to_string().contains("size limit") => {
                    return Err(refusal(&error.to_string()));
                }
                Err(_) => bytes *= 2,
            }
        }
    }

    /// The arguments are those of the call, less the pattern.
    pub fn search<'a>(&self, run: &Run<'a>, name: &str, arguments: &[Value<'a>]) -> Outcome<'a> {
        let &[Text(text), ref rest @ ..] = arguments else {
            return Err(run.mismatch(name, arguments));
        };
        let pay = || run.budget.spend(((text.len() + 1) * self.bytes).div_ceil(512));
        // Finding each match may read the whole text again.
        let all = |most| {
            let matches = self.regex.find_iter(text).take(most);
            run.list(matches.map(|found| pay().map(|()| Text(found.as_str()))))
        };
        pay()?;
        match (name, rest) {
            ("matches", []) => Ok(Bool(self.regex.is_match(text))),
            ("find", []) => Ok(Text(self.regex.find(text).map_or("", |found| found.as_str()))),
            ("findAll", []) => all(usize::MAX),
            ("findAll", &[Int(most)]) => all(limit(most)),
            _ => Err(run.mismatch(name, arguments)),
        }
    }
}

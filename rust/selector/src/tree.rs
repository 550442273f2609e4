//! From an expression's text to the tree that is evaluated, with every name resolved.

use std::thread;

use cel::common::ast::{CallExpr, EntryExpr, Expr, IdedExpr, LiteralValue, operators as op};

use crate::budget::Budget;
use crate::evaluate::{Library, MAX_ARGUMENTS};
use crate::pattern::{self, Pattern};
use crate::value::Value;
use crate::{kubernetes, lists, operators, text};

/// The API server's limit.
const MAX_BYTES: usize = 10 * 1024;
/// Bounds the stack that an evaluation needs.
const MAX_DEPTH: u16 = 100;
const PARSER_STACK: usize = 64 << 20;
/// For compiling all the literal patterns of one expression.
const PATTERN_STEPS: usize = 25_000;

const LIBRARIES: [(&[&str], Library); 5] = [
    (operators::NAMES, operators::call),
    (text::NAMES, text::call),
    (pattern::NAMES, pattern::call),
    (lists::NAMES, lists::call),
    (kubernetes::NAMES, kubernetes::call),
];
const TYPES: [&str; 9] =
    ["bool", "int", "uint", "double", "string", "list", "map", "type", "null_type"];

#[derive(Debug)]
pub enum Node {
    Constant(Value<'static>),
    Text(String),
    /// Counted outwards from the innermost.
    Variable(usize),
    List(Vec<Element>),
    Map(Vec<(Node, Element)>),
    Index {
        operands: Box<[Node; 2]>,
        optional: bool,
    },
    Call {
        library: Library,
        name: &'static str,
        arguments: Vec<Node>,
    },
    Search {
        pattern: Pattern,
        name: &'static str,
        arguments: Vec<Node>,
    },
    /// `||` is decided by true, and `&&` by false.
    Logic {
        decisive: bool,
        terms: Box<[Node; 2]>,
    },
    Choice(Box<[Node; 3]>),
    Bind(Box<[Node; 2]>),
    /// `optFlatMap`.
    IfPresent(Box<[Node; 2]>),
    /// `or` and `orValue`.
    IfAbsent {
        operands: Box<[Node; 2]>,
        unwrap: bool,
    },
    Loop(Box<Loop>),
}

#[derive(Debug)]
pub struct Element {
    pub node: Node,
    pub optional: bool,
}

#[derive(Debug)]
pub struct Loop {
    pub fold: Fold,
    pub range: Node,
    /// Whether it binds both the key, or index, and the value.
    pub pairs: bool,
    pub filter: Option<Node>,
    pub body: Node,
}

#[derive(Clone, Copy, Debug)]
pub enum Fold {
    All,
    Exists,
    ExistsOne,
    Collect,
}

pub fn compile(expression: &str) -> Result<Node, String> {
    if expression.len() > MAX_BYTES {
        return Err(format!("it is longer than {MAX_BYTES} bytes"));
    }
    // The generated parser needs more stack than a caller can be expected to have.
    thread::scope(|scope| {
        let builder = thread::Builder::new().stack_size(PARSER_STACK);
        let parser = builder.spawn_scoped(scope, || parse(expression));
        let parser = parser.map_err(|error| format!("its parser cannot be started: {error}"))?;
        parser.join().unwrap_or_else(|_| Err("it cannot be parsed".to_owned()))
    })
}

fn parse(expression: &str) -> Result<Node, String> {
    // An empty environment has no macros, so they arrive as the calls that were written.
    let parser = cel::Env::default().parser().enable_optional_syntax(true);
    let parser = parser.enable_ident_escape_syntax(true).max_recursion_depth(MAX_DEPTH);
    let parsed = parser.parse(expression).map_err(|failure| explain(&failure.errors))?;
    Lowering { variables: Vec::new(), depth: 0, patterns: Budget::new(PATTERN_STEPS) }.node(&parsed)
}

fn explain(errors: &[cel::ParseError]) -> String {
    if errors
        .iter()
        .any(|error| format!("{} {:?}", error.msg, error.source).contains("Recursion limit"))
    {
        return too_deep();
    }
    // An error without a position only says that the parser gave up.
    let Some(cel::ParseError { pos: (line, column), msg, .. }) =
        errors.iter().find(|error| error.pos.0 > 0)
    else {
        return "it cannot be parsed".to_owned();
    };
    let reason =
        msg.split(" expecting ").next().unwrap_or(msg).trim_start_matches("Syntax error: ");
    format!("it cannot be parsed: {reason:.80} at line {line}, column {column}")
}

struct Lowering<'e> {
    variables: Vec<&'e str>,
    depth: u16,
    patterns: Budget,
}

impl<'e> Lowering<'e> {
    fn node(&mut self, parsed: &'e IdedExpr) -> Result<Node, String> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(too_deep());
        }
        let node = match &parsed.expr {
            Expr::Literal(literal) => constant(literal)?,
            Expr::Ident(name) => self.resolve(name).ok_or_else(|| unsupported("uses", name))?,
            Expr::Select(select) => self.field(&select.operand, &select.field, false)?,
            Expr::Call(call) => self.call(call)?,
            Expr::List(list) => {
                let elements = list.elements.iter().enumerate().map(|(index, element)| {
                    let optional = list.optional_indices.contains(&index);
                    Ok(Element { node: self.node(element)?, optional })
                });
                Node::List(elements.collect::<Result<_, String>>()?)
            }
            Expr::Map(map) => {
                let entries = map.entries.iter().map(|entry| match &entry.expr {
                    EntryExpr::MapEntry(entry) => {
                        let (key, node) = (self.node(&entry.key)?, self.node(&entry.value)?);
                        Ok((key, Element { node, optional: entry.optional }))
                    }
                    EntryExpr::StructField(_) => Err(unsupported("uses", "a message")),
                });
                Node::Map(entries.collect::<Result<_, _>>()?)
            }
            _ => return Err(unsupported("uses", "a message")),
        };
        self.depth -= 1;
        Ok(node)
    }

    fn resolve(&self, name: &str) -> Option<Node> {
        if let Some(index) = self.variables.iter().rev().position(|known| *known == name) {
            return Some(Node::Variable(index));
        }
        match name.trim_start_matches('.') {
            "device" => Some(Node::Constant(Value::Device)),
            name => TYPES.iter().find(|t| **t == name).map(|t| Node::Constant(Value::Type(t))),
        }
    }

    fn field(&mut self, of: &'e IdedExpr, name: &str, optional: bool) -> Result<Node, String> {
        let operands = Box::new([self.node(of)?, Node::Text(name.to_owned())]);
        Ok(Node::Index { operands, optional })
    }

    fn call(&mut self, call: &'e CallExpr) -> Result<Node, String> {
        let mut name = call.func_name.trim_start_matches('.').to_owned();
        let mut target = call.target.as_deref();
        if let Some(Expr::Ident(namespace)) = target.map(|target| &target.expr)
            && self.resolve(namespace).is_none()
        {
            (name, target) = (format!("{namespace}.{name}"), None);
        }
        let operands: Vec<_> = target.into_iter().chain(&call.args).collect();
        Ok(match (name.as_str(), operands.as_slice()) {
            (op::LOGICAL_AND | op::LOGICAL_OR, [a, b]) => {
                Node::Logic { decisive: name == op::LOGICAL_OR, terms: self.pair(a, b)? }
            }
            (op::CONDITIONAL, [test, yes, no]) => {
                Node::Choice(Box::new([self.node(test)?, self.node(yes)?, self.node(no)?]))
            }
            (op::INDEX | op::OPT_INDEX | op::OPT_SELECT, [within, key]) => {
                Node::Index { operands: self.pair(within, key)?, optional: name != op::INDEX }
            }
            ("has", [IdedExpr { expr: Expr::Select(select), .. }]) => {
                apply("hasValue", self.field(&select.operand, &select.field, true)?)
            }
            ("cel.bind", [variable, value, body]) => {
                Node::Bind(Box::new([self.node(value)?, self.with(&[variable], body)?]))
            }
            ("or" | "orValue", [first, second]) => {
                Node::IfAbsent { operands: self.pair(first, second)?, unwrap: name == "orValue" }
            }
            ("optMap" | "optFlatMap", [optional, variable, body]) => {
                let (optional, body) = (self.node(optional)?, self.with(&[variable], body)?);
                let body = if name == "optMap" { apply("optional.of", body) } else { body };
                Node::IfPresent(Box::new([optional, body]))
            }
            ("all", [range, variables @ .., body]) => {
                self.repeat(Fold::All, range, variables, None, body)?
            }
            ("exists", [range, variables @ .., body]) => {
                self.repeat(Fold::Exists, range, variables, None, body)?
            }
            ("exists_one" | "existsOne", [range, variables @ .., body]) => {
                self.repeat(Fold::ExistsOne, range, variables, None, body)?
            }
            ("filter", [range, variable, filter]) => {
                self.repeat(Fold::Collect, range, &[variable], Some(filter), variable)?
            }
            ("map", [range, variable, filter @ .., body]) if filter.len() <= 1 => {
                self.repeat(Fold::Collect, range, &[variable], filter.first().copied(), body)?
            }
            ("transformList", [range, key, value, filter @ .., body]) if filter.len() <= 1 => {
                self.repeat(Fold::Collect, range, &[key, value], filter.first().copied(), body)?
            }
            _ => self.function(&name, &operands)?,
        })
    }

    fn function(&mut self, name: &str, operands: &[&'e IdedExpr]) -> Result<Node, String> {
        let mut lowered = operands.iter().map(|operand| self.node(operand));
        // Of `url(x).getHost()`, the one to name is `url`.
        let first = lowered.next().transpose()?;
        let known = LIBRARIES.iter().find_map(|(names, library)| {
            names.iter().find(|known| **known == name).map(|name| (*name, *library))
        });
        let (name, library) = known.ok_or_else(|| unsupported("calls", name))?;
        let mut arguments: Vec<_> =
            first.map(Ok).into_iter().chain(lowered).collect::<Result<_, _>>()?;
        if arguments.len() > MAX_ARGUMENTS {
            return Err(format!("it calls {name} with too many arguments"));
        }
        if pattern::NAMES.contains(&name)
            && let Some(Node::Text(source)) = arguments.get(1)
        {
            let pattern = Pattern::compile(source, &self.patterns)?;
            arguments.remove(1);
            return Ok(Node::Search { pattern, name, arguments });
        }
        Ok(Node::Call { library, name, arguments })
    }

    fn repeat(
        &mut self,
        fold: Fold,
        range: &'e IdedExpr,
        variables: &[&'e IdedExpr],
        filter: Option<&'e IdedExpr>,
        body: &'e IdedExpr,
    ) -> Result<Node, String> {
        if !(1..=2).contains(&variables.len()) {
            return Err("it has a loop without one or two variables".to_owned());
        }
        Ok(Node::Loop(Box::new(Loop {
            fold,
            range: self.node(range)?,
            pairs: variables.len() == 2,
            filter: filter.map(|filter| self.with(variables, filter)).transpose()?,
            body: self.with(variables, body)?,
        })))
    }

    fn with(&mut self, variables: &[&'e IdedExpr], body: &'e IdedExpr) -> Result<Node, String> {
        let outer = self.variables.len();
        for variable in variables {
            let Expr::Ident(name) = &variable.expr else {
                return Err("it binds a variable that is not a simple name".to_owned());
            };
            self.variables.push(name);
        }
        let body = self.node(body);
        self.variables.truncate(outer);
        body
    }

    fn pair(&mut self, a: &'e IdedExpr, b: &'e IdedExpr) -> Result<Box<[Node; 2]>, String> {
        Ok(Box::new([self.node(a)?, self.node(b)?]))
    }
}

fn constant(literal: &LiteralValue) -> Result<Node, String> {
    Ok(Node::Constant(match literal {
        LiteralValue::Null => Value::Null,
        LiteralValue::Boolean(flag) => Value::Bool(*flag.inner()),
        LiteralValue::Int(number) => Value::Int(*number.inner()),
        LiteralValue::UInt(number) => Value::Uint(*number.inner()),
        LiteralValue::Double(number) => Value::Double(*number.inner()),
        LiteralValue::String(text) => return Ok(Node::Text(text.inner().to_owned())),
        LiteralValue::Bytes(_) => return Err(unsupported("uses", "bytes")),
    }))
}

fn apply(name: &'static str, argument: Node) -> Node {
    Node::Call { library: operators::call, name, arguments: vec![argument] }
}

fn unsupported(verb: &str, name: &str) -> String {
    format!("it {verb} {name:.64}, which Muster does not support")
}

fn too_deep() -> String {
    format!("it is nested more than {MAX_DEPTH} levels deep")
}

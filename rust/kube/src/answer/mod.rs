//! Answers to people's questions, as JSON.
//!
//! Every answer is read off the engine, or off what it does in a [`Rehearsal`](muster_engine::Rehearsal). So answering
//! spoils the scheduler, and the caller does it on a copy.

mod applying;
mod estimate;
mod explain;
mod forecast;
mod jobs;
mod labels;
mod making;
mod nodes;
mod queues;
mod subject;
mod what_if;

use muster_engine::Searches;
use muster_engine::model::{Amount, Name, Time};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::clock::format_second;
use crate::report::Sight;
use crate::scheduler::Scheduler;

/// How many steps the engine may take to give all that waits its reason.
const MOST_STEPS: usize = 1000;
/// About as many running pods. A search of more takes tens of milliseconds, and a rehearsal may make hundreds.
const AFFORDABLE_SEARCH: u64 = 20_000;

#[derive(Deserialize)]
struct Question {
    #[serde(flatten)]
    topic: Topic,
    namespace: Option<Name>,
    /// The namespaces that the asker may see, if not all.
    visible: Option<Vec<Name>>,
    /// Whether every search is rehearsed, if that is not left to the cluster's size.
    thorough: Option<bool>,
}

#[derive(Deserialize)]
#[serde(tag = "ask", rename_all = "kebab-case")]
enum Topic {
    Queues,
    Jobs(jobs::Filter),
    Nodes {
        #[serde(default)]
        names: Vec<Name>,
    },
    Overview {
        limit: Option<usize>,
    },
    Explain {
        kind: Option<String>,
        name: Name,
    },
    WhatIf(what_if::Change),
    Forecast(forecast::Terms),
}

#[derive(Debug, Serialize)]
struct Refusal {
    kind: &'static str,
    message: String,
    /// Which of a what-if's objects is at fault.
    document: Option<usize>,
}

impl Refusal {
    fn bad_input(message: String) -> Self {
        Self { kind: "BadInput", message, document: None }
    }

    fn not_found(message: String) -> Self {
        Self { kind: "NotFound", ..Self::bad_input(message) }
    }
}

/// Who asks, about which namespace, and when.
struct Asker {
    namespace: Option<Name>,
    visible: Option<Vec<Name>>,
    now: Time,
    /// The cluster is too large for every search to be rehearsed.
    is_thrifty: bool,
}

impl Asker {
    fn sight(&self) -> Sight<'_> {
        self.visible.as_deref().map_or(Sight::All, Sight::Only)
    }

    fn sees(&self, namespace: &str) -> bool {
        self.sight().sees(namespace)
    }

    fn asks_about(&self, namespace: &str) -> bool {
        self.sees(namespace) && self.namespace.as_ref().is_none_or(|it| it == namespace)
    }
}

/// An answer that may be too long to build as a tree of values.
#[derive(Serialize)]
struct Dated<T> {
    time: String,
    #[serde(flatten)]
    body: T,
}

fn dated<T>(body: T, asker: &Asker) -> Dated<T> {
    Dated { time: format_second(asker.now), body }
}

fn text(answer: impl Serialize) -> Vec<u8> {
    serde_json::to_vec(&answer).expect("every key is a string")
}

/// To a millionth, and whole if it can be.
fn number(amount: Amount) -> Value {
    let rounded = (amount.approximate() * 1e6).round() / 1e6;
    if rounded.fract() == 0.0 && rounded < 1e18 { json!(rounded as u64) } else { json!(rounded) }
}

impl Scheduler {
    /// The scheduler must not be used for the real cluster afterwards. A failure is an answer too, under `error`.
    pub fn answer(&mut self, now: i64, question: &[u8]) -> Vec<u8> {
        self.try_to_answer(now, question).unwrap_or_else(|error| text(json!({"error": error})))
    }

    fn try_to_answer(&mut self, now: i64, question: &[u8]) -> Result<Vec<u8>, Refusal> {
        let Question { topic, namespace, visible, thorough } = serde_json::from_slice(question)
            .map_err(|cause| Refusal::bad_input(format!("the question cannot be read: {cause}")))?;
        if !self.is_synced() {
            let refusal = Refusal::bad_input("Muster is still listing the cluster".into());
            return Err(Refusal { kind: "NotReady", ..refusal });
        }
        let is_affordable = self.engine.search_cost() <= AFFORDABLE_SEARCH;
        let is_thrifty = !thorough.unwrap_or(is_affordable || matches!(topic, Topic::Forecast(_)));
        if is_thrifty {
            self.engine.limit_searches(Searches::None);
        }
        let asker = &Asker { namespace, visible, now: Time(now), is_thrifty };
        self.decide_all(asker.now);
        Ok(match topic {
            Topic::Queues => text(dated(self.queues(), asker)),
            Topic::Jobs(filter) => text(dated(self.jobs(&filter, asker)?, asker)),
            Topic::Nodes { names } => text(dated(self.nodes(&names, asker)?, asker)),
            Topic::Overview { limit } => {
                #[derive(Serialize)]
                struct Overview<Q, N, J> {
                    queues: Q,
                    nodes: N,
                    waiting: J,
                }
                let filter = jobs::Filter { queue: None, waiting: true, limit };
                let waiting = dated(self.jobs(&filter, asker)?, asker);
                let nodes = dated(self.nodes(&[], asker)?, asker);
                let queues = dated(self.queues(), asker);
                text(dated(Overview { queues, nodes, waiting }, asker))
            }
            Topic::Explain { kind, name } => {
                text(dated(self.explain(kind.as_deref(), &name, asker)?, asker))
            }
            Topic::WhatIf(change) => text(dated(self.what_if(change, asker)?, asker)),
            Topic::Forecast(terms) => text(dated(self.forecast(terms, asker)?, asker)),
        })
    }

    fn decide_all(&mut self, now: Time) {
        for _ in 0..MOST_STEPS {
            self.decide(now.0);
            if !self.has_decisions(now.0) {
                break;
            }
        }
    }
}

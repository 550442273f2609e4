//! Reading metrics.k8s.io, which cannot be watched. Pods are read only where one may have to be moved.

use itertools::Itertools;
use muster_engine::Engine;
use muster_engine::model::{Name, Reading, Span, Time, Usage};
use rustc_hash::FxHashMap;
use serde::Deserialize;

use crate::clock::parse_time;
use crate::read::{Key, Meta, RawUsage};
use crate::write::Request;

const ROOT: &str = "/apis/metrics.k8s.io/v1beta1";

#[derive(Clone, Copy)]
pub enum Poll {
    Nodes,
    Pods,
}

#[derive(Default)]
pub struct Polling {
    /// `None` while it is off.
    pub interval: Option<Span>,
    last: Option<Time>,
    in_flight: usize,
    /// The nodes that were last read.
    nodes: Vec<Name>,
    /// Those whose pods are yet to be asked for, and what the others' use.
    namespaces: Vec<Name>,
    pods: FxHashMap<Key, Usage>,
}

#[derive(Deserialize)]
struct List {
    items: Option<Vec<Item>>,
}

/// Of a node or of a pod.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Item {
    metadata: Meta,
    timestamp: Option<Name>,
    usage: RawUsage,
    containers: Vec<Item>,
}

impl Polling {
    pub fn next_due(&self) -> Option<Time> {
        let interval = self.interval?;
        match self.last {
            Some(_) if self.namespaces.is_empty() && self.in_flight > 0 => None,
            Some(last) if self.namespaces.is_empty() => Some(last + interval),
            _ => Some(Time::default()),
        }
    }

    pub fn next(&mut self, now: Time) -> Option<(Request, Poll)> {
        self.next_due().filter(|&due| due <= now)?;
        self.in_flight += 1;
        let (path, poll) = match self.namespaces.pop() {
            Some(namespace) => (format!("{ROOT}/namespaces/{namespace}/pods"), Poll::Pods),
            None => {
                self.last = Some(now);
                (format!("{ROOT}/nodes"), Poll::Nodes)
            }
        };
        Some((Request::new("read-metrics", "GET", path), poll))
    }

    /// Returns whether there was an answer that could be read.
    pub fn settle(&mut self, poll: Poll, body: Option<&[u8]>, engine: &mut Engine) -> bool {
        self.in_flight -= 1;
        let list = body.and_then(|body| serde_json::from_slice::<List>(body).ok());
        let (is_read, items) = (list.is_some(), list.and_then(|it| it.items).unwrap_or_default());
        match poll {
            _ if self.interval.is_none() => self.namespaces.clear(),
            Poll::Nodes if is_read => self.take_nodes(items, engine),
            Poll::Nodes => {}
            Poll::Pods => self.take_pods(items, engine),
        }
        is_read
    }

    fn take_nodes(&mut self, items: Vec<Item>, engine: &mut Engine) {
        let before = std::mem::take(&mut self.nodes);
        for Item { metadata, timestamp, usage, .. } in items {
            let (time, used) = (timestamp.as_deref().and_then(parse_time), usage.read());
            if let Some((time, used)) = time.zip(used) {
                engine.observe_reading(&metadata.name, Some(Reading { time, used }));
                self.nodes.push(metadata.name);
            }
        }
        self.nodes.sort();
        // One that is only left out of an answer keeps its last reading, until that is stale.
        for name in
            before.into_iter().filter(|it| self.nodes.binary_search(it).is_err()).collect_vec()
        {
            match engine.node(&name) {
                Some(_) => self.nodes.push(name),
                None => engine.observe_reading(&name, None),
            }
        }
        let hot = engine.overheated();
        let pods = hot.iter().flat_map(|node| engine.pods_on(node));
        self.namespaces = pods.map(|pod| pod.namespace.clone()).sorted().dedup().collect();
    }

    fn take_pods(&mut self, items: Vec<Item>, engine: &mut Engine) {
        for Item { metadata: Meta { namespace, name, .. }, containers, .. } in items {
            let uses = containers.iter().filter_map(|it| it.usage.read());
            let used = uses.fold([0.0; 2], |sum, it| [sum[0] + it[0], sum[1] + it[1]]);
            self.pods.insert(Key { namespace, name }, used);
        }
        if self.in_flight == 0 && self.namespaces.is_empty() {
            let pods = std::mem::take(&mut self.pods);
            for node in engine.overheated() {
                engine.observe_pod_use(&node, |pod| {
                    let key = Key { namespace: pod.namespace.clone(), name: pod.name.clone() };
                    pods.get(&key).copied()
                });
            }
        }
    }
}

//! The lasting record of evictions.

use std::hash::BuildHasher;

use muster_engine::Evicted;
use muster_engine::model::{Eviction, Time};
use rustc_hash::FxBuildHasher;
use serde_json::{Value, json};

use crate::clock::format_second;
use crate::names;
use crate::pool::Pool;
use crate::report::{Sight, cause_name, eviction_message};

/// `pods` is not empty, and of one namespace. The name follows from the content, so that a repeat makes no second record.
pub fn record(pods: &[Evicted], why: &Eviction, pool: &Pool, now: Time) -> Value {
    let sight = Sight::of(&pods[0].pod.namespace);
    let (uids, message) =
        (pods.iter().map(|each| &each.pod.uid).collect::<Vec<_>>(), eviction_message(why, sight));
    let name = format!(
        "{}.{:08x}",
        names::stem(&pods[0].pod.name),
        FxBuildHasher.hash_one((uids, &message)) as u32
    );
    let entry = |Evicted { pod, node, queue, gang, owner }: &Evicted| {
        json!({
            "name": pod.name,
            "uid": pod.uid,
            "node": node.as_deref().unwrap_or_default(),
            "queue": queue.as_deref().unwrap_or_default(),
            "gang": gang.as_deref().unwrap_or_default(),
            "owner": owner.as_deref().map(names::of_owner).unwrap_or_default(),
        })
    };
    let mut spec = json!({
        "time": format_second(now),
        "cause": cause_name(why).0,
        "message": message,
        "count": pods.len(),
        "pods": pods.iter().map(entry).collect::<Value>(),
    });
    if let Eviction::Displaced { by, .. } = why {
        spec["claimant"] = match sight.sees(&by.name.namespace) {
            true => {
                json!({"namespace": by.name.namespace, "name": by.name.name, "queue": by.queue})
            }
            false => json!({"queue": by.queue}),
        };
    }
    json!({"apiVersion": names::API_VERSION, "kind": "EvictionRecord", "metadata": pool.metadata(&name), "spec": spec})
}

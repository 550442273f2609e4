//! Koordinator's ElasticQuota and ClusterNetworkTopology, and the annotations of its gangs.

use std::collections::BTreeMap;

use itertools::Itertools;
use muster_engine::model::{Amount, DEFAULT_QUEUE, Name, Topology};
use serde::Deserialize;
use serde_json::{Value, json};

use super::keys::{self, as_cards};
use super::{Fields, Meaning, Note, System};
use crate::grouping::{ForeignQueue, Level, MOST_SUBGROUPS};
use crate::names::{self, quoted};
use crate::quantity;
use crate::read::Meta;
use crate::read::keys::annotation;

const ROOT: &str = "koordinator-root-quota";
const NODE_LAYER: &str = "NodeTopologyLayer";
pub const GROUPS: &str = "gang.scheduling.koordinator.sh/groups";
pub const NETWORK: &str = "gang.scheduling.koordinator.sh/network-topology-spec";
/// The built-in quotas say "no limit" with numbers above this.
const BOUNDLESS: u64 = 1 << 60;

const QUOTA_KEYS: [&str; 14] = [
    "quota.scheduling.koordinator.sh/parent",
    "quota.scheduling.koordinator.sh/allow-lent-resource",
    "quota.scheduling.koordinator.sh/shared-weight",
    "quota.scheduling.koordinator.sh/namespaces",
    // These follow from the tree, or are the scheduler's own figures.
    "quota.scheduling.koordinator.sh/is-parent",
    "quota.scheduling.koordinator.sh/is-root",
    "quota.scheduling.koordinator.sh/runtime",
    "quota.scheduling.koordinator.sh/request",
    "quota.scheduling.koordinator.sh/child-request",
    "quota.scheduling.koordinator.sh/guaranteed",
    "quota.scheduling.koordinator.sh/allocated",
    "quota.scheduling.koordinator.sh/non-preemptible-request",
    "quota.scheduling.koordinator.sh/non-preemptible-used",
    "quota.scheduling.koordinator.sh/allow-force-update",
];

pub fn quota(meta: &Meta, fields: &mut Fields) -> Meaning {
    let [parent, lends, shared_weight, namespaces, ..] = QUOTA_KEYS;
    let mut quota = |path: &str| {
        let (mut amounts, dropped) = as_cards(fields.quantities(path));
        dropped
            .into_iter()
            .for_each(|name| fields.note(&format!("{path}.{name}"), keys::NO_SUCH_RESOURCE));
        amounts.retain(|_, amount| *amount < Amount::units(BOUNDLESS));
        amounts
    };
    let (guarantee, limit) = (quota("min"), quota("max"));
    if meta.name == ROOT {
        return Meaning::Nothing;
    } else if meta.name == DEFAULT_QUEUE && meta.namespace != DEFAULT_QUEUE {
        let why = "default is the queue of all pods that name none, in every namespace; rename it";
        fields.add([Note::new("metadata.name", why)]);
        return Meaning::Nothing;
    }
    let mut parse = |key: &str| {
        let text = meta.annotations.get(key)?;
        let unreadable =
            |_: &_| fields.add([Note::new(format!("annotation {key}"), "it is no JSON")]);
        serde_json::from_str::<Value>(text).inspect_err(unreadable).ok()
    };
    let (weights, listed) = (parse(shared_weight), parse(namespaces));
    let weights = weights.iter().filter_map(Value::as_object).flatten();
    let weights = weights.filter_map(|(name, it)| Some((name.into(), quantity::of_value(it)?)));
    let (mut weights, _) = as_cards(weights.collect());
    weights.retain(|_, weight| *weight < Amount::units(BOUNDLESS));
    if weights.values().all(|weight| weight.is_zero()) {
        weights.clear();
    }
    let weight_of = |name: &str| weights.get(name).or(limit.get(name)).copied();
    let (by, weight) =
        [names::GPU, "cpu"].into_iter().find_map(|name| Some((name, weight_of(name)?))).unzip();
    if let Some(by) = by.filter(|_| weights.len() > 1 && weights != limit) {
        let why = format!("a queue has one weight, which is that of {by}");
        fields.add([Note::new(format!("annotation {shared_weight}"), why)]);
    }
    fields.add(keys::unread(meta, System::Koordinator, &QUOTA_KEYS));

    let is_kept = meta.label(lends).is_some_and(|lends| lends == "false");
    let unlent = guarantee.keys().filter(|_| is_kept).map(|name| (name.clone(), Amount::ZERO));
    let spec = json!({
        "parent": meta.label(parent).filter(|parent| *parent != ROOT),
        "guarantee": quantity::format_quota(&guarantee),
        "limit": quantity::format_quota(&limit),
        "lendingLimit": quantity::format_quota(&unlent.collect()),
        "weight": weight.map(|weight| quantity::number(weight.approximate())),
    });
    let listed = listed.iter().filter_map(Value::as_array).flatten().filter_map(Value::as_str);
    let own = Some(meta.name.clone()).filter(|name| *name == meta.namespace);
    let namespaces = listed.map(Name::from).chain(own).unique().collect();
    Meaning::Queue(ForeignQueue { namespaces, ..ForeignQueue::new(spec) })
}

pub fn layers(meta: &Meta, fields: &mut Fields) -> Meaning {
    let layers = fields.each("networkTopologySpec", |each| {
        let labels: Vec<Name> = each.take("labelKey").unwrap_or_default();
        if labels.len() > 1 {
            each.note("labelKey", format!("a level is one label, which is {}", labels[0]));
        }
        let name: Name = each.take("topologyLayer").unwrap_or_default();
        let label = labels.into_iter().next().or((name == NODE_LAYER).then(|| names::HOST.into()));
        (name, (each.take::<Name>("parentTopologyLayer"), label))
    });
    let layers: BTreeMap<_, _> = layers.into_iter().collect();
    let depth = |name: &Name| {
        let lineage = std::iter::successors(Some(name), |name| layers.get(*name)?.0.as_ref());
        lineage.take(layers.len()).count()
    };
    let level =
        |name: &Name| Some(Level { label: layers[name].1.clone()?, alias: Some(name.clone()) });
    let levels = layers.keys().sorted_by_key(|name| depth(name)).filter_map(level);
    // Koordinator reads no other.
    if meta.name == "default" { Meaning::Levels(levels.collect()) } else { Meaning::Nothing }
}

/// The gangs that start together with this one, itself included.
pub fn peers(meta: &Meta, own: &Name) -> Result<Vec<Name>, String> {
    let Some(text) = meta.annotations.get(GROUPS).filter(|text| !text.is_empty()) else {
        return Ok(Vec::new());
    };
    let bad = |problem: &str| annotation(GROUPS, text, problem);
    let listed: Vec<Name> = serde_json::from_str(text)
        .map_err(|_| bad("must be a JSON list such as [\"team/ps\", \"team/workers\"]"))?;
    if listed.len() > MOST_SUBGROUPS as usize {
        return Err(bad(&format!("names more than {MOST_SUBGROUPS} gangs")));
    }
    let local = |each: &Name| match each.split_once('/') {
        Some((namespace, _)) if namespace != meta.namespace && !meta.namespace.is_empty() => {
            Err(bad(&format!(
                "names a gang in namespace {}, and a gang of Muster's lies in one; move it, or take it off the list",
                quoted(namespace)
            )))
        }
        parts => Ok(parts.map_or(each.clone(), |(_, name)| name.into())),
    };
    let names: Vec<_> = listed.iter().map(local).try_collect()?;
    Ok(names.into_iter().chain([own.clone()]).sorted().dedup().collect())
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Network {
    gather_strategy: Vec<Gather>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Gather {
    layer: Name,
    strategy: Name,
    pod_count_multiple: u32,
}

pub fn network(meta: &Meta, notes: &mut Vec<Note>) -> Result<Topology, String> {
    let Some(text) = meta.annotations.get(NETWORK) else { return Ok(Topology::default()) };
    let bad = |problem: &str| annotation(NETWORK, text, problem);
    let network: Network =
        serde_json::from_str(text).map_err(|_| bad("is not the JSON of a gatherStrategy"))?;
    let mut rules = network.gather_strategy;
    let multiples = rules.iter().filter(|rule| rule.pod_count_multiple > 1).collect_vec();
    if multiples.iter().any(|rule| rule.strategy == "MustGather") {
        return Err(bad(&format!(
            "has a podCountMultiple, which is not supported; use {}",
            names::SEGMENT_SIZE
        )));
    }
    notes.extend(multiples.first().map(|_| {
        Note::new(
            format!("podCountMultiple in annotation {NETWORK}"),
            format!("use {}", names::SEGMENT_SIZE),
        )
    }));
    rules.retain(|rule| rule.layer != "ClusterTopologyLayer");
    let layers = |strategy: &str| {
        let label = |it: &Gather| {
            if it.layer == NODE_LAYER { names::HOST.into() } else { it.layer.clone() }
        };
        rules.iter().filter(|rule| rule.strategy == strategy).map(label).collect_vec()
    };
    let (required, preferred) = (layers("MustGather"), layers("PreferGather"));
    if required.len() > 1 {
        return Err(bad("has MustGather more than once; keep the narrowest layer"));
    } else if preferred.len() > 1 {
        let why = format!("a gang prefers one level, which is {}", quoted(&preferred[0]));
        notes.push(Note::new(format!("annotation {NETWORK}"), why));
    }
    Ok(Topology { required: required.into_iter().next(), preferred: preferred.into_iter().next() })
}

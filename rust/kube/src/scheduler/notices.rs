//! Passing on what the engine has to tell: to the reporter, the counters, the log, the admissions and the suspensions.

use muster_engine::model::{Eviction, Time};
use muster_engine::{GangEvent, Notice};

use super::{Level, Scheduler};
use crate::read::is_stand_in;
use crate::report::{Regarding, Sight, cause_name, eviction_message, holder_fault};

impl Scheduler {
    pub(super) fn hear_notices(&mut self, now: Time) {
        for notice in self.engine.take_notices() {
            if let Notice::Changed(id) | Notice::Nominated(id) = notice
                && let Some(job) =
                    self.engine.gang_name(id).and_then(|it| self.stand_ins.job_of(it))
            {
                self.admissions.hear_of(job, now);
                self.suspensions.hear_of(job, now);
                continue;
            }
            let (admissions, mut to) = self.admissions();
            let is_heard = match &notice {
                Notice::Clock { gang: Some(gang), event, .. } => {
                    admissions.hear_clock(gang, event, &mut to, now)
                }
                Notice::Bound(uid) => to.desk.is_at_gate(uid),
                Notice::Evicting { pod, why } => {
                    admissions.hear_eviction(&pod.uid, why, &mut to, now);
                    false
                }
                _ => false,
            };
            match notice {
                _ if is_heard => {}
                Notice::Clock { member: pod, .. }
                | Notice::Gang { member: pod, .. }
                | Notice::Evicting { pod, .. }
                    if is_stand_in(&pod.uid) => {}
                Notice::Bound(uid) if is_stand_in(&uid) => {}
                Notice::Changed(id) => self.reporter.workload_changed(id),
                Notice::Nominated(id) => self.reporter.workload_nominated(id, now),
                Notice::Clock { gang, member, event } => {
                    self.reporter.clock_event(gang.as_ref(), member, &event, now)
                }
                Notice::Bound(_) => self.counters.binds += 1.0,
                Notice::Gang { gang, member, event } => {
                    let started = matches!(event, GangEvent::Started { .. });
                    self.counters.gangs_started += f64::from(u8::from(started));
                    let (level, what) = if started {
                        (Level::Info, "gang started")
                    } else {
                        (Level::Warning, "gang released")
                    };
                    let detail = self.reporter.gang_event(&gang, member, &event, now);
                    self.log.push(
                        level,
                        what,
                        [
                            ("namespace", gang.namespace.into()),
                            ("gang", gang.name.into()),
                            ("detail", detail),
                        ],
                    );
                }
                Notice::Evicting { pod, why } => {
                    let (suspensions, mut to) = self.suspensions();
                    suspensions.hear_eviction(&pod.uid, &why, &mut to, now);

                    // The other causes have one Event for the whole workload.
                    let reason = match *why {
                        Eviction::CardLost { .. } => Some("CardLost"),
                        Eviction::Displaced { .. } => Some("Preempted"),
                        Eviction::Drained { .. } => Some("Drained"),
                        Eviction::Reserved { .. } => Some("Reserved"),
                        Eviction::Rebalanced { .. } => Some("Rebalanced"),
                        Eviction::GangBroken { .. } | Eviction::TimeLimit { .. } => None,
                    };
                    if let Some(reason) = reason {
                        self.reporter.rationed_event(
                            Regarding::pod(pod.clone()),
                            reason,
                            eviction_message(&why, Sight::of(&pod.namespace)),
                            now,
                        );
                    }
                    *self.counters.evictions.entry(cause_name(&why).1).or_default() += 1.0;
                    self.log.push(
                        Level::Info,
                        "evicting pod",
                        [
                            ("namespace", pod.namespace.into()),
                            ("pod", pod.name.into()),
                            ("why", eviction_message(&why, Sight::All)),
                        ],
                    );
                }
                Notice::WouldMove { pod, from, to } => {
                    let message = format!(
                        "node {from} has stayed hot, and without rebalancing.dryRun this pod would be moved to node {to}"
                    );
                    self.reporter.event(
                        Regarding::pod(pod.clone()),
                        false,
                        "WouldRebalance",
                        message,
                        now,
                    );
                    self.counters.dry_moves += 1.0;
                    let fields = [
                        ("namespace", pod.namespace.into()),
                        ("pod", pod.name.into()),
                        ("from", from.into()),
                        ("to", to.into()),
                    ];
                    self.log.push(Level::Info, "would move pod", fields);
                }
                Notice::Holder { node, holder, fault } => {
                    let (label, why) = holder_fault(&fault);
                    *self.counters.holder_faults.entry(label).or_default() += 1.0;
                    let fields = [
                        ("node", node.into()),
                        ("holder", holder.unwrap_or_default().into()),
                        ("why", why.to_owned()),
                    ];
                    self.log.push(Level::Warning, "shared card given up", fields);
                }
            }
        }
    }
}

//! How admission stands for one job or pod, for those who ask.

use muster_engine::model::{Name, Time};

use super::Admissions;
use super::booking::{PAUSED, Phase};
use super::course::EXPIRED;
use super::reasons::exclusion;
use crate::report::{Regarding, WHEN_WRITTEN};

pub struct Status {
    pub created: Time,
    pub queue: Option<Name>,
    /// The reason and the message, if it is held back by something that the engine does not know of.
    pub hindrance: Option<(String, String)>,
}

impl Admissions {
    pub fn unadmitted_jobs(&self) -> impl Iterator<Item = &Regarding> {
        let all = self.cases.values().map(|case| &case.application);
        let open = all.filter(|it| !it.is_over && it.booking.phase != Phase::Admitted);
        open.filter(|it| it.job().is_some()).map(|it| &it.object)
    }

    pub fn status(&self, uid: &Name) -> Option<Status> {
        let case = self.cases.get(uid).filter(|case| !case.application.is_over)?;
        let application = &case.application;
        let hindrance = match (application.job(), application.reason()) {
            _ if case.offer.is_some() || application.booking.phase == Phase::Admitted => None,
            (Some(_), _) if case.is_in_line() => {
                exclusion(case).map(|it| (it.reason.into(), it.message))
            }
            _ if case.is_in_line() => None,
            (_, reason)
                if application.is_paused()
                    && reason.is_none_or(|it| ![PAUSED, EXPIRED].contains(&it.0)) =>
            {
                Some((PAUSED.into(), "its label says so.".into()))
            }
            (_, Some((reason, message))) => {
                let cause = message.split(WHEN_WRITTEN).next().unwrap_or_default();
                Some((reason.into(), format!("{}.", cause.trim_end_matches('.'))))
            }
            _ => None,
        };
        let casts = case.party.iter().flat_map(|party| &party.casts);
        let queue = casts.filter_map(|cast| cast.model.terms().queue.clone()).next();
        let queue = queue.or_else(|| application.job()?.wishes.queue.clone());
        Some(Status { created: application.created, queue, hindrance })
    }
}

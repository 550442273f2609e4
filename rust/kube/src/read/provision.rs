//! ProvisioningRequests, as an autoscaler answers them.

use super::meta::{Key, Meta};
use super::{Audience, Loose, Object};
use crate::admission::Answer;

#[derive(serde::Deserialize)]
pub struct ProvisioningRequest(Loose);

impl Object for ProvisioningRequest {
    fn meta(&self) -> &Meta {
        &self.0.metadata
    }

    fn observe(self, to: &mut Audience<'_>) {
        to.desk
            .observe_answer(&Self::key(self.meta()), Some(Answer::read(&self.0.fields["status"])));
    }

    fn forget(key: &Key, _: bool, to: &mut Audience<'_>) {
        to.desk.observe_answer(key, None);
    }
}

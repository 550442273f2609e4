//! Devices that claims are given one by one.
//!
//! Slices make up the pools of the [`Inventory`], and a request's filter [`matches`] some of their
//! devices. The devices of one claim are a [`Grant`], which counts for as long as an allocation has
//! it or the cluster shows it. To place a pod, the [`stock`] that its node has left is worked out
//! from those, and then [`search`]ed.

mod fitting;
mod grants;
mod inventory;
mod matches;
mod pool;
mod search;
mod stock;

use std::cell::RefCell;

pub use self::fitting::DeviceFit;
use self::fitting::Trouble;
use self::grants::Register;
pub use self::grants::{Grant, GrantId, Grants};
pub use self::inventory::Inventory;
use self::matches::Matches;
use crate::model::Remembered;
use crate::model::{Filter, Needs};

#[derive(Default)]
pub struct Devices {
    pub inventory: Inventory,
    register: Register,
    matches: RefCell<Remembered<Filter, std::sync::Arc<Matches>>>,
    trouble: RefCell<Remembered<Needs, Trouble>>,
    /// Counts the steps, each of which has its own allowance for searches that give up.
    steps: u64,
    /// Some grant has come or gone for good since this was last reset.
    pub is_stirred: bool,
}

//! Grades and claims for devices, put into words.

use muster_engine::model::{DeviceFault, Flavor, Grade, Name, Rate};

use super::words::suggest;
use crate::names::{self, quoted};

/// To follow "on".
pub fn grade_text(Grade { flavor, rate }: &Grade) -> String {
    let flavor = flavor.as_ref().map(|name| {
        if *name == Flavor::REST {
            "the nodes of no flavor".to_owned()
        } else {
            format!("flavor {name}")
        }
    });
    match (flavor, rate.filter(|&rate| rate != Rate::WHOLE)) {
        (flavor, Some(Rate { parts, of })) => format!(
            "{} where one {} is {parts}/{of} of a card",
            flavor.as_deref().unwrap_or("the nodes"),
            names::GPU
        ),
        (Some(flavor), None) => flavor,
        (None, None) => "the nodes with whole cards".to_owned(),
    }
}

pub fn fault_name(fault: &DeviceFault) -> &'static str {
    match fault {
        DeviceFault::Unreadable(_) | DeviceFault::Unsupported(_) => "InvalidRequest",
        DeviceFault::TooIntricate => "Unschedulable",
        _ => "WaitingForClaim",
    }
}

pub fn fault_text(claim: &Name, fault: &DeviceFault) -> String {
    let fault = match fault {
        DeviceFault::NotFound => "is not found. Create it, or correct the pod's resourceClaimName".to_owned(),
        DeviceFault::NotMade => "has yet to be made from its template. If that lasts, see the pod's Events".to_owned(),
        DeviceFault::NotOwned => "was made from a template for another pod. Create the pod anew".to_owned(),
        DeviceFault::Deleted => "is being deleted. Create it again when it is gone".to_owned(),
        DeviceFault::Full => "would be reserved for more than the 256 pods that Kubernetes allows. Wait for one to end, or use another claim".to_owned(),
        DeviceFault::ClassNotFound { class, closest } => format!("names the DeviceClass {}, which is not found{} Install its driver, or create the claim anew with another", quoted(class), suggest(closest)),
        DeviceFault::Unreadable(text) => format!("cannot be met as it is written: {text}. Correct it"),
        DeviceFault::Unsupported(field) => format!("selects only devices that have {field}, which Muster does not support. Use another scheduler for this pod"),
        DeviceFault::TooIntricate => "has too many ways to choose devices: the search on some nodes was too large, and ended without finding one. Narrow its selectors, or ask for fewer devices or constraints".to_owned(),
        DeviceFault::Refused(answer) => format!("could not be given its devices, as the API server refused: {answer}. An operator must allow it; Muster keeps trying"),
    };
    format!("resource claim {} {fault}", quoted(claim))
}

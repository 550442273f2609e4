//! Whether a write was accepted, was refused, or may have been either.

use muster_engine::{Outcome, Write};
use serde::Deserialize;

use crate::names::one_line;

/// The API server's own answers of 409 to a Binding that has become moot. A webhook may answer 409
/// as well, and that is a refusal.
const MOOT: [&str; 3] = ["is already assigned to node", "is being deleted", "Precondition failed"];
/// Answers of 500 that come from admission, and so before anything is stored.
const NOT_ADMITTED: [&str; 2] = ["failed calling webhook", "denied the request"];

#[derive(Default, Deserialize)]
#[serde(default)]
struct Body {
    message: String,
    reason: String,
    metadata: Identity,
    spec: Placement,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Identity {
    uid: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Placement {
    node_name: String,
}

/// What the API server, or whatever stands in front of it, said about a failure.
pub fn message_of(status: u16, body: &[u8]) -> String {
    let message = serde_json::from_slice::<Body>(body)
        .map_or_else(|_| String::from_utf8_lossy(body).into_owned(), |answer| answer.message);
    match message.trim() {
        "" if status == 0 => "no answer".to_owned(),
        "" => format!("HTTP status {status}"),
        message => one_line(message, 500),
    }
}

/// For a patch that is safe to repeat.
pub fn plain_outcome(status: u16, body: &[u8]) -> Outcome {
    let message = || message_of(status, body);
    let is_denied = status >= 400 && NOT_ADMITTED.iter().any(|it| message().contains(it));
    match status {
        200..300 => Outcome::Accepted,
        _ if is_denied => Outcome::Refused(message().into()),
        401 | 408 | 409 | 429 => Outcome::Unknown,
        400..500 => Outcome::Refused(message().into()),
        _ => Outcome::Unknown,
    }
}

/// `status` is 0 if no answer came.
pub fn outcome(write: &Write, status: u16, body: &[u8]) -> Outcome {
    if (200..300).contains(&status) {
        let Write::Verify { pod } = write else { return Outcome::Accepted };
        return match serde_json::from_slice::<Body>(body) {
            Err(_) => Outcome::Unknown,
            Ok(found) if found.metadata.uid != pod.uid => Outcome::Absent,
            Ok(found) if found.spec.node_name.is_empty() => {
                Outcome::Refused("it is not bound".into())
            }
            Ok(_) => Outcome::Accepted,
        };
    }
    let message = message_of(status, body);
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
    let creates = matches!(
        write,
        Write::CreateHolder { .. }
            | Write::Record { record: Some(_), .. }
            | Write::Chronicle { .. }
            | Write::Checkpoint(_)
    );
    match (status, write) {
        (_, _) if says(&NOT_ADMITTED) && !matches!(write, Write::Verify { .. }) => {
            Outcome::Refused(message.into())
        }
        // A 404 from something in front of the API server says nothing about the object.
        (404, _) if !creates => match serde_json::from_slice::<Body>(body) {
            Ok(answer) if answer.reason == "NotFound" => Outcome::Absent,
            _ => Outcome::Unknown,
        },
        (_, Write::Verify { .. }) => Outcome::Unknown,
        (409, Write::Bind { .. }) if says(&MOOT) => Outcome::Accepted,
        // These names are unique, so an earlier try made it.
        (409, Write::CreateHolder { .. } | Write::Chronicle { .. })
            if says(&["already exists"]) =>
        {
            Outcome::Accepted
        }
        (409, Write::Delete { .. })
            if says(&["Precondition failed", "UID in the precondition"]) =>
        {
            Outcome::Absent
        }
        // A conflict of versions is to be tried again: a claim's from its newer version, and a new pod's because its
        // ResourceQuota was counting another at that moment.
        (409, _) if says(&["the object has been modified"]) => Outcome::Unknown,
        // These say nothing about the object, so they are tried again as they are.
        (401 | 408 | 429, _) => Outcome::Unknown,
        (400..500, _) => Outcome::Refused(message.into()),
        _ => Outcome::Unknown,
    }
}

#[cfg(test)]
mod tests {
    use muster_engine::model::PodRef;
    use serde_json::json;

    use super::*;

    fn pod() -> PodRef {
        PodRef { uid: "u1".into(), namespace: "team".into(), name: "p".into() }
    }

    fn bind_outcome(status: u16, message: &str) -> Outcome {
        let bind = Write::Bind {
            pod: pod(),
            node: "n1".into(),
            queue: "default".into(),
            protected: false,
            devices: Vec::new(),
            share: None,
            gang_start: None,
            dry_run: false,
        };
        outcome(&bind, status, json!({"message": message, "reason": if message.ends_with("not found") { "NotFound" } else { "" }}).to_string().as_bytes())
    }

    #[test]
    fn a_bind_that_is_moot_frees_nothing() {
        assert_eq!(
            bind_outcome(409, "pod p is already assigned to node \"n1\""),
            Outcome::Accepted
        );
        assert_eq!(bind_outcome(404, "pods \"p\" not found"), Outcome::Absent);
    }

    #[test]
    fn admission_refuses_under_any_status() {
        for status in [400, 403, 404, 409, 500] {
            let message = "admission webhook \"policy\" denied the request: no";
            assert_eq!(bind_outcome(status, message), Outcome::Refused(message.into()));
        }
    }

    #[test]
    fn a_failure_on_the_way_is_unknown() {
        for status in [0, 401, 404, 429, 500, 502, 503, 504] {
            assert_eq!(bind_outcome(status, "etcdserver: request timed out"), Outcome::Unknown);
        }
    }

    #[test]
    fn a_conflict_on_the_namespaces_quota_does_not_fail_a_holder() {
        let holder = Write::CreateHolder { name: "h".into(), node: "n1".into() };
        let message =
            "Operation cannot be fulfilled on resourcequotas \"q\": the object has been modified";
        let body = json!({"reason": "Conflict", "message": message}).to_string();
        assert_eq!(outcome(&holder, 409, body.as_bytes()), Outcome::Unknown);
    }

    #[test]
    fn a_read_settles_a_bind_only_for_the_same_pod() {
        let read = |uid: &str, node: &str| {
            let found = json!({"metadata": {"uid": uid}, "spec": {"nodeName": node}});
            outcome(&Write::Verify { pod: pod() }, 200, found.to_string().as_bytes())
        };
        assert_eq!(read("u1", "n1"), Outcome::Accepted);
        assert!(matches!(read("u1", ""), Outcome::Refused(_)));
        assert_eq!(read("u2", ""), Outcome::Absent);
        assert_eq!(outcome(&Write::Verify { pod: pod() }, 403, b"{}"), Outcome::Unknown);
    }
}

//! One object's writes: one at a time, each seen before the next is made from it, and slower after a failure.

use muster_engine::Outcome;
use muster_engine::model::{Name, Span, Time};

use super::application::Application;
use crate::write::{message_of, plain_outcome};

/// How long the watch may take to show a write, before that is made again.
const PATIENCE: Span = Span::seconds(60);
/// The API server's answer to a JSON patch whose test fails.
const STALE: &str = "the server rejected our request";

#[derive(Clone, Copy, PartialEq)]
pub enum Act {
    Book,
    /// A booking that changes only the reason.
    Tell,
    /// A dry run of a grant.
    Try,
    Rewind,
    Open,
    Discard,
    /// These three are for provisioning.
    Supply,
    Order,
    Cancel,
}

/// A write on its way.
pub struct Letter {
    pub(super) uid: Name,
    pub(super) act: Act,
    /// Of the booking that it was made from.
    pub(super) serial: u32,
    pub(super) admits: bool,
    /// For an Event, once it has been accepted.
    pub(super) news: Option<(&'static str, String)>,
}

#[derive(Default)]
pub struct Post {
    is_in_flight: bool,
    /// The last that was accepted, with the serial that it was made from.
    accepted: Option<(Act, u32, Time)>,
    failures: u32,
    /// With whether news of the object ends the rest.
    rest: Option<(Time, bool)>,
}

impl Letter {
    pub fn is_report(&self) -> bool {
        self.act == Act::Tell
    }
}

impl Post {
    pub fn hear_news(&mut self, application: &Application) {
        self.rest.take_if(|(_, ends)| *ends);
        self.accepted.take_if(|(_, serial, _)| *serial != application.booking.serial);
    }

    /// Whether its booking may be about to change.
    pub fn is_under_way(&self, now: Time) -> bool {
        self.is_in_flight
            || self.accepted.is_some_and(|(act, _, until)| act == Act::Book && until > now)
    }

    /// The error has the time at which to ask again, unless an answer will come first.
    pub fn begin(&mut self, act: Act, now: Time) -> Result<(), Option<Time>> {
        let blocks = |last| last == act || matches!(last, Act::Book | Act::Tell);
        let awaited = self.accepted.filter(|&(last, ..)| blocks(last)).map(|(.., until)| until);
        // Reasons keep a pace of their own, and one may be written where a grant cannot.
        let rest = self.rest.filter(|_| act != Act::Tell).map(|(until, _)| until);
        match awaited.max(rest).filter(|&until| until > now) {
            _ if self.is_in_flight => Err(None),
            Some(until) => Err(Some(until)),
            None => {
                self.is_in_flight = true;
                Ok(())
            }
        }
    }

    /// `application` is the object as it is now. Returns how many writes in a row have failed.
    pub fn end(
        &mut self,
        letter: &Letter,
        outcome: &Outcome,
        application: &Application,
        now: Time,
    ) -> u32 {
        let is_current = letter.serial == application.booking.serial;
        self.is_in_flight = false;
        if *outcome == Outcome::Accepted {
            let is_seen = !is_current || matches!(letter.act, Act::Try | Act::Supply);
            self.accepted = (!is_seen).then_some((letter.act, letter.serial, now + PATIENCE));
            self.failures *= u32::from(matches!(letter.act, Act::Tell | Act::Try));
        } else if letter.act != Act::Tell {
            let is_refused = matches!(outcome, Outcome::Refused(_));
            self.failures += 1;
            self.rest = (is_current || is_refused)
                .then(|| (now + Span::backoff(self.failures), !is_refused));
        }
        self.failures
    }
}

pub fn is_stale(status: u16, body: &[u8]) -> bool {
    status == 422 && message_of(status, body).starts_with(STALE)
}

/// For a patch of an [`Outline`](super::outline::Outline). The watch will show why one was stale, or its object gone.
pub fn patch_outcome(status: u16, body: &[u8]) -> Outcome {
    if status == 404 || is_stale(status, body) {
        Outcome::Unknown
    } else {
        plain_outcome(status, body)
    }
}

//! Where the optimizer's time goes. The clock is only read: nothing is decided by it.

use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::Observer;
use crate::syntax::ast::Name;

pub struct Profile {
    /// The laps of each round.
    pub rounds: Vec<Vec<Lap>>,
    /// How often each rule was tried, and for how long in all.
    pub rules: FxHashMap<Name, (usize, Duration)>,
    lap_start: Instant,
}

pub struct Lap {
    pub work: Work,
    pub time: Duration,
    /// In the e-graph, at the end of the lap.
    pub enodes: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Work {
    /// Filling the e-graph, and the rules that rebuild loops and branches whole.
    Context,
    /// Counted from 1.
    Iteration(usize),
    Extraction,
}

impl Default for Profile {
    fn default() -> Profile {
        Profile { rounds: vec![], rules: FxHashMap::default(), lap_start: Instant::now() }
    }
}

impl Observer {
    pub(in crate::optimize) fn start_round(&mut self) {
        if let Some(profile) = &mut self.profile {
            profile.rounds.push(vec![]);
            profile.lap_start = Instant::now();
        }
    }

    pub(in crate::optimize) fn end_lap(&mut self, work: Work, enodes: usize) {
        if let Some(Profile { rounds, lap_start, .. }) = &mut self.profile {
            let time = std::mem::replace(lap_start, Instant::now()).elapsed();
            rounds.last_mut().expect("a round has started").push(Lap { work, time, enodes });
        }
    }

    /// The time, if anybody wants it.
    pub(in crate::optimize) fn now(&self) -> Option<Instant> {
        self.profile.as_ref().map(|_| Instant::now())
    }

    pub(in crate::optimize) fn charge(&mut self, rule: impl Into<Name>, since: Option<Instant>) {
        if let Some((profile, since)) = self.profile.as_mut().zip(since) {
            let spent = since.elapsed();
            let (tries, time) = profile.rules.entry(rule.into()).or_default();
            (*tries, *time) = (*tries + 1, *time + spent);
        }
    }
}

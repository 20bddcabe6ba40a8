//! The CPU time that each request takes: see ../../../common/work.h.

use crate::Outcome;
use std::cell::Cell;
use std::time::{Duration, Instant};

/// A longer gap between two readings of the clock was spent off the core.
const LONGEST_READING: Duration = Duration::from_micros(2);

thread_local! {
    static REQUESTS_DONE: Cell<usize> = Cell::new(0);
}

#[derive(Clone, Copy)]
pub struct Work {
    cycle: &'static [Duration],
}

impl Work {
    /// Gives `None` if no request takes work.
    pub fn parse(text: &str) -> Outcome<Option<Work>> {
        let mut cycle = Vec::new();
        for step in text.split('+') {
            let (repeats, ns) = step.split_once('x').ok_or("not a cycle of work")?;
            let length = cycle.len() + repeats.parse::<usize>()?;
            cycle.resize(length, Duration::from_nanos(ns.parse()?));
        }
        let cycle = &*cycle.leak();
        let wanted = cycle.iter().any(|time| !time.is_zero());
        Ok(wanted.then_some(Work { cycle }))
    }

    pub fn spend(self) {
        let request = REQUESTS_DONE.with(|done| done.replace(done.get() + 1));
        let mut left = self.cycle[request % self.cycle.len()];
        let mut before = Instant::now();
        while !left.is_zero() {
            let now = Instant::now();
            left = left.saturating_sub((now - before).min(LONGEST_READING));
            before = now;
        }
    }
}

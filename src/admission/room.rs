//! How many requests a replica takes before its engine makes them wait.
//!
//! The room grows while it is filled and the engine has no queue, and is cut to our part of what the engine runs once
//! it has one. Gateways that share a replica so come to share its room, as TCP's senders share a link.

use std::time::Duration;

/// How often an engine that has requests is asked for its queue.
pub const LOOK_EVERY: Duration = Duration::from_millis(500);
const FIRST_ROOM: usize = 8;
/// Where an engine that never shows a queue ends up.
const MOST_ROOM: usize = 4096;
/// A request that arrives during a step waits for the next, so one look at a queue proves nothing.
const LOOKS_AT_A_QUEUE: u32 = 2;
/// For this long after a queue, only live requests are a reason to try more room.
const LIMIT_TRUSTED_FOR: Duration = Duration::from_mins(5);

/// What an engine's own metrics say, of every client's requests.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct EngineQueue {
    /// `None` from an engine that does not count them.
    pub running: Option<usize>,
    pub waiting: usize,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Room {
    pub slots: usize,
    /// Since the last look.
    pub was_filled: bool,
    pub was_wanted_for_stored_work: bool,
    looks_at_a_queue: u32,
    last_queue: Option<Duration>,
}

impl Room {
    pub fn new(slots: Option<usize>) -> Self {
        Self {
            slots: slots.unwrap_or(FIRST_ROOM),
            was_filled: false,
            was_wanted_for_stored_work: false,
            looks_at_a_queue: 0,
            last_queue: None,
        }
    }

    /// Where a new replica starts from.
    pub fn for_a_sibling(self) -> Self {
        Self { last_queue: self.last_queue, ..Self::new(Some(self.slots)) }
    }

    /// `ours` is how many of the engine's requests came through here.
    pub fn look(&mut self, now: Duration, engine: EngineQueue, ours: usize) {
        let is_limit_trusted = self.last_queue.is_some_and(|at| now < at + LIMIT_TRUSTED_FOR);
        let is_wanted = std::mem::take(&mut self.was_filled)
            | (std::mem::take(&mut self.was_wanted_for_stored_work) && !is_limit_trusted);
        self.looks_at_a_queue = if engine.waiting > 0 { self.looks_at_a_queue + 1 } else { 0 };
        if self.looks_at_a_queue >= LOOKS_AT_A_QUEUE && ours > 0 {
            let running = engine.running.unwrap_or(ours.saturating_sub(engine.waiting));
            self.slots = (ours * running / (running + engine.waiting)).clamp(1, self.slots);
            self.last_queue = Some(now);
        } else if engine.waiting == 0 && (is_wanted || ours >= self.slots) {
            // Every gateway takes the same step. One in proportion to its own room would keep the largest the largest.
            let others = engine.running.map_or(0, |running| running.saturating_sub(ours));
            let step = if self.last_queue.is_some() { (self.slots + others).div_ceil(16) } else { self.slots };
            self.slots = (self.slots + step).min(MOST_ROOM);
        }
    }
}

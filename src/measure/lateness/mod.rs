//! Learns how the misses of one bound rise with load on this fleet.

mod curve;
mod fit;

pub use curve::{Curve, Queueing};
use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::{
    tuning,
    units::{Streak, significant, smoothing},
};

/// Minutes share a cell if their utilisations are within this share of each other, and no step lies between their sizes.
const LOAD_STEP: f64 = 0.03;
const SIZE_STEPS: [f32; 5] = [2.5, 6.5, 16.0, 40.0, 100.0];
/// A cell that has faded to fewer trials than this is dropped.
const FEWEST_TRIALS: f32 = 1e-3;
/// About an hour of a small fleet.
const AMPLE_TRIALS: f32 = 100.0;
/// The most cells in a checkpoint. The rest are joined to their neighbours.
const SAVED_CELLS: usize = 16;

/// What other readings than the misses suggest.
#[derive(Clone, Copy, Debug)]
pub struct Prior {
    /// From how evenly requests are spread over the replicas.
    pub pooling: f64,
    /// The share of the bound that an average request takes on an idle replica.
    pub idle_share_of_bound: f64,
}

/// What one reading says about one bound.
#[derive(Clone, Copy, Debug)]
pub struct LoadSample {
    pub utilisation: f64,
    pub replicas: f64,
    pub queueing: Queueing,
    pub prior: Prior,
    pub requests: f64,
    /// `None` where they are not known.
    pub misses: Option<f64>,
    pub has_backlog: bool,
    pub service_seconds: f64,
    pub elapsed: f64,
}

/// Minutes of about the same load on fleets of about the same size.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "[f64; 4]", into = "[f64; 4]")]
struct Cell {
    utilisation: f32,
    replicas: f32,
    trials: f32,
    missed_share: f32,
}

impl Cell {
    fn place(&self) -> (i32, i32) {
        // Light loads are all alike, so their cells are wider.
        let load = 2.0 * f64::from(self.utilisation).sqrt() / LOAD_STEP;
        (load as i32, SIZE_STEPS.partition_point(|size| *size <= self.replicas) as i32)
    }

    fn join(&mut self, other: &Self) {
        self.trials += other.trials;
        let share = other.trials / self.trials;
        self.utilisation += share * (other.utilisation - self.utilisation);
        self.replicas += share * (other.replicas - self.replicas);
        self.missed_share += share * (other.missed_share - self.missed_share);
    }

    fn is_sound(&self) -> bool {
        let is_positive = |value: f32| value > 0.0 && value < 1e9;
        [self.utilisation, self.replicas, self.trials].into_iter().all(is_positive)
            && (0.0..1e9).contains(&self.missed_share)
    }
}

impl From<[f64; 4]> for Cell {
    fn from(values: [f64; 4]) -> Self {
        let [utilisation, replicas, trials, missed_share] = values.map(|value| value as f32);
        Self { utilisation, replicas, trials, missed_share }
    }
}

impl From<Cell> for [f64; 4] {
    fn from(cell: Cell) -> Self {
        [cell.utilisation, cell.replicas, cell.trials, cell.missed_share].map(|value| significant(value.into(), 3))
    }
}

/// What a checkpoint keeps of a [`LatenessModel`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SavedLateness {
    curve: Curve,
    cells: Vec<Cell>,
}

/// A run of readings with misses.
#[derive(Clone, Copy, Debug)]
struct Spell {
    highest_load: f64,
    had_backlog: bool,
    /// Since the load was that high, or there was a backlog.
    seconds: f64,
}

#[derive(Clone, Debug, Default)]
pub struct LatenessModel {
    curve: Curve,
    cells: Vec<Cell>,
    /// The latest readings, with their seconds. The engine may yet turn out to have changed before them.
    pending: VecDeque<(Cell, f64)>,
    /// The smoothed load, in replicas.
    load: Option<f64>,
    spell: Option<Spell>,
    unfitted_seconds: f64,
    watched_seconds: f64,
    /// For how long the misses have been far from what the curve expects.
    mistaken: Streak,
}

impl LatenessModel {
    pub fn curve(&self) -> Curve {
        self.curve
    }

    pub fn has_evidence(&self) -> bool {
        self.cells.iter().map(|cell| cell.trials).sum::<f32>() >= AMPLE_TRIALS
    }

    /// Whether a whole trial's worth of requests has missed.
    pub fn has_seen_misses(&self) -> bool {
        self.cells.iter().map(|cell| cell.trials * cell.missed_share).sum::<f32>() >= 1.0
    }

    pub fn record(&mut self, sample: LoadSample) {
        // The first loads rest on a few readings of lengths and pace. One that is too high would pass for a load that
        // the fleet has been seen to bear.
        self.watched_seconds += sample.elapsed;
        if self.watched_seconds < tuning::LENGTH_MEMORY {
            return;
        }
        let Spell { highest_load: utilisation, had_backlog, .. } = self.follow_spell(&sample);
        // Far past the knee a backlog says nothing of where that is.
        if had_backlog && utilisation > self.curve.knee * (1.0 + tuning::CHANGE) {
            return;
        }
        let Some(misses) = sample.misses.filter(|_| sample.requests > 0.0 && utilisation > 0.0) else { return };
        // A replica's misses hang together for as long as its requests stay.
        let replica_minutes = sample.replicas * sample.elapsed / sample.service_seconds.max(60.0);
        // A plain overload would make every request late if it lasted. How many it did make late says how soon
        // replicas came, and would pass for a knee that is further out.
        let least_missed = if had_backlog && utilisation > tuning::PLAIN_OVERLOAD { 1.0 } else { 0.0 };
        let new = Cell {
            utilisation: utilisation.min(2.0) as f32,
            replicas: sample.replicas as f32,
            trials: (tuning::TRIALS_PER_REPLICA_MINUTE * replica_minutes).min(sample.requests) as f32,
            // Misses may outnumber arrivals while a backlog drains.
            missed_share: (misses / sample.requests).clamp(least_missed, 4.0) as f32,
        };
        if new.is_sound() {
            self.watch_for_change(&new, &sample);
            self.pending.push_back((new, sample.elapsed));
            self.unfitted_seconds += sample.elapsed;
        }
        while self.pending.iter().map(|(_, seconds)| seconds).sum::<f64>() > tuning::TIME_TO_NOTICE_CHANGE
            && let Some((settled, _)) = self.pending.pop_front()
        {
            match self.cells.iter_mut().find(|cell| cell.place() == settled.place()) {
                Some(cell) => cell.join(&settled),
                None => self.cells.push(settled),
            }
        }
        if self.unfitted_seconds >= 60.0 {
            let forgotten = smoothing(std::mem::take(&mut self.unfitted_seconds), tuning::LATENESS_MEMORY);
            self.discount(1.0 - forgotten);
            self.cells.sort_by(|a, b| a.utilisation.total_cmp(&b.utilisation));
            self.curve = fit::most_probable(self.curve, &self.cells, sample.queueing, sample.prior);
        }
    }

    /// The fleet is no longer the one that the evidence came from.
    fn start_over(&mut self) {
        self.discount(tuning::KEPT_AFTER_CHANGE);
    }

    /// A replica has been found to serve `factor` times what was thought. That took minutes to find, so the latest
    /// readings were of the new replica already.
    pub fn follow_capacity(&mut self, factor: f64) {
        self.start_over();
        self.pending.iter_mut().for_each(|(cell, _)| cell.utilisation /= factor as f32);
        self.load = None;
    }

    /// A replica is now taken to serve `factor` times as much, though nothing about it has changed.
    pub fn rescale(&mut self, factor: f64) {
        let pending = self.pending.iter_mut().map(|(cell, _)| cell);
        self.cells.iter_mut().chain(pending).for_each(|cell| cell.utilisation /= factor as f32);
        self.load = None;
    }

    /// The lightest and the heaviest utilisation that there is more than a glimpse of.
    pub fn loads_seen(&self) -> Option<(f64, f64)> {
        let past_a_glimpse = |cells: &mut dyn Iterator<Item = &Cell>| {
            let (mut trials, mut reached) = (0.0, None);
            for cell in cells {
                trials += cell.trials;
                reached = Some(f64::from(cell.utilisation));
                if trials >= AMPLE_TRIALS / 10.0 {
                    break;
                }
            }
            reached
        };
        past_a_glimpse(&mut self.cells.iter()).zip(past_a_glimpse(&mut self.cells.iter().rev()))
    }

    /// Days of old evidence would otherwise outweigh a change for days.
    fn watch_for_change(&mut self, new: &Cell, sample: &LoadSample) {
        let expected = self.curve.share(sample.queueing, sample.replicas, new.utilisation.into());
        let seen = f64::from(new.missed_share);
        let is_mistaken = (seen - expected).abs() > 0.01 && seen.max(expected) > 3.0 * seen.min(expected);
        if self.mistaken.record(is_mistaken, sample.elapsed) >= tuning::LONGEST_SPELL + sample.service_seconds {
            self.start_over();
            self.mistaken = Streak::default();
        }
    }

    fn discount(&mut self, kept: f64) {
        self.cells.iter_mut().for_each(|cell| cell.trials *= kept as f32);
        self.cells.retain(|cell| cell.trials > FEWEST_TRIALS);
    }

    /// A miss is counted when its request ends, and a queue outlasts the load that built it. So the misses of a spell
    /// are put down to its highest load, or they would seem to come from the lull after it.
    fn follow_spell(&mut self, sample: &LoadSample) -> Spell {
        let share = smoothing(sample.elapsed, sample.service_seconds.max(tuning::RATE_WINDOW / 2.0));
        let latest = sample.utilisation * sample.replicas;
        let load = *self.load.insert(self.load.map_or(latest, |load| load + share * (latest - load))) / sample.replicas;

        let is_missing = sample.misses.is_some_and(|misses| misses > 0.0);
        let lag = 2.0 * tuning::RATE_WINDOW + 4.0 * sample.service_seconds;
        let spell = match self.spell {
            Some(spell) if sample.has_backlog => {
                Spell { highest_load: spell.highest_load.max(load), had_backlog: true, seconds: 0.0 }
            }
            Some(spell) if is_missing && spell.highest_load > load && spell.seconds < lag => {
                Spell { seconds: spell.seconds + sample.elapsed, ..spell }
            }
            _ => Spell { highest_load: load, had_backlog: sample.has_backlog, seconds: 0.0 },
        };
        *self.spell.insert(spell)
    }

    pub fn save(&self) -> Option<SavedLateness> {
        let join = |neighbours: &[Cell]| {
            let mut joined = neighbours[0];
            neighbours[1..].iter().for_each(|cell| joined.join(cell));
            joined
        };
        let cells = self.cells.chunks(self.cells.len().div_ceil(SAVED_CELLS).max(1)).map(join).collect();
        let Curve { knee, sharpness, pooling, floor } = self.curve;
        let [knee, sharpness, pooling, floor] = [knee, sharpness, pooling, floor].map(|value| significant(value, 4));
        (!self.cells.is_empty()).then_some(SavedLateness { curve: Curve { knee, sharpness, pooling, floor }, cells })
    }

    /// `None` for one that was edited into nonsense.
    pub fn restore(saved: &SavedLateness) -> Option<Self> {
        let cells = saved.cells.clone();
        let is_sound = fit::is_possible(saved.curve) && cells.len() <= SAVED_CELLS && cells.iter().all(Cell::is_sound);
        is_sound.then(|| Self { curve: saved.curve, cells, ..Self::default() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const QUEUEING: Queueing = Queueing { slots: 24.0, requests_in_wait: 5.0, swings_in_load: 0.1 };

    fn minute(utilisation: f64, replicas: f64, missed_share: f64, has_backlog: bool) -> LoadSample {
        LoadSample {
            utilisation,
            replicas,
            queueing: QUEUEING,
            prior: Prior { pooling: 0.0, idle_share_of_bound: 0.0 },
            requests: 1000.0,
            misses: Some(1000.0 * missed_share),
            has_backlog,
            service_seconds: 20.0,
            elapsed: 60.0,
        }
    }

    #[test]
    fn the_backlog_of_an_overload_does_not_make_light_loads_look_late() {
        let mut model = LatenessModel::default();
        (0..30).for_each(|_| model.record(minute(0.5, 2.0, 0.0, false)));
        let before = model.curve().share(QUEUEING, 20.0, 0.5);

        (0..4).for_each(|_| model.record(minute(3.0, 2.0, 0.5, true)));
        model.follow_capacity(1.2);
        (0..10).for_each(|_| model.record(minute(0.6, 20.0, 0.6, true)));
        (0..2).for_each(|_| model.record(minute(0.6, 20.0, 0.05, false)));
        (0..7).for_each(|_| model.record(minute(0.5, 20.0, 0.0, false)));
        let after = model.curve().share(QUEUEING, 20.0, 0.5);
        assert!(after < 0.01, "{before} before the overload, and {after} after it");
    }

    #[test]
    fn an_overload_that_replicas_soon_ended_does_not_move_the_knee_out() {
        let mut model = LatenessModel::default();
        for _ in 0..5 {
            (0..30).for_each(|_| model.record(minute(0.8, 6.0, 0.0, false)));
            (0..4).for_each(|_| model.record(minute(1.14, 6.0, 0.3, true)));
        }
        let share = model.curve().share(QUEUEING, 6.0, 1.14);
        assert!(share > 0.8, "{share} by {:?}", model.curve());
    }
}

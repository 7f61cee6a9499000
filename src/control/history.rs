//! Which of a scaler's history is still to be read, and whose traffic it is.

use std::{collections::VecDeque, ops::Range};

use jiff::{SignedDuration, Timestamp};

use crate::{
    cluster::status::FormerTarget,
    measure::Observation,
    observe::{PodNames, Prometheus, QueryError, Selection, Source, read_past_readings, read_succession},
    units::{Demand, floor_minute},
};

/// How far back samples may still be arriving.
pub(super) const REREAD: SignedDuration = SignedDuration::from_mins(5);
/// After this many failures the scaler goes on without its history, though it keeps trying.
const PATIENT_FAILURES: u32 = 3;

/// A scaler's source together with the workloads that it scaled before.
#[derive(Clone, Debug, PartialEq)]
pub struct Lineage {
    pub source: Source,
    pub former: Vec<FormerTarget>,
}

impl Lineage {
    /// A former workload's pods count until it was replaced, and not if they carry on after.
    pub async fn read(&self, prometheus: &Prometheus, times: Range<Timestamp>) -> Result<Demand, QueryError> {
        let replaced_at = self.former.iter().map(|former| former.until);
        let mut ends: Vec<_> = replaced_at.filter(|until| times.contains(until)).collect();
        ends.sort();
        ends.push(times.end);
        let sources: Vec<_> = ends.into_iter().map(|end| (self.source_until(end), end)).collect();
        read_succession(prometheus, times.start, &sources).await
    }

    fn source_until(&self, end: Timestamp) -> Source {
        let mut source = self.source.clone();
        if let Selection::Pods(pods) = &mut source.selection {
            let targets = self.former.iter().filter(|former| former.until >= end).map(|former| &former.target);
            pods.extend(targets.filter_map(|target| PodNames::of(&target.kind, &target.name, &[])));
        }
        source
    }
}

/// A read in the background.
pub(super) struct HistoryJob {
    pub lineage: Lineage,
    pub times: Range<Timestamp>,
    /// The names of each pool's pods, if their past readings are wanted too.
    pub pools: Option<Vec<Option<PodNames>>>,
}

pub(super) struct HistoryRead {
    pub demand: Demand,
    /// Failing to get them costs only a slower start, so it does not fail the history.
    pub readings: Option<Result<Vec<Observation>, QueryError>>,
}

impl HistoryJob {
    pub async fn run(self, prometheus: Prometheus) -> Result<HistoryRead, QueryError> {
        let demand = self.lineage.read(&prometheus, self.times.clone()).await?;
        let readings = match &self.pools {
            Some(pools) => Some(read_past_readings(&prometheus, &self.lineage.source, pools, self.times.end).await),
            None => None,
        };
        Ok(HistoryRead { demand, readings })
    }
}

#[derive(Default)]
pub(super) struct Backfill {
    /// What the last full read was asked for.
    asked: Option<(Source, SignedDuration)>,
    /// The oldest time that has to be read, if any.
    wanted_from: Option<Timestamp>,
    reading_from: Option<Timestamp>,
    retry_at: Timestamp,
    failures: u32,
    has_read: bool,
    /// They are read once for each source.
    pub has_past_readings: bool,
    pub error: Option<QueryError>,
    /// The fewest replicas ready in each recent minute, to judge a second reading of it.
    ready: VecDeque<(Timestamp, u32)>,
}

impl Backfill {
    /// Whether a forecast may be about to appear, for which the fleet should not shrink.
    pub fn is_first_read_pending(&self) -> bool {
        !self.has_read && self.failures < PATIENT_FAILURES
    }

    /// Everything is read again when the source or the length changes.
    pub fn follow(&mut self, source: &Source, length: SignedDuration, now: Timestamp) {
        if let Some((asked, _)) = self.asked.as_mut().filter(|(asked, _)| asked.limits != source.limits) {
            // The limits decide what was late, and nothing about demand.
            (asked.limits, self.has_past_readings) = (source.limits, false);
        }
        if self.asked.as_ref().is_none_or(|(asked, asked_length)| asked != source || *asked_length < length) {
            self.has_past_readings &= self.asked.as_ref().is_some_and(|(asked, _)| asked == source);
            // What was read under another engine's names was probably nothing.
            self.has_read &= self.asked.as_ref().is_none_or(|(asked, _)| asked.engine == source.engine);
            self.asked = Some((source.clone(), length));
            self.retry_at = now;
            self.want(now - length);
        }
    }

    pub fn is_reading(&self) -> bool {
        self.reading_from.is_some()
    }

    pub fn want(&mut self, from: Timestamp) {
        self.wanted_from = Some(self.wanted_from.map_or(from, |wanted| wanted.min(from)));
    }

    /// The start of a read that is due. [`Self::finish`] must follow.
    pub fn begin(&mut self, now: Timestamp, length: SignedDuration) -> Option<Timestamp> {
        if self.reading_from.is_some() || now < self.retry_at {
            return None;
        }
        self.reading_from = self.wanted_from.take().map(|from| from.max(now - length));
        self.reading_from
    }

    pub fn finish(&mut self, error: Option<QueryError>, now: Timestamp) {
        let from = self.reading_from.take();
        if let (Some(from), Some(_)) = (from, &error) {
            self.want(from);
            self.failures += 1;
            self.retry_at = now + SignedDuration::from_secs(5 << self.failures.min(6));
        } else {
            (self.failures, self.has_read) = (0, true);
        }
        self.error = error;
    }

    pub fn note_ready(&mut self, at: Timestamp, ready: u32) {
        let minute = floor_minute(at);
        match self.ready.back_mut() {
            Some((last, fewest)) if *last == minute => *fewest = ready.min(*fewest),
            _ => self.ready.push_back((minute, ready)),
        }
        self.ready.retain(|(start, _)| *start + REREAD >= minute);
    }

    pub fn ready_in(&self, minute: Timestamp) -> Option<u32> {
        self.ready.iter().find(|(start, _)| *start == minute).map(|(_, ready)| *ready)
    }
}

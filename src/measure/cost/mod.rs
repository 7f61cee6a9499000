//! What requests cost on one pool's engine, and so what a replica can serve.

mod batch;
mod fit;
mod model;
mod prefill;
mod totals;

pub use batch::{BatchLimit, Savings};
pub use model::{Pace, ReplicaModel};
pub use prefill::ReadingSpeed;
use serde::{Deserialize, Serialize};

use self::{
    batch::BatchMeter,
    fit::{PaceFit, Sample},
    prefill::ReadingMeter,
    totals::Blocks,
};
use super::{Lengths, ReplicaReading, Source, Sourced, Traffic};
use crate::{
    spec::{DeclaredReplica, RoleKind},
    tuning,
    units::significant,
};

#[derive(Clone, Debug, Default)]
pub struct CostModel {
    fit: PaceFit,
    batch: BatchMeter,
    blocks: Blocks,
    /// Only a Prefill role records into it.
    reading: ReadingMeter,
    revision: Option<String>,
}

/// One pool's replica, as far as it is known.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Profile {
    pub model: ReplicaModel,
    pub concurrency: Option<Source>,
    pub capacity: Source,
    /// No limit on the batch is known, so a replica may do far more than the model says, or no more at all.
    pub is_unproven: bool,
    /// How many times as much it probably does. Above 1 only where it is unproven.
    pub headroom: f64,
    /// Where the limit on the batch is assumed, the largest that has been seen.
    pub assumed_beyond: Option<f64>,
}

/// What a checkpoint keeps of a [`CostModel`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SavedCost {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pace: Option<Pace>,
    /// The pace rests on only a glimpse.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub tentative: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reading: Option<ReadingSpeed>,
    #[serde(flatten)]
    pub batch: BatchLimit,
}

impl CostModel {
    /// Takes every replica's reading. `lengths` is `None` for an engine that counts no tokens.
    pub fn record_replicas(
        &mut self,
        replicas: &[ReplicaReading],
        declared: &DeclaredReplica,
        lengths: Option<Lengths>,
        elapsed: f64,
    ) {
        self.batch.record_replicas(replicas, lengths, elapsed);
        if declared.role == Some(RoleKind::Prefill) {
            self.reading.record(replicas, elapsed);
        }
        let sample = |replica: &ReplicaReading| {
            // An engine counts the tokens of a prompt that it was handed, though it never read them.
            let input_tokens_per_second =
                replica.input_tokens_per_second.filter(|_| declared.role != Some(RoleKind::Decode));
            Sample::of(&ReplicaReading { input_tokens_per_second, ..*replica }, lengths, elapsed)
        };
        let samples: Vec<Sample> = replicas.iter().filter_map(sample).collect();
        self.fit.record(&samples, lengths.is_some(), self.batch.limit.fullest, elapsed);
    }

    /// Takes the totals of a service whose replicas are not read one by one. With a backlog, `full_rate` is what a
    /// replica is believed to serve.
    pub fn record_totals(&mut self, traffic: &Traffic, ready: u32, full_rate: Option<f64>, elapsed: f64) {
        let has_backlog = full_rate.is_some();
        let Some(running) = traffic.running.filter(|_| ready > 0) else { return };
        let waiting = traffic.waiting.unwrap_or(0.0).floor();
        let service_seconds = self.fit.pace().map_or(0.0, |pace| pace.step);
        let running = self.blocks.running_on_each(running, ready, service_seconds, elapsed);
        self.batch.record_totals(running, waiting, has_backlog, elapsed);

        let Some(block) = self.blocks.add(traffic, ready, full_rate, elapsed) else { return };
        // Clients that leave a long queue pass for served, so such a block can only show an engine to be slower.
        if block.believed_rate.is_none_or(|believed| block.sample.loads[1] < believed) {
            self.fit.record(&[block.sample], false, self.batch.limit.fullest, block.seconds);
        }
    }

    /// Another pod template may be another model or other settings. The old figures hold until readings replace them.
    pub fn follow_revision(&mut self, revision: Option<&String>) {
        if revision.is_some() && revision != self.revision.as_ref() {
            if self.revision.is_some() {
                self.fit.start_over();
                self.batch.start_over();
                self.reading.start_over();
            }
            self.revision = revision.cloned();
        }
    }

    /// Undoes a lowering of the limit on the batch, which was an artefact of replicas that got no traffic.
    pub fn restore_limit(&mut self) {
        self.batch.restore_limit();
    }

    pub fn has_evidence(&self) -> bool {
        self.fit.minutes() >= tuning::FEWEST_MINUTES
    }

    /// What was stated holds until it is measured to be wrong. `reference` is the lengths that a stated rate is for.
    pub fn profile(&self, declared: &DeclaredReplica, reference: Lengths, savings: Savings) -> Option<Profile> {
        let limit = self.batch.concurrency(
            declared.concurrency,
            savings,
            self.fit.pace().is_some_and(|pace| pace.counts_tokens),
        );
        let measured = self.measured(declared, limit, reference, savings);
        let Some(stated_rate) = declared.max_requests_per_second else { return measured };

        let concurrency = limit.map_or(1.0, |limit| limit.value);
        let unscaled = measured.map_or(ReplicaModel::unmeasured(concurrency), |measured| measured.model);
        let stated = Profile {
            model: unscaled.with_rate(stated_rate, reference),
            concurrency: limit.map(|limit| limit.source),
            capacity: Source::Spec,
            is_unproven: false,
            headroom: 1.0,
            assumed_beyond: None,
        };
        let contradicts = |measured: &Profile| {
            let is_off = (measured.model.full_rate(reference) / stated_rate).ln().abs() > tuning::CHANGE;
            let at_best = concurrency / measured.model.idle_service_seconds(reference);
            let is_too_slow = !measured.is_unproven && (stated_rate / at_best).ln() > tuning::CHANGE;
            let is_proven = measured.capacity == Source::Measured && !measured.is_unproven;
            self.has_evidence() && (is_off && is_proven || is_too_slow)
        };
        Some(measured.filter(contradicts).unwrap_or(stated))
    }

    fn measured(
        &self,
        declared: &DeclaredReplica,
        limit: Option<Sourced<f64>>,
        reference: Lengths,
        savings: Savings,
    ) -> Option<Profile> {
        let (mut pace, limit) = (self.fit.pace()?, limit?);
        if let Some(speed) = self.reading.speed.filter(|_| pace.counts_tokens) {
            return Some(speed.profile(limit, savings));
        }
        if declared.role == Some(RoleKind::Decode) {
            pace.per_input_token = 0.0;
        }
        let model = ReplicaModel { pace, most_requests: limit.value, cache_tokens: self.batch.limit.cache_tokens };
        let rate = model.full_rate(reference);
        let unlimited = ReplicaModel { most_requests: 1e6, ..model }.full_rate(reference);
        let is_unproven = limit.source == Source::Cautious && (unlimited / rate).ln() > tuning::CHANGE;
        let was_near = self.batch.limit.saturated
            || model.rate_at(self.fit.largest_batch, reference) >= tuning::NEAR_SATURATION * rate;
        let capacity =
            if was_near && !is_unproven && self.has_evidence() { Source::Measured } else { Source::Cautious };
        let is_cache_bound = model.batch(reference) < limit.value;
        let concurrency = Some(if is_cache_bound { capacity } else { limit.source });
        let may_batch = is_unproven && pace.counts_tokens && !self.batch.has_seen_a_queue();
        let usual = ReplicaModel { most_requests: tuning::SMALLEST_USUAL_BATCH, ..model };
        let headroom = if may_batch { (usual.full_rate(reference) / rate).max(1.0) } else { 1.0 };
        let assumed_beyond = (limit.source == Source::Cautious).then_some(self.batch.limit.fullest);
        Some(Profile { model, concurrency, capacity, is_unproven, headroom, assumed_beyond })
    }

    /// The most requests that one replica is known to run at once.
    pub fn proven_batch(&self, declared: &DeclaredReplica) -> Option<Sourced<f64>> {
        self.batch.concurrency(declared.concurrency, Savings::default(), false)
    }

    pub fn save(&self) -> SavedCost {
        let short = |value| significant(value, 5);
        let BatchLimit { fullest, saturated, cache_tokens } = self.batch.limit;
        SavedCost {
            revision: self.revision.clone(),
            pace: self.fit.pace().map(|pace| pace.map(short)),
            tentative: !self.has_evidence(),
            reading: self
                .reading
                .speed
                .map(|speed| ReadingSpeed { tokens_per_second: short(speed.tokens_per_second), ..speed }),
            batch: BatchLimit { fullest: short(fullest), saturated, cache_tokens: cache_tokens.map(short) },
        }
    }

    /// `None` for one that was edited into nonsense, or holds nothing.
    pub fn restore(saved: &SavedCost) -> Option<Self> {
        let is_sound = saved.batch.is_sound()
            && saved.pace.is_none_or(Pace::is_sound)
            && saved.reading.is_none_or(ReadingSpeed::is_sound);
        is_sound.then(|| Self {
            fit: saved
                .pace
                .map(|pace| {
                    PaceFit::resume(
                        pace,
                        if saved.tentative { 0.0 } else { tuning::FEWEST_MINUTES },
                        saved.batch.fullest,
                    )
                })
                .unwrap_or_default(),
            batch: BatchMeter::resume(saved.batch),
            blocks: Blocks::default(),
            reading: ReadingMeter::resume(saved.reading),
            revision: saved.revision.clone(),
        })
    }
}

//! Demand as work: the history of requests and their lengths, priced by the cost model and forecast.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::{history::History, lengths::LengthHistory};
use crate::{
    forecast::{Explanation, ExternalForecasts, Forecast, Health, ModelFile, Tracker, TrainJob, Trained, retention},
    measure::{Believed, LengthMeter, Lengths, Outages, ReplicaModel},
    plan::{Calibration, LeadTime, Outlook},
    spec::ForecastSettings,
    tuning,
    units::{Demand, MINUTE, Rate, Sample, Series, Work, floor_minute},
};

/// Gaining this many minutes at once is a backfill, not a re-reading of the last few.
const BACKFILL_MINUTES: usize = 30;
/// A fleet may be warm for a rise that only a fitted model sees, so it is kept while the first fit waits its turn.
const LONGEST_WAIT_FOR_FIT: SignedDuration = SignedDuration::from_mins(20);

/// What requests of any lengths take of a replica, within the objective.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pricing {
    pub model: ReplicaModel,
    pub inter_token_seconds: Option<f64>,
}

impl Pricing {
    pub fn rate(&self, lengths: Lengths) -> f64 {
        let within_bound = self.inter_token_seconds.and_then(|seconds| self.model.rate_within(seconds, lengths));
        self.model.full_rate(lengths).min(within_bound.unwrap_or(f64::INFINITY))
    }
}

/// Trains the forecaster, and gathers what it would have forecast. It is slow, and made to run on another thread.
pub struct FitJob {
    train: TrainJob,
    lead_time: LeadTime,
}

/// For [`super::Scaler::install`].
pub struct Fitted {
    trained: Trained,
    calibration: Calibration,
}

impl FitJob {
    pub fn run(self) -> Fitted {
        let work = self.train.history().clone();
        let trained = self.train.run();
        let outlooks = trained.hindcast().iter().map(Outlook::of);
        Fitted { calibration: Calibration::from_hindcast(outlooks, &work, self.lead_time), trained }
    }
}

/// What one update of the forecast brings.
pub(super) struct Update {
    pub job: Option<FitJob>,
    /// The start of the last whole minute, and its work.
    pub last_minute: Option<(Timestamp, Sample)>,
    /// When an external forecast went out of use, if it just has.
    pub handed_back_at: Option<Timestamp>,
}

pub(super) struct DemandModel {
    settings: ForecastSettings,
    history: History,
    lengths: LengthHistory,
    /// The lengths of a reference request: the mean of the first history that had any.
    reference: Option<Lengths>,
    /// The same where history has tokens. Elsewhere the reference is the luck of the first few requests, which will do
    /// for a unit, and these follow all requests until there have been enough.
    usual: Option<Lengths>,
    is_usual_settled: bool,
    tracker: Tracker,
    /// Kept only for a scaler that is shown, since a simulation would spend much of its time on it.
    explanation: Option<Explanation>,
    pub explains: bool,
    is_due: bool,
    /// When history arrived that no fit has learned from yet.
    backfilled_at: Option<Timestamp>,
    /// How the history was priced for the last fit.
    fitted_pricing: Option<[f64; 3]>,
    record: Work,
    usual_rate: Option<Rate>,
    outages: Outages,
}

impl DemandModel {
    pub fn new(settings: &ForecastSettings) -> Self {
        Self {
            settings: settings.clone(),
            history: History::new(),
            lengths: LengthHistory::default(),
            reference: None,
            usual: None,
            is_usual_settled: false,
            tracker: Tracker::new(settings.clone()),
            explanation: None,
            explains: false,
            is_due: false,
            backfilled_at: None,
            fitted_pricing: None,
            record: Work::ZERO,
            usual_rate: None,
            outages: Outages::default(),
        }
    }

    pub fn configure(&mut self, settings: &ForecastSettings) {
        self.settings = settings.clone();
        self.tracker.configure(settings.clone());
        self.is_due = true;
    }

    /// Demand is read from elsewhere now, so what was read says nothing of it.
    pub fn forget(&mut self) {
        (self.history, self.lengths, self.reference) = (History::new(), LengthHistory::default(), None);
        (self.usual, self.is_usual_settled) = (None, false);
        self.tracker.history_replaced();
        self.is_due = true;
    }

    pub fn merge(&mut self, demand: &Demand) {
        let minutes = demand.map(Series::to_minutes);
        let gained = self.history.merge(&minutes.requests, self.retention());
        self.lengths.merge(&minutes, self.history.series());
        if gained >= BACKFILL_MINUTES {
            self.tracker.history_replaced();
            self.backfilled_at = Some(self.history.series().end());
            if let Some(mean) = self.mean_lengths() {
                (self.reference, self.usual, self.is_usual_settled) = (Some(mean), Some(mean), true);
            }
        }
        self.is_due = true;
    }

    /// With `is_lower_bound`, capacity was the limit on what could be counted.
    pub fn record(&mut self, believed: &Believed, is_lower_bound: bool, meter: &LengthMeter) {
        if believed.doubts_the_rate() || believed.is_held_back() {
            self.history.doubt(believed.at);
        }
        let rate =
            believed.traffic.arrivals_per_second.filter(|_| believed.is_complete() && !believed.doubts_the_rate());
        let sample = match rate {
            Some(rate) if is_lower_bound => Sample::AtLeast(rate),
            rate => rate.into(),
        };
        self.is_due |= self.history.record(believed.at, believed.elapsed, sample, self.retention());
        self.refer_to(meter);
        if let Some(lengths) = meter.lengths() {
            self.lengths.set(floor_minute(believed.at - SignedDuration::from_secs(1)), lengths, self.history.series());
        }
    }

    /// Forecasts again if there is anything new to forecast from.
    pub fn update(&mut self, pricing: &Pricing, lead_time: LeadTime, notice: Option<SignedDuration>) -> Option<Update> {
        if !std::mem::take(&mut self.is_due) {
            return None;
        }
        self.stretch_horizon(LeadTime { startup: lead_time.startup + notice.unwrap_or_default(), ..lead_time });
        let window = self.service_minutes(pricing);
        let work = trailing_mean(self.priced(pricing), window);
        self.record = Work(work.highest());
        self.usual_rate = self.history.series().mean().map(Rate);
        self.outages = Outages::in_history(self.history.series());

        // A model fitted to history that was priced quite otherwise has learned other proportions.
        let reference = self.reference();
        let doubled = [
            Lengths { input: 2.0 * reference.input, ..reference },
            Lengths { output: 2.0 * reference.output, ..reference },
        ];
        let [longer_input, longer_output] = doubled.map(|lengths| self.request(pricing, lengths).0);
        let proportions = [longer_input, longer_output, window as f64];
        let has_moved = |fitted: [f64; 3]| {
            fitted.iter().zip(proportions).any(|(then, now)| (now / then).ln().abs() > 2.0 * tuning::CHANGE)
        };
        if self.fitted_pricing.take_if(|fitted| has_moved(*fitted)).is_some() {
            self.tracker.request_retrain();
        }

        let last = work.len().checked_sub(1);
        let last_minute = last.map(|index| (work.time_at(index), work.sample(index)));
        let job = self.tracker.update(&work).map(|train| FitJob { train, lead_time });
        if job.is_some() {
            self.fitted_pricing = Some(proportions);
        }
        let request = self.request(pricing, self.lengths());
        let is_handed_back = self.tracker.update_external(&work, request.0, lead_time.ready_after());
        self.explanation = self.explains.then(|| self.tracker.explain(&work)).flatten();
        Some(Update { job, last_minute, handed_back_at: is_handed_back.then(|| work.end()) })
    }

    /// `None` for a fit that has been overtaken by other history or settings.
    pub fn install(&mut self, fitted: Fitted) -> Option<Calibration> {
        self.is_due = true;
        let is_current = self.tracker.install(fitted.trained);
        if is_current {
            self.backfilled_at = None;
        }
        is_current.then_some(fitted.calibration)
    }

    pub fn awaits_first_fit(&self, now: Timestamp) -> bool {
        self.backfilled_at.is_some_and(|since| now.duration_since(since) < LONGEST_WAIT_FOR_FIT)
    }

    /// Takes the reference and the usual lengths from the meter, where they are still open.
    pub fn refer_to(&mut self, meter: &LengthMeter) {
        self.reference = self.reference.or(meter.lengths());
        if let Some(usual) = meter.usual().filter(|_| !self.is_usual_settled) {
            (self.usual, self.is_usual_settled) = (Some(usual), meter.is_settled());
        }
    }

    /// The lengths that a stated rate is for, and at which a replica's limit counts as known or not.
    pub fn usual(&self) -> Lengths {
        self.usual.unwrap_or(self.reference())
    }

    pub fn reference(&self) -> Lengths {
        self.reference.unwrap_or(Lengths::UNCOUNTED)
    }

    /// The latest that are known, or the reference.
    pub fn lengths(&self) -> Lengths {
        self.lengths.latest().unwrap_or(self.reference())
    }

    /// The work of one request a second.
    pub fn request(&self, pricing: &Pricing, lengths: Lengths) -> Work {
        Work(self.reference.map_or(1.0, |reference| pricing.rate(reference) / pricing.rate(lengths)))
    }

    pub fn record_load(&self) -> Work {
        self.record
    }

    pub fn usual_rate(&self) -> Option<Rate> {
        self.usual_rate
    }

    pub fn outages(&self) -> Outages {
        self.outages
    }

    pub fn requests(&self) -> &Series {
        self.history.series()
    }

    pub fn has_history(&self) -> bool {
        self.history.has_demand()
    }

    /// Of work.
    pub fn forecast(&self) -> Option<&Forecast> {
        self.tracker.forecast()
    }

    /// Of work.
    pub fn explanation(&self) -> Option<&Explanation> {
        self.explanation.as_ref()
    }

    pub fn health(&self) -> Health {
        self.tracker.health()
    }

    pub fn request_retrain(&mut self) {
        self.tracker.request_retrain();
        self.is_due = true;
    }

    pub fn set_pinned(&mut self, model: Option<Arc<ModelFile>>) {
        self.tracker.set_pinned(model);
        self.is_due = true;
    }

    pub fn set_candidate(&mut self, model: Option<Arc<ModelFile>>) {
        self.tracker.set_candidate(model);
        self.is_due = true;
    }

    pub fn set_external(&mut self, forecasts: Option<Arc<ExternalForecasts>>) {
        self.tracker.set_external(forecasts);
        self.is_due = true;
    }

    fn retention(&self) -> SignedDuration {
        retention(&self.settings, MINUTE)
    }

    /// In steps of five minutes and never back, or each measured start-up would force a new fit.
    fn stretch_horizon(&mut self, lead_time: LeadTime) {
        let needed = SignedDuration::from_mins((lead_time.ready_after().as_mins() / 5 + 1) * 5);
        if lead_time.startup >= self.settings.horizon && needed > self.settings.horizon {
            self.settings.horizon = needed;
            self.tracker.configure(self.settings.clone());
        }
    }

    /// A request loads the fleet for as long as it runs, not only in the minute when it arrives.
    fn service_minutes(&self, pricing: &Pricing) -> usize {
        ((pricing.model.idle_service_seconds(self.reference()) / 60.0).round() as usize).clamp(1, 240)
    }

    fn priced(&self, pricing: &Pricing) -> Series {
        let requests = self.history.series();
        let Some(lengths) = self.lengths.along(requests, self.usual).filter(|_| pricing.model.pace.counts_tokens)
        else {
            return requests.clone();
        };
        let reference_rate = pricing.rate(self.reference());
        let mut last = (self.reference(), 1.0);
        requests.scaled(lengths.map(|lengths| {
            if lengths != last.0 {
                last = (lengths, reference_rate / pricing.rate(lengths));
            }
            last.1
        }))
    }

    fn mean_lengths(&self) -> Option<Lengths> {
        let requests = self.history.series();
        let rates = requests.samples().map(|sample| sample.rate().unwrap_or(0.0));
        Lengths::mean(self.lengths.along(requests, self.usual)?.zip(rates))
    }
}

/// Each known step becomes the mean of the known ones among it and those just before it.
fn trailing_mean(series: Series, steps: usize) -> Series {
    if steps <= 1 {
        return series;
    }
    let (mut sum, mut count) = (0.0, 0.0);
    let samples = (0..series.len()).map(|index| {
        let leaving = index.checked_sub(steps).and_then(|index| series.rate(index));
        for (rate, sign) in [(series.rate(index), 1.0), (leaving, -1.0)] {
            sum += sign * rate.unwrap_or(0.0);
            count += if rate.is_some() { sign } else { 0.0 };
        }
        match series.sample(index) {
            Sample::Missing => Sample::Missing,
            Sample::Measured(_) => Sample::Measured((sum / count).max(0.0)),
            Sample::AtLeast(_) => Sample::AtLeast((sum / count).max(0.0)),
        }
    });
    Series::new(series.start(), series.step(), samples)
}

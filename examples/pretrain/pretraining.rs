//! Draws lessons from series, and teaches them to a new network.

use foresail::internal::forecast::ModelKind;
use foresail::internal::forecast::parts::{
    ANCHORS, CHOICES, DENSE, Lessons, Model, Past, Regression, Schedule, Tensors, initialise, steps_in,
};
use foresail::internal::spec::ForecastSettings;
use foresail::internal::units::Series;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;

/// How often a series is shown as it looks before its first fit.
const UNFITTED_SHARE: f64 = 0.04;

pub struct Pretraining {
    lessons: Lessons,
    random: Pcg64,
}

impl Pretraining {
    pub fn new(seed: u64) -> Self {
        Self { lessons: Lessons::new(false), random: Pcg64::seed_from_u64(seed) }
    }

    /// Fits the regression to `series`, and draws `lessons` from its last `recent` steps.
    pub fn add(&mut self, series: &Series, settings: &ForecastSettings, recent: usize, lessons: usize) {
        let past = Past::new(series, settings);
        let leads = steps_in(settings.horizon, series.step());
        let (_, frame, fitted) = Model::fit(ModelKind::Regression, &past, leads);
        let untrained = self.random.random_bool(UNFITTED_SHARE).then(|| Regression::untrained(leads));
        let cases = (0..lessons).map(|_| {
            let step = series.len() - self.random.random_range(1..=recent);
            (step, self.random.random_range(0..leads), untrained.as_ref().unwrap_or(fitted.blind_to(step)))
        });
        self.lessons.add(&past, &frame, cases);
    }

    /// Returns the weights as a safetensors file. `progress` hears each step's share done and its loss.
    pub fn run(mut self, steps: usize, progress: &mut dyn FnMut(f64, f32)) -> Vec<u8> {
        let schedule = Schedule { steps, batch_size: 512, peak_rate: 3e-3 };
        let start = newborn(&mut self.random);
        self.lessons.teach(&start, &schedule, &mut self.random, progress).to_tensors().to_bytes(None)
    }
}

/// A network that knows nothing yet.
fn newborn(random: &mut Pcg64) -> Tensors {
    let mut tensors = Tensors::default();
    for (layer, (gain, bias)) in DENSE.into_iter().zip([(1.0, 0.0), (1.4, 0.0), (0.3, 0.0), (0.05, 0.12)]) {
        initialise(&mut tensors, layer, gain, bias, random);
    }
    // It starts out mostly agreeing with the regression, and learns when not to.
    let leaning = (0..CHOICES).map(|choice| if choice == ANCHORS { 4.5 } else { 0.0 }).collect();
    tensors.insert("network.median.bias", &[CHOICES], leaning);
    tensors
}

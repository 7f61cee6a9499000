//! Finds a rhythm shorter than a day, such as a job that runs every 45 minutes.

use super::past::Past;
use super::window::dot;

const LOOK_BACK: i64 = 4096;
const LONGEST: usize = 720;
/// A weaker correlation than this is not worth following.
const WEAKEST: f32 = 0.06;

/// The shortest period, in steps, at which changes in demand clearly repeat.
pub fn find_cycle(past: &Past) -> Option<usize> {
    let longest = LONGEST.min((12 * 3600 / past.step_seconds()) as usize).min(past.len() as usize * 2 / 5);
    // Step-to-step changes show sharp pulses; changes over several steps show swells under noise.
    let (sharp, broad) = (repetition(past, 1, longest), repetition(past, 8, longest));
    let strengths: Vec<f32> = sharp.iter().zip(broad).map(|(sharp, broad)| sharp.max(broad)).collect();
    let best = strengths.iter().copied().fold(0.0, f32::max);
    // The best of hundreds of lags looks fairly good even in noise.
    let chance = 5.5 / (past.len().min(LOOK_BACK) as f32).sqrt();
    if best < WEAKEST.max(chance) {
        return None;
    }
    // Every multiple of a period repeats too, but offers fewer recent examples.
    let is_peak = |lag: usize| strengths.get(lag + 1).is_none_or(|&next| strengths[lag] >= next);
    (2..=longest).find(|&lag| strengths[lag] >= 0.85 * best && is_peak(lag))
}

/// For each lag, the autocorrelation of changes over `span` steps, less what half that lag already has.
fn repetition(past: &Past, span: usize, longest: usize) -> Vec<f32> {
    let change = |at: i64| Some(past.target(at)? - past.target(at - span as i64)?);
    let steps = (past.len() - LOOK_BACK).max(0)..past.len();
    let mut changes: Vec<f32> = steps.map(|at| change(at).unwrap_or(0.0)).collect();
    let limit = 3.0 * (dot(&changes, &changes) / changes.len().max(1) as f32).sqrt();
    for change in &mut changes {
        *change = change.min(limit).max(-limit);
    }

    let energy = dot(&changes, &changes).max(f32::MIN_POSITIVE);
    let correlation: Vec<f32> =
        (0..=longest).map(|lag| dot(&changes[lag..], &changes[..changes.len() - lag]) / energy).collect();
    let strength = |lag: usize| if lag < 2 * span { 0.0 } else { correlation[lag] - correlation[lag / 2].max(0.0) };
    (0..=longest).map(strength).collect()
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use rand::{Rng, SeedableRng};

    use super::*;
    use crate::spec::ForecastSettings;
    use crate::units::{MINUTE, Series};

    fn cycle_of(pattern: impl Fn(usize) -> f64) -> Option<usize> {
        let mut random = rand_pcg::Pcg64::seed_from_u64(1);
        let rates = (0..3000).map(|minute| Some(pattern(minute) + random.random_range(0.0..2.0)));
        let series = Series::new(Timestamp::UNIX_EPOCH, MINUTE, rates);
        find_cycle(&Past::new(&series, &ForecastSettings::default()))
    }

    #[test]
    fn a_pulse_gives_its_own_period_and_not_a_multiple() {
        for period in [7, 45, 240] {
            assert_eq!(cycle_of(|minute| if minute % period < 3 { 20.0 } else { 2.0 }), Some(period));
        }
    }

    #[test]
    fn noise_has_no_cycle() {
        assert_eq!(cycle_of(|_| 5.0), None);
    }
}

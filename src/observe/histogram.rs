//! How many observations of a histogram lie above a limit.

/// A smaller share than this is what rounding leaves when two equal rates are subtracted.
const ROUNDING: f64 = 1e-9;

/// Cumulative rates by upper edge, in order. The last edge is infinite.
#[derive(Clone, Debug, Default)]
pub(super) struct Histogram {
    buckets: Vec<Bucket>,
}

#[derive(Clone, Copy, Debug)]
struct Bucket {
    edge: f64,
    within: f64,
}

impl Histogram {
    pub fn add(&mut self, edge: f64, within: f64) {
        match self.buckets.binary_search_by(|bucket| bucket.edge.total_cmp(&edge)) {
            Ok(index) => self.buckets[index].within += within,
            Err(index) => self.buckets.insert(index, Bucket { edge, within }),
        }
    }

    /// `None` where there is no histogram.
    pub fn total(&self) -> Option<f64> {
        self.buckets.last().filter(|last| last.edge.is_infinite()).map(|last| last.within)
    }

    /// Exact for a limit on an edge. Past the last finite edge, everything above that edge counts. With no finite edge
    /// the answer is 0, since the query leaves them out where nothing came near the limit.
    pub fn above(&self, limit: f64) -> Option<f64> {
        let total = self.total()?;
        if self.buckets.iter().any(|bucket| !bucket.within.is_finite() || bucket.within < 0.0) {
            return Some(f64::NAN);
        }
        let finite = &self.buckets[..self.buckets.len() - 1];
        let above = match finite.iter().position(|bucket| bucket.edge >= limit) {
            None => finite.last().map_or(0.0, |last| total - last.within),
            // The first bucket has no lower edge on a scale of logarithms.
            Some(0) => total - finite[0].within * limit / finite[0].edge,
            Some(upper) if finite[upper].edge <= limit => total - finite[upper].within,
            Some(upper) => interpolate_tail(finite, total, upper, limit),
        };
        Some(if above > total * ROUNDING { above } else { 0.0 })
    }

    pub fn share_above(&self, limit: f64) -> Option<f64> {
        let total = self.total()?;
        Some(if total == 0.0 { 0.0 } else { self.above(limit)? / total })
    }

    /// The share of cases in which an observation of this and an independent one of `other` add up to more than `limit`.
    pub fn share_of_sums_above(&self, other: &Self, limit: f64) -> Option<f64> {
        const SLICES: u32 = 32;
        let width = limit / f64::from(SLICES);
        let mut share = self.share_above(limit)?;
        for slice in 0..SLICES {
            let from = f64::from(slice) * width;
            let in_slice = self.share_above(from)? - self.share_above(from + width)?;
            share += in_slice * other.share_above(limit - from - width / 2.0)?;
        }
        Some(share)
    }
}

/// A monotone cubic through the square roots of the counts above each edge, over the logarithm of time.
///
/// Latencies thin out across a bucket, so the straight line of `histogram_quantile` puts too many above the limit.
/// The root straightens a thin tail, as a logarithm would, and may reach zero. The cubic takes the rest of the bend
/// from the buckets on either side.
fn interpolate_tail(buckets: &[Bucket], total: f64, upper: usize, limit: f64) -> f64 {
    let root = |bucket: &Bucket| (total - bucket.within).max(0.0).sqrt();
    let fall = |upper: usize| {
        let (low, high) = (buckets.get(upper.checked_sub(1)?)?, buckets.get(upper)?);
        Some((root(low) - root(high)).max(0.0) / (high.edge / low.edge).ln())
    };
    let (low, high) = (&buckets[upper - 1], &buckets[upper]);
    let Some(own) = fall(upper).filter(|own| *own > 0.0) else { return total - high.within };
    // The harmonic mean of two falls, relative to this bucket's. It is below 2, which keeps the curve monotone.
    let slope_towards = |neighbour: usize| fall(neighbour).map_or(1.0, |other| 2.0 * other / (other + own));
    let (first_slope, last_slope) = (slope_towards(upper - 1), slope_towards(upper + 1));

    let done = (limit / low.edge).ln() / (high.edge / low.edge).ln();
    let left = 1.0 - done;
    let share = done * done * (3.0 - 2.0 * done) + done * left * (first_slope * left - last_slope * done);
    (root(low) + share * (root(high) - root(low))).powi(2)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Those of vLLM's time to the first token.
    const EDGES: [f64; 12] = [0.01, 0.1, 0.25, 0.5, 0.75, 1.0, 2.5, 5.0, 7.5, 10.0, 20.0, f64::INFINITY];

    fn exponential(mean: f64) -> Histogram {
        let mut histogram = Histogram::default();
        for edge in EDGES {
            histogram.add(edge, 1.0 - (-edge / mean).exp());
        }
        histogram
    }

    #[test]
    fn a_limit_on_an_edge_is_exact_and_one_inside_a_wide_bucket_is_within_a_fifth() {
        for mean in [0.7, 1.0, 2.0, 5.0] {
            let error = |limit: f64| (exponential(mean).above(limit).unwrap() / (-limit / mean).exp() - 1.0).abs();
            for limit in [0.5, 1.0, 2.5, 5.0] {
                assert!(error(limit) < 1e-6, "{limit} s with a mean of {mean} s");
            }
            for limit in [0.3, 1.5, 2.0, 3.0] {
                assert!(error(limit) < 0.2, "{limit} s with a mean of {mean} s is off by {}", error(limit));
            }
        }
    }

    #[test]
    fn two_delays_add_up() {
        let share = exponential(1.0).share_of_sums_above(&exponential(1.0), 5.0).unwrap();
        let erlang = 6.0 * (-5.0f64).exp();
        assert!((share / erlang - 1.0).abs() < 0.1, "{share} is not {erlang}");
    }

    #[test]
    fn a_missing_histogram_is_unknown_and_a_broken_one_is_not_zero() {
        assert_eq!(Histogram::default().above(1.0), None);
        let mut broken = exponential(1.0);
        broken.add(2.5, f64::NAN);
        assert!(broken.above(1.0).unwrap().is_nan());
    }
}

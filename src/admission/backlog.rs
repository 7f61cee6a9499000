//! What the scaler is told of stored work.

/// The mean service time of stored requests follows about this many.
pub const STORED_SERVICE_MEMORY: f64 = 32.0;
/// A deadline this near counts before any later one, however few requests it has: they may need a replica to start.
const NEAR_SECONDS: f64 = 3600.0;

/// Takes the seconds until each deadline with all the requests due by then, and gives those that need the fastest pace.
pub fn hardest_deadline(by_deadline: impl IntoIterator<Item = (f64, f64)>) -> Option<(f64, f64)> {
    let urgency = |(seconds, requests): (f64, f64)| (seconds < NEAR_SECONDS, requests / seconds.max(1.0));
    by_deadline.into_iter().reduce(|hardest, next| if urgency(next) > urgency(hardest) { next } else { hardest })
}

//! The threads that fit models.

use std::sync::Arc;

use rayon::{ThreadPool, ThreadPoolBuildError, ThreadPoolBuilder};
use tokio::sync::oneshot;

use crate::{
    cluster::Key,
    scaler::{FitJob, Fitted},
};

/// Always the same threads, because the allocator keeps a fit's working memory for each thread that has run one.
#[derive(Clone, Debug)]
pub struct Fitter(Arc<ThreadPool>);

impl Fitter {
    pub fn new(threads: usize) -> Result<Self, ThreadPoolBuildError> {
        let pool = ThreadPoolBuilder::new().num_threads(threads).thread_name(|index| format!("fit-{index}"));
        // Without a handler, a panic would end the process.
        pool.panic_handler(drop).build().map(|pool| Self(Arc::new(pool)))
    }

    pub(super) fn threads(&self) -> usize {
        self.0.current_num_threads()
    }

    /// `None` if the fit panicked.
    pub(super) async fn run(self, job: FitJob, scaler: Key) -> Option<Fitted> {
        let (done, fitted) = oneshot::channel();
        self.0.spawn(move || drop(done.send(tracing::debug_span!("fit", %scaler).in_scope(|| job.run()))));
        fitted.await.ok()
    }
}

//! The threads that fit models and read history. They give way to those that answer requests.

use std::sync::Arc;

use rayon::{ThreadPool, ThreadPoolBuilder};
use tokio::{
    runtime::{Builder, Handle},
    sync::oneshot,
};

use crate::{
    cluster::Key,
    scaler::{FitJob, Fitted},
};

/// Such a thread still gets a tenth of a core that it shares with a busy one.
const NICENESS: i32 = 10;

#[derive(Clone, Debug)]
pub struct Background {
    /// Always the same threads, because the allocator keeps a fit's working memory for each thread that has run one.
    fits: Arc<ThreadPool>,
    /// Parsing a week of history would hold up a request that shared its thread.
    pub(super) reads: Handle,
}

impl Background {
    /// The threads last as long as the process.
    pub fn start(fit_threads: usize) -> std::io::Result<Self> {
        let fits = ThreadPoolBuilder::new()
            .num_threads(fit_threads)
            .thread_name(|index| format!("fit-{index}"))
            .start_handler(|_| give_way())
            // Without a handler, a panic would end the process.
            .panic_handler(drop)
            .build()
            .map_err(std::io::Error::other)?;
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let reads = runtime.handle().clone();
        std::thread::Builder::new().name("history".into()).spawn(move || {
            give_way();
            runtime.block_on(std::future::pending::<()>());
        })?;
        Ok(Self { fits: Arc::new(fits), reads })
    }

    pub(super) fn fit_threads(&self) -> usize {
        self.fits.current_num_threads()
    }

    /// `None` if the fit panicked.
    pub(super) async fn fit(self, job: FitJob, scaler: Key) -> Option<Fitted> {
        let (done, fitted) = oneshot::channel();
        self.fits.spawn(move || drop(done.send(tracing::debug_span!("fit", %scaler).in_scope(|| job.run()))));
        fitted.await.ok()
    }
}

/// Only Linux gives each thread a priority of its own.
fn give_way() {
    if cfg!(target_os = "linux")
        && let Err(error) = rustix::process::nice(NICENESS)
    {
        tracing::debug!(%error, "cannot lower a thread's priority");
    }
}

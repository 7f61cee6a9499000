//! Slow jobs, a few at a time, away from the tick. Namespaces take turns, and each one's most important job goes first.

use std::{
    cmp::Reverse,
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use futures::future::{AbortHandle, Abortable, BoxFuture, abortable};
use tokio::{
    sync::{Notify, mpsc},
    task::JoinSet,
};

/// The scaler, or the role of one, that a job is for.
#[derive(Clone)]
pub struct Owner {
    pub id: String,
    pub namespace: String,
    pub importance: u32,
}

struct Jobs<R> {
    /// By owner.
    waiting: HashMap<String, (Owner, BoxFuture<'static, R>)>,
    /// By worker, with the owner's ID.
    running: HashMap<usize, (String, AbortHandle)>,
    /// By namespace, since the queue was last empty.
    turns_taken: HashMap<String, usize>,
}

impl<R> Jobs<R> {
    fn start_next(&mut self, worker: usize) -> Option<(String, Abortable<BoxFuture<'static, R>>)> {
        self.running.remove(&worker);
        if self.waiting.is_empty() {
            self.turns_taken.clear();
        }
        let rank = |owner: &&Owner| (self.turns_taken.get(&owner.namespace), Reverse(owner.importance));
        let id = self.waiting.values().map(|(owner, _)| owner).min_by_key(rank)?.id.clone();
        let (owner, job) = self.waiting.remove(&id)?;
        *self.turns_taken.entry(owner.namespace).or_default() += 1;
        let (job, handle) = abortable(job);
        self.running.insert(worker, (owner.id, handle));
        Some((id, job))
    }
}

/// Each scaler has at most one job waiting.
pub struct WorkQueue<R> {
    jobs: Arc<Mutex<Jobs<R>>>,
    added: Arc<Notify>,
    finished: mpsc::UnboundedReceiver<(String, R)>,
    /// Dropping them ends them.
    _workers: JoinSet<()>,
}

impl<R: Send + 'static> WorkQueue<R> {
    pub fn new(at_once: usize) -> Self {
        let jobs = Jobs { waiting: HashMap::new(), running: HashMap::new(), turns_taken: HashMap::new() };
        let (jobs, added) = (Arc::new(Mutex::new(jobs)), Arc::new(Notify::new()));
        let (results, finished) = mpsc::unbounded_channel();
        let mut workers = JoinSet::new();
        for worker in 0..at_once {
            let (jobs, added, results) = (Arc::clone(&jobs), Arc::clone(&added), results.clone());
            workers.spawn(async move {
                loop {
                    let next = lock(&jobs).start_next(worker);
                    let Some((id, job)) = next else {
                        added.notified().await;
                        continue;
                    };
                    if let Ok(result) = job.await {
                        drop(results.send((id, result)));
                    }
                }
            });
        }
        Self { jobs, added, finished, _workers: workers }
    }

    /// Replaces the scaler's waiting job, if it has one.
    pub fn add(&self, owner: Owner, job: impl Future<Output = R> + Send + 'static) {
        lock(&self.jobs).waiting.insert(owner.id.clone(), (owner, Box::pin(job)));
        self.added.notify_one();
    }

    /// Drops the jobs, waiting or running, of every owner that is not wanted.
    pub fn retain(&self, is_wanted: impl Fn(&str) -> bool) {
        let mut jobs = lock(&self.jobs);
        jobs.waiting.retain(|id, _| is_wanted(id));
        for (_, handle) in jobs.running.values().filter(|(id, _)| !is_wanted(id)) {
            handle.abort();
        }
    }

    pub fn waiting(&self) -> usize {
        lock(&self.jobs).waiting.len()
    }

    /// Ends once no more than `most` jobs wait.
    pub fn shorter_than(&self, most: usize) -> impl Future<Output = ()> + use<R> {
        let jobs = Arc::clone(&self.jobs);
        async move {
            while lock(&jobs).waiting.len() > most {
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
        }
    }

    /// A result, with its owner's ID.
    pub async fn next(&mut self) -> Option<(String, R)> {
        self.finished.recv().await
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn owner(namespace: &str, id: &str, importance: u32) -> Owner {
        Owner { id: id.to_owned(), namespace: namespace.to_owned(), importance }
    }

    #[tokio::test]
    async fn the_most_important_job_goes_first_and_a_newer_one_replaces_its_elder() {
        let mut queue = WorkQueue::new(1);
        for (id, importance, result) in [("small", 1, "old"), ("large", 9, "large"), ("small", 1, "new")] {
            queue.add(owner("serving", id, importance), async move { result });
        }
        assert_eq!(queue.next().await.unwrap().1, "large");
        assert_eq!(queue.next().await.unwrap().1, "new");
        assert_eq!(queue.waiting(), 0);
    }

    #[tokio::test]
    async fn a_namespace_of_large_fleets_does_not_keep_another_waiting() {
        let mut queue = WorkQueue::new(1);
        for number in 0..10 {
            queue.add(owner("greedy", &number.to_string(), 1000), async {});
        }
        queue.add(owner("modest", "llama", 1), async {});
        queue.next().await;
        assert_eq!(queue.next().await.unwrap().0, "llama");
    }

    #[tokio::test]
    async fn a_deleted_scalers_jobs_end_whether_they_run_or_wait() {
        let mut queue = WorkQueue::new(1);
        for (id, importance) in [("running", 3), ("waiting", 2)] {
            queue.add(owner("serving", id, importance), std::future::pending());
        }
        queue.add(owner("serving", "kept", 1), async {});
        tokio::task::yield_now().await;
        assert_eq!(queue.waiting(), 2);
        queue.retain(|id| id == "kept");
        assert_eq!(queue.next().await.unwrap().0, "kept");
    }
}

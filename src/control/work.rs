//! Slow jobs, a few at a time and the most important first, away from the tick.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use futures::future::BoxFuture;
use tokio::{
    sync::{Notify, mpsc},
    task::JoinSet,
};

type Waiting<R> = HashMap<String, (u32, BoxFuture<'static, R>)>;

/// Jobs are named by their scaler's UID, and each scaler has at most one waiting.
pub struct WorkQueue<R> {
    waiting: Arc<Mutex<Waiting<R>>>,
    added: Arc<Notify>,
    finished: mpsc::UnboundedReceiver<(String, R)>,
    /// Dropping them ends them.
    _workers: JoinSet<()>,
}

impl<R: Send + 'static> WorkQueue<R> {
    pub fn new(at_once: usize) -> Self {
        let (waiting, added) = (Arc::new(Mutex::new(Waiting::new())), Arc::new(Notify::new()));
        let (results, finished) = mpsc::unbounded_channel();
        let mut workers = JoinSet::new();
        for _ in 0..at_once {
            let (waiting, added, results) = (Arc::clone(&waiting), Arc::clone(&added), results.clone());
            workers.spawn(async move {
                loop {
                    match take_first(&waiting) {
                        Some((uid, job)) => drop(results.send((uid, job.await))),
                        None => added.notified().await,
                    }
                }
            });
        }
        Self { waiting, added, finished, _workers: workers }
    }

    /// Replaces the scaler's waiting job, if it has one.
    pub fn add(&self, uid: &str, importance: u32, job: impl Future<Output = R> + Send + 'static) {
        lock(&self.waiting).insert(uid.to_owned(), (importance, Box::pin(job)));
        self.added.notify_one();
    }

    pub fn waiting(&self) -> usize {
        lock(&self.waiting).len()
    }

    pub async fn next(&mut self) -> Option<(String, R)> {
        self.finished.recv().await
    }
}

fn take_first<R>(waiting: &Mutex<Waiting<R>>) -> Option<(String, BoxFuture<'static, R>)> {
    let mut waiting = lock(waiting);
    let uid = waiting.iter().max_by_key(|(_, (importance, _))| *importance)?.0.clone();
    waiting.remove_entry(&uid).map(|(uid, (_, job))| (uid, job))
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_most_important_job_goes_first_and_a_newer_one_replaces_its_elder() {
        let mut queue = WorkQueue::new(1);
        for (uid, importance, result) in [("small", 1, "old"), ("large", 9, "large"), ("small", 1, "new")] {
            queue.add(uid, importance, async move { result });
        }
        assert_eq!(queue.next().await.unwrap().1, "large");
        assert_eq!(queue.next().await.unwrap().1, "new");
        assert_eq!(queue.waiting(), 0);
    }
}

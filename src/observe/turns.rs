//! Keeps a namespace with many queries from standing in front of the others.

use std::collections::HashMap;

use futures::future::join_all;

/// Begins every namespace's first job, then every second one, and so on, which is then their order at a semaphore.
/// The results are in the order of `jobs`.
pub(super) async fn join_in_turns<F: Future>(jobs: Vec<(&str, F)>) -> Vec<F::Output> {
    let mut turns_taken = HashMap::<&str, usize>::new();
    let mut ranked = Vec::new();
    for (index, (namespace, job)) in jobs.into_iter().enumerate() {
        let turn = turns_taken.entry(namespace).or_default();
        *turn += 1;
        ranked.push(((*turn, index), job));
    }
    ranked.sort_by_key(|(rank, _)| *rank);
    let (ranks, jobs): (Vec<_>, Vec<_>) = ranked.into_iter().unzip();

    let mut results: Vec<_> = ranks.into_iter().zip(join_all(jobs).await).collect();
    results.sort_by_key(|((_, index), _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[tokio::test]
    async fn a_namespace_that_asks_last_goes_second_behind_one_with_a_hundred_jobs() {
        let begun = Cell::new(0);
        let namespaces = std::iter::repeat_n("greedy", 100).chain(["modest"]);
        let jobs = namespaces.map(|namespace| (namespace, async { begun.replace(begun.get() + 1) }));
        let places = join_in_turns(jobs.collect()).await;
        assert_eq!((places[0], places[1], places[100]), (0, 2, 1));
    }
}

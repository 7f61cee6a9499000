//! A replica of several pods, such as a LeaderWorkerSet's group.

use std::ops::Add;

use super::ReplicaReading;

type Figure = fn(&ReplicaReading) -> Option<f64>;

impl ReplicaReading {
    /// The pods that complete requests each have their own, which add up. The others only repeat their leader's gauges.
    pub fn of_group(pods: &[Self]) -> Option<Self> {
        let servers: Vec<&Self> = pods.iter().filter(|pod| pod.completed_per_second.is_some()).collect();
        if servers.len() < 2 {
            return servers.first().copied().or(pods.first()).copied();
        }
        let known = |figure: Figure| servers.iter().copied().filter_map(figure);
        let sum = |figure: Figure| known(figure).reduce(f64::add);
        let mean_of_requests = |figure: Figure| {
            let weighted = servers.iter().filter_map(|pod| figure(pod).zip(pod.completed_per_second));
            let (total, requests) =
                weighted.fold((0.0, 0.0), |(total, requests), (mean, rate)| (total + mean * rate, requests + rate));
            (requests > 0.0).then(|| total / requests)
        };
        Some(Self {
            waiting: sum(|pod| pod.waiting),
            running: sum(|pod| pod.running),
            cache_usage: known(|pod| pod.cache_usage).reduce(f64::max),
            completed_per_second: sum(|pod| pod.completed_per_second),
            input_tokens_per_second: sum(|pod| pod.input_tokens_per_second),
            output_tokens_per_second: sum(|pod| pod.output_tokens_per_second),
            service_seconds: mean_of_requests(|pod| pod.service_seconds),
            first_token_seconds: mean_of_requests(|pod| pod.first_token_seconds),
            inter_token_seconds: mean_of_requests(|pod| pod.inter_token_seconds),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_on_each_node_adds_up_and_a_worker_that_repeats_the_gauges_does_not() {
        let worker = ReplicaReading { running: Some(8.0), ..ReplicaReading::default() };
        let server = |rate, seconds| ReplicaReading {
            completed_per_second: Some(rate),
            service_seconds: Some(seconds),
            ..worker
        };
        let group = ReplicaReading::of_group(&[server(1.0, 8.0), server(3.0, 4.0)]);
        assert_eq!(group, Some(ReplicaReading { running: Some(16.0), ..server(4.0, 5.0) }));
        assert_eq!(ReplicaReading::of_group(&[worker, server(1.0, 8.0)]), Some(server(1.0, 8.0)));
        assert_eq!(ReplicaReading::of_group(&[]), None);
    }
}

//! Workloads on a cloud whose spot capacity follows a recording. Times are seconds since the run began.

use jiff::SignedDuration;

/// Of a start-up, the part in which the pod waits for its node. Only then does a launch show that it has failed.
const NODE_LAUNCH_PART: u32 = 5;

/// How many spot replicas each zone had on offer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Market {
    pub zones: Vec<String>,
    /// From this long after the first row. At least two, in order.
    pub rows: Vec<(SignedDuration, Vec<u32>)>,
}

impl Market {
    pub fn length(&self) -> SignedDuration {
        self.rows.last().map_or(SignedDuration::ZERO, |(offset, _)| *offset)
    }

    /// A recording shorter than the run repeats.
    pub(super) fn at(&self, second: u32) -> &[u32] {
        let offset = SignedDuration::from_secs(i64::from(second) % self.length().as_secs().max(1));
        &self.rows[self.rows.partition_point(|(from, _)| *from <= offset).saturating_sub(1)].1
    }
}

#[derive(Clone, Copy, Debug)]
struct Pod {
    created: u32,
    /// When the cloud granted a node, which is billed from then.
    granted_at: Option<u32>,
    gone_at: Option<u32>,
}

/// One workload, as its ReplicaSet runs it.
#[derive(Clone, Debug)]
pub(super) struct Workload {
    pods: Vec<Pod>,
    now: u32,
    startup: u32,
    /// Given notice at the last [`Self::advance`].
    pub interrupted: u32,
}

impl Workload {
    pub fn new(startup: u32) -> Self {
        Self { pods: Vec::new(), now: 0, startup, interrupted: 0 }
    }

    /// The newest are taken back first.
    pub fn advance(&mut self, now: u32, on_offer: u32, notice: u32) {
        self.now = now;
        self.interrupted = self.count(|pod| pod.granted_at.is_some() && pod.gone_at.is_none()).saturating_sub(on_offer);
        let lasting = self.pods.iter_mut().rev().filter(|pod| pod.granted_at.is_some() && pod.gone_at.is_none());
        for pod in lasting.take(self.interrupted as usize) {
            let is_ready = pod.granted_at.is_some_and(|at| at + self.startup <= now);
            pod.gone_at = Some(if is_ready { now + notice } else { now });
        }
        self.pods.retain(|pod| pod.gone_at.is_none_or(|at| at > now));
    }

    /// Sheds the newest, which are the least advanced, and launches as many as the cloud has room for.
    pub fn scale_to(&mut self, replicas: u32, on_offer: u32) {
        self.pods.resize(replicas as usize, Pod { created: self.now, granted_at: None, gone_at: None });
        let room = on_offer.saturating_sub(self.billed() - self.under_notice());
        for pod in self.pods.iter_mut().filter(|pod| pod.granted_at.is_none()).take(room as usize) {
            pod.granted_at = Some(self.now);
        }
    }

    pub fn asked(&self) -> u32 {
        self.pods.len() as u32
    }

    pub fn billed(&self) -> u32 {
        self.granted_for(0)
    }

    pub fn ready(&self) -> u32 {
        self.granted_for(self.startup)
    }

    pub fn under_notice(&self) -> u32 {
        self.count(|pod| pod.gone_at.is_some())
    }

    /// What Kubernetes shows as unschedulable, whether or not a node is on its way.
    pub fn without_node(&self) -> u32 {
        self.asked() - self.granted_for(self.startup / NODE_LAUNCH_PART)
    }

    pub fn failed_launches(&self) -> u32 {
        self.count(|pod| pod.granted_at.is_none() && pod.created + self.startup / NODE_LAUNCH_PART <= self.now)
    }

    fn granted_for(&self, seconds: u32) -> u32 {
        self.count(|pod| pod.granted_at.is_some_and(|at| at + seconds <= self.now))
    }

    fn count(&self, is_counted: impl Fn(&Pod) -> bool) -> u32 {
        self.pods.iter().filter(|pod| is_counted(pod)).count() as u32
    }
}

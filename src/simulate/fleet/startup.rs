//! How long a replica takes to start.

use jiff::SignedDuration;
use rand::Rng;

use crate::measure::Startup;

const NEW_NODE_SHARE: f64 = 0.25;
/// Parts of a start-up on a node that is already up.
const IMAGE_PART: f64 = 0.2;
const USUAL_NODE_LAUNCH_PART: f64 = 0.4;
const JITTER: f64 = 0.1;

/// One start-up in four needs a new node, and each varies by a tenth either way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StartupTimes {
    /// On a node that is already up.
    pub warm: SignedDuration,
    /// What a new node adds. The pod is Unschedulable meanwhile.
    pub node_launch: SignedDuration,
}

impl StartupTimes {
    pub fn with_mean(mean: SignedDuration) -> Self {
        let warm = mean.div_f64(1.0 + NEW_NODE_SHARE * USUAL_NODE_LAUNCH_PART);
        Self { warm, node_launch: warm.mul_f64(USUAL_NODE_LAUNCH_PART) }
    }

    /// `None` if the launches alone would make the mean longer.
    pub fn with_node_launch(mean: SignedDuration, node_launch: SignedDuration) -> Option<Self> {
        let warm = mean - node_launch.mul_f64(NEW_NODE_SHARE);
        (!warm.is_negative()).then_some(Self { warm, node_launch })
    }

    pub fn mean(self) -> SignedDuration {
        to_whole_seconds(self.warm + self.node_launch.mul_f64(NEW_NODE_SHARE))
    }

    /// Whole minutes by which every start-up has ended.
    pub fn minutes_for_slowest(self) -> usize {
        to_whole_seconds((self.warm + self.node_launch).mul_f64(1.0 + JITTER)).as_mins() as usize + 1
    }

    /// A pod that has `waited` for the cloud to have room always needs a new node.
    pub(super) fn draw(self, waited: SignedDuration, random: &mut impl Rng) -> Startup {
        let new_node = random.random_bool(NEW_NODE_SHARE) || waited.is_positive();
        let jitter = 1.0 + random.random_range(-JITTER..JITTER);
        let node_launch = if new_node { self.node_launch.mul_f64(jitter) } else { SignedDuration::ZERO };
        Startup {
            scheduling: waited + node_launch,
            image: self.warm.mul_f64(jitter * IMAGE_PART),
            load: self.warm.mul_f64(jitter * (1.0 - IMAGE_PART)),
            new_node,
        }
    }
}

fn to_whole_seconds(duration: SignedDuration) -> SignedDuration {
    SignedDuration::from_secs(duration.as_secs_f64().round() as i64)
}

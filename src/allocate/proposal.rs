//! Wanting replicas and getting them are two steps, so that a budget or another role can stand between them.

use jiff::SignedDuration;

use crate::units::Rate;

/// What one role asks for. Capacity is in units, each what its smallest replica serves.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Proposal {
    pub pools: Vec<PoolProposal>,
    /// The replicas that a minimum, a schedule or an on-call control calls for, whatever the load.
    pub floor: u32,
    /// Its minimum is 0, so its first replica has no stronger claim than the others.
    pub may_be_empty: bool,
    /// It has no readings, or no forecast yet, so what it could spare is unknown.
    pub is_blind: bool,
    /// Its pods find no node, whatever a budget grants.
    pub lacks_gpus: bool,
    /// The units that the expected load fills.
    pub load: f64,
    pub requests: Rate,
    pub late_shares: LateShares,
    pub startup: SignedDuration,
}

/// In replicas.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PoolProposal {
    pub units_per_replica: f64,
    pub wanted: u32,
    /// What it will want by the time that GPUs which are taken back now have been drained. At least `wanted`.
    pub wanted_soon: u32,
    /// The most that it will want within the forecast's horizon. At least `wanted_soon`.
    pub wanted_in_horizon: u32,
    /// Set while replicas that it asks for find no node or fail to start: how many do start.
    pub obtainable: Option<u32>,
}

impl PoolProposal {
    /// For a want that is not expected to change, of replicas that serve one unit each.
    pub fn steady(wanted: u32) -> Self {
        Self { units_per_replica: 1.0, wanted, wanted_soon: wanted, wanted_in_horizon: wanted, obtainable: None }
    }
}

/// The share of requests that are expected to be late, on a fleet of any size.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LateShares {
    units_apart: u32,
    shares: Vec<f64>,
}

impl LateShares {
    /// A tenant decides how many units it wants, so the work must not grow with them.
    const MOST_SAMPLES: u32 = 128;

    /// `share` is asked for sizes from 1 to about `most`.
    pub fn sample(most: u32, share: impl Fn(u32) -> f64) -> Self {
        let units_apart = most.div_ceil(Self::MOST_SAMPLES).max(1);
        let mut shares = vec![1.0];
        for index in 1..=most.div_ceil(units_apart) {
            shares.push(share(index * units_apart).min(shares[shares.len() - 1]));
        }
        Self { units_apart, shares }
    }

    pub fn at(&self, units: f64) -> f64 {
        let place = units / f64::from(self.units_apart.max(1));
        match self.shares.get(place as usize..) {
            Some([before, after, ..]) => before + place.fract() * (after - before),
            _ => self.shares.last().copied().unwrap_or(0.0),
        }
    }
}

/// The default gives a role all that it wants.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Grant {
    most_replicas: Vec<Option<u32>>,
    cut: Option<Cut>,
}

/// Why a role gets less than it wants.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cut {
    Budget,
    /// Another role is short of replicas, so more of this one would serve no more requests.
    OtherRole,
}

impl Grant {
    pub fn limit(&mut self, proposal: &Proposal, pool: usize, most: u32, why: Cut) {
        self.most_replicas.resize(proposal.pools.len(), None);
        self.most_replicas[pool] = Some(most.min(self.most_replicas[pool].unwrap_or(u32::MAX)));
        if most < proposal.pools[pool].wanted {
            self.cut = Some(why);
        }
    }

    pub fn cut(&self) -> Option<Cut> {
        self.cut
    }

    /// Limits that take nothing away are left out, so that they cannot change the mix of pools either.
    pub fn most_replicas(&self, pool: usize) -> u32 {
        self.cut.and_then(|_| *self.most_replicas.get(pool)?).unwrap_or(u32::MAX)
    }
}

impl Proposal {
    /// The share of its load that it can get the replicas for.
    fn share_served(&self) -> f64 {
        let units = |pool: &PoolProposal| {
            f64::from(pool.wanted.min(pool.obtainable.unwrap_or(u32::MAX))) * pool.units_per_replica
        };
        let served = self.pools.iter().map(units).sum::<f64>() / self.load;
        if self.lacks_gpus && !self.is_blind { served.min(1.0) } else { 1.0 }
    }
}

/// While one role finds no GPUs for its load, holds the others to the share that it can pass on, which frees GPUs for it.
/// A role that is broken holds none back, since it may mend at any moment. It lowers the proposals, and returns a grant
/// for each.
pub fn keep_proportions(roles: &mut [Proposal]) -> Vec<Grant> {
    let least = roles.iter().map(Proposal::share_served).fold(1.0, f64::min);
    let hold_back = |role: &mut Proposal| {
        let mut grant = Grant::default();
        if role.is_blind || role.share_served() <= least {
            return grant;
        }
        let wanted: u32 = role.pools.iter().map(|pool| pool.wanted).sum();
        let kept = least.max(f64::from(role.floor) / f64::from(wanted.max(1))).min(1.0);
        for index in 0..role.pools.len() {
            let most = (f64::from(role.pools[index].wanted) * kept - 1e-9).ceil() as u32;
            grant.limit(role, index, most, Cut::OtherRole);
            (role.pools[index].wanted, role.pools[index].wanted_soon) = (most, most);
        }
        grant
    };
    roles.iter_mut().map(hold_back).collect()
}

//! In Shadow the real fleet follows someone else, so the plan is steered on a simulated one.

use crate::plan::{FleetState, ModelFleet, Situation, Traffic};

#[derive(Clone, Debug, Default)]
pub(super) struct Shadow(Option<ModelFleet>);

impl Shadow {
    /// Serves the real arrivals, and puts the simulated fleet in the real one's place.
    pub fn stand_in(&mut self, now: &mut Situation) -> FleetState {
        let fleet = self.0.get_or_insert_with(|| ModelFleet::new(now.size));
        fleet.resize(now.size, now.reach.startup.as_secs_f64());
        let served = now.traffic.arrivals.zip(now.service).map(|(rate, it)| fleet.serve(rate, now.elapsed, &it));
        let state = if let Some(state) = served {
            now.traffic = Traffic {
                late: Some(state.late_per_second),
                waiting: Some(state.waiting),
                running: Some(state.running),
                ..now.traffic
            };
            state
        } else {
            fleet.wait(now.elapsed);
            now.overruled = true;
            let (ready, starting) = (fleet.ready(), fleet.starting());
            FleetState { ready, starting, waiting: 0.0, running: 0.0, late_per_second: 0.0 }
        };
        now.ready = state.ready;
        state
    }
}

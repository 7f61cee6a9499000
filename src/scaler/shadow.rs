//! In Shadow the real fleet follows someone else, so the plan is steered on a projected one.

use crate::{
    measure::Traffic,
    plan::{FleetState, Projection, Situation},
    spec::ByBound,
    units::Rate,
};

#[derive(Clone, Debug, Default)]
pub(super) struct Shadow(Option<Projection>);

impl Shadow {
    /// Serves the real arrivals. Returns the situation that the projected fleet is in, and its state.
    pub fn project<'a>(&mut self, real: &Situation<'a>) -> (Situation<'a>, FleetState) {
        let fleet = self.0.get_or_insert_with(|| Projection::new(real.size));
        fleet.resize(real.size);
        let mut traffic = Traffic { misses_per_second: ByBound::default(), ..real.traffic };
        if let Some((rate, supply)) = real.traffic.arrivals_per_second.zip(real.supply) {
            let load = supply.work(Rate(rate));
            let avoidable = fleet.serve(load, real.elapsed, &supply);
            let busy_units = (load / supply.full_unit).min(fleet.ready().into());
            traffic.misses_per_second = ByBound::from_fn(|bound| {
                let floor = supply.limits[bound]?.curve.floor;
                Some(rate * (floor + (1.0 - floor) * avoidable))
            });
            traffic.waiting = Some(supply.rate(fleet.backlog_over(1.0)).0);
            traffic.running = real.slots.map(|slots| busy_units * slots);
        }
        fleet.wait(real.elapsed, real.lead_time.startup.as_secs_f64());

        let replicas_per_unit = real.supply.map_or(1.0, |supply| supply.replicas_per_unit);
        let replicas = |units: u32| (f64::from(units) * replicas_per_unit).ceil() as u32;
        let late = real.objective.stated().filter_map(|(bound, _)| traffic.misses(bound)).fold(0.0, f64::max);
        let state = FleetState {
            ready: replicas(fleet.ready()),
            starting: replicas(fleet.starting()),
            waiting: traffic.waiting.unwrap_or(0.0),
            running: traffic.running.unwrap_or(0.0),
            late_per_second: late,
        };
        (Situation { traffic, ready: fleet.ready().into(), is_projected: true, queueing_share: None, ..*real }, state)
    }
}

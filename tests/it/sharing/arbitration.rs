//! Who gets the GPUs, one rule at a time.

use foresail::internal::{
    allocate::{Cut, keep_proportions},
    units::{Gpus, Rate},
};
use jiff::SignedDuration;

use super::{Claim, granted, share};

#[test]
fn a_higher_priority_goes_first_and_leaves_the_others_one_replica() {
    assert_eq!(granted(10, &[Claim::new("low", 1, 8), Claim::new("high", 2, 20)]), [1, 9]);
    assert_eq!(granted(1, &[Claim::new("low", 1, 8), Claim::new("high", 2, 20)]), [0, 1]);
}

#[test]
fn a_member_whose_minimum_is_zero_is_left_no_replica_by_a_higher_priority() {
    let sleeper = Claim::new("low", 1, 8).with(|it| (it.roles[0].floor, it.roles[0].may_be_empty) = (0, true));
    assert_eq!(granted(10, &[sleeper, Claim::new("high", 2, 20)]), [0, 10]);
}

#[test]
fn a_guarantee_beats_any_priority_and_is_lent_while_it_is_not_wanted() {
    let owner = |wanted| Claim::new("owner", 1, wanted).with(|it| it.guaranteed = 6);
    assert_eq!(granted(10, &[owner(8), Claim::new("high", 2, 20)]), [6, 4]);
    assert_eq!(granted(10, &[owner(2), Claim::new("high", 2, 20)]), [2, 8]);
}

#[test]
fn a_minimum_comes_before_the_wants_of_its_priority_and_after_those_of_a_higher_one() {
    let pinned = Claim::new("pinned", 1, 7).with(|it| (it.roles[0].floor, it.roles[0].requests) = (7, Rate(0.0)));
    assert_eq!(granted(10, &[pinned.clone(), Claim::new("peer", 1, 8)]), [7, 3]);
    assert_eq!(granted(10, &[pinned, Claim::new("high", 2, 8)]), [2, 8]);
}

#[test]
fn gpus_are_set_aside_for_a_coming_rise_and_are_not_ordered_before_it() {
    let rising = |it: &mut Claim| (it.pool().wanted_soon, it.pool().wanted_in_horizon) = (7, 7);
    let claims = [Claim::new("low", 1, 8).holding(8), Claim::new("high", 2, 2).holding(2).with(rising)];
    assert_eq!(granted(10, &claims), [3, 2]);
}

#[test]
fn a_member_grows_only_as_the_pods_of_another_end() {
    let draining = |held| Claim::new("low", 1, 8).holding(3).with(|it| it.workloads[0].held = Gpus(held));
    let high = Claim::new("high", 2, 7).holding(2);
    let grants = [8.0, 6.0, 3.0].map(|held| granted(10, &[draining(held), high.clone()]));
    assert_eq!(grants, [[3, 2], [3, 4], [3, 7]]);
}

#[test]
fn a_replica_is_not_moved_for_less_than_its_start_up_costs() {
    let slow = |name, requests| {
        let claim = Claim::new(name, 1, 9).holding(5);
        claim.with(|it| (it.roles[0].startup, it.roles[0].requests) = (SignedDuration::from_mins(5), Rate(requests)))
    };
    // The sixth replica of the second spares half of what its fifth does.
    assert_eq!(granted(10, &[slow("a", 10.0), slow("b", 24.0)])[0], 5);
    assert_eq!(granted(10, &[slow("a", 10.0), slow("b", 30.0)])[0], 4);
}

#[test]
fn a_member_that_cannot_start_its_replicas_starves_nobody() {
    let stuck = Claim::new("high", 2, 20).holding(9).with(|it| it.pool().obtainable = Some(2));
    assert_eq!(share(10, &[Claim::new("low", 1, 8), stuck]).shares[0].entitled, Gpus(7.0));

    let too_large = Claim::new("high", 2, 3).with(|it| it.workloads[0].gpus_per_replica = Gpus(16.0));
    assert_eq!(granted(10, &[Claim::new("low", 1, 12), too_large]), [10, 0]);
}

#[test]
fn a_member_without_readings_keeps_what_it_has() {
    let blind = Claim::new("low", 1, 6).holding(6).with(|it| it.roles[0].is_blind = true);
    assert_eq!(granted(10, &[blind, Claim::new("high", 2, 20).holding(2)]), [6, 4]);
}

#[test]
fn a_lowered_budget_reports_its_excess_and_drains_the_lowest_priority() {
    let claims = [Claim::new("low", 1, 6).holding(6), Claim::new("high", 2, 4).holding(4)];
    assert_eq!((share(7, &claims).excess, granted(7, &claims)), (Gpus(3.0), vec![3, 4]));
}

#[test]
fn only_gpus_that_no_forecast_calls_for_are_idle() {
    let later = Claim::new("a", 1, 2).holding(2).with(|it| it.pool().wanted_in_horizon = 5);
    assert_eq!(share(10, &[later, Claim::new("b", 1, 1).holding(3)]).idle, Gpus(2.0));
}

fn two_roles() -> Claim {
    let service = Claim { roles: Vec::new(), workloads: Vec::new(), ..Claim::new("service", 1, 0) };
    service.with_role(5, 4.0).with_role(15, 12.0)
}

#[test]
fn under_a_budget_roles_keep_the_proportions_of_their_loads() {
    assert_eq!([1, 2, 8, 12].map(|gpus| granted(gpus, &[two_roles()])), [[0, 0], [1, 1], [2, 6], [3, 9]]);
}

#[test]
fn a_role_that_gets_half_its_load_holds_the_other_to_half_too() {
    let mut roles = two_roles().roles;
    assert!(keep_proportions(&mut roles).iter().all(|grant| grant.cut().is_none()));

    (roles[0].lacks_gpus, roles[0].pools[0].obtainable) = (true, Some(2));
    let grants = keep_proportions(&mut roles);
    assert_eq!((grants[0].cut(), grants[1].cut(), grants[1].most_replicas(0)), (None, Some(Cut::OtherRole), 8));
}

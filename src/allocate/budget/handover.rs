//! Shrink first, then grow: a member is granted another replica only once the GPUs for it are free.

use super::{Member, Parts, ladder::Ladder, parts};

/// The replicas of each member's workloads. `members` are in order of falling priority.
pub(super) fn grants(mut free: Parts, members: &[&Member], ladders: &[Ladder], entitled: &[usize]) -> Vec<Vec<u32>> {
    let mut grants = vec![Vec::new(); members.len()];
    let mut order: Vec<usize> = (0..members.len()).collect();
    order.sort_by_key(|&index| members[index].guarantee.is_none());
    for index in order {
        grants[index] = grant(&mut free, members[index], ladders[index].replicas_up_to(entitled[index]));
    }
    grants
}

/// `entitled` names the workload of each replica in turn, so roles grow in proportion too.
fn grant(free: &mut Parts, member: &Member, entitled: &[usize]) -> Vec<u32> {
    if !member.is_steered() {
        return member.workloads.iter().map(|workload| workload.granted).collect();
    }
    let mut counts = vec![0; member.workloads.len()];
    let mut is_waiting = false;
    for &index in entitled {
        let workload = &member.workloads[index];
        if counts[index] == member.proposal(workload).wanted {
            // It is set aside for a rise that need not be ordered yet.
            continue;
        }
        if counts[index] >= workload.granted {
            let price = parts(workload.gpus_per_replica);
            is_waiting |= price > *free;
            if is_waiting {
                continue;
            }
            *free -= price;
        }
        counts[index] += 1;
    }
    counts
}

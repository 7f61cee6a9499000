//! Who has a budget's GPUs.

use crate::{
    cluster::BudgetObject,
    report::{Page, Table, Tile, Tone},
    units::number,
};

pub(super) fn fill(page: &mut Page, budget: &BudgetObject) {
    let status = &budget.status;
    page.heading(&format!("GpuBudget {}", budget.name));
    for condition in status.conditions.iter().filter(|condition| !condition.holds()) {
        page.banner(Tone::Warning, &condition.reason, &[&condition.message]);
    }
    page.tiles([
        Tile::new("GPUs granted", &number(status.granted_gpus), &format!("of {}", budget.spec.gpus)),
        Tile::new("Wanted", &number(status.wanted_gpus), "by all members"),
        Tile::new("Idle", &number(status.idle_gpus), "as far as the forecasts reach"),
    ]);
    let mut table = Table::new(&["Member", "Priority", "Wanted", "Granted", "Held"]);
    for member in &status.members {
        let [wanted, granted, held] =
            [member.gpus.wanted_gpus, member.gpus.granted_gpus, member.gpus.held_gpus].map(number);
        table.row(&[member.name(), member.priority.to_string(), wanted, granted, held]);
    }
    page.table(&table);
}

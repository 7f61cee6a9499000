//! One page for a reader in finance: the advice first, then the evidence.

use super::wording::{Sheet, advice, commitment_sheets, gpu_name, period, share, spend_sheets, units};
use crate::{
    evaluate::review::{Commitment, CurvePoint, Review},
    report::{Chart, Colour, Page, Table, Tile, Tone},
    units::number,
};

const MARKED_PERCENTILES: [usize; 2] = [80, 95];

pub fn page(review: &Review) -> String {
    let mut page = Page::new("GPU cost review", &period(review));
    if !review.warnings.is_empty() {
        page.banner(Tone::Warning, "Before you rely on this", &review.warnings);
    }
    for commitment in &review.commitments {
        let (headline, reasons) = advice(commitment);
        page.banner(if commitment.add_nodes > 0 { Tone::Good } else { Tone::Plain }, &headline, &reasons);
    }
    page.tiles(tiles(review));
    for commitment in &review.commitments {
        page.heading(&format!("How much {} capacity to reserve", gpu_name(commitment)));
        page.paragraph(
            "Reserved capacity is cheaper by the hour, and is paid for every hour. It pays for the usage that is there \
             most of the time; the peaks are cheaper to rent. P80 is the level that usage stays within for 80% of the time.",
        );
        page.charts([&load_chart(commitment), &cost_chart(commitment)]);
        page.table(&percentile_table(commitment));
        page.heading("If things change");
        page.paragraph("What the advice above would cost and save, and what would then have been best to add. Today's commitment is \
             costed the same way, shared by all services and with spot as allowed, so it can differ from the spend below.");
        for sheet in commitment_sheets(commitment) {
            page.table(&table(&sheet));
        }
    }
    page.heading("Where the money went");
    for sheet in spend_sheets(review) {
        page.table(&table(&sheet));
    }
    page.note(
        "Unused: reserved GPU-hours that no replica held. Idle: reserved GPU-hours in which the GPU did no work, held or \
         not, as the GPU itself reports. A dash is a figure that was not measured.",
    );
    page.finish()
}

fn tiles(review: &Review) -> Vec<Tile> {
    let (total, outcome) = (&review.spend.total, review.recommended.outcome);
    let yearly = number(outcome.saving_against_today * 365.0 / review.days_observed);
    let mut tiles = vec![
        Tile::new("Spend", &number(total.cost), &format!("for {} GPU-hours", number(total.gpu_hours))),
        Tile::new("Saving on offer", &number(outcome.saving_against_today), &format!("{yearly} a year at this usage")),
    ];
    tiles.extend(total.cost_per_thousand_requests.map(|cost| Tile::new("Per 1,000 requests", &number(cost), "")));
    if total.reserved_gpu_hours > 0.0 {
        let (label, hours) = match total.idle_reserved_gpu_hours {
            Some(idle) => ("Reserved GPU-hours idle", idle),
            None => ("Reserved GPU-hours unused", total.unused_reserved_gpu_hours),
        };
        let detail = format!("{} of those paid for", share(hours / total.reserved_gpu_hours));
        tiles.push(Tile::new(label, &number(hours), &detail));
    }
    tiles
}

fn load_chart(it: &Commitment) -> Chart {
    let chart =
        by_percentile(it, "Usage, from the quietest hour to the busiest", "percentile of time", |point| point.nodes);
    chart.unit(&units(it, None)).level(f64::from(it.existing_nodes + it.add_nodes), "reserve")
}

fn cost_chart(it: &Commitment) -> Chart {
    by_percentile(it, "Cost, by how much is reserved", "percentile reserved", |point| point.cost_per_hour)
        .unit("an hour")
}

fn by_percentile(it: &Commitment, title: &str, axis: &str, value: fn(&CurvePoint) -> f64) -> Chart {
    let mut chart = Chart::xy(title, axis).x_range(0.0..100.0);
    for (index, curve) in it.curves.iter().enumerate() {
        let name = if curve.days == "all" { "all days" } else { curve.days };
        chart = chart.line(name, Colour::nth(index), curve.points.iter().map(|it| (it.percentile.into(), value(it))));
    }
    MARKED_PERCENTILES.into_iter().fold(chart, |chart, mark| chart.marker(mark as f64, &format!("P{mark}")))
}

fn percentile_table(it: &Commitment) -> Table {
    let mut table = Table::new(&["Days", "Median", "P80", "P95", "Peak", "An hour at P80", "An hour at P95"]);
    for curve in &it.curves {
        let levels = [50, 80, 95, 100].map(|percentile| number(curve.points[percentile].nodes));
        let costs = MARKED_PERCENTILES.map(|percentile| number(curve.points[percentile].cost_per_hour));
        table.row(&[&[curve.days.to_owned()][..], &levels, &costs].concat());
    }
    table
}

fn table(sheet: &Sheet) -> Table {
    let mut table = Table::new(&sheet.header);
    for row in &sheet.rows {
        table.row(row);
    }
    table
}

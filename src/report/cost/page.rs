//! One page for a reader in finance: the decision first, then the evidence.

use super::{
    Sheet, charts, sheets,
    wording::{advice, gpu_name, headline, money, period, share},
};
use crate::{
    evaluate::review::{Commitment, Monthly, Review},
    report::{Page, Table, Tile, Tone},
    units::number,
};

const GLOSSARY: [(&str, &str); 8] = [
    ("Node", "A rented machine with one or more GPUs. It is bought whole."),
    ("Reserved", "Committed to for a term. It is cheaper by the hour, and every hour is paid for, used or not."),
    ("On demand", "Rented by the hour when it is needed, at the full price."),
    ("Spot", "Rented by the hour at a discount. The cloud may take it back at any time."),
    ("Coverage", "The share of the use that runs on reserved nodes."),
    ("Utilisation", "The share of the reserved hours that is used."),
    ("Effective rate", "All that is paid, over the GPU-hours of the nodes in use."),
    ("Unused, idle", "Reserved GPU-hours that no service held; and those, held or not, in which the GPU did no work."),
];

pub fn page(review: &Review) -> String {
    let mut page = Page::new("GPU cost review", &format!("{} A node is one rented machine.", period(review)));
    for it in &review.commitments {
        page.decision(if it.add_nodes > 0 { Tone::Good } else { Tone::Plain }, &headline(it), &advice(review, it));
    }
    page.tiles(tiles(review));
    if !review.warnings.is_empty() {
        page.banner(Tone::Warning, "Before you sign", &review.warnings);
    }
    add(&mut page, [sheets::bridge(review)]);
    for it in &review.commitments {
        evidence(&mut page, review, it);
    }
    page.heading(&format!("Where the money went, in {} days", number(review.days_observed)));
    add(&mut page, [sheets::charges(review)].into_iter().chain(sheets::spend(review)));
    for it in &review.commitments {
        outages(&mut page, review, it);
    }
    if !review.by_attainment.is_empty() {
        page.heading("How many requests to promise in time");
        page.paragraph(
            "A stricter promise needs more GPUs standing by. Each promise was simulated on the demand given.",
        );
        page.chart(&charts::trade_off("Total cost, by the promise", "% of requests in time", &review.by_attainment));
        add(&mut page, [sheets::by_attainment(review)]);
    }
    page.heading("Words").facts(&GLOSSARY);
    page.note("Energy, storage, traffic, taxes and interest are left out. A dash is a figure that was not measured.");
    page.finish()
}

fn tiles(review: &Review) -> [Tile; 4] {
    let Monthly { baseline, saving, new_cost } = review.decision.monthly;
    let named = |name: &str| review.currency.as_ref().map_or(name.to_owned(), |currency| format!("{name}, {currency}"));
    let spent = money(review.decision.from_spend.spent_per_month);
    [
        Tile::new(&named("Owed in all"), &money(review.decision.owed), "for what is newly reserved"),
        Tile::new(&named("Baseline a month"), &money(baseline), &format!("against {spent} really spent")),
        Tile::new(&named("Saving a month"), &money(saving), &format!("{} of the baseline", share(saving / baseline))),
        Tile::new(&named("New cost a month"), &money(new_cost), "the baseline less the saving"),
    ]
}

fn evidence(page: &mut Page, review: &Review, it: &Commitment) {
    page.heading(&format!("The case for {}", gpu_name(&it.gpu_model, &it.region)));
    page.paragraph("Reserving pays for the use that is there most of the time. The peaks are cheaper to rent.");
    page.chart(&charts::use_over_time(it, review.from));
    add(page, [sheets::efficiency(it), sheets::cases(it), sheets::terms(it)]);
    page.charts([&charts::load_duration(it), &charts::cost_by_percentile(it)]);
}

fn outages(page: &mut Page, review: &Review, it: &Commitment) {
    page.heading(&format!("The price of an outage, for {}", gpu_name(&it.gpu_model, &it.region)));
    page.paragraph(
        "When a data centre (a zone) or a whole region fails, everyone wants to rent at once. This is what it takes to \
         carry today's peak on reserved nodes alone, beyond those that are held or advised above.",
    );
    add(page, [sheets::survival(it)]);
    if let Some((cost, shortage)) =
        review.late_cost.zip(review.shortage_percent).filter(|_| !it.outage.by_reserve.is_empty())
    {
        page.paragraph(&format!(
            "Suppose that nothing can be rented for {}% of the time, and that each request which is then late costs {}.",
            number(shortage),
            number(cost)
        ));
        page.chart(&charts::trade_off("Total cost, by the share reserved", "coverage in %", &it.outage.by_reserve));
        add(page, [sheets::by_reserve(it)]);
    }
}

fn add(page: &mut Page, sheets: impl IntoIterator<Item = Sheet>) {
    for sheet in sheets.into_iter().filter(|sheet| !sheet.rows.is_empty()) {
        let mut table = Table::new(&sheet.header);
        for (index, row) in sheet.rows.iter().enumerate() {
            if sheet.marked_rows.contains(&index) {
                table.highlighted_row(row)
            } else {
                table.row(row)
            };
        }
        page.table(&table);
    }
}

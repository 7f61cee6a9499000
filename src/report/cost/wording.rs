//! A review in sentences, for a reader in finance.

use jiff::Timestamp;
use thousands::Separable;

use crate::{
    evaluate::review::{Basis, Commitment, Decision, Monthly, Review},
    units::number,
};

pub fn period(review: &Review) -> String {
    let currency = review.currency.as_deref().unwrap_or("the currency of the prices");
    let (days, from, to) = (number(review.days_observed), date(review.from), date(review.to));
    format!("From {days} days of use, {from} to {to}. Amounts are in {currency}.")
}

/// All that is signed, in one sentence.
pub fn summary(review: &Review) -> String {
    let Monthly { baseline, saving, new_cost } = review.decision.monthly;
    let [owed, baseline, saving, new_cost] =
        [review.decision.owed, baseline, saving, new_cost].map(|it| priced(review, it));
    format!(
        "In all, {owed} is owed. A month: baseline {baseline}, less a saving of {saving}, is a new cost of {new_cost}."
    )
}

pub fn headline(it: &Commitment) -> String {
    let place = if it.region.is_empty() { String::new() } else { format!(" in {}", it.region) };
    match (it.add_nodes, it.existing_nodes) {
        (0, 0) => format!("Reserve no {}", gpu_name(&it.gpu_model, &it.region)),
        (0, _) => format!("Reserve no more {}", gpu_name(&it.gpu_model, &it.region)),
        (count, _) => format!("Reserve {}{place} for {}", units(it, Some(count)), term(it.decision.term_months)),
    }
}

/// What is signed and why, each under a name.
pub fn advice(review: &Review, it: &Commitment) -> Vec<(&'static str, String)> {
    let decision = &it.decision;
    let mut facts = if it.add_nodes > 0 { purchase(review, it) } else { vec![("Why", why_nothing(it))] };
    facts.push(("Expected use", expected_use(decision)));
    facts.extend(passed_over(decision).map(|why| ("Longer terms", why)));
    facts.extend(existing(it).map(|held| ("Committed already", held)));
    facts.push(("Look again", next_steps(review, it)));
    facts.push(("Prices", prices(it)));
    facts
}

fn purchase(review: &Review, it: &Commitment) -> Vec<(&'static str, String)> {
    let decision = &it.decision;
    let assumed = if decision.is_term_assumed { " The price names no term, so this one is assumed." } else { "" };
    let offer = it.term.as_ref().map(|name| format!(", as \"{name}\"")).unwrap_or_default();
    let later = priced(review, ((decision.owed - decision.owed_up_front) / decision.term_months).round());
    let due = match decision.owed_up_front {
        first if first <= 0.0 => format!("as {later} a month"),
        first if first >= decision.owed => "all of it up front".to_owned(),
        first => format!("as {} up front and {later} a month", priced(review, first)),
    };
    let payback = decision.payback_months.map_or("Not within the term.".to_owned(), |months| {
        format!("After {months:.1} months, the rent that is no longer paid has covered the whole sum.")
    });
    let risk = decision.break_even_fall.map_or("At no level of use.".to_owned(), |fall| {
        format!("If use is {} lower than expected, all through the term.", share(fall))
    });
    vec![
        ("Term", format!("{} to {}{offer}.{assumed}", date(decision.starts), date(decision.ends))),
        ("Owed", format!("{} whether it is used or not, {due}.", priced(review, decision.owed))),
        (
            "Saving",
            format!("{} a month, on average over the term.", priced(review, -decision.from_spend.new_commitment)),
        ),
        ("Payback", payback),
        ("Starts to lose", risk),
    ]
}

fn why_nothing(it: &Commitment) -> String {
    let (busy, break_even) = (share(it.expected_utilization), share(it.break_even_utilization));
    if it.break_even_utilization > 1.0 {
        "A reservation costs more than the rent that it would replace, even if it is always used.".to_owned()
    } else if it.expected_utilization > it.break_even_utilization {
        "More would have paid on the days observed, but would not on the use that is expected.".to_owned()
    } else {
        format!("One more would be used {busy} of the time, and pays only from {break_even}.")
    }
}

fn expected_use(decision: &Decision) -> String {
    let it = &decision.projection;
    let (now, then) = (number(it.gpus_now), number(it.gpus_at_term_end));
    let since = it.changed_at.map(|time| format!(" since {}", date(time))).unwrap_or_default();
    let (low, high) = (it.change_per_month_low.unwrap_or(0.0), it.change_per_month_high.unwrap_or(0.0));
    let (slower, faster) = (number(low.abs().min(high.abs())), number(low.abs().max(high.abs())));
    let by = if slower == faster { slower } else { format!("{slower} to {faster}") };
    let course = format!("from {now} GPUs now to {then} by {}", date(decision.ends));
    match it.basis {
        Basis::ShortHistory => format!("{now} GPUs on average, as so far. That is too short a time to show a trend."),
        Basis::Steady => format!("{now} GPUs on average, as so far. No trend stands out from the noise."),
        Basis::NewLevel => format!("{now} GPUs on average, the level{since}. The days before are left aside."),
        Basis::Growing => format!("Growing by {by} GPUs a month{since}: {course}. Growth is bought as it comes."),
        Basis::Falling => {
            format!("Falling by {by} GPUs a month{since}: {course}. Only what pays at the faster pace is advised.")
        }
        Basis::Stated => {
            format!("As stated, {:+}% a year: {course}.", (it.stated_growth.unwrap_or(0.0) * 1e4).round() / 100.0)
        }
    }
}

fn passed_over(decision: &Decision) -> Option<String> {
    let longer = decision.terms.iter().filter(|it| it.term_months > decision.term_months && !it.has_enough_history);
    let months = longer.filter(|it| it.add_nodes > 0).map(|it| it.term_months).reduce(f64::min)?;
    Some(format!("A term of {} is advised only on {} of history.", term(months), term(months / 4.0)))
}

fn existing(it: &Commitment) -> Option<String> {
    let each = it.decision.existing.iter().map(|held| match held.ends {
        Some(end) => format!("{} until {}", units(it, Some(held.nodes)), date(end)),
        None => format!("{}, taken to last the whole term", units(it, Some(held.nodes))),
    });
    each.reduce(|all, next| format!("{all}; {next}")).map(|all| all + ".")
}

fn next_steps(review: &Review, it: &Commitment) -> String {
    let steps = it.decision.later_steps.iter().map(|step| {
        let saving = priced(review, step.saving_per_month);
        format!("{} more on {} (saving {saving} a month)", step.add_nodes, date(step.at))
    });
    let plan = steps.reduce(|all, next| format!("{all}, {next}"));
    let plan = plan.map(|plan| format!(" If use is as expected, add {plan}. None of that is counted here."));
    format!("On {}.{}", date(it.decision.look_again), plan.unwrap_or_default())
}

fn prices(it: &Commitment) -> String {
    let price = &it.price_per_gpu_hour;
    let overhead = price.spot_overhead.map(|overhead| {
        format!(", plus {} for start-ups and {} for a spare,", number(overhead.startups), number(overhead.spare))
    });
    let spot = price.spot.map(|spot| {
        let (overhead, most) = (overhead.unwrap_or_default(), number(it.max_spot_percent));
        format!(", and spot {}{overhead} for up to {most}% of the use", rate(spot))
    });
    let listing = it.listing.as_ref().map(|listing| format!(" of {listing}")).unwrap_or_default();
    let (reserved, on_demand, paid) = (rate(price.reserved), rate(price.on_demand), rate(price.existing));
    let paid = if it.existing_nodes > 0 && paid != reserved { format!(" (existing {paid})") } else { String::new() };
    format!("For a GPU-hour{listing}: reserved {reserved}{paid}, on demand {on_demand}{}.", spot.unwrap_or_default())
}

pub(super) fn gpu_name(gpu_model: &str, region: &str) -> String {
    let model = if gpu_model.is_empty() { "GPUs" } else { gpu_model };
    if region.is_empty() { model.to_owned() } else { format!("{model} in {region}") }
}

/// As in `3 nodes of 8 H100 GPUs` or `1 GPU`.
pub(super) fn units(it: &Commitment, count: Option<u32>) -> String {
    let plural = if count == Some(1) { "" } else { "s" };
    let units = match it.gpus_per_node {
        1 => format!("{} GPU{plural}", it.gpu_model),
        size if it.gpu_model.is_empty() => format!("node{plural} of {size} GPUs"),
        size => format!("node{plural} of {size} {} GPUs", it.gpu_model),
    };
    format!("{} {}", count.map(|count| count.to_string()).unwrap_or_default(), units.trim()).trim().to_owned()
}

pub(super) fn term(months: f64) -> String {
    let (count, unit) = if months.round() % 12.0 == 0.0 { (months / 12.0, "year") } else { (months, "month") };
    format!("{} {unit}{}", number(count), if number(count) == "1" { "" } else { "s" })
}

pub(super) fn money(amount: f64) -> String {
    // Adding zero turns a negative one positive.
    format!("{:.0}", amount.round() + 0.0).separate_with_commas()
}

/// To the cent at least.
pub(super) fn rate(price: f64) -> String {
    if price >= 0.1 { format!("{price:.2}") } else { number(price) }
}

pub(super) fn priced(review: &Review, amount: f64) -> String {
    format!("{} {}", money(amount), review.currency.as_deref().unwrap_or_default()).trim_end().to_owned()
}

pub(super) fn date(time: Timestamp) -> String {
    time.strftime("%Y-%m-%d").to_string()
}

pub(super) fn share(value: f64) -> String {
    if value.is_finite() { format!("{:.0}%", value * 100.0) } else { "n/a".to_owned() }
}

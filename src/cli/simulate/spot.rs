//! `simulate --spot`: the same plan, bought in four ways, through recorded interruptions.

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::Context;
use jiff::SignedDuration;
use serde::Serialize;

use crate::{
    cli::{
        cost::stated_price,
        output::{self, Format},
    },
    evaluate::review::StatedPrice,
    files::{cost::read_availability, table::TableOptions},
    report::{number, percent},
    simulate::{
        Study, Workload,
        spot::{Market, Placement, SpotComparison, SpotOutcome, SpotStudy, Strategy},
    },
    spec::CapacityType,
    units::{format_duration, parse_duration},
};

#[derive(clap::Args)]
#[command(next_help_heading = "Spot")]
pub struct SpotArgs {
    /// Compare ways to buy the plan, through this recording: a time, then the replicas on offer in each zone
    #[arg(long = "spot", id = "spot", value_name = "FILE", conflicts_with_all = ["drill", "html", "model"])]
    pub recording: Option<PathBuf>,
    /// Per replica-hour, for on-demand and spot. ZONE is the start of a column's name
    #[arg(long, value_name = "[ZONE:]TYPE=PRICE", value_parser = stated_price, requires = "spot")]
    price: Vec<StatedPrice>,
    /// Replicas that are already paid for
    #[arg(long, value_name = "REPLICAS", default_value_t = 0, requires = "spot")]
    reserved: u32,
    /// From the warning to the loss of a spot node
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = parse_duration, requires = "spot")]
    notice: SignedDuration,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    strategy: &'static str,
    /// Why this setting of SpotHedge is shown.
    #[serde(skip_serializing_if = "Option::is_none")]
    tuned_to: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    setting: Option<String>,
    spend: f64,
    late_share: f64,
    spot_hours: f64,
    on_demand_hours: f64,
    interruptions: u32,
}

impl SpotArgs {
    pub fn run(
        &self,
        recording: &Path,
        study: &Study,
        workload: &Workload,
        format: Format,
    ) -> anyhow::Result<ExitCode> {
        let market = read_availability(recording, &TableOptions::default())?;
        anyhow::ensure!(self.notice <= SignedDuration::from_hours(1), "--notice must be at most 1h");
        self.check_zones(&market)?;
        if market.length().as_mins() < workload.minutes.len() as i64 {
            eprintln!("note: the recording covers {}, and is repeated", format_duration(market.length()));
        }
        let spot_prices = market.zones.iter().map(|zone| self.price_in(zone, CapacityType::Spot));
        let comparison = SpotStudy {
            settings: &study.settings,
            fleet: &study.fleet,
            market: &market,
            reserved: self.reserved,
            on_demand_price: self.price_in("", CapacityType::OnDemand)?,
            spot_prices: spot_prices.collect::<Result<_, _>>()?,
            notice: self.notice,
        }
        .compare(workload);

        let rows = rows(&comparison, 1.0 - study.settings.objective.attainment);
        if format == Format::Json {
            let trials: Vec<_> = comparison.spot_hedge.iter().map(|it| row(it, None)).collect();
            output::print_json(&serde_json::json!({"strategies": rows, "spotHedgeTrials": trials}))?;
        } else {
            output::print(&text(&rows))?;
        }
        Ok(ExitCode::SUCCESS)
    }

    fn check_zones(&self, market: &Market) -> anyhow::Result<()> {
        for name in self.price.iter().filter_map(|price| price.scope.as_ref()) {
            let known = market.zones.iter().any(|zone| zone.starts_with(name));
            anyhow::ensure!(
                known,
                "--price names the zone {name:?}, and the recording has: {}",
                market.zones.join(", ")
            );
        }
        Ok(())
    }

    fn price_in(&self, zone: &str, capacity_type: CapacityType) -> anyhow::Result<f64> {
        let applies = |it: &&StatedPrice| {
            it.capacity_type == capacity_type && it.scope.as_ref().is_none_or(|name| zone.starts_with(name))
        };
        let closest = self.price.iter().filter(applies).max_by_key(|it| it.scope.as_ref().map(String::len));
        let (label, place) =
            (capacity_type.label(), if zone.is_empty() { String::new() } else { format!(" in {zone}") });
        Ok(closest.with_context(|| format!("no {label} price{place}; give --price {label}=PRICE"))?.price)
    }
}

fn rows(comparison: &SpotComparison, allowed_late: f64) -> Vec<Row> {
    let fewest_late = comparison.spot_hedge.iter().map(|it| it.late_share).fold(1.0, f64::min);
    let tuned = |goal, late_share| match comparison.spot_hedge_within(late_share) {
        Some(outcome) => Some(row(outcome, Some(goal))),
        None => Some(row(comparison.spot_hedge_within(fewest_late)?, Some("its fewest late"))),
    };
    let mut hedges: Vec<_> =
        [("the objective", allowed_late), ("Foresail's late share", comparison.foresail.late_share)]
            .into_iter()
            .filter_map(|(goal, late_share)| tuned(goal, late_share))
            .collect();
    hedges.dedup_by_key(|row| row.tuned_to);
    let fixed = [&comparison.foresail, &comparison.all_on_demand, &comparison.half_spot];
    fixed.into_iter().map(|outcome| row(outcome, None)).chain(hedges).collect()
}

fn row(outcome: &SpotOutcome, tuned_to: Option<&'static str>) -> Row {
    let (strategy, setting) = match outcome.strategy {
        Strategy::Foresail => ("Foresail", None),
        Strategy::AllOnDemand => ("all on-demand", None),
        Strategy::HalfSpot => ("50/50", None),
        Strategy::SpotHedge { spare, placement } => {
            let zones = if placement == Placement::Even { "even zones" } else { "cheapest zone" };
            ("SpotHedge", Some(format!("{spare} spare, {zones}")))
        }
    };
    let SpotOutcome { spend, late_share, spot_hours, on_demand_hours, interruptions, .. } = *outcome;
    Row { strategy, tuned_to, setting, spend, late_share, spot_hours, on_demand_hours, interruptions }
}

fn text(rows: &[Row]) -> String {
    let line = |row: &Row| {
        let tuning =
            row.tuned_to.zip(row.setting.as_ref()).map(|(goal, setting)| format!(", tuned to {goal}: {setting}"));
        vec![
            format!("{}{}", row.strategy, tuning.unwrap_or_default()),
            number(row.spend),
            percent(row.late_share),
            number(row.spot_hours),
            number(row.on_demand_hours),
            row.interruptions.to_string(),
        ]
    };
    let header = ["Strategy", "Spend", "Late", "Spot hours", "On-demand hours", "Interrupted"];
    let table = output::table(&header, &rows.iter().map(line).collect::<Vec<_>>());
    format!("{table}\n\nSimulated. Spend is outside the reserved pool, and SpotHedge is tuned with hindsight.")
}

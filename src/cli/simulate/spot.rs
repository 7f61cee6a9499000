//! `simulate --spot`: four ways to buy capacity, through recorded interruptions.

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use jiff::SignedDuration;
use serde::Serialize;

use crate::{
    cli::output::{self, Format},
    evaluate::{
        Study,
        review::StatedPrice,
        spot::{SpotOutcome, SpotPrices, SpotStudy, TunedTo},
    },
    files::{cost::read_availability, table::TableOptions},
    simulate::{Placement, Scenario, SpotStrategy},
    units::{format_duration, number, parse_duration, percent},
};

#[derive(clap::Args)]
#[command(next_help_heading = "Spot")]
pub struct SpotArgs {
    /// Compare ways to buy capacity, through this recording: a time, then the replicas on offer in each zone
    #[arg(long = "spot", id = "spot", value_name = "FILE", conflicts_with_all = ["drill", "html", "model"])]
    pub recording: Option<PathBuf>,
    /// Per replica-hour, for on-demand and spot. ZONE is the start of a column's name
    #[arg(long, value_name = "[ZONE:]TYPE=PRICE", requires = "spot")]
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
    interruptions: u64,
}

impl SpotArgs {
    pub fn run(
        &self,
        recording: &Path,
        study: &Study,
        scenario: &Scenario,
        format: Format,
    ) -> anyhow::Result<ExitCode> {
        let market = read_availability(recording, &TableOptions::default())?;
        anyhow::ensure!(self.notice <= SignedDuration::from_hours(1), "--notice must be at most 1h");
        let prices = SpotPrices::new(&self.price, &market)?;
        if market.length().as_mins() < scenario.minutes.len() as i64 {
            eprintln!("note: the recording covers {}, and is repeated", format_duration(market.length()));
        }
        let spot_study = SpotStudy { study, market: &market, reserved: self.reserved, prices, notice: self.notice };
        let comparison = spot_study.compare(scenario);

        let untuned = [&comparison.foresail, &comparison.all_on_demand, &comparison.half_spot];
        let mut rows = Vec::from(untuned.map(|outcome| row(outcome, None)));
        for (goal, outcome) in comparison.tuned_spot_hedges(study.settings.objective.allowed_share()) {
            rows.push(row(&outcome, Some(goal)));
        }
        if format == Format::Json {
            let trials: Vec<_> = comparison.spot_hedge.iter().map(|outcome| row(outcome, None)).collect();
            output::print_json(&serde_json::json!({"strategies": rows, "spotHedgeTrials": trials}))?;
        } else {
            output::print(&text(&rows))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn row(outcome: &SpotOutcome, goal: Option<TunedTo>) -> Row {
    let (strategy, setting) = match outcome.peer {
        None => ("Foresail", None),
        Some(SpotStrategy::AllOnDemand) => ("all on-demand", None),
        Some(SpotStrategy::HalfSpot) => ("50/50", None),
        Some(SpotStrategy::SpotHedge { spare, placement }) => {
            let zones = if placement == Placement::Even { "even zones" } else { "cheapest zone" };
            ("SpotHedge", Some(format!("{spare} spare, {zones}")))
        }
    };
    let tuned_to = goal.map(|goal| match goal {
        TunedTo::Objective => "the objective",
        TunedTo::ForesailsLateShare => "Foresail's late share",
        TunedTo::FewestLate => "its fewest late",
    });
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

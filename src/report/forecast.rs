//! A forecast, and what it is made of.

use super::{Chart, Colour, Page, Table, at};
use crate::{
    forecast::{Explanation, Forecast, Parts, Weights},
    units::{Series, minute, number},
};

/// The level, the two patterns and the trend are always shown. The rest only where they do something.
const ALWAYS_SHOWN: [bool; 7] = [true, true, true, false, true, false, false];
const MOST_ROWS: usize = 16;
const MEANING: &str = "The level is the mean of recent history. The daily pattern is what this time of day usually adds, and the \
    weekly pattern what this day of the week adds to that. The short-term trend is how far demand is expected to run \
    from those patterns.";

/// The names of the parts that are worth a column, and their places among all the parts.
pub fn shown_parts(explanation: &Explanation) -> Vec<(usize, &'static str)> {
    let matters = |index: usize| explanation.parts.iter().any(|parts| parts.to_array()[index] != 0.0);
    Parts::NAMES.into_iter().enumerate().filter(|(index, _)| ALWAYS_SHOWN[*index] || matters(*index)).collect()
}

/// One step's shown parts and then their sum, rounded so that they add up as they are printed.
pub fn cells(parts: Parts, shown: &[(usize, &str)]) -> Vec<String> {
    let values: Vec<f64> = shown.iter().map(|(index, _)| parts.to_array()[*index]).collect();
    let largest = values.iter().fold(1e-6, |largest: f64, value| largest.max(value.abs()));
    let decimals = (2.0 - largest.log10().floor()).max(0.0) as usize;
    let unit = 10_f64.powi(decimals as i32);
    let (mut sum, mut printed) = (0.0, 0.0);
    let mut rounded = Vec::new();
    for value in values {
        sum += value;
        rounded.push((sum * unit).round() / unit - printed);
        printed = (sum * unit).round() / unit;
    }
    rounded.into_iter().chain([printed]).map(|value| format!("{:.decimals$}", value + 0.0)).collect()
}

pub fn weights(Weights { regression, network, present_level }: Weights) -> String {
    if present_level > 0.0 {
        return "The present level stands in for the models, since demand has shifted or they have done badly."
            .to_owned();
    }
    let network = (100.0 * network / (network + regression)).round();
    format!("The regression has a weight of {}%, and the network of {network}%.", 100.0 - network)
}

pub fn add_explanation(page: &mut Page, forecast: &Forecast, explanation: &Explanation, unit: &str) {
    let shown = shown_parts(explanation);
    let chart = Chart::over_time("The parts of the median", forecast.start..forecast.end()).unit(unit);
    let values = || explanation.parts.iter().flat_map(|parts| parts.to_array());
    let (low, high) = values().fold((0.0, 1e-9), |(low, high): (f64, f64), value| (low.min(value), high.max(value)));
    let chart = shown.iter().fold(chart.y_range(1.05 * low..1.05 * high), |chart, (index, name)| {
        let point = |(lead, parts): (usize, &Parts)| (at(forecast.time_at(lead)), parts.to_array()[*index]);
        let last = explanation.parts.last().map(|parts| (explanation.parts.len(), parts));
        chart.steps(name, Colour::nth(*index), explanation.parts.iter().enumerate().chain(last).map(point))
    });
    let header: Vec<&str> = ["Time"].into_iter().chain(shown.iter().map(|(_, name)| *name)).chain(["median"]).collect();
    let mut table = Table::new(&header);
    // An odd stride does not show the same hour of every day.
    for (lead, parts) in explanation.parts.iter().enumerate().step_by((explanation.parts.len() / MOST_ROWS) | 1) {
        table.row(&[vec![minute(forecast.time_at(lead))], cells(*parts, &shown)].concat());
    }
    page.heading("What the forecast is made of").paragraph(MEANING);
    if let Some(shares) = explanation.weights {
        page.paragraph(&weights(shares));
    }
    page.chart(&chart).table(&table);
}

/// All is in `unit` already. `history` is drawn for a few times as long as the forecast.
pub fn add_chart(page: &mut Page, history: &Series, forecast: &Forecast, unit: &str) {
    let from = history.start().max(forecast.start - 4 * forecast.end().duration_since(forecast.start));
    let shown = history.index_of(from).unwrap_or(0)..history.len();
    let actual = shown.map(|step| (at(history.time_at(step)), history.rate(step).unwrap_or(f64::NAN)));
    let steps = || forecast.steps.iter().enumerate().map(|(lead, step)| (at(forecast.time_at(lead)), step));
    let peak = forecast.steps.iter().fold([0.0_f64; 2], |peak, step| [peak[0].max(step.p50), peak[1].max(step.p90)]);
    page.paragraph(&format!(
        "Demand should stay under the median half of the time, and under P90 nine times in ten. At their highest, they \
         are {} and {} {unit}.",
        number(peak[0]),
        number(peak[1])
    ));
    page.chart(
        &(Chart::over_time("Demand", from..forecast.end()).unit(unit))
            .band("median to P90", Colour::Blue, steps().map(|(x, step)| (x, step.p50, step.p90)))
            .line("actual", Colour::Ink, actual)
            .line("median", Colour::Blue, steps().map(|(x, step)| (x, step.p50))),
    );
}

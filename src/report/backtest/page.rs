//! The backtest as a page: the ranking, forecast against actual, and calibration.

use std::ops::Range;

use jiff::{SignedDuration, Timestamp};

use super::{BacktestReport, HEADER, Sheet};
use crate::{
    evaluate::backtest::Entry,
    forecast::{Forecast, LEVELS, Quantiles, backtest},
    report::{Chart, Colour, Page, Table, Tile, Tone, at},
    units::{Sample, format_duration, number},
};

/// Steps on each side of the worst miss in the close-up.
const CLOSE_UP: i32 = 120;

impl BacktestReport<'_> {
    /// `source` names the demand, and `unit` its unit in words.
    pub fn page(&self, source: &str, unit: &str) -> String {
        let best = self.comparison.best();
        let mut page = Page::new(&format!("Backtest of {source}"), &self.scope());
        if let [verdict, reasons @ ..] = &self.verdict()[..] {
            page.banner(Tone::Plain, verdict, reasons);
        }
        page.tiles([
            Tile::new("Lowest loss", &best.name, &format!("of {} compared", self.comparison.entries().len())),
            Tile::new("Its loss", &format!("{:.4}", best.accuracy.loss), "pinball loss over mean demand"),
            Tile::new("Its P50 error", &number(self.shown(best.accuracy.median_error)), unit),
            Tile::new("Under its P90", &format!("{:.1}%", best.accuracy.coverage[1] * 100.0), "90% is calibrated"),
        ]);

        let mut table = Table::new(&HEADER);
        for (rank, row) in self.rows().iter().enumerate() {
            if rank == 0 {
                table.highlighted_row(row)
            } else {
                table.row(row)
            };
        }
        page.heading("Ranking").table(&table).note(&Self::legend(unit).join(" "));
        page.table(&table_of(self.worth_sheet()));

        let ahead = format_duration(self.comparison.series.step() * self.comparison.leads() as i32);
        let title = format!("{}, forecasting {ahead} ahead", best.name);
        page.heading("Forecast and actual")
            .chart(&self.against_actual(best, &title, self.comparison.window()).unit(unit));
        if let Some(window) = self.around_worst_miss() {
            let close_up =
                |entry: &Entry| self.against_actual(entry, &entry.name, window.clone()).unit(unit).height(150);
            page.paragraph(&format!(
                "Every model, {ahead} ahead, where demand went furthest past {}'s P95:",
                best.name
            ));
            page.charts(&self.comparison.entries().iter().map(close_up).collect::<Vec<_>>());
        }

        page.heading("Calibration").chart(&self.calibration());
        page.note(
            "Below the line, a quantile is too low and demand passes it more often than it should. \
             Where demand is often exactly zero, ties lift every model above the line.",
        );
        if self.comparison.leads() > 1 {
            page.heading("By distance ahead").charts(&self.by_lead());
        }
        page.heading("Where it errs").paragraph(&self.about_errors());
        for sheet in self.error_sheets() {
            page.table(&table_of(sheet));
        }
        page.finish()
    }

    /// The last step of each forecast: the hardest, and the one that a slow start-up depends on.
    fn furthest(entry: &Entry) -> impl Iterator<Item = (Timestamp, Quantiles)> + Clone {
        entry.forecasts.iter().filter_map(|forecast| {
            let last = forecast.steps.len().checked_sub(1)?;
            Some((forecast.time_at(last), forecast.steps[last]))
        })
    }

    fn against_actual(&self, entry: &Entry, title: &str, window: Range<Timestamp>) -> Chart {
        let series = self.comparison.series;
        let forecast = Self::furthest(entry).filter(|(time, _)| window.contains(time));
        let band = forecast.clone().map(|(time, step)| (at(time), self.shown(step.p50), self.shown(step.p95)));
        let median = forecast.map(|(time, step)| (at(time), self.shown(step.p50)));
        let steps = series.index_of(window.start).unwrap_or(0)..series.index_of(window.end).unwrap_or(0);
        let x = |step: usize| at(series.time_at(step));
        let actual = steps.clone().map(|step| (x(step), series.rate(step).map_or(f64::NAN, |rate| self.shown(rate))));
        let saturated = steps.filter(|&step| matches!(series.sample(step), Sample::AtLeast(_)));
        Chart::over_time(title, window.clone())
            .shade("Saturated, not scored", Colour::Red, saturated.map(|step| x(step)..x(step + 1)))
            .band("P50 to P95", Colour::Blue, band)
            .line("Actual", Colour::Ink, actual)
            .line("P50", Colour::Blue, median)
    }

    fn around_worst_miss(&self) -> Option<Range<Timestamp>> {
        let misses = Self::furthest(self.comparison.best()).filter_map(|(time, quantiles)| {
            Some((time, self.comparison.series.rate(self.comparison.series.index_of(time)?)? - quantiles.p95))
        });
        let (worst, _) = misses.filter(|(_, miss)| *miss > 0.0).max_by(|a, b| a.1.total_cmp(&b.1))?;
        let (tested, margin) = (self.comparison.window(), self.comparison.series.step() * CLOSE_UP);
        Some((worst - margin).max(tested.start)..(worst + margin).min(self.comparison.series.end()))
    }

    fn calibration(&self) -> Chart {
        let points = |entry: &Entry| {
            [0, 1, 2].map(|level| (LEVELS[level] * 100.0, (entry.accuracy.coverage[level] - LEVELS[level]) * 100.0))
        };
        let widest = self.comparison.entries().iter().flat_map(points).map(|(_, off)| off.abs()).fold(0.0, f64::max);
        let reach = (widest / 5.0).floor() * 5.0 + 5.0;
        let chart = Chart::xy("Share of steps under a quantile, less its level", "quantile")
            .unit("percentage points")
            .x_range(45.0..100.0)
            .y_range(-reach..reach)
            .level(0.0, "calibrated");
        self.comparison.entries().iter().enumerate().fold(chart, |chart, (rank, entry)| {
            chart.line(&entry.name, Colour::nth(rank), points(entry)).dots("", Colour::nth(rank), points(entry))
        })
    }

    fn by_lead(&self) -> [Chart; 2] {
        let mut loss = Chart::xy("Loss", "minutes ahead").height(200);
        let mut coverage = Chart::xy("Under P90", "minutes ahead").unit("%").height(200);
        let mut lowest = 80.0_f64;
        for (rank, entry) in self.comparison.entries().iter().enumerate() {
            let scores: Vec<_> = (0..self.comparison.leads()).filter_map(|lead| self.score_at(entry, lead)).collect();
            lowest = scores.iter().map(|(_, score)| score.coverage[1] * 100.0).fold(lowest, f64::min);
            let colour = Colour::nth(rank);
            loss = loss.line(&entry.name, colour, scores.iter().map(|(x, score)| (*x, score.loss)));
            coverage =
                coverage.line(&entry.name, colour, scores.iter().map(|(x, score)| (*x, score.coverage[1] * 100.0)));
        }
        [loss, coverage.y_range(lowest.floor()..100.0).level(90.0, "calibrated")]
    }

    /// Minutes to the end of this step of the forecasts, and the accuracy of that step alone.
    fn score_at(&self, entry: &Entry, lead: usize) -> Option<(f64, backtest::Accuracy)> {
        let only = |whole: &Forecast| {
            Some(Forecast { start: whole.time_at(lead), step: whole.step, steps: vec![*whole.steps.get(lead)?] })
        };
        let forecasts: Vec<Forecast> = entry.forecasts.iter().filter_map(only).collect();
        let minutes =
            (self.comparison.series.step() * (lead as i32 + 1)).div_duration_f64(SignedDuration::from_mins(1));
        Some((minutes, backtest::score(self.comparison.series, &forecasts)?))
    }
}

fn table_of((header, rows): Sheet) -> Table {
    let mut table = Table::new(&header);
    for row in &rows {
        table.row(row);
    }
    table
}

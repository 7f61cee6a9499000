//! Rebuilds `models/pretrained.safetensors` from synthetic traffic alone:
//!
//!     cargo run --release --example pretrain -- models/pretrained.safetensors

mod chance;
mod pretraining;
mod traffic;

use std::path::PathBuf;

use anyhow::Context;
use clap::Parser;
use foresail::internal::spec::ForecastSettings;
use jiff::SignedDuration;

use chance::Chance;
use pretraining::Pretraining;

const DAY: f64 = 1440.0;
const LESSONS_PER_SERIES: usize = 400;

#[derive(Parser)]
struct Arguments {
    /// Where to write the weights
    output: PathBuf,
    /// How many series to make up
    #[arg(long, default_value_t = 7000)]
    series: usize,
    /// How many batches to learn from
    #[arg(long, default_value_t = 80_000)]
    steps: usize,
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

fn main() -> anyhow::Result<()> {
    let arguments = Arguments::parse();
    let mut chance = Chance::new(arguments.seed);
    let mut pretraining = Pretraining::new(arguments.seed);
    for made in 1..=arguments.series {
        add_series(&mut pretraining, &mut chance);
        if made % 500 == 0 {
            eprintln!("{made} series");
        }
    }

    let mut losses = Vec::new();
    let weights = pretraining.run(arguments.steps, &mut |done, loss| {
        losses.push(loss);
        if losses.len() == arguments.steps.div_ceil(20) {
            eprintln!("{:3.0}% loss {:.4}", 100.0 * done, losses.iter().sum::<f32>() / losses.len() as f32);
            losses.clear();
        }
    });
    std::fs::write(&arguments.output, weights).with_context(|| format!("writing {}", arguments.output.display()))
}

fn add_series(pretraining: &mut Pretraining, chance: &mut Chance) {
    let step = chance.pick(&[1, 1, 1, 1, 1, 1, 1, 1, 2, 5, 5, 5, 5, 10, 10, 10, 10, 15, 30, 60]);
    // Young deployments, those in their first week, and settled ones. The last are given a little
    // over a week, as a scaler keeps, so that lessons can look a whole week back.
    let minutes = match chance.between(0.0, 1.0) {
        ..0.2 => chance.scale(45.0, DAY),
        ..0.45 => chance.between(DAY, 7.0 * DAY),
        ..0.95 => 8.9 * DAY,
        _ => chance.between(10.0 * DAY, 22.0 * DAY),
    };
    let steps = (minutes as usize / step).max(30);
    let horizon = if chance.happens(0.85) { 15 } else { chance.pick(&[5, 30, 60, 120]) };
    let settings = ForecastSettings { horizon: SignedDuration::from_mins(horizon), ..ForecastSettings::default() };
    let recent = (steps * 2 / 3).min((1.8 * DAY) as usize / step);
    pretraining.add(&traffic::invent(chance, steps, step), &settings, recent, LESSONS_PER_SERIES.min(2 * recent));
}

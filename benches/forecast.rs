//! The forecaster's speed and memory on one core, and every model's accuracy.
//!
//!     cargo bench --bench forecast -- speed [--python PYTHON]
//!     cargo bench --bench forecast -- accuracy FOLDER [--hours 6] [--models blend,last]

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::{Parser, Subcommand};
use foresail::internal::files::{DemandOptions, read_demand};
use foresail::internal::forecast::backtest::{Baseline, Forecaster, score, walk};
use foresail::internal::forecast::{Tracker, TrainJob};
use foresail::internal::spec::ForecastSettings;
use foresail::internal::units::{MINUTE, Series};
use jiff::{SignedDuration, Timestamp};
use rand::SeedableRng;
use rand_distr::{Distribution, Normal, Poisson};

const DAY: usize = 1440;

#[derive(Parser)]
struct Arguments {
    #[command(subcommand)]
    task: Option<Task>,
    /// Passed by `cargo bench`
    #[arg(long, global = true, hide = true)]
    bench: bool,
}

#[derive(Subcommand)]
enum Task {
    /// Time the default model on synthetic demand, and fail if it misses a target
    Speed {
        /// A Python with prophet and statsforecast, to time their fits on the same demand
        #[arg(long)]
        python: Option<PathBuf>,
    },
    /// Score models on every CSV file in a folder, from each step of its second week or last two days
    Accuracy {
        folder: PathBuf,
        /// How much history the models keep
        #[arg(long, default_value_t = 168)]
        hours: i64,
        #[arg(long, value_delimiter = ',', default_value = "blend,regression,network,lstm,last,yesterday")]
        models: Vec<String>,
    },
    /// Print the memory that one fit adds. It needs a process of its own
    #[command(hide = true)]
    FitMemory { days: usize },
}

fn main() -> Result<()> {
    match Arguments::parse().task.unwrap_or(Task::Speed { python: None }) {
        Task::Speed { python } => speed(python.as_deref()),
        Task::Accuracy { folder, hours, models } => accuracy(&folder, hours, &models),
        Task::FitMemory { days } => {
            let (_, job) = first_job(&demand(days), 15);
            let before = kilobytes("VmRSS")?;
            job.run();
            println!("{}", (kilobytes("VmHWM")? - before) / 1024.0);
            Ok(())
        }
    }
}

/// A daily wave with a wandering level, an hourly job and counting noise.
fn demand(days: usize) -> Series {
    let mut random = rand_pcg::Pcg64::seed_from_u64(1);
    let mut wander = 0.0;
    let rates = (0..days * DAY).map(|minute| {
        wander = 0.99 * wander + Normal::new(0.0, 0.02_f64).unwrap().sample(&mut random);
        let wave = (std::f64::consts::TAU * minute as f64 / DAY as f64).sin();
        let expected = 600.0 * (0.7 * wave + wander).exp() + if minute % 60 < 3 { 200.0 } else { 0.0 };
        Some(Poisson::new(expected).unwrap().sample(&mut random) / 60.0)
    });
    Series::new(Timestamp::UNIX_EPOCH, MINUTE, rates)
}

fn first_job(history: &Series, horizon_minutes: i32) -> (Tracker, TrainJob) {
    let span = history.end().duration_since(history.start());
    let mut tracker =
        Tracker::new(ForecastSettings { history: span, horizon: MINUTE * horizon_minutes, ..Default::default() });
    let job = tracker.update(history).expect("a first fit is due");
    (tracker, job)
}

/// This thread's CPU time where Linux reports it, so that a busy machine does not distort a result.
fn seconds<T>(work: impl FnOnce() -> T) -> (f64, T) {
    let cpu = || std::fs::read_to_string("/proc/thread-self/schedstat").ok()?.split(' ').next()?.parse::<f64>().ok();
    let (began, cpu_before) = (Instant::now(), cpu());
    let result = work();
    (cpu().zip(cpu_before).map_or(began.elapsed().as_secs_f64(), |(after, before)| (after - before) / 1e9), result)
}

fn kilobytes(field: &str) -> Result<f64> {
    let status = std::fs::read_to_string("/proc/self/status").context("memory is measured on Linux only")?;
    let value = status.lines().find(|line| line.starts_with(field)).and_then(|line| line.split_whitespace().nth(1));
    Ok(value.with_context(|| format!("no {field} in /proc/self/status"))?.parse()?)
}

/// The seconds for a fit with its calibration (the median of three), and for one forecast.
fn fit_and_forecast(days: usize, horizon_minutes: i32) -> (f64, f64) {
    const FORECASTS: u32 = 2000;
    let history = demand(days);
    let mut fits = [(); 3].map(|()| {
        let (tracker, job) = first_job(&history, horizon_minutes);
        (seconds(|| job.run()), tracker)
    });
    fits.sort_by(|a, b| a.0.0.total_cmp(&b.0.0));
    let [_, ((fit, trained), mut tracker), _] = fits;
    tracker.install(trained);
    let (forecasts, ()) = seconds(|| (0..FORECASTS).for_each(|_| drop(tracker.update(&history))));
    (fit, forecasts / f64::from(FORECASTS))
}

fn fit_megabytes(days: usize) -> Result<f64> {
    let output = Command::new(std::env::current_exe()?).args(["fit-memory", &days.to_string()]).output()?;
    String::from_utf8(output.stdout)?.trim().parse().context("measuring a fit's memory")
}

fn speed(python: Option<&Path>) -> Result<()> {
    let mut missed = Vec::new();
    let mut report = |name: &str, value: f64, limit: Option<f64>| {
        println!("{name:<44}{value:>10.3}{}", limit.map(|limit| format!("   at most {limit}")).unwrap_or_default());
        if limit.is_some_and(|limit| value > limit) {
            missed.push(name.to_owned());
        }
    };

    let (fit, forecast) = fit_and_forecast(7, 15);
    report("fit 7 days, ms", fit * 1e3, Some(300.0));
    let mut quick_fits = [(); 3].map(|()| {
        let (_, job) = first_job(&demand(7), 15);
        seconds(|| job.run_without_hindcast()).0
    });
    quick_fits.sort_by(f64::total_cmp);
    report("the same without the planner's hindcast, ms", quick_fits[1] * 1e3, None);
    report("forecast, us", forecast * 1e6, Some(200.0));
    let fortnight = demand(14);
    let (backtest, forecasts) =
        seconds(|| walk(&fortnight, fortnight.time_at(7 * DAY), &ForecastSettings::default(), &Forecaster::default()));
    forecasts?;
    report("backtest a week, s", backtest, Some(5.0));

    let (long_fit, long_forecast) = fit_and_forecast(70, 15);
    report("fit 70 days, times 7 days", long_fit / fit, Some(10.0));
    report("forecast from 70 days, times 7 days", long_forecast / forecast, Some(10.0));
    let memory = fit_megabytes(7)?;
    report("memory to fit 7 days, MiB", memory, None);
    report("memory to fit 70 days, times 7 days", fit_megabytes(70)? / memory, Some(10.0));
    let (far_fit, far_forecast) = fit_and_forecast(7, 120);
    report("fit with a 2-hour horizon, ms", far_fit * 1e3, None);
    report("forecast with a 2-hour horizon, us", far_forecast * 1e6, None);

    for (peer, peer_fit) in python.map(time_peers).transpose()?.unwrap_or_default() {
        report(&format!("{peer} fit 7 days, ms"), peer_fit * 1e3, None);
        report(&format!("our fit, times {peer}'s"), fit / peer_fit, Some(0.04));
        report("the same without the planner's hindcast", quick_fits[1] / peer_fit, None);
    }
    ensure!(missed.is_empty(), "missed: {}", missed.join("; "));
    Ok(())
}

fn time_peers(python: &Path) -> Result<std::collections::BTreeMap<String, f64>> {
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/forecast_peers.py");
    let mut command = Command::new(python);
    command.arg(script).env("OMP_NUM_THREADS", "1").stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut peers = command.spawn().with_context(|| format!("starting {}", python.display()))?;
    let counts: Vec<_> = demand(7).raw_rates().iter().map(|rate| (rate * 60.0).round()).collect();
    peers.stdin.take().context("opening a pipe")?.write_all(&serde_json::to_vec(&counts)?)?;
    let output = peers.wait_with_output()?;
    ensure!(output.status.success(), "the peers failed; are prophet and statsforecast installed?");
    Ok(serde_json::from_slice(&output.stdout)?)
}

/// Prints a Markdown table of losses, as percentages of mean demand.
fn accuracy(folder: &Path, hours: i64, models: &[String]) -> Result<()> {
    let forecaster = |name: &String| match Baseline::ALL.into_iter().find(|baseline| baseline.name() == name) {
        Some(baseline) => Ok(Forecaster::Baseline(baseline)),
        None => name.parse().map(Forecaster::BuiltIn).map_err(anyhow::Error::msg),
    };
    let forecasters = models.iter().map(forecaster).collect::<Result<Vec<_>>>()?;
    let settings = ForecastSettings { history: SignedDuration::from_hours(hours), ..Default::default() };
    let entries = std::fs::read_dir(folder).with_context(|| format!("reading {}", folder.display()))?;
    let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|it| it == "csv"));
    paths.sort();

    println!("| Trace | {} |\n|---|{}", models.join(" | "), "--:|".repeat(models.len()));
    let mut log_losses = vec![Vec::new(); models.len()];
    for path in &paths {
        let series = read_demand(path, &DemandOptions::default())?.series;
        let day = (86_400 / series.step().as_secs()) as usize;
        let series = series.slice(0..14 * day);
        let from = series.time_at(if series.len() >= 9 * day { 7 * day } else { series.len().saturating_sub(2 * day) });
        print!("| {} |", path.file_stem().unwrap_or_default().display());
        for (forecaster, logs) in forecasters.iter().zip(&mut log_losses) {
            let forecasts = walk(&series, from, &settings, forecaster).inspect_err(|error| eprintln!("{error}"));
            match forecasts.ok().and_then(|forecasts| score(&series, &forecasts)) {
                Some(accuracy) => {
                    logs.push(accuracy.loss.ln());
                    print!(" {:.2} |", 100.0 * accuracy.loss);
                }
                None => print!(" - |"),
            }
        }
        println!();
    }
    print!("| Geometric mean |");
    for logs in log_losses {
        match logs.len() {
            count if count == paths.len() => {
                print!(" {:.2} |", 100.0 * (logs.iter().sum::<f64>() / count as f64).exp());
            }
            _ => print!(" - |"),
        }
    }
    println!();
    Ok(())
}

//! Times one allocation, a review of 100 scalers over 90 days of minutes, and one of a 2 GB billing export.
//!
//!     cargo bench --bench cost

use std::{
    fs::{self, File},
    hint::black_box,
    io::{BufWriter, Write},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::Instant,
};

use anyhow::Context;
use foresail::internal::{
    allocate::{Allocator, Need, PoolFacts},
    evaluate::review::{self, Machine, Prices, ReviewOptions, StatedPrice},
    files::{cost::UsageFiles, table::TableOptions},
    report,
    spec::{CapacityType, SpotLimits},
    units::{Money, Work},
};
use jiff::{SignedDuration, Timestamp};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;

const SCALERS: usize = 100;
const MINUTES: i64 = 90 * 1440;
const REVIEW: &str = "review";
const MOST_SECONDS: f64 = 5.0;
const MOST_MEBIBYTES: u64 = 200;

fn main() -> anyhow::Result<()> {
    let arguments: Vec<PathBuf> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    if let Some((_, paths)) = arguments.split_first().filter(|(first, _)| *first == Path::new(REVIEW)) {
        black_box(review(paths)?);
        println!("{}", peak_mebibytes().context("memory is measured on Linux only")?);
        return Ok(());
    }
    println!("one allocation (target: 100 us)");
    for (pools, replicas, alike) in [(3, 64, true), (5, 64, true), (3, 1000, false), (8, 1000, false)] {
        let mut micros = time_allocations(pools, replicas, alike);
        micros.sort_by(f64::total_cmp);
        let (median, slow) = (micros[micros.len() / 2], micros[micros.len() * 99 / 100]);
        let gpus = if alike { "one GPU type" } else { "unlike GPUs" };
        println!("  {pools} pools, {gpus}, up to {replicas} replicas: median {median:.1} us, P99 {slow:.1} us");
    }
    println!("a review of {SCALERS} scalers over 90 days of minutes (target, from one file: 5 s and 200 MiB)");
    time_review("in a file each", &write_usage(tempfile::tempdir()?.path(), SCALERS)?)?;
    let (seconds, for_usage) = time_review("in one file", &write_usage(tempfile::tempdir()?.path(), 1)?)?;
    println!("a review of a FOCUS export (target: 200 MiB)");
    let folder = tempfile::tempdir()?;
    let bill = write_bill(folder.path())?;
    let (_, for_bill) = time_review(&format!("of {:.1} GB", fs::metadata(&bill)?.len() as f64 / 1e9), &[bill])?;
    anyhow::ensure!(seconds <= MOST_SECONDS && for_usage.max(for_bill) <= MOST_MEBIBYTES, "a target is missed");
    Ok(())
}

/// Its seconds and its peak in MiB. It gets a process of its own, since a heap keeps what earlier work has freed.
fn time_review(name: &str, paths: &[PathBuf]) -> anyhow::Result<(f64, u64)> {
    let started = Instant::now();
    let output = Command::new(std::env::current_exe()?).arg(REVIEW).args(paths).stderr(Stdio::inherit()).output()?;
    let seconds = started.elapsed().as_secs_f64();
    let peak = String::from_utf8(output.stdout)?.trim().parse().context("the review failed")?;
    println!("  {name}: {seconds:.1} s, peak memory {peak} MiB");
    Ok((seconds, peak))
}

/// 90 days of hours. A tenth of the rows are for GPU machines, which belong to 100 teams.
fn write_bill(folder: &Path) -> anyhow::Result<PathBuf> {
    let path = folder.join("bill.csv");
    let mut file = BufWriter::new(File::create(&path)?);
    writeln!(
        file,
        "ChargePeriodStart,ChargePeriodEnd,BillingCurrency,ChargeCategory,PricingCategory,RegionId,EffectiveCost,\
         ConsumedQuantity,ConsumedUnit,ChargeDescription,ResourceId,Tags"
    )?;
    let start: Timestamp = "2026-01-05T00:00:00Z".parse()?;
    for hour in 0..MINUTES / 60 {
        let [from, to] = [hour, hour + 1].map(|hour| (start + SignedDuration::from_hours(hour)).to_string());
        for resource in 0..3400 {
            let (machine, price) = if resource % 10 == 0 { ("p5.48xlarge", 55.04) } else { ("m5.xlarge", 0.192) };
            let team = resource / 10 % SCALERS;
            writeln!(
                file,
                "{from},{to},USD,Usage,Standard,us-east-1,{price},1,Hours,${price} per On Demand Linux {machine} Instance Hour,\
                 arn:aws:ec2:us-east-1:123456789012:instance/i-{resource:017x},\"{{\"\"team\"\":\"\"team-{team}\"\",\"\"environment\"\":\"\"production\"\"}}\""
            )?;
        }
    }
    file.flush()?;
    Ok(path)
}

/// A day and a half of ticks, with interruptions, shortages and a moving plan.
fn time_allocations(count: usize, replicas: u32, alike: bool) -> Vec<f64> {
    let mut random = Pcg64::seed_from_u64(1);
    let pool = |(index, name): (usize, &'static str)| {
        let capacity_type = CapacityType::ALL[index.min(2)];
        let throughput = if alike { 1.0 } else { random.random_range(1.0..3.0) };
        let price = if capacity_type == CapacityType::Spot { random.random_range(0.8..1.2) } else { 3.0 };
        PoolFacts {
            name,
            capacity_type,
            max_replicas: if capacity_type == CapacityType::Reserved { replicas / 8 } else { replicas },
            price_per_hour: Money(price * throughput),
            throughput: Work(throughput),
            startup: SignedDuration::from_mins(5),
            ..PoolFacts::default()
        }
    };
    let mut pools: Vec<_> =
        ["a", "b", "c", "d", "e", "f", "g", "h"].into_iter().take(count).enumerate().map(pool).collect();
    let mut allocator = Allocator::default();
    let tick = |tick: i64| {
        let capacity = (f64::from(replicas) * (0.4 + 0.2 * (tick as f64 / 900.0).sin())).ceil();
        let need = Need {
            at: Timestamp::UNIX_EPOCH + SignedDuration::from_secs(15 * tick),
            capacity: Work(capacity),
            load: Work(0.8 * capacity),
            min_replicas: 1,
            max_replicas: replicas,
            price_of_lateness: Work(10.0 * capacity),
            spot: SpotLimits { most: 0.7, protected: 0.3 },
        };
        let started = Instant::now();
        let allocation = allocator.allocate(&need, &pools);
        let took = started.elapsed();
        for (index, (pool, share)) in pools.iter_mut().zip(allocation.pools).enumerate() {
            let is_dry = pool.capacity_type == CapacityType::Spot && (tick / 120 + index as i64) % 4 == 0;
            let ready = if is_dry { 0 } else { share.replicas };
            (pool.interrupted, pool.ready) = (if is_dry { pool.ready } else { 0 }, ready);
            (pool.starting, pool.stuck) = (share.replicas - ready, share.replicas - ready);
        }
        took.as_secs_f64() * 1e6
    };
    (0..8640).map(tick).collect()
}

fn write_usage(folder: &Path, files: usize) -> anyhow::Result<Vec<PathBuf>> {
    let mut random = Pcg64::seed_from_u64(2);
    let start: Timestamp = "2026-01-05T00:00:00Z".parse()?;
    let times: Vec<_> = (0..MINUTES).map(|minute| (start + SignedDuration::from_mins(minute)).to_string()).collect();
    let paths: Vec<_> = (0..files).map(|index| folder.join(format!("{index}.csv"))).collect();
    for (index, path) in paths.iter().enumerate() {
        let mut file = BufWriter::new(File::create(path)?);
        writeln!(file, "timestamp,scaler,replicas")?;
        for scaler in (index..SCALERS).step_by(files) {
            let (size, phase) = (random.random_range(2.0..40.0), random.random_range(0.0..2.0));
            for (minute, time) in times.iter().enumerate() {
                let daily = (minute as f64 / 1440.0 * std::f64::consts::TAU + phase).sin();
                writeln!(
                    file,
                    "{time},model-{scaler},{}",
                    (size * (1.2 + daily + random.random_range(0.0..0.2))) as u32
                )?;
            }
        }
        file.flush()?;
    }
    Ok(paths)
}

fn review(paths: &[PathBuf]) -> anyhow::Result<String> {
    let mut files = UsageFiles::default();
    files.machines = Machine::all(&[], &[]);
    for path in paths {
        files.read(path, None, &TableOptions::default())?;
    }
    let price = |(capacity_type, price)| StatedPrice { scope: None, capacity_type, price };
    let stated = CapacityType::ALL.into_iter().zip([2.1, 3.5, 1.4]).map(price).collect();
    let prices = Prices { stated, listed: Vec::new() };
    let options = ReviewOptions { prices, gpus_per_node: Some(8), spot_share: Some(0.3), ..ReviewOptions::default() };
    Ok(report::cost::page(&review::review(&files.finish()?.content, &options)?))
}

fn peak_mebibytes() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes: u64 = status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()?;
    Some(kibibytes / 1024)
}

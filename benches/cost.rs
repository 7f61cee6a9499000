//! Times one allocation, a review of 100 scalers over 90 days of minutes, and one of a 2 GB billing export.
//!
//!     cargo bench --bench cost

use std::{
    fs::{self, File},
    hint::black_box,
    io::{BufWriter, Write},
    path::{Path, PathBuf},
    time::Instant,
};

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

fn main() -> anyhow::Result<()> {
    println!("one allocation (target: 100 us)");
    for (pools, replicas, alike) in [(3, 64, true), (5, 64, true), (3, 1000, false), (8, 1000, false)] {
        let mut micros = time_allocations(pools, replicas, alike);
        micros.sort_by(f64::total_cmp);
        let (median, slow) = (micros[micros.len() / 2], micros[micros.len() * 99 / 100]);
        let gpus = if alike { "one GPU type" } else { "unlike GPUs" };
        println!("  {pools} pools, {gpus}, up to {replicas} replicas: median {median:.1} us, P99 {slow:.1} us");
    }
    println!("a review of {SCALERS} scalers over 90 days of minutes (target: 5 s and 200 MiB)");
    for files in [SCALERS, 1] {
        let folder = tempfile::tempdir()?;
        time_review(&format!("in {files} file(s)"), &write_usage(folder.path(), files)?)?;
    }
    println!("a review of a FOCUS export (target: 200 MiB)");
    let folder = tempfile::tempdir()?;
    let bill = write_bill(folder.path())?;
    time_review(&format!("of {:.1} GB", fs::metadata(&bill)?.len() as f64 / 1e9), &[bill])
}

fn time_review(name: &str, paths: &[PathBuf]) -> anyhow::Result<()> {
    // Linux then forgets the peak so far.
    let _ = fs::write("/proc/self/clear_refs", "5");
    let started = Instant::now();
    black_box(review(paths)?);
    println!("  {name}: {:.1} s, peak memory {}", started.elapsed().as_secs_f64(), peak_memory());
    Ok(())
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

/// Where Linux tells.
fn peak_memory() -> String {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let kibibytes =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse().ok());
    kibibytes.map_or("unknown".to_owned(), |size: u64| format!("{} MiB", size / 1024))
}

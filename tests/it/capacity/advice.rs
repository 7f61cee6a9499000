//! What `foresail cost` says of the coming term.

use rand::{Rng, SeedableRng, seq::IndexedRandom};
use rand_pcg::Pcg64;
use regex::Regex;
use serde_json::Value;

use super::review::{Desk, POOLS_EXAMPLE, PRICES, assert_figures};
use crate::command::{failure, stdout};

const QUARTER: i64 = 91 * 24;
const LIST: &str = "gpu,gpus,on_demand_usd_h,commit_1y_usd_h,commit_3y_usd_h\nH100,8,88,61,39\n";

/// A quarter of H100s around a level that is given for each day, a quarter higher by day than the mean.
fn quarter(level: impl Fn(f64) -> f64) -> Desk {
    let desk = Desk::new();
    desk.write("list.csv", LIST).hourly("a.csv", "gpu_model,replicas", 0..QUARTER, |hour| {
        format!("H100,{:.0}", level(hour as f64 / 24.0) * if hour % 24 < 12 { 0.75 } else { 1.25 })
    });
    desk
}

fn figure(review: &Value, path: &str) -> f64 {
    review.pointer(path).and_then(Value::as_f64).unwrap_or_else(|| panic!("no number at {path}"))
}

fn decision(review: &Value) -> &Value {
    &review["commitments"][0]["decision"]
}

#[test]
fn steady_use_gets_the_optimum_on_a_term_that_its_history_supports_and_the_sum_to_sign() {
    let review = quarter(|_| 32.0).json("--usage a.csv --price-list list.csv");
    assert_eq!((&review["currency"], &review["commitments"][0]["term"]), (&"USD".into(), &"commit 1y".into()));
    assert_eq!(decision(&review)["projection"]["basis"], "steady");
    // Three nodes run all day, and two more for half of it.
    let expected = [
        ("/recommended/addGpus", 24.0),
        ("/decision/owed", 3.0 * 61.0 * 8760.0),
        ("/decision/baselinePerMonth", 4.0 * 88.0 * 730.0),
        ("/decision/savingPerMonth", 3.0 * 27.0 * 730.0),
        ("/commitments/0/decision/paybackMonths", 12.0 * 61.0 / 88.0),
        ("/commitments/0/decision/asAdvised/coverage", 0.75),
        ("/commitments/0/decision/asAdvised/utilization", 1.0),
        ("/commitments/0/decision/asAdvised/effectiveRate", (3.0 * 61.0 + 88.0) / 32.0),
        // At 16 GPUs by day, only two of the three nodes are ever used.
        ("/commitments/0/decision/breakEvenFall", 0.6),
    ];
    assert_figures(&review, &expected);

    let long = quarter(|_| 32.0).json("--usage a.csv --price-list list.csv --term 3y");
    assert_figures(&long, &[("/decision/owed", 5.0 * 39.0 * 3.0 * 8760.0)]);
    assert!(long["warnings"].to_string().contains("four times as long as the history"));
}

#[test]
fn use_that_halves_gets_a_warning_and_nothing_that_would_lose() {
    let desk = quarter(|day| 67.0 - 36.0 * day / 91.0);
    let review = desk.json("--usage a.csv --price-list list.csv");
    assert_figures(&review, &[("/recommended/addGpus", 0.0), ("/decision/owed", 0.0)]);
    assert!(review["warnings"].to_string().contains("falling"));

    let stopped = desk.json("--usage a.csv --price-list list.csv --growth 0");
    assert!((figure(decision(&stopped), "/projection/gpusNow") - 31.0).abs() < 1.0);
    assert_figures(&stopped, &[("/recommended/addGpus", 24.0)]);
    let slower = desk.json("--usage a.csv --price-list list.csv --growth 50 --growth H100=-60");
    assert_figures(&slower, &[("/recommended/addGpus", 16.0)]);
}

#[test]
fn a_step_down_is_advised_at_its_new_level() {
    let review = quarter(|day| if day < 77.0 { 64.0 } else { 32.0 }).json("--usage a.csv --price-list list.csv");
    assert_figures(&review, &[("/recommended/addGpus", 24.0)]);
    assert_eq!(decision(&review)["projection"]["changedAt"], "2026-03-23T00:00:00Z");
    assert_eq!(decision(&review)["lookAgain"], "2026-04-20T00:00:00Z");
}

#[test]
fn growth_is_bought_in_steps() {
    let review = quarter(|day| 32.0 + 32.0 * day / 91.0).json("--usage a.csv --price-list list.csv");
    // By night, 48 GPUs are used now, and 24 more with each quarter.
    assert!((48.0..=64.0).contains(&figure(&review, "/recommended/addGpus")));
    let steps = decision(&review)["laterSteps"].as_array().unwrap();
    assert_eq!(steps.iter().map(|step| figure(step, "/addNodes")).collect::<Vec<_>>(), [3.0; 3]);
    assert!(steps.iter().all(|step| figure(step, "/savingPerMonth") > 0.0));
    assert_eq!(decision(&review)["lookAgain"], steps[0]["at"]);
}

#[test]
fn a_commitment_is_replaced_when_it_ends_and_one_that_has_ended_is_only_spend() {
    let desk = quarter(|_| 32.0);
    let flags = "--usage a.csv --price-list list.csv --committed 2:2026-06-01 --committed 1:2026-01-06";
    let review = desk.json(flags);
    let expected = [
        ("/commitments/0/existingNodes", 2.0),
        ("/commitments/0/addNodes", 1.0),
        ("/commitments/0/decision/laterSteps/0/addNodes", 2.0),
        ("/spend/total/reservedGpuHours", 16.0 * QUARTER as f64 + 8.0 * 24.0),
        // They lapse 56 days into the term.
        ("/decision/fromSpend/commitmentsEnding", (2.0 * 27.0 * 730.0 * 309.0 / 365.0_f64).round()),
    ];
    assert_figures(&review, &expected);
    assert_eq!(decision(&review)["lookAgain"], "2026-06-01T00:00:00Z");
}

#[test]
fn money_paid_up_front_is_named() {
    let desk = quarter(|_| 32.0);
    desk.write(
        "list.csv",
        "gpu,gpus,on_demand,reserved_1y_partial_upfront,reserved_1y_upfront_fee\nH100,8,80,24,210240\n",
    );
    let review = desk.json("--usage a.csv --price-list list.csv --currency eur");
    assert_figures(&review, &[("/decision/owedUpFront", 3.0 * 210_240.0), ("/decision/owed", 6.0 * 210_240.0)]);
    assert_eq!(review["currency"], "EUR");
}

#[test]
fn currencies_are_never_added() {
    let desk = quarter(|_| 32.0);
    assert!(failure(&mut desk.cost("--usage a.csv --price-list list.csv --currency EUR"), 1).contains("EUR, USD"));
    desk.hourly("b.csv", "scaler,replicas,price_per_replica_hour,currency", 0..4, |_| "a,1,5,USD|b,1,700,JPY".into());
    assert!(failure(&mut desk.cost("--usage b.csv"), 1).contains("JPY, USD"));
    assert_eq!(desk.json("--usage b.csv --where currency=JPY")["currency"], "JPY");
}

#[test]
fn what_ran_on_spot_stays_there_and_its_interruptions_are_priced() {
    let desk = Desk::new();
    desk.hourly("a.csv", "capacity_type,replicas", 0..24, |_| "on-demand,6|spot,4".into());
    let flags = "--usage a.csv --price reserved=2 on-demand=4 spot=1";
    let review = desk.json(flags);
    let expected = [
        ("/recommended/addGpus", 6.0),
        ("/decision/fromSpend/repricing", 0.0),
        ("/decision/baselinePerMonth", 28.0 * 730.0),
        ("/decision/newCostPerMonth", 16.0 * 730.0),
    ];
    assert_figures(&review, &expected);
    assert!(review["warnings"].to_string().contains("--spot-interruptions"));

    // A twentieth of spot's hours is lost, so 2% of all. Half a percent is allowed, so the spare covers three quarters.
    let interrupted = format!("{flags} --spot-interruptions 4 --startup 18m");
    let overhead = "/commitments/0/pricePerGpuHour/spotOverhead";
    let (startups, spare) = (format!("{overhead}/startups"), format!("{overhead}/spare"));
    assert_figures(&desk.json(&interrupted), &[(&startups, 0.25), (&spare, 0.375), ("/recommended/addGpus", 6.0)]);
    assert_figures(&desk.json(&format!("{interrupted} --zones 1")), &[(&spare, 3.0), ("/recommended/addGpus", 10.0)]);
}

#[test]
fn spot_is_whole_nodes() {
    let desk = Desk::new();
    desk.hourly("a.csv", "replicas", 0..4, |_| "24".into());
    let review =
        desk.json("--usage a.csv --price reserved=5 on-demand=4 spot=1 --gpus-per-node 8 --max-spot-percent 50");
    assert_figures(&review, &[("/recommended/cost", 4.0 * 8.0 * (4.0 + 4.0 + 1.0))]);
}

#[test]
fn reserve_is_set_against_late_requests_and_the_loss_of_a_zone_or_region() {
    let desk = Desk::new();
    desk.hourly("a.csv", "region,replicas,requests", 0..24, |hour| {
        let north = if hour < 6 { 12 } else { 6 };
        format!("north,{north},{}|south,4,4000", 1000 * north)
    });
    let cheapest = |late_cost: f64| {
        let review = desk.json(&format!("--usage a.csv {PRICES} --late-cost {late_cost} --shortage 2"));
        let choices = review["commitments"][0]["outage"]["byReserve"].as_array().unwrap().clone();
        choices.into_iter().find(|it| it["isCheapest"] == true).unwrap()
    };
    // A GPU of the peak costs 2 an hour, and spares a quarter of 5 in rent and of 20 late requests.
    assert_figures(&cheapest(0.14), &[("/reservedGpus", 6.0), ("/lateRequestsPerMonth", 1.5 * 20.0 * 730.0)]);
    assert_figures(&cheapest(0.16), &[("/reservedGpus", 12.0), ("/lateRequestsPerMonth", 0.0)]);

    let outage = &desk.json(&format!("--usage a.csv {PRICES}"))["commitments"][0]["outage"];
    let expected = [
        ("/lostZone/extraNodes", 18.0 - 6.0),
        ("/lostZone/costPerMonth", (12.0 * 2.0 - 1.5 * 5.0) * 730.0),
        ("/lostRegion/extraNodes", 16.0 - 4.0),
    ];
    assert_figures(outage, &expected);
    assert_eq!(outage["lostRegion"]["region"], "south");
}

#[test]
fn a_dearer_late_request_calls_for_a_stricter_objective() {
    let desk = Desk::new();
    desk.hourly("demand.csv", "requests", 0..6, |hour| [30_000, 60_000][hour as usize % 2].to_string());
    let cheapest = |late_cost: &str| {
        let review = desk.json(&format!("--demand demand.csv --scaler {POOLS_EXAMPLE} --late-cost {late_cost}"));
        figure(review["byAttainment"].as_array().unwrap().iter().find(|it| it["isCheapest"] == true).unwrap(), "/share")
    };
    assert!(cheapest("0.00001") < cheapest("10"));
}

#[test]
fn unused_reserve_is_charged_to_all_who_use_its_gpu_and_unlike_gpus_are_not_added() {
    let desk = Desk::new();
    desk.hourly("a.csv", "team,gpu_model,capacity_type,replicas,reserved_replicas", 0..10, |_| {
        "web,H100,reserved,2,6|lab,H100,on-demand,6,|lab,L4,on-demand,1,".into()
    });
    let review = desk.json(&format!("--usage a.csv {PRICES}"));
    let expected = [("/spend/charges/0/total", 350.0 + 60.0), ("/spend/charges/1/total", 40.0 + 20.0)];
    assert_figures(&review, &expected);

    let csv = stdout(&mut desk.cost(&format!("--usage a.csv {PRICES} --currency USD --output csv")));
    let rows: Vec<_> = csv::Reader::from_reader(csv.as_bytes()).into_records().map(Result::unwrap).collect();
    let counts_gpus =
        |measure: &str| ["GpuHours", "gpuHours", "Gpus", "Replicas"].iter().any(|end| measure.ends_with(end));
    assert!(rows.iter().all(|row| !counts_gpus(&row[3]) || !row[1].is_empty()), "{csv}");
    assert!(csv.contains("teamByGpu,L4,lab,gpuHours,10.0,,USD,2026-01-05T00:00:00Z,2026-01-05T10:00:00Z"), "{csv}");
    assert!(rows.iter().any(|row| &row[0] == "warning" && row[4].contains("28")));
}

#[test]
fn baseline_less_saving_is_the_new_cost_in_every_format_and_the_steps_lead_there_from_the_spend() {
    let mut random = Pcg64::seed_from_u64(14);
    let amounts = |pattern: &str, text: &str| -> Vec<f64> {
        let found = Regex::new(pattern).unwrap().captures(text).unwrap_or_else(|| panic!("no {pattern} in {text}"));
        found.iter().skip(1).map(|it| it.unwrap().as_str().replace(',', "").parse().unwrap()).collect()
    };
    for _ in 0..16 {
        let desk = Desk::new();
        let (days, drift) = (*[2, 35].choose(&mut random).unwrap(), random.random_range(-0.02..0.03));
        let sizes: [f64; 4] = [(); 4].map(|()| random.random_range(0.0..30.0));
        desk.hourly("a.csv", "gpu_model,capacity_type,replicas", 0..days * 24, |hour| {
            let now = sizes
                .map(|size| (size * (1.0 + drift * hour as f64 / 24.0) * (1.0 + (hour % 24) as f64 / 12.0)).round());
            format!("H100,,{}|H100,spot,{}|H100,reserved,{:.0}|L4,on-demand,{}", now[0], now[1], sizes[2] / 4.0, now[3])
        });
        let extras =
            ["", "--max-spot-percent 30", "--committed H100=9:2026-05-01", "--growth -30", "--spot-interruptions 3"];
        let extras: Vec<_> = extras.choose_multiple(&mut random, 2).copied().collect();
        let size = [1, 8].choose(&mut random).unwrap();
        let flags = format!(
            "--usage a.csv --price reserved=2.13 on-demand=3.57 spot=1.41 --gpus-per-node {size} {}",
            extras.join(" ")
        );

        let review = desk.json(&format!("{flags} --html page.html"));
        let figures =
            |of: &Value| ["baseline", "saving", "newCost"].map(|name| figure(of, &format!("/{name}PerMonth")));
        let own = review["commitments"].as_array().unwrap().iter().map(|it| &it["decision"]);
        for decision in own.chain([&review["decision"]]) {
            let [baseline, saving, new_cost] = figures(decision);
            let steps: f64 = decision["fromSpend"].as_object().unwrap().values().filter_map(Value::as_f64).sum();
            assert!(
                (baseline - saving - new_cost).abs() < 1e-6 && (steps - new_cost).abs() < 1e-6,
                "{flags}: {decision}"
            );
            assert!(figure(decision, "/fromSpend/newCommitment") <= 0.0, "{flags}: {decision}");
        }
        let spent = figure(&review, "/spend/total/cost") * 730.0 / (24.0 * days as f64);
        assert!((figure(&review, "/decision/fromSpend/spentPerMonth") - spent).abs() <= 1.0);

        let whole = figures(&review["decision"]);
        let text = stdout(&mut desk.cost(&flags));
        assert_eq!(
            amounts(r"baseline ([-\d,]+), less a saving of ([-\d,]+), is a new cost of ([-\d,]+)\.", &text),
            whole
        );
        let tiles =
            ["Baseline", "Saving", "New cost"].map(|name| format!("{name} a month</span><b>([-\\d,]+)<")).join(".*?");
        assert_eq!(amounts(&tiles, &desk.read("page.html")), whole);
        let csv = stdout(&mut desk.cost(&format!("{flags} --output csv")));
        let cell = |name| amounts(&format!(r"decision,,total,{name}PerMonth,([-\d.]+)"), &csv)[0];
        assert_eq!(Vec::from(["baseline", "saving", "newCost"].map(cell)), whole);
    }
}

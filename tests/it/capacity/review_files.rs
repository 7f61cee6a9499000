//! Usage files and price lists that are easy to misread.

use serde_json::Value;

use super::review::{Desk, PRICES, assert_figures};
use crate::command::failure;

const GPU_HOURS: &str = "/spend/total/gpuHours";

fn warnings(review: &Value) -> String {
    review["warnings"].to_string()
}

fn refusal(desk: &Desk, arguments: &str) -> String {
    failure(&mut desk.cost(arguments), 1)
}

#[test]
fn a_row_that_starts_with_a_hash_is_data_unless_it_is_a_comment() {
    let desk = Desk::new();
    let rows = |hour| {
        let time = format!("2026-01-13T0{hour}:00:00Z");
        format!("search,{time},2\n#N/A,{time},8\n#ml,{time},1\n# old,{time},50\n")
    };
    desk.write("a.csv", &format!("# exported by hand\nteam,timestamp,replicas\n{}{}", rows(0), rows(1)));
    assert_figures(&desk.json(&format!("--usage a.csv {PRICES}")), &[(GPU_HOURS, 22.0)]);
    desk.write("b.csv", "timestamp,replicas\n2026-01-13T00:00:00Z,2\n#REF!,2\n2026-01-13T02:00:00Z,2\n");
    assert!(refusal(&desk, &format!("--usage b.csv {PRICES}")).contains("line 3"));
}

#[test]
fn a_count_of_gpus_under_another_name_is_asked_about_and_then_used() {
    let desk = Desk::new();
    desk.hourly("a.csv", "replicas,gpu_count,note", 0..4, |_| "2,16,x".into());
    let arguments = format!("--usage a.csv {PRICES}");
    assert!(refusal(&desk, &arguments).contains("--map NAME=gpu_count"));
    for (name, gpus) in [("gpus", 16.0), ("gpus_per_replica", 32.0), ("ignore", 2.0)] {
        let review = desk.json(&format!("{arguments} --map {name}=gpu_count"));
        assert_figures(&review, &[("/recommended/reservedGpus", gpus)]);
    }
    let said = desk.cost(&format!("{arguments} --map gpus=gpu_count")).output().unwrap().stderr;
    let said = String::from_utf8(said).unwrap();
    assert!(said.contains(r#""gpu_count" as the GPUs of all of them; ignored "note""#), "{said}");
}

#[test]
fn an_unread_column_that_may_matter_is_named() {
    let desk = Desk::new();
    desk.hourly("a.csv", "replicas,purchase_option", 0..4, |_| "2,spot".into());
    assert!(warnings(&desk.json(&format!("--usage a.csv {PRICES}"))).contains("--map NAME=purchase_option"));

    desk.hourly("b.csv", "replicas,cluster", 0..4, |_| "8,east|8,west".into());
    assert!(refusal(&desk, &format!("--usage b.csv {PRICES}")).contains("--map NAME=cluster"));
    for (flag, hours) in [("--map pool=cluster", 64.0), ("--map ignore=cluster", 32.0), ("--where cluster=east", 32.0)]
    {
        assert_figures(&desk.json(&format!("--usage b.csv {PRICES} {flag}")), &[(GPU_HOURS, hours)]);
    }
    assert!(refusal(&desk, &format!("--usage b.csv {PRICES} --where clutser=east")).contains("none of its columns"));
}

#[test]
fn each_region_gets_its_own_commitment_at_its_own_prices() {
    let desk = Desk::new();
    desk.hourly("a.csv", "region,gpu_model,replicas", 0..4, |_| "north,H100,8|South,H100,16".into());
    desk.write("list.csv", "gpu,gpus,region,on_demand,commit_1y\nH100,8,north,80,40\nH100,8,south,96,56\n");
    let arguments = "--usage a.csv --price-list list.csv";
    let review = desk.json(&format!("{arguments} --committed H100@south=1 --save-usage saved.csv"));
    let expected = [
        (GPU_HOURS, 96.0),
        ("/commitments/0/pricePerGpuHour/reserved", 5.0),
        ("/commitments/0/existingNodes", 0.0),
        ("/commitments/1/pricePerGpuHour/reserved", 7.0),
        ("/commitments/1/addNodes", 1.0),
    ];
    assert_figures(&review, &expected);
    assert_eq!(review["commitments"][1]["region"], "south");
    assert_eq!(desk.json("--usage saved.csv --price-list list.csv --committed @south=1"), review);
    assert!(refusal(&desk, &format!("{arguments} --committed H100=1")).contains("GPU@REGION"));
    assert!(warnings(&desk.json(&format!("{arguments} --region north"))).contains("H100@south is priced as north"));
}

#[test]
fn more_gpus_busy_than_held_is_refused() {
    let desk = Desk::new();
    desk.hourly("a.csv", "replicas,busy_gpus", 0..4, |_| "8,62".into());
    assert!(refusal(&desk, &format!("--usage a.csv {PRICES}")).contains("62 of 8 GPUs busy"));
}

#[test]
fn rows_written_on_a_change_get_a_warning_and_a_flag_that_holds_them() {
    let desk = Desk::new();
    let changes = [("00:00", 2), ("08:00", 8), ("09:00", 10), ("10:00", 12), ("11:30", 2), ("23:30", 2)];
    let rows = changes.map(|(time, replicas)| format!("2026-01-13T{time}:00Z,{replicas}\n"));
    desk.write("a.csv", &format!("timestamp,replicas\n{}", rows.concat()));
    assert!(warnings(&desk.json(&format!("--usage a.csv {PRICES}"))).contains("--rows-hold"));
    let held = desk.json(&format!("--usage a.csv {PRICES} --rows-hold"));
    assert_figures(&held, &[(GPU_HOURS, 16.0 + 8.0 + 10.0 + 18.0 + 25.0), ("/daysObserved", 1.0)]);
}

#[test]
fn pools_with_different_steps_each_keep_their_own() {
    let hourly = (0..4).map(|hour| format!("{},8,a\n", 1_768_262_400 + 3600 * hour));
    let fine = (0..48).map(|step| format!("{},2,b\n", 1_768_262_400 + 300 * step));
    let desk = Desk::new();
    desk.write("a.csv", &format!("timestamp,replicas,scaler\n{}", hourly.chain(fine).collect::<String>()));
    assert_figures(&desk.json(&format!("--usage a.csv {PRICES}")), &[(GPU_HOURS, 40.0)]);
}

#[test]
fn the_hour_that_a_clock_change_repeats_counts_twice_for_each_scaler() {
    let rows = [1, 2, 2, 3].map(|hour| format!("2026-10-25 0{hour}:00,a,1\n2026-10-25 0{hour}:00,b,2\n"));
    let desk = Desk::new();
    desk.write("a.csv", &format!("timestamp,scaler,replicas\n{}", rows.concat()));
    assert_figures(&desk.json(&format!("--usage a.csv {PRICES} --time-zone Europe/Berlin")), &[(GPU_HOURS, 12.0)]);
}

#[test]
fn since_keeps_the_end_of_a_file() {
    let desk = Desk::new();
    desk.hourly("a.csv", "replicas", 0..72, |hour| if hour < 48 { "9" } else { "3" }.into());
    let review = desk.json(&format!("--usage a.csv {PRICES} --since 1d"));
    assert_figures(&review, &[("/daysObserved", 1.0), ("/recommended/reservedGpus", 3.0)]);
}

fn review_with_prices(columns: &str, amounts: &str) -> Value {
    let desk = Desk::new();
    desk.hourly("a.csv", "gpu_model,replicas", 0..4, |_| "H100,8".into());
    desk.write("list.csv", &format!("gpu,gpus,{columns}\nH100,8,{amounts}\n"));
    desk.json("--usage a.csv --price-list list.csv --html page.html")
}

#[test]
fn a_price_is_read_in_the_unit_that_its_header_gives_and_what_is_left_out_is_named() {
    let lists = [
        ("on_demand_usd_month,commit_1y_usd_month", "58400,35040", None),
        ("On-demand price per GPU hour,Reserved 3 years per GPU hour", "10,6", None),
        ("on_demand,reserved_1y_partial_upfront_usd_h,reserved_1y_upfront_fee", "80,24,210240", None),
        ("on_demand,reserved_1y_all_upfront_fee", "80,420480", None),
        ("on_demand,commit_1y,commitment_years", "80,48,1", Some("commitment_years")),
        ("on_demand_usd_h,commit_1y_eur_h,commit_1y_usd_h", "80,40,48", Some("commit_1y_eur_h")),
        ("on_demand,commit_1y,reserved_3y_partial_upfront", "80,48,20", Some("reserved_3y_partial_upfront")),
        ("on_demand,commit_1y,discount_percent", "80,48,10", Some("discount_percent")),
    ];
    for (columns, amounts, left_out) in lists {
        let review = review_with_prices(columns, amounts);
        let expected = [("/commitments/0/pricePerGpuHour/reserved", 6.0), ("/spend/total/cost", 320.0)];
        assert_figures(&review, &expected);
        let named = format!("--map ignore={}", left_out.unwrap_or_default());
        assert_eq!(warnings(&review).contains(&named), left_out.is_some(), "{columns}: {}", warnings(&review));
    }
}

#[test]
fn a_commitment_at_a_hundredth_of_the_price_is_doubted() {
    assert!(warnings(&review_with_prices("on_demand,commit_1y", "80,0.8")).contains("1.0% of the on-demand price"));
}

#[test]
fn a_gpu_with_no_commitment_on_sale_still_shows_its_spend() {
    let review = review_with_prices("on_demand,commit_1y", "80,");
    assert_figures(&review, &[("/spend/total/cost", 320.0), ("/recommended/addGpus", 0.0)]);
    assert!(warnings(&review).contains("no commitment for H100"));
}

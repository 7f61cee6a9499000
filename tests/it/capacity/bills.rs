//! FOCUS exports, OpenCost's allocations and SkyPilot's catalogue.

use std::fmt::Write;

use serde_json::json;

use super::review::{Desk, assert_figures};
use crate::command::failure;

const GPU_HOURS: &str = "/spend/total/gpuHours";
const FOCUS: &str = "ChargePeriodStart,ChargePeriodEnd,BillingCurrency,RegionId,ChargeCategory,ChargeClass,PricingCategory,\
                     CommitmentDiscountId,CommitmentDiscountStatus,BilledCost,EffectiveCost,ConsumedQuantity,ConsumedUnit,\
                     ChargeDescription,Tags\n";

fn focus(hours: std::ops::Range<u32>, rows: &[&str]) -> String {
    let mut text = FOCUS.to_owned();
    for (hour, row) in hours.flat_map(|hour| rows.iter().map(move |row| (hour, row))) {
        writeln!(text, "2026-01-13T{hour:02}:00:00Z,2026-01-13T{:02}:00:00Z,USD,us-east-1,{row}", hour + 1).unwrap();
    }
    text
}

fn said(desk: &Desk, arguments: &str) -> String {
    String::from_utf8(desk.cost(arguments).output().unwrap().stderr).unwrap()
}

const ON_DEMAND: &str = r#"Usage,NULL,Standard,NULL,NULL,160,160,2,Hours,$80 per On Demand Linux p5.48xlarge Instance Hour,"{""user:team"":""web""}""#;

#[test]
fn a_bill_gives_machines_prices_teams_and_unused_commitments_and_counts_what_it_leaves_out() {
    let rows = [
        ON_DEMAND,
        r#"Usage,,Committed,ri-1,Used,0,48,1,Hours,"Linux/UNIX, p5.48xlarge reserved instance applied","{""team"":""lab""}""#,
        "Usage,,Committed,ri-1,Unused,0,48,,,Unused reservation,",
        "Usage,,Dynamic,,,24,24,1,Hours,p5.48xlarge Linux/UNIX Spot Instance-hour,",
        "Purchase,,Standard,ri-1,,96,0,,,Hourly fee per p5.48xlarge instance,",
        "Usage,,Standard,,,0,0,4,Hours,$0.00 for 80000 Mbps per p5.48xlarge instance-hour,",
        "Usage,,Standard,,,0.2,0.2,1,Hours,$0.2 per On Demand Linux m5.xlarge Instance Hour,",
        "Usage,,Standard,,,3,3,30,GB,Data out,",
        "Usage,Correction,Standard,,,-80,-80,-1,Hours,p5.48xlarge refund,",
        "Tax,,,,,9,9,,,Tax,",
    ];
    let desk = Desk::new();
    desk.write("bill.csv", &focus(0..4, &rows));
    let review = desk.json("--usage bill.csv --save-usage saved.csv");
    let expected = [
        (GPU_HOURS, 4.0 * 32.0),
        ("/spend/total/cost", 4.0 * 280.0),
        ("/spend/total/unusedReservedGpuHours", 4.0 * 8.0),
        ("/spend/byTeam/0/cost", 4.0 * 160.0),
        ("/commitments/0/gpusPerNode", 8.0),
        ("/commitments/0/existingNodes", 2.0),
        ("/commitments/0/pricePerGpuHour/reserved", 6.0),
        ("/commitments/0/pricePerGpuHour/spot", 3.0),
    ];
    assert_figures(&review, &expected);
    assert_eq!((&review["currency"], &review["spend"]["byTeam"][0]["name"]), (&json!("USD"), &json!("web")));
    assert_eq!(desk.json("--usage saved.csv"), review);
    let notes = said(&desk, "--usage bill.csv");
    for part in [
        r#""EffectiveCost" as the cost"#,
        r#"ignored "BilledCost""#,
        "adjustments (8 rows, 36)",
        "bills (4 rows, -320)",
    ] {
        assert!(notes.contains(part), "{part}: {notes}");
    }
}

#[test]
fn an_unknown_machine_is_asked_about_and_the_parts_of_an_export_add_up() {
    let desk = Desk::new();
    let own = "Usage,,Standard,,,12,12,1,Hours,big-box,";
    desk.write("a.csv", &focus(0..2, &[own]))
        .write("b.csv", &focus(0..2, &[ON_DEMAND]))
        .write("c.csv", &focus(6..8, &[ON_DEMAND]));
    let refusal = failure(&mut desk.cost("--usage a.csv"), 1);
    assert!(refusal.contains("\"big-box\"") && refusal.contains("--machine"), "{refusal}");
    assert!(desk.json("--usage a.csv b.csv")["warnings"].to_string().contains("big-box"));
    let review = desk.json("--usage a.csv b.csv c.csv --machine big-box=L4:4");
    assert_figures(&review, &[(GPU_HOURS, 8.0 + 64.0), ("/daysObserved", 4.0 / 24.0)]);
    assert!(review["warnings"].to_string().contains("parts of one export"));

    desk.write("d.csv", &focus(8..9, &[ON_DEMAND]).replace("USD", "EUR"));
    assert!(failure(&mut desk.cost("--usage b.csv d.csv"), 1).contains("d.csv, line 2"));
}

#[test]
fn azure_and_google_name_their_gpus_in_their_own_ways_and_a_day_is_spread_over_its_hours() {
    let desk = Desk::new();
    let header =
        "ChargePeriodStart,ChargePeriodEnd,EffectiveCost,ConsumedQuantity,ConsumedUnit,ChargeDescription,x_SkuDetails";
    let day = "2026-01-13 00:00:00,2026-01-14 00:00:00";
    let azure = format!(r#"{day},2400,24,Hours,Virtual Machines,"{{""ServiceType"":""Standard_ND96isr_H100_v5""}}""#);
    let google = format!("{day},24,48,hour,Nvidia L4 GPU running in Americas,");
    desk.write("a.csv", &format!("{header}\n{azure}\n{google}\n"));
    let review = desk.json("--usage a.csv --time-zone Asia/Tokyo");
    assert_figures(&review, &[("/spend/total/byGpu/0/gpuHours", 192.0), ("/spend/total/byGpu/1/gpuHours", 48.0)]);
    assert_eq!(review["from"], "2026-01-13T00:00:00Z");
    assert!(["not by the hour", "billed apart"].iter().all(|it| review["warnings"].to_string().contains(it)));
}

#[test]
fn a_bill_of_several_pieces_loses_no_row_and_names_the_right_line() {
    let padded = format!("Usage,,Standard,,,1,1,1,GB,\"{}\nmore\",", "x".repeat(1 << 20));
    let text = focus(0..20, &[&padded, ON_DEMAND]);
    let desk = Desk::new();
    desk.write("a.csv", &text.replace('\n', "\r\n")).write("b.csv", &format!("{text}soon,later,USD\n"));
    assert_figures(&desk.json("--usage a.csv"), &[(GPU_HOURS, 20.0 * 16.0)]);
    assert!(failure(&mut desk.cost("--usage b.csv"), 1).contains("line 62:"));
}

#[test]
fn opencosts_export_counts_a_pod_for_the_hours_that_it_cost() {
    let desk = Desk::new();
    let mut text =
        "Date,Namespace,ControllerKind,ControllerName,Pod,Container,GPUs,GPUCost,TotalCost,Label_team\n".to_owned();
    for day in ["2026-01-13", "2026-01-14"] {
        for rest in ["a,vllm,2,144,150,web", "b,vllm,2,36,40,web", "a,proxy,0,0,1,web"] {
            writeln!(text, "{day},serving,deployment,llama,{rest}").unwrap();
        }
    }
    let review = desk.write("a.csv", &text).json("--usage a.csv --price reserved=2");
    assert_figures(&review, &[(GPU_HOURS, 2.0 * 60.0), ("/spend/byTeam/0/cost", 360.0)]);
    assert_eq!(review["spend"]["byScaler"][0]["name"], "serving/llama");
    assert!(review["warnings"].to_string().contains("step=1h"));
}

#[test]
fn opencosts_reply_is_read_by_the_hour() {
    let step = |hour: u32| {
        let window = json!({"start": format!("2026-01-13T{hour:02}:00:00Z"), "end": format!("2026-01-13T{:02}:00:00Z", hour + 1)});
        let labels = json!({"foresail_dev_team": "web", "nvidia_com_gpu_product": "NVIDIA-L4"});
        let gpus = f64::from(2 + hour);
        json!({
            "serving/llama": {"window": window, "gpuHours": gpus, "gpuCost": 3.0 * gpus, "properties": {"namespace": "serving", "controller": "llama", "labels": labels}},
            "kube-system/dns": {"window": window, "gpuHours": 0, "gpuCost": 0, "properties": {}},
            "__idle__": {"window": window, "gpuCost": 7},
        })
    };
    let desk = Desk::new();
    desk.write("a.json", &json!({"code": 200, "data": [step(0), step(1), null]}).to_string())
        .write("b.json", "{\"a\": 1}");
    let review = desk.json("--usage a.json --price reserved=2");
    assert_figures(&review, &[(GPU_HOURS, 5.0), ("/spend/byTeam/0/cost", 15.0), ("/recommended/addGpus", 2.0)]);
    assert_eq!(review["commitments"][0]["gpuModel"], "L4");
    assert!(said(&desk, "--usage a.json").contains("14 for idle GPUs"));
    assert!(failure(&mut desk.cost("--usage b.json"), 1).contains("no reply of OpenCost"));
}

#[test]
fn skypilots_catalogue_prices_a_region_by_its_dearest_zone() {
    let catalogue = "InstanceType,AcceleratorName,AcceleratorCount,vCPUs,MemoryGiB,GpuInfo,Price,SpotPrice,Region,AvailabilityZone\n\
                     m5.large,,,2.0,8.0,,0.096,0.03,us-east-1,use1-az1\n\
                     p5.48xlarge,H100,8.0,192.0,2048.0,\"{'Gpus': [{'Name': 'H100', 'Count': 8}]}\",80.0,24.0,us-east-1,use1-az1\n\
                     p5.48xlarge,H100,8.0,192.0,2048.0,,80.0,32.0,us-east-1,use1-az2\n\
                     ,H100,1,,,H100,9.0,,us-east-1,use1-az2\n";
    let desk = Desk::new();
    desk.write("vms.csv", catalogue).hourly("a.csv", "gpu_model,replicas", 0..4, |_| "H100,16".into());
    let flags = "--usage a.csv --price-list vms.csv --price reserved=6";
    assert!(failure(&mut desk.cost(flags), 1).contains("H100:1 us-east-1, p5.48xlarge us-east-1"));
    let review = desk.json(&format!("{flags} --instance p5.48xlarge --max-spot-percent 50"));
    assert_figures(&review, &[("/spend/total/cost", 640.0), ("/commitments/0/pricePerGpuHour/spot", 4.0)]);
    assert_eq!(review["currency"], "USD");
    assert_figures(&desk.json(&format!("{flags} --instance H100:1")), &[("/spend/total/cost", 576.0)]);
}

#[test]
fn a_gpu_row_without_its_cost_or_hours_is_refused_and_spaced_headers_are_read() {
    let desk = Desk::new();
    let bill = focus(0..2, &[ON_DEMAND]);
    for (broken, column) in [("160,,2,", "EffectiveCost"), ("160,160,n/a,", "ConsumedQuantity")] {
        let refusal =
            failure(&mut desk.write("a.csv", &bill.replacen("160,160,2,", broken, 1)).cost("--usage a.csv"), 1);
        assert!(refusal.contains("line 2") && refusal.contains(column), "{refusal}");
    }
    desk.write("a.csv", &bill).write("b.csv", &bill.replace("ChargePeriod", "Charge Period "));
    assert_eq!(desk.json("--usage b.csv"), desk.json("--usage a.csv"));

    let export = "DATE,NAMESPACE,CONTROLLERNAME,GPUS,GPUCOST,LABEL_TEAM\n2026-01-13,serving,llama,2,144,web\n";
    assert_eq!(desk.write("c.csv", export).json("--usage c.csv")["spend"]["byTeam"][0]["name"], "web");
    desk.write("c.csv", &format!("{export}2026-01-14,serving,llama,2,,web\n"));
    assert!(failure(&mut desk.cost("--usage c.csv"), 1).contains("line 3"));
}

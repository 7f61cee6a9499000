//! Demand files as people save them.

use std::io::Write;

use foresail::internal::{
    files::{
        DemandFile, DemandOptions, Duplicates, FileError, Values, read_demand, read_lengths, read_scaler,
        table::{DateOrder, Decimal, TableOptions},
    },
    units::{MINUTE, Sample},
};
use jiff::tz::TimeZone;

const CLEAN: &str = "timestamp,requests\n\
    2026-01-15T09:00:00Z,1200\n2026-01-15T09:01:00Z,90\n2026-01-15T09:02:00Z,0\n2026-01-15T09:04:00Z,30\n";

pub fn read_with(bytes: impl AsRef<[u8]>, options: &DemandOptions) -> Result<DemandFile, FileError> {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(bytes.as_ref()).unwrap();
    read_demand(file.path(), options)
}

#[track_caller]
fn read(bytes: impl AsRef<[u8]>) -> DemandFile {
    read_with(bytes, &DemandOptions::default()).unwrap()
}

#[track_caller]
fn refusal(text: &str) -> String {
    read_with(text, &DemandOptions::default()).unwrap_err().to_string()
}

/// Each step's value in the file's own unit.
fn values(demand: &DemandFile) -> Vec<Option<f32>> {
    demand.series.samples().map(|sample| Some(demand.unit.express(sample.rate()?) as f32)).collect()
}

fn with_table(table: TableOptions) -> DemandOptions {
    DemandOptions { table, ..DemandOptions::default() }
}

#[test]
fn a_missing_row_is_a_gap_and_a_zero_is_not() {
    let demand = read(CLEAN);
    assert_eq!(values(&demand), [Some(1200.0), Some(90.0), Some(0.0), None, Some(30.0)]);
    assert_eq!((demand.series.step(), demand.series.rate(0)), (MINUTE, Some(20.0)));
    assert!(demand.notes[0].contains("taken as counts"), "{:?}", demand.notes);
}

#[test]
fn every_usual_export_gives_the_clean_files_series() {
    let exports = [
        // Grafana, with formatted values.
        "\u{feff}sep=,\r\n\"Time\",\"sum(rate(x[1m]))\"\r\n2026-01-15 09:00:00,0.02K req/s\r\n\
         2026-01-15 09:01:00,1.50 req/s\r\n2026-01-15 09:02:00,0 req/s\r\n2026-01-15 09:03:00,\r\n\
         2026-01-15 09:04:00,0.500 req/s",
        r#"{"status":"success","data":{"resultType":"matrix","result":[{"metric":{},"values":
           [[1768467600,"20"],[1768467660,"1.5"],[1768467720,"0"],[1768467780,"NaN"],[1768467840,"0.5"]]}]}}"#,
        "Anfragen, Januar\n\nZeit;Anzahl\n15.01.2026 09:00;1.200,0\n15.01.2026 09:01;90,0\n;\n\
         15.01.2026 09:02;0,0\n15.01.2026 09:04;30,0\nTotal;1.320,0\n",
        "Requests\tTIME\tpod\n30\t1768467840000\ta\n1200\t1768467600000\ta\n0\t1768467720000\ta\n\
         90\t1768467660000\ta\n90\t1768467660000\ta\n",
        "Exported,2026-02-01\nDate,Time,Hits\n1/15/2026,9:00 AM,\"1,200\"\n1/15/2026,9:01 AM,90\n\
         1/15/2026,9:02 AM,0\n1/15/2026,9:04 AM,30\n",
        // CloudWatch.
        "Timestamp,Sum,Unit\n1768467600,1200.0,Count\n1768467660,90.0,Count\n1768467720,0.0,Count\n1768467840,30.0,Count\n",
        "timestamp,requests\n202601150900,1200\n202601150901,90\n202601150902,0\n202601150904,30\n",
        "1768467600,1200\n1768467661,90\n1768467719.5,0\n1768467840,30\n",
        ",ds,n\n0,2026-01-15 14:30:00+05:30,1200\n1,2026-01-15 14:31:00+05:30,90\n\
         2,2026-01-15 14:32:00+05:30,0\n3,2026-01-15 14:34:00+05:30,30\n",
        "when|calls\n\"Jan 15, 2026 @ 09:00:00.000\"|1.2K\n15/Jan/2026:04:01:00 -0500|90\n\
         Thu, 15 Jan 2026 09:02:00 GMT|0\n2026/01/15 09:04|30\n",
    ];
    let clean = read(CLEAN).series;
    for export in exports {
        assert_eq!(read(export).series, clean, "{export}");
    }

    let utf16: Vec<u8> = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(&utf16).unwrap();
    assert_eq!(read(gzip.finish().unwrap()).series, clean);
}

#[test]
fn an_ambiguous_file_is_refused_with_the_flag_that_settles_it() {
    let day_first = with_table(TableOptions { date_order: Some(DateOrder::DayFirst), ..TableOptions::default() });
    let comma = with_table(TableOptions { decimal: Some(Decimal::Comma), ..TableOptions::default() });
    let column = DemandOptions { column: Some("B".into()), ..DemandOptions::default() };
    let sum = DemandOptions { duplicates: Some(Duplicates::Sum), ..DemandOptions::default() };
    let one_series = with_table(TableOptions { only: vec!["id=b".parse().unwrap()], ..TableOptions::default() });
    let cases = [
        ("id,ds,y\na,2026-04-03 09:00,1\nb,2026-04-03 09:00,5\nb,2026-04-03 09:01,6\n", "--where", one_series, 5.0),
        ("time,n\n03/04/2026 09:00,5\n03/04/2026 09:01,6\n", "--date-order", day_first, 5.0),
        ("time;n\n2026-04-03 09:00;1,250\n2026-04-03 09:01;6\n", "--decimal", comma, 1.25),
        ("time,a,b\n2026-04-03 09:00,1,5\n2026-04-03 09:01,2,6\n", "--column", column, 5.0),
        ("time,n\n2026-04-03 09:00,1\n2026-04-03 09:00,4\n2026-04-03 09:01,6\n", "--duplicates", sum, 5.0),
    ];
    for (text, flag, settled, first) in cases {
        assert!(refusal(text).contains(flag), "{}", refusal(text));
        let demand = read_with(text, &settled).unwrap();
        assert_eq!(demand.series.start().to_string(), "2026-04-03T09:00:00Z");
        assert_eq!(values(&demand)[0], Some(first));
    }
}

#[test]
fn a_refusal_names_the_line_and_the_cause() {
    let cases = [
        (CLEAN.replace(",90", ",many"), "line 3: \"many\" in column \"requests\" is not a number"),
        (CLEAN.replace(",90", ",90 ms"), "line 3: \"90 ms\""),
        (CLEAN.replace(",90", ",-1"), "line 3: \"-1\" in column \"requests\" cannot be a number of requests"),
        (CLEAN.replace(",90", ",1e308"), "line 3: \"1e308\""),
        (CLEAN.replace(",1200", ",1,200"), "line 2: the row has more cells"),
        (CLEAN.replace("2026-01-15T09:02:00Z", "\n\nnoon"), "line 6: \"noon\" in column \"timestamp\" is not a time"),
        ("offset_s,requests\n0,5\n300/s,6\n".into(), "line 3: \"300/s\" in column \"offset_s\" is not a time"),
        (CLEAN.replace("09:04:00", "09:04:30"), "line 5: 2026-01-15T09:04:30Z is off the 1m steps"),
        (CLEAN.replace("2026-01-15T09:04", "2126-01-15T09:04"), "line 5: 2126-01-15T09:04:00Z makes the file span"),
        ("time,count\n1700000000,1\n1700000001,1\n1800000000,1\n".into(), "limit of 10000000 steps"),
        ("timestamp,requests\n".into(), "no rows"),
        ("timestamp\n2026-01-15 09:00\n2026-01-15 09:01\n".into(), "--values log"),
        (r#"{"status":"error","error":"query timed out"}"#.into(), "query timed out"),
        ("PK\u{3}\u{4}".into(), "Excel"),
    ];
    for (text, cause) in cases {
        assert!(refusal(&text).contains(cause), "{}", refusal(&text));
    }
}

#[test]
fn a_flag_turns_counts_into_rates() {
    let rates =
        read_with(CLEAN, &DemandOptions { values: Some(Values::PerSecond), ..DemandOptions::default() }).unwrap();
    assert_eq!(rates.series.rate(0), Some(1200.0));
    assert!(rates.notes[0].contains("rates, in requests a second"));
}

#[test]
fn a_longer_step_does_not_take_missing_rows_for_zero() {
    let demand = read_with(CLEAN, &DemandOptions { step: Some(MINUTE * 2), ..DemandOptions::default() }).unwrap();
    assert_eq!(values(&demand), [Some(1290.0), Some(0.0), Some(60.0)]);
}

#[test]
fn a_raw_counter_is_differenced_and_its_restart_is_a_gap() {
    let rows = (0..40).map(|minute| format!("{},{}", 1_768_467_600 + minute * 60, minute % 30 * 120));
    let demand = read(format!("time,http_requests_total\n{}", rows.collect::<Vec<_>>().join("\n")));
    assert_eq!(values(&demand)[27..31], [Some(120.0), Some(120.0), None, Some(120.0)]);
}

#[test]
fn a_log_is_counted_and_its_unfinished_last_minute_left_out() {
    // Three requests every two seconds, for 200 s.
    let times = (0..100).flat_map(|pair| [0.0, 0.13, 0.9].map(|offset| f64::from(pair) * 2.0 + offset));
    let rows: Vec<String> = times.map(|time| format!("{time},512,64")).collect();
    let demand = read(format!("arrival_s,input_tokens,output_tokens\n{}", rows.join("\n")));
    assert_eq!(values(&demand), [Some(90.0); 3]);
    assert!(demand.notes[0].contains("one request"));
}

#[test]
fn a_log_written_in_batches_is_counted_and_a_sparse_series_is_not() {
    let batches: Vec<String> = (0..200).map(|row| format!("{},{row}", row / 5 * 3)).collect();
    assert_eq!(values(&read(format!("arrival_s,tokens\n{}", batches.join("\n")))), [Some(100.0); 2]);

    let sparse = [0, 1, 4, 9, 11, 17].map(|minute| format!("{},7", 1_768_467_600 + minute * 60));
    assert_eq!(values(&read(format!("time,hits\n{}", sparse.join("\n"))))[..3], [Some(7.0), Some(7.0), None]);
}

#[test]
fn the_hour_that_a_clock_change_repeats_is_read_in_order() {
    let clock = ["01:30", "02:00", "02:30", "02:00", "02:30", "03:00"];
    let mut rows: Vec<String> =
        clock.iter().zip(1..).map(|(time, count)| format!("2026-10-25 {time},{count}")).collect();
    let berlin = with_table(TableOptions { time_zone: TimeZone::get("Europe/Berlin").ok(), ..TableOptions::default() });
    for _ in ["oldest first", "newest first"] {
        let demand = read_with(format!("time,count\n{}", rows.join("\n")), &berlin).unwrap();
        assert_eq!(demand.series.start().to_string(), "2026-10-24T23:30:00Z");
        assert_eq!(values(&demand), [1.0, 2.0, 3.0, 4.0, 5.0, 6.0].map(Some));
        rows.reverse();
    }
    assert!(refusal(&format!("time,count\n{}", rows.join("\n"))).contains("--time-zone"));
}

#[test]
fn a_column_named_total_can_be_a_counter_and_one_fraction_does_not_make_counts_rates() {
    let file = |header: &str, value: &dyn Fn(u32) -> f64| {
        let rows: Vec<_> = (0..30).map(|minute| format!("{},{}", 1_768_467_600 + 60 * minute, value(minute))).collect();
        read(format!("ds,{header}\n{}", rows.join("\n"))).series.rate(0)
    };
    assert_eq!(file("total", &|minute| f64::from(120 * minute)), Some(2.0));
    assert_eq!(file("y", &|minute| if minute == 9 { 120.5 } else { 120.0 }), Some(2.0));
    assert_eq!(file("y", &|minute| 120.0 + f64::from(minute % 2) / 2.0), Some(120.0));
}

#[test]
fn totals_given_as_requests_and_mistyped_manifests_are_remarked_on() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let warnings = |text: &str| {
        std::fs::write(&file, text).unwrap();
        read_lengths(file.path(), &TableOptions::default()).unwrap().warnings.concat()
    };
    assert!(warnings("requests,input_tokens,output_tokens\n14,23386,1645\n").contains("like a total"));
    assert!(warnings("input_tokens,output_tokens\n2338665,164592\n").contains("like a total"));
    assert_eq!(warnings("input_tokens,output_tokens\n23386,1645\n"), "");

    let scaler = |attainment: &str| {
        let manifest = format!(
            "apiVersion: foresail.dev/v1alpha1\nkind: PredictiveScaler\n\
             metadata: {{name: a, annotations: {{foresail.dev/pinned-replica: '3', description: b}}}}\n\
             spec: {{scaleTargetRef: {{kind: Deployment, name: a}}, maxReplicas: 8, objective: {{attainment: {attainment}}}}}"
        );
        std::fs::write(&file, manifest).unwrap();
        read_scaler(file.path())
    };
    assert!(matches!(&scaler("0.99").unwrap().notes[..], [note] if note.contains("pinned-replica\" does nothing")));
    assert!(scaler("99%").unwrap_err().problem.contains("a share such as 0.99"));
}

#[test]
fn a_saturated_step_is_a_lower_bound() {
    let demand = read("timestamp,requests,saturated\n1768467600,60,false\n1768467660,120,TRUE\n");
    assert_eq!(demand.series.samples().collect::<Vec<_>>(), [Sample::Measured(1.0), Sample::AtLeast(2.0)]);
}

#[test]
fn a_gzip_that_unpacks_past_the_limit_is_refused_for_that_in_half_as_much_memory() {
    let mut mebibyte = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    mebibyte.write_all(&vec![b'0'; 1 << 20]).unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, mebibyte.finish().unwrap().repeat(1025)).unwrap();

    let mut capped = std::process::Command::new("sh");
    capped.args(["-c", r#"ulimit -d 500000; exec "$0" forecast "$1""#, env!("CARGO_BIN_EXE_foresail")]);
    let message = crate::command::failure(capped.arg(file.path()), 1);
    assert!(message.contains("more than the limit of 1024 MiB"), "{message}");
}

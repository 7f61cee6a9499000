//! Demand files that count tokens.

use foresail::internal::{
    files::{DemandFile, DemandOptions, Duplicates, Values},
    units::{MINUTE, Sample},
};

use super::reading::read_with;

const CLEAN: &str = "timestamp,requests,input_tokens,output_tokens\n\
    1768467600,60,30000,6000\n1768467660,120,120000,6000\n1768467720,60,,\n1768467840,30,3000,600\n";

#[track_caller]
fn read(text: &str) -> DemandFile {
    read_with(text, &DemandOptions::default()).unwrap()
}

/// The mean input and output tokens of a request in each step.
fn lengths(file: DemandFile) -> Vec<Option<(u32, u32)>> {
    let demand = file.into_demand();
    let whole = |(input, output): (f64, f64)| (input.round() as u32, output.round() as u32);
    (0..demand.requests.len()).map(|step| demand.lengths(step).map(whole)).collect()
}

#[track_caller]
fn assert_noted(file: &DemandFile, text: &str) {
    assert!(file.notes.iter().any(|note| note.contains(text)), "{:?}", file.notes);
}

#[test]
fn tokens_lie_on_the_grid_of_the_requests_with_gaps_of_their_own() {
    let file = read(CLEAN);
    assert_noted(&file, "counts of tokens in each 1m: a mean request has 729 input and 60 output tokens");
    assert_noted(&file, "tokens are not known: 1");
    let tokens = file.tokens.clone().unwrap();
    assert_eq!((tokens.input.start(), tokens.input.len()), (file.series.start(), 5));
    assert_eq!((tokens.input.rate(0), tokens.output.rate(0)), (Some(500.0), Some(100.0)));
    assert_eq!(lengths(file), [Some((500, 100)), Some((1000, 50)), None, None, Some((100, 20))]);
}

#[test]
fn other_spellings_and_rates_give_the_same_tokens() {
    let rates = "time,rps,input_tokens_per_second,output tokens/min\n\
        1768467600,1,500,6000\n1768467660,2,2000,6000\n1768467720,1,,\n1768467840,0.5,50,600\n";
    let renamed = ["hits,prompt_tokens,completion_tokens", "Requests,ContextTokens,GeneratedTokens"]
        .map(|header| CLEAN.replace("requests,input_tokens,output_tokens", header));
    for text in [rates, &renamed[0], &renamed[1]] {
        assert_eq!(read(text).into_demand(), read(CLEAN).into_demand(), "{text}");
    }

    let stated = DemandOptions { values: Some(Values::PerSecond), ..DemandOptions::default() };
    assert_eq!(read_with(CLEAN, &stated).unwrap().tokens.unwrap().input.rate(0), Some(30_000.0));
}

#[test]
fn counters_of_tokens_are_differenced_and_a_restart_is_a_gap() {
    let mut rows = vec!["time,requests_total,vllm:prompt_tokens_total,vllm:generation_tokens_total".to_owned()];
    for minute in 0..40 {
        let requests = minute % 30 * 120;
        rows.push(format!("{},{requests},{},{}", 1_768_467_600 + minute * 60, requests * 700, requests * 80));
    }
    assert_eq!(lengths(read(&rows.join("\n")))[28..31], [Some((700, 80)), None, Some((700, 80))]);
}

#[test]
fn a_longer_step_and_a_row_for_each_pod_keep_the_mean_lengths() {
    let gathered = read_with(CLEAN, &DemandOptions { step: Some(MINUTE * 2), ..DemandOptions::default() }).unwrap();
    assert_eq!(lengths(gathered), [Some((833, 67)), None, Some((100, 20))]);

    let second_pod = format!("{CLEAN}1768467600,60,90000,6000\n1768467660,10,,\n");
    let refusal = read_with(format!("{CLEAN}1768467600,60,90000,6000\n"), &DemandOptions::default()).unwrap_err();
    assert!(refusal.problem.contains("in column \"input_tokens\"; pass --duplicates"), "{refusal}");
    let sum = DemandOptions { duplicates: Some(Duplicates::Sum), ..DemandOptions::default() };
    assert_eq!(lengths(read_with(second_pod, &sum).unwrap())[..2], [Some((1000, 100)), None]);
}

#[test]
fn the_tokens_of_a_saturated_step_are_a_lower_bound() {
    let file = read("timestamp,requests,input_tokens,output_tokens,saturated\n1768467600,60,600,60,true\n");
    assert_eq!(file.tokens.unwrap().input.sample(0), Sample::AtLeast(10.0));
}

#[test]
fn a_log_sums_its_tokens_and_a_request_without_them_counts_as_the_mean() {
    let log = "arrival_s,input_length,output_length\n\
        0.1,100,10\n20.7,300,30\n59.2,,\n121.3,,\n180.5,40,4\n239.9,60,6\n";
    let file = read_with(log, &DemandOptions { values: Some(Values::Log), ..DemandOptions::default() }).unwrap();
    assert_eq!(file.tokens.as_ref().unwrap().input.rate(1), Some(0.0));
    assert_eq!(lengths(file), [Some((200, 20)), None, None, Some((50, 5))]);
}

#[test]
fn tokens_that_cannot_be_used_are_left_out_with_a_note() {
    let cases = [
        ("timestamp,requests,input_tokens\n1768467600,60,30000\n", "one named output_tokens"),
        ("timestamp,requests,mean_input_tokens,mean_output_tokens\n1768467600,60,500,100\n", "one named output_tokens"),
        ("timestamp,requests,input_tokens,output_tokens\n1768467600,6000,500,100\n", "sums, and not means"),
        ("timestamp,requests,input_tokens,output_tokens\n1768467600,60,,\n", "no step has both"),
    ];
    for (text, note) in cases {
        let file = read(text);
        assert_noted(&file, note);
        assert_eq!(file.tokens, None);
    }
}

#[test]
fn impossible_tokens_are_refused() {
    let log = DemandOptions { values: Some(Values::Log), ..DemandOptions::default() };
    let cases = [
        ("-5", DemandOptions::default(), "line 3: \"-5\" in column \"input_tokens\" cannot be a number of tokens"),
        ("1e15", DemandOptions::default(), "tokens a request at 2026-01-15T09:01:00Z"),
        ("-1", log, "line 3: \"-1\" in column \"input_tokens\" cannot be a request's tokens"),
    ];
    for (cell, options, cause) in cases {
        let refusal = read_with(CLEAN.replace("120000", cell), &options).unwrap_err().to_string();
        assert!(refusal.contains(cause), "{refusal}");
    }
}

#[test]
fn a_column_of_tokens_can_itself_be_the_demand() {
    let options = DemandOptions { column: Some("output_tokens".into()), ..DemandOptions::default() };
    let file = read_with(CLEAN, &options).unwrap();
    assert_eq!((file.series.rate(0), file.tokens), (Some(100.0), None));
}

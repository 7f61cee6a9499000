//! Training, and the file that comes of it.

use foresail::internal::forecast::{ModelFileError, TrainError, Unsuitable};

use super::*;

const FORMAT_1: &[u8] = include_bytes!("../../fixtures/models/format-1.safetensors");

fn history() -> Series {
    traffic(TEN_MINUTES, 4 * DAY + 9 * HOUR - 10, office_hours)
}

fn forecast_by(file: ModelFile) -> Forecast {
    next(&history(), &ForecastSettings::default(), &Forecaster::File(Arc::new(file))).unwrap().0
}

fn replaced(bytes: &[u8], from: &str, to: &str) -> Vec<u8> {
    let at = bytes.windows(from.len()).position(|window| window == from.as_bytes()).unwrap();
    [&bytes[..at], to.as_bytes(), &bytes[at + from.len()..]].concat()
}

#[test]
fn a_model_comes_back_from_its_file_unchanged() {
    for kind in [ModelKind::Blend, ModelKind::Regression] {
        let trained = model(&history(), kind);
        let read = ModelFile::from_bytes(&trained.to_bytes()).unwrap();
        assert_eq!((read.description(), read.checksum()), (trained.description(), trained.checksum()));
        assert_eq!((read.description().kind, read.description().until), (kind, history().end()));
        assert_eq!(forecast_by(read), forecast_by(ModelFile::clone(&trained)));
    }
}

#[test]
fn an_lstm_is_the_same_for_the_same_seed_even_when_trained_beside_another() {
    let history = traffic(TEN_MINUTES, 12 * HOUR, office_hours);
    let bytes = |seed: u64| {
        let mut reports = Vec::new();
        let file = train(&history, &ForecastSettings::default(), ModelKind::Lstm, seed, &mut |done| reports.push(done));
        assert!(reports.len() > 2 && reports.is_sorted() && reports.last() == Some(&1.0), "{reports:?}");
        file.unwrap().to_bytes()
    };
    let [first, again, other] =
        std::thread::scope(|scope| [1, 1, 2].map(|seed| scope.spawn(move || bytes(seed))).map(|it| it.join().unwrap()));
    assert!(first == again && first.len() < ModelFile::MAX_BYTES);
    assert!(first[first.len() / 2..] != other[other.len() / 2..], "the seed changes the weights");
    assert!(ModelFile::from_bytes(&first).unwrap().to_bytes() == first);
}

/// The fixture is never regenerated: if this fails, files that users hold have changed their meaning.
#[test]
fn a_format_1_file_forecasts_what_it_did_when_it_was_written() {
    let file = ModelFile::from_bytes(FORMAT_1).unwrap();
    assert_eq!((file.description().kind, file.description().step), (ModelKind::Lstm, TEN_MINUTES));
    let forecast = forecast_by(file);
    let quantiles = forecast.steps.iter().flat_map(|step| step.to_array());
    // What release 0.1 forecasts with it.
    let recorded = [10.015, 10.440, 10.499, 10.628, 38.786, 43.259, 44.494, 45.655];
    quantiles.zip(recorded).for_each(|(actual, expected)| assert_near(actual, expected, 0.005));
}

#[test]
fn a_change_to_any_byte_is_noticed() {
    let bytes = model(&history(), ModelKind::Regression).to_bytes();
    for at in 0..bytes.len() {
        let mut damaged = bytes.clone();
        damaged[at] ^= 1;
        assert!(ModelFile::from_bytes(&damaged).is_err(), "byte {at}");
    }
}

#[test]
fn each_kind_of_bad_file_is_refused_for_what_it_is() {
    let refusal = |bytes: &[u8]| ModelFile::from_bytes(bytes).unwrap_err();
    assert_eq!(refusal(&replaced(FORMAT_1, r#"format\":1"#, r#"format\":3"#)), ModelFileError::Newer(3));
    assert_eq!(refusal(&replaced(FORMAT_1, "UTC", "CET")), ModelFileError::Checksum);
    assert_eq!(refusal(include_bytes!("../../../models/pretrained.safetensors")), ModelFileError::Foreign);
    assert_eq!(refusal(&vec![0; 2 << 20]), ModelFileError::TooLarge(2 << 20));
    for bytes in [&FORMAT_1[..FORMAT_1.len() - 1], b"timestamp,requests\n", b""] {
        assert!(matches!(refusal(bytes), ModelFileError::NotSafetensors(_)));
    }
}

#[test]
fn a_model_serves_its_own_step_and_no_further_than_its_horizon() {
    let file = ModelFile::from_bytes(FORMAT_1).unwrap();
    let looking = |minutes: i32| ForecastSettings { horizon: MINUTE * minutes, ..ForecastSettings::default() };
    assert_eq!(file.suits(TEN_MINUTES, &looking(5)), Ok(()));
    assert_eq!(file.suits(MINUTE, &looking(5)), Err(Unsuitable::Step { trained: TEN_MINUTES, needed: MINUTE }));
    assert_eq!(
        file.suits(TEN_MINUTES, &looking(21)),
        Err(Unsuitable::Horizon { trained: MINUTE * 20, needed: MINUTE * 21 })
    );
}

#[test]
fn training_on_too_little_says_how_much_is_needed() {
    let result =
        train(&traffic(MINUTE, 20, office_hours), &ForecastSettings::default(), ModelKind::Blend, 0, &mut |_| ());
    assert_eq!(result.unwrap_err(), TrainError::TooLittleHistory { needed: 60, found: 20 });
}

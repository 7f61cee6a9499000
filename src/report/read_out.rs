//! The values that a chart gives under the pointer.

use jiff::Timestamp;

use super::{
    Chart,
    axis::{Axis, Scale},
    chart::{Layer, Shape},
};
use crate::units::{minute, number};

/// The chart is cut into this many columns, and each gives the moment of its highest value.
const COLUMNS: usize = 200;

/// x, low and high.
type Point = (f64, f64, f64);

/// Places along the x axis, from 0 to 1, each with what the layers hold there.
pub(super) fn stops(chart: &Chart, axis: &Axis) -> Vec<(f64, String)> {
    let named = chart.layers.iter().filter(|layer| !layer.name.is_empty());
    let layers: Vec<(&Layer, Vec<Vec<Point>>)> = named.map(|layer| (layer, by_column(layer, axis))).collect();
    let stop = |column: usize| {
        let points = layers.iter().flat_map(|(_, columns)| &columns[column]);
        let middle = axis.value_at((column as f64 + 0.5) / COLUMNS as f64);
        let x = points.max_by(|a, b| a.2.total_cmp(&b.2)).map_or(middle, |highest| highest.0);
        let values: Vec<String> =
            layers.iter().filter_map(|(layer, columns)| describe(layer, &columns[column], x)).collect();
        let position = (axis.position(x) * 1e4).round() / 1e4;
        (!values.is_empty()).then(|| (position, format!("{}: {}", name_of(chart.x_scale, x), values.join("; "))))
    };
    (0..COLUMNS).filter_map(stop).collect()
}

fn by_column(layer: &Layer, axis: &Axis) -> Vec<Vec<Point>> {
    let mut columns = vec![Vec::new(); COLUMNS];
    for point in layer.shape.points().into_iter().filter(|(x, low, high)| (x + low + high).is_finite()) {
        columns[((axis.position(point.0) * COLUMNS as f64) as usize).min(COLUMNS - 1)].push(point);
    }
    columns
}

fn describe(layer: &Layer, points: &[Point], x: f64) -> Option<String> {
    if let Shape::Spans { ranges, .. } = &layer.shape {
        return ranges.iter().any(|range| range.contains(&x)).then(|| layer.name.clone());
    }
    // From the end, since a step has two points at one x and the second is the new value.
    let &(_, low, high) = points.iter().rev().min_by(|a, b| (a.0 - x).abs().total_cmp(&(b.0 - x).abs()))?;
    let is_range = low > 0.0 && low < high;
    let value = if is_range { format!("{} to {}", number(low), number(high)) } else { number(high) };
    Some(format!("{} {value}", layer.name))
}

fn name_of(scale: Scale, x: f64) -> String {
    match (scale, Timestamp::from_second(x as i64)) {
        (Scale::Time, Ok(time)) => minute(time),
        _ => number(x),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::Colour;

    #[test]
    fn a_spike_of_one_minute_in_a_week_can_be_read_off() {
        let week = Timestamp::UNIX_EPOCH..Timestamp::from_second(604_800).unwrap();
        let minutes = || (0..10_080).map(|minute| f64::from(minute * 60));
        let late = (0..10_080).map(|minute| if minute == 1501 { 40.0 } else { 0.0 });
        let chart = Chart::over_time("", week).line("late", Colour::Red, minutes().zip(late));
        let chart = chart.band("forecast", Colour::Blue, minutes().map(|x| (x, 1.0, 2.0)));
        let stops = stops(&chart, &Axis::exact(Scale::Time, 0.0, 604_800.0, 8.0));
        assert!(stops.iter().any(|(_, text)| text == "1970-01-02 01:01 UTC: late 40; forecast 1 to 2"));
    }
}

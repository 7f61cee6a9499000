//! Drawing a chart. Its shapes stretch to any width and its text does not, so the text is laid over the SVG. Shapes
//! carry classes rather than colours, so that one file suits light and dark.

use std::ops::Range;

use maud::{Markup, html};

use super::{
    Chart,
    axis::{Axis, Scale},
    chart::{Layer, Shape},
    read_out,
};

const WIDTH: f64 = 1000.0;

type Point = (f64, f64);

pub(super) fn figure(chart: &Chart) -> Markup {
    let frame = Frame::new(chart);
    let stops = serde_json::json!(read_out::stops(chart, &frame.x)).to_string();
    let has_values = chart.layers.iter().any(|layer| !matches!(layer.shape, Shape::Spans { .. }));
    let y_ticks = if has_values { frame.y.ticks() } else { Vec::new() };
    html! {
        figure {
            figcaption {
                b { (chart.title) }
                span { (chart.unit) }
                span.zone { @if chart.x_scale == Scale::Time { "(times in UTC)" } }
                @for layer in chart.layers.iter().filter(|layer| !layer.name.is_empty()) {
                    span { i class=(class(layer)) {} (layer.name) }
                }
            }
            div.plot tabindex="0" role="group" aria-label=(chart.title) data-stops=(stops) {
                svg viewBox={ "0 0 " (WIDTH) " " (chart.height) } height=(chart.height) preserveAspectRatio="none" {
                    @for (x, _) in frame.x.ticks() { path.grid d=(frame.upright(x)) {} }
                    @for (y, _) in &y_ticks { path.grid d=(frame.level(*y)) {} }
                    @for layer in &chart.layers { path class=(class(layer)) d=(frame.outline(layer)) {} "\n" }
                    @for (y, _) in finite(&chart.levels) { path.guide d=(frame.level(*y)) {} }
                    @for (x, _) in finite(&chart.markers) { path.guide d=(frame.upright(*x)) {} }
                }
                div.x-ticks { @for (x, label) in frame.x.ticks() { span style=(frame.left(x)) { (label) } } }
                @for (y, label) in &y_ticks { span.y-tick style=(frame.top(*y)) { (label) } }
                (frame.annotations(chart))
                output hidden {}
            }
            @if !chart.x_label.is_empty() { p.x-label { (chart.x_label) } }
        }
    }
}

fn class(layer: &Layer) -> String {
    let kind = match layer.shape {
        Shape::Line(_) => "line",
        Shape::Band(_) => "area",
        Shape::Dots(_) => "dots",
        Shape::Spans { solid: true, .. } => "solid",
        Shape::Spans { solid: false, .. } => "span",
    };
    format!("{kind} {}", layer.colour.class())
}

fn finite(guides: &[(f64, String)]) -> impl Iterator<Item = &(f64, String)> {
    guides.iter().filter(|(value, _)| value.is_finite())
}

struct Frame {
    x: Axis,
    y: Axis,
    height: f64,
}

impl Frame {
    fn new(chart: &Chart) -> Self {
        let spans = chart.layers.iter().flat_map(|layer| layer.shape.points());
        let mut points: Vec<Point> = spans.flat_map(|(x, low, high)| [(x, low), (x, high)]).collect();
        points.extend(chart.levels.iter().map(|(y, _)| (f64::NAN, *y)));
        points.extend(chart.markers.iter().map(|(x, _)| (*x, f64::NAN)));
        let axis = |scale: Scale, range: &Option<Range<f64>>, pick: fn(&Point) -> f64, room: f64| match range {
            Some(range) => Axis::exact(scale, range.start, range.end, room),
            None => Axis::around(scale, points.iter().map(pick), room),
        };
        Self {
            x: axis(chart.x_scale, &chart.x_range, |point| point.0, 12.0),
            y: axis(Scale::Linear, &chart.y_range, |point| point.1, (chart.height / 22.0).clamp(2.0, 8.0)),
            height: chart.height,
        }
    }

    fn place(&self, (x, y): Point) -> Point {
        (self.x.position(x) * WIDTH, (1.0 - self.y.position(y)) * self.height)
    }

    fn upright(&self, x: f64) -> String {
        format!("M{:.1} 0V{}", self.place((x, 0.0)).0, self.height)
    }

    fn level(&self, y: f64) -> String {
        format!("M0 {:.1}H{WIDTH}", self.place((0.0, y)).1)
    }

    fn left(&self, x: f64) -> String {
        format!("left:{:.2}%;", 100.0 * self.x.position(x))
    }

    fn top(&self, y: f64) -> String {
        format!("top:{:.1}px;", self.place((0.0, y)).1)
    }

    fn annotations(&self, chart: &Chart) -> Markup {
        let beside = |x: f64, y: f64, text: &str| {
            let (before, below) = (self.x.position(x) > 0.7, self.y.position(y) > 0.85);
            html! { span.label.before[before].below[below] style={ (self.left(x)) (self.top(y)) } { (text) } }
        };
        html! {
            @for (y, text) in finite(&chart.levels) { (beside(f64::MAX, *y, text)) }
            @for (x, text) in finite(&chart.markers) { (beside(*x, f64::MAX, text)) }
            @for ((x, y), text) in chart.labels.iter().filter(|(point, _)| known(point)) { (beside(*x, *y, text)) }
        }
    }

    fn outline(&self, layer: &Layer) -> String {
        let pieces: Vec<String> = match &layer.shape {
            Shape::Line(points) => {
                let runs = points.split(|point| !known(point)).filter(|run| !run.is_empty());
                // The empty stroke at the end makes a lone point visible.
                runs.map(|run| format!("M{}h0", self.trace(run.iter().copied()))).collect()
            }
            Shape::Band(points) => {
                let runs = points.split(|&(x, low, high)| !known(&(x, low + high))).filter(|run| !run.is_empty());
                let outline = |run: &[(f64, f64, f64)]| {
                    let upper = self.trace(run.iter().map(|&(x, _, high)| (x, high)));
                    format!("M{upper} {}z", self.trace(run.iter().rev().map(|&(x, low, _)| (x, low))))
                };
                runs.map(outline).collect()
            }
            Shape::Dots(points) => {
                let placed = points.iter().filter(|point| known(point)).map(|point| self.place(*point));
                placed.map(|(x, y)| format!("M{x:.1} {y:.1}h0")).collect()
            }
            Shape::Spans { ranges, .. } => ranges.iter().map(|x| self.rectangle(x, f64::MIN, f64::MAX)).collect(),
        };
        pieces.concat()
    }

    fn rectangle(&self, x: &Range<f64>, low: f64, high: f64) -> String {
        let ((left, base), (right, top)) = (self.place((x.start, low)), self.place((x.end, high)));
        format!("M{left:.1} {base:.1}V{top:.1}H{:.1}V{base:.1}z", right.max(left + 0.5))
    }

    /// Keeps the first, highest, lowest and last point in each column, which looks the same as all of them.
    fn trace(&self, points: impl Iterator<Item = Point>) -> String {
        let placed: Vec<Point> = points.map(|point| self.place(point)).collect();
        let mut kept: Vec<Point> = Vec::new();
        for column in placed.chunk_by(|a, b| a.0 as i32 == b.0 as i32) {
            let by_height = |a: &usize, b: &usize| column[*a].1.total_cmp(&column[*b].1);
            let (top, base) = ((0..column.len()).min_by(by_height), (0..column.len()).max_by(by_height));
            let mut picks = [0, top.unwrap_or(0), base.unwrap_or(0), column.len() - 1];
            picks.sort_unstable();
            for point in picks.map(|pick| column[pick]) {
                match kept.as_mut_slice() {
                    [.., last] if *last == point => {}
                    [.., before, last] if (before.1 - last.1).abs() + (last.1 - point.1).abs() < 0.05 => *last = point,
                    _ => kept.push(point),
                }
            }
        }
        kept.iter().map(|(x, y)| format!("{x:.1} {y:.1}")).collect::<Vec<_>>().join(" ")
    }
}

fn known((x, y): &Point) -> bool {
    x.is_finite() && y.is_finite()
}

#[cfg(test)]
mod tests {
    use crate::report::{Chart, Colour};

    fn path(points: impl IntoIterator<Item = (f64, f64)>) -> String {
        let html = super::figure(&Chart::xy("", "").y_range(0.0..10.0).line("", Colour::Blue, points)).into_string();
        html.split("class=\"line blue\" d=\"").nth(1).unwrap().split('"').next().unwrap().to_owned()
    }

    #[test]
    fn a_gap_breaks_the_line() {
        let drawn = path([(0.0, 1.0), (1.0, 2.0), (2.0, f64::NAN), (3.0, 2.0)]);
        assert_eq!(drawn.matches('M').count(), 2, "{drawn}");
    }

    #[test]
    fn a_long_line_is_thinned_and_keeps_its_one_spike() {
        let drawn = path((0..500_000).map(|x| (f64::from(x), if x == 123_457 { 10.0 } else { f64::from(x % 3) })));
        assert!(drawn.len() < 50_000 && drawn.contains(" 0.0 "));
    }
}

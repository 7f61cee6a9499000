//! Drawing a chart. Shapes carry classes rather than colours, so that one file suits light and dark.

use std::ops::Range;

use super::{
    Chart,
    axis::{Axis, Scale},
    chart::{Layer, Shape},
    escape,
};

const WIDTH: f64 = 1000.0;
const LEFT: f64 = 54.0;
const RIGHT: f64 = 964.0;
const TOP: f64 = 8.0;

type Point = (f64, f64);

pub(super) fn figure(chart: &Chart) -> String {
    let frame = Frame::new(chart);
    let named = chart.layers.iter().filter(|layer| !layer.name.is_empty());
    let keys: Vec<_> =
        named.map(|layer| format!("<span><i class=\"{}\"></i>{}</span>", class(layer), escape(&layer.name))).collect();
    let mut parts = frame.grid(chart);
    parts.extend(chart.layers.iter().map(|layer| frame.layer(layer)));
    parts.extend(frame.annotations(chart));
    let height = frame.bottom + if chart.x_label.is_empty() { 22.0 } else { 42.0 };
    let (title, unit) = (escape(&chart.title), escape(&chart.unit));
    format!(
        "<figure><figcaption><b>{title}</b><span class=\"unit\">{unit}</span>{}</figcaption>\n\
         <svg viewBox=\"0 0 {WIDTH} {height}\" role=\"img\" aria-label=\"{title}\">\n{}\n</svg></figure>\n",
        keys.concat(),
        parts.join("\n")
    )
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

/// The points that the axes must hold.
fn extent(shape: &Shape) -> Vec<Point> {
    match shape {
        Shape::Line(points) | Shape::Dots(points) => points.clone(),
        Shape::Band(points) => points.iter().flat_map(|&(x, low, high)| [(x, low), (x, high)]).collect(),
        Shape::Spans { .. } => Vec::new(),
    }
}

struct Frame {
    x: Axis,
    y: Axis,
    bottom: f64,
}

impl Frame {
    fn new(chart: &Chart) -> Self {
        let mut points: Vec<Point> = chart.layers.iter().flat_map(|layer| extent(&layer.shape)).collect();
        points.extend(chart.levels.iter().map(|(y, _)| (f64::NAN, *y)));
        points.extend(chart.markers.iter().map(|(x, _)| (*x, f64::NAN)));
        let axis = |scale: Scale, range: &Option<Range<f64>>, pick: fn(&Point) -> f64, room: f64| match range {
            Some(range) => Axis::exact(scale, range.start, range.end, room),
            None => Axis::around(scale, points.iter().map(pick), room),
        };
        Self {
            x: axis(chart.x_scale, &chart.x_range, |point| point.0, 12.0),
            y: axis(Scale::Linear, &chart.y_range, |point| point.1, (chart.height / 22.0).clamp(2.0, 8.0)),
            bottom: TOP + chart.height,
        }
    }

    fn place(&self, (x, y): Point) -> Point {
        (LEFT + self.x.position(x) * (RIGHT - LEFT), self.bottom - self.y.position(y) * (self.bottom - TOP))
    }

    fn grid(&self, chart: &Chart) -> Vec<String> {
        let (mut parts, bottom) = (Vec::new(), self.bottom);
        for (value, label) in self.x.ticks() {
            let (x, _) = self.place((value, 0.0));
            parts.push(format!("<path class=\"grid\" d=\"M{x:.1} {TOP}V{}\"/>", bottom + 3.0));
            parts.push(text("", (x, bottom + 16.0), "middle", &label));
        }
        if chart.layers.iter().any(|layer| !matches!(layer.shape, Shape::Spans { .. })) {
            for (value, label) in self.y.ticks() {
                let (_, y) = self.place((0.0, value));
                parts.push(format!("<path class=\"grid\" d=\"M{LEFT} {y:.1}H{RIGHT}\"/>"));
                parts.push(text("", (LEFT - 7.0, y + 4.0), "end", &label));
            }
        }
        parts.push(text("", (f64::midpoint(LEFT, RIGHT), bottom + 36.0), "middle", &chart.x_label));
        parts
    }

    fn annotations(&self, chart: &Chart) -> Vec<String> {
        let beside = |(x, y): Point, label: &str| {
            let fits = x + 7.0 * label.chars().count() as f64 + 7.0 < WIDTH;
            if fits { text("label", (x + 7.0, y), "start", label) } else { text("label", (x - 7.0, y), "end", label) }
        };
        let levels = chart.levels.iter().filter(|(y, _)| y.is_finite()).map(|(y, label)| {
            let (_, y) = self.place((0.0, *y));
            let label = text("label", (RIGHT - 4.0, if y < TOP + 16.0 { y + 14.0 } else { y - 5.0 }), "end", label);
            format!("<path class=\"guide\" d=\"M{LEFT} {y:.1}H{RIGHT}\"/>{label}")
        });
        let markers = chart.markers.iter().filter(|(x, _)| x.is_finite()).map(|(x, label)| {
            let (x, _) = self.place((*x, 0.0));
            format!("<path class=\"guide\" d=\"M{x:.1} {TOP}V{}\"/>{}", self.bottom, beside((x, TOP + 12.0), label))
        });
        let labels = chart.labels.iter().filter(|(point, _)| known(point)).map(|(point, label)| {
            let (x, y) = self.place(*point);
            beside((x, (y - 6.0).max(TOP + 4.0)), label)
        });
        levels.chain(markers).chain(labels).collect()
    }

    fn layer(&self, layer: &Layer) -> String {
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
                placed.map(|(x, y)| format!("M{:.1} {y:.1}a5 5 0 1 0 10 0a5 5 0 1 0-10 0", x - 5.0)).collect()
            }
            Shape::Spans { ranges, .. } => ranges.iter().map(|x| self.rectangle(x, f64::MIN, f64::MAX)).collect(),
        };
        format!(
            "<path class=\"{}\" d=\"{}\"><title>{}</title></path>",
            class(layer),
            pieces.concat(),
            escape(&layer.name)
        )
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

fn text(class: &str, (x, y): Point, anchor: &str, content: &str) -> String {
    format!("<text class=\"{class}\" x=\"{x:.1}\" y=\"{y:.1}\" text-anchor=\"{anchor}\">{}</text>", escape(content))
}

#[cfg(test)]
mod tests {
    use crate::report::{Chart, Colour};

    fn path(points: impl IntoIterator<Item = (f64, f64)>) -> String {
        let html = Chart::xy("", "").y_range(0.0..10.0).line("", Colour::Blue, points).to_html();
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
        assert!(drawn.len() < 50_000 && drawn.contains(" 8.0 "));
    }
}

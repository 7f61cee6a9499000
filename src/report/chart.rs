//! What a chart shows. A point whose y is NaN is a gap, and is never drawn as zero.

use std::ops::Range;

use jiff::Timestamp;

use super::axis::Scale;

/// The x of a moment on a time chart.
pub fn at(time: Timestamp) -> f64 {
    time.as_second() as f64
}

/// Named rather than given, so that the style sheet can suit them to light and dark.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Colour {
    Blue,
    Orange,
    Green,
    Red,
    Purple,
    Teal,
    Yellow,
    Pink,
    Grey,
    /// The colour of text.
    Ink,
}

impl Colour {
    /// Distinct colours for a list of series, repeating after nine.
    pub fn nth(index: usize) -> Self {
        use Colour::{Blue, Green, Grey, Orange, Pink, Purple, Red, Teal, Yellow};
        [Blue, Orange, Green, Purple, Teal, Pink, Yellow, Red, Grey][index % 9]
    }

    pub(super) fn class(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

type Point = (f64, f64);

#[derive(Clone, Debug)]
pub(super) enum Shape {
    Line(Vec<Point>),
    /// x, low and high.
    Band(Vec<(f64, f64, f64)>),
    Dots(Vec<Point>),
    /// Over the whole height: faint behind other layers, or solid.
    Spans {
        ranges: Vec<Range<f64>>,
        solid: bool,
    },
}

impl Shape {
    /// Its points as x, low and high. Only a band's low and high differ.
    pub fn points(&self) -> Vec<(f64, f64, f64)> {
        match self {
            Self::Line(points) | Self::Dots(points) => points.iter().map(|&(x, y)| (x, y, y)).collect(),
            Self::Band(points) => points.clone(),
            Self::Spans { .. } => Vec::new(),
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Layer {
    pub name: String,
    pub colour: Colour,
    pub shape: Shape,
}

/// Layers are drawn in the order added. One with an empty name stays out of the legend.
#[derive(Clone, Debug)]
pub struct Chart {
    pub(super) title: String,
    pub(super) unit: String,
    pub(super) x_label: String,
    pub(super) x_scale: Scale,
    pub(super) x_range: Option<Range<f64>>,
    pub(super) y_range: Option<Range<f64>>,
    pub(super) height: f64,
    pub(super) layers: Vec<Layer>,
    pub(super) levels: Vec<(f64, String)>,
    pub(super) markers: Vec<(f64, String)>,
    pub(super) labels: Vec<(Point, String)>,
}

impl Chart {
    pub fn xy(title: &str, x_label: &str) -> Self {
        Self {
            title: title.to_owned(),
            unit: String::new(),
            x_label: x_label.to_owned(),
            x_scale: Scale::Linear,
            x_range: None,
            y_range: None,
            height: 260.0,
            layers: Vec::new(),
            levels: Vec::new(),
            markers: Vec::new(),
            labels: Vec::new(),
        }
    }

    /// Take each x from [`at`]. Times are labelled in UTC.
    pub fn over_time(title: &str, window: Range<Timestamp>) -> Self {
        Self { x_scale: Scale::Time, height: 160.0, ..Self::xy(title, "") }.x_range(at(window.start)..at(window.end))
    }

    /// What y measures.
    pub fn unit(self, unit: &str) -> Self {
        Self { unit: unit.to_owned(), ..self }
    }

    /// Of the plot, in pixels.
    pub fn height(self, height: u32) -> Self {
        Self { height: height.into(), ..self }
    }

    /// By default a linear axis runs from zero to a round number above the data.
    pub fn x_range(self, range: Range<f64>) -> Self {
        Self { x_range: Some(range), ..self }
    }

    pub fn y_range(self, range: Range<f64>) -> Self {
        Self { y_range: Some(range), ..self }
    }

    pub fn log_x(self) -> Self {
        Self { x_scale: Scale::Log, ..self }
    }

    /// Any number of points: a long line is thinned, and keeps its peaks.
    pub fn line(self, name: &str, colour: Colour, points: impl IntoIterator<Item = Point>) -> Self {
        self.layer(name, colour, Shape::Line(points.into_iter().collect()))
    }

    /// A line that holds each value until the next x.
    pub fn steps(self, name: &str, colour: Colour, points: impl IntoIterator<Item = Point>) -> Self {
        let mut held = f64::NAN;
        self.line(name, colour, points.into_iter().flat_map(|(x, y)| [(x, std::mem::replace(&mut held, y)), (x, y)]))
    }

    /// Filled down to zero.
    pub fn area(self, name: &str, colour: Colour, points: impl IntoIterator<Item = Point>) -> Self {
        self.band(name, colour, points.into_iter().map(|(x, y)| (x, 0.0, y)))
    }

    /// Filled between the low and the high of each `(x, low, high)`.
    pub fn band(self, name: &str, colour: Colour, points: impl IntoIterator<Item = (f64, f64, f64)>) -> Self {
        self.layer(name, colour, Shape::Band(points.into_iter().collect()))
    }

    pub fn dots(self, name: &str, colour: Colour, points: impl IntoIterator<Item = Point>) -> Self {
        self.layer(name, colour, Shape::Dots(points.into_iter().collect()))
    }

    /// Shades stretches of x, given in order. Ones that touch are joined, and with none the layer is left out.
    pub fn shade(self, name: &str, colour: Colour, ranges: impl IntoIterator<Item = Range<f64>>) -> Self {
        self.spans(name, colour, ranges, false)
    }

    /// As [`Self::shade`] in full colour, for a low chart of which state held when.
    pub fn strip(self, name: &str, colour: Colour, ranges: impl IntoIterator<Item = Range<f64>>) -> Self {
        self.spans(name, colour, ranges, true)
    }

    pub fn missing(self, ranges: impl IntoIterator<Item = Range<f64>>) -> Self {
        self.shade("missing data", Colour::Grey, ranges)
    }

    /// A horizontal guide.
    pub fn level(mut self, y: f64, label: &str) -> Self {
        self.levels.push((y, label.to_owned()));
        self
    }

    /// A vertical guide.
    pub fn marker(mut self, x: f64, label: &str) -> Self {
        self.markers.push((x, label.to_owned()));
        self
    }

    /// Text beside a point.
    pub fn label(mut self, x: f64, y: f64, text: &str) -> Self {
        self.labels.push(((x, y), text.to_owned()));
        self
    }

    fn spans(self, name: &str, colour: Colour, given: impl IntoIterator<Item = Range<f64>>, solid: bool) -> Self {
        let mut ranges: Vec<Range<f64>> = Vec::new();
        for range in given {
            match ranges.last_mut() {
                Some(last) if range.start <= last.end => last.end = last.end.max(range.end),
                _ => ranges.push(range),
            }
        }
        if ranges.is_empty() { self } else { self.layer(name, colour, Shape::Spans { ranges, solid }) }
    }

    fn layer(mut self, name: &str, colour: Colour, shape: Shape) -> Self {
        self.layers.push(Layer { name: name.to_owned(), colour, shape });
        self
    }
}

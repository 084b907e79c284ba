//! Line plots as inline SVG, for the HTML pages.

use maud::{Markup, html};

const WIDTH: f64 = 640.0;
const HEIGHT: f64 = 320.0;
/// The left, right, top and bottom edges of the area in which the data is drawn.
const AREA: [f64; 4] = [64.0, WIDTH - 20.0, 12.0, HEIGHT - 44.0];
const COLOURS: usize = 8;
/// Lines differ in more than colour.
const DASHES: [&str; 4] = ["none", "7 3", "2 3", "9 3 2 3"];

pub struct Plot<'a> {
    pub title: &'a str,
    pub x_label: &'a str,
    pub y_label: &'a str,
    pub series: Vec<Series>,
}

pub struct Series {
    pub name: String,
    /// The points in the order in which they are drawn. All must be finite.
    pub points: Vec<(f64, f64)>,
}

impl Plot<'_> {
    /// `reading` says what the axes count, and what to look for.
    pub fn render(&self, reading: &str) -> Markup {
        let [left, right, top, bottom] = AREA;
        let points = || self.series.iter().flat_map(|series| &series.points);
        let x = Axis::new(points().map(|&(x, _)| x), left, right);
        let y = Axis::new(points().map(|&(_, y)| y).chain([0.0]), bottom, top);
        let coordinates = |series: &Series| -> String {
            let points = series.points.iter();
            points.map(|&(across, up)| format!("{},{} ", x.place(across), y.place(up))).collect()
        };
        let line = |index: usize, points: String| {
            let style = format!("stroke: var(--series-{})", index % COLOURS);
            html! { polyline points=(points) style=(style) stroke-dasharray=(DASHES[index % DASHES.len()]) {} }
        };
        html! {
            figure.plot {
                figcaption { (self.title) }
                svg viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } role="img" aria-label=(self.title) {
                    @for (at, label) in y.ticks() {
                        line.grid x1=(left) x2=(right) y1=(at) y2=(at) {}
                        text x=(left - 8.0) y=(at + 4.0) text-anchor="end" { (label) }
                    }
                    @for (at, label) in x.ticks() {
                        text x=(at) y=(bottom + 18.0) text-anchor="middle" { (label) }
                    }
                    text x=((left + right) / 2.0) y=(HEIGHT - 6.0) text-anchor="middle" { (self.x_label) }
                    text transform={ "translate(12 " ((top + bottom) / 2.0) ") rotate(-90)" } text-anchor="middle" {
                        (self.y_label)
                    }
                    @for (index, series) in self.series.iter().enumerate() {
                        (line(index, coordinates(series)))
                    }
                }
                ul {
                    @for (index, series) in self.series.iter().enumerate() {
                        li { svg width="28" height="10" aria-hidden="true" { (line(index, "0,5 24,5".to_owned())) } (series.name) }
                    }
                }
                p.muted { (reading) }
            }
        }
    }
}

/// A range of values that starts and ends at round numbers, and where it is drawn.
struct Axis {
    /// The difference in value between two ticks.
    step: f64,
    /// The values of the first and the last tick, as multiples of `step`.
    first: f64,
    last: f64,
    /// The coordinates at which the first and the last tick are drawn.
    from: f64,
    to: f64,
}

impl Axis {
    fn new(values: impl Iterator<Item = f64> + Clone, from: f64, to: f64) -> Self {
        // There is nothing between two counts, such as of generations or of tests.
        let least_step =
            if values.clone().all(|value| value.fract() == 0.0) { 1.0 } else { 1e-300 };
        let least = values.clone().reduce(f64::min).unwrap_or(0.0);
        let most = values.reduce(f64::max).unwrap_or(1.0);
        let most = if most > least { most } else { least + least.abs().max(1.0) };
        let rough = ((most - least) / 6.0).max(least_step);
        let power = 10f64.powf(rough.log10().floor());
        let step = [1.0, 2.0, 5.0]
            .map(|digit| digit * power)
            .into_iter()
            .find(|&step| step >= rough)
            .unwrap_or(10.0 * power);
        Self {
            step,
            first: (least / step + 1e-9).floor(),
            last: (most / step - 1e-9).ceil(),
            from,
            to,
        }
    }

    fn place(&self, value: f64) -> f64 {
        let along = (value / self.step - self.first) / (self.last - self.first);
        ((self.from + along * (self.to - self.from)) * 10.0).round() / 10.0
    }

    fn ticks(&self) -> impl Iterator<Item = (f64, String)> {
        let decimals = (-self.step.log10().floor()).max(0.0) as usize;
        (0..=(self.last - self.first) as usize).map(move |tick| {
            let value = (self.first + tick as f64) * self.step;
            let is_long = decimals > 5 || self.step >= 1e7;
            let label =
                if is_long { format!("{value:.2e}") } else { format!("{value:.decimals$}") };
            (self.place(value), label)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_are_round_and_enclose_the_values() {
        let labels = |values: &[f64]| -> Vec<String> {
            Axis::new(values.iter().copied(), 0.0, 1.0).ticks().map(|(_, label)| label).collect()
        };
        assert_eq!(labels(&[0.0, 100.0]), ["0", "20", "40", "60", "80", "100"]);
        assert_eq!(labels(&[-0.12, 0.21]), ["-0.2", "-0.1", "0.0", "0.1", "0.2", "0.3"]);
        assert_eq!(labels(&[0.0, 1.0, 2.0]), ["0", "1", "2"]);
        assert_eq!(labels(&[]), ["0", "1"]);
    }
}

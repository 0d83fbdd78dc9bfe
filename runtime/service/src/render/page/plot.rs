//! Axes and lines, in SVG.

use maud::{Markup, html};

const WIDTH: f64 = 1100.0;
const LEFT: f64 = 46.0;
const RIGHT: f64 = WIDTH - 16.0;
/// Leaves room for a row of names.
pub const TOP: f64 = 24.0;
const FOOT: f64 = 38.0;

#[derive(Clone, Copy)]
pub struct Axis {
    pub low: f64,
    pub high: f64,
    is_log: bool,
}

impl Axis {
    pub fn linear(low: f64, high: f64) -> Self {
        Self { low, high: if high > low { high } else { low + 1.0 }, is_log: false }
    }

    /// From a round number to a round number. `None` if there are no values.
    pub fn around(values: impl IntoIterator<Item = f64>) -> Option<Self> {
        let (low, high) = extent(values)?;
        let step = step(if high - low > 1e-6 { (high - low) / 4.0 } else { high.abs().max(0.1) / 10.0 });
        let low = (low / step).floor();
        Some(Self::linear(low * step, (high / step).ceil().max(low + 1.0) * step))
    }

    /// Logarithmic, with a little room. Values that are not positive lie at its low end.
    pub fn log_around(values: impl IntoIterator<Item = f64>) -> Option<Self> {
        let (low, high) = extent(values.into_iter().filter(|&value| value > 0.0))?;
        Some(Self { low: low / 1.25, high: high * 1.25, is_log: true })
    }

    /// From 0 at the low end to 1 at the high.
    pub fn share(self, value: f64) -> f64 {
        let [value, low, high] =
            [value.clamp(self.low, self.high), self.low, self.high].map(|at| if self.is_log { at.ln() } else { at });
        (value - low) / (high - low)
    }

    /// At most one more than `most` round values, none of them closer than `least`.
    fn ticks(self, most: f64, least: f64) -> Vec<f64> {
        let ticks: Vec<f64> = if self.is_log && self.high > 10.0 * self.low {
            let decades = self.low.log10().floor() as i32..=self.high.log10() as i32;
            let is_roomy = 3.0 * (self.high / self.low).log10() <= most;
            let digits: &[f64] = if is_roomy { &[1.0, 2.0, 5.0] } else { &[1.0] };
            decades.flat_map(|power| digits.iter().map(move |digit| digit * 10f64.powi(power))).collect()
        } else {
            let step = step((self.high - self.low) / most).max(least);
            (0..=most as u32 + 1).map(|index| ((self.low / step).floor() + f64::from(index)) * step).collect()
        };
        ticks.into_iter().filter(|tick| (self.low - 1e-9..=self.high + 1e-9).contains(tick)).collect()
    }
}

pub fn extent(values: impl IntoIterator<Item = f64>) -> Option<(f64, f64)> {
    values.into_iter().map(|value| (value, value)).reduce(|(low, high), (value, _)| (low.min(value), high.max(value)))
}

/// The least of 1, 2, 5, 10, 20 and so on, or of their tenths, that reaches `rough`.
fn step(rough: f64) -> f64 {
    let unit = 10f64.powf(rough.log10().floor());
    [1.0, 2.0, 5.0].into_iter().map(|digit| digit * unit).find(|&step| step >= rough * 0.999).unwrap_or(10.0 * unit)
}

/// Without the dust that sums of tenths gather.
fn tidy(value: f64, per_unit: f64) -> f64 {
    (value * per_unit).round() / per_unit
}

pub struct Plot {
    pub across: Axis,
    pub up: Axis,
    /// Of the area within the axes.
    pub height: f64,
}

impl Plot {
    pub fn x(&self, value: f64) -> f64 {
        tidy(LEFT + (RIGHT - LEFT) * self.across.share(value), 10.0)
    }

    pub fn y(&self, value: f64) -> f64 {
        tidy(TOP + self.height * (1.0 - self.up.share(value)), 10.0)
    }

    /// The outline of a rectangle between these values.
    pub fn block(&self, [left, right]: [f64; 2], [low, high]: [f64; 2]) -> String {
        format!("M{} {}H{}V{}H{0}z", self.x(left), self.y(low), self.x(right), self.y(high))
    }

    /// It breaks where points are more than `reach` apart. Points that are few, or alone, get a dot.
    pub fn line(&self, name: &str, colour: &str, points: &[[f64; 2]], reach: f64) -> Markup {
        let place = |&[x, y]: &[f64; 2]| format!("{} {}", self.x(x), self.y(y));
        let pieces = || points.chunk_by(|a, b| b[0] - a[0] <= reach);
        let path = pieces().map(|piece| format!("M{}", piece.iter().map(place).collect::<Vec<_>>().join("L")));
        let dots = pieces().filter(|piece| piece.len() == 1 || points.len() <= 24).flatten();
        html! {
            g.series stroke=(colour) {
                title { (name) }
                path.line d=(path.collect::<String>()) {}
                path.dots d=(dots.map(|point| format!("M{}h0", place(point))).collect::<String>()) {}
            }
        }
    }

    /// A dashed line across.
    pub fn rule(&self, value: f64) -> Markup {
        html! {
            path.rule d={ "M" (LEFT) " " (self.y(value)) "H" (RIGHT) } {}
        }
    }

    /// `unit` names the axis across, whose ticks are at least `least` apart.
    pub fn draw(&self, name: &str, (unit, least): (&str, f64), behind: Markup, content: Markup) -> Markup {
        let bottom = TOP + self.height;
        html! {
            div.scroll {
                svg viewBox={ "0 0 " (WIDTH) " " (bottom + FOOT) } role="img" aria-label=(name) {
                    (behind)
                    @for tick in self.up.ticks((self.height / 22.0).clamp(2.0, 8.0).floor(), 0.0) {
                        path.grid d={ "M" (LEFT) " " (self.y(tick)) "H" (RIGHT) } {}
                        text x=(LEFT - 7.0) y=(self.y(tick) + 4.0) text-anchor="end" { (tidy(tick, 1e6)) }
                    }
                    path.axis d={ "M" (LEFT) " " (bottom) "H" (RIGHT) } {}
                    @for tick in self.across.ticks(12.0, least) {
                        path.axis d={ "M" (self.x(tick)) " " (bottom) "v4" } {}
                        text x=(self.x(tick)) y=(bottom + 18.0) text-anchor="middle" { (tidy(tick, 1e6)) }
                    }
                    text x=(LEFT.midpoint(RIGHT)) y=(bottom + 34.0) text-anchor="middle" { (unit) }
                    (content)
                }
            }
        }
    }
}

//! A scenario's table: figures of each run, beside those that a paper has published.

use serde::{Deserialize, Serialize};
use toml::{Table, Value};

use super::file::{find_name, strictly};
use crate::{
    LegReport, Report, Updates,
    score::{mean, rounded},
};

const MOST_COLUMNS: usize = 1000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    #[default]
    Miou,
    ClassAccuracy,
    Error,
    FullUpdates,
    /// Of the whole run.
    Fps,
}

/// A column of the table and, once a run is done, a cell.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Figure {
    pub measure: Measure,
    /// `None` for the mean of all.
    pub round: Option<u32>,
    pub leg: Option<String>,
    pub ours: Option<f64>,
    pub published: Option<f64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ColumnsTable {
    measure: Measure,
    rounds: Vec<u32>,
    legs: Vec<String>,
}

#[derive(Default)]
pub struct Layout {
    columns: Vec<Figure>,
    /// A name, and a figure for each column.
    published: Vec<(String, Vec<Option<f64>>)>,
}

/// Each of `values`, or else one `None`.
fn or_all<T: Clone>(values: &[T]) -> Vec<Option<T>> {
    if values.is_empty() { vec![None] } else { values.iter().cloned().map(Some).collect() }
}

impl Figure {
    /// The columns of one `[[columns]]`. `leg_named` gives a leg's own spelling.
    pub fn read(table: &Table, leg_named: impl Fn(&str) -> Result<String, String>) -> Result<Vec<Self>, String> {
        let ColumnsTable { measure, rounds, legs } = strictly(table, &[])?;
        if rounds.contains(&0) || rounds.len().max(1).saturating_mul(legs.len().max(1)) > MOST_COLUMNS {
            return Err(format!("rounds count from 1, and {MOST_COLUMNS} columns are the most"));
        } else if measure == Measure::Fps && rounds.len() + legs.len() > 0 {
            return Err("fps is of the whole run, so it takes no rounds or legs".into());
        }
        let legs = or_all(&legs.iter().map(|leg| leg_named(leg)).collect::<Result<Vec<_>, _>>()?);
        let column = |round, leg: &Option<String>| Self { measure, round, leg: leg.clone(), ..Self::default() };
        Ok(or_all(&rounds).into_iter().flat_map(|round| legs.iter().map(move |leg| column(round, leg))).collect())
    }

    fn of(&self, report: &Report) -> Option<f64> {
        let is_in = |leg: &&LegReport| {
            self.round.is_none_or(|round| round == leg.round) && self.leg.as_ref().is_none_or(|name| *name == leg.leg)
        };
        let legs = || report.legs.iter().filter(is_in);
        let mean_of = |score: fn(&LegReport) -> Option<f64>| mean(&legs().filter_map(score).collect::<Vec<_>>());
        let sum = |count: fn(Updates) -> u64| legs().map(|leg| count(leg.updates)).sum();
        match self.measure {
            Measure::Miou => mean_of(|leg| leg.miou),
            Measure::ClassAccuracy => mean_of(|leg| leg.class_accuracy),
            Measure::Error => mean_of(|leg| leg.errors.error),
            Measure::FullUpdates => Updates { full: sum(|all| all.full), adapter: sum(|all| all.adapter), skipped: 0 }
                .full_share()
                .map(rounded),
            Measure::Fps => (report.seconds > 0.0).then(|| report.frames as f64 / report.seconds),
        }
    }

    fn heading(&self) -> [String; 3] {
        let measure = match self.measure {
            Measure::Miou => "mIoU",
            Measure::ClassAccuracy => "acc",
            Measure::Error => "error",
            Measure::FullUpdates => "full %",
            Measure::Fps => "fps",
        };
        let round = self.round.map_or("all".into(), |round| round.to_string());
        [measure.into(), round, self.leg.clone().unwrap_or("all".into())]
    }
}

impl Layout {
    /// `published` is a list of rows, each a name and then a figure or a dash for each column.
    pub fn new(columns: Vec<Figure>, published: Option<&Value>) -> Result<Self, String> {
        let row = |row: &Value| {
            let (name, figures) =
                row.as_array()?.split_first().filter(|(_, figures)| figures.len() == columns.len())?;
            let figure = |figure: &Value| match figure.as_str() {
                Some("-") => Some(None),
                _ => figure.clone().try_into::<f64>().ok().filter(|figure| figure.is_finite()).map(Some),
            };
            Some((name.as_str()?.to_owned(), figures.iter().map(figure).collect::<Option<_>>()?))
        };
        let rows = published.map_or(&[][..], |rows| rows.as_array().map_or(std::slice::from_ref(rows), Vec::as_slice));
        let published = rows.iter().zip(1..).map(|(each, number)| {
            row(each).filter(|_| !columns.is_empty()).ok_or(format!(
                "published row {number}: give a list of a name and then a number or \"-\" for each of the {} columns \
                 that [[columns]] asks for",
                columns.len()
            ))
        });
        Ok(Self { published: published.collect::<Result<_, _>>()?, columns })
    }

    fn row_of(&self, run: &str) -> Option<usize> {
        find_name(run, &self.published.iter().map(|(name, _)| name).collect::<Vec<_>>())
    }

    /// The row of the `run` that gave `report`.
    pub fn figures(&self, run: &str, report: &Report) -> Vec<Figure> {
        let published = self.row_of(run).map(|row| &self.published[row].1);
        let figure = |(at, column): (usize, &Figure)| Figure {
            ours: column.of(report),
            published: published.and_then(|figures| figures[at]),
            ..column.clone()
        };
        self.columns.iter().enumerate().map(figure).collect()
    }

    /// With each run's name and figures. `None` if it has no columns.
    pub fn text(&self, runs: &[(String, Vec<Figure>)]) -> Option<String> {
        self.columns.first()?;
        let line = |name: &str, whose: &str, figures: &mut dyn Iterator<Item = Option<f64>>| -> Vec<String> {
            let cells = figures.zip(&self.columns).map(|(figure, column)| {
                let decimals = if column.measure == Measure::Fps { 3 } else { 1 + usize::from(whose == "ours") };
                figure.map_or("-".into(), |figure| format!("{figure:.decimals$}"))
            });
            [name.into(), whose.into()].into_iter().chain(cells).collect()
        };
        let heading = |(at, name): (usize, &str)| {
            [String::new(), name.into()]
                .into_iter()
                .chain(self.columns.iter().map(|column| column.heading()[at].clone()))
                .collect()
        };
        let mut rows: Vec<Vec<String>> = ["", "round", "leg"].into_iter().enumerate().map(heading).collect();
        for (name, figures) in runs {
            rows.push(line(name, "ours", &mut figures.iter().map(|figure| figure.ours)));
            rows.extend(
                self.row_of(name).map(|_| line("", "published", &mut figures.iter().map(|figure| figure.published))),
            );
        }
        let played: Vec<usize> = runs.iter().filter_map(|(name, _)| self.row_of(name)).collect();
        for (_, (name, figures)) in self.published.iter().enumerate().filter(|(row, _)| !played.contains(row)) {
            rows.push(line(name, "published only", &mut figures.iter().copied()));
        }
        let widths: Vec<usize> =
            (0..rows[0].len()).map(|at| rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0)).collect();
        let padded = |(at, (cell, &width)): (usize, (&String, &usize))| {
            if at < 2 { format!("{cell:<width$}") } else { format!("{cell:>width$}") }
        };
        let lines =
            rows.iter().map(|row| row.iter().zip(&widths).enumerate().map(padded).collect::<Vec<_>>().join("  "));
        Some(lines.collect::<Vec<_>>().join("\n"))
    }
}

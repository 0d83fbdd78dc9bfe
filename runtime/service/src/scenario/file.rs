//! Reads a scenario file. `docs/scenarios.md` describes it.

use std::{
    num::{NonZeroU32, NonZeroU64},
    path::{Path, PathBuf},
};

use acclimate_pipelines::{Simulator, Weather, has_extension};
use serde::{Deserialize, de::DeserializeOwned};
use toml::{Table, Value};

use super::{
    Part, Run, Scenario, Sweep,
    expectation::Expectation,
    fault::Fault,
    needs::Needs,
    table::{Figure, Layout},
};
use crate::{
    Error, Method, Pace, Rate,
    config::{
        self,
        layers::{Layer, check_keys, keys_of, take},
    },
    leg::{Leg, name_apart},
    site::parsed,
};

/// Of each kind.
const MOST_TABLES: usize = 1000;
const OTHERS: [&str; 9] = ["leg", "run", "fault", "expect", "sweep", "columns", "published", "obtain", "drive"];

#[derive(Default, Deserialize)]
#[serde(default)]
struct Top {
    name: Option<String>,
    rounds: Option<NonZeroU32>,
    #[serde(deserialize_with = "parsed")]
    pace: Option<Pace>,
    rate: Option<Rate>,
    seed: Option<u64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct LegTable {
    source: Option<String>,
    name: Option<String>,
    labels: Option<PathBuf>,
    #[serde(deserialize_with = "parsed")]
    weather: Option<Weather>,
    start: u64,
    frames: Option<NonZeroU64>,
    still: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RunTable {
    name: Option<String>,
    #[serde(deserialize_with = "parsed")]
    method: Option<Method>,
}

pub fn is_scenario(path: &Path) -> bool {
    has_extension(path, &["toml"]) && !path.is_dir()
}

/// A table that has the keys of `T`, and perhaps `others`.
pub fn strictly<T: DeserializeOwned>(table: &Table, others: &[&str]) -> Result<T, String> {
    check_keys(table, "", &[keys_of::<T>(), others].concat()).and_then(|()| take(table, ""))
}

impl Scenario {
    /// Of `file`, which was read from `path`. `rounds` goes over the file's. If a leg cannot be opened, `needs` is told,
    /// and the scenario is then fit for finding other mistakes and for no more.
    pub(super) fn read(path: &Path, file: &Layer, rounds: Option<u32>, needs: &mut Needs) -> Result<Self, Error> {
        let top: Top = strictly(&file.table, &[&OTHERS[..], &config::keys()].concat()).map_err(|e| file.refuse(e))?;
        let tables: Vec<LegTable> = each(file, "leg", |table| strictly(table, &[]))?;
        if tables.is_empty() {
            return Err(file.refuse("it has no legs; add one, such as [[leg]] with source = \"sim:\"".into()));
        }
        let (mut given, mut parts) = (Vec::new(), Vec::new());
        for (table, number) in tables.into_iter().zip(1..) {
            let source = PathBuf::from(table.source.as_deref().unwrap_or_default());
            match parts_of(table, &file.folder) {
                Ok((path, own)) => {
                    given.push(path);
                    parts.extend(own);
                }
                Err(problem) => needs.lacks(&source, format!("leg {number}: {problem}")),
            }
        }
        name_apart(parts.iter_mut().map(|part| &mut part.leg.name));

        let own_rounds = top.rounds.map_or(1, Into::into);
        let mut scenario = Self::of_parts(parts, &given, rounds.unwrap_or(own_rounds));
        (scenario.pace, scenario.seed, scenario.is_short) = (top.pace, top.seed, scenario.rounds < own_rounds);
        scenario.rate = top.rate.map(Into::into).or(scenario.rate);
        scenario.settings = vec![settings_of(file, &file.table)];
        scenario.sweep = Sweep::read(file, &file.table).map_err(|problem| file.refuse(problem))?;
        scenario.runs = each(file, "run", |table| {
            let RunTable { name, method } = strictly(table, &[&config::keys()[..], &["sweep"]].concat())?;
            let name = name.or(method.map(|method| method.name().into())).ok_or("give it a name or a method")?;
            let (settings, sweep) = (Some(settings_of(file, table)), Sweep::read(file, table)?);
            Ok(Run { name: Some(name), method, settings, sweep })
        })?;
        name_apart(scenario.runs.iter_mut().flat_map(|run| &mut run.name));
        let leg_named = |name: &str| match needs.is_met() {
            true => scenario.part_named(name).map(|part| scenario.parts[part].leg.name.clone()),
            false => Ok(name.into()),
        };
        let columns = each(file, "columns", |table| Figure::read(table, leg_named))?.concat();
        scenario.layout = Layout::new(columns, file.table.get("published")).map_err(|problem| file.refuse(problem))?;
        if needs.is_met() {
            scenario.faults = each(file, "fault", |table| Fault::read(table, &scenario))?;
            let expectations = each(file, "expect", |table| Expectation::read(table, &scenario, &file.folder))?;
            scenario.expectations = expectations.into_iter().flatten().collect();
        }
        scenario
            .inputs
            .extend(scenario.expectations.iter().flat_map(Expectation::baseline).chain([path]).map(Into::into));
        Ok(scenario)
    }

    /// The index of the leg that has this name, in any letter case.
    pub(super) fn part_named(&self, name: &str) -> Result<usize, String> {
        let names: Vec<&str> = self.parts.iter().map(|part| part.leg.name.as_str()).collect();
        find_name(name, &names).ok_or_else(|| format!("no leg is named `{name}`; there are: {}", names.join(", ")))
    }
}

/// The very name, or else one that differs in letter case.
pub fn find_name(name: &str, names: &[impl AsRef<str>]) -> Option<usize> {
    let (mut names, lower) = (names.iter().map(AsRef::as_ref), name.trim().to_lowercase());
    names.clone().position(|known| known == name).or_else(|| names.position(|known| known.to_lowercase() == lower))
}

/// The settings in a `table` of `file`.
pub fn settings_of(file: &Layer, table: &Table) -> Layer {
    let known = config::keys();
    file.with(table.clone().into_iter().filter(|(key, _)| known.contains(&key.as_str())).collect())
}

/// Reads each `[[key]]`. One `[key]` is as good, and so is a leg that is only its source.
pub fn each<T>(file: &Layer, key: &str, mut read: impl FnMut(&Table) -> Result<T, String>) -> Result<Vec<T>, Error> {
    let values = match file.table.get(key) {
        Some(Value::Array(values)) => &values[..],
        single => single.map_or(&[][..], std::slice::from_ref),
    };
    if values.len() > MOST_TABLES {
        return Err(file.refuse(format!("it has {} [[{key}]] tables, and {MOST_TABLES} are the most", values.len())));
    }
    let read = values.iter().zip(1..).map(|(value, number)| {
        let read = match value {
            Value::Table(table) => read(table),
            Value::String(_) if key == "leg" => read(&Table::from_iter([("source".into(), value.clone())])),
            _ => Err(format!("it is a table: write [[{key}]]")),
        };
        read.map_err(|problem| file.refuse(format!("{key} {number}: {problem}")))
    });
    read.collect()
}

/// The source, and its legs.
fn parts_of(table: LegTable, folder: &Path) -> Result<(PathBuf, Vec<Part>), String> {
    let LegTable { source, name, labels, weather, start, frames, still } = table;
    let source = source.as_deref().map(str::trim).filter(|source| !source.is_empty()).ok_or("it has no source")?;
    let given = if Simulator::named(source.as_ref()).is_some() { source.into() } else { folder.join(source) };
    let legs = Leg::open_any(&given, labels.map(|labels| folder.join(labels)).as_deref());
    let legs = legs.map_err(|error| error.to_string())?;
    let several = legs.len() > 1;
    let parts = legs.into_iter().map(|mut leg| {
        let left = leg.len().saturating_sub(start);
        let frames = frames.map_or(left, Into::into);
        if left == 0 || (frames > left && !still) {
            return Err(format!("{} has {} frames, too few for this start and frames", leg.name, leg.len()));
        }
        if let Some(name) = name.as_deref().filter(|name| !name.trim().is_empty()) {
            leg.name = if several { format!("{name}-{}", leg.name.trim_start_matches("sim-")) } else { name.into() };
        }
        leg.weather = leg.weather.then(&weather.clone().unwrap_or_default());
        Ok(Part { leg, start, frames, is_still: still })
    });
    Ok((given, parts.collect::<Result<_, String>>()?))
}

//! Sweeps: a run for each value of a setting, and with several settings for each combination.

use toml::{Table, Value};

use crate::{Error, Options, config::layers::Layer, site::Site};

pub const MOST_POINTS: usize = 1000;

#[derive(Clone, Debug, Default)]
pub struct Sweep(Vec<Axis>);

#[derive(Clone, Debug)]
struct Axis {
    /// With its table, as in `adapt.lr`.
    key: String,
    /// Each as it is shown, and as a layer.
    values: Vec<(String, Layer)>,
}

impl Sweep {
    /// Of each `KEY=A,B,...`.
    pub fn of_arguments(arguments: &[String]) -> Result<Self, Error> {
        let axis = |argument: &String| {
            let misshapen = || Error::BadInput("--sweep: write KEY=VALUES, such as adapt.tau0=0.8,0.9,0.99".into());
            let (key, values) = argument.split_once('=').ok_or_else(misshapen)?;
            let values = values.trim().trim_matches(['[', ']']).split(',').map(str::trim).map(|value| {
                let value = Some(value).filter(|value| !value.is_empty()).ok_or_else(misshapen)?;
                Ok((value.into(), Layer::of_pair("--sweep", &format!("{key}={value}"))?))
            });
            Ok::<_, Error>(Self(vec![Axis {
                key: key.trim().to_lowercase(),
                values: values.collect::<Result<_, Error>>()?,
            }]))
        };
        arguments.iter().try_fold(Self::default(), |sweep, argument| Ok(sweep.and(&axis(argument)?)))
    }

    /// Of the `sweep` in a `table` of `file`, if there is one.
    pub(super) fn read(file: &Layer, table: &Table) -> Result<Self, String> {
        let mut sweep = Self::default();
        table.get("sweep").map_or(Ok(()), |value| sweep.add(file, &[], value)).map(|()| sweep)
    }

    fn add(&mut self, file: &Layer, path: &[&str], value: &Value) -> Result<(), String> {
        match value {
            Value::Table(table) => table.iter().try_for_each(|(key, value)| {
                self.add(file, &path.iter().copied().chain(key.split('.')).collect::<Vec<_>>(), value)
            }),
            Value::Array(values) if !values.is_empty() && !path.is_empty() => {
                let point = |value: &Value| {
                    let nest = |inner: Value, key: &&str| Table::from_iter([(key.to_string(), inner)]);
                    let innermost = nest(value.clone(), &path[path.len() - 1]);
                    let table = path.iter().rev().skip(1).fold(innermost, |inner, key| nest(inner.into(), key));
                    (value.as_str().map_or(value.to_string(), Into::into), file.with(table))
                };
                self.0.push(Axis { key: path.join("."), values: values.iter().map(point).collect() });
                Ok(())
            }
            _ => Err(format!(
                "{}: give a setting and a list of its values, such as sweep.adapt.tau0 = [0.8, 0.9]",
                [&["sweep"], path].concat().join(".")
            )),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Where both sweep one setting, `other` has its way.
    pub fn and(&self, other: &Self) -> Self {
        let own = self.0.iter().filter(|axis| other.0.iter().all(|other| other.key != axis.key));
        Self(own.chain(&other.0).cloned().collect())
    }

    /// `options` at each point, with what sets that apart, as in ` tau0=0.8 seed=1`.
    pub fn points(&self, options: Options) -> Result<Vec<(String, Options)>, Error> {
        // The method comes first, as one that does not learn is played once for all values of `adapt`.
        let (methods, others): (Vec<_>, Vec<_>) = self.0.iter().partition(|axis| axis.key == "method");
        if self.0.iter().map(|axis| axis.values.len()).fold(1, usize::saturating_mul) > MOST_POINTS {
            return Err(Error::BadInput(format!("a sweep may have at most {MOST_POINTS} combinations")));
        }
        methods.into_iter().chain(others).try_fold(vec![(String::new(), options)], |points, axis| {
            let mut more = Vec::new();
            for (label, options) in points {
                let short = axis.key.strip_prefix("adapt.");
                if short.is_some() && options.method.settings().is_none() {
                    more.push((label, options));
                    continue;
                }
                for (shown, layer) in &axis.values {
                    let label = format!("{label} {}={shown}", short.unwrap_or(&axis.key));
                    more.push((label, at(options.clone(), &axis.key, layer)?));
                }
            }
            Ok(more)
        })
    }
}

/// A swept value goes over all else, even an option of the same name.
fn at(mut options: Options, key: &str, layer: &Layer) -> Result<Options, Error> {
    if let Some(seed) = layer.table.get("seed") {
        let seed = seed.as_integer().and_then(|seed| seed.try_into().ok());
        options.seed = seed.ok_or_else(|| layer.refuse("a seed is a whole number from 0".into()))?;
        return Ok(options);
    }
    options.layers.push(layer.clone());
    options.site = Site::load(&options.layers)?;
    let job = options.site.job.clone();
    match key {
        "model" => options.model = job.model,
        "method" => options.method = job.method.unwrap_or_default(),
        "engine" => options.engine = job.engine.unwrap_or(options.engine),
        "size" => options.size = job.size,
        "threads" => options.threads = job.threads.map(Into::into),
        _ => {}
    }
    Ok(options)
}

//! The configuration file and each `--set`, as TOML, and reading a table of them strictly.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use acclimate_pipelines::hide_passwords;
use serde::de::DeserializeOwned;
use serde_aux::serde_introspection::serde_introspect;
use toml::{Table, Value};

use crate::Error;

const MAX_FILE_BYTES: u64 = 1 << 20;

/// Each goes over those before it. Keys are in lower case.
#[derive(Clone, Debug, Default)]
pub struct Layers {
    pub file: Option<PathBuf>,
    layers: Vec<Layer>,
}

#[derive(Clone, Debug)]
pub struct Layer {
    /// What errors call it.
    name: String,
    pub table: Table,
    /// What its relative paths start from.
    pub folder: PathBuf,
}

impl Layer {
    pub fn read(path: &Path) -> Result<Self, Error> {
        Ok(Self::of(path, read(path).and_then(lowered).map_err(|problem| Error::bad_input(path, problem))?))
    }

    /// `table` came from the file at `path`.
    pub fn of(path: &Path, table: Table) -> Self {
        Self { name: path.display().to_string(), table, folder: path.parent().unwrap_or(path).into() }
    }

    /// Another table of the same file.
    pub fn with(&self, table: Table) -> Self {
        Self { table, name: self.name.clone(), folder: self.folder.clone() }
    }

    /// The same, for a part of the file that errors are to `name`.
    pub fn part(&self, name: &str, table: Table) -> Self {
        Self { name: format!("{}: {name}", self.name), ..self.with(table) }
    }

    /// `KEY=VALUE`, as it came after `option`.
    pub fn of_pair(option: &str, pair: &str) -> Result<Self, Error> {
        let shown = pair
            .split_once('=')
            .map_or(hide_passwords(pair), |(key, value)| format!("{key}={}", hide_passwords(value)));
        let layer = Self { name: format!("{option} {shown}"), table: Table::new(), folder: PathBuf::new() };
        let table = parse_pair(pair).and_then(lowered).map_err(|problem| layer.refuse(problem))?;
        Ok(Self { table, ..layer })
    }

    pub fn refuse(&self, problem: String) -> Error {
        Error::BadInput(format!("{}: {problem}", self.name))
    }
}

impl Layers {
    pub fn read(file: Option<&Path>, pairs: &[String]) -> Result<Self, Error> {
        let layers = Vec::from_iter(file.map(Layer::read).transpose()?);
        let mut layers = Self { file: file.map(Into::into), layers };
        pairs.iter().try_for_each(|pair| layers.set(pair)).map(|()| layers)
    }

    /// Adds `KEY=VALUE`.
    pub fn set(&mut self, pair: &str) -> Result<(), Error> {
        Layer::of_pair("--set", pair).map(|layer| self.push(layer))
    }

    pub fn push(&mut self, layer: Layer) {
        self.layers.push(layer);
    }

    /// These, over `lower`.
    pub fn over(&self, lower: impl IntoIterator<Item = Layer>) -> Self {
        Self { file: self.file.clone(), layers: lower.into_iter().chain(self.layers.clone()).collect() }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Layer> {
        self.layers.iter()
    }

    /// Those that were not in the file.
    pub fn pairs(&self) -> impl Iterator<Item = &Layer> {
        self.iter().skip(self.file.iter().len())
    }
}

/// The keys of the struct `T`.
pub fn keys_of<T: DeserializeOwned>() -> &'static [&'static str] {
    serde_introspect::<T>()
}

/// Refuses a key that is not `known`, and names the nearest that is. `within` is the table's name, or empty.
pub fn check_keys(table: &Table, within: &str, known: &[&str]) -> Result<(), String> {
    let Some(key) = table.keys().find(|key| !known.contains(&key.as_str())) else { return Ok(()) };
    let likeness =
        |other: &&&str| strsim::jaro_winkler(key, other) + strsim::normalized_damerau_levenshtein(key, other);
    let nearest = known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))).unwrap_or(&"");
    let (key, dot) = (hide_passwords(key), if within.is_empty() { "" } else { "." });
    Err(format!(
        "unknown setting `{within}{dot}{key}`; did you mean `{within}{dot}{nearest}`? There are: {}",
        known.join(", ")
    ))
}

/// The keys of `table` that `T` has, as a `T`.
pub fn take<T: DeserializeOwned>(table: &Table, within: &str) -> Result<T, String> {
    let own = table.iter().filter(|(key, _)| keys_of::<T>().contains(&key.as_str()));
    let own: Table = own.map(|(key, value)| (key.clone(), value.clone())).collect();
    serde_path_to_error::deserialize(own).map_err(|error| {
        // The message may quote a value, and that may be an address in the wrong place.
        let (message, dot) = (error.inner().message(), if within.is_empty() { "" } else { "." });
        let quoted = error.path().iter().next().and_then(|key| table.get(&key.to_string())?.as_str());
        let has_secret = quoted.is_some_and(|text| hide_passwords(text) != text) || hide_passwords(message) != message;
        format!("{within}{dot}{}: {}", error.path(), if has_secret { "that is not a valid value" } else { message })
    })
}

fn lowered(table: Table) -> Result<Table, String> {
    let mut lower = Table::new();
    for (key, value) in table {
        let value = lowered_within(value)?;
        match (lower.get_mut(&key.trim().to_lowercase()), value) {
            (None, value) => drop(lower.insert(key.trim().to_lowercase(), value)),
            (Some(Value::Table(first)), Value::Table(second)) if second.keys().all(|key| !first.contains_key(key)) => {
                first.extend(second);
            }
            _ => return Err(format!("`{key}` is given twice, in different letter case")),
        }
    }
    Ok(lower)
}

fn lowered_within(value: Value) -> Result<Value, String> {
    match value {
        Value::Table(inner) => lowered(inner).map(Value::Table),
        Value::Array(values) => values.into_iter().map(lowered_within).collect::<Result<_, _>>().map(Value::Array),
        other => Ok(other),
    }
}

fn read(path: &Path) -> Result<Table, String> {
    let mut text = String::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_string(&mut text))
        .map_err(|e| e.to_string())?;
    if text.len() as u64 > MAX_FILE_BYTES {
        return Err("a configuration or a scenario may be at most 1 MiB".into());
    }
    text.parse().map_err(|error: toml::de::Error| {
        let line =
            1 + text.bytes().take(error.span().map_or(0, |span| span.start)).filter(|&byte| byte == b'\n').count();
        format!("line {line}: {}", error.message())
    })
}

fn parse_pair(pair: &str) -> Result<Table, String> {
    let (key, text) = pair.split_once('=').ok_or("write KEY=VALUE, such as adapt.lr=1e-4")?;
    let (text, lower) = (text.trim(), text.trim().to_lowercase());
    // A shell has eaten any quotes, and people write `.99`, which TOML does not allow.
    let value =
        [text, &lower].into_iter().find_map(|text| text.parse().ok()).or_else(|| lower.parse().ok().map(Value::Float));
    // A drill's fault is a word, though TOML reads it as a number.
    let value = value.filter(|_| lower != "nan" || !key.to_lowercase().contains("drill")).unwrap_or(text.into());
    let mut names = key.rsplitn(3, '.');
    let innermost = Table::from_iter([(names.next().unwrap_or_default().into(), value)]);
    Ok(names.fold(innermost, |inner, name| Table::from_iter([(name.into(), inner.into())])))
}

//! Finds all the data and weights that a scenario lacks, so that one message names them, before any work.

use std::path::{Path, PathBuf};

use toml::Value;

use crate::{
    Error, Observer, Options,
    config::layers::Layer,
    model::{Found, Hub},
};

pub struct Needs {
    file: Layer,
    /// The `obtain` table: a file or folder beside the scenario, and how to get it.
    hints: Vec<(String, String)>,
    problems: Vec<String>,
}

impl Needs {
    pub fn of(file: &Layer) -> Result<Self, Error> {
        let hints = file.table.get("obtain").cloned().map(Value::try_into::<std::collections::BTreeMap<_, _>>);
        let hints =
            hints.transpose().map_err(|_| file.refuse("[obtain] holds a text for each folder's name".into()))?;
        Ok(Self { file: file.clone(), hints: hints.into_iter().flatten().collect(), problems: Vec::new() })
    }

    pub fn is_met(&self) -> bool {
        self.problems.is_empty()
    }

    /// `given` is as the scenario has it.
    pub fn lacks(&mut self, given: &Path, problem: String) {
        let root = given.iter().next().unwrap_or_default();
        let hint = self.hints.iter().find(|(name, _)| root.eq_ignore_ascii_case(name)).map(|(_, hint)| hint);
        let problem = match (hint, self.file.folder.join(root)) {
            (Some(hint), root) if !root.exists() => format!("{} is missing. It is {hint}", root.display()),
            _ => problem,
        };
        if !self.problems.contains(&problem) {
            self.problems.push(problem);
        }
    }

    /// Models on the hub are downloaded now, but only if nothing else is missing.
    pub fn find_models<'a>(&mut self, runs: impl Iterator<Item = &'a Options>, observer: &mut dyn Observer) {
        let mut models: Vec<(bool, &PathBuf, bool)> = runs
            .filter_map(|options| options.model.as_ref().map(|model| (Found::is_on_hub(model), model, options.offline)))
            .collect();
        models.sort();
        models.dedup();
        for (is_on_hub, model, offline) in models {
            let is_put_off = is_on_hub && !offline && !self.is_met();
            match Found::named(model, Hub::for_serving(offline || is_put_off, observer)) {
                Ok(_) => {}
                Err(_) if is_put_off => {
                    self.lacks(model, format!("{} is yet to be downloaded, once all else is there", model.display()))
                }
                Err(error) => self.lacks(model, error.to_string()),
            }
        }
    }

    pub fn check(&self) -> Result<(), Error> {
        match &self.problems[..] {
            [] => Ok(()),
            [problem] if self.hints.is_empty() => Err(self.file.refuse(problem.clone())),
            problems => Err(self.file.refuse(format!(
                "it lacks the following. --data DIR names another folder to look in.\n  {}",
                problems.join("\n  ")
            ))),
        }
    }
}

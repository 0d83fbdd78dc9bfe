//! All that one command plays: each run of each drive, at each point of its sweep, into one report.

use std::path::Path;

use super::{
    Scenario, Turn,
    file::{each, settings_of},
    needs::Needs,
};
use crate::{
    Error, Observer, Options, Paths, Report,
    config::layers::Layer,
    leg::name_apart,
    outputs::{check_distinct, check_report, write_reports},
};

pub struct Study {
    title: String,
    drives: Vec<(Scenario, Vec<Turn>)>,
}

impl Study {
    /// A mistake in the last run is found before the first is played.
    pub fn of(title: String, drives: Vec<Scenario>, options: &Options) -> Result<Self, Error> {
        let with_turns = |drive: Scenario| drive.turns(options).map(|turns| (drive, turns));
        Ok(Self { title, drives: drives.into_iter().map(with_turns).collect::<Result<_, _>>()? })
    }

    /// Of a scenario file. `rounds` goes over the file's.
    pub fn read(
        path: &Path,
        rounds: Option<u32>,
        options: &Options,
        observer: &mut dyn Observer,
    ) -> Result<Self, Error> {
        let mut file = Layer::read(path)?;
        file.folder = options.asked.data.clone().unwrap_or(file.folder);
        let (mut needs, tables) = (Needs::of(&file)?, each(&file, "drive", |table| Ok(table.clone()))?);
        file.table.remove("drive");
        let title = file.table.get("name").and_then(|name| name.as_str()).map(String::from);
        let title = title.unwrap_or(path.file_stem().unwrap_or_default().to_string_lossy().into());

        let mut drives = Vec::new();
        for (table, number) in tables.into_iter().zip(1..) {
            let name = table.get("name").and_then(|name| name.as_str()).map_or(format!("drive {number}"), Into::into);
            let own = file.part(&name, file.table.clone().into_iter().chain(table).collect());
            let mut drive = Scenario::read(path, &own, rounds, &mut needs)?;
            drive.settings.insert(0, settings_of(&file, &file.table));
            drives.push(Scenario { title: format!("{title}, {name}"), drive: Some(name), ..drive });
        }
        name_apart(drives.iter_mut().flat_map(|drive| &mut drive.drive));
        if drives.is_empty() {
            drives.push(Scenario { title: title.clone(), ..Scenario::read(path, &file, rounds, &mut needs)? });
        }
        let study = Self::of(title, drives, options)?;
        needs.find_models(study.turns().map(|turn| &turn.options), observer);
        needs.check().map(|()| study)
    }

    fn turns(&self) -> impl Iterator<Item = &Turn> {
        self.drives.iter().flat_map(|(_, turns)| turns)
    }

    /// Returns a report for each run, whether it met its expectations or not.
    pub fn play(self, options: &Options, paths: &Paths, observer: &mut dyn Observer) -> Result<Vec<Report>, Error> {
        let is_one = self.turns().count() == 1;
        if !is_one && paths.state.is_some() {
            return Err(Error::BadInput("runs that are compared cannot share a --state; play one at a time".into()));
        }
        paths.reports.iter().try_for_each(|path| check_report(path))?;
        let inputs = self.drives.iter().flat_map(|(drive, _)| &drive.inputs).chain(&options.layers.file);
        let inputs: Vec<_> = inputs.cloned().collect();
        check_distinct(paths, &inputs)?;

        let mut reports = Vec::new();
        for (mut drive, turns) in self.drives {
            let (mut rows, mut is_short) = (Vec::new(), drive.is_short);
            drive.inputs.clone_from(&inputs);
            for turn in &turns {
                let report = drive.play_turn(turn, is_one, paths, observer);
                if report.is_err() && !reports.is_empty() {
                    write_reports(&paths.reports, &self.title, &reports)?;
                }
                let mut report = report?;
                report.table = drive.layout.figures(turn.row(), &report);
                rows.push((turn.row().to_owned(), report.table.clone()));
                is_short |= report.frames + report.dropped < drive.frames();
                reports.push(report);
                if observer.wants_stop() {
                    break;
                }
            }
            if let Some(table) = drive.layout.text(&rows) {
                let caveat = if is_short { ". OURS IS CUT SHORT, and is of fewer frames than the table's" } else { "" };
                observer.table_done(&format!("{}{caveat}\n{table}", drive.title));
            }
            if observer.wants_stop() {
                break;
            }
        }
        write_reports(&paths.reports, &self.title, &reports).map(|()| reports)
    }
}

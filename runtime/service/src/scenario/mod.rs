//! A scenario: legs, the faults to inject, the runs to compare and what is expected of each.
//!
//! The model is given frames and nothing else: neither labels nor the ends of legs reach it.

mod expectation;
mod fault;
mod file;
mod gauge;
mod needs;
mod player;
mod recovery;
mod remote;
mod scorer;
mod shots;
mod study;
mod sweep;
mod table;

use std::path::{Path, PathBuf};

use acclimate_pipelines::{FrameRate, read_label};
pub use file::is_scenario;
pub use remote::BoxSettings;
pub use study::Study;
pub use sweep::Sweep;
pub use table::Figure;

use self::{expectation::Expectation, fault::Fault, sweep::MOST_POINTS, table::Layout};
use crate::{
    Error, Method, Observer, Options, Pace, Paths, Report,
    config::layers::Layer,
    drive::Route,
    leg::{Leg, footage, match_classes, name_apart},
    model::Footage,
    score::check_classes,
    session::size_of_frame,
};

pub struct Scenario {
    title: String,
    /// Its name, where a file has several.
    drive: Option<String>,
    parts: Vec<Part>,
    rounds: u32,
    /// Whether those are fewer than its file asks for.
    is_short: bool,
    footage: Footage,
    /// What its times are counted in, and its frames are played at.
    rate: Option<FrameRate>,
    pace: Option<Pace>,
    seed: Option<u64>,
    /// Under those of the command line.
    settings: Vec<Layer>,
    runs: Vec<Run>,
    /// Of every run.
    sweep: Sweep,
    layout: Layout,
    faults: Vec<Fault>,
    expectations: Vec<Expectation>,
    /// The files that it reads, which no output may replace.
    inputs: Vec<PathBuf>,
}

/// The stretch of a leg that is played.
struct Part {
    leg: Leg,
    start: u64,
    frames: u64,
    /// Whether the camera stands, and sees the first frame throughout.
    is_still: bool,
}

/// One pass through the scenario, from a fresh start.
#[derive(Clone, Default)]
struct Run {
    name: Option<String>,
    method: Option<Method>,
    settings: Option<Layer>,
    sweep: Sweep,
}

/// A run at one point of its sweep.
struct Turn {
    /// The run's name, or else its method's.
    run: String,
    /// With the values that are swept.
    name: Option<String>,
    options: Options,
}

impl Turn {
    /// What a table calls it.
    fn row(&self) -> &str {
        self.name.as_deref().unwrap_or(&self.run)
    }
}

impl Part {
    fn whole(leg: Leg) -> Self {
        Self { start: 0, frames: leg.len(), is_still: false, leg }
    }

    fn mask_folder(&self, round: u32) -> PathBuf {
        [round.to_string(), file_name(&self.leg.name)].iter().collect()
    }
}

/// A user's name for something, as the name of one file or folder.
fn file_name(name: &str) -> String {
    name.replace(|letter: char| matches!(letter, '/' | '\0') || matches!(name, "." | ".."), "_")
}

impl Scenario {
    /// With no faults and no expectations.
    pub fn of_legs(given: &[PathBuf], rounds: u32) -> Result<Self, Error> {
        let parts = Leg::open_all(given)?.into_iter().map(Part::whole).collect();
        Ok(Self::of_parts(parts, given, rounds))
    }

    /// Of one source of `run`.
    pub fn of_source(given: &Path) -> Result<Self, Error> {
        let parts = Leg::open_any(given, None)?.into_iter().map(Part::whole).collect();
        Ok(Self::of_parts(parts, &[given.into()], 1))
    }

    fn of_parts(parts: Vec<Part>, given: &[PathBuf], rounds: u32) -> Self {
        Self {
            title: parts.iter().map(|part| part.leg.name.as_str()).collect::<Vec<_>>().join(", "),
            footage: footage(given.iter().map(PathBuf::as_path)),
            rate: parts.iter().map(|part| part.leg.rate()).reduce(Option::and).flatten(),
            inputs: parts.iter().flat_map(|part| part.leg.stream()).map(Into::into).collect(),
            parts,
            rounds,
            pace: None,
            seed: None,
            settings: Vec::new(),
            runs: Vec::new(),
            drive: None,
            is_short: false,
            sweep: Sweep::default(),
            layout: Layout::default(),
            faults: Vec::new(),
            expectations: Vec::new(),
        }
    }

    fn round_frames(&self) -> u64 {
        self.parts.iter().map(|part| part.frames).fold(0, u64::saturating_add)
    }

    fn frames(&self) -> u64 {
        self.round_frames().saturating_mul(self.rounds.into())
    }

    fn route(&self) -> Result<Route, Error> {
        let first = &self.parts[0];
        Ok(Route {
            title: self.title.clone(),
            footage: self.footage,
            frames: Some(self.frames()),
            rate: self.rate,
            size: first.leg.read_from(first.start)?.next().transpose()?.map(|(frame, _)| size_of_frame(&frame)),
            is_labelled: self.parts.iter().any(|part| part.leg.is_labelled()),
            inputs: self.inputs.clone(),
            mask_folders: self.parts.iter().map(|part| part.mask_folder(1)).collect(),
            camera: None,
        })
    }

    /// Whether it has a state folder of its own. No fault may reach the user's.
    fn needs_state(&self, paths: &Paths) -> bool {
        self.faults.iter().any(|fault| fault.kind.needs_state() || paths.state.is_some())
    }

    /// Returns a report for each run, whether it met its expectations or not.
    pub fn play(self, options: &Options, paths: &Paths, observer: &mut dyn Observer) -> Result<Vec<Report>, Error> {
        Study::of(self.title.clone(), vec![self], options)?.play(options, paths, observer)
    }

    /// Unless it `is_one` of its command, its outputs get its name.
    fn play_turn(
        &mut self,
        turn: &Turn,
        is_one: bool,
        paths: &Paths,
        observer: &mut dyn Observer,
    ) -> Result<Report, Error> {
        let compare = paths.compare || self.expectations.iter().any(Expectation::needs_frozen);
        let mut own = Paths { compare, ..paths.unreported() };
        let name = self.drive.as_ref().map(|drive| format!("{}, {drive}", turn.row())).or(turn.name.clone());
        let tag = name.as_deref().filter(|_| !is_one);
        let (options, is_remote) = (&turn.options, turn.options.site.remote.is_named());
        observer.next_run(tag, (own.compare || own.wants_page()) && (!is_remote || options.model.is_some()));
        if let Some(name) = tag {
            own.masks = own.masks.map(|masks| masks.join(file_name(name)));
            own.overlay = own.overlay.map(|overlay| tagged(&overlay, &file_name(name)));
        }
        let named = |text| name.iter().fold(text, |text, name| format!("{name}: {text}"));
        let report = match is_remote {
            true => remote::play(self, options, &own, observer),
            false => player::play(self, name.as_deref(), &turn.run, options, &own, observer),
        };
        let report = Report { name: name.clone(), ..report.map_err(|error| error.amended(named))? };
        own.state.take_if(|_| self.needs_state(paths));
        observer.run_done(&report, &own);
        Ok(report)
    }

    fn turns(&self, options: &Options) -> Result<Vec<Turn>, Error> {
        let runs = match &options.asked.methods[..] {
            [] if !self.runs.is_empty() => self.runs.clone(),
            [] | [_] => vec![Run::default()],
            methods => methods.iter().map(|&method| Run::of(method)).collect(),
        };
        let mut turns = Vec::new();
        for Run { name, method, settings, sweep } in runs {
            let mut own = options.over(self.settings.iter().cloned().chain(settings))?;
            own.method = method.unwrap_or(own.method);
            own.pace = self.pace.filter(|_| !options.asked.pace).unwrap_or(own.pace);
            own.seed = self.seed.filter(|_| !options.asked.seed).unwrap_or(own.seed);
            own.is_for_camera |= matches!(own.pace, Pace::Camera(_));
            self.faults.iter().try_for_each(|fault| fault.check(own.pace))?;
            let sweep = self.sweep.and(&sweep).and(&options.asked.sweep);
            for (label, options) in sweep.points(own)? {
                crate::config::Config::load(&options)?;
                let run = name.clone().unwrap_or(options.method.name().into());
                let name = name.clone().filter(|_| label.is_empty());
                turns.push(Turn { name: name.or((!sweep.is_empty()).then(|| format!("{run}{label}"))), run, options });
            }
            if turns.len() > MOST_POINTS {
                return Err(Error::BadInput(format!("with its sweeps, a drive may have at most {MOST_POINTS} runs")));
            }
        }
        name_apart(turns.iter_mut().flat_map(|turn| &mut turn.name));
        let names: Vec<&str> = turns.iter().map(|turn| turn.run.as_str()).collect();
        let mut expected = self.expectations.iter().flat_map(|expectation| &expectation.run);
        if let Some(absent) = expected.find(|run| file::find_name(run, &names).is_none()) {
            let problem = format!("an expectation is for `{absent}`, which is not played");
            if options.asked.methods.is_empty() {
                return Err(Error::BadInput(problem));
            }
            log::warn!("{problem}");
        }
        Ok(turns)
    }

    /// Labels of another class set are a common mistake, and should not cost the hours before their leg.
    fn check_labels(&mut self, classes: &[String], wanted: impl Fn() -> bool) -> Result<(), Error> {
        match_classes(self.parts.iter_mut().map(|part| &mut part.leg), classes)?;
        // A data set may come many times, under other weather.
        let mut checked = std::collections::HashSet::new();
        for Part { leg, start, frames, .. } in &self.parts {
            if let Some(leg) =
                leg.dataset().map(|set| &set.leg).filter(|leg| checked.insert((&leg.name, start, frames)))
            {
                let mut indices = (*start as usize..leg.frames()).take(*frames as usize).take_while(|_| wanted());
                indices.try_for_each(|index| leg.label(index).map(drop))?;
            }
        }
        let files = self
            .parts
            .iter()
            .flat_map(|Part { leg, start, frames, .. }| leg.label_files().skip(*start as usize).take(*frames as usize));
        files.take_while(|_| wanted()).try_for_each(|path| {
            check_classes(&read_label(path)?, classes.len()).map_err(|problem| Error::bad_input(path, problem))
        })
    }
}

impl Run {
    fn of(method: Method) -> Self {
        Self { name: Some(method.name().into()), method: Some(method), ..Self::default() }
    }
}

/// `drive.mp4` as `drive-TAG.mp4`. A pipeline stays as it is.
pub fn tagged(file: &Path, tag: &str) -> PathBuf {
    if file.to_string_lossy().starts_with("gst:") {
        return file.into();
    }
    let mut name = file.file_stem().unwrap_or_default().to_owned();
    name.push(format!("-{tag}"));
    file.extension().into_iter().for_each(|extension| name.extend([".".as_ref(), extension]));
    file.with_file_name(name)
}

//! Plays a recording as it happened: from the same state, with the same commands and the same decisions.

use std::{
    collections::HashMap,
    num::NonZeroUsize,
    path::{Path, PathBuf},
};

use acclimate_adapt::{Generation, Payload};
use acclimate_pipelines::{Frame, Framer, Scaler, Source, Weather};
use acclimate_store::Checkpoint;
use acclimate_tape::{Bag, Item, Reader, is_bag};
use serde::{Deserialize, de::DeserializeOwned};

use super::{
    EXCERPT_FILE,
    format::{CHECKPOINTS, COMMANDS, Digest, HEADER, Header, Origin, STEPS, Step, VERSION},
};
use crate::{
    EngineChoice, Error, LegReport, Observer, Options, Pace, Paths, Report,
    config::{Config, layers::Layer},
    drive::{Drive, Route},
    model::Footage,
    outputs::{check_distinct, check_report, write_reports},
    report::Judged,
    rig::Order,
    run::mask_name,
    session::{Cue, Operation},
};

/// Of a recording's checkpoints.
const MOST_ATTACHMENTS: usize = 8;

pub struct Reenactment {
    path: PathBuf,
    /// What its leg is called.
    pub name: String,
    header: Header,
    reader: Reader,
    options: Options,
}

#[derive(Deserialize)]
struct Command {
    command: Operation,
}

/// How the masks compare with those that were recorded.
#[derive(Default)]
struct Tally {
    different: u64,
    /// The frame, what was recorded and what was made.
    first: Option<(u64, Digest, Digest)>,
}

impl Reenactment {
    /// `None` if `given` is no recording of this program's, or is only to lend its frames to other settings. It
    /// then also lends `options` its model and size, unless they name a model.
    pub fn open(
        given: &Path,
        rounds: u32,
        options: &mut Options,
        paths: &Paths,
        observer: &mut dyn Observer,
    ) -> Result<Option<Self>, Error> {
        let is_incident = ["settings.toml", "audit.jsonl"].iter().all(|name| given.join(name).is_file());
        let path = if is_incident { given.join(EXCERPT_FILE) } else { given.into() };
        if !path.is_file() || !is_bag(&path) {
            return Ok(None);
        }
        let mut reader = Reader::open(&path)?;
        let header = match reader.next_item()? {
            Some(Item::Attachment(name, bytes)) if name == HEADER => bytes,
            _ => return Ok(None),
        };
        let version = parse::<serde_json::Value>(&path, &header)?["version"].as_u64();
        if version != Some(VERSION.into()) {
            return Err(Error::bad_input(&path, "a later release of acclimate recorded it; upgrade to replay it"));
        }
        let header: Header = parse(&path, &header)?;
        let name = given.file_stem().map_or("recording".into(), |stem| stem.to_string_lossy().into());
        let own = if rounds > 1 {
            Err("--rounds is given")
        } else if !options.asked.sweep.is_empty() {
            Err("--sweep is given")
        } else {
            as_recorded(&path, &header, options, paths, observer)?
        };
        match own {
            Ok(options) => Ok(Some(Self { path, name, header, reader, options })),
            Err(difference) => {
                if options.model.is_none() {
                    (options.model, options.size) =
                        (Some(header.model.into()), options.size.or(header.size.parse().ok()));
                }
                let shown = given.display();
                observer.note(&format!(
                    "{shown} is not replayed as it happened, as {difference}. Only its frames are used."
                ));
                Ok(None)
            }
        }
    }

    /// Masks go into `folder`, within the folder of masks. With one, the report has a leg.
    pub fn play(
        mut self,
        folder: Option<PathBuf>,
        paths: &Paths,
        observer: &mut dyn Observer,
    ) -> Result<Report, Error> {
        let (bag, options) = (Bag::open(&self.path)?, &self.options.clone());
        let route = Route {
            title: self.name.clone(),
            footage: Footage::Recorded,
            frames: bag.frame_count(),
            rate: bag.frame_rate(),
            inputs: vec![self.path.clone()],
            mask_folders: folder.iter().cloned().collect(),
            ..Route::default()
        };
        paths.reports.iter().try_for_each(|path| check_report(path))?;
        check_distinct(paths, &route.inputs)?;
        let order = Order { origin: Some(self.origin()?), ..Order::new(options, route.footage, observer)? };
        let mut drive = Drive::of(order, &paths.unreported(), route, observer, |order| order.place())?;
        let (engine, mut tally) = (drive.session.job().engine.describe(), Tally::default());
        let outcome = self.feed(&mut drive, &folder.clone().unwrap_or_default(), &mut tally);
        let outcome = outcome.and_then(|read| if drive.wants_frame() { Ok(bag.check_ending(read)?) } else { Ok(()) });
        let frames = drive.session.frames();
        if folder.is_some() && frames > 0 {
            drive.end_leg(LegReport { round: 1, leg: self.name.clone(), frames, ..LegReport::default() });
        }
        let mut report = drive.finish(outcome)?;

        let Header { engine: recorded, release, .. } = &self.header;
        if tally.different == 0 || (*recorded == engine && release == env!("CARGO_PKG_VERSION")) {
            report.expectations.push(tally.judge(frames));
        } else {
            let different = tally.different;
            log::warn!(
                "{different} of {frames} masks differ: release {release} recorded them on {recorded}, and this is {engine}"
            );
        }
        observer.run_done(&report, paths);
        write_reports(&paths.reports, &self.name, std::slice::from_ref(&report)).map(|()| report)
    }

    /// Its checkpoints follow the header.
    fn origin(&mut self) -> Result<Origin, Error> {
        let mut checkpoints = [None, None];
        for (at, listed) in self.header.checkpoints.into_iter().enumerate() {
            let Some((generation, good)) = listed else { continue };
            checkpoints[at] = match self.reader.next_item()? {
                Some(Item::Attachment(name, payload)) if name == CHECKPOINTS[at] => {
                    Some(Checkpoint { generation, payload, good })
                }
                _ => return Err(Error::bad_input(&self.path, "the state that it started from is missing")),
            };
        }
        let [pin, taken] = checkpoints;
        Ok(Origin { pin, taken, latch: self.header.latch.clone() })
    }

    /// Returns how many frames it came to. A kill may have cost the last of them its step.
    fn feed(&mut self, drive: &mut Drive<'_>, folder: &Path, tally: &mut Tally) -> Result<u64, Error> {
        let (path, size) = (&self.path, drive.session.job().size);
        let (mut framer, mut generations, mut frame) = (Framer::new(&self.header.framing)?, HashMap::new(), None);
        let broken = |problem: &str| Error::bad_input(path, format!("the recording makes no sense: {problem}"));
        while drive.wants_frame()
            && let Some(item) = self.reader.next_item()?
        {
            let step: Step = match item {
                Item::Attachment(name, bytes)
                    if name.starts_with("generation-") && generations.len() < MOST_ATTACHMENTS =>
                {
                    let (job, factory) = (drive.session.job(), &drive.session.rig.factory);
                    let read = Payload::open(&bytes).and_then(|payload| Generation::read(job, factory, 0, &payload));
                    generations.insert(name, read.map_err(|error| broken(&error.to_string()))?.weights);
                    continue;
                }
                Item::Message(message) if message.topic == STEPS => parse(path, message.data)?,
                Item::Message(message) if message.topic == COMMANDS => {
                    // One that is refused now was refused then, or another engine has taken another course.
                    let done = drive.session.operate(parse::<Command>(path, message.data)?.command);
                    done.or_else(|error| if matches!(error, Error::BadInput(_)) { Ok(()) } else { Err(error) })?;
                    continue;
                }
                Item::Message(message) if message.is_image() => {
                    frame = Some(message.frame()?);
                    continue;
                }
                _ => continue,
            };
            let mut frame = frame.take().ok_or_else(|| broken("a step has no frame"))?;
            let mut cue = Cue { decisions: step.decisions, staged: None };
            if let Some(staged) = step.staged {
                let weights = staged
                    .weights
                    .as_ref()
                    .map(|name| generations.get(name).ok_or_else(|| broken("weights are missing")));
                drive.session.stage(weights.transpose()?.map(|weights| &weights[..]), &staged)?;
                // The network's own input is served. The rest see a picture of the mask's size.
                let Digest { width, height, .. } = step.mask;
                let input = Scaler::default().scale(&frame, size.width as u32, size.height as u32)?.to_vec();
                frame =
                    Frame { width, height, rgb: Scaler::default().scale(&frame, width, height)?.into(), time: None };
                cue.staged = Some((input, step.generation, staged.plain));
            }

            (drive.number, drive.session.cue) = (step.frame, Some(cue));
            drive.serve(framer.frame(&frame, [size.width as u32, size.height as u32])?)?;
            let (mask, _) = framer.mask(drive.session.mask())?;
            drive.outputs.write_mask(&folder.join(mask_name(step.frame)), mask)?;
            tally.compare(step.frame, step.mask, Digest::of(mask));
            drive.learn(framer.seen(&frame), None, &self.name)?;
        }
        Ok(drive.session.frames() + u64::from(frame.is_some() && self.reader.is_cut))
    }
}

fn parse<T: DeserializeOwned>(path: &Path, bytes: &[u8]) -> Result<T, Error> {
    serde_json::from_slice(bytes)
        .map_err(|error| Error::bad_input(path, format!("the recording makes no sense: {error}")))
}

/// The recording's own options, or what the user has asked for that differs from them.
fn as_recorded(
    path: &Path,
    header: &Header,
    asked: &Options,
    paths: &Paths,
    observer: &mut dyn Observer,
) -> Result<Result<Options, &'static str>, Error> {
    let senseless = |problem: String| Error::bad_input(path, format!("the recording makes no sense: {problem}"));
    let mut table: toml::Table =
        header.settings.parse().map_err(|error: toml::de::Error| senseless(error.message().into()))?;
    table.extend(
        [("method", &header.method), ("size", &header.size)].map(|(key, text)| (key.into(), text.as_str().into())),
    );
    let layer = Layer::of(path, table);
    let (recorded, mut options) = (Options::new(Default::default())?.over([layer.clone()])?, asked.over([layer])?);
    let pace = if header.realtime { Pace::Realtime(None) } else { Pace::Lockstep };
    (options.pace, options.seed) = (pace, header.seed);
    options.threads = NonZeroUsize::new(header.threads.min(512));
    if options.engine == EngineChoice::Auto && header.engine.starts_with("cpu") {
        options.engine = EngineChoice::Cpu;
    }
    let config = Config::load(&options)?;
    let differences = [
        (asked.asked.methods.len() > 1 || options.method != recorded.method, "the method differs"),
        (options.size != recorded.size, "the size differs"),
        (asked.asked.pace && (asked.pace == Pace::Lockstep) == header.realtime, "the pace differs"),
        (asked.asked.seed && asked.seed != header.seed, "the seed differs"),
        (asked.weather != Weather::default(), "weather is laid over it"),
        (paths.state.is_some(), "--state is given"),
        (paths.record.is_some(), "--record is given"),
    ];
    if let Some((_, difference)) = differences.into_iter().find(|(differs, _)| *differs) {
        return Ok(Err(difference));
    }
    if config.to_toml() != Config::load(&Options { pace, ..recorded })?.to_toml() {
        return Ok(Err("the settings differ"));
    }

    let is_named = options.model.is_some();
    options.model.get_or_insert(header.model.clone().into());
    let hint = |text| if is_named { text } else { format!("{text}; give the model of {} as --model", path.display()) };
    let order = Order::with(&options, config, Footage::Recorded, observer).map_err(|error| error.amended(hint))?;
    match order.factory()?.0.fingerprint() == header.fingerprint {
        true => Ok(Ok(options)),
        false if is_named => Ok(Err("the model differs")),
        false => Err(Error::BadInput(hint(format!("{} has changed since the recording", header.model)))),
    }
}

impl Tally {
    fn compare(&mut self, frame: u64, recorded: Digest, made: Digest) {
        if recorded != made {
            self.different += 1;
            self.first.get_or_insert((frame, recorded, made));
        }
    }

    fn judge(self, frames: u64) -> Judged {
        let name = "each mask is the recorded one".into();
        let Some((frame, Digest { hash: expected, .. }, Digest { hash: found, .. })) = self.first else {
            let (count, message) =
                (format!("{frames} equal masks"), format!("all {frames} masks are the recorded ones, to the bit"));
            return Judged { name, passed: true, frame: None, expected: count.clone(), found: count, message };
        };
        let message = format!(
            "frame {frame}: its mask's hash is {found}, but {expected} was recorded; {} of {frames} masks differ",
            self.different
        );
        Judged { name, passed: false, frame: Some(frame), expected, found, message }
    }
}

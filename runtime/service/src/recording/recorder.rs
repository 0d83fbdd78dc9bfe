//! Writes a recording on a thread of its own, so that a slow disk delays no camera's mask.

use std::{
    fs::{self, File},
    io::{self, BufWriter},
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
        mpsc::{Receiver, RecvTimeoutError, Sender, channel},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant, SystemTime},
};

use acclimate_pipelines::{Frame, Mask, has_extension};
use acclimate_tape::Writer;

use super::format::{CHECKPOINTS, COMMANDS, Digest, Header, Origin, STEPS, Step, json};
use crate::{
    Error,
    outputs::{folder_of, writable},
    scenario::tagged,
    session::{Operation, Provenance},
};

/// Of the frames that may wait for the disk.
const MOST_WAITING: usize = 256 << 20;
/// What a kill or a power cut may lose.
const FLUSH: Duration = Duration::from_secs(1);
/// How long a stop waits for a disk that takes nothing.
const PATIENCE: Duration = Duration::from_secs(5);

/// A frame as its source gave it, and the mask that went out for it.
pub struct Taken<'a> {
    pub frame: &'a Frame,
    pub mask: Digest,
    pub sequence: u64,
    pub captured: SystemTime,
}

impl<'a> Taken<'a> {
    pub fn new(frame: &'a Frame, mask: &Mask, sequence: u64, captured: SystemTime) -> Self {
        Self { frame, mask: Digest::of(mask), sequence, captured }
    }
}

enum Entry {
    Frame(Frame, SystemTime, Box<Step>),
    Command(Operation),
}

pub struct Recorder {
    path: PathBuf,
    /// `None` once the recording has ended, as it cannot skip a frame.
    queue: Option<Sender<(SystemTime, Entry)>>,
    waiting: Arc<AtomicUsize>,
    thread: JoinHandle<io::Result<()>>,
    /// Whether frames wait for the disk.
    is_patient: bool,
    /// Log times follow from these, so that they never go back.
    began: (SystemTime, Instant),
    /// The first frame that it lacks.
    ended: Option<u64>,
}

impl Recorder {
    pub fn check(path: &Path) -> Result<(), Error> {
        if !has_extension(path, &["mcap"]) || path.is_dir() {
            return Err(Error::bad_input(path, "a recording must be an .mcap file"));
        }
        writable(folder_of(path))
    }

    /// A drive cannot be had again, so a file that is there is moved aside.
    pub fn start(path: &Path, header: Header, origin: Origin, camera: &str, is_patient: bool) -> Result<Self, Error> {
        let unwritable = |error: io::Error| Error::bad_input(path, format!("cannot write it: {error}"));
        let names = (1..).map(|number: u64| tagged(path, &number.to_string()));
        if let Some(aside) = names.take_while(|_| path.is_file()).find(|name| !name.exists()) {
            fs::rename(path, &aside).map_err(unwritable)?;
            log::warn!("{} is an earlier recording, and is now {}", path.display(), aside.display());
        }
        let file = File::create(path).map_err(unwritable)?;
        let synced = file.try_clone().map_err(unwritable)?;
        let ((queue, entries), waiting) = (channel(), Arc::new(AtomicUsize::new(0)));
        let (theirs, camera) = (waiting.clone(), camera.to_owned());
        let work = move || {
            let checkpoints = [origin.pin, origin.taken];
            let listed = checkpoints.each_ref().map(|own| own.as_ref().map(|own| (own.generation, own.good)));
            let mut writer =
                Header { checkpoints: listed, latch: origin.latch, ..header }.write(BufWriter::new(file))?;
            let mut attached = CHECKPOINTS.into_iter().zip(checkpoints).filter_map(|(name, own)| Some((name, own?)));
            let attached =
                attached.try_for_each(|(name, own)| writer.attach(name, "application/octet-stream", &own.payload));
            match attached.and_then(|()| write(&mut writer, &synced, &entries, &theirs, &camera)) {
                Ok(()) => writer.finish()?.into_inner().map(drop).map_err(io::IntoInnerError::into_error),
                Err(error) => {
                    writer.abandon();
                    Err(error)
                }
            }
        };
        let thread = thread::Builder::new().name("recorder".into()).spawn(work);
        let thread = thread.map_err(|error| Error::Failed(format!("cannot start a thread: {error}")))?;
        let began = (SystemTime::now(), Instant::now());
        Ok(Self { path: path.into(), queue: Some(queue), waiting, thread, is_patient, began, ended: None })
    }

    fn send(&self, entry: Entry) -> bool {
        self.queue.as_ref().is_some_and(|queue| queue.send((self.began.0 + self.began.1.elapsed(), entry)).is_ok())
    }

    pub fn commands(&self, commands: &[Operation]) {
        for &command in commands {
            self.send(Entry::Command(command));
        }
    }

    /// Takes the frame of this `number`, once it has been learnt from.
    pub fn frame(&mut self, number: u64, taken: Taken<'_>, last: &Provenance) {
        let Taken { frame, mask, sequence, captured } = taken;
        let is_full = || self.waiting.load(Relaxed) > if self.is_patient { 2 * frame.rgb.len() } else { MOST_WAITING };
        while self.is_patient && is_full() && !self.thread.is_finished() {
            thread::sleep(Duration::from_millis(1));
        }
        if self.queue.is_none() {
            return;
        }
        self.commands(&last.commands);
        let (generation, latency_ms, decisions) =
            (last.generation, last.latency.as_micros() as f64 / 1e3, last.decisions.clone());
        let step = Step { frame: number, sequence, mask, generation, latency_ms, decisions, staged: None };
        let has_room = !is_full();
        self.waiting.fetch_add(frame.rgb.len(), Relaxed);
        if !(has_room && self.send(Entry::Frame(frame.clone(), captured, step.into()))) {
            log::error!("{}: the disk has failed or is too slow, so it ends by frame {number}", self.path.display());
            (self.queue, self.ended) = (None, Some(number));
        }
    }

    /// Fails unless every frame was recorded.
    pub fn finish(self) -> Result<(), Error> {
        let Self { path, queue, waiting, thread, ended, .. } = self;
        let failed =
            |problem: String| Error::Failed(format!("{}: the recording is cut short: {problem}", path.display()));
        drop(queue);
        let mut progress = (waiting.load(Relaxed), Instant::now());
        while !thread.is_finished() {
            thread::sleep(Duration::from_millis(2));
            if progress.0 != waiting.load(Relaxed) {
                progress = (waiting.load(Relaxed), Instant::now());
            } else if progress.1.elapsed() > PATIENCE {
                return Err(failed("the disk takes nothing".into()));
            }
        }
        let written = thread.join().unwrap_or_else(|_| Err(io::Error::other("its thread has crashed")));
        written.map_err(|error| failed(error.to_string()))?;
        ended.map_or(Ok(()), |frame| Err(failed(format!("by frame {frame} the disk had fallen too far behind"))))
    }
}

fn write(
    writer: &mut Writer<BufWriter<File>>,
    file: &File,
    entries: &Receiver<(SystemTime, Entry)>,
    waiting: &AtomicUsize,
    camera: &str,
) -> io::Result<()> {
    let mut flushed = Instant::now();
    loop {
        match entries.recv_timeout(FLUSH / 4) {
            Ok((logged, Entry::Command(command))) => {
                writer.note(COMMANDS, &json(&serde_json::json!({ "command": command })), logged)?;
            }
            Ok((logged, Entry::Frame(frame, captured, step))) => {
                let bytes = frame.rgb.len();
                writer.frame(frame, camera, step.sequence, [logged, captured])?;
                writer.note(STEPS, &json(&step), logged)?;
                waiting.fetch_sub(bytes, Relaxed);
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
        }
        if flushed.elapsed() > FLUSH {
            writer.flush().and_then(|()| file.sync_data())?;
            flushed = Instant::now();
        }
    }
}

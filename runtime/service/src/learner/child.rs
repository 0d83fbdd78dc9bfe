//! The learner's side: builds a pupil, takes lessons in the gaps between frames, and shows that it is alive.

use std::{
    io::BufReader,
    net::Shutdown,
    os::unix::net::UnixStream,
    path::Path,
    sync::{
        Arc, Mutex, PoisonError,
        mpsc::{Receiver, channel},
    },
    thread,
    time::{Duration, Instant},
};

use acclimate_adapt::Lesson;
use acclimate_graph::{Buffer, Engine, EngineError, Pacer};

use super::{
    Drilled,
    gaps::Gaps,
    messages::{Brief, Down, Tick, Up},
};
use crate::{
    Error, Unwatched,
    engines::Placed,
    model::{Calibrated, Found, Hub},
    process::{self, Launcher},
    wire,
};

const HEARTBEAT: Duration = Duration::from_millis(100);
/// For building and for saving. A first start on a Jetson compiles every kernel.
const LONG_WORK: Duration = Duration::from_secs(600);
/// In one round of this many, at most, is the learner held up by sending unguarded weights.
const SENDING_SHARE: u32 = 5;
/// Weights that are sent in one slice. The server's side takes them in as they come, and so keeps to the gaps too.
const PIECE: usize = 64 << 10;

/// Learns for the process whose socket is standard input, and ends with it.
pub fn attend_parent() -> Result<(), Error> {
    attend(process::parent("a learner")?, |brief| Ok(Placed::open(brief.cuda, brief.threads)?.engine), process::end);
    Ok(())
}

/// Learns on a thread of this process, which can be neither killed nor kept from spoiling the GPU's context.
pub fn as_thread() -> Launcher {
    process::thread(|socket| attend(socket, |brief| Ok(Placed::open(brief.cuda, brief.threads)?.engine), || ()))
}

/// `orphaned` is called when the other side has gone, even while the learner hangs.
pub fn attend(socket: UnixStream, open: impl FnOnce(&Brief) -> Result<Arc<dyn Engine>, EngineError>, orphaned: fn()) {
    let Ok(mut reader) = socket.try_clone().map(BufReader::new) else { return };
    let Ok((Down::Brief(brief), _)) = wire::receive(&mut reader) else { return };
    let gaps = Gaps::new(brief.period.unwrap_or_default());
    let side = Arc::new(Side { socket: Mutex::new(socket), gaps, excused: Mutex::new(None) });
    side.excuse(LONG_WORK);

    let ((orders, inbox), listener, heart) = (channel(), side.clone(), side.clone());
    thread::spawn(move || {
        while let Ok((order, bytes)) = wire::receive(&mut reader) {
            match order {
                Down::Tick(Tick::FrameArrived) => listener.gaps.frame_arrived(),
                Down::Tick(Tick::FrameServed(left)) => listener.gaps.frame_served(Instant::now() + left),
                order => {
                    if matches!(order, Down::Finish) {
                        listener.gaps.end();
                    }
                    let Ok(bytes) = wire::attached::<u8>(&mut reader, bytes, usize::MAX) else { break };
                    let _ = orders.send((order, bytes));
                }
            }
        }
        listener.gaps.end();
        orphaned();
    });
    thread::spawn(move || {
        while !heart.is_excused() || heart.send(&Up::Alive, &[]).is_ok() {
            thread::sleep(HEARTBEAT);
        }
    });

    // The pupil is gone by the time that this is heard, and so is its memory.
    if let Err(error) = side.learn(&brief, open, &inbox) {
        let _ = side.send(&Up::Failed(error), &[]);
    }
    side.excuse(LONG_WORK);
    let _ = side.socket.lock().unwrap_or_else(PoisonError::into_inner).shutdown(Shutdown::Both);
}

struct Side {
    socket: Mutex<UnixStream>,
    gaps: Gaps,
    /// Until when it counts as alive without any more progress. `None` while it waits for the server.
    excused: Mutex<Option<Instant>>,
}

impl Pacer for Side {
    fn wait_turn(&self) {
        self.waiting(|| self.gaps.wait_turn());
    }
}

impl Side {
    fn excuse(&self, time: Duration) {
        *self.excused.lock().unwrap_or_else(PoisonError::into_inner) = Some(Instant::now() + time);
    }

    fn is_excused(&self) -> bool {
        self.excused.lock().unwrap_or_else(PoisonError::into_inner).is_none_or(|until| Instant::now() < until)
    }

    fn waiting<T>(&self, wait: impl FnOnce() -> T) -> T {
        *self.excused.lock().unwrap_or_else(PoisonError::into_inner) = None;
        let result = wait();
        self.excuse(2 * HEARTBEAT);
        result
    }

    fn send(&self, message: &Up, bytes: &[u8]) -> Result<(), Error> {
        let sent = wire::send(&mut *self.socket.lock().unwrap_or_else(PoisonError::into_inner), message, bytes);
        sent.map_err(|error| Error::Failed(format!("the server has gone: {error}")))
    }

    /// Returns false on meeting one that is not finite.
    fn send_weights(&self, weights: &dyn Buffer) -> Result<bool, Error> {
        let (floats, mut piece) = (weights.bytes() / size_of::<f32>(), vec![0f32; PIECE]);
        for start in (0..floats).step_by(PIECE) {
            self.wait_turn();
            let piece = &mut piece[..PIECE.min(floats - start)];
            weights.read_bytes(start * size_of::<f32>(), bytemuck::cast_slice_mut(piece))?;
            if !piece.iter().fold(true, |finite, weight| finite & weight.is_finite()) {
                return Ok(false);
            }
            self.send(&Up::Weights(start), bytemuck::cast_slice(piece))?;
        }
        Ok(true)
    }

    fn build(self: &Arc<Self>, brief: &Brief, engine: &dyn Engine) -> Result<(Drilled, Lesson), Error> {
        let model = Found::named(Path::new(&brief.model), Hub::for_serving(true, &mut Unwatched))?;
        let factory = model.factory(
            brief.settings.extras(),
            Calibrated::of(brief.settings.align, brief.rules.enabled),
            brief.seed,
        )?;
        if factory.fingerprint() != brief.fingerprint {
            return Err(Error::bad_input(&model.name, "the model has changed since this job started"));
        }
        Drilled::apart(&brief.job(engine.background(self.clone())?, &factory)?, &factory, brief)
    }

    fn learn(
        self: &Arc<Self>,
        brief: &Brief,
        open: impl FnOnce(&Brief) -> Result<Arc<dyn Engine>, EngineError>,
        inbox: &Receiver<(Down, Vec<u8>)>,
    ) -> Result<(), Error> {
        let (mut drilled, mut lesson) = self.build(brief, &*open(brief)?)?;
        self.gaps.step_done();
        self.send(&Up::Ready, &[])?;
        let mut quiet_until = Instant::now();
        while let Ok((order, bytes)) = self.waiting(|| inbox.recv()) {
            match order {
                Down::Restore => drilled.pupil.learner.restore(&bytes)?,
                Down::Restart(notes) => drilled.restart(&bytemuck::pod_collect_to_vec(&bytes), &notes)?,
                Down::Lesson(frame) => {
                    lesson.unpack(&bytes)?;
                    let began = Instant::now();
                    let outcome = match drilled.take(&lesson).map_err(Error::Failed)? {
                        Err(acclimate_adapt::Error::Diverged) => return self.send(&Up::Diverged, &[]),
                        outcome => Box::new(outcome?),
                    };
                    let (learner, started) = (&drilled.pupil.learner, Instant::now());
                    let passed = outcome.verdict.as_ref().is_some_and(|verdict| verdict.fault.is_none());
                    let sends = passed || (!brief.rules.enabled && outcome.update.is_some() && started >= quiet_until);
                    if sends {
                        if !self.send_weights(learner.teacher())? {
                            return self.send(&Up::Diverged, &[]);
                        }
                        quiet_until = started + SENDING_SHARE * started.elapsed();
                    }
                    self.gaps.step_done();
                    self.waiting(|| self.gaps.idle((drilled.slowness - 1) * began.elapsed()));
                    self.send(&Up::Learnt { frame, outcome, notes: sends.then(|| learner.notes()).transpose()? }, &[])?;
                }
                Down::Inject(injected) => drilled.inject(injected),
                Down::Finish => {
                    self.excuse(LONG_WORK);
                    self.send(&Up::Saving, &[])?;
                    return match drilled.pupil.learner.save() {
                        Err(acclimate_adapt::Error::Diverged) => self.send(&Up::Diverged, &[]),
                        payload => self.send(&Up::Saved, &payload?),
                    };
                }
                Down::Brief(_) | Down::Tick(_) => {}
            }
        }
        Ok(())
    }
}

//! The server's end of one learner's life. A thread writes to it and another reads, so that serving never blocks.

use std::{
    io::{self, BufReader, ErrorKind},
    net::Shutdown,
    os::unix::net::UnixStream,
    process::Child,
    sync::{
        Arc, Condvar, Mutex, PoisonError, Weak,
        mpsc::{Receiver, Sender, channel},
    },
    thread,
    time::Duration,
};

use acclimate_adapt::{Generation, Notes, Outcome};

use super::{
    messages::{Brief, Down, Injected, Tick, Up},
    spare::Spare,
};
use crate::{
    Error, lock,
    process::{self, Launcher},
    wire,
};

/// What a learner goes on from.
pub enum Start {
    Checkpoint(Vec<u8>),
    Generation(Generation),
}

pub enum News {
    Ready,
    /// With the teacher, if it may be served. It has then been put in the [`Spare`].
    Learnt {
        frame: u64,
        outcome: Box<Outcome>,
        teacher: Option<(Arc<Vec<f32>>, Notes)>,
    },
    /// It has ended its last update.
    Saving,
    Saved(Vec<u8>),
    Diverged,
    /// The last news of a learner.
    Lost(Error),
}

/// What waits to be written. Of lessons and of ticks, the newest replaces the one before.
#[derive(Default)]
pub struct Outbox {
    pub start: Option<Start>,
    pub tick: Option<Tick>,
    pub lesson: Option<(u64, Vec<u8>)>,
    /// These go before the next lesson.
    pub injected: Vec<Injected>,
    pub finish: bool,
    /// Whether the learner has nothing to do.
    idle: bool,
    closed: bool,
}

#[derive(Default)]
struct Shared {
    outbox: Mutex<Outbox>,
    changed: Condvar,
    child: Mutex<Option<Child>>,
}

/// Where the reading thread puts what it gets.
struct Inlet {
    tell: Sender<News>,
    /// Weak, so that the device's memory goes with the job and not with this thread.
    spare: Weak<Mutex<Spare>>,
    bytes: usize,
    timeout: Duration,
}

pub struct Link {
    pub news: Receiver<News>,
    shared: Arc<Shared>,
    socket: UnixStream,
}

/// Tells whichever learner a supervisor has now when it may work. It can be used from any thread.
#[derive(Clone, Default)]
pub struct Ticker(Arc<Mutex<Weak<Shared>>>);

impl Ticker {
    pub fn tick(&self, tick: Tick) {
        lock(&self.0).upgrade().inspect(|shared| shared.post(|outbox| outbox.tick = Some(tick)));
    }

    pub(super) fn connect(&self, link: &Link) {
        *lock(&self.0) = Arc::downgrade(&link.shared);
    }
}

impl Link {
    /// The learner starts after `delay`. A failure to start it comes as news.
    pub fn open(launcher: &Launcher, brief: &Brief, spare: &Arc<Mutex<Spare>>, delay: Duration) -> io::Result<Self> {
        let ((socket, theirs), shared, (tell, news)) = (UnixStream::pair()?, Arc::<Shared>::default(), channel());
        let timeout = Duration::from_secs_f64(brief.rules.timeout);
        socket.set_read_timeout(Some(timeout))?;

        let (mut to, writer, brief) = (socket.try_clone()?, shared.clone(), brief.clone());
        thread::Builder::new().name("to-learner".into()).spawn(move || writer.write(&mut to, brief))?;
        let (from, reader, launcher) = (socket.try_clone()?, shared.clone(), launcher.clone());
        let inlet = Inlet { bytes: lock(spare).buffer().bytes(), spare: Arc::downgrade(spare), tell, timeout };
        thread::Builder::new().name("from-learner".into()).spawn(move || {
            thread::sleep(delay);
            let error = match launcher(theirs) {
                Ok(child) => reader.listen(child, &from, &inlet),
                Err(error) => Error::Failed(format!("cannot start the learner: {error}")),
            };
            let _ = inlet.tell.send(News::Lost(error));
        })?;
        Ok(Self { news, shared, socket })
    }

    pub fn post<T>(&self, change: impl FnOnce(&mut Outbox) -> T) -> T {
        self.shared.post(change)
    }

    /// Returns false if it has no process just now.
    pub fn kill(&self) -> bool {
        self.shared.child.try_lock().is_ok_and(|mut child| child.as_mut().is_some_and(|child| child.kill().is_ok()))
    }
}

impl Drop for Link {
    /// The reading thread then kills the learner, and waits for it.
    fn drop(&mut self) {
        self.post(|outbox| outbox.closed = true);
        let _ = self.socket.shutdown(Shutdown::Both);
        // At once too, as this process may end before that thread has had its turn.
        self.kill();
    }
}

impl Shared {
    fn post<T>(&self, change: impl FnOnce(&mut Outbox) -> T) -> T {
        let result = change(&mut lock(&self.outbox));
        self.changed.notify_one();
        result
    }

    fn write(&self, to: &mut UnixStream, brief: Brief) -> io::Result<()> {
        wire::send(to, &Down::Brief(Box::new(brief)), &[])?;
        loop {
            let is_empty = |o: &mut Outbox| {
                !(o.closed || o.finish || o.start.is_some() || o.tick.is_some() || (o.idle && o.lesson.is_some()))
            };
            let mut outbox =
                self.changed.wait_while(lock(&self.outbox), is_empty).unwrap_or_else(PoisonError::into_inner);
            let (idle, finish, closed) = (outbox.idle, outbox.finish, outbox.closed);
            let (start, tick, lesson) = (outbox.start.take(), outbox.tick.take(), outbox.lesson.take_if(|_| idle));
            let injected = if lesson.is_some() { std::mem::take(&mut outbox.injected) } else { Vec::new() };
            outbox.idle &= lesson.is_none();
            drop(outbox);
            match start {
                Some(Start::Checkpoint(payload)) => wire::send(to, &Down::Restore, &payload)?,
                Some(Start::Generation(Generation { weights, notes, .. })) => {
                    wire::send(to, &Down::Restart(notes), bytemuck::cast_slice(&weights))?;
                }
                None => {}
            }
            tick.map_or(Ok(()), |tick| wire::send(to, &Down::Tick(tick), &[]))?;
            injected.into_iter().try_for_each(|injected| wire::send(to, &Down::Inject(injected), &[]))?;
            lesson.map_or(Ok(()), |(frame, bytes)| wire::send(to, &Down::Lesson(frame), &bytes))?;
            if finish || closed {
                return wire::send(to, &Down::Finish, &[]);
            }
        }
    }

    /// Passes on what the learner says for as long as it lives, and returns what ended it.
    fn listen(&self, child: Option<Child>, socket: &UnixStream, inlet: &Inlet) -> Error {
        *lock(&self.child) = child;
        let mut from = BufReader::new(socket);
        let ending = loop {
            match self.read(&mut from, inlet) {
                Ok(Some(News::Lost(error))) => break Ok(error),
                Ok(news) => news.into_iter().for_each(|news| drop(inlet.tell.send(news))),
                Err(error) => break Err(error),
            }
        };
        let _ = socket.shutdown(Shutdown::Both);
        let child = lock(&self.child).take();
        let status = child.and_then(process::bury);
        ending.unwrap_or_else(|error| {
            Error::Failed(match error.kind() {
                ErrorKind::WouldBlock => format!("the learner has hung for {} s", inlet.timeout.as_secs_f64()),
                ErrorKind::Other => format!("the learner is given up: {error}"),
                _ => format!("the learner has ended ({})", status.unwrap_or(error.to_string())),
            })
        })
    }

    fn read(&self, from: &mut BufReader<&UnixStream>, inlet: &Inlet) -> io::Result<Option<News>> {
        let ((message, bytes), weight_bytes) = (wire::receive(from)?, inlet.bytes);
        let spare = || inlet.spare.upgrade().ok_or(ErrorKind::BrokenPipe);
        let news = match message {
            Up::Alive => return Ok(None),
            Up::Ready => News::Ready,
            Up::Learnt { frame, outcome, notes: None } => News::Learnt { frame, outcome, teacher: None },
            Up::Weights(start) => {
                let piece = wire::attached(from, bytes, weight_bytes)?;
                return lock(&*spare()?).fill(start, &piece).map(|()| None);
            }
            Up::Learnt { frame, outcome, notes: Some(notes) } => {
                News::Learnt { frame, outcome, teacher: Some((lock(&*spare()?).seal()?, notes)) }
            }
            Up::Saving => News::Saving,
            Up::Saved => News::Saved(wire::attached(from, bytes, 5 * weight_bytes + (16 << 20))?),
            Up::Diverged => News::Diverged,
            Up::Failed(error) => News::Lost(error),
        };
        // A learner whose candidate failed is given nothing more.
        let failed = matches!(&news, News::Learnt { outcome, .. } if outcome.verdict.iter().any(|verdict| verdict.fault.is_some()));
        self.post(|outbox| outbox.idle = !failed);
        Ok(Some(news))
    }
}

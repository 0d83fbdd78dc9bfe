//! The service for one stream of frames, inside another program.

use std::{
    path::PathBuf,
    time::{Instant, SystemTime},
};

use acclimate_pipelines::{Frame, Mask, MaskInfo};

use crate::{
    Error, Inhibit, Layers, Observer, Options, Pace, learner, model::Footage, process::launcher, rig::Order,
    scheduler::Scheduler, session::Session, tensorrt,
};

/// What a [`Segmenter`] is made from.
#[derive(Clone, Debug, Default)]
pub struct Setup {
    /// A folder, a weights file or a name on the hub, as `--model` takes. By default the configuration's, or else
    /// NVIDIA's B0 for Cityscapes, which is downloaded.
    pub model: Option<PathBuf>,
    /// A checkpoint ring, to resume from and to save to.
    pub state: Option<PathBuf>,
    /// A configuration file. Its cameras and its `service` table are not used.
    pub config: Option<PathBuf>,
    /// Settings over that file, such as `method=frozen`, `size=512x288` or `adapt.lr=1e-4`.
    pub set: Vec<String>,
    /// Whether to learn beside the caller, in the gaps between frames. Otherwise each frame is learnt from in its call.
    pub realtime: bool,
    /// The `acclimate` command of this same release. With it the learner and TensorRT's builder are processes, which
    /// may crash or hang at no cost. Without it they are threads.
    pub program: Option<PathBuf>,
}

/// Makes a mask of each frame that it is given, and learns from them under the guard.
///
/// It logs through the `log` crate. Dropping it saves, as [`close`](Self::close) does.
pub struct Segmenter {
    session: Session,
    is_closed: bool,
}

struct Logged;

impl Observer for Logged {
    fn note(&mut self, text: &str) {
        log::info!("{text}");
    }
}

impl Segmenter {
    /// Loads the model, chooses the engine and resumes from the state. That can take seconds.
    pub fn open(setup: &Setup) -> Result<Self, Error> {
        let mut options = Options::new(Layers::read(setup.config.as_deref(), &setup.set)?)?;
        options.model = setup.model.clone().or(options.model);
        options.is_for_camera |= setup.realtime;
        options.pace = if setup.realtime { Pace::Realtime(None) } else { Pace::Lockstep };
        let (learner, builder) = match &setup.program {
            Some(_) => {
                [learner::COMMAND, tensorrt::COMMAND].map(|command| launcher(setup.program.clone(), command)).into()
            }
            None => (learner::as_thread(), tensorrt::as_thread()),
        };
        let order = Order {
            rate: options.pace.rate(None),
            scheduler: Some(Scheduler::default()),
            may_fall_back: true,
            launcher: learner,
            builder,
            ..Order::new(&options, Footage::Real, &mut Logged)?
        };
        order.model.trained()?;
        let session = Session::start(order.place()?, &order, setup.state.as_deref())?;
        log::info!("running {}", session.describe());
        Ok(Self { session, is_closed: false })
    }

    /// The names of a mask's values, from 0.
    pub fn classes(&self) -> Vec<String> {
        self.session.class_names()
    }

    /// Returns the frame's mask, at the frame's size, and what made it. The size may change from frame to frame.
    pub fn segment(&mut self, frame: &Frame) -> Result<(&Mask, MaskInfo), Error> {
        if self.session.job().classifies() {
            return Err(Error::BadInput("this model is a classifier, and makes no masks".into()));
        }
        let info = self.take(frame)?;
        Ok((self.session.mask(), info))
    }

    /// For a classifier: the probability of each of the [`classes`](Self::classes), and what made them.
    pub fn classify(&mut self, frame: &Frame) -> Result<(&[f32], MaskInfo), Error> {
        if !self.session.job().classifies() {
            return Err(Error::BadInput("this model makes masks, and is no classifier".into()));
        }
        let info = self.take(frame)?;
        Ok((self.session.probabilities(), info))
    }

    fn take(&mut self, frame: &Frame) -> Result<MaskInfo, Error> {
        let (number, captured) = (self.session.frames(), SystemTime::now());
        self.session.arrived(Instant::now(), number);
        self.session.serve(frame, &mut Logged)?;
        let info = self.session.info("", number, captured);
        self.session.learn(frame).map(|()| info)
    }

    /// Holds adapting back, or lets it go on, from the next frame.
    pub fn inhibit(&mut self, inhibit: Inhibit) -> Result<(), Error> {
        self.session.inhibit(inhibit)
    }

    /// Ends learning, and saves what was learnt.
    pub fn close(mut self) -> Result<(), Error> {
        self.end()
    }

    fn end(&mut self) -> Result<(), Error> {
        if std::mem::replace(&mut self.is_closed, true) {
            Ok(())
        } else {
            self.session.close(true).into_iter().collect()
        }
    }
}

impl Drop for Segmenter {
    fn drop(&mut self) {
        // A panic may have left the learner half way through an update.
        if !std::thread::panicking() {
            self.end().unwrap_or_else(|error| log::error!("{error}"));
        }
    }
}

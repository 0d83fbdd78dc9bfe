//! The command line.

use std::{num::NonZeroUsize, path::PathBuf};

use acclimate_service::{
    Asked, Course, EngineChoice, Error, Layers, Method, OnnxOrder, Options, Pace, Paths, Rate, Size, Weather, learner,
    tensorrt,
};
use clap::{Args, Parser, ValueEnum, value_parser};
use clap_complete::Shell;

use crate::{ctl::Ctl, state::Action};

const EXAMPLES: &str = "\
Examples:
  acclimate run sim: --pace realtime --view
  acclimate replay sim: --compare --overlay demo.mp4
  acclimate run drive.mp4 --model my-segformer --state state --masks masks
  acclimate run --config acclimate.toml

Exit status: 0 when done, 1 after a failure, 2 for bad usage or input.";

/// Segmentation that keeps learning on the device, without labels.
#[derive(Parser)]
#[command(name = "acclimate", version, after_help = EXAMPLES)]
pub enum Command {
    /// Segment a camera, a video or a folder of images, and learn from it
    Run {
        /// A video file, a folder of images, one image, a recording or ROS 2 bag (.mcap), sim: for the simulated
        /// street, /dev/videoN, a URI such as rtsp://..., csi://N, gst:PIPELINE or ros:/TOPIC [default: the cameras of
        /// --config]
        source: Option<PathBuf>,
        /// Record the frames and all that decides their masks, to be replayed to the bit (.mcap)
        #[arg(long, value_name = "FILE")]
        record: Option<PathBuf>,
        #[command(flatten)]
        job: TrainedJob,
    },
    /// Score labelled legs, judge a scenario, or play a recording as it happened
    Replay {
        /// Folders holding images/ and, optionally, labels/; videos; .mcap files; or sim:. LEG@WEATHER lays weather
        /// over one. Or else one scenario (.toml)
        #[arg(required = true, value_name = "LEG")]
        legs: Vec<PathBuf>,
        /// Times to go through all the legs [default: 1, or the scenario's]
        #[arg(long, value_parser = value_parser!(u32).range(1..))]
        rounds: Option<u32>,
        /// Stream the frames to the service on this machine, and score the masks that it sends back
        #[arg(long = "box", value_name = "HOST")]
        remote: Option<String>,
        /// Play once for each value of a setting, as in adapt.tau0=0.8,0.9,0.99; if repeated, for each combination
        #[arg(long, value_name = "KEY=VALUES")]
        sweep: Vec<String>,
        /// The folder of a scenario's data and models [default: the scenario's own]
        #[arg(long, value_name = "DIR")]
        data: Option<PathBuf>,
        #[command(flatten)]
        job: TrainedJob,
    },
    /// Write a copy of a model with the statistics of clear frames, which adaptation returns to
    Calibrate {
        /// A folder of images or a video, like those that the model was trained on. No labels are needed
        #[arg(value_name = "FRAMES")]
        source: PathBuf,
        /// The folder for the copy. It may be the model's own
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
        #[command(flatten)]
        canaries: Canaries,
        #[command(flatten)]
        running: Running,
    },
    /// Train or fine-tune a model on labelled folders, and calibrate it
    Train(Training),
    /// Time a method on random frames, and print the result as JSON
    Bench {
        #[command(flatten)]
        tuning: Tuning,
    },
    /// Write a model, as it came or as it has adapted, as an ONNX file
    Export(Exporting),
    /// Build TensorRT's engine and the CUDA kernels now, so that a start with the same options need not
    Compile {
        #[command(flatten)]
        tuning: Tuning,
    },
    /// Check GStreamer, the GPU, the model, the configuration and the state folder, and say how to mend each
    Doctor {
        /// The state folder to check
        #[arg(long, value_name = "DIR")]
        state: Option<PathBuf>,
        #[command(flatten)]
        tuning: Tuning,
    },
    /// Ask a running service how it is, or have it pause, freeze, roll back or reset
    Ctl(Ctl),
    /// List, verify, export, roll back or reset what has been learnt
    #[command(subcommand)]
    State(Action),
    /// Print a script that completes these commands in a shell
    Completions {
        #[arg(ignore_case = true)]
        shell: Shell,
    },
    /// Print the manual page
    Man {
        /// Write a page for each command to this folder instead
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
    },
    #[command(name = learner::COMMAND, hide = true)]
    Learner,
    #[command(name = tensorrt::COMMAND, hide = true)]
    Builder,
}

#[derive(Args)]
pub struct ModelChoice {
    /// A model's folder, its weights file or its name on the Hugging Face hub. For bench and train, b0 to b5,
    /// deeplabv3 and vit-b16 give random weights
    /// [default: the bundled model for sim:, b0 for bench, else NVIDIA's B0 for Cityscapes]
    #[arg(long)]
    pub model: Option<PathBuf>,
    /// Download nothing: a hub name must be in the cache
    #[arg(long)]
    pub offline: bool,
}

#[derive(Args)]
pub struct Canaries {
    /// Store so many windows of the frames in the model, for the guard to check updates on; 4 is a good number
    #[arg(long, value_name = "N", value_parser = value_parser!(u8).range(..=32))]
    canaries: Option<u8>,
}

impl Canaries {
    pub fn count(&self) -> Option<usize> {
        self.canaries.map(Into::into)
    }
}

#[derive(Args)]
pub struct Training {
    /// Folders holding images/ and labels/, or train/ and val/ that do; or sim:stills
    #[arg(required = true)]
    data: Vec<PathBuf>,
    /// The new model's folder. An unfinished run that is there is resumed
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Score each epoch on this folder; may be repeated [default: the last tenth of the data]
    #[arg(long, value_name = "DIR")]
    validate: Vec<PathBuf>,
    /// The names of the labels' values from 0, with commas between [default: the model's]
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    classes: Option<Vec<String>>,
    /// Times to go through the data [default: 20]
    #[arg(long, value_name = "N", conflicts_with = "frames")]
    epochs: Option<u32>,
    /// Hybrid-TTA's source stage: hide patches of each frame, and learn to rebuild them too
    #[arg(long)]
    mima: bool,
    #[command(flatten)]
    canaries: Canaries,
    #[command(flatten)]
    running: Running,
}

impl Training {
    pub fn split(self) -> Result<(Course, Options), Error> {
        let Self { data, out, validate, classes, epochs, mima, canaries, mut running } = self;
        running.set.extend(epochs.map(|epochs| format!("train.epochs={epochs}")));
        running.set.extend(mima.then(|| "train.mima=true".into()));
        let classes = classes.map(|names| names.iter().map(|name| name.trim().into()).collect());
        Ok((Course { data, validate, out, classes, canaries: canaries.count().unwrap_or(0) }, running.frozen()?))
    }
}

#[derive(Args)]
pub struct Exporting {
    #[command(flatten)]
    model: ModelChoice,
    /// The input's size [default: the model's own]
    #[arg(long, value_name = "WxH")]
    size: Option<Size>,
    /// The .onnx file to write
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Export what this state folder has learnt, rather than the factory model
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
    /// A generation that `state list` shows [default: the newest]
    #[arg(long, value_name = "N", requires = "state")]
    generation: Option<u64>,
    /// Products in f16, for a GPU. The input, the output and the norms stay f32
    #[arg(long)]
    half: bool,
}

impl Exporting {
    pub fn order(self) -> OnnxOrder {
        let Self { model: ModelChoice { model, offline }, size, out, state, generation, half } = self;
        OnnxOrder { model, offline, state: state.map(|state| (state, generation)), size, half, out }
    }
}

#[derive(Args)]
pub struct TrainedJob {
    /// The checkpoint ring: resume from it, and save to it
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
    /// Write each mask here, as an indexed PNG
    #[arg(long, value_name = "DIR")]
    masks: Option<PathBuf>,
    /// Write a video of the masks over the frames (.mp4, .mov, .mkv or .webm), or send it to gst:PIPELINE
    #[arg(long, value_name = "FILE")]
    overlay: Option<PathBuf>,
    /// Write a report (.json, .xml for JUnit, or .html); may be given several times
    #[arg(long = "report", value_name = "FILE")]
    reports: Vec<PathBuf>,
    /// Run the frozen model too: score both, and show them side by side in the overlay
    #[arg(long)]
    compare: bool,
    /// List so many of a classifier's best classes for each frame [default: 5]
    #[arg(long, value_name = "K")]
    top: Option<NonZeroUsize>,
    /// Serve a live page on this machine [default port: 8642]
    #[arg(long, value_name = "PORT", require_equals = true)]
    view: Option<Option<u16>>,
    /// Lay weather over the frames, as in fog, rain:0.8 or night:0..1,noise; also snow, glare, blur, compression, and corruptions such as frost:3
    #[arg(long, value_name = "LAYERS")]
    weather: Option<Weather>,
    #[command(flatten)]
    tuning: Tuning,
}

#[derive(Args)]
pub struct Tuning {
    /// acclimate, frozen, bn, tent, cotta, cotica, hybrid or hybrid-icat. Several, with commas between, are compared
    /// [default: acclimate]
    #[arg(long, value_delimiter = ',', value_parser = |name: &str| name.trim().parse::<Method>())]
    method: Vec<Method>,
    /// Whether frames wait for learning [default: realtime for cameras, else lockstep]
    #[arg(long, value_enum, ignore_case = true)]
    pace: Option<PaceName>,
    /// Frames a second under --pace realtime or camera [default: the video's own, or 30]
    #[arg(long, value_name = "HZ", allow_negative_numbers = true)]
    rate: Option<Rate>,
    #[command(flatten)]
    running: Running,
}

/// What every command that runs a model takes.
#[derive(Args)]
pub struct Running {
    #[command(flatten)]
    model: ModelChoice,
    /// auto, cpu, cuda or tensorrt [default: auto]
    #[arg(long)]
    engine: Option<EngineChoice>,
    /// The network's input size [default: the model's own]
    #[arg(long, value_name = "WxH")]
    size: Option<Size>,
    /// Stop after this many frames; for train, take so many steps [default: all, or 20 for bench]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    frames: Option<u64>,
    /// Seeds weather, new adapters and the student's masks; a resumed state keeps its own [default: 0]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Threads of the CPU engine [default: one per processor]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=512))]
    threads: Option<u16>,
    /// Settings, as TOML
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Override one setting, such as adapt.lr=1e-4; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum PaceName {
    /// Learn from every frame
    Lockstep,
    /// Serve frames at their rate, and learn from those that there is time for
    Realtime,
    /// As realtime, and drop the frames that serving has no time for
    Camera,
}

impl Tuning {
    /// For a command that runs one method.
    pub fn single(self) -> Result<Options, Error> {
        if self.method.len() > 1 {
            return Err(Error::BadInput("give one --method; only run and replay compare several".into()));
        }
        self.options(false)
    }

    fn options(self, is_live: bool) -> Result<Options, Error> {
        let usual = if is_live { PaceName::Realtime } else { PaceName::Lockstep };
        let pace = match (self.pace.unwrap_or(usual), self.rate) {
            (PaceName::Realtime, rate) => Pace::Realtime(rate),
            (PaceName::Camera, rate) => Pace::Camera(rate),
            (PaceName::Lockstep, None) => Pace::Lockstep,
            (PaceName::Lockstep, Some(_)) => {
                return Err(Error::BadInput(
                    "--rate needs --pace realtime; in lockstep, learning sets the rate".into(),
                ));
            }
        };
        let mut options = self.running.options()?;
        if let Some(twice) = self.method.iter().enumerate().find(|&(at, method)| self.method[..at].contains(method)) {
            return Err(Error::BadInput(format!("--method names {} twice", twice.1)));
        }
        (options.method, options.pace) = (self.method.first().copied().unwrap_or(options.method), pace);
        options.asked = Asked { methods: self.method, pace: self.pace.is_some(), ..options.asked };
        Ok(options)
    }
}

impl Running {
    pub fn frozen(self) -> Result<Options, Error> {
        let mut options = self.options()?;
        options.method = Method::Frozen;
        Ok(options)
    }

    /// The configuration's, with these over them.
    fn options(self) -> Result<Options, Error> {
        let Self { model: ModelChoice { model, offline }, engine, size, frames, seed, threads, config, set } = self;
        let mut options = Options::new(Layers::read(config.as_deref(), &set)?)?;
        (options.model, options.offline) = (model.or(options.model), offline || options.offline);
        (options.engine, options.size) = (engine.unwrap_or(options.engine), size.or(options.size));
        options.threads = threads.and_then(|threads| NonZeroUsize::new(threads.into())).or(options.threads);
        (options.frames, options.seed, options.asked.seed) = (frames, seed.unwrap_or(0), seed.is_some());
        Ok(options)
    }
}

impl TrainedJob {
    /// As the setting `box.host` has it.
    pub fn play_to(&mut self, host: &str) {
        self.tuning.running.set.push(format!("box.host={}", serde_json::Value::from(host)));
    }

    pub fn split(self, is_live: bool) -> Result<(Options, Paths), Error> {
        let Self { state, masks, overlay, reports, compare, top, view, weather, tuning } = self;
        let mut options = tuning.options(is_live)?;
        options.weather = weather.unwrap_or_default();
        Ok((options, Paths { state, masks, overlay, reports, compare, top, view, ..Paths::default() }))
    }
}

//! `train`: a model from labelled frames, calibrated and in a folder that `transformers` loads too.

mod augment;
mod data;
mod progress;

use std::{
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use acclimate_adapt::{Calibrator, Factory, Job, Recipe, Server, Trainer, top};
use acclimate_graph::Size;
use acclimate_models::{Checkpoint, Fresh, Model};
use acclimate_pipelines::{Frame, Mask, Scaler};
use data::Data;
use progress::Progress;
use serde::Serialize;

use crate::{
    Error, ErrorRates, Observer, Options,
    calibrate::{self, LEAST_FRAMES},
    config::Config,
    engines::Placement,
    folder,
    leg::footage,
    model::{Found, Hub, Origin},
    score::{Confusion, rounded},
    session::{fit, size_of_frame},
};

/// Spread over the training frames, for batch norm and the calibration.
const MEASURED_FRAMES: usize = 400;
/// A save costs a few steps, so a crash need not cost more than this.
const LONGEST_UNSAVED: u32 = 60;

/// What `train` takes besides the options of every job.
pub struct Course {
    pub data: Vec<PathBuf>,
    pub validate: Vec<PathBuf>,
    pub out: PathBuf,
    pub classes: Option<Vec<String>>,
    pub canaries: usize,
}

#[derive(Clone, Debug, Serialize)]
pub struct Epoch {
    pub epoch: u64,
    pub epochs: u64,
    /// The mean cross-entropy of its steps in this run.
    pub loss: Option<f64>,
    /// On the frames that were held out.
    pub miou: Option<f64>,
    pub pixel_accuracy: Option<f64>,
    pub class_iou: Vec<Option<f64>>,
    /// A classifier's, in their place.
    pub errors: Option<ErrorRates>,
    /// From files to updated weights.
    pub ms_per_step: f64,
}

pub struct Trained {
    pub classes: Vec<String>,
    pub last: Option<Epoch>,
    pub calibrated: bool,
}

pub fn train(course: &Course, options: &Options, observer: &mut dyn Observer) -> Result<Trained, Error> {
    let config = Config::load(options)?;
    let recipe = &config.train;
    if let Some(pair) = options.layers.pairs().find(|pair| pair.table.contains_key("adapt")) {
        return Err(pair.refuse("`train` reads train.KEY, such as train.lr".into()));
    }
    let mut data = Data::open(&course.data, &course.validate, recipe.holdout, options.seed, observer)?;
    let (start, size, fresh) = starting_model(course, options, recipe, &mut data, observer)?;
    start
        .check(size, Some(&recipe.settings()))
        .map_err(|error| Error::BadInput(error.to_string().replace("adapt.", "train.")))?;
    let lr = recipe.lr.unwrap_or(match fresh {
        Fresh::Nothing => 6e-5,
        Fresh::Classifier | Fresh::Head => 1.5e-4,
        Fresh::Everything => 4e-4,
    });
    let placement = Placement { options, cuda: config.cuda, factory: &start, size, learns: true };
    let (mut trainer, _) = placement
        .place_unserved(|placed| Ok(Trainer::new(placed.engine.clone(), &start, size, recipe, options.seed)?))?;

    let count = data.training.len() as u64;
    let steps = options.frames.unwrap_or(count * u64::from(recipe.epochs));
    let (seed, mima, signature, model) = (options.seed, recipe.mima, data.signature, start.fingerprint());
    let plan =
        format!("seed {seed}\nsize {size}\nmima {mima}\n{count} frames of signature {signature:016x}\nmodel {model}\n");
    let plan = plan + &recipe.output_stride.map(|stride| format!("output stride {stride}\n")).unwrap_or_default();
    let interval = Duration::from_secs(config.state.interval.min(LONGEST_UNSAVED).into());
    let (mut progress, first) = Progress::open(&course.out, &plan, interval, &mut trainer)?;
    if first > steps {
        return Err(Error::bad_input(
            &course.out,
            format!("the run that is there has taken {first} steps, and this one is to take only {steps}"),
        ));
    }
    let resuming = if first > 0 { format!(", resuming after step {first}") } else { String::new() };
    let (how, held, engine) = (
        if fresh == Fresh::Everything { "from scratch" } else { "by fine-tuning" },
        data.validation.len(),
        trainer.job().engine.describe(),
    );
    let mima = if recipe.mima { " with MIMA" } else { "" };
    let description = format!(
        "training {how}{mima} at {size} on {engine}: {steps} steps at {lr:e} over {count} frames, with {held} to validate on{resuming}"
    );
    observer.started(&description, Some(steps.saturating_sub(first)));

    let (mut done, mut last, readers) = (first, None, options.threads().get().div_ceil(2).min(8));
    while done < steps {
        let (begun, from, mut losses) = (Instant::now(), done, Vec::new());
        data.feed(
            done..steps.min((done + 1).next_multiple_of(count)),
            (size, recipe, readers),
            |step, example, class| {
                let lr = lr * recipe.schedule(step, steps);
                let loss = match class {
                    Some(class) => trainer.step_to_class(&example.rgb, class, lr),
                    None => trainer.step(&example.rgb, &example.labels, lr),
                };
                losses.extend(loss.map_err(diverged)?);
                done = step + 1;
                observer.frame_done();
                progress.is_due().then(|| progress.save(done, &trainer)).transpose()?;
                Ok(!observer.wants_stop())
            },
        )?;
        let ms_per_step = rounded(1e3 * begun.elapsed().as_secs_f64() / (done - from) as f64);
        let (scores, errors) = validate(&frozen(&trainer, &trainer.model()?)?, &data, observer)?;
        if observer.wants_stop() {
            progress.save(done, &trainer)?;
            return Err(Error::Failed(format!(
                "stopped after step {done} of {steps}; the same command goes on from there"
            )));
        }
        observer.epoch_done(
            last.insert(Epoch {
                epoch: done.div_ceil(count),
                epochs: steps.div_ceil(count),
                loss: (!losses.is_empty())
                    .then(|| losses.iter().map(|&loss| f64::from(loss)).sum::<f64>() / losses.len() as f64),
                miou: scores.miou(),
                pixel_accuracy: scores.pixel_accuracy(),
                class_iou: scores.class_iou(),
                errors: trainer.job().classifies().then_some(errors),
                ms_per_step,
            }),
        );
    }
    progress.save(done, &trainer)?;
    let calibrated = write(&course.out, &trainer, &data, course.canaries, observer)?;
    progress.discard();
    Ok(Trained { classes: start.network().config.class_names(), last, calibrated })
}

fn diverged(error: acclimate_adapt::Error) -> Error {
    match error {
        acclimate_adapt::Error::Diverged => {
            Error::Failed("training has diverged to numbers that are not finite; lower train.lr".into())
        }
        error => error.into(),
    }
}

fn starting_model(
    course: &Course,
    options: &Options,
    recipe: &Recipe,
    data: &mut Data,
    observer: &mut dyn Observer,
) -> Result<(Factory, Size, Fresh), Error> {
    let hub = Hub { check: Checkpoint::check_config_for_training, ..Hub::for_serving(options.offline, observer) };
    let found = Found::or_default(options.model.as_deref(), footage(course.data.iter().map(PathBuf::as_path)), hub)?;
    let (extras, seed) = (recipe.settings().extras(), options.seed);
    let classes = || course.classes.clone().map_or_else(|| data.own_classes(), Ok);
    let (mut model, mut fresh) = match &found.origin {
        Origin::Random(variant) => {
            let config = acclimate_models::Config::published(*variant, 1).with_classes(classes()?);
            let config = config.map_err(|problem| Error::BadInput(format!("--classes: {problem}")))?;
            (Model::fresh(config.clone(), config.first_input(), extras, seed), Fresh::Everything)
        }
        Origin::Stored(checkpoint) => match checkpoint.for_training(course.classes.clone(), extras, seed)? {
            (model, fresh)
                if fresh == Fresh::Head || (fresh == Fresh::Everything && !model.network.config.names_classes()) =>
            {
                checkpoint.for_training(Some(classes()?), extras, seed)?
            }
            kept => kept,
        },
    };
    let classifies = model.network.config.classifies();
    match (data.use_classes(&model.network.config.class_names(), classifies), &found.origin) {
        (Err(error), Origin::Stored(checkpoint)) if classifies && data.has_albums() && course.classes.is_none() => {
            observer.note(&format!("The folders' names become the classes of a new classifier, as for {error}"));
            (model, fresh) = checkpoint.for_training(Some(data.own_classes()?), extras, seed)?;
            data.use_classes(&model.network.config.class_names(), classifies)?;
        }
        (used, _) => used?,
    }
    if let Some(stride) = recipe.output_stride {
        model.network =
            model.network.with_output_stride(stride).map_err(|problem| Error::BadInput(format!("train.{problem}")))?;
    }
    if let Some(size) = options.size {
        model.network.input = model.network.input.with_size(size);
    }
    let factory = Factory::from(model);
    let size = found.size(&factory, None)?;
    Ok((factory, size, fresh))
}

fn frozen(trainer: &Trainer, model: &Factory) -> Result<Job, Error> {
    Ok(Job::new(trainer.job().engine.clone(), model, trainer.job().size, None)?)
}

/// Scores as `replay` does: at each frame's own size.
fn validate(job: &Job, data: &Data, observer: &dyn Observer) -> Result<(Confusion, ErrorRates), Error> {
    let (mut server, mut scaler, mut mask) = (Server::new(job)?, Scaler::default(), Mask::default());
    let mut confusion = Confusion::new(if job.classifies() { 0 } else { job.network.config.classes() });
    let mut graded = Vec::new();
    for &place in data.validation.iter().take_while(|_| !observer.wants_stop()) {
        let (frame, label) = data.read(place)?;
        let rgb = scaler.scale(&frame, job.size.width as u32, job.size.height as u32)?;
        server.serve(None, rgb, size_of_frame(&frame), fit(&mut mask, &frame))?;
        match data.class(place) {
            Some(class) => graded.push(ErrorRates::of(class, [&top(server.probabilities(), 5), &[], &[]])),
            None => confusion.add(&label, &mask),
        }
    }
    Ok((confusion, ErrorRates::mean(&graded)))
}

/// Returns whether there were frames enough for a calibration.
fn write(
    out: &Path,
    trainer: &Trainer,
    data: &Data,
    canaries: usize,
    observer: &mut dyn Observer,
) -> Result<bool, Error> {
    let (model, size) = (trainer.model()?, trainer.job().size);
    let (network, mut scaler) = (model.network(), Scaler::default());
    let mut norms = Calibrator::at(&frozen(trainer, &model)?, network.batch_norms())?;
    let places = data.training.iter().step_by(data.training.len().div_ceil(MEASURED_FRAMES));
    let frames = || places.clone().map(|&place| Ok::<Frame, Error>(data.read(place)?.0));
    observer.started("calibration", Some(2 * places.len() as u64));
    for frame in frames() {
        norms.add(scaler.scale(&frame?, size.width as u32, size.height as u32)?)?;
        observer.frame_done();
    }
    let mut weights = model.weights().to_vec();
    network.restate(&mut weights, &norms.pooled());

    let mut files = Model::to_files(network, &weights);
    let written = Factory::from(
        Model::from_files(&files, Default::default(), 0).map_err(|error| Error::Failed(error.to_string()))?,
    );
    let calibration = calibrate::measure(&frozen(trainer, &written)?, frames(), canaries, observer)?;
    let calibration = calibration.inspect_err(|seen| {
        log::warn!("the model is not calibrated, which takes {LEAST_FRAMES} frames, as there are {seen}")
    });
    let calibrated = calibration.is_ok();
    files.extend(calibration.map(|calibration| calibration.file_for(written.hash())));
    folder::write(out, &files).map(|()| calibrated)
}

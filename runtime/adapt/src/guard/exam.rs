//! Checks a candidate: its distance from the factory weights, and what it makes of the present frame and the canaries.

use std::ops::RangeInclusive;

use acclimate_graph::{
    Binding::{self, Read, Write},
    Buffer, EngineError, Graph, Op, Program, Resampling, Stage,
};
use acclimate_models::{Canary, Group, Map};

use super::{
    Figures, Rules, Verdict,
    verdict::{agreement, effective_classes},
};
use crate::{
    Error, Factory, Job, Learner, Lesson, classify,
    icat::argmax,
    slots::{FRAME, MASK, SOURCE, STATISTICS, SUMS, TEACHER},
    views::halved,
    weights::{WIDTH, slabs},
};

/// Of the canaries' positions. A critical class with fewer would pass or fail by chance.
const LEAST_CRITICAL: usize = 8;
/// A classifier has one answer for a frame, so it is judged on those of its latest examinations together.
const POOLED: RangeInclusive<usize> = 8..=16;

pub struct Examiner {
    job: Job,
    rules: Rules,
    /// The length of the factory weights.
    norm: f64,
    distance: Box<dyn Program>,
    sums: Box<dyn Buffer>,
    present: Glance,
    /// Statistics that correct nothing.
    unaligned: Box<dyn Buffer>,
    canaries: Option<(Glance, Box<dyn Buffer>)>,
    /// The factory model's classes on the canaries, once [`ready`](Self::ready).
    expected: Vec<u16>,
    critical: Vec<(String, u16)>,
    /// What the teacher and the factory model made of the frames that are judged.
    seen: [Vec<u16>; 2],
}

/// A pass that gives the classes on the logits' own grid.
struct Glance {
    program: Box<dyn Program>,
    classes: Box<dyn Buffer>,
}

impl Glance {
    fn new(job: &Job, view: Resampling, aligned: bool) -> Result<Self, EngineError> {
        let mut g = Graph::default();
        let image = job.network.image(&mut g, FRAME, view.from);
        let seen = Map { tensor: g.resize(image.tensor, view), size: view.to };
        let aligner = job.aligner.as_ref().filter(|_| aligned);
        let logits =
            job.network.tapped(&mut g, TEACHER, seen, &mut |g, site, x| aligner.map_or(x, |a| a.correct(g, site, x)));
        let answer = if job.classifies() { logits.tensor } else { argmax(&mut g, logits, logits.size) };
        g.store(answer, MASK.at(0));
        Ok(Self { classes: job.engine.buffer(g.shape(answer).byte_size())?, program: job.engine.compile(&g.plan())? })
    }

    /// `inputs` are the weights, the frame and the statistics.
    fn bound(&mut self, job: &Job, inputs: [&dyn Buffer; 3], act: Act) -> Result<(), EngineError> {
        let [weights, frame, statistics] = inputs;
        let mut bindings = vec![
            Read(TEACHER, weights),
            Read(FRAME, frame),
            Read(STATISTICS, statistics),
            Write(MASK, &mut *self.classes),
        ];
        bindings.extend(job.constants());
        act(&mut *self.program, &mut bindings)
    }

    fn classes(&mut self, job: &Job, inputs: [&dyn Buffer; 3]) -> Result<Vec<u16>, EngineError> {
        self.bound(job, inputs, RUN)?;
        Ok(match job.classifies() {
            true => vec![classify::top(&self.classes.download()?, 1)[0].class as u16],
            false => self.classes.download::<u8>()?.into_iter().map(u16::from).collect(),
        })
    }
}

type Act = fn(&mut dyn Program, &mut [Binding<'_>]) -> Result<(), EngineError>;
const RUN: Act = |program, bindings| program.run(Stage::TRUNK, bindings);
const PREPARE: Act = |program, bindings| program.prepare(bindings);

fn canaries_of(job: &Job) -> &[Canary] {
    job.calibration.as_ref().map_or(&[], |calibration| &calibration.canaries)
}

impl Examiner {
    /// The learner's job must have the factory weights.
    pub fn new(learner: &Learner, factory: &Factory, rules: &Rules, lesson: &Lesson) -> Result<Self, Error> {
        let (job, mut g) = (&learner.job, Graph::default());
        for (at, (offset, shape)) in slabs(job).enumerate() {
            let [now, then] = [TEACHER, SOURCE].map(|slot| g.load(slot.at(offset), shape));
            let apart = g.sub(then, now);
            let squares = g.mul(apart, apart);
            let sums = g.op(Op::ColumnSums, &[squares]);
            g.store(sums, SUMS.at(at * WIDTH));
        }
        let canaries = canaries_of(job).first().map(|canary| {
            let glance = Glance::new(job, Resampling::new(canary.size(), canary.size()), false)?;
            job.engine.buffer(canary.rgb.len()).map(|frame| (glance, frame))
        });
        let mut examiner = Self {
            norm: factory.length(|at| factory.weights[at]),
            distance: job.engine.compile(&g.plan())?,
            sums: job.engine.buffer(2 * WIDTH * size_of::<f32>())?,
            present: Glance::new(job, Resampling::new(job.size, halved(&job.network, job.size)), true)?,
            unaligned: job.engine.buffer(lesson.statistics.bytes())?,
            canaries: canaries.transpose()?,
            expected: Vec::new(),
            seen: Default::default(),
            critical: rules
                .critical
                .iter()
                .map(|name| Ok((name.clone(), class_id(job, name)?)))
                .collect::<Result<_, Error>>()?,
            job: job.clone(),
            rules: rules.clone(),
        };
        examiner.measure_distance(learner, PREPARE)?;
        examiner.present.bound(job, [job.factory_weights(), &*lesson.frame, &*examiner.unaligned], PREPARE)?;
        for weights in [learner.teacher(), job.factory_weights()] {
            examiner.present.bound(job, [weights, &*lesson.frame, &*lesson.statistics], PREPARE)?;
            examiner
                .canaries
                .iter_mut()
                .try_for_each(|(glance, frame)| glance.bound(job, [weights, &**frame, &**frame], PREPARE))?;
        }
        Ok(examiner)
    }

    /// Runs the factory model on the canaries, and refuses a critical class that they cannot vouch for.
    pub fn ready(&mut self) -> Result<(), Error> {
        let job = self.job.clone();
        self.expected = self.on_canaries(job.factory_weights())?;
        let least = if job.classifies() { 1 } else { LEAST_CRITICAL };
        let unseen = |(_, class): &&(String, u16)| self.expected.iter().filter(|&found| found == class).count() < least;
        self.critical.iter().find(unseen).map_or(Ok(()), |(name, _)| {
            Err(Error::Settings(format!(
                "guard.critical names `{name}`, but none of the model's {} canaries shows it; run `acclimate calibrate \
                 --canaries 8` on frames that do",
                canaries_of(&job).len()
            )))
        })
    }

    pub(crate) fn is_due(&self, learner: &Learner) -> bool {
        self.rules.is_due(learner.optimiser.steps[Group::Light as usize])
    }

    /// Examines the learner's teacher, just after it has learnt from `lesson`.
    pub fn examine(&mut self, learner: &Learner, lesson: &Lesson) -> Result<Verdict, EngineError> {
        self.measure_distance(learner, RUN)?;
        let distance = self.sums.download::<f32>()?.into_iter().map(f64::from).sum::<f64>().sqrt() / self.norm;
        if !distance.is_finite() || !learner.notes()?.are_finite() {
            return Ok(Verdict::not_finite());
        }
        let mut look = |weights| self.present.classes(&self.job, [weights, &*lesson.frame, &*lesson.statistics]);
        let now = [look(learner.teacher())?, look(self.job.factory_weights())?];
        let (plain, pools) = ([self.job.factory_weights(), &*lesson.frame, &*self.unaligned], self.job.classifies());
        let aligner = self.job.aligner.as_ref().filter(|_| !pools);
        let plain = aligner.map(|_| self.present.classes(&self.job, plain)).transpose()?;
        for (seen, now) in self.seen.iter_mut().zip(now) {
            seen.drain(..seen.len().saturating_sub(if pools { POOLED.end() - 1 } else { 0 }));
            seen.extend(now);
        }
        let on_canaries = self.on_canaries(learner.teacher())?;
        let [found, expected] = &self.seen;
        let is_telling = !pools || POOLED.contains(&found.len());
        let kept = |(name, class): &(String, u16)| {
            Some((name.clone(), agreement(&on_canaries, &self.expected, |id| id == *class)?))
        };
        let figures = Figures {
            distance: Some(distance),
            diversity: is_telling.then(|| effective_classes(found) / effective_classes(expected)),
            statistics: plain.map(|plain| effective_classes(expected) / effective_classes(&plain)),
            agreement: agreement(found, expected, |_| true).filter(|_| is_telling),
            canary: agreement(&on_canaries, &self.expected, |_| true),
            critical: self.critical.iter().filter_map(kept).min_by(|a, b| a.1.total_cmp(&b.1)),
        };
        let fault = figures.fault(&self.rules);
        if fault.is_some() {
            self.seen = Default::default();
        }
        Ok(Verdict { fault, figures })
    }

    fn measure_distance(&mut self, learner: &Learner, act: Act) -> Result<(), EngineError> {
        let home = learner.optimiser.home().expect("a guarded job has the factory weights");
        act(
            &mut *self.distance,
            &mut [Read(TEACHER, learner.teacher()), Read(SOURCE, home), Write(SUMS, &mut *self.sums)],
        )
    }

    fn on_canaries(&mut self, weights: &dyn Buffer) -> Result<Vec<u16>, EngineError> {
        let (mut classes, Some((glance, frame))) = (Vec::new(), &mut self.canaries) else { return Ok(Vec::new()) };
        for canary in canaries_of(&self.job) {
            frame.write(&canary.rgb)?;
            classes.extend(glance.classes(&self.job, [weights, &**frame, &**frame])?);
        }
        Ok(classes)
    }
}

impl Factory {
    /// The length of the vector that has `value` at each of the model's own learnable weights.
    fn length(&self, value: impl Fn(usize) -> f32) -> f64 {
        let own =
            self.network.parameters.iter().filter(|parameter| !parameter.extra && parameter.group != Group::Fixed);
        own.map(|parameter| f64::from(parameter.range().map(|at| value(at).powi(2)).sum::<f32>())).sum::<f64>().sqrt()
    }

    /// For weights in host memory.
    pub(super) fn distance_to(&self, weights: &[f32]) -> f64 {
        self.length(|at| weights[at] - self.weights[at]) / self.length(|at| self.weights[at])
    }
}

fn class_id(job: &Job, name: &str) -> Result<u16, Error> {
    let names = job.network.config.class_names();
    let id = names.iter().position(|known| known.to_lowercase() == name.to_lowercase());
    id.map(|id| id as u16).ok_or_else(|| {
        Error::Settings(format!("guard.critical names `{name}`, but the model's classes are {}", names.join(", ")))
    })
}

//! The learning half: label, mask, loss, gate, step, average.

use acclimate_graph::{
    Binding::{self, Read, Write},
    Buffer, EngineError, Graph, Program, Shape, Size, Stage,
};

use crate::{
    Error, Job, Lesson, Settings, Update,
    align::SHIFT_AT,
    ddsd::Detector,
    loss::{backward, forward},
    mima::{self, Dice},
    optimiser::Optimiser,
    slots::{FRAME, GRADIENT, HIDDEN, LOSSES, OPINION, PRESENCE, SHORTFALL, STATISTICS, STUDENT, TEACHER},
};

/// What came of one lesson.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    pub update: Update,
    /// The part of the loss that the gate looks at.
    pub segmentation_loss: f32,
    pub loss: f32,
}

pub struct Learner {
    pub(crate) job: Job,
    settings: Settings,
    /// The forward pass is the trunk, and each update's backward pass a branch.
    program: Box<dyn Program>,
    branches: Vec<(Update, Stage)>,
    losses: Box<dyn Buffer>,
    /// What `losses` held after the last step.
    readings: Vec<f32>,
    hidden: Box<dyn Buffer>,
    hidden_values: Vec<f32>,
    patches: Vec<bool>,

    pub(crate) optimiser: Optimiser,
    pub(crate) shortfall: Box<dyn Buffer>,
    /// The server's, as of the last lesson, for the next save.
    pub(crate) statistics: Vec<f32>,
    pub(crate) detector: Detector,
    pub(crate) dice: Dice,
    pub(crate) diverged: bool,
    /// For a drill: the next update's gradient is made NaN.
    pub spoil: bool,
}

impl Learner {
    /// Student and teacher both start from `weights`. The learner is made ready for the buffers of `lesson`.
    pub fn new(
        job: &Job,
        settings: &Settings,
        weights: &[f32],
        seed: u64,
        lesson: &Lesson,
    ) -> Result<Self, EngineError> {
        let mut g = Graph::default();
        let loss = forward(&mut g, job, settings);
        let branches = settings
            .gate
            .choices()
            .iter()
            .map(|&update| (update, backward(&mut g, &job.network, loss, update, settings.train)))
            .collect();
        let positions = job.size.cells(job.network.mask_stride()).area();
        let readings = vec![0f32; 2 + if settings.has_thresholds() { job.network.config.classes() } else { 0 }];
        let mut learner = Self {
            job: job.clone(),
            settings: settings.clone(),
            program: job.engine.compile(&g.plan())?,
            branches,
            losses: job.engine.upload(&readings)?,
            readings,
            hidden: job.engine.buffer(Shape::new(positions + 1, 1).byte_size())?,
            hidden_values: Vec::with_capacity(positions + 1),
            patches: vec![false; job.size.cells(settings.mask_patch).area()],
            optimiser: Optimiser::new(job, settings, weights)?,
            shortfall: job.engine.buffer(Shape::new(1, job.network.config.classes()).byte_size())?,
            statistics: job.first_statistics(),
            detector: Detector::default(),
            dice: Dice { seed, draws: 0 },
            diverged: false,
            spoil: false,
        };
        learner.bound(lesson, |program, bindings| program.prepare(bindings))?;
        Ok(learner)
    }

    /// The weights to serve with.
    pub fn teacher(&self) -> &dyn Buffer {
        &*self.optimiser.teacher.device
    }

    pub fn student(&self) -> &dyn Buffer {
        &*self.optimiser.student.device
    }

    /// Of the last update that reached each parameter. It ends with the last group that the gate can update.
    pub fn gradient(&self) -> &dyn Buffer {
        &*self.optimiser.gradient
    }

    /// ICAT's for each class, in the last step. Empty for a method that has none.
    pub fn thresholds(&self) -> &[f32] {
        &self.readings[2..]
    }

    /// The grid of patches that MIMA may hide.
    pub fn patch_grid(&self) -> Size {
        self.job.size.cells(self.settings.mask_patch)
    }

    /// Takes only the running statistics of `lesson`, for the next save.
    pub fn follow(&mut self, lesson: &Lesson) -> Result<(), EngineError> {
        lesson.statistics.read(&mut self.statistics)
    }

    /// `None` if the lesson is skipped: nothing has shifted, or it is not this frame's turn.
    pub fn learn(&mut self, lesson: &Lesson) -> Result<Option<Step>, Error> {
        self.follow(lesson)?;
        if !self.settings.is_shifted(self.statistics.get(SHIFT_AT).copied().unwrap_or(0.0)) {
            return Ok(None);
        }
        let due = self.dice.draws.is_multiple_of(self.settings.every);
        let key = self.dice.draw(self.settings.mask_ratio, &mut self.patches);
        due.then(|| self.step(lesson, key)).transpose()
    }

    /// Learns with the given patches hidden, rather than random ones: for comparing with other implementations.
    pub fn learn_hiding(&mut self, lesson: &Lesson, patches: &[bool]) -> Result<Step, Error> {
        self.patches.copy_from_slice(patches);
        self.step(lesson, 0)
    }

    fn step(&mut self, lesson: &Lesson, key: u32) -> Result<Step, Error> {
        if self.settings.mima {
            let (patch, stride) = (self.settings.mask_patch, self.job.network.mask_stride());
            mima::spread(&self.patches, patch, self.job.size, stride, &mut self.hidden_values);
            self.hidden.write(&self.hidden_values)?;
        }
        self.run(Stage::TRUNK, lesson)?;
        self.losses.read(&mut self.readings)?;
        let (segmentation_loss, loss) = (self.readings[0], self.readings[1]);

        self.diverged |= !loss.is_finite();
        if self.diverged {
            return Err(Error::Diverged);
        }

        let update = self.detector.choose(&self.settings, segmentation_loss);
        let &(_, branch) = self.branches.iter().find(|(kind, _)| *kind == update).expect("the gate's own choice");
        self.run(branch, lesson)?;
        if std::mem::take(&mut self.spoil) {
            self.optimiser.gradient.write(&[f32::NAN; 16])?;
        }
        self.optimiser.step(update, key)?;
        Ok(Step { update, segmentation_loss, loss })
    }

    fn run(&mut self, stage: Stage, lesson: &Lesson) -> Result<(), EngineError> {
        self.bound(lesson, |program, bindings| program.run(stage, bindings))
    }

    fn bound<T>(&mut self, lesson: &Lesson, act: impl FnOnce(&mut dyn Program, &mut [Binding<'_>]) -> T) -> T {
        let mut bindings = vec![
            Read(FRAME, &*lesson.frame),
            Read(OPINION, &*lesson.opinion),
            Read(PRESENCE, &*lesson.presence),
            Read(STATISTICS, &*lesson.statistics),
            Read(HIDDEN, &*self.hidden),
            Read(TEACHER, &*self.optimiser.teacher.device),
            Read(STUDENT, &*self.optimiser.student.device),
            Write(SHORTFALL, &mut *self.shortfall),
            Write(LOSSES, &mut *self.losses),
            Write(GRADIENT, &mut *self.optimiser.gradient),
        ];
        bindings.extend(self.job.constants());
        act(&mut *self.program, &mut bindings)
    }
}

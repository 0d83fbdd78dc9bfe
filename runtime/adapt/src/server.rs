//! The serving half: a frame in, a mask out, and a lesson left for the learner.

use acclimate_graph::{
    Binding::{self, Read, Write},
    Buffer, EngineError, Graph, HANDOVER, Labels, Program, Shape, Size, Stage,
};
use acclimate_models::Map;

use crate::{
    Answer, Job, Lesson,
    align::SHIFT_AT,
    classify,
    icat::{Opinions, argmax},
    slots::{FRAME, LOGITS, MASK, OPINION, PRESENCE, PROMOTED, SOURCE, STATISTICS, TEACHER},
    thresholds,
    views::{self, ViewTap},
};

pub struct Server {
    job: Job,
    /// Always this one, as a GPU records its launches anew for each set of buffers.
    lesson: Lesson,
    /// Made for the first mask, and again whenever the masks' size changes.
    masker: Option<Masker>,
    guest: Option<Guest>,
    /// Of the frame before. Until there is a shift, the factory weights serve.
    shift: f32,
    /// Whether [`frame`](Self::frame) has been filled with what is served, so that nothing need be uploaded.
    pub is_filled: bool,
    probabilities: Vec<f32>,
    /// Whether the weights that it is lent last for many frames, so that what follows from them is worth keeping.
    is_steady: bool,
}

/// Makes masks of one size.
struct Masker {
    size: Size,
    program: Box<dyn Program>,
    mask: Box<dyn Buffer>,
    logits: Box<dyn Buffer>,
    grid: Size,
}

/// What a mask was made from: for each cell of the grid in reading order, a value for each class.
#[derive(Clone, Debug)]
pub struct Logits {
    pub grid: Size,
    pub values: Vec<f32>,
}

/// Another runtime's network. The masker then has only the rest to do.
struct Guest {
    program: Box<dyn Program>,
    handover: Box<dyn Buffer>,
}

impl Server {
    pub fn new(job: &Job) -> Result<Self, EngineError> {
        let (lesson, is_filled, is_steady) = (Lesson::new(job)?, false, false);
        let probabilities = vec![0.0; if job.classifies() { job.network.config.classes() } else { 0 }];
        let mut server = Self {
            job: job.clone(),
            lesson,
            masker: None,
            guest: None,
            shift: 0.0,
            is_filled,
            probabilities,
            is_steady,
        };
        server.resume(&job.first_statistics())?;
        Ok(server)
    }

    /// For weights that seldom change. The masks are the same.
    pub fn steady(job: &Job) -> Result<Self, EngineError> {
        Ok(Self { is_steady: true, ..Self::new(job)? })
    }

    /// Goes on from these running statistics.
    pub fn resume(&mut self, statistics: &[f32]) -> Result<(), EngineError> {
        self.shift = statistics.get(SHIFT_AT).copied().unwrap_or(0.0);
        self.lesson.statistics.write(statistics)
    }

    /// Whether the next frame is served with the weights that it is lent, rather than the factory's.
    pub fn wants_teacher(&self) -> bool {
        self.job.settings.as_ref().is_none_or(|settings| settings.is_shifted(self.shift))
    }

    /// The running statistics, after the last frame.
    pub fn statistics(&self) -> Result<Vec<f32>, EngineError> {
        self.lesson.statistics.download()
    }

    /// Of the last frame: 1 is as far from the source as its own frames go. `None` without alignment.
    pub fn shift(&self) -> Option<f32> {
        self.job.aligner.as_ref().map(|_| self.shift)
    }

    /// Of the last mask: the mean of the views that answer or, where pseudo labels answer, the plain view's.
    pub fn logits(&self) -> Result<Option<Logits>, EngineError> {
        let Some(masker) = &self.masker else { return Ok(None) };
        let summed = self.job.settings.as_ref().filter(|settings| settings.answer != Answer::Labels);
        let (mut values, views) = (masker.logits.download::<f32>()?, summed.map_or(1, |s| s.served_views()));
        values.iter_mut().for_each(|value| *value /= views as f32);
        Ok(Some(Logits { grid: masker.grid, values }))
    }

    pub fn job(&self) -> &Job {
        &self.job
    }

    /// What a classifier gave each class on the frame that was served last. Empty for any other model.
    pub fn probabilities(&self) -> &[f32] {
        &self.probabilities
    }

    /// Of the frame that was served last.
    pub fn lesson(&self) -> &Lesson {
        &self.lesson
    }

    /// Where the network finds its RGB bytes, for a caller who has them on the device already.
    pub fn frame(&mut self) -> &mut dyn Buffer {
        &mut *self.lesson.frame
    }

    /// Gets ready to make masks of this size with each of `teachers`, unless that is the size already.
    pub fn prepare<'a>(
        &mut self,
        size: Size,
        teachers: impl IntoIterator<Item = Option<&'a dyn Buffer>>,
    ) -> Result<(), EngineError> {
        // The old one goes first, so that the two never need room at once.
        self.masker.take_if(|masker| masker.size != size && !self.job.classifies());
        if self.masker.is_none() {
            let guest = self.guest.as_mut();
            self.masker = Some(Masker::new(&self.job, size, self.is_steady, &mut self.lesson, guest, teachers)?);
        }
        Ok(())
    }

    /// Does now what the next frame would otherwise wait for, if its weights are not those of the last.
    pub fn anticipate(&mut self, teacher: Option<&dyn Buffer>) -> Result<(), EngineError> {
        let teacher = if self.wants_teacher() { teacher } else { self.job.source.as_deref() };
        let Some(masker) = self.masker.as_mut().filter(|_| self.is_steady && self.guest.is_none()) else {
            return Ok(());
        };
        masker.each_program(&self.job, teacher, &mut self.lesson, None, |program, bindings| program.prepare(bindings))
    }

    /// Has `program`, which is the front of [`Job::served_pass`], run the network from now on. On failure, the engine
    /// still does.
    pub fn hand_over<'a>(
        &mut self,
        program: Box<dyn Program>,
        size: Size,
        teachers: impl IntoIterator<Item = Option<&'a dyn Buffer>>,
    ) -> Result<(), EngineError> {
        let mut guest = Guest { program, handover: self.job.engine.buffer(self.job.served_pass(size).handover_bytes)? };
        self.masker = Some(Masker::new(&self.job, size, false, &mut self.lesson, Some(&mut guest), teachers)?);
        self.guest = Some(guest);
        Ok(())
    }

    /// Fills `mask` and the lesson from RGB bytes at the network's size. A job that does not learn needs no `teacher`.
    /// A classifier leaves `mask` alone, and fills its [`probabilities`](Self::probabilities).
    pub fn serve(
        &mut self,
        teacher: Option<&dyn Buffer>,
        rgb: &[u8],
        mask_size: Size,
        mask: &mut [u8],
    ) -> Result<(), EngineError> {
        assert_eq!((rgb.len(), mask.len()), (3 * self.job.size.area(), mask_size.area()));
        self.prepare(mask_size, [teacher])?;
        let teacher = if self.wants_teacher() { teacher } else { self.job.source.as_deref() };
        let masker = self.masker.as_mut().expect("just prepared");
        if !self.is_filled {
            self.lesson.frame.write(rgb)?;
        }
        masker.each_program(&self.job, teacher, &mut self.lesson, self.guest.as_mut(), |program, bindings| {
            program.run(Stage::TRUNK, bindings)
        })?;
        masker.mask.read(if self.job.classifies() {
            bytemuck::cast_slice_mut(&mut self.probabilities)
        } else {
            mask
        })?;
        if self.job.aligner.is_some() {
            self.lesson.statistics.read_bytes(SHIFT_AT * size_of::<f32>(), bytemuck::bytes_of_mut(&mut self.shift))?;
        }
        Ok(())
    }
}

impl Masker {
    fn new<'a>(
        job: &Job,
        size: Size,
        is_steady: bool,
        lesson: &mut Lesson,
        mut guest: Option<&mut Guest>,
        teachers: impl IntoIterator<Item = Option<&'a dyn Buffer>>,
    ) -> Result<Self, EngineError> {
        let (mut graph, grid) = graph(job, size);
        let plan = if guest.is_some() {
            job.served_pass(size).back
        } else {
            graph.rebind(TEACHER, if is_steady { PROMOTED } else { TEACHER });
            graph.plan()
        };
        let bytes = if job.classifies() { job.network.config.classes() * size_of::<f32>() } else { size.area() };
        let logits = job.engine.buffer(Shape::new(grid.area(), job.network.config.classes()).byte_size())?;
        let (program, mask) = (job.engine.compile(&plan)?, job.engine.buffer(bytes)?);
        let mut masker = Self { size, program, mask, logits, grid };
        let factory = job.settings.as_ref().filter(|settings| !settings.is_shifted(0.0)).map(|_| job.source.as_deref());
        for teacher in teachers.into_iter().map(|teacher| teacher as Option<&dyn Buffer>).chain(factory) {
            masker.each_program(job, teacher, lesson, guest.as_deref_mut(), |program, bindings| {
                program.prepare(bindings)
            })?;
        }
        Ok(masker)
    }

    fn each_program(
        &mut self,
        job: &Job,
        teacher: Option<&dyn Buffer>,
        lesson: &mut Lesson,
        guest: Option<&mut Guest>,
        act: impl Fn(&mut dyn Program, &mut [Binding<'_>]) -> Result<(), EngineError>,
    ) -> Result<(), EngineError> {
        let mut bindings = vec![
            Read(FRAME, &*lesson.frame),
            Write(MASK, &mut *self.mask),
            Write(LOGITS, &mut *self.logits),
            Write(STATISTICS, &mut *lesson.statistics),
            Write(OPINION, &mut *lesson.opinion),
            Write(PRESENCE, &mut *lesson.presence),
        ];
        bindings.extend(teacher.into_iter().flat_map(|weights| [Read(TEACHER, weights), Read(PROMOTED, weights)]));
        bindings.extend(job.constants());
        if let Some(Guest { program, handover }) = guest {
            bindings.push(Write(HANDOVER, &mut **handover));
            act(&mut **program, &mut bindings)?;
        }
        act(&mut *self.program, &mut bindings)
    }
}

/// With the grid of its logits.
pub(crate) fn graph(job: &Job, mask_size: Size) -> (Graph, Size) {
    let mut graph = Graph::default();
    let (g, network) = (&mut graph, &job.network);
    let image = network.image(g, FRAME, job.size);
    let tap: ViewTap<'_> =
        &mut |g, view, site, x| job.aligner.as_ref().map_or(x, |aligner| aligner.measure(g, view, site, x));
    // From the sum of so many views' logits.
    let answer = |g: &mut Graph, logits: Map, views: usize| match job.classifies() {
        true => {
            let mean = g.affine(logits.tensor, 1.0 / views as f32, 0.0);
            classify::probabilities(g, mean)
        }
        false => argmax(g, logits, mask_size),
    };
    let (mask, logits) = match &job.settings {
        None => {
            let logits = network.logits(g, SOURCE, image);
            (answer(g, logits, 1), logits)
        }
        Some(settings) => {
            let served = settings.views.of(network, job.size).into_iter().take(settings.served_views()).enumerate();
            let views: Vec<_> = served.map(|view| views::look(g, network, TEACHER, image, view, tap)).collect();
            let running = thresholds::follow(g, job, settings, views[0].0);
            if settings.answer == Answer::Labels {
                let plain = views[0].0;
                let opinions = Opinions::gather(g, network, settings, image, views, running, tap);
                let labels = opinions.labels(g, job.size, settings.labels);
                g.store(labels.target, OPINION.at(0));
                g.store(labels.presence, PRESENCE.at(0));
                g.store(labels.thresholds, PRESENCE.at(network.config.classes()));
                (
                    opinions.labels(g, mask_size, if job.classifies() { Labels::Soft } else { Labels::Hard }).target,
                    plain,
                )
            } else {
                views.iter().fold(0, |at, (logits, _)| {
                    g.store(logits.tensor, OPINION.at(at));
                    at + g.shape(logits.tensor).elements()
                });
                let logits = views::sum(g, &views);
                (answer(g, logits, views.len()), logits)
            }
        }
    };
    g.store(mask, MASK.at(0));
    g.store(logits.tensor, LOGITS.at(0));
    (graph, logits.size)
}

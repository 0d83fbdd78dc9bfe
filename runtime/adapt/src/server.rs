//! The serving half: a frame in, a mask out, and a lesson left for the learner.

use acclimate_graph::{
    Binding::{Read, Write},
    Buffer, EngineError, Graph, Labels, Program, Shape, Size, Stage,
};

use crate::{
    Answer, Job, Settings,
    icat::{Opinions, argmax},
    slots::{FRAME, MASK, OPINION, PRESENCE, SOURCE, TEACHER},
};

/// All that passes from server to learner. It stays on the engine's device.
pub struct Lesson {
    pub(crate) frame: Box<dyn Buffer>,
    pub(crate) opinion: Box<dyn Buffer>,
    pub(crate) presence: Box<dyn Buffer>,
}

impl Lesson {
    pub fn new(job: &Job) -> Result<Self, EngineError> {
        let opinion = job.settings.as_ref().map_or(0, |settings| Self::opinion_shape(job, settings).byte_size());
        Ok(Self {
            frame: job.engine.buffer(3 * job.size.area())?,
            opinion: job.engine.buffer(opinion)?,
            presence: job.engine.buffer(Shape::new(1, job.network.config.classes()).byte_size())?,
        })
    }

    pub(crate) fn opinion_shape(job: &Job, settings: &Settings) -> Shape {
        let classes = job.network.config.classes();
        match (settings.answer, settings.labels) {
            (Answer::Teacher, _) => Shape::new(job.size.cells(job.network.stride()).area(), classes),
            (Answer::Labels, Labels::Hard) => Shape::bytes(job.size.area(), 1),
            (Answer::Labels, Labels::Soft) => Shape::new(job.size.area(), classes),
        }
    }
}

/// Makes masks of one size.
pub struct Server {
    mask_size: Size,
    program: Box<dyn Program>,
    mask: Box<dyn Buffer>,
    source: Option<std::sync::Arc<dyn Buffer>>,
}

impl Server {
    pub fn new(job: &Job, mask_size: Size) -> Result<Self, EngineError> {
        let program = job.engine.compile(&graph(job, mask_size).plan())?;
        Ok(Self { mask_size, program, mask: job.engine.buffer(mask_size.area())?, source: job.source.clone() })
    }

    pub fn mask_size(&self) -> Size {
        self.mask_size
    }

    /// Fills `mask` and `lesson` from RGB bytes at the network's size. A job that does not learn needs no `teacher`.
    pub fn serve(
        &mut self,
        teacher: Option<&dyn Buffer>,
        rgb: &[u8],
        mask: &mut [u8],
        lesson: &mut Lesson,
    ) -> Result<(), EngineError> {
        lesson.frame.write(rgb)?;
        let mut bindings = vec![
            Read(FRAME, &*lesson.frame),
            Write(MASK, &mut *self.mask),
            Write(OPINION, &mut *lesson.opinion),
            Write(PRESENCE, &mut *lesson.presence),
        ];
        bindings.extend(teacher.map(|weights| Read(TEACHER, weights)));
        bindings.extend(self.source.as_deref().map(|weights| Read(SOURCE, weights)));
        self.program.run(Stage::TRUNK, &mut bindings)?;
        self.mask.read(mask)
    }
}

fn graph(job: &Job, mask_size: Size) -> Graph {
    let mut graph = Graph::default();
    let (g, network) = (&mut graph, &job.network);
    let image = network.image(g, FRAME, job.size);
    let plain = network.logits(g, if job.settings.is_some() { TEACHER } else { SOURCE }, image);
    let mask = match &job.settings {
        None => argmax(g, plain, mask_size),
        Some(settings) if settings.answer == Answer::Teacher => {
            g.store(plain.tensor, OPINION.at(0));
            argmax(g, plain, mask_size)
        }
        Some(settings) => {
            let opinions = Opinions::gather(g, network, settings, image, plain);
            let labels = opinions.labels(g, job.size, settings.labels);
            g.store(labels.target, OPINION.at(0));
            g.store(labels.presence, PRESENCE.at(0));
            opinions.labels(g, mask_size, Labels::Hard).target
        }
    };
    g.store(mask, MASK.at(0));
    graph
}

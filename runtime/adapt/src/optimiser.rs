//! Adam on the student, then the teacher's moving average, over the flat buffers of weights.

use acclimate_graph::{
    AdamRule,
    Binding::{Read, Write},
    Buffer, EngineError, Graph, Op, Program, Shape, Stage,
};
use acclimate_models::Group;

use crate::{
    Job, Settings, Update,
    slots::{GRADIENT, MEAN, RATES, STUDENT, TEACHER, VARIANCE},
};

const ADAM: AdamRule = AdamRule { beta1: 0.9, beta2: 0.999, epsilon: 1e-8 };

pub struct Optimiser {
    pub student: Box<dyn Buffer>,
    pub teacher: Box<dyn Buffer>,
    pub gradient: Box<dyn Buffer>,
    pub mean: Box<dyn Buffer>,
    pub variance: Box<dyn Buffer>,
    /// Of the light and the heavy group. They differ, as adapter updates leave the heavy one alone.
    pub steps: [u64; 2],
    lr: f64,
    rates: Box<dyn Buffer>,
    programs: Vec<(Update, Box<dyn Program>)>,
}

impl Optimiser {
    pub fn new(job: &Job, settings: &Settings, weights: &[f32]) -> Result<Self, EngineError> {
        let (engine, bytes) = (&job.engine, size_of_val(weights));
        let compile = |&update: &Update| Ok((update, engine.compile(&graph(job, settings, update).plan())?));
        Ok(Self {
            student: engine.upload(weights)?,
            teacher: engine.upload(weights)?,
            gradient: engine.buffer(bytes)?,
            mean: engine.buffer(bytes)?,
            variance: engine.buffer(bytes)?,
            steps: [0; 2],
            lr: settings.lr,
            rates: engine.upload(&[[0f32; 2]; 2])?,
            programs: settings.gate.choices().iter().map(compile).collect::<Result<_, EngineError>>()?,
        })
    }

    pub fn step(&mut self, update: Update) -> Result<(), EngineError> {
        update.groups().iter().for_each(|&group| self.steps[group as usize] += 1);
        let unbiased = |beta: f64, steps: u64| 1.0 - beta.powf(steps.max(1) as f64);
        let rates = |steps| [self.lr / unbiased(ADAM.beta1, steps), unbiased(ADAM.beta2, steps).sqrt().recip()];
        self.rates.write(&self.steps.map(|steps| rates(steps).map(|rate| rate as f32)))?;
        let (_, program) = self.programs.iter_mut().find(|(kind, _)| *kind == update).expect("the gate's own choice");
        program.run(
            Stage::TRUNK,
            &mut [
                Read(GRADIENT, &*self.gradient),
                Read(RATES, &*self.rates),
                Write(STUDENT, &mut *self.student),
                Write(MEAN, &mut *self.mean),
                Write(VARIANCE, &mut *self.variance),
                Write(TEACHER, &mut *self.teacher),
            ],
        )
    }
}

fn graph(job: &Job, settings: &Settings, update: Update) -> Graph {
    let mut g = Graph::default();
    for group in [Group::Light, Group::Heavy] {
        let (offset, shape) = job.network.parameters.extent(group);
        let student = if update.groups().contains(&group) {
            let inputs = [g.load(GRADIENT.at(offset), shape), g.load(RATES.at(2 * group as usize), Shape::new(1, 2))];
            let stepped = g.apply::<3>(Op::Adam(ADAM), &inputs);
            stepped.into_iter().zip([STUDENT, MEAN, VARIANCE]).for_each(|(x, slot)| g.store(x, slot.at(offset)));
            stepped[0]
        } else {
            g.load(STUDENT.at(offset), shape)
        };
        // Hybrid-TTA's Equation 1. Without a mean teacher, the teacher is the student.
        let rate = if settings.mean_teacher { 1.0 - settings.ema } else { 1.0 };
        let teacher = g.op(Op::Follow { rate: rate as f32 }, &[student]);
        g.store(teacher, TEACHER.at(offset));
    }
    g
}

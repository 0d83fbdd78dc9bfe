//! A server and its learner, at either pace, with all that they hold on the device.

use std::sync::Arc;

use acclimate_adapt::{Factory, Generation, Job, Lesson, Pupil, Served, Server, WeightCopier};
use acclimate_graph::{Buffer, Engine, EngineError, Pacer, Program, Size};

use crate::{
    Error,
    learner::{Brief, Drilled, Start, Supervisor, Understudy},
    process::Launcher,
};

pub struct Team {
    pub server: Server,
    /// The factory model as it is, for the guard to fall back on.
    pub plain: Option<Server>,
    /// The weights that were promoted last. With no guard, a learner in lockstep lends its teacher instead.
    pub served: Option<Box<dyn Buffer>>,
    pub learning: Learning,
}

pub enum Learning {
    Nothing,
    /// With the means to promote its teacher, if it is guarded.
    InTurn(Box<Drilled>, Option<WeightCopier>),
    Apart(Box<Supervisor>),
    /// As a recording says that it went apart.
    Acted(Box<Understudy>),
}

/// For a background that only copies weights in.
struct Unpaced;

impl Pacer for Unpaced {
    fn wait_turn(&self) {}
}

impl Brief {
    /// The job that a server and its learner each build.
    pub fn job(&self, engine: Arc<dyn Engine>, factory: &Factory) -> Result<Job, acclimate_adapt::Error> {
        let job = Job::new(engine, factory, Size::new(self.size[0], self.size[1]), Some(self.settings.clone()))?;
        if self.rules.enabled { job.with_source(factory) } else { Ok(job) }
    }
}

impl Team {
    /// `sizes` are the network's and the masks'. With no `brief` nothing learns. A learner that has a period and no
    /// `launcher` is acted.
    pub fn new(
        engine: Arc<dyn Engine>,
        factory: &Factory,
        sizes: [Size; 2],
        brief: Option<&Brief>,
        launcher: Option<&Launcher>,
    ) -> Result<Self, Error> {
        let (mut team, spare) = Self::in_this_process(engine, factory, sizes, brief)?;
        if let Some((brief, spare)) = brief.zip(spare) {
            team.learning = match launcher {
                Some(launcher) => Learning::Apart(Box::new(Supervisor::start(launcher, brief, spare)?)),
                None => Learning::Acted(Box::new(Understudy::new(team.server.job(), factory, brief)?)),
            };
        } else if let Learning::InTurn(drilled, _) = &mut team.learning {
            drilled.pupil.ready()?;
        }
        Ok(team)
    }

    /// Asks `census` for all that [`new`](Self::new) would take, in both processes.
    pub fn count(
        census: Arc<dyn Engine>,
        factory: &Factory,
        sizes: [Size; 2],
        brief: Option<&Brief>,
    ) -> Result<(), Error> {
        Self::in_this_process(census.clone(), factory, sizes, brief)?;
        if let Some(brief) = brief.filter(|brief| brief.period.is_some()) {
            let job = brief.job(census, factory)?;
            Pupil::new(&job, factory, &brief.rules, brief.seed, &Lesson::new(&job)?)?;
        }
        Ok(())
    }

    /// In real time, also a second buffer for the served weights.
    fn in_this_process(
        engine: Arc<dyn Engine>,
        factory: &Factory,
        [size, mask_size]: [Size; 2],
        brief: Option<&Brief>,
    ) -> Result<(Self, Option<Box<dyn Buffer>>), Error> {
        let job = brief.map_or_else(
            || Job::new(engine.clone(), factory, size, None),
            |brief| brief.job(engine.clone(), factory),
        )?;
        let plain = brief.filter(|brief| brief.rules.enabled).map(|_| Server::new(&job.frozen())).transpose()?;
        let is_apart = brief.is_some_and(|brief| brief.period.is_some());
        let server = if is_apart { Server::steady(&job)? } else { Server::new(&job)? };
        let (mut team, mut spare) = (Self { server, plain, served: None, learning: Learning::Nothing }, None);
        match brief {
            None => {}
            Some(_) if is_apart => {
                let background = engine.background(Arc::new(Unpaced))?;
                let (served, other) =
                    (background.upload(factory.weights())?, background.buffer(size_of_val(factory.weights()))?);
                team.server.prepare(mask_size, [Some(&*served), Some(&*other)])?;
                (team.served, spare) = (Some(served), Some(other));
            }
            Some(brief) => {
                let pupil = Pupil::new(&job, factory, &brief.rules, brief.seed, team.server.lesson())?;
                team.served = brief.rules.enabled.then(|| engine.upload(factory.weights())).transpose()?;
                let copier =
                    team.served.as_mut().map(|served| WeightCopier::new(&job, pupil.learner.teacher(), &mut **served));
                team.learning = Learning::InTurn(Box::new(Drilled::new(pupil, brief.drill)), copier.transpose()?);
            }
        }
        team.prepare(mask_size)?;
        Ok((team, spare))
    }

    /// Gets ready for masks of this size, unless it is already.
    pub fn prepare(&mut self, mask_size: Size) -> Result<(), EngineError> {
        self.plain.iter_mut().try_for_each(|plain| plain.prepare(mask_size, [None]))?;
        self.server.prepare(mask_size, [weights(&self.served, &self.learning)])
    }

    /// The job of the factory model's server, or of the other.
    pub fn job(&self, is_plain: bool) -> &Job {
        self.plain.as_ref().filter(|_| is_plain).unwrap_or(&self.server).job()
    }

    /// Has `program` run the network of the factory model's server, or of the other.
    pub fn hand_over(&mut self, is_plain: bool, program: Box<dyn Program>, mask_size: Size) -> Result<(), EngineError> {
        if let Some(plain) = self.plain.as_mut().filter(|_| is_plain) {
            return plain.hand_over(program, mask_size, [None]);
        }
        let spare = if let Learning::Apart(supervisor) = &self.learning { Some(supervisor.spare()) } else { None };
        let others = spare.iter().map(|spare| Some(spare.buffer()));
        self.server.hand_over(program, mask_size, others.chain([weights(&self.served, &self.learning)]))
    }

    /// Gives it the factory model's server, which only a guarded one has from the start.
    pub fn add_plain(&mut self, factory: &Factory) -> Result<(), Error> {
        if self.plain.is_none() {
            self.plain = Some(Server::new(&self.server.job().clone().with_source(factory)?.frozen())?);
        }
        Ok(())
    }

    pub fn serve(&mut self, rgb: &[u8], mask_size: Size, mask: &mut [u8]) -> Result<(), EngineError> {
        self.server.serve(weights(&self.served, &self.learning), rgb, mask_size, mask)
    }

    pub fn anticipate(&mut self) -> Result<(), EngineError> {
        self.server.anticipate(weights(&self.served, &self.learning))
    }

    pub fn serve_plain(&mut self, rgb: &[u8], mask_size: Size, mask: &mut [u8]) -> Result<(), EngineError> {
        self.plain.as_mut().expect("a guarded or latched team has it").serve(None, rgb, mask_size, mask)
    }

    pub fn served_weights(&self) -> Result<Vec<f32>, EngineError> {
        weights(&self.served, &self.learning).expect("something learns").download()
    }

    /// Serves `served` from now on, with these running statistics.
    pub fn put_back(&mut self, served: &Served, statistics: &[f32]) -> Result<(), EngineError> {
        self.served.iter_mut().zip(&served.weights).try_for_each(|(buffer, weights)| buffer.write(weights))?;
        self.server.resume(statistics)
    }

    /// Has a learner that has had no lesson go on from a checkpoint.
    pub fn restore(&mut self, payload: &[u8]) -> Result<(), acclimate_adapt::Error> {
        match &mut self.learning {
            Learning::Nothing => {}
            Learning::InTurn(drilled, _) => drilled.pupil.learner.restore(payload)?,
            Learning::Acted(understudy) => understudy.drilled.pupil.learner.restore(payload)?,
            Learning::Apart(supervisor) => supervisor.resume(Start::Checkpoint(payload.to_vec())),
        }
        Ok(())
    }

    /// Has the learner forget all but `generation`.
    pub fn restart(&mut self, generation: &Generation) -> Result<(), Error> {
        match &mut self.learning {
            Learning::Nothing => Ok(()),
            Learning::InTurn(drilled, _) => drilled.restart(&generation.weights, &generation.notes),
            Learning::Acted(understudy) => understudy.restart(generation),
            Learning::Apart(supervisor) => supervisor.restart(Start::Generation(generation.clone())),
        }
    }

    /// The same from the frame of this number on, for a learner that is sound, whose process may therefore stay.
    pub fn start_over(&mut self, generation: &Generation, frame: u64) -> Result<(), Error> {
        match &mut self.learning {
            Learning::Apart(supervisor) => supervisor.resume(Start::Generation(generation.clone())),
            Learning::Acted(understudy) => understudy.starts.push_back((frame, generation.clone())),
            _ => self.restart(generation)?,
        }
        Ok(())
    }

    /// Ends a learner's process. One in this process stays, as its teacher may be what is served.
    pub fn stop(&mut self) {
        if let Learning::Apart(supervisor) = &mut self.learning {
            supervisor.stop();
        }
    }

    pub fn supervisor(&self) -> Option<&Supervisor> {
        if let Learning::Apart(supervisor) = &self.learning { Some(supervisor) } else { None }
    }
}

fn weights<'a>(served: &'a Option<Box<dyn Buffer>>, learning: &'a Learning) -> Option<&'a dyn Buffer> {
    let lent = if let Learning::InTurn(drilled, _) = learning { Some(drilled.pupil.learner.teacher()) } else { None };
    served.as_deref().or(lent)
}

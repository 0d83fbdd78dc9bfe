//! One model serving and learning from a stream of frames, with its counts and its checkpoints.

use std::{path::Path, time::Instant};

use acclimate_adapt::{Lockstep, Update};
use acclimate_graph::Size;
use acclimate_pipelines::{Frame, Mask, Scaler};
use hdrhistogram::Histogram;

use crate::{
    Error, Options,
    checkpoints::Checkpoints,
    config::{Config, StateSettings},
    report::{Generations, Latency, Updates},
};

pub struct Session {
    lockstep: Lockstep,
    scaler: Scaler,
    mask: Mask,
    state_settings: StateSettings,
    checkpoints: Option<Checkpoints>,
    /// Microseconds from frame to mask. A histogram, so that memory stays flat however long the job runs.
    latencies: Histogram<u64>,
    pub updates: Updates,
    /// The number of updates that the weights have had, over all runs.
    pub generation: Generations,
}

impl Session {
    pub fn new(options: &Options, config: Config) -> Result<Self, Error> {
        Ok(Self {
            lockstep: options.lockstep(config.adapt)?,
            scaler: Scaler::default(),
            mask: Mask { width: 0, height: 0, classes: Vec::new() },
            state_settings: config.state,
            checkpoints: None,
            latencies: Histogram::new(3).expect("three digits are allowed"),
            updates: Updates::default(),
            generation: Generations::default(),
        })
    }

    /// Goes on from the ring in `folder`, and saves there from now on. A frozen model leaves the folder alone.
    pub fn resume(&mut self, folder: &Path) -> Result<(), Error> {
        if self.lockstep.job().settings.is_none() {
            log::warn!("a frozen model neither reads nor writes {}", folder.display());
            return Ok(());
        }
        let checkpoints = Checkpoints::resume(folder, self.state_settings, &mut self.lockstep)?;
        self.generation = Generations { start: checkpoints.generation(), end: checkpoints.generation() };
        self.checkpoints = Some(checkpoints);
        Ok(())
    }

    pub fn size(&self) -> Size {
        self.lockstep.job().size
    }

    pub fn engine(&self) -> String {
        self.lockstep.job().engine.describe()
    }

    pub fn class_names(&self) -> Vec<String> {
        self.lockstep.job().network.config.class_names()
    }

    pub fn frames(&self) -> u64 {
        self.latencies.len()
    }

    pub fn latency(&self) -> Latency {
        let at = |quantile: f64| self.latencies.value_at_quantile(quantile) as f64 / 1e3;
        Latency { p50: at(0.5), p99: at(0.99) }
    }

    /// The mask of `frame`, at its size.
    pub fn serve(&mut self, frame: &Frame) -> Result<&Mask, Error> {
        let (mask_size, size) = (Size::new(frame.width as usize, frame.height as usize), self.size());
        self.lockstep.prepare(mask_size)?;
        (self.mask.width, self.mask.height) = (frame.width, frame.height);
        self.mask.classes.resize(mask_size.area(), 0);

        let start = Instant::now();
        let rgb = self.scaler.scale(frame, size.width as u32, size.height as u32)?;
        self.lockstep.serve(rgb, mask_size, &mut self.mask.classes)?;
        self.latencies += start.elapsed().as_micros() as u64;
        Ok(&self.mask)
    }

    /// The mask that was served last.
    pub fn mask(&self) -> &Mask {
        &self.mask
    }

    /// Learns from the frame that was served last.
    pub fn learn(&mut self) -> Result<(), Error> {
        let step = self.lockstep.learn();
        // Whatever is in the ring is better than this.
        self.checkpoints.take_if(|_| matches!(step, Err(acclimate_adapt::Error::Diverged)));
        let update = step?.map(|step| step.update);
        *match update {
            Some(Update::Full) => &mut self.updates.full,
            Some(Update::Adapter) => &mut self.updates.adapter,
            None => &mut self.updates.skipped,
        } += 1;
        self.generation.end += u64::from(update.is_some());
        if self.checkpoints.as_ref().is_some_and(Checkpoints::is_due) { self.save() } else { Ok(()) }
    }

    pub fn save(&mut self) -> Result<(), Error> {
        self.checkpoints.as_mut().map_or(Ok(()), |checkpoints| checkpoints.save(self.generation.end, &self.lockstep))
    }
}

//! Measures a model's activations on clear frames, for alignment to return to.

use acclimate_graph::{
    Binding::{Read, Write},
    Buffer, Graph, Program, Stage,
};
use acclimate_models::{Calibration, Moments, Site, Usual};

use crate::{
    Error, Job,
    align::moments_about,
    slots::{FRAME, SOURCE, STATISTICS},
};

pub struct Calibrator {
    job: Job,
    program: Box<dyn Program>,
    frame: Box<dyn Buffer>,
    statistics: Box<dyn Buffer>,
    /// Each site with its channels, and its moments in every frame so far.
    seen: Vec<(Site, usize, Vec<Moments>)>,
}

impl Calibrator {
    /// `job` is a frozen one.
    pub fn new(job: &Job) -> Result<Self, Error> {
        Self::at(job, job.network.sites())
    }

    /// Measures these sites, which have these channels, rather than those of a calibration.
    pub fn at(job: &Job, sites: Vec<(Site, usize)>) -> Result<Self, Error> {
        let (mut g, mut floats) = (Graph::default(), 0);
        let image = job.network.image(&mut g, FRAME, job.size);
        job.network.tapped(&mut g, SOURCE, image, &mut |g, site, x| {
            if sites.iter().any(|&(known, _)| known == site) {
                let mean = g.column_means(x);
                for moment in [mean, moments_about(g, x, mean)[1]] {
                    g.store(moment, STATISTICS.at(floats));
                    floats += g.shape(x).cols;
                }
            }
            x
        });
        Ok(Self {
            program: job.engine.compile(&g.plan())?,
            frame: job.engine.buffer(3 * job.size.area())?,
            statistics: job.engine.buffer(floats * size_of::<f32>())?,
            seen: sites.into_iter().map(|(site, channels)| (site, channels, Vec::new())).collect(),
            job: job.clone(),
        })
    }

    pub fn frames(&self) -> usize {
        self.seen[0].2.len()
    }

    /// Takes RGB bytes at the network's size.
    pub fn add(&mut self, rgb: &[u8]) -> Result<(), Error> {
        self.frame.write(rgb)?;
        let mut bindings = vec![Read(FRAME, &*self.frame), Write(STATISTICS, &mut *self.statistics)];
        bindings.extend(self.job.constants());
        self.program.run(Stage::TRUNK, &mut bindings)?;
        let mut values = self.statistics.download::<f32>()?.into_iter();
        for (_, channels, frames) in &mut self.seen {
            let mean = values.by_ref().take(*channels).collect();
            frames.push(Moments { mean, variance: values.by_ref().take(*channels).map(|v| v.max(0.0)).collect() });
        }
        Ok(())
    }

    /// There must have been a frame.
    pub fn finish(self) -> Calibration {
        let sites = self.seen.iter().map(|(site, _, frames)| (*site, Usual::of(frames)));
        Calibration::new(self.frames(), sites)
    }

    /// Each site's moments over all the pixels of all the frames. There must have been a frame.
    pub fn pooled(&self) -> Vec<Moments> {
        let pool = |frames: &[Moments]| {
            let mut pooled = Usual::of(frames).moments;
            for (channel, (mean, variance)) in pooled.mean.iter().zip(&mut pooled.variance).enumerate() {
                *variance +=
                    frames.iter().map(|frame| (frame.mean[channel] - mean).powi(2)).sum::<f32>() / frames.len() as f32;
            }
            pooled
        };
        self.seen.iter().map(|(_, _, frames)| pool(frames)).collect()
    }
}

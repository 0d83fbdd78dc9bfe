//! The last frames before an incident, with what made their masks. The learner's past is not kept, so the weights are.

use std::{
    collections::VecDeque,
    io::{self, Cursor},
    sync::Arc,
    time::SystemTime,
};

use acclimate_adapt::{Generation, Job};
use acclimate_graph::Size;
use acclimate_pipelines::Frame;

use super::format::{Digest, Header, STEPS, Staged, Step, json};
use crate::Error;

/// In an incident's bundle.
pub const FILE: &str = "drive.mcap";
/// Whose weights are held. The frames that earlier ones served are kept as pictures alone.
const MOST_GENERATIONS: usize = 3;

#[derive(Clone, Default)]
pub struct Excerpt {
    pub header: Header,
    /// How many frames it may hold.
    pub room: usize,
    frames: VecDeque<Moment>,
    /// Oldest first.
    generations: VecDeque<Generation>,
}

#[derive(Clone)]
struct Moment {
    number: u64,
    time: SystemTime,
    /// At the network's size.
    rgb: Arc<[u8]>,
    mask: Digest,
    /// 0 for the factory weights.
    generation: u64,
    statistics: Vec<f32>,
    is_plain: bool,
}

impl Excerpt {
    pub fn holds(&self, generation: u64) -> bool {
        generation == 0 || self.generations.iter().any(|held| held.number == generation)
    }

    pub fn hold(&mut self, generation: Generation) {
        self.generations.push_back(generation);
        self.generations.drain(..self.generations.len().saturating_sub(MOST_GENERATIONS));
    }

    /// `served` is the generation that it holds, the statistics before the frame, and whether the plain model stood in.
    pub fn push(&mut self, number: u64, rgb: &[u8], (size, mask): (Size, &[u8]), served: (u64, &[f32], bool)) {
        let (generation, statistics, is_plain) = (served.0, served.1.to_vec(), served.2);
        let (mask, time) = (Digest::of_classes(size.width as u32, size.height as u32, mask), SystemTime::now());
        self.frames.push_back(Moment { number, time, rgb: rgb.into(), mask, generation, statistics, is_plain });
        self.frames.drain(..self.frames.len().saturating_sub(self.room));
        self.generations.retain(|held| self.frames.iter().any(|moment| moment.generation == held.number));
    }

    /// About, with its pictures.
    pub fn bytes(&self) -> usize {
        let weights = self.generations.iter().map(|held| size_of_val(&held.weights[..]));
        weights.chain(self.frames.iter().map(|moment| 2 * moment.rgb.len())).sum()
    }

    /// Oldest first.
    pub fn pictures(&self, size: Size) -> impl Iterator<Item = Frame> {
        self.frames.iter().map(move |moment| moment.frame(size))
    }

    /// As a recording, unless it has no frames.
    pub fn encode(&self, job: &Job) -> Result<Option<Vec<u8>>, Error> {
        let start = self.frames.iter().rposition(|moment| !self.holds(moment.generation)).map_or(0, |lost| lost + 1);
        if start == self.frames.len() {
            return Ok(None);
        }
        let name = |generation: u64| format!("generation-{generation}.ckpt");
        let weights = self.generations.iter().map(|held| Ok((name(held.number), held.save(job)?)));
        let weights: Vec<_> = weights.collect::<Result<_, Error>>()?;
        let write = || -> io::Result<_> {
            let mut writer = self.header.write(Cursor::new(Vec::new()))?;
            weights.iter().try_for_each(|(name, bytes)| writer.attach(name, "application/octet-stream", bytes))?;
            for moment in self.frames.range(start..) {
                let &Moment { number, time, generation, is_plain: plain, .. } = moment;
                let statistics = bytemuck::cast_slice(&moment.statistics).to_vec();
                let staged = Some(Staged { weights: (generation > 0).then(|| name(generation)), statistics, plain });
                let (mask, sequence) = (moment.mask.clone(), number);
                writer.frame(moment.frame(job.size), "incident", number, [time; 2])?;
                writer.note(
                    STEPS,
                    &json(&Step { frame: number, sequence, mask, generation, staged, ..Step::default() }),
                    time,
                )?;
            }
            writer.finish().map(Cursor::into_inner)
        };
        write().map(Some).map_err(|error| Error::Failed(format!("cannot pack an incident's frames: {error}")))
    }
}

impl Moment {
    fn frame(&self, size: Size) -> Frame {
        Frame { width: size.width as u32, height: size.height as u32, rgb: self.rgb.to_vec(), time: None }
    }
}

//! What a rollback leaves for an engineer to replay.

use std::path::PathBuf;

use acclimate_adapt::{Generation, Job};
use acclimate_pipelines::encode_image;
use acclimate_store::{Ring, slot_file};

use crate::{
    Error,
    recording::{EXCERPT_FILE, Excerpt},
};

pub struct Incident {
    pub name: &'static str,
    /// The last good generation.
    pub before: Generation,
    pub settings: String,
    pub audit: String,
    pub excerpt: Excerpt,
}

impl Incident {
    /// About.
    pub fn bytes(&self) -> u64 {
        (size_of_val(&self.before.weights[..]) + self.excerpt.bytes()) as u64
    }

    pub fn write(self, ring: &mut Ring, job: &Job) -> Result<PathBuf, Error> {
        let mut files = vec![
            slot_file(self.before.number, &self.before.save(job)?),
            ("settings.toml".into(), self.settings.into_bytes()),
            ("audit.jsonl".into(), self.audit.into_bytes()),
        ];
        files.extend(self.excerpt.encode(job)?.map(|bytes| (EXCERPT_FILE.into(), bytes)));
        for (number, frame) in self.excerpt.pictures(job.size).enumerate() {
            files.push((format!("images/{number:04}.png"), encode_image(&frame)?));
        }
        let files: Vec<_> = files.iter().map(|(name, bytes)| (name.clone(), &bytes[..])).collect();
        Ok(ring.incident(self.name, &files)?)
    }
}

//! What was learnt, as a model of its own.
//!
//! Each of alignment's sites follows a norm or a product, and its correction is a scale and a shift of each channel. So the
//! corrections go into the norms' own gains and biases, where any runtime finds them. A method that aligns needs the
//! norms as they were and the running statistics instead, so the calibration carries those.

use std::sync::Arc;

use acclimate_graph::{Engine, Size};
use acclimate_models::{Calibration, Model};

use crate::{Error, Factory, Generation, Job, Lineage, Method, Payload, Rules, Settings, align::SHIFT_AT};

pub struct Exported {
    /// Names and bytes.
    pub files: Vec<(String, Vec<u8>)>,
    /// Whether the last frame was clear enough for the factory weights to serve, at the default threshold.
    pub ended_clear: bool,
    /// Under a guard, the one that was served, which may be a few updates old.
    pub generation: Option<u64>,
}

impl Factory {
    /// `self` has the payload's extras and, if that aligns, its calibration.
    pub fn export(&self, engine: Arc<dyn Engine>, payload: &Payload<'_>) -> Result<Exported, Error> {
        let usual = Method::Acclimate.settings().expect("it learns");
        let align_slack = payload.header.align_slack.unwrap_or(usual.align_slack);
        let settings = Settings { align: payload.aligns(), align_slack, ..usual };
        // Nothing runs at this size.
        let job = Job::unchecked(engine, self, Size::new(1, 1), Some(settings.clone()))?;
        payload.check(&job)?;
        let statistics = payload.notes(&job)?.statistics;
        let mut lineage = Lineage::new(&Rules::default(), Generation::factory(&job, self, 0));
        lineage.resume(&job, self, 0, true, payload)?;
        let mut weights = lineage.served().weights.as_deref().cloned().expect("they were just read");
        let generation = Lineage::is_in(payload).then(|| lineage.served().number);

        let mut calibration = None;
        if let Some(aligner) = &job.aligner {
            let mut carried: Vec<_> =
                aligner.parts().into_iter().map(|(name, at)| (name, statistics[at].to_vec())).collect();
            for (site, [scale, shift]) in aligner.corrections(&*job.engine, &statistics)? {
                for (parameter, is_bias) in self.network.norm_at(site).into_iter().zip([false, true]) {
                    let values = &mut weights[parameter.range()];
                    carried.push((parameter.name.clone(), parameter.reorder(values)));
                    for (channel, value) in (0..scale.len()).cycle().zip(values) {
                        *value = *value * scale[channel] + if is_bias { shift[channel] } else { 0.0 };
                    }
                }
            }
            let own = self.calibration.as_deref().cloned();
            calibration.insert(own.unwrap_or_else(|| Calibration::new(0, self.usual()))).carried =
                carried.into_iter().collect();
        }

        let mut files = Model::to_files(&self.network, &weights);
        if let Some(calibration) = calibration {
            let written =
                Model::from_files(&files, Default::default(), 0).map_err(|error| Error::State(error.to_string()))?;
            files.push(calibration.file_for(written.fingerprint));
        }
        Ok(Exported {
            files,
            generation,
            ended_clear: statistics.get(SHIFT_AT).is_some_and(|&shift| !settings.is_shifted(shift)),
        })
    }
}

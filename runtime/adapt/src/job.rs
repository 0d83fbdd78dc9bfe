//! What a server and a learner are both built from, once it is known to go together.

use std::sync::Arc;

use acclimate_graph::{Binding, Buffer, Engine, Size};
use acclimate_models::{Calibration, Model, Network, Site, Usual};

use crate::{
    Error, Settings, Thresholding, Views,
    align::Aligner,
    slots::{SOURCE, USUAL},
    thresholds,
};

const SIDES: std::ops::RangeInclusive<usize> = 64..=4096;
const LARGEST: Size = Size::new(2048, 2048);

/// The factory model in host memory. Clones share it, so one reading serves every attempt to build a job.
#[derive(Clone)]
pub struct Factory {
    pub(crate) network: Arc<Network>,
    pub(crate) weights: Arc<Vec<f32>>,
    fingerprint: u64,
    pub(crate) calibration: Option<Arc<Calibration>>,
    /// How to find it again, for checkpoints to record.
    pub name: Option<Arc<str>>,
}

impl Factory {
    pub fn network(&self) -> &Network {
        &self.network
    }

    pub fn weights(&self) -> &[f32] {
        &self.weights
    }

    pub fn calibration(&self) -> Option<&Calibration> {
        self.calibration.as_deref()
    }

    pub fn hash(&self) -> u64 {
        self.fingerprint
    }

    /// The hash in hexadecimal, as checkpoints have it.
    pub fn fingerprint(&self) -> String {
        format!("{:016x}", self.fingerprint)
    }

    /// The same network with other weights, under the same fingerprint.
    pub fn with_weights(&self, weights: Vec<f32>) -> Self {
        Self { weights: Arc::new(weights), ..self.clone() }
    }

    /// What alignment returns to. With no calibration, there is only what the weights tell.
    pub(crate) fn usual(&self) -> Vec<(Site, Usual)> {
        let Some(calibration) = &self.calibration else {
            return Vec::from_iter(self.network.assumed(&self.weights));
        };
        let sites = calibration.covered(&self.network).into_iter();
        sites.map(|(site, _)| (site, calibration.sites[&site.to_string()].clone())).collect()
    }

    /// Says why the model cannot run at this size with these settings, if so.
    pub fn check(&self, size: Size, settings: Option<&Settings>) -> Result<(), Error> {
        check(&self.network, size, settings).map_err(Error::Settings)
    }

    /// Whether asked for, or found in the model's file.
    pub fn has_adapters(&self) -> bool {
        self.network.parameters.iter().any(|parameter| parameter.name.contains(".adapter."))
    }
}

impl From<Model> for Factory {
    fn from(Model { network, mut weights, fingerprint, calibration }: Model) -> Self {
        // An exported model has alignment's last corrections in its norms, which must not be made twice.
        for parameter in network.parameters.iter() {
            if let Some(values) = calibration.as_ref().and_then(|calibration| calibration.carried.get(&parameter.name))
            {
                parameter.import(values, &mut weights);
            }
        }
        Self {
            name: None,
            network: Arc::new(network),
            weights: Arc::new(weights),
            fingerprint,
            calibration: calibration.map(Arc::new),
        }
    }
}

#[derive(Clone)]
pub struct Job {
    pub engine: Arc<dyn Engine>,
    pub network: Arc<Network>,
    /// Of the network's input.
    pub size: Size,
    /// `None` when nothing learns.
    pub settings: Option<Settings>,
    /// The factory weights, where they serve, judge or are returned to. They are never written.
    pub source: Option<Arc<dyn Buffer>>,
    /// Whether the method aligns, and has only the head's statistics to go by.
    pub lacks_calibration: bool,
    pub(crate) aligner: Option<Arc<Aligner>>,
    fingerprint: u64,
    pub(crate) model_name: Option<Arc<str>>,
    pub(crate) calibration: Option<Arc<Calibration>>,
}

impl Job {
    pub fn new(
        engine: Arc<dyn Engine>,
        factory: &Factory,
        size: Size,
        settings: Option<Settings>,
    ) -> Result<Self, Error> {
        factory.check(size, settings.as_ref())?;
        Self::unchecked(engine, factory, size, settings)
    }

    pub(crate) fn unchecked(
        engine: Arc<dyn Engine>,
        factory: &Factory,
        size: Size,
        settings: Option<Settings>,
    ) -> Result<Self, Error> {
        let needs_source = settings.as_ref().is_none_or(Settings::needs_source);
        let source = needs_source.then(|| engine.upload(&factory.weights).map(Arc::from)).transpose()?;
        let aligned = settings.as_ref().filter(|settings| settings.align);
        let aligner =
            aligned.map(|settings| Aligner::new(&*engine, &factory.usual(), settings).map(Arc::new)).transpose()?;
        Ok(Self {
            lacks_calibration: aligner.is_some() && factory.usual().iter().all(|(site, _)| *site == Site::Head),
            engine,
            network: factory.network.clone(),
            size,
            settings,
            source,
            aligner,
            fingerprint: factory.fingerprint,
            model_name: factory.name.clone(),
            calibration: factory.calibration.clone(),
        })
    }

    /// The same job with the factory weights on the device, as a guard needs.
    pub fn with_source(self, factory: &Factory) -> Result<Self, Error> {
        let source = self.source.clone().map_or_else(|| self.engine.upload(&factory.weights).map(Arc::from), Ok)?;
        Ok(Self { source: Some(source), ..self })
    }

    /// The same job on another engine of the same device.
    pub fn on(self, engine: Arc<dyn Engine>) -> Self {
        Self { engine, ..self }
    }

    /// The factory model as it is, with no learning and no alignment. It shares this job's factory weights.
    pub fn frozen(&self) -> Self {
        Self { settings: None, aligner: None, lacks_calibration: false, ..self.clone() }
    }

    pub(crate) fn factory_weights(&self) -> &dyn Buffer {
        self.source.as_deref().expect("a guarded job has the factory weights")
    }

    /// Frames whose shift is above it count as shifted. `None` without alignment.
    pub fn shift_threshold(&self) -> Option<f32> {
        self.settings.as_ref().filter(|settings| settings.align).map(|settings| settings.shift as f32)
    }

    /// Whether the model gives a whole frame one class, rather than a mask.
    pub fn classifies(&self) -> bool {
        self.network.config.classifies()
    }

    pub fn has_canaries(&self) -> bool {
        self.calibration.as_ref().is_some_and(|calibration| !calibration.canaries.is_empty())
    }

    /// Of the factory model, in hexadecimal.
    pub fn fingerprint(&self) -> String {
        format!("{:016x}", self.fingerprint)
    }

    /// The source's own, unless the model was exported with others.
    pub(crate) fn first_statistics(&self) -> Vec<f32> {
        let mut statistics = vec![0.0; self.statistics()];
        for (name, range) in self.aligner.iter().flat_map(|aligner| aligner.parts()) {
            let carried = self.calibration.as_ref().and_then(|calibration| calibration.carried.get(&name));
            statistics[range]
                .iter_mut()
                .zip(carried.into_iter().flatten())
                .for_each(|(value, carried)| *value = *carried);
        }
        statistics
    }

    /// The buffers that never change, for any program to bind.
    pub(crate) fn constants(&self) -> impl Iterator<Item = Binding<'_>> {
        let source = self.source.as_deref().map(|weights| Binding::Read(SOURCE, weights));
        source.into_iter().chain(self.aligner.as_ref().map(|aligner| Binding::Read(USUAL, &*aligner.usual)))
    }

    /// The name under which each part of the running statistics is saved, and where it lies.
    pub(crate) fn running_parts(&self) -> impl Iterator<Item = (String, std::ops::Range<usize>)> {
        self.aligner.iter().flat_map(|aligner| aligner.parts()).chain(thresholds::parts(self))
    }

    /// The number of running statistics: alignment's, then the thresholds'.
    pub(crate) fn statistics(&self) -> usize {
        self.running_parts().map(|(_, range)| range.end).max().unwrap_or(0)
    }
}

fn check(network: &Network, size: Size, settings: Option<&Settings>) -> Result<(), String> {
    if !SIDES.contains(&size.width) || !SIDES.contains(&size.height) || size.area() > LARGEST.area() {
        let (least, most) = (SIDES.start(), SIDES.end());
        return Err(format!(
            "the input size is {size}, but sides must be from {least} to {most}, with at most the pixels of {LARGEST}; \
             choose another with --size"
        ));
    }
    if network.config.classifies() {
        check_classifier(network, size, settings)?;
    }
    let mut views = settings.map_or(Views::None, |settings| settings.views).of(network, size);
    views.extend(settings.filter(|settings| settings.anchor).map(|_| Views::Small.of(network, size)[1]));
    if let Some(view) = views.iter().map(|view| view.to).find(|&view| !network.accepts(view)) {
        return Err(format!("a {view} view is too small for this model's strides; choose a larger --size"));
    }
    let Some(settings) = settings else { return Ok(()) };
    settings.check()?;
    if settings.mima && !settings.mask_patch.is_multiple_of(network.mask_stride()) {
        let (patch, stride) = (settings.mask_patch, network.mask_stride());
        return Err(format!(
            "adapt.mask_patch is {patch}, but must be a multiple of the model's first stride, {stride}"
        ));
    }
    Ok(())
}

fn check_classifier(network: &Network, size: Size, settings: Option<&Settings>) -> Result<(), String> {
    if !network.accepts(size) {
        let patch = network.last_stride();
        return Err(format!("the input size is {size}, but sides must be multiples of this model's patch, {patch}"));
    }
    match settings.and_then(|settings| settings.thresholding) {
        None | Some(Thresholding::Fixed) => Ok(()),
        Some(other) => Err(format!(
            "adapt.thresholding={} needs pixels, and this model is a classifier; use `fixed`, with adapt.threshold",
            format!("{other:?}").to_lowercase()
        )),
    }
}

//! A network with its weights, and how they start where no checkpoint gives them.

use std::path::Path;

use twox_hash::XxHash3_64;

use crate::{
    Calibration, Checkpoint, Config, Extras, Input, ModelError, Network, Parameter, Variant, parameters::Start,
};

pub struct Model {
    pub network: Network,
    /// In the layout of the network's parameters.
    pub weights: Vec<f32>,
    /// A hash of the factory weights. It does not depend on the extras, nor on the seed that they started from.
    pub fingerprint: u64,
    pub calibration: Option<Calibration>,
}

impl Model {
    /// Short for [`Checkpoint::open`] and [`Checkpoint::model`].
    pub fn open(path: &Path, extras: Extras, seed: u64) -> Result<Self, ModelError> {
        Checkpoint::open(path)?.model(extras, seed)
    }

    /// Random weights in a published shape, for Cityscapes' 19 classes at 320×240, or for ImageNet's 1,000.
    pub fn random(variant: Variant, extras: Extras, seed: u64) -> Self {
        let config = Config::published(variant, if variant == Variant::VitB16 { 1000 } else { 19 });
        let network = Network::new(config.clone(), config.first_input(), extras);
        Self::fill(network, seed, |_| None).expect("only reading can fail")
    }

    /// Random weights to train from scratch.
    pub fn fresh(config: Config, input: Input, extras: Extras, seed: u64) -> Self {
        let network = Network::new(config.clone(), input, extras);
        Self::fill(network, seed, |parameter| config.design().untrained(parameter, seed).map(Ok))
            .expect("only reading can fail")
    }

    /// A parameter that `read` does not give starts as it was declared.
    pub(crate) fn fill(
        network: Network,
        seed: u64,
        read: impl Fn(&Parameter) -> Option<Result<Vec<f32>, ModelError>>,
    ) -> Result<Self, ModelError> {
        let (mut weights, mut fingerprint) = (vec![0.0; network.parameters.floats()], 0);
        for parameter in network.parameters.iter() {
            let name_hash = XxHash3_64::oneshot(parameter.name.as_bytes());
            let values = match (read(parameter), &parameter.start) {
                (Some(values), _) => values?,
                (None, &Start::Constant(value)) => vec![value; parameter.elements()],
                (None, &Start::Within(bound)) => parameter.drawn_within(bound, seed),
                (None, Start::CopyOf(name)) => {
                    let original = network.parameters.iter().find(|other| other.name == *name);
                    original.expect("a copy is declared after its original").export(&weights)
                }
            };
            if !parameter.extra {
                fingerprint ^= XxHash3_64::oneshot_with_seed(name_hash, bytemuck::cast_slice(&values));
            }
            parameter.import(&values, &mut weights);
        }
        Ok(Self { network, weights, fingerprint, calibration: None })
    }
}

//! One small pass of the factory model, forward and backward, by which one engine can be held against another.

use acclimate_graph::{
    Binding::{Read, Write},
    Engine, EngineError, Graph, Op, Resampling, Shape, Size,
};
use acclimate_models::Group;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::{
    Factory,
    slots::{FRAME, GRADIENT, LABELS, OPINION, SOURCE, STUDENT},
};

/// Leaves SegFormer a dozen keys, at a tenth of the cost of the usual frame.
const SIZE: Size = Size::new(128, 96);

pub struct Probe {
    pub logits: Vec<f32>,
    /// Of the light group, which reaches from the first layer to the last. Empty without a backward pass.
    pub gradient: Vec<f32>,
}

impl Factory {
    /// Runs the model on a fixed picture, and `backward` from fixed labels. `size` must suit the model.
    pub fn probe(&self, engine: &dyn Engine, size: Size, backward: bool) -> Result<Probe, EngineError> {
        let (network, mut g) = (&self.network, Graph::default());
        let small = Size::new(SIZE.width.min(size.width), SIZE.height.min(size.height));
        let (size, slot) = (if network.accepts(small) { small } else { size }, if backward { STUDENT } else { SOURCE });
        let (image, classes) = (network.image(&mut g, FRAME, size), network.config.classes());
        let logits = network.logits(&mut g, slot, image);
        g.store(logits.tensor, OPINION.at(0));
        let (light_at, light) = network.parameters.extent(Group::Light);
        if backward {
            let labels = g.load(LABELS.at(0), Shape::bytes(size.area(), 1));
            let even = g.op(Op::Fill { value: 1.0, cols: classes }, &[]);
            let loss = match network.config.classifies() {
                true => crate::classify::loss(&mut g, logits.tensor, Some(even)),
                false => g.cross_entropy(logits.tensor, Resampling::new(logits.size, size), labels, even),
            };
            crate::loss::backward(&mut g, network, loss, crate::Update::Adapter, crate::Trained::All);
        }

        // Smooth shades with a little noise, and a class to each quarter.
        let mut random = ChaCha8Rng::seed_from_u64(0);
        let pixels = || (0..size.height).flat_map(|y| (0..size.width).map(move |x| (x, y)));
        let shades = pixels().flat_map(|(x, y)| [200 * x / size.width, 200 * y / size.height, (x + y) % 64 * 3]);
        let frame: Vec<u8> = shades.map(|shade| shade as u8 + random.random_range(0..32)).collect();
        let labels: Vec<u8> =
            pixels().map(|(x, y)| ((2 * x / size.width + 2 * y / size.height * 2) % classes) as u8).collect();

        let (frame, labels, weights) = (engine.upload(&frame)?, engine.upload(&labels)?, engine.upload(&self.weights)?);
        let mut scores = engine.buffer(g.shape(logits.tensor).byte_size())?;
        let mut gradient = engine.buffer(if backward { light_at * size_of::<f32>() + light.byte_size() } else { 0 })?;
        let plan = g.plan();
        let mut program = engine.compile(&plan)?;
        let mut bindings = [
            Read(FRAME, &*frame),
            Read(LABELS, &*labels),
            Read(slot, &*weights),
            Write(OPINION, &mut *scores),
            Write(GRADIENT, &mut *gradient),
        ];
        plan.stages().try_for_each(|stage| program.run(stage, &mut bindings))?;
        Ok(Probe { logits: scores.download()?, gradient: gradient.download()? })
    }
}

/// The length of the difference, as a share of the length of `expected`. Unrelated results are off by 1 or more.
pub fn distance(found: &[f32], expected: &[f32]) -> f64 {
    let square = |value: f32| f64::from(value).powi(2);
    let apart: f64 = found.iter().zip(expected).map(|(found, expected)| square(found - expected)).sum();
    (apart / expected.iter().copied().map(square).sum::<f64>().max(1e-30)).sqrt().abs()
}

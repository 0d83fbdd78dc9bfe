//! A network of any architecture, as a builder of graphs. Methods and the service know no more of one than this.

use acclimate_graph::{Graph, Op, Shape, Size, Slot, Tensor};

use crate::{
    Config, Input, Map, Moments, Parameter, Parameters, Site, Tap, Usual,
    architecture::Architecture,
    batch_norm::BatchNorm,
    layers::{Pass, Scope},
};

/// What is added to the factory network. A fresh addition changes no output.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Extras {
    /// An adapter in each block.
    pub adapters: bool,
    /// The mask token and the reconstruction head.
    pub mima: bool,
    /// Batch norm takes each frame's own statistics. Unlike the others, this changes the output at once.
    pub frame_norm: bool,
}

pub struct Network {
    pub config: Config,
    pub input: Input,
    pub parameters: Parameters,
    layers: Box<dyn Layers>,
    extras: Extras,
}

/// One architecture's layers, once their parameters are declared. [`Network`] explains each method.
///
/// Adapters have `.adapter.` in their names, and all that MIMA adds starts with `mima.`.
pub(crate) trait Layers: Send + Sync {
    fn grid(&self, size: Size) -> Size;
    fn mask_stride(&self) -> usize;
    fn last_stride(&self) -> usize;
    fn accepts(&self, size: Size) -> bool;
    fn sites(&self) -> Vec<(Site, usize)>;
    /// Each with the site that follows it, in the order of the pass.
    fn batch_norms(&self) -> Vec<(Site, BatchNorm)>;
    /// What training saw at [`Site::Head`], if a batch norm there remembers it.
    fn assumed(&self, network: &Network, weights: &[f32]) -> Option<(Site, Usual)> {
        let (site, norm) = self.batch_norms().into_iter().find(|(site, _)| *site == Site::Head)?;
        Some((site, norm.usual(&network.parameters, weights)))
    }
    /// The name of the norm.
    fn norm_at(&self, site: Site) -> String;
    fn is_norm(&self, name: &str) -> bool;
    fn is_inner(&self, name: &str) -> bool;
    fn logits(&self, p: &mut Pass<'_>, image: Map) -> Map;
    fn masked(&self, p: &mut Pass<'_>, image: Map, masking: Masking) -> Option<(Map, Tensor)>;
}

impl Network {
    pub(crate) fn new(config: Config, input: Input, extras: Extras) -> Self {
        let mut parameters = Parameters::default();
        let layers = config.design().declare(Scope::root(&mut parameters), config.classes(), extras);
        parameters.arrange();
        Self { config, input, parameters, layers, extras }
    }

    /// The same parameters, with logits this many times smaller than the image. Only DeepLabV3 has the choice.
    pub fn with_output_stride(self, stride: usize) -> Result<Self, String> {
        let Architecture::DeepLab(shape) = &self.config.architecture else {
            return Err("output_stride is for DeepLabV3, and this is another network".into());
        };
        let architecture = Architecture::DeepLab(shape.clone().at_stride(stride));
        architecture.design().check()?;
        Ok(Self::new(self.config.with_architecture(architecture), self.input, self.extras))
    }

    /// The size of the logits, for an image of this size.
    pub fn grid(&self, size: Size) -> Size {
        self.layers.grid(size)
    }

    /// The side of the smallest square of pixels that can be hidden.
    pub fn mask_stride(&self) -> usize {
        self.layers.mask_stride()
    }

    /// The stride of the last stage. In sides that are multiples of it, the stages' grids line up exactly.
    pub fn last_stride(&self) -> usize {
        self.layers.last_stride()
    }

    /// Whether it can take an input of this size.
    pub fn accepts(&self, size: Size) -> bool {
        self.layers.accepts(size)
    }

    /// The sites that a calibration covers, with their channels, in the order of the pass.
    pub fn sites(&self) -> Vec<(Site, usize)> {
        self.layers.sites()
    }

    /// The sites that follow batch norms, likewise.
    pub fn batch_norms(&self) -> Vec<(Site, usize)> {
        self.layers.batch_norms().into_iter().map(|(site, norm)| (site, norm.channels)).collect()
    }

    /// A site, with what is usual there as far as the weights alone tell.
    pub fn assumed(&self, weights: &[f32]) -> Option<(Site, Usual)> {
        self.layers.assumed(self, weights)
    }

    /// Makes the stored statistics of the [`batch_norms`](Self::batch_norms) true, given the moments `seen` after
    /// each, and changes no output.
    pub fn restate(&self, weights: &mut [f32], seen: &[Moments]) {
        for ((_, norm), seen) in self.layers.batch_norms().iter().zip(seen) {
            norm.restate(&self.parameters, weights, seen);
        }
    }

    /// The gain and the bias of the norm, or the weights and the bias of the layer, whose output is at `site`.
    pub fn norm_at(&self, site: Site) -> [&Parameter; 2] {
        ["weight", "bias"].map(|part| {
            let name = format!("{}.{part}", self.layers.norm_at(site));
            self.parameters.iter().find(|parameter| parameter.name == name).expect("each site follows a norm")
        })
    }

    /// Whether `parameter` is a gain or a bias of a norm.
    pub fn is_norm(&self, parameter: &Parameter) -> bool {
        self.layers.is_norm(&parameter.name)
    }

    /// Whether `parameter` lies before the heads and after the first stage, unless that is the only one.
    pub fn is_inner(&self, parameter: &Parameter) -> bool {
        self.layers.is_inner(&parameter.name)
    }

    /// The network's input, from the RGB bytes in `frame`.
    pub fn image(&self, g: &mut Graph, frame: Slot, size: Size) -> Map {
        let (bytes, (scale, shift)) = (g.load(frame.at(0), Shape::bytes(size.area(), 3)), self.input.factors());
        Map { tensor: g.op(Op::Normalise { scale, shift }, &[bytes]), size }
    }

    /// Class scores, on the [`grid`](Self::grid).
    pub fn logits(&self, g: &mut Graph, weights: Slot, image: Map) -> Map {
        self.tapped(g, weights, image, &mut |_, _, x| x)
    }

    /// As [`logits`](Self::logits), through `tap`.
    pub fn tapped(&self, g: &mut Graph, weights: Slot, image: Map, tap: Tap<'_>) -> Map {
        self.layers.logits(&mut Pass { g, parameters: &self.parameters, slot: weights, tap }, image)
    }

    /// Class scores and the rebuilt image, with the mask token wherever the column `hidden` is 1 rather than 0. That
    /// and the rebuilt image have a row for each square of [`mask_stride`](Self::mask_stride).
    /// `around_mean` adds the frame's mean embedding to the token, so that even an untrained one looks ordinary.
    /// `None` for a network without [`Extras::mima`].
    pub fn masked(
        &self,
        g: &mut Graph,
        weights: Slot,
        image: Map,
        (hidden, around_mean): (Tensor, bool),
        tap: Tap<'_>,
    ) -> Option<(Map, Tensor)> {
        let p = &mut Pass { g, parameters: &self.parameters, slot: weights, tap };
        self.layers.masked(p, image, Masking { hidden, around_mean })
    }
}

/// Which rows of a map the mask token takes the place of.
#[derive(Clone, Copy)]
pub(crate) struct Masking {
    hidden: Tensor,
    around_mean: bool,
}

impl Masking {
    pub fn apply(self, g: &mut Graph, x: Tensor, mut token: Tensor) -> Tensor {
        if self.around_mean {
            let positions = g.shape(x).rows;
            let shares = g.op(Op::Fill { value: 1.0 / positions as f32, cols: positions }, &[]);
            token = g.linear(shares, x, token);
        }
        let shown = g.affine(self.hidden, -1.0, 1.0);
        let (kept, filled) = (g.mul(x, shown), g.matmul(self.hidden, token));
        g.add(filled, kept)
    }
}

//! DeepLabV3 (Chen et al., 2017) on a ResNet, with adapters, a mask token and a reconstruction head.

mod aspp;
mod resnet;
mod shape;
mod spelling;
mod unit;

use acclimate_graph::{Resampling, Size, Tensor};
use aspp::Aspp;
use resnet::{ResNet, STEM_STRIDE};
pub(crate) use shape::Shape;
pub(crate) use spelling::{is_in, read};
use unit::{Unit, Units};

use crate::{
    Extras, Map, Site,
    batch_norm::BatchNorm,
    layers::{Layer, Pass, Scope, ZERO},
    network::{Layers, Masking},
    parameters::ParameterId,
};

struct DeepLab {
    output_stride: usize,
    backbone: ResNet,
    head: Aspp,
    /// The token, and one linear layer that rebuilds the pixels, as in SimMIM. A second ASPP would cost a third more.
    mima: Option<(ParameterId, Layer)>,
    units: Vec<Unit>,
}

impl DeepLab {
    fn declare(root: Scope<'_>, shape: &Shape, classes: usize, extras: Extras) -> Self {
        let mut units = Units { root, all: Vec::new(), frame_norm: extras.frame_norm };
        let (backbone, head) = (ResNet::declare(&mut units, shape, extras), Aspp::declare(&mut units, shape, classes));
        let mima = extras.mima.then(|| {
            let mut scope = units.root.child("mima").extra(None);
            let token = scope.parameter("token", &[shape.embedding_size], ZERO);
            (token, scope.fresh("head", &[3 * STEM_STRIDE.pow(2), shape.features(), 1, 1]))
        });
        Self { output_stride: shape.output_stride, backbone, head, mima, units: units.all }
    }
}

impl Layers for DeepLab {
    fn grid(&self, size: Size) -> Size {
        size.cells(self.output_stride)
    }

    fn mask_stride(&self) -> usize {
        STEM_STRIDE
    }

    fn last_stride(&self) -> usize {
        self.output_stride
    }

    fn accepts(&self, size: Size) -> bool {
        size.area() > 0
    }

    fn sites(&self) -> Vec<(Site, usize)> {
        let aligned = self.units.iter().filter(|unit| matches!(unit.site, Site::Embedding(_) | Site::Output(_)));
        aligned.map(|unit| (unit.site, unit.norm.channels)).collect()
    }

    fn batch_norms(&self) -> Vec<(Site, BatchNorm)> {
        self.units.iter().map(|unit| (unit.site, unit.norm)).collect()
    }

    fn norm_at(&self, site: Site) -> String {
        self.units.iter().find(|unit| unit.site == site).expect("each site follows a unit").norm_name.clone()
    }

    fn is_norm(&self, name: &str) -> bool {
        name.rsplit_once('.').is_some_and(|(layer, _)| self.units.iter().any(|unit| unit.norm_name == layer))
    }

    /// The second stage's shortcut is spared with the first stage, as the shift is measured after it.
    fn is_inner(&self, name: &str) -> bool {
        name.strip_prefix("backbone.layer")
            .is_some_and(|name| !name.starts_with("1.") && !name.starts_with("2.0.downsample."))
    }

    fn logits(&self, p: &mut Pass<'_>, image: Map) -> Map {
        let embedded = self.backbone.stem(p, image);
        let features = self.backbone.stages(p, embedded);
        self.head.forward(p, features)
    }

    fn masked(&self, p: &mut Pass<'_>, image: Map, masking: Masking) -> Option<(Map, Tensor)> {
        let (token, rebuilder) = self.mima?;
        let (Map { tensor, size }, token) = (self.backbone.stem(p, image), p.get(token));
        let masked = Map { tensor: masking.apply(p.g, tensor, token), size };
        let features = self.backbone.stages(p, masked);
        let coarse = rebuilder.linear(p, features.tensor);
        Some((self.head.forward(p, features), p.g.resize(coarse, Resampling::new(features.size, size))))
    }
}

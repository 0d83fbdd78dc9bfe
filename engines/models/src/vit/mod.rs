//! The Vision Transformer (Dosovitskiy et al., 2021) as a classifier, with adapters, and with the mask token and the
//! linear reconstruction head of SimMIM (Xie et al., 2022).

mod photographs;
mod shape;
mod spelling;

use acclimate_graph::{Resampling, Size, Tensor, Window};
pub(crate) use shape::Shape;
pub(crate) use spelling::{is_in, read};

use crate::{
    Extras, Network, Site, Usual,
    batch_norm::BatchNorm,
    layers::{Layer, Map, Pass, RANDOM, Scope, ZERO},
    network::{Layers, Masking},
    parameters::{Group, ParameterId},
    transformer::{Adapter, Attention},
};

const PROJECTION: &str = "vit.embeddings.patch_embeddings.projection";
const BLOCKS: &str = "vit.encoder.layer.";
const WHOLE_FRAME: Size = Size::new(1, 1);

struct Vit {
    shape: Shape,
    projection: Layer,
    class_token: ParameterId,
    /// The class token's, then one for each patch of the size that it was trained at.
    positions: ParameterId,
    blocks: Vec<Block>,
    norm: Layer,
    classifier: Layer,
    mima: Option<(ParameterId, Layer)>,
}

struct Block {
    attention_norm: Layer,
    attention: Attention,
    mlp_norm: Layer,
    expand: Layer,
    contract: Layer,
    adapter: Option<Adapter>,
}

impl Vit {
    fn declare(mut root: Scope<'_>, shape: &Shape, classes: usize, extras: Extras) -> Self {
        let (width, side) = (shape.hidden_size, shape.patch_size);
        let tokens = 1 + shape.patches().area();
        Self {
            shape: shape.clone(),
            projection: root.dense(PROJECTION, &[width, 3, side, side]),
            class_token: root.parameter("vit.embeddings.cls_token", &[1, 1, width], RANDOM),
            positions: root.parameter("vit.embeddings.position_embeddings", &[1, tokens, width], RANDOM),
            blocks: shape.blocks().map(|name| Block::declare(root.child(&name), shape, extras)).collect(),
            norm: root.norm("vit.layernorm", width),
            classifier: root.dense("classifier", &[classes, width]),
            mima: extras.mima.then(|| {
                let mut scope = root.child("mima").extra(None);
                (scope.parameter("token", &[1, 1, width], ZERO), scope.fresh("head", &[3 * side * side, width, 1, 1]))
            }),
        }
    }

    /// What the last block is given: the class token, then one for each patch.
    fn tokens(&self, p: &mut Pass<'_>, image: Map, mask: Option<(Masking, Tensor)>) -> Tensor {
        let side = self.shape.patch_size;
        let window = Window::new(image.size, side, side, 0);
        let projected = self.projection.convolve(p, image.tensor, window);
        let patches = p.tap(Site::Embedding(0), projected);
        let patches = mask.map_or(patches, |(mask, token)| mask.apply(p.g, patches, token));

        let (class_token, positions, trained) = (p.get(self.class_token), p.get(self.positions), self.shape.patches());
        let (first, others) = (p.g.rows(positions, 0, 1), p.g.rows(positions, 1, trained.area()));
        let others = p.g.resize(others, Resampling::new(trained, window.output()));
        let (first, others, count) =
            (p.g.add(class_token, first), p.g.add(patches, others), window.output().area() + 1);
        let (first, others) = (p.g.rows(first, 0, count), p.g.rows(others, -1, count));
        let tokens = p.g.add(first, others);
        self.blocks[..self.blocks.len() - 1].iter().fold(tokens, |x, block| block.forward(p, x, count, self.epsilon()))
    }

    /// The last block and the last norm, for the first `wanted` of `tokens`.
    fn finish(&self, p: &mut Pass<'_>, tokens: Tensor, wanted: usize) -> Tensor {
        let x = self.blocks[self.blocks.len() - 1].forward(p, tokens, wanted, self.epsilon());
        self.norm.normalise_with(p, x, self.epsilon())
    }

    fn epsilon(&self) -> f32 {
        self.shape.layer_norm_eps as f32
    }
}

impl Layers for Vit {
    fn grid(&self, _: Size) -> Size {
        WHOLE_FRAME
    }

    fn mask_stride(&self) -> usize {
        self.shape.patch_size
    }

    fn last_stride(&self) -> usize {
        self.shape.patch_size
    }

    fn accepts(&self, size: Size) -> bool {
        [size.width, size.height].iter().all(|&side| side > 0 && side.is_multiple_of(self.shape.patch_size))
    }

    /// Aligning the norms of the blocks as well leaves a pretrained network no better than chance.
    fn sites(&self) -> Vec<(Site, usize)> {
        vec![(Site::Embedding(0), self.shape.hidden_size)]
    }

    fn batch_norms(&self) -> Vec<(Site, BatchNorm)> {
        Vec::new()
    }

    fn assumed(&self, network: &Network, weights: &[f32]) -> Option<(Site, Usual)> {
        let [filters, biases] = network.norm_at(Site::Embedding(0)).map(|parameter| parameter.export(weights));
        Some((Site::Embedding(0), photographs::usual(&filters, &biases, self.shape.patch_size, &network.input)))
    }

    fn norm_at(&self, _: Site) -> String {
        PROJECTION.into()
    }

    fn is_norm(&self, name: &str) -> bool {
        name.contains("layernorm")
    }

    fn is_inner(&self, name: &str) -> bool {
        name.starts_with(BLOCKS)
    }

    /// The class token alone is read, so the last block has nothing but keys and values to find for the others.
    fn logits(&self, p: &mut Pass<'_>, image: Map) -> Map {
        let tokens = self.tokens(p, image, None);
        let class_token = self.finish(p, tokens, 1);
        Map { tensor: self.classifier.linear(p, class_token), size: WHOLE_FRAME }
    }

    fn masked(&self, p: &mut Pass<'_>, image: Map, masking: Masking) -> Option<(Map, Tensor)> {
        let (token, rebuilder) = self.mima?;
        let token = p.get(token);
        let tokens = self.tokens(p, image, Some((masking, token)));
        let count = p.g.shape(tokens).rows;
        let all = self.finish(p, tokens, count);
        let (class_token, patches) = (p.g.rows(all, 0, 1), p.g.rows(all, 1, count - 1));
        Some((Map { tensor: self.classifier.linear(p, class_token), size: WHOLE_FRAME }, rebuilder.linear(p, patches)))
    }
}

impl Block {
    fn declare(scope: Scope<'_>, shape: &Shape, extras: Extras) -> Self {
        let (mut scope, width, wide) = (scope.in_group(Group::Heavy), shape.hidden_size, shape.intermediate_size);
        Self {
            attention_norm: scope.norm("layernorm_before", width),
            attention: Attention::declare(scope.child("attention"), "attention", width, shape.num_attention_heads),
            mlp_norm: scope.norm("layernorm_after", width),
            expand: scope.dense(shape::MLP.first, &[wide, width]),
            contract: scope.dense(shape::MLP.second, &[width, wide]),
            adapter: extras.adapters.then(|| Adapter::declare(&mut scope, width)),
        }
    }

    /// What becomes of the first `wanted` of the tokens `x`.
    fn forward(&self, p: &mut Pass<'_>, x: Tensor, wanted: usize, epsilon: f32) -> Tensor {
        let normal = self.attention_norm.normalise_with(p, x, epsilon);
        let [x, asking] = [x, normal].map(|all| p.g.rows(all, 0, wanted));
        let attended = self.attention.forward(p, asking, normal);
        let mut x = p.g.add(attended, x);

        let normal = self.mlp_norm.normalise_with(p, x, epsilon);
        if let Some(adapter) = &self.adapter {
            let adapted = adapter.forward(p, normal);
            x = p.g.add(adapted, x);
        }
        let wide = self.expand.linear(p, normal);
        let active = p.g.gelu(wide);
        let narrow = self.contract.linear(p, active);
        p.g.add(narrow, x)
    }
}

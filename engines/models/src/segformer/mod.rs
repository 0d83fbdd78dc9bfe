//! SegFormer (Xie et al., 2021), with Hybrid-TTA's additions: adapters, a mask token and a reconstruction head.

mod head;
mod infer;
mod shape;
mod spelling;

use acclimate_graph::{Op, Size, Tensor, Window};
use head::Head;
pub(crate) use shape::Shape;
use spelling::Spelling;

use crate::{
    Extras, Site,
    architecture::Architecture,
    batch_norm::BatchNorm,
    checkpoint::{Stored, Tensors},
    layers::{Layer, Map, Pass, Scope, ZERO},
    network::{Layers, Masking},
    parameters::{Group, ParameterId},
    transformer::{Adapter, Attention},
};

/// Of the norms in NVlabs' blocks and after its stages.
const NVLABS_EPSILON: f64 = 1e-6;

pub(crate) fn read(stored: Vec<Stored<'_>>, described: Option<Shape>) -> Result<(Architecture, Tensors<'_>), String> {
    let (spelling, tensors) = spelling::respell(stored)?;
    let mut shape = described.map_or_else(|| infer::shape(&tensors), Ok)?;
    if spelling == Spelling::Nvlabs {
        shape.acclimate_block_norm_eps.get_or_insert(NVLABS_EPSILON);
    }
    Ok((Architecture::Segformer(shape), tensors))
}

struct Segformer {
    shape: Shape,
    stages: Vec<EncoderStage>,
    head: Head,
    mima: Option<(ParameterId, Head)>,
}

struct EncoderStage {
    embedding: Layer,
    embedding_norm: Layer,
    blocks: Vec<Block>,
    norm: Layer,
}

struct Block {
    epsilon: f32,
    attention_norm: Layer,
    /// The side of the squares that become one key, their convolution and its norm.
    reduction: Option<(usize, Layer, Layer)>,
    attention: Attention,
    mix_norm: Layer,
    expand: Layer,
    mix: Layer,
    contract: Layer,
    adapter: Option<Adapter>,
}

impl Segformer {
    fn declare(mut root: Scope<'_>, shape: &Shape, classes: usize, extras: Extras) -> Self {
        let declare = |stage| EncoderStage::declare(root.child("segformer.encoder"), shape, stage, extras);
        let stages = (0..shape.depths.len()).map(declare).collect();
        let classifier = root.dense("decode_head.classifier", &[classes, shape.decoder_hidden_size, 1, 1]);
        let head = Head::declare(root.child("decode_head"), shape, classifier).with_frame_norm(extras.frame_norm);
        let mima = extras.mima.then(|| {
            let token = root.child("mima").extra(None).parameter("token", &shape.hidden_sizes[..1], ZERO);
            let dims = [3 * shape.strides[0].pow(2), shape.decoder_hidden_size, 1, 1];
            let pixels = root.child("mima.head").extra(None).fresh("classifier", &dims);
            (token, Head::declare(root.child("mima.head").extra(Some("decode_head")), shape, pixels))
        });
        Self { shape: shape.clone(), stages, head, mima }
    }

    fn encode(&self, p: &mut Pass<'_>, mut map: Map, mut mask: Option<(Masking, Tensor)>) -> Vec<Map> {
        let windows = self.shape.patch_sizes.iter().zip(&self.shape.strides);
        let features = self.stages.iter().zip(windows).enumerate().map(|(index, (stage, (&kernel, &stride)))| {
            let window = Window::new(map.size, kernel, stride, kernel / 2);
            let (size, embedded) = (window.output(), stage.embedding.convolve(p, map.tensor, window));
            let normal = stage.embedding_norm.normalise(p, embedded);
            let mut x = p.tap(Site::Embedding(index), normal);
            x = mask.take().map_or(x, |(mask, token)| mask.apply(p.g, x, token));
            x = stage.blocks.iter().fold(x, |x, block| block.forward(p, x, size));
            let normal = stage.norm.normalise_with(p, x, self.shape.block_epsilon());
            map = Map { tensor: p.tap(Site::Output(index), normal), size };
            map
        });
        features.collect()
    }
}

impl Layers for Segformer {
    fn grid(&self, size: Size) -> Size {
        size.cells(self.shape.strides[0])
    }

    fn mask_stride(&self) -> usize {
        self.shape.strides[0]
    }

    fn last_stride(&self) -> usize {
        self.shape.strides.iter().product()
    }

    /// Every stage needs at least one key.
    fn accepts(&self, mut size: Size) -> bool {
        self.shape.strides.iter().zip(&self.shape.sr_ratios).all(|(&stride, &reduction)| {
            size = size.cells(stride);
            size.width.min(size.height) >= reduction
        })
    }

    fn sites(&self) -> Vec<(Site, usize)> {
        let stages = self.shape.hidden_sizes.iter().enumerate();
        stages.flat_map(|(stage, &width)| [(Site::Embedding(stage), width), (Site::Output(stage), width)]).collect()
    }

    fn batch_norms(&self) -> Vec<(Site, BatchNorm)> {
        vec![(Site::Head, self.head.norm)]
    }

    fn norm_at(&self, site: Site) -> String {
        match site {
            Site::Embedding(stage) => format!("segformer.encoder.patch_embeddings.{stage}.layer_norm"),
            Site::Output(stage) => format!("segformer.encoder.layer_norm.{stage}"),
            _ => "decode_head.batch_norm".into(),
        }
    }

    fn is_norm(&self, name: &str) -> bool {
        ["layer_norm", "batch_norm"].iter().any(|norm| name.contains(norm))
    }

    fn is_inner(&self, name: &str) -> bool {
        name.strip_prefix("segformer.encoder.")
            .is_some_and(|name| self.stages.len() == 1 || name.split('.').nth(1) != Some("0"))
    }

    fn logits(&self, p: &mut Pass<'_>, image: Map) -> Map {
        let features = self.encode(p, image, None);
        self.head.forward(p, &features)
    }

    fn masked(&self, p: &mut Pass<'_>, image: Map, masking: Masking) -> Option<(Map, Tensor)> {
        let (token, rebuilder) = self.mima.as_ref()?;
        let token = p.get(*token);
        let features = self.encode(p, image, Some((masking, token)));
        let logits = self.head.forward(p, &features);
        Some((logits, p.untapped(|p| rebuilder.forward(p, &features).tensor)))
    }
}

impl EncoderStage {
    fn declare(mut scope: Scope<'_>, shape: &Shape, stage: usize, extras: Extras) -> Self {
        let (width, side) = (shape.hidden_sizes[stage], shape.patch_sizes[stage]);
        let inputs = stage.checked_sub(1).map_or(3, |earlier| shape.hidden_sizes[earlier]);
        let embedding = scope.dense(&format!("patch_embeddings.{stage}.proj"), &[width, inputs, side, side]);
        let embedding_norm = scope.norm(&format!("patch_embeddings.{stage}.layer_norm"), width);
        let block = |index| Block::declare(scope.child(&format!("block.{stage}.{index}")), shape, stage, extras);
        let blocks = (0..shape.depths[stage]).map(block).collect();
        Self { embedding, embedding_norm, blocks, norm: scope.norm(&format!("layer_norm.{stage}"), width) }
    }
}

impl Block {
    fn declare(scope: Scope<'_>, shape: &Shape, stage: usize, extras: Extras) -> Self {
        let (width, side) = (shape.hidden_sizes[stage], shape.sr_ratios[stage]);
        let (mut scope, wide) = (scope.in_group(Group::Heavy), width * shape.mlp_ratios[stage]);
        Self {
            epsilon: shape.block_epsilon(),
            attention_norm: scope.norm("layer_norm_1", width),
            reduction: (side > 1).then(|| {
                let convolution = scope.dense("attention.self.sr", &[width, width, side, side]);
                (side, convolution, scope.norm("attention.self.layer_norm", width))
            }),
            attention: Attention::declare(scope.child("attention"), "self", width, shape.num_attention_heads[stage]),
            mix_norm: scope.norm("layer_norm_2", width),
            expand: scope.dense("mlp.dense1", &[wide, width]),
            mix: scope.dense("mlp.dwconv.dwconv", &[wide, 1, 3, 3]),
            contract: scope.dense("mlp.dense2", &[width, wide]),
            adapter: extras.adapters.then(|| Adapter::declare(&mut scope, width)),
        }
    }

    fn forward(&self, p: &mut Pass<'_>, x: Tensor, size: Size) -> Tensor {
        let normal = self.attention_norm.normalise_with(p, x, self.epsilon);
        let reduced = self.reduction.map_or(normal, |(side, convolution, norm)| {
            let squares = convolution.convolve(p, normal, Window::new(size, side, side, 0));
            norm.normalise(p, squares)
        });
        let attended = self.attention.forward(p, normal, reduced);
        let mut x = p.g.add(attended, x);

        let normal = self.mix_norm.normalise_with(p, x, self.epsilon);
        if let Some(adapter) = &self.adapter {
            let adapted = adapter.forward(p, normal);
            x = p.g.add(adapted, x);
        }
        let wide = self.expand.linear(p, normal);
        let mixed = self.mix.apply(p, Op::Depthwise { size, flipped: false }, wide);
        let active = p.g.gelu(mixed);
        let narrow = self.contract.linear(p, active);
        p.g.add(narrow, x)
    }
}

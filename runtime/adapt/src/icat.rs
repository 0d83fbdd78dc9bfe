//! Pseudo labels: the teacher's plain prediction where it can be trusted, and a mean of views elsewhere.
//! This is ICAT, CoTICA's Algorithm 1.

use acclimate_graph::{Graph, Labels, Op, Resampling, Size, Tensor, ThresholdRule};
use acclimate_models::{Map, Segformer};

use crate::{
    Judge, Settings, Views,
    slots::{SOURCE, TEACHER},
};

pub struct PseudoLabels {
    pub target: Tensor,
    /// Equation 7, for ICWL.
    pub presence: Tensor,
}

impl Views {
    /// Each view's scale and whether it is mirrored, the plain view first.
    pub(crate) fn list(self) -> Vec<(f64, bool)> {
        let scales: &[f64] = match self {
            Self::None => return vec![(1.0, false)],
            Self::Mirror => &[1.0],
            Self::Multiscale => &[1.0, 0.5, 0.75, 1.25, 1.5, 1.75, 2.0],
        };
        scales.iter().flat_map(|&scale| [(scale, false), (scale, true)]).collect()
    }
}

/// The teacher's opinions of one image.
pub struct Opinions<'a> {
    settings: &'a Settings,
    /// The logits of each view, and whether they are mirrored.
    views: Vec<(Map, bool)>,
    judge: Map,
}

impl<'a> Opinions<'a> {
    /// `plain` is the teacher's logits for the image as it is, which serving has already paid for.
    pub fn gather(g: &mut Graph, network: &Segformer, settings: &'a Settings, image: Map, plain: Map) -> Self {
        let mut views = vec![(plain, false)];
        for (scale, mirrored) in settings.views.list().into_iter().skip(1) {
            let size = image.size.scaled(scale);
            let view =
                Map { tensor: g.resize(image.tensor, Resampling { from: image.size, to: size, mirrored }), size };
            views.push((network.logits(g, TEACHER, view), mirrored));
        }
        let judge = if settings.judges_by_source() { network.logits(g, SOURCE, image) } else { plain };
        Self { settings, views, judge }
    }

    pub fn labels(&self, g: &mut Graph, size: Size, labels: Labels) -> PseudoLabels {
        let (s, plain) = (self.settings, self.views[0].0);
        let mut confidence =
            |logits: Map| g.apply::<2>(Op::Confidence(Resampling::new(logits.size, size)), &[logits.tensor]);
        let (taught, judged) = (confidence(plain), confidence(self.judge));

        // Equation 5. With β = 1 it is one fixed threshold, as in CoTTA.
        let (tau0, beta) = if s.icat { (s.tau0, s.beta) } else { (s.threshold, 1.0) };
        let rule = ThresholdRule { classes: g.shape(plain.tensor).cols, tau0, alpha: s.alpha, beta };
        let thresholds = g.op(Op::Thresholds(rule), &taught);

        // Equations 6 and 7.
        let views =
            self.views.iter().map(|&(view, mirrored)| Resampling { from: view.size, to: size, mirrored }).collect();
        let logits = self.views.iter().map(|(view, _)| view.tensor);
        let inputs: Vec<Tensor> = judged.into_iter().chain([thresholds]).chain(logits).collect();
        let [blend, totals, counts] = g.apply(Op::Blend { views, labels, presence: s.presence }, &inputs);
        // A class that wins no pixel comes out as fully confident, which is where δ starts.
        let [totals, counts] = [totals, counts].map(|sum| g.affine(sum, 1.0, 1e-9));

        let nothing_to_choose = self.views.len() == 1 && labels == Labels::Hard;
        let target = if nothing_to_choose { argmax(g, plain, size) } else { blend };
        PseudoLabels { target, presence: g.div(totals, counts) }
    }
}

pub fn argmax(g: &mut Graph, logits: Map, size: Size) -> Tensor {
    g.op(Op::Argmax(Resampling::new(logits.size, size)), &[logits.tensor])
}

impl Settings {
    pub(crate) fn judges_by_source(&self) -> bool {
        self.judge == Judge::Source && self.views != Views::None
    }
}

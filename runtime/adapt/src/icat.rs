//! Pseudo labels: the teacher's plain prediction where it can be trusted, and a mean of views elsewhere.
//! This is ICAT, CoTICA's Algorithm 1.

use acclimate_graph::{Graph, Labels, Op, Resampling, Size, Tensor, ThresholdRule};
use acclimate_models::{Map, Network};

use crate::{
    Answer, Judge, Loss, Settings, Views,
    slots::{SOURCE, TEACHER},
    views::{ViewTap, look},
};

pub struct PseudoLabels {
    pub target: Tensor,
    /// Equation 7, for ICWL.
    pub presence: Tensor,
    pub thresholds: Tensor,
}

/// The teacher's opinions of one image.
pub struct Opinions<'a> {
    settings: &'a Settings,
    /// The logits of each view, and whether they are mirrored.
    views: Vec<(Map, bool)>,
    judge: Map,
}

impl<'a> Opinions<'a> {
    /// `views` begins with those that have been paid for already, which is at least the plain one.
    pub fn gather(
        g: &mut Graph,
        network: &Network,
        settings: &'a Settings,
        image: Map,
        mut views: Vec<(Map, bool)>,
        tap: ViewTap<'_>,
    ) -> Self {
        for view in settings.views.of(network, image.size).into_iter().enumerate().skip(views.len()) {
            views.push(look(g, network, TEACHER, image, view, tap));
        }
        // A teacher that learns from its own labels slowly loses the small classes. The factory model never does.
        if settings.anchor && settings.answer != Answer::Labels {
            let small = Resampling { mirrored: false, ..Views::Small.of(network, image.size)[1] };
            views.push(look(g, network, SOURCE, image, (0, small), tap));
        }
        let judge = if settings.judges_by_source() { network.logits(g, SOURCE, image) } else { views[0].0 };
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
        PseudoLabels { target, presence: g.div(totals, counts), thresholds }
    }
}

pub fn argmax(g: &mut Graph, logits: Map, size: Size) -> Tensor {
    g.op(Op::Argmax(Resampling::new(logits.size, size)), &[logits.tensor])
}

impl Settings {
    /// Whether thresholds that move choose between views.
    pub(crate) fn has_thresholds(&self) -> bool {
        self.icat && self.loss == Loss::Labels && self.views != Views::None
    }

    pub(crate) fn judges_by_source(&self) -> bool {
        self.judge == Judge::Source && self.views != Views::None
    }
}

//! Pseudo labels: the teacher's plain prediction where it can be trusted, and a mean of views elsewhere.
//! This is ICAT, CoTICA's Algorithm 1.

use acclimate_graph::{Graph, Labels, Op, Presence, Resampling, Size, Tensor, ThresholdRule};
use acclimate_models::{Map, Network};

use crate::{
    Answer, Judge, Loss, Settings, Thresholding, Views, classify,
    slots::{SOURCE, TEACHER},
    views::{ViewTap, look},
};

/// A teacher that has learnt nothing ties with the factory model everywhere, and rounding must not decide that.
const CBA_SLACK: f32 = 1e-4;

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
    /// The thresholds, if they have a memory.
    running: Option<Tensor>,
    classifies: bool,
}

impl<'a> Opinions<'a> {
    /// `views` begins with those that have been paid for already, which is at least the plain one.
    pub fn gather(
        g: &mut Graph,
        network: &Network,
        settings: &'a Settings,
        image: Map,
        mut views: Vec<(Map, bool)>,
        running: Option<Tensor>,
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
        Self { settings, views, judge, running, classifies: network.config.classifies() }
    }

    pub fn labels(&self, g: &mut Graph, size: Size, labels: Labels) -> PseudoLabels {
        let (s, plain) = (self.settings, self.views[0].0);
        if self.classifies {
            return classify::label(g, &self.views, self.judge, s.threshold, labels);
        }
        let mut confidence =
            |logits: Map| g.apply::<2>(Op::Confidence(Resampling::new(logits.size, size)), &[logits.tensor]);
        let (taught, judged) = (confidence(plain), confidence(self.judge));

        // Equation 5. With β = 1 it is one fixed threshold, as in CoTTA.
        let (classes, kind) = (g.shape(plain.tensor).cols, s.thresholding());
        let (tau0, beta) = if kind == Thresholding::Icat { (s.tau0, s.beta) } else { (s.threshold, 1.0) };
        let rule = ThresholdRule { classes, tau0, alpha: s.alpha, beta, gamma: None };
        let (judged, thresholds) = match kind {
            Thresholding::Cba => {
                ([taught[0], g.sub(taught[1], judged[1])], g.op(Op::Fill { value: -CBA_SLACK, cols: classes }, &[]))
            }
            _ => (judged, self.running.unwrap_or_else(|| g.op(Op::Thresholds(rule), &taught))),
        };

        let (blend, presence) = blend(g, &self.views, size, [judged[0], judged[1], thresholds], labels, s.presence);
        let nothing_to_choose = self.views.len() == 1 && labels == Labels::Hard;
        PseudoLabels {
            target: if nothing_to_choose { argmax(g, plain, size) } else { blend },
            presence: if s.icwl_views { presence } else { plain_presence(g, plain, size, s.presence) },
            thresholds,
        }
    }
}

/// Equations 6 and 7. The `verdict` is each pixel's class and confidence, and each class's threshold.
fn blend(
    g: &mut Graph,
    views: &[(Map, bool)],
    size: Size,
    verdict: [Tensor; 3],
    labels: Labels,
    presence: Presence,
) -> (Tensor, Tensor) {
    let inputs: Vec<Tensor> = verdict.into_iter().chain(views.iter().map(|(view, _)| view.tensor)).collect();
    let views = views.iter().map(|&(view, mirrored)| Resampling { from: view.size, to: size, mirrored }).collect();
    let [target, totals, counts] = g.apply(Op::Blend { views, labels, presence }, &inputs);
    // A class that wins no pixel comes out as fully confident, which is where δ starts.
    let [totals, counts] = [totals, counts].map(|sum| g.affine(sum, 1.0, 1e-9));
    (target, g.div(totals, counts))
}

/// Equation 7 of one view.
pub fn plain_presence(g: &mut Graph, plain: Map, size: Size, presence: Presence) -> Tensor {
    let [class, confidence] = g.apply(Op::Confidence(Resampling::new(plain.size, size)), &[plain.tensor]);
    let any = g.op(Op::Fill { value: 0.0, cols: g.shape(plain.tensor).cols }, &[]);
    blend(g, &[(plain, false)], size, [class, confidence, any], Labels::Hard, presence).1
}

pub fn argmax(g: &mut Graph, logits: Map, size: Size) -> Tensor {
    g.op(Op::Argmax(Resampling::new(logits.size, size)), &[logits.tensor])
}

impl Settings {
    /// Whether thresholds that move choose between views.
    pub(crate) fn has_thresholds(&self) -> bool {
        let moves = !matches!(self.thresholding(), Thresholding::Fixed | Thresholding::Cba);
        moves && self.loss == Loss::Labels && self.views != Views::None
    }

    pub(crate) fn judges_by_source(&self) -> bool {
        self.thresholding() == Thresholding::Cba || (self.judge == Judge::Source && self.views != Views::None)
    }
}

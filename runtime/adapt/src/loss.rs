//! The learner's graph: from a lesson to the loss, and from the loss to the gradients.

use acclimate_graph::{Graph, Op, Resampling, Shape, Stage, Tensor};
use acclimate_models::{Map, Network, Parameter, Site};

use crate::{
    Answer, Job, Lesson, Loss, Settings, Trained, Update, classify,
    icat::{Opinions, PseudoLabels},
    icwl, mima,
    slots::{FRAME, GRADIENT, LOSSES, OPINION, PRESENCE, STUDENT},
    thresholds,
};

pub fn forward(g: &mut Graph, job: &Job, settings: &Settings) -> Tensor {
    let (network, size) = (&job.network, job.size);
    let image = network.image(g, FRAME, size);
    let labels = (settings.loss == Loss::Labels).then(|| pseudo_labels(g, job, settings, image));
    labels.iter().filter(|_| settings.has_thresholds()).for_each(|labels| g.store(labels.thresholds, LOSSES.at(2)));
    let weighted = labels.map(|labels| (labels.target, icwl::class_weights(g, settings, labels.presence)));

    let (logits, reconstruction) = mima::student(g, network, settings, image, &mut |g, site, x| align(g, job, site, x));
    let resampling = Resampling::new(logits.size, size);
    let segmentation = match weighted {
        _ if job.classifies() => classify::loss(g, logits.tensor, weighted.map(|(target, _)| target)),
        Some((target, weights)) => g.cross_entropy(logits.tensor, resampling, target, weights),
        None => {
            let [entropy, _] = g.apply(Op::Entropy(resampling), &[logits.tensor]);
            g.affine(entropy, 1.0 / size.area() as f32, 0.0)
        }
    };
    let loss = reconstruction.map_or(segmentation, |error| {
        let weighted = g.affine(error, settings.rec_weight as f32, 0.0);
        g.add(segmentation, weighted)
    });
    g.store(segmentation, LOSSES.at(0));
    g.store(loss, LOSSES.at(1));
    loss
}

fn align(g: &mut Graph, job: &Job, site: Site, x: Tensor) -> Tensor {
    job.aligner.as_ref().map_or(x, |aligner| aligner.correct(g, site, x))
}

fn pseudo_labels(g: &mut Graph, job: &Job, settings: &Settings, image: Map) -> PseudoLabels {
    let (classes, mut at) = (job.network.config.classes(), 0);
    if settings.answer == Answer::Labels {
        let target = g.load(OPINION.at(0), Lesson::opinion_shape(job, settings));
        let [presence, thresholds] = [0, classes].map(|at| g.load(PRESENCE.at(at), Shape::new(1, classes)));
        return PseudoLabels { target, presence, thresholds };
    }
    let served = Lesson::grids(job, settings).into_iter().map(|(size, mirrored)| {
        let tensor = g.load(OPINION.at(at), Shape::new(size.area(), classes));
        at += size.area() * classes;
        (Map { tensor, size }, mirrored)
    });
    let (served, running) = (served.collect(), thresholds::recall(g, job));
    let opinions = Opinions::gather(g, &job.network, settings, image, served, running, &mut |g, _, site, x| {
        align(g, job, site, x)
    });
    opinions.labels(g, job.size, settings.labels)
}

impl Trained {
    pub(crate) fn includes(self, network: &Network, parameter: &Parameter) -> bool {
        match self {
            Self::All => true,
            Self::Inner => network.is_inner(parameter),
            Self::Norms => network.is_norm(parameter),
        }
    }
}

/// Records, as a branch, the gradients that one kind of update needs.
pub fn backward(g: &mut Graph, network: &Network, loss: Tensor, update: Update, trained: Trained) -> Stage {
    let branch = g.branch();
    let groups = update.groups().iter().flat_map(|&group| {
        network
            .parameters
            .tensors(g, STUDENT, |parameter| parameter.group == group && trained.includes(network, parameter))
    });
    let (parameters, offsets): (Vec<Tensor>, Vec<usize>) = groups.unzip();
    for (gradient, offset) in g.gradients(loss, &parameters).into_iter().zip(offsets) {
        if let Some(gradient) = gradient {
            g.store(gradient, GRADIENT.at(offset));
        }
    }
    branch
}

//! The ablations that the PyTorch reference lacks, each against its formula.

use acclimate_adapt::{Answer, Method, Settings, Thresholding, Update};
use acclimate_graph::{
    Binding::{Read, Write},
    Graph, Resampling, Shape, Slot, Stage,
};

use crate::common::{SIZE, drive, engine, fast, frames, lockstep, serve};

fn unlearning(kind: Thresholding, answer: Answer) -> Settings {
    Settings { lr: 0.0, beta: 0.4, thresholding: Some(kind), answer, mima: false, ..fast(Method::HybridIcat) }
}

/// Each pixel's probabilities under the teacher that has learnt from `earlier`.
fn softmax(settings: &Settings, earlier: &[Vec<u8>], frame: &[u8]) -> Vec<Vec<f64>> {
    let (mut lockstep, mut packed) =
        (lockstep(&Settings { answer: Answer::Teacher, ..settings.clone() }, 0), Vec::new());
    drive(&mut lockstep, earlier);
    serve(&mut lockstep, frame);
    let (classes, grid) = (lockstep.job().network.config.classes(), SIZE.cells(4));
    lockstep.learner().unwrap().1.pack(&mut packed).unwrap();

    let (mut g, [from, to], engine) = (Graph::default(), ["from", "to"].map(Slot::new), engine(1));
    let small = g.load(from.at(0), Shape::new(grid.area(), classes));
    let large = g.resize(small, Resampling::new(grid, SIZE));
    g.store(large, to.at(0));
    let (small, mut large) =
        (engine.upload(&packed[frame.len()..]).unwrap(), engine.buffer(4 * SIZE.area() * classes).unwrap());
    engine.compile(&g.plan()).unwrap().run(Stage::TRUNK, &mut [Read(from, &*small), Write(to, &mut *large)]).unwrap();
    let pixel = |logits: &[f32]| {
        let sum: f64 = logits.iter().map(|&logit| f64::from(logit).exp()).sum();
        logits.iter().map(|&logit| f64::from(logit).exp() / sum).collect()
    };
    large.download::<f32>().unwrap().chunks(classes).map(pixel).collect()
}

fn best(pixel: &[f64]) -> (usize, f64) {
    pixel.iter().copied().enumerate().max_by(|a, b| a.1.total_cmp(&b.1)).unwrap()
}

/// Under `settings`, the mask of the last of `frames` must be the plain prediction where `margins` are positive, and
/// the second opinion where they are negative.
fn assert_chooses(settings: &Settings, frames: &[Vec<u8>], margins: &[f64]) {
    let (last, earlier) = frames.split_last().unwrap();
    let mut learnt = lockstep(settings, 0);
    drive(&mut learnt, earlier);
    let state = learnt.save().unwrap().unwrap();
    let [found, plain, second] = [None, Some(0.0), Some(1.0)].map(|fixed| {
        let thresholding = fixed.and(Some(Thresholding::Fixed)).or(settings.thresholding);
        let threshold = fixed.unwrap_or_default();
        let mut lockstep =
            lockstep(&Settings { thresholding, threshold, answer: Answer::Labels, ..settings.clone() }, 0);
        lockstep.restore(&state).unwrap();
        serve(&mut lockstep, last)
    });
    let mut sides = [0; 2];
    for at in (0..SIZE.area()).filter(|&at| plain[at] != second[at] && margins[at].abs() > 2e-4) {
        assert_eq!(found[at], if margins[at] > 0.0 { plain[at] } else { second[at] }, "pixel {at}");
        sides[usize::from(margins[at] > 0.0)] += 1;
    }
    assert!(sides.iter().all(|&pixels| pixels >= 5), "{sides:?}");
}

#[test]
fn iast_follows_a_percentile_of_each_class() {
    let (settings, frames) =
        (Settings { alpha: 1.0, ..unlearning(Thresholding::Iast, Answer::Teacher) }, &frames()[..3]);
    let (mut thresholds, mut pixels) = (vec![0.9f64; 256], Vec::new());
    for frame in frames {
        pixels = softmax(&settings, &[], frame).iter().map(|pixel| best(pixel)).collect();
        for (class, threshold) in thresholds.iter_mut().enumerate() {
            let mut own: Vec<f64> = pixels.iter().filter(|pixel| pixel.0 == class).map(|pixel| pixel.1).collect();
            own.sort_by(|a, b| b.total_cmp(a));
            let phi = own.get((threshold.powi(8) * own.len() as f64) as usize).unwrap_or(threshold);
            *threshold = 0.4 * *threshold + 0.6 * phi;
        }
    }
    let margins: Vec<f64> = pixels.iter().map(|&(class, confidence)| confidence - thresholds[class]).collect();
    assert_chooses(&settings, frames, &margins);
}

#[test]
fn glc_scales_the_mean_confidence_by_each_share() {
    let (settings, frames) = (unlearning(Thresholding::Glc, Answer::Labels), &frames()[..3]);
    let all: Vec<_> = frames.iter().map(|frame| softmax(&settings, &[], frame)).collect();
    let classes = all[0][0].len();
    let followed = |value: &dyn Fn(&[f64]) -> f64| {
        let means = all.iter().map(|pixels| pixels.iter().map(|pixel| value(pixel)).sum::<f64>() / SIZE.area() as f64);
        means.fold(1.0 / classes as f64, |average, mean| 0.4 * average + 0.6 * mean)
    };
    let shares: Vec<f64> = (0..classes).map(|class| followed(&|pixel| pixel[class])).collect();
    let scale = followed(&|pixel| best(pixel).1) / best(&shares).1;
    let margins: Vec<f64> = all[2].iter().map(|pixel| best(pixel).1 - scale * shares[best(pixel).0]).collect();
    assert_chooses(&settings, frames, &margins);
}

#[test]
fn cba_trusts_the_teacher_where_it_has_gained_confidence() {
    let (settings, frames) = (Settings { lr: 1e-3, ..unlearning(Thresholding::Cba, Answer::Teacher) }, &frames()[..3]);
    let [teacher, source] = [&frames[..2], &[]].map(|earlier| softmax(&settings, earlier, &frames[2]));
    let margins: Vec<f64> = teacher.iter().zip(&source).map(|(now, then)| best(now).1 - best(then).1).collect();
    assert_chooses(&settings, frames, &margins);
}

#[test]
fn the_learner_labels_by_the_thresholds_that_the_server_left() {
    for kind in [Thresholding::Iast, Thresholding::Glc] {
        let [served, learnt] = [Answer::Labels, Answer::Teacher].map(|answer| {
            let steps = drive(&mut lockstep(&unlearning(kind, answer), 0), &frames()[..3]).1;
            steps.iter().map(|step| step.loss).collect::<Vec<_>>()
        });
        assert_eq!(served, learnt);
    }
}

#[test]
fn the_authors_gate_holds_a_mean_of_losses_against_a_margin() {
    let settings = Settings { gate_window: 3, gate_margin: 0.05, ..fast(Method::Hybrid) };
    let (steps, mut tau) = (drive(&mut lockstep(&settings, 0), &frames()).1, 0.0);
    let losses: Vec<f32> = steps.iter().map(|step| step.segmentation_loss).collect();
    for (at, step) in steps.iter().enumerate() {
        let is_calm = at >= 2 && losses[at - 2..=at].iter().sum::<f32>() / 3.0 < 1.05 * tau;
        assert_eq!(step.update == Update::Adapter, is_calm, "frame {at}");
        tau = 0.5 * (tau + losses[at]);
    }
    assert!([Update::Full, Update::Adapter].iter().all(|&kind| steps[2..].iter().any(|step| step.update == kind)));
}

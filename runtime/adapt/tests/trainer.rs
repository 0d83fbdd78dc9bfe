//! Supervised training against PyTorch's, and the batch norm that it leaves.

mod common;

use acclimate_adapt::{Calibrator, Factory, Job, Lockstep, Recipe, Trainer};
use acclimate_models::Model;
use common::{Fixture, SIZE, engine, fixtures, frames, serve};

fn start() -> Factory {
    Model::open(&fixtures().join("model"), Default::default(), 0).unwrap().into()
}

#[test]
fn ten_steps_have_the_losses_of_pytorch() {
    let mut trainer = Trainer::new(engine(2), &start(), SIZE, &Recipe::default(), 0).unwrap();
    let fixture = Fixture::open("train");
    let labels = fixture.bytes("labels");
    for ((frame, labels), expected) in frames().iter().zip(labels.chunks(SIZE.area())).zip(fixture.floats("losses")) {
        assert_eq!(trainer.step(frame, &vec![255; SIZE.area()], 1.0).unwrap(), None);
        let found = trainer.step(frame, labels, 1e-3).unwrap().unwrap();
        assert!((found - expected).abs() < 1e-3 * expected, "{found}, not {expected}");
    }
}

#[test]
fn restating_batch_norm_makes_its_statistics_true_and_changes_no_mask() {
    let seen = |model: &Factory| {
        let job = Job::new(engine(2), model, SIZE, None).unwrap();
        let mut head = Calibrator::at(&job, job.network.batch_norms()).unwrap();
        frames().iter().for_each(|frame| head.add(frame).unwrap());
        head.pooled()
    };
    let error = |model: &Factory| {
        let (seen, claimed) = (seen(model).remove(0), model.network().assumed(model.weights()).unwrap().1.moments);
        let pairs = seen.mean.iter().zip(claimed.mean).chain(seen.variance.iter().zip(claimed.variance));
        pairs.map(|(seen, claimed)| (seen - claimed).abs()).fold(0.0, f32::max)
    };
    let (before, mut weights) = (start(), start().weights().to_vec());
    before.network().restate(&mut weights, &seen(&before));
    let after = before.with_weights(weights);
    assert!(error(&before) > 0.3 && error(&after) < 1e-3, "{} and {}", error(&before), error(&after));
    let [a, b] =
        [before, after].map(|model| serve(&mut Lockstep::new(engine(2), model, SIZE, None, 0).unwrap(), &frames()[0]));
    assert!(a.iter().zip(b).filter(|&(a, b)| *a != b).count() <= 1);
}

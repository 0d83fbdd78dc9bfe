//! A small Vision Transformer with 300 classes. `tests/reference/make_classifier.py` writes it, and what PyTorch made of it.

use std::path::{Path, PathBuf};

use acclimate_adapt::{
    Calibrator, CanaryPicker, Factory, Job, Lockstep, Method, Payload, Pupil, Rules, Server, Settings, Update, Views,
    distance, top,
};
use acclimate_graph::{Labels, Size};
use acclimate_models::{Calibration, Extras, Group, Model};

use crate::common::{Fixture, engine, fast, fixtures, pairs, serve};

struct Case {
    folder: PathBuf,
    inputs: Fixture,
    size: Size,
}

impl Case {
    fn at(folder: &Path) -> Self {
        let size = Model::open(&folder.join("model"), Extras::default(), 0).unwrap().network.input.size().unwrap();
        Self { folder: folder.into(), inputs: Fixture::at(folder, "inputs"), size }
    }

    fn small() -> Self {
        Self::at(&fixtures().join("vit"))
    }

    fn frames(&self) -> Vec<Vec<u8>> {
        self.inputs.bytes("frames").chunks(3 * self.size.area()).map(Vec::from).collect()
    }

    fn model(&self, extras: Extras) -> Model {
        self.inputs.with_extras(Model::open(&self.folder.join("model"), extras, 0).unwrap())
    }

    fn lockstep(&self, model: impl Into<Factory>, settings: Option<&Settings>) -> Lockstep {
        Lockstep::new(engine(1), model, self.size, settings.cloned(), 0).unwrap()
    }

    fn calibrated(&self, extras: Extras) -> Factory {
        let mut frozen = self.lockstep(self.model(Extras::default()), None);
        let (mut calibrator, mut picker) = (Calibrator::new(frozen.job()).unwrap(), CanaryPicker::new(frozen.job(), 4));
        for frame in self.frames() {
            calibrator.add(&frame).unwrap();
            picker.add_whole(&frame, top(&classify(&mut frozen, &frame), 1)[0]);
        }
        let mut calibration = calibrator.finish();
        calibration.canaries = picker.finish();
        Model { calibration: Some(calibration), ..self.model(extras) }.into()
    }

    fn assert_logits_match(&self) {
        let mut frozen = self.lockstep(self.model(Extras::default()), None);
        let (all, classes) = (self.inputs.floats("logits"), frozen.job().network.config.classes());
        for (frame, expected) in self.frames().iter().zip(all.chunks(classes)) {
            let level = expected.iter().map(|logit| logit.exp()).sum::<f32>().ln();
            let found = classify(&mut frozen, frame);
            let errors = pairs(&found, expected.into()).map(|(found, expected)| (found.ln() + level - expected).abs());
            let worst = errors.max_by(f32::total_cmp).unwrap();
            println!("logits off by at most {worst:e}");
            assert!(worst < 1e-4);
        }
    }

    fn assert_steps_match(&self, settings: &Settings, name: &str) {
        let fixture = Fixture::at(&self.folder, name);
        let mut lockstep = self.lockstep(self.model(settings.extras()), Some(settings));
        let network = lockstep.job().network.clone();
        let hidden: Vec<bool> = self.inputs.bytes("hidden").iter().map(|&byte| byte == 1).collect();
        for (number, frame) in self.frames().iter().enumerate() {
            let (found, classes) = (classify(&mut lockstep, frame), network.config.classes());
            let off = distance(&found, &fixture.floats("served")[number * classes..][..classes]);
            let (learner, lesson) = lockstep.learner().unwrap();
            let patches = hidden.chunks(learner.patch_grid().area()).nth(number).unwrap();
            let (step, loss) = (learner.learn_hiding(lesson, patches).unwrap(), fixture.floats("losses")[number]);
            println!("{name}, frame {number}: probabilities off by {off:e}, the loss by {:e}", step.loss - loss);
            assert!(off < 1e-3 && (step.loss - loss).abs() < 1e-3);
            assert_eq!(u8::from(step.update == Update::Full), fixture.bytes("full")[number]);
            if number > 0 {
                continue;
            }
            let gradient = learner.gradient().download::<f32>().unwrap();
            let errors = network.parameters.iter().map(|parameter| {
                let (found, name) = (parameter.export(&gradient), &parameter.name);
                // The key bias has no true gradient. In the reference it has rounding noise.
                match fixture.get(&format!("gradient/{name}")).filter(|_| !name.ends_with("key.bias")) {
                    Some(expected) => (distance(&found, &expected), name),
                    None => (f64::from(found.iter().any(|&value| value != 0.0)), name),
                }
            });
            let (worst, parameter) = errors.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
            println!("{name}: gradients off by at most {worst:e}, in {parameter}");
            assert!(worst < 1e-3);
        }
    }
}

fn classify(lockstep: &mut Lockstep, frame: &[u8]) -> Vec<f32> {
    serve(lockstep, frame);
    lockstep.probabilities().into()
}

fn quick(method: Method) -> Settings {
    Settings { threshold: 0.25, ..fast(method) }
}

fn foggy(frame: &[u8]) -> Vec<u8> {
    frame.iter().map(|level| level / 4 + 120).collect()
}

/// `ACCLIMATE_TEST_VIT` may name a second folder that the script has filled, for a trained model.
#[test]
fn logits_gradients_and_steps_match() {
    let trained = std::env::var_os("ACCLIMATE_TEST_VIT").map(|folder| Case::at(folder.as_ref()));
    for case in [Case::small()].into_iter().chain(trained) {
        case.assert_logits_match();
        case.assert_steps_match(&quick(Method::Hybrid), "hybrid");
    }
    let small = Case::small();
    small.assert_steps_match(&Settings { labels: Labels::Soft, ..quick(Method::HybridIcat) }, "hybrid-icat");
    small.assert_steps_match(&quick(Method::Tent), "tent");
    small.assert_steps_match(&quick(Method::Cotica), "cotica");
}

#[test]
fn alignment_undoes_fog_and_an_export_keeps_it_with_all_that_was_learnt() {
    let settings = Settings { views: Views::None, align_slack: 0.0, align_rate: 0.0, ..quick(Method::Acclimate) };
    let case = Case::small();
    let (factory, frames) = (case.calibrated(settings.extras()), case.frames());
    let mut learning = case.lockstep(factory.clone(), Some(&Settings { align_rate: 0.3, ..settings.clone() }));
    for frame in frames.iter().cycle().take(18) {
        classify(&mut learning, &foggy(frame));
        learning.learn().unwrap();
    }
    // At a rate of zero the statistics stand still, as an export's do.
    let (state, mut held) = (learning.save().unwrap().unwrap(), case.lockstep(factory.clone(), Some(&settings)));
    held.restore(&state).unwrap();
    let files = factory.export(engine(1), &Payload::open(&state).unwrap()).unwrap().files;
    let exported = || Model::from_files(&files, Extras::default(), 0).unwrap();
    let (mut plain, mut frozen) = (case.lockstep(exported(), None), case.lockstep(case.model(settings.extras()), None));
    let (mut adapted_error, mut frozen_error) = (0.0, 0.0);
    for frame in &frames {
        let logarithms = |lockstep: &mut Lockstep, frame: &[u8]| -> Vec<f32> {
            classify(lockstep, frame).into_iter().map(f32::ln).collect()
        };
        let (clear, adapted) = (logarithms(&mut frozen, frame), logarithms(&mut held, &foggy(frame)));
        assert!(distance(&logarithms(&mut plain, &foggy(frame)), &adapted) < 1e-4);
        adapted_error += distance(&adapted, &clear);
        frozen_error += distance(&logarithms(&mut frozen, &foggy(frame)), &clear);
    }
    assert!(adapted_error < 0.7 * frozen_error, "{adapted_error}, and {frozen_error} when frozen");

    // Opened to adapt again, it has the embedding from before the correction.
    let calibration: Calibration = serde_json::from_slice(&files.last().unwrap().1).unwrap();
    calibration.check(&exported()).unwrap();
    let again = Factory::from(Model { calibration: Some(calibration), ..exported() });
    let embedding = |factory: &Factory| factory.network().parameters.iter().next().unwrap().export(factory.weights());
    assert!(distance(&embedding(&again), &embedding(&factory)) < 1e-6);
    assert!(again.network().parameters.iter().all(|parameter| !parameter.extra && parameter.group != Group::Fixed));
}

#[test]
fn each_check_of_the_guard_passes_gentle_learning_and_fails_wild_learning() {
    let (case, none) = (Case::small(), || Rules { every: 1, ..Rules::default().lenient() });
    let first_fault = |lr: f64, rules: &Rules| {
        let settings = Settings { lr, shift: 0.0, ..quick(Method::Acclimate) };
        let factory = case.calibrated(settings.extras());
        let mut server = Server::new(&Job::new(engine(1), &factory, case.size, Some(settings)).unwrap()).unwrap();
        let mut pupil = Pupil::new(server.job(), &factory, rules, 0, server.lesson()).unwrap();
        pupil.ready().unwrap();
        case.frames().iter().cycle().take(24).find_map(|frame| {
            server.serve(Some(pupil.learner.teacher()), frame, case.size, &mut vec![0; case.size.area()]).unwrap();
            Some(pupil.take(server.lesson()).unwrap().verdict?.fault?.cause)
        })
    };
    for (rules, words) in [
        (Rules { diversity: 0.5, ..none() }, "guard.diversity"),
        (Rules { agreement: 0.5, ..none() }, "guard.agreement"),
        (Rules { canary: 0.7, ..none() }, "guard.canary"),
    ] {
        assert_eq!(first_fault(1e-5, &rules), None, "{words}");
        let fault = first_fault(0.3, &rules);
        assert!(fault.as_ref().is_some_and(|fault| fault.contains(words)), "{words}: {fault:?}");
    }
}

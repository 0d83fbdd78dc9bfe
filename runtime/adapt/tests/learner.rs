//! The learner's promises: each part switches, any size works, and a saved state goes on as if it never stopped.

mod ablations;
mod common;

use acclimate_adapt::{Answer, Error, Gate, Judge, Lockstep, Loss, Method, Settings, Thresholding, Trained, Views};
use acclimate_graph::{Labels, Presence, Size};
use acclimate_models::Model;
use common::{SIZE, drive, engine, fast, fixtures, frames, lockstep, model};
use rand::{Rng, RngCore, SeedableRng};
use safetensors::SafeTensors;

fn state_after(settings: &Settings, seed: u64, frames: &[Vec<u8>]) -> (Vec<Vec<u8>>, Vec<u8>) {
    let mut lockstep = lockstep(settings, seed);
    (drive(&mut lockstep, frames).0, lockstep.save().unwrap().unwrap())
}

#[test]
fn stopping_after_any_frame_changes_nothing() {
    let frames = frames();
    let methods = [Method::Hybrid, Method::Cotica, Method::HybridIcat, Method::Tent, Method::Cotta].map(fast);
    let remembering =
        [(Thresholding::Iast, Answer::Teacher), (Thresholding::Glc, Answer::Labels)].map(|(kind, answer)| Settings {
            thresholding: Some(kind),
            answer,
            gate_window: 3,
            ..fast(Method::HybridIcat)
        });
    for settings in methods.into_iter().chain(remembering) {
        let mut state = None::<Vec<u8>>;
        let mut masks = Vec::new();
        for frame in frames.chunks(1) {
            // The seed of a later run must not matter, and neither must the weights that it starts with.
            let mut lockstep = match &state {
                None => lockstep(&settings, 7),
                Some(state) => {
                    let fresh = Model::open(&fixtures().join("model"), settings.extras(), 99).unwrap();
                    let mut resumed = Lockstep::new(engine(2), fresh, SIZE, Some(settings.clone()), 99).unwrap();
                    resumed.restore(state).unwrap();
                    resumed
                }
            };
            masks.extend(drive(&mut lockstep, frame).0);
            state = lockstep.save().unwrap();
        }
        assert!((masks, state.unwrap()) == state_after(&settings, 7, &frames), "{settings:?}");
    }
}

#[test]
fn the_seed_decides_what_is_learnt() {
    let (settings, frames) = (fast(Method::HybridIcat), frames());
    let runs = [1, 1, 2].map(|seed| state_after(&settings, seed, &frames));
    assert!(runs[0] == runs[1] && runs[0].0 != runs[2].0);
}

#[test]
fn every_setting_switches_something_on_its_own() {
    let (base, frames) = (fast(Method::HybridIcat), frames());
    let changes: [fn(&mut Settings); 39] = [
        |_| (),
        |s| s.lr *= 2.0,
        |s| s.loss = Loss::Entropy,
        |s| s.train = Trained::Inner,
        |s| s.train = Trained::Norms,
        |s| s.pull = 0.1,
        |s| s.restore = 0.1,
        |s| s.align = true,
        |s| s.views = Views::Small,
        |s| s.answer = Answer::Views,
        |s| s.anchor = true,
        |s| s.mask_mean = true,
        |s| s.mean_teacher = false,
        |s| s.ema = 0.5,
        |s| s.views = Views::None,
        |s| s.views = Views::Multiscale,
        |s| s.judge = Judge::Source,
        |s| s.answer = Answer::Labels,
        |s| s.labels = Labels::Soft,
        |s| s.icat = false,
        |s| (s.icat, s.threshold) = (false, 0.4),
        |s| s.tau0 = 0.6,
        |s| (s.beta, s.alpha) = (0.0, 0.9),
        |s| s.thresholding = Some(Thresholding::Iast),
        |s| (s.thresholding, s.beta) = (Some(Thresholding::Glc), 0.0),
        |s| s.thresholding = Some(Thresholding::Cba),
        |s| s.icwl = false,
        |s| s.icwl_views = false,
        |s| s.sigma = 0.0,
        |s| s.power = 1.0,
        |s| s.presence = Presence::Confidence,
        |s| s.mima = false,
        |s| s.mask_ratio = 0.3,
        |s| s.rec_weight = 2.0,
        |s| s.gate_window = 3,
        |s| s.gate_margin = 2.0,
        |s| s.gate = Gate::Full,
        |s| s.gate = Gate::Adapter,
        |s| (s.gate, s.adapters) = (Gate::Full, Some(false)),
    ];
    let outcome = |change: &fn(&mut Settings)| {
        let mut settings = base.clone();
        change(&mut settings);
        drive(&mut lockstep(&settings, 0), &frames).0
    };
    let outcomes: Vec<_> = changes.iter().map(outcome).collect();
    for (index, outcome) in outcomes.iter().enumerate() {
        assert_eq!(
            outcomes.iter().position(|other| other == outcome),
            Some(index),
            "change {index} made no difference"
        );
    }
}

#[test]
fn any_size_and_thread_count_give_the_same_loss() {
    let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(0);
    let odd: Vec<Size> =
        (0..6).map(|_| Size::new(random.random_range(64..200), random.random_range(64..200))).collect();
    for (index, size) in
        odd.into_iter().chain([Size::new(64, 64), Size::new(2048, 65), Size::new(64, 1024)]).enumerate()
    {
        let settings = fast(if index % 2 == 0 { Method::Cotica } else { Method::HybridIcat });
        let mut frame = vec![0; 3 * size.area()];
        random.fill_bytes(&mut frame);
        let losses = [1, 3].map(|threads| {
            let mut lockstep =
                Lockstep::new(engine(threads), model(settings.extras()), size, Some(settings.clone()), 0).unwrap();
            drive(&mut lockstep, &[frame.clone(), frame.clone()]).1[1].loss
        });
        assert!((losses[0] - losses[1]).abs() < 1e-3 * losses[0], "{size}: {losses:?}");
    }
}

#[test]
fn a_loss_that_is_not_finite_changes_no_weight_and_is_never_saved() {
    let settings = fast(Method::HybridIcat);
    let mut model = model(settings.extras());
    let bias = model.network.parameters.iter().find(|parameter| parameter.name == "mima.head.classifier.bias").unwrap();
    bias.import(&[f32::MAX; 48], &mut model.weights);
    let weights = model.weights.clone();
    let mut lockstep = Lockstep::new(engine(1), model, SIZE, Some(settings), 0).unwrap();
    common::serve(&mut lockstep, &frames()[0]);
    assert!(matches!((lockstep.learn(), lockstep.save()), (Err(Error::Diverged), Err(Error::Diverged))));
    assert!(lockstep.learner().unwrap().0.student().download::<f32>().unwrap() == weights);
}

#[test]
fn a_weight_that_is_not_finite_is_never_saved() {
    let settings = fast(Method::Hybrid);
    let mut model = model(settings.extras());
    model.weights[0] = f32::INFINITY;
    assert!(matches!(Lockstep::new(engine(1), model, SIZE, Some(settings), 0).unwrap().save(), Err(Error::Diverged)));
}

#[test]
fn a_damaged_state_is_an_error_and_never_a_panic() {
    let settings = fast(Method::HybridIcat);
    let ((_, state), mut lockstep) = (state_after(&settings, 0, &frames()[..1]), lockstep(&settings, 0));
    let replaced = |old: &str, new: &str| {
        let at = state.windows(old.len()).position(|bytes| bytes == old.as_bytes()).unwrap();
        [&state[..at], new.as_bytes(), &state[at + old.len()..]].concat()
    };
    let counted_to_the_end = {
        let (tensors, (_, outline)) =
            (SafeTensors::deserialize(&state).unwrap(), SafeTensors::read_metadata(&state).unwrap());
        let header =
            outline.metadata().as_ref().unwrap()["learner"].replace("\"draws\":1", &format!("\"draws\":{}", u64::MAX));
        safetensors::serialize(tensors.tensors(), Some([("learner".into(), header)].into())).unwrap()
    };
    for (damaged, words) in [
        (replaced(r#"version\":1"#, r#"version\":3"#), "version 3"),
        (replaced("teacher/mima.token", "teacher/mima.taken"), "teacher/mima.token"),
        (state[..state.len() - 1].to_vec(), "not a learner's state"),
        ([&state[..state.len() - 4], &f32::NAN.to_le_bytes()].concat(), "not finite"),
        (counted_to_the_end, "beyond any run"),
        (Vec::new(), "not a learner's state"),
    ] {
        let error = lockstep.restore(&damaged).unwrap_err().to_string();
        assert!(error.contains(words), "`{words}` expected in: {error}");
    }
}

/// `format-1/` was written by the first release, and must never be written again.
#[test]
fn a_state_of_format_1_opens_whole() {
    let (folder, settings) =
        (std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format-1"), Settings::default());
    let model = Model::open(&folder, settings.extras(), 0).unwrap();
    let mut lockstep = Lockstep::new(engine(1), model, SIZE, Some(settings), 0).unwrap();
    let stored = std::fs::read(folder.join("learner.safetensors")).unwrap();
    lockstep.restore(&stored).unwrap();
    assert!(lockstep.save().unwrap().unwrap() == stored);
}

#[test]
fn a_state_of_format_1_opens_whole_under_the_default_method() {
    let (folder, settings) = (
        std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format-1"),
        Method::default().settings().unwrap(),
    );
    let model = Model::open(&folder, settings.extras(), 0).unwrap();
    let mut lockstep = Lockstep::new(engine(1), model, SIZE, Some(settings), 0).unwrap();
    let stored = std::fs::read(folder.join("learner.safetensors")).unwrap();
    lockstep.restore(&stored).unwrap();
    let saved = lockstep.save().unwrap().unwrap();
    let [stored, saved] = [&stored, &saved].map(|state| safetensors::SafeTensors::deserialize(state).unwrap());
    assert!(stored.iter().all(|(name, tensor)| saved.tensor(name).unwrap() == tensor));
}

#[test]
fn cotta_restores_its_share_of_the_weights_and_others_at_each_step() {
    let settings = Settings { restore: 0.25, ..fast(Method::Cotta) };
    let (source, mut lockstep) = (model(settings.extras()), lockstep(&settings, 0));
    let moved = source.network.parameters.iter().filter(|parameter| parameter.name.ends_with("dense1.weight"));
    let moved: Vec<usize> = moved.flat_map(|parameter| parameter.range()).collect();
    let [first, second] = [0, 1].map(|number| {
        drive(&mut lockstep, &frames()[number..=number]);
        let student = lockstep.learner().unwrap().0.student().download::<f32>().unwrap();
        moved.iter().map(|&at| student[at] == source.weights[at]).collect::<Vec<bool>>()
    });
    let share =
        |chosen: &dyn Fn(usize) -> bool| (0..moved.len()).filter(|&at| chosen(at)).count() as f64 / moved.len() as f64;
    let shares = [share(&|at| first[at]), share(&|at| second[at]), 4.0 * share(&|at| first[at] && second[at])];
    assert!(shares.iter().all(|share| (share - 0.25).abs() < 0.04), "{shares:?}");
}

#[test]
fn adapter_updates_carry_the_blocks_moments_through_a_save() {
    let (full, frames) = (Settings { gate: Gate::Full, ..fast(Method::Hybrid) }, frames());
    let (_, before) = state_after(&full, 0, &frames[..2]);
    let mut light = lockstep(&Settings { gate: Gate::Adapter, ..full }, 0);
    light.restore(&before).unwrap();
    assert!(light.save().unwrap().unwrap() == before);

    drive(&mut light, &frames[2..4]);
    let after = light.save().unwrap().unwrap();
    let [before, after] = [&before, &after].map(|state| safetensors::SafeTensors::deserialize(state).unwrap());
    let kept = |name: &str| before.tensor(name).unwrap().data() == after.tensor(name).unwrap().data();
    for moment in ["adam_mean", "adam_variance"] {
        let block = format!("{moment}/segformer.encoder.block.0.0.mlp.dense1.weight");
        assert!(kept(&block) && after.tensor(&block).unwrap().data().iter().any(|&byte| byte != 0));
        assert!(!kept(&format!("{moment}/decode_head.classifier.weight")));
    }
}

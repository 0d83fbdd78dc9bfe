//! Against PyTorch: logits, gradients, and ten steps of each method.

mod classifier;
mod common;
#[path = "networks/deeplab.rs"]
mod deeplab;

use acclimate_adapt::{Gate, Lockstep, Method, Settings, Step, Update, Views};
use acclimate_graph::{
    Binding::{Read, Write},
    Graph, Labels, Slot, Stage,
};
use acclimate_models::{Extras, Group};
use common::{Fixture, SIZE, calibrated, engine, fast, foggy_frames, frames, lockstep, model, pairs, serve};

#[test]
fn logits_match_with_and_without_adapters() {
    let [frame, weights, output] = ["frame", "weights", "output"].map(Slot::new);
    // Steady weights fold the head further.
    for (name, adapters, weights) in
        [("logits", false, weights), ("logits", false, Slot::steady("weights")), ("adapted_logits", true, weights)]
    {
        let (engine, model, mut g) = (engine(2), model(Extras { adapters, ..Extras::default() }), Graph::default());
        let image = model.network.image(&mut g, frame, SIZE);
        let logits = model.network.logits(&mut g, weights, image).tensor;
        g.store(logits, output.at(0));
        let mut result = engine.buffer(g.shape(logits).byte_size()).unwrap();
        let (rgb, flat) = (engine.upload(&frames()[0]).unwrap(), engine.upload(&model.weights).unwrap());
        let bindings = &mut [Read(frame, &*rgb), Read(weights, &*flat), Write(output, &mut *result)];
        engine.compile(&g.plan()).unwrap().run(Stage::TRUNK, bindings).unwrap();

        let (found, expected) = (result.download::<f32>().unwrap(), Fixture::open("inputs").floats(name));
        let errors = pairs(&found, expected).map(|(found, expected)| (found - expected).abs());
        let worst = errors.max_by(f32::total_cmp).unwrap();
        println!("{name}: off by at most {worst:e}");
        assert!(worst < 1e-4);
    }
}

/// Serves the fixture's frame of that number, and learns from it with the reference's patches hidden.
fn step(lockstep: &mut Lockstep, number: usize) -> (Vec<u8>, Step) {
    let mask = serve(lockstep, &frames()[number]);
    let (learner, lesson) = lockstep.learner().unwrap();
    let hidden: Vec<bool> = Fixture::open("inputs").bytes("hidden").iter().map(|&byte| byte == 1).collect();
    let patches = hidden.chunks(learner.patch_grid().area()).nth(number).unwrap();
    (mask, learner.learn_hiding(lesson, patches).unwrap())
}

fn soft() -> Settings {
    Settings { labels: Labels::Soft, ..fast(Method::HybridIcat) }
}

#[test]
fn every_gradient_matches() {
    let adapter_only = Settings { gate: Gate::Adapter, ..fast(Method::Hybrid) };
    for (case, settings) in [
        ("hybrid", fast(Method::Hybrid)),
        ("hybrid", adapter_only),
        ("cotica", fast(Method::Cotica)),
        ("hybrid-icat", fast(Method::HybridIcat)),
        ("hybrid-icat-soft", soft()),
        ("tent", fast(Method::Tent)),
        ("cotta", fast(Method::Cotta)),
    ] {
        let (mut lockstep, fixture) = (lockstep(&settings, 0), Fixture::open(case));
        step(&mut lockstep, 0);
        let gradient = lockstep.learner().unwrap().0.gradient().download::<f32>().unwrap();
        for parameter in lockstep.job().network.parameters.iter().filter(|parameter| parameter.group != Group::Fixed) {
            let name = &parameter.name;
            if settings.gate == Gate::Adapter && parameter.group == Group::Heavy {
                assert!(parameter.range().start >= gradient.len(), "adapter updates keep a gradient of {name}");
                continue;
            }
            for (found, expected) in pairs(&parameter.export(&gradient), fixture.floats(&format!("gradient/{name}"))) {
                assert!(
                    (found - expected).abs() <= 1e-3 * expected.abs() + 1e-5,
                    "{case}, {name}: {found}, not {expected}"
                );
            }
        }
    }
}

fn assert_ten_steps_match(case: &str, settings: &Settings) {
    let (mut lockstep, fixture) = (lockstep(settings, 0), Fixture::open(case));
    let (masks, steps): (Vec<_>, Vec<_>) = (0..10).map(|number| step(&mut lockstep, number)).unzip();

    let full: Vec<u8> = steps.iter().map(|step| u8::from(step.update == Update::Full)).collect();
    assert_eq!(full, fixture.bytes("full"));
    assert_eq!(full.contains(&0), settings.gate == Gate::Ddsd, "both gates must fire");
    let errors = steps.iter().zip(fixture.floats("losses")).map(|(step, expected)| (step.loss - expected).abs());
    let loss_error = errors.max_by(f32::total_cmp).unwrap();
    assert!(loss_error < 1e-3, "a loss is off by {loss_error}");
    let differing = pairs(&masks[9], fixture.bytes("last_mask")).filter(|(found, expected)| found != expected).count();
    assert!(differing <= 2, "{differing} pixels of the last mask differ");

    let (start, (learner, _)) = (model(settings.extras()), lockstep.learner().unwrap());
    let mut worst = 0f32;
    for (copy, weights) in [("student", learner.student()), ("teacher", learner.teacher())] {
        let weights = weights.download::<f32>().unwrap();
        let change: Vec<f32> =
            weights.iter().zip(&start.weights).map(|(now, then)| (now - then) / settings.lr as f32).collect();
        for parameter in start.network.parameters.iter() {
            let (name, found) = (&parameter.name, parameter.export(&change));
            // The key bias has no true gradient. In the reference it wanders on rounding noise.
            if parameter.group == Group::Fixed || name.ends_with("key.bias") {
                assert!(found.iter().all(|&change| change == 0.0), "{copy}'s {name} moved");
                continue;
            }
            let expected = fixture.floats(&format!("{copy}/{name}"));
            if expected.iter().all(|&change| change == 0.0) {
                assert!(found.iter().all(|&change| change == 0.0), "{copy}'s {name} moved");
                continue;
            }
            let error: f32 = pairs(&found, expected.clone()).map(|(found, expected)| (found - expected).powi(2)).sum();
            let share = (error / expected.iter().map(|change| change * change).sum::<f32>()).sqrt();
            assert!(share < 0.02, "the change in the {copy}'s {name} is off by {:.1}%", 100.0 * share);
            worst = worst.max(share);
        }
    }
    println!("{case}: losses off by at most {loss_error:e}, changes by at most {:.2}%", 100.0 * worst);
}

#[test]
fn ten_steps_of_hybrid_match() {
    assert_ten_steps_match("hybrid", &fast(Method::Hybrid));
}

#[test]
fn ten_steps_of_cotica_match() {
    assert_ten_steps_match("cotica", &fast(Method::Cotica));
}

#[test]
fn ten_steps_of_hybrid_icat_match() {
    assert_ten_steps_match("hybrid-icat", &fast(Method::HybridIcat));
    assert_ten_steps_match("hybrid-icat-soft", &soft());
}

#[test]
fn ten_steps_of_tent_match() {
    assert_ten_steps_match("tent", &fast(Method::Tent));
}

#[test]
fn ten_steps_of_cotta_match() {
    assert_ten_steps_match("cotta", &Settings { restore: 0.0, ..fast(Method::Cotta) });
    assert_ten_steps_match("cotta-restored", &Settings { restore: 1.0, ..fast(Method::Cotta) });
}

#[test]
fn bn_and_alignment_give_the_same_masks() {
    let bn = Lockstep::new(engine(2), model(Method::Bn.extras(None)), SIZE, None, 0).unwrap();
    let alone = Settings { views: Views::None, shift: 1e6, ..Method::Acclimate.settings().unwrap() };
    let aligned = Lockstep::new(engine(2), calibrated(Extras::default()), SIZE, Some(alone), 0).unwrap();
    let mut frozen = Lockstep::new(engine(2), model(Extras::default()), SIZE, None, 0).unwrap();
    for (case, mut lockstep, frames) in [("bn", bn, frames()), ("aligned", aligned, foggy_frames())] {
        let differing = |lockstep: &mut Lockstep| {
            let masks: Vec<u8> = frames[..3].iter().flat_map(|frame| serve(lockstep, frame)).collect();
            pairs(&masks, Fixture::open("unlearnt").bytes(case)).filter(|(found, expected)| found != expected).count()
        };
        let (ours, unadapted) = (differing(&mut lockstep), differing(&mut frozen));
        assert!(ours <= 2 && unadapted > 1000, "{case}: {ours} pixels differ, and {unadapted} when frozen");
    }
}

//! DeepLabV3 against torchvision's and mmsegmentation's own. `tests/reference/make_deeplab.py` writes the cases.

use std::path::PathBuf;

use acclimate_adapt::{Gate, Lockstep, Method, Payload, Settings, distance};
use acclimate_graph::{
    Binding::{Read, Write},
    Graph, Size, Slot, Stage,
};
use acclimate_models::{Extras, Group, Model};

use crate::common::{self, Fixture, calibrate, engine, fast, fixtures, foggy_frames, frames, pairs, serve};

const SIZE: Size = Size::new(309, 107);
const CASES: [&str; 2] = ["torchvision", "mmsegmentation"];

fn folder() -> PathBuf {
    std::env::var_os("ACCLIMATE_DEEPLAB_CASES").map_or(fixtures().join("deeplab"), Into::into)
}

fn expected(case: &str) -> Fixture {
    Fixture::at(&folder(), case)
}

fn model(case: &str, extras: Extras) -> Model {
    expected(case).with_extras(Model::open(&folder().join(case), extras, 0).unwrap())
}

fn frame() -> Vec<u8> {
    frames().concat()[..3 * SIZE.area()].into()
}

fn logits(model: &Model) -> Vec<f32> {
    let ([input, weights, output], mut g) = (["frame", "weights", "output"].map(Slot::new), Graph::default());
    let (engine, image) = (engine(2), model.network.image(&mut g, input, SIZE));
    let logits = model.network.logits(&mut g, weights, image);
    assert_eq!(logits.size, model.network.grid(SIZE));
    g.store(logits.tensor, output.at(0));
    let mut result = engine.buffer(g.shape(logits.tensor).byte_size()).unwrap();
    let (rgb, flat) = (engine.upload(&frame()).unwrap(), engine.upload(&model.weights).unwrap());
    let bindings = &mut [Read(input, &*rgb), Read(weights, &*flat), Write(output, &mut *result)];
    engine.compile(&g.plan()).unwrap().run(Stage::TRUNK, bindings).unwrap();
    result.download().unwrap()
}

#[test]
fn logits_match_plain_with_frame_statistics_and_with_adapters_folded_or_not() {
    for case in CASES {
        let adapted = model(case, Extras { adapters: true, ..Extras::default() });
        let folded =
            Model::from_files(&Model::to_files(&adapted.network, &adapted.weights), Extras::default(), 0).unwrap();
        assert!(folded.network.parameters.iter().all(|parameter| !parameter.extra));
        assert!(distance(&expected(case).floats("adapted"), &expected(case).floats("frozen")) > 1e-2);
        let [frozen, bn] = [Method::Frozen, Method::Bn].map(|method| model(case, method.extras(None)));
        for (name, model) in [("frozen", frozen), ("bn", bn), ("adapted", adapted), ("adapted", folded)] {
            let found = logits(&model);
            let errors = pairs(&found, expected(case).floats(name)).map(|(found, expected)| (found - expected).abs());
            let worst = errors.max_by(f32::total_cmp).unwrap();
            println!("{case}, {name}: off by at most {worst:e}");
            assert!(worst < 1e-4, "{case}, {name}");
        }
    }
}

#[test]
fn every_gradient_of_both_updates_matches() {
    for (case, gate) in CASES.into_iter().flat_map(|case| [(case, Gate::Full), (case, Gate::Adapter)]) {
        let (settings, fixture) = (Settings { gate, ..Method::Hybrid.settings().unwrap() }, expected(case));
        let mut lockstep = Lockstep::new(engine(2), model(case, settings.extras()), SIZE, Some(settings), 0).unwrap();
        serve(&mut lockstep, &frame());
        let hidden: Vec<bool> = fixture.floats("hidden").iter().map(|&value| value == 1.0).collect();
        let (learner, lesson) = lockstep.learner().unwrap();
        learner.learn_hiding(lesson, &hidden).unwrap();
        let (gradient, mut worst) = (learner.gradient().download::<f32>().unwrap(), (0.0, ""));
        let groups = if gate == Gate::Full { &[Group::Light, Group::Heavy][..] } else { &[Group::Light] };
        for parameter in lockstep.job().network.parameters.iter().filter(|found| groups.contains(&found.group)) {
            let off = distance(&parameter.export(&gradient), &fixture.floats(&format!("gradient/{}", parameter.name)));
            worst = if off <= worst.0 { worst } else { (off, &parameter.name) };
            assert!(off.is_finite());
        }
        println!("{case}, {gate:?}: the worst tensor is off by {worst:?} of its length");
        assert!(worst.0 < 1e-3, "{case}");
    }
}

#[test]
fn every_method_learns_and_goes_on_from_its_state() {
    for method in Method::ALL.into_iter().filter(|method| method.settings().is_some()) {
        let settings = Settings { shift: 0.0, ..fast(method) };
        let model = || Model::open(&fixtures().join("deeplab/torchvision"), settings.extras(), 0).unwrap();
        let start = || Lockstep::new(engine(2), calibrate(model), common::SIZE, Some(settings.clone()), 0).unwrap();
        let (mut unbroken, mut resumed, frames) = (start(), start(), foggy_frames());
        common::drive(&mut unbroken, &frames[..2]);
        resumed.restore(&unbroken.save().unwrap().unwrap()).unwrap();
        let [one, other] = [unbroken, resumed].map(|mut lockstep| {
            let (masks, _) = common::drive(&mut lockstep, &frames[2..3]);
            (masks, lockstep.learner().unwrap().0.teacher().download::<f32>().unwrap())
        });
        assert!(one == other && one.1 != model().weights, "{method}");
    }
}

#[test]
fn an_export_gives_the_masks_of_the_adapted_and_aligned_model() {
    // Statistics that take each frame's own stand still when it is shown again.
    let settings =
        Settings { shift: 0.0, align_rate: 1.0, views: acclimate_adapt::Views::None, ..fast(Method::Acclimate) };
    let model = || Model::open(&fixtures().join("deeplab/mmsegmentation"), settings.extras(), 0).unwrap();
    let mut lockstep = Lockstep::new(engine(2), calibrate(model), common::SIZE, Some(settings.clone()), 0).unwrap();
    let frame = &foggy_frames()[0];
    common::drive(&mut lockstep, &foggy_frames()[..4]);
    let adapted = serve(&mut lockstep, frame);
    let (learner, lesson) = lockstep.learner().unwrap();
    learner.follow(lesson).unwrap();
    let state = lockstep.save().unwrap().unwrap();
    let exported =
        acclimate_adapt::Factory::from(calibrate(model)).export(engine(2), &Payload::open(&state).unwrap()).unwrap();
    let [folded, factory] = [Model::from_files(&exported.files, Extras::default(), 0).unwrap(), model()].map(|model| {
        let mask = serve(&mut Lockstep::new(engine(2), model, common::SIZE, None, 0).unwrap(), frame);
        pairs(&mask, adapted.clone()).filter(|(found, expected)| found != expected).count()
    });
    assert!(folded <= 2 && factory > 50, "{folded} pixels differ, and {factory} of the factory model's");
}

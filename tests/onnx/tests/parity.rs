//! Exported graphs on ONNX Runtime, against the plain interpreter and against the CPU engine.

use std::{num::NonZeroUsize, path::Path, sync::Arc};

use acclimate_adapt::{Calibrator, Factory, Job, Learner, Method, Server, Settings, Trial, WEIGHTS};
use acclimate_conformance::{F32_TOLERANCE, HALF_TOLERANCE, Shapes, failures};
use acclimate_cpu::Cpu;
use acclimate_graph::{Binding, Buffer, Engine, EngineError, HANDOVER, Pacer, Plan, Program, Size, Stage};
use acclimate_models::Model;
use acclimate_onnx::{Export, Onnx, Weights, export};
use acclimate_onnx_test::Runtime;

const SIZE: Size = Size::new(83, 67);

fn cpu() -> Arc<dyn Engine> {
    Arc::new(Cpu::new(NonZeroUsize::MIN).unwrap())
}

/// A front on ONNX Runtime, over the CPU engine's buffers.
struct Front(Runtime, Onnx);

impl Front {
    fn new(plan: &Plan, options: &Export<'_>) -> Self {
        let onnx = export(plan, options).unwrap();
        Self(Runtime::load(&onnx.bytes).unwrap(), onnx)
    }
}

impl Program for Front {
    fn run(&mut self, _: Stage, bindings: &mut [Binding<'_>]) -> Result<(), EngineError> {
        let inputs = self.0.inputs.iter().map(|port| {
            let mut bytes = vec![0; port.bytes()];
            match bindings.iter().find(|binding| binding.slot().name == port.name).unwrap() {
                Binding::Read(_, buffer) => buffer.read_bytes(0, &mut bytes).unwrap(),
                Binding::Write(_, buffer) => buffer.read_bytes(0, &mut bytes).unwrap(),
            }
            bytes
        });
        for (values, port) in self.0.run(inputs.collect()).unwrap().iter().zip(&self.1.outputs) {
            let binding = bindings.iter_mut().find(|binding| binding.slot() == port.place.slot);
            let Some(Binding::Write(_, buffer)) = binding else { panic!("{port:?} is not bound for writing") };
            buffer.write_bytes(4 * port.place.offset, bytemuck::cast_slice(values))?;
        }
        Ok(())
    }
}

/// Runs whatever can be exported on ONNX Runtime, and the rest on the CPU engine.
struct Divided {
    half: bool,
}

struct Halves(Option<Front>, Box<dyn Buffer>, Box<dyn Program>);

impl Engine for Divided {
    fn describe(&self) -> String {
        "ONNX Runtime".into()
    }

    fn buffer(&self, bytes: usize) -> Result<Box<dyn Buffer>, EngineError> {
        cpu().buffer(bytes)
    }

    fn compile(&self, plan: &Plan) -> Result<Box<dyn Program>, EngineError> {
        let (cut, options) = (plan.cut(), Export { half: self.half, spells_norms: self.half, ..Export::default() });
        let front = (cut.handover_bytes > 0).then(|| Front::new(&cut.front, &options));
        Ok(Box::new(Halves(front, self.buffer(cut.handover_bytes)?, cpu().compile(&cut.back)?)))
    }

    fn needs(&self, _: &Plan) -> Result<usize, EngineError> {
        unreachable!()
    }

    fn background(&self, _: Arc<dyn Pacer>) -> Result<Arc<dyn Engine>, EngineError> {
        unreachable!()
    }
}

impl Program for Halves {
    fn run(&mut self, stage: Stage, bindings: &mut [Binding<'_>]) -> Result<(), EngineError> {
        let again = bindings.iter_mut().map(|binding| match binding {
            Binding::Read(slot, buffer) => Binding::Read(*slot, *buffer),
            Binding::Write(slot, buffer) => Binding::Write(*slot, &mut **buffer),
        });
        let mut all: Vec<_> = again.chain([Binding::Write(HANDOVER, &mut *self.1)]).collect();
        self.0.iter_mut().filter(|_| stage == Stage::TRUNK).try_for_each(|front| front.run(stage, &mut all))?;
        self.2.run(stage, &mut all)
    }
}

#[test]
#[ignore = "needs ONNX Runtime"]
fn every_layer_conforms_on_random_shapes() {
    for (half, seeds, tolerance) in [(false, 0..2, F32_TOLERANCE), (true, 2..3, HALF_TOLERANCE)] {
        let found: Vec<_> =
            seeds.flat_map(|seed| failures(&Divided { half }, seed, Shapes::Ragged, tolerance)).collect();
        assert!(found.is_empty(), "{}", found.join("\n"));
    }
}

fn frame(number: usize, fog: f32) -> Vec<u8> {
    let level = |at: usize| (at as f32 / 47.0 + number as f32).sin() * (at as f32 / 1900.0).cos();
    (0..3 * SIZE.area()).map(|at| (128.0 + 60.0 * fog + 120.0 * (1.0 - fog) * level(at)) as u8).collect()
}

/// The small seeded SegFormer, calibrated.
fn job(method: Method) -> (Job, Factory) {
    job_of("model", method)
}

fn job_of(fixture: &str, method: Method) -> (Job, Factory) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../reference/fixtures").join(fixture);
    let settings = method.settings().map(|settings| Settings { lr: 1e-3, ema: 0.5, mask_patch: 16, ..settings });
    let model = || Model::open(&folder, method.extras(settings.as_ref()), 0).unwrap();
    let mut calibrator = Calibrator::new(&Job::new(cpu(), &model().into(), SIZE, None).unwrap()).unwrap();
    (0..4).for_each(|number| calibrator.add(&frame(number, 0.0)).unwrap());
    let factory = Factory::from(Model { calibration: Some(calibrator.finish()), ..model() });
    (Job::new(cpu(), &factory, SIZE, settings).unwrap(), factory)
}

fn front(job: &Job, factory: &Factory, changing: &[std::ops::Range<usize>], half: bool) -> Front {
    let weights = Weights { slots: WEIGHTS, values: factory.weights(), changing };
    Front::new(&job.served_pass(SIZE).front, &Export { weights, half, ..Export::default() })
}

#[test]
#[ignore = "needs ONNX Runtime"]
fn each_methods_served_pass_matches_the_cpu_engine_before_and_after_weights_change() {
    for method in Method::ALL {
        let (job, factory) = job(method);
        let changing = job.changing(|_| false);
        let mut trial = Trial::new(&job, &factory, &changing).unwrap();
        for (half, limit) in [(false, 1e-5), (true, 1e-2)] {
            let parity = trial.check(&mut front(&job, &factory, &changing, half), &frame(9, 0.5)).unwrap();
            assert!(parity.error < limit && (!half || parity.error > 1e-5), "{method}, half {half}: {parity:?}");
        }
        if job.settings.is_some() {
            let baked = trial.check(&mut front(&job, &factory, &[], false), &frame(9, 0.5)).unwrap();
            assert!(baked.error > 0.2, "{method} passes with its weights as constants: {baked:?}");
        }
    }
}

#[test]
#[ignore = "needs ONNX Runtime"]
fn so_does_deeplabv3s() {
    for (fixture, method) in [("deeplab/mmsegmentation", Method::Acclimate), ("deeplab/torchvision", Method::Bn)] {
        let (job, factory) = job_of(fixture, method);
        let changing = job.changing(|_| false);
        let mut trial = Trial::new(&job, &factory, &changing).unwrap();
        // Under `bn`, each of its norms takes statistics from as few as 30 pixels, which magnifies rounding.
        for (half, limit) in [(false, 1e-4), (true, 3e-2)] {
            let parity = trial.check(&mut front(&job, &factory, &changing, half), &frame(9, 0.5)).unwrap();
            assert!(parity.error < limit, "{method}, half {half}: {parity:?}");
        }
    }
}

/// What the served pass leaves for the learner, and the mask.
fn serve(server: &mut Server, teacher: &dyn Buffer, rgb: &[u8], size: Size) -> (Vec<f32>, Vec<u8>) {
    let (mut mask, mut lesson) = (vec![0; size.area()], Vec::new());
    server.serve(Some(teacher), rgb, size, &mut mask).unwrap();
    server.lesson().pack(&mut lesson).unwrap();
    (bytemuck::pod_collect_to_vec(&lesson[rgb.len()..]), mask)
}

#[test]
#[ignore = "needs ONNX Runtime"]
fn one_export_follows_a_learner_within_1e_4_in_every_logit_and_statistic() {
    for method in [Method::Acclimate, Method::Tent, Method::HybridIcat] {
        let (job, factory) = job(method);
        let [mut own, mut guest] = [(); 2].map(|()| Server::new(&job).unwrap());
        let mut learner =
            Learner::new(&job, job.settings.as_ref().unwrap(), factory.weights(), 0, own.lesson()).unwrap();
        let program = Box::new(front(&job, &factory, &job.changing(|_| false), false));
        guest.hand_over(program, SIZE, [Some(learner.teacher())]).unwrap();
        for number in 0..8 {
            let (rgb, size) = (frame(number, 0.8), if number < 5 { SIZE } else { Size::new(120, 91) });
            let [found, expected] = [&mut guest, &mut own].map(|server| serve(server, learner.teacher(), &rgb, size));
            let mut apart = found.0.iter().zip(&expected.0).map(|(a, b)| (a - b).abs() / b.abs().max(1.0));
            assert_eq!(apart.find(|apart| apart.is_nan() || *apart > 1e-4), None, "{method}, frame {number}");
            assert!(found.1.iter().zip(&expected.1).filter(|(a, b)| a != b).count() < 4);
            learner.learn(own.lesson()).unwrap();
        }
        assert!(learner.teacher().download::<f32>().unwrap() != factory.weights(), "{method} learnt nothing");
    }
}

#[test]
fn the_same_job_gives_the_same_bytes_for_any_mask_and_only_what_adapts_is_left_out() {
    let bytes = |method, mask| {
        let (job, factory) = job(method);
        let weights = Weights { slots: WEIGHTS, values: factory.weights(), changing: &job.changing(|_| false) };
        export(&job.served_pass(mask).front, &Export { weights, ..Export::default() }).unwrap()
    };
    for method in Method::ALL {
        assert!(bytes(method, SIZE).bytes == bytes(method, Size::new(640, 480)).bytes, "{method}");
    }
    let inputs = |method| bytes(method, SIZE).inputs.into_iter().map(|port| port.name).collect::<Vec<_>>();
    assert_eq!([inputs(Method::Frozen), inputs(Method::Tent)], [&["frame"][..], &["frame", "teacher"]]);
}

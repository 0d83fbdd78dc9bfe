//! Whole adaptation steps: serving, labels, loss, gate, either backward pass, Adam and the average.

use std::{error::Error, fs, num::NonZeroU8, sync::Arc};

use acclimate_adapt::{Answer, Gate, Learner, Lockstep, Method, Settings, Step, Thresholding, Update, Views, distance};
use acclimate_conformance::HALF_TOLERANCE;
use acclimate_cuda::Precision;
use acclimate_graph::{Buffer, Engine, Labels, Size};
use acclimate_models::{Extras, Model, Variant};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::Findings;

const SIZE: Size = Size::new(83, 67);
const MASK_SIZE: Size = Size::new(101, 75);
/// Seeds of frames whose losses lie far apart, so that rounding cannot sway the gate.
const FRAMES: [u64; 3] = [0, 1, 3];

/// The small ones have weights that are large enough for every layer to matter.
#[derive(Clone, Copy, PartialEq)]
enum Network {
    Small,
    SmallDeepLab,
    Random(Variant),
}

struct Trial {
    name: &'static str,
    network: Network,
    settings: Option<Settings>,
    frames: usize,
}

fn trials() -> [Trial; 13] {
    let fast = |method: Method| Settings {
        lr: 3e-4,
        ema: 0.8,
        gate_ema: 0.0,
        sigma: 0.9,
        mask_patch: 16,
        ..method.settings().expect("the method learns")
    };
    let small = |name, settings, frames| Trial { name, network: Network::Small, settings, frames };
    let soft = Settings { labels: Labels::Soft, gate: Gate::Adapter, views: Views::Mirror, ..fast(Method::Hybrid) };
    // They show in the mask, and no gradient of a block is needed to see that.
    let choosing = |kind| Settings {
        thresholding: Some(kind),
        answer: Answer::Labels,
        beta: 0.0,
        mima: false,
        gate: Gate::Adapter,
        icwl_views: false,
        ..fast(Method::HybridIcat)
    };
    [
        small("frozen", None, 2),
        small("hybrid-icat", Some(fast(Method::HybridIcat)), 3),
        small("soft labels", Some(soft), 1),
        small("tent", Some(fast(Method::Tent)), 1),
        small("restore", Some(Settings { views: Views::None, ..fast(Method::Cotta) }), 2),
        small("acclimate", Some(Settings { shift: 0.0, gate: Gate::Full, ..fast(Method::Acclimate) }), 2),
        small("cotica", Some(fast(Method::Cotica)), 2),
        small("iast", Some(choosing(Thresholding::Iast)), 1),
        small("glc", Some(choosing(Thresholding::Glc)), 1),
        small("cba", Some(choosing(Thresholding::Cba)), 1),
        Trial { name: "B0 frozen", network: Network::Random(Variant::B0), settings: None, frames: 1 },
        Trial {
            name: "B0 hybrid",
            network: Network::Random(Variant::B0),
            settings: Some(fast(Method::Hybrid)),
            frames: 1,
        },
        Trial {
            name: "DeepLabV3 hybrid",
            network: Network::SmallDeepLab,
            settings: Some(Settings { gate: Gate::Full, ..fast(Method::Hybrid) }),
            frames: 1,
        },
    ]
}

macro_rules! fixtures {
    ($folder:literal: $($name:literal),*) => { &[$(($name, include_bytes!(concat!("../../reference/fixtures/", $folder, $name)))),*] };
}

impl Network {
    fn model(self, extras: Extras) -> Result<Model, Box<dyn Error>> {
        let files: &[(&str, &[u8])] = match self {
            Self::Small => fixtures!("model/": "model.safetensors", "config.json"),
            Self::SmallDeepLab => fixtures!("deeplab/torchvision/": "weights.pth", "config.json"),
            Self::Random(variant) => return Ok(Model::random(variant, extras, 0)),
        };
        let folder = tempfile::tempdir()?;
        files.iter().try_for_each(|(name, bytes)| fs::write(folder.path().join(name), bytes))?;
        Ok(Model::open(folder.path(), extras, 0)?)
    }
}

/// Bands of colour with some noise.
fn frame(index: u64) -> Vec<u8> {
    let mut random = ChaCha8Rng::seed_from_u64(index);
    let waves: [[f32; 3]; 3] = random.random();
    let shade = |at: usize| {
        let ([across, down, phase], pixel) = (waves[at % 3], at / 3);
        let angle = 0.2 * (across * (pixel % SIZE.width) as f32 + down * (pixel / SIZE.width) as f32) + 6.0 * phase;
        (128.0 + 100.0 * angle.sin() + random.random_range(-20.0..20.0)) as u8
    };
    (0..3 * SIZE.area()).map(shade).collect()
}

/// What came of one frame.
struct Outcome {
    mask: Vec<u8>,
    step: Option<Step>,
    gradient: Vec<f32>,
    teacher_change: Vec<f32>,
    /// The learner afterward.
    state: Option<Vec<u8>>,
}

impl Trial {
    /// With a `guide`, each frame starts from where the guide's did, so that errors do not pile up.
    fn run(&self, engine: &Arc<dyn Engine>, guide: &[Outcome]) -> Result<Vec<Outcome>, Box<dyn Error>> {
        let extras = self.settings.as_ref().map(Settings::extras).unwrap_or_default();
        let model = self.network.model(extras)?;
        let mut lockstep = Lockstep::new(engine.clone(), model, SIZE, self.settings.clone(), 0)?;
        let read = |lockstep: &mut Lockstep, part: fn(&Learner) -> &dyn Buffer| {
            lockstep.learner().map_or(Ok(Vec::new()), |(learner, _)| part(learner).download::<f32>())
        };
        let outcome = |index: usize| {
            let earlier = index.checked_sub(1).and_then(|earlier| guide.get(earlier)?.state.as_ref());
            earlier.map(|state| lockstep.restore(state)).transpose()?;
            let (before, mut mask) = (read(&mut lockstep, Learner::teacher)?, vec![0; MASK_SIZE.area()]);
            lockstep.serve(&frame(FRAMES[index]), MASK_SIZE, &mut mask)?;
            let step = lockstep.learn()?;
            let (gradient, after) = (read(&mut lockstep, Learner::gradient)?, read(&mut lockstep, Learner::teacher)?);
            let teacher_change = after.iter().zip(before).map(|(after, before)| after - before).collect();
            let state = if index + 1 < self.frames { lockstep.save()? } else { None };
            Ok(Outcome { mask, step, gradient, teacher_change, state })
        };
        (0..self.frames).map(outcome).collect()
    }
}

pub fn against_cpu(settings: &acclimate_cuda::Settings) -> Findings {
    // In bf16 about one pixel in a hundred changes its class, and so its label. Adam's first steps follow the
    // gradient's sign alone, so the weights differ by more than the gradient does. Unrelated results are off by over 1.
    let limits = match settings.precision {
        Precision::F32 => [1e-3, 1e-4, 2e-3, 2e-2],
        Precision::Half => [HALF_TOLERANCE, HALF_TOLERANCE, 0.15, 0.5],
    };
    let (cpu, cuda, mut findings, mut updates) = (crate::cpu()?, crate::cuda(settings)?, Vec::new(), Vec::new());
    // In bf16, the ReLUs of so narrow a ResNet put the gradient off by half its length, in PyTorch as here.
    // CBA goes by the difference of two passes, which on a first frame is all rounding.
    let is_telling = |trial: &Trial| {
        (trial.network != Network::SmallDeepLab && trial.name != "cba") || settings.precision == Precision::F32
    };
    for trial in trials().into_iter().filter(is_telling) {
        let expected = trial.run(&cpu, &[])?;
        let guide = if settings.precision == Precision::Half { &expected[..] } else { &[] };
        for (index, (found, expected)) in trial.run(&cuda, guide)?.iter().zip(&expected).enumerate() {
            let losses = |step: Option<Step>| step.map_or(vec![], |step| vec![step.segmentation_loss, step.loss]);
            let differing = found.mask.iter().zip(&expected.mask).filter(|(found, expected)| found != expected);
            let errors = [
                ("mask", differing.count() as f64 / MASK_SIZE.area() as f64),
                ("losses", distance(&losses(found.step), &losses(expected.step))),
                ("gradient", distance(&found.gradient, &expected.gradient)),
                ("teacher's change", distance(&found.teacher_change, &expected.teacher_change)),
            ];
            let (name, [update, expected]) =
                (trial.name, [found, expected].map(|outcome| outcome.step.map(|step| step.update)));
            println!("{name}, frame {index}, {:?}: off by {errors:.5?}", found.step);
            let faults = errors.into_iter().zip(limits).filter(|((_, error), limit)| error.is_nan() || error > limit);
            findings.extend(
                faults.map(|((what, error), limit)| {
                    format!("{name}, frame {index}: {what} off by {error}, over {limit}")
                }),
            );
            findings
                .extend((update != expected).then(|| format!("{name}, frame {index}: {update:?}, not {expected:?}")));
            updates.extend(update.filter(|_| name == "hybrid-icat"));
        }
    }
    findings.extend((!updates.contains(&Update::Adapter)).then(|| "DDSD never chose an adapter update".into()));
    Ok(findings)
}

pub fn repeat(settings: &acclimate_cuda::Settings) -> Findings {
    let engines =
        [crate::cuda(settings)?, crate::cuda(&acclimate_cuda::Settings { lanes: NonZeroU8::MIN, ..*settings })?];
    let mut findings = Vec::new();
    for trial in trials().iter().filter(|trial| trial.network == Network::Small) {
        let same = |(a, b): (&Outcome, &Outcome)| {
            (&a.mask, &a.gradient, &a.teacher_change) == (&b.mask, &b.gradient, &b.teacher_change)
        };
        let (first, second) = (trial.run(&engines[0], &[])?, trial.run(&engines[1], &[])?);
        findings.extend((!first.iter().zip(&second).all(same)).then(|| format!("{} gave other bits", trial.name)));
    }
    Ok(findings)
}

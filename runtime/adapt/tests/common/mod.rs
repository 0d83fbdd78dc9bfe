//! The small seeded model, and what the PyTorch reference made of it. `tests/reference/make_fixtures.py` writes both.
#![allow(dead_code, reason = "each suite uses a part")]

use std::{
    num::NonZeroUsize,
    path::{Path, PathBuf},
    sync::Arc,
};

use acclimate_adapt::{Calibrator, Job, Lockstep, Method, Settings, Step};
use acclimate_cpu::Cpu;
use acclimate_graph::{Engine, Size};
use acclimate_models::{Extras, Model, floats};
use safetensors::SafeTensors;

pub const SIZE: Size = Size::new(83, 67);

pub fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/reference/fixtures")
}

pub struct Fixture(Vec<u8>);

impl Fixture {
    pub fn open(name: &str) -> Self {
        Self::at(&fixtures(), name)
    }

    pub fn at(folder: &Path, name: &str) -> Self {
        Self(std::fs::read(folder.join(format!("{name}.safetensors"))).unwrap())
    }

    pub fn with_extras(&self, mut model: Model) -> Model {
        for parameter in model.network.parameters.iter() {
            if let Some(values) = self.get(&format!("extras/{}", parameter.name)) {
                parameter.import(&values, &mut model.weights);
            }
        }
        model
    }

    pub fn get(&self, name: &str) -> Option<Vec<f32>> {
        Some(floats(name, &SafeTensors::deserialize(&self.0).unwrap().tensor(name).ok()?).unwrap())
    }

    pub fn floats(&self, name: &str) -> Vec<f32> {
        self.get(name).unwrap_or_else(|| panic!("the fixture has no {name}"))
    }

    pub fn bytes(&self, name: &str) -> Vec<u8> {
        SafeTensors::deserialize(&self.0).unwrap().tensor(name).unwrap().data().to_vec()
    }
}

pub fn engine(threads: usize) -> Arc<dyn Engine> {
    Arc::new(Cpu::new(NonZeroUsize::new(threads).unwrap()).unwrap())
}

pub fn frames() -> Vec<Vec<u8>> {
    Fixture::open("inputs").bytes("frames").chunks(3 * SIZE.area()).map(Vec::from).collect()
}

/// With the reference's adapters, token and reconstruction head, none of which is zero.
pub fn model(extras: Extras) -> Model {
    Fixture::open("inputs").with_extras(Model::open(&fixtures().join("model"), extras, 0).unwrap())
}

/// Calibrated on [`frames`].
pub fn calibrated(extras: Extras) -> Model {
    calibrate(|| model(extras))
}

pub fn calibrate(model: impl Fn() -> Model) -> Model {
    let mut calibrator = Calibrator::new(&Job::new(engine(2), &model().into(), SIZE, None).unwrap()).unwrap();
    frames().iter().for_each(|frame| calibrator.add(frame).unwrap());
    Model { calibration: Some(calibrator.finish()), ..model() }
}

pub fn foggy_frames() -> Vec<Vec<u8>> {
    frames().into_iter().map(|frame| frame.into_iter().map(|level| level / 2 + 80).collect()).collect()
}

/// Settings at which ten frames show learning, and both gates fire.
pub fn fast(method: Method) -> Settings {
    Settings { lr: 3e-4, ema: 0.8, gate_ema: 0.5, sigma: 0.9, mask_patch: 16, ..method.settings().unwrap() }
}

pub fn lockstep(settings: &Settings, seed: u64) -> Lockstep {
    Lockstep::new(engine(2), model(settings.extras()), SIZE, Some(settings.clone()), seed).unwrap()
}

pub fn serve(lockstep: &mut Lockstep, frame: &[u8]) -> Vec<u8> {
    let size = lockstep.job().size;
    let mut mask = vec![0; size.area()];
    lockstep.serve(frame, size, &mut mask).unwrap();
    mask
}

/// Serves and learns from each frame.
pub fn drive(lockstep: &mut Lockstep, frames: &[Vec<u8>]) -> (Vec<Vec<u8>>, Vec<Step>) {
    frames.iter().map(|frame| (serve(lockstep, frame), lockstep.learn().unwrap().unwrap())).unzip()
}

/// The pairs of two lists, which must be equally long.
pub fn pairs<'a, T: Copy>(found: &'a [T], expected: Vec<T>) -> impl Iterator<Item = (T, T)> + 'a {
    assert_eq!(found.len(), expected.len());
    found.iter().copied().zip(expected)
}

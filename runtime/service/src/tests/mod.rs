//! Whole drives on a device that can be small, stuck or faulty, which the command line has no way to ask for.

mod chronicle;
mod device;
mod memory;
mod realtime;

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use acclimate_graph::Engine;
use acclimate_pipelines::Frame;
use device::Device;

use crate::{
    EngineChoice, Error, Layers, LegReport, Method, Options, Pace, Paths, Report, Size, Unwatched,
    drive::{Drive, Route},
    engines::Placed,
    learner::attend,
    rig::{Order, Rig},
};

const FRAME_SIZE: Size = Size::new(101, 75);

fn realtime() -> Pace {
    Pace::Realtime(Some("20".parse().unwrap()))
}

/// The small seeded model, with settings at which one update changes a mask.
fn options(method: Method, pace: Pace) -> Options {
    Options {
        model: Some(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/reference/fixtures/model")),
        offline: true,
        method,
        engine: EngineChoice::Cpu,
        pace,
        size: Some(Size::new(83, 67)),
        ..Options::new(Layers::read(None, &["adapt.lr=3e-3", "adapt.ema=0"].map(String::from)).unwrap()).unwrap()
    }
}

/// A learner in real time is a thread here, as no other process could have the device.
fn build(order: &mut Order<'_>, device: &Device) -> Result<Rig, Error> {
    let engine: Arc<dyn Engine> = Arc::new(device.clone());
    let theirs = engine.clone();
    order.launcher = Arc::new(move |socket| {
        let engine = theirs.clone();
        std::thread::spawn(|| attend(socket, |_| Ok(engine), || ()));
        Ok(None)
    });
    let (factory, size) = order.factory()?;
    order.build(&Placed { engine, cuda: None }, factory, size)
}

/// Starts a drive on `device`, lets `feed` give it frames, and finishes it.
fn drive(
    device: &Device,
    options: &Options,
    state: Option<&Path>,
    feed: impl FnOnce(&mut Drive<'_>) -> Result<(), Error>,
) -> Result<Report, Error> {
    let (paths, mut observer) = (Paths { state: state.map(PathBuf::from), ..Paths::default() }, Unwatched);
    let route = Route { size: Some(FRAME_SIZE), ..Route::default() };
    let order = Order::new(options, route.footage, &mut observer)?;
    let mut drive = Drive::of(order, &paths, route, &mut observer, |order| build(order, device))?;
    let outcome = feed(&mut drive);
    drive.finish(outcome)
}

fn frame() -> Frame {
    let rgb = (0..3 * FRAME_SIZE.area()).map(|at| (128.0 + 120.0 * (at as f32 / 47.0).sin()) as u8).collect();
    Frame { width: FRAME_SIZE.width as u32, height: FRAME_SIZE.height as u32, rgb, time: None }
}

/// Gives the drive a frame, always the same one, and returns its mask.
fn take(drive: &mut Drive<'_>) -> Result<Vec<u8>, Error> {
    drive.take(&frame(), None, Path::new("unwritten.png"), "").map(|()| drive.session.mask().classes.clone())
}

fn frames(count: usize) -> impl FnOnce(&mut Drive<'_>) -> Result<(), Error> {
    move |drive| (0..count).try_for_each(|_| take(drive).map(drop))
}

fn files(folder: &Path) -> BTreeMap<OsString, Vec<u8>> {
    let entries = fs::read_dir(folder)
        .unwrap()
        .map(Result::unwrap)
        .filter(|entry| entry.path().extension().is_some_and(|end| end == "ckpt"));
    entries.map(|entry| (entry.file_name(), fs::read(entry.path()).unwrap())).collect()
}

//! Stands in for the video module in builds without GStreamer, and says so.

use std::convert::Infallible;
use std::path::Path;
use std::time::Duration;

use crate::{
    Address, CameraSettings, Coded, Coding, Error, Frame, FrameRate, Mask, Next, OutputStatus, Palette, RtpStamp,
    Source, Status, Surface, Transform, hide_passwords,
};

pub fn open(path: &Path) -> Result<Box<dyn Source>, Error> {
    Err(Error::NoVideoSupport { path: path.into() })
}

type Missing = (&'static str, Vec<&'static str>);

pub fn video_support() -> Result<(String, Vec<Missing>), Error> {
    Err(Error::NoVideoSupport { path: "acclimate".into() })
}

/// A video of masks over their frames, which this build cannot create.
pub struct Overlay(Infallible);

impl Overlay {
    pub fn create(path: &Path, _rate: Option<FrameRate>, _palette: Palette) -> Result<Overlay, Error> {
        Err(refusal(path))
    }

    pub fn push(&mut self, _frame: &Frame, _mask: &Mask) -> Result<(), Error> {
        match self.0 {}
    }

    pub fn push_panes(&mut self, _frame: &Frame, _panes: &[(&str, Option<&Mask>)]) -> Result<(), Error> {
        match self.0 {}
    }

    pub fn finish(self) -> Result<(), Error> {
        match self.0 {}
    }
}

/// An overlay off the serving path, which this build cannot create.
pub struct LiveOverlay(Infallible);

impl LiveOverlay {
    pub fn check(target: &Path) -> Result<(), Error> {
        Err(refusal(target))
    }

    pub fn create(target: &Path, _rate: Option<FrameRate>, _palette: Palette, _disk_bytes: u64) -> Result<Self, Error> {
        Err(refusal(target))
    }

    pub fn push(&self, _frame: Frame, _mask: &Mask, _transform: Transform) {
        match self.0 {}
    }

    pub fn status(&self) -> OutputStatus {
        match self.0 {}
    }

    pub fn finish(self) -> OutputStatus {
        match self.0 {}
    }
}

/// A live source, which this build cannot open.
pub struct Camera(Infallible);

impl Camera {
    pub fn check(address: &Address, _settings: &CameraSettings) -> Result<(), Error> {
        Err(refusal(address.text.as_ref()))
    }

    pub fn open(
        _name: &str,
        address: &Address,
        _settings: &CameraSettings,
        _every_frame: bool,
    ) -> Result<Camera, Error> {
        Err(refusal(address.text.as_ref()))
    }

    pub fn open_direct(
        name: &str,
        address: &Address,
        settings: &CameraSettings,
        every_frame: bool,
        _size: Result<[u32; 2], &str>,
    ) -> Result<Camera, Error> {
        Self::open(name, address, settings, every_frame)
    }

    pub fn next_direct(&mut self, _wait: Duration, _read: impl FnOnce(&Surface) -> Result<Vec<u8>, String>) -> Next {
        match self.0 {}
    }

    pub fn next(&mut self, _wait: Duration) -> Next {
        match self.0 {}
    }

    pub fn status(&self) -> Status {
        match self.0 {}
    }
}

/// A coder of frames for RTP, which this build cannot create.
pub struct RtpEncoder(Infallible);

impl RtpEncoder {
    pub fn new(_coding: Coding) -> Result<Self, Error> {
        Err(refusal("the RTP stream".as_ref()))
    }

    pub fn encode(&mut self, _frame: &Frame, _stamp: RtpStamp) -> Result<Coded, Error> {
        match self.0 {}
    }
}

fn refusal(target: &Path) -> Error {
    Error::NoVideoSupport { path: hide_passwords(&target.to_string_lossy()).into() }
}

//! Opens whatever the user named as a stream of frames.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, ErrorKind, Seek};
use std::path::Path;

use crate::address::path_of_file_uri;
use crate::images::{self, Images};
use crate::{Error, Frame, FrameRate, Simulator, video};

/// Frames in order, none dropped.
pub trait Source: Send {
    /// The next frame, or `None` from the end on.
    fn next_frame(&mut self) -> Result<Option<Frame>, Error>;
    /// How many frames there are in all, however many have been read.
    fn frame_count(&self) -> Option<u64>;
    /// The nominal rate, if the source declares one.
    fn frame_rate(&self) -> Option<FrameRate>;
}

/// Opens a video file, a folder of images or one image, by path or `file://` URI, or `sim:`.
/// A truncated video fails here, before its first frame.
pub fn open(path: &Path) -> Result<Box<dyn Source>, Error> {
    if let Some(file) = path_of_file_uri(path) {
        open(&file?)
    } else if let Some(simulator) = Simulator::named(path) {
        Ok(simulator?.into_source())
    } else if path.is_dir() {
        Ok(Box::new(Images::open(images::list_images(path)?)?))
    } else if images::is_image(path)? {
        Ok(Box::new(Images::open(vec![path.into()])?))
    } else {
        video::open(path)
    }
}

/// A file, or its bytes. Decoders take it by reference, so that each is compiled once.
pub trait Seekable: BufRead + Seek {}

impl<T: BufRead + Seek> Seekable for T {}

/// Opens a regular file that is not empty. A pipe or a device could block for ever, and cannot be read twice.
pub fn open_file(path: &Path) -> Result<BufReader<File>, Error> {
    let metadata = fs::metadata(path).map_err(|cause| match cause.kind() {
        ErrorKind::NotFound => Error::unusable(path, "no such file or folder", "check the path"),
        _ => Error::unreadable(path, cause),
    })?;
    if !metadata.is_file() {
        return Err(Error::unusable(path, "not a regular file", "name a file, not a folder, pipe or device"));
    }
    if metadata.len() == 0 {
        return Err(Error::unusable(path, "the file is empty", "copy or record it again"));
    }
    File::open(path).map(BufReader::new).map_err(|cause| Error::unreadable(path, cause))
}

/// Whether the path ends in one of these extensions, in any letter case.
pub fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|found| extensions.iter().any(|wanted| found.eq_ignore_ascii_case(wanted)))
}

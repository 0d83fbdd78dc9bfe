//! Resizes frames to the network's input size.

use fast_image_resize::images::{TypedImage, TypedImageRef};
use fast_image_resize::pixels::U8x3;
use fast_image_resize::{FilterType, ResizeAlg, ResizeOptions, Resizer};

use crate::frame::is_within_limits;
use crate::{Error, Frame};

/// An antialiased bilinear resize, like PIL's `BILINEAR`, that keeps its buffers from frame to frame.
#[derive(Default)]
pub struct Scaler {
    resizer: Resizer,
    scaled: Vec<u8>,
}

impl Scaler {
    /// The frame's RGB bytes at another size; the frame's own if it has that size already.
    pub fn scale<'a>(&'a mut self, frame: &'a Frame, width: u32, height: u32) -> Result<&'a [u8], Error> {
        self.scale_by(ResizeAlg::Convolution(FilterType::Bilinear), frame, width, height)
    }

    pub(crate) fn scale_by<'a>(
        &'a mut self,
        how: ResizeAlg,
        frame: &'a Frame,
        width: u32,
        height: u32,
    ) -> Result<&'a [u8], Error> {
        frame.check()?;
        if (frame.width, frame.height) == (width, height) {
            return Ok(&frame.rgb);
        }
        let failed = |cause: &dyn std::fmt::Display| {
            Error::Shape(format!("cannot scale {}x{} to {width}x{height}: {cause}", frame.width, frame.height))
        };
        if !is_within_limits(width, height) {
            return Err(failed(&"no frame can have that size"));
        }
        self.scaled.resize(width as usize * height as usize * 3, 0);
        let from = TypedImageRef::<U8x3>::from_buffer(frame.width, frame.height, &frame.rgb).map_err(|e| failed(&e))?;
        let mut to = TypedImage::from_buffer(width, height, &mut self.scaled).map_err(|e| failed(&e))?;
        let options = ResizeOptions::new().resize_alg(how);
        self.resizer.resize_typed(&from, &mut to, &options).map_err(|e| failed(&e))?;
        Ok(&self.scaled)
    }
}

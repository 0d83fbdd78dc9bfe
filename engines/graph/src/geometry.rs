//! Sizes of images and feature maps, and the ways one grid maps onto another.

use std::{fmt, str::FromStr};

/// The extent of an image or feature map, in pixels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size {
    pub width: usize,
    pub height: usize,
}

impl Size {
    pub const fn new(width: usize, height: usize) -> Self {
        Self { width, height }
    }

    pub const fn area(self) -> usize {
        self.width * self.height
    }

    /// Each side times `factor`, rounded half up.
    pub fn scaled(self, factor: f64) -> Self {
        let side = |length: usize| (length as f64 * factor + 0.5) as usize;
        Self::new(side(self.width), side(self.height))
    }

    /// The grid of squares of side `cell` that covers this size.
    pub const fn cells(self, cell: usize) -> Self {
        Self::new(self.width.div_ceil(cell), self.height.div_ceil(cell))
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{}", self.width, self.height)
    }
}

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.split_once(['x', 'X', '×'])
            .and_then(|(width, height)| Some(Self::new(width.trim().parse().ok()?, height.trim().parse().ok()?)))
            .ok_or_else(|| format!("`{text}` is not a size: write WIDTHxHEIGHT, such as 960x544"))
    }
}

/// The square window of a convolution, sliding over a zero-padded map.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub input: Size,
    pub kernel: usize,
    pub stride: usize,
    pub padding: usize,
    /// How far apart its taps lie.
    pub dilation: usize,
}

impl Window {
    /// With no dilation.
    pub const fn new(input: Size, kernel: usize, stride: usize, padding: usize) -> Self {
        Self { input, kernel, stride, padding, dilation: 1 }
    }

    /// The grid of window positions. A side is zero when the window does not fit.
    pub fn output(self) -> Size {
        let extent = (self.kernel - 1) * self.dilation + 1;
        let side = |n: usize| (n + 2 * self.padding).checked_sub(extent).map_or(0, |room| room / self.stride + 1);
        Size::new(side(self.input.width), side(self.input.height))
    }

    /// The pixel under one tap of the window at `(x, y)` of that grid, unless it is padding.
    #[inline(always)]
    pub fn pixel(self, x: usize, y: usize, across: usize, down: usize) -> Option<usize> {
        let place = |at: usize, tap: usize| (at * self.stride + tap * self.dilation).wrapping_sub(self.padding);
        let (x, y) = (place(x, across), place(y, down));
        (x < self.input.width && y < self.input.height).then(|| y * self.input.width + x)
    }
}

/// Bilinear interpolation between pixel centres (PyTorch's `align_corners=False`), then an optional left-right flip.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Resampling {
    pub from: Size,
    pub to: Size,
    pub mirrored: bool,
}

impl Resampling {
    pub const fn new(from: Size, to: Size) -> Self {
        Self { from, to, mirrored: false }
    }
}

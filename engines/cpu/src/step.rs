//! A step: one kernel with its operands, and how it may be cut into tiles of rows.

use std::ops::Range;

use acclimate_graph::{Shape, Tensor};
use bytemuck::Pod;
use fearless_simd::{Level, Simd, dispatch};

pub const MAX_INPUTS: usize = 20;
pub const MAX_OUTPUTS: usize = 3;

/// How much of an operand a tile sees.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Its own rows: the operand is cut into as many equal parts as the step has rows.
    Rows,
    /// All of it. An output starts at zero, each tile adds to it, and the engine sums the threads' copies.
    Whole,
}

pub type Operand = (Tensor, Access);

/// Serial code for one tile. Implementations are `#[inline(always)]`, so that each instruction set gets its copy.
pub trait Kernel: Send + Sync + 'static {
    fn run<S: Simd>(&self, simd: S, tile: Tile<'_>);
}

/// What a kernel sees of its operands.
pub struct Tile<'a> {
    pub rows: Range<usize>,
    pub inputs: &'a [&'a [u8]],
    pub outputs: [&'a mut [u8]; MAX_OUTPUTS],
    /// At least as long as the step asked for, and holding anything.
    pub scratch: &'a mut [f32],
}

impl<'a> Tile<'a> {
    #[inline(always)]
    pub fn input<T: Pod>(&self, index: usize) -> &'a [T] {
        bytemuck::cast_slice(self.inputs[index])
    }

    /// Can be taken once.
    #[inline(always)]
    pub fn output<T: Pod>(&mut self, index: usize) -> &'a mut [T] {
        bytemuck::cast_slice_mut(std::mem::take(&mut self.outputs[index]))
    }

    /// The next `len` items of scratch memory.
    #[inline(always)]
    pub fn borrow<T: Pod>(&mut self, len: usize) -> &'a mut [T] {
        let (taken, rest) = std::mem::take(&mut self.scratch).split_at_mut(len * size_of::<T>() / size_of::<f32>());
        self.scratch = rest;
        bytemuck::cast_slice_mut(taken)
    }
}

pub struct Step {
    pub name: &'static str,
    pub rows: usize,
    pub inputs: Vec<Operand>,
    pub outputs: Vec<Operand>,
    /// Floats of scratch memory.
    pub scratch: usize,
    /// The fewest rows in a tile that repay the kernel's set-up.
    pub least_rows: usize,
    /// Roughly the cycles that a row takes, where that is more than moving its bytes does.
    pub row_cycles: usize,
    pub run: Box<dyn Fn(Tile<'_>) + Send + Sync>,
}

impl Step {
    pub fn scratch(&mut self, floats: usize) -> &mut Self {
        self.scratch = floats;
        self
    }

    pub fn least_rows(&mut self, rows: usize) -> &mut Self {
        self.least_rows = rows;
        self
    }

    pub fn row_cycles(&mut self, cycles: usize) -> &mut Self {
        self.row_cycles = cycles;
        self
    }

    pub fn operands(&self) -> impl Iterator<Item = Operand> + '_ {
        self.inputs.iter().chain(&self.outputs).copied()
    }
}

/// The steps of a plan as they are being written.
pub struct Steps {
    pub level: Level,
    /// Of the plan's values, then of the temporaries that kernels added.
    pub shapes: Vec<Shape>,
    /// The steps of each stage, in an order that works.
    pub stages: Vec<Vec<Step>>,
}

impl Steps {
    pub fn shape(&self, x: Tensor) -> Shape {
        self.shapes[x.0]
    }

    pub fn temporary(&mut self, shape: Shape) -> Tensor {
        self.shapes.push(shape);
        Tensor(self.shapes.len() - 1)
    }

    /// Appends a step to the last stage.
    pub fn push<K: Kernel>(&mut self, kernel: K, rows: usize, inputs: &[Operand], outputs: &[Operand]) -> &mut Step {
        assert!(inputs.len() <= MAX_INPUTS && outputs.len() <= MAX_OUTPUTS);
        let level = self.level;
        let step = Step {
            name: std::any::type_name::<K>().rsplit("::").next().unwrap_or_default(),
            rows,
            inputs: inputs.to_vec(),
            outputs: outputs.to_vec(),
            scratch: 0,
            least_rows: 1,
            row_cycles: 0,
            run: Box::new(move |tile| dispatch!(level, simd => kernel.run(simd, tile))),
        };
        let stage = self.stages.last_mut().expect("a stage is open");
        stage.push(step);
        stage.last_mut().expect("a step was just pushed")
    }
}

//! What an engine provides: memory, and programs compiled from plans. It knows nothing of networks or methods.

use std::any::Any;

use bytemuck::Pod;

use crate::{Plan, Slot, Stage};

#[derive(Debug, thiserror::Error)]
pub enum EngineError {
    #[error("out of memory: {} MiB more are needed; try a smaller --size or model", bytes.div_ceil(1 << 20))]
    OutOfMemory { bytes: usize },
    #[error("slot `{slot}` {problem}")]
    Binding { slot: &'static str, problem: &'static str },
    #[error("{0}")]
    Failed(String),
}

pub trait Engine: Send + Sync {
    /// What runs the work, for people: `cpu (AVX2, 2 threads)`.
    fn describe(&self) -> String;

    /// Zeroed memory on the engine's device.
    fn buffer(&self, bytes: usize) -> Result<Box<dyn Buffer>, EngineError>;

    /// Does all the choosing and allocating, so that running does none.
    fn compile(&self, plan: &Plan) -> Result<Box<dyn Program>, EngineError>;
}

/// Memory that outlives a run. Only engines on the same device can bind it.
pub trait Buffer: Any + Send + Sync {
    fn bytes(&self) -> usize;

    /// Copies `from` to byte `offset`.
    fn write_bytes(&mut self, offset: usize, from: &[u8]) -> Result<(), EngineError>;

    /// Fills `into` from byte `offset`, once every run that writes the buffer has finished.
    fn read_bytes(&self, offset: usize, into: &mut [u8]) -> Result<(), EngineError>;
}

pub trait Program: Send {
    /// Runs one stage, with a buffer for each slot of the plan. Bindings that the plan does not use are ignored.
    ///
    /// A branch may run once after each run of the trunk, with the same buffers. An engine may return before the
    /// work is done, as long as it happens in order.
    fn run(&mut self, stage: Stage, bindings: &mut [Binding<'_>]) -> Result<(), EngineError>;
}

/// A buffer lent to a program for one run.
pub enum Binding<'a> {
    Read(Slot, &'a dyn Buffer),
    Write(Slot, &'a mut dyn Buffer),
}

impl Binding<'_> {
    pub fn slot(&self) -> Slot {
        match self {
            Self::Read(slot, _) | Self::Write(slot, _) => *slot,
        }
    }
}

impl dyn Engine + '_ {
    /// A buffer that holds `values`.
    pub fn upload<T: Pod>(&self, values: &[T]) -> Result<Box<dyn Buffer>, EngineError> {
        let mut buffer = self.buffer(size_of_val(values))?;
        buffer.write(values)?;
        Ok(buffer)
    }
}

impl dyn Buffer {
    /// Overwrites the start of the buffer.
    pub fn write<T: Pod>(&mut self, values: &[T]) -> Result<(), EngineError> {
        self.write_bytes(0, bytemuck::cast_slice(values))
    }

    /// Reads the start of the buffer.
    pub fn read<T: Pod>(&self, values: &mut [T]) -> Result<(), EngineError> {
        self.read_bytes(0, bytemuck::cast_slice_mut(values))
    }

    /// The whole buffer.
    pub fn download<T: Pod>(&self) -> Result<Vec<T>, EngineError> {
        let mut values = vec![T::zeroed(); self.bytes() / size_of::<T>()];
        self.read(&mut values)?;
        Ok(values)
    }
}

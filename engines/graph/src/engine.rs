//! What an engine provides: memory, and programs compiled from plans. It knows nothing of networks or methods.

use std::{
    any::Any,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use bytemuck::Pod;

use crate::{Plan, Slot, SlotUse, Stage};

#[derive(Debug, thiserror::Error)]
pub enum EngineError {
    /// `bytes` is the size of the allocation that failed, unless it was one of a driver's own.
    #[error("out of memory{}", bytes.map_or(String::new(), |bytes| format!(" for {} MiB more", bytes.div_ceil(1 << 20))))]
    OutOfMemory { bytes: Option<usize> },
    #[error("a copy runs past the end of its buffer")]
    PastTheEnd,
    #[error("slot `{slot}` {problem}")]
    Binding { slot: &'static str, problem: &'static str },
    /// The machine has no such device, which is no fault.
    #[error("{0}")]
    Absent(&'static str),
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

    /// The bytes of the device that [`compile`](Self::compile) would take. Takes none itself.
    fn needs(&self, plan: &Plan) -> Result<usize, EngineError>;

    /// The bytes of the device that are free now, where the device can tell.
    fn free_memory(&self) -> Option<usize> {
        None
    }

    /// Waits for all the work that runs have left unfinished.
    fn finish(&self) -> Result<(), EngineError> {
        Ok(())
    }

    /// An engine on the same device, for another thread, whose work gives way to this one's.
    ///
    /// Its programs run in slices, each when `pacer` allows, and return only when they are done. The two engines
    /// can bind each other's buffers, and each sees whatever the other's runs that have returned wrote there.
    fn background(&self, pacer: Arc<dyn Pacer>) -> Result<Arc<dyn Engine>, EngineError>;
}

/// Decides when background work may use the device.
pub trait Pacer: Send + Sync {
    /// Called before each slice, when the one before is done. Returns when the slice may start.
    fn wait_turn(&self);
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

    /// Does now what the first run of each stage with these very buffers would do once, and changes none of them.
    /// A GPU records its launches for each set of buffers, which takes many frames' time, and memory. An engine may
    /// also work out what follows from the steady ones.
    fn prepare(&mut self, _bindings: &mut [Binding<'_>]) -> Result<(), EngineError> {
        Ok(())
    }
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

/// An engine's own buffer, lent as a plan uses it.
pub enum Bound<'a, B> {
    Read(&'a B),
    Written(&'a mut B),
}

impl SlotUse {
    /// The buffer that `bindings` has for this slot, which must be large enough and of the engine's own type.
    pub fn find<'a, B: Buffer>(&self, bindings: &'a mut [Binding<'_>]) -> Result<Bound<'a, B>, EngineError> {
        let error = |problem| EngineError::Binding { slot: self.slot.name, problem };
        let binding = bindings.iter_mut().find(|binding| binding.slot() == self.slot);
        let read = |buffer: &'a dyn Buffer| (buffer.bytes(), (buffer as &dyn Any).downcast_ref().map(Bound::Read));
        let (bytes, bound) = match (binding.ok_or(error("is not bound"))?, self.written) {
            (Binding::Read(..), true) => return Err(error("is written, but bound for reading")),
            (Binding::Write(_, buffer), true) => {
                (buffer.bytes(), (&mut **buffer as &mut dyn Any).downcast_mut().map(Bound::Written))
            }
            (Binding::Write(_, buffer), false) => read(&**buffer),
            (Binding::Read(_, buffer), false) => read(*buffer),
        };
        let bound = bound.ok_or(error("is bound to another engine's buffer"))?;
        if bytes < self.bytes { Err(error("is bound to a buffer that is too small")) } else { Ok(bound) }
    }
}

/// Tells one content of one buffer from every other, so that an engine knows when a steady slot has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp(u64);

impl Stamp {
    pub fn fresh() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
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

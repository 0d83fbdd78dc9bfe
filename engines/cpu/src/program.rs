//! Runs chains on the thread pool. This is the one place where addresses become slices.

use std::{
    ops::Range,
    slice,
    sync::Arc,
    time::{Duration, Instant},
};

use acclimate_graph::{Binding, Bound, EngineError, Pacer, Program, SlotUse, Stage, Stamp, memory::ALIGNMENT};
use rayon::{ThreadPool, prelude::*};

use crate::{
    buffer::HostBuffer,
    layout::{Address, Chain, Layout, Region},
    step::{Access, MAX_INPUTS, MAX_OUTPUTS, Tile},
};

/// Floats that one thread adds up at a time when copies of a summed output are merged.
const MERGE_FLOATS: usize = 16 << 10;

/// The start of some memory that the present run has borrowed.
#[derive(Clone, Copy)]
struct Base(*mut u8);

// SAFETY: a `Base` is only an address. `Run` says which thread may touch which bytes.
unsafe impl Send for Base {}
// SAFETY: as for `Send`.
unsafe impl Sync for Base {}

pub struct CpuProgram {
    layout: Layout,
    slots: Vec<SlotUse>,
    bases: Vec<Base>,
    /// Of the steady buffers when the set-up last ran.
    stamps: Vec<Option<Stamp>>,
    needs_setup: bool,
    arena: HostBuffer,
    thread_memory: HostBuffer,
    pool: Arc<ThreadPool>,
    pacer: Option<Arc<dyn Pacer>>,
    /// Runs and time of each chain of each stage, if the log wants a profile.
    profile: Option<Vec<Vec<(u32, Duration)>>>,
}

impl CpuProgram {
    pub fn new(
        layout: Layout,
        slots: &[SlotUse],
        pool: Arc<ThreadPool>,
        pacer: Option<Arc<dyn Pacer>>,
    ) -> Result<Self, EngineError> {
        let profile = log::log_enabled!(log::Level::Trace);
        Ok(Self {
            slots: slots.to_vec(),
            bases: vec![Base(std::ptr::null_mut()); slots.len()],
            stamps: vec![None; slots.len()],
            needs_setup: true,
            arena: HostBuffer::new(layout.arena_bytes)?,
            thread_memory: HostBuffer::new((layout.tile_bytes + layout.scratch_bytes) * pool.current_num_threads())?,
            profile: profile.then(|| layout.stages.iter().map(|s| vec![(0, Duration::ZERO); s.len()]).collect()),
            layout,
            pool,
            pacer,
        })
    }

    fn bind(&mut self, bindings: &mut [Binding<'_>]) -> Result<(), EngineError> {
        for (index, used) in self.slots.iter().enumerate() {
            let (base, stamp) = match used.find::<HostBuffer>(bindings)? {
                Bound::Read(host) => (host.contents().as_ptr().cast_mut(), Some(host.stamp())),
                Bound::Written(host) => (host.contents_mut().as_mut_ptr(), Some(host.stamp())),
            };
            self.needs_setup |= used.slot.steady && self.stamps[index] != stamp;
            (self.bases[index], self.stamps[index]) = (Base(base), stamp);
        }
        Ok(())
    }

    /// Runs the set-up if that is due, and then `stage`.
    fn advance(&mut self, stage: Option<Stage>) {
        let run = Run {
            layout: &self.layout,
            pacer: self.pacer.as_deref(),
            slots: &self.bases,
            arena: Base(self.arena.contents_mut().as_mut_ptr()),
            thread_memory: Base(self.thread_memory.contents_mut().as_mut_ptr()),
        };
        let needs_setup = stage.is_none_or(|stage| stage == Stage::TRUNK) && std::mem::take(&mut self.needs_setup);
        self.pool.install(|| {
            if needs_setup {
                run.layout.setup.iter().for_each(|chain| run.chain(chain));
            }
            let Some(stage) = stage else { return };
            for (index, chain) in run.layout.stages[stage.0].iter().enumerate() {
                let timer = self.profile.as_mut().map(|profile| (&mut profile[stage.0][index], Instant::now()));
                run.chain(chain);
                if let Some((total, start)) = timer {
                    *total = (total.0 + 1, total.1 + start.elapsed());
                }
            }
        });
    }
}

impl Program for CpuProgram {
    fn run(&mut self, stage: Stage, bindings: &mut [Binding<'_>]) -> Result<(), EngineError> {
        self.bind(bindings).map(|()| self.advance(Some(stage)))
    }

    fn prepare(&mut self, bindings: &mut [Binding<'_>]) -> Result<(), EngineError> {
        self.bind(bindings)?;
        if self.needs_setup && self.pacer.is_none() {
            self.advance(None);
        }
        Ok(())
    }
}

impl Drop for CpuProgram {
    fn drop(&mut self) {
        for (stage, (chains, totals)) in self.layout.stages.iter().zip(self.profile.iter().flatten()).enumerate() {
            for (chain, &(runs, time)) in chains.iter().zip(totals).filter(|(_, (runs, _))| *runs > 0) {
                let names: Vec<&str> = chain.links.iter().map(|link| link.step.name).collect();
                let (micros, rows, tile) = ((time / runs).as_micros(), chain.rows, chain.tile_rows);
                log::trace!("stage {stage} {micros:>7} µs {rows:>7} rows by {tile:<5} {}", names.join(" "));
            }
        }
    }
}

/// The memory of one run.
///
/// Every address lies inside its region: `bind` checked the buffers, and the layout sized the rest. Within a chain,
/// what one thread writes no other thread touches, and what a step writes is none of its inputs:
/// - Values that a chain uses have bytes of their own, by the memory plan and by the guarantee of `Plan`.
/// - Rows are written by their one tile, and `chain::fuse` lets a chain read its own results only by the same rows.
/// - Each share has its own copy of a summed output, and each thread its own tile and scratch memory.
struct Run<'a> {
    layout: &'a Layout,
    pacer: Option<&'a dyn Pacer>,
    slots: &'a [Base],
    arena: Base,
    thread_memory: Base,
}

/// One of `parts` runs of nearly equal length that make up `whole`.
fn part(whole: Range<usize>, index: usize, parts: usize) -> Range<usize> {
    whole.start + whole.len() * index / parts..whole.start + whole.len() * (index + 1) / parts
}

impl Run<'_> {
    /// Slicing changes no bit: each share still takes its own tiles, in their order.
    fn chain(&self, chain: &Chain) {
        let tiles = chain.rows.div_ceil(chain.tile_rows);
        let slices = if self.pacer.is_some() { chain.slices } else { 1 };
        for slice in 0..slices {
            self.pacer.inspect(|pacer| pacer.wait_turn());
            // A slice is some of the shares where each is one tile, and otherwise some of each share.
            let (shares, (piece, pieces)) = match chain.shares == tiles {
                true => (part(0..tiles, slice, slices), (0, 1)),
                false => (0..chain.shares, (slice, slices)),
            };
            let work = |share| {
                if piece == 0 {
                    self.clear_sums(chain, share);
                }
                self.share(chain, share, part(part(0..tiles, share, chain.shares), piece, pieces));
            };
            match shares.len() {
                1 => work(shares.start),
                _ => shares.into_par_iter().with_max_len(1).for_each(work),
            }
        }
        if chain.shares > 1 {
            chain.sums.iter().for_each(|sum| self.merge(sum, chain.shares));
        }
    }

    fn clear_sums(&self, chain: &Chain, share: usize) {
        for sum in &chain.sums {
            let (start, bytes) = self.locate(sum, &(0..0), share);
            // SAFETY: this copy belongs to this share.
            unsafe { start.write_bytes(0, bytes) };
        }
    }

    /// Takes some of a share's tiles through the chain. Shares are fixed in advance, so sums do not depend on timing.
    fn share(&self, chain: &Chain, share: usize, tiles: Range<usize>) {
        for tile in tiles {
            let rows = tile * chain.tile_rows..chain.rows.min((tile + 1) * chain.tile_rows);
            for link in &chain.links {
                let mut inputs: [&[u8]; MAX_INPUTS] = Default::default();
                for (input, address) in inputs.iter_mut().zip(&link.inputs) {
                    let (start, bytes) = self.locate(address, &rows, share);
                    // SAFETY: in bounds, and nothing writes these bytes during the step. See `Run`.
                    *input = unsafe { slice::from_raw_parts(start, bytes) };
                }
                let mut outputs: [&mut [u8]; MAX_OUTPUTS] = Default::default();
                for (output, address) in outputs.iter_mut().zip(&link.outputs) {
                    let (start, bytes) = self.locate(address, &rows, share);
                    // SAFETY: in bounds, and nothing else touches these bytes during the step. See `Run`.
                    *output = unsafe { slice::from_raw_parts_mut(start, bytes) };
                }
                let start = self.own_memory().wrapping_add(self.layout.tile_bytes).cast();
                // SAFETY: aligned, sized for the hungriest step, and this thread's own. Kernels never enter the pool.
                let scratch = unsafe { slice::from_raw_parts_mut(start, link.step.scratch) };
                (link.step.run)(Tile { rows: rows.clone(), inputs: &inputs[..link.inputs.len()], outputs, scratch });
            }
        }
    }

    /// Adds the other shares' copies of a summed output to the first's, in order.
    fn merge(&self, sum: &Address, shares: usize) {
        let floats = sum.bytes / size_of::<f32>();
        // SAFETY: all shares have finished, and the copies are distinct, aligned and hold floats.
        let total = unsafe { slice::from_raw_parts_mut(self.locate(sum, &(0..0), 0).0.cast::<f32>(), floats) };
        total.par_chunks_mut(MERGE_FLOATS).enumerate().for_each(|(index, total)| {
            for share in 1..shares {
                // SAFETY: as above.
                let copy = unsafe { slice::from_raw_parts(self.locate(sum, &(0..0), share).0.cast::<f32>(), floats) };
                total.iter_mut().zip(&copy[index * MERGE_FLOATS..]).for_each(|(total, part)| *total += part);
            }
        });
    }

    fn own_memory(&self) -> *mut u8 {
        let thread = rayon::current_thread_index().expect("chains run inside the pool");
        self.thread_memory.0.wrapping_add(thread * (self.layout.tile_bytes + self.layout.scratch_bytes))
    }

    /// The start and length of what a tile sees of an operand.
    fn locate(&self, address: &Address, rows: &Range<usize>, share: usize) -> (*mut u8, usize) {
        if let (Some(copies), 1..) = (address.copies, share) {
            let offset = copies + (share - 1) * address.bytes.next_multiple_of(ALIGNMENT);
            return (self.arena.0.wrapping_add(offset), address.bytes);
        }
        let (base, first_row) = match address.region {
            Region::Arena => (self.arena.0, rows.start),
            Region::Slot(index) => (self.slots[index].0, rows.start),
            Region::Tile => (self.own_memory(), 0),
        };
        match address.access {
            Access::Rows => (base.wrapping_add(address.offset + first_row * address.bytes), rows.len() * address.bytes),
            Access::Whole => (base.wrapping_add(address.offset), address.bytes),
        }
    }
}

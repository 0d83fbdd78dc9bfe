//! Where a learner's weights arrive: the buffer that is not being served from, and a copy in host memory.

use std::{io, sync::Arc};

use acclimate_graph::Buffer;

/// Host copies that are kept at hand: the served generation, the one on probation, the good one and the next.
const USUAL_COPIES: usize = 4;

pub struct Spare {
    buffer: Box<dyn Buffer>,
    /// The newest is last. One that nobody else holds is used again, so that memory
    /// stays level and no frame shares the processor with page faults.
    copies: Vec<Arc<Vec<f32>>>,
    /// How many of the newest's weights have come.
    filled: usize,
    /// Whether the buffer holds all of the newest.
    is_whole: bool,
}

impl Spare {
    pub fn new(buffer: Box<dyn Buffer>) -> Self {
        Self { buffer, copies: Vec::new(), filled: 0, is_whole: false }
    }

    pub fn buffer(&self) -> &dyn Buffer {
        &*self.buffer
    }

    fn floats(&self) -> usize {
        self.buffer.bytes() / size_of::<f32>()
    }

    /// Takes the pieces of some weights in their order.
    pub fn fill(&mut self, start: usize, piece: &[f32]) -> io::Result<()> {
        if start == 0 {
            let (held, mut free): (Vec<_>, Vec<_>) =
                self.copies.drain(..).partition(|copy| Arc::strong_count(copy) > 1);
            let copy = free.pop().unwrap_or_else(|| Arc::new(vec![0.0; self.floats()]));
            free.truncate(USUAL_COPIES.saturating_sub(held.len() + 1));
            self.copies.extend(held.into_iter().chain(free));
            self.copies.push(copy);
            (self.filled, self.is_whole) = (0, false);
        }
        let copy = self.copies.last_mut().and_then(Arc::get_mut).filter(|_| start == self.filled);
        copy.and_then(|copy| copy.get_mut(start..start + piece.len())).ok_or_else(misfit)?.copy_from_slice(piece);
        self.buffer.write_bytes(start * size_of::<f32>(), bytemuck::cast_slice(piece)).map_err(io::Error::other)?;
        self.filled += piece.len();
        Ok(())
    }

    /// All of the weights have come.
    pub fn seal(&mut self) -> io::Result<Arc<Vec<f32>>> {
        self.is_whole = std::mem::take(&mut self.filled) == self.floats();
        self.copies.last().filter(|_| self.is_whole).cloned().ok_or_else(misfit)
    }

    /// Swaps `served` for the buffer, unless that no longer holds `weights`.
    pub fn swap(&mut self, weights: &Arc<Vec<f32>>, served: &mut Box<dyn Buffer>) -> bool {
        let holds = self.is_whole && self.copies.last().is_some_and(|newest| Arc::ptr_eq(newest, weights));
        if holds {
            std::mem::swap(&mut self.buffer, served);
            self.is_whole = false;
        }
        holds
    }
}

fn misfit() -> io::Error {
    io::Error::other("its weights are of another size")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engines::Placed;

    #[test]
    fn only_whole_weights_are_swapped_in_and_copies_are_used_again() {
        let engine = Placed::open(None, std::num::NonZeroUsize::MIN).unwrap().engine;
        let (mut spare, mut served) = (Spare::new(engine.buffer(12).unwrap()), engine.buffer(12).unwrap());
        let send = |spare: &mut Spare, value: f32| {
            spare.fill(0, &[value; 2]).and_then(|()| spare.fill(2, &[value])).and_then(|()| spare.seal()).unwrap()
        };
        let kept = send(&mut spare, 1.0);
        spare.fill(0, &[9.0]).unwrap();
        assert!(!spare.swap(&kept, &mut served) && spare.fill(2, &[9.0]).is_err() && spare.seal().is_err());
        for value in [2.0, 3.0, 4.0] {
            let weights = send(&mut spare, value);
            assert!(spare.swap(&weights, &mut served) && !spare.swap(&weights, &mut served));
            assert_eq!([&served.download::<f32>().unwrap(), &weights, &kept], [&[value; 3], &[value; 3], &[1.0; 3]]);
        }
        assert!(spare.copies.len() == 2 && spare.fill(0, &[0.0; 4]).is_err());
    }
}

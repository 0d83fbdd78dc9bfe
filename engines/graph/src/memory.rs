//! The memory plan: packs temporaries into one arena, so that those alive together never share a byte.

/// Offsets are multiples of a cache line, which is also the widest vector.
pub const ALIGNMENT: usize = 64;

/// A block that is needed from step `first` to step `last`, both included.
#[derive(Clone, Copy, Debug)]
pub struct Lifetime {
    pub bytes: usize,
    pub first: usize,
    pub last: usize,
}

#[derive(Debug)]
pub struct Arena {
    /// One for each block, in the order given.
    pub offsets: Vec<usize>,
    pub bytes: usize,
}

/// Places the largest blocks first, each in the lowest gap that is free for its whole life.
pub fn arrange(blocks: &[Lifetime]) -> Arena {
    let size = |index: usize| blocks[index].bytes.next_multiple_of(ALIGNMENT);
    let mut order: Vec<usize> = (0..blocks.len()).collect();
    order.sort_by_key(|&index| std::cmp::Reverse(blocks[index].bytes));

    let mut arena = Arena { offsets: vec![0; blocks.len()], bytes: 0 };
    let mut by_offset: Vec<usize> = Vec::with_capacity(blocks.len());
    for index in order {
        let Lifetime { first, last, .. } = blocks[index];
        let mut offset = 0;
        for &other in by_offset.iter().filter(|&&other| blocks[other].first <= last && first <= blocks[other].last) {
            if arena.offsets[other] >= offset + size(index) {
                break;
            }
            offset = offset.max(arena.offsets[other] + size(other));
        }
        arena.offsets[index] = offset;
        arena.bytes = arena.bytes.max(offset + size(index));
        by_offset.insert(by_offset.partition_point(|&other| arena.offsets[other] < offset), index);
    }
    arena
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn blocks_alive_together_never_overlap() {
        for seed in 0..200 {
            let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(seed);
            let blocks: Vec<Lifetime> = (0..40)
                .map(|_| {
                    let first = random.random_range(0..30);
                    Lifetime { bytes: random.random_range(1..2000), first, last: first + random.random_range(0..8) }
                })
                .collect();
            let Arena { offsets, bytes } = arrange(&blocks);
            for (i, a) in blocks.iter().enumerate() {
                assert!(offsets[i] % ALIGNMENT == 0 && offsets[i] + a.bytes <= bytes);
                for (j, b) in blocks.iter().enumerate().take(i) {
                    let apart = offsets[i] + a.bytes <= offsets[j] || offsets[j] + b.bytes <= offsets[i];
                    assert!(apart || a.last < b.first || b.last < a.first, "seed {seed}: blocks {i} and {j}");
                }
            }
        }
    }

    #[test]
    fn a_chain_needs_room_for_two_links() {
        let chain: Vec<Lifetime> = (0..50).map(|step| Lifetime { bytes: 640, first: step, last: step + 1 }).collect();
        assert_eq!(arrange(&chain).bytes, 1280);
    }
}

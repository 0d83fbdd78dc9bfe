//! Sums down columns and along rows.

use acclimate_graph::{Node, Op, Tensor};

use super::{Lowering, WARP, chain::Chain, kernel};
use crate::step::{
    self,
    Arg::{self, Int, Read, Write},
    Type, View,
};

const WARPS: usize = 16;
/// The terms that one thread adds before the rows are better shared among more blocks, at the price of a launch.
const TERMS_PER_THREAD: usize = 36;
const MOST_RUNS: usize = 64;

/// What `column_sums` adds up: a struct in `file`, of pointers to `maps` and perhaps one more field.
pub struct Term {
    pub file: &'static str,
    pub name: &'static str,
    pub maps: Vec<View>,
    pub extra: Option<Arg>,
    /// The rows of the result.
    pub sums: usize,
}

impl Lowering<'_> {
    pub(super) fn column_sums(&mut self, node: &Node) {
        self.add_rows(self.narrowest(node.inputs[0]), node.outputs[0]);
    }

    /// Makes the row `y` the sum of the rows of `map`.
    pub(super) fn add_rows(&mut self, map: View, y: Tensor) {
        let term = Term { file: "sums.cuh", name: "Element", maps: vec![map], extra: None, sums: 1 };
        let cols = self.shape(y).cols;
        self.sum_columns(term, map.elements / cols, cols, y);
    }

    pub(super) fn sum_columns(&mut self, term: Term, rows: usize, cols: usize, y: Tensor) {
        // Nine sums of eight would not fit in registers.
        let width = step::width(if term.sums == 1 { 8 } else { 4 }, cols, &term.maps);
        let across = (cols / width).next_power_of_two().min(8);
        let (blocks, down) = (cols.div_ceil(across * width), WARPS * WARP / across);
        let wanted = (rows * term.sums).div_ceil(down * TERMS_PER_THREAD);
        let run = rows.div_ceil(wanted.min(self.runs_to_fill(blocks)).min(MOST_RUNS));
        let runs = rows.div_ceil(run);

        let result = self.output(y, Type::F32);
        let parts = if runs == 1 { result } else { self.temporary(runs * result.elements, Type::F32) };
        let types: Vec<String> = term.maps.iter().map(|map| map.ty.to_string()).collect();
        let (name, types) = (term.name, types.join(", "));
        let name = format!("column_sums<{cols}, {width}, {across}, {WARPS}, {name}<{cols}, {width}, {types}>>");
        let fields = Arg::Struct(term.maps.into_iter().map(Read).chain(term.extra).collect());
        let args = vec![fields, Write(parts), Int(rows), Int(run)];
        self.launch(kernel(term.file, name), [blocks, runs, 1], WARPS * WARP, args);
        if runs > 1 {
            let mut chain = Chain::flat(result.elements);
            let sum = chain.sum_parts(parts, runs);
            chain.store(result, &sum);
            self.run_chain(chain);
        }
    }

    pub(super) fn along_rows(&mut self, node: &Node) {
        let (x, shape) = (self.narrowest(node.inputs[0]), self.shape(node.inputs[0]));
        let args = vec![Read(x), Write(self.output(node.outputs[0], Type::F32)), Int(shape.rows), Int(shape.cols)];
        let name = if node.op == Op::RowMaxima { "row_maxima" } else { "row_sums" };
        self.spread(kernel("sums.cuh", format!("{name}<{}>", x.ty)), shape.rows * WARP, args);
    }
}

//! Each operation as ONNX operators, in the patterns that runtimes know how to fuse.

use std::collections::HashMap;

use acclimate_graph::{Binary, EngineError, Node, Op, Plan, Resampling, Shape, Tensor, Transposed, Unary, Window};

use crate::{
    Export,
    layout::Layout,
    proto::{
        Attribute,
        Element::{self, F16, F32},
        signed,
    },
    values::{Form, Values},
};

pub struct Layers<'a> {
    pub v: Values<'a>,
    export: &'a Export<'a>,
    /// Whether each value follows from weights alone.
    is_weight: Vec<bool>,
    /// The map and the window behind each value that only convolutions read, and that is therefore never made.
    patches: HashMap<Tensor, (Tensor, Window)>,
}

pub fn translate<'a>(plan: &'a Plan, export: &'a Export<'a>) -> Result<Values<'a>, EngineError> {
    let in_weights =
        |value: &acclimate_graph::Value| value.place.is_some_and(|at| export.weights.slots.contains(&at.slot));
    let is_weight = plan.values().iter().map(in_weights).collect();
    let mut layers = Layers { v: Values::new(plan, export), export, is_weight, patches: HashMap::new() };
    for node in plan.nodes() {
        let y = node.outputs[0];
        layers.is_weight[y.0] = node.reads().all(|x| layers.is_weight[x.0]);
        match node.op {
            Op::Patches(window) if only_convolved(plan, y) => _ = layers.patches.insert(y, (node.inputs[0], window)),
            _ => layers.add(node)?,
        }
    }
    Ok(layers.v)
}

fn only_convolved(plan: &Plan, patches: Tensor) -> bool {
    let convolves =
        |node: &Node| node.op == Op::MatMul(Transposed::Neither) && node.reads().skip(1).all(|x| x != patches);
    let mut readers = plan.nodes().iter().filter(|node| node.reads().any(|x| x == patches));
    plan.values()[patches.0].place.is_none() && readers.all(convolves)
}

fn sliding(window: Window) -> [Attribute; 4] {
    [
        Attribute::ints("kernel_shape", &[window.kernel; 2]),
        Attribute::ints("strides", &[window.stride; 2]),
        Attribute::ints("pads", &[window.padding; 4]),
        Attribute::ints("dilations", &[window.dilation; 2]),
    ]
}

impl Layers<'_> {
    fn add(&mut self, node: &Node) -> Result<(), EngineError> {
        let shape = self.v.shape(node.outputs[0]);
        let mut form = self.operation(&node.op, &node.inputs, shape)?;
        // The residual stream stays in f32.
        if let Some(addend) = node.addend {
            let layout = form.layout.clone();
            let (x, addend) = (self.v.convert(form, F32, &layout), self.v.get(addend, F32, &layout));
            form = Form { name: self.v.w.node("Add", &[&x, &addend], []), element: F32, layout };
        }
        self.v.define(node.outputs[0], form);
        Ok(())
    }

    /// Of a product whose first factor is `x`. Folding weights and working on statistics need all the bits.
    fn working(&self, x: Tensor) -> Element {
        if self.export.half && !self.is_weight[x.0] && self.v.shape(x).rows > 1 { F16 } else { F32 }
    }

    fn rows(&mut self, x: Tensor, element: Element) -> String {
        self.v.get(x, element, &Layout::rows(self.v.shape(x), false))
    }

    fn flat(&mut self, x: Tensor, element: Element) -> String {
        self.v.get(x, element, &Layout::flat(self.v.shape(x)))
    }

    fn operation(&mut self, op: &Op, x: &[Tensor], shape: Shape) -> Result<Form, EngineError> {
        let rows = Layout::rows(shape, false);
        let name = match *op {
            Op::Fill { value, cols } => self.v.w.floats(F32, &rows.dims, &vec![value; cols]),
            Op::Copy => self.rows(x[0], F32),
            Op::Normalise { scale, shift } => {
                let (bytes, [scale, shift]) =
                    (self.rows(x[0], F32), [scale, shift].map(|by| self.v.w.floats(F32, &[3], &by)));
                let scaled = self.v.w.node("Mul", &[&bytes, &scale], []);
                self.v.w.node("Add", &[&scaled, &shift], [])
            }
            Op::Unary(function) => return Ok(self.unary(function, x[0])),
            Op::Binary(function @ (Binary::Add | Binary::Mul)) => {
                let [a, b] = [x[0], x[1]].map(|x| self.rows(x, F32));
                self.v.w.node(if function == Binary::Add { "Add" } else { "Mul" }, &[&a, &b], [])
            }
            Op::ColumnSums | Op::RowSums => {
                let (x, axis) = (self.rows(x[0], F32), self.v.w.integers(&[if *op == Op::RowSums { 2 } else { 1 }]));
                self.v.w.node("ReduceSum", &[&x, &axis], [])
            }
            Op::Rows { from, count } => self.take_rows(x[0], from, count),
            Op::LayerNorm { epsilon } if self.export.spells_norms => self.spelt_norm(x, epsilon),
            Op::LayerNorm { epsilon } => {
                let (x, gain, bias) = (self.rows(x[0], F32), self.flat(x[1], F32), self.flat(x[2], F32));
                let attributes = [Attribute::int("axis", -1), Attribute::float("epsilon", epsilon)];
                self.v.w.node("LayerNormalization", &[&x, &gain, &bias], attributes)
            }
            Op::MatMul(transposed) => return Ok(self.product(transposed, x, shape)),
            Op::Patches(window) => {
                let (layout, picks) = (Layout::kernel(Shape::new(shape.cols, shape.cols), window.kernel), shape.cols);
                let identity: Vec<f32> = (0..picks * picks).map(|at| f32::from(at / picks == at % picks)).collect();
                let kernel = self.v.w.floats(F32, &layout.final_dims(), &layout.arrange(&identity));
                return Ok(self.convolve(x[0], window, (&kernel, F32), None, shape, 1));
            }
            Op::MaxPool(window) => {
                let element = self.v.native(x[0]).0;
                let map = self.v.get(x[0], element, &Layout::planes(window.input, shape.cols));
                let name = self.v.w.node("MaxPool", &[&map], sliding(window));
                return Ok(Form { name, element, layout: Layout::planes(window.output(), shape.cols) });
            }
            Op::Depthwise { size, flipped: false } => {
                let (element, window) = (self.working(x[0]), Window::new(size, 3, 1, 1));
                let kernel = self.v.get(x[1], element, &Layout::kernel(self.v.shape(x[1]), 3));
                return Ok(self.convolve(x[0], window, (&kernel, element), x.get(2).copied(), shape, shape.cols));
            }
            Op::Attention { heads } => return Ok(self.attention(heads, x, shape)),
            Op::Resize(resampling) => return Ok(self.resize(resampling, x[0], shape.cols)),
            _ => return Err(EngineError::Failed(format!("{op:?} is no part of a forward pass, and has no ONNX form"))),
        };
        Ok(Form { name, element: F32, layout: rows })
    }

    fn take_rows(&mut self, x: Tensor, from: isize, count: usize) -> String {
        let (Shape { rows, cols, .. }, mut name) = (self.v.shape(x), self.rows(x, F32));
        let (w, end) = (&mut self.v.w, from + count as isize);
        let [before, after] = [-from, end - rows as isize].map(|lacking| lacking.max(0) as usize);
        if before + after > 0 {
            let [above, below] = [before, after]
                .map(|rows| (rows > 0).then(|| w.floats(F32, &[1, rows, cols], &vec![0.0; rows * cols])));
            let parts: Vec<&str> = [above.as_deref(), Some(&name), below.as_deref()].into_iter().flatten().collect();
            name = w.node("Concat", &parts, [Attribute::int("axis", 1)]);
        }
        let start = from.max(0) as i32;
        if before + rows + after > count { w.slice(&name, 1, [start, start + count as i32, 1]) } else { name }
    }

    fn spelt_norm(&mut self, x: &[Tensor], epsilon: f32) -> String {
        let ([x, gain, bias], w) = ([0, 1, 2].map(|at| self.rows(x[at], F32)), &mut self.v.w);
        let mean = w.node("ReduceMean", &[&x], [Attribute::ints("axes", &[2])]);
        let centred = w.node("Sub", &[&x, &mean], []);
        let squares = w.with_number("Pow", &centred, F32, 2.0);
        let variance = w.node("ReduceMean", &[&squares], [Attribute::ints("axes", &[2])]);
        let padded = w.with_number("Add", &variance, F32, epsilon);
        let deviation = w.node("Sqrt", &[&padded], []);
        let normal = w.node("Div", &[&centred, &deviation], []);
        let scaled = w.node("Mul", &[&normal, &gain], []);
        w.node("Add", &[&scaled, &bias], [])
    }

    fn unary(&mut self, function: Unary, x: Tensor) -> Form {
        let (native, layout) = self.v.native(x);
        let element = if matches!(function, Unary::Gelu | Unary::Relu) { native } else { F32 };
        let (x, w) = (self.v.get(x, element, &layout), &mut self.v.w);
        let name = match function {
            Unary::Affine { scale, shift } => {
                let scaled = w.with_number("Mul", &x, element, scale);
                if shift == 0.0 { scaled } else { w.with_number("Add", &scaled, element, shift) }
            }
            Unary::Power(-1.0) => w.node("Reciprocal", &[&x], []),
            Unary::Power(exponent) => w.with_number("Pow", &x, element, exponent),
            Unary::Exp => w.node("Exp", &[&x], []),
            Unary::Log => w.node("Log", &[&x], []),
            Unary::Relu => w.node("Relu", &[&x], []),
            // `Clip` would let a NaN through.
            Unary::Clamp { least, most } => {
                let (above, capped) =
                    (w.with_number("Greater", &x, element, least), w.with_number("Min", &x, element, most));
                let least = w.floats(element, &[], &[least]);
                w.node("Where", &[&above, &capped, &least], [])
            }
            Unary::Gelu => {
                let scaled = w.with_number("Div", &x, element, std::f32::consts::SQRT_2);
                let erf = w.node("Erf", &[&scaled], []);
                let twice_phi = w.with_number("Add", &erf, element, 1.0);
                let twice = w.node("Mul", &[&x, &twice_phi], []);
                w.with_number("Mul", &twice, element, 0.5)
            }
        };
        Form { name, element, layout }
    }

    fn product(&mut self, transposed: Transposed, x: &[Tensor], shape: Shape) -> Form {
        let (element, [left, right], bias) =
            (self.working(x[0]), [x[0], x[1]].map(|x| self.v.shape(x)), x.get(2).copied());
        if let Some(&(map, window)) = self.patches.get(&x[0]) {
            let kernel = self.v.get(x[1], element, &Layout::kernel(right, window.kernel));
            return self.convolve(map, window, (&kernel, element), bias, shape, 1);
        }
        let a = self.v.get(x[0], element, &Layout::rows(left, transposed == Transposed::Left));
        let b = self.v.get(x[1], element, &Layout::matrix(right, transposed == Transposed::Right));
        let mut name = self.v.w.node("MatMul", &[&a, &b], []);
        if let Some(bias) = bias.map(|bias| self.flat(bias, element)) {
            name = self.v.w.node("Add", &[&name, &bias], []);
        }
        Form { name, element, layout: Layout::rows(shape, false) }
    }

    fn convolve(
        &mut self,
        map: Tensor,
        window: Window,
        (kernel, element): (&str, Element),
        bias: Option<Tensor>,
        shape: Shape,
        groups: usize,
    ) -> Form {
        let x = self.v.get(map, element, &Layout::planes(window.input, self.v.shape(map).cols));
        let bias = bias.map(|bias| self.flat(bias, element));
        let [side, strides, pads, dilations] = sliding(window);
        let attributes = [side, strides, pads, dilations, Attribute::int("group", groups as i64)];
        let inputs: Vec<&str> = [&x, kernel].into_iter().chain(bias.as_deref()).collect();
        Form {
            name: self.v.w.node("Conv", &inputs, attributes),
            element,
            layout: Layout::planes(window.output(), shape.cols),
        }
    }

    fn attention(&mut self, heads: usize, x: &[Tensor], shape: Shape) -> Form {
        let element = self.working(x[0]);
        let [q, k, v] =
            [0, 1, 2].map(|at| self.v.get(x[at], element, &Layout::heads(self.v.shape(x[at]), heads, at == 1)));
        let w = &mut self.v.w;
        // Before the product, which then has more room in f16.
        let q = w.with_number("Mul", &q, element, ((shape.cols / heads) as f32).sqrt().recip());
        let scores = w.node("MatMul", &[&q, &k], []);
        let shares = w.node("Softmax", &[&scores], [Attribute::int("axis", -1)]);
        Form { name: w.node("MatMul", &[&shares, &v], []), element, layout: Layout::heads(shape, heads, false) }
    }

    fn resize(&mut self, Resampling { from, to, mirrored }: Resampling, x: Tensor, channels: usize) -> Form {
        let (element, layout) = (self.v.native(x).0, Layout::planes(to, channels));
        let (mut name, w) = (self.v.get(x, element, &Layout::planes(from, channels)), &mut self.v.w);
        if from != to {
            let sizes = w.integers(&signed(&layout.final_dims()));
            let attributes =
                [Attribute::text("mode", "linear"), Attribute::text("coordinate_transformation_mode", "half_pixel")];
            name = w.node("Resize", &[&name, "", "", &sizes], attributes);
        }
        if mirrored {
            name = w.slice(&name, 3, [-1, -1 - to.width as i32, -1]);
        }
        Form { name, element, layout }
    }
}

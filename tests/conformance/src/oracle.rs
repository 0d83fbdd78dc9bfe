//! Every forward operation, straight from its definition, in double precision and with no thought for speed.

use std::collections::HashMap;

use acclimate_graph::{Binary, Labels, Op, Plan, Presence, Resampling, Size, Slot, Stage, Transposed, Unary, Window};

pub type Memory = HashMap<Slot, Vec<f64>>;

#[derive(Clone, Default)]
struct Matrix {
    rows: usize,
    cols: usize,
    values: Vec<f64>,
}

impl Matrix {
    fn new(rows: usize, cols: usize, value: impl Fn(usize, usize) -> f64) -> Self {
        Self { rows, cols, values: (0..rows * cols).map(|at| value(at / cols, at % cols)).collect() }
    }

    /// A single row or column is repeated.
    fn at(&self, row: usize, col: usize) -> f64 {
        self.values[if self.rows == 1 { 0 } else { row } * self.cols + if self.cols == 1 { 0 } else { col }]
    }

    fn map(&self, value: impl Fn(f64, usize, usize) -> f64) -> Self {
        Self::new(self.rows, self.cols, |row, col| value(self.at(row, col), row, col))
    }

    fn per_row(&self, value: impl Fn(&[f64]) -> f64) -> Self {
        Self::new(self.rows, 1, |row, _| value(&self.values[row * self.cols..][..self.cols]))
    }

    fn total(&self) -> Self {
        Self::new(1, 1, |_, _| self.values.iter().sum())
    }

    fn column_sums(&self) -> Self {
        Self::new(1, self.cols, |_, col| sum(self.rows, |row| self.at(row, col)))
    }

    fn transposed(&self) -> Self {
        Self::new(self.cols, self.rows, |row, col| self.at(col, row))
    }

    fn times(&self, other: &Self) -> Self {
        Self::new(self.rows, other.cols, |row, col| sum(self.cols, |k| self.at(row, k) * other.at(k, col)))
    }

    fn plus(&self, other: Option<&Self>) -> Self {
        self.map(|value, row, col| value + other.map_or(0.0, |other| other.at(row, col)))
    }

    fn softmax(&self) -> Self {
        let sums = self.per_row(|row| row.iter().map(|value| value.exp()).sum());
        self.map(|value, row, _| value.exp() / sums.at(row, 0))
    }

    fn argmax(&self) -> Self {
        self.per_row(|row| {
            (0..row.len()).fold(0, |best, class| if row[class] > row[best] { class } else { best }) as f64
        })
    }

    /// Zero outside the map, whose corner is at `padding, padding`.
    fn pixel(&self, size: Size, padding: usize, x: usize, y: usize, channel: usize) -> f64 {
        let (x, y) = (x.wrapping_sub(padding), y.wrapping_sub(padding));
        if x < size.width && y < size.height { self.at(y * size.width + x, channel) } else { 0.0 }
    }

    fn resized(&self, Resampling { from, to, mirrored }: Resampling) -> Self {
        let source = |at: usize, from: usize, to: usize| {
            ((at as f64 + 0.5) * from as f64 / to as f64 - 0.5).clamp(0.0, (from - 1) as f64)
        };
        Self::new(to.area(), self.cols, |pixel, channel| {
            let column = if mirrored { to.width - 1 - pixel % to.width } else { pixel % to.width };
            let (x, y) = (source(column, from.width, to.width), source(pixel / to.width, from.height, to.height));
            sum(4, |corner| {
                let (left, top) = (x as usize + corner % 2, y as usize + corner / 2);
                (1.0 - (left as f64 - x).abs())
                    * (1.0 - (top as f64 - y).abs())
                    * self.pixel(from, 0, left, top, channel)
            })
        })
    }
}

fn sum(count: usize, term: impl Fn(usize) -> f64) -> f64 {
    (0..count).map(term).sum()
}

/// What `memory` holds after the trunk of `plan` has run.
pub fn run(plan: &Plan, mut memory: Memory) -> Memory {
    let stored = |value: &acclimate_graph::Value| {
        let place = value.place?;
        let values = memory[&place.slot][place.offset..][..value.shape.elements()].to_vec();
        Some(Matrix { rows: value.shape.rows, cols: value.shape.cols, values })
    };
    let mut values: Vec<Matrix> = plan.values().iter().map(|value| stored(value).unwrap_or_default()).collect();
    for node in plan.nodes().iter().filter(|node| node.stage == Stage::TRUNK) {
        let [inputs, old] =
            [&node.inputs, &node.outputs].map(|list| list.iter().map(|x| &values[x.0]).collect::<Vec<_>>());
        for (y, result) in node.outputs.iter().zip(evaluate(&node.op, &inputs, &old)) {
            values[y.0] = result.plus(node.addend.map(|addend| &values[addend.0]));
            if let Some(place) = plan.values()[y.0].place {
                let slot = memory.get_mut(&place.slot).expect("every slot has memory");
                slot[place.offset..][..result.values.len()].copy_from_slice(&values[y.0].values);
            }
        }
    }
    memory
}

/// The outputs of `op`, but for those that only serve its gradient. `old` is what their storage held.
fn evaluate(op: &Op, x: &[&Matrix], old: &[&Matrix]) -> Vec<Matrix> {
    vec![match *op {
        Op::Fill { value, cols } => Matrix::new(1, cols, |_, _| value.into()),
        Op::Copy => x[0].clone(),
        Op::Normalise { scale, shift } => x[0].map(|byte, _, col| byte * f64::from(scale[col]) + f64::from(shift[col])),
        Op::Unary(function) => x[0].map(|value, _, _| match function {
            Unary::Affine { scale, shift } => value * f64::from(scale) + f64::from(shift),
            Unary::Power(exponent) => value.powf(exponent.into()),
            Unary::Clamp { least, most } => value.max(least.into()).min(most.into()),
            Unary::Exp => value.exp(),
            Unary::Log => value.ln(),
            Unary::Gelu => value * 0.5 * (1.0 + libm::erf(value / 2f64.sqrt())),
            Unary::Relu => value.max(0.0),
        }),
        Op::Binary(Binary::Add) => x[0].plus(Some(x[1])),
        Op::Binary(Binary::Mul) => x[0].map(|value, row, col| value * x[1].at(row, col)),
        Op::ColumnSums => x[0].column_sums(),
        Op::RowSums => x[0].per_row(|row| row.iter().sum()),
        Op::RowMaxima => x[0].per_row(|row| row.iter().copied().fold(f64::MIN, f64::max)),
        Op::Rows { from, count } => Matrix::new(count, x[0].cols, |row, col| {
            row.checked_add_signed(from).filter(|&row| row < x[0].rows).map_or(0.0, |row| x[0].at(row, col))
        }),
        Op::MatMul(Transposed::Neither) => x[0].times(x[1]).plus(x.get(2).copied()),
        Op::MatMul(Transposed::Left) => x[0].transposed().times(x[1]).plus(x.get(2).copied()),
        Op::MatMul(Transposed::Right) => x[0].times(&x[1].transposed()).plus(x.get(2).copied()),
        Op::LayerNorm { epsilon } => {
            let mean = |m: &Matrix| m.per_row(|row| row.iter().sum::<f64>() / row.len() as f64);
            let centred = x[0].plus(Some(&mean(x[0]).map(|mean, _, _| -mean)));
            let spread = mean(&centred.map(|value, _, _| value * value)).map(|v, _, _| (v + f64::from(epsilon)).sqrt());
            centred.map(|value, row, col| value / spread.at(row, 0) * x[1].at(0, col) + x[2].at(0, col))
        }
        Op::Patches(window @ Window { input, kernel, stride, padding, dilation }) => {
            let (grid, channels) = (window.output(), x[0].cols);
            Matrix::new(grid.area(), kernel * kernel * channels, |row, col| {
                let (left, top, tap) = (row % grid.width * stride, row / grid.width * stride, col / channels);
                x[0].pixel(
                    input,
                    padding,
                    left + tap % kernel * dilation,
                    top + tap / kernel * dilation,
                    col % channels,
                )
            })
        }
        Op::MaxPool(window) => {
            let ones = x[0].map(|_, _, _| 1.0);
            let [patches, inside] = [x[0], &ones].map(|map| evaluate(&Op::Patches(window), &[map], &[]).remove(0));
            Matrix::new(patches.rows, ones.cols, |row, channel| {
                let taps = (channel..patches.cols).step_by(ones.cols).filter(|&col| inside.at(row, col) == 1.0);
                taps.map(|col| patches.at(row, col)).fold(f64::NEG_INFINITY, f64::max)
            })
        }
        Op::Depthwise { size, flipped: false } => {
            let near = |row: usize, tap: usize, col| {
                x[0].pixel(size, 1, row % size.width + tap % 3, row / size.width + tap / 3, col)
            };
            x[0].map(|_, row, col| sum(9, |tap| x[1].at(tap, col) * near(row, tap, col))).plus(x.get(2).copied())
        }
        Op::Attention { heads } => {
            let width = x[0].cols / heads;
            let attend = |head: usize| {
                let [q, k, v] =
                    [0, 1, 2].map(|i| Matrix::new(x[i].rows, width, |row, col| x[i].at(row, head * width + col)));
                q.times(&k.transposed()).map(|score, _, _| score / (width as f64).sqrt()).softmax().times(&v)
            };
            let each: Vec<Matrix> = (0..heads).map(attend).collect();
            x[0].map(|_, row, col| each[col / width].at(row, col % width))
        }
        Op::Resize(resampling) => x[0].resized(resampling),
        Op::Argmax(resampling) => x[0].resized(resampling).argmax(),
        Op::Confidence(resampling) => {
            let probabilities = x[0].resized(resampling).softmax();
            return vec![probabilities.argmax(), probabilities.per_row(|row| row.iter().copied().fold(0.0, f64::max))];
        }
        Op::Thresholds(rule) => Matrix::new(1, rule.classes, |_, class| {
            let pixels = (0..x[0].rows).filter(|&row| x[0].at(row, 0) == class as f64);
            let mut ranked: Vec<f64> = pixels.map(|row| x[1].at(row, 0)).collect();
            ranked.sort_by(|a, b| b.total_cmp(a));
            let (tau, origin) = rule.gamma.map_or((rule.tau0, 0.0), |_| (rule.tau0 + old[0].at(0, class), rule.tau0));
            let share = rule.alpha * tau.powi(rule.gamma.unwrap_or(1).into());
            let phi = ranked.get((share * ranked.len() as f64) as usize).unwrap_or(&tau);
            rule.beta * tau + (1.0 - rule.beta) * phi - origin
        }),
        Op::Blend { ref views, labels, presence } => return blend(views, labels, presence, x),
        Op::CrossEntropy(resampling) => {
            let (probabilities, hard) = (x[0].resized(resampling).softmax(), x[1].cols == 1);
            let part =
                |row, class: usize| if hard { f64::from(x[1].at(row, 0) == class as f64) } else { x[1].at(row, class) };
            let weights = probabilities.map(|_, row, class| part(row, class) * x[2].at(0, class));
            return vec![probabilities.map(|p, row, class| -weights.at(row, class) * p.ln()).total(), weights.total()];
        }
        Op::Entropy(resampling) => x[0].resized(resampling).softmax().map(|p, _, _| -p * p.ln()).total(),
        Op::Restore { chance } => old[0].map(|weight, row, col| {
            let drawn = acclimate_graph::lot((row * old[0].cols + col) as u32, x[1].at(0, 0) as u32) < chance;
            if drawn { x[0].at(row, col) } else { weight }
        }),
        Op::SquaresL1 { image, side } => {
            let errors = x[1].map(|value, pixel, channel| {
                let (col, row) = (pixel % image.width, pixel / image.width);
                let square = row / side * image.cells(side).width + col / side;
                x[2].at(square, 0) * (x[0].at(square, (channel * side + row % side) * side + col % side) - value).abs()
            });
            errors.total()
        }
        Op::Adam(rule) => {
            let mean = x[0].map(|g, row, col| rule.beta1 * old[1].at(row, col) + (1.0 - rule.beta1) * g);
            let variance = x[0].map(|g, row, col| rule.beta2 * old[2].at(row, col) + (1.0 - rule.beta2) * g * g);
            let step = |row, col| mean.at(row, col) / (variance.at(row, col).sqrt() * x[1].at(0, 1) + rule.epsilon);
            return vec![old[0].map(|weight, row, col| weight - x[1].at(0, 0) * step(row, col)), mean, variance];
        }
        Op::Follow { rate } => {
            old[0].map(|average, row, col| average + f64::from(rate) * (x[0].at(row, col) - average))
        }
        _ => unreachable!("{op:?} is a gradient, and is checked by finite differences"),
    }]
}

fn blend(views: &[Resampling], labels: Labels, presence: Presence, x: &[&Matrix]) -> Vec<Matrix> {
    let each: Vec<Matrix> = views.iter().zip(&x[3..]).map(|(&view, logits)| logits.resized(view).softmax()).collect();
    let mean = each[0].map(|_, row, class| sum(each.len(), |view| each[view].at(row, class)) / each.len() as f64);
    let sure = |row: usize| x[1].at(row, 0) >= x[2].at(0, x[0].at(row, 0) as usize);
    let target = mean.map(|mean, row, class| if sure(row) { each[0].at(row, class) } else { mean });
    let winners = mean.argmax();
    let counted = mean.map(|_, row, class| f64::from(presence == Presence::Mass || winners.at(row, 0) == class as f64));
    let totals = mean.map(|mean, row, class| mean * counted.at(row, class)).column_sums();
    vec![if labels == Labels::Hard { target.argmax() } else { target }, totals, counted.column_sums()]
}

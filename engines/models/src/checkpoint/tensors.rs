//! Lists the tensors in a safetensors or PyTorch file, and reads their values when they are asked for.

use std::{collections::BTreeMap, path::Path};

use half::{bf16, f16};
use pytorch_reader::{DType, PickleValue, PytorchReader};
use safetensors::{Dtype, SafeTensors, tensor::TensorView};

pub(crate) type Tensors<'a> = BTreeMap<String, Stored<'a>>;

#[derive(Clone)]
pub(crate) struct Stored<'a> {
    /// As the file spells it.
    pub name: String,
    pub dims: Vec<usize>,
    data: Data<'a>,
    /// Of the file's values, those before the ones that this stands for.
    skipped: usize,
}

#[derive(Clone)]
enum Data<'a> {
    Safetensors(TensorView<'a>),
    Torch(pytorch_reader::Tensor),
}

impl Stored<'_> {
    pub fn elements(&self) -> usize {
        self.dims.iter().fold(1, |product, &dim| product.saturating_mul(dim))
    }

    /// Its rows, in `N` equal runs.
    pub fn split<const N: usize>(mut self) -> Result<[Self; N], String> {
        match self.dims.first_mut() {
            Some(rows) if *rows % N == 0 => *rows /= N,
            _ => return Err(format!("{} has shape {:?}, which has no {N} equal parts", self.name, self.dims)),
        }
        Ok(std::array::from_fn(|part| Self { skipped: part.saturating_mul(self.elements()), ..self.clone() }))
    }

    pub fn floats(&self) -> Result<Vec<f32>, String> {
        let mut values = match &self.data {
            Data::Safetensors(view) => floats(&self.name, view)?,
            Data::Torch(tensor) => {
                let dtype = match tensor.dtype() {
                    DType::F32 => Dtype::F32,
                    DType::F16 => Dtype::F16,
                    DType::BF16 => Dtype::BF16,
                    other => return Err(wrong_type(&self.name, other)),
                };
                let bytes = tensor.read().map_err(damaged)?;
                floats(&self.name, &TensorView::new(dtype, tensor.shape().into(), &bytes).map_err(damaged)?)?
            }
        };
        values.drain(..self.skipped);
        values.truncate(self.elements());
        Ok(values)
    }
}

/// By its first bytes, as names are often wrong: the length of a JSON object, then its brace.
pub(super) fn is_safetensors(start: &[u8]) -> bool {
    matches!(start, [_, _, _, _, 0, 0, 0, 0, b'{' | b' ' | b'\n', ..])
}

pub(super) fn of_safetensors(bytes: &[u8]) -> Result<Vec<Stored<'_>>, String> {
    let file = SafeTensors::deserialize(bytes).map_err(|error| format!("not a whole safetensors file ({error})"))?;
    let stored = file.tensors().into_iter().map(|(name, view)| {
        let dims = view.shape().into();
        Stored { name, dims, data: Data::Safetensors(view), skipped: 0 }
    });
    Ok(stored.collect())
}

/// The reader parses the pickle as data, and calls nothing that it names. Nested keys are joined by dots.
pub(super) fn of_torch(path: &Path) -> Result<Vec<Stored<'static>>, String> {
    let stored = PytorchReader::new(path).map_err(damaged)?.into_tensors().into_iter().map(|(name, tensor)| {
        let dims = tensor.shape().into();
        Stored { name, dims, data: Data::Torch(tensor), skipped: 0 }
    });
    Ok(stored.collect())
}

/// The class names that mmsegmentation saves beside the weights.
pub(super) fn classes_of_torch(path: &Path) -> Option<Vec<String>> {
    let Ok(PickleValue::Dict(mut meta)) = PytorchReader::read_pickle_data(path, Some("meta")) else { return None };
    // Since version 1 they lie one level down.
    let saved = match meta.remove("dataset_meta") {
        Some(PickleValue::Dict(mut data)) => data.remove("classes"),
        _ => meta.remove("CLASSES"),
    };
    let PickleValue::List(names) = saved? else { return None };
    names.into_iter().map(|name| if let PickleValue::String(name) = name { Some(name) } else { None }).collect()
}

/// The values of the tensor called `name`, which must be finite.
pub fn floats(name: &str, view: &TensorView<'_>) -> Result<Vec<f32>, String> {
    let halves = view.data().as_chunks().0.iter();
    let values: Vec<f32> = match view.dtype() {
        Dtype::F32 => view.data().as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect(),
        Dtype::F16 => halves.map(|&bytes| f16::from_le_bytes(bytes).to_f32()).collect(),
        Dtype::BF16 => halves.map(|&bytes| bf16::from_le_bytes(bytes).to_f32()).collect(),
        other => return Err(wrong_type(name, other)),
    };
    let finite = values.iter().fold(true, |finite, value| finite & value.is_finite());
    if finite { Ok(values) } else { Err(format!("{name} holds a value that is not finite")) }
}

fn wrong_type(name: &str, found: impl std::fmt::Debug) -> String {
    format!("{name} is {found:?}, but must be F32, F16 or BF16")
}

fn damaged(error: impl std::fmt::Display) -> String {
    format!("not a whole safetensors or PyTorch file ({error})")
}

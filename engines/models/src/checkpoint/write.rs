//! Turns a model into the files of a folder that `transformers` loads too.

use safetensors::{Dtype, tensor::TensorView};
use serde_json::Value;

use super::{CONFIG, INPUT, MIMA, SAFETENSORS};
use crate::{Extras, Model, Network, Parameter, parameters::Values};

impl Model {
    /// Names and bytes, in the hub's spelling. Adapters are folded in, so that no reader can drop them, and MIMA's
    /// tensors, which change no mask, get a file of their own.
    pub fn to_files(network: &Network, weights: &[f32]) -> Vec<(String, Vec<u8>)> {
        let export = |parameter: &Parameter| (parameter.name.clone(), parameter.export(weights));
        let mut values: Values = network.parameters.iter().map(export).collect();
        let config = network.config.clone().with_architecture(network.config.design().fold(&mut values));
        let plain = Network::new(config, network.input.clone(), Extras::default());

        let view = |parameter: &Parameter| {
            let bytes = bytemuck::cast_slice(&values[&parameter.name]);
            let view = TensorView::new(Dtype::F32, parameter.dims.clone(), bytes);
            (parameter.name.clone(), view.expect("folding keeps to the configuration"))
        };
        // `transformers` reports batch norm's counter missing, though nothing reads it.
        let counter = TensorView::new(Dtype::I64, Vec::new(), &[0; 8]).expect("a scalar has one value");
        let norms = plain.parameters.iter().filter_map(|parameter| parameter.name.strip_suffix("running_mean"));
        let counters = norms.map(|norm| (format!("{norm}num_batches_tracked"), counter.clone()));
        let factory = plain.parameters.iter().map(view).chain(counters).collect();
        let mima: Vec<_> =
            network.parameters.iter().filter(|parameter| parameter.name.starts_with("mima.")).map(view).collect();
        let mut files = vec![
            (CONFIG.into(), text(&plain.config.to_json())),
            (INPUT.into(), text(&plain.input.to_json(plain.config.design().processor()))),
            (SAFETENSORS.into(), safetensors(factory)),
        ];
        files.extend((!mima.is_empty()).then(|| (MIMA.into(), safetensors(mima))));
        files
    }
}

fn text(value: &Value) -> Vec<u8> {
    format!("{value:#}\n").into()
}

fn safetensors(tensors: Vec<(String, TensorView<'_>)>) -> Vec<u8> {
    // `transformers` 4 refuses a file that does not name its framework.
    let metadata = [("format".into(), "pt".into())].into();
    safetensors::serialize(tensors, Some(metadata)).expect("the tensors are sound")
}

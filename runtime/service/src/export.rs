//! `export`: a model, as it came or as it has adapted, as one plain ONNX file.

use std::path::PathBuf;

use acclimate_adapt::{Factory, WEIGHTS};
use acclimate_graph::Size;
use acclimate_models::Model;
use acclimate_onnx::{Export, Weights};

use crate::{
    Error, Observer, folder,
    model::{Calibrated, Footage, Found, Hub},
    outputs::{folder_of, writable},
    state::adapted,
};

pub struct OnnxOrder {
    pub model: Option<PathBuf>,
    pub offline: bool,
    /// A state folder, and a generation other than its newest.
    pub state: Option<(PathBuf, Option<u64>)>,
    pub size: Option<Size>,
    /// Whether products are in f16.
    pub half: bool,
    pub out: PathBuf,
}

/// Says what was written.
pub fn export(order: &OnnxOrder, observer: &mut dyn Observer) -> Result<String, Error> {
    let OnnxOrder { model, offline, out, .. } = order;
    let is_onnx = out.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("onnx")) && !out.is_dir();
    let name = out.file_name().filter(|_| is_onnx).ok_or_else(|| Error::bad_input(out, "name a .onnx file"))?;
    let (found, factory, what) = match &order.state {
        Some((state, generation)) => {
            let (found, files, generation) = adapted(state, *generation, (model.as_deref(), *offline), observer)?;
            (
                found,
                Factory::from(Model::from_files(&files, Default::default(), 0)?),
                format!("generation {generation}"),
            )
        }
        None => {
            let found = Found::or_default(model.as_deref(), Footage::Real, Hub::for_serving(*offline, observer))?;
            let factory = found.factory(Default::default(), Calibrated::No, 0)?;
            (found, factory, "the model".into())
        }
    };
    let (size, network) = (found.size(&factory, order.size)?, factory.network());
    factory.check(size, None)?;
    writable(folder_of(out))?;

    let ((plan, images), (scale, shift)) = (factory.plain_pass(size), network.input.factors());
    let json = |value: serde_json::Value| value.to_string();
    let metadata = [
        ("classes", json(network.config.class_names().into())),
        ("pixel_scale", json(scale.into())),
        ("pixel_shift", json(shift.into())),
    ];
    let classifies = network.config.classifies();
    let weights = Weights { slots: WEIGHTS, values: factory.weights(), changing: &[] };
    let onnx = acclimate_onnx::export(
        &plan,
        &Export {
            weights,
            half: order.half,
            images: &images[..2 - usize::from(classifies)],
            rows: &[images[1].0][..usize::from(classifies)],
            metadata: &metadata,
            ..Export::default()
        },
    )?;
    folder::put(folder_of(out), name, &onnx.bytes)?;
    let (grid, classes) = (images[1].1, network.config.classes());
    let grid = if classifies { String::new() } else { format!("x{}x{}", grid.height, grid.width) };
    Ok(format!(
        "Wrote {what} to {}: pixel_values 1x3x{}x{} in, logits 1x{classes}{grid} out.",
        out.display(),
        size.height,
        size.width
    ))
}

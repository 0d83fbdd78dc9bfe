//! Finds the one model among a file's tensors, under whatever a trainer has wrapped it in.

use super::Stored;

/// `firsts` has each spelling of a `kind` of network, with its first tensor and the module that holds the encoder in a
/// whole model. Gives the spelling, what all the model's names start with (such as `state_dict.module.`), and what the
/// encoder's go on with. `stored` is sorted by name.
pub(crate) fn find<Spelling: Copy>(
    stored: &[Stored<'_>],
    firsts: &[(Spelling, &str, &'static str)],
    kind: &str,
) -> Result<(Spelling, String, &'static str), String> {
    let names = || stored.iter().map(|tensor| tensor.name.as_str());
    let starts = names().flat_map(|name| {
        firsts.iter().filter_map(move |&(spelling, first, encoder)| {
            let before = name.strip_suffix(first).filter(|before| before.is_empty() || before.ends_with('.'))?;
            Some(before.strip_suffix(encoder).map_or((spelling, before, ""), |wrapper| (spelling, wrapper, encoder)))
        })
    });
    let mut models: Vec<_> = starts.collect();
    if models.iter().any(|model| model.1.starts_with("state_dict.")) {
        models.retain(|model| model.1.starts_with("state_dict."));
    }
    match (&models[..], names().next()) {
        (&[(spelling, wrapper, encoder)], _) => Ok((spelling, wrapper.into(), encoder)),
        ([(_, one, _), (_, other, _), ..], _) => {
            Err(format!("it holds a model under `{one}` and another under `{other}`; save one alone"))
        }
        (_, Some(name)) => Err(format!("it holds no {kind}, but tensors such as {name}")),
        (_, None) => Err("it holds no tensors; give the model's weights".into()),
    }
}

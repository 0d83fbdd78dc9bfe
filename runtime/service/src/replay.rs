//! `replay`: legs, a scenario or a recording through the model, scored and judged.

use std::path::PathBuf;

use crate::{
    Error, Observer, Options, Paths, Report,
    recording::Reenactment,
    scenario::{Scenario, Study, is_scenario},
};

/// Returns a report for each run, whether it met its expectations or not. `rounds` goes over a scenario's.
pub fn replay(
    given: &[PathBuf],
    rounds: Option<u32>,
    options: &Options,
    paths: &Paths,
    observer: &mut dyn Observer,
) -> Result<Vec<Report>, Error> {
    if let Some(file) = given.iter().find(|path| is_scenario(path)) {
        if given.len() > 1 {
            return Err(Error::bad_input(file, "a scenario is played alone; name its legs in it"));
        }
        return Study::read(file, rounds, options, observer)?.play(options, paths, observer);
    }
    if options.asked.data.is_some() {
        return Err(Error::BadInput("--data is for a scenario; give other legs by their own paths".into()));
    }
    let options = &mut options.clone();
    if let [path] = given
        && !options.site.remote.is_named()
        && let Some(recording) = Reenactment::open(path, rounds.unwrap_or(1), options, paths, observer)?
    {
        let folder = ["1", &recording.name].iter().collect();
        return Ok(vec![recording.play(Some(folder), paths, observer)?]);
    }
    Scenario::of_legs(given, rounds.unwrap_or(1))?.play(options, paths, observer)
}

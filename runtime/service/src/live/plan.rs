//! What each camera is to do, from the configuration and the command line, checked before anything is opened.

use std::{collections::HashSet, env, path::PathBuf};

use acclimate_pipelines::{CameraSettings, Framing, LiveOverlay};

use crate::{
    Error, Options, Pace, Paths,
    scenario::tagged,
    site::{Camera, Feed, Routes},
};

/// Of a camera that only the command line names.
const NAME: &str = "main";
const RECORDING_MB: u64 = 2000;

pub struct Plan {
    pub name: String,
    pub feed: Feed,
    pub routes: Routes,
    pub capture: CameraSettings,
    pub framing: Framing,
    /// The state, and the outputs that frames wait for.
    pub paths: Paths,
    /// Of each recording.
    pub disk_bytes: u64,
    /// Whether the command line names a recording.
    pub is_by_hand: bool,
}

impl Plan {
    /// `source` goes over that of the one camera, if the configuration has one.
    pub fn all(source: Option<Feed>, options: &Options, paths: &Paths) -> Result<Vec<Self>, Error> {
        let (mut cameras, refuse) =
            (options.site.cameras.clone(), |problem: &str| Err(Error::BadInput(problem.into())));
        if source.is_some() && cameras.is_empty() {
            cameras.insert(NAME.into(), Camera::default());
        }
        let is_shown = paths.masks.is_some() || paths.overlay.is_some() || paths.view.is_some();
        match cameras.len() {
            0 => {
                return refuse(
                    "there is no camera: name a source, or give a --config with a table such as [camera.front]",
                );
            }
            2.. if source.is_some() => {
                return refuse("the configuration has several cameras, so name no source beside it");
            }
            2.. if is_shown => {
                return refuse(
                    "--masks, --overlay and --view are for one camera; give each its own masks and overlay in its table",
                );
            }
            _ => {}
        }
        let service = env::var_os("STATE_DIRECTORY").and_then(|list| env::split_paths(&list).next());
        let root = paths.state.clone().or(options.site.service.state.clone()).or(service);
        let several = cameras.len() > 1;
        let plans = cameras.into_iter().map(|(name, camera)| {
            let state = if source.is_some() && paths.state.is_some() {
                root.clone()
            } else {
                root.as_ref().map(|root| root.join(&name))
            };
            let record = paths.record.as_ref().map(|file| if several { tagged(file, &name) } else { file.clone() });
            let named = |error: Error| error.amended(|text| format!("camera {name}: {text}"));
            Self::of(name.clone(), camera, source.clone(), options, Paths { state, record, ..paths.unreported() })
                .map_err(named)
        });
        let plans: Vec<Self> = plans.collect::<Result<_, _>>()?;
        check_distinct(&plans).map(|()| plans)
    }

    fn of(
        name: String,
        camera: Camera,
        source: Option<Feed>,
        options: &Options,
        mut paths: Paths,
    ) -> Result<Self, Error> {
        let Camera { mut routes, capture, framing } = camera;
        let feed = source.or(routes.source.take()).ok_or(Error::BadInput("it has no source".into()))?;
        match &feed {
            Feed::Played(path) => drop(crate::recording::open_source(path)?),
            _ if matches!(options.pace, Pace::Realtime(Some(_)) | Pace::Camera(Some(_))) => {
                return Err(Error::BadInput("a camera sets its own rate, so give no --rate".into()));
            }
            Feed::Camera(address) => acclimate_pipelines::Camera::check(address, &capture)?,
            Feed::Topic(_) => {}
        }
        // What a person has asked for by hand is never deleted unasked.
        let is_by_hand = paths.masks.is_some() || paths.overlay.is_some();
        let megabytes = routes.recording_mb.map_or(if is_by_hand { u64::MAX } else { RECORDING_MB }, Into::into);
        if options.pace != Pace::Lockstep {
            routes.masks = paths.masks.take().or(routes.masks);
            routes.overlay = paths.overlay.take_if(|_| !paths.compare).or(routes.overlay);
        }
        routes.overlay.iter().try_for_each(|target| LiveOverlay::check(target))?;
        Ok(Self {
            name,
            feed,
            routes,
            capture,
            framing,
            paths,
            is_by_hand,
            disk_bytes: megabytes.saturating_mul(1_000_000),
        })
    }
}

/// A recording deletes its oldest files, so it must share them with nothing. Nor can a port be shared.
fn check_distinct(plans: &[Plan]) -> Result<(), Error> {
    let mut ports = HashSet::new();
    if let Some(shared) = plans.iter().filter_map(|plan| plan.routes.tcp).find(|&at| at.port() > 0 && !ports.insert(at))
    {
        return Err(Error::BadInput(format!("two cameras have tcp = \"{shared}\"; give each its own port")));
    }
    let real = |path: &PathBuf| path.canonicalize().or_else(|_| std::path::absolute(path)).unwrap_or(path.clone());
    let played = plans.iter().filter_map(|plan| if let Feed::Played(path) = &plan.feed { Some(path) } else { None });
    let mut taken: Vec<PathBuf> = played.map(real).collect();
    let outputs = plans.iter().flat_map(|plan| [&plan.routes.masks, &plan.routes.overlay]).flatten();
    for output in outputs.filter(|output| !output.to_string_lossy().starts_with("gst:")) {
        if taken.contains(&real(output)) {
            return Err(Error::bad_input(output, "a source or another output is there too; give each its own"));
        }
        taken.push(real(output));
    }
    Ok(())
}

//! The files that a job writes. Each is checked before the first frame, and none is changed by the check.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use acclimate_pipelines::{Mask, Overlay, Palette, write_mask};

use crate::{
    Error, Paths, Report,
    drive::Route,
    recording::Recorder,
    render::{Dossier, Format},
};

pub struct Outputs {
    palette: Palette,
    masks: Option<PathBuf>,
    overlay: Option<Overlay>,
    reports: Vec<PathBuf>,
    title: String,
}

impl Outputs {
    pub fn open(paths: &Paths, route: &Route, classes: &[String]) -> Result<Self, Error> {
        if let Some(masks) = &paths.masks {
            route
                .mask_folders
                .iter()
                .map(|folder| masks.join(folder))
                .chain([masks.clone()])
                .try_for_each(|at| writable(&at))?;
        }
        let files = paths.overlay.iter().chain(&paths.reports);
        files
            .filter(|file| !file.to_string_lossy().starts_with("gst:"))
            .try_for_each(|file| writable(folder_of(file)))?;
        paths.record.iter().try_for_each(|file| Recorder::check(file))?;
        // Only now that the folders exist does every path lead somewhere.
        check_distinct(paths, &route.inputs)?;

        paths.reports.iter().try_for_each(|report| check_report(report))?;
        let palette = Palette::for_classes(classes);
        let overlay =
            paths.overlay.as_deref().map(|path| Overlay::create(path, route.rate, palette.clone())).transpose()?;
        Ok(Self {
            overlay,
            palette,
            masks: paths.masks.clone(),
            reports: paths.reports.clone(),
            title: route.title.clone(),
        })
    }

    /// `name` is the mask's path within the folder of masks.
    pub fn write_mask(&self, name: &Path, mask: &Mask) -> Result<(), Error> {
        if let Some(folder) = &self.masks {
            let path = folder.join(name);
            fs::create_dir_all(folder_of(&path)).map_err(|error| unwritten(&path, error))?;
            write_mask(&path, mask, &self.palette)?;
        }
        Ok(())
    }

    pub fn overlay(&mut self) -> Option<&mut Overlay> {
        self.overlay.as_mut()
    }

    pub fn finish_overlay(&mut self) -> Result<(), Error> {
        Ok(self.overlay.take().map_or(Ok(()), Overlay::finish)?)
    }

    pub fn write_report(&self, report: &Report) -> Result<(), Error> {
        write_reports(&self.reports, &self.title, std::slice::from_ref(report))
    }
}

fn format_of(path: &Path) -> Result<Format, Error> {
    Format::of(path).ok_or_else(|| Error::bad_input(path, "a report must be a .json, .xml (JUnit) or .html file"))
}

/// Makes its folder, and proves that it can be written.
pub fn check_report(path: &Path) -> Result<(), Error> {
    format_of(path)?;
    writable(folder_of(path))?;
    let opened = path.exists().then(|| fs::File::options().read(true).write(true).open(path)).transpose();
    opened.map(drop).map_err(|error| Error::bad_input(path, format!("cannot write it: {error}")))
}

/// Writes each file in the format of its extension. Several runs are compared.
pub fn write_reports(paths: &[PathBuf], title: &str, runs: &[Report]) -> Result<(), Error> {
    write_dossier(paths, &Dossier { title, runs, are_cameras: false })
}

/// A file that cannot be written does not cost the others.
pub fn write_dossier(paths: &[PathBuf], dossier: &Dossier<'_>) -> Result<(), Error> {
    let write =
        |path: &PathBuf| fs::write(path, dossier.render(format_of(path)?)).map_err(|error| unwritten(path, error));
    paths.iter().map(write).fold(Ok(()), Result::and)
}

/// Compares files rather than names, as links and `..` give one file many names.
pub fn check_distinct(paths: &Paths, inputs: &[PathBuf]) -> Result<(), Error> {
    let identity = |path: &Path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
    for output in paths.masks.iter().chain(&paths.overlay).chain(&paths.reports).chain(&paths.record) {
        if identity(output).is_some_and(|file| inputs.iter().any(|input| identity(input) == Some(file))) {
            return Err(Error::bad_input(
                output,
                "this is an input too, and would be overwritten; choose another name",
            ));
        }
    }
    let clash = paths.state.as_ref().filter(|state| paths.overlay == paths.state || paths.reports.contains(state));
    clash.map_or(Ok(()), |state| Err(Error::bad_input(state, "the state's folder cannot be an output file too")))
}

fn unwritten(path: &Path, error: std::io::Error) -> Error {
    Error::Failed(format!("{}: cannot write it: {error}", path.display()))
}

pub fn folder_of(file: &Path) -> &Path {
    file.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Makes the folder, and proves that a file can be made in it.
pub fn writable(folder: &Path) -> Result<(), Error> {
    let probe = fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder));
    probe.map(drop).map_err(|error| Error::bad_input(folder, format!("cannot write in this folder: {}", error.kind())))
}

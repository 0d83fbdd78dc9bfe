//! The files that a job writes. Each is checked before the first frame, and none is changed by the check.

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
};

use acclimate_pipelines::{Frame, FrameRate, Mask, Overlay, Palette, write_mask};

use crate::{Error, Paths, Report};

pub struct Outputs {
    palette: Palette,
    masks: Option<PathBuf>,
    overlay: Option<Overlay>,
    report: Option<PathBuf>,
}

impl Outputs {
    /// `inputs` are the files and folders that the job reads, which no output may be.
    pub fn open(paths: &Paths, inputs: &[PathBuf], classes: &[String], rate: Option<FrameRate>) -> Result<Self, Error> {
        let inputs: Vec<PathBuf> = inputs.iter().filter_map(|input| input.canonicalize().ok()).collect();
        for output in [&paths.masks, &paths.overlay, &paths.report].into_iter().flatten() {
            if output.canonicalize().is_ok_and(|output| inputs.contains(&output)) {
                return Err(Error::bad_input(
                    output,
                    "this is an input too, and would be overwritten; choose another name",
                ));
            }
        }
        if let Some(report) = &paths.report {
            if !report.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json")) || report.is_dir() {
                return Err(Error::bad_input(report, "a report must be a .json file"));
            }
            writable(folder_of(report))?;
        }
        paths.masks.as_deref().map(writable).transpose()?;
        let palette = Palette::for_classes(classes);
        let overlay = paths.overlay.as_deref().map(|path| {
            writable(folder_of(path))?;
            Ok::<_, Error>(Overlay::create(path, rate, palette.clone())?)
        });
        Ok(Self { overlay: overlay.transpose()?, palette, masks: paths.masks.clone(), report: paths.report.clone() })
    }

    /// `name` is the mask's path within the folder of masks.
    pub fn write(&mut self, name: &Path, frame: &Frame, mask: &Mask) -> Result<(), Error> {
        if let Some(folder) = &self.masks {
            let path = folder.join(name);
            fs::create_dir_all(folder_of(&path)).map_err(|error| unwritten(&path, error))?;
            write_mask(&path, mask, &self.palette)?;
        }
        Ok(self.overlay.as_mut().map_or(Ok(()), |overlay| overlay.push(frame, mask))?)
    }

    pub fn finish_overlay(&mut self) -> Result<(), Error> {
        Ok(self.overlay.take().map_or(Ok(()), Overlay::finish)?)
    }

    pub fn write_report(&self, report: &Report) -> Result<(), Error> {
        let Some(path) = &self.report else { return Ok(()) };
        let text = serde_json::to_string_pretty(report).expect("a report is plain data");
        fs::File::create(path).and_then(|mut file| writeln!(file, "{text}")).map_err(|error| unwritten(path, error))
    }
}

fn unwritten(path: &Path, error: std::io::Error) -> Error {
    Error::Failed(format!("{}: cannot write it: {error}", path.display()))
}

pub fn folder_of(file: &Path) -> &Path {
    file.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Makes the folder, and proves that a file can be made in it.
fn writable(folder: &Path) -> Result<(), Error> {
    let probe = fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder));
    probe.map(drop).map_err(|error| Error::bad_input(folder, format!("cannot write in this folder: {}", error.kind())))
}

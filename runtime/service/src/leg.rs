//! A leg of a drive: a folder holding `images/` and, optionally, `labels/`, a stretch of the simulator's
//! street, a video, a bag, a part of a public data set or a folder of classes.

use std::{
    collections::{HashMap, HashSet},
    ffi::{OsStr, OsString},
    fs,
    ops::Range,
    path::{Path, PathBuf},
};

use acclimate_pipelines::{
    Frame, FrameRate, Mask, Purpose, Simulator, Weather, class_named, list_images, read_image, read_label,
};
use acclimate_tape::is_bag;
use unicode_normalization::UnicodeNormalization;

use crate::{
    Error, classify::Album, dataset::Dataset, model::Footage, recording::open_source, run::mask_name, score::IGNORED,
};

/// A frame without its leg's weather, and its label at the same size.
pub type Labelled = (Frame, Option<Mask>);

pub struct Leg {
    pub name: String,
    pub weather: Weather,
    frames: Frames,
}

enum Frames {
    Files(Vec<Sample>),
    Dataset(Dataset),
    /// With the model's class for each of the simulator's.
    Simulated(Simulator, Range<u64>, Vec<u8>),
    Stream(Stream),
    Album(Album),
}

/// Frames that can be read only in their order.
struct Stream {
    path: PathBuf,
    frames: u64,
    rate: Option<FrameRate>,
    /// One for each frame, or none.
    labels: Vec<PathBuf>,
}

struct Sample {
    image: PathBuf,
    label: Option<PathBuf>,
}

fn stem(path: &Path) -> &OsStr {
    path.file_stem().unwrap_or_default()
}

impl Leg {
    /// Legs are named after their folders.
    pub fn open_all(given: &[PathBuf]) -> Result<Vec<Self>, Error> {
        Self::open_for(Purpose::Benchmark, given)
    }

    /// The `purpose` decides which split a data set's root stands for.
    pub fn open_for(purpose: Purpose, given: &[PathBuf]) -> Result<Vec<Self>, Error> {
        let legs: Vec<_> = given.iter().map(|given| Self::open(given, purpose)).collect::<Result<_, _>>()?;
        let mut legs: Vec<Self> = legs.into_iter().flatten().collect();
        name_apart(legs.iter_mut().map(|leg| &mut leg.name));
        Ok(legs)
    }

    /// Also takes a bare folder of images. `labels` is a folder with one for each frame, in their order.
    pub fn open_any(given: &Path, labels: Option<&Path>) -> Result<Vec<Self>, Error> {
        let is_bare = list_images(given).is_ok()
            && subfolder(given, "images")?.is_none()
            && (labels.is_some() || Dataset::open(given, Purpose::Benchmark)?.is_none());
        if is_bare || labels.is_some() {
            Ok(vec![Self::open_stream(given, labels)?])
        } else {
            Self::open(given, Purpose::Benchmark)
        }
    }

    fn open_stream(path: &Path, labels: Option<&Path>) -> Result<Self, Error> {
        let mut source = open_source(path)?;
        let (declared, rate) = (source.frame_count(), source.frame_rate());
        let count = || {
            std::iter::from_fn(|| source.next_frame().transpose()).try_fold(0, |count, frame| frame.map(|_| count + 1))
        };
        let frames = declared.map_or_else(count, Ok)?;
        let files = labels.map(list_images).transpose()?.unwrap_or_default();
        if let Some(labels) = labels.filter(|_| files.len() as u64 != frames) {
            return Err(Error::bad_input(labels, format!("it has {} labels, for {frames} frames", files.len())));
        }
        // A topic's own slashes are no folders.
        let text = path.to_string_lossy();
        let file = text.rsplit_once('#').filter(|_| !path.exists()).map_or(path, |(file, _)| file.as_ref());
        let name = file.file_stem().map_or("leg".into(), |name| name.to_string_lossy().into());
        Ok(Self {
            name,
            weather: Weather::default(),
            frames: Frames::Stream(Stream { path: path.into(), frames, rate, labels: files }),
        })
    }

    /// `given` is a folder or, if there is none of that name, `FOLDER@WEATHER`.
    fn open(given: &Path, purpose: Purpose) -> Result<Vec<Self>, Error> {
        let Some((folder, text)) = given
            .to_str()
            .and_then(|text| text.rsplit_once('@'))
            .filter(|(_, text)| !given.exists() && !text.contains('/'))
        else {
            return Self::open_plain(given, purpose);
        };
        let mut legs = Vec::new();
        for text in Weather::series(text) {
            let weather: Weather = text.parse().map_err(|problem| Error::bad_input(given, problem))?;
            let weathered = |leg: Self| Self { name: format!("{}@{text}", leg.name), weather: weather.clone(), ..leg };
            legs.extend(Self::open_plain(folder.as_ref(), purpose)?.into_iter().map(weathered));
        }
        Ok(legs)
    }

    fn open_plain(given: &Path, purpose: Purpose) -> Result<Vec<Self>, Error> {
        if given.is_file() || is_bag(given) {
            return Ok(vec![Self::open_stream(given, None)?]);
        }
        if Simulator::named(given).is_none()
            && let Some(legs) = Dataset::open(given, purpose)?
        {
            let leg = |set: Dataset| Self {
                name: set.leg.name.clone(),
                weather: Weather::default(),
                frames: Frames::Dataset(set),
            };
            return Ok(legs.into_iter().map(leg).collect());
        }
        let Some(simulator) = Simulator::named(given).transpose()? else {
            let albums = if subfolder(given, "images")?.is_none() { Album::find(given)? } else { Vec::new() };
            let leg = |(name, album)| Self { name, weather: Weather::default(), frames: Frames::Album(album) };
            return Ok(if albums.is_empty() {
                vec![Self::open_folder(given)?]
            } else {
                albums.into_iter().map(leg).collect()
            });
        };
        let leg = |(name, range)| {
            let frames = Frames::Simulated(simulator.clone(), range, (0..=u8::MAX).collect());
            Self { name: format!("sim-{name}"), weather: Weather::default(), frames }
        };
        Ok(simulator.stretches().into_iter().map(leg).collect())
    }

    fn open_folder(folder: &Path) -> Result<Self, Error> {
        let no_images = || Error::bad_input(folder, "a leg is a folder holding images/ and, optionally, labels/");
        let images = list_images(&subfolder(folder, "images")?.ok_or_else(no_images)?)?;
        Names::of(&images)?;
        let label_files = subfolder(folder, "labels")?.map(|labels| list_images(&labels)).transpose()?;
        let labels = label_files.as_deref().map(Names::of).transpose()?;
        let sample = |image: &PathBuf| {
            Ok(Sample { image: image.clone(), label: labels.as_ref().map(|labels| labels.find(image)).transpose()? })
        };
        // `.` has no name of its own.
        let named =
            if folder.file_name().is_some() { folder.into() } else { folder.canonicalize().unwrap_or_default() };
        let name = named.file_name().map_or("leg".into(), |name| name.to_string_lossy().into());
        let frames = Frames::Files(images.iter().map(sample).collect::<Result<_, Error>>()?);
        Ok(Self { name, frames, weather: Weather::default() })
    }

    pub fn len(&self) -> u64 {
        match &self.frames {
            Frames::Files(samples) => samples.len() as u64,
            Frames::Dataset(dataset) => dataset.leg.frames() as u64,
            Frames::Simulated(_, range, _) => range.end - range.start,
            Frames::Stream(stream) => stream.frames,
            Frames::Album(album) => album.len(),
        }
    }

    pub fn rate(&self) -> Option<FrameRate> {
        match &self.frames {
            Frames::Files(_) | Frames::Dataset(_) | Frames::Album(_) => None,
            Frames::Simulated(simulator, ..) => Some(simulator.rate()),
            Frames::Stream(stream) => stream.rate,
        }
    }

    /// Its video, its bag or its bare folder.
    pub fn stream(&self) -> Option<&Path> {
        if let Frames::Stream(stream) = &self.frames { Some(&stream.path) } else { None }
    }

    pub fn is_labelled(&self) -> bool {
        matches!(self.frames, Frames::Simulated(..) | Frames::Album(_))
            || self.label_files().next().is_some()
            || self.dataset().is_some_and(|dataset| dataset.leg.is_labelled())
    }

    pub fn album(&self) -> Option<&Album> {
        if let Frames::Album(album) = &self.frames { Some(album) } else { None }
    }

    pub fn album_mut(&mut self) -> Option<&mut Album> {
        if let Frames::Album(album) = &mut self.frames { Some(album) } else { None }
    }

    pub fn dataset(&self) -> Option<&Dataset> {
        if let Frames::Dataset(dataset) = &self.frames { Some(dataset) } else { None }
    }

    /// Whether this class of the model's is scored.
    pub fn has_class(&self, class: u8) -> bool {
        self.dataset().is_none_or(|dataset| dataset.has_class(class))
    }

    /// The files of its labels, in order.
    pub fn label_files(&self) -> impl Iterator<Item = &Path> {
        let samples = if let Frames::Files(samples) = &self.frames { &samples[..] } else { &[] };
        let listed = if let Frames::Stream(stream) = &self.frames { &stream.labels[..] } else { &[] };
        samples.iter().filter_map(|sample| sample.label.as_deref()).chain(listed.iter().map(PathBuf::as_path))
    }

    /// An image's name with the extension of a mask.
    pub fn mask_name(&self, index: u64) -> OsString {
        match &self.frames {
            Frames::Files(samples) => [stem(&samples[index as usize].image), ".png".as_ref()].into_iter().collect(),
            Frames::Dataset(dataset) => format!("{}.png", dataset.leg.stem(index as usize)).into(),
            Frames::Simulated(_, range, _) => mask_name(range.start + index).into(),
            Frames::Stream(_) | Frames::Album(_) => mask_name(index).into(),
        }
    }

    pub fn read_from(&self, start: u64) -> Result<Box<dyn Iterator<Item = Result<Labelled, Error>> + '_>, Error> {
        let Frames::Stream(Stream { path, labels, .. }) = &self.frames else {
            return Ok(Box::new((start..self.len()).map(|index| self.read(index))));
        };
        let mut source = open_source(path)?;
        (0..start).try_for_each(|_| source.next_frame().map(drop))?;
        let frames = std::iter::from_fn(move || source.next_frame().transpose());
        Ok(Box::new(frames.zip(start as usize..).map(|(frame, index)| {
            let frame = frame?;
            let label = labels.get(index).map(|path| fitted(read_label(path)?, &frame, path)).transpose()?;
            Ok((frame, label))
        })))
    }

    pub fn read(&self, index: u64) -> Result<Labelled, Error> {
        match &self.frames {
            Frames::Stream(stream) => Err(Error::bad_input(&stream.path, "its frames cannot be read out of order")),
            Frames::Files(samples) => {
                let Sample { image, label } = &samples[index as usize];
                let frame = read_image(image)?;
                let label = label.as_deref().map(|path| fitted(read_label(path)?, &frame, path)).transpose()?;
                Ok((frame, label))
            }
            Frames::Album(album) => Ok((read_image(album.get(index).0)?, None)),
            Frames::Dataset(dataset) => dataset.read(index as usize),
            Frames::Simulated(simulator, range, classes) => {
                let (frame, mut label) = simulator.render(range.start + index);
                label.classes.iter_mut().for_each(|class| *class = classes[usize::from(*class)]);
                Ok((frame, Some(label)))
            }
        }
    }
}

/// A name that comes again gets a number, so that no masks are overwritten.
pub fn name_apart<'a>(names: impl IntoIterator<Item = &'a mut String>) {
    let mut taken = HashSet::new();
    for name in names {
        let numbered = (2..).map(|count| format!("{name}-{count}"));
        *name = [name.clone()].into_iter().chain(numbered).find(|name| taken.insert(name.clone())).unwrap_or_default();
    }
}

/// Has the simulator's and data sets' labels use the model's classes. They go by name, and those it lacks are ignored.
pub fn match_classes<'a>(legs: impl IntoIterator<Item = &'a mut Leg>, names: &[String]) -> Result<(), Error> {
    let (own, mut warned) = (Simulator::classes(), false);
    let matched: Vec<_> = own.iter().map(|name| class_named(name, names)).collect();
    let lacking: Vec<&str> =
        own.iter().zip(&matched).filter(|(_, id)| id.is_none()).map(|(name, _)| name.as_str()).collect();
    let mut warnings = HashSet::new();
    for leg in legs {
        if let Frames::Dataset(dataset) = &mut leg.frames
            && let Some(warning) = dataset.match_classes(names)?
            && warnings.insert(warning.clone())
        {
            log::warn!("{warning}");
        }
        let Frames::Simulated(_, _, classes) = &mut leg.frames else { continue };
        if lacking.len() == own.len() {
            return Err(Error::BadInput(format!(
                "the model has none of the simulator's classes, which are {}",
                own.join(", ")
            )));
        }
        if !lacking.is_empty() && !std::mem::replace(&mut warned, true) {
            log::warn!(
                "the model has no class for the simulator's {}, so those pixels are ignored",
                lacking.join(", ")
            );
        }
        *classes = matched.iter().map(|id| id.unwrap_or(IGNORED)).collect();
    }
    Ok(())
}

/// The label from `path`, at its frame's size.
pub fn fitted(label: Mask, frame: &Frame, path: &Path) -> Result<Mask, Error> {
    if (label.width, label.height) == (frame.width, frame.height) {
        return Ok(label);
    }
    // There is no telling which way it was turned.
    if label.width.cmp(&label.height) == frame.height.cmp(&frame.width) && frame.width != frame.height {
        let sizes = format!(
            "it is {}x{}, but its image is {}x{} when upright",
            label.width, label.height, frame.width, frame.height
        );
        return Err(Error::bad_input(path, format!("{sizes}; turn the label as the image's EXIF rotation turns it")));
    }
    Ok(label.resized(frame.width, frame.height))
}

/// Simulated only if all of it is.
pub fn footage<'a>(given: impl IntoIterator<Item = &'a Path>) -> Footage {
    if given.into_iter().all(|given| Simulator::named(given).is_some()) { Footage::Simulated } else { Footage::Real }
}

/// A leg's images, or else `path` itself.
pub fn images_of(path: &Path) -> PathBuf {
    subfolder(path, "images").ok().flatten().filter(|images| images.is_dir()).unwrap_or(path.into())
}

/// The folder called `name`, in any letter case.
pub fn subfolder(parent: &Path, name: &str) -> Result<Option<PathBuf>, Error> {
    let unreadable = |error| Error::bad_input(parent, format!("{error}; a leg is a folder holding images/"));
    let entries = fs::read_dir(parent).map_err(unreadable)?.flatten();
    // Of `images` and `Images`, the first.
    Ok(entries.filter(|entry| entry.file_name().eq_ignore_ascii_case(name)).map(|entry| entry.path()).max())
}

/// Files by their stems. Copying between systems changes letter case, and how accents are spelt.
struct Names<'a>(HashMap<String, Vec<&'a Path>>);

impl<'a> Names<'a> {
    fn key(file: &Path) -> String {
        stem(file).to_string_lossy().to_lowercase().nfc().collect()
    }

    fn of(files: &'a [PathBuf]) -> Result<Self, Error> {
        let mut found: HashMap<_, Vec<&Path>> = HashMap::new();
        for file in files {
            let alike = found.entry(Self::key(file)).or_default();
            if let Some(other) = alike.iter().find(|other| stem(other) == stem(file)) {
                return Err(Error::bad_input(
                    file,
                    format!("{} has the same name; keep one of the two", other.display()),
                ));
            }
            alike.push(file);
        }
        Ok(Self(found))
    }

    fn find(&self, image: &Path) -> Result<PathBuf, Error> {
        let alike = self.0.get(&Self::key(image)).map_or(&[][..], Vec::as_slice);
        match (alike.iter().find(|label| stem(label) == stem(image)), alike) {
            (Some(label), _) | (None, [label]) => Ok(label.into()),
            (None, []) => Err(Error::bad_input(image, "labels/ has no file of this name")),
            (None, _) => {
                Err(Error::bad_input(image, "labels/ has several files of nearly this name; rename the right one"))
            }
        }
    }
}

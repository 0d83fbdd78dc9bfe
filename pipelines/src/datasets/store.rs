//! Where a data set's files lie: in a folder, in a zip archive, or as frames of the videos in a tar archive.

use std::{
    collections::HashMap,
    fmt::Display,
    fs,
    io::{self, BufReader, Cursor, Read, Seek, SeekFrom},
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use tempfile::NamedTempFile;
use zip::ZipArchive;

use crate::{
    Error, Frame, Mask, Source,
    images::decode_image,
    lock::lock,
    masks::decode_label,
    source::{Seekable, has_extension, open_file},
    video,
};

/// Of one file in an archive. The data sets' own are a hundredth of this.
const MOST_BYTES: u64 = 1 << 30;

/// The first of these relative paths that exists, in any letter case.
pub fn inside(root: &Path, ways: &[&str]) -> Option<PathBuf> {
    let step = |parent: PathBuf, name: &str| {
        let alike = || names_in(&parent).ok()?.into_iter().find(|other| other.eq_ignore_ascii_case(name));
        Some(parent.join(name)).filter(|path| path.exists()).or_else(|| Some(parent.join(alike()?)))
    };
    ways.iter().find_map(|way| way.split('/').try_fold(root.into(), step))
}

/// Sorted, and without hidden ones.
pub fn names_in(folder: &Path) -> io::Result<Vec<String>> {
    let names = fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
    let mut names = names.collect::<io::Result<Vec<_>>>()?;
    names.retain(|name| !name.starts_with('.'));
    names.sort();
    Ok(names)
}

/// An archive is opened when it is first needed.
pub struct Store {
    pub path: PathBuf,
    zip: Mutex<Option<Zip>>,
    videos: Mutex<Option<Videos>>,
}

struct Zip {
    archive: ZipArchive<BufReader<fs::File>>,
    /// The place of each file in the archive, by its folder and its name.
    folders: HashMap<String, HashMap<String, usize>>,
}

struct Videos {
    /// The start and the length of each, by its name without the extension.
    spans: HashMap<String, (u64, u64)>,
    playing: Option<Playing>,
}

struct Playing {
    name: String,
    next: u64,
    source: Box<dyn Source>,
    _copy: NamedTempFile,
}

/// `FOLDER/NAME` in a store. Of a video, the folder is its name, and the name starts with the frame's number.
#[derive(Clone)]
pub struct File {
    pub store: Arc<Store>,
    pub name: PathBuf,
}

fn damaged(path: &Path, cause: impl Display) -> Error {
    Error::unusable(path, format_args!("cannot read the archive: {cause}"), "download it again")
}

fn opened<T>(slot: &mut Option<T>, open: impl FnOnce() -> Result<T, Error>) -> Result<&mut T, Error> {
    let value = slot.take().map_or_else(open, Ok)?;
    Ok(slot.insert(value))
}

impl Store {
    pub fn at(path: &Path) -> Self {
        Self { path: path.into(), zip: Mutex::default(), videos: Mutex::default() }
    }

    pub fn holds_videos(&self) -> bool {
        has_extension(&self.path, &["tar"])
    }

    fn is_zip(&self) -> bool {
        has_extension(&self.path, &["zip"])
    }

    /// The names of the files in a folder, of which a missing one has none.
    pub fn list(&self, folder: &str) -> Result<Vec<String>, Error> {
        if self.is_zip() {
            let mut zip = lock(&self.zip);
            let files = opened(&mut zip, || Zip::open(&self.path))?.folders.get(folder);
            return Ok(files.into_iter().flat_map(HashMap::keys).cloned().collect());
        }
        let folder = self.path.join(folder);
        if folder.exists() {
            names_in(&folder).map_err(|cause| Error::unreadable(&folder, cause))
        } else {
            Ok(Vec::new())
        }
    }
}

impl Zip {
    fn open(path: &Path) -> Result<Self, Error> {
        let archive = ZipArchive::new(open_file(path)?).map_err(|cause| damaged(path, cause))?;
        let mut folders: HashMap<_, HashMap<_, _>> = HashMap::new();
        for (place, name) in archive.file_names().enumerate() {
            let name = name.map_err(|cause| damaged(path, cause))?;
            let mut parts = name.rsplit('/').map(String::from);
            let (name, folder) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
            folders.entry(folder).or_default().insert(name, place);
        }
        Ok(Self { archive, folders })
    }
}

impl Videos {
    fn open(path: &Path) -> Result<Self, Error> {
        let mut archive = tar::Archive::new(open_file(path)?);
        let span = |entry: io::Result<tar::Entry<_>>| {
            let entry = entry?;
            let name = entry.path()?.file_stem().unwrap_or_default().to_string_lossy().into_owned();
            Ok((name, (entry.raw_file_position(), entry.size())))
        };
        let spans = archive.entries_with_seek().and_then(|entries| entries.map(span).collect());
        Ok(Self { spans: spans.map_err(|cause| damaged(path, cause))?, playing: None })
    }

    /// A demuxer must seek in a video, so it gets a file of its own.
    fn play(&self, path: &Path, name: &str) -> Result<Playing, Error> {
        let &(start, length) =
            self.spans.get(name).ok_or_else(|| damaged(path, format_args!("it has no {name}.mp4")))?;
        let (mut archive, unwritable) = (open_file(path)?, |cause| Error::write(&std::env::temp_dir(), cause));
        archive.seek(SeekFrom::Start(start)).map_err(|cause| damaged(path, cause))?;
        let mut copy = NamedTempFile::with_suffix(format!("-{name}.mp4")).map_err(unwritable)?;
        if io::copy(&mut archive.take(length.min(MOST_BYTES)), &mut copy).map_err(unwritable)? < length {
            return Err(damaged(path, format_args!("{name}.mp4 is cut short, or over a gigabyte")));
        }
        Ok(Playing { name: name.into(), next: 0, source: video::open(copy.path())?, _copy: copy })
    }

    /// Quick only when frames are asked for in order.
    fn frame(&mut self, path: &Path, name: &str, number: u64) -> Result<Frame, Error> {
        let current = self.playing.take().filter(|playing| playing.name == name && playing.next <= number);
        let mut playing = current.map_or_else(|| self.play(path, name), Ok)?;
        loop {
            let ended = || damaged(path, format_args!("{name}.mp4 ends before frame {number}"));
            let frame = playing.source.next_frame()?.ok_or_else(ended)?;
            playing.next += 1;
            if playing.next > number {
                self.playing = Some(playing);
                return Ok(Frame { time: None, ..frame });
            }
        }
    }
}

impl File {
    /// For messages. One in an archive is shown as if that were a folder.
    pub fn path(&self) -> PathBuf {
        self.store.path.join(&self.name)
    }

    fn folder_and_name(&self) -> (&str, &str) {
        self.name.to_str().and_then(|name| name.split_once('/')).unwrap_or_default()
    }

    fn open(&self) -> Result<Box<dyn Seekable>, Error> {
        let path = self.path();
        if !self.store.is_zip() {
            return Ok(Box::new(open_file(&path)?));
        }
        let ((folder, name), mut zip, mut bytes) = (self.folder_and_name(), lock(&self.store.zip), Vec::new());
        let zip = opened(&mut zip, || Zip::open(&self.store.path))?;
        let place =
            zip.folders.get(folder).and_then(|files| files.get(name)).ok_or_else(|| damaged(&path, "no such file"))?;
        let member = zip.archive.by_index(*place).map_err(|cause| damaged(&path, cause))?;
        member.take(MOST_BYTES).read_to_end(&mut bytes).map_err(|cause| damaged(&path, cause))?;
        Ok(Box::new(Cursor::new(bytes)))
    }

    pub fn image(&self) -> Result<Frame, Error> {
        if !self.store.holds_videos() {
            return decode_image(&self.path(), &mut *self.open()?);
        }
        let ((video, name), mut videos) = (self.folder_and_name(), lock(&self.store.videos));
        let number = name.split('_').next().and_then(|number| number.parse().ok());
        let number = number
            .ok_or_else(|| Error::unusable(&self.path(), "its label has no frame number", "remove that label"))?;
        opened(&mut videos, || Videos::open(&self.store.path))?.frame(&self.store.path, video, number)
    }

    /// Its grey values or palette indices.
    pub fn values(&self) -> Result<Mask, Error> {
        decode_label(&self.path(), &mut *self.open()?)
    }
}

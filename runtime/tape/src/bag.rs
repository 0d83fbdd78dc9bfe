//! One image topic of a ROS 2 bag, or of a recording, as a source of frames.

use std::{
    collections::{BTreeMap, VecDeque},
    io::{Read, Seek},
    path::{Path, PathBuf},
};

use acclimate_pipelines::{Error, Frame, FrameRate, Source, has_extension, list_files, open_file};
use acclimate_ros::wire::is_image;
use mcap::sans_io::{SummaryReadEvent, SummaryReader, SummaryReaderOptions};

use crate::reader::{Item, Reader, damaged, unusable};

const EXTENSIONS: &[&str] = &["mcap"];

pub struct Bag {
    /// Those that have not been opened yet.
    files: VecDeque<PathBuf>,
    reader: Option<Reader>,
    topic: String,
    frames: u64,
    /// Those of them that have been read.
    read: u64,
    given: PathBuf,
    /// From the first message to the last.
    seconds: f64,
}

/// What a file holds.
#[derive(Default)]
struct Contents {
    /// The messages of each image topic.
    topics: BTreeMap<String, u64>,
    seconds: f64,
}

/// The files of `FILE.mcap` or of a folder of such, and the topic that follows any `#`.
fn split(given: &Path) -> (Vec<PathBuf>, Option<&str>) {
    let parts = given.to_str().filter(|_| !given.exists()).and_then(|text| text.rsplit_once('#'));
    let (path, topic) = parts.map_or((given, None), |(path, topic)| (Path::new(path), Some(topic)));
    let files = if path.is_dir() { list_files(path, EXTENSIONS).unwrap_or_default() } else { vec![path.into()] };
    // Pictures, and a leg's images, come before a recording that has been left beside them.
    let has_images =
        || path.is_dir() && (acclimate_pipelines::list_images(path).is_ok() || path.join("images").is_dir());
    (files.into_iter().filter(|file| has_extension(file, EXTENSIONS) && !has_images()).collect(), topic)
}

pub fn is_bag(given: &Path) -> bool {
    !split(given).0.is_empty()
}

impl Bag {
    pub fn open(given: &Path) -> Result<Self, Error> {
        let ((files, asked), mut all) = (split(given), Contents::default());
        for file in &files {
            let Contents { topics, seconds } = indexed(file).map_or_else(|| counted(file), Ok)?;
            topics.into_iter().for_each(|(topic, count)| *all.topics.entry(topic).or_default() += count);
            all.seconds += seconds;
        }
        all.topics.retain(|_, count| *count > 0);
        let is_asked = |topic: &str| asked.is_none_or(|asked| asked.trim_matches('/') == topic.trim_matches('/'));
        let chosen: Vec<_> = all.topics.iter().filter(|(topic, _)| is_asked(topic)).collect();
        let &[(topic, &frames)] = &chosen[..] else {
            let topics = all.topics.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
            return Err(match topics.is_empty() {
                true => unusable(given, "it holds no images", "record sensor_msgs/Image or CompressedImage, in ROS 2"),
                false => unusable(given, format!("its images are on {topics}"), "choose one, as in drive.mcap#/topic"),
            });
        };
        Ok(Self {
            files: files.into(),
            reader: None,
            topic: topic.clone(),
            frames,
            read: 0,
            given: given.into(),
            seconds: all.seconds,
        })
    }

    /// Refuses a bag that has ended after fewer frames than its index has.
    pub fn check_ending(&self, read: u64) -> Result<(), Error> {
        let lack = || damaged(&self.given, format!("only {read} of its {} frames are there", self.frames));
        if read < self.frames { Err(lack()) } else { Ok(()) }
    }
}

/// `None` unless the file ends in an index with counts.
fn indexed(path: &Path) -> Option<Contents> {
    let mut file = open_file(path).ok()?;
    let length = file.get_ref().metadata().ok()?.len();
    let options = SummaryReaderOptions::default().with_file_size(length).with_record_length_limit(length as usize);
    let mut reader = SummaryReader::new_with_options(options);
    while let Some(event) = reader.next_event() {
        match event.ok()? {
            SummaryReadEvent::ReadRequest(bytes) => {
                let read = file.read(reader.insert(bytes)).ok()?;
                reader.notify_read(read);
            }
            SummaryReadEvent::SeekRequest(to) => reader.notify_seeked(file.seek(to).ok()?),
        }
    }
    let summary = reader.finish()?;
    let stats = summary.stats.filter(|stats| !stats.channel_message_counts.is_empty())?;
    let seconds = stats.message_end_time.saturating_sub(stats.message_start_time) as f64 / 1e9;
    let mut contents = Contents { seconds, ..Contents::default() };
    for (id, count) in &stats.channel_message_counts {
        let channel = summary.channels.get(id)?;
        if channel.message_encoding == "cdr" && channel.schema.as_ref().is_some_and(|schema| is_image(&schema.name)) {
            let total = contents.topics.entry(channel.topic.clone()).or_default();
            *total = total.saturating_add(*count).min(u32::MAX.into());
        }
    }
    Some(contents)
}

fn counted(path: &Path) -> Result<Contents, Error> {
    let (mut reader, mut contents, mut first) = (Reader::open(path)?, Contents::default(), None);
    while let Some(item) = reader.next_item()? {
        if let Item::Message(message) = item
            && message.is_image()
        {
            *contents.topics.entry(message.topic.into()).or_default() += 1;
            contents.seconds = message.logged.saturating_sub(*first.get_or_insert(message.logged)).as_secs_f64();
        }
    }
    if reader.is_cut {
        log::warn!("{}: it breaks off, as when its recorder was killed; what came before is used", path.display());
    }
    Ok(contents)
}

impl Source for Bag {
    fn next_frame(&mut self) -> Result<Option<Frame>, Error> {
        loop {
            match self.reader.as_mut().map(Reader::next_item).transpose()?.flatten() {
                Some(Item::Message(message)) if message.topic == self.topic && message.is_image() => {
                    self.read += 1;
                    return message.frame().map(Some);
                }
                Some(_) => {}
                None => {
                    self.reader = self.files.pop_front().as_deref().map(Reader::open).transpose()?;
                    if self.reader.is_none() {
                        return self.check_ending(self.read).map(|()| None);
                    }
                }
            }
        }
    }

    fn frame_count(&self) -> Option<u64> {
        Some(self.frames)
    }

    /// The mean.
    fn frame_rate(&self) -> Option<FrameRate> {
        let rate = (self.frames - 1) as f64 / self.seconds;
        (0.01..=1000.0).contains(&rate).then(|| FrameRate { frames: (100.0 * rate).round() as u32, seconds: 100 })
    }
}

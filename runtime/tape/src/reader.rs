//! Reads an MCAP file from start to end, a chunk at a time.

use std::{
    collections::HashMap,
    fmt::Display,
    fs::File,
    io::{BufReader, Read},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    time::Duration,
};

use acclimate_pipelines::{Error, Frame, open_file};
use acclimate_ros::wire::{decode_image, is_image};
use mcap::{
    MAGIC, McapError,
    records::Record,
    sans_io::{LinearReadEvent, LinearReader, LinearReaderOptions},
};

/// Of a chunk, once unpacked. A frame of the largest size takes 192 MiB.
const MOST_CHUNK: usize = 1 << 30;

pub enum Item<'a> {
    Attachment(String, Vec<u8>),
    Message(Message<'a>),
}

pub struct Message<'a> {
    pub topic: &'a str,
    /// Since 1970.
    pub logged: Duration,
    pub data: &'a [u8],
    kind: &'a str,
    path: &'a Path,
}

pub struct Reader {
    path: PathBuf,
    file: BufReader<File>,
    records: LinearReader,
    schemas: HashMap<u16, String>,
    /// The topic and the type of each.
    channels: HashMap<u16, (String, String)>,
    data: Vec<u8>,
    /// Whether it ends as a finished file does. If not, whatever cannot be read is where a kill or a power cut fell.
    is_finished: bool,
    /// Whether the file has turned out to break off, as it does when its writer was killed.
    pub is_cut: bool,
}

pub fn unusable(path: &Path, problem: impl Display, remedy: &'static str) -> Error {
    Error::Unusable { path: path.into(), problem: problem.to_string(), remedy }
}

pub fn damaged(path: &Path, problem: impl Display) -> Error {
    unusable(path, format!("not a readable MCAP file ({problem})"), "copy or record it again")
}

impl Message<'_> {
    pub fn is_image(&self) -> bool {
        is_image(self.kind)
    }

    pub fn frame(&self) -> Result<Frame, Error> {
        decode_image(self.kind, self.data).map_err(|problem| {
            let problem = format!("the image on {} at {:.3} s: {problem}", self.topic, self.logged.as_secs_f64());
            unusable(self.path, problem, "choose another topic, or convert it")
        })
    }
}

impl Reader {
    pub fn open(path: &Path) -> Result<Self, Error> {
        let file = open_file(path)?;
        // An attachment is never packed, so the file's length bounds it.
        let length = file.get_ref().metadata().map_or(0, |metadata| metadata.len() as usize);
        let (mut ending, at) = ([0; MAGIC.len()], length.saturating_sub(MAGIC.len()) as u64);
        let is_finished = file.get_ref().read_exact_at(&mut ending, at).is_ok() && ending == MAGIC;
        let options = LinearReaderOptions::default().with_prevalidate_chunk_crcs(true);
        Ok(Self {
            path: path.into(),
            file,
            records: LinearReader::new_with_options(options.with_record_length_limit(length.max(MOST_CHUNK))),
            schemas: HashMap::new(),
            channels: HashMap::new(),
            data: Vec::new(),
            is_finished,
            is_cut: false,
        })
    }

    /// `None` from the end on, or from where it breaks off.
    pub fn next_item(&mut self) -> Result<Option<Item<'_>>, Error> {
        let path = &self.path;
        let header = loop {
            let record = match self.records.next_event() {
                None => return Ok(None),
                Some(Err(error)) => Err(error),
                Some(Ok(LinearReadEvent::ReadRequest(bytes))) => {
                    let read = self.file.read(self.records.insert(bytes.min(16 << 20)));
                    self.records.notify_read(read.map_err(|error| damaged(path, error))?);
                    continue;
                }
                Some(Ok(LinearReadEvent::Record { opcode, data })) => mcap::parse_record(opcode, data),
            };
            self.is_cut =
                !self.is_finished && record.as_ref().is_err_and(|error| !matches!(error, McapError::BadMagic));
            if self.is_cut {
                return Ok(None);
            }
            match record.map_err(|error| damaged(path, error))? {
                Record::Schema { header, .. } => drop(self.schemas.insert(header.id, header.name)),
                Record::Channel(channel) => {
                    let kind = self.schemas.get(&channel.schema_id).filter(|_| channel.message_encoding == "cdr");
                    self.channels.insert(channel.id, (channel.topic, kind.cloned().unwrap_or_default()));
                }
                Record::Attachment { header, data, .. } => return Ok(Some(Item::Attachment(header.name, data.into()))),
                Record::Message { header, data } => {
                    data.as_ref().clone_into(&mut self.data);
                    break header;
                }
                _ => {}
            }
        };
        let (topic, kind) =
            self.channels.get(&header.channel_id).ok_or_else(|| damaged(path, "a channel is missing"))?;
        let logged = Duration::from_nanos(header.log_time);
        Ok(Some(Item::Message(Message { topic, kind, logged, data: &self.data, path })))
    }
}

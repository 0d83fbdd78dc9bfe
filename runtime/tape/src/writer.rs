//! Writes an MCAP file from start to end, so that any part of it that reached the disk can be read.

use std::{
    collections::BTreeMap,
    io::{self, Seek, Write},
    time::SystemTime,
};

use acclimate_pipelines::Frame;
use acclimate_ros::wire::{IMAGE_DEFINITION, IMAGE_TYPE, encode_image};
use mcap::{Attachment, Compression, McapError, WriteOptions, records::MessageHeader};

const IMAGES: &str = "/acclimate/image";
const CHUNK_BYTES: u64 = 4 << 20;

pub struct Writer<W: Write + Seek>(mcap::Writer<W>);

fn plain(error: McapError) -> io::Error {
    if let McapError::Io(error) = error { error } else { io::Error::other(error) }
}

fn nanoseconds(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_nanos() as u64)
}

impl<W: Write + Seek> Writer<W> {
    pub fn new(to: W) -> io::Result<Self> {
        let options = WriteOptions::new().library("acclimate").compression(Some(Compression::Lz4));
        options.chunk_size(Some(CHUNK_BYTES)).disable_seeking(true).create(to).map(Self).map_err(plain)
    }

    pub fn attach(&mut self, name: &str, media_type: &str, data: &[u8]) -> io::Result<()> {
        let (name, media_type, data) = (name.into(), media_type.into(), data.into());
        self.0.attach(&Attachment { log_time: 0, create_time: 0, name, media_type, data }).map_err(plain)
    }

    /// `times` are when it is logged, and when it was captured.
    pub fn frame(&mut self, frame: Frame, camera: &str, sequence: u64, times: [SystemTime; 2]) -> io::Result<()> {
        let schema = self.0.add_schema(IMAGE_TYPE, "ros2msg", IMAGE_DEFINITION.as_bytes()).map_err(plain)?;
        let channel_id = self.0.add_channel(schema, IMAGES, "cdr", &BTreeMap::new()).map_err(plain)?;
        let [log_time, publish_time] = times.map(nanoseconds);
        let header = MessageHeader { channel_id, sequence: sequence as u32, log_time, publish_time };
        self.0.write_to_known_channel(&header, &encode_image(frame, times[1], camera)).map_err(plain)
    }

    pub fn note(&mut self, topic: &str, json: &[u8], logged: SystemTime) -> io::Result<()> {
        let schema = self.0.add_schema("acclimate.Note", "jsonschema", br#"{"type":"object"}"#).map_err(plain)?;
        let channel_id = self.0.add_channel(schema, topic, "json", &BTreeMap::new()).map_err(plain)?;
        let time = nanoseconds(logged);
        let header = MessageHeader { channel_id, sequence: 0, log_time: time, publish_time: time };
        self.0.write_to_known_channel(&header, json).map_err(plain)
    }

    /// What has been written so far will outlast a kill.
    pub fn flush(&mut self) -> io::Result<()> {
        self.0.flush().map_err(plain)
    }

    /// Adds the index.
    pub fn finish(mut self) -> io::Result<W> {
        self.0.finish().map_err(plain).map(|_| self.0.into_inner())
    }

    /// Gives it up after a failure. Dropping it would try to finish it.
    pub fn abandon(self) {
        self.0.into_inner();
    }
}

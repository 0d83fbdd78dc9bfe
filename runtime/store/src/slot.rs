//! Reads one slot file and tells damage from errors.

use std::fs::{self, File};
use std::hash::Hasher;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use twox_hash::XxHash3_64;

use crate::Error;
use crate::header::{self, Header, Refusal};

/// A slot file, as far as its header and its length tell.
pub struct Slot {
    pub path: PathBuf,
    /// The header, or the damage found.
    pub header: Result<Header, String>,
}

impl Slot {
    /// Reads the header alone. `None` is an empty slot.
    pub fn inspect(path: PathBuf) -> Result<Option<Self>, Error> {
        let (bytes, file_length) = match read_start(&path) {
            Ok(start) => start,
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
            Err(cause) => return Err(Error::Read { slot: path, cause }),
        };
        let held = file_length.saturating_sub(header::LENGTH as u64);
        let header = match bytes.first_chunk().map(Header::decode) {
            None => Err(format!("its {file_length} bytes are too few for a header")),
            Some(Err(Refusal::Damaged(cause))) => Err(cause.to_owned()),
            Some(Err(Refusal::Newer(version))) => return Err(Error::NewerFormat { slot: path, version }),
            Some(Ok(Header { payload_length, .. })) if payload_length != held => {
                Err(format!("it holds {held} bytes of payload where its header declares {payload_length}"))
            }
            Some(Ok(header)) => Ok(header),
        };
        Ok(Some(Self { path, header }))
    }

    /// The payload, unless it fails its checksum.
    pub fn load(&self, header: &Header) -> Result<Option<Vec<u8>>, Error> {
        self.with_payload(header, |mut file| {
            let mut payload = Vec::new();
            // `inspect` has checked this length against the checksum and against the file.
            payload.try_reserve_exact(usize::try_from(header.payload_length).unwrap_or(usize::MAX))?;
            file.read_to_end(&mut payload)?;
            Ok((header::checksum(&payload) == header.payload_checksum).then_some(payload))
        })
    }

    /// Whether the payload passes its checksum, without holding it in memory.
    pub fn verify(&self, header: &Header) -> Result<bool, Error> {
        self.with_payload(header, |file| {
            let mut reader = BufReader::with_capacity(1 << 20, file);
            let mut hasher = XxHash3_64::new();
            while let chunk @ [_, ..] = reader.fill_buf()? {
                hasher.write(chunk);
                let length = chunk.len();
                reader.consume(length);
            }
            Ok(hasher.finish() == header.payload_checksum)
        })
    }

    fn with_payload<T>(&self, header: &Header, read: impl FnOnce(io::Take<File>) -> io::Result<T>) -> Result<T, Error> {
        File::open(&self.path)
            .and_then(|mut file| {
                file.seek(SeekFrom::Start(header::LENGTH as u64))?;
                read(file.take(header.payload_length))
            })
            .map_err(|cause| Error::Read { slot: self.path.clone(), cause })
    }
}

/// Up to a header's worth of bytes, and the file's length.
fn read_start(path: &Path) -> io::Result<(Vec<u8>, u64)> {
    let metadata = fs::metadata(path)?;
    // Opening a named pipe would block for ever.
    if !metadata.is_file() {
        return Err(io::Error::new(ErrorKind::InvalidInput, "not a regular file"));
    }
    let mut bytes = Vec::new();
    File::open(path)?.take(header::LENGTH as u64).read_to_end(&mut bytes)?;
    Ok((bytes, metadata.len()))
}

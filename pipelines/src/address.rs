//! Where a camera is, as the user wrote it.

use std::ffi::OsString;
use std::fmt;
use std::net::SocketAddr;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use crate::{Error, hide_passwords};

const FORMS: &str = "name /dev/videoN, a URI such as rtsp://HOST/PATH, csi://N or gst:PIPELINE";

/// `/dev/videoN`, `rtsp://...` or another URI, `csi://N` or `gst:PIPELINE`. It is shown without its passwords.
#[derive(Clone, PartialEq, Eq)]
pub struct Address {
    pub(crate) text: String,
    pub(crate) kind: Kind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Device,
    Csi(u32),
    /// Where H.264 comes in.
    Rtp(SocketAddr),
    Uri,
    Pipeline,
}

impl Address {
    /// Whether the text is meant as a camera, and not as a file, a folder or the simulator. It may still not parse.
    pub fn is_camera(text: &str) -> bool {
        // A udev rule can give a camera any name under /dev. These folders there hold files.
        let is_file = ["shm/", "fd/", "std", "null", "zero"].map(|name| format!("/dev/{name}"));
        let is_device = text.starts_with("/dev/") && !is_file.iter().any(|start| text.starts_with(start));
        is_device || text.starts_with("gst:") || split_uri(text).is_some_and(|(scheme, _)| scheme != "file")
    }
}

impl FromStr for Address {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let refuse = |problem| Error::unusable(Path::new(&hide_passwords(text)), problem, FORMS);
        let kind =
            match (text.strip_prefix("gst:"), split_uri(text)) {
                _ if !Self::is_camera(text) => return Err(refuse("not a camera's address")),
                _ if text.contains('\0') => return Err(refuse("the address holds a NUL character")),
                (Some(pipeline), _) if pipeline.trim().is_empty() => return Err(refuse("the pipeline is empty")),
                (Some(_), _) => Kind::Pipeline,
                (_, Some((_, ""))) => return Err(refuse("nothing follows the ://")),
                (_, Some((scheme, sensor))) if scheme == "csi" => {
                    Kind::Csi(sensor.parse::<u8>().map_err(|_| refuse("the sensor is not a number up to 255"))?.into())
                }
                // With a query, it is for GStreamer's own source.
                (_, Some((scheme, place))) if scheme == "rtp" && !place.contains('?') => {
                    let place = place.trim_end_matches('/').to_lowercase().replace("localhost", "127.0.0.1");
                    let place = place.parse().ok().filter(|place: &SocketAddr| place.port() > 0);
                    let remedy = "give this machine's address and a port, as in rtp://0.0.0.0:5004";
                    Kind::Rtp(place.ok_or_else(|| {
                        Error::unusable(Path::new(&hide_passwords(text)), "nowhere to listen", remedy)
                    })?)
                }
                (_, Some(_)) => Kind::Uri,
                (None, None) => Kind::Device,
            };
        Ok(Self { text: text.to_owned(), kind })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(&hide_passwords(&self.text))
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        hide_passwords(&self.text).fmt(formatter)
    }
}

/// The scheme in lower case, and what follows `://`.
pub fn split_uri(text: &str) -> Option<(String, &str)> {
    let (scheme, rest) = text.split_once("://")?;
    let is_scheme = scheme.starts_with(|c: char| c.is_ascii_alphabetic())
        && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c));
    is_scheme.then(|| (scheme.to_ascii_lowercase(), rest))
}

/// The path that a `file://` URI names, if this is one.
pub fn path_of_file_uri(uri: &Path) -> Option<Result<PathBuf, Error>> {
    let (_, rest) = split_uri(uri.to_str()?).filter(|(scheme, _)| scheme == "file")?;
    let path = rest.strip_prefix("localhost").unwrap_or(rest);
    Some(if path.starts_with('/') {
        Ok(OsString::from_vec(unescape(path)).into())
    } else {
        Err(Error::unusable(uri, "not a file on this machine", "write file:///PATH, with three slashes"))
    })
}

/// Undoes percent escapes. A `%` that starts none, or one of NUL, stays.
pub fn unescape(text: &str) -> Vec<u8> {
    let mut parts = text.split('%');
    let mut bytes = Vec::from(parts.next().unwrap_or_default());
    for part in parts {
        let digits = part.get(..2).filter(|digits| digits.bytes().all(|digit| digit.is_ascii_hexdigit()));
        let (byte, rest) = match digits.and_then(|digits| u8::from_str_radix(digits, 16).ok()) {
            Some(byte @ 1..) => (byte, &part[2..]),
            _ => (b'%', part),
        };
        bytes.push(byte);
        bytes.extend_from_slice(rest.as_bytes());
    }
    bytes
}

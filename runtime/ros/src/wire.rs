//! Image messages as the bytes that a bag holds.

use std::time::SystemTime;

use acclimate_pipelines::Frame;
use byteorder::{BigEndian, LittleEndian};

use crate::{
    decode::Picture,
    messages::{CompressedImage, Header, RawImage},
};

pub const IMAGE_TYPE: &str = "sensor_msgs/msg/Image";
const COMPRESSED_TYPE: &str = "sensor_msgs/msg/CompressedImage";

/// Its fields, as a bag's schema gives them.
pub const IMAGE_DEFINITION: &str = "\
std_msgs/Header header\nuint32 height\nuint32 width\nstring encoding\nuint8 is_bigendian\nuint32 step\nuint8[] data
================================================================================
MSG: std_msgs/Header\nbuiltin_interfaces/Time stamp\nstring frame_id
================================================================================
MSG: builtin_interfaces/Time\nint32 sec\nuint32 nanosec\n";

/// Whether messages of this type are images.
pub fn is_image(kind: &str) -> bool {
    [IMAGE_TYPE, COMPRESSED_TYPE].iter().any(|known| kind == *known || kind == known.replace("/msg/", "/"))
}

pub fn decode_image(kind: &str, bytes: &[u8]) -> Result<Frame, String> {
    if kind.ends_with("CompressedImage") { decode::<CompressedImage>(bytes) } else { decode::<RawImage>(bytes) }
}

fn decode<M: Picture>(bytes: &[u8]) -> Result<Frame, String> {
    let message = match bytes {
        [0, 0, _, _, body @ ..] => cdr_encoding::from_bytes::<M, BigEndian>(body).ok(),
        [0, 1, _, _, body @ ..] => cdr_encoding::from_bytes::<M, LittleEndian>(body).ok(),
        _ => None,
    };
    let (message, _) = message.ok_or_else(|| format!("it is not a whole {} in plain CDR", M::TYPE.join("/")))?;
    message.decode().map(|(_, frame)| frame)
}

pub fn encode_image(frame: Frame, captured: SystemTime, frame_id: &str) -> Vec<u8> {
    let (Frame { width, height, rgb: data, .. }, header) = (frame, Header::new(captured, frame_id));
    let mut bytes = Vec::with_capacity(data.len() + frame_id.len() + 64);
    let image = RawImage { header, height, width, encoding: "rgb8".into(), is_bigendian: 0, step: 3 * width, data };
    bytes.extend([0, 1, 0, 0]);
    cdr_encoding::to_writer::<_, LittleEndian, _>(&mut bytes, &image).expect("memory can be written");
    bytes
}

//! PNG files whose pixel values are classes: labels in, masks out.

use std::fs;
use std::io::Cursor;
use std::path::Path;

use png::{BitDepth, ColorType, Compression, DecodingError, EncodingError, Filter};

use crate::frame::check_declared_size;
use crate::source::{Seekable, open_file};
use crate::{Error, Mask, Palette};

const REMEDY: &str = "save labels as grey or palette PNG files whose values are the classes";

/// Reads a PNG's grey values or palette indices, never its colours.
pub fn read_label(path: &Path) -> Result<Mask, Error> {
    decode_label(path, &mut open_file(path)?)
}

/// As `read_label`, from a file's bytes. Errors call it `name`.
pub fn decode_mask(png: &[u8], name: &Path) -> Result<Mask, Error> {
    decode_label(name, &mut Cursor::new(png))
}

pub fn decode_label(path: &Path, file: &mut dyn Seekable) -> Result<Mask, Error> {
    let undecodable = |cause: DecodingError| Error::unusable(path, format!("not a readable PNG: {cause}"), REMEDY);
    let mut decoder = png::Decoder::new(file);
    let (width, height) = decoder.read_header_info().map_err(undecodable)?.size();
    check_declared_size(path, width, height)?;
    let mut reader = decoder.read_info().map_err(undecodable)?;
    let mut bytes = vec![0; reader.output_buffer_size().unwrap_or(0)];
    let info = reader.next_frame(&mut bytes).map_err(undecodable)?;
    if (info.width, info.height) != (width, height) {
        return Err(Error::unusable(path, "an animation, not a label", REMEDY));
    }

    let channels = info.color_type.samples();
    if channels == 1 && info.bit_depth == BitDepth::Eight {
        return Ok(Mask { width, height, classes: bytes });
    }
    let is_colour = matches!(info.color_type, ColorType::Rgb | ColorType::Rgba);
    let mut classes = Vec::with_capacity(width as usize * height as usize);
    for (y, row) in bytes.chunks_exact(info.line_size).enumerate() {
        for x in 0..width as usize {
            let channel = |index| sample(row, x * channels + index, info.bit_depth);
            let value = channel(0);
            if is_colour && (channel(1), channel(2)) != (value, value) {
                let problem = format!("pixel ({x}, {y}) is the colour ({value}, {}, {})", channel(1), channel(2));
                return Err(Error::unusable(path, problem, REMEDY));
            }
            let too_large = |_| Error::unusable(path, format!("pixel ({x}, {y}) is {value}, above 255"), REMEDY);
            classes.push(u8::try_from(value).map_err(too_large)?);
        }
    }
    Ok(Mask { width, height, classes })
}

/// One sample of a packed row, unscaled.
fn sample(row: &[u8], index: usize, depth: BitDepth) -> u16 {
    if depth == BitDepth::Sixteen {
        return u16::from_be_bytes([row[2 * index], row[2 * index + 1]]);
    }
    let (bits, start) = (depth as usize, index * depth as usize);
    u16::from(row[start / 8] << (start % 8) >> (8 - bits))
}

/// Writes an indexed 8-bit PNG whose values are the classes. The folder must exist.
pub fn write_mask(path: &Path, mask: &Mask, palette: &Palette) -> Result<(), Error> {
    fs::write(path, encode_mask(mask, palette)?).map_err(|cause| Error::write(path, cause))
}

/// The bytes that `write_mask` writes.
pub fn encode_mask(mask: &Mask, palette: &Palette) -> Result<Vec<u8>, Error> {
    mask.check()?;
    encode(mask, palette, None).map_err(|cause| Error::Shape(format!("a mask cannot be compressed: {cause}")))
}

/// `note` goes into a text chunk, before the pixels.
pub fn encode(mask: &Mask, palette: &Palette, note: Option<String>) -> Result<Vec<u8>, EncodingError> {
    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, mask.width, mask.height);
    encoder.set_color(ColorType::Indexed);
    encoder.set_palette(palette.colours().as_flattened());
    // The fast compressor finds only runs of zeros, and a mask's rows mostly repeat the row above.
    encoder.set_compression(Compression::Fastest);
    encoder.set_filter(Filter::Up);
    note.map_or(Ok(()), |note| encoder.add_itxt_chunk("acclimate".to_owned(), note))?;
    let mut writer = encoder.write_header()?;
    writer.write_image_data(&mask.classes)?;
    writer.finish()?;
    Ok(bytes)
}

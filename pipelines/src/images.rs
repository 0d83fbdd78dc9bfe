//! Still images, and folders of them, as frames.

use std::fs;
use std::path::{Path, PathBuf};

use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader};

use crate::frame::check_declared_size;
use crate::source::{Seekable, has_extension, open_file};
use crate::{Error, Frame, FrameRate, Source};

pub const EXTENSIONS: &[&str] =
    &["png", "jpg", "jpeg", "bmp", "pnm", "ppm", "pgm", "pbm", "pam", "webp", "tif", "tiff"];

/// The images of a folder in natural order, without hidden files, other files and subfolders. An error if none.
pub fn list_images(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    let images = list_files(folder, EXTENSIONS)?;
    if images.is_empty() {
        let remedy = "name the folder that directly holds the PNG, JPEG, BMP, PNM, WebP or TIFF files";
        return Err(Error::unusable(folder, "no images in this folder", remedy));
    }
    Ok(images)
}

/// The files of a folder that have one of these extensions and are not hidden, in natural order.
pub fn list_files(folder: &Path, extensions: &[&str]) -> Result<Vec<PathBuf>, Error> {
    let unreadable = |cause| Error::unreadable(folder, cause);
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).map_err(unreadable)? {
        let entry = entry.map_err(unreadable)?;
        let (name, path) = (entry.file_name().to_string_lossy().into_owned(), entry.path());
        if !name.starts_with('.') && has_extension(&path, extensions) && !path.is_dir() {
            files.push((natural_key(&name), path));
        }
    }
    files.sort();
    Ok(files.into_iter().map(|(_, path)| path).collect())
}

/// The name in lower case, with each run of digits preceded by its length, so that numbers sort by value.
fn natural_key(name: &str) -> Vec<u8> {
    let mut key = Vec::new();
    for run in name.to_lowercase().as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()) {
        let digits = &run[run.iter().take_while(|&&byte| byte == b'0').count()..];
        if run[0].is_ascii_digit() {
            key.extend([b'0', u8::try_from(digits.len()).unwrap_or(u8::MAX)]);
        }
        key.extend(digits);
    }
    key
}

/// Reads an image of any supported format, told by its content, as upright 8-bit RGB.
pub fn read_image(path: &Path) -> Result<Frame, Error> {
    decode_image(path, &mut open_file(path)?)
}

pub fn decode_image(path: &Path, file: &mut dyn Seekable) -> Result<Frame, Error> {
    let undecodable = |cause: ImageError| {
        let problem = format!("not a readable image: {cause}");
        Error::unusable(path, problem, "replace it with an intact PNG, JPEG, BMP, PNM, WebP or TIFF file")
    };
    let (is_jpeg, mut jpeg) = (reader(path, file)?.format() == Some(ImageFormat::Jpeg), Vec::new());
    if is_jpeg {
        file.read_to_end(&mut jpeg).and_then(|_| file.rewind()).map_err(|cause| Error::unreadable(path, cause))?;
    }
    let mut decoder = reader(path, file)?.into_decoder().map_err(undecodable)?;
    let (width, height) = decoder.dimensions();
    check_declared_size(path, width, height)?;
    if is_jpeg && is_cut_jpeg(&jpeg) {
        return Err(Error::unusable(path, "the image is truncated", "copy it again"));
    }
    // Broken metadata is no reason to refuse good pixels.
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    let image = DynamicImage::from_decoder(decoder).map_err(undecodable)?;
    Ok(Frame::upright(image.into_rgb8(), orientation, None))
}

/// The frame as a PNG file.
pub fn encode_image(frame: &Frame) -> Result<Vec<u8>, Error> {
    frame.check()?;
    let mut file = std::io::Cursor::new(Vec::new());
    image::write_buffer_with_format(
        &mut file,
        &frame.rgb,
        frame.width,
        frame.height,
        image::ColorType::Rgb8,
        ImageFormat::Png,
    )
    .map_err(|cause| Error::Shape(cause.to_string()))?;
    Ok(file.into_inner())
}

/// Whether a JPEG lacks its end marker. The decoder would paint the missing part grey and say nothing.
fn is_cut_jpeg(mut bytes: &[u8]) -> bool {
    loop {
        bytes = match *bytes {
            [0xff, 0xd8, ..] => &bytes[2..],
            // Metadata is stepped over, as a thumbnail in it has an end marker of its own.
            [0xff, 0xe0..=0xef, high, low, ..] => {
                bytes.get(2 + usize::from(u16::from_be_bytes([high, low]))..).unwrap_or_default()
            }
            _ => return !bytes.windows(2).rev().any(|pair| pair == [0xff, 0xd9]),
        }
    }
}

/// Whether a file is, or claims to be, a still image.
pub fn is_image(path: &Path) -> Result<bool, Error> {
    let starts_like_one = reader(path, &mut open_file(path)?)?.format().is_some_and(|format| format.reading_enabled());
    // A bare Motion JPEG stream starts as its first frame does.
    Ok(has_extension(path, EXTENSIONS) || (starts_like_one && !has_extension(path, &["mjpeg", "mjpg"])))
}

fn reader<'a>(path: &Path, file: &'a mut dyn Seekable) -> Result<ImageReader<&'a mut dyn Seekable>, Error> {
    ImageReader::new(file).with_guessed_format().map_err(|cause| Error::unreadable(path, cause))
}

/// A list of image files, decoded one at a time.
pub struct Images {
    count: u64,
    first: Option<Frame>,
    rest: std::vec::IntoIter<PathBuf>,
}

impl Images {
    /// Reads the first image at once, so that a source with nothing usable fails to open.
    pub fn open(paths: Vec<PathBuf>) -> Result<Self, Error> {
        let count = paths.len() as u64;
        let mut images = Self { count, first: None, rest: paths.into_iter() };
        images.first = images.next_frame()?;
        Ok(images)
    }
}

impl Source for Images {
    fn next_frame(&mut self) -> Result<Option<Frame>, Error> {
        self.first.take().map(Ok).or_else(|| self.rest.next().map(|path| read_image(&path))).transpose()
    }

    fn frame_count(&self) -> Option<u64> {
        Some(self.count)
    }

    fn frame_rate(&self) -> Option<FrameRate> {
        None
    }
}

//! Images, labels, masks and scaling, none of which needs GStreamer.

mod common;
mod datasets;

use std::collections::HashSet;
use std::fs::{self, File};
use std::path::Path;

use acclimate_pipelines::{
    Frame, Mask, Palette, Scaler, class_named, list_images, open, read_image, read_label, write_mask,
};
use common::{assert_pixel, assert_refused, frames, plain, plain_mask};
use image::{DynamicImage, ImageEncoder, ImageFormat, RgbImage};
use png::{BitDepth, ColorType};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tempfile::tempdir;

fn write_png(path: &Path, (width, height): (u32, u32), colour: ColorType, depth: BitDepth, rows: &[u8]) {
    let mut encoder = png::Encoder::new(File::create(path).unwrap(), width, height);
    encoder.set_color(colour);
    encoder.set_depth(depth);
    if colour == ColorType::Indexed {
        encoder.set_palette([200, 100, 50].repeat(1 << depth as u8));
    }
    encoder.write_header().unwrap().write_image_data(rows).unwrap();
}

fn palette(names: &[&str]) -> Palette {
    Palette::for_classes(&names.iter().map(|&name| name.to_owned()).collect::<Vec<_>>())
}

#[test]
fn a_folder_gives_its_images_in_natural_order() {
    let folder = tempdir().unwrap();
    assert_refused(open(folder.path()), "no images");
    let names = [
        "9.png",
        "frame.png",
        "frame1.PNG",
        "Frame2.Jpg",
        "frame003.png",
        "frame10.png",
        "frame10b.png",
        "Rue de l'été 2.JPG",
        "rue de l'été 10.jpeg",
    ];
    for (shade, name) in names.iter().enumerate() {
        write_png(&folder.path().join(name), (1, 1), ColorType::Grayscale, BitDepth::Eight, &[shade as u8]);
    }
    for stray in [".DS_Store", "._frame1.png", "notes.txt"] {
        fs::write(folder.path().join(stray), "x").unwrap();
    }
    fs::create_dir(folder.path().join("more.png")).unwrap();
    assert_eq!(list_images(folder.path()).unwrap(), names.map(|name| folder.path().join(name)));
    assert_eq!(frames(folder.path()), (0..9).map(|shade| plain(1, 1, [shade; 3])).collect::<Vec<_>>());
}

#[test]
fn formats_are_told_by_content_and_become_rgb() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("picture");
    let colour = DynamicImage::from(RgbImage::from_pixel(5, 3, [200, 100, 50].into()));
    let grey = DynamicImage::from(image::GrayImage::from_pixel(5, 3, [77].into()));
    use ImageFormat::{Bmp, Jpeg, Png, Pnm, Tiff, WebP};
    let mut cases = [Png, Jpeg, Bmp, Pnm, WebP, Tiff].map(|format| (colour.clone(), format, [200, 100, 50])).to_vec();
    cases.extend([(colour.to_rgba16().into(), Png, [200, 100, 50]), (grey.clone(), Png, [77; 3])]);
    cases.extend([(colour.to_rgba8().into(), Png, [200, 100, 50]), (colour.to_rgb16().into(), Tiff, [200, 100, 50])]);
    cases.extend([
        (grey.to_luma16().into(), Png, [77; 3]),
        (grey.to_luma_alpha8().into(), Png, [77; 3]),
        (grey, Jpeg, [77; 3]),
    ]);
    for (image, format, expected) in cases {
        image.save_with_format(&path, format).unwrap();
        let [frame] = &frames(&path)[..] else { panic!("one image is one frame") };
        assert_eq!((frame.width, frame.height, frame.rgb.len()), (5, 3, 45));
        assert_pixel(frame, (4, 2), expected, if format == Jpeg { 3 } else { 0 });
    }
}

#[test]
fn a_jpeg_is_turned_upright_and_refused_when_cut() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("photo.jpg");
    let left_is_white = RgbImage::from_fn(32, 16, |x, _| [if x < 16 { 255 } else { 0 }; 3].into());
    let mut bytes = Vec::new();
    let mut encoder = image::codecs::jpeg::JpegEncoder::new(&mut bytes);
    // Orientation 6, a quarter turn clockwise, then an end marker like a thumbnail's.
    encoder
        .set_exif_metadata(b"MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0\xff\xd9".to_vec())
        .unwrap();
    left_is_white.write_with_encoder(encoder).unwrap();
    fs::write(&path, [&bytes[..], b"a camera's trailer"].concat()).unwrap();
    let frame = read_image(&path).unwrap();
    assert_eq!((frame.width, frame.height), (16, 32));
    assert_pixel(&frame, (15, 0), [255; 3], 3);
    assert_pixel(&frame, (0, 31), [0; 3], 3);
    for length in 0..bytes.len() {
        fs::write(&path, &bytes[..length]).unwrap();
        assert_refused(open(&path), "photo.jpg");
    }
}

#[test]
fn bad_images_are_refused_by_name() {
    let folder = tempdir().unwrap();
    let cases: [(&str, &[u8], &str); 4] = [
        ("empty.png", b"", "empty.png: the file is empty"),
        ("text.png", b"hello", "text.png: not a readable image"),
        ("wide.ppm", b"P6 16385 1 255\n", "16385x1 is outside the limits"),
        ("large.ppm", b"P6 9000 9000 255\n", "9000x9000 is outside the limits"),
    ];
    for (name, bytes, words) in cases {
        fs::write(folder.path().join(name), bytes).unwrap();
        assert_refused(open(&folder.path().join(name)), words);
    }
    assert_refused(open(&folder.path().join("gone.mp4")), "gone.mp4: no such file");
    assert_refused(open(Path::new("/dev/null")), "not a regular file");
}

#[test]
fn labels_give_their_values_never_their_colours() {
    use BitDepth::{Eight, Four, One, Sixteen, Two};
    use ColorType::{Grayscale, GrayscaleAlpha, Indexed, Rgb, Rgba};
    let folder = tempdir().unwrap();
    let path = folder.path().join("label.png");
    let read = |colour, depth, rows: &[u8]| {
        write_png(&path, (1, 2), colour, depth, rows);
        read_label(&path).map(|mask| mask.classes)
    };
    assert_eq!(read(Grayscale, Eight, &[3, 255]).unwrap(), [3, 255]);
    assert_eq!(read(Grayscale, One, &[0x80, 0]).unwrap(), [1, 0]);
    assert_eq!(read(Grayscale, Sixteen, &[0, 3, 0, 255]).unwrap(), [3, 255]);
    assert_eq!(read(GrayscaleAlpha, Eight, &[3, 255, 4, 0]).unwrap(), [3, 4]);
    assert_eq!(read(Rgb, Eight, &[3, 3, 3, 4, 4, 4]).unwrap(), [3, 4]);
    assert_eq!(read(Rgba, Eight, &[3, 3, 3, 255, 4, 4, 4, 255]).unwrap(), [3, 4]);
    assert_refused(read(Grayscale, Sixteen, &[0, 3, 1, 0]), "pixel (0, 1) is 256");
    assert_refused(read(Rgb, Eight, &[3, 3, 3, 128, 64, 128]), "pixel (0, 1) is the colour (128, 64, 128)");

    let packed: [(_, &[u8]); 4] =
        [(One, &[0xa0, 0x60]), (Two, &[0x44, 0x14]), (Four, &[0x10, 0x10, 0x01, 0x10]), (Eight, &[1, 0, 1, 0, 1, 1])];
    for (depth, rows) in packed {
        write_png(&path, (3, 2), Indexed, depth, rows);
        assert_eq!(read_label(&path).unwrap().classes, [1, 0, 1, 0, 1, 1], "{depth:?}");
    }
    fs::write(&path, "some other file").unwrap();
    assert_refused(read_label(&path), "not a readable PNG");
}

#[test]
fn masks_hold_their_classes_and_show_their_colours() {
    let folder = tempdir().unwrap();
    let (path, palette) = (folder.path().join("mask.png"), palette(&["Road", "traffic_light"]));
    let mut random = ChaCha8Rng::seed_from_u64(1);
    for _ in 0..30 {
        let (width, height) = (random.random_range(1..70), random.random_range(1..9));
        let mask = Mask { width, height, classes: (0..width * height).map(|_| random.random()).collect() };
        write_mask(&path, &mask, &palette).unwrap();
        assert_eq!(read_label(&path).unwrap(), mask);
    }
    write_mask(&path, &Mask { width: 3, height: 1, classes: vec![0, 1, 255] }, &palette).unwrap();
    assert_eq!(read_image(&path).unwrap().rgb, [128, 64, 128, 250, 170, 30, 0, 0, 0]);

    let full = write_mask(Path::new("/dev/full"), &plain_mask(2, 2, 0), &palette).unwrap_err();
    assert!(!full.is_bad_input() && full.to_string().contains("No space left"), "{full}");
    assert!(write_mask(&path, &Mask { width: 2, height: 2, classes: vec![0] }, &palette).is_err());
}

#[test]
fn every_class_has_a_colour_of_its_own() {
    let palette = palette(&["person", "pedestrian", "sky", "thing", "other"].repeat(51));
    assert_eq!(palette.colours()[0], [220, 20, 60]);
    assert_eq!(palette.colours().iter().collect::<HashSet<_>>().len(), 256);
}

#[test]
fn a_class_is_found_by_its_name_before_its_synonyms() {
    let among = ["Pedestrian", "Pavement", "Sign_Symbol", "person", "snow bank", "other"].map(String::from);
    let found =
        ["person", "sidewalk", "traffic sign", "Snow-Bank", "sky", "unheard of"].map(|name| class_named(name, &among));
    assert_eq!(found, [Some(3), Some(1), Some(2), Some(4), None, None]);
}

#[test]
fn a_resized_mask_takes_the_class_under_each_centre() {
    let mask = Mask { width: 3, height: 2, classes: vec![1, 2, 3, 4, 5, 6] };
    assert_eq!(mask.resized(3, 2), mask);
    assert_eq!(mask.resized(1, 1).classes, [5]);
    assert_eq!(mask.resized(2, 3).classes, [1, 3, 4, 6, 4, 6]);
    assert_eq!(mask.resized(6, 1).classes, [4, 4, 5, 5, 6, 6]);
}

#[test]
fn scaling_matches_pil_and_borrows_when_it_can() {
    let greys = |values: &[u8]| values.iter().flat_map(|&value| [value; 3]).collect::<Vec<_>>();
    let frame = Frame { width: 6, height: 1, rgb: greys(&[0, 255, 0, 100, 200, 50]), time: None };
    let mut scaler = Scaler::default();
    assert_eq!(scaler.scale(&frame, 9, 1).unwrap(), greys(&[0, 128, 212, 43, 50, 117, 183, 125, 50]));
    assert_eq!(scaler.scale(&frame, 2, 1).unwrap(), greys(&[108, 113]));
    assert!(std::ptr::eq(scaler.scale(&frame, 6, 1).unwrap(), &frame.rgb[..]));
    assert!(scaler.scale(&frame, 0, 1).is_err());
}

#[cfg(not(feature = "gstreamer"))]
#[test]
fn without_gstreamer_videos_are_refused_clearly() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("clip.mp4");
    fs::write(&path, b"\0\0\0\x18ftypisom").unwrap();
    assert_refused(open(&path), "no video support");
    assert_refused(acclimate_pipelines::Overlay::create(&path, None, palette(&[])), "no video support");
}

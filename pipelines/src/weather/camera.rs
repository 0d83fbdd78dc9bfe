//! Blur, noise and compression: what the camera does.

use image::{ExtendedColorType, ImageFormat, codecs::jpeg::JpegEncoder};

use super::{Moment, canvas::Canvas, fields::Grain, gaussian};

pub fn blur(canvas: &mut Canvas, moment: Moment) {
    gaussian::blur(canvas.frame, 0.012 * moment.strength);
}

pub fn noise(canvas: &mut Canvas, Moment { strength, mut chance, .. }: Moment) {
    let mut grain = Grain::new(canvas, &mut chance);
    canvas.rows(|row| {
        row.paint(grain.next_row(), |colour, grain| {
            let grainy = |channel: usize| colour[channel] + 0.16 * strength * grain[channel];
            [grainy(0), grainy(1), grainy(2)]
        });
    });
}

/// JPEG, at a quality that falls from 100 through 20 to 4.
pub fn compression(Canvas { frame, .. }: &mut Canvas, moment: Moment) {
    let quality = (100.0 * 0.04f32.powf(moment.strength)).round() as u8;
    frame.rgb = through_jpeg(&frame.rgb, [frame.width, frame.height], ExtendedColorType::Rgb8, quality);
}

pub fn through_jpeg(pixels: &[u8], [width, height]: [u32; 2], kind: ExtendedColorType, quality: u8) -> Vec<u8> {
    let mut file = Vec::new();
    let encoded = JpegEncoder::new_with_quality(&mut file, quality).encode(pixels, width, height, kind);
    let decoded = encoded.and_then(|()| image::load_from_memory_with_format(&file, ImageFormat::Jpeg));
    decoded.expect("JPEG holds a frame of any size that we accept").into_bytes()
}

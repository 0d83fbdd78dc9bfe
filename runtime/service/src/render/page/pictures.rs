//! The worst frames, as pictures within the page.

use acclimate_pipelines::{Frame, Mask, Palette, encode_image};
use base64::prelude::{BASE64_STANDARD, Engine};
use image::{ExtendedColorType, codecs::jpeg::JpegEncoder};
use maud::{Markup, html};

use super::{card, charts::Road, class_colour, key};
use crate::{
    Chronicle, Report,
    chronicle::{Badness, Exhibit},
};

const SHOWN: usize = 5;
/// From no loss to the most.
const HEAT: [[u8; 3]; 5] = [[8, 6, 24], [84, 18, 110], [188, 54, 84], [248, 140, 12], [252, 250, 170]];
const IGNORED: [u8; 3] = [120; 3];

pub fn worst(run: &Report, chronicle: &Chronicle, palette: &Palette, road: &Road<'_>) -> Option<Markup> {
    let mut worst = chronicle.worst();
    worst.truncate(SHOWN);
    let by = match worst.first()?.badness {
        Badness::Wrong(_) => "the share of wrong pixels",
        Badness::Shifted(_) => "shift, as there are no labels",
        Badness::Ragged(_) => "how broken up the mask is, as there are no labels",
    };
    let mut is_shown = [false; 256];
    let masks = worst.iter().flat_map(|exhibit| exhibit.label.iter().chain(&exhibit.frozen).chain([&exhibit.mask]));
    masks.flat_map(|mask| &mask.classes).for_each(|&class| is_shown[usize::from(class)] = true);
    let ramp = HEAT.map(|[red, green, blue]| format!("rgb({red} {green} {blue})")).join(",");
    let content = html! {
        p.keys {
            @for (class, name) in run.classes.iter().enumerate().take(255).filter(|(class, _)| is_shown[*class]) {
                (key(&class_colour(palette, class), name))
            }
            span.key { i.ramp style={ "background:linear-gradient(90deg," (ramp) ")" } {} "loss" }
        }
        @for exhibit in worst { (row(run, exhibit, palette, road)) }
    };
    let explanation = format!(
        "By {by}, and at most one from each part of the run. The loss is the cross-entropy of the served logits against \
         the truth or, with none, against the served mask. What is not scored is black in the truth and grey in the loss."
    );
    Some(card("worst", "Worst frames", explanation, content))
}

fn row(run: &Report, exhibit: &Exhibit, palette: &Palette, road: &Road<'_>) -> Markup {
    let Exhibit { number, image, label, frozen, mask, scores, .. } = exhibit;
    let like_image = |rgb| Frame { width: image.width, height: image.height, rgb, time: None };
    let painted = |mask: &Mask| {
        png(&like_image(mask.classes.iter().flat_map(|&class| palette.colours()[usize::from(class)]).collect()))
    };
    let scored = |name: &str, miou: Option<f64>| miou.map_or(name.into(), |miou| format!("{name}, {miou:.1} mIoU"));
    // The mask's own class is the likeliest, so its loss is never large.
    let most = if label.is_some() { 4.0 } else { 1.5 };
    let heat = |losses: Vec<Option<f32>>| {
        losses.into_iter().flat_map(|loss| loss.map_or(IGNORED, |loss| heat(loss / most))).collect()
    };
    let panes = [
        ("image".into(), jpeg(image)),
        ("truth".into(), label.as_ref().and_then(painted)),
        (scored("frozen", scores[1]), frozen.as_ref().filter(|_| run.method != "frozen").and_then(painted)),
        (scored(run.method, scores[0]), painted(mask)),
        (format!("loss, 0 to {most} nats"), exhibit.loss().and_then(|losses| jpeg(&like_image(heat(losses))))),
    ];
    html! {
        h4 {
            "Frame " (number)
            @if let Some(leg) = road.leg_at(*number) { " in " (leg) }
            span { (match exhibit.badness {
                Badness::Wrong(share) => format!("{share:.1}% of pixels wrong"),
                Badness::Shifted(shift) => format!("shift {shift:.2}"),
                Badness::Ragged(share) => format!("{share:.1}% of pixels on a border"),
            }) }
        }
        div.panes {
            @for (caption, address) in panes {
                @if let Some(address) = address {
                    figure { img src=(address) alt={ "Frame " (number) ": " (caption) }; figcaption { (caption) } }
                }
            }
        }
    }
}

/// A loss that is no number is the hottest.
fn heat(share: f32) -> [u8; 3] {
    let place = (HEAT.len() - 1) as f32 * if share.is_nan() { 1.0 } else { share.clamp(0.0, 1.0) };
    let [from, to] = [place.floor(), place.ceil()].map(|stop| HEAT[stop as usize].map(f32::from));
    std::array::from_fn(|channel| (from[channel] + place.fract() * (to[channel] - from[channel])) as u8)
}

fn png(picture: &Frame) -> Option<String> {
    Some(address("png", &encode_image(picture).ok()?))
}

fn jpeg(Frame { width, height, rgb, .. }: &Frame) -> Option<String> {
    let mut file = Vec::new();
    JpegEncoder::new_with_quality(&mut file, 85).encode(rgb, *width, *height, ExtendedColorType::Rgb8).ok()?;
    Some(address("jpeg", &file))
}

fn address(format: &str, file: &[u8]) -> String {
    format!("data:image/{format};base64,{}", BASE64_STANDARD.encode(file))
}

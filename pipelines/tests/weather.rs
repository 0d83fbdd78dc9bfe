//! Weather: seeded, graded, and at home on any frame.

use acclimate_pipelines::{Frame, Weather};

const KINDS: [&str; 8] = ["fog", "night", "rain", "snow", "glare", "blur", "noise", "compression"];

/// Squares of several shades.
fn scene(width: u32, height: u32) -> Frame {
    let level =
        |at: u32| (40 + 50 * ((at / 3 % width * 12 / height + at / 3 / width * 12 / height + at % 3) % 4)) as u8;
    Frame { width, height, rgb: (0..3 * width * height).map(level).collect(), time: None }
}

fn under(text: &str, mut frame: Frame, seed: u64, number: u64, progress: f32) -> Frame {
    text.parse::<Weather>().unwrap().apply(&mut frame, seed, number, progress).unwrap();
    frame
}

fn change(text: &str, frame: Frame) -> f64 {
    difference(&frame, &under(text, frame.clone(), 0, 0, 0.0))
}

fn difference(frame: &Frame, after: &Frame) -> f64 {
    frame.rgb.iter().zip(&after.rgb).map(|(a, b)| f64::from(a.abs_diff(*b))).sum::<f64>() / frame.rgb.len() as f64
}

#[test]
fn each_kind_grows_with_its_strength_from_nothing() {
    for kind in KINDS {
        let changes = [0.0, 0.3, 0.6, 1.0].map(|strength| change(&format!("{kind}:{strength}"), scene(160, 120)));
        assert!(changes[0] == 0.0 && changes.is_sorted_by(|a, b| a < b) && changes[3] > 5.0, "{kind}: {changes:?}");
    }
}

#[test]
fn it_looks_alike_at_another_resolution() {
    for kind in KINDS.into_iter().filter(|&kind| kind != "compression") {
        let [small, large] = [1, 2].map(|times| change(kind, scene(320 * times, 240 * times)));
        assert!((small / large - 1.0).abs() < 0.25, "{kind}: {small} and {large}");
    }
}

#[test]
fn the_seed_and_the_frames_number_decide_it() {
    let corruptions =
        "gaussian_noise shot_noise impulse_noise glass_blur motion_blur snow_c frost fog_c elastic_transform";
    for kind in ["fog", "night", "rain", "snow", "glare", "noise"].into_iter().chain(corruptions.split(' ')) {
        let [first, again, other_seed, later] =
            [(1, 0), (1, 0), (2, 0), (1, 9)].map(|(s, n)| under(kind, scene(80, 60), s, n, 0.0));
        assert!(first == again && first != other_seed && first != later, "{kind}");
    }
}

#[test]
fn a_ramp_passes_through_the_strengths_between() {
    for (progress, fixed) in [(0.0, "fog:1"), (0.5, "fog:0.5"), (1.0, "fog:0"), (7.0, "fog:0")] {
        assert_eq!(under(" FOG : 1 .. 0", scene(40, 30), 0, 0, progress), under(fixed, scene(40, 30), 0, 0, 0.0));
    }
}

#[test]
fn any_shape_of_frame_keeps_its_shape() {
    let all = KINDS.map(|kind| format!("{kind}:1")).join(",");
    for (width, height) in [(1, 1), (2, 301), (4000, 1), (17, 9)] {
        assert_eq!(under(&all, scene(width, height), 0, 0, 0.0).rgb.len() as u32, 3 * width * height);
    }
}

#[test]
fn blur_is_a_gaussian_at_any_size() {
    for (width, height) in [(60, 100), (61, 200), (120, 700)] {
        let rgb = (0..3 * width * height).map(|at| if at / 3 % width < width / 2 { 30 } else { 220 }).collect();
        let edge = image::RgbImage::from_raw(width, height, rgb).unwrap();
        let expected = image::imageops::blur(&edge, 0.012 * height as f32);
        let found = under("blur:1", Frame { width, height, rgb: edge.into_raw(), time: None }, 0, 0, 0.0);
        let worst = found.rgb.iter().zip(expected.iter()).map(|(a, b)| a.abs_diff(*b)).max();
        assert!(worst <= Some(4), "{width}x{height}: {worst:?}");
    }
}

#[test]
fn a_mistake_is_named() {
    let many = ["fog"; 17].join(",");
    for (text, words) in [
        ("hail", "`hail`"),
        ("", "choose fog"),
        ("fog:2", "from 0 to 1"),
        ("snow:5", "snow_c"),
        ("frost:0.5", "whole number"),
        ("fog_c:6", "0 to 5"),
        ("fog:nan", "`nan`"),
        ("fog:0..", "ramp"),
        (&many, "16"),
    ] {
        let error = text.parse::<Weather>().unwrap_err();
        assert!(error.contains(words), "{text}: {error}");
    }
}

/// The mean change that the `imagecorruptions` package makes to a scene of 96x72, at each severity, as
/// `tests/reference/corruptions.py` prints it.
const PUBLISHED: [(&str, [f64; 5]); 15] = [
    ("gaussian_noise", [16.2, 24.0, 34.9, 47.6, 62.8]),
    ("shot_noise", [17.0, 25.9, 36.3, 54.2, 67.0]),
    ("impulse_noise", [3.7, 7.6, 11.5, 21.5, 34.4]),
    ("defocus_blur", [23.1, 28.1, 34.5, 40.6, 46.9]),
    ("glass_blur", [24.4, 25.9, 41.6, 37.6, 40.1]),
    ("motion_blur", [24.2, 34.0, 40.0, 43.6, 44.8]),
    ("zoom_blur", [21.4, 26.6, 30.1, 33.2, 35.1]),
    ("snow_c", [43.3, 72.5, 72.4, 86.5, 103.9]),
    ("frost", [64.8, 71.0, 77.8, 71.5, 74.6]),
    ("fog_c", [38.5, 42.0, 44.7, 45.0, 46.8]),
    ("brightness", [16.1, 32.7, 43.4, 47.6, 49.6]),
    ("contrast", [30.0, 35.0, 40.0, 45.0, 47.5]),
    ("elastic_transform", [15.3, 19.5, 24.7, 28.1, 33.2]),
    ("pixelate", [9.9, 0.0, 18.2, 25.0, 20.8]),
    ("jpeg_compression", [27.3, 28.9, 29.4, 31.1, 33.0]),
];

#[test]
fn corruptions_are_as_strong_as_the_published_ones() {
    assert_eq!(Weather::corruptions(), PUBLISHED.map(|(name, _)| name));
    let clean = scene(96, 72);
    for (name, changes) in PUBLISHED {
        // These differ much from frame to frame.
        let (draws, slack) = if ["frost", "fog_c", "motion_blur"].contains(&name) { (100, 0.1) } else { (8, 0.05) };
        for (severity, published) in (1..).zip(changes) {
            let corrupted = |number| under(&format!("{name}:{severity}"), clean.clone(), 0, number, 0.0);
            let found = (0..draws).map(|number| difference(&clean, &corrupted(number))).sum::<f64>() / draws as f64;
            assert!(
                (found - published).abs() <= 0.5 + slack * published,
                "{name}:{severity}: {found}, not {published}"
            );
        }
    }
}

#[test]
fn corruptions_fit_any_shape_of_frame() {
    for (width, height) in [(1, 1), (2, 301), (4000, 1), (17, 9), (530, 210)] {
        for name in Weather::corruptions().into_iter().flat_map(|name| [format!("{name}:1"), name.into()]) {
            let frame = under(&name, scene(width, height), 0, 0, 0.0);
            assert_eq!((frame.width, frame.height, frame.rgb.len() as u32), (width, height, 3 * width * height));
        }
    }
}

#[test]
fn severities_are_whole_and_run_from_nothing_to_five() {
    let at = |text, progress| under(text, scene(40, 30), 0, 0, progress);
    assert_eq!(at("frost:0", 0.0), scene(40, 30));
    assert_eq!(at("Shot-Noise_C", 0.0), at("shot_noise:5", 0.0));
    assert_eq!(at("fog_c:1..5", 0.45), at("fog_c:3", 0.0));
}

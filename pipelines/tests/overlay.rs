//! Overlay videos, written and then read back.
#![cfg(feature = "gstreamer")]

mod common;

use std::fs;
use std::path::Path;
use std::time::Duration;

use acclimate_pipelines::{Frame, FrameRate, Mask, Overlay, Palette};
use common::{assert_pixel, assert_refused, frames, plain, plain_mask};
use tempfile::tempdir;

const NAMES: [&str; 4] = ["a \"b\" ! é.mp4", "b.MOV", "c.mkv", "d.WebM"];

fn palette() -> Palette {
    Palette::for_classes(&["road".to_owned(), "sky".to_owned()])
}

fn create(path: &Path) -> Overlay {
    Overlay::create(path, None, palette()).unwrap()
}

#[test]
fn masks_are_blended_at_the_first_frames_size_made_even() {
    let folder = tempdir().unwrap();
    for path in NAMES.map(|name| folder.path().join(name)) {
        let mut overlay = create(&path);
        for (width, height) in [(101, 57), (101, 57), (40, 90)] {
            let classes = (0..width * height).map(|index| u8::from(index % width >= width / 2)).collect();
            overlay.push(&plain(width, height, [200, 20, 100]), &Mask { width, height, classes }).unwrap();
        }
        overlay.finish().unwrap();
        let found = frames(&path);
        assert_eq!(found.iter().map(|frame| (frame.width, frame.height)).collect::<Vec<_>>(), [(102, 58); 3]);
        for frame in &found {
            assert_pixel(frame, (0, 0), [164, 42, 114], 6);
            assert_pixel(frame, (101, 57), [135, 75, 140], 6);
        }
    }
}

#[test]
fn times_come_from_the_frames_else_the_rate_else_the_default() {
    let folder = tempdir().unwrap();
    let rate = |frames| Some(FrameRate { frames, seconds: 1 });
    let cases = [
        (rate(10), [Some(5000), Some(5040), Some(5500), Some(5510)], [0, 40, 500, 510]),
        (rate(10), [Some(70), Some(70), Some(0), Some(20)], [0, 100, 200, 220]),
        (rate(5), [None; 4], [0, 200, 400, 600]),
        (rate(0), [None; 4], [0, 33, 66, 100]),
    ];
    for path in NAMES.map(|name| folder.path().join(name)) {
        for (rate, times, expected) in cases {
            let mut overlay = Overlay::create(&path, rate, palette()).unwrap();
            for time in times {
                let frame = Frame { time: time.map(Duration::from_millis), ..plain(1, 1, [0; 3]) };
                overlay.push(&frame, &plain_mask(1, 1, 0)).unwrap();
            }
            overlay.finish().unwrap();
            let found: Vec<_> = frames(&path).iter().map(|frame| frame.time.unwrap().as_millis()).collect();
            let is_close = found.iter().zip(expected).all(|(found, expected)| found.abs_diff(expected) <= 1);
            assert!(found.len() == 4 && is_close, "{}: {found:?}, not {expected:?}", path.display());
        }
    }
}

#[test]
fn the_file_is_untouched_until_the_first_frame_and_always_plays() {
    let folder = tempdir().unwrap();
    for path in NAMES.map(|name| folder.path().join(name)) {
        drop(create(&path));
        assert!(!path.exists());
        create(&path).finish().unwrap();
        assert_eq!(frames(&path).len(), 1);

        fs::write(&path, "an earlier run").unwrap();
        create(&path).finish().unwrap();
        let mut overlay = create(&path);
        assert!(overlay.push(&plain(8, 8, [0; 3]), &plain_mask(4, 4, 0)).is_err());
        assert_eq!(fs::read(&path).unwrap(), b"an earlier run");

        (0..40).for_each(|_| overlay.push(&plain(8, 8, [0; 3]), &plain_mask(8, 8, 0)).unwrap());
        std::thread::spawn(|| drop(overlay)).join().unwrap();
        assert_eq!(frames(&path).len(), 40);
    }
}

#[test]
fn bad_paths_are_refused_at_once() {
    let folder = tempdir().unwrap();
    fs::create_dir(folder.path().join("folder.mp4")).unwrap();
    let cases =
        [("a.gif", "with .gif"), ("a", "no extension"), ("gone/a.mp4", "cannot write"), ("folder.mp4", "cannot write")];
    for (name, words) in cases {
        assert_refused(Overlay::create(&folder.path().join(name), None, palette()), words);
    }
}

#[test]
fn a_full_disk_is_reported() {
    let folder = tempdir().unwrap();
    for path in NAMES.map(|name| folder.path().join(name)) {
        std::os::unix::fs::symlink("/dev/full", &path).unwrap();
        for count in [1, 200] {
            let mut overlay = create(&path);
            let pushed =
                (0..count).try_for_each(|shade| overlay.push(&plain(64, 48, [shade; 3]), &plain_mask(64, 48, 0)));
            let finished = overlay.finish();
            assert!(finished.is_err());
            let error = pushed.and(finished).unwrap_err();
            assert!(!error.is_bad_input() && error.to_string().to_lowercase().contains("no space left"), "{error}");
        }
    }
}

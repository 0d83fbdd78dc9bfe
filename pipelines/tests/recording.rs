//! Outputs off the serving path: recorded masks and live overlays.

mod common;

use std::fs::{self, File};
use std::io::BufReader;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use acclimate_pipelines::{MaskInfo, MaskRecorder, Palette, Transform, Validity, read_label};
use common::{assert_refused, plain_mask, wait_until};
use tempfile::tempdir;

const MEGABYTE: u64 = 1_000_000;

fn palette() -> Palette {
    Palette::for_classes(&["road".to_owned()])
}

fn names(folder: &Path) -> Vec<String> {
    let mut names: Vec<_> =
        fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

fn record_masks(folder: &Path, count: u64) {
    let recorder = MaskRecorder::create(folder, palette(), MEGABYTE).unwrap();
    for sequence in 0..count {
        let (camera, captured) = ("arrière \"1\"".into(), UNIX_EPOCH + Duration::new(7, 5));
        let (transform, validity) = (Transform::IDENTITY, Validity::Frozen);
        let info = MaskInfo {
            camera,
            sequence,
            captured,
            rtp: None,
            source: [8, 6],
            transform,
            generation: 3,
            shift: None,
            validity,
        };
        wait_until(|| recorder.status().written + 16 > sequence);
        recorder.push(&plain_mask(4, 3, sequence as u8), &info);
    }
    wait_until(|| recorder.status().written == count);
}

#[test]
fn masks_carry_their_info_go_on_after_a_restart_and_keep_to_their_bound() {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("7.png"), "not ours").unwrap();
    record_masks(folder.path(), 2);
    record_masks(folder.path(), 2);
    assert_eq!(names(folder.path()), ["000000.png", "000001.png", "000002.png", "000003.png", "7.png"]);
    let last = folder.path().join("000003.png");
    assert_eq!(read_label(&last).unwrap(), plain_mask(4, 3, 1));
    let png = png::Decoder::new(BufReader::new(File::open(last).unwrap())).read_info().unwrap();
    let info: serde_json::Value = serde_json::from_str(&png.info().utf8_text[0].get_text().unwrap()).unwrap();
    let expected = serde_json::json!({
        "camera": "arrière \"1\"", "sequence": 1, "captured_ns": 7_000_000_005_u64, "source": [8, 6],
        "transform": [1.0, 0.0, 0.0, 0.0, 1.0, 0.0], "generation": 3, "shift": null, "validity": "frozen",
    });
    assert_eq!(info, expected);

    record_masks(folder.path(), 300);
    let kept = names(folder.path());
    assert_eq!(
        (kept.len() as u64 - 1, &kept[kept.len() - 2..]),
        (MEGABYTE / 4096, &["000303.png".into(), "7.png".into()][..])
    );
    assert_refused(MaskRecorder::create(&folder.path().join("7.png"), palette(), MEGABYTE), "cannot write");
}

#[cfg(feature = "gstreamer")]
mod overlays {
    use std::process::{Command, Stdio};

    use acclimate_pipelines::{Frame, LiveOverlay, Overlay, open};
    use rand::{RngCore, SeedableRng};

    use super::*;
    use common::{assert_pixel, frames, plain};

    fn create(target: impl AsRef<Path>) -> LiveOverlay {
        LiveOverlay::create(target.as_ref(), None, palette(), MEGABYTE).unwrap()
    }

    /// Returns once the frame has been written or dropped.
    fn push(overlay: &LiveOverlay, frame: Frame) {
        let handled = || overlay.status().written + overlay.status().dropped;
        let (before, transform) = (handled(), Transform([frame.width as f32, 0.0, 0.0, 0.0, frame.height as f32, 0.0]));
        overlay.push(frame, &plain_mask(1, 1, 0), transform);
        wait_until(|| handled() > before);
    }

    fn playable(path: &Path) -> usize {
        open(path).map_or(0, |mut source| std::iter::from_fn(|| source.next_frame().ok()?).count())
    }

    #[test]
    fn a_recording_survives_a_kill_and_a_restart() {
        const NAMES: [&str; 3] = ["a.mkv", "b.webm", "c.mp4"];
        const FOLDER: &str = "ACCLIMATE_TEST_RECORD_IN";
        if let Some(folder) = std::env::var_os(FOLDER) {
            let overlays = NAMES.map(|name| create(Path::new(&folder).join(name)));
            for width in [[64; 30], [40; 30]].concat() {
                overlays.iter().for_each(|overlay| push(overlay, plain(width, 48, [200, 20, 100])));
            }
            std::thread::sleep(Duration::from_secs(100));
            return;
        }
        let folder = tempdir().unwrap();
        let mut writer = Command::new(std::env::current_exe().unwrap());
        let writer = writer.arg("a_recording_survives_a_kill").env(FOLDER, folder.path()).stdout(Stdio::null());
        let mut writer = writer.spawn().unwrap();
        let paths = NAMES.map(|name| folder.path().join(name));
        wait_until(|| paths.iter().all(|path| playable(path) >= 45));
        writer.kill().unwrap();
        writer.wait().unwrap();
        for path in &paths {
            let left = fs::read(path).unwrap();
            assert_pixel(&frames(path)[44], (63, 47), [164, 42, 114], 6);
            push(&create(path), plain(64, 48, [0; 3]));
            assert_eq!(fs::read(path).unwrap(), left);
            if !path.ends_with("c.mp4") {
                for cut in 1..20 {
                    fs::write(path, &left[..left.len() - cut]).unwrap();
                    assert!(playable(path) >= 43, "{} less {cut} bytes", path.display());
                }
            }
        }
        assert_eq!(names(folder.path()), ["a.000001.mkv", "a.mkv", "b.000001.webm", "b.webm", "c.000001.mp4", "c.mp4"]);
    }

    #[test]
    fn the_oldest_segments_make_room() {
        let (folder, mut random) = (tempdir().unwrap(), rand_chacha::ChaCha8Rng::seed_from_u64(1));
        let overlay = create(folder.path().join("drive.mkv"));
        wait_until(|| {
            let mut noise = plain(256, 192, [0; 3]);
            random.fill_bytes(&mut noise.rgb);
            push(&overlay, noise);
            names(folder.path()).iter().any(|name| name.starts_with("drive.000012"))
        });
        assert_eq!(overlay.finish().problem, None);
        let paths: Vec<_> = names(folder.path()).iter().map(|name| folder.path().join(name)).collect();
        assert!(paths.iter().map(|path| fs::metadata(path).unwrap().len()).sum::<u64>() <= MEGABYTE);
        assert!(paths.len() > 2 && playable(&paths[0]) > 0 && !folder.path().join("drive.mkv").exists());
    }

    #[test]
    fn a_failed_sink_is_started_again() {
        let folder = tempdir().unwrap();
        let shown = folder.path().join("later/shown.png");
        let overlay = create(format!("gst:pngenc ! filesink buffer-mode=unbuffered location={}", shown.display()));
        push(&overlay, plain(64, 48, [0; 3]));
        assert!(overlay.status().problem.unwrap().contains("No such file"));
        fs::create_dir(shown.parent().unwrap()).unwrap();
        wait_until(|| {
            push(&overlay, plain(64, 48, [0; 3]));
            playable(&shown) == 1
        });
    }

    #[test]
    fn a_hung_sink_drops_frames_and_is_left_behind() {
        let overlay = create("gst:identity sleep-time=1000000000 ! fakesink");
        (0..100).for_each(|_| overlay.push(plain(64, 48, [0; 3]), &plain_mask(64, 48, 0), Transform::IDENTITY));
        assert!(overlay.finish().dropped > 90);
    }

    #[test]
    fn the_blocking_overlay_takes_a_pipeline() {
        let folder = tempdir().unwrap();
        let path = folder.path().join("own.avi");
        let target = format!("gst:jpegenc ! avimux ! filesink location={}", path.display());
        let mut overlay = Overlay::create(target.as_ref(), None, palette()).unwrap();
        (0..9).for_each(|_| overlay.push(&plain(64, 48, [0; 3]), &plain_mask(64, 48, 0)).unwrap());
        overlay.finish().unwrap();
        assert_eq!(frames(&path).len(), 9);
        for (target, words) in [("gst:jpegenc", "end it in a sink"), ("gst:fakesink token=hunter2", "token=***: the")] {
            assert_refused(Overlay::create(target.as_ref(), None, palette()), words);
        }
    }
}

//! Video sources, on clips that GStreamer makes for the test.
#![cfg(feature = "gstreamer")]

mod common;

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use acclimate_pipelines::{FrameRate, open};
use common::{assert_pixel, assert_refused, frames, record};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tempfile::tempdir;

const CLIP: &str = "videotestsrc num-buffers=20 ! video/x-raw,format=I420,width=64,height=48,framerate=10/1";
const CONTAINERS: [(&str, &str); 8] = [
    ("index-last.mp4", "x264enc bframes=2 b-adapt=false ! mp4mux"),
    ("index-first.mp4", "x264enc ! mp4mux faststart=true"),
    ("plain.mov", "jpegenc ! qtmux"),
    ("plain.mkv", "x264enc ! matroskamux"),
    ("plain.webm", "vp8enc deadline=1 ! webmmux"),
    ("plain.avi", "jpegenc ! avimux"),
    ("live.mkv", "x264enc ! matroskamux streamable=true"),
    ("fragments.mp4", "x264enc bframes=0 ! mp4mux fragment-duration=500"),
];

fn find(bytes: &[u8], name: &[u8]) -> usize {
    bytes.windows(name.len()).position(|window| window == name).unwrap()
}

#[test]
fn every_frame_arrives_in_order_and_the_same_each_time() {
    let folder = tempdir().unwrap();
    for (name, encoder) in CONTAINERS.into_iter().chain([("plain.ts", "x264enc ! mpegtsmux")]) {
        let path = record(&folder, name, &format!("{CLIP} ! {encoder}"), "");
        let found = frames(&path);
        let times: Vec<_> = found.iter().map(|frame| frame.time.unwrap() - found[0].time.unwrap()).collect();
        assert_eq!(times, (0..20).map(|index| Duration::from_millis(100 * index)).collect::<Vec<_>>(), "{name}");
        assert_eq!(open(&path).unwrap().frame_rate(), Some(FrameRate { frames: 10, seconds: 1 }), "{name}");
        assert!(found == frames(&path), "{name}");
    }
}

#[test]
fn a_cut_file_fails_to_open() {
    let folder = tempdir().unwrap();
    let mut random = ChaCha8Rng::seed_from_u64(1);
    for (index, (name, encoder)) in CONTAINERS.into_iter().enumerate() {
        let path = record(&folder, name, &format!("{CLIP} ! {encoder}"), "");
        let whole = fs::read(&path).unwrap();
        // The last two declare no total, so a cut between two of their parts leaves a valid file.
        let lengths = match index {
            0..6 => (0..40).map(|_| random.random_range(16..whole.len())).chain([whole.len() - 1]).collect(),
            _ => vec![whole.len() / 2],
        };
        for length in lengths {
            fs::write(&path, &whole[..length]).unwrap();
            assert_refused(open(&path), &format!("{name}: the video is truncated"));
        }
    }
}

#[test]
fn an_mp4_cut_between_its_boxes_fails_to_open() {
    let folder = tempdir().unwrap();
    for ((name, encoder), last_box) in CONTAINERS.into_iter().zip([b"moov", b"mdat"]) {
        let path = record(&folder, name, &format!("{CLIP} ! {encoder}"), "");
        let whole = fs::read(&path).unwrap();
        for kept in 0..8 {
            fs::write(&path, &whole[..find(&whole, last_box) - 4 + kept]).unwrap();
            assert_refused(open(&path), "the video is truncated");
        }
    }
}

#[test]
fn unusual_but_whole_files_open() {
    let folder = tempdir().unwrap();
    let sound = "audiotestsrc num-buffers=300 ! avenc_aac ! queue ! mux.";
    for muxer in ["mp4mux", "matroskamux"] {
        let path = record(&folder, "long-audio", &format!("{CLIP} ! x264enc ! {muxer} name=mux"), sound);
        assert_eq!(frames(&path).len(), 20);
    }
    let second_track = "videotestsrc num-buffers=50 ! jpegenc ! mux.video_1";
    let path = record(&folder, "two.mov", &format!("{CLIP} ! jpegenc ! qtmux name=mux"), second_track);
    assert_eq!(frames(&path).iter().map(|frame| frame.width).collect::<Vec<_>>(), [64; 20]);
    assert_eq!(frames(&record(&folder, "headers.ogv", &format!("{CLIP} ! theoraenc ! oggmux"), "")).len(), 20);
    let path = record(&folder, "single.mp4", "videotestsrc num-buffers=1 ! x264enc ! mp4mux", "");
    assert_eq!(frames(&path).len(), 1);
    let path = record(&folder, "bare.h264", &format!("{CLIP} ! x264enc ! video/x-h264,stream-format=byte-stream"), "");
    assert_eq!(frames(&path).len(), 20);

    for (name, encoder) in CONTAINERS {
        let whole = fs::read(record(&folder, name, &format!("{CLIP} ! {encoder}"), "")).unwrap();
        let path = folder.path().join(OsStr::from_bytes(b"it's \"caf\xc3\xa9\" ! 100%20 #? \xff"));
        fs::write(&path, [&whole[..], b"a camera's trailer"].concat()).unwrap();
        assert_eq!(frames(&path).len(), 20, "{name}");
    }
}

#[test]
fn an_edit_list_hides_frames_from_the_count_too() {
    let folder = tempdir().unwrap();
    let path = record(&folder, "edit.mp4", &format!("{CLIP} ! x264enc bframes=0 ! mp4mux trak-timescale=1000"), "");
    let whole = frames(&path);
    let mut bytes = fs::read(&path).unwrap();
    let entry = find(&bytes, b"elst") + 12;
    let duration = u32::from_be_bytes(bytes[entry..entry + 4].try_into().unwrap());
    bytes[entry..entry + 8].copy_from_slice([(duration / 2).to_be_bytes(), 500_u32.to_be_bytes()].as_flattened());
    fs::write(&path, bytes).unwrap();
    assert!(frames(&path).iter().map(|frame| &frame.rgb).eq(whole[5..15].iter().map(|frame| &frame.rgb)));
}

#[test]
fn colours_survive_strides_matrices_ranges_and_formats() {
    let folder = tempdir().unwrap();
    let cases = [
        (854, 480, "format=I420,colorimetry=bt709", "x264enc ! mp4mux"),
        (404, 202, "format=I420,colorimetry=bt601", "x264enc ! mp4mux"),
        (402, 202, "format=I420,colorimetry=1:3:5:1", "x264enc ! mp4mux"),
        (66, 34, "format=I420_10LE,colorimetry=bt709", "x264enc ! mp4mux"),
        (66, 34, "format=Y42B,colorimetry=bt709", "x264enc ! mp4mux"),
        (65, 33, "format=Y444,colorimetry=bt709", "x264enc ! mp4mux"),
        (65, 33, "format=I420,colorimetry=bt601", "vp8enc deadline=1 ! webmmux"),
        (80, 48, "format=I420,colorimetry=1:4:0:0", "jpegenc ! avimux"),
        (65, 33, "format=RGB", "pngenc ! qtmux"),
    ];
    for (width, height, format, encoder) in cases {
        let source = "videotestsrc num-buffers=1 pattern=solid-color foreground-color=0xffdc3214";
        let size = format!("video/x-raw,format=RGB,width={width},height={height}");
        let path = record(
            &folder,
            "clip",
            &format!("{source} ! {size} ! videoconvert ! video/x-raw,{format} ! {encoder}"),
            "",
        );
        let frame = &frames(&path)[0];
        println!("{format} through {encoder}");
        assert_eq!((frame.width, frame.height), (width, height));
        (0..width * height).for_each(|index| assert_pixel(frame, (index % width, index / width), [220, 50, 20], 4));
    }
}

#[test]
fn a_rotation_tag_turns_the_frames_as_gstreamer_would() {
    let folder = tempdir().unwrap();
    let clip = "videotestsrc num-buffers=1 ! video/x-raw,format=RGB,width=64,height=48";
    let path = record(&folder, "tagged.mov", &format!("{clip} ! pngenc ! qtmux"), "");
    let mut bytes = fs::read(&path).unwrap();
    let matrix = find(&bytes, b"tkhd") + 44;
    for (direction, cosine, sine) in [("90r", 0, 1), ("180", -1, 0), ("90l", 0, -1)] {
        let entries = [cosine, sine, 0, -sine, cosine].map(|entry: i32| (entry << 16).to_be_bytes());
        bytes[matrix..matrix + 20].copy_from_slice(entries.as_flattened());
        fs::write(&path, &bytes).unwrap();
        let turned = format!("{clip} ! videoflip video-direction={direction} ! pngenc ! qtmux");
        assert!(frames(&path) == frames(&record(&folder, "turned.mov", &turned, "")), "{direction}");
    }
}

#[test]
fn files_without_usable_video_fail_to_open() {
    let folder = tempdir().unwrap();
    for encoder in ["avenc_aac ! mp4mux", "vorbisenc ! webmmux", "wavenc", "lamemp3enc"] {
        let path = record(&folder, "sound", &format!("audiotestsrc num-buffers=30 ! {encoder}"), "");
        // Many at once, since on a busy machine a demuxer fails before `parsebin` has finished starting it.
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| (0..4).for_each(|_| assert_refused(open(&path), "no video track")));
            }
        });
    }
    let noise: Vec<u8> = ChaCha8Rng::seed_from_u64(1).random_iter().take(5000).collect();
    for bytes in [&b"x"[..], b"The free text of a note, long enough to be told as text.\n", &noise, &[0; 5000]] {
        fs::write(folder.path().join("clip.mp4"), bytes).unwrap();
        assert_refused(open(&folder.path().join("clip.mp4")), "clip.mp4: no video track");
    }
    let wide = "videotestsrc num-buffers=1 ! video/x-raw,format=I420,width=16400,height=16 ! matroskamux";
    assert_refused(open(&record(&folder, "wide.mkv", wide, "")), "16400x16 is outside the limits");
}

#[test]
fn dropping_a_source_midway_lets_go_of_its_file() {
    let folder = tempdir().unwrap();
    let path = record(&folder, "clip.mp4", &format!("{CLIP} ! x264enc ! mp4mux"), "").canonicalize().unwrap();
    let is_open =
        || fs::read_dir("/proc/self/fd").unwrap().flatten().any(|fd| fd.path().read_link().is_ok_and(|to| to == path));
    let mut source = open(&path).unwrap();
    assert!(source.next_frame().unwrap().is_some() && is_open());
    drop(source);
    assert!(!is_open());
}

#[test]
fn an_mp4_whose_second_half_was_never_written_fails_to_open() {
    let chain = "videotestsrc pattern=snow num-buffers=30 ! x264enc ! mp4mux faststart=true";
    let folder = tempdir().unwrap();
    let path = record(&folder, "reserved.mp4", chain, "");
    let mut bytes = fs::read(&path).unwrap();
    let half = bytes.len() / 2;
    bytes[half..].fill(0);
    fs::write(&path, bytes).unwrap();
    assert_refused(open(&path), "all zeros");
}

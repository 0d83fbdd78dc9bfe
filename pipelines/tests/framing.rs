//! Addresses and framing, which need no GStreamer.

mod common;

use acclimate_pipelines::{Address, Frame, Framer, Framing, Mask, Transform};
use common::{assert_pixel, assert_refused, plain, plain_mask};

#[test]
fn cameras_are_told_from_files() {
    for text in ["/dev/video0", "/dev/v4l/by-id/usb-a", "RTSP://host", "udp://@:5000", "csi://1", "gst:videotestsrc"] {
        assert!(Address::is_camera(text));
        assert_eq!(text.parse::<Address>().unwrap().to_string(), text);
    }
    for text in ["clip.mp4", "file:///clip.mp4", "sim:", "/dev/shm/clip.mp4", "./a://b", "/dev/stdin", ""] {
        assert!(!Address::is_camera(text), "{text}");
    }
    for (text, words) in [
        ("csi://left", "not a number"),
        ("gst: ", "empty"),
        ("rtsp://", "nothing follows"),
        ("rtp://camera", "nowhere to listen"),
    ] {
        assert_refused(text.parse::<Address>(), words);
    }
}

#[test]
fn passwords_are_hidden() {
    let cases = [
        ("rtsp://admin:SECRET@host:554/a", "p@ss/w:o?r#d é"),
        ("rtsp://me@example.org:SECRET@host/a", "123/456"),
        ("https://SECRET@host/a", "token"),
        ("http://host/a?user=me&access_token=SECRET&size=2", "abc=="),
        ("srt://host:1?mode=caller&passphrase=SECRET", "two words"),
        ("rtsp://host/user=admin&password=SECRET&channel=1", "abc"),
        ("gst:rtspsrc location=rtsp://a:SECRET@host/a ! queue name=a@b", "p@ss!'"),
        ("gst:rtspsrc location=\"rtsp://a:SECRET@host/a\" ! queue", "two words"),
        ("gst:rtspsrc user-id=a user-pw = SECRET ! x264enc key-int-max=5", "a&b"),
        ("gst:rtspsrc user-pw=\"SECRET\" ! queue", "two \\\" words"),
    ];
    for (form, secret) in cases {
        let address: Address = form.replace("SECRET", secret).parse().unwrap();
        let shown = form.replace("SECRET", "***");
        assert_eq!((address.to_string(), format!("{address:?}")), (shown.clone(), format!("{shown:?}")));
    }
}

fn framer(json: &str) -> Framer {
    Framer::new(&serde_json::from_str(json).unwrap()).unwrap()
}

/// Red is the column and green is the row.
fn ramp(width: u32, height: u32) -> Frame {
    let rgb = (0..height).flat_map(|y| (0..width).flat_map(move |x| [x as u8, y as u8, 0])).collect();
    Frame { width, height, rgb, time: None }
}

#[test]
fn a_mask_goes_back_to_where_its_pixels_came_from() {
    let mask = Mask { width: 2, height: 1, classes: vec![1, 2] };
    for (transform, classes) in [
        (Transform::IDENTITY.0, [1, 2, 255, 255, 255, 255, 255, 255, 255, 255, 255, 255]),
        ([1.6, 0.0, 1.0, 0.0, 2.0, 1.0], [255, 255, 255, 255, 255, 1, 1, 2, 255, 1, 1, 2]),
        ([0.0, 2.0, 0.0, -1.0, 0.0, 3.0], [255, 255, 255, 255, 2, 2, 255, 255, 1, 1, 255, 255]),
        ([0.0; 6], [255; 12]),
    ] {
        assert_eq!(mask.placed(Transform(transform), 4, 3).classes, classes, "{transform:?}");
    }
}

#[test]
fn the_default_framing_copies_nothing() {
    let (mut framer, frame, mask) = (framer("{}"), ramp(9, 7), plain_mask(9, 7, 1));
    assert!(std::ptr::eq(framer.frame(&frame, [64, 64]).unwrap(), &frame));
    let (published, transform) = framer.mask(&mask).unwrap();
    assert!(std::ptr::eq(published, &mask) && transform == Transform::IDENTITY);
}

#[test]
fn a_published_pixel_leads_back_to_where_it_was_seen() {
    let mut framer = framer(r#"{"crop": [0.25, 0.1, 1, 0.6], "letterbox": true}"#);
    for (frame, size) in [(ramp(256, 192), (64, 32)), (ramp(64, 192), (32, 64))] {
        let seen = framer.frame(&frame, [64, 64]).unwrap().clone();
        for axis in 0..2 {
            let mask =
                Mask { width: 64, height: 64, classes: seen.rgb.iter().skip(axis).step_by(3).copied().collect() };
            let (published, transform) = framer.mask(&mask).unwrap();
            assert_eq!((published.width, published.height), size);
            for (index, &class) in (0..).zip(&published.classes) {
                let place = transform.apply([index % size.0, index / size.0].map(|at| at as f32 + 0.5));
                assert!((place[axis] - 0.5 - f32::from(class)).abs() <= 1.0, "{place:?} shows {class}");
            }
            let laid = published.laid_over(&frame, transform);
            assert_eq!(
                (laid.classes[0], laid.classes[(60 * frame.width + frame.width - 1) as usize] == 255),
                (255, false)
            );
        }
    }
}

#[test]
fn padding_and_the_bonnet_mirror_the_scene() {
    let mut framer = framer(r#"{"letterbox": true, "ignore": [[0, 0.75, 1, 1]]}"#);
    let frame = ramp(32, 16);
    let seen = framer.frame(&frame, [32, 32]).unwrap();
    for (y, row) in [(0, 7), (7, 0), (8, 0), (19, 11), (20, 11), (23, 8), (31, 0)] {
        assert_pixel(seen, (5, y), [5, row, 0], 0);
    }
    assert_eq!(framer.mask(&plain_mask(32, 32, 3)).unwrap().0.classes, [vec![3; 384], vec![255; 128]].concat());
    assert!(framer.mask(&plain_mask(32, 16, 3)).is_err());
}

#[test]
fn nothing_that_is_ignored_reaches_the_network() {
    let mut framer = framer(r#"{"letterbox": true, "ignore": [[0, 0, 0.25, 1], [[0, 1], [0.5, 0.5], [1, 1]]]}"#);
    let mut frame = plain(40, 20, [90; 3]);
    framer.frame(&frame, [40, 64]).unwrap();
    let published = framer.mask(&plain_mask(40, 64, 0)).unwrap().0.clone();
    assert_eq!([(2, 2), (20, 15), (20, 5), (38, 15)].map(|(x, y)| published.classes[y * 40 + x]), [255, 255, 0, 0]);
    frame.rgb = published.classes.iter().flat_map(|&class| [class.max(90); 3]).collect();
    assert!(framer.frame(&frame, [40, 64]).unwrap().rgb.iter().all(|&value| value == 90));
}

#[test]
fn senseless_framings_are_refused() {
    let cases = [
        (r#"{"crop": [0, 0, 640, 480]}"#, "fractions of the frame"),
        (r#"{"crop": [0.5, 0, 0.5, 1]}"#, "crop has"),
        (r#"{"ignore": [[[0, 0], [1, 1]]]}"#, "2 corners"),
        (r#"{"crop": [0, 0.5, 1, 1], "ignore": [[0, 0.4, 1, 1]]}"#, "covers all"),
    ];
    for (json, words) in cases {
        assert_refused(Framer::new(&serde_json::from_str::<Framing>(json).unwrap()), words);
    }
}

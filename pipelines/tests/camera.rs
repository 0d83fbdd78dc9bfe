//! Live sources: real pipelines, and real servers on loopback.
#![cfg(feature = "gstreamer")]

mod common;

use std::io::{Read, Write};
use std::net::{TcpListener, UdpSocket};
use std::process::Command;
use std::sync::Mutex;
use std::time::{Duration, SystemTime};
use std::{fs, thread};

use acclimate_pipelines::{Camera, CameraSettings, Coding, Frame, Next, RtpEncoder, RtpStamp, Shot, frame_from_sample};
use common::rtsp::Server;
use common::{assert_pixel, assert_refused, frames, record, wait_until};
use rand::{Rng, SeedableRng};
use tempfile::tempdir;

const SMALL: &str = "video/x-raw,format=I420,width=64,height=48,framerate=30/1";
const LONG: Duration = Duration::from_secs(90);

fn open_with(address: &str, settings: CameraSettings, every_frame: bool) -> Camera {
    Camera::open("front", &address.parse().unwrap(), &settings, every_frame).unwrap_or_else(|error| panic!("{error}"))
}

fn open(address: &str) -> Camera {
    open_with(address, CameraSettings::default(), true)
}

#[track_caller]
fn shot(camera: &mut Camera) -> Shot {
    let Next::Shot(shot) = camera.next(LONG) else { panic!("no frame: {:?}", camera.status()) };
    shot
}

#[track_caller]
fn to_the_end(camera: &mut Camera) -> Vec<Shot> {
    let mut shots = Vec::new();
    loop {
        match camera.next(LONG) {
            Next::Shot(shot) => shots.push(shot),
            Next::Waiting => panic!("no end: {:?}", camera.status()),
            Next::Ended => return shots,
        }
    }
}

fn has_problem(camera: &Camera, words: &str) -> bool {
    camera.status().problem.is_some_and(|problem| problem.contains(words))
}

#[test]
fn what_retrying_cannot_mend_is_refused_without_its_password() {
    let cases = [
        ("gst:videotestsrc ! ! fakesink", "does not parse"),
        ("gst:videotestsrc ! fakesink", "does not parse"),
        ("gst:videotestsrc user-pw=hunter2", "does not parse"),
        ("gst:videotestsrc pattern=rtsp://admin:hunter2@127.0.0.1", "does not parse"),
        ("gst:videotestsrc ! tee name=t ! appsink t. ! queue", "put the appsink last"),
        ("gst:videotestscr", "no videotestscr element"),
        ("gst:nvarguscamerasrcx", "nvidia-l4t-gstreamer"),
        ("rtps://admin:hunter2@127.0.0.1", "check its spelling"),
    ];
    for (address, words) in cases {
        let checked = Camera::check(&address.parse().unwrap(), &CameraSettings::default());
        assert!(!format!("{checked:?}").contains("hunter2"), "{checked:?}");
        assert_refused(checked, words);
    }
    let sized = CameraSettings { capture_size: Some([640, 480]), capture_rate: Some(30), ..Default::default() };
    Camera::check(&"/dev/video63".parse().unwrap(), &sized).unwrap();
    let cases = [
        (sized, "apply only to"),
        (CameraSettings { rotate: 45, ..Default::default() }, "rotate is 45"),
        (CameraSettings { stall_seconds: f64::NAN, ..Default::default() }, "stall_seconds is NaN"),
    ];
    for (settings, words) in cases {
        assert_refused(Camera::check(&"gst:videotestsrc".parse().unwrap(), &settings), words);
    }
}

#[test]
fn colours_hold_in_every_format_stride_range_and_matrix() {
    let yuv = ["I420", "NV12", "YUY2", "UYVY", "Y42B", "YV12"].map(|format| {
        ["bt601", "bt709", "1:4:0:0"]
            .map(|colorimetry| format!("video/x-raw,format={format},colorimetry={colorimetry}"))
    });
    let others = ["video/x-raw,format=RGB", "video/x-raw,format=BGRx", "jpegenc", "x264enc ! appsink sync=true"];
    for tail in yuv.as_flattened().iter().map(String::as_str).chain(others) {
        for width in [854, 404] {
            let source = "videotestsrc num-buffers=1 pattern=solid-color foreground-color=0xffc82864";
            let border = "video/x-raw,format=RGB,width=64,height=32 ! videoconvert ! videobox left=-";
            let address =
                format!("gst:{source} ! {border}{} ! video/x-raw,format=RGB ! videoconvert ! {tail}", width - 64);
            let frame = shot(&mut open(&address)).frame;
            assert_eq!(frame.width, width, "{tail}");
            // The JPEG encoder's last block takes in whatever lies past the row's end.
            let x = if tail == "jpegenc" { width - 24 } else { width - 1 };
            assert_pixel(&frame, (x, 31), [200, 40, 100], 5);
            assert_pixel(&frame, (width - 84, 31), [0; 3], 5);
        }
    }
}

#[test]
fn a_sample_that_is_no_picture_is_refused() {
    gst::init().unwrap();
    for caps in ["video/x-raw,format=I420,width=64,height=48", "video/x-h264,width=4,height=4", "audio/x-raw"] {
        let buffer = gst::Buffer::from_slice([0; 100]);
        let sample = gst::Sample::builder().buffer(&buffer).caps(&caps.parse().unwrap()).build();
        assert_refused(frame_from_sample(&sample), "unreadable");
    }
}

#[test]
fn the_transform_leads_from_the_upright_frame_to_the_pixel_as_sent() {
    let source = "gst:videotestsrc num-buffers=1 pattern=colors ! video/x-raw,format=RGB,width=12,height=8";
    let sent = shot(&mut open(source)).frame;
    for (flip, tag, rotate) in ["", "flip-"]
        .into_iter()
        .flat_map(|flip| [0, 90, 180, 270].into_iter().flat_map(move |tag| [0, 90].map(|rotate| (flip, tag, rotate))))
    {
        let address = format!("{source} ! taginject tags=\"image-orientation={flip}rotate-{tag}\"");
        let shot = shot(&mut open_with(&address, CameraSettings { rotate, ..Default::default() }, true));
        assert_eq!((shot.source, shot.frame.width), ([12, 8], if (tag + rotate) % 180 == 0 { 12 } else { 8 }));
        for (index, &pixel) in (0..).zip(shot.frame.rgb.as_chunks().0) {
            let centre = [index % shot.frame.width, index / shot.frame.width].map(|at| at as f32 + 0.5);
            let [x, y] = shot.transform.apply(centre);
            assert_pixel(&sent, (x as u32, y as u32), pixel, 0);
        }
    }
}

#[test]
fn a_change_of_size_and_times_that_jump_back_are_survived() {
    let part = |width| format!("videotestsrc num-buffers=4 ! video/x-raw,width={width},height=48 ! join.");
    let address = format!("gst:{} {} concat name=join adjust-base=false ! appsink", part(854), part(404));
    let start = SystemTime::now();
    let shots = to_the_end(&mut open(&address));
    assert_eq!(shots.iter().map(|shot| shot.frame.width).collect::<Vec<_>>(), [[854; 4], [404; 4]].concat());
    assert!(shots[4].frame.time < shots[3].frame.time);
    assert!(shots.is_sorted_by_key(|shot| shot.captured));
    assert!(shots[0].captured >= start && shots[7].captured <= SystemTime::now());
}

#[test]
fn the_newest_frame_wins_and_the_rest_are_counted() {
    let mut camera = open(&format!("gst:videotestsrc is-live=true num-buffers=9 ! appsink caps=\"{SMALL}\""));
    wait_until(|| camera.status().received == 9);
    let shots = to_the_end(&mut camera);
    assert_eq!(shots.iter().map(|shot| (shot.sequence, shot.source)).collect::<Vec<_>>(), [(8, [64, 48])]);
    let status = camera.status();
    assert!(status.dropped == 8 && status.problem.is_none() && status.period.is_some(), "{status:?}");
}

/// Answers every request with this body, and returns its address.
fn serve_http(headers: String, body: Vec<u8>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}/video", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let _ = client.read(&mut [0; 4096]);
            let _ = client.write_all(&[format!("HTTP/1.0 200 OK\r\n{headers}\r\n\r\n").as_bytes(), &body].concat());
        }
    });
    address
}

#[test]
fn a_recording_gives_every_frame_and_ends_but_a_stream_is_retried() {
    let folder = tempdir().unwrap();
    let clip = format!("videotestsrc num-buffers=12 ! {SMALL}");
    let path = record(&folder, "a b.mkv", &format!("{clip} ! x264enc ! matroskamux streamable=true"), "");
    let expected = frames(format!("file://{}/a%20b.mkv", folder.path().display()).as_ref());
    let bytes = fs::read(&path).unwrap();
    let served = serve_http(format!("Content-Length: {}", bytes.len()), bytes);
    for address in [format!("gst:filesrc location=\"{}\"", path.display()), served] {
        let mut camera = open(&address);
        wait_until(|| camera.status().received == 1);
        assert!(to_the_end(&mut camera).iter().map(|shot| &shot.frame).eq(&expected), "{address}");
        let paced = to_the_end(&mut open_with(&address, CameraSettings::default(), false));
        assert_eq!(paced.last().unwrap().sequence, 11);
    }

    let parts = record(&folder, "parts", &format!("{clip} ! jpegenc ! multipartmux boundary=next"), "");
    let headers = "Content-Type: multipart/x-mixed-replace; boundary=next".to_owned();
    let camera = open(&serve_http(headers, fs::read(parts).unwrap()));
    wait_until(|| camera.status().reconnections >= 2);
}

#[test]
fn a_source_that_is_absent_fails_or_stalls_is_retried() {
    let folder = tempdir().unwrap();
    let device = open("/dev/v4l/by-id/acclimate-has-no-such-camera");
    let mut late = open(&format!("gst:filesrc location={}/late.jpg", folder.path().display()));
    wait_until(|| has_problem(&device, "No such file") && has_problem(&late, "No such file"));
    assert!(matches!(late.next(Duration::ZERO), Next::Waiting));
    let picture = record(&folder, "picture.jpg", "videotestsrc num-buffers=1 ! jpegenc", "");
    fs::rename(picture, folder.path().join("late.jpg")).unwrap();
    assert_eq!(to_the_end(&mut late).len(), 1);

    let faults = [("error-after=3", "Failed after"), ("eos-after=3", "has ended"), ("sleep-time=600000", "stalled")];
    for (fault, words) in faults {
        let settings = CameraSettings { stall_seconds: 0.1, ..Default::default() };
        let mut camera =
            open_with(&format!("gst:videotestsrc is-live=true ! {SMALL} ! identity {fault}"), settings, true);
        let first = shot(&mut camera);
        wait_until(|| camera.status().reconnections > 0 && has_problem(&camera, words));
        assert!(shot(&mut camera).sequence > first.sequence);
    }
}

#[test]
fn a_camera_that_hangs_while_opening_can_be_dropped() {
    let folder = tempdir().unwrap();
    let pipe = folder.path().join("pipe");
    assert!(Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    let mut camera = open(&format!("gst:filesrc location={}", pipe.display()));
    assert!(matches!(camera.next(Duration::from_millis(200)), Next::Waiting));
    let dropping = thread::spawn(|| drop(camera));
    wait_until(|| dropping.is_finished());
}

#[test]
fn over_rtp_each_frame_has_its_own_stamp_through_loss_jumps_new_sizes_and_new_senders() {
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    let place = UdpSocket::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let settings = CameraSettings { stall_seconds: 0.2, ..Default::default() };
    let mut camera = open_with(&format!("rtp://{place}"), settings, false);
    let mut dice = rand_chacha::ChaCha8Rng::seed_from_u64(1);
    let mut sent = Vec::new();
    for (ssrc, key_interval) in [(1, 1), (2, 3), (3, 1)] {
        if ssrc == 3 {
            wait_until(|| !camera.status().connected);
        }
        let mut encoder = RtpEncoder::new(Coding { rate: 30.0, quantizer: 30, key_interval, decode: true }).unwrap();
        for [width, height] in [[96, 64], [75, 51]] {
            let mut seen = 0;
            wait_until(|| {
                // Noise takes several packets, and the clock is anywhere.
                let rgb = (0..3 * width * height).map(|_| dice.random()).collect();
                let stamp = RtpStamp { ssrc, timestamp: dice.random() };
                let coded = encoder.encode(&Frame { width, height, rgb, time: None }, stamp).unwrap();
                let mut is_whole = true;
                for packet in &coded.packets {
                    if dice.random_bool(0.08) {
                        is_whole = false;
                    } else {
                        socket.send_to(packet, place).unwrap();
                    }
                }
                sent.push((Some(stamp), coded.decoded.unwrap().rgb));
                if let Next::Shot(shot) = camera.next(Duration::from_millis(10 * u64::from(is_whole))) {
                    let (_, rgb) = sent.iter().find(|(stamp, _)| *stamp == shot.rtp).expect("it has a stamp");
                    assert!(shot.frame.rgb == *rgb, "{:?} is another frame's", shot.rtp);
                    let is_current = shot.source == [width, height].map(|side| side.next_multiple_of(2));
                    seen += u32::from(is_current && shot.rtp.unwrap().ssrc == ssrc);
                }
                seen == 15
            });
        }
    }
    assert!(camera.status().reconnections > 0);
    let second = open(&format!("rtp://{place}"));
    wait_until(|| has_problem(&second, "in use") || has_problem(&camera, "in use"));
}

struct Log(Mutex<String>);

impl log::Log for Log {
    fn enabled(&self, _: &log::Metadata) -> bool {
        true
    }

    fn log(&self, record: &log::Record) {
        *self.0.lock().unwrap() += &format!("{}\n", record.args());
    }

    fn flush(&self) {}
}

#[test]
#[ignore = "needs gst-rtsp-server"]
fn an_rtsp_camera_comes_back_and_its_password_shows_nowhere() {
    static LOG: Log = Log(Mutex::new(String::new()));
    log::set_logger(&LOG).unwrap();
    log::set_max_level(log::LevelFilter::Trace);
    const PASSWORD: &str = "hunter2@sw/ord#f:ish?100%";
    let server = Server::start(0, PASSWORD);
    let port = server.port;
    let mut camera = open(&format!("rtsp://admin:{PASSWORD}@127.0.0.1:{port}/camera"));
    let first = shot(&mut camera);
    assert_eq!(first.source, [404, 240]);
    wait_until(|| shot(&mut camera).rtp.is_some_and(|stamp| Some(stamp) != first.rtp));

    let wrong = open(&format!("rtsp://admin:hunter2-wrong@127.0.0.1:{port}/camera"));
    wait_until(|| has_problem(&wrong, "Unauthorized"));
    drop(wrong);
    let udp = CameraSettings { rtsp_transport: acclimate_pipelines::Transport::Udp, ..Default::default() };
    shot(&mut open_with(
        &format!("rtsp://admin:hunter2%40sw%2Ford%23f:ish%3F100%25@127.0.0.1:{port}/camera"),
        udp,
        false,
    ));

    drop(server);
    wait_until(|| has_problem(&camera, "connect") && !camera.status().connected);
    let (received, _server) = (camera.status().received, Server::start(port, PASSWORD));
    let later = shot(&mut camera);
    assert!(later.sequence >= received && later.captured > first.captured && camera.status().reconnections > 0);
    let said = format!("{}{:?}", LOG.0.lock().unwrap(), camera.status());
    assert!(said.contains("admin:***@127.0.0.1") && !said.contains("hunter2"), "{said}");
}

//! The real binary as a service: cameras, outputs, `ctl`, metrics and systemd's protocol.

mod common;
#[path = "../../../tests/ros/isolated.rs"]
mod isolated;
#[path = "service/remote.rs"]
mod remote;

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    os::unix::net::UnixDatagram,
    process::{Child, Command, Stdio},
    time::Duration,
};

use common::{Job, Workshop, signal, wait_until};
use serde_json::Value;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
/// The small model learns from every frame, and what it learns is soon served and soon good.
const SITE: &str = r#"
model = "model"
size = "64x64"
adapt = { shift = 0, lr = 1e-5, mask_patch = 16 }
guard = { every = 1, probation = 2, distance = 10, agreement = 0, diversity = 0, statistics = 0, collapse = 1 }
service = { state = "state", metrics = 0, thermal = "thermal" }
"#;
const STREET: &str = "source = 'sim:size=96x72'";
const RUN: &str = "run --config site.toml --report r.json";

/// `cameras` are names, each with the lines of its table.
fn site(cameras: &[(&str, &str)]) -> Workshop {
    let w = Workshop::new();
    let tables: String = cameras.iter().map(|(name, lines)| format!("[camera.{name}]\n{lines}\n")).collect();
    w.write("site.toml", format!("{SITE}{tables}"));
    w
}

fn pattern(caps: &str) -> String {
    format!("source = 'gst:videotestsrc is-live=true horizontal-speed=3 ! video/x-raw,{caps}'")
}

/// `Null` while there is no service.
fn status(w: &Workshop, camera: usize) -> Value {
    let output = w.command("ctl status --json").output().unwrap();
    serde_json::from_slice::<Value>(&output.stdout).map_or(Value::Null, |status| status["cameras"][camera].clone())
}

fn count(w: &Workshop, camera: usize, field: &str) -> u64 {
    status(w, camera)[field].as_u64().unwrap_or(0)
}

#[track_caller]
fn await_more(w: &Workshop, camera: usize, field: &str, more: u64) {
    let before = count(w, camera, field);
    wait_until(|| count(w, camera, field) >= before + more);
}

/// The whole response.
fn get(job: &Job, path: &str) -> String {
    let log = job.log();
    let address = log.split_once("Metrics are at http://").unwrap().1.split_once('/').unwrap().0;
    let (mut stream, mut response) = (TcpStream::connect(address).unwrap(), String::new());
    write!(stream, "GET {path} HTTP/1.1\r\nHost: {address}\r\n\r\n").unwrap();
    stream.read_to_string(&mut response).unwrap();
    response
}

fn lines_of(mut command: Command) -> Vec<Value> {
    let output = command.stderr(Stdio::inherit()).output().unwrap();
    assert!(output.status.success());
    String::from_utf8(output.stdout).unwrap().lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}

/// Killed when dropped.
struct Helper(Child);

impl Drop for Helper {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

#[test]
fn a_planner_reads_each_masks_origin_from_shared_memory_and_recordings_outlast_a_kill() {
    let name = format!("test{}", std::process::id());
    let routes = "shm = true\nmasks = 'masks'\noverlay = 'drive.mkv'\ncrop = [0.5, 0, 1, 1]\nignore = [[0, 0.5, 1, 1]]";
    let w = site(&[(&name, &format!("{}\n{routes}", pattern("width=404,height=128,framerate=10/1")))]);
    let mut job = w.spawn(RUN);
    wait_until(|| count(&w, 0, "generation") > 0);
    let mut reader = Command::new("python3");
    reader.arg(format!("{ROOT}/examples/readers/acclimate_masks.py")).args([
        &name,
        "--count=12",
        "--timeout=100",
        "--histogram",
    ]);
    let masks = lines_of(reader);
    assert!(masks.len() == 12 && masks.is_sorted_by(|a, b| a["sequence"].as_u64() < b["sequence"].as_u64()));
    let mask = &masks[11];
    assert!(mask["camera"] == *name && mask["validity"] == "valid" && mask["generation"].as_u64() > Some(0), "{mask}");
    assert!(mask["shift"].is_f64() && mask["captured_ns"].as_u64() < mask["received_ns"].as_u64(), "{mask}");
    assert_eq!(mask["transform"], serde_json::json!([202.0 / 64.0, 0.0, 202.0, 0.0, 2.0, 0.0]));
    assert_eq!(mask["histogram"]["255"], 64 * 32);

    job.kill();
    assert!(common::frames_of(&w.path("drive.mkv")).iter().filter(|frame| frame.width == 404).count() > 3);
    let recorded = w.files("masks").len();
    // The socket, the segment and the ring's lock are all a dead process's.
    let mut job = w.spawn(RUN);
    wait_until(|| w.files("masks").len() > recorded + 2);
    assert!(job.stop().success() && w.path("drive.000001.mkv").exists() && w.json("r.json")["camera"]["name"] == *name);
    assert!(!fs::exists(format!("/dev/shm/acclimate-{name}")).unwrap());
}

#[test]
fn cameras_learn_apart_and_one_that_is_absent_or_broken_fails_alone() {
    let w = site(&[
        ("a", STREET),
        ("b", &pattern("width=64,height=64,framerate=10/1")),
        ("c", "source = '/dev/video987'"),
        ("d", STREET),
    ]);
    w.write("state/d", "a file, where a folder should be");
    let mut job = w.spawn(&format!("{RUN} --report r.html"));
    [0, 1].into_iter().for_each(|camera| await_more(&w, camera, "promotions", 2));
    wait_until(|| status(&w, 3)["phase"] == "failed" && status(&w, 2)["problem"].is_string());
    assert_eq!(status(&w, 2)["phase"], "waiting");
    assert!(get(&job, "/health").starts_with("HTTP/1.1 503") && get(&job, "/other").starts_with("HTTP/1.1 404"));
    let metrics = get(&job, "/metrics");
    for line in [
        "acclimate_serving{camera=\"c\"} 0",
        "acclimate_masks_total{camera=\"d\"} 0",
        "acclimate_delay_seconds_count{camera=\"a\"}",
    ] {
        assert!(metrics.contains(line), "{metrics}");
    }

    fs::remove_file(w.path("state/d")).unwrap();
    await_more(&w, 3, "masks", 2);
    w.succeed("ctl pause --camera A");
    assert!(status(&w, 0)["inhibit"] == "paused" && status(&w, 1)["inhibit"] == "none");
    w.refuse("ctl pause --camera e", "there are: a, b, c, d");
    assert!(job.stop().success());
    let (report, page) = (w.json("r.json"), fs::read_to_string(w.path("r.html")).unwrap());
    assert_eq!([page.matches("<article").count(), page.matches("Worst frames").count()], [4, 3]);
    assert!(report["cameras"][2]["frames"] == 0 && report["cameras"][1]["camera"]["name"] == "b");
    assert!(
        !w.slots("state/a").is_empty() && w.slots("state/a") != w.slots("state/b") && w.slots("state/c").is_empty()
    );
}

#[test]
fn an_output_that_is_in_the_way_and_a_source_that_ends_cost_no_other_mask() {
    let name = format!("taken{}", std::process::id());
    let short = "source = 'gst:videotestsrc num-buffers=2'";
    let w = site(&[
        ("a", &format!("{STREET}\nmasks = 'disk/masks'")),
        ("b", short),
        (&name, &format!("{STREET}\nshm = true")),
    ]);
    let segment = format!("/dev/shm/acclimate-{name}");
    fs::create_dir(&segment).unwrap();
    w.write("disk", "not mounted yet");
    let mut job = w.spawn(RUN);
    wait_until(|| {
        count(&w, 0, "outputs_dropped") > 0 && status(&w, 1)["phase"] == "ended" && status(&w, 2)["phase"] == "failed"
    });
    fs::remove_dir(&segment).and(fs::remove_file(w.path("disk"))).unwrap();
    wait_until(|| w.path("disk/masks/000001.png").exists() && count(&w, 2, "masks") > 0);

    // What cannot be made to last is not reported as done.
    await_more(&w, 0, "promotions", 1);
    fs::rename(w.path("state/a"), w.path("away")).unwrap();
    let output = w.command("ctl reset --camera a").output().unwrap();
    assert!(output.status.code() == Some(1) && String::from_utf8(output.stderr).unwrap().contains("not saved yet"));
    fs::rename(w.path("away"), w.path("state/a")).unwrap();
    assert!(job.stop().success());
}

#[test]
fn under_systemd_only_a_mistake_in_the_file_is_final() {
    let w = site(&[("front", STREET)]);
    for (setting, code) in [("model=/not/mounted/yet", 1), ("engine=cuda", 1), ("adapt.lr=7", 2)] {
        let output =
            w.command(&format!("{RUN} --set {setting}")).env("NOTIFY_SOCKET", w.path("notify")).output().unwrap();
        assert_eq!(output.status.code(), Some(code), "{setting}");
    }
}

#[test]
fn ctl_inhibits_rolls_back_and_resets_and_an_inhibit_outlasts_a_kill() {
    let w = site(&[("front", STREET)]);
    let mut job = w.spawn(RUN);
    await_more(&w, 0, "promotions", 4);
    wait_until(|| get(&job, "/health").starts_with("HTTP/1.1 200"));
    assert!(w.succeed("ctl pause").0.starts_with("front: serving, paused"));
    await_more(&w, 0, "masks", 4);
    let paused = status(&w, 0);
    await_more(&w, 0, "masks", 20);
    let later = status(&w, 0);
    assert!(paused["generation"].as_u64() > Some(0) && later["generation"] == paused["generation"], "{later}");
    assert!(later["updates"]["full"] == paused["updates"]["full"] && later["shift"] != paused["shift"]);

    w.succeed("ctl freeze");
    w.succeed("ctl pause");
    wait_until(|| status(&w, 0)["generation"] == 0);
    job.kill();
    let mut job = w.spawn(RUN);
    await_more(&w, 0, "masks", 10);
    assert!(
        status(&w, 0)["inhibit"] == "frozen" && status(&w, 0)["shift"].is_null() && job.log().contains("is frozen")
    );

    w.succeed("ctl resume");
    await_more(&w, 0, "promotions", 4);
    for _ in 0..4 {
        w.succeed("ctl rollback");
    }
    assert!(status(&w, 0)["rollbacks"] == 4 && status(&w, 0)["latched"].is_null());
    await_more(&w, 0, "promotions", 1);

    w.succeed("ctl pause");
    w.succeed("ctl reset");
    wait_until(|| status(&w, 0)["generation"] == 0 && w.slots("state/front").is_empty());
    w.succeed("ctl resume");
    wait_until(|| count(&w, 0, "generation") > 0);
    assert!(job.stop().success());
    let audit = fs::read_to_string(w.path("state/front/audit.jsonl")).unwrap();
    assert!(["freeze", "resume", "rollback", "pause", "reset"].iter().all(|event| audit.contains(event)), "{audit}");
    w.succeed("state verify --state state/front");
    let output = w.command("ctl status --socket run/acclimate/control.sock").output().unwrap();
    assert!(
        output.status.code() == Some(1)
            && String::from_utf8(output.stderr).unwrap().contains("no service is listening")
    );
}

#[test]
fn ctl_reset_lifts_a_latch_for_good() {
    let w = site(&[("front", STREET)]);
    let mut job = w.spawn(&format!("{RUN} --set drill.fault=nan --set guard.rollbacks=1"));
    wait_until(|| status(&w, 0)["latched"].is_string());
    job.stop();
    let mut job = w.spawn(RUN);
    wait_until(|| status(&w, 0)["latched"].is_string() && count(&w, 0, "masks") > 0);
    w.succeed("ctl reset");
    await_more(&w, 0, "promotions", 1);
    assert!(job.stop().success() && !w.succeed("state list --state state/front").0.to_lowercase().contains("latched"));
}

#[test]
fn heat_stops_learning_and_not_serving() {
    let w = site(&[("front", STREET)]);
    for (name, text) in
        [("type", "gpu-thermal"), ("temp", "98000"), ("trip_point_0_type", "passive"), ("trip_point_0_temp", "99000")]
    {
        w.write(format!("thermal/thermal_zone0/{name}"), text);
    }
    let job = w.spawn(RUN);
    await_more(&w, 0, "masks", 45);
    assert!(count(&w, 0, "promotions") == 0 && job.log().contains("gpu-thermal is hot"));
    assert!(get(&job, "/metrics").contains("acclimate_learning_share 0"));
    w.write("thermal/thermal_zone0/temp", "60000");
    await_more(&w, 0, "promotions", 1);
}

#[test]
fn a_camera_that_is_too_fast_has_its_drops_counted() {
    let w = site(&[("front", &pattern("width=64,height=64,framerate=500/1"))]);
    w.succeed(&format!("{RUN} --size 640x480 --frames 20"));
    let (report, figure) = (w.json("r.json"), |value: &Value| value.as_u64().unwrap());
    let [received, dropped] = ["received", "dropped"].map(|field| figure(&report["camera"][field]));
    assert!(report["frames"] == 20 && dropped > 0 && (20..=21).contains(&(received - dropped)), "{report}");
}

#[test]
fn a_pipeline_with_an_end_gives_every_mask_in_lockstep() {
    let w = Workshop::new();
    w.video("clip.mkv", 6);
    let options = "--model model --method hybrid --set service.metrics=false";
    w.succeed(&format!("run clip.mkv {options} --masks file"));
    let mut command = w.command(&format!("run {options} --pace lockstep --masks pipeline --state state"));
    assert!(command.arg("gst:filesrc location=clip.mkv ! matroskademux").status().unwrap().success());
    assert!(w.files("file").len() == 6 && w.files("file") == w.files("pipeline") && !w.slots("state").is_empty());
}

#[test]
fn a_configuration_with_a_camera_serves_one_view_even_from_a_file() {
    let w = site(&[("front", STREET)]);
    w.write("plain.toml", SITE);
    w.images("frames", 0..2);
    let runs = ["site.toml", "plain.toml --set adapt.views=none", "site.toml --set adapt.views=small", "plain.toml"];
    let [camera, one, asked, two] = runs.map(|options| {
        w.succeed(&format!("run frames --masks masks --config {options}"));
        w.files("masks")
    });
    assert!(camera == one && asked == two && one != two);
}

#[test]
fn the_watchdog_is_fed_while_a_camera_is_missing_and_a_hung_learner_does_not_hold_up_a_stop() {
    let w = site(&[("a", "source = '/dev/video987'"), ("b", STREET)]);
    let systemd = UnixDatagram::bind(w.path("notify")).unwrap();
    systemd.set_read_timeout(Some(Duration::from_secs(100))).unwrap();
    let hear = |words: &[&str]| loop {
        let mut message = [0; 4096];
        let length = systemd.recv(&mut message).unwrap();
        let message = String::from_utf8_lossy(&message[..length]).into_owned();
        if words.iter().all(|word| message.contains(word)) {
            break;
        }
    };
    // The shell's id is the service's, as systemd would give it.
    let (own, mut command) = (w.command(""), Command::new("sh"));
    let script = format!("WATCHDOG_PID=$$ exec \"$0\" {RUN} --set drill.fault=hang --set guard.timeout=1000");
    command.args(["-c", &script]).arg(own.get_program()).current_dir(w.path(""));
    command.envs(own.get_envs().filter_map(|(name, value)| Some((name, value?))));
    command
        .env("NOTIFY_SOCKET", w.path("notify"))
        .env("WATCHDOG_USEC", "20000000")
        .env("RUNTIME_DIRECTORY", w.path("unit"));
    let mut job = Job::start(command);
    (0..3).for_each(|_| hear(&["READY=1", "WATCHDOG=1", "STATUS=a: waiting; b: serving"]));
    w.succeed("ctl status --socket unit/control.sock");
    signal("TERM", &job.id().to_string());
    hear(&["STOPPING=1"]);
    assert!(job.wait().success() && !w.path("unit/control.sock").exists());
}

#[test]
#[ignore = "needs gst-rtsp-server"]
fn masks_return_with_an_rtsp_camera_and_its_password_is_shown_nowhere() {
    const PASSWORD: &str = "hun@ter/2";
    let start = |port: &str| {
        let mut server = Command::new(format!("{ROOT}/tests/rtsp_server.py"));
        server.args(["--size=160x120", "--rate=10", "--password", PASSWORD, "--port", port]).stdout(Stdio::piped());
        let (mut server, mut port) = (Helper(server.spawn().unwrap()), String::new());
        BufReader::new(server.0.stdout.take().unwrap()).read_line(&mut port).unwrap();
        (server, port.trim().to_owned())
    };
    let (mut server, port) = start("0");
    let source = format!("rtsp://admin:{PASSWORD}@127.0.0.1:{port}/camera");
    let w = site(&[("front", &format!("source = '{source}'\nmasks = 'masks'"))]);
    let (mut job, mut shown) = (w.spawn(RUN), String::new());
    for _ in 0..2 {
        await_more(&w, 0, "masks", 3);
        drop(server);
        wait_until(|| status(&w, 0)["problem"].is_string());
        shown += &[get(&job, "/health"), get(&job, "/metrics"), w.succeed("ctl status").0].concat();
        server = start(&port).0;
    }
    await_more(&w, 0, "masks", 3);
    assert!(job.stop().success() && w.json("r.json")["camera"]["reconnections"].as_u64() >= Some(2));

    let mistakes = [
        format!("run {source} {source}"),
        format!("run {}", source.replace("://", ":/")),
        format!("run --set camera.a.source=sim: --set camera.a.overlay={source}"),
        format!("run sim: --set camera.a.shm={source}"),
        format!("run sim: --set size={source}"),
    ];
    for arguments in mistakes.iter().map(String::as_str).chain(["doctor --config site.toml"]) {
        let output = w.command(arguments).output().unwrap();
        shown += &String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    }
    shown += &(job.log() + &w.json("r.json").to_string());
    shown.extend(
        w.contents("masks").iter().chain(&w.contents("state/front")).map(|bytes| String::from_utf8_lossy(bytes)),
    );
    assert!(shown.contains("admin:***@127.0.0.1") && !shown.contains("hun@") && !shown.contains("ter/2"), "{shown}");
}

#[test]
#[ignore = "needs Cyclone DDS and user namespaces"]
fn images_come_from_a_ros_peer_and_masks_go_back_with_their_stamps() {
    isolated::isolated(|| {
        let w = site(&[("front", "source = 'ros:/front/image'\nros = '/front/seg'")]);
        let mut job = w.spawn(RUN);
        let mut peer = Command::new(std::env::var_os("ACCLIMATE_TEST_PYTHON").unwrap_or("python3".into()));
        peer.arg(format!("{ROOT}/tests/ros/peer.py")).args([
            "--images=/front/image",
            "--size=160x90",
            "--masks=/front/seg",
            "--stop-after=5",
        ]);
        let heard = lines_of(peer);
        let of = |kind: &str| heard.iter().filter(|line| line["kind"] == kind).collect::<Vec<_>>();
        let (masks, infos) = (of("mask"), of("info"));
        assert!(masks.len() >= 5 && masks.iter().all(|mask| mask["width"] == 160 && mask["height"] == 90), "{heard:?}");
        assert!(infos.iter().any(|info| info["stamp_ns"] == masks[3]["stamp_ns"]), "{heard:?}");
        assert_eq!(masks[0]["stamp_ns"].as_u64().unwrap() % 1_000_000_000, 123_456_789);
        assert!(masks[0]["frame_id"] == "optical" && job.stop().success());
    });
}

#[test]
fn a_mistake_in_the_configuration_is_named_by_run_and_by_doctor() {
    let w = Workshop::new();
    for (text, words) in [
        ("modle = 'model'", "unknown setting `modle`; did you mean `model`?"),
        ("[cameras.front]", "did you mean `camera`?"),
        ("[camera.front]\nsorce = 'sim:'", "unknown setting `camera.front.sorce`; did you mean `camera.front.source`?"),
        ("[camera.front]\nleterbox = true", "did you mean `camera.front.letterbox`?"),
        ("[service]\nmetric = 1", "did you mean `service.metrics`?"),
        ("[guard]\nshadwo = true", "did you mean `guard.shadow`?"),
        ("[service]\nmetrics = 'anywhere'", "service.metrics: give a port"),
        ("state = 'folder'", "the folder is service.state"),
        ("[camera]\nsource = 'sim:'", "give each camera a table"),
        ("[camera.'../up']", "cannot name a camera"),
        ("[camera.front]\nshm = true", "camera front: it has no source"),
        ("[camera.front]\nsource = 'gst:nosuchelement'", "nosuchelement"),
        ("[camera.front]\nsource = 'nothing.mp4'", "no such file"),
        ("[camera.front]\nsource = 'sim:'\ncrop = [0.5, 0, 0.2, 1]", "crop"),
        (
            "camera.a = { source = 'sim:', masks = 'm' }\ncamera.b = { source = 'sim:', masks = 'm' }",
            "another output is there too",
        ),
        ("[camera.front]\nsource = 'sim:'\noverlay = 'drive.avi'", "drive.avi"),
        ("[camera.front]\nsource = 'sim:'\nrecording_mb = 0", "camera.front.recording_mb"),
        ("size = '64x64'\nSIZE = '96x96'", "given twice"),
    ] {
        w.write("site.toml", text);
        w.refuse("run --config site.toml", words);
        let output = w.command("doctor --config site.toml").output().unwrap();
        let said = String::from_utf8(output.stdout).unwrap();
        assert!(
            output.status.code() == Some(1) && words.split("; ").all(|words| said.contains(words)),
            "{text}: {said}"
        );
    }
    w.refuse("run", "there is no camera");

    // Paths start from the file, and nothing is opened or made.
    w.copy("model", "etc/model");
    w.write(
        "etc/site.toml",
        format!("\u{feff}{}[Camera.Front]\r\nSource = '/dev/video987'\r\n", SITE.replace('\n', "\r\n")),
    );
    let (said, _) = w.succeed("doctor --config etc/site.toml");
    assert!(
        said.contains("front: /dev/video987 is absent") && said.contains("etc/state/front does not exist yet"),
        "{said}"
    );
    assert!(!w.path("etc/state").exists());
}

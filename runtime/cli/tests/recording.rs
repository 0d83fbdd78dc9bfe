//! Recordings, incidents and ROS 2 bags, through the real binary.

mod common;

use std::{env, fs, process::Command};

use acclimate_pipelines::{Mask, read_label};
use common::{FAST, Workshop, signal, wait_until};
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};

/// The small model learns from every frame, and each update shows in the masks.
const SITE: &str = r#"
model = "model"
size = "64x64"
threads = 1
adapt = { shift = 0, lr = 1e-3, ema = 0.5, mask_patch = 16 }
guard = { every = 2, probation = 4, distance = 10, agreement = 0, diversity = 0, statistics = 0, collapse = 1 }
service = { metrics = false, thermal = "thermal" }
"#;

fn masks(w: &Workshop, folder: &str) -> Vec<Mask> {
    w.files(folder).into_keys().map(|name| read_label(&w.path(folder).join(name)).unwrap()).collect()
}

fn bags(w: &Workshop, arguments: &str) -> Vec<Value> {
    let mut command = Command::new(env::var("ACCLIMATE_TEST_PYTHON").unwrap());
    command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/ros/bags.py")).current_dir(w.path(""));
    let output = command.args(arguments.split(' ')).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn status(w: &Workshop, field: &str) -> u64 {
    let output = w.command("ctl status --json").output().unwrap();
    serde_json::from_slice::<Value>(&output.stdout)
        .ok()
        .and_then(|status| status["cameras"][0][field].as_u64())
        .unwrap_or(0)
}

fn await_more(w: &Workshop, field: &str, more: u64) {
    let before = status(w, field);
    wait_until(|| status(w, field) >= before + more);
}

#[test]
#[ignore = "needs the Python of scripts/test"]
fn a_live_drive_that_shed_work_and_was_operated_replays_to_the_bit() {
    let w = Workshop::new();
    let camera = "[camera.front]\nsource = 'sim:size=96x72'\ncrop = [0.1, 0, 1, 0.9]\nignore = [[0, 0.8, 1, 1]]";
    w.write("site.toml", format!("{SITE}{camera}"));
    w.succeed("run sim:size=96x72 --config site.toml --frames 9 --state s/front --seed 5");
    let mut job = w.spawn("run --config site.toml --state s --record d.mcap --masks live --report live.json");
    await_more(&w, "promotions", 2);
    for command in ["pause", "resume", "rollback", "freeze", "resume", "reset"] {
        w.succeed(&format!("ctl {command}"));
        await_more(&w, if matches!(command, "pause" | "freeze") { "masks" } else { "promotions" }, 2);
    }
    let tasks = fs::read_dir(format!("/proc/{}/task", job.id())).unwrap();
    let learner: String =
        tasks.filter_map(|task| fs::read_to_string(task.ok()?.path().join("children")).ok()).collect();
    signal("KILL", &learner);
    wait_until(|| status(&w, "restarts") == 1);
    await_more(&w, "promotions", 2);
    assert!(job.stop().success());

    fs::remove_dir_all(w.path("s")).unwrap();
    w.succeed("replay d.mcap --masks again --report again.json");
    let (live, again) = (w.json("live.json"), w.json("again.json"));
    assert!(masks(&w, "live") == masks(&w, "again/1/d") && masks(&w, "live").len() as u64 == live["frames"]);
    for pointer in ["/frames", "/generation/start", "/guard/restarts", "/rollbacks"] {
        assert!(live.pointer(pointer) == again.pointer(pointer) && live.pointer(pointer).unwrap() != 0, "{pointer}");
    }
    // The live learner ends its last update after the last mask, and that may be promoted too.
    let [promoted, again] = [&live, &again].map(|report| report["guard"]["promotions"].as_u64().unwrap());
    assert!(again >= 12 && (again..=again + 1).contains(&promoted), "{promoted} and {again}");
    let (_, log) = w.succeed("run d.mcap --pace lockstep --config site.toml --masks lockstep");
    assert!(log.contains("the pace differs") && masks(&w, "lockstep") != masks(&w, "live"), "{log}");

    // Another reader finds the frames as the camera sent them, the commands, and the work that was shed.
    let lines = bags(&w, "read d.mcap");
    let all = |key: &str| lines.iter().filter_map(|line| line.get(key).cloned()).collect::<Vec<_>>();
    assert_eq!(all("image"), vec![json!([96, 72, 96 * 72 * 3]); masks(&w, "live").len()]);
    assert_eq!(all("command"), ["pause", "resume", "rollback", "freeze", "resume", "reset"]);
    assert!(!all("shed").is_empty());
}

#[test]
fn every_kind_of_run_replays_to_the_bit() {
    let w = Workshop::new();
    w.write("site.toml", SITE);
    for options in [
        "--method frozen --weather rain",
        "--method bn --pace camera --rate 1000",
        "--method hybrid --pace realtime --rate 100",
        "--pace realtime --rate 100 --set adapt.reset=13",
        "--pace realtime --rate 150 --set adapt.reset=2",
        "--pace realtime --rate 100 --set drill.fault=nan --set drill.after=3 --set guard.rollbacks=1 --state s",
        "--pace realtime --rate 100 --state s",
        "--set guard.shadow=true --set drill.fault=panic --set drill.after=20",
    ] {
        w.succeed(&format!("run sim:size=96x72,frames=40 --config site.toml --record d.mcap --masks live {options}"));
        let (table, _) = w.succeed("run d.mcap --masks again");
        assert!(w.files("live") == w.files("again") && table.contains("to the bit"), "{options}: {table}");
        ["live", "again"].into_iter().for_each(|folder| fs::remove_dir_all(w.path(folder)).unwrap());
    }
    assert_eq!(w.files("").keys().filter(|name| name.ends_with(".mcap")).count(), 8, "none is overwritten");
}

#[test]
fn a_mask_that_differs_fails_and_other_settings_only_borrow_the_frames() {
    let w = Workshop::new();
    w.images("frames", 0..20);
    w.succeed(&format!("run frames --model model --record d.mcap --masks live {FAST}"));
    assert!(w.succeed(&format!("replay d.mcap --model model --threads 7 {FAST}")).0.contains("to the bit"));
    for (options, cause) in [("--method tent", "method"), ("--set adapt.lr=0", "settings"), ("--size 64x64", "size")] {
        let (table, log) = w.succeed(&format!("replay d.mcap {options}"));
        assert!(log.contains(&format!("the {cause} differ")) && !table.contains("to the bit"), "{log}");
    }
    w.succeed(&format!("replay d.mcap --model model --rounds 2 --masks twice {FAST}"));
    assert!(w.files("twice/1/d") == w.files("live") && w.files("twice/2/d") != w.files("live"));

    fs::copy(w.path("d.mcap"), w.path("frames/drive.mcap")).unwrap();
    assert!(!w.succeed("run frames --model model --frames 1").0.contains("to the bit"), "a stray recording is played");

    // A calibration is no part of the fingerprint, and changes the masks.
    w.succeed("calibrate d.mcap --model model --out model");
    let output = w.command("replay d.mcap --report r.json").output().unwrap();
    assert!(output.status.code() == Some(1) && w.json("r.json")["expectations"][0]["frame"].is_u64(), "{output:?}");
    fs::rename(w.path("model"), w.path("moved")).unwrap();
    w.refuse("replay d.mcap", "as --model");
    w.refuse("run d.mcap --model moved --record d.mcap", "is an input too");
    w.refuse("run frames --model moved --record d.mp4", "an .mcap file");
}

#[test]
fn a_killed_recording_replays_and_a_damaged_one_never_passes_for_another() {
    let w = Workshop::new();
    w.write("site.toml", SITE);
    let mut job =
        w.spawn("run sim:size=64x64,frames=100000 --config site.toml --pace realtime --record d.mcap --masks live");
    wait_until(|| fs::metadata(w.path("d.mcap")).is_ok_and(|file| file.len() > 60_000));
    job.kill();
    // A power cut may leave zeros after what was written.
    w.write("d.mcap", [fs::read(w.path("d.mcap")).unwrap(), vec![0; 5000]].concat());
    let (_, log) = w.succeed("run d.mcap --masks again");
    let (live, again) = (w.contents("live"), w.contents("again"));
    assert!(log.contains("breaks off") && !again.is_empty() && live.starts_with(&again), "{log}");

    w.succeed("run sim:size=64x64,frames=2 --config site.toml --method frozen --record small.mcap --masks two");
    let (whole, mut random) = (fs::read(w.path("small.mcap")).unwrap(), rand_chacha::ChaCha8Rng::seed_from_u64(1));
    for round in 0..40 {
        let (mut bytes, at) = (whole.clone(), random.random_range(0..if round % 4 < 2 { 2000 } else { whole.len() }));
        if round % 2 == 0 {
            bytes.truncate(at)
        } else {
            bytes[at] ^= 1 << random.random_range(0..8)
        }
        w.write("bad.mcap", bytes);
        let output = w.command(&format!("run bad.mcap --masks m{round}")).output().unwrap();
        let made = || w.contents(&format!("m{round}"));
        let is_sound = || made() == w.contents("two") || (round % 2 == 0 && w.contents("two").starts_with(&made()));
        assert!(output.status.code() == Some(2) || (output.status.success() && is_sound()), "{at}: {output:?}");
    }
}

#[test]
fn a_disk_that_fails_ends_the_recording_and_no_mask() {
    let w = Workshop::new();
    w.images("frames", 0..3);
    std::os::unix::fs::symlink("/dev/full", w.path("d.mcap")).unwrap();
    let output = w.command("run frames --model model --record d.mcap --masks m --state s").output().unwrap();
    assert!(
        output.status.code() == Some(1) && String::from_utf8_lossy(&output.stderr).contains("cut short"),
        "{output:?}"
    );
    assert!(w.files("m").len() == 3 && !w.slots("s").is_empty());
}

#[test]
fn an_incident_replays_the_masks_that_led_up_to_it() {
    for pace in ["lockstep", "realtime --rate 50"] {
        let w = Workshop::new();
        w.write("site.toml", SITE);
        let drill = "--set drill.fault=nan --set drill.after=9 --set guard.frames=20 --set guard.rollbacks=1";
        let mut job = w.spawn(&format!(
            "run sim:size=96x72,frames=100000 --config site.toml --state s --masks live {drill} --pace {pace}"
        ));
        wait_until(|| job.log().contains("latched"));
        assert!(job.stop().success());
        let (table, _) = w.succeed("replay s/incidents/0001-rollback --masks again --overlay o.mkv");
        let (live, again) = (w.files("live"), w.files("again/1/0001-rollback"));
        assert!(
            table.contains("to the bit") && again.len() > 3 && again.iter().all(|(name, mask)| live[name] == *mask),
            "{table}"
        );
    }
}

#[test]
#[ignore = "needs the Python of scripts/test"]
fn bags_of_raw_and_compressed_images_give_the_masks_of_their_pictures() {
    let w = Workshop::new();
    w.images("frames", 0..3);
    w.write("bag/metadata.yaml", "rosbag2_bagfile_information:");
    bags(&w, "write bag/bag_9.mcap ZSTD frames/frame0.png frames/frame1.png");
    bags(&w, "write bag/bag_10.mcap NONE frames/frame2.png");
    bags(&w, "write one.MCAP LZ4 frames/frame0.png frames/frame1.png frames/frame2.png");
    w.succeed("run frames --model model --masks expected");
    for (index, source) in ["bag#/raw", "bag/#packed", "one.MCAP#/raw"].into_iter().enumerate() {
        w.succeed(&format!("run {source} --model model --masks m{index}"));
        assert!(w.files(&format!("m{index}")) == w.files("expected"), "{source}");
    }
    w.succeed("replay one.MCAP#/packed@fog --model model --pace realtime --report r.json");
    assert_eq!([&w.json("r.json")["legs"][0]["leg"], &w.json("r.json")["rate"]], [&json!("one@fog"), &json!(10.0)]);
    w.refuse("run bag --model model", "its images are on /packed, /raw");
    w.refuse("run one.MCAP#/chatter --model model", "choose one");
    w.write("text.mcap", "this is no bag at all");
    w.refuse("run text.mcap --model model", "not a readable MCAP file");
}

/// Never make this file anew. Its masks depend on the kernels, so only its frames and its decisions are pinned.
#[test]
fn format_1_still_replays() {
    let w = Workshop::new();
    w.write("old.mcap", include_bytes!("recording-format-1.mcap"));
    let output = w.command("replay old.mcap --report r.json").output().unwrap();
    assert!(output.status.code() < Some(2), "{output:?}");
    let report = w.json("r.json");
    assert_eq!(json!([report["pace"], report["frames"], report["updates"]["full"]]), json!(["realtime", 12, 2]));
}

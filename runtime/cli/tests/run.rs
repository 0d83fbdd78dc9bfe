//! `acclimate run` and `bench`, as a user calls them.

mod common;

use std::process::{Command, Stdio};

use acclimate_pipelines::read_label;
use common::{FAST, Workshop, frame};
use serde_json::{Value, json};

#[test]
#[cfg_attr(not(feature = "gstreamer"), ignore = "needs the gstreamer feature")]
fn a_video_gives_masks_an_overlay_a_report_and_a_state_that_resumes() {
    let w = Workshop::new();
    w.video("clip.mp4", 12);
    let command = format!(
        "run clip.mp4 --model model --state state --masks masks --overlay out/overlay.mp4 --report report.json {FAST}"
    );
    let (summary, _) = w.succeed(&command);
    assert!(summary.contains("Segmented 12 frames") && summary.contains("generation 0 to 12"), "{summary}");

    assert!(w.files("masks").into_keys().eq((0..12).map(|number| format!("{number:06}.png"))));
    let (mask, file) = (read_label(&w.path("masks/000011.png")).unwrap(), &w.files("masks")["000011.png"]);
    assert_eq!(
        (mask.width, mask.height, file[24], file[25]),
        (128, 96, 8, 3),
        "an indexed 8-bit PNG of the frame's size"
    );
    assert!(mask.classes.iter().all(|&class| class < 5) && mask.classes.iter().any(|&class| class != mask.classes[0]));
    assert_eq!(common::frames_of(&w.path("out/overlay.mp4")).len(), 12);

    let report = w.json("report.json");
    let count = |kind: &str| report["updates"][kind].as_u64().unwrap();
    assert!(
        count("full") > 0 && count("adapter") > 0 && count("full") + count("adapter") == 12 && count("skipped") == 0
    );
    assert_eq!(
        [&report["method"], &report["frames"], &report["rollbacks"]],
        [&json!("acclimate"), &json!(12), &json!(0)]
    );
    assert!(report.get("miou").is_none() && report["legs"] == json!([]));
    assert!(report["latency_ms"]["p50"].as_f64().unwrap() <= report["latency_ms"]["p99"].as_f64().unwrap());

    let first_masks = w.contents("masks");
    assert!(w.succeed(&command).1.contains("resuming from generation 12"));
    assert_eq!(w.json("report.json")["generation"], json!({"start": 12, "end": 24}));
    assert_ne!(w.contents("masks")[0], first_masks[0]);
}

#[test]
fn stopping_and_resuming_gives_the_same_masks() {
    for method in ["hybrid", "cotica", "hybrid-icat", "acclimate"] {
        let w = Workshop::new();
        let run = |folder: &str, numbers, state: &str| {
            w.images(folder, numbers);
            w.succeed(&format!("run {folder} --model model --method {method} --masks {folder}-masks {state} {FAST}"));
            w.contents(&format!("{folder}-masks"))
        };
        let parts =
            [run("a", 0..3, "--state state"), run("b", 3..4, "--state state"), run("c", 4..12, "--state state")];
        assert!(parts.concat() == run("whole", 0..12, ""), "{method}");
        assert!(parts[2] != run("c", 4..12, ""), "{method} learnt nothing");
    }
}

#[test]
fn a_periodic_reset_starts_afresh_on_its_frame_whatever_stops_come_between() {
    for method in ["tent", "hybrid-icat --set adapt.thresholding=iast", "acclimate"] {
        let w = Workshop::new();
        let run = |folder: &str, numbers, options: &str| {
            w.images(folder, numbers);
            w.succeed(&format!("run {folder} --model model --method {method} --masks {folder}-masks {options} {FAST}"));
            w.contents(&format!("{folder}-masks"))
        };
        let (fresh, options) = ([run("a", 0..4, ""), run("b", 4..8, "")].concat(), "--set adapt.reset=4 --state state");
        assert!(
            [run("c", 0..3, options), run("d", 3..5, options), run("e", 5..8, options)].concat() == fresh,
            "{method}"
        );
        assert!(run("whole", 0..8, "") != fresh, "{method} learnt nothing");
    }
}

#[test]
fn masks_depend_on_the_seed_and_come_before_learning() {
    let w = Workshop::new();
    w.images("frames", 0..8);
    let masks = |options: &str| {
        w.succeed(&format!("run frames --model model --masks masks --threads 3 {FAST} {options}"));
        w.contents("masks")
    };
    let (first, frozen) = (masks("--method hybrid-icat --seed 1"), masks("--method frozen"));
    assert!(first == masks("--method hybrid-icat --seed 1") && first != masks("--method hybrid-icat --seed 2"));
    assert!(first[0] == frozen[0] && first[1] != frozen[1]);
}

#[test]
fn each_mask_has_its_own_frames_size() {
    let (w, sizes) = (Workshop::new(), [(83, 67), (200, 31), (1, 1), (83, 67)]);
    for (number, (width, height)) in sizes.into_iter().enumerate() {
        w.png(&format!("frames/{number}.PNG"), width, height, &frame(number, width, height).rgb);
    }
    for method in ["frozen", "cotica"] {
        w.succeed(&format!("run frames --model model --masks masks --method {method}"));
        let masks = (0..4).map(|number| read_label(&w.path(format!("masks/{number:06}.png"))).unwrap());
        assert!(masks.map(|mask| (mask.width, mask.height)).eq(sizes));
    }
}

#[test]
fn the_ring_keeps_its_size_and_outlives_a_damaged_slot() {
    let w = Workshop::new();
    w.images("frames", 0..7);
    w.succeed(
        "run frames --model model --method hybrid --state state --frames 5 --set state.interval=0 --set state.slots=2",
    );
    let slots = w.slots("state");
    assert_eq!(slots.len(), 2);
    let (name, newest) = slots.iter().max_by_key(|(_, bytes)| bytes[16]).unwrap();
    w.write(format!("state/{name}"), &newest[..newest.len() - 1]);
    let (summary, log) = w.succeed("run frames --model model --state state");
    assert!(log.contains(name) && summary.contains("generation 5 to 12"), "{log}{summary}");

    let before = w.slots("state");
    w.succeed("run frames --model model --state state --method frozen");
    assert!(w.slots("state") == before);
}

#[test]
fn a_file_and_overrides_mean_the_same_however_they_are_typed() {
    let w = Workshop::new();
    w.images("frames", 0..4);
    w.write("settings.toml", "\u{feff}# Fast\r\n[Adapt]\r\n\r\nLR = 0.5\r\nema = 0\r\ngate = \"Adapter\"\r\n");
    w.succeed("run frames --model model --masks a --report a.JSON --config settings.toml --set adapt.lr=.001");
    w.succeed("run frames --model model --masks b --set adapt.lr=1e-3 --set adapt.ema=0.0 --set adapt.gate=adapter");
    assert!(w.files("a") == w.files("b"));
    assert_eq!(w.json("a.JSON")["updates"], json!({"full": 0, "adapter": 4, "skipped": 0}));
}

#[test]
#[cfg_attr(not(feature = "gstreamer"), ignore = "needs the gstreamer feature")]
fn ctrl_c_finishes_the_overlay_and_saves_the_state() {
    for signal in ["INT", "TERM", "HUP"] {
        let w = Workshop::new();
        w.images("leg/images", 0..3);
        let endless =
            "replay leg --rounds 1000000 --model model --state state --masks masks --overlay o.mp4 --report r.json";
        // `script` gives it a terminal, as a person has.
        let mut terminal = Command::new("script");
        terminal.args(["-qec", &format!("echo $$ > pid; exec \"$ACCLIMATE\" {endless}"), "/dev/null"]);
        terminal.env("ACCLIMATE", env!("CARGO_BIN_EXE_acclimate")).env("SHELL", "/bin/sh").current_dir(w.path("."));
        let mut child = terminal.stdin(Stdio::null()).stdout(Stdio::null()).spawn().unwrap();
        while !w.path("masks/2").exists() {
            assert!(child.try_wait().unwrap().is_none(), "it ended by itself");
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
        let kill = format!("kill -{signal} $(cat pid)");
        assert!(Command::new("sh").args(["-c", &kill]).current_dir(w.path(".")).status().unwrap().success());
        assert!(child.wait().unwrap().success());

        let report = w.json("r.json");
        let frames = report["frames"].as_u64().unwrap();
        assert_eq!((&report["interrupted"], common::frames_of(&w.path("o.mp4")).len() as u64), (&json!(true), frames));
        assert!(w.succeed("replay leg --model model --state state").1.contains(&format!("from generation {frames}\n")));
    }
}

#[test]
fn an_output_that_fails_under_way_exits_1_and_keeps_what_was_learnt() {
    let w = Workshop::new();
    w.images("frames", 0..5);
    std::fs::create_dir(w.path("masks")).unwrap();
    std::os::unix::fs::symlink("/dev/full", w.path("masks/000003.png")).unwrap();
    let output = w.command("run frames --model model --state state --masks masks").output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8(output.stderr).unwrap().contains("000003.png"));
    assert!(w.succeed("run frames --model model --state state").0.contains("generation 3 to 8"));
}

#[test]
fn an_unguarded_learner_that_diverges_exits_1_and_is_not_saved() {
    let w = Workshop::new();
    w.images("frames", 0..2);
    w.succeed("run frames --model model --state state");
    let before = w.slots("state");
    // Inputs this large overflow the reconstruction loss at once.
    w.write("model/preprocessor_config.json", r#"{"size": 64, "rescale_factor": 1e35}"#);
    let output = w.command("run frames --model model --state state --set guard.enabled=false").output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8(output.stderr).unwrap().contains("diverged") && w.slots("state") == before);
}

#[test]
fn masks_left_by_a_longer_run_are_pointed_out() {
    let w = Workshop::new();
    w.images("frames", 0..3);
    let log = |frames: u32| w.succeed(&format!("run frames --model model --masks masks --frames {frames}")).1;
    assert!(
        !log(3).contains("earlier run") && log(2).contains("000002.png and any masks after it are from an earlier run")
    );
}

#[test]
fn bench_ends_with_its_json() {
    let w = Workshop::new();
    for (model, method, full) in [("b0", "frozen", 0), ("model", "cotica", 5)] {
        let (output, _) = w.succeed(&format!("bench --model {model} --method {method} --size 65x71 --frames 2"));
        let timing: Value = serde_json::from_str(output.lines().last().unwrap()).unwrap();
        assert!(timing["ms_per_frame"].is_f64());
        assert_eq!(
            [&timing["frames"], &timing["size"], &timing["updates"]["full"]],
            [&json!(2), &json!("65x71"), &json!(full)]
        );
    }
}

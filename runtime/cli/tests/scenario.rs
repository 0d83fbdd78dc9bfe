//! Scenarios, as a validation engineer runs them. Each fault and each expectation passes once, and fails once.

mod common;
mod papers;

use std::{fs, path::Path};

use common::{FAST, Workshop};
use serde_json::{Value, json};

/// Two legs of ten frames, in which every frame is learnt from.
const DRIVE: &str = r#"
size = "96x64"
adapt.shift = 0
guard = { every = 1, probation = 1, agreement = 0, diversity = 0, statistics = 0, canary = 0 }
state = { interval = 0, budget = 100_000 }
leg = [
    { name = "clear", source = "sim:clear,size=96x64", frames = 10 },
    { name = "fog", source = "sim:clear,size=96x64", start = 10, frames = 10, weather = "fog:0.9" },
]
"#;

/// The exit status, standard error and the report.
fn play(w: &Workshop, scenario: &str, options: &str) -> (Option<i32>, String, Value) {
    w.write("s.toml", scenario);
    let output = w.command(&format!("replay s.toml --threads 1 --report r.json {options}")).output().unwrap();
    let log = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.code() < Some(2), "{scenario}\n{log}");
    (output.status.code(), log, w.json("r.json"))
}

/// `bounds` come in pairs: one that holds, and one that fails at that frame with that value found.
#[track_caller]
fn check(more: &str, bounds: &[(&str, &str, u64, &str)], options: &str) -> Value {
    let (w, mut scenario) = (Workshop::new(), format!("{DRIVE}\n{more}\n"));
    bounds.iter().for_each(|(holds, fails, ..)| scenario += &format!("[[expect]]\n{holds}\n[[expect]]\n{fails}\n"));
    let (status, log, report) = play(&w, &scenario, options);
    let judged = report["expectations"].as_array().unwrap();
    assert_eq!((status, judged.len()), (Some(1), 2 * bounds.len()), "{judged:#?}");
    for (pair, (holds, _, frame, found)) in judged.chunks(2).zip(bounds) {
        let outcome = json!([pair[0]["passed"], pair[1]["passed"], pair[1]["frame"], pair[1]["found"]]);
        assert_eq!(outcome, json!([true, false, frame, found]), "{holds}: {pair:#?}");
    }
    let [frame, found, expected] =
        ["frame", "found", "expected"].map(|key| judged[1][key].to_string().replace('"', ""));
    assert!(
        log.contains(&format!("frame {frame}: ")) && log.contains(&format!("found {found}, expected {expected}")),
        "{log}"
    );
    report
}

#[test]
fn the_suite_passes() {
    let (w, suite) = (Workshop::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/scenarios"));
    let mut played = 0;
    for file in fs::read_dir(suite).unwrap().map(|entry| entry.unwrap().path()) {
        let output = w.command("replay --threads 2").arg(&file).output().unwrap();
        let table = String::from_utf8(output.stdout).unwrap();
        assert!(output.status.success() && table.contains("\npass "), "{}\n{table}", file.display());
        played += 1;
    }
    assert!(played >= 7);
}

#[test]
fn dropped_frames_are_counted_and_scored_on_the_mask_before() {
    let fault = "fault = [{ kind = 'drop', time = 0.1, frames = 8 }]";
    let report = check(fault, &[("max_dropped = 8", "max_dropped = 2", 4, "8")], "");
    let (_, _, whole) = play(&Workshop::new(), DRIVE, "");
    assert_eq!([&report["frames"], &report["legs"][0]["frames"], &report["faults"][0]["last"]], [12, 10, 9]);
    assert!(report["legs"][0]["miou"].as_f64() < whole["legs"][0]["miou"].as_f64());
}

#[test]
fn repeated_corrupt_and_black_frames_are_served_and_not_learnt_from() {
    for (kind, flag) in [("repeat", "frozen"), ("corrupt", "corrupt"), ("black", "black")] {
        let fault = format!("fault = [{{ kind = '{kind}', leg = 'fog', frame = 2, seconds = 0.15 }}]");
        let report = check(
            &fault,
            &[("max_unfit = 3", "max_unfit = 0", 12, "3"), ("max_updates = 17", "min_updates = 18", 19, "17")],
            "",
        );
        assert_eq!(report["guard"]["unfit_frames"], json!([{ "first": 12, "last": 14, "kind": flag }]));
    }
}

#[test]
fn recovery_runs_until_the_first_sound_mask() {
    let faults = "fault = [{ kind = 'drop', frame = 3 }, { kind = 'black', frame = 4, frames = 5 }, { kind = 'black', frame = 19 }]";
    let bounds = [
        ("fault = 'drop'\nmax_recovery_frames = 5", "fault = 'drop'\nmax_recovery_frames = 4", 3, "5"),
        ("leg = 'clear'\nmax_recovery_ms = 1e9", "max_recovery_ms = 1e9", 19, "no recovery"),
    ];
    let report = check(faults, &bounds, "");
    assert!(
        report["guard"]["unfit_frames"][0]["first"] == 4 && report["faults"][0]["recovery_ms"].as_f64() > Some(0.0)
    );
}

#[test]
fn a_stall_costs_frames_at_a_cameras_pace_alone() {
    let (w, fault) =
        (Workshop::new(), "fault = [{ kind = 'stall', frame = 5, seconds = 0.3 }]\nexpect.max_dropped = 5");
    let (status, _, report) = play(&w, &format!("{DRIVE}{fault}"), "--method frozen");
    assert!(status == Some(0) && report["dropped"] == 0 && report["seconds"].as_f64() >= Some(0.3));
    let (status, _, report) = play(&w, &format!("{DRIVE}{fault}"), "--method frozen --pace camera");
    assert!(status == Some(1) && report["dropped"].as_u64() >= Some(6), "{report}");
}

#[test]
fn masks_follow_a_change_of_size() {
    let (w, fault) = (Workshop::new(), "fault = [{ kind = 'resize', frame = 3, frames = 2, size = '131x77' }]");
    let (status, _, whole) = play(&w, &format!("{DRIVE}{fault}\nexpect.min_miou = 10"), "--masks m");
    let width = |frame| acclimate_pipelines::read_label(&w.path(format!("m/1/clear/{frame:06}.png"))).unwrap().width;
    assert_eq!((status, [2, 3, 4, 5].map(width)), (Some(0), [96, 131, 131, 96]));
    let ruin =
        format!("{DRIVE}fault = [{{ kind = 'resize', frame = 0, size = '4x3' }}]\nexpect.min_miou = {}", whole["miou"]);
    assert_eq!(play(&w, &ruin, "").0, Some(1));
}

#[test]
fn a_slow_learner_misses_frames() {
    let fault = "fault = [{ kind = 'slow_learner', frame = 0, frames = 10, factor = 5 }]";
    check(fault, &[("leg = 'fog'\nmin_updates = 10", "leg = 'clear'\nmin_updates = 3", 9, "2")], "");
}

#[test]
fn nan_and_a_dead_learner_are_set_back_once() {
    for (kind, count) in [("nan", "rollbacks"), ("dead_learner", "restarts")] {
        let (once, never) = (format!("max_{count} = 1"), format!("max_{count} = 0"));
        let bounds = [(&*once, &*never, 7, "1"), ("max_recovery_frames = 1", "max_recovery_frames = 0", 7, "1")];
        check(&format!("fault = [{{ kind = '{kind}', frame = 7 }}]"), &bounds, "");
    }
}

#[test]
fn a_learner_in_a_process_of_its_own_is_killed_hung_and_spoilt() {
    // The frames last far longer than any recovery, and a signal ends them.
    let w = Workshop::new();
    for (kind, words) in [("dead_learner", "SIGKILL"), ("hung_learner", "has hung"), ("nan", "not finite")] {
        let drive = DRIVE.replace(
            "frames = 10 },\n    { name",
            "frames = 10 },\n{ source = 'sim:clear,size=96x64,frames=100000' },\n{ name",
        );
        let faults =
            format!("fault = [{{ kind = '{kind}', frame = 2 }}, {{ kind = 'slow_learner', frame = 0, factor = 2 }}]");
        w.write("s.toml", format!("pace = 'realtime'\n{drive}{faults}\nexpect.max_dropped = 0"));
        let mut job = w.spawn("replay s.toml --threads 1 --report r.json --set guard.timeout=1 --overlay o.mkv");
        common::wait_until(|| job.log().split_once(words).is_some_and(|(_, after)| after.contains("promotion")));
        // The new learner was started while the overlay was open, and must not have it.
        let list = |path: String| fs::read_dir(path).unwrap().flatten().map(|entry| entry.path());
        let tasks = list(format!("/proc/{}/task", job.id()));
        let learner: String = tasks.filter_map(|task| fs::read_to_string(task.join("children")).ok()).collect();
        let open: Vec<_> = list(format!("/proc/{}/fd", learner.trim())).flat_map(fs::read_link).collect();
        assert!(open.len() > 2 && !open.iter().any(|file| file.ends_with("o.mkv")), "{open:?}");
        assert_eq!(job.stop().code(), Some(1));
        let report = w.json("r.json");
        assert!(report["faults"][0]["recovery_frames"].as_u64() > Some(0), "{report}");
        assert_eq!([&report["expectations"][0]["passed"], &report["expectations"][1]["passed"]], [true, false]);
    }
}

#[test]
fn a_kill_costs_what_a_full_disk_a_corrupt_slot_or_the_budget_kept_from_being_saved() {
    let lost = |faults: &str, options: &str| {
        let scenario = format!("{DRIVE}fault = [{faults}{{ kind = 'kill', frame = 16 }}]\nexpect.max_lost_updates = 1");
        let (status, _, report) = play(&Workshop::new(), &scenario, options);
        let lost: u64 = report["expectations"][0]["found"].as_str().unwrap().parse().unwrap();
        assert!(
            status == Some((lost > 1).into())
                && report["frames"] == 20
                && report["faults"].as_array().unwrap().last().unwrap()["recovery_frames"] == 0
        );
        lost
    };
    assert_eq!(lost("", ""), 1);
    assert_eq!(lost("{ kind = 'full_disk', frame = 4, frames = 4 }, ", ""), 1);
    assert_eq!(lost("{ kind = 'full_disk', frame = 8 }, ", ""), 9);
    assert_eq!(lost("{ kind = 'corrupt_slot', frame = 8 }, ", ""), 1);
    assert_eq!(lost("{ kind = 'corrupt_slot', frame = 16 }, ", ""), 3);
    assert_eq!(lost("{ kind = 'clock_jump', frame = 8, by = -1e9 }, ", ""), 1);
    // A budget of one save a day, and a day that passes at once.
    assert_eq!(lost("{ kind = 'clock_jump', frame = 15, by = -1e6 }, ", "--set state.budget=4"), 15);
    assert_eq!(lost("{ kind = 'clock_jump', frame = 15, by = 1e6 }, ", "--set state.budget=4"), 1);
}

#[test]
fn faults_never_touch_the_users_state_and_one_that_finds_nothing_to_strike_fails() {
    let w = Workshop::new();
    play(&w, DRIVE, "--state s --frames 6");
    let (before, faults) =
        (w.files("s"), "fault = [{ kind = 'corrupt_slot', frame = 0 }, { kind = 'kill', frame = 1, frames = 2 }]");
    let (status, _, report) = play(&w, &format!("{DRIVE}{faults}"), "--state s --frames 5");
    assert!(
        status == Some(0) && report["generation"]["start"] == 6 && report["dropped"] == 2 && w.files("s") == before
    );
    let latching = format!("{DRIVE}fault = [{{ kind = 'nan', frame = 1 }}]");
    let (_, _, report) = play(&w, &latching, "--state s --frames 3 --set guard.rollbacks=1");
    assert!(report["guard"]["latched"].is_string() && w.files("s") == before);

    for (faults, options, words) in [
        ("{ kind = 'corrupt_slot', frame = 0 }", "", "nothing had been saved"),
        ("{ kind = 'full_disk', frame = 0 }", "--set state.interval=600", "nothing was written"),
        ("{ kind = 'nan', frame = 1 }", "--set adapt.every=99", "no update"),
        ("{ kind = 'nan', frame = 1 }, { kind = 'dead_learner', frame = 1 }", "", "the nan fault had no effect"),
        ("{ kind = 'black', frame = 9 }", "", "ended before it"),
    ] {
        let (status, log, _) = play(&w, &format!("{DRIVE}fault = [{faults}]"), &format!("--frames 4 {options}"));
        assert!(status == Some(1) && log.contains(words), "{log}");
    }
}

#[test]
fn a_method_that_breaks_down_fails_and_the_others_are_still_judged() {
    let scenario = format!("{DRIVE}fault = [{{ kind = 'nan', frame = 2 }}]");
    let (status, log, report) = play(&Workshop::new(), &scenario, "--method hybrid,acclimate --frames 6");
    assert!(status == Some(1) && log.contains("hybrid: frame") && report["runs"][1]["rollbacks"] == 1, "{log}");
    assert!(report["runs"][0]["expectations"].to_string().contains("diverged"), "{report}");
}

#[test]
fn accuracy_is_judged_by_leg_and_by_class_and_names_the_worst_frame() {
    // A black frame in each leg is beyond doubt the worst.
    let (w, faults) = (Workshop::new(), "fault = [{ kind = 'black', frame = 3 }, { kind = 'black', frame = 14 }]");
    let (_, _, report) = play(&w, &format!("{DRIVE}{faults}"), "--compare");
    let (fog, number) = (&report["legs"][1], |value: &Value| value.as_f64().unwrap());
    let sky = report["classes"].as_array().unwrap().iter().position(|name| name == "sky").unwrap();
    let gain = |own: &Value, frozen: &Value| ((number(own) - number(frozen)) * 100.0).round() / 100.0;
    let cases = [
        ("leg = 'clear'\nmin_miou", number(&report["legs"][0]["miou"]), Some(3)),
        ("leg = 'FOG'\nclass = 'Sky'\nmin_miou", number(&fog["class_iou"][sky]), Some(14)),
        ("min_miou", number(&report["miou"]), None),
        ("leg = 'fog'\nmin_gain", gain(&fog["miou"], &fog["frozen_miou"]), None),
        ("leg = 'fog'\nclass = 'sky'\nmin_gain", gain(&fog["class_iou"][sky], &fog["frozen_class_iou"][sky]), None),
    ];
    let tables =
        cases.map(|(key, value, _)| format!("[[expect]]\n{key} = {value:?}\n[[expect]]\n{key} = {:?}\n", value + 0.01));
    let each =
        "[[expect]]\nleg = '*'\nclass = '*'\nmin_miou = 0\n[[expect]]\nmax_p99_ms = 1e6\n[[expect]]\nmax_p99_ms = 0\n";
    let (status, _, report) = play(&w, &format!("{DRIVE}{faults}\n{}{each}", tables.concat()), "");
    let judged = report["expectations"].as_array().unwrap();
    for (pair, (key, value, frame)) in judged.chunks(2).zip(cases) {
        assert!(
            pair[0]["passed"] == true && pair[1]["passed"] == false && pair[1]["found"] == json!(value.to_string()),
            "{key}: {pair:#?}"
        );
        assert!(frame.is_none_or(|frame| pair[1]["frame"] == frame) && pair[1]["frame"].is_u64(), "{key}: {pair:#?}");
    }
    let scored = report["legs"].as_array().unwrap().iter().flat_map(|leg| leg["class_iou"].as_array().unwrap());
    let passed: Vec<bool> = judged[10..].iter().map(|judged| judged["passed"] == true).collect();
    assert_eq!(
        (status, passed),
        (Some(1), [vec![true; scored.filter(|iou| iou.is_f64()).count() + 1], vec![false]].concat())
    );
}

#[test]
fn a_baseline_holds_for_the_same_run_and_not_for_another() {
    let w = Workshop::new();
    play(&w, DRIVE, "--report base.json --method frozen,acclimate");
    let scenario = format!("{DRIVE}expect = [{{ baseline = 'base.json', tolerance = 0 }}]");
    assert_eq!(play(&w, &scenario, "--method acclimate,frozen").0, Some(0));
    let (status, log, _) = play(&w, &scenario, "--method frozen --weather night");
    let legs = w.json("base.json")["runs"][0]["legs"].clone();
    let is_named = |leg: &Value| log.contains(&format!("expected {:.2} ± 0", leg["miou"].as_f64().unwrap()));
    assert!(status == Some(1) && legs.as_array().unwrap().iter().any(is_named), "{log}");
    assert_eq!(play(&w, &scenario, "--method frozen --rounds 2").0, Some(1));
}

#[test]
fn runs_are_compared_and_each_is_as_it_would_be_alone() {
    let w = Workshop::new();
    let runs =
        "run = [{ method = 'frozen' }, { name = 'a/b', adapt.lr = 0 }]\nexpect = [{ run = 'frozen', max_updates = 0 }]";
    let (status, _, both) = play(&w, &format!("{DRIVE}{runs}"), "--masks m --frames 4");
    play(&w, DRIVE, "--masks alone --frames 4 --set adapt.lr=0");
    assert!(
        status == Some(0)
            && w.files("m/a_b/1/clear") == w.files("alone/1/clear")
            && w.files("m/frozen/1/clear").len() == 4
    );
    assert!(both["runs"][0]["expectations"][0]["passed"] == true && both["runs"][1]["name"] == "a/b");

    // No machine makes 14 views in a millisecond.
    w.succeed("run sim:clear,frames=30 --method frozen,cotta --pace camera --rate 1000 --size 128x128 --report c.json");
    let slow = &w.json("c.json")["runs"][1];
    assert!(
        slow["dropped"].as_u64() > Some(0) && slow["legs"][0]["frames"] == 30 && slow["pace"] == "camera",
        "{slow}"
    );
}

#[test]
fn videos_and_bare_folders_are_legs_with_labels_in_their_order() {
    let w = Workshop::new();
    w.images("sub/stills", 0..2);
    w.video("sub/clip.mkv", 5);
    w.succeed("run sub/clip.mkv --model model --method frozen --masks sub/truth");
    let text = "\u{feff}Model = '../model'\r\n\r\n[[Leg]]\r\nSource = 'clip.mkv'\r\nlabels = 'truth'\r\nstart = 2\r\n[[Leg]]\r\nsource = 'stills'\r\n[Expect]\r\nMIN_MIOU = 100\r\n";
    w.write("sub/S.TOML", text);
    w.succeed("replay sub/S.TOML --method frozen --report r.json --masks m");
    assert!(
        w.files("m/1/clip").into_keys().eq(["000002.png", "000003.png", "000004.png"])
            && w.json("r.json")["frames"] == 5
    );
    assert_eq!(w.command(&format!("replay sub/S.TOML --method bn {FAST}")).output().unwrap().status.code(), Some(1));
}

#[test]
fn mistakes_are_named_before_the_first_frame() {
    let w = Workshop::new();
    w.images("plain/images", 0..2);
    w.write("empty.json", "{}");
    for (more, words) in [
        ("roundz = 2", "did you mean `rounds`"),
        ("pace = 'fast'", "lockstep, realtime or camera"),
        ("rate = 0", "from 0.01 to 1000"),
        ("fault = [{ kind = 'flood', frame = 1 }]", "fault 1: kind: unknown variant `flood`"),
        ("fault = [{ kind = 'drop' }]", "give its frame"),
        ("fault = [{ kind = 'drop', frame = 20 }]", "frames are 0 to 19"),
        ("fault = [{ kind = 'drop', leg = 'clear', frame = 10 }]", "that has 10"),
        ("fault = [{ kind = 'repeat', frame = 0 }]", "no frame before"),
        ("expect = [{ run = 'hybrid', min_miou = 99 }]", "`hybrid`, which is not played"),
        ("fault = [{ kind = 'drop', frame = 1, time = 1 }]", "not in both"),
        ("fault = [{ kind = 'drop', time = nan }]", "is no time"),
        ("fault = [{ kind = 'drop', leg = 'snow' }]", "there are: clear, fog"),
        ("fault = [{ kind = 'nan', frame = 1, frames = 2 }]", "has no `frames`"),
        ("fault = [{ kind = 'stall', frame = 1, seconds = 1e9 }]", "up to 3600"),
        ("fault = [{ kind = 'resize', frame = 1 }]", "give its size"),
        ("fault = [{ kind = 'hung learner', frame = 1 }]", "needs pace realtime"),
        ("expect = [{ min_mio = 1 }]", "did you mean `min_miou`"),
        ("expect = [{ min_miou = '1' }]", "must be a number"),
        ("expect = [{ leg = 'fog' }]", "expects nothing"),
        ("expect = [{ class = 'yeti', min_miou = 1 }]", "`yeti`"),
        ("expect = [{ round = 2, min_miou = 1 }]", "no such round"),
        ("expect = [{ max_recovery_ms = 1 }]", "no such fault"),
        ("expect = [{ baseline = 'empty.json' }]", "has no legs"),
        ("run = [{ method = 'tent' }, { name = 'b', adapt.lr = 7 }]", "adapt.lr is 7"),
    ] {
        w.write("s.toml", format!("{DRIVE}{more}"));
        w.refuse("replay s.toml --masks m", words);
    }
    for (text, words) in [
        ("", "no legs"),
        ("leg = ['plain']\nexpect.min_miou = 1", "needs labels"),
        ("leg = [{ source = 'plain', start = 1, frames = 2 }]", "has 2 frames"),
    ] {
        w.write("s.toml", text);
        w.refuse("replay s.toml --model model", words);
    }
    w.refuse("replay s.toml plain", "played alone");
    w.refuse("replay sim: --method tent,bn --state s", "cannot share");
    w.refuse("bench --method tent,bn", "give one --method");
    assert!(w.files("m/1/clear").is_empty());
}

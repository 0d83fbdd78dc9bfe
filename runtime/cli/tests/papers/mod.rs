//! Sweeps, tables, and the scenarios of `papers/`.

use std::{fs, path::Path};

use serde_json::{Value, json};

use crate::common::{FAST, Workshop, frame};

/// Copies them all in, and returns their names.
fn papers(w: &Workshop) -> Vec<String> {
    let folder = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../papers")).unwrap();
    let files =
        folder.map(|entry| entry.unwrap().path()).filter(|path| path.extension().is_some_and(|end| end == "toml"));
    let copy = |path: std::path::PathBuf| {
        let name = path.file_name().unwrap().to_str().unwrap().to_owned();
        w.write(&name, fs::read(path).unwrap());
        name
    };
    files.map(copy).collect()
}

fn runs(w: &Workshop) -> Vec<Value> {
    w.json("r.json")["runs"].as_array().unwrap().clone()
}

fn names(w: &Workshop) -> Value {
    runs(w).iter().map(|run| run["name"].clone()).collect()
}

/// The words of the line that starts with `start`, and of the next, in the last table.
fn rows<'a>(said: &'a str, start: &str) -> [Vec<&'a str>; 2] {
    let mut lines = said[said.rfind(&format!("\n{start}")).unwrap() + 1 + start.len()..].lines();
    [(); 2].map(|()| lines.next().unwrap_or_default().split_whitespace().collect())
}

#[test]
fn every_paper_file_is_sound_and_names_all_that_is_missing_at_once() {
    let w = Workshop::new();
    let names = papers(&w);
    assert!(names.len() >= 11);
    for name in names {
        let output = w.command(&format!("replay {name} --data nowhere --report r.json")).output().unwrap();
        let (log, text) = (String::from_utf8(output.stderr).unwrap(), fs::read_to_string(w.path(&name)).unwrap());
        assert!(output.status.code() == Some(2) && output.stdout.is_empty() && !w.path("r.json").exists(), "{log}");
        let obtained = text.split_once("[obtain]\n").unwrap().1.lines().map_while(|line| line.split_once(" = "));
        let mut wanted: Vec<String> =
            obtained.map(|(folder, _)| format!("nowhere/{folder} is missing. It is ")).collect();
        let models = text.lines().filter_map(|line| line.strip_prefix("model = \"")?.strip_suffix('"'));
        wanted
            .extend(models.filter(|model| model.contains('/')).map(|model| format!("{model} is yet to be downloaded")));
        assert!(wanted.iter().all(|words| log.contains(words)), "{name}: {log}");
        assert_eq!(log.lines().filter(|line| line.starts_with("  ")).count(), wanted.len(), "{name}: {log}");
    }
}

#[test]
fn a_papers_table_is_printed_with_our_figures_over_the_published_ones() {
    let w = Workshop::new();
    papers(&w);
    let add = |number, condition: &str| {
        let file = |kind: &str| format!("data/acdc/{kind}/{condition}/train/GOPR0475/GOPR0475_frame_000041_{kind}");
        w.png(&(file("rgb_anon") + ".png"), 64, 48, &frame(number, 64, 48).rgb);
        w.png(&(file("gt") + "_labelTrainIds.png"), 4, 1, &[10, 2, 0, 13]);
    };
    let command = "replay hybrid-tta-table-1.toml --data data --model model --size 128x128 --report r.json";
    add(0, "fog");
    add(1, "rain");
    ["leg 2: data/acdc/train/night", "leg 4: data/acdc/train/snow"].iter().for_each(|words| w.refuse(command, words));
    add(2, "night");
    add(3, "snow");

    let (said, _) = w.succeed(&format!("{command} --rounds 1"));
    assert_eq!(names(&w), json!(["Source", "BN Stats Adapt", "TENT-continual", "CoTTA", "Hybrid-TTA"]));
    let (run, [ours, published]) = (&runs(&w)[4], rows(&said, "Hybrid-TTA"));
    let shown = |figure: &Value| format!("{:.2}", figure.as_f64().unwrap());
    assert_eq!(
        [ours[0], ours[2], ours[5], ours[17]],
        ["ours", &shown(&run["legs"][1]["miou"]), "-", &shown(&run["miou"])]
    );
    assert_eq!([0, 2, 5, 17].map(|at| published[at]), ["published", "43.4", "70.8", "62.2"]);
    assert_eq!(rows(&said, "VDP")[0][..7], ["published", "only", "70.5", "41.1", "62.1", "59.5", "-"]);
    let night =
        json!({"measure": "miou", "round": 1, "leg": "night", "ours": run["legs"][1]["miou"], "published": 43.4});
    assert!(run["table"][1] == night && said.contains("CUT SHORT"), "{said}");
}

#[test]
fn each_point_of_a_sweep_is_the_run_of_its_settings() {
    let w = Workshop::new();
    w.images("leg/images", 0..3);
    let replay = |options: &str| w.succeed(&format!("replay leg --model model {FAST} --report r.json {options}"));
    replay("--method frozen,hybrid --sweep adapt.lr=0,3e-3 --sweep seed=1,2 --masks all");
    let points =
        ["lr=0 seed=1", "lr=0 seed=2", "lr=3e-3 seed=1", "lr=3e-3 seed=2"].map(|point| format!("hybrid {point}"));
    assert_eq!(names(&w), json!([&["frozen seed=1".into(), "frozen seed=2".into()], &points[..]].concat()));
    replay("--method hybrid --set adapt.lr=3e-3 --seed 2 --masks one");
    let alike = points.map(|point| w.files(&format!("all/{point}/1/leg")) == w.files("one/1/leg"));
    assert_eq!(alike, [false, false, false, true]);

    replay("--size 64x64 --sweep size=96x64 --sweep method=frozen,bn");
    assert_eq!([&runs(&w)[1]["method"], &runs(&w)[1]["size"]], ["bn", "96x64"]);
    let many = ["lr", "ema", "beta"].map(|key| format!("--sweep adapt.{key}={}0", "0,".repeat(10))).join(" ");
    for (options, words) in [
        ("--sweep adapt.lr", "write KEY=VALUES"),
        ("--sweep adapt.lr=0,,1", "write KEY=VALUES"),
        ("--sweep adapt.tau=0.5", "did you mean `adapt.tau0`"),
        ("--sweep adapt.tau0=0.5,7", "adapt.tau0 is 7"),
        ("--sweep seed=-1", "whole number"),
        ("--sweep seed=1,2 --state state", "cannot share"),
        ("--data leg", "--data is for a scenario"),
        (&many, "at most 1000"),
    ] {
        w.refuse(&format!("replay leg --model model {options}"), words);
    }
}

#[test]
fn each_drive_starts_afresh_and_a_runs_expectations_hold_at_every_point() {
    let w = Workshop::new();
    w.images("leg/images", 0..2);
    let scenario = "model = 'model'\nadapt = { ema = 0, gate = 'adapter' }\n\
        run = [{ name = 'a', method = 'hybrid', sweep.adapt.gate = ['full', 'adapter'] }, { method = 'hybrid' }]\n\
        expect = [{ run = 'a', min_updates = 2 }]\n\
        [[drive]]\nname = 'long'\nrounds = 2\nleg = 'leg'\n\
        [[drive]]\nname = 'short'\nleg = 'leg'\nadapt.mask_patch = 32\n\
        columns = [{ measure = 'full_updates', legs = ['LEG'] }]\npublished = [['hybrid', 40]]\n";
    w.write("s.toml", scenario);
    let (said, _) = w.succeed("replay s.toml --report r.json --masks m");
    let runs = runs(&w);
    let facts =
        |run: &Value| json!([run["name"], run["frames"], run["expectations"][0]["passed"], run["table"][0]["ours"]]);
    assert_eq!(facts(&runs[0]), json!(["a gate=full, long", 4, true, null]));
    assert_eq!(facts(&runs[3]), json!(["a gate=full, short", 2, true, 100.0]));
    assert_eq!(facts(&runs[5]), json!(["hybrid, short", 2, null, 0.0]));
    assert!(w.files("m/hybrid, long/1/leg") == w.files("m/hybrid, short/1/leg") && !said.contains("CUT SHORT"));
    assert_eq!(rows(&said, "hybrid"), [["ours", "0.00"], ["published", "40.0"]]);

    for (old, new, words) in [
        ("40]", "40, 41]", "short: published row 1"),
        ("'LEG'", "'lag'", "no leg is named `lag`"),
        ("['full', 'adapter']", "[]", "sweep.adapt.gate: give a setting and a list"),
        ("full_updates", "speed", "unknown variant `speed`"),
    ] {
        w.write("s.toml", scenario.replace(old, new));
        w.refuse("replay s.toml", words);
    }
}

//! `--report`, in each format.

use std::fs;

use acclimate_browser::Browser;
use acclimate_service::{Chronicle, FaultReport, Judged, LegReport, Mask, Report, Sight, write_reports};
use roxmltree::{Document, Node};

use super::*;

const HOSTILE: &str = "<script>&\"\x1b";
const AS_SHOWN: &str = "<script>&\"␛";
const ALL: &str = "--report out/r.json --report out/r.XML --report out/r.html";

fn named<'a>(xml: &'a Document<'a>, tag: &str) -> Vec<Node<'a, 'a>> {
    xml.descendants().filter(|node| node.has_tag_name(tag)).collect()
}

fn texts(browser: &Browser, selector: &str) -> Vec<String> {
    let texts = format!("[...document.querySelectorAll('{selector}')].map(node => node.innerText ?? node.textContent)");
    serde_json::from_value(browser.eval(&texts)).unwrap()
}

/// In the hostile leg, the labels of the top 15 rows are wrong.
fn two_legs() -> Workshop {
    let w = Workshop::new();
    labelled_leg(&w, "right", 0..3, |_, class| class);
    labelled_leg(&w, HOSTILE, 3..5, |at, class| if at < 15 * 101 { (class + 1) % 5 } else { class });
    w
}

#[test]
fn one_run_gives_every_format_and_the_same_masks() {
    let (w, replay) = (two_legs(), format!("replay right {HOSTILE} --model model --method hybrid-icat {FAST}"));
    w.succeed(&format!("{replay} --masks with {ALL}"));
    w.succeed(&format!("{replay} --masks without --report plain.json"));
    assert!(w.contents(&format!("with/1/{HOSTILE}")) == w.contents(&format!("without/1/{HOSTILE}")));

    let (report, plain) = (w.json("out/r.json"), w.json("plain.json"));
    assert!(report["miou"] == plain["miou"] && plain.get("frozen_miou").is_none());
    let [right, hostile] = [0, 1].map(|leg| &report["legs"][leg]);
    assert_eq!(json!([right["frozen_miou"], hostile["leg"], hostile["first_frame"]]), json!([100.0, HOSTILE, 3]));

    let text = fs::read_to_string(w.path("out/r.XML")).unwrap();
    let xml = Document::parse(&text).unwrap();
    let cases = named(&xml, "testcase");
    assert!(
        cases
            .iter()
            .map(|case| case.attribute("name").unwrap())
            .eq(["round 1: right", &format!("round 1: {AS_SHOWN}")])
    );
    assert!(cases[0].first_child().unwrap().text().unwrap().contains("\nfrozen_miou: 100\n"));

    let page = fs::read_to_string(w.path("out/r.html")).unwrap();
    assert!(!page.contains("<script") && !page.contains('\x1b') && page.contains("&lt;script&gt;&amp;&quot;␛"));
}

#[test]
fn a_run_with_no_labels_shows_what_it_has() {
    let w = Workshop::new();
    w.images("frames", 0..1);
    w.succeed(&format!("run frames --model model --method frozen {ALL}"));
    let [xml, page] = ["out/r.XML", "out/r.html"].map(|name| fs::read_to_string(w.path(name)).unwrap());
    assert_eq!(named(&Document::parse(&xml).unwrap(), "testcase")[0].attribute("name"), Some("run"));
    let headings = page.split("<h3>").skip(1).map(|rest| rest.split('<').next().unwrap());
    assert_eq!(headings.collect::<Vec<_>>(), ["Latency", "Guard events", "Worst frames"]);
    assert_eq!(page.matches("<img").count(), 3);
}

#[test]
fn a_dropped_frame_is_charted_on_the_mask_before_it() {
    let w = two_legs();
    w.write("s.toml", "[[leg]]\nsource = 'right'\n[[fault]]\nkind = 'drop'\nframe = 2");
    w.succeed("replay s.toml --model model --method frozen --report r.html");
    let page = fs::read_to_string(w.path("r.html")).unwrap();
    let line = page.split("class=\"line\" d=\"").nth(1).unwrap().split('"').next().unwrap();
    let depths: Vec<f64> = line.split('L').map(|point| point.split_once(' ').unwrap().1.parse().unwrap()).collect();
    assert!(depths.len() == 3 && depths[0] == depths[1] && depths[2] > depths[1], "{line}");
}

/// Two methods under a fault. The slow one misses every other frame, and an expectation.
fn compared() -> Workshop {
    let run = |(method, step): (&'static str, u64)| {
        let (frame, mask) = (common::frame(0, 8, 6), Mask { width: 8, height: 6, classes: vec![0; 48] });
        let mut chronicle = Chronicle::new(1, None);
        for number in (0..=1000).step_by(step as usize) {
            chronicle.see(Sight { label: Some(&mask), ..Sight::new(number, &frame, &mask) }).unwrap();
        }
        let (name, message) = (format!("{HOSTILE} on\ntwo lines"), format!("]]>{HOSTILE}\0\u{ffff}"));
        let (dropped, expected) = (500 * (step - 1), "at most 0".into());
        let judged =
            Judged { name, passed: dropped == 0, frame: Some(7), expected, found: dropped.to_string(), message };
        Report {
            method,
            dropped,
            miou: Some(100.0),
            classes: vec![HOSTILE.into()],
            legs: vec![LegReport { round: 1, leg: HOSTILE.into(), class_iou: vec![Some(100.0)], ..Default::default() }],
            faults: vec![FaultReport { kind: "black".into(), first: 500, last: 749, ..Default::default() }],
            expectations: vec![judged],
            chronicle: Some(chronicle),
            ..Default::default()
        }
    };
    let w = Workshop::new();
    let paths = ["r.json", "r.xml", "r.html"].map(|name| w.path(name));
    write_reports(&paths, HOSTILE, &[("bn", 1), ("cotta", 2)].map(run)).unwrap();
    w
}

#[test]
fn methods_are_compared_and_a_failure_names_the_frame_and_both_values() {
    let w = compared();
    let report = w.json("r.json");
    let rows =
        report["comparison"].as_array().unwrap().iter().map(|row| json!([row["name"], row["passed"], row["dropped"]]));
    assert!(rows.eq([json!(["bn", true, 0]), json!(["cotta", false, 500])]));
    assert_eq!(report["runs"][1]["faults"][0]["last"], 749);

    let text = fs::read_to_string(w.path("r.xml")).unwrap();
    let xml = Document::parse(&text).unwrap();
    let counts = |node: &Node| ["tests", "failures"].map(|name| node.attribute(name).unwrap().parse::<u32>().unwrap());
    assert_eq!(counts(&xml.root_element()), [2, 1]);
    assert!(named(&xml, "testsuite").iter().map(counts).eq([[1, 0], [1, 1]]));
    let [failure] = named(&xml, "failure")[..] else { panic!("{text}") };
    assert_eq!(failure.parent().unwrap().attribute("name").unwrap(), format!("{AS_SHOWN} on\ntwo lines"));
    assert_eq!(failure.attribute("message").unwrap(), format!("]]>{AS_SHOWN}␀\u{fffd}"));
    assert_eq!(failure.text(), Some("expected: at most 0\nfound: 500\nframe: 7\n"));
}

#[test]
#[ignore = "needs Chromium"]
fn the_page_shows_a_real_run_and_a_comparison() {
    let w = two_legs();
    let drill = "--set guard.enabled=true --set drill.fault=nan --set drill.after=3";
    w.succeed(&format!("replay right {HOSTILE} --model model --method hybrid-icat {FAST} {drill} {ALL}"));
    let (report, browser) = (w.json("out/r.json"), Browser::start());
    browser.open(&format!("file://{}", w.path("out/r.html").display()));
    assert_eq!(browser.console_errors(), [""; 0]);
    assert!(browser.requests()[1..].iter().all(|url| url.starts_with("data:")));
    assert_eq!(browser.eval("document.scripts.length"), 0);

    assert_eq!(texts(&browser, "h1"), [format!("right, {AS_SHOWN}")]);
    assert_eq!(texts(&browser, ".accuracy .leg text"), ["right", AS_SHOWN]);
    assert_eq!(texts(&browser, ".accuracy .series title"), ["frozen", "hybrid-icat"]);
    let scores = ["frozen_miou", "miou"].map(|name| format!("{:.2}", report["legs"][1][name].as_f64().unwrap()));
    assert_eq!(texts(&browser, ".legs tbody tr:nth-child(2) td")[..5], [AS_SHOWN, "1", "3", &scores[0], &scores[1]]);
    assert_eq!(json!(texts(&browser, ".thresholds .series title")), report["classes"]);
    let event = texts(&browser, ".guard td");
    assert!(event[0] == "3" && event[1].contains("rolled back to"), "{event:?}");
    let drawn = "['.gate .full', '.gate .event', '.latency .bars', '.accuracy .line']\
        .map(selector => document.querySelector(selector).getBBox().width > 0)";
    assert_eq!(browser.eval(drawn), json!([true, true, true, true]));

    // After the rollback the factory weights serve, so this frame is wrong in its top rows alone.
    let panes = "[...document.querySelectorAll('.worst img[alt^=\"Frame 4:\"]')]";
    assert_eq!(browser.eval(&format!("{panes}.map(image => image.naturalWidth)")), json!([101, 101, 101, 101, 101]));
    let heat = |top: u32| {
        let script = format!(
            "(() => {{ const canvas = new OffscreenCanvas(101, 75).getContext('2d'); canvas.drawImage({panes}[4], 0, 0);
            return canvas.getImageData(0, {top}, 101, 14).data.filter((_, at) => at % 4 == 0).reduce((a, b) => a + b, 0) / 1414 }})()"
        );
        browser.eval(&script).as_f64().unwrap()
    };
    assert!(heat(0) > heat(16) + 20.0, "{} and {}", heat(0), heat(16));

    browser.resize(400, 800);
    assert_eq!(browser.eval("document.documentElement.scrollWidth"), 400);

    let w = compared();
    browser.resize(1280, 800);
    browser.open(&format!("file://{}", w.path("r.html").display()));
    assert_eq!(texts(&browser, "#verdict strong, #verdict .mark"), ["Failed", "FAIL", "pass"]);
    assert_eq!(texts(&browser, ".comparison a, .accuracy .series title, h2"), ["bn", "cotta"].repeat(3));
    let span = "(([fault, leg]) => [(fault.x - leg.x) / leg.width, fault.width / leg.width].map(share => Math.round(100 * share)))\
        (['.fault', '.leg'].map(kind => document.querySelector(`.accuracy ${kind} rect`).getBBox()))";
    assert_eq!(browser.eval(span), json!([50, 25]));
    assert_eq!((browser.eval("document.scripts.length"), browser.console_errors()), (json!(0), vec![]));
}

//! The real binary as a bench, playing scenarios to the real binary as a box.

use std::{
    collections::HashSet,
    fs,
    net::{SocketAddr, TcpListener, UdpSocket},
    process::Command,
    sync::{Arc, Mutex},
    thread,
};

use acclimate_pipelines::{Coding, Frame, RtpEncoder, RtpStamp, Scaler, Transform, read_label};
use rand::{Rng, SeedableRng};

use crate::{
    common::{Job, Workshop, frame, wait_until},
    isolated::isolated,
    site,
};

/// A box that listens for frames at a port that was free, with the addresses of that and of its masks.
fn start_box(lines: &str, options: &str) -> (Workshop, Job, SocketAddr, String) {
    let rtp = UdpSocket::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let w = site(&[("front", &format!("source = 'rtp://{rtp}'\n{lines}"))]);
    let job = w.spawn(&format!("run --config site.toml --threads 1 {options}"));
    let address = || Some(job.log().split_once("tcp://")?.1.split_once('\n')?.0.to_owned());
    wait_until(|| address().is_some());
    let tcp = address().unwrap();
    (w, job, rtp, tcp)
}

/// `leg`, whose labels are two classes side by side.
fn leg(w: &Workshop, frames: usize) {
    w.images("leg/images", 0..frames);
    let label: Vec<u8> = (0..101 * 75).map(|at| u8::from(at % 101 > 70)).collect();
    (0..frames).for_each(|number| w.png(&format!("leg/labels/frame{number}.png"), 101, 75, &label));
}

/// The job must end with status 1, and say all of `words`.
#[track_caller]
fn fails(mut job: Job, words: &[&str]) {
    assert!(job.wait().code() == Some(1) && words.iter().all(|words| job.log().contains(words)));
}

#[test]
#[ignore = "needs user namespaces"]
fn over_a_lossy_link_between_two_namespaces_every_mask_is_its_own_frames() {
    const FRAMES: usize = 60;
    const SCENARIO: &str = r#"
        leg = "leg"
        box = { rtp = 6000 }
        fault = [
            { kind = "drop", frame = 5, frames = 3 },
            { kind = "clock_jump", frame = 15, by = -0.2 },
            { kind = "resize", frame = 25, frames = 10, size = "160x90" },
            { kind = "stall", frame = 40, seconds = 0.11 },
            { kind = "clock_jump", frame = 45, by = 86400 },
        ]
        expect = { max_dropped = 6 }
    "#;
    isolated(|| {
        let (w, _job, rtp, _) = start_box("tcp = '0.0.0.0:5005'", "--method frozen");
        leg(&w, FRAMES);
        w.write("s.toml", SCENARIO);

        // Each frame that reaches the relay, and whether it lost a packet there.
        let (relay, relayed) = (UdpSocket::bind("0.0.0.0:6000").unwrap(), Arc::new(Mutex::new(Vec::new())));
        let noted = relayed.clone();
        thread::spawn(move || {
            let (mut dice, mut packet) = (rand_chacha::ChaCha8Rng::seed_from_u64(0), [0; 2000]);
            while let Ok(length) = relay.recv(&mut packet) {
                let (stamp, is_lost) = (RtpStamp::of_packet(&packet).unwrap(), dice.random_bool(0.05));
                let mut noted = noted.lock().unwrap();
                let earlier = noted.pop_if(|&mut (last, _)| last == stamp).is_some_and(|(_, was_lost)| was_lost);
                noted.push((stamp, earlier || is_lost));
                if !is_lost {
                    relay.send_to(&packet[..length], rtp).unwrap();
                }
            }
        });

        let bench = w.command("replay s.toml --box 192.0.2.1 --masks masks --report r.json --report r.html");
        let wiring = "PATH=$PATH:/usr/sbin; ip link add name bench type veth peer name box netns $PPID
            nsenter -t $PPID -n sh -ec 'ip address add 192.0.2.1/24 dev box; ip link set box up'
            ip address add 192.0.2.2/24 dev bench; ip link set bench up; exec \"$@\"";
        let mut apart = Command::new("unshare");
        apart.args(["-n", "sh", "-ec", wiring, "sh"]).arg(bench.get_program()).args(bench.get_args());
        apart.current_dir(w.path(""));
        fails(Job::start(apart), &["dropped frames: found", "expected at most 6"]);

        // What the box should have made of each frame, with no network between.
        let mut encoder = RtpEncoder::new(Coding { rate: 30.0, quantizer: 18, key_interval: 1, decode: true }).unwrap();
        let size = |number| if (25..35).contains(&number) { (160, 90) } else { (101, 75) };
        for number in 0..FRAMES {
            let (width, height) = size(number);
            let rgb = Scaler::default().scale(&frame(number, 101, 75), width, height).unwrap().into();
            let coded = encoder.encode(&Frame { width, height, rgb, time: None }, RtpStamp { ssrc: 0, timestamp: 0 });
            let Frame { width, height, rgb, .. } = coded.unwrap().decoded.unwrap();
            w.png(&format!("decoded/{number}.png"), width, height, &rgb);
        }
        w.succeed("run decoded --model model --size 64x64 --method frozen --threads 1 --masks local");
        assert_eq!(w.contents("local").iter().collect::<HashSet<_>>().len(), FRAMES, "frames must be told apart");

        let sent: Vec<usize> =
            (0..FRAMES).filter(|number| !(5..8).contains(number) && !(40..43).contains(number)).collect();
        let relayed = relayed.lock().unwrap();
        let (relayed, mut masks) = (&relayed[relayed.len() - sent.len()..], 0);
        for (&number, (_, was_lost)) in sent.iter().zip(relayed) {
            let Ok(mask) = read_label(&w.path(format!("masks/1/leg/frame{number}.png"))) else { continue };
            let (local, (width, height)) =
                (read_label(&w.path(format!("local/{number:06}.png"))).unwrap(), size(number));
            assert!(!was_lost && mask == local.placed(Transform::IDENTITY, width, height), "frame {number}");
            masks += 1;
        }
        let steps = relayed.windows(2).map(|pair| pair[1].0.timestamp.wrapping_sub(pair[0].0.timestamp) as i32);
        assert_eq!(steps.filter(|step| !(0..90_000).contains(step)).count(), 2, "the clock jumps twice");
        assert!(masks > 5 && relayed.iter().any(|&(_, was_lost)| was_lost));
        let report = w.json("r.json");
        assert!(
            report["frames"] == masks && report["dropped"] == FRAMES - masks && report["box"]["sent"] == sent.len()
        );
        assert!(report["miou"].is_f64() && report["latency_ms"]["p50"].as_f64() > Some(0.0), "{report}");
        assert!(w.files("masks/1/leg").len() == masks && fs::exists(w.path("r.html")).unwrap());
    });
}

#[test]
fn a_box_is_scored_through_its_framing_as_the_frozen_model_is_and_its_silence_is_an_error() {
    let framing = "tcp = 0\ncrop = [0.5, 0, 1, 1]\nletterbox = true\nignore = [[0, 0.8, 1, 1]]";
    let (w, mut job, rtp, tcp) = start_box(framing, "--method frozen");
    leg(&w, 3);
    let bench = format!("replay leg --set box.rtp={rtp} --set box.tcp={tcp} --threads 1");
    // A busy machine may drop a frame, and that costs the box alone.
    wait_until(|| {
        w.succeed(&format!("{bench} --pace camera --rate 10 --compare --model model --masks masks --report r.json"));
        w.json("r.json")["dropped"] == 0
    });
    let (report, mask) = (w.json("r.json"), read_label(&w.path("masks/1/leg/frame2.png")).unwrap());
    assert!(report["miou"].as_f64() > Some(0.0) && report["miou"] == report["frozen_miou"], "{report}");
    assert!(report["method"] == "frozen" && report["box"]["coverage"] == 40.26, "{report}");
    for (at, &class) in mask.classes.iter().enumerate() {
        assert_eq!(class == 255, at % 101 < 51 || at / 101 > 60, "{at}");
    }

    w.refuse(&format!("{bench} --method bn"), "but the box runs frozen");
    let deaf = UdpSocket::bind("127.0.0.1:0").unwrap();
    let astray = format!("{bench} --set box.rtp={} --set box.patience_seconds=1", deaf.local_addr().unwrap());
    fails(w.spawn(&astray), &["gives no mask", &format!("has the source rtp://{rtp}")]);
    w.write("s.toml", "leg = 'leg'\nrounds = 9999\nexpect = { max_rollbacks = 0 }\nbox = { patience_seconds = 2, mask_seconds = 0.5 }");
    let cut = w.spawn(&format!("{} --report cut.json", bench.replace("leg", "s.toml")));
    wait_until(|| cut.log().contains("Running"));
    job.kill();
    fails(cut, &["has given no mask in time"]);
    assert_eq!(w.json("cut.json")["expectations"][1]["passed"], false);
}

#[test]
fn the_boxs_own_counts_are_held_to_expectations() {
    let (w, _job, rtp, tcp) = start_box("tcp = 0", "");
    leg(&w, 10);
    w.write("s.toml", "leg = 'leg'\nrate = 20\nfault = { kind = 'black', frame = 3, frames = 4 }\n[[expect]]\nmin_updates = 1\nmin_unfit = 1");
    let bench = format!("replay s.toml --set box.rtp={rtp} --set box.tcp={tcp} --report r.json");
    // The learner takes a while to start.
    wait_until(|| w.command(&bench).output().unwrap().status.success());
    let report = w.json("r.json");
    assert!(report["method"] == "acclimate" && report["guard"]["unfit"]["black"].as_u64() <= Some(4), "{report}");
    assert!(report["expectations"].as_array().unwrap().len() == 2 && report["faults"][0]["kind"] == "black");
}

#[test]
fn what_a_bench_cannot_do_is_refused_and_a_box_that_is_mute_or_absent_is_named() {
    let (w, mute) = (Workshop::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    leg(&w, 2);
    let bench =
        format!("--box 127.0.0.1 --set box.tcp={} --set box.patience_seconds=0.1", mute.local_addr().unwrap().port());
    for (lines, options, words) in [
        ("fault = { kind = 'full_disk', frame = 1 }", "", "a full_disk fault cannot be injected"),
        ("expect = { min_gain = 1 }", "", "give the bench the box's model"),
        ("[box]\nquantiser = 3", "", "did you mean `box.quantizer`?"),
        ("[box]\nmask_seconds = nan", "", "box.mask_seconds is NaN"),
        ("", "--method bn,tent", "runs its own method"),
        ("", "--state state", "keeps its own state"),
    ] {
        w.write("s.toml", format!("leg = 'leg'\n{lines}"));
        w.refuse(&format!("replay s.toml {bench} {options}"), words);
    }
    w.refuse("replay leg --box 127.0.0.1:5005", "by its host alone");
    fails(w.spawn(&format!("replay leg {bench}")), &["no box answers", "it says nothing"]);
    drop(mute);
    fails(w.spawn(&format!("replay leg {bench}")), &["no box answers", "refused"]);
}

//! Against Cyclone DDS, by way of `tests/ros/peer.py`. Every test runs in a network namespace of its own.
//!
//! `ACCLIMATE_TEST_PYTHON` names a Python that has `cyclonedds`, if `python3` has not.

#[path = "../../../tests/ros/isolated.rs"]
mod isolated;

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};
use std::{env, fs, thread};

use acclimate_pipelines::{Frame, Mask, MaskInfo, Transform, Validity, encode_image};
use acclimate_ros::{Image, Node, Publisher, Settings, Subscriber};
use isolated::{isolated, shell};
use serde_json::{Value, json};

const PEER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/ros/peer.py");
const PATIENCE: Duration = Duration::from_secs(60);

#[track_caller]
fn until<T>(mut find: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = find() {
            return found;
        }
        assert!(started.elapsed() < PATIENCE, "it never happened");
        thread::sleep(Duration::from_millis(5));
    }
}

struct Peer(Child, Receiver<Value>);

impl Peer {
    fn start(options: &str) -> Self {
        Self::start_under("", options)
    }

    fn start_under(wrapper: &str, options: &str) -> Self {
        let mut command = Command::new("env");
        command.args(wrapper.split_whitespace()).arg(env::var("ACCLIMATE_TEST_PYTHON").unwrap_or("python3".into()));
        let mut child = command.arg(PEER).args(options.split(' ')).stdout(Stdio::piped()).spawn().unwrap();
        let (output, (sender, lines)) = (BufReader::new(child.stdout.take().unwrap()), mpsc::channel());
        thread::spawn(move || output.lines().try_for_each(|line| sender.send(line.unwrap().parse().unwrap())));
        Self(child, lines)
    }

    /// Publishes until both a mask and an info have come, as the peer may be matched before we are.
    fn meet(&self, publisher: &Publisher) {
        let mut kinds = BTreeSet::new();
        until(|| {
            publisher.publish(&mask(4, 4), &info(0), "optical").unwrap();
            kinds.extend(self.1.try_iter().map(|line| line["kind"].as_str().unwrap().to_owned()));
            (kinds.contains("mask") && kinds.contains("info")).then_some(())
        });
    }

    /// The mask and the info of a frame, if both come in time.
    fn pair(&self, sequence: u64, wait: Duration) -> Option<[Value; 2]> {
        let lines = std::iter::from_fn(|| self.1.recv_timeout(wait).ok());
        let mut lines = lines.filter(|line| line["stamp_ns"] == nanoseconds(sequence));
        let mut pair = [lines.next()?, lines.next()?];
        pair.sort_by_key(|line| line["kind"] == "info");
        Some(pair)
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn nanoseconds(number: u64) -> u64 {
    (1_800_000_000 + number) * 1_000_000_000 + 123_456_789
}

fn stamp(number: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_nanos(nanoseconds(number))
}

fn mask(width: u32, height: u32) -> Mask {
    Mask { width, height, classes: (0..width * height).map(|at| [3, 3, 7, 255][at as usize % 4]).collect() }
}

fn info(sequence: u64) -> MaskInfo {
    MaskInfo {
        camera: "front".into(),
        sequence,
        captured: stamp(sequence),
        rtp: None,
        source: [1920, 1080],
        transform: Transform([1.5, 0.0, -3.0, 0.25, 4.0, 8.0]),
        generation: 9,
        shift: Some(0.5),
        validity: Validity::BlownOut,
    }
}

fn next(images: &Subscriber) -> Image {
    images.next(PATIENCE).unwrap_or_else(|| panic!("{:?} {:?}", images.counts(), images.last_problem()))
}

/// The peer's number for an image, once every byte of it is seen to be right.
fn number(image: &Image, padding: usize) -> u64 {
    let number = image.captured.duration_since(stamp(0)).unwrap().as_secs();
    assert_eq!((image.captured, image.frame_id.as_str()), (stamp(number), "optical"));
    let row = 3 * image.frame.width as usize;
    let expected = (0..row * image.frame.height as usize).map(|at| (at + at / row * padding + number as usize) % 251);
    assert!(image.frame.rgb.iter().map(|&byte| usize::from(byte)).eq(expected));
    number
}

#[test]
#[ignore = "needs Cyclone DDS, user namespaces and large socket buffers"]
fn full_size_images_come_from_either_kind_of_publisher() {
    isolated(|| {
        let images = Node::new(&Settings::default()).unwrap().subscribe("/front/image_raw").unwrap();
        assert!(images.next(Duration::ZERO).is_none());
        let mut sequences = Vec::new();
        for (options, padding) in [("--padding=0", 0), ("--padding=8 --best-effort", 8)] {
            let (started, peer) = (Instant::now(), Peer::start(&format!("--images=/front/image_raw {options}")));
            until(|| peer.1.try_recv().ok());
            let first = until(|| Some(next(&images)).filter(|image| image.arrived > started));
            // Nothing is taken for a while, so only the newest is left.
            let before = images.counts();
            until(|| (images.counts().received >= before.received + 3).then_some(()));
            let later = next(&images);
            assert_eq!((later.frame.width, later.frame.height), (1280, 720));
            assert_eq!(later.sequence - first.sequence, number(&later, padding) - number(&first, padding));
            assert!(later.sequence >= first.sequence + 3 && images.counts().dropped >= before.dropped + 2);
            sequences.extend([first.sequence, later.sequence]);
            drop(peer);
            while images.next(Duration::from_millis(200)).is_some() {}
        }
        assert!(sequences.is_sorted() && images.counts().refused == 0);
    });
}

#[test]
#[ignore = "needs Cyclone DDS and user namespaces"]
fn bad_messages_are_refused_and_good_ones_follow() {
    isolated(|| {
        let node = Node::new(&Settings::default()).unwrap();
        let images = node.subscribe("/image").unwrap();
        for (options, cause) in [("--cut", "not a whole sensor_msgs/Image"), ("--encoding=rgba8", "step is 24")] {
            let _peer = Peer::start(&format!("--images=/image --size=8x8 {options}"));
            until(|| images.last_problem().filter(|problem| problem.starts_with("/image") && problem.contains(cause)));
        }
        assert!(images.next(Duration::ZERO).is_none());
        let _peer = Peer::start("--images=/image --size=8x8");
        let image = next(&images);
        number(&image, 0);
        assert!(images.counts().refused >= 2 && image.sequence >= 2);

        let frame = Frame { width: 2, height: 1, rgb: vec![1, 2, 3, 4, 5, 6], time: None };
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, encode_image(&frame).unwrap()).unwrap();
        let _peer = Peer::start(&format!("--images=/image/compressed --file={}", file.path().display()));
        assert_eq!(next(&node.subscribe("/image/compressed").unwrap()).frame, frame);
    });
}

#[test]
#[ignore = "needs Cyclone DDS, user namespaces and large socket buffers"]
fn full_size_masks_reach_either_kind_of_subscriber() {
    isolated(|| {
        let node = Node::new(&Settings { domain: Some(7), ..Settings::default() }).unwrap();
        let publisher = thread::scope(|scope| scope.spawn(|| node.publisher("/front").unwrap()).join().unwrap());
        assert!(publisher.publish(&Mask { width: 9, ..mask(4, 4) }, &info(0), "").is_err());
        for options in ["", " --best-effort"] {
            let peer = Peer::start(&format!("--domain=7 --masks=/front{options}"));
            peer.meet(&publisher);
            let mut sequence = 0;
            let [found_mask, found_info] = until(|| {
                sequence += 1;
                publisher.publish(&mask(1280, 720), &info(sequence), "optical").unwrap();
                peer.pair(sequence, Duration::from_secs(1))
            });
            let expected = json!({
                "kind": "mask", "stamp_ns": nanoseconds(sequence), "frame_id": "optical", "encoding": "mono8",
                "width": 1280, "height": 720, "step": 1280, "histogram": {"3": 460_800, "7": 230_400, "255": 230_400},
            });
            assert_eq!(found_mask, expected);
            let expected = json!({
                "kind": "info", "stamp_ns": nanoseconds(sequence), "frame_id": "optical", "level": 2,
                "hardware_id": "front",
                "values": {
                    "camera": "front", "sequence": sequence.to_string(), "source_width": "1920", "source_height": "1080",
                    "transform": "1.5 0 -3 0.25 4 8", "generation": "9", "shift": "0.5", "validity": "blown out",
                },
            });
            assert_eq!(found_info, expected);
        }
    });
}

#[test]
#[ignore = "needs Cyclone DDS, user namespaces and large socket buffers"]
fn a_stopped_or_killed_reliable_reader_costs_the_others_no_mask() {
    isolated(|| {
        let publisher = Node::new(&Settings::default()).unwrap().publisher("/front").unwrap();
        let [stopped, killed, planner] = [(); 3].map(|()| Peer::start("--masks=/front"));
        [&stopped, &killed, &planner].iter().for_each(|peer| peer.meet(&publisher));
        shell(&format!("kill -STOP {}", stopped.0.id()));
        drop(killed);
        // Several windows. The limit is under the peers' lease, after which they would hold up no writer.
        for sequence in 1..150 {
            publisher.publish(&mask(320, 240), &info(sequence), "optical").unwrap();
            assert!(planner.pair(sequence, PATIENCE / 2).is_some(), "mask {sequence}");
        }
        shell(&format!("kill -CONT {}", stopped.0.id()));
        stopped.1.try_iter().count();
        until(|| {
            publisher.publish(&mask(4, 4), &info(150), "optical").unwrap();
            stopped.1.try_iter().find(|line| line["kind"] == "mask" && line["stamp_ns"] == nanoseconds(150))
        });
    });
}

#[test]
#[ignore = "needs Cyclone DDS and user namespaces"]
fn the_node_is_announced_in_each_release_s_form_and_leaves_no_thread() {
    isolated(|| {
        let is_ours = |name: String| name.starts_with("ros-") || name.starts_with("RustDDS");
        let threads = || {
            let tasks = fs::read_dir("/proc/self/task").unwrap().flatten();
            tasks.filter(|task| fs::read_to_string(task.path().join("comm")).is_ok_and(is_ours)).count()
        };
        for (distro, id_bytes) in [("humble", 24), ("jazzy", 16)] {
            let settings = Settings { node: "/car/seg".into(), distro: Some(distro.into()), ..Settings::default() };
            let node = Node::new(&settings).unwrap();
            let ends = (node.subscribe("/image").unwrap(), node.publisher("/front").unwrap());
            let peer = Peer::start(&format!("--nodes={id_bytes}"));
            let expected = json!({"kind": "node", "namespace": "/car", "name": "seg", "readers": 1, "writers": 4});
            until(|| peer.1.try_iter().find(|line| *line == expected));
            assert!(threads() >= 3);
            drop((node, ends));
            until(|| (threads() == 0).then_some(()));
        }
    });
}

/// The packets that have left by the interface `near`.
fn packets_sent() -> u64 {
    let table = fs::read_to_string("/proc/self/net/dev").unwrap();
    table.split_once("near:").unwrap().1.split_whitespace().nth(9).unwrap().parse().unwrap()
}

#[test]
#[ignore = "needs Cyclone DDS and user namespaces"]
fn another_machine_is_reached_only_when_asked_for() {
    isolated(|| {
        // The other machine is a second namespace, which lasts until its input is closed.
        let mut other = Command::new("unshare").args(["-n", "cat"]).stdin(Stdio::piped()).spawn().unwrap();
        let (pid, here) = (other.id(), fs::read_link("/proc/self/ns/net").unwrap());
        until(|| fs::read_link(format!("/proc/{pid}/ns/net")).ok().filter(|there| *there != here));
        let there = format!("nsenter -n -t {pid}");
        // With no IPv6, ARP or IGMP, the kernel sends nothing of its own.
        shell(&format!(
            "ip link add near address 02:00:00:00:00:01 arp off type veth peer far address 02:00:00:00:00:01 netns {pid}
             ip link set near addrgenmode none; ip addr add 192.0.2.1/24 dev near; ip link set near up
             ip route add default dev near
             {there} sh -ec 'ip link set far arp off up; ip addr add 192.0.2.2/24 dev far'"
        ));
        let options = "--images=/image --size=64x48";
        let _far = Peer::start_under(&there, &format!("--interface=far {options}"));
        let confined = Node::new(&Settings::default()).unwrap();
        let (images, publisher) = (confined.subscribe("/image").unwrap(), confined.publisher("/front").unwrap());
        Peer::start("--masks=/front").meet(&publisher);
        assert_eq!(packets_sent(), 0);

        // An open node joins the multicast group, and so lets discovery from outside reach every socket on its port.
        let open = Node::new(&Settings { loopback: false, ..Settings::default() }).unwrap();
        let open_images = open.subscribe("/image").unwrap();
        (0..10).for_each(|_| _ = number(&next(&open_images), 0));
        assert!(packets_sent() > 0);
        assert_eq!(images.counts().received, 0);
        let sockets = Command::new("ss").args(["-Hunl", "sport = :7410 or sport = :7411"]).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&sockets.stdout).matches("%lo:").count(), 2);
        drop(other.stdin.take());
        other.wait().unwrap();
    });
}

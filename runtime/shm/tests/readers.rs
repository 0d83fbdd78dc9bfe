//! The real publisher against the C and Python readers, and against what else may be in /dev/shm.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};
use std::{env, thread};

use acclimate_pipelines::{Mask, MaskInfo, Transform, Validity};
use acclimate_shm::{Error, Publisher, segment_path};
use serde_json::{Value, json};
use tempfile::TempDir;

const READERS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/readers");
const CLASSES: [&str; 7] = ["road", "sky", "car", "tree", "sign", "wall", "vélo"];
const PATIENCE: Duration = Duration::from_secs(60);
const NOBODY: u32 = 65534;

/// A name of this test's own, whose files go with it.
struct Name(String);

impl Name {
    fn new(test: &str) -> Self {
        Self(format!("test-{}-{test}", std::process::id()))
    }

    fn path(&self) -> PathBuf {
        segment_path(&self.0).unwrap()
    }

    fn create(&self) -> Result<Publisher, Error> {
        Publisher::create(&self.0, &CLASSES)
    }
}

impl Drop for Name {
    fn drop(&mut self) {
        for extension in ["", "lock", "new"] {
            let _ = fs::remove_file(self.path().with_extension(extension));
        }
    }
}

/// A process and the lines that it prints. Dropping it is a `SIGKILL`.
struct Running(Child, Receiver<String>);

impl Running {
    fn start(command: &mut Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let (output, (sender, lines)) = (BufReader::new(child.stdout.take().unwrap()), mpsc::channel());
        thread::spawn(move || output.lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
        Self(child, lines)
    }

    fn until<T>(&self, mut find: impl FnMut(&str) -> Option<T>) -> T {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let left = deadline.checked_duration_since(Instant::now()).expect("the line never came");
            if let Some(found) = find(&self.1.recv_timeout(left).unwrap()) {
                return found;
            }
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn python(name: &Name, options: &[&str]) -> Command {
    let mut command = Command::new("python3");
    command.arg(format!("{READERS}/acclimate_masks.py")).arg(&name.0).args(options);
    command
}

fn compile(compiler: &str, flags: &[&str]) -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("print_masks");
    let mut command = Command::new(compiler);
    command.args(["-O2", "-Wall", "-Wextra", "-Werror"]).args(flags).arg(format!("{READERS}/print_masks.c"));
    assert!(command.arg("-o").arg(&program).status().unwrap().success());
    for path in [folder.path(), &program] {
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }
    (folder, program)
}

/// Runs one test of this file in a process of its own, after a shell command.
fn rerun(wrapper: &[&str], shell: &str, test: &str) -> Command {
    let mut command = Command::new("env");
    command.args(wrapper).args(["sh", "-c", &format!("{shell} && exec \"$0\" --exact {test} --include-ignored")]);
    command.arg(env::current_exe().unwrap());
    command
}

fn info(sequence: u64, generation: u64) -> MaskInfo {
    MaskInfo {
        camera: "front".into(),
        sequence,
        captured: UNIX_EPOCH + Duration::new(1_800_000_000, 123_456_789),
        rtp: None,
        source: [1920, 1080],
        transform: Transform([2.0, 0.5, -3.0, 0.25, 4.0, 8.0]),
        generation,
        shift: Some(1.5),
        validity: Validity::Frozen,
    }
}

fn plain(width: u32, height: u32, class: u8) -> Mask {
    Mask { width, height, classes: vec![class; (width * height) as usize] }
}

/// Its size and its class follow from its number, so a mixture of two shows.
fn numbered(sequence: u64) -> Mask {
    let width = 200 + 100 * (sequence / 500).min(4) + sequence % 3;
    plain(width as u32, 300, (sequence % 7) as u8)
}

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

fn failure(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    String::from_utf8(output.stderr).unwrap()
}

#[test]
#[ignore = "needs Python"]
fn python_reads_every_field_in_order() {
    let name = Name::new("fields");
    let mut publisher = name.create().unwrap();
    let now = || SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_nanos() as u64;
    let before = now();
    let mask = Mask { width: 3, height: 2, classes: vec![0, 0, 6, 255, 255, 255] };
    publisher.publish(&mask, &info(41, 9)).unwrap();
    let early = MaskInfo { shift: None, captured: UNIX_EPOCH - Duration::from_nanos(5), ..info(42, 9) };
    publisher.publish(&plain(1, 1, 2), &early).unwrap();

    let output = python(&name, &["--count=2", "--timeout=60", "--in-order", "--histogram"]).output().unwrap();
    assert!(output.status.success());
    let lines: Vec<Value> = output.stdout.lines().map(|line| line.unwrap().parse().unwrap()).collect();
    let expected = json!({
        "camera": "front", "sequence": 41, "captured_ns": 1_800_000_000_123_456_789u64, "generation": 9,
        "width": 3, "height": 2, "source": [1920, 1080], "transform": [2.0, 0.5, -3.0, 0.25, 4.0, 8.0],
        "shift": 1.5, "validity": "frozen", "class_names": CLASSES, "histogram": {"0": 2, "6": 1, "255": 3},
    });
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(&lines[0][key], value, "{key}");
    }
    assert!((before..now()).contains(&lines[0]["published_ns"].as_u64().unwrap()));
    assert_eq!((&lines[1]["shift"], &lines[1]["captured_ns"]), (&Value::Null, &json!(-5)));

    let newest = Running::start(&mut python(&name, &["--count=1"])).until(|line| line.parse::<Value>().ok());
    assert_eq!(newest["sequence"], 42);
    assert!(failure(&mut python(&name, &["--timeout=0"])).contains("a live writer"));
    assert!(failure(&mut python(&name, &["--owner=54321"])).contains("expected user"));
}

/// The sequence and generation in a line of either reader, once its mask is seen to be whole.
fn whole(line: &str) -> Option<(u64, u64)> {
    if let Ok(found) = line.parse::<Value>() {
        let sequence = found["sequence"].as_u64().unwrap();
        let mask = numbered(sequence);
        assert_eq!(found["width"], mask.width);
        assert_eq!(found["histogram"], json!({mask.classes[0].to_string(): mask.classes.len()}));
        return Some((sequence, found["generation"].as_u64().unwrap()));
    }
    let number = |key| line.split_once(key)?.1.split(' ').next()?.parse::<u64>().ok();
    let (sequence, generation) = (number("sequence=")?, number("generation=")?);
    let Mask { width, classes, .. } = numbered(sequence);
    let rest = format!("validity=3 size={width}x300 class={} pixels={}", CLASSES[classes[0] as usize], classes.len());
    assert_eq!(line, format!("front sequence={sequence} generation={generation} {rest}"));
    Some((sequence, generation))
}

#[test]
#[ignore = "needs Python and a C++ compiler"]
fn readers_follow_a_fast_writer_through_new_sizes_and_kills() {
    if let (Ok(name), Ok(generation)) = (env::var("WRITER_NAME"), env::var("WRITER_GENERATION")) {
        let (mut publisher, started) = (Publisher::create(&name, &CLASSES).unwrap(), Instant::now());
        for sequence in (0..).take_while(|_| started.elapsed() < PATIENCE) {
            publisher.publish(&numbered(sequence), &info(sequence, generation.parse().unwrap())).unwrap();
        }
        return;
    }
    let name = Name::new("kills");
    let ((_c_folder, c), (_cpp_folder, cpp)) = (compile("cc", &["-std=c11"]), compile("c++", &["-xc++"]));
    let mut other_user = Command::new(c);
    if is_root() {
        other_user.uid(NOBODY).gid(NOBODY);
    }
    let readers = [other_user.arg(&name.0), Command::new(cpp).arg(&name.0), &mut python(&name, &["--histogram"])]
        .map(Running::start);

    for generation in 0..3 {
        let mut command = rerun(&[], "umask 077", "readers_follow_a_fast_writer_through_new_sizes_and_kills");
        let writer =
            Running::start(command.env("WRITER_NAME", &name.0).env("WRITER_GENERATION", generation.to_string()));
        for reader in &readers {
            let mut seen = Vec::new();
            reader.until(|line| {
                let (sequence, _) = whole(line).filter(|found| found.1 == generation)?;
                seen.push(sequence);
                (seen.len() >= 100 && sequence > 2500).then_some(())
            });
            assert!(seen.is_sorted_by(|earlier, later| earlier < later));
        }
        assert_eq!(fs::metadata(name.path()).unwrap().mode() & 0o777, 0o644);
        assert!(matches!(name.create(), Err(Error::Busy(path)) if path == name.path()));
        drop(writer);
        readers[0].until(|line| (whole(line).is_none() && line == "no writer").then_some(()));
    }
    let late = python(&name, &["--timeout=0"]).output().unwrap();
    assert!(late.stdout.is_empty() && String::from_utf8_lossy(&late.stderr).contains("no writer"));
}

#[test]
fn a_reader_outlasts_a_removed_segment_and_a_clean_restart() {
    let (name, (_folder, program)) = (Name::new("removed"), compile("cc", &[]));
    let reader = Running::start(Command::new(program).arg(&name.0));
    let send = |publisher: &mut Publisher, sequence| {
        publisher.publish(&numbered(sequence), &info(sequence, 0)).unwrap();
        assert_eq!(reader.until(whole), (sequence, 0));
    };
    let mut publisher = name.create().unwrap();
    send(&mut publisher, 2);
    reader.until(|line| (line == "no mask").then_some(()));
    fs::remove_file(name.path()).unwrap();
    fs::remove_file(name.path().with_extension("lock")).unwrap();
    send(&mut publisher, 3);
    assert!(matches!(name.create(), Err(Error::Busy(_))));

    let held_by_a_reader = File::open(name.path()).unwrap();
    held_by_a_reader.lock().unwrap();
    drop(publisher);
    assert!(!name.path().exists() && !name.path().with_extension("lock").exists());
    send(&mut name.create().unwrap(), 4);
}

#[test]
fn what_is_planted_is_refused_and_left_alone() {
    let name = Name::new("planted");
    let victim = tempfile::NamedTempFile::new_in("/dev/shm").unwrap();
    fs::write(&victim, "precious").unwrap();
    let plants: [&dyn Fn(&Path); _] = [
        &|path| symlink(&victim, path).unwrap(),
        &|path| fs::hard_link(&victim, path).unwrap(),
        &|path| assert!(Command::new("mkfifo").arg(path).status().unwrap().success()),
        &|path| fs::write(path, "").and_then(|()| chown(path, Some(NOBODY), None)).unwrap(),
    ];
    // Only root can give a file away.
    for plant in &plants[..if is_root() { 4 } else { 3 }] {
        for path in ["", "lock", "new"].map(|extension| name.path().with_extension(extension)) {
            plant(&path);
            assert!(matches!(name.create(), Err(Error::Foreign(found)) if found == path), "{path:?}");
            fs::remove_file(path).unwrap();
        }
    }
    assert_eq!(fs::read(&victim).unwrap(), b"precious");
}

#[test]
#[ignore = "needs Python"]
fn readers_refuse_files_that_they_cannot_trust() {
    let (name, (_folder, program)) = (Name::new("untrusted"), compile("cc", &[]));
    let good = name.create().map(|_publisher| fs::read(name.path()).unwrap()).unwrap();
    let newer = [&good[..8], &[2], &good[9..]].concat();
    let cases = [
        (&good[..], 0o666, "not permitted", "expected user"),
        (&good[..200], 0o644, "Protocol error", "layout 1"),
        (&newer[..], 0o644, "Protocol error", "layout 1"),
        (&[], 0o644, "Protocol error", "layout 1"),
    ];
    for (bytes, mode, from_c, from_python) in cases {
        fs::write(name.path(), bytes).unwrap();
        fs::set_permissions(name.path(), fs::Permissions::from_mode(mode)).unwrap();
        assert!(failure(Command::new("timeout").arg("60").arg(&program).arg(&name.0)).contains(from_c));
        assert!(failure(&mut python(&name, &["--timeout=0"])).contains(from_python));
    }
}

#[test]
fn bad_names_and_masks_are_refused() {
    for name in ["", "../etc", "a/b", "a.lock", "a b", "é", &"a".repeat(65)] {
        assert!(matches!(Publisher::create(name, &CLASSES), Err(Error::Invalid(_))), "{name}");
    }
    let name = Name::new("bad");
    assert!(matches!(Publisher::create(&name.0, &["a\0b"]), Err(Error::Invalid(_))));
    assert!(matches!(Publisher::create(&name.0, &["a"; 257]), Err(Error::Invalid(_))));
    let mut publisher = name.create().unwrap();
    let long = MaskInfo { camera: "c".repeat(80).into(), ..info(0, 0) };
    let short = Mask { width: 9, ..plain(2, 2, 0) };
    for (mask, info) in [(Mask::default(), info(0, 0)), (short, info(0, 0)), (plain(2, 2, 0), long)] {
        assert!(matches!(publisher.publish(&mask, &info), Err(Error::Invalid(_))));
    }
}

#[test]
#[ignore = "needs user namespaces"]
fn a_full_folder_is_an_error_that_passes() {
    if env::var_os("SMALL_SHM").is_none() {
        let mount = "mount -t tmpfs -o size=1m tmpfs /dev/shm";
        let mut command = rerun(&["SMALL_SHM=1", "unshare", "-rm"], mount, "a_full_folder_is_an_error_that_passes");
        let output = command.output().unwrap();
        return assert!(String::from_utf8_lossy(&output.stdout).contains("ok. 1 passed"), "{output:?}");
    }
    let name = Name::new("full");
    let mut publisher = name.create().unwrap();
    publisher.publish(&plain(200, 200, 1), &info(0, 0)).unwrap();
    let error = publisher.publish(&plain(1000, 1000, 1), &info(1, 0)).unwrap_err().to_string();
    assert!(error.contains("No space left") && error.contains(&name.0), "{error}");
    assert!(fs::write("/dev/shm/filler", vec![1; 1 << 20]).is_err());
    for sequence in 2..10 {
        publisher.publish(&plain(200, 200, 1), &info(sequence, 0)).unwrap();
    }
    assert!(matches!(Name::new("second").create(), Err(Error::Io { .. })));
}

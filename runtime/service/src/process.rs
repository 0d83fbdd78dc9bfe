//! The processes that work for a job: copies of this program, each on the other end of a socket.

use std::{
    io,
    os::{
        fd::{AsFd, OwnedFd},
        unix::{net::UnixStream, process::CommandExt},
    },
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use crate::Error;

/// Of a worker, so that decoding and serving get the processor first.
const NICENESS: i32 = 5;

/// Starts a worker on the other end of a socket. One that is no process cannot be killed.
pub type Launcher = Arc<dyn Fn(UnixStream) -> io::Result<Option<Child>> + Send + Sync>;

/// Runs `program`, or else this one, with a hidden `command`.
pub fn launcher(program: Option<PathBuf>, command: &'static str) -> Launcher {
    Arc::new(move |socket| {
        // After an upgrade the file is gone, and the kernel's link still leads to this very release.
        let own = || std::env::current_exe().ok().filter(|path| path.exists()).unwrap_or("/proc/self/exe".into());
        let program = program.clone().unwrap_or_else(own);
        let mut child = Command::new(program);
        child.arg0("acclimate").arg(command).stdin(OwnedFd::from(socket)).stdout(Stdio::null()).spawn().map(Some)
    })
}

/// For a program that embeds the service, and so has no such commands.
pub fn thread(work: fn(UnixStream)) -> Launcher {
    Arc::new(move |socket| {
        let worker = move || {
            give_way();
            work(socket);
        };
        thread::Builder::new().name("worker".into()).spawn(worker).map(|_| None)
    })
}

/// On Linux this is for the calling thread, and for those that it starts.
fn give_way() {
    let _ = rustix::process::nice(NICENESS);
}

/// The worker's end of the socket. If memory runs out, it is to be killed rather than the process that serves.
pub fn parent(role: &str) -> Result<UnixStream, Error> {
    let socket = io::stdin().as_fd().try_clone_to_owned().map(UnixStream::from);
    let socket = socket.and_then(|socket| socket.local_addr().map(|_| socket));
    give_way();
    socket.iter().for_each(|_| close_inherited());
    let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
    socket.map_err(|_| Error::BadInput(format!("{role} is started by other commands, not by hand")))
}

/// GStreamer's files, sockets and devices stay open across `exec`. A worker that was started beside them would keep a
/// deleted recording on the disk, and a camera from being opened again.
#[allow(unsafe_code)]
fn close_inherited() {
    let entries = std::fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    let open: Vec<i32> = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for descriptor in open.into_iter().filter(|&descriptor| descriptor > 2) {
        // SAFETY: all that this process has opened is marked to close on `exec`, so nothing here owns one that is not.
        unsafe {
            if libc::fcntl(descriptor, libc::F_GETFD) == 0 {
                libc::close(descriptor);
            }
        }
    }
}

/// Without the libraries' destructors, which would run while another thread is inside them.
pub fn end() {
    signal_hook::low_level::exit(0)
}

/// Kills a worker, and says how it ended. One that is stuck in a driver is left behind.
pub fn bury(mut child: Child) -> Option<String> {
    let start = Instant::now();
    let _ = child.kill();
    while start.elapsed() < Duration::from_secs(5) {
        match child.try_wait().ok()? {
            Some(status) => return Some(status.to_string()),
            None => thread::sleep(Duration::from_millis(2)),
        }
    }
    None
}

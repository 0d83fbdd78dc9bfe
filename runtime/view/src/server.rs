//! Listens, and gives each of a bounded number of connections a thread.

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use crate::Error;
use crate::watched::Watched;

/// The port of a view for which none is named.
pub const DEFAULT_PORT: u16 = 8642;

/// An open page holds two.
const CONNECTIONS: usize = 128;
/// How long the end of a run waits for its connections. The process may exit next, and their last words with it.
const FAREWELL: Duration = Duration::from_millis(300);
const PAUSE: Duration = Duration::from_millis(50);

/// It stops listening when dropped.
pub struct Server {
    address: SocketAddr,
    /// Keeps the port ours until the accepting thread has been woken through it.
    _listener: Arc<TcpListener>,
    state: Arc<Watched<State>>,
}

#[derive(Default)]
struct State {
    /// Those of the connections, and the one that accepts them.
    threads: usize,
    closed: bool,
}

/// Counts a thread until it ends, however it does.
struct Counted(Arc<Watched<State>>);

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.change(|state| state.threads -= 1);
    }
}

impl Server {
    pub(crate) fn start(port: Option<u16>, answer: impl Fn(TcpStream) + Clone + Send + 'static) -> Result<Self, Error> {
        let listener = match port {
            Some(port) => bind(port)?,
            None => bind(DEFAULT_PORT).or_else(|_| bind(0))?,
        };
        Self::on(listener, answer).map_err(Error::Threads)
    }

    pub fn on(listener: TcpListener, answer: impl Fn(TcpStream) + Clone + Send + 'static) -> io::Result<Self> {
        let (address, listener) = (listener.local_addr()?, Arc::new(listener));
        let server = Self { address, _listener: listener.clone(), state: Arc::default() };
        let state = server.state.clone();
        spawn(&server.state, move || accept(&listener, &state, answer)).map(|()| server)
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.state.lock().closed = true;
        // Only a connection wakes `accept`. If this one fails, others are queued that will.
        _ = TcpStream::connect_timeout(&self.address, PAUSE);
        drop(self.state.wait(FAREWELL, |state| state.threads == 0));
    }
}

fn bind(port: u16) -> Result<TcpListener, Error> {
    TcpListener::bind((Ipv4Addr::LOCALHOST, port)).map_err(|cause| match cause.kind() {
        ErrorKind::AddrInUse => Error::PortTaken(port),
        _ => Error::Listen { port, cause },
    })
}

/// A connection that there is no room or no thread for is closed. Pages try again.
fn accept(listener: &TcpListener, state: &Arc<Watched<State>>, answer: impl Fn(TcpStream) + Clone + Send + 'static) {
    for socket in listener.incoming() {
        let State { threads, closed } = *state.lock();
        match socket {
            _ if closed => return,
            Ok(socket) if threads <= CONNECTIONS => {
                let answer = answer.clone();
                _ = spawn(state, move || answer(socket));
            }
            Ok(_) => {}
            // Out of file descriptors, most likely, which trying again at once would not cure.
            Err(_) => thread::sleep(PAUSE),
        }
    }
}

fn spawn(state: &Arc<Watched<State>>, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    state.lock().threads += 1;
    let counted = Counted(state.clone());
    let thread = thread::Builder::new().name("view".into()).spawn(move || {
        work();
        drop(counted);
    });
    thread.map(drop)
}

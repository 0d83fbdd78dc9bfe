//! Hears a box's masks and its status, notes when each came, and connects again if it is cut off.

use std::{
    io::{self, BufReader, ErrorKind},
    net::{SocketAddr, TcpStream},
    sync::mpsc::SyncSender,
    thread,
    time::{Duration, Instant},
};

use super::{Event, NAP};
use crate::{
    Error, Observer,
    live::tcp::{Hello, Message, PROTOCOL},
};

/// For a connection to be made, and between two messages on it. A box sends several a second.
const QUIET: Duration = Duration::from_secs(3);

pub struct Link {
    address: SocketAddr,
    stream: BufReader<TcpStream>,
    pub hello: Hello,
}

impl Link {
    /// Waits for a box that is still starting.
    pub fn open(address: SocketAddr, patience: Duration, observer: &dyn Observer) -> Result<Self, Error> {
        let start = Instant::now();
        loop {
            match Self::connect(address, QUIET.min(patience)) {
                Err(error) if error.kind() == ErrorKind::InvalidData => {
                    return Err(Error::BadInput(format!("{address} is not the `tcp` port of a box's camera: {error}")));
                }
                Err(error) if start.elapsed() > patience || observer.wants_stop() => {
                    return Err(Error::Failed(format!(
                        "no box answers at {address}: {}; check that its service runs, and that its camera has \
                         tcp = \"0.0.0.0:{}\"",
                        describe(&error),
                        address.port()
                    )));
                }
                Err(_) => thread::sleep(NAP),
                Ok(link) => return Ok(link),
            }
        }
    }

    fn connect(address: SocketAddr, patience: Duration) -> io::Result<Self> {
        let mut stream = BufReader::new(TcpStream::connect_timeout(&address, patience)?);
        stream.get_ref().set_read_timeout(Some(patience))?;
        let invalid = |problem: String| Err(io::Error::new(ErrorKind::InvalidData, problem));
        match Message::read(&mut stream)?.0 {
            Message::Hello(hello) if hello.protocol != PROTOCOL => {
                invalid(format!("it speaks protocol {}, and this release {PROTOCOL}", hello.protocol))
            }
            Message::Hello(hello) if (1..=255).contains(&hello.classes.len()) => {
                stream.get_ref().set_read_timeout(Some(QUIET)).map(|()| Self { address, stream, hello })
            }
            Message::Refused { reason } => Err(io::Error::other(reason)),
            _ => invalid("it did not name its classes".into()),
        }
    }

    /// Goes on, on a thread of its own, until nobody takes the events.
    pub fn listen(mut self, events: SyncSender<Event>) {
        thread::spawn(move || {
            loop {
                let event = match Message::read(&mut self.stream) {
                    Ok((Message::Mask { info, .. }, png)) => Event::Mask(Instant::now(), info, png),
                    Ok((Message::Status(status), _)) => Event::Status(Instant::now(), status.into()),
                    Ok(_) => continue,
                    Err(error) => {
                        let Some(event) = self.mend(error, &events) else { return };
                        event
                    }
                };
                if events.send(event).is_err() {
                    return;
                }
            }
        });
    }

    fn mend(&mut self, mut error: io::Error, events: &SyncSender<Event>) -> Option<Event> {
        loop {
            events.send(Event::CutOff(Instant::now(), describe(&error))).ok()?;
            thread::sleep(NAP);
            match Self::connect(self.address, QUIET) {
                Ok(link) => {
                    *self = link;
                    return Some(Event::Back(self.hello.clone()));
                }
                Err(next) => error = next,
            }
        }
    }
}

fn describe(error: &io::Error) -> String {
    match error.kind() {
        ErrorKind::WouldBlock | ErrorKind::TimedOut => "it says nothing".into(),
        ErrorKind::UnexpectedEof => "it has closed the connection".into(),
        _ => error.to_string(),
    }
}

//! A live page on loopback: the video, its masks and what the learner is doing.
//!
//! The caller's thread only ever copies into bounded memory, under locks that nobody holds while encoding or using a
//! socket. So no browser can make it wait. `docs/view.md` describes the page.

mod access;
mod encoding;
mod endpoint;
mod history;
mod http;
mod pictures;
mod routes;
mod server;
mod watched;

use std::sync::Arc;
use std::{io, thread};

use acclimate_pipelines::{Frame, Mask};

use crate::encoding::Shot;
pub use crate::endpoint::{Endpoint, Reply};
use crate::history::History;
pub use crate::history::{About, Decision, Moment};
use crate::pictures::Pictures;
pub use crate::server::{DEFAULT_PORT, Server};
use crate::watched::Watched;

/// A failure to open the view. Nothing fails afterwards.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("port {0} of 127.0.0.1 is taken; choose another for the view, or 0 for any free one")]
    PortTaken(u16),
    #[error("cannot listen on port {port} of 127.0.0.1: {cause}; choose another for the view, or 0 for any free one")]
    Listen { port: u16, cause: io::Error },
    #[error("cannot start the view's threads: {0}; check the limits on processes and memory")]
    Threads(io::Error),
}

/// The server of the page. Dropping it tells open pages that the run has ended.
pub struct View {
    shared: Arc<Shared>,
    server: Server,
}

/// What the caller writes and the connections read.
#[derive(Default)]
struct Shared {
    history: Watched<History>,
    pictures: Pictures,
}

impl View {
    /// Listens on 127.0.0.1. `None` is [`DEFAULT_PORT`], or any free port if that is taken. `Some(0)` is any free one.
    pub fn open(port: Option<u16>) -> Result<View, Error> {
        let shared = Arc::<Shared>::default();
        let [for_server, for_encoder] = [shared.clone(), shared.clone()];
        let view = View { shared, server: Server::start(port, move |socket| routes::answer(socket, &for_server))? };
        let encoder = thread::Builder::new().name("view-encoder".into());
        encoder.spawn(move || for_encoder.pictures.encode_until_closed()).map_err(Error::Threads)?;
        Ok(view)
    }

    pub fn url(&self) -> String {
        format!("http://{}/", self.server.address())
    }

    /// Pages ask for no picture until this has been called.
    pub fn describe(&self, about: About) {
        self.shared.history.lock().describe(about);
    }

    /// Whether a browser is waiting for a picture, and none is on its way.
    pub fn wants_picture(&self) -> bool {
        self.shared.pictures.is_wanted()
    }

    /// Copies a frame and its two masks, which are stretched over it whatever their size.
    pub fn show(&self, frame: &Frame, adapted: &Mask, frozen: &Mask) {
        self.shared.pictures.submit(Shot { frame: frame.clone(), adapted: adapted.clone(), frozen: frozen.clone() });
    }

    pub fn record(&self, moment: Moment) {
        self.shared.history.lock().record(moment);
    }

    /// May come before or after the frame's [`record`](Self::record). A later decision replaces an earlier one.
    pub fn learnt(&self, frame: u64, decision: Decision) {
        self.shared.history.lock().learnt(frame, decision);
    }

    /// Lists something rare, such as a rollback.
    pub fn event(&self, frame: u64, text: &str) {
        self.shared.history.lock().event(frame, text);
    }
}

impl Drop for View {
    /// The server is dropped next, and gives the connections a moment to pass this on.
    fn drop(&mut self) {
        self.shared.history.change(History::end);
        self.shared.pictures.close();
    }
}

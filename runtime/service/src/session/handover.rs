//! A session's dealings with TensorRT.

use std::ops::Range;

use acclimate_graph::{EngineError, Program};
use acclimate_pipelines::{Frame, Scaler};

use super::{Session, Team, size_of_frame};
use crate::{
    Error, Observer,
    report::TensorRtReport,
    rig::Order,
    tensorrt::{Candidate, Relay, Serving},
};

pub struct Handover {
    pub relay: Relay,
    /// Whether it is for the factory model's server. The CUDA engine runs the other.
    is_plain: bool,
    /// Whether that other serves at present.
    is_bypassed: bool,
}

impl Session {
    /// For the server whose masks go out now. `strayed` are the parts of the weights that a resumed state has moved.
    pub(super) fn offer_to_tensorrt(&mut self, order: &Order<'_>, strayed: &[Range<usize>]) -> Result<(), Error> {
        let Some(mut offer) = self.rig.offer.take() else { return Ok(()) };
        offer.is_demanded |= order.origin.is_some();
        let (is_plain, waits) = (self.is_plain(), order.is_patient || (offer.is_demanded && order.rate.is_none()));
        let job = self.rig.team.job(is_plain).clone();
        let changing = job.changing(|parameter| strayed.contains(&parameter.range()));
        let candidate =
            Candidate { offer, job, factory: self.rig.factory.clone(), changing, builder: order.builder.clone() };
        if order.origin.is_some() {
            self.deferred = Some((candidate, is_plain));
            return Ok(());
        }
        self.start_tensorrt((candidate, is_plain), waits)
    }

    fn start_tensorrt(&mut self, (candidate, is_plain): (Candidate, bool), waits: bool) -> Result<(), Error> {
        self.handover = Some(Handover { relay: Relay::start(candidate, waits)?, is_plain, is_bypassed: false });
        Ok(())
    }

    /// Before `frame` is served.
    pub(super) fn attend_tensorrt(&mut self, frame: &Frame, observer: &mut dyn Observer) -> Result<(), Error> {
        let is_cued = self.cue.as_ref().is_some_and(|cue| cue.decisions.tensorrt);
        self.deferred.take_if(|_| is_cued).map_or(Ok(()), |deferred| self.start_tensorrt(deferred, true))?;
        let (number, now_plain) = (self.frames(), self.is_plain());
        let Some(Handover { relay, is_plain, is_bypassed }) = &mut self.handover else { return Ok(()) };
        if std::mem::replace(is_bypassed, now_plain != *is_plain) != *is_bypassed && *is_bypassed {
            log::warn!("frame {number}: another model serves now than TensorRT was given, so the CUDA engine runs it");
        }
        if *is_bypassed {
            return Ok(());
        }
        relay.attend(
            number,
            &mut Pause { team: &mut self.rig.team, scaler: &mut self.scaler, frame, is_plain: *is_plain, observer },
        )
    }

    /// What serves now.
    pub fn engine(&self) -> String {
        let serving = self.handover.iter().filter(|handover| !handover.is_bypassed);
        serving.fold(self.job().engine.describe(), |cuda, handover| handover.relay.describe(cuda))
    }

    /// Why `auto` chose it, and what became of TensorRT.
    pub fn engine_reason(&self) -> Option<String> {
        let outcome = self.handover.as_ref().and_then(|handover| handover.relay.outcome.clone());
        self.rig.reason.clone().into_iter().chain(outcome).reduce(|first, second| format!("{first}; {second}"))
    }

    pub fn tensorrt_report(&self) -> Option<TensorRtReport> {
        self.handover.as_ref()?.relay.report
    }
}

/// The moment before a frame is served.
struct Pause<'a> {
    team: &'a mut Team,
    scaler: &'a mut Scaler,
    frame: &'a Frame,
    is_plain: bool,
    observer: &'a mut dyn Observer,
}

impl Serving for Pause<'_> {
    fn frame(&mut self) -> Result<Vec<u8>, Error> {
        let size = self.team.server.job().size;
        Ok(self.scaler.scale(self.frame, size.width as u32, size.height as u32)?.to_vec())
    }

    fn hand_over(&mut self, program: Box<dyn Program>) -> Result<(), EngineError> {
        self.team.hand_over(self.is_plain, program, size_of_frame(self.frame))
    }

    fn note(&mut self, text: &str) {
        self.observer.note(text);
    }

    fn wants_stop(&self) -> bool {
        self.observer.wants_stop()
    }
}

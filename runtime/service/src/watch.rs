//! The frozen model beside the method, for those who compare them: the scorer, the overlay and the pages.

use acclimate_adapt::{Job, Server, Update};
use acclimate_pipelines::{Frame, Mask, Scaler};
use acclimate_view::{About, Decision, Moment, View};

use crate::{
    Error, Paths,
    drive::Route,
    model::Footage,
    rig::{Order, Rig},
    session::{Session, fit, size_of_frame},
};

pub struct Watch {
    frozen: Server,
    scaler: Scaler,
    mask: Mask,
    /// Whether every frame needs its frozen mask, rather than those that a browser asks for.
    pub compare: bool,
    /// Whether every labelled frame does, for a page.
    scores: bool,
    /// Whether the last frame needed it.
    is_fresh: bool,
    view: Option<View>,
}

impl Watch {
    /// `None` if nobody compares.
    pub fn open(paths: &Paths, route: &Route, order: &Order<'_>, rig: &Rig) -> Result<Option<Self>, Error> {
        let (compare, scores) = (paths.compare, paths.wants_page() && route.is_labelled);
        if !compare && !scores && paths.view.is_none() {
            return Ok(None);
        }
        let job = Job::new(rig.job().engine.clone(), &order.frozen_factory()?, rig.job().size, None)?;
        let mut frozen = Server::new(&job)?;
        frozen.prepare(order.mask_size.unwrap_or(job.size), [None])?;
        let view = paths.view.map(View::open).transpose().map_err(|error| Error::BadInput(error.to_string()))?;
        Ok(Some(Self {
            frozen,
            scaler: Scaler::default(),
            mask: Mask::default(),
            compare,
            scores,
            is_fresh: false,
            view,
        }))
    }

    /// Returns the page's address, if there is one.
    pub fn describe(&self, session: &Session, route: &Route) -> Option<String> {
        self.view.as_ref()?.describe(About {
            title: route.title.clone(),
            description: session.describe(),
            method: session.rig.method.name().into(),
            classes: session.class_names(),
            shift_threshold: session.job().shift_threshold(),
            simulated: route.footage == Footage::Simulated,
        });
        self.view.as_ref().map(View::url)
    }

    /// Makes the frozen mask of `frame`, if there is one and it is compared.
    pub fn glance(&mut self, frame: Option<&Frame>, is_labelled: bool) -> Result<(), Error> {
        let frame = frame.filter(|_| self.compare || (self.scores && is_labelled));
        self.is_fresh = frame.is_some();
        frame.map_or(Ok(()), |frame| self.serve(frame))
    }

    fn serve(&mut self, frame: &Frame) -> Result<(), Error> {
        let size = self.frozen.job().size;
        let rgb = self.scaler.scale(frame, size.width as u32, size.height as u32)?;
        Ok(self.frozen.serve(None, rgb, size_of_frame(frame), fit(&mut self.mask, frame))?)
    }

    /// Takes the frame that `session` has just served and learnt from.
    pub fn see(&mut self, frame: &Frame, is_labelled: bool, session: &Session) -> Result<(), Error> {
        let wants_picture = self.view.as_ref().is_some_and(View::wants_picture);
        self.glance(Some(frame), is_labelled)?;
        if wants_picture && !self.is_fresh {
            self.serve(frame)?;
        }
        let watching = self.view.as_ref().filter(|_| wants_picture);
        watching.inspect(|view| view.show(frame, session.adapted_mask(), &self.mask));
        let Some(view) = &self.view else { return Ok(()) };
        let (number, last) = (session.frames() - 1, &session.last);
        view.record(Moment {
            frame: number,
            latency_ms: 1e3 * last.latency.as_secs_f32(),
            shift: last.shift,
            generation: last.generation,
            unfit: last.unfit.map(|unfit| unfit.name()),
        });
        for (frame, update) in last.learnt.iter().filter_map(|&(frame, update)| Some((frame, update?))) {
            view.learnt(frame, if update == Update::Full { Decision::Full } else { Decision::Adapter });
        }
        last.remarks.iter().for_each(|remark| view.event(number, remark));
        Ok(())
    }

    /// A classifier's for the last frame. Empty unless it is compared.
    pub fn frozen_probabilities(&self) -> &[f32] {
        if self.is_fresh { self.frozen.probabilities() } else { &[] }
    }

    /// Of the last frame, if it is compared.
    pub fn frozen_mask(&self) -> Option<&Mask> {
        self.is_fresh.then_some(&self.mask)
    }
}

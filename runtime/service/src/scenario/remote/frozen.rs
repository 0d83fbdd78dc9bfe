//! The factory model on the bench. It sees what the box sees: the decoded frame, under the box's framing and at its size.

use acclimate_pipelines::{Frame, Framer, Mask};

use crate::{
    Error, Method, Observer, Options, Pace, Size, Unwatched, drive::Route, live::tcp::Hello, rig::Order,
    session::Session,
};

pub struct Frozen {
    session: Session,
    framer: Framer,
}

impl Frozen {
    pub fn new(hello: &Hello, options: &Options, route: &Route, observer: &mut dyn Observer) -> Result<Self, Error> {
        let size = hello.size.parse::<Size>().map_err(|error| Error::Failed(format!("the box's size: {error}")))?;
        let options = Options { method: Method::Frozen, pace: Pace::Lockstep, size: Some(size), ..options.clone() };
        let order = Order::new(&options, route.footage, observer)?;
        order.model.trained()?;
        let session = Session::start(order.place()?, &order, None)?;
        if session.class_names() != hello.classes {
            let (own, theirs) = (session.class_names().join(", "), hello.classes.join(", "));
            return Err(Error::BadInput(format!(
                "--model is not the box's: its classes are {own}, and the box's {theirs}"
            )));
        }
        Ok(Self { session, framer: Framer::new(&hello.framing)? })
    }

    /// On the frame that was coded, which has this size.
    pub fn mask(&mut self, decoded: &Frame, width: u32, height: u32) -> Result<Mask, Error> {
        let size = self.session.job().size;
        let seen = self.framer.frame(decoded, [size.width as u32, size.height as u32])?;
        self.session.serve(seen, &mut Unwatched)?;
        self.session.learn(seen)?;
        let (mask, transform) = self.framer.mask(self.session.mask())?;
        Ok(mask.placed(transform, width, height))
    }
}

//! The network's forward pass by itself, for another runtime: as the server runs it, and as the hub's models have it.

use std::ops::Range;

use acclimate_graph::{Cut, Graph, Plan, Shape, Size, Slot};
use acclimate_models::{Map, Parameter};

use crate::{
    Factory, Job, server,
    slots::{LOGITS, SOURCE, TEACHER},
};

/// The slots from which a forward pass reads weights.
pub const WEIGHTS: &[Slot] = &[SOURCE, TEACHER];

const PIXEL_VALUES: Slot = Slot::new("pixel_values");

impl Job {
    /// Serving, cut after the network. The front is the same for masks of any size.
    pub fn served_pass(&self, mask_size: Size) -> Cut {
        server::graph(self, mask_size).0.plan().cut()
    }

    /// The parts of the served weights that may differ from the factory's: those that these settings train, those that
    /// were drawn from a seed, and those that have `strayed` under other settings.
    pub fn changing(&self, strayed: impl Fn(&Parameter) -> bool) -> Vec<Range<usize>> {
        let Some(settings) = &self.settings else { return Vec::new() };
        let is_trained = |parameter: &Parameter| {
            settings.train.includes(&self.network, parameter)
                && settings.gate.choices().iter().any(|update| update.groups().contains(&parameter.group))
        };
        let parameters = self.network.parameters.iter();
        let changing = parameters.filter(|parameter| parameter.extra || is_trained(parameter) || strayed(parameter));
        changing.map(Parameter::range).collect()
    }
}

impl Factory {
    /// From normalised pixels to logits, with the slot and the size of each of the two.
    pub fn plain_pass(&self, size: Size) -> (Plan, [(Slot, Size); 2]) {
        let mut g = Graph::default();
        let image = Map { tensor: g.load(PIXEL_VALUES.at(0), Shape::new(size.area(), 3)), size };
        let logits = self.network.logits(&mut g, SOURCE, image);
        g.store(logits.tensor, LOGITS.at(0));
        (g.plan(), [(PIXEL_VALUES, size), (LOGITS, logits.size)])
    }
}

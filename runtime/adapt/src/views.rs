//! The views of a frame, and the teacher's logits for each.

use acclimate_graph::{Graph, Resampling, Size, Slot, Tensor};
use acclimate_models::{Map, Network, Site};

use crate::Views;

/// Of the small view's sides.
const SMALL: f64 = 0.8;

/// In a smaller picture, two sound models agree on only half the pixels.
const LEAST_SIDE: f64 = 128.0;

/// A tap that is also told which view it is in.
pub type ViewTap<'a> = &'a mut dyn FnMut(&mut Graph, usize, Site, Tensor) -> Tensor;

impl Views {
    /// Each view's scale and whether it is mirrored, the plain view first.
    pub(crate) fn list(self) -> Vec<(f64, bool)> {
        let scales: &[f64] = match self {
            Self::None => return vec![(1.0, false)],
            Self::Small => return vec![(1.0, false), (SMALL, true)],
            Self::Mirror => &[1.0],
            Self::Multiscale => &[1.0, 0.5, 0.75, 1.25, 1.5, 1.75, 2.0],
        };
        scales.iter().flat_map(|&scale| [(scale, false), (scale, true)]).collect()
    }

    /// From a frame of `size` to each view.
    pub(crate) fn of(self, network: &Network, size: Size) -> Vec<Resampling> {
        // A small view whose stages' grids do not line up does more harm than good.
        let view = |(scale, mirrored)| {
            let to = size.scaled(scale);
            let must_line_up = (self == Self::Small && mirrored) || network.config.classifies();
            let to = if must_line_up { lined_up(network, to) } else { to };
            Resampling { from: size, to, mirrored }
        };
        self.list().into_iter().map(view).collect()
    }
}

/// The nearest size in which the stages' grids line up.
fn lined_up(network: &Network, size: Size) -> Size {
    let stride = network.last_stride();
    let whole = |side: usize| ((side + stride / 2) / stride).max(1) * stride;
    Size::new(whole(size.width), whole(size.height))
}

/// About half of each side, for a pass at a quarter of the cost, but no smaller than a model can make sense of.
/// A classifier needs the whole.
pub fn halved(network: &Network, size: Size) -> Size {
    let half = lined_up(network, size.scaled((LEAST_SIDE / size.width.min(size.height) as f64).clamp(0.5, 1.0)));
    let fits = network.accepts(half) && half.width <= size.width && half.height <= size.height;
    if fits && !network.config.classifies() { half } else { size }
}

/// The logits of the view with this `index`, and whether they are mirrored.
pub fn look(
    g: &mut Graph,
    network: &Network,
    weights: Slot,
    image: Map,
    (index, view): (usize, Resampling),
    tap: ViewTap<'_>,
) -> (Map, bool) {
    let seen = Map { tensor: g.resize(image.tensor, view), size: view.to };
    (network.tapped(g, weights, seen, &mut |g, site, x| tap(g, index, site, x)), view.mirrored)
}

/// The sum of the views' logits on the plain view's grid. Its best class is that of their geometric mean.
pub fn sum(g: &mut Graph, views: &[(Map, bool)]) -> Map {
    let Map { tensor, size } = views[0].0;
    let tensor = views[1..].iter().fold(tensor, |sum, &(view, mirrored)| {
        let resized = g.resize(view.tensor, Resampling { from: view.size, to: size, mirrored });
        g.add(resized, sum)
    });
    Map { tensor, size }
}

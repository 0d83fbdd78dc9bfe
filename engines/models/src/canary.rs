//! Clear pictures that travel with a model, on which adapted weights must still agree with the factory's.

use acclimate_graph::Size;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

use crate::Network;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Canary {
    pub width: usize,
    pub height: usize,
    /// Rows of RGB bytes, at the network's own scale.
    #[serde(serialize_with = "encode", deserialize_with = "decode")]
    pub rgb: Vec<u8>,
}

fn encode<S: Serializer>(bytes: &[u8], to: S) -> Result<S::Ok, S::Error> {
    to.serialize_str(&BASE64_STANDARD.encode(bytes))
}

fn decode<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<u8>, D::Error> {
    BASE64_STANDARD.decode(String::deserialize(from)?).map_err(D::Error::custom)
}

impl Canary {
    pub const MOST: usize = 32;

    pub fn size(&self) -> Size {
        Size::new(self.width, self.height)
    }

    pub(crate) fn check_all(canaries: &[Self], network: &Network) -> Result<(), String> {
        let sound = |canary: &Self| {
            let sides = [canary.width, canary.height].iter().all(|side| (1..=4096).contains(side));
            sides && canary.size() == canaries[0].size() && canary.rgb.len() == 3 * canary.size().area()
        };
        if canaries.len() <= Self::MOST && canaries.iter().all(|canary| sound(canary) && network.accepts(canary.size()))
        {
            return Ok(());
        }
        Err(format!("its canaries are not up to {} whole pictures of one size that suits the model", Self::MOST))
    }
}

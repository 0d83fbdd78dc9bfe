//! The `[box]` table: where a box is, how frames are coded for it, and how long it is waited for.

use std::{
    net::{IpAddr, SocketAddr, ToSocketAddrs},
    num::{NonZeroU16, NonZeroU32},
};

use acclimate_pipelines::hide_passwords;
use serde::Deserialize;

use crate::{Error, live::tcp};

const USUAL_RTP_PORT: u16 = 5004;

#[derive(Clone, Debug, Deserialize)]
#[serde(default)]
pub struct BoxSettings {
    host: Option<String>,
    rtp: Option<Place>,
    tcp: Option<Place>,
    pub quantizer: u8,
    pub key_interval: NonZeroU32,
    /// A frame whose mask takes longer is dropped.
    pub mask_seconds: f64,
    /// A box that gives no mask for so long has failed.
    pub patience_seconds: f64,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "give a port, or \"HOST:PORT\"")]
enum Place {
    Port(NonZeroU16),
    Whole(String),
}

impl Default for BoxSettings {
    fn default() -> Self {
        Self {
            host: None,
            rtp: None,
            tcp: None,
            quantizer: 18,
            key_interval: NonZeroU32::MIN,
            mask_seconds: 2.0,
            patience_seconds: 10.0,
        }
    }
}

impl BoxSettings {
    pub fn is_named(&self) -> bool {
        self.host.is_some() || [&self.rtp, &self.tcp].iter().any(|place| matches!(place, Some(Place::Whole(_))))
    }

    pub fn check(&self) -> Result<(), String> {
        let ranges = [
            ("quantizer", self.quantizer.into(), 1.0, 50.0),
            ("key_interval", self.key_interval.get().into(), 1.0, 1000.0),
            ("mask_seconds", self.mask_seconds, 0.001, 600.0),
            ("patience_seconds", self.patience_seconds, 0.1, 3600.0),
        ];
        let wrong = ranges.into_iter().find(|&(_, value, least, most)| !(least..=most).contains(&value));
        wrong.map_or(Ok(()), |(key, value, least, most)| Err(format!("box.{key} is {value}; give {least} to {most}")))
    }

    /// Where frames go, and where masks come from.
    pub fn addresses(&self) -> Result<[SocketAddr; 2], Error> {
        Ok([self.find("rtp", &self.rtp, USUAL_RTP_PORT)?, self.find("tcp", &self.tcp, tcp::USUAL_PORT)?])
    }

    fn find(&self, key: &str, place: &Option<Place>, usual: u16) -> Result<SocketAddr, Error> {
        let (key, text, found) = match (place, self.host.as_deref().map(str::trim)) {
            (Some(Place::Whole(whole)), _) => (key, whole.as_str(), whole.trim().to_socket_addrs()),
            (_, None) => return Err(Error::BadInput(format!("box.{key} has no host; give --box or box.host"))),
            (_, Some(host)) => {
                let bare = host.trim_matches(['[', ']']);
                if bare.contains([':', '/']) && bare.parse::<IpAddr>().is_err() {
                    let problem = "name the box by its host alone; its ports are box.rtp and box.tcp";
                    return Err(Error::BadInput(format!("{}: {problem}", hide_passwords(host))));
                }
                let port = if let Some(Place::Port(port)) = place { port.get() } else { usual };
                ("host", host, (bare, port).to_socket_addrs())
            }
        };
        // A box that listens on 0.0.0.0 is deaf at its name's other addresses.
        let found = found.map(|found| found.min_by_key(SocketAddr::is_ipv6)).map_err(|error| error.to_string());
        let found = found.and_then(|found| found.ok_or("it has no address".into()));
        found.map_err(|cause| Error::BadInput(format!("box.{key}: cannot find {}: {cause}", hide_passwords(text))))
    }
}

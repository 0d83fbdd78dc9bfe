//! The settings of an installation: its model, its cameras, where their masks go, and how it is operated.

use std::{
    collections::BTreeMap,
    net::SocketAddr,
    num::{NonZeroU8, NonZeroU64},
    path::{Path, PathBuf},
    str::FromStr,
};

use acclimate_adapt::Method;
use acclimate_graph::Size;
use acclimate_pipelines::{Address, CameraSettings, Framer, Framing, hide_passwords};
use serde::{Deserialize, Deserializer, de::Error as _};
use toml::{Table, Value};

use crate::{
    EngineChoice, Error,
    config::{
        Layers, SITE_KEYS,
        layers::{check_keys, keys_of, take},
    },
    scenario::BoxSettings,
};

const MOST_CAMERAS: usize = 32;
const MOST_NAME: usize = 32;

#[derive(Clone, Debug, Default)]
pub struct Site {
    pub job: JobSettings,
    pub service: ServiceSettings,
    pub ros: acclimate_ros::Settings,
    /// The box that `replay` plays to.
    pub remote: BoxSettings,
    pub cameras: BTreeMap<String, Camera>,
}

/// What the command line's options of the same names go over.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct JobSettings {
    pub model: Option<PathBuf>,
    #[serde(deserialize_with = "parsed")]
    pub method: Option<Method>,
    #[serde(deserialize_with = "parsed")]
    pub engine: Option<EngineChoice>,
    #[serde(deserialize_with = "parsed")]
    pub size: Option<Size>,
    pub offline: bool,
    pub threads: Option<NonZeroU8>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ServiceSettings {
    /// Holds a ring for each camera.
    pub state: Option<PathBuf>,
    pub socket: Option<PathBuf>,
    #[serde(deserialize_with = "listening")]
    pub metrics: Listening,
    /// The kernel's folder of temperatures.
    pub thermal: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Listening {
    /// At the usual address, if that is free.
    #[default]
    Usual,
    At(SocketAddr),
    Off,
}

#[derive(Clone, Debug, Default)]
pub struct Camera {
    pub routes: Routes,
    pub capture: CameraSettings,
    pub framing: Framing,
}

/// Where a camera's frames come from, and where its masks go.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Routes {
    #[serde(deserialize_with = "parsed")]
    pub source: Option<Feed>,
    pub shm: bool,
    /// The prefix of its topics.
    pub ros: Option<String>,
    #[serde(deserialize_with = "mask_port")]
    pub tcp: Option<SocketAddr>,
    pub masks: Option<PathBuf>,
    pub overlay: Option<PathBuf>,
    /// What each of those two may take of the disk.
    pub recording_mb: Option<NonZeroU64>,
}

#[derive(Clone, Debug)]
pub enum Feed {
    Camera(Address),
    Topic(String),
    /// A file, a folder or the simulator, played over and over.
    Played(PathBuf),
}

impl FromStr for Feed {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.strip_prefix("ros:") {
            Some(topic) => {
                acclimate_ros::check_topic(topic).map(|()| Self::Topic(topic.into())).map_err(|error| error.to_string())
            }
            None if Address::is_camera(text) => text.parse().map(Self::Camera).map_err(|error| error.to_string()),
            None if may_hold_password(text) && !Path::new(text).exists() => Err(
                "the source is no file and no address; write rtsp://USER:PASSWORD@HOST/PATH, or gst: before a pipeline"
                    .into(),
            ),
            None => Ok(Self::Played(text.into())),
        }
    }
}

/// As a mistyped address does. It must then not be repeated as the name of a missing file.
fn may_hold_password(text: &str) -> bool {
    let has_login = text.rsplit_once('@').is_some_and(|(before, _)| before.contains(':'));
    !["sim:", "file:"].iter().any(|start| text.to_lowercase().starts_with(start))
        && (has_login || hide_passwords(text) != text)
}

impl std::fmt::Display for Feed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Camera(address) => address.fmt(f),
            Self::Topic(topic) => write!(f, "ros:{topic}"),
            Self::Played(path) => hide_passwords(&path.to_string_lossy()).fmt(f),
        }
    }
}

pub fn parsed<'de, D: Deserializer<'de>, T: FromStr<Err: std::fmt::Display>>(from: D) -> Result<Option<T>, D::Error> {
    String::deserialize(from)?.trim().parse().map(Some).map_err(D::Error::custom)
}

fn listening<'de, D: Deserializer<'de>>(from: D) -> Result<Listening, D::Error> {
    let listening = match Value::deserialize(from)? {
        Value::Boolean(is_on) => Some(if is_on { Listening::Usual } else { Listening::Off }),
        Value::Integer(port) => port.try_into().ok().map(|port| Listening::At(([127, 0, 0, 1], port).into())),
        Value::String(text) => {
            text.trim().to_lowercase().replace("localhost", "127.0.0.1").parse().ok().map(Listening::At)
        }
        _ => None,
    };
    listening.ok_or_else(|| D::Error::custom("give a port, an address such as \"0.0.0.0:9464\", or false"))
}

fn mask_port<'de, D: Deserializer<'de>>(from: D) -> Result<Option<SocketAddr>, D::Error> {
    Ok(match listening(from)? {
        Listening::Usual => Some(([127, 0, 0, 1], crate::live::tcp::USUAL_PORT).into()),
        Listening::At(address) => Some(address),
        Listening::Off => None,
    })
}

impl Site {
    pub fn load(layers: &Layers) -> Result<Self, Error> {
        let (mut all, mut site) = (Table::new(), Self::default());
        for layer in layers.iter() {
            let own = layer.table.iter().filter(|(key, _)| SITE_KEYS.contains(&key.as_str()));
            own.for_each(|(key, value)| merge(&mut all, key, value, &layer.folder));
            site = Self::of(&all).map_err(|problem| layer.refuse(problem))?;
        }
        Ok(site)
    }

    fn of(all: &Table) -> Result<Self, String> {
        let cameras = table_at(all, "camera", "camera")?;
        if cameras.len() > MOST_CAMERAS {
            return Err(format!("there are {} cameras, and {MOST_CAMERAS} are the most", cameras.len()));
        }
        let [service, ros] = [table_at(all, "service", "service")?, table_at(all, "ros", "ros")?];
        check_keys(&service, "service", keys_of::<ServiceSettings>())?;
        check_keys(&ros, "ros", keys_of::<acclimate_ros::Settings>())?;
        let remote = table_at(all, "box", "box")?;
        check_keys(&remote, "box", keys_of::<BoxSettings>())?;
        let site = Self {
            remote: take(&remote, "box")?,
            job: take(all, "")?,
            service: take(&service, "service")?,
            ros: take(&ros, "ros")?,
            cameras: cameras
                .keys()
                .map(|name| Ok((name.clone(), Camera::of(&cameras, name)?)))
                .collect::<Result<_, String>>()?,
        };
        if !ros.is_empty() {
            site.ros.check().map_err(|error| error.to_string())?;
        }
        site.remote.check().map(|()| site)
    }
}

impl Camera {
    fn of(cameras: &Table, name: &str) -> Result<Self, String> {
        let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "_-".contains(letter);
        if !(1..=MOST_NAME).contains(&name.len()) || !name.chars().all(is_plain) {
            let name = hide_passwords(name);
            return Err(format!("`{name}` cannot name a camera: use up to {MOST_NAME} letters, digits, _ and -"));
        }
        let within = &format!("camera.{name}");
        let table = &table_at(cameras, name, within)?;
        check_keys(table, within, &[keys_of::<Routes>(), keys_of::<CameraSettings>(), keys_of::<Framing>()].concat())?;
        let camera =
            Self { routes: take(table, within)?, capture: take(table, within)?, framing: take(table, within)? };
        for path in
            [&camera.routes.masks, &camera.routes.overlay].into_iter().flatten().map(|path| path.to_string_lossy())
        {
            if !path.starts_with("gst:") && (path.contains("://") || may_hold_password(&path)) {
                return Err(format!("{within}: a recording is a path; send an overlay elsewhere with gst:PIPELINE"));
            }
        }
        Framer::new(&camera.framing).map_err(|error| format!("{within}: {error}"))?;
        camera
            .routes
            .ros
            .iter()
            .try_for_each(|topic| acclimate_ros::check_topic(topic))
            .map_err(|error| format!("{within}.ros: {error}"))?;
        Ok(camera)
    }
}

fn table_at(all: &Table, key: &str, name: &str) -> Result<Table, String> {
    match all.get(key) {
        None => Ok(Table::new()),
        Some(Value::Table(table)) => Ok(table.clone()),
        Some(_) if name.starts_with("camera") => {
            Err(format!("`{name}`: give each camera a table, such as [camera.front]"))
        }
        Some(_) => Err(format!("`{name}` is a table: write [{name}]")),
    }
}

/// A path in a file starts from that file's `folder`, as a service has no folder of its own.
fn merge(into: &mut Table, key: &str, value: &Value, folder: &Path) {
    let value = match value {
        Value::Table(table) => {
            let mut merged = if let Some(Value::Table(earlier)) = into.remove(key) { earlier } else { Table::new() };
            table.iter().for_each(|(key, value)| merge(&mut merged, key, value, folder));
            merged.into()
        }
        Value::String(text) if is_path(key, text, folder) => folder.join(text).to_string_lossy().as_ref().into(),
        Value::String(text) if key == "rtsp_transport" => text.to_lowercase().into(),
        other => other.clone(),
    };
    into.insert(key.into(), value);
}

fn is_path(key: &str, text: &str, folder: &Path) -> bool {
    match key {
        "state" | "socket" | "thermal" | "masks" => true,
        "overlay" => !text.starts_with("gst:"),
        // Or else they are names.
        "model" | "source" => folder.join(text).exists(),
        _ => false,
    }
}

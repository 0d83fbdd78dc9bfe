//! Settings: the method's defaults, then the TOML file, then each `--set`.

pub mod layers;

use acclimate_adapt::{Answer, Method, Recipe, Rules, Settings, Thresholding, Views};
use acclimate_store::DEFAULT_BUDGET;
pub use layers::Layers;
use layers::{check_keys, keys_of, take};
use serde::{Deserialize, Serialize};
use toml::{Table, Value};

use crate::{
    Error, Options, Pace,
    hazards::Hazards,
    learner::{Drill, Fault},
};

/// The keys and tables that are a site's, and none of a job's.
pub const SITE_KEYS: &[&str] =
    &["model", "method", "engine", "size", "offline", "threads", "camera", "service", "ros", "box"];

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Sections {
    adapt: Settings,
    guard: Rules,
    state: StateSettings,
    cuda: acclimate_cuda::Settings,
    train: Recipe,
    drill: Drill,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StateSettings {
    pub slots: usize,
    /// Seconds between saves while a job runs.
    pub interval: u32,
    /// Megabytes a day.
    pub budget: u64,
}

#[derive(Clone)]
pub struct Config {
    /// `None` for a method that does not learn.
    pub adapt: Option<Settings>,
    pub guard: Rules,
    pub state: StateSettings,
    pub cuda: acclimate_cuda::Settings,
    pub train: Recipe,
    pub drill: Drill,
    pub hazards: Hazards,
    /// Whether `adapt.views` is the default method's own, and so may be fitted to the network.
    pub leaves_views: bool,
}

/// All that may stand at the top of a configuration.
pub fn keys() -> Vec<&'static str> {
    [keys_of::<Sections>(), SITE_KEYS].concat()
}

impl Config {
    pub fn load(options: &Options) -> Result<Self, Error> {
        Self::load_over(options, Rules::default())
    }

    /// With other defaults for the guard.
    pub fn load_over(options: &Options, guard: Rules) -> Result<Self, Error> {
        let mut preset = options.method.settings();
        // A second view all but doubles a mask's delay, and takes the time that a camera leaves for learning.
        if let Some(preset) = preset.as_mut().filter(|_| options.is_for_camera && options.method == Method::Acclimate) {
            preset.views = Views::None;
        }
        let mut sections = Sections {
            adapt: preset.clone().unwrap_or_default(),
            // The papers' methods are for comparison, and run as published.
            guard: Rules { enabled: options.method == Method::Acclimate, ..guard },
            state: StateSettings { slots: 3, interval: 600, budget: DEFAULT_BUDGET / 1_000_000 },
            cuda: Default::default(),
            train: Recipe::default(),
            drill: Drill::default(),
        };
        for layer in options.layers.iter() {
            sections = sections.with(&layer.table).map_err(|problem| layer.refuse(problem))?;
        }
        let Sections { adapt, mut guard, state, cuda, train, drill } = sections;
        // One file may serve several methods, and where nothing learns there is nothing to guard.
        guard = if preset.is_some() {
            guard
        } else {
            Rules { enabled: false, shadow: false, critical: Vec::new(), ..guard }
        };
        adapt.check().and_then(|()| guard.check()).and_then(|()| train.check()).map_err(Error::BadInput)?;
        if drill.fault == Fault::Hang && options.pace == Pace::Lockstep {
            return Err(Error::BadInput(
                "drill.fault=hang needs --pace realtime; in lockstep, frames wait for the learner".into(),
            ));
        }
        let chooses = adapt.thresholding() != Thresholding::Fixed;
        if chooses && adapt.views == Views::None && (!adapt.anchor || adapt.answer == Answer::Labels) {
            let key = if adapt.thresholding.is_some() { "thresholding" } else { "icat" };
            log::warn!("adapt.{key} has no second opinion to choose while adapt.views is none");
        }
        let sets_views =
            |layer: &layers::Layer| layer.table.get("adapt").is_some_and(|adapt| adapt.get("views").is_some());
        let leaves_views = options.method == Method::Acclimate && !options.layers.iter().any(sets_views);
        Ok(Self {
            adapt: preset.map(|_| adapt),
            guard,
            state,
            cuda,
            train,
            drill,
            hazards: Hazards::default(),
            leaves_views,
        })
    }

    /// All that decides what is learnt, as a file for `--config`.
    pub fn to_toml(&self) -> String {
        #[derive(Serialize)]
        struct Learning<'a> {
            adapt: &'a Option<Settings>,
            guard: &'a Rules,
            drill: Drill,
            cuda: acclimate_cuda::Settings,
        }
        let Self { adapt, guard, .. } = self;
        toml::to_string(&Learning { adapt, guard, drill: self.drill, cuda: self.cuda }).unwrap_or_default()
    }
}

impl Sections {
    /// Every value that is text is a name of ours, so letter case means nothing.
    fn with(&self, changes: &Table) -> Result<Self, String> {
        check_keys(changes, "", &keys())?;
        let mut all = Table::try_from(self).map_err(|error| error.to_string())?;
        for (name, change) in changes {
            let Some(Value::Table(section)) = all.get_mut(name) else { continue };
            let hint = if name == "state" { "; the folder is service.state" } else { "" };
            let change =
                change.as_table().ok_or(format!("`{name}` is a table: write [{name}], or {name}.KEY{hint}"))?;
            check_keys(change, name, Self::keys_in(name))?;
            for (key, value) in change {
                section.insert(key.clone(), value.as_str().map_or(value.clone(), |text| text.to_lowercase().into()));
            }
        }
        take(&all, "")
    }

    fn keys_in(table: &str) -> &'static [&'static str] {
        match table {
            "adapt" => keys_of::<Settings>(),
            "guard" => keys_of::<Rules>(),
            "state" => keys_of::<StateSettings>(),
            "cuda" => keys_of::<acclimate_cuda::Settings>(),
            "train" => keys_of::<Recipe>(),
            _ => keys_of::<Drill>(),
        }
    }
}

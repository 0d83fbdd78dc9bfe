//! What a scenario can do to the machine under a job: fill its disk, and set its wall clock.

use std::{
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
    time::{Duration, SystemTime},
};

use acclimate_store::Room;

/// Clones are the same machine. As it is made, it is the real one.
#[derive(Clone, Default)]
pub struct Hazards {
    pub room: Arc<Room>,
    milliseconds: Arc<AtomicI64>,
}

impl Hazards {
    pub fn set_full(&self, is_full: bool) {
        self.room.is_full.store(is_full, Relaxed);
    }

    /// Whether a write has met a full disk since this was last asked.
    pub fn has_refused(&self) -> bool {
        self.room.has_refused.swap(false, Relaxed)
    }

    pub fn jump(&self, seconds: f64) {
        self.milliseconds.fetch_add((1e3 * seconds) as i64, Relaxed);
    }

    /// By the wall clock.
    pub fn now(&self) -> SystemTime {
        let offset = self.milliseconds.load(Relaxed);
        let (now, apart) = (SystemTime::now(), Duration::from_millis(offset.unsigned_abs()));
        if offset < 0 { now - apart } else { now + apart }
    }
}

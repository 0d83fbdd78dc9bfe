//! A scenario's frames as its camera sends them, with their weather and their faults, read ahead on another thread.

use std::{
    ffi::OsString,
    sync::mpsc::{SyncSender, sync_channel},
    thread,
};

use acclimate_pipelines::{Frame, Mask, Scaler};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::{Scenario, fault::Kind};
use crate::{Error, Options};

/// The side of the blocks that a damaged stream garbles.
const BLOCK: usize = 16;

pub struct Shot {
    /// Counts the scenario's frames from 0, over all rounds, the lost ones too.
    pub number: u64,
    pub round: u32,
    /// The index of its leg.
    pub part: usize,
    /// Of its frame in that leg.
    pub index: u64,
    pub mask_name: OsString,
    pub frame: Frame,
    /// Of the scene, whatever the camera made of it.
    pub label: Option<Mask>,
    /// Whether it never reaches the service.
    pub is_lost: bool,
}

pub type Shots<'a> = &'a mut dyn Iterator<Item = Result<Shot, Error>>;

impl Scenario {
    /// Lends the shots to `take`. They end after an error, or at `--frames`.
    pub(super) fn with_shots<T>(&self, options: &Options, take: impl FnOnce(Shots<'_>) -> T) -> T {
        let (send, shots) = sync_channel(2);
        thread::scope(|scope| {
            scope.spawn(move || self.shoot(options, &send).unwrap_or_else(|error| drop(send.send(Err(error)))));
            take(&mut shots.into_iter().take(options.frames.map_or(usize::MAX, |frames| frames as usize)))
        })
    }

    fn shoot(&self, options: &Options, send: &SyncSender<Result<Shot, Error>>) -> Result<(), Error> {
        let (mut number, mut before) = (0, None);
        for round in 1..=self.rounds {
            for (index, part) in self.parts.iter().enumerate() {
                let (mut samples, mut still) = (part.leg.read_from(part.start)?, None);
                let weather = part.leg.weather.then(&options.weather);
                for at in 0..part.frames {
                    let Some((mut frame, label)) = still.clone().map(Ok).or_else(|| samples.next()).transpose()? else {
                        return Err(Error::BadInput(format!("{}: it ends after {at} frames", part.leg.name)));
                    };
                    let mask_name = match part.is_still {
                        true => format!("{at:06}.png").into(),
                        false => part.leg.mask_name(part.start + at),
                    };
                    still = part.is_still.then(|| (frame.clone(), label.clone()));
                    let progress = at as f32 / part.frames.saturating_sub(1).max(1) as f32;
                    weather.apply(&mut frame, options.seed, number, progress)?;
                    let (part, index) = (index, part.start + if part.is_still { 0 } else { at });
                    let mut shot = Shot { number, round, part, index, mask_name, frame, label, is_lost: false };
                    self.damage(&mut shot, &mut before, options.seed)?;
                    if send.send(Ok(shot)).is_err() {
                        return Ok(());
                    }
                    number += 1;
                }
            }
        }
        Ok(())
    }

    /// `before` is the frame that was sent last, if it will be repeated.
    fn damage(&self, shot: &mut Shot, before: &mut Option<Frame>, seed: u64) -> Result<(), Error> {
        for fault in self.faults.iter().filter(|fault| fault.span.contains(&shot.number)) {
            match fault.kind {
                Kind::Drop | Kind::Kill => shot.is_lost = true,
                Kind::Repeat => shot.frame = before.clone().unwrap_or(shot.frame.clone()),
                Kind::Black => shot.frame.rgb.fill(0),
                Kind::Corrupt => corrupt(&mut shot.frame, ChaCha8Rng::seed_from_u64(seed ^ shot.number)),
                Kind::Resize => {
                    let (width, height) = (fault.size.width as u32, fault.size.height as u32);
                    let rgb = Scaler::default().scale(&shot.frame, width, height)?.into();
                    shot.frame = Frame { width, height, rgb, time: shot.frame.time };
                }
                _ => {}
            }
        }
        let Frame { width, height, .. } = shot.frame;
        let misfit = shot.label.as_mut().filter(|label| (label.width, label.height) != (width, height));
        misfit.into_iter().for_each(|label| *label = label.resized(width, height));
        let repeats = self.faults.iter().any(|fault| fault.covers(Kind::Repeat, shot.number + 1));
        *before = repeats.then(|| shot.frame.clone());
        Ok(())
    }
}

/// As a decoder leaves a frame whose data broke off: a row of garbled blocks, and that smeared to the bottom.
fn corrupt(frame: &mut Frame, mut random: ChaCha8Rng) {
    let (row, height) = (3 * frame.width as usize, frame.height as usize);
    let broken = &mut frame.rgb[row * random.random_range(height / 5..=height * 3 / 5)..];
    let (first, rest) = broken.split_at_mut(row);
    for block in first.chunks_mut(3 * BLOCK) {
        let tint: [u8; 3] = random.random();
        block.iter_mut().zip(tint.iter().cycle()).for_each(|(level, tint)| *level = level.midpoint(*tint));
    }
    rest.chunks_exact_mut(row).for_each(|below| below.copy_from_slice(first));
}

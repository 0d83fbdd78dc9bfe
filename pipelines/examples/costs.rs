//! Prints the CPU time per frame of each stage: `costs VIDEO LABEL.png OUTPUT_FOLDER`. Linux only.

use std::error::Error;
use std::path::PathBuf;

use acclimate_pipelines::{Mask, Overlay, Palette, Scaler, open, read_label, write_mask};

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

/// Each stage is repeated, as the kernel reports CPU time in hundredths of a second.
const ROUNDS: usize = 5;

fn main() -> Outcome {
    let arguments: Vec<PathBuf> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    let [video, label, folder] = &arguments[..] else {
        return Err("usage: costs VIDEO LABEL.png OUTPUT_FOLDER".into());
    };
    let mut source = open(video)?;
    let frames: Vec<_> = std::iter::from_fn(|| source.next_frame().transpose()).take(1000).collect::<Result<_, _>>()?;
    let mask = stretch(&read_label(label)?, frames[0].width, frames[0].height);
    let palette = Palette::for_classes(&vec![String::new(); 255]);
    let measure = |stage: &str, work: &mut dyn FnMut() -> Outcome| -> Outcome {
        let start = cpu_milliseconds()?;
        (0..ROUNDS).try_for_each(|_| work())?;
        println!("{stage}: {:.2} ms", (cpu_milliseconds()? - start) / (ROUNDS * frames.len()) as f64);
        Ok(())
    };

    measure("open", &mut || Ok(open(video).map(drop)?))?;
    measure("open and decode", &mut || {
        let mut source = open(video)?;
        Ok(frames.iter().try_for_each(|_| source.next_frame().map(drop))?)
    })?;
    let mut scaler = Scaler::default();
    measure("scale to 480x360", &mut || {
        Ok(frames.iter().try_for_each(|frame| scaler.scale(frame, 480, 360).map(drop))?)
    })?;
    measure("write a mask", &mut || {
        Ok((0..frames.len())
            .try_for_each(|index| write_mask(&folder.join(format!("{index:06}.png")), &mask, &palette))?)
    })?;
    for name in ["overlay.mp4", "overlay.webm"] {
        measure(name, &mut || {
            let mut overlay = Overlay::create(&folder.join(name), source.frame_rate(), palette.clone())?;
            frames.iter().try_for_each(|frame| overlay.push(frame, &mask))?;
            Ok(overlay.finish()?)
        })?;
    }
    Ok(())
}

fn stretch(label: &Mask, width: u32, height: u32) -> Mask {
    let class = |x, y| label.classes[(y * label.height / height * label.width + x * label.width / width) as usize];
    Mask { width, height, classes: (0..width * height).map(|index| class(index % width, index / width)).collect() }
}

/// User and system time of all threads, past and present.
fn cpu_milliseconds() -> Outcome<f64> {
    let stat = std::fs::read_to_string("/proc/self/stat")?;
    let ticks = stat.split_whitespace().skip(13).take(2).map(str::parse::<f64>).sum::<Result<f64, _>>()?;
    Ok(10.0 * ticks)
}

//! `corrupt IMAGES OUT` writes every corruption of a folder's images to `OUT/NAME/SEVERITY/images`, and prints the CPU
//! time per frame of each at severity 5. Without `OUT` it only times them. Linux only.

mod clock;

use std::{fs, path::PathBuf};

use acclimate_pipelines::{Weather, encode_image, list_images, read_image};
use clock::{Outcome, cpu_milliseconds};

fn main() -> Outcome {
    let mut paths = std::env::args_os().skip(1).map(PathBuf::from);
    let (images, out) = (list_images(&paths.next().ok_or("usage: corrupt IMAGES [OUT]")?)?, paths.next());
    let frames = images.iter().map(|image| read_image(image)).collect::<Result<Vec<_>, _>>()?;
    for name in Weather::corruptions() {
        for severity in if out.is_some() { 1..=5 } else { 5..=5 } {
            let weather: Weather = format!("{name}:{severity}").parse()?;
            let (mut frames, start) = (frames.clone(), cpu_milliseconds()?);
            (0..).zip(&mut frames).try_for_each(|(number, frame)| weather.apply(frame, severity, number, 0.0))?;
            if severity == 5 {
                println!("{name}: {:.1} ms", (cpu_milliseconds()? - start) / frames.len() as f64);
            }
            let Some(folder) = out.as_ref().map(|out| out.join(format!("{name}/{severity}/images"))) else { continue };
            fs::create_dir_all(&folder)?;
            for (image, frame) in images.iter().zip(&frames) {
                fs::write(
                    folder.join(image.with_extension("png").file_name().ok_or("no name")?),
                    encode_image(frame)?,
                )?;
            }
        }
    }
    Ok(())
}

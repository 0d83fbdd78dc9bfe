//! The `acclimate` command.

mod arguments;
mod console;
mod ctl;
mod logging;
mod state;
mod summary;

use std::io::{self, Write};

use acclimate_service::{
    Error, Health, Paths, Sweep, bench, calibrate, compile, doctor, export, hide_passwords, is_live, learner, replay,
    run, tensorrt, train,
};
use arguments::Command;
use clap::{CommandFactory, Parser};
use console::Console;

fn main() {
    let outcome = execute(parse()).inspect_err(logging::last_words);
    let _ = io::stdout().flush();
    // Without the libraries' destructors, as a thread that could not be stopped may still be inside one.
    signal_hook::low_level::exit(match outcome {
        Ok(()) => 0,
        Err(Error::Failed(_) | Error::OutOfMemory(_)) => 1,
        Err(Error::BadInput(_)) => 2,
    })
}

/// A mistake is shown with the argument at fault, and that may be an address with a password.
fn parse() -> Command {
    Command::try_parse().unwrap_or_else(|error| {
        let arguments = std::env::args_os().map(|argument| argument.to_string_lossy().into_owned());
        let shown = error.render().to_string();
        let hidden =
            arguments.fold(shown.clone(), |text, argument| text.replace(&argument, &hide_passwords(&argument)));
        if hidden == shown {
            error.exit();
        }
        let _ = write!(io::stderr(), "{hidden}");
        std::process::exit(error.exit_code())
    })
}

fn execute(command: Command) -> Result<(), Error> {
    let is_service = matches!(&command, Command::Run { source, .. } if is_live(source.as_deref()));
    let mut console = Console::new(is_service)?;
    let outcome = dispatch(command, &mut console);
    console.end_progress();
    outcome
}

fn dispatch(command: Command, console: &mut Console) -> Result<(), Error> {
    match command {
        Command::Run { source, record, job } => {
            let (options, paths) = job.split(is_live(source.as_deref()))?;
            let paths = Paths { record, ..paths };
            console.lists_classes = true;
            let reports = run(source.as_deref(), &options, &paths, console)?;
            summary::of_runs(console, &reports, &paths)?;
        }
        Command::Replay { legs, rounds, remote, sweep, data, mut job } => {
            remote.iter().for_each(|host| job.play_to(host));
            let (mut options, paths) = job.split(remote.is_some())?;
            (options.asked.sweep, options.asked.data) = (Sweep::of_arguments(&sweep)?, data);
            let reports = replay(&legs, rounds, &options, &paths, console)?;
            summary::of_runs(console, &reports, &paths)?;
        }
        Command::Calibrate { source, out, canaries, running } => {
            let frames = calibrate(&source, &out, canaries.count(), &running.frozen()?, console)?;
            console.end_progress();
            console.print(&format!("Calibrated on {frames} frames. Use it with --model {}.", out.display()));
        }
        Command::Train(training) => {
            let (course, options) = training.split()?;
            let trained = train(&course, &options, console)?;
            summary::of_training(console, &trained, &course.out);
        }
        Command::Bench { tuning } => {
            let mut options = tuning.single()?;
            options.model.get_or_insert("b0".into());
            let timing = bench(&options, console)?;
            console.end_progress();
            console.print(&serde_json::to_string(&timing).expect("a timing is plain data"));
        }
        Command::Export(exporting) => {
            let written = export(&exporting.order(), console)?;
            console.print(&written);
        }
        Command::Compile { tuning } => {
            let compiled = compile(&tuning.single()?, console)?;
            console.print(&match compiled {
                Some((path, true)) => format!("Built {}.", path.display()),
                Some((path, false)) => format!("{} is up to date.", path.display()),
                None => "Compiled the CUDA kernels.".into(),
            });
        }
        Command::Doctor { state, tuning } => {
            let checks = doctor(tuning.single(), state.as_deref(), console);
            summary::of_checks(console, &checks);
            let broken = checks.iter().filter(|check| check.health == Health::Broken).count();
            if broken > 0 {
                return Err(Error::Failed(format!("{broken} of {} checks failed", checks.len())));
            }
        }
        Command::Ctl(ctl) => ctl.act(console)?,
        Command::State(action) => state::act(action, console)?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "acclimate", &mut script);
            console.print(&String::from_utf8_lossy(&script));
        }
        Command::Man { out } => summary::manual(console, out.as_deref())?,
        // The console has taken the signals that would end it. It ends when its parent says so, or goes.
        Command::Learner => learner::attend_parent()?,
        Command::Builder => tensorrt::build_for_parent()?,
    }
    Ok(())
}

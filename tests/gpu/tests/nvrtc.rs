//! NVIDIA's own compiler on every kernel, for each target. `scripts/test` installs it, and names its folders.

use std::{env, os::unix::fs::symlink, path::Path, process::Command};

#[track_caller]
fn compile(release: u32, capability: u32, precision: &str) {
    let variable = format!("ACCLIMATE_NVRTC_{release}");
    let folder = env::var_os(&variable).unwrap_or_else(|| panic!("{variable} must name the folder of libnvrtc.so"));
    // The name without a version is tried first, so an installed toolkit would otherwise win.
    let first = tempfile::tempdir().unwrap();
    symlink(Path::new(&folder).join(format!("libnvrtc.so.{release}")), first.path().join("libnvrtc.so")).unwrap();
    let folder = env::join_paths([first.path().as_os_str(), &folder]).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_acclimate-gpu-test"));
    command
        .args(["kernels", &capability.to_string(), "--precision", precision, "--seeds", "2"])
        .env("LD_LIBRARY_PATH", folder);
    let output = command.output().unwrap();
    let log = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && log.contains(&format!("for sm_{capability} with NVRTC {release}.")), "{log}");
}

#[test]
#[ignore = "needs NVRTC 12.6"]
fn nvrtc_compiles_for_orin() {
    compile(12, 87, "half");
}

#[test]
#[ignore = "needs NVRTC 12.6"]
fn nvrtc_compiles_for_turing() {
    compile(12, 75, "half");
}

#[test]
#[ignore = "needs NVRTC 13"]
fn nvrtc_compiles_for_thor() {
    compile(13, 110, "half");
}

#[test]
#[ignore = "needs NVRTC 13"]
fn nvrtc_compiles_for_hopper() {
    compile(13, 90, "half");
}

#[test]
#[ignore = "needs NVRTC 13"]
fn nvrtc_compiles_for_blackwell_in_f32() {
    compile(13, 120, "f32");
}

//! What encryption costs. The baseline is a run's own profile without its cryptography, as Culvert
//! has no way to turn that off.

use std::io::Read;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::process;

/// Parts of the names of the functions that derive keys, encrypt and authenticate. TLS to Kafka is
/// OpenSSL's, and not among them.
const CRYPTOGRAPHY: [&str; 13] = [
    "aes::",
    "aes_gcm::",
    "ctr::",
    "polyval::",
    "aws_lc_",
    "_ctr32",
    "sha2::",
    "hkdf::",
    "hmac::",
    "hybrid_array::",
    "culvert_keys::",
    "culvert_cipher",
    "rocksdb::Encrypted",
];

/// A worker lets only root look into it.
fn perf() -> Command {
    let mut command = Command::new(if nix::unistd::geteuid().is_root() { "env" } else { "sudo" });
    command.arg(culvert_e2e::env("CULVERT_PERF"));
    command
}

pub struct Profile {
    perf: Child,
    folder: TempDir,
}

impl Profile {
    pub fn start(pid: u32) -> Result<Profile> {
        // It fails if one of the threads ends while it attaches.
        Profile::attach(pid).or_else(|_| Profile::attach(pid))
    }

    fn attach(pid: u32) -> Result<Profile> {
        let (mut perf, folder) = (perf(), TempDir::new()?);
        perf.args(["record", "-q", "--no-buildid", "--no-buildid-cache", "-e", "cpu-clock", "-F", "2000"]);
        perf.args(["-p", &pid.to_string(), "-o"]).arg(folder.path().join("data"));
        // It runs this once it has attached, and records until its input ends.
        perf.args(["--", "sh", "-c", "echo; exec cat"]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut perf = perf.spawn()?;
        perf.stdout.as_mut().context("no output")?.read_exact(&mut [0]).context("perf has not attached")?;
        Ok(Profile { perf, folder })
    }

    /// In percent of the rest.
    pub fn cost_of_encryption(mut self) -> Result<f64> {
        self.perf.wait()?;
        let mut script = perf();
        script.args(["script", "-F", "ip,sym", "-i"]).arg(self.folder.path().join("data"));
        let samples = process::run(&mut script)?.1;
        let own = samples.lines().filter(|sample| is_cryptography(sample)).count();
        ensure!(samples.contains("culvert::"), "the profile names none of Culvert's functions");
        Ok(100.0 * own as f64 / (samples.lines().count() - own) as f64)
    }
}

fn is_cryptography(function: &str) -> bool {
    CRYPTOGRAPHY.iter().any(|part| function.contains(part)) && !function.contains("Scrubbing")
}

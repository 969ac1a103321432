//! The runs on a file.

use std::fs;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use culvert_e2e::{Payments, assert_same, checkout, culvert};
use tempfile::TempDir;

use crate::measure::{Measured, Usage};

pub struct Files<'a> {
    payments: &'a Payments,
    folder: TempDir,
}

impl Files<'_> {
    pub fn new(payments: &Payments) -> Result<Files<'_>> {
        let files = Files { payments, folder: TempDir::new()? };
        fs::write(files.path("events"), payments.events.join("\n") + "\n")?;
        fs::write(files.path("masked"), payments.masked.join("\n") + "\n")?;
        Ok(files)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn run_example(&self, example: &str, input: &str) -> Result<Usage> {
        let (manifest, input) = (checkout().join(format!("examples/{example}.yaml")), self.path(input));
        Measured::start(
            culvert(),
            &[&"run", &manifest, &"--input", &input, &"--output", &self.path("output")],
        )?
        .finish()
    }

    fn take_output(&self) -> Result<String> {
        let output = fs::read_to_string(self.path("output"))?;
        fs::remove_file(self.path("output"))?;
        Ok(output)
    }

    fn if_masked(&self, usage: Usage) -> Result<Usage> {
        ensure!(self.take_output()? == fs::read_to_string(self.path("masked"))?, "the masked file is wrong");
        Ok(usage)
    }

    pub fn tree(&self) -> Result<Usage> {
        let run = Measured::start(
            std::env::current_exe()?,
            &[&"tree", &self.path("events"), &self.path("output")],
        )?;
        self.if_masked(run.finish()?)
    }

    pub fn masking(&self) -> Result<Usage> {
        self.if_masked(self.run_example("payments", "events")?)
    }

    pub fn windows(&self) -> Result<Usage> {
        let usage = self.run_example("spend", "masked")?;
        assert_same(&self.take_output()?.lines().collect::<Vec<_>>(), &self.payments.all_windows());
        Ok(usage)
    }
}

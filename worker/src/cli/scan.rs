//! `culvert scan`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use clap::{Args, ValueEnum};
use culvert_crds as crds;
use culvert_masking::survey::Survey;

use super::{Failure, draft, manifests};
use crate::file::{LineFile, Records};
use crate::invalid::Invalid;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Json,
    Text,
    Csv,
}

#[derive(Args)]
pub(super) struct Scan {
    /// A sample of the records, perhaps gzipped (- is standard input)
    #[arg(long, value_name = "PATH")]
    input: PathBuf,
    /// [default: csv for .csv and .tsv, text for .txt and .log, and else json]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    /// As source.csv.delimiter
    #[arg(long, help_heading = "CSV")]
    delimiter: Option<String>,
    /// As source.csv.encoding
    #[arg(long, help_heading = "CSV")]
    encoding: Option<String>,
    /// As source.csv.columns, with commas between them
    #[arg(long, value_delimiter = ',', help_heading = "CSV")]
    columns: Option<Vec<String>>,
}

impl Scan {
    fn format(&self) -> Result<culvert_masking::Format, Failure> {
        let name = self.input.to_string_lossy().to_lowercase();
        let format = match (self.format, name.trim_end_matches(".gz").rsplit('.').next()) {
            (Some(Format::Csv), _) | (None, Some("csv" | "tsv")) => crds::Format::Csv,
            (Some(Format::Text), _) | (None, Some("txt" | "log")) => crds::Format::Text,
            _ => crds::Format::Json,
        };
        let csv = crds::Csv {
            columns: self.columns.clone(),
            delimiter: self.delimiter.clone(),
            encoding: self.encoding.clone(),
        };
        if format != crds::Format::Csv && csv != crds::Csv::default() {
            return Err(Failure::wrong(
                "--delimiter, --encoding and --columns have no use without --format csv",
            ));
        }
        culvert_plan::format(Some(format), csv).map_err(|problem| Failure::wrong(format!("--{problem}")))
    }

    pub fn run(&self) -> Result<(), Failure> {
        let mut records = Records::open(manifests::input(&self.input, true)?, self.format()?)?;
        records.read_header(&Default::default())?;
        let (mut survey, mut scanned, mut invalid) = (Survey::default(), 0_u64, BTreeMap::new());
        while records.advance()? {
            match records.format.decode(records.record()).and_then(|text| survey.add(&records.format, &text))
            {
                Ok(()) => scanned += 1,
                Err(why) => {
                    invalid
                        .entry(Invalid::from(why.clone()).reason())
                        .or_insert_with(|| (0_u64, records.invalid(why)))
                        .0 += 1
                }
            }
        }
        drop(records);
        if let Some((_, first)) = invalid.values().next().filter(|_| scanned == 0) {
            let message = format!("{first}. No record could be read; is --format right?");
            return Err(crate::fault::Fault::lasting("InvalidRecord", message).into());
        }
        let mut output = LineFile::create(None)?;
        output.write(draft::report(scanned, &survey.findings()).as_bytes())?;
        output.finish(false)?;
        for (count, first) in invalid.values() {
            eprintln!("warning: {count} records were not scanned. The first is {first}");
        }
        Ok(())
    }
}

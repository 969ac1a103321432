//! Runs the SQL cases on Flink, and writes what they give to `e2e/sql/expected`. Arguments pick cases by name.

use std::process::{Command, ExitCode};

use culvert_e2e::*;

fn main() -> ExitCode {
    let (broker, registry, folder) = (Broker::connect(), Registry::start(), tempfile::tempdir().unwrap());
    let names = Vec::from_iter(std::env::args().skip(1));
    let cases = Vec::from_iter(
        SqlCase::all().into_iter().filter(|case| names.is_empty() || names.contains(&case.name)),
    );
    for case in &cases {
        case.prepare(&broker, &registry);
        std::fs::write(folder.path().join(&case.name), case.for_flink(&registry)).unwrap();
    }
    let mut java = Command::new("java");
    java.args(["-XX:TieredStopAtLevel=1", "-cp", &env("CULVERT_FLINK_CLASSPATH"), "RunScripts"]);
    let status = java.args(cases.iter().map(|case| &case.name)).current_dir(&folder).status().unwrap();
    for case in &cases {
        std::fs::write(
            case.expected_file(),
            String::from_iter(case.rows(&registry).iter().map(|row| format!("{row}\n"))),
        )
        .unwrap();
    }
    if status.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

//! State that `--state-dir` keeps between runs, and stored formats.

mod common;

use std::process::Command;

use common::{Folder, Outcome};

fn count(folder: &Folder, text: impl AsRef<[u8]>) -> Outcome {
    folder.write("lines", text);
    folder.culvert("run word-count.yaml --input lines --state-dir state")
}

fn row(word: &str, total: u32) -> String {
    format!("{{\"word\":\"{word}\",\"total\":{total}}}\n")
}

/// Every name and byte in the state.
fn archive(folder: &Folder) -> Vec<u8> {
    Command::new("tar")
        .args(["--sort=name", "-cC"])
        .arg(folder.path("state"))
        .arg(".")
        .output()
        .unwrap()
        .stdout
}

#[test]
fn counts_continue_and_a_wrong_key_is_refused_without_harm() {
    let folder = Folder::new();
    assert_eq!(count(&folder, "hush-hush quiet\nhush-hush").output(), row("hush-hush", 2) + &row("quiet", 1));
    assert_eq!(count(&folder, "hush-hush\n").output(), row("hush-hush", 3));
    let before = archive(&folder);
    assert!(!before.is_empty() && !String::from_utf8_lossy(&before).contains("hush-hush"));

    folder.edit("word-count.yaml", "0123456789", "9876543210");
    count(&folder, "hush-hush\n").assert_fails(1, "the master key is not the one");
    assert!(archive(&folder) == before);
    folder.edit("word-count.yaml", "9876543210", "0123456789");
    assert_eq!(count(&folder, "quiet\n").output(), row("quiet", 2));
}

#[test]
fn a_run_that_fails_or_is_empty_counts_nothing() {
    let folder = Folder::new();
    assert_eq!(count(&folder, "").output(), "");
    assert_eq!(count(&folder, "a\n").output(), row("a", 1));
    count(&folder, b"a\n\xff\n").assert_fails(1, "line 2: the record is not UTF-8");
    assert_eq!(count(&folder, "").output(), "");
    assert_eq!(count(&folder, "a\n").output(), row("a", 2));
}

#[test]
fn a_window_stays_open_for_the_next_run() {
    let folder = Folder::new();
    folder.edit(
        "spend.yaml",
        "awsKms: {keyId: alias/stream-state}",
        "secret: {name: example-master-key, key: key}",
    );
    let run = |time: i64| {
        folder.write("events", format!("{{\"ts\":{time},\"amountCents\":5}}\n"));
        folder.culvert("run spend.yaml word-count.yaml --job spend --input events --state-dir state")
    };
    assert_eq!(run(1).output() + &run(2).output(), "");
    assert!(run(65_000).output().ends_with("\"payments\":2,\"cents\":10}\n"));
    run(3).assert_fails(1, "the record is late");
}

fn unpack(folder: &Folder, name: &str) {
    let unpacked = Command::new("tar")
        .arg(format!("-xzftests/stored/{name}.tar.gz"))
        .arg("-C")
        .arg(folder.path(""))
        .status();
    assert!(unpacked.unwrap().success());
}

/// Each is the word count after one run on the line `kept kept`.
#[test]
fn state_of_each_format_version_opens() {
    for name in ["state-1", "state-2"] {
        let folder = Folder::new();
        unpack(&folder, name);
        assert_eq!(count(&folder, "kept\n").output(), row("kept", 3));
        assert_eq!(count(&folder, "kept\n").output(), row("kept", 4));
    }
}

#[test]
fn each_kind_of_state_of_version_1_goes_on_as_it_did_in_its_release() {
    let folder = Folder::new();
    unpack(&folder, "kinds-1");
    folder.write("kinds.yaml", include_str!("stored/kinds.yaml"));
    let jobs =
        Vec::from_iter(std::fs::read_dir(folder.path("expected")).unwrap().map(|it| it.unwrap().path()));
    assert_eq!(jobs.len(), 15);
    for job in jobs.iter().map(|path| path.file_stem().unwrap().to_str().unwrap()) {
        let run =
            format!("run kinds.yaml --job {job} --input input.jsonl --state-dir {job} --dead-letter dead");
        assert_eq!(folder.culvert(&run).output(), folder.read(&format!("expected/{job}.txt")), "{job}");
    }
}

#[test]
fn of_two_earliest_records_with_one_time_that_of_the_first_run_is_kept() {
    let folder = Folder::new();
    folder.write("kinds.yaml", include_str!("stored/kinds.yaml"));
    let run = |lines: &str| {
        folder.write("in", lines);
        folder.culvert("run kinds.yaml --job earliest --input in --state-dir state").output()
    };
    assert_eq!(run("\n\n{\"id\":1,\"t\":5,\"run\":1}"), "");
    assert_eq!(run("{\"id\":1,\"t\":5,\"run\":2}\n{\"id\":2,\"t\":9000}"), "{\"id\":1,\"t\":5,\"run\":1}\n");
}

#[test]
fn an_audit_log_of_format_version_1_opens() {
    let folder = Folder::new();
    unpack(&folder, "audit-1");
    let storage = format!("file://{}", folder.path("").display());
    folder.write(
        "job.yaml",
        include_str!("stored/savepoint.yaml").replace("s3://stream-state/culvert", &storage),
    );
    let log = folder.culvert("audit job.yaml -n stored");
    assert!(log.output().lines().last().unwrap().contains(r#""event":"Savepoint""#));
}

#[test]
fn state_that_has_lost_a_part_is_refused_and_never_starts_from_zero() {
    let incomplete = "damaged or incomplete";
    for (part, cause) in [("epochs", incomplete), ("1-", incomplete), ("keys", "`keys` is gone")] {
        let folder = Folder::new();
        count(&folder, "a\n").output();
        let mut entries = std::fs::read_dir(folder.path("state")).unwrap().map(Result::unwrap);
        let lost = entries.find(|entry| entry.file_name().to_str().unwrap().starts_with(part));
        std::fs::remove_dir_all(lost.unwrap().path()).unwrap();
        count(&folder, "a\n").assert_fails(1, cause);
    }
}

#[test]
fn state_is_refused_once_a_mask_has_moved_in_front_of_it() {
    let folder = Folder::new();
    let rule = "apiVersion: culvert.dev/v1alpha1\nkind: MaskingRule\nmetadata: {name: all}\nspec: {rules: [{name: all}]}";
    folder.write("rule.yaml", rule);
    count(&folder, "hush-hush\n").output();
    folder.edit("word-count.yaml", "  steps:\n", "  steps:\n    - mask: {rules: [all], recordKey: Drop}\n");
    let outcome = folder.culvert("run word-count.yaml rule.yaml --input lines --state-dir state");
    outcome.assert_fails(1, "were masked with other rules");
}

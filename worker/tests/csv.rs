//! CSV files, and gzip.

mod common;

use std::process::Command;

use common::{Folder, Outcome};

const TABLE: &str = "id,Name,note\n1,Li Wei,\"two\nlines, li@example.com\"\n2,,ok\n";
const MASKED: &str = "id,Name,note\n1,[REDACTED],\"two\nlines, [REDACTED]\"\n2,,ok\n";
const JOB: &str = "
apiVersion: culvert.dev/v1alpha1
kind: MaskingRule
metadata: {name: people}
spec:
  rules: [{name: name, fields: [$.name]}, {name: email, detect: [Email]}]
---
apiVersion: culvert.dev/v1alpha1
kind: StreamJob
metadata: {name: people}
spec:
  kafka: {bootstrapServers: ['localhost:9092']}
  source: {topics: [in], format: Csv, csv: {}}
  steps: [{mask: {rules: [people], recordKey: Drop}}]
  sink: {topic: out}
";

fn job(settings: &str) -> Folder {
    let folder = Folder::new();
    folder.write("job.yaml", JOB.replace("csv: {}", &format!("csv: {{{settings}}}")));
    folder
}

fn mask(folder: &Folder, table: impl AsRef<[u8]>) -> Outcome {
    folder.write("table", table);
    folder.culvert("run job.yaml --input table")
}

#[test]
fn a_table_as_people_save_it_gives_the_clean_tables_result() {
    let folder = job("");
    assert_eq!(mask(&folder, TABLE).output(), MASKED);
    assert_eq!(mask(&folder, format!("\u{feff}\n{}\n\n", TABLE.replace("ok\n", "ok\r\n"))).output(), MASKED);
    for delimiter in [";", "\t", "|"] {
        assert_eq!(mask(&folder, TABLE.replace(',', delimiter)).output(), MASKED.replace(',', delimiter));
    }
}

#[test]
fn a_first_row_that_is_no_header_is_named_and_never_passed_on() {
    let folder = job("");
    let rows = TABLE.split_once('\n').unwrap().1;
    for (table, cause) in [
        (format!("Customers,,\n{TABLE}"), "remove any title above the header"),
        ("1,Li Wei,ok\n".to_owned(), "set source.csv.columns"),
        ("name,1985-07-21\n".to_owned(), "holds values"),
        (rows.to_owned(), "holds values"),
        ("id;name|note\n".to_owned(), "set source.csv.delimiter"),
    ] {
        let outcome = mask(&folder, table);
        outcome.assert_fails(1, cause);
        assert_eq!(outcome.stdout, "");
    }
}

#[test]
fn columns_that_are_set_serve_a_file_with_or_without_its_header() {
    let folder = job("columns: [id, name, note]");
    assert_eq!(mask(&folder, "1,Li Wei,ok\n").output(), "1,[REDACTED],ok\n");
    assert_eq!(mask(&folder, "NAME,id,note\nLi Wei,1,ok\n").output(), "NAME,id,note\n[REDACTED],1,ok\n");
    mask(&folder, "name,id,remark\nLi Wei,1,ok\n").assert_fails(1, "some of source.csv.columns but not all");
    mask(&folder, "name,key,remark\nLi Wei,1,ok\n").assert_fails(1, "some of source.csv.columns but not all");
    assert_eq!(mask(&folder, "1\tLi\t\n\t\t\n").output(), "1\t[REDACTED]\t\n\t\t\n");
    job("").culvert("run job.yaml --id trial").assert_fails(2, "a topic has no header");
}

#[test]
fn an_invalid_row_is_named_by_its_first_line_and_the_rest_flow_on() {
    let folder = job("");
    let huge = format!("3,Li,\"{}\n4,in a cell,Li\n\"\n", "x".repeat(17 << 20));
    folder.write("table", format!("{TABLE}{huge}5,Wu,Li,ok\n6,Wu,ok\n"));
    let output = folder.culvert("run job.yaml --input table --dead-letter dead").output();
    assert_eq!(output, format!("{MASKED}6,[REDACTED],ok\n"));
    let dead = folder.read("dead");
    assert!(
        dead.contains(r#""line":5,"reason":"TooLarge""#)
            && dead.contains(r#""line":8,"reason":"InvalidCsv""#)
    );
}

#[test]
fn rows_are_read_and_written_in_the_encoding_that_is_set() {
    // In GBK, the second byte of this character is the delimiter.
    let table = b"name|note\n\xc0\xee|\x81\x7c li@example.com\n";
    mask(&job(""), table).assert_fails(1, "line 2: the row is not in UTF-8; set source.csv.encoding");
    let folder = job("delimiter: '|', encoding: gbk");
    folder.write("table", table);
    folder.culvert("run job.yaml --input table --output out").output();
    assert_eq!(std::fs::read(folder.path("out")).unwrap(), b"name|note\n[REDACTED]|\x81\x7c [REDACTED]\n");
}

#[test]
fn columns_can_be_totalled() {
    let folder = job("");
    folder.edit("spend.yaml", "    eventTime:", "    format: Csv\n    eventTime:");
    folder.write("table", "TS,account,amountCents\n1,007,0.1\n2,007,\n3,007,0.2\n");
    let total = folder.culvert("run spend.yaml --input table").output();
    assert!(total.ends_with("\"account\":\"007\",\"payments\":3,\"cents\":0.3}\n"), "{total}");
    folder.write("table", "ts,account,amount\n1,007,0.1\n");
    folder.culvert("run spend.yaml --input table").assert_fails(1, "there is no column `amountCents`");
}

#[test]
fn gzip_is_read_whole_or_refused_and_is_written_by_name() {
    let folder = job("");
    let gzip = |flag, name| Command::new("gzip").arg(flag).arg(folder.path(name)).output().unwrap().stdout;
    folder.write("first", &TABLE[..20]);
    folder.write("second", &TABLE[20..]);
    let joined = [gzip("-c", "first"), gzip("-c", "second")].concat();
    assert_eq!(mask(&folder, &joined).output(), MASKED);
    folder.culvert("run job.yaml --input table --output out.gz").output();
    assert_eq!(gzip("-dc", "out.gz"), MASKED.as_bytes());
    mask(&folder, &joined[..joined.len() - 12]).assert_fails(1, "table: ");
}

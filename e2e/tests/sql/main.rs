//! Jobs in SQL, on a real broker.

mod flink;
mod records;

use std::time::{Duration, Instant};

use culvert_e2e::*;
use serde_json::{Value, json};

/// With the MaskingRule `cards`, and with the example's state if it needs some.
fn sql_job(sql: &str) -> Manifest {
    let mut manifest = Manifest::example("sql").as_administrator();
    manifest.spec_mut()["sql"] = json!(sql);
    if !["GROUP BY", "ROW_NUMBER", "SELECT DISTINCT", "COUNT("].iter().any(|it| sql.contains(it)) {
        manifest.spec_mut()["state"] = Value::Null;
    }
    manifest
}

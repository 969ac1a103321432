//! Runs the records in `cases/` through the MaskingRules that they stand beside.

use culvert_masking::{Format, Masker};
use culvert_plan::{compile_rules, read_strictly};
use serde_json::Value;

fn check(yaml: &str) {
    for mut resource in serde_saphyr::from_multiple::<Value>(yaml).unwrap() {
        let cases = resource["spec"].as_object_mut().unwrap().shift_remove("tests").unwrap();
        let mut masker =
            Masker::new(compile_rules(&read_strictly("spec", &resource["spec"]).unwrap()).unwrap());
        for case in cases.as_array().unwrap() {
            let format = if case["format"] == "Text" { Format::Text } else { Format::Json };
            let mut output = String::new();
            let input = format.decode(case["input"].as_str().unwrap().as_bytes());
            let result = input.and_then(|input| masker.mask(format, input, &mut output));
            assert_eq!(result.is_err(), case["invalid"] == true, "{}", case["name"]);
            assert_eq!(output, case["output"].as_str().unwrap_or_default(), "{}", case["name"]);
        }
    }
}

#[test]
fn detectors() {
    check(include_str!("cases/detectors.yaml"));
}

#[test]
fn fields() {
    check(include_str!("cases/fields.yaml"));
}

#[test]
fn edges() {
    check(include_str!("cases/edges.yaml"));
}

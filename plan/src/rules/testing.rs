//! A MaskingRule's own tests.

use std::error::Error;
use std::sync::Arc;

use culvert_crds::{MaskingRuleSpec, RuleTest};
use culvert_masking::csv::{Csv, Quoting, Wanted};
use culvert_masking::schema::Codec;
use culvert_masking::{Format, Masker, Rejection, TokenKey, without_keyed};

use super::{Materials, RuleSet, Source};
use crate::check::formats::inline_schema;
use crate::problem::{Problem, ensure};

/// The masked record, or why it was refused.
pub type Outcome = Result<String, String>;

pub struct TestResult<'a> {
    /// The test's place in the spec.
    pub field: String,
    pub test: &'a RuleTest,
    pub actual: Outcome,
}

impl TestResult<'_> {
    pub fn passed(&self) -> bool {
        self.actual.as_ref().ok() == self.test.output.as_ref()
    }

    /// What it got could show which words a dictionary has.
    fn failure(&self) -> Problem {
        Problem::new(&self.field, format!("the test `{}` fails; `culvert test` shows how", self.test.name))
    }
}

pub(super) fn check(spec: &MaskingRuleSpec) -> Result<(), Problem> {
    spec.tests.iter().flatten().enumerate().try_for_each(|(index, test)| {
        let decided = test.output.is_some() != (test.invalid == Some(true));
        test.schema
            .iter()
            .try_for_each(|_| codec(test).map(drop).map_err(|it| it.under(format!("spec.tests[{index}]"))))?;
        ensure(decided, &format!("spec.tests[{index}]"), "set exactly one of `output` and `invalid: true`")
    })
}

/// Also the record's JSON form as the schema has it, with the white space that its way back needs.
fn codec(test: &RuleTest) -> Result<(Codec, Format, String), Problem> {
    let Ok(format @ Format::Typed(kind)) = crate::format(test.format, Default::default()) else {
        return Err(Problem::new("schema", "needs the format `Avro` or `Protobuf`"));
    };
    let codec = inline_schema("schema", kind, test.schema.as_deref().unwrap_or_default())?;
    let input = through(&codec, &test.input, true)
        .map_err(|error| Problem::new("input", format!("does not fit the schema: {error}")))?;
    Ok((codec, format, input))
}

/// A test's input `is_to_return`, and its masked form returns.
fn through(codec: &Codec, json: &str, is_to_return: bool) -> Result<String, Rejection> {
    let (mut bytes, mut again) = (Vec::new(), String::new());
    if is_to_return { codec.encode_plain(json, &mut bytes) } else { codec.encode(json, &mut bytes) }?;
    codec.decode(&bytes, is_to_return, &mut again).map(|()| again)
}

impl RuleSet {
    pub fn run_tests<'a>(&self, spec: &'a MaskingRuleSpec) -> Vec<TestResult<'a>> {
        let mut masker = RuleSet::masker(std::slice::from_ref(self));
        let run = |(index, test)| {
            let actual = mask(&mut masker, test).map_err(|error| error.to_string());
            TestResult { field: format!("spec.tests[{index}]"), test, actual }
        };
        spec.tests.iter().flatten().enumerate().map(run).collect()
    }

    /// Names the first test that fails.
    pub fn pass_tests(&self, spec: &MaskingRuleSpec) -> Result<(), Problem> {
        self.run_tests(spec)
            .iter()
            .find(|result| !result.passed())
            .map_or(Ok(()), |result| Err(result.failure()))
    }
}

/// Runs the tests where a key or a list is not at hand, and gives the number of those that it could not judge.
/// Without the key, any token passes for another. Without a list, a test may fail if the list can bear on it.
pub fn pass_tests_without_all(spec: &MaskingRuleSpec, materials: &Materials) -> Result<usize, Problem> {
    let complete = materials.clone().or_stand_ins(spec);
    let lacks = |source: Option<Source>| source.is_none_or(|it| materials.get(&it).is_none());
    let lacks_key = spec.token_key.clone().is_some_and(|key| lacks(Some(Source::Secret(key))));
    // As if each missing list had no entry, and as if it had all.
    let [least, most] = [r"[^\s\S]", r"(?s).+"].map(|regex| {
        let mut spec = spec.clone();
        for rule in spec.rules.iter_mut().filter(|it| it.list().is_some_and(|list| lacks(Source::of(list)))) {
            (rule.dictionary, rule.regex_from, rule.regex, rule.action) =
                (None, None, Some(regex.into()), None);
        }
        spec
    });
    let [least_set, most_set] = [&least, &most].map(|it| RuleSet::compile(it, &complete));
    let mut unjudged = 0;
    for (result, other) in least_set?.run_tests(&least).iter().zip(most_set?.run_tests(&most)) {
        let [actual, expected] = [result.actual.as_ref().ok(), result.test.output.as_ref()]
            .map(|it| it.map(|text| if lacks_key { without_keyed(text) } else { text.clone() }));
        // Base64 has a token inside it, where it cannot be told from another.
        let may_hide_token = || lacks_key && differs_by_key(&least, &complete, result);
        match actual == expected {
            true => {}
            false if other.actual != result.actual || may_hide_token() => unjudged += 1,
            false => return Err(result.failure()),
        }
    }
    Ok(unjudged)
}

fn differs_by_key(spec: &MaskingRuleSpec, materials: &Materials, result: &TestResult) -> bool {
    let mut materials = materials.clone();
    spec.token_key
        .iter()
        .for_each(|key| materials.insert(Source::Secret(key.clone()), vec![0; TokenKey::FEWEST_BYTES]));
    let again = RuleSet::compile(spec, &materials)
        .ok()
        .and_then(|it| mask(&mut RuleSet::masker(&[it]), result.test).ok());
    again.as_deref().map(without_keyed) != result.actual.as_deref().ok().map(without_keyed)
}

fn mask(masker: &mut Masker, test: &RuleTest) -> Result<String, Box<dyn Error>> {
    let mut out = String::new();
    match crate::format(test.format, Default::default())? {
        Format::Csv(csv) => mask_table(masker, Arc::unwrap_or_clone(csv), &test.input, &mut out)?,
        Format::Typed(_) if test.schema.is_none() => masker.mask(&Format::Json, &test.input, &mut out)?,
        Format::Typed(_) => {
            let (codec, format, input) = codec(test)?;
            masker.mask(&format, &input, &mut out)?;
            out = through(&codec, &out, false)?;
        }
        format => masker.mask(&format, &format.decode(test.input.as_bytes())?, &mut out)?,
    }
    Ok(out)
}

fn mask_table(
    masker: &mut Masker,
    mut csv: Csv,
    table: &str,
    out: &mut String,
) -> Result<(), Box<dyn Error>> {
    let (header, mut rest) = first_row(&csv, table);
    csv.read_header(
        header.as_bytes(),
        &Wanted { names: masker.field_names().collect(), hides_any: masker.hides_any_column() },
    )?;
    masker.mask_header(&csv, header, out)?;
    let format = Format::Csv(csv.clone().into());
    while !rest.is_empty() {
        let row;
        (row, rest) = first_row(&csv, rest);
        masker.mask(&format, &format.decode(row.as_bytes())?, out)?;
    }
    Ok(())
}

/// With its line break.
fn first_row<'a>(csv: &Csv, table: &'a str) -> (&'a str, &'a str) {
    let (mut quoting, mut length) = (Quoting::default(), 0);
    for line in table.split_inclusive(if table.contains('\n') { '\n' } else { '\r' }) {
        (quoting, length) = (csv.follow(quoting, line.as_bytes()), length + line.len());
        if quoting != Quoting::Inside {
            break;
        }
    }
    table.split_at(length)
}

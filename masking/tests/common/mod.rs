use culvert_masking::{Action, Find, Format, Masker, Rejection, Rule, RuleSpec};

/// It replaces what it finds with `#`.
pub fn spec(fields: &[&str], find: Find) -> RuleSpec {
    let fields = fields.iter().map(ToString::to_string).collect();
    RuleSpec {
        name: "rule".into(),
        fields,
        except: Vec::new(),
        find,
        action: Action::Replace("#".into()),
        required: false,
    }
}

pub fn masker(fields: &[&str], find: Find) -> Masker {
    Masker::new(vec![Rule::compile(spec(fields, find)).unwrap()], &[])
}

pub fn mask(masker: &mut Masker, record: impl AsRef<[u8]>) -> Result<String, Rejection> {
    let mut out = String::new();
    masker.mask(&Format::Json, &Format::Json.decode(record.as_ref())?, &mut out).map(|()| out)
}

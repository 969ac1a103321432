//! Checks a rule's `action`.

use culvert_crds::{self as crds, DateUnit};
use culvert_masking::{Action, DEFAULT_REPLACEMENT, Generalization, TokenKey};

use crate::problem::{Problem, ensure};

pub const DEFAULT_DOMAIN: &str = "default";

pub(super) fn action(action: Option<&crds::Action>, key: Option<&TokenKey>) -> Result<Action, Problem> {
    let Some(crds::Action { replace, partial, token, encrypt, generalize, remove }) = action else {
        return Ok(Action::Replace(DEFAULT_REPLACEMENT.to_owned()));
    };
    let key = |field| {
        key.ok_or(Problem::new(field, "needs spec.tokenKey, a Secret's value of at least 32 random bytes"))
    };
    let domain = |keyed: &crds::Keyed| keyed.domain.clone().unwrap_or(DEFAULT_DOMAIN.to_owned());
    let set = [
        replace.clone().map(|text| Ok(Action::Replace(text))),
        partial.as_ref().map(self::partial),
        token.as_ref().map(|it| Ok(Action::Token(key("token")?.tokenizer(&domain(it)).into()))),
        encrypt.as_ref().map(|it| Ok(Action::Encrypt(key("encrypt")?.cipher(&domain(it))))),
        generalize
            .as_ref()
            .map(|it| generalization(it).map(Action::Generalize).map_err(|it| it.under("generalize"))),
        remove.as_ref().map(|_| Ok(Action::Remove)),
    ];
    only(set, "`replace`, `partial`, `token`, `encrypt`, `generalize` and `remove: {}`")
}

fn only<T>(set: impl IntoIterator<Item = Option<Result<T, Problem>>>, names: &str) -> Result<T, Problem> {
    let mut set = set.into_iter().flatten();
    set.next()
        .filter(|_| set.next().is_none())
        .unwrap_or(Err(Problem::new("", format!("set exactly one of {names}"))))
}

fn partial(partial: &crds::Partial) -> Result<Action, Problem> {
    let count = |count: Option<i32>| {
        usize::try_from(count.unwrap_or(0))
            .map_err(|_| Problem::new("partial", "counts must not be negative"))
    };
    Ok(Action::Partial { keep_first: count(partial.keep_first)?, keep_last: count(partial.keep_last)? })
}

fn generalization(
    crds::Generalize { date, bucket, network }: &crds::Generalize,
) -> Result<Generalization, Problem> {
    let prefix = |field, bits: i32, whole: i32| {
        ensure((0..whole).contains(&bits), field, format!("must be from 0 to {}", whole - 1))
            .map(|()| bits.unsigned_abs())
    };
    let set = [
        date.map(|unit| {
            Ok(if unit == DateUnit::Year { Generalization::Year } else { Generalization::Month })
        }),
        bucket.map(|size| {
            ensure(size > 0, "bucket", "must be above zero").map(|()| Generalization::Bucket(size))
        }),
        network.as_ref().map(|network| {
            let ipv4 = prefix("network.ipv4", network.ipv4.unwrap_or(24), 32)?;
            Ok(Generalization::Network {
                ipv4,
                ipv6: prefix("network.ipv6", network.ipv6.unwrap_or(48), 128)?,
            })
        }),
    ];
    only(set, "`date`, `bucket` and `network: {}`")
}

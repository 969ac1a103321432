//! Why a record was set aside.

use culvert_masking::Rejection;
use culvert_plan::expr::{Column, Decimal};

/// The most that the records made from one source record may add up to.
pub const MAX_EXPANSION_BYTES: usize = 64 << 20;
/// The most that one group's values may add up to. It keeps a group inside one shuffle record.
pub const MAX_GROUP_BYTES: usize = 64 << 10;

/// It has no field that could hold content: a `Column` comes from the manifest.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Invalid {
    #[error(transparent)]
    Unreadable(#[from] Rejection),
    #[error("the record is not a JSON object")]
    NotAnObject,
    #[error("`{field}` is not {expected}")]
    WrongType { field: Column, expected: &'static str },
    #[error(
        "`{field}` has more than {} digits before its point or {} after",
        Decimal::MOST_DIGITS,
        Decimal::MOST_DECIMALS
    )]
    NumberOutOfRange { field: Column },
    #[error("`{field}` is missing, or is not {expected}")]
    NoTime { field: Column, expected: &'static str },
    #[error("the groupBy values are larger than {} KiB", MAX_GROUP_BYTES >> 10)]
    GroupTooLarge,
    #[error("the record explodes into more than {} MiB", MAX_EXPANSION_BYTES >> 20)]
    ExpandsTooMuch,
    #[error("the record is larger than the max.message.bytes of the topic that it goes to")]
    TooLargeForTopic,
}

impl Invalid {
    /// The word that dead letters carry, for programs to match on.
    pub fn reason(&self) -> &'static str {
        match self {
            Invalid::Unreadable(rejection) => match rejection {
                Rejection::TooLarge | Rejection::TooOftenEncoded => "TooLarge",
                Rejection::TooDeep => "TooDeep",
                Rejection::TooCostly { .. } => "TooCostly",
                Rejection::InvalidUtf8 { .. }
                | Rejection::Binary { .. }
                | Rejection::WrongEncoding { .. } => "NotText",
                Rejection::NotEncodable { .. } => "NotEncodable",
                Rejection::InvalidJson { .. } => "InvalidJson",
                Rejection::InvalidCsv { .. } | Rejection::WrongCellCount { .. } => "InvalidCsv",
                Rejection::RequiredRuleUnmatched { .. } => "RequiredRuleUnmatched",
            },
            Invalid::GroupTooLarge | Invalid::ExpandsTooMuch | Invalid::TooLargeForTopic => "TooLarge",
            Invalid::NotAnObject | Invalid::WrongType { .. } => "WrongType",
            Invalid::NumberOutOfRange { .. } => "NumberOutOfRange",
            Invalid::NoTime { .. } => "InvalidTime",
        }
    }
}

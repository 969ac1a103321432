//! Why a record was set aside.

use culvert_masking::Rejection;
use culvert_plan::expr::{Column, ExprError, Flaw};
use culvert_state::StateError;

use crate::fault::Fault;

/// The most that the records made from one source record may add up to.
pub const MAX_EXPANSION_BYTES: usize = 64 << 20;
/// The most that one record may give a stateful step. It keeps a group inside one shuffle record.
pub const MAX_GROUP_BYTES: usize = 64 << 10;

/// It has no field that could hold content: a `Column` comes from the manifest.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Invalid {
    #[error(transparent)]
    Unreadable(#[from] Rejection),
    #[error("the record is not a JSON object")]
    NotAnObject,
    #[error(transparent)]
    Expression(#[from] ExprError),
    #[error("the event time `{field}` {flaw}; see source.eventTime.format")]
    UnreadableTime { field: Column, flaw: Flaw },
    #[error("the event time `{field}` is missing")]
    NoTime { field: Column },
    #[error("the record has no Kafka timestamp that can be its event time")]
    NoTimestamp,
    #[error(
        "the event time `{field}` is further ahead of when the record was written than source.eventTime.maxFuture"
    )]
    TimeInFuture { field: Column },
    #[error("the values to group, count or compare by are larger than {} KiB", MAX_GROUP_BYTES >> 10)]
    GroupTooLarge,
    #[error("the steps make more than {} MiB of the record", MAX_EXPANSION_BYTES >> 20)]
    ExpandsTooMuch,
    #[error("a tombstone has no fields for `deduplicate` to place it by, so it could overtake its insert")]
    Tombstone,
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
            Invalid::NotAnObject => "WrongType",
            Invalid::Expression(error) => match error.flaw {
                Flaw::IsNot(_) => "WrongType",
                Flaw::OutOfRange | Flaw::TooLargeForType => "NumberOutOfRange",
                Flaw::ZeroDivisor => "DivisionByZero",
                Flaw::TooCostly => "TooCostly",
                Flaw::TooLong => "TooLarge",
                Flaw::OtherUnit(..) => "InvalidTime",
            },
            Invalid::UnreadableTime { .. } | Invalid::NoTime { .. } | Invalid::NoTimestamp => "InvalidTime",
            Invalid::TimeInFuture { .. } => "TimeInFuture",
            Invalid::Tombstone => "Tombstone",
        }
    }
}

/// What ended a record's way early.
pub enum Stopped {
    Invalid(Invalid),
    Fault(Fault),
}

impl<T: Into<Invalid>> From<T> for Stopped {
    fn from(why: T) -> Stopped {
        Stopped::Invalid(why.into())
    }
}

impl From<Fault> for Stopped {
    fn from(fault: Fault) -> Stopped {
        Stopped::Fault(fault)
    }
}

impl From<StateError> for Stopped {
    fn from(error: StateError) -> Stopped {
        Stopped::Fault(error.into())
    }
}

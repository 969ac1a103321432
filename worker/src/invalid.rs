//! Why a record was set aside.

use culvert_masking::Rejection;
use culvert_plan::details::Wait;
use culvert_plan::expr::{Column, ExprError, Flaw};
use culvert_plan::protocol::Trouble;
use culvert_state::StateError;

use crate::fault::Fault;

/// The most that the records made from one source record may add up to.
pub const MAX_EXPANSION_BYTES: usize = 64 << 20;
/// The most that one record may give a stateful step. It keeps a group inside one shuffle record.
pub const MAX_GROUP_BYTES: usize = 64 << 10;

/// What one record may ask of a lookup. All its rows must fit the cache at once.
pub const MOST_LOOKUPS: usize = 1000;
pub const MAX_ROWS_BYTES: usize = 1 << 20;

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
    #[error("the event time `{field}` is further ahead of when the record was written than {setting}")]
    TimeInFuture { field: Column, setting: &'static str },
    #[error("the values to group, count or compare by are larger than {} KiB", MAX_GROUP_BYTES >> 10)]
    GroupTooLarge,
    #[error("the steps make more than {} MiB of the record", MAX_EXPANSION_BYTES >> 20)]
    ExpandsTooMuch,
    #[error("a tombstone has no fields for `deduplicate` to place it by, so it could overtake its insert")]
    Tombstone,
    #[error("the record is larger than the max.message.bytes of the topic that it goes to")]
    TooLargeForTopic,
    #[error("the record has no key, and the topic that it goes to is compacted")]
    NoKeyForTopic,
    #[error(
        "the record's timestamp is further from the broker's clock than the topic that it goes to allows"
    )]
    TimestampRefused,
    #[error(
        "the broker has refused the record, for its timestamp or by a check of the topic that it goes to"
    )]
    Refused,
    #[error("the schema registry has no schema with the record's id")]
    UnknownSchema,
    #[error("the record's schema is not of the source's format")]
    OtherFormat,
    #[error("the lookup of `{0}` has found more than one row; add ORDER BY and LIMIT 1 to its query")]
    SeveralRows(String),
    #[error("the lookup of `{alias}` has failed on an argument or on its row, with SQLSTATE {code}")]
    RefusedArgument { alias: String, code: String },
    #[error("the record takes more than {MOST_LOOKUPS} lookups in one step, or their rows are larger than {} MiB", MAX_ROWS_BYTES >> 20)]
    TooManyRows,
}

impl Invalid {
    /// The word that dead letters carry, for programs to match on.
    pub fn reason(&self) -> &'static str {
        match self {
            Invalid::Unreadable(rejection) => match rejection {
                Rejection::TooLarge | Rejection::TooOftenEncoded | Rejection::TooLargeForMemory => "TooLarge",
                Rejection::TooDeep | Rejection::TooOftenEscaped => "TooDeep",
                Rejection::TooCostly { .. } => "TooCostly",
                Rejection::InvalidUtf8 { .. }
                | Rejection::Binary { .. }
                | Rejection::WrongEncoding { .. } => "NotText",
                Rejection::NotEncodable { .. } => "NotEncodable",
                Rejection::InvalidJson { .. } => "InvalidJson",
                Rejection::InvalidCsv { .. } | Rejection::WrongCellCount { .. } => "InvalidCsv",
                Rejection::NotFramed
                | Rejection::WrongMessage
                | Rejection::AmbiguousMessage
                | Rejection::NotOfSchema { .. } => "NotOfSchema",
                Rejection::CannotHold { .. } => "CannotHold",
                Rejection::RequiredRuleUnmatched { .. } => "RequiredRuleUnmatched",
            },
            Invalid::GroupTooLarge
            | Invalid::ExpandsTooMuch
            | Invalid::TooLargeForTopic
            | Invalid::TooManyRows => "TooLarge",
            Invalid::UnknownSchema | Invalid::OtherFormat => "NotOfSchema",
            Invalid::SeveralRows(_) => "SeveralRows",
            Invalid::NotAnObject | Invalid::RefusedArgument { .. } => "WrongType",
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
            Invalid::NoKeyForTopic | Invalid::TimestampRefused | Invalid::Refused => "RefusedByTopic",
        }
    }
}

/// What ended a record's way early.
pub enum Stopped {
    Invalid(Invalid),
    /// Nothing is wrong with the record, so it is never set aside. `None` is a request that is on its way.
    Waits(Option<Box<Trouble>>),
    Fault(Fault),
}

/// Why a partition or a shard stands at a record.
pub enum Block {
    Invalid(Invalid),
    Waits(Option<Box<Trouble>>),
}

impl Block {
    pub fn wait(&self) -> Wait {
        if let Block::Invalid(_) = self { Wait::InvalidRecord } else { Wait::Dependency }
    }

    /// `way_out` is for an invalid record.
    pub fn trouble(&self, place: impl std::fmt::Display, way_out: &str) -> Option<Trouble> {
        match self {
            Block::Invalid(why) => Some(Trouble::new("InvalidRecord", format!("{place}: {why}; {way_out}"))),
            Block::Waits(why) => {
                why.as_ref().map(|it| Trouble::new(&it.reason, format!("{place}: {}", it.message)))
            }
        }
    }
}

impl Stopped {
    pub fn waits(reason: &str, message: impl ToString) -> Stopped {
        Stopped::Waits(Some(Trouble::new(reason, message).into()))
    }

    pub fn block(self) -> Result<Block, Fault> {
        match self {
            Stopped::Invalid(why) => Ok(Block::Invalid(why)),
            Stopped::Waits(why) => Ok(Block::Waits(why)),
            Stopped::Fault(fault) => Err(fault),
        }
    }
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

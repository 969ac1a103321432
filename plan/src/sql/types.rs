//! Flink's types, and those that its operators give.

use std::fmt;

pub(super) const DEEPEST_TYPE: usize = 16;
const MOST_DIGITS: i64 = 38;
/// The decimals that a result keeps at least, where its digits would be too many.
const LEAST_DECIMALS: i64 = 6;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Type {
    /// Of the literal.
    Null,
    Boolean,
    /// With its bits.
    Int(u32),
    /// With its precision and scale.
    Decimal(i64, i64),
    Float,
    Double,
    String,
    Date,
    /// A reading of a clock, with the digits of its seconds' fraction. Its value is that reading in UTC.
    Timestamp(u32),
    /// `TIMESTAMP_LTZ`.
    Instant(u32),
    Array(Box<Type>),
    /// Its keys are strings.
    Map(Box<Type>),
    Row(Vec<(String, Type)>),
}

pub(super) fn quoted(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Type::Null | Type::Boolean | Type::Float | Type::Double | Type::String | Type::Date => {
                f.write_str(&format!("{self:?}").to_uppercase())
            }
            Type::Int(8) => f.write_str("TINYINT"),
            Type::Int(16) => f.write_str("SMALLINT"),
            Type::Int(32) => f.write_str("INT"),
            Type::Int(_) => f.write_str("BIGINT"),
            Type::Decimal(precision, scale) => write!(f, "DECIMAL({precision}, {scale})"),
            Type::Timestamp(digits) => write!(f, "TIMESTAMP({digits})"),
            Type::Instant(digits) => write!(f, "TIMESTAMP_LTZ({digits})"),
            Type::Array(item) => write!(f, "ARRAY<{item}>"),
            Type::Map(item) => write!(f, "MAP<STRING, {item}>"),
            Type::Row(fields) => {
                let fields = Vec::from_iter(fields.iter().map(|(name, of)| format!("{} {of}", quoted(name))));
                write!(f, "ROW<{}>", fields.join(", "))
            }
        }
    }
}

impl Type {
    pub(super) fn is_binary(&self) -> bool {
        matches!(self, Type::Float | Type::Double)
    }

    pub(super) fn is_number(&self) -> bool {
        self.is_binary() || self.digits().is_some()
    }

    pub(super) fn is_time(&self) -> bool {
        matches!(self, Type::Date | Type::Timestamp(_) | Type::Instant(_))
    }

    pub(super) fn is_nested(&self) -> bool {
        matches!(self, Type::Array(_) | Type::Map(_) | Type::Row(_))
    }

    /// About as long as its text. `None` if it is too deep, where it stands at `depth`.
    pub(super) fn size(&self, depth: usize) -> Option<usize> {
        let inner = match self {
            _ if depth == DEEPEST_TYPE => return None,
            Type::Array(item) | Type::Map(item) => item.size(depth + 1)?,
            Type::Row(fields) => fields
                .iter()
                .map(|(name, of)| Some(name.len() + of.size(depth + 1)?))
                .sum::<Option<usize>>()?,
            _ => 0,
        };
        Some(16 + inner)
    }

    /// The precision and scale of an exact number.
    pub(super) fn digits(&self) -> Option<(i64, i64)> {
        match *self {
            Type::Decimal(precision, scale) => Some((precision, scale)),
            Type::Int(bits) => Some((i64::from((u64::MAX >> (65 - bits)).ilog10() + 1), 0)),
            _ => None,
        }
    }

    /// Where there are too many digits, decimals give way.
    pub(super) fn decimal(whole_digits: i64, scale: i64) -> Type {
        let scale = scale.min((MOST_DIGITS - whole_digits).max(LEAST_DECIMALS));
        Type::Decimal((whole_digits + scale).clamp(1, MOST_DIGITS), scale)
    }

    /// One that can hold the values of both.
    pub(super) fn common(&self, other: &Type) -> Option<Type> {
        use Type::*;
        Some(match (self, other) {
            (Null, it) | (it, Null) => it.clone(),
            _ if self == other => self.clone(),
            (Int(a), Int(b)) => Int(*a.max(b)),
            (Float, Int(_)) | (Int(_), Float) => Float,
            (Float | Double, it) | (it, Float | Double) if it.is_number() => Double,
            (Timestamp(a), Timestamp(b)) => Timestamp(*a.max(b)),
            (Timestamp(a) | Instant(a), Timestamp(b) | Instant(b)) => Instant(*a.max(b)),
            (Date, it) | (it, Date) if it.is_time() => it.clone(),
            (Array(a), Array(b)) => Array(a.common(b)?.into()),
            _ => {
                let ((p1, s1), (p2, s2)) = (self.digits()?, other.digits()?);
                let whole_digits = (p1 - s1).max(p2 - s2);
                let scale = s1.max(s2).min(MOST_DIGITS - whole_digits);
                Decimal(whole_digits + scale, scale)
            }
        })
    }

    /// Whether a column of this type takes such a value without a cast.
    pub(super) fn takes(&self, value: &Type) -> bool {
        use Type::*;
        match (self, value) {
            (_, Null) | (Int(_), Int(_)) | (Timestamp(_) | Instant(_), Date | Timestamp(_) | Instant(_)) => {
                true
            }
            (Decimal(..) | Float | Double, _) => value.is_number(),
            (Array(item), Array(value)) | (Map(item), Map(value)) => item.takes_inside(value),
            (Row(fields), Row(values)) => {
                fields.len() == values.len() && fields.iter().zip(values).all(|(a, b)| a.1.takes_inside(&b.1))
            }
            _ => self == value,
        }
    }

    /// Inside another value, no time is moved between zones.
    fn takes_inside(&self, value: &Type) -> bool {
        let is_instant = |of: &Type| matches!(of, Type::Instant(_));
        self.takes(value) && (*value == Type::Null || is_instant(self) == is_instant(value))
    }
}

//! The files that Confluent's serializers take for known, and register no reference to.

const META: &str = r#"import "google/protobuf/descriptor.proto";
    message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; }"#;
const COLOR: &str = r#"import "google/protobuf/wrappers.proto";
    message Color { float red = 1; float green = 2; float blue = 3; google.protobuf.FloatValue alpha = 4; }"#;
const DATE_TIME: &str = r#"import "google/protobuf/duration.proto";
    message DateTime { int32 year = 1; int32 month = 2; int32 day = 3; int32 hours = 4; int32 minutes = 5;
        int32 seconds = 6; int32 nanos = 7;
        oneof time_offset { google.protobuf.Duration utc_offset = 8; TimeZone time_zone = 9; } }
    message TimeZone { string id = 1; string version = 2; }"#;
const INTERVAL: &str = r#"import "google/protobuf/timestamp.proto";
    message Interval { google.protobuf.Timestamp start_time = 1; google.protobuf.Timestamp end_time = 2; }"#;
const PHONE_NUMBER: &str =
    "message PhoneNumber { message ShortCode { string region_code = 1; string number = 2; }
    oneof kind { string e164_number = 1; ShortCode short_code = 2; } string extension = 3; }";
const POSTAL_ADDRESS: &str = "message PostalAddress { int32 revision = 1; string region_code = 2;
    string language_code = 3; string postal_code = 4; string sorting_code = 5; string administrative_area = 6;
    string locality = 7; string sublocality = 8; repeated string address_lines = 9; repeated string recipients = 10;
    string organization = 11; }";

/// Its values are numbered from zero.
fn enumeration(name: &str, values: &str) -> String {
    let values = values.split_whitespace().enumerate().map(|(number, value)| format!("{value} = {number};"));
    format!("enum {name} {{ {} }}", String::from_iter(values))
}

pub(super) fn text(file: &str) -> Option<String> {
    let body = match file.strip_suffix(".proto")? {
        "confluent/meta" => META,
        "confluent/type/decimal" => {
            "message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }"
        }
        "confluent/type/variant" => "message Variant { bytes metadata = 1; bytes value = 2; }",
        "google/type/calendar_period" => &enumeration(
            "CalendarPeriod",
            "CALENDAR_PERIOD_UNSPECIFIED DAY WEEK FORTNIGHT MONTH QUARTER HALF YEAR",
        ),
        "google/type/color" => COLOR,
        "google/type/date" => "message Date { int32 year = 1; int32 month = 2; int32 day = 3; }",
        "google/type/datetime" => DATE_TIME,
        "google/type/dayofweek" => &enumeration(
            "DayOfWeek",
            "DAY_OF_WEEK_UNSPECIFIED MONDAY TUESDAY WEDNESDAY THURSDAY FRIDAY SATURDAY SUNDAY",
        ),
        "google/type/decimal" => "message Decimal { string value = 1; }",
        "google/type/expr" => {
            "message Expr { string expression = 1; string title = 2; string description = 3; string location = 4; }"
        }
        "google/type/fraction" => "message Fraction { int64 numerator = 1; int64 denominator = 2; }",
        "google/type/interval" => INTERVAL,
        "google/type/latlng" => "message LatLng { double latitude = 1; double longitude = 2; }",
        "google/type/money" => {
            "message Money { string currency_code = 1; int64 units = 2; int32 nanos = 3; }"
        }
        "google/type/month" => &enumeration(
            "Month",
            "MONTH_UNSPECIFIED JANUARY FEBRUARY MARCH APRIL MAY JUNE JULY AUGUST SEPTEMBER OCTOBER NOVEMBER DECEMBER",
        ),
        "google/type/phone_number" => PHONE_NUMBER,
        "google/type/postal_address" => POSTAL_ADDRESS,
        "google/type/quaternion" => {
            "message Quaternion { double x = 1; double y = 2; double z = 3; double w = 4; }"
        }
        "google/type/timeofday" => {
            "message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }"
        }
        _ => return None,
    };
    let package = file.rsplit_once('/')?.0.replace('/', ".");
    Some(format!("syntax = \"proto3\"; package {package}; {body}"))
}

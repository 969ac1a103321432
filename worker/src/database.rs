//! Runs a query on MySQL or PostgreSQL. The database itself turns each row into JSON, so a column can have any type.

use std::time::Duration;

use culvert_masking::json::{self, quote};
use culvert_plan::{Engine, Query, SecretValues};
use futures::{Stream, TryStreamExt};
use sqlx::mysql::{MySqlConnectOptions, MySqlConnection, MySqlDatabaseError, MySqlSslMode};
use sqlx::postgres::{PgConnectOptions, PgConnection, PgSslMode};
use sqlx::{AssertSqlSafe, Column, ConnectOptions, Executor, SqlSafeStr, SqlStr, Statement};

use crate::fault::Fault;

pub const UNAVAILABLE: &str = "DatabaseUnavailable";
/// MySQL's numbers for a character that a column's character set lacks. Their SQLSTATE says nothing.
const TEXT_ERRORS: [u16; 5] = [1267, 1270, 1271, 1366, 3988];

/// A connection on which one query is prepared.
pub struct Session {
    connection: Connection,
    statement: SqlStr,
    columns: Vec<String>,
}

enum Connection {
    MySql(MySqlConnection),
    Postgres(PgConnection),
}

/// The database's own words are left out, as they can quote an argument or a row.
pub enum Failure {
    /// With its SQLSTATE.
    Data(String),
    TooLarge,
    Other(String),
}

fn sql(text: String) -> SqlStr {
    // It is made of the manifest's query, and of the database's own names. Values are always bound.
    AssertSqlSafe(text).into_sql_str()
}

pub fn unavailable(query: &Query, cause: impl std::fmt::Display) -> Fault {
    Fault::passing(UNAVAILABLE, format!("the database {}: {cause}", query.database.url))
}

impl Session {
    pub async fn open(query: &Query, secrets: &SecretValues, timeout: Duration) -> Result<Session, Fault> {
        let tls = query.database.tls.clone().unwrap_or_default();
        let ca = tls.ca.as_ref().map(|ca| secrets.certificates(ca)).transpose()?.map(Vec::from);
        let login = (secrets.text(&query.database.password)?, tls.disabled != Some(true), ca);
        match query.engine {
            Engine::MySql => Session::of_mysql(query, login, timeout).await,
            Engine::Postgres => Session::of_postgres(query, login, timeout).await,
        }
        .map_err(|error| unavailable(query, error))
    }

    async fn of_mysql(
        query: &Query,
        (password, has_tls, ca): Login<'_>,
        timeout: Duration,
    ) -> sqlx::Result<Session> {
        let options = MySqlConnectOptions::new().host(&query.host).port(query.port).database(&query.name);
        let options =
            options.username(&query.database.username).password(password).disable_statement_logging();
        let options =
            options.ssl_mode(if has_tls { MySqlSslMode::VerifyIdentity } else { MySqlSslMode::Disabled });
        let mut connection =
            ca.into_iter().fold(options, MySqlConnectOptions::ssl_ca_from_pem).connect().await?;
        connection.execute("SET SESSION TRANSACTION READ ONLY").await?;
        // Or a query that was given up would run on. The first setting is MariaDB's, and the second MySQL's.
        if connection
            .execute(sql(format!("SET max_statement_time = {}", timeout.as_secs_f64())))
            .await
            .is_err()
        {
            connection.execute(sql(format!("SET max_execution_time = {}", timeout.as_millis()))).await?;
        }
        let text = query.text(|_| "?".to_owned());
        let columns = names(&connection.prepare(sql(text.clone())).await?);
        let values =
            Vec::from_iter(columns.iter().map(|name| format!("found.`{}`", name.replace('`', "``"))))
                .join(", ");
        let statement = sql(format!("SELECT CAST(JSON_ARRAY({values}) AS CHAR) FROM ({text}\n) AS found"));
        connection.prepare(statement.clone()).await?;
        Ok(Session { connection: Connection::MySql(connection), statement, columns })
    }

    /// Arguments are sent as text, and cast to the types that the query gives them, so that its indexes serve.
    async fn of_postgres(
        query: &Query,
        (password, has_tls, ca): Login<'_>,
        timeout: Duration,
    ) -> sqlx::Result<Session> {
        let options =
            PgConnectOptions::new_without_pgpass().host(&query.host).port(query.port).database(&query.name);
        let options =
            options.username(&query.database.username).password(password).application_name("culvert");
        let options = options.disable_statement_logging().ssl_mode(if has_tls {
            PgSslMode::VerifyFull
        } else {
            PgSslMode::Disable
        });
        let mut connection =
            ca.into_iter().fold(options, PgConnectOptions::ssl_root_cert_from_pem).connect().await?;
        let settings = format!(
            "SET default_transaction_read_only = on; SET statement_timeout = {}",
            timeout.as_millis()
        );
        connection.execute(sql(settings)).await?;
        let (prepared, mut types) =
            (connection.prepare(sql(query.text(|number| format!("${}", number + 1)))).await?, Vec::new());
        for parameter in prepared.parameters().and_then(|it| it.left()).unwrap_or_default() {
            types.push(
                sqlx::query_scalar::<_, String>("SELECT format_type($1, -1)")
                    .bind(parameter.oid())
                    .fetch_one(&mut connection)
                    .await?,
            );
        }
        let text = query.text(|number| {
            format!("CAST(${}::text AS {})", number + 1, types.get(number).map_or("text", String::as_str))
        });
        let columns = names(&prepared);
        let values = Vec::from_iter(
            columns.iter().map(|name| format!("to_json(found.\"{}\")", name.replace('"', "\"\""))),
        )
        .join(", ");
        let statement =
            sql(format!("SELECT array_to_json(ARRAY[{values}]::json[])::text FROM ({text}\n) AS found"));
        connection.prepare(statement.clone()).await?;
        Ok(Session { connection: Connection::Postgres(connection), statement, columns })
    }

    pub fn columns(&self) -> usize {
        self.columns.len()
    }

    /// Each as a JSON array. After more than `most` rows or bytes, the session is of no more use.
    pub async fn rows(
        &mut self,
        arguments: &[Option<String>],
        most: [usize; 2],
    ) -> Result<Vec<String>, Failure> {
        let (statement, arguments) = (self.statement.clone(), arguments.iter().map(Option::as_deref));
        match &mut self.connection {
            Connection::MySql(it) => {
                gather(
                    arguments.fold(sqlx::query_scalar(statement), |query, it| query.bind(it)).fetch(it),
                    most,
                )
                .await
            }
            Connection::Postgres(it) => {
                gather(
                    arguments.fold(sqlx::query_scalar(statement), |query, it| query.bind(it)).fetch(it),
                    most,
                )
                .await
            }
        }
    }

    /// With the columns' names, and on one line. `None` if the row is no JSON, as with bytes in MariaDB.
    pub fn object(&self, row: &str) -> Option<String> {
        let (mut names, mut object) = (self.columns.iter(), String::new());
        let add = |value: &str| {
            object.push(if object.is_empty() { '{' } else { ',' });
            quote(names.next().map_or("", String::as_str), &mut object);
            object.extend([":", &value.replace(['\r', '\n'], " ")]);
        };
        json::elements(row, add).ok()?.then(|| object + "}").filter(|it| it.len() > 1)
    }
}

/// The password, whether there is TLS, and its authority.
type Login<'a> = (&'a str, bool, Option<Vec<u8>>);

fn names(statement: &impl Statement) -> Vec<String> {
    statement.columns().iter().map(|column| column.name().to_owned()).collect()
}

async fn gather(
    mut rows: impl Stream<Item = sqlx::Result<String>> + Unpin,
    [most_rows, most_bytes]: [usize; 2],
) -> Result<Vec<String>, Failure> {
    let (mut all, mut bytes) = (Vec::new(), 0);
    while all.len() <= most_rows
        && let Some(row) = rows.try_next().await.map_err(failure)?
    {
        bytes += row.len();
        if bytes > most_bytes {
            return Err(Failure::TooLarge);
        }
        all.push(row);
    }
    Ok(all)
}

fn failure(error: sqlx::Error) -> Failure {
    let of_mysql = error.as_database_error().and_then(|it| it.try_downcast_ref::<MySqlDatabaseError>());
    let is_of_text = of_mysql.is_some_and(|it| TEXT_ERRORS.contains(&it.number()));
    match error.as_database_error().map(|it| it.code().unwrap_or_default().into_owned()) {
        Some(code) if code.starts_with("22") || is_of_text => Failure::Data(code),
        Some(code) => Failure::Other(format!("the query failed with SQLSTATE {code}")),
        None if matches!(error, sqlx::Error::ColumnDecode { .. }) => {
            Failure::Other("a row is not text; leave binary columns out".to_owned())
        }
        None => Failure::Other(error.to_string()),
    }
}

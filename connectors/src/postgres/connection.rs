//! A connection that knows its table, and from the database's errors to ours.

use isobar_dataflow::{Error, Result};
use isobar_security::Sandbox;
use isobar_types::{Field, Type, nearest};
use postgres::types::{ToSql, Type as SqlType};
use postgres::{Client, Row};

use super::address::ConnectionSettings;
use super::literal::quote;
use crate::explain;
use crate::jdbc::Target;

/// Each column's names and types, with the base type in place of a domain, or of an array's domain.
const CATALOG: &str = "
    WITH RECURSIVE based(attnum, kind, modifier, is_array) AS (
        SELECT attnum, atttypid, atttypmod, false FROM pg_attribute WHERE attrelid = to_regclass($1)
        UNION ALL
        SELECT attnum, CASE WHEN t.typtype = 'd' THEN t.typbasetype ELSE t.typelem END,
            CASE WHEN t.typtype = 'd' THEN t.typtypmod ELSE modifier END, is_array OR t.typtype <> 'd'
        FROM based JOIN pg_type t ON t.oid = kind LEFT JOIN pg_type e ON e.oid = t.typelem
        WHERE t.typtype = 'd' OR (t.typcategory = 'A' AND e.typtype = 'd'))
    SELECT attrelid::regclass::text, attname::text, quote_ident(attname),
        format_type(kind, -1) || brackets, format_type(kind, CASE WHEN rounds THEN modifier ELSE -1 END) || brackets
    FROM pg_attribute JOIN based USING (attnum) JOIN pg_type t ON t.oid = kind LEFT JOIN pg_type e ON e.oid = t.typelem,
        LATERAL (SELECT CASE WHEN is_array THEN '[]' ELSE '' END, t.typcategory IN ('N', 'D', 'T')) more(brackets, rounds)
    WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped
        AND t.typtype <> 'd' AND NOT (t.typcategory = 'A' AND coalesce(e.typtype = 'd', false))";

/// Starts a transaction in which values are spelt alike, whatever the database's settings are.
const BEGIN: &str =
    "BEGIN; SET LOCAL TIME ZONE 'UTC'; SET LOCAL extra_float_digits = 3; SET LOCAL DateStyle = ISO";

/// A value for a statement, with its type.
pub type Parameter<'a> = (&'a (dyn ToSql + Sync), SqlType);

/// One session, and what the database's catalog says of the table.
pub struct Connection {
    client: Client,
    server: Server,
    schemas: Option<String>,
    /// The quoted name of each of the table's columns.
    pub names: Vec<String>,
    /// Quoted, and with its schema if it needs one.
    pub table: String,
    /// One for each that the job's table declares.
    pub columns: Vec<Column>,
}

/// Its name and type are as a statement must spell them. The type has no length, since a cast to one would
/// cut text short.
pub struct Column {
    pub name: String,
    pub kind: String,
    /// With the digits that the column rounds a number or a time to.
    pub rounded_kind: String,
}

/// What messages call the database.
#[derive(Clone)]
struct Server(String);

impl Connection {
    /// Fails if the database lacks the table, or one of its declared columns.
    pub fn open(table: Target, sandbox: Option<&Sandbox>) -> Result<Self> {
        let mut settings = ConnectionSettings::of(table.address, sandbox)
            .map_err(|error| Error::Final(error.to_string()))?;
        let tls = settings
            .tls()
            .map_err(|error| Error::Final(format!("cannot use the URL's 'sslrootcert': {error}")))?;
        let (host, port) = settings.endpoint();
        let server = Server(format!("PostgreSQL at {host}:{port}"));
        let client = settings.config.connect(tls).map_err(|error| server.classify(&error))?;
        let mut connection = Self {
            client,
            server: server.clone(),
            schemas: settings.schemas,
            names: Vec::new(),
            table: String::new(),
            columns: Vec::new(),
        };
        connection.begin()?;
        let found = connection.query(CATALOG, &[(&table.table, SqlType::TEXT)])?;
        connection.run("COMMIT")?;
        let absent = || {
            Error::Final(format!(
                "{} has no table {}; create it, or check 'table-name'",
                server.0, table.table
            ))
        };
        let name: String = found.first().ok_or_else(absent)?.get(0);
        let column = |Field { name: wanted, .. }: &Field| {
            // Flink does not quote names, so the database takes them in lower case.
            let named = |wanted: &str| found.iter().find(|row| row.get::<_, &str>(1) == wanted);
            let row = named(wanted).or_else(|| named(&wanted.to_lowercase())).ok_or_else(|| {
                let (near, _) = nearest(wanted, found.iter().map(|row| row.get(1))).unwrap_or_default();
                Error::Final(format!(
                    "the PostgreSQL table {} has no column `{wanted}`; the nearest is `{near}`",
                    table.table
                ))
            })?;
            Ok(Column { name: row.get(2), kind: row.get(3), rounded_kind: row.get(4) })
        };
        Ok(Self {
            columns: table.columns.iter().map(column).collect::<Result<_>>()?,
            names: found.iter().map(|row| row.get(2)).collect(),
            table: name,
            ..connection
        })
    }

    /// Every statement runs in a transaction that starts here.
    pub fn begin(&mut self) -> Result<()> {
        self.run(BEGIN)?;
        if let Some(schemas) = self.schemas.clone() {
            self.query("SELECT set_config('search_path', $1, true)", &[(&schemas, SqlType::TEXT)])?;
        }
        Ok(())
    }

    /// For statements that have no parameters and give no rows.
    pub fn run(&mut self, statements: &str) -> Result<()> {
        self.client.batch_execute(statements).map_err(|error| self.server.classify(&error))
    }

    /// It prepares nothing under a name, which a pooler would lose.
    pub fn query(&mut self, statement: &str, parameters: &[Parameter]) -> Result<Vec<Row>> {
        self.client.query_typed(statement, parameters).map_err(|error| self.server.classify(&error))
    }

    /// Gives each row of the last statement, with its values as the text that the log has too.
    #[cfg(feature = "postgres-cdc")]
    pub fn query_text(&mut self, statements: &str) -> Result<Vec<postgres::SimpleQueryRow>> {
        let answers = self.client.simple_query(statements).map_err(|error| self.server.classify(&error))?;
        let row = |answer| if let postgres::SimpleQueryMessage::Row(row) = answer { Some(row) } else { None };
        Ok(answers.into_iter().filter_map(row).collect())
    }

    /// An expression that gives a row of the table, called `t`, as a JSON object of these columns.
    pub fn as_json(&self, fields: &[Field], wanted: &[usize]) -> String {
        let base64 = |bytes: &str| format!("translate(encode({bytes}, 'base64'), E'\\n', '')");
        let column = |at: &usize| {
            let name = &self.columns[*at].name;
            let label = quote(&fields[*at].name);
            match &fields[*at].kind {
                Type::Bytes => format!("{} AS {label}", base64(&format!("t.{name}"))),
                Type::Array(element) if **element == Type::Bytes => format!(
                    "CASE WHEN t.{name} IS NOT NULL THEN ARRAY(SELECT {} FROM unnest(t.{name}) e) END AS \
                     {label}",
                    base64("e")
                ),
                Type::Decimal(..) | Type::Double if self.columns[*at].kind == "money" => {
                    format!("t.{name}::numeric AS {label}")
                }
                Type::Boolean if self.columns[*at].kind.contains("bit") => {
                    format!("t.{name} = B'1' AS {label}")
                }
                Type::String => format!("t.{name}::text AS {label}"),
                _ => format!("t.{name} AS {label}"),
            }
        };
        format!(
            "(SELECT row_to_json(r.*)::text FROM (SELECT {}) r)",
            Vec::from_iter(wanted.iter().map(column)).join(", ")
        )
    }

    /// Calls the arrays that are bound for these columns `u`. Also gives each element, cast to the type that
    /// `kind` picks.
    pub fn unnest(&self, columns: &[usize], kind: fn(&Column) -> &str) -> (String, Vec<String>) {
        let list = |item: fn(usize) -> String| Vec::from_iter((1..=columns.len()).map(item)).join(", ");
        let from = format!(
            "unnest({}) WITH ORDINALITY u({}, n)",
            list(|n| format!("${n}::text[]")),
            list(|n| format!("v{n}"))
        );
        let cast = |(at, n): (&usize, usize)| match kind(&self.columns[*at]) {
            bits if bits.trim_start_matches('"').starts_with("bit") => {
                format!("replace(replace(u.v{n}, 'true', '1'), 'false', '0')::{bits}")
            }
            other => format!("u.v{n}::{other}"),
        };
        (from, columns.iter().zip(1..).map(cast).collect())
    }

    /// Holds where these columns of `t` equal the `values`.
    pub fn matching(&self, columns: &[usize], values: &[String]) -> String {
        let equal = |(at, value): (&usize, &String)| format!("t.{} = {value}", self.columns[*at].name);
        Vec::from_iter(columns.iter().zip(values).map(equal)).join(" AND ")
    }
}

impl Server {
    /// A row's own fault is [`Error::Failed`].
    fn classify(&self, error: &postgres::Error) -> Error {
        let server = &self.0;
        let reason = explain(error);
        let Some(answer) = error.as_db_error() else {
            let lasting = ["certificate", "configuration", "authentication", "does not support TLS"];
            if lasting.iter().any(|words| reason.contains(words)) {
                return Error::Final(format!("cannot connect to {server}: {reason}"));
            }
            return Error::Unavailable(format!("{server} does not answer: {reason}"));
        };
        let code = answer.code().code();
        let detail = answer.detail().map(|detail| format!(" ({detail:.300})")).unwrap_or_default();
        let reason = format!("{}{detail}", answer.message());
        match (&code[..2], code) {
            // Cardinality, data, constraints, a view's check, a limit, and an error that a trigger raises.
            ("21" | "22" | "23" | "44" | "54" | "P0", _) => {
                Error::Failed(format!("{server} refuses a row: {reason}"))
            }
            // The connection, a rollback, resources, an operator, the system; a lock, a standby, an idle
            // timeout.
            ("08" | "40" | "53" | "57" | "58", _) | (_, "55P03" | "25006" | "25P03") => {
                Error::Unavailable(format!("{server} is not ready: {reason}"))
            }
            (_, "42P10") => {
                Error::Final(format!("{server} has no unique index on the table's PRIMARY KEY; create one"))
            }
            _ => Error::Final(format!("{server} refuses the job: {reason}")),
        }
    }
}

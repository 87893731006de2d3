//! A connection that knows its table, and from the database's errors to ours.

use isobar_dataflow::{Error, Field, Result, Sandbox, Type, nearest};
use postgres::Client;
use postgres::config::Host;

use super::Parameters;
use crate::explain;

pub struct Connection {
    pub client: Client,
    pub server: Server,
    /// Quoted, and with its schema if it needs one.
    pub table: String,
    /// One for each that the job's table declares.
    pub columns: Vec<Column>,
}

/// Its name and type are as a statement must spell them. The type has no length, since a cast to one would cut text short.
pub struct Column {
    pub name: String,
    pub kind: String,
}

/// What messages call the database.
#[derive(Clone)]
pub struct Server(String);

impl Connection {
    pub fn open(table: &Parameters, sandbox: Option<&Sandbox>) -> Result<Self> {
        let mut route = table.address.route(sandbox).map_err(Error::Final)?;
        let tls = route
            .tls()
            .map_err(|error| Error::Final(format!("cannot use the URL's 'sslrootcert': {error}")))?;
        let Some(Host::Tcp(host)) = route.config.get_hosts().first() else {
            unreachable!("invariant: a route has a host")
        };
        let server =
            Server(format!("PostgreSQL at {host}:{}", route.config.get_ports().first().unwrap_or(&5432)));
        let judge = |error| server.judge(&error);
        let mut client = route.config.connect(tls).map_err(judge)?;
        client.batch_execute("SET TIME ZONE 'UTC'; SET extra_float_digits = 3").map_err(judge)?;
        if let Some(schemas) = &route.schemas {
            client.execute("SELECT set_config('search_path', $1, false)", &[schemas]).map_err(judge)?;
        }
        let catalog = "SELECT attrelid::regclass::text, attname::text, quote_ident(attname), format_type(atttypid, -1) \
                       FROM pg_attribute WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped";
        let found = client.query(catalog, &[&table.table]).map_err(judge)?;
        let absent = || {
            Error::Final(format!(
                "{} has no table {}; create it, or check 'table-name'",
                server.0, table.table
            ))
        };
        let name: String = found.first().ok_or_else(absent)?.get(0);
        let column = |Field { name: wanted, .. }: &Field| {
            // Flink does not quote names, so the database takes them in lower case.
            let named = |wanted: &str| found.iter().find(|it| it.get::<_, &str>(1) == wanted);
            let row = named(wanted).or_else(|| named(&wanted.to_lowercase())).ok_or_else(|| {
                let (near, _) = nearest(wanted, found.iter().map(|it| it.get(1))).unwrap_or_default();
                Error::Final(format!("{} has no column `{wanted}`; the nearest is `{near}`", table.name()))
            })?;
            Ok(Column { name: row.get(2), kind: row.get(3) })
        };
        Ok(Self {
            columns: table.columns.iter().map(column).collect::<Result<_>>()?,
            client,
            server,
            table: name,
        })
    }

    /// An expression that gives a row of the table, called `t`, as a JSON object of these columns.
    pub fn as_json(&self, fields: &[Field], wanted: &[usize]) -> String {
        let column = |at: &usize| {
            let (name, label) = (&self.columns[*at].name, fields[*at].name.replace('"', "\"\""));
            match fields[*at].kind {
                Type::Bytes => format!("translate(encode(t.{name}, 'base64'), E'\\n', '') AS \"{label}\""),
                Type::String => format!("t.{name}::text AS \"{label}\""),
                _ => format!("t.{name} AS \"{label}\""),
            }
        };
        format!(
            "(SELECT row_to_json(r)::text FROM (SELECT {}) r)",
            Vec::from_iter(wanted.iter().map(column)).join(", ")
        )
    }

    /// Calls the arrays that are bound for these columns `u`. Also gives each element, cast to its column's type.
    pub fn unnest(&self, columns: &[usize]) -> (String, Vec<String>) {
        let list = |item: fn(usize) -> String| Vec::from_iter((1..=columns.len()).map(item)).join(", ");
        let from = format!(
            "unnest({}) WITH ORDINALITY u({}, n)",
            list(|n| format!("${n}::text[]")),
            list(|n| format!("v{n}"))
        );
        (from, columns.iter().zip(1..).map(|(at, n)| format!("u.v{n}::{}", self.columns[*at].kind)).collect())
    }

    /// Holds where these columns of `t` equal the `values`.
    pub fn matching(&self, columns: &[usize], values: &[String]) -> String {
        let equal = |(at, value): (&usize, &String)| format!("t.{} = {value}", self.columns[*at].name);
        Vec::from_iter(columns.iter().zip(values).map(equal)).join(" AND ")
    }
}

impl Server {
    /// A row's own fault is [`Error::Failed`].
    pub fn judge(&self, error: &postgres::Error) -> Error {
        let (server, reason) = (&self.0, explain(error));
        let Some(answer) = error.as_db_error() else {
            return match ["certificate", "configuration", "authentication", "does not support TLS"]
                .iter()
                .any(|it| reason.contains(it))
            {
                true => Error::Final(format!("cannot connect to {server}: {reason}")),
                false => Error::Unavailable(format!("{server} does not answer: {reason}")),
            };
        };
        let (code, detail) =
            (answer.code().code(), answer.detail().map(|it| format!(" ({it:.300})")).unwrap_or_default());
        let reason = format!("{}{detail}", answer.message());
        match (&code[..2], code) {
            ("21" | "22" | "23" | "44" | "54" | "P0", _) => {
                Error::Failed(format!("{server} refuses a row: {reason}"))
            }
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

//! Text in other forms: digests, Base64, hexadecimal, bytes and URLs.

use std::sync::LazyLock;

use base64::prelude::*;
use isobar_types::{Type, Value};
use regex::Regex;
use sha2::Digest;

use super::signature::Takes::{Any, Binary, Integer, Text};
use super::signature::{Function, function};
use super::{ArgumentRow, Outcome};
use crate::CallError;

/// The grammar of RFC 3986, with a group for each part that `PARSE_URL` can name.
static URL: LazyLock<Regex> = LazyLock::new(|| {
    let authority = r"(?<AUTHORITY>(?:(?<USERINFO>[^/?#@]*)@)?(?<HOST>\[[^\]]*\]|[^:/?#]*)(?<port>[^/?#]*))";
    let rest = r"(?<FILE>(?<PATH>[^?#]*)(?:\?(?<QUERY>[^#]*))?)(?:#(?<REF>.*))?";
    Regex::new(&format!("(?s)^(?<PROTOCOL>[^:/?#]+):(?://{authority})?{rest}$"))
        .expect("invariant: it is valid")
});
/// The schemes that Java knows, which need no `//`.
const SCHEMES: [&str; 6] = ["http", "https", "ftp", "file", "jar", "mailto"];

pub fn all() -> Vec<Function> {
    let text = |names, parameters, body| function(names, parameters, Type::String, body);
    vec![
        text("MD5", &[Binary], digest::<md5::Md5>),
        text("SHA1", &[Binary], digest::<sha1::Sha1>),
        text("SHA224", &[Binary], digest::<sha2::Sha224>),
        text("SHA256", &[Binary], digest::<sha2::Sha256>),
        text("SHA384", &[Binary], digest::<sha2::Sha384>),
        text("SHA512", &[Binary], digest::<sha2::Sha512>),
        text("SHA2", &[Binary, Integer], |row| match row.integer(1) {
            224 => digest::<sha2::Sha224>(row),
            256 => digest::<sha2::Sha256>(row),
            384 => digest::<sha2::Sha384>(row),
            512 => digest::<sha2::Sha512>(row),
            other => Err(CallError::new(format!("the length must be 224, 256, 384 or 512, and is {other}"))),
        }),
        text("HEX", &[Any], |row| match (row.values[0].bytes(), row.kind(0).is_integer()) {
            (Some(bytes), _) => Ok(hex::encode_upper(bytes).into()),
            (_, true) => Ok(format!("{:X}", row.integer(0)).into()),
            _ => Err(CallError::new(format!(
                "the argument must be text or a whole number, and is {}",
                row.kind(0)
            ))),
        }),
        text("TO_BASE64", &[Binary], |row| {
            Ok(row.values[0].bytes().map(|bytes| BASE64_STANDARD.encode(bytes)).into())
        }),
        text("FROM_BASE64", &[Text], |row| {
            let bytes = BASE64_STANDARD
                .decode(row.text(0))
                .map_err(|_| CallError::new(format!("'{:.80}' is not Base64", row.text(0))))?;
            Ok(String::from_utf8_lossy(&bytes).into_owned().into())
        }),
        function("ENCODE", &[Text, Text], Type::Bytes, |row| {
            in_utf8(row, Value::Bytes(row.text(0).as_bytes().into()))
        }),
        text("DECODE", &[Binary, Text], |row| {
            let decoded = row.values[0].bytes().map(|bytes| String::from_utf8_lossy(bytes).into_owned());
            in_utf8(row, decoded.into())
        }),
        text("URL_ENCODE", &[Text], |row| {
            Ok(form_urlencoded::byte_serialize(row.text(0).as_bytes()).collect::<String>().into())
        }),
        text("URL_DECODE", &[Text], url_decode),
        text("PARSE_URL", &[Text, Text, Text], url_part).optional(1),
    ]
}

fn digest<'a, D: Digest>(row: &ArgumentRow<'a>) -> Outcome<'a> {
    Ok(row.values[0].bytes().map(|bytes| hex::encode(D::digest(bytes))).into())
}

/// Gives `result` if the second argument names UTF-8.
fn in_utf8<'a>(row: &ArgumentRow, result: Value<'a>) -> Outcome<'a> {
    match row.text(1) {
        charset if charset.eq_ignore_ascii_case("UTF-8") => Ok(result),
        other => {
            Err(CallError::new(format!("the character set '{other}' is not supported; only 'UTF-8' is")))
        }
    }
}

/// NULL if a `%` is not followed by two hexadecimal digits.
fn url_decode<'a>(row: &ArgumentRow<'a>) -> Outcome<'a> {
    let text = row.text(0);
    let is_escape = |rest: &str| {
        rest.as_bytes().first_chunk::<2>().is_some_and(|digits| digits.iter().all(u8::is_ascii_hexdigit))
    };
    if !text.split('%').skip(1).all(is_escape) {
        return Ok(Value::Null);
    }
    // With its separators escaped, the whole text is one name in a form.
    let one_name = text.replace('&', "%26").replace('=', "%3D");
    Ok(form_urlencoded::parse(one_name.as_bytes()).map(|(name, _)| name).collect::<String>().into())
}

/// Whether what follows a URL's host is nothing, or a colon and digits.
fn is_port(text: &str) -> bool {
    text.is_empty()
        || text.strip_prefix(':').is_some_and(|digits| digits.bytes().all(|byte| byte.is_ascii_digit()))
}

/// With a third argument, the value of that key in the query.
fn url_part<'a>(row: &ArgumentRow<'a>) -> Outcome<'a> {
    let url = row.text(0).trim_matches(|character| character <= ' ');
    let Some(parts) = URL.captures(url) else { return Ok(Value::Null) };
    let protocol = parts["PROTOCOL"].to_lowercase();
    let is_valid = match parts.name("port") {
        Some(port) => is_port(port.as_str()),
        None => SCHEMES.contains(&protocol.as_str()),
    };
    let part = match row.text(1) {
        _ if !is_valid => None,
        "PROTOCOL" if row.values.len() == 2 => return Ok(protocol.into()),
        "HOST" => Some(parts.name("HOST").map_or("", |host| host.as_str())),
        "port" => None,
        name => parts.name(name).map(|part| part.as_str()),
    };
    if row.values.len() == 2 {
        return Ok(part.into());
    }
    let value_in =
        |query: &'a str| query.split('&').find_map(|pair| pair.strip_prefix(row.text(2))?.strip_prefix('='));
    Ok(part.filter(|_| row.text(1) == "QUERY").and_then(value_in).into())
}

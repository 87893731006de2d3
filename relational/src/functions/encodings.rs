//! Text in other forms: digests, Base64, hexadecimal, bytes and URLs.

use std::sync::LazyLock;

use base64::prelude::*;
use isobar_types::{Type, Value};
use regex::Regex;
use sha2::Digest;

use super::signature::Takes::{Any, Binary, Integer, Text};
use super::signature::{Function, function};
use super::{Outcome, Row};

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
            other => Err(format!("the length must be 224, 256, 384 or 512, and is {other}")),
        }),
        text("HEX", &[Any], |row| match (row.values[0].bytes(), row.kind(0).is_integer()) {
            (Some(bytes), _) => Ok(hex::encode_upper(bytes).into()),
            (_, true) => Ok(format!("{:X}", row.integer(0)).into()),
            _ => Err(format!("the argument must be text or a whole number, and is {}", row.kind(0))),
        }),
        text("TO_BASE64", &[Binary], |row| {
            Ok(row.values[0].bytes().map(|bytes| BASE64_STANDARD.encode(bytes)).into())
        }),
        text("FROM_BASE64", &[Text], |row| {
            let bytes = BASE64_STANDARD
                .decode(row.text(0))
                .map_err(|_| format!("'{:.80}' is not Base64", row.text(0)))?;
            Ok(String::from_utf8_lossy(&bytes).into_owned().into())
        }),
        function("ENCODE", &[Text, Text], Type::Bytes, |row| {
            in_utf8(row, Value::Bytes(row.text(0).as_bytes().into()))
        }),
        text("DECODE", &[Binary, Text], |row| {
            in_utf8(
                row,
                row.values[0].bytes().map(|bytes| String::from_utf8_lossy(bytes).into_owned()).into(),
            )
        }),
        text("URL_ENCODE", &[Text], |row| {
            Ok(form_urlencoded::byte_serialize(row.text(0).as_bytes()).collect::<String>().into())
        }),
        text("URL_DECODE", &[Text], |row| {
            let is_escape = |rest: &str| {
                rest.as_bytes().first_chunk::<2>().is_some_and(|it| it.iter().all(u8::is_ascii_hexdigit))
            };
            if !row.text(0).split('%').skip(1).all(is_escape) {
                return Ok(Value::Null);
            }
            let one_name = row.text(0).replace('&', "%26").replace('=', "%3D");
            Ok(form_urlencoded::parse(one_name.as_bytes()).map(|(name, _)| name).collect::<String>().into())
        }),
        text("PARSE_URL", &[Text, Text, Text], url_part).optional(1),
    ]
}

fn digest<'a, D: Digest>(row: &Row<'a>) -> Outcome<'a> {
    Ok(row.values[0].bytes().map(|bytes| hex::encode(D::digest(bytes))).into())
}

fn in_utf8<'a>(row: &Row, result: Value<'a>) -> Outcome<'a> {
    match row.text(1) {
        charset if charset.eq_ignore_ascii_case("UTF-8") => Ok(result),
        other => Err(format!("the character set '{other}' is not supported; only 'UTF-8' is")),
    }
}

/// With a third argument, the value of that key in the query.
fn url_part<'a>(row: &Row<'a>) -> Outcome<'a> {
    let Some(parts) = URL.captures(row.text(0).trim_matches(|it| it <= ' ')) else { return Ok(Value::Null) };
    let protocol = parts["PROTOCOL"].to_lowercase();
    let is_valid = match parts.name("port") {
        Some(port) => {
            port.is_empty()
                || port
                    .as_str()
                    .strip_prefix(':')
                    .is_some_and(|it| it.bytes().all(|byte| byte.is_ascii_digit()))
        }
        None => SCHEMES.contains(&protocol.as_str()),
    };
    let part = match row.text(1) {
        _ if !is_valid => None,
        "PROTOCOL" if row.values.len() == 2 => return Ok(protocol.into()),
        "HOST" => Some(parts.name("HOST").map_or("", |host| host.as_str())),
        "port" => None,
        name => parts.name(name).map(|part| part.as_str()),
    };
    let value_in =
        |query: &'a str| query.split('&').find_map(|pair| pair.strip_prefix(row.text(2))?.strip_prefix('='));
    Ok((if row.values.len() == 2 {
        part
    } else {
        part.filter(|_| row.text(1) == "QUERY").and_then(value_in)
    })
    .into())
}

//! Hides the secrets that are written out in a script.

use std::ops::Range;

use isobar_security::secrets;
use isobar_sql::Position;
use regex::Regex;

/// An option that no connector declares, or that is mistyped, counts as secret if its key has one of these in it.
const SECRET: &str = r"pass?w|secret|token|jaas|credential|access-key|user.info|ssl\.key\.pem";

/// Where the values are that look secret: in an option of SQL, in YAML or in a URL. A secret's name is none.
pub fn find_secrets(script: &str) -> Vec<Range<usize>> {
    let declared =
        Vec::from_iter(isobar_connectors::secret_options().iter().map(|key| regex::escape(key))).join("|");
    let option = format!(r"'[^']*(?:{declared}|{SECRET})[^']*'\s*=\s*'((?:[^']|'')*)");
    let name = format!(r"[\w.-]*(?:{declared}|{SECRET})[\w.-]*");
    // The value may lack its equals sign, or have the wrong quotes or none.
    let mistyped =
        format!(r#"'{name}'\s*'((?:[^']|'')*)|'{name}'\s*=?\s*"([^"]*)|'{name}'\s*=\s*([^\s,)]*)"#);
    // A block goes on until the next key.
    let value = r#"([|>][-+]?(?:\n[ \t]+[^:\n]*$)+|"(?:[^"\\\n]|\\.)*"|'(?:[^'\n]|'')*'|[^\n]+)"#;
    let in_yaml = format!(r#"{name}["']?(?::[ \t]+|,?\s+value:[ \t]+){value}"#);
    let in_urls = r"[?&;]password=((?:[^&']|'')*)|://[^/:@'\s]*:([^/@'\s]*)@";
    let pattern = Regex::new(&format!("(?im){option}|{mistyped}|{in_yaml}|{in_urls}"))
        .expect("invariant: the pattern is valid");
    let is_name = |value: &str| {
        let inner =
            value.trim_matches(['\'', '"']).strip_prefix("${").and_then(|rest| rest.strip_suffix('}'));
        inner.is_some_and(|inner| inner.starts_with(secrets::PREFIX) && !inner.contains('}'))
    };
    let values = pattern.captures_iter(script).filter_map(|found| found.iter().skip(1).flatten().next());
    values.filter(|value| !value.is_empty() && !is_name(value.as_str())).map(|value| value.range()).collect()
}

/// With stars for each secret, so that every character keeps its place.
pub fn without_secrets(script: &str) -> String {
    let mut secrets = find_secrets(script).into_iter().peekable();
    let mask = |(at, character): (usize, char)| {
        while secrets.next_if(|secret| secret.end <= at).is_some() {}
        if character != '\n' && secrets.peek().is_some_and(|secret| secret.contains(&at)) {
            '*'
        } else {
            character
        }
    };
    script.char_indices().map(mask).collect()
}

/// A message about this place in the script, without the secret that is there, if one is.
pub fn without_secret_at(script: &str, Position { line, column }: Position, message: &str) -> String {
    let masked = without_secrets(script);
    let [written, shown] =
        [script, &masked].map(|text| text.lines().nth(line - 1).unwrap_or_default().chars());
    let from_quote =
        written.zip(shown).skip(column.saturating_sub(1)).skip_while(|(written, _)| "'\"".contains(*written));
    let secret = String::from_iter(
        from_quote.map_while(|(written, shown)| (shown == '*' && written != '*').then_some(written)),
    );
    if secret.is_empty() { message.to_owned() } else { message.replace(&secret, "***") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_hidden_whole_and_nothing_else_is() {
        for (written, shown) in [
            ("'Password' = 'aé''cd', 'user' = 'me'", "'Password' = '******', 'user' = 'me'"),
            (
                "'url' = 'jdbc:x://h:1/d?password=abc&ssl=true'",
                "'url' = 'jdbc:x://h:1/d?password=***&ssl=true'",
            ),
            ("'url' = 'https://me:abc@host:1/'", "'url' = 'https://me:***@host:1/'"),
            ("'my password ' = 'abc'", "'my password ' = '***'"),
            ("'password' = '${ISOBAR_SECRET_DB}'", "'password' = '${ISOBAR_SECRET_DB}'"),
            ("  db.password: a b\n  user: me", "  db.password: ***\n  user: me"),
            ("{token: \"a\", user: me}", "{token: ***, user: me}"),
            ("- name: password\n  value: abc", "- name: password\n  value: ***"),
            ("secret: |\n a\n b\nuser: me", "secret: *\n**\n**\nuser: me"),
            ("'token' = 'a\nb", "'token' = '*\n*"),
        ] {
            assert_eq!(without_secrets(written), shown);
        }
    }
}

//! Hides the secrets that are written out in a script.

use isobar_sql::Position;
use regex::{Captures, Regex};

/// An option that no connector declares, or that is mistyped, counts as secret if its key has one of these in it.
const SECRET: &str = r"pass?w|secret|token|jaas|credential|access-key|user.info|ssl\.key\.pem";

/// With stars for each value that looks secret, in an option or a URL, so that every character keeps its place.
pub fn without_secrets(script: &str) -> String {
    let declared =
        Vec::from_iter(isobar_connectors::secret_options().iter().map(|key| regex::escape(key))).join("|");
    let option = format!(r"('[^']*(?:{declared}|{SECRET})[^']*'\s*=\s*')((?:[^']|'')*)()");
    // The value may lack its equals sign, or have the wrong quotes or none.
    let key = format!(r"'[\w.-]*(?:{declared}|{SECRET})[\w.-]*'");
    let mistyped =
        format!(r#"({key}\s*')((?:[^']|'')*)()|({key}\s*=?\s*")([^"]*)()|({key}\s*=\s*)([^\s,)]*)()"#);
    let in_urls = r"([?&;]password=)((?:[^&']|'')*)()|(://[^/:@'\s]*:)([^/@'\s]*)(@)";
    let pattern =
        Regex::new(&format!("(?i){option}|{mistyped}|{in_urls}")).expect("invariant: the pattern is valid");
    let mask = |found: &Captures| {
        let (_, [before, secret, after]) = found.extract();
        let stars = String::from_iter(
            secret.chars().map(|character| if character == '\n' { character } else { '*' }),
        );
        format!("{before}{stars}{after}")
    };
    pattern.replace_all(script, mask).into_owned()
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
            ("'token' = 'a\nb", "'token' = '*\n*"),
        ] {
            assert_eq!(without_secrets(written), shown);
        }
    }
}

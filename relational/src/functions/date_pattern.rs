//! Java's date patterns, such as `yyyy-MM-dd'T'HH:mm`, by way of chrono's.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt::Write;
use std::rc::Rc;

use chrono::NaiveDateTime;
use chrono::format::{Item, Parsed, StrftimeItems};

/// How many translated patterns a thread keeps.
const CACHED: usize = 64;

type Items = Rc<[Item<'static>]>;

pub fn format(time: NaiveDateTime, pattern: &str) -> Result<String, String> {
    let mut out = String::new();
    write!(out, "{}", time.and_utc().format_with_items(translate(pattern)?.iter()))
        .map_err(|error| error.to_string())?;
    Ok(out)
}

/// Fields that the pattern lacks are those of 1970-01-01 00:00. `None` if the text does not match.
pub fn parse(text: &str, pattern: &str) -> Result<Option<NaiveDateTime>, String> {
    let mut parsed = Parsed::new();
    if chrono::format::parse(&mut parsed, text, translate(pattern)?.iter()).is_err() {
        return Ok(None);
    }
    // Setting a field that was read fails and changes nothing.
    if parsed.year_mod_100().is_none() {
        let _ = parsed.set_year(1970);
    }
    if parsed.ordinal().is_none() {
        let _ = (parsed.set_month(1), parsed.set_day(1));
    }
    let _ = (parsed.set_ampm(false), parsed.set_hour12(12), parsed.set_minute(0), parsed.set_second(0));
    Ok(parsed.to_naive_date().and_then(|date| Ok(date.and_time(parsed.to_naive_time()?))).ok())
}

pub fn translate(pattern: &str) -> Result<Items, String> {
    thread_local!(static CACHE: RefCell<HashMap<String, Items>> = RefCell::default());
    CACHE.with_borrow_mut(|cache| {
        if let Some(items) = cache.get(pattern) {
            return Ok(items.clone());
        }
        let items =
            StrftimeItems::new(&to_strftime(pattern)?).parse_to_owned().map_err(|error| error.to_string())?;
        if cache.len() == CACHED {
            cache.clear();
        }
        Ok(cache.entry(pattern.to_owned()).or_insert(items.into()).clone())
    })
}

fn to_strftime(pattern: &str) -> Result<String, String> {
    let (mut characters, mut out, mut quoted) = (pattern.chars().peekable(), String::new(), false);
    while let Some(character) = characters.next() {
        match character {
            '\'' if characters.next_if_eq(&'\'').is_some() => out.push('\''),
            '\'' => quoted = !quoted,
            '%' => out += "%%",
            letter if letter.is_ascii_alphabetic() && !quoted => {
                let count = 1 + std::iter::from_fn(|| characters.next_if_eq(&letter)).count();
                out += field(letter, count).ok_or_else(|| {
                    let letters = letter.to_string().repeat(count);
                    format!("`{letters}` in the date pattern '{pattern}' is not supported; put plain text in quotes")
                })?;
            }
            _ => out.push(character),
        }
    }
    Ok(out)
}

fn field(letter: char, count: usize) -> Option<&'static str> {
    let choices: &[&str] = match letter {
        'y' | 'u' => &["%Y", "%y", "%Y", "%Y"],
        'Y' => &["%G", "%g", "%G", "%G"],
        'Q' => &["%q"],
        'M' | 'L' => &["%-m", "%m", "%b", "%B"],
        'w' => &["%-V", "%V"],
        'D' => &["%-j", "", "%j"],
        'd' => &["%-d", "%d"],
        'E' => &["%a", "%a", "%a", "%A"],
        'a' => &["%p"],
        'H' => &["%-H", "%H"],
        'h' => &["%-I", "%I"],
        'm' => &["%-M", "%M"],
        's' => &["%-S", "%S"],
        'S' => &["", "", "%3f", "", "", "%6f", "", "", "%9f"],
        _ => &[],
    };
    choices.get(count - 1).copied().filter(|choice| !choice.is_empty())
}

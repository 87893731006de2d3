//! Numbers as people write them, with a decimal comma, digits in groups or a currency sign.

use std::borrow::Cow;

const CURRENCY_SIGNS: &str = "$€£¥￥₹₩₽₺₪₫₴₦₱฿";

/// What stands between a number's whole part and its fraction.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DecimalMark {
    /// The user has said which.
    Given(char),
    /// A point, unless the number has no other reading than with a comma.
    PointOrComma,
    /// The same between commas, where a comma that stands alone may be a slip.
    Point,
}

/// Gives `parse` the number in its plain form, if it has just one reading.
#[inline]
pub fn read<T>(text: &str, mark: DecimalMark, parse: impl Fn(&str) -> Option<T>) -> Option<T> {
    if mark != DecimalMark::Given(',')
        && let Some(number) = parse(text)
    {
        return Some(number);
    }
    let is_money = text.contains(|character| CURRENCY_SIGNS.contains(character));
    let text = &*in_ascii(&without_ornaments(text));
    // Few prices have three decimals, so such a point may well mark thousands.
    if is_money && !matches!(mark, DecimalMark::Given(_)) && may_have_thousands_point(text) {
        return None;
    }
    let plain = match (mark, plain(text, '.', ','), plain(text, ',', '.')) {
        (DecimalMark::Given(','), ..) if !text.contains('.') => text.replace(',', "."),
        (DecimalMark::Given(','), _, with_comma) => with_comma?,
        (DecimalMark::Given(_), with_point, _) | (_, with_point, None) => with_point?,
        (DecimalMark::Point, None, with_comma) => with_comma.filter(|_| text.contains('.'))?,
        (DecimalMark::PointOrComma, None, with_comma) => with_comma?,
        (_, Some(with_point), Some(with_comma)) if with_point == with_comma => with_point,
        (_, Some(_), Some(_)) => return None,
    };
    parse(&plain)
}

/// Whether it is a number only if its comma is the decimal mark.
pub fn has_decimal_comma(text: &str) -> bool {
    text.contains(',') && {
        let text = without_ornaments(text);
        plain(&text, '.', ',').is_none() && plain(&text, ',', '.').is_some()
    }
}

/// Whether its points could stand between groups of digits, as in `1.234`.
pub fn may_have_thousands_point(text: &str) -> bool {
    text.contains('.') && !text.contains(',') && plain(&without_ornaments(text), ',', '.').is_some()
}

/// With ASCII for full-width characters, and without one currency sign before or after the digits.
pub fn without_ornaments(text: &str) -> Cow<'_, str> {
    /// How far the full-width forms are from their ASCII characters.
    const FULL_WIDTH: u32 = '０' as u32 - '0' as u32;
    let narrow = |character| match character {
        '！'..='～' => char::from_u32(character as u32 - FULL_WIDTH).unwrap_or(character),
        _ => character,
    };
    let text = text.trim();
    let text = if text.is_ascii() { Cow::Borrowed(text) } else { text.chars().map(narrow).collect() };
    let has_digit = |part: &str| part.bytes().any(|byte| byte.is_ascii_digit());
    match text.split_once(|character| CURRENCY_SIGNS.contains(character)) {
        Some((before, after)) if has_digit(before) != has_digit(after) => {
            [before.trim(), after.trim()].concat().into()
        }
        _ => text,
    }
}

/// With a leading `-` for any sign of a negative amount, and without spaces between groups of three digits.
fn in_ascii(text: &str) -> String {
    let bracketed = text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
    let negated = bracketed.or(text.strip_prefix('−')).or(text.strip_suffix('-'));
    let groups = Vec::from_iter(negated.unwrap_or(text).split([' ', '\u{a0}', '\u{202f}', '\'', '’']));
    let digits = |group: &str| group.bytes().take_while(u8::is_ascii_digit).count();
    if groups[0].len() > 4 && groups.len() > 1 || groups[1..].iter().any(|group| digits(group) != 3) {
        return text.to_owned();
    }
    format!("{}{}", if negated.is_some() { "-" } else { "" }, groups.concat())
}

/// `None` unless any groups of digits are of three, and before the fraction.
fn plain(text: &str, mark: char, separator: char) -> Option<String> {
    let (whole, fraction) =
        text.split_once(mark).map_or((text, None), |(whole, fraction)| (whole, Some(fraction)));
    let mut groups = whole.trim_start_matches(['-', '+']).split(separator);
    let first = groups.next()?;
    let is_grouped =
        (1..=3).contains(&first.len()) && !first.starts_with('0') && groups.all(|group| group.len() == 3);
    if whole.contains(separator) && !is_grouped
        || fraction.is_some_and(|digits| digits.contains([mark, separator]))
    {
        return None;
    }
    let whole = whole.replace(separator, "");
    Some(fraction.map_or(whole.clone(), |fraction| format!("{whole}.{fraction}")))
}

#[cfg(test)]
mod tests {
    use super::DecimalMark::*;
    use super::*;

    #[test]
    fn only_a_number_with_one_reading_is_read() {
        for (text, mark, expected) in [
            ("1,5", PointOrComma, Some(1.5)),
            ("0,125", PointOrComma, Some(0.125)),
            ("1,500", PointOrComma, None),
            ("1,5", Point, None),
            ("-1.234,5", Point, Some(-1234.5)),
            ("1,234.5", Point, Some(1234.5)),
            ("1,234,567", Point, Some(1_234_567.0)),
            ("1,23,4", Point, None),
            ("1,500", Given(','), Some(1.5)),
            ("1,500", Given('.'), Some(1500.0)),
            ("1.5", Given(','), None),
            ("1.500", Given(','), Some(1500.0)),
            ("(7.25)", Point, Some(-7.25)),
            ("7.25-", Point, Some(-7.25)),
            ("−7", Point, Some(-7.0)),
            ("1\u{a0}234,50", PointOrComma, Some(1234.5)),
            ("1 23", Point, None),
            ("(-7)", Point, None),
            ("－１２．５", Point, Some(-12.5)),
            ("-$1,234.50", Point, Some(-1234.5)),
            ("($7.25)", Point, Some(-7.25)),
            ("1.234,50 €", PointOrComma, Some(1234.5)),
            ("€1.234", Point, None),
            ("$1.234", Given('.'), Some(1.234)),
            ("1$2", Point, None),
            ("$$2", Point, None),
            ("12%", Point, None),
        ] {
            assert_eq!(read(text, mark, |number| number.parse::<f64>().ok()), expected, "{text}");
        }
    }
}

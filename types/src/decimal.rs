//! Exact decimal numbers: digits in an `i128`, with the scale kept in the type.
//!
//! Rounding is half away from zero, and a number too long for its precision is `None`, as in Flink.

use std::cmp::Ordering;

use arrow::datatypes::i256;

/// The most digits that a decimal can have, as in Flink. They fit an `i128`.
pub const MAX_PRECISION: u8 = 38;
/// An `f64` holds the powers of ten exactly up to this one.
const MAX_EXACT_POWER: u8 = 22;
const FLOAT_POWERS: [f64; MAX_EXACT_POWER as usize + 1] = {
    let mut powers = [1.0; _];
    let mut at = 1;
    while at < powers.len() {
        powers[at] = powers[at - 1] * 10.0;
        at += 1;
    }
    powers
};
/// Java writes a number with a lower exponent than this in scientific notation.
const LOWEST_PLAIN_EXPONENT: i64 = -6;

/// Panics for an exponent over [`MAX_PRECISION`].
#[inline]
pub fn power_of_ten(exponent: u8) -> i128 {
    static POWERS: [i128; MAX_PRECISION as usize + 1] = {
        let mut powers = [1; _];
        let mut at = 1;
        while at < powers.len() {
            powers[at] = powers[at - 1] * 10;
            at += 1;
        }
        powers
    };
    POWERS[usize::from(exponent)]
}

/// The digits, if there are at most `precision` of them.
#[inline]
pub fn fit(digits: i128, precision: u8) -> Option<i128> {
    (digits.unsigned_abs() < power_of_ten(precision).unsigned_abs()).then_some(digits)
}

/// `digits × 10^shift ÷ divisor`, rounded once.
pub fn scaled_quotient(digits: i256, shift: i32, divisor: i128) -> Option<i128> {
    let power = i256::from_i128(10).checked_pow(shift.unsigned_abs())?;
    let (dividend, divisor) = match shift {
        0.. => (digits.checked_mul(power)?, i256::from_i128(divisor)),
        _ => (digits, i256::from_i128(divisor).checked_mul(power)?),
    };
    let quotient = dividend.checked_div(divisor)?;
    let remainder = dividend.checked_rem(divisor)?.wrapping_abs();
    let round_away = remainder >= divisor.wrapping_abs() - remainder;
    (if round_away { quotient + dividend.signum() * divisor.signum() } else { quotient }).to_i128()
}

/// `dividend ÷ divisor`, rounded. `None` for a divisor of zero.
#[inline]
pub fn quotient(dividend: i128, divisor: i128) -> Option<i128> {
    // Dividing 64 bits is one instruction, and dividing 128 a long call.
    let whole = match (i64::try_from(dividend), i64::try_from(divisor)) {
        (Ok(dividend), Ok(divisor)) if divisor != -1 => dividend.checked_div(divisor)?.into(),
        _ => dividend.checked_div(divisor)?,
    };
    let remainder = (dividend - whole * divisor).unsigned_abs();
    let rounds_away = remainder >= divisor.unsigned_abs() - remainder;
    Some(whole + i128::from(rounds_away) * dividend.signum() * divisor.signum())
}

/// The same number at another scale, rounded. `None` if it overflows.
#[inline]
pub fn rescale(digits: i128, from: u8, to: u8) -> Option<i128> {
    match to.cmp(&from) {
        Ordering::Equal => Some(digits),
        Ordering::Greater => digits.checked_mul(power_of_ten(to - from)),
        Ordering::Less => quotient(digits, power_of_ten(from - to)),
    }
}

/// Reads `-12.50` or `1e3` at the given scale. Returns `None` for anything else, or past 38 digits.
pub fn parse(text: &str, scale: u8) -> Option<i128> {
    let (mantissa, exponent) = match text.split_once(['e', 'E']) {
        Some((mantissa, exponent)) => (mantissa, i64::from(exponent.parse::<i16>().ok()?)),
        None => (text, 0),
    };
    let unsigned = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let mut written = whole.bytes().chain(fraction.bytes());
    if whole.len() + fraction.len() == 0 || !written.clone().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let kept = whole.len() as i64 + exponent + i64::from(scale);
    let mut digits = 0_i128;
    for _ in 0..kept {
        digits = digits.checked_mul(10)?.checked_add(written.next().map_or(0, |byte| byte - b'0').into())?;
    }
    let round_away = kept >= 0 && written.next().is_some_and(|byte| byte >= b'5');
    let digits = fit(digits.checked_add(round_away.into())?, MAX_PRECISION)?;
    Some(if mantissa.starts_with('-') { -digits } else { digits })
}

/// Writes every digit of the scale and no exponent, as in `-0.050`.
pub fn write(digits: i128, scale: u8, out: &mut String) {
    let mut buffer = itoa::Buffer::new();
    if digits < 0 {
        out.push('-');
    }
    write_with_point(buffer.format(digits.unsigned_abs()), scale.into(), out);
}

/// Writes `digits` × 10^−`scale` as Java's `BigDecimal` does: with an exponent if the scale is negative, or the
/// number is below 0.000001.
pub(crate) fn write_as_java(is_negative: bool, digits: &str, scale: i64, out: &mut String) {
    let digits = match digits.trim_start_matches('0') {
        "" => "0",
        significant => significant,
    };
    let exponent = digits.len() as i64 - 1 - scale;
    if is_negative && digits != "0" {
        out.push('-');
    }
    if scale < 0 || exponent < LOWEST_PLAIN_EXPONENT {
        let (first, others) = digits.split_at(1);
        out.extend([first, if others.is_empty() { "" } else { "." }, others, &format!("E{exponent:+}")]);
        return;
    }
    write_with_point(digits, scale as usize, out);
}

/// Writes the digits with a point before the last `scale` of them.
#[inline]
fn write_with_point(digits: &str, scale: usize, out: &mut String) {
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale));
    out.push_str(if whole.is_empty() { "0" } else { whole });
    if scale > 0 {
        out.push('.');
        out.extend(std::iter::repeat_n('0', scale - fraction.len()));
        out.push_str(fraction);
    }
}

/// The same for a number of any length, as JSON spells it.
pub fn rewrite_as_java(number: &str, out: &mut String) {
    let (mantissa, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
    let Ok(exponent) = exponent.parse::<i32>() else { return out.push_str(number) };
    let unsigned = mantissa.trim_start_matches('-');
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let scale = fraction.len() as i64 - i64::from(exponent);
    write_as_java(mantissa.starts_with('-'), &[whole, fraction].concat(), scale, out);
}

/// The float that is nearest to the decimal.
#[inline]
pub fn to_float(digits: i128, scale: u8) -> f64 {
    // Both operands are exact here, so the quotient is the nearest float.
    if digits.unsigned_abs() < 1 << f64::MANTISSA_DIGITS && scale <= MAX_EXACT_POWER {
        return digits as i64 as f64 / FLOAT_POWERS[usize::from(scale)];
    }
    format!("{digits}e-{scale}").parse().unwrap_or(f64::NAN)
}

/// Rounds the float's shortest decimal form, so that 2.675 gives 2.68 as it does in Java.
pub fn from_float(number: f64, scale: u8) -> Option<i128> {
    parse(&format!("{number:e}"), scale)
}

/// Reads digits in big-endian two's complement, as Java's `BigInteger` has them. `None` if they overflow.
pub fn from_bytes(bytes: &[u8]) -> Option<i128> {
    let sign = if bytes.first().is_some_and(|byte| *byte >= 0x80) { -1 } else { 0 };
    bytes.iter().try_fold(sign, |sum: i128, byte| Some(sum.checked_mul(256)? | i128::from(*byte)))
}

/// The fewest bytes that [`from_bytes`] reads as these digits.
pub fn to_bytes(digits: i128) -> Vec<u8> {
    let spare_bits = if digits < 0 { digits.leading_ones() } else { digits.leading_zeros() } - 1;
    digits.to_be_bytes()[spare_bits as usize / 8..].to_vec()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parsing_rounds_half_away_from_zero() {
        let cases = [("3.99", 40), ("-2.45", -25), ("1e3", 10_000), (".05", 1), ("+8.", 80), ("4e-3", 0)];
        for (text, digits) in cases {
            assert_eq!(parse(text, 1), Some(digits), "{text}");
        }
        for text in ["", "-", "1,250", "1e", "--1", "1e40", "NaN"] {
            assert_eq!(parse(text, 1), None, "{text}");
        }
    }

    #[test]
    fn a_quotient_is_rounded_once_even_when_the_dividend_outgrows_128_bits() {
        assert_eq!(scaled_quotient(i256::from_i128(-2), 2, 3), Some(-67));
        let large = power_of_ten(37);
        assert_eq!(scaled_quotient(i256::from_i128(large), 10, 3 * large), Some(3_333_333_333));
    }

    #[test]
    fn small_numbers_keep_their_leading_zeros() {
        let mut out = String::new();
        write(-5, 3, &mut out);
        assert_eq!(out, "-0.005");
    }
}

//! One pass over a line of plain JSON. It gives up on an escape or a mistake, and leaves those to serde.
//!
//! Lines mostly have the same names in the same order. So each name is first compared with the one that came
//! next last time, which takes no search for its end or for its column.

use std::ops::Range;

use hashbrown::HashMap;
use isobar_types::Type;
use wide::u8x16;

use super::{Member, Members};
use crate::format::cells::Cell;

/// Anything deeper is left to serde, which has its own limit.
const MAX_DEPTH: usize = 32;
/// An object with more names than this is used as a map, and the others are not worth remembering.
const MAX_NAMES: usize = 128;
/// The longest name that is remembered, with its quotes and its colon: two SIMD comparisons.
const NAME_BYTES: usize = 32;

/// What has been seen of the objects at one place in the lines.
#[derive(Default)]
pub struct Shape<'m> {
    members: Option<&'m Members<'m>>,
    names: Vec<Key<'m>>,
    /// Of those, by their spellings.
    positions: HashMap<[u8; NAME_BYTES], usize>,
    /// The position of the name that the last object began with.
    first: usize,
    /// For the values of arrays, and of unwanted names that are not remembered.
    others: Option<Box<Shape<'m>>>,
}

/// A name that an object at this place has had.
struct Key<'m> {
    /// From the opening quote to the colon, and then zeros.
    spelling: [u8; NAME_BYTES],
    length: usize,
    member: Option<&'m Member<'m>>,
    /// The position of the name that last followed it.
    next: usize,
    inner: Shape<'m>,
}

impl<'m> Shape<'m> {
    pub fn new(members: &'m Members<'m>) -> Self {
        Self { members: Some(members), ..Self::default() }
    }

    fn member(&self, name: &[u8]) -> Option<&'m Member<'m>> {
        self.members?.named(name)
    }

    /// The position of the name, which comes after the one at `previous`. `None` if it cannot be remembered.
    #[cold]
    fn learn(&mut self, name: &[u8], spelt: &[u8], previous: Option<usize>) -> Option<usize> {
        let mut spelling = [0; NAME_BYTES];
        spelling.get_mut(..spelt.len())?.copy_from_slice(spelt);
        let at = self.positions.get(&spelling).copied().or_else(|| {
            let at = Some(self.names.len()).filter(|count| *count < MAX_NAMES)?;
            let member = self.member(name);
            self.names.push(Key { spelling, length: spelt.len(), member, next: 0, inner: Self::of(member) });
            self.positions.insert(spelling, at);
            Some(at)
        })?;
        *previous.map_or(&mut self.first, |previous| &mut self.names[previous].next) = at;
        Some(at)
    }

    fn of(member: Option<&'m Member<'m>>) -> Self {
        Self { members: member.map(|member| &member.fields), ..Self::default() }
    }
}

impl Key<'_> {
    #[inline(always)]
    fn starts(&self, text: &[u8]) -> bool {
        let Some(text) = text.first_chunk::<NAME_BYTES>() else {
            return text.starts_with(&self.spelling[..self.length]);
        };
        let own = self.spelling.as_chunks::<16>().0;
        let other = text.as_chunks::<16>().0;
        let same = |half: usize| u8x16::from(own[half]).simd_eq(u8x16::from(other[half])).to_bitmask();
        (same(0) | same(1) << 16).trailing_ones() as usize >= self.length
    }
}

/// Each method takes a position in the text, and gives the one after what it has read.
pub struct Scanner<'a> {
    /// It may go on after the line, so that the line's last bytes can be read 16 at a time too.
    text: &'a [u8],
    cells: &'a mut [Cell],
}

impl<'a> Scanner<'a> {
    /// Sets the cells of the members that the line has. `None` if it gave up.
    pub fn line(text: &'a [u8], line: Range<usize>, shape: &mut Shape, cells: &'a mut [Cell]) -> Option<()> {
        let mut scanner = Self { text, cells };
        let end = scanner.object(scanner.after(b'{', line.start)?, shape, 0)?;
        text.get(end..line.end)?.iter().all(is_space).then_some(())
    }

    /// The next byte that is no white space, and where it is.
    #[inline(always)]
    fn peek(&self, mut at: usize) -> Option<(u8, usize)> {
        loop {
            match *self.text.get(at)? {
                byte if byte <= b' ' && is_space(&byte) => at += 1,
                byte => return Some((byte, at)),
            }
        }
    }

    #[inline(always)]
    fn after(&self, wanted: u8, at: usize) -> Option<usize> {
        self.peek(at).filter(|(byte, _)| *byte == wanted).map(|(_, at)| at + 1)
    }

    /// After its `{`.
    fn object(&mut self, mut at: usize, shape: &mut Shape, depth: usize) -> Option<usize> {
        if let Some(end) = self.after(b'}', at) {
            return Some(end);
        }
        let mut previous = None;
        let mut expected = shape.first;
        loop {
            at = self.peek(at)?.1;
            let known = match shape.names.get(expected).filter(|name| name.starts(&self.text[at..])) {
                Some(name) => {
                    at += name.length;
                    Ok(expected)
                }
                None => {
                    let start = at;
                    let end = self.string(self.after(b'"', at)?)?;
                    let name = &self.text[start + 1..end - 1];
                    at = self.after(b':', end)?;
                    shape.learn(name, &self.text[start..at], previous).ok_or_else(|| shape.member(name))
                }
            };
            at = match known {
                Ok(known) => {
                    let name = &mut shape.names[known];
                    previous = Some(known);
                    expected = name.next;
                    self.field(at, name.member, &mut name.inner, depth)?
                }
                Err(member) => self.unremembered_field(at, member, shape, depth)?,
            };
            match self.peek(at)? {
                (b',', comma) => at = comma + 1,
                (byte, end) => return (byte == b'}').then_some(end + 1),
            }
        }
    }

    /// The value of a name that is not remembered.
    #[inline(never)]
    fn unremembered_field(
        &mut self,
        at: usize,
        member: Option<&Member>,
        outer: &mut Shape,
        depth: usize,
    ) -> Option<usize> {
        match member {
            Some(_) => self.field(at, member, &mut Shape::of(member), depth),
            None => self.field(at, None, outer.others.get_or_insert_default(), depth),
        }
    }

    #[inline(always)]
    fn field(
        &mut self,
        at: usize,
        member: Option<&Member>,
        shape: &mut Shape,
        depth: usize,
    ) -> Option<usize> {
        let (first, start) = self.peek(at)?;
        let end = match first {
            b'"' => self.string(start + 1),
            b'{' if depth < MAX_DEPTH => self.object(start + 1, shape, depth + 1),
            b'[' if depth < MAX_DEPTH => self.array(start + 1, shape, depth + 1),
            b'n' => self.word(b"null", start),
            b't' => self.word(b"true", start),
            b'f' => self.word(b"false", start),
            _ => self.number(start + usize::from(first == b'-')),
        }?;
        let Some(member) = member else { return Some(end) };
        let cell = match first {
            b'n' => Cell::NULL,
            // As text, it has to be written again.
            b'{' | b'[' if *member.kind == Type::String => return None,
            b'"' if !member.is_nested => Cell::at(start + 1..end - 1),
            _ => Cell::at(start..end),
        };
        // A name that comes twice is left to serde.
        (std::mem::replace(&mut self.cells[member.cell], cell) == Cell::NULL).then_some(end)
    }

    #[inline(never)]
    fn array(&mut self, mut at: usize, outer: &mut Shape, depth: usize) -> Option<usize> {
        if let Some(end) = self.after(b']', at) {
            return Some(end);
        }
        loop {
            at = self.field(at, None, outer.others.get_or_insert_default(), depth)?;
            match self.peek(at)? {
                (b',', comma) => at = comma + 1,
                (byte, end) => return (byte == b']').then_some(end + 1),
            }
        }
    }

    #[inline(always)]
    fn word<const N: usize>(&self, word: &[u8; N], at: usize) -> Option<usize> {
        (self.text.get(at..)?.first_chunk() == Some(word)).then_some(at + N)
    }

    /// After any sign.
    #[inline(always)]
    fn number(&self, at: usize) -> Option<usize> {
        let mut at = self.word(b"0", at).or_else(|| self.digits(at))?;
        if let Some(fraction) = self.word(b".", at) {
            at = self.digits(fraction)?;
        }
        match self.text.get(at..)? {
            [b'e' | b'E', b'-' | b'+', ..] => self.digits(at + 2),
            [b'e' | b'E', ..] => self.digits(at + 1),
            _ => Some(at),
        }
    }

    #[inline(always)]
    fn digits(&self, at: usize) -> Option<usize> {
        let others = |block: u8x16| {
            let value = block - u8x16::splat(b'0');
            !value.simd_eq(value.min(u8x16::splat(9))).to_bitmask() & 0xffff
        };
        self.find(at, others, |byte| !byte.is_ascii_digit()).filter(|end| *end > at)
    }

    /// After its opening quote.
    #[inline(always)]
    fn string(&self, at: usize) -> Option<usize> {
        let stops = |block: u8x16| {
            let is = |byte| block.simd_eq(u8x16::splat(byte));
            (is(b'"') | is(b'\\') | block.simd_eq(block.min(u8x16::splat(0x1f)))).to_bitmask()
        };
        self.word(b"\"", self.find(at, stops, |byte| matches!(byte, b'"' | b'\\' | ..0x20))?)
    }

    /// The first byte that `is_stop`. `stops` gives a bit for each such byte of a block.
    #[inline(always)]
    fn find(
        &self,
        mut at: usize,
        stops: impl Fn(u8x16) -> u32,
        is_stop: impl Fn(&u8) -> bool,
    ) -> Option<usize> {
        while let Some(block) = self.text.get(at..)?.first_chunk::<16>() {
            match stops(u8x16::from(*block)) {
                0 => at += 16,
                found => return Some(at + found.trailing_zeros() as usize),
            }
        }
        Some(at + self.text[at..].iter().position(is_stop)?)
    }
}

fn is_space(byte: &u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\r')
}

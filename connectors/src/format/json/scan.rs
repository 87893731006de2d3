//! One pass over a line of plain JSON. It gives up on an escape or a mistake, and leaves those to serde.

use std::ops::Range;

use wide::u8x16;

use super::Member;
use crate::format::cells::Cell;

/// Anything deeper is left to serde, which has its own limit.
const MAX_DEPTH: usize = 32;

pub struct Scanner<'a> {
    /// Up to the end of the line.
    text: &'a [u8],
    at: usize,
}

impl<'a> Scanner<'a> {
    /// Sets the cells of the members that the line has. `None` if it gave up.
    pub fn line(text: &'a [u8], line: Range<usize>, members: &[Member], cells: &mut [Cell]) -> Option<()> {
        let mut scanner = Self { text: &text[..line.end], at: line.start };
        scanner.expect(b'{')?;
        scanner.object(members, cells, 0)?;
        scanner.peek().is_none().then_some(())
    }

    /// The next byte that is no white space.
    #[inline]
    fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.text.get(self.at)? {
                b' ' | b'\t' | b'\r' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    #[inline]
    fn expect(&mut self, byte: u8) -> Option<()> {
        (self.peek()? == byte).then(|| self.at += 1)
    }

    /// After its `{`.
    fn object(&mut self, members: &[Member], cells: &mut [Cell], depth: usize) -> Option<()> {
        if self.expect(b'}').is_some() {
            return Some(());
        }
        loop {
            self.expect(b'"')?;
            let name = &self.text[self.string()?];
            self.expect(b':')?;
            let is_named =
                |it: &&Member| it.name.len() == name.len() && it.name.bytes().zip(name).all(|(a, b)| a == *b);
            match members.iter().find(is_named) {
                Some(member) => self.member(member, cells, depth)?,
                None => self.value(&[], cells, depth)?,
            }
            if self.expect(b',').is_none() {
                return self.expect(b'}');
            }
        }
    }

    #[inline]
    fn member(&mut self, member: &Member, cells: &mut [Cell], depth: usize) -> Option<()> {
        let (first, start) = (self.peek()?, self.at);
        if cells[member.cell] != Cell::NULL {
            return None;
        }
        self.value(&member.fields, cells, depth)?;
        cells[member.cell] = match first {
            b'n' => Cell::NULL,
            b'"' if !member.is_nested => Cell::at(start + 1..self.at - 1),
            _ => Cell::at(start..self.at),
        };
        Some(())
    }

    #[inline]
    fn value(&mut self, fields: &[Member], cells: &mut [Cell], depth: usize) -> Option<()> {
        let first = self.peek()?;
        self.at += 1;
        match first {
            b'"' => self.string().map(drop),
            b'{' if depth < MAX_DEPTH => self.object(fields, cells, depth + 1),
            b'[' if depth < MAX_DEPTH => self.array(cells, depth + 1),
            b'n' => self.word(b"ull"),
            b't' => self.word(b"rue"),
            b'f' => self.word(b"alse"),
            _ => {
                self.at -= usize::from(first != b'-');
                self.number()
            }
        }
    }

    fn array(&mut self, cells: &mut [Cell], depth: usize) -> Option<()> {
        if self.expect(b']').is_some() {
            return Some(());
        }
        loop {
            self.value(&[], cells, depth)?;
            if self.expect(b',').is_none() {
                return self.expect(b']');
            }
        }
    }

    #[inline]
    fn word<const N: usize>(&mut self, rest: &[u8; N]) -> Option<()> {
        (self.text[self.at..].first_chunk() == Some(rest)).then(|| self.at += N)
    }

    /// After any sign.
    fn number(&mut self) -> Option<()> {
        self.word(b"0").or_else(|| self.digits())?;
        if self.word(b".").is_some() {
            self.digits()?;
        }
        if self.word(b"e").or_else(|| self.word(b"E")).is_some() {
            self.word(b"-").or_else(|| self.word(b"+"));
            self.digits()?;
        }
        Some(())
    }

    #[inline]
    fn digits(&mut self) -> Option<()> {
        let count = self.text[self.at..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        (count > 0).then(|| self.at += count)
    }

    /// After its opening quote. Gives the place of its contents.
    #[inline]
    fn string(&mut self) -> Option<Range<usize>> {
        let start = self.at;
        while let Some(block) = self.text[self.at..].first_chunk::<16>() {
            let block = u8x16::from(*block);
            let is = |byte| block.simd_eq(u8x16::splat(byte));
            let stops = (is(b'"') | is(b'\\') | block.simd_eq(block.min(u8x16::splat(0x1f)))).to_bitmask();
            self.at += (stops | 1 << 16).trailing_zeros() as usize;
            if stops != 0 {
                return self.word(b"\"").map(|()| start..self.at - 1);
            }
        }
        self.at += self.text[self.at..].iter().position(|byte| matches!(byte, b'"' | b'\\' | ..0x20))?;
        self.word(b"\"").map(|()| start..self.at - 1)
    }
}

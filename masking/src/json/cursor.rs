//! The JSON grammar of RFC 8259, over text already known to be UTF-8.

use super::RawStr;
use super::prefix::Prefix;
use super::special::{leading_digits, next_special};
use crate::{MAX_DEPTH, Rejection};

/// A small, `Copy` form of [`Rejection`] that keeps the scanner's results in registers.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Malformed {
    Syntax { at: usize },
    TooDeep,
    TooOftenEncoded,
}

impl From<Malformed> for Rejection {
    fn from(malformed: Malformed) -> Self {
        match malformed {
            Malformed::Syntax { at } => Rejection::InvalidJson { at },
            Malformed::TooDeep => Rejection::TooDeep,
            Malformed::TooOftenEncoded => Rejection::TooOftenEncoded,
        }
    }
}

/// Where a string's content lies, between its quotes.
#[derive(Clone, Copy)]
pub(crate) struct Token {
    pub start: usize,
    pub end: usize,
    pub escaped: bool,
}

impl Token {
    #[inline]
    pub fn as_raw(self, text: &str) -> RawStr<'_> {
        RawStr { raw: &text[self.start..self.end], escaped: self.escaped }
    }
}

/// A member's name as it is written, with its quotes and colon.
#[derive(Clone, Copy)]
pub(crate) struct KnownName {
    prefix: Prefix,
    length: usize,
}

impl KnownName {
    /// Of the name that was just read, if it is short and has no escapes.
    pub fn of(token: Token, cursor: &Cursor) -> Option<KnownName> {
        let written = cursor.text.as_bytes()[token.start - 1..].first_chunk::<{ Prefix::BLOCK }>()?;
        let length = cursor.at + 1 - token.start;
        let plain = !token.escaped && cursor.at == token.end + 2 && length <= written.len();
        plain.then(|| KnownName { prefix: Prefix::new(&written[..length]), length })
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Cursor<'a> {
    pub text: &'a str,
    pub at: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str) -> Self {
        Cursor { text, at: 0 }
    }

    #[inline(always)]
    fn byte(&self) -> Option<u8> {
        self.text.as_bytes().get(self.at).copied()
    }

    fn unexpected<T>(&self) -> Result<T, Malformed> {
        Err(Malformed::Syntax { at: self.at })
    }

    /// Moves to the next byte that is not white space, and returns it.
    #[inline(always)]
    pub fn peek(&mut self) -> Result<u8, Malformed> {
        loop {
            match self.byte() {
                Some(byte) if byte > b' ' => return Ok(byte),
                Some(b' ' | b'\t' | b'\n' | b'\r') => self.at += 1,
                _ => return self.unexpected(),
            }
        }
    }

    pub fn finish(&mut self) -> Result<(), Malformed> {
        if self.peek().is_err() && self.at == self.text.len() { Ok(()) } else { self.unexpected() }
    }

    /// Steps over an opening bracket. Returns whether the container has a first item.
    #[inline(always)]
    pub fn open(&mut self, close: u8, depth: usize) -> Result<bool, Malformed> {
        if depth >= MAX_DEPTH {
            return Err(Malformed::TooDeep);
        }
        self.at += 1;
        let empty = self.peek()? == close;
        self.at += usize::from(empty);
        Ok(!empty)
    }

    /// Steps over a comma or the closing bracket. Returns whether another item follows.
    #[inline(always)]
    pub fn next_item(&mut self, close: u8) -> Result<bool, Malformed> {
        let byte = self.peek()?;
        if byte != b',' && byte != close {
            return self.unexpected();
        }
        self.at += 1;
        Ok(byte == b',')
    }

    /// Reads a member's name and its colon.
    #[inline(always)]
    pub fn name(&mut self) -> Result<Token, Malformed> {
        if self.peek()? != b'"' {
            return self.unexpected();
        }
        let name = self.string()?;
        if self.peek()? != b':' {
            return self.unexpected();
        }
        self.at += 1;
        Ok(name)
    }

    /// As [`Cursor::name`], if the name is the `known` one. To recognise a name is much quicker than
    /// to find its end, as the processor can go on before it has the answer.
    #[inline(always)]
    pub fn known_name(&mut self, known: &KnownName) -> Option<Token> {
        self.peek().ok()?;
        known.prefix.starts(self.text.as_bytes()[self.at..].first_chunk()?).then(|| {
            self.at += known.length;
            Token { start: self.at - known.length + 1, end: self.at - 2, escaped: false }
        })
    }

    /// Reads the string whose opening quote is at the cursor.
    #[inline(always)]
    pub fn string(&mut self) -> Result<Token, Malformed> {
        let start = self.at + 1;
        let mut escaped = false;
        self.at = start;
        loop {
            self.at = next_special(self.text.as_bytes(), self.at);
            match self.byte() {
                Some(b'"') => break,
                Some(b'\\') => self.escape()?,
                _ => return self.unexpected(),
            }
            escaped = true;
        }
        let end = self.at;
        self.at += 1;
        Ok(Token { start, end, escaped })
    }

    fn escape(&mut self) -> Result<(), Malformed> {
        self.at += match self.text.as_bytes()[self.at + 1..] {
            [b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
            [b'u', a, b, c, d, ..] if [a, b, c, d].iter().all(u8::is_ascii_hexdigit) => 6,
            _ => return self.unexpected(),
        };
        Ok(())
    }

    /// Reads the number, `true`, `false` or `null` that starts with `first`.
    #[inline(always)]
    pub fn scalar(&mut self, first: u8) -> Result<(), Malformed> {
        let word: &[u8] = match first {
            b't' => b"true",
            b'f' => b"false",
            b'n' => b"null",
            _ => return self.number(),
        };
        if !self.text.as_bytes()[self.at..].starts_with(word) {
            return self.unexpected();
        }
        self.at += word.len();
        Ok(())
    }

    #[inline(always)]
    fn number(&mut self) -> Result<(), Malformed> {
        self.at += usize::from(self.byte() == Some(b'-'));
        if self.byte() == Some(b'0') {
            self.at += 1;
        } else {
            self.digits()?;
        }
        if self.byte() == Some(b'.') {
            self.at += 1;
            self.digits()?;
        }
        if matches!(self.byte(), Some(b'e' | b'E')) {
            self.at += 1;
            self.at += usize::from(matches!(self.byte(), Some(b'+' | b'-')));
            self.digits()?;
        }
        Ok(())
    }

    #[inline(always)]
    fn digits(&mut self) -> Result<(), Malformed> {
        match leading_digits(&self.text.as_bytes()[self.at..]) {
            0 => self.unexpected(),
            count => {
                self.at += count;
                Ok(())
            }
        }
    }

    /// Validates one value and steps over it.
    #[inline(always)]
    pub fn skip_value(&mut self, depth: usize) -> Result<(), Malformed> {
        match self.peek()? {
            b'"' => self.string().map(drop),
            b'{' => self.skip_container(b'}', depth),
            b'[' => self.skip_container(b']', depth),
            first => self.scalar(first),
        }
    }

    #[inline(always)]
    pub fn take_value(&mut self, depth: usize) -> Result<&'a str, Malformed> {
        self.peek()?;
        let start = self.at;
        self.skip_value(depth)?;
        Ok(&self.text[start..self.at])
    }

    fn skip_container(&mut self, close: u8, depth: usize) -> Result<(), Malformed> {
        let mut more = self.open(close, depth)?;
        while more {
            if close == b'}' {
                self.name()?;
            }
            self.skip_value(depth + 1)?;
            more = self.next_item(close)?;
        }
        Ok(())
    }
}

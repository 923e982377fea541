//! A pull parser for JSON with bare `NaN` and `Infinity`.

use std::borrow::Cow;

use crate::request::{BadRequest, Result, bad};

const MAX_DEPTH: usize = 64;

#[derive(Clone)]
pub struct Reader<'a> {
    text: &'a [u8],
    at: usize,
    depth: usize,
}

impl<'a> Reader<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        Self { text: text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text), at: 0, depth: 0 }
    }

    /// The next byte that is not white space.
    #[inline]
    pub fn peek(&mut self) -> Option<u8> {
        loop {
            match self.text.get(self.at) {
                Some(b' ' | b'\n' | b'\r' | b'\t') => self.at += 1,
                other => return other.copied(),
            }
        }
    }

    #[inline]
    fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.at += usize::from(found);
        found
    }

    #[cold]
    pub fn expected(&self, what: &str) -> BadRequest {
        match &self.text[self.at..] {
            [] => bad!("expected {what}, but the JSON ends at byte {}", self.at),
            rest => bad!("expected {what} at byte {} of the JSON, found `{}`", self.at, excerpt(rest)),
        }
    }

    /// A reader at the first element, if an array comes next.
    pub fn first_element(&self) -> Option<Self> {
        let mut ahead = self.clone();
        ahead.eat(b'[').then_some(ahead)
    }

    /// Reads the first key, if an object comes next. That of an empty object is empty.
    pub fn first_key(&mut self) -> Option<Cow<'a, str>> {
        self.eat(b'{').then(|| self.string().unwrap_or_default())
    }

    /// Skips a value, and returns its text.
    pub fn raw(&mut self) -> Result<&'a [u8]> {
        let start = self.at;
        self.skip().map(|()| &self.text[start..self.at])
    }

    pub fn end(&mut self) -> Result<()> {
        self.peek().map_or(Ok(()), |_| Err(self.expected("nothing more")))
    }

    /// Calls `element` at the start of each element, which it must read.
    #[inline]
    pub fn array(&mut self, element: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        if !self.eat(b'[') {
            return Err(self.expected("an array"));
        }
        self.until(b']', element)
    }

    /// Calls `field` with each key whose value is not null. It must read the value.
    pub fn object(&mut self, mut field: impl FnMut(&mut Self, &str) -> Result<()>) -> Result<()> {
        if !self.eat(b'{') {
            return Err(self.expected("an object"));
        }
        self.until(b'}', |reader| {
            let key = reader.string()?;
            if !reader.eat(b':') {
                return Err(reader.expected("`:`"));
            }
            if reader.peek() == Some(b'n') { reader.skip() } else { field(reader, &key) }
        })
    }

    #[inline]
    fn until(&mut self, close: u8, mut item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(bad!("the JSON is nested more than {MAX_DEPTH} deep"));
        }
        if !self.eat(close) {
            item(self)?;
            while self.eat(b',') {
                item(self)?;
            }
            if !self.eat(close) {
                return Err(self.expected(&format!("`,` or `{}`", char::from(close))));
            }
        }
        self.depth -= 1;
        Ok(())
    }

    pub fn string(&mut self) -> Result<Cow<'a, str>> {
        if self.peek() != Some(b'"') {
            return Err(self.expected("a string"));
        }
        let (start, mut end, mut escaped) = (self.at, self.at + 1, false);
        loop {
            match self.text.get(end) {
                Some(b'"') => break,
                Some(b'\\') => (end, escaped) = (end + 2, true),
                Some(_) => end += 1,
                None => return Err(self.expected("a string with a closing quote")),
            }
        }
        let string = if escaped {
            serde_json::from_slice(&self.text[start..=end]).ok().map(Cow::Owned)
        } else {
            str::from_utf8(&self.text[start + 1..end]).ok().map(Cow::Borrowed)
        };
        let string = string.ok_or_else(|| self.expected("a valid UTF-8 string"))?;
        self.at = end + 1;
        Ok(string)
    }

    /// Reads a number or a bare word with `parse`, which returns it with the length that it used.
    #[inline]
    pub fn scalar<T>(&mut self, what: &str, parse: impl Fn(&[u8]) -> Option<(T, usize)>) -> Result<T> {
        self.peek();
        let rest = &self.text[self.at..];
        match parse(rest) {
            Some((value, length)) if !rest.get(length).copied().is_some_and(is_word) => {
                self.at += length;
                Ok(value)
            }
            _ => Err(self.expected(what)),
        }
    }

    /// Within an array, reads the FP32 values that are plainly written and not the last. Returns how many.
    pub fn plain_floats(&mut self, data: &mut Vec<u8>) -> usize {
        let before = data.len();
        self.at += super::plain_floats::read(&self.text[self.at..], data);
        (data.len() - before) / size_of::<f32>()
    }

    pub fn boolean(&mut self) -> Result<bool> {
        self.scalar("true or false", |text| match text {
            [b't', b'r', b'u', b'e', ..] => Some((true, 4)),
            [b'f', b'a', b'l', b's', b'e', ..] => Some((false, 5)),
            _ => None,
        })
    }

    /// Reads an integer that fits `T`. It may end in `.0`, as some writers spell every number.
    pub fn integer<T: TryFrom<i128>>(&mut self, what: &str) -> Result<T> {
        self.scalar(what, |text| {
            let sign = usize::from(text.first() == Some(&b'-'));
            let digits = text[sign..].iter().take_while(|byte| byte.is_ascii_digit()).count();
            if !(1..=20).contains(&digits) {
                return None;
            }
            let mut length = sign + digits;
            let size = text[sign..length].iter().fold(0, |size, digit| size * 10 + i128::from(digit - b'0'));
            if text[length..].starts_with(b".0") {
                length += 1 + text[length + 1..].iter().take_while(|&&byte| byte == b'0').count();
            }
            Some((T::try_from(if sign == 1 { -size } else { size }).ok()?, length))
        })
    }

    pub fn skip(&mut self) -> Result<()> {
        match self.peek() {
            Some(b'{') => self.object(|reader, _| reader.skip()),
            Some(b'[') => self.array(Self::skip),
            Some(b'"') => self.string().map(drop),
            _ => self.scalar("a value", |text| {
                let word = ["null", "true", "false"].into_iter().find(|word| text.starts_with(word.as_bytes()));
                let number = || fast_float2::parse_partial::<f64, _>(text).ok().map(|(_, length)| length);
                Some(((), word.map(str::len).or_else(number)?))
            }),
        }
    }
}

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'+' | b'-')
}

/// The start of a client's text, short enough to quote in an error.
pub fn excerpt(text: &[u8]) -> Cow<'_, str> {
    let line = text.split(|byte| b"\r\n".contains(byte)).next().unwrap_or_default();
    String::from_utf8_lossy(&line[..line.len().min(40)])
}

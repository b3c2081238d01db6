//! Walking a JSON file of any size. This finds where each value ends, within the limits, and
//! leaves the parsing of values to `serde_json`.

use std::io::{BufRead, Read};

use lathe_domain::{
    dataset::{MAX_COLUMNS, MAX_ROW_BYTES, Oversized, Row},
    text::clip,
};
use serde_json::Value;

use crate::{Fault, MAX_NESTING, Reading, text::Text};

/// Escapes can make a row's source six times its size.
const MAX_SOURCE_BYTES: usize = 6 * MAX_ROW_BYTES;

pub struct Scanner<R> {
    text: Text<R>,
    /// The text of the last value, less its indentation.
    source: Vec<u8>,
}

impl<R: Read> Scanner<R> {
    pub fn new(text: Text<R>) -> Self {
        Self { text, source: Vec::new() }
    }

    /// The next byte that is not a space.
    pub fn peek(&mut self) -> Reading<Option<u8>> {
        while self.byte()?.is_some_and(|byte| byte.is_ascii_whitespace()) {
            self.text.consume(1);
        }
        self.byte()
    }

    pub fn eat(&mut self, wanted: u8) -> Reading<bool> {
        let is_there = self.peek()? == Some(wanted);
        self.text.consume(is_there.into());
        Ok(is_there)
    }

    /// Goes into a list or an object, and says whether it has an entry.
    pub fn open(&mut self, open: u8, close: u8) -> Reading<bool> {
        self.expect(open)?;
        Ok(!self.eat(close)?)
    }

    /// After an entry, says whether another follows. The last may have a comma too.
    pub fn advance(&mut self, close: u8) -> Reading<bool> {
        match (self.eat(b',')?, self.eat(close)?) {
            (false, false) => Err(self.unexpected(&format!(", or {}", char::from(close)))),
            (_, is_closed) => Ok(!is_closed),
        }
    }

    /// Goes into an object, as far as the value of `key`.
    pub fn enter(&mut self, key: &str) -> Reading {
        self.expect(b'{')?;
        while self.key()? != key {
            self.skip_any_size()?;
            self.expect(b',')?;
        }
        Ok(())
    }

    pub fn key(&mut self) -> Reading<String> {
        if self.peek()? != Some(b'"') {
            return Err(self.unexpected("a key in double quotes"));
        }
        self.skip()?;
        let key = self.parse(self.text.line())?;
        self.expect(b':').map(|()| key)
    }

    /// With the line that it starts on.
    pub fn row(&mut self) -> Reading<(u64, Row)> {
        if self.peek()? != Some(b'{') {
            return Err(self.unexpected("a row, which is an object like {\"text\": \"…\"},"));
        }
        let line = self.text.line();
        let row = self.fields(line).map_err(|fault| match self.peek() {
            // A row that was cut short shows only where the next one starts.
            Ok(None | Some(b'{')) if fault.line > Some(line) => {
                Fault::at(line, "the row that starts here is cut short; complete or remove it")
            }
            _ => fault,
        })?;
        Ok((line, row))
    }

    /// The same for a row that is a list, whose opening bracket has been read.
    pub fn rest_of_list(&mut self, columns: &[String]) -> Reading<(u64, Row)> {
        let (line, mut row, mut bytes, mut has_more) = (self.text.line(), Row::new(), 0, true);
        if columns.is_empty() {
            return Err(self.fault(
                "a row is a list here; name its values in dataset.columns, like [\"text\", \
                 \"label\"]",
            ));
        }
        while let Some(name) =
            columns.get(row.len()).filter(|name| has_more && !row.contains_key(*name))
        {
            row.insert(name.clone(), self.value()?);
            bytes += self.source.len();
            if bytes > MAX_SOURCE_BYTES {
                return Err(Fault::at(line, Oversized::Row));
            }
            has_more = self.advance(b']')?;
        }
        if has_more || row.len() < columns.len() {
            let message = format!(
                "this row does not have one value for each of the {} names in dataset.columns",
                columns.len()
            );
            return Err(Fault::at(line, message));
        }
        Ok((line, row))
    }

    /// Passes over a value no larger than a row.
    pub fn skip(&mut self) -> Reading {
        self.scan(true)
    }

    pub fn unexpected(&mut self, wanted: &str) -> Fault {
        let rest = self.text.fill_buf().unwrap_or_default();
        let found = match String::from_utf8_lossy(rest).lines().next() {
            Some(line) => format!("found {}", clip(line, 20)),
            None => "the file ends".into(),
        };
        self.fault(format!("expected {wanted} but {found}; correct the JSON"))
    }

    fn fields(&mut self, line: u64) -> Reading<Row> {
        let (mut row, mut bytes) = (Row::new(), 0);
        let mut has_more = self.open(b'{', b'}')?;
        while has_more {
            let (key, value) = (self.key()?, self.value()?);
            bytes += key.len() + self.source.len();
            if row.contains_key(&key) {
                return Err(self.fault(format!("the key \"{key}\" comes twice; remove one")));
            } else if bytes > MAX_SOURCE_BYTES {
                return Err(Fault::at(line, Oversized::Row));
            } else if row.len() == MAX_COLUMNS {
                return Err(Fault::at(line, Oversized::Columns));
            }
            row.insert(key, value);
            has_more = self.advance(b'}')?;
        }
        Ok(row)
    }

    fn value(&mut self) -> Reading<Value> {
        self.peek()?;
        let line = self.text.line();
        self.skip()?;
        match self.source[..] {
            // How Python writes a missing value.
            [b'N', b'a', b'N'] => return Ok(Value::Null),
            // Parsed, a list of digits would take many times the memory.
            [b'[' | b'{', ..] if self.source.len() > 3 * MAX_ROW_BYTES => {
                return Err(Fault::at(line, Oversized::Row));
            }
            _ => {}
        }
        Ok(match self.parse(line)? {
            // As a number, 1.50 would reach the model as 1.5, and a long id would lose digits.
            Value::Number(number) if number.to_string().as_bytes() != self.source => {
                String::from_utf8_lossy(&self.source).into()
            }
            value => value,
        })
    }

    fn parse<T: serde::de::DeserializeOwned>(&self, line: u64) -> Reading<T> {
        serde_json::from_slice(&self.source).map_err(|error| {
            let error = error.to_string();
            let cause = error.split(" at line ").next().unwrap_or_default();
            let source = clip(&String::from_utf8_lossy(&self.source), 30);
            Fault::at(line, format!("this is not valid JSON ({cause}); correct {source}"))
        })
    }

    fn skip_any_size(&mut self) -> Reading {
        self.scan(false)
    }

    /// Moves to the end of the next value.
    fn scan(&mut self, keeps_source: bool) -> Reading {
        if matches!(self.peek()?, None | Some(b',' | b':' | b']' | b'}')) {
            return Err(self.unexpected("a value"));
        }
        let line = self.text.line();
        let (mut depth, mut is_in_string, mut is_escaped) = (0, false, false);
        self.source.clear();
        loop {
            let byte = self.byte()?;
            let byte = match byte {
                None | Some(b'\n') if is_in_string => {
                    let message = "a string is not closed; close it, and write line breaks as \\n";
                    return Err(self.fault(message));
                }
                None if depth > 0 => {
                    return Err(Fault::at(line, "a bracket is never closed; close it"));
                }
                None => return Ok(()),
                Some(byte) => byte,
            };
            let is_space = !is_in_string && byte.is_ascii_whitespace();
            match byte {
                _ if is_escaped => is_escaped = false,
                b'\\' if is_in_string => is_escaped = true,
                b'"' => is_in_string = !is_in_string,
                _ if is_in_string => {}
                b',' | b']' | b'}' | b' ' | b'\t' | b'\n' if depth == 0 => return Ok(()),
                b'[' | b'{' => depth += 1,
                b']' | b'}' => depth -= 1,
                _ => {}
            }
            self.text.consume(1);
            // One space is kept, so that `1 2` does not become `12`.
            if keeps_source && !(is_space && self.source.last() == Some(&b' ')) {
                self.source.push(if is_space { b' ' } else { byte });
            }
            if self.source.len() > MAX_SOURCE_BYTES {
                return Err(Fault::at(line, Oversized::Row));
            } else if depth > MAX_NESTING {
                let message =
                    format!("values are nested more than {MAX_NESTING} deep; flatten them");
                return Err(self.fault(message));
            } else if depth == 0 && !is_in_string && matches!(byte, b'"' | b']' | b'}') {
                return Ok(());
            }
        }
    }

    fn expect(&mut self, wanted: u8) -> Reading {
        if self.eat(wanted)? {
            Ok(())
        } else {
            Err(self.unexpected(&char::from(wanted).to_string()))
        }
    }

    fn byte(&mut self) -> Reading<Option<u8>> {
        let first = self.text.fill_buf().map(|bytes| bytes.first().copied());
        first.map_err(|error| self.fault(error))
    }

    fn fault(&self, message: impl ToString) -> Fault {
        Fault::at(self.text.line(), message)
    }
}

//! Text files, the same whichever system saved them: UTF-8, with `\n` ending each line.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Cursor, Read, Seek},
    path::Path,
};

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

use super::{Fault, Reading, Remarks};

const CHUNK_BYTES: usize = 64 << 10;

/// A file's decoded text, which knows the line that it has come to.
pub(super) struct Text<R> {
    source: BufReader<R>,
    decoder: Decoder,
    decoded: String,
    consumed: usize,
    /// Set once the decoder has met the end, or bytes that it cannot read.
    ending: Option<Ending>,
    is_after_cr: bool,
    line: u64,
}

enum Ending {
    Clean,
    Malformed,
}

/// A whole file of at most `limit` bytes.
pub fn read_to_string(path: &Path, limit: u64) -> Result<String, String> {
    let read = || {
        let mut bytes = Vec::new();
        if open(path)?.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
            return Err(Fault::new(format!("the file is larger than {} MiB", limit >> 20)));
        }
        let mut file = Cursor::new(bytes);
        let encoding = detect(&mut file)?.ok_or_else(|| Fault::new("save the file as UTF-8"))?;
        let (mut text, mut whole) = (Text::new(file, encoding), String::new());
        text.read_to_string(&mut whole).map_err(|error| Fault::at(text.line, error))?;
        Ok(whole)
    };
    read().map_err(|fault| fault.within(path))
}

pub(super) fn open(path: &Path) -> Reading<File> {
    // In TOML, "data\test.csv" holds a tab.
    let is_mistyped = |c: char| c.is_control() || (c == '\\' && cfg!(unix));
    File::open(path).map_err(|error| match path.to_string_lossy().contains(is_mistyped) {
        true => Fault::new("there is no such file; write the path with / for each backslash"),
        false => error.into(),
    })
}

/// The first bytes of a file, which is left at its start.
pub(super) fn head(file: &mut (impl Read + Seek)) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    file.by_ref().take(1024).read_to_end(&mut head)?;
    file.rewind().map(|()| head)
}

/// The encoding that the job gives, or else the one that a dataset is found to have.
pub(super) fn encoding(
    file: &mut File,
    given: Option<&'static Encoding>,
    remarks: &mut Remarks,
) -> Reading<&'static Encoding> {
    if let Some(given) = given {
        return Ok(given);
    }
    let message = "this is neither UTF-8 nor Western European text; save it as UTF-8, or set \
                   dataset.encoding to a name like \"gbk\", \"shift_jis\" or \"windows-1251\"";
    let found = detect(file)?.ok_or_else(|| Fault::new(message))?;
    if found != UTF_8 {
        remarks.detect(format!("the encoding {}", found.name()));
    }
    Ok(found)
}

/// `None` for the older encodings of other scripts, which cannot be told apart with certainty.
fn detect(file: &mut (impl Read + Seek)) -> Reading<Option<&'static Encoding>> {
    let head = head(file)?;
    // In UTF-16, each ASCII character has one zero byte, and no character has two.
    let pairs = |zeros: [bool; 2]| {
        let pairs = head.as_chunks::<2>().0.iter();
        pairs.filter(|pair| pair.map(|byte| byte == 0) == zeros).count()
    };
    if pairs([true, true]) > head.len() / 64 {
        return Err(Fault::new("this is not text; save it as UTF-8"));
    } else if let Some((marked, _)) = Encoding::for_bom(&head) {
        return Ok(Some(marked));
    } else if pairs([true, false]) > head.len() / 8 {
        return Ok(Some(UTF_16BE));
    } else if pairs([false, true]) > head.len() / 8 {
        return Ok(Some(UTF_16LE));
    }
    let mut census = Census::default();
    let mut chunk = Vec::new();
    // All of it, as the only accent may be in the last row. Cutting at a line keeps letters whole.
    let mut source = BufReader::new(&mut *file);
    while source.by_ref().take(CHUNK_BYTES as u64).read_to_end(&mut chunk)? > 0 {
        source.by_ref().take(CHUNK_BYTES as u64).read_until(b'\n', &mut chunk)?;
        census.count(&chunk);
        chunk.clear();
    }
    file.rewind()?;
    Ok(census.verdict())
}

/// Counts of the bytes beyond ASCII.
#[derive(Default)]
struct Census {
    all: usize,
    /// Those that are not UTF-8.
    stray: usize,
    /// Those among four or more in a row. Western text has its accents in ones and twos.
    crowded: usize,
}

impl Census {
    fn count(&mut self, bytes: &[u8]) {
        if bytes.is_ascii() {
            return;
        }
        self.stray += bytes.utf8_chunks().map(|chunk| chunk.invalid().len()).sum::<usize>();
        for run in bytes.split(u8::is_ascii).map(<[u8]>::len) {
            self.all += run;
            self.crowded += if run >= 4 { run } else { 0 };
        }
    }

    fn verdict(&self) -> Option<&'static Encoding> {
        let is_crowded = 3 * self.crowded > self.all;
        match self.stray {
            // Other scripts' bytes often pass for UTF-8 by chance, and Western ones hardly ever.
            // A mixed file counts as UTF-8, and so is refused at its first stray byte.
            stray if stray == 0 || 10 * stray < self.all => Some(UTF_8),
            _ if is_crowded => None,
            stray if 10 * stray < 9 * self.all => Some(UTF_8),
            _ => Some(WINDOWS_1252),
        }
    }
}

impl<R: Read> Text<R> {
    /// A byte-order mark overrules `encoding`.
    pub fn new(source: R, encoding: &'static Encoding) -> Self {
        Self {
            source: BufReader::with_capacity(CHUNK_BYTES, source),
            decoder: encoding.new_decoder(),
            decoded: String::new(),
            consumed: 0,
            ending: None,
            is_after_cr: false,
            line: 1,
        }
    }

    pub fn line(&self) -> u64 {
        self.line
    }

    fn decode(&mut self) -> io::Result<()> {
        let bytes = self.source.fill_buf()?;
        let is_last = bytes.is_empty();
        let mut text = String::with_capacity(CHUNK_BYTES);
        let (result, read) =
            self.decoder.decode_to_string_without_replacement(bytes, &mut text, is_last);
        self.source.consume(read);
        self.ending = match result {
            DecoderResult::Malformed(..) => Some(Ending::Malformed),
            _ => is_last.then_some(Ending::Clean),
        };
        self.consumed = usize::from(self.is_after_cr && text.starts_with('\n'));
        if !text.is_empty() {
            self.is_after_cr = text.ends_with('\r');
        }
        self.decoded = with_plain_line_ends(text);
        Ok(())
    }
}

pub(super) fn with_plain_line_ends(text: String) -> String {
    if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text }
}

impl<R: Read> BufRead for Text<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.consumed == self.decoded.len() {
            match self.ending {
                None => self.decode()?,
                Some(Ending::Clean) => break,
                Some(Ending::Malformed) => {
                    return Err(io::Error::other(format!(
                        "this line is not valid {}; correct it, and save the whole file as UTF-8",
                        self.decoder.encoding().name()
                    )));
                }
            }
        }
        Ok(&self.decoded.as_bytes()[self.consumed..])
    }

    fn consume(&mut self, bytes: usize) {
        let passed = &self.decoded.as_bytes()[self.consumed..][..bytes];
        self.line += passed.iter().filter(|&&byte| byte == b'\n').count() as u64;
        self.consumed += bytes;
    }
}

impl<R: Read> Read for Text<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.fill_buf()?.read(buffer)?;
        self.consume(read);
        Ok(read)
    }
}

#[cfg(test)]
mod tests {
    use encoding_rs::GBK;
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::dataset::{Layout, testing::*};

    #[test]
    fn encodings_are_detected() {
        let text = "text,label\r\n“Größe” café – 5 €,a\r\n";
        let marked = format!("\u{feff}{text}");
        for (bytes, detected) in [
            (marked.clone().into_bytes(), ""),
            (utf16(&marked, u16::to_le_bytes), "the encoding UTF-16LE"),
            (utf16(&marked, u16::to_be_bytes), "the encoding UTF-16BE"),
            (utf16(text, u16::to_le_bytes), "the encoding UTF-16LE"),
            (WINDOWS_1252.encode(text).0.into(), "the encoding windows-1252"),
        ] {
            let read = load("a.csv", bytes, &job()).unwrap();
            assert_eq!(read.rows, json!([{"text": "“Größe” café – 5 €", "label": "a"}]));
            assert_eq!(read.detected, detected);
        }
    }

    #[test]
    fn an_accent_in_the_last_row_counts() {
        let bytes = [b"text\n", "plain\n".repeat(30_000).as_bytes(), b"caf\xe9\n"].concat();
        assert_eq!(rows("a.csv", bytes)[30_000], json!({"text": "café"}));
    }

    #[test]
    fn other_scripts_need_their_encoding_named() {
        let bytes = GBK.encode("text\n我的银行卡丢了\n").0;
        assert_refused("a.csv", &bytes, "set dataset.encoding");
        let gbk = laid_out(Layout { encoding: Some(GBK), ..Layout::default() });
        assert_eq!(load("a.csv", bytes, &gbk).unwrap().rows, json!([{"text": "我的银行卡丢了"}]));
    }

    #[test]
    fn mixed_encodings_are_refused_at_the_line() {
        assert_refused(
            "a.csv",
            b"text\ncaf\xc3\xa9\ncaf\xe9\n",
            ":3: this line is not valid UTF-8",
        );
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn text_is_the_same_wherever_reads_cut_it(text in "[a\r\né退😀]{0,12}", cut in 0..48usize) {
            let bytes = utf16(&text, u16::to_le_bytes);
            let (front, back) = bytes.split_at(cut.min(bytes.len()));
            let (mut decoded, mut whole) = (Text::new(front.chain(back), UTF_16LE), String::new());
            decoded.read_to_string(&mut whole).unwrap();
            prop_assert_eq!(decoded.line(), whole.split('\n').count() as u64);
            prop_assert_eq!(whole, with_plain_line_ends(text));
        }
    }
}

//! Text files, the same whichever system saved them: UTF-8, with `\n` ending each line.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek},
    path::Path,
};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};

use super::{Fault, Reading, Remarks};

const CHUNK_BYTES: usize = 64 << 10;
/// How much of a file the guess of its encoding rests on, once a byte beyond ASCII has come.
const SAMPLE_BYTES: usize = 1 << 20;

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
        let (mut text, mut whole) = (Text::new(&bytes[..], guess(&bytes[..])?), String::new());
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
    let found = guess(&*file)?;
    file.rewind()?;
    if found != UTF_8 {
        remarks.detect(format!("the encoding {}", found.name()));
    }
    Ok(found)
}

/// Guesses the encoding as a browser would take it.
fn guess(source: impl Read) -> io::Result<&'static Encoding> {
    let mut source = BufReader::with_capacity(SAMPLE_BYTES, source);
    if let Some((marked, _)) = Encoding::for_bom(source.fill_buf()?) {
        return Ok(marked);
    }
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    loop {
        let sample = source.fill_buf()?;
        let length = sample.len();
        let is_last = length < SAMPLE_BYTES;
        if detector.feed(sample, is_last) || is_last {
            // Without a hint of the country, the detector takes the £ of a price for a Polish Ł.
            let is_price = |pair: &[u8]| matches!(pair, [0xa3, b'0'..=b'9'] | [b'0'..=b'9', 0xa3]);
            let country = sample.windows(2).any(is_price).then_some(&b"uk"[..]);
            return Ok(detector.guess(country, Utf8Detection::Allow));
        }
        source.consume(length);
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
        // UTF-16 without its mark, and most files that are not text, show zeros at once.
        if self.decoded.is_empty() && text.bytes().take(64).any(|byte| byte == 0) {
            return Err(io::Error::other(
                "this is not text, or is UTF-16 with no byte-order mark; save it as UTF-8, or for \
                 a dataset set dataset.encoding = \"utf-16le\"",
            ));
        }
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
                        "this line is not valid {}; save the whole file as UTF-8, or for a dataset \
                         set dataset.encoding",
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
    use encoding_rs::{
        GBK, SHIFT_JIS, UTF_16LE, WINDOWS_1250, WINDOWS_1251, WINDOWS_1252, WINDOWS_1254,
    };
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::{Layout, testing::*};

    #[test]
    fn encodings_are_detected() {
        let text = "text,label\r\n“Größe” café – 5 €,a\r\n";
        let marked = format!("\u{feff}{text}");
        for (bytes, detected) in [
            (marked.clone().into_bytes(), ""),
            (utf16(&marked, u16::to_le_bytes), "the encoding UTF-16LE"),
            (utf16(&marked, u16::to_be_bytes), "the encoding UTF-16BE"),
            (WINDOWS_1252.encode(text).0.into(), "the encoding windows-1252"),
        ] {
            let read = load("a.csv", bytes, &job()).unwrap();
            assert_eq!(read.rows, json!([{"text": "“Größe” café – 5 €", "label": "a"}]));
            assert_eq!(read.detected, detected);
        }
    }

    #[test]
    fn an_accent_in_the_last_row_counts() {
        let plain = "x".repeat(SAMPLE_BYTES / 2) + "\n";
        let bytes = [b"text\n", plain.repeat(3).as_bytes(), b"caf\xe9\n"].concat();
        assert_eq!(rows("a.csv", bytes)[3], json!({"text": "café"}));
    }

    #[test]
    fn text_of_any_country_is_read_as_written() {
        for (encoding, text) in [
            (WINDOWS_1250, "Proszę o zwrot pieniędzy"),
            (WINDOWS_1250, "Žádám o vrácení peněz"),
            (WINDOWS_1251, "Я потерял свою карту"),
            (WINDOWS_1252, "I’m charged £5 twice"),
            (WINDOWS_1252, "It costs £5"),
            (WINDOWS_1252, "¿Dónde está mi tarjeta? Mañana"),
            (WINDOWS_1252, "Não recebi o cartão"),
            (WINDOWS_1252, "Où est ma carte ? Très déçu"),
            (WINDOWS_1252, "Jeg har mistet kortet på færgen"),
            (WINDOWS_1254, "İade için başvurdum. Ödeme hâlâ görünmüyor. Lütfen yardım edin"),
            (GBK, "我的银行卡丢了"),
            (SHIFT_JIS, "カードをなくしました"),
        ] {
            let file = format!("text\n{text}\n");
            assert_eq!(rows("a.csv", encoding.encode(&file).0), json!([{"text": text}]));
        }
    }

    #[test]
    fn utf16_without_its_mark_needs_its_encoding_named() {
        for (name, text) in [("a.csv", "text\nhi\n"), ("a.jsonl", r#"{"text": "hi"}"#)] {
            let bytes = utf16(text, u16::to_le_bytes);
            assert_refused(name, &bytes, "set dataset.encoding");
            let named = laid_out(Layout { encoding: Some(UTF_16LE), ..Layout::default() });
            assert_eq!(load(name, bytes, &named).unwrap().rows, json!([{"text": "hi"}]));
        }
    }

    #[test]
    fn a_line_that_does_not_fit_the_encoding_is_refused() {
        let bytes = b"\xef\xbb\xbftext\ncaf\xc3\xa9\ncaf\xe9\n";
        assert_refused("a.csv", bytes, ":3: this line is not valid UTF-8");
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

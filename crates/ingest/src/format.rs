//! Which reader a file needs.

use std::{fs::File, path::Path};

use super::{Fault, Reading, text::head};

pub enum Format {
    /// With the delimiter that the extension suggests.
    Delimited(char),
    Json {
        is_lines: bool,
    },
    Excel,
    Parquet,
}

impl Format {
    /// The first bytes count for more than the extension, as files are often misnamed.
    pub fn of(path: &Path, file: &mut File) -> Reading<Self> {
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let refuse = |message| Err(Fault::new(message));
        match (&head(file)?[..], extension.trim()) {
            ([0xd0, 0xcf, 0x11, 0xe0, ..], _) | (_, "ods" | "xlsb" | "numbers") => {
                refuse("this kind of workbook is not read; save it as .xlsx, without a password")
            }
            ([0x1f, 0x8b, ..] | [0x28, 0xb5, 0x2f, 0xfd, ..], _) | (_, "bz2" | "xz") => {
                refuse("the file is compressed; unpack it")
            }
            ([b'P', b'K', 3, 4, ..], _) | (_, "xlsx" | "xlsm") => Ok(Self::Excel),
            ([b'P', b'A', b'R', b'1', 0x15, ..], _) | (_, "parquet") => Ok(Self::Parquet),
            (head, _) if marks(head).take(3).eq(b"```") => {
                refuse("the rows are inside a Markdown code fence; remove the lines with ```")
            }
            (_, "csv") => Ok(Self::Delimited(',')),
            (_, "tsv" | "tab") => Ok(Self::Delimited('\t')),
            (_, "json") => Ok(Self::Json { is_lines: false }),
            (_, "jsonl" | "ndjson") => Ok(Self::Json { is_lines: true }),
            (head, _) if opens_json(head) => Ok(Self::Json { is_lines: false }),
            _ => Ok(Self::Delimited('\t')),
        }
    }
}

/// Looks past spaces, byte-order marks and the zeros of UTF-16.
fn marks(head: &[u8]) -> impl Iterator<Item = &u8> {
    head.iter().filter(|byte| byte.is_ascii_graphic())
}

fn opens_json(head: &[u8]) -> bool {
    matches!(Vec::from_iter(marks(head).take(2))[..], [b'{', b'"'] | [b'[', b'{'])
}

#[cfg(test)]
mod tests {
    use std::fs::File;

    use crate::{MAX_DATASET_BYTES, testing::*};

    #[test]
    fn the_content_makes_up_for_the_name() {
        for name in ["A.CSV", "a.txt", "a.tsv", "a", "a.xls"] {
            assert_eq!(rows(name, "text,label\nhi,a\nho,b\n"), clean(), "{name}");
        }
        assert_eq!(rows("a.txt", clean().to_string()), clean());
    }

    #[test]
    fn other_files_are_refused_with_a_remedy() {
        assert_refused("a.csv.gz", b"\x1f\x8b\x08", "unpack it");
        assert_refused("a.xls", b"\xd0\xcf\x11\xe0", "save it as .xlsx");
        assert_refused("a.csv", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01", "not text");
        assert_refused("a.csv", "", "has no rows");
        assert_refused("a.csv", "text,label\n", "has no rows");
    }

    #[test]
    fn a_huge_file_is_refused_unread() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a.csv");
        File::create(&path).unwrap().set_len(MAX_DATASET_BYTES + 1).unwrap();
        assert!(load_path(&path, &job()).unwrap_err().contains("larger than 4 GiB"));
    }
}

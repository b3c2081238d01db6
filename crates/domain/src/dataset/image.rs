//! Images. A row holds only a reference to each, so rows stay small wherever they go.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{digest::Digest, id::ImageId};

/// The largest size of a stored image, which leaves it room in one message of the control plane.
pub const MAX_IMAGE_BYTES: usize = 4_000_000;
pub const MAX_IMAGES_A_VALUE: usize = 100;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Image {
    /// Spelled `image:<id>`, and sent inline.
    Stored(ImageId),
    /// Passed on, never fetched.
    Url(String),
}

crate::words! {
    /// The ways in which a model takes images.
    pub enum ImageCapability {
        None = "none",
        Url = "url",
        Base64 = "base64",
        Both = "both",
    }
}

impl Image {
    /// A row's value holds one image, a list of them, or nothing.
    pub fn all_in(value: &Value) -> Result<Vec<Self>, String> {
        let items = match value {
            Value::Array(items) if items.len() > MAX_IMAGES_A_VALUE => {
                return Err(format!("there are over {MAX_IMAGES_A_VALUE} images"));
            }
            Value::Array(items) => &items[..],
            one => std::slice::from_ref(one),
        };
        let texts = items.iter().map(crate::text::shown).filter(|text| !text.trim().is_empty());
        texts.map(|text| text.trim().parse()).collect()
    }

    /// Whether a value is an image's reference or a lone URL, or a list of them.
    pub fn are_in(value: &Value) -> bool {
        match value {
            Value::Array(items) => items.iter().all(Self::are_in),
            Value::String(text) => {
                ["image:", "https://", "http://"].iter().any(|start| text.starts_with(start))
                    && !text.trim_end().contains(char::is_whitespace)
            }
            _ => false,
        }
    }
}

impl FromStr for Image {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.strip_prefix("image:").map(str::parse) {
            Some(Ok(id)) => Ok(Self::Stored(id)),
            None if text.starts_with("https://") || text.starts_with("http://") => {
                Ok(Self::Url(text.into()))
            }
            _ => Err(format!(
                "\"{}\" is neither a URL nor an uploaded image",
                crate::text::clip(text, 80)
            )),
        }
    }
}

impl fmt::Display for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stored(id) => write!(f, "image:{id}"),
            Self::Url(url) => f.write_str(url),
        }
    }
}

impl ImageCapability {
    pub fn takes(self, image: &Image) -> bool {
        matches!(
            (self, image),
            (Self::Both, _) | (Self::Url, Image::Url(_)) | (Self::Base64, Image::Stored(_))
        )
    }
}

impl ImageId {
    pub fn of(bytes: &[u8]) -> Self {
        Self(Digest::default().with(bytes).uuid())
    }
}

/// `None` unless it is in one of the four formats that providers take.
pub fn media_type(bytes: &[u8]) -> Option<&'static str> {
    match bytes {
        [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
        [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', ..] => Some("image/gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("image/webp"),
        _ => None,
    }
}

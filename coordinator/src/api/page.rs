//! Paging by key, so that a page is right however much has changed since the one before.

use lathe_domain::invalid::Invalid;
use prost::Message;
use serde::{Serialize, de::DeserializeOwned};

use crate::error::Result;

/// Most gRPC clients refuse messages over 4 MiB.
const MAX_BYTES: usize = 3 << 20;

/// The default and the largest size of a page.
pub type Sizes = (u32, u32);
pub const OF_SMALL_ITEMS: Sizes = (100, 1_000);
pub const OF_LARGE_ITEMS: Sizes = (10, 100);

pub struct Page<K> {
    /// The key of the previous page's last item.
    pub after: Option<K>,
    size: u32,
}

impl<K: Serialize + DeserializeOwned> Page<K> {
    pub fn new(size: i32, token: &str, (default, most): Sizes) -> Result<Self, Invalid> {
        let size = match u32::try_from(size) {
            Ok(0) => default,
            Ok(size) => size.min(most),
            Err(_) => return Err(Invalid::new("page_size", "this may not be negative")),
        };
        let unknown = |_| Invalid::new("page_token", "give the previous page's next_page_token");
        let after = (!token.is_empty()).then(|| serde_json::from_str(token).map_err(unknown));
        Ok(Self { after: after.transpose()?, size })
    }

    /// How many to fetch: one more than fits, which tells whether there is another page.
    pub fn limit(&self) -> u32 {
        self.size + 1
    }

    fn token_after(key: &K) -> String {
        serde_json::to_string(key).unwrap_or_default()
    }

    /// The items that fit, and the next page's token.
    pub fn fill<T: Message>(&self, fetched: impl IntoIterator<Item = (K, T)>) -> (Vec<T>, String) {
        self.fill_to(fetched, None)
    }

    /// The same, where reading may have broken off after the key `cut`, with more to come.
    pub fn fill_to<T: Message>(
        &self,
        fetched: impl IntoIterator<Item = (K, T)>,
        cut: Option<K>,
    ) -> (Vec<T>, String) {
        let (mut items, mut bytes, mut last) = (Vec::new(), 0, None);
        for (key, item) in fetched {
            bytes += item.encoded_len();
            let is_full = items.len() == self.size as usize || bytes > MAX_BYTES;
            if let Some(last) = last.as_ref().filter(|_| is_full) {
                return (items, Self::token_after(last));
            }
            items.push(item);
            last = Some(key);
        }
        (items, cut.as_ref().map(Self::token_after).unwrap_or_default())
    }
}

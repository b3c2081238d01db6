//! Image columns. Each file that a row names is checked, shrunk if need be, and replaced in the
//! row by a reference.

use std::{
    collections::{BTreeMap, HashMap},
    fs,
    io::{Cursor, Read},
    path::{Path, PathBuf},
    sync::Arc,
};

use data_url::DataUrl;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, codecs::jpeg::JpegEncoder};
use lathe_domain::{
    dataset::{
        Row,
        image::{Image, MAX_IMAGE_BYTES},
        items,
    },
    id::ImageId,
    text::{clip, shown},
};
use parking_lot::Mutex;
use serde_json::Value;
use tempfile::TempDir;

const MAX_FILE_BYTES: u64 = 50 << 20;
/// A small file can unpack to any size, so this is checked before it is decoded.
const MAX_PIXELS: u64 = 120_000_000;
const MAX_SIDE: u32 = 2_048;
const EXTENSIONS: [&str; 5] = ["png", "jpg", "jpeg", "gif", "webp"];

/// The images of a job's files. Clones share them, so each is prepared once.
#[derive(Clone, Debug, Default)]
pub struct ImageCache {
    pub columns: Vec<String>,
    found: Arc<Mutex<Found>>,
}

#[derive(Debug, Default)]
struct Found {
    by_path: HashMap<PathBuf, ImageId>,
    /// Where the bytes to send are: in the user's own file, or in `spool`.
    files: BTreeMap<ImageId, PathBuf>,
    spool: Option<TempDir>,
}

impl ImageCache {
    /// `table` is the file that the row came from.
    pub fn resolve(&self, row: &mut Row, table: &Path) -> Result<(), String> {
        for column in &self.columns {
            let Some(value) = row.get_mut(column) else { continue };
            let mut found = self.found.lock();
            let mut references = Vec::new();
            for name in names(value) {
                let image = found.image(&name, table);
                let image =
                    image.map_err(|why| format!("the image \"{}\" {why}", clip(&name, 80)))?;
                references.push(Value::from(image.to_string()));
            }
            *value = if references.len() == 1 { references.remove(0) } else { references.into() };
        }
        Ok(())
    }

    /// The reference for an image that is within the table. An error completes "the image … ".
    pub fn add(&self, bytes: &[u8]) -> Result<Value, String> {
        Ok(Image::Stored(self.found.lock().add(bytes.into(), None)?).to_string().into())
    }

    pub fn files(&self) -> Vec<PathBuf> {
        self.found.lock().files.values().cloned().collect()
    }
}

/// Whether a value names image files beside the table, or holds an image itself.
pub fn looks_like_images(value: &Value, table: &Path) -> bool {
    names(value).first().is_some_and(|name| {
        let extension = name.rsplit('.').next().unwrap_or_default().to_lowercase();
        name.starts_with("data:image/")
            || (EXTENSIONS.contains(&&*extension) && locate(name, table).is_ok())
    })
}

/// One, or a list. A table's cell holds its list as JSON text.
fn names(value: &Value) -> Vec<String> {
    let listed = value.as_str().filter(|text| text.trim_start().starts_with('['));
    let listed = listed.and_then(|text| serde_json::from_str::<Value>(text).ok());
    let value = listed.as_ref().unwrap_or(value);
    // Hugging Face keeps an image that is a file as its `path`.
    items(value)
        .iter()
        .map(|item| shown(item.get("path").unwrap_or(item)).trim().to_owned())
        .filter(|name| !name.is_empty())
        .collect()
}

impl Found {
    /// An error completes "the image … ".
    fn image(&mut self, name: &str, table: &Path) -> Result<Image, String> {
        if let Ok(reference) = name.parse() {
            return Ok(reference);
        }
        if let Ok(url) = DataUrl::process(name) {
            let (bytes, _) =
                url.decode_to_vec().map_err(|error| format!("is not base64: {error}"))?;
            return self.add(bytes, None).map(Image::Stored);
        }
        let path = locate(name, table)?;
        if !self.by_path.contains_key(&path) {
            let id = self.add(read(&path)?, Some(&path))?;
            self.by_path.insert(path.clone(), id);
        }
        Ok(Image::Stored(self.by_path[&path]))
    }

    fn add(&mut self, bytes: Vec<u8>, file: Option<&Path>) -> Result<ImageId, String> {
        let (bytes, file) = match shrunk(&bytes)? {
            Some(smaller) => (smaller, None),
            None => (bytes, file),
        };
        let id = ImageId::of(&bytes);
        let file = file.map_or_else(|| self.spool(id, &bytes), |file| Ok(file.into()));
        self.files.insert(
            id,
            file.map_err(|error| format!("cannot be put in a temporary file: {error}"))?,
        );
        Ok(id)
    }

    fn spool(&mut self, id: ImageId, bytes: &[u8]) -> std::io::Result<PathBuf> {
        let folder = self.spool.take().map_or_else(TempDir::new, Ok)?;
        let path = self.spool.insert(folder).path().join(id.to_string());
        fs::write(&path, bytes).map(|()| path)
    }
}

/// A dataset from someone else must not get this machine's other files sent to a provider, so
/// links are followed before the check.
fn locate(name: &str, table: &Path) -> Result<PathBuf, String> {
    let folder =
        table.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let unreadable =
        |error| format!("cannot be read: {error}; paths are relative to the table's folder");
    let folder = folder.canonicalize().map_err(unreadable)?;
    let path = folder.join(name.replace('\\', "/")).canonicalize().map_err(unreadable)?;
    match path.starts_with(&folder) {
        true if path.is_file() => Ok(path),
        true => Err("is not a file".into()),
        false => Err("is outside the table's folder; copy it in".into()),
    }
}

fn read(path: &Path) -> Result<Vec<u8>, String> {
    let unreadable = |error| format!("cannot be read: {error}");
    let (file, mut bytes) = (fs::File::open(path).map_err(unreadable)?, Vec::new());
    if file.metadata().map_err(unreadable)?.len() > MAX_FILE_BYTES {
        return Err(format!("is larger than {} MiB; shrink it", MAX_FILE_BYTES >> 20));
    }
    file.take(MAX_FILE_BYTES).read_to_end(&mut bytes).map_err(unreadable)?;
    Ok(bytes)
}

/// `None` if it can be sent as it is.
fn shrunk(bytes: &[u8]) -> Result<Option<Vec<u8>>, String> {
    let format = image::guess_format(bytes).ok().filter(ImageFormat::reading_enabled);
    let format = format.ok_or("is not a PNG, JPEG, GIF or WebP file; convert it")?;
    let damaged = |error: image::ImageError| format!("is damaged: {error}");
    let reader = ImageReader::with_format(Cursor::new(bytes), format);
    let mut decoder = reader.into_decoder().map_err(damaged)?;
    let (width, height) = decoder.dimensions();
    if u64::from(width) * u64::from(height) > MAX_PIXELS {
        return Err(format!("has more than {} million pixels; shrink it", MAX_PIXELS / 1_000_000));
    }
    if width.max(height) <= MAX_SIDE && bytes.len() <= MAX_IMAGE_BYTES {
        return Ok(None);
    }

    // A new file has no metadata to say which way is up.
    let orientation = decoder.orientation().map_err(damaged)?;
    let mut image = DynamicImage::from_decoder(decoder).map_err(damaged)?;
    if width.max(height) > MAX_SIDE {
        image = image.thumbnail(MAX_SIDE, MAX_SIDE);
    }
    image.apply_orientation(orientation);

    // Text in a screenshot stays sharp as PNG. A photograph is too large for that.
    let mut out = Vec::new();
    if format != ImageFormat::Jpeg {
        image.write_to(Cursor::new(&mut out), ImageFormat::Png).map_err(damaged)?;
    }
    let mut qualities = [88, 70, 40].into_iter();
    while out.is_empty() || out.len() > MAX_IMAGE_BYTES {
        out.clear();
        let quality = qualities.next().ok_or("cannot be made small enough; shrink it")?;
        JpegEncoder::new_with_quality(&mut out, quality)
            .encode_image(&on_white(&image))
            .map_err(damaged)?;
    }
    Ok(Some(out))
}

/// JPEG has no transparency, and dropping it would leave black on black.
fn on_white(image: &DynamicImage) -> image::RgbImage {
    let mut paper = image::RgbaImage::from_pixel(image.width(), image.height(), [255; 4].into());
    image::imageops::overlay(&mut paper, image, 0, 0);
    DynamicImage::from(paper).into_rgb8()
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use serde_json::json;

    use super::*;

    fn png(width: u32, height: u32) -> Vec<u8> {
        let mut bytes = Vec::new();
        DynamicImage::new_luma8(width, height)
            .write_to(Cursor::new(&mut bytes), ImageFormat::Png)
            .unwrap();
        bytes
    }

    fn resolve(folder: &Path, value: Value) -> Result<(Value, Vec<Vec<u8>>), String> {
        let image_cache = ImageCache { columns: vec!["photo".into()], ..ImageCache::default() };
        let mut row = Row::from_iter([("photo".into(), value)]);
        image_cache.resolve(&mut row, &folder.join("rows.csv"))?;
        Ok((
            row["photo"].clone(),
            image_cache.files().iter().map(|it| fs::read(it).unwrap()).collect(),
        ))
    }

    #[test]
    fn a_small_image_is_sent_as_it_is_however_it_is_named() {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("in")).unwrap();
        fs::write(folder.path().join("in/a.png"), png(4, 4)).unwrap();
        let reference = Image::Stored(ImageId::of(&png(4, 4))).to_string();
        let inline = format!("data:image/png;base64,{}", BASE64_STANDARD.encode(png(4, 4)));
        for name in ["in/a.png", r" in\a.png", r#"["in/a.png"]"#, &inline] {
            assert_eq!(
                resolve(folder.path(), json!(name)),
                Ok((json!(reference), vec![png(4, 4)]))
            );
        }
        let both = resolve(folder.path(), json!(["https://example.com/b.png", "in/a.png"]));
        assert_eq!(both.unwrap().0, json!(["https://example.com/b.png", reference]));
    }

    #[test]
    fn a_large_image_is_shrunk_in_proportion() {
        let smaller = image::load_from_memory(&shrunk(&png(4_096, 64)).unwrap().unwrap()).unwrap();
        assert_eq!((smaller.width(), smaller.height()), (2_048, 32));
    }

    #[test]
    fn no_path_leads_out_of_the_tables_folder() {
        let outer = tempfile::tempdir().unwrap();
        let (folder, secret) = (outer.path().join("data"), outer.path().join("secret.png"));
        fs::create_dir(&folder).unwrap();
        fs::write(&secret, png(4, 4)).unwrap();
        std::os::unix::fs::symlink(&secret, folder.join("link.png")).unwrap();
        for name in ["../secret.png", secret.to_str().unwrap(), "link.png"] {
            assert!(resolve(&folder, json!(name)).unwrap_err().contains("outside"), "{name}");
        }
    }

    #[test]
    fn what_is_too_large_or_no_image_is_refused_undecoded() {
        let folder = tempfile::tempdir().unwrap();
        fs::File::create(folder.path().join("a.png")).unwrap().set_len(MAX_FILE_BYTES + 1).unwrap();
        assert!(resolve(folder.path(), json!("a.png")).unwrap_err().contains("50 MiB"));
        assert!(shrunk(b"<svg/>").unwrap_err().contains("not a PNG"));

        let mut gif = Vec::new();
        DynamicImage::new_rgba8(1, 1).write_to(Cursor::new(&mut gif), ImageFormat::Gif).unwrap();
        gif[6..10].fill(0xff);
        assert!(shrunk(&gif).unwrap_err().contains("million pixels"));
    }
}

//! Parquet. Values keep their types, as in JSON, and dates become text.

mod size;

use std::{
    collections::{BTreeMap, HashSet},
    fs::File,
};

use chrono::DateTime;
use lathe_domain::{
    dataset::{Row, image::media_type},
    text::{clip, shown},
};
use parquet::{
    basic::LogicalType,
    errors::ParquetError,
    file::reader::{FileReader, SerializedFileReader},
    record::Field,
    schema::types::Type,
};
use serde_json::Value;

use super::{Fault, Reading, Remarks, Sink};
use crate::options::{Options, likeness};

/// How many values are read ahead in each column. Few, as each may be as large as a row.
const BUFFERED_VALUES: usize = 64;

pub fn read(file: File, options: &Options, remarks: &mut Remarks, sink: Sink) -> Reading {
    let reader = SerializedFileReader::new(file.try_clone()?).map_err(damaged)?;
    size::check(file, reader.metadata())?;
    let columns = reader.metadata().file_metadata().schema().get_fields();
    let mut binary = HashSet::new();
    let records = reader.get_row_iter(None).map_err(damaged)?.with_batch_size(BUFFERED_VALUES);
    for (number, record) in (1..).zip(records) {
        let record = record.map_err(|error| Fault { line: Some(number), ..damaged(error) })?;
        let mut row = Row::new();
        for ((name, field), column) in record.get_column_iter().zip(columns) {
            let is_among =
                |names: &[String]| names.iter().any(|own| likeness(own) == likeness(name));
            let value = match &images(field)[..] {
                [] => nanoseconds(field, column).or_else(|| value(field)),
                images if is_among(&options.image_cache.columns) => {
                    let stored = images
                        .iter()
                        .map(|bytes| options.image_cache.add(bytes))
                        .collect::<Result<_, _>>();
                    Some(stored.map_err(|why| {
                        Fault::at(number, format!("the image in \"{name}\" {why}"))
                    })?)
                }
                _ => {
                    let spelled =
                        options.columns.iter().find(|own| likeness(own) == likeness(name));
                    remarks.image_columns.insert(spelled.unwrap_or(name).clone());
                    Some(Value::Null)
                }
            };
            if value.is_none() && is_among(&options.columns) {
                let message = format!(
                    "\"{name}\" holds binary data that is no PNG, JPEG, GIF or WebP image; \
                     convert it, or leave it out"
                );
                return Err(Fault::at(number, message));
            } else if value.is_none() && binary.insert(name.clone()) {
                remarks.warnings.push(Fault::at(
                    number,
                    format!("\"{name}\" holds binary data, which is read as empty"),
                ));
            }
            if row.insert(name.clone(), value.unwrap_or_default()).is_some() {
                return Err(Fault::new(format!("two columns are named \"{name}\"; rename one")));
            }
        }
        if sink(number, row)?.is_break() {
            break;
        }
    }
    Ok(())
}

/// The images in a field: bare bytes, Hugging Face's `{bytes, path}`, or a list of those.
fn images(field: &Field) -> Vec<&[u8]> {
    match field {
        Field::Bytes(bytes) => Vec::from_iter(media_type(bytes.data()).map(|_| bytes.data())),
        Field::Group(group) => group
            .get_column_iter()
            .filter(|(key, _)| *key == "bytes")
            .flat_map(|(_, it)| images(it))
            .collect(),
        Field::ListInternal(list) => list.elements().iter().flat_map(images).collect(),
        _ => Vec::new(),
    }
}

/// Hugging Face lists them in a column's feature, or in that of its items.
pub fn label_names(file: File, column: &str) -> Option<BTreeMap<String, String>> {
    let reader = SerializedFileReader::new(file).ok()?;
    let entry = reader
        .metadata()
        .file_metadata()
        .key_value_metadata()?
        .iter()
        .find(|it| it.key == "huggingface")?;
    let about: Value = entry.value.as_ref()?.parse().ok()?;
    let (_, feature) = about["info"]["features"]
        .as_object()?
        .iter()
        .find(|(name, _)| likeness(name) == likeness(column))?;
    let names = [feature, &feature["feature"], &feature[0]]
        .into_iter()
        .find_map(|it| it["names"].as_array())?;
    Some(
        names
            .iter()
            .enumerate()
            .map(|(code, name)| (code.to_string(), shown(name).into()))
            .collect(),
    )
}

/// pandas writes times in nanoseconds, which the library passes on as bare numbers.
fn nanoseconds(field: &Field, column: &Type) -> Option<Value> {
    match (field, column.get_basic_info().logical_type_ref()?) {
        (Field::Long(nanos), LogicalType::Timestamp(_)) => {
            Some(DateTime::from_timestamp_nanos(*nanos).naive_utc().to_string().into())
        }
        _ => None,
    }
}

/// `None` if it holds bytes that are not text.
fn value(field: &Field) -> Option<Value> {
    let time = |time: Option<DateTime<_>>| time.map(|it| it.naive_utc().to_string()).into();
    Some(match field {
        Field::Null => Value::Null,
        Field::Bool(flag) => (*flag).into(),
        Field::Str(text) => text.as_str().into(),
        Field::Bytes(bytes) => bytes.as_utf8().ok()?.into(),
        Field::Double(number) => (*number).into(),
        // By way of its digits, or 0.1 would widen to 0.10000000149.
        Field::Float(_) | Field::Float16(_) => field.to_string().parse::<f64>().ok().into(),
        Field::Byte(_) | Field::Short(_) | Field::Int(_) | Field::Long(_) => {
            field.to_string().parse::<i64>().ok().into()
        }
        Field::UByte(_) | Field::UShort(_) | Field::UInt(_) | Field::ULong(_) => {
            field.to_string().parse::<u64>().ok().into()
        }
        Field::Decimal(_) => field.to_string().trim_end_matches('.').into(),
        Field::Date(_) | Field::TimeMillis(_) | Field::TimeMicros(_) => field.to_string().into(),
        Field::TimestampMillis(millis) => time(DateTime::from_timestamp_millis(*millis)),
        Field::TimestampMicros(micros) => time(DateTime::from_timestamp_micros(*micros)),
        Field::ListInternal(list) => list.elements().iter().map(value).collect::<Option<_>>()?,
        Field::Group(group) => {
            let entry = |(key, field)| Some((key, value(field)?));
            group.get_column_iter().map(entry).collect::<Option<_>>()?
        }
        Field::MapInternal(map) => {
            let entry = |(key, field): &(Field, Field)| {
                Some((shown(&value(key)?).into_owned(), value(field)?))
            };
            map.entries().iter().map(entry).collect::<Option<_>>()?
        }
    })
}

fn damaged(cause: ParquetError) -> Fault {
    let cause = clip(&cause.to_string(), 120);
    Fault::new(format!(
        "cannot read this as Parquet ({cause}); export it again, with Snappy or zstd"
    ))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use lathe_domain::dataset::MAX_ROW_BYTES;
    use parquet::{
        basic::Compression,
        data_type::{ByteArrayType, DataType, FloatType, Int32Type, Int64Type},
        file::{properties::WriterProperties, writer::SerializedFileWriter},
        schema::parser::parse_message_type,
    };
    use serde_json::json;

    use crate::testing::*;

    /// A file with one column. `levels` are those of definition and repetition.
    fn saved<T: DataType>(
        column: &str,
        values: &[T::T],
        levels: [Option<&[i16]>; 2],
        compression: Compression,
    ) -> Vec<u8> {
        let schema = Arc::new(parse_message_type(&format!("message m {{ {column} }}")).unwrap());
        let properties = Arc::new(WriterProperties::builder().set_compression(compression).build());
        let mut writer = SerializedFileWriter::new(vec![], schema, properties).unwrap();
        let mut group = writer.next_row_group().unwrap();
        let mut column = group.next_column().unwrap().unwrap();
        column.typed::<T>().write_batch(values, levels[0], levels[1]).unwrap();
        column.close().unwrap();
        group.close().unwrap();
        writer.into_inner().unwrap()
    }

    fn single<T: DataType>(column: &str, value: T::T) -> Vec<u8> {
        saved::<T>(column, &[value], [None; 2], Compression::SNAPPY)
    }

    #[test]
    fn images_within_the_file_are_found_and_stored() {
        let folder = tempfile::tempdir().unwrap();
        let (path, mut options) = (folder.path().join("a.parquet"), job());
        for column in ["required binary photo;", "required group photo { required binary bytes; }"]
        {
            std::fs::write(&path, single::<ByteArrayType>(column, png().into())).unwrap();
            assert_eq!(crate::image_columns(&path, &job()).unwrap(), ["photo"]);
            options.image_cache.columns = vec!["photo".into()];
            let stored = format!("image:{}", lathe_domain::id::ImageId::of(&png()));
            assert_eq!(load_path(&path, &options).unwrap().rows, json!([{"photo": stored}]));
        }
        assert_refused(
            "a.parquet",
            single::<ByteArrayType>("required binary text;", vec![0xff, 0].into()),
            "binary data",
        );
    }

    #[test]
    fn label_names_come_from_the_metadata() {
        let about = json!({"info": {"features": {"label": {"names": ["no", "yes"], "_type": "ClassLabel"}}}});
        let entry = parquet::file::metadata::KeyValue::new("huggingface".into(), about.to_string());
        let properties =
            WriterProperties::builder().set_key_value_metadata(Some(vec![entry])).build();
        let schema = Arc::new(parse_message_type("message m { required int64 label; }").unwrap());
        let file = tempfile::NamedTempFile::new().unwrap();
        SerializedFileWriter::new(file.reopen().unwrap(), schema, properties.into())
            .unwrap()
            .close()
            .unwrap();
        assert_eq!(
            json!(crate::label_names(file.path(), &job(), "Label").unwrap()),
            json!({"0": "no", "1": "yes"})
        );
    }

    #[test]
    fn the_usual_compressions_are_read() {
        let (gzip, zstd) = (Default::default(), Default::default());
        use Compression::*;
        for compression in [UNCOMPRESSED, SNAPPY, GZIP(gzip), LZ4_RAW, ZSTD(zstd)] {
            let (values, levels) = (["hi".into(), "ho".into()], [Some(&[1, 0, 1][..]), None]);
            let column = "optional binary Text (STRING);";
            let read =
                rows("a.parquet", saved::<ByteArrayType>(column, &values, levels, compression));
            assert_eq!(read, json!([{"text": "hi"}, {"text": null}, {"text": "ho"}]));
        }
    }

    #[test]
    fn values_keep_their_meaning() {
        let list = "required group a (LIST) { repeated group list { required int32 element; } }";
        let levels = [Some(&[1, 1][..]), Some(&[0, 1][..])];
        let nanos = "required int64 a (TIMESTAMP(NANOS, false));";
        for (file, value) in [
            (single::<Int64Type>("required int64 a;", -7), json!(-7)),
            (single::<FloatType>("required float a;", 0.1), json!(0.1)),
            (single::<Int32Type>("required int32 a (DECIMAL(5, 2));", 150), json!("1.50")),
            (single::<Int32Type>("required int32 a (DATE);", 19_753), json!("2024-01-31")),
            (single::<Int64Type>(nanos, 61_000_000_000), json!("1970-01-01 00:01:01")),
            (saved::<Int32Type>(list, &[1, 2], levels, Compression::SNAPPY), json!([1, 2])),
        ] {
            assert_eq!(rows("a.parquet", file), json!([{"a": value}]));
        }
    }

    #[test]
    fn binary_data_is_emptied_aloud() {
        let file = single::<ByteArrayType>("required binary a;", vec![0xff].into());
        let read = load("a.parquet", file, &job()).unwrap();
        assert_eq!(read.rows, json!([{"a": null}]));
        assert!(read.warnings[0].contains("\"a\" holds binary data"));
    }

    #[test]
    fn damaged_and_oversized_files_are_refused() {
        let long = vec![b'x'; 2 * MAX_ROW_BYTES];
        let file = single::<ByteArrayType>("required binary a (STRING);", long.into());
        assert_refused("a.parquet", &file, "a.parquet:1: the row is larger than 2 MiB");
        assert_refused("a.parquet", &file[..100], "cannot read this as Parquet");
    }
}

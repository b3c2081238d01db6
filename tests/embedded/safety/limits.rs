//! Small inputs that stand for gigabytes. Each is refused, under a cap on memory and on time.

use std::{
    io::{Cursor, Read, Write},
    sync::Arc,
};

use lathe_tests::{project::Job, tickets};
use parquet::{
    basic::{Compression, Encoding},
    column::writer::ColumnWriterImpl,
    data_type::{ByteArray, ByteArrayType, DataType, Int32Type},
    file::{
        properties::{WriterProperties, WriterPropertiesBuilder, WriterVersion},
        writer::SerializedFileWriter,
    },
    schema::parser::parse_message_type,
};
use serde_json::json;
use zip::{ZipArchive, ZipWriter, write::SimpleFileOptions};

use crate::scene::Scene;

const MEGABYTE: usize = 1 << 20;
/// 2 GB of address space for data, and 15 seconds of processor time, which other tests do not eat.
const CAPPED: &str = r#"ulimit -d 2000000; ulimit -t 15; exec "$@""#;
const STRINGS: &str = "required binary text (STRING);";

async fn assert_refused(scene: &Scene, job: Job, cause: &str) {
    scene.write_job(&job);
    scene.spawn_from(CAPPED, "eval").finish().await.exits(2).says(cause);
    assert_eq!(scene.provider.calls(), 0);
}

async fn assert_file_refused(name: &str, bytes: Vec<u8>, cause: &str) {
    let scene = Scene::new().await;
    scene.write(name, bytes);
    assert_refused(&scene, scene.job().with("dataset.path", name), cause).await;
}

#[tokio::test]
async fn a_field_that_a_prompt_repeats() {
    let scene = Scene::new().await;
    scene.write_rows(tickets::FILE, [json!({"text": "x".repeat(MEGABYTE), "label": "a"})]);
    let job = scene.job().with("prompt.text", "{{text}}".repeat(5_000));
    assert_refused(&scene, job, "with row 1 filled in, the prompt is larger than 8 MiB").await;
}

#[tokio::test]
async fn an_image_that_a_prompt_repeats() {
    let scene = Scene::new().await;
    scene
        .write_rows(tickets::FILE, [json!({"text": "https://images.invalid/a.png", "label": "a"})]);
    let job = scene.job().with("prompt.text", "{{text}}".repeat(5_000));
    assert_refused(&scene, job.with("dataset.images", json!(["text"])), "over 100 images").await;
}

#[tokio::test]
async fn a_component_that_a_prompt_repeats() {
    let scene = Scene::new().await;
    let job = scene.job().with("prompt.text", "{{c}}".repeat(20_000) + "{{text}}");
    let job = job.with("prompt.components.c", "x".repeat(400_000));
    assert_refused(&scene, job, "larger than 8 MiB with its components in place").await;
}

#[tokio::test]
async fn more_placeholders_than_a_dataset_has_columns() {
    let scene = Scene::new().await;
    let text: String = (0..45_000).map(|n| format!("{{{{f{n}}}}}")).collect();
    assert_refused(&scene, scene.job().with("prompt.text", text), "more than 2000 fields").await;
}

/// A file with one column, which `fill` writes.
fn parquet<T: DataType>(
    column: &str,
    properties: WriterPropertiesBuilder,
    fill: impl FnOnce(&mut ColumnWriterImpl<T>) -> parquet::errors::Result<usize>,
) -> Vec<u8> {
    let schema = Arc::new(parse_message_type(&format!("message m {{ {column} }}")).unwrap());
    let properties = properties.set_compression(Compression::ZSTD(Default::default()));
    let properties =
        properties.set_statistics_enabled(parquet::file::properties::EnabledStatistics::None);
    let mut file = SerializedFileWriter::new(vec![], schema, Arc::new(properties.build())).unwrap();
    let mut group = file.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    fill(column.typed::<T>()).unwrap();
    column.close().unwrap();
    group.close().unwrap();
    file.into_inner().unwrap()
}

fn with_dictionary() -> WriterPropertiesBuilder {
    WriterProperties::builder().set_dictionary_page_size_limit(usize::MAX / 2)
}

fn copies(count: usize, bytes: usize) -> Vec<ByteArray> {
    vec![vec![b'x'; bytes].into(); count]
}

/// One row that is a list of these values.
fn list<T: DataType>(kind: &str, properties: WriterPropertiesBuilder, values: &[T::T]) -> Vec<u8> {
    let column =
        format!("required group text (LIST) {{ repeated group list {{ required {kind}; }} }}");
    let (defined, mut repeated) = (vec![1; values.len()], vec![1; values.len()]);
    repeated[0] = 0;
    parquet::<T>(&column, properties, |it| it.write_batch(values, Some(&defined), Some(&repeated)))
}

#[tokio::test]
async fn a_parquet_dictionarys_string_in_many_rows() {
    let values = copies(6_000, MEGABYTE);
    let file = parquet::<ByteArrayType>(STRINGS, with_dictionary(), |it| {
        it.write_batch(&values, None, None)
    });
    assert_file_refused("a.parquet", file, "unpack to more than 4 GiB").await;
}

#[tokio::test]
async fn a_parquet_row_that_is_a_long_list() {
    let (kind, cause) = ("binary element (STRING)", "a.parquet:1: the row is larger than 2 MiB");
    let file = list::<ByteArrayType>(kind, with_dictionary(), &copies(2_500, MEGABYTE));
    assert_file_refused("a.parquet", file, cause).await;

    let prefixes = WriterProperties::builder()
        .set_writer_version(WriterVersion::PARQUET_2_0)
        .set_dictionary_enabled(false)
        .set_encoding(Encoding::DELTA_BYTE_ARRAY);
    assert_file_refused(
        "a.parquet",
        list::<ByteArrayType>(kind, prefixes, &copies(30, 100_000)),
        cause,
    )
    .await;

    let file = list::<Int32Type>("int32 element", with_dictionary(), &vec![7; 3 * MEGABYTE]);
    assert_file_refused("a.parquet", file, cause).await;
}

#[tokio::test]
async fn one_huge_parquet_value_among_small_ones() {
    let values = [copies(1_000, 1), copies(1, 600 * MEGABYTE)].concat();
    let plain = WriterProperties::builder().set_dictionary_enabled(false);
    let file = parquet::<ByteArrayType>(STRINGS, plain, |it| it.write_batch(&values, None, None));
    assert_file_refused("a.parquet", file, "pages unpack to more than 512 MiB").await;
}

/// A workbook whose strings are "text", "label" and a megabyte, and whose sheet has these `rows`
/// below its header.
fn workbook(rows: impl Iterator<Item = String>) -> Vec<u8> {
    let mut usual = rust_xlsxwriter::Workbook::new();
    usual.add_worksheet().write_row(0, 0, ["text", "label"]).unwrap();
    let mut usual = ZipArchive::new(Cursor::new(usual.save_to_buffer().unwrap())).unwrap();
    let (mut zip, mut rows) = (ZipWriter::new(Cursor::new(vec![])), Some(rows));
    for index in 0..usual.len() {
        let (mut part, mut xml) = (usual.by_index(index).unwrap(), String::new());
        part.read_to_string(&mut xml).unwrap();
        let options = SimpleFileOptions::default().compression_level(Some(1));
        zip.start_file(part.name().unwrap(), options).unwrap();
        let xml = xml.replace("</sst>", &format!("<si><t>{}</t></si></sst>", "x".repeat(MEGABYTE)));
        let (head, tail) = xml.split_at(xml.find("</sheetData>").unwrap_or(xml.len()));
        let middle = rows.take_if(|_| !tail.is_empty()).into_iter().flatten();
        for piece in [head.into()].into_iter().chain(middle).chain([tail.into()]) {
            zip.write_all(piece.as_bytes()).unwrap();
        }
    }
    zip.finish().unwrap().into_inner()
}

#[tokio::test]
async fn a_workbooks_shared_string_in_many_rows() {
    let row = |n| format!(r#"<row r="{n}"><c r="A{n}" t="s"><v>2</v></c></row>"#);
    assert_file_refused("a.xlsx", workbook((2..6_002).map(row)), "unpack to more than 4 GiB").await;
}

#[tokio::test]
async fn a_workbooks_cell_of_many_runs() {
    let runs = std::iter::repeat_n(format!("<r><t>{}</t></r>", "x".repeat(MEGABYTE)), 900);
    let open = r#"<row r="2"><c r="A2" t="inlineStr"><is>"#.to_owned();
    let cell = [open].into_iter().chain(runs).chain(["</is></c></row>".into()]);
    assert_file_refused("a.xlsx", workbook(cell), "larger than 2 MiB").await;
}

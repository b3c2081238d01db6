//! The job file's keys and their ranges are as the manual gives them.

use std::path::Path;

use lathe_domain::{id::DatasetId, job::Job};
use lathe_tests::manual::Page;
use toml_edit::{DocumentMut, Value};
use uuid::Uuid;

use crate::job_file::JobFile;

const JOB: &str = r#"
name = "job"
prompt.text = "{{text}}"
model.name = "model"
goal = [{ at_least = 0.5 }]
judge = [{ name = "judge", rubric = "Be kind.", dimensions = [{ name = "tone" }] }]
method = [{ name = "method", command = ["true"] }]
"#;

/// In a list of tables, the key is the first one's.
fn check(key: &str, value: Value) -> Result<Job, String> {
    let mut document: DocumentMut = JOB.parse().unwrap();
    let mut item = document.as_item_mut();
    for step in key.split('.') {
        item = if item.is_array() { &mut item[0][step] } else { &mut item[step] };
    }
    *item = value.into();
    let (_, mut job, _) = JobFile::parse(Path::new("lathe.toml"), document.to_string(), &[])
        .map_err(|failure| failure.message)?;
    job.dataset.get_or_insert_default().id = DatasetId(Uuid::nil()).to_string();
    Job::try_from(job).map_err(|invalid| invalid.to_string())
}

#[track_caller]
fn assert_edge(key: &str, within: Value, beyond: Value) {
    check(key, within).map(drop).unwrap_or_else(|refusal| panic!("{key}: {refusal}"));
    let refusal = check(key, beyond).err().unwrap_or_else(|| panic!("{key} may go further"));
    assert!(refusal.replace("[0]", "").contains(&format!("{key}: ")), "{key}: {refusal}");
}

#[test]
fn the_stated_ranges_hold() {
    let page = Page::read("docs/limits.md");
    let rows: Vec<_> = page.rows.iter().filter(|row| row.heading == "Job keys").collect();
    assert!(!rows.is_empty());
    let number = |it: f64| if it.fract() == 0.0 { Value::from(it as i64) } else { it.into() };
    for row in rows {
        let ends = row.cells[1..].iter().map(|cell| cell.text.replace(',', "").parse().unwrap());
        let ends: Vec<f64> = ends.collect();
        for key in &row.cells[0].spans {
            if let [least, most] = ends[..] {
                let step = if least.fract() == 0.0 { 1.0 } else { 0.0001 };
                assert_edge(key, number(most), number(most + step));
                assert_edge(key, number(least), number(least - step));
            } else {
                let text = |more| Value::from("x".repeat(ends[0] as usize + more));
                assert_edge(key, text(0), text(1));
            }
        }
    }
}

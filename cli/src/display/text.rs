//! Small pieces of wording that every view shares.

use console::{Alignment, measure_text_width, pad_str, style};
use lathe_domain::money::{Dollars, billionths};
pub use lathe_domain::text::{confidence, count, number, percent, points, short};
use lathe_proto::word::Word;

/// Text from users, models and providers, with nothing left in it that a terminal would obey.
pub fn safe(text: &str) -> String {
    let is_obeyed = |c: char| c.is_control() && c != '\n' && c != '\t';
    text.replace("\r\n", "\n").replace(is_obeyed, "\u{fffd}")
}

/// The same, on one line.
pub fn inline(text: &str) -> String {
    safe(text).replace(['\n', '\t'], " ")
}

pub fn word(value: impl Word) -> String {
    value.word().unwrap_or_default()
}

/// Paragraphs of lines, less the empty ones.
pub fn paragraphs(page: &[Vec<String>]) -> String {
    let paragraphs = page.iter().filter(|lines| !lines.is_empty()).map(|lines| lines.join("\n"));
    paragraphs.collect::<Vec<_>>().join("\n\n")
}

pub fn warnings(warnings: &[String]) -> Vec<String> {
    let label = style("warning:").yellow().bold();
    warnings.iter().map(|text| format!("{label} {}", inline(text))).collect()
}

/// Lines with their columns aligned: to the right where `layout` has `>`, else to the left.
pub fn table(layout: &str, rows: &[Vec<String>]) -> Vec<String> {
    let width = |column: usize| {
        rows.iter().filter_map(|row| row.get(column)).map(|it| measure_text_width(it)).max()
    };
    let columns: Vec<_> =
        layout.chars().enumerate().map(|(at, side)| (side, width(at).unwrap_or(0))).collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&columns).map(|(cell, &(side, width))| {
            pad_str(cell, width, if side == '>' { Alignment::Right } else { Alignment::Left }, None)
        });
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}

pub fn dollars(cost: f64) -> String {
    Dollars(billionths(cost)).to_string()
}

//! Runs as HTML: a [`report`] that stands alone, and the live pages of a [`site`].
//!
//! Both come from one set of templates, and read through the control plane like any other client.
//! A page can therefore show and do only what its visitor's token can.

mod diff;
mod filters;
mod matrix;
mod reader;
mod render;
mod scale;
pub mod site;
mod tree;
mod view;

use lathe_proto::transport::ControlClient;
use tonic::Status;

use crate::{
    reader::Reader,
    render::{Mode, PageLimits},
    view::Rows,
};

const MAX_REPORT_BYTES: usize = 5_000_000;

/// One file that needs no network. It leaves out what it must to stay small, and says so.
pub async fn report(control: ControlClient, id: &str) -> Result<String, Status> {
    let view = view::run(&Reader(control), id, &Rows::Sample).await?;
    let mut report = String::new();
    for room in PageLimits::FROM_LARGEST {
        report = render::page(view.template, &view.values, Mode::Report, room)?;
        if report.len() < MAX_REPORT_BYTES {
            break;
        }
    }
    Ok(report)
}

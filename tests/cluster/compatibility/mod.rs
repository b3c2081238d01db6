//! What one release owes to the data and the scripts of earlier ones; see `docs/contributing.md`.

mod history;
mod ids;
mod json;
mod record;
mod releases;
mod site;
mod stores;
mod transcript;

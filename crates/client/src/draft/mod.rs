//! A job in the making, over rows that are stored already. Whoever writes it need not own this
//! machine, so it [names no file and no command](JobFile::confined).

mod guessing;

use lathe_domain::{
    invalid::Invalid,
    text::{clip, short},
};
use lathe_proto::v1;
use toml_edit::{DocumentMut, Item, Table, Value};

use crate::{
    Error, Result,
    job_file::{self, JobFile},
};

#[derive(Clone, Default)]
pub struct Draft {
    /// The ids of the main dataset, and of any for selection and for test.
    pub datasets: [Option<String>; 3],
    pub keys: DocumentMut,
}

impl Draft {
    pub fn of(job: &v1::Job) -> Self {
        let v1::DatasetSpec { id, selection, test, .. } = job.dataset.clone().unwrap_or_default();
        Self { datasets: [Some(id), selection, test], keys: job_file::document(job) }
    }

    pub fn parse(datasets: [Option<String>; 3], text: &str) -> Result<Self> {
        Ok(Self { datasets, keys: job_file::syntax(job_file::UNNAMED.as_ref(), text)?.into_mut() })
    }

    /// `key` is like `name` or `model.name`.
    pub fn get(&self, key: &str) -> Option<&Value> {
        key.split('.').try_fold(self.keys.as_item(), |item, step| item.get(step))?.as_value()
    }

    /// Removes a key, and its table if that is then empty.
    pub fn take(&mut self, key: &str) -> Option<Value> {
        let Some((name, key)) = key.split_once('.') else {
            return self.keys.remove(key)?.into_value().ok();
        };
        let table = self.keys.get_mut(name)?.as_table_like_mut()?;
        let value = table.remove(key)?.into_value().ok();
        if table.is_empty() {
            self.keys.remove(name);
        }
        value
    }

    pub fn set(&mut self, key: &str, value: impl Into<Value>) -> Result<()> {
        let Some((name, key)) = key.split_once('.') else {
            self.keys[key] = Item::Value(value.into());
            return Ok(());
        };
        let table = self.keys.entry(name).or_insert(Item::Table(Table::new())).as_table_like_mut();
        let misshapen = || Invalid::new(name, format!("this must be a table, under [{name}]"));
        table.ok_or_else(|| Error::input(misshapen()))?.insert(key, Item::Value(value.into()));
        Ok(())
    }

    /// The job, and what words a server's refusal of it.
    pub fn job(&self) -> Result<(JobFile, v1::Job)> {
        let (file, mut job, _) = JobFile::confined(self.keys.to_string())?;
        let (dataset, [main, selection, test]) =
            (job.dataset.get_or_insert_default(), self.datasets.clone());
        (dataset.id, dataset.selection, dataset.test) = (main.unwrap_or_default(), selection, test);
        Ok((file, job))
    }

    /// As a job file that lies beside the file `rows`. Any other dataset is named by its id, as
    /// its page names its download.
    pub fn job_file(mut self, rows: Option<&str>) -> Result<String> {
        let keys = ["dataset.path", "dataset.selection", "dataset.test"];
        for ((key, id), given) in
            keys.into_iter().zip(self.datasets.clone()).zip([rows, None, None])
        {
            if let Some(id) = id {
                self.set(key, given.map_or_else(|| file_name(&id), String::from))?;
            }
        }
        Ok(self.keys.to_string())
    }
}

/// An evaluation of one of a job's rows, counted from 1. Like any run it is recorded, and held to the
/// job's budget and the project's quota.
pub fn trial(mut job: v1::Job, row: u32) -> v1::Job {
    job.dataset.get_or_insert_default().only_row = Some(row);
    job.model.iter_mut().for_each(|model| model.batch = Default::default());
    let name = format!("{} · one row", clip(&job.name, 150));
    v1::Job { name, alternatives: Vec::new(), goals: Vec::new(), search: None, ..job }
}

/// What a stored dataset is called as a file.
pub fn file_name(dataset: &str) -> String {
    format!("{}.jsonl", short(dataset))
}

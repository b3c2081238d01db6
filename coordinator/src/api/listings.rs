//! The paged reads of the control plane.

use lathe_domain::{access::Right, dataset::Dataset, digest::to_json, invalid::Invalid};
use lathe_proto::{timestamp, v1};
use lathe_store::{BookedCall, Entry, ListedDataset, NumberedVersion};
use lathe_workflows::workflow::Workflow;

use crate::{
    api::{
        ProjectApi,
        page::{OF_LARGE_ITEMS, OF_SMALL_ITEMS, Page},
        rows::{self, cell_views},
        spent,
    },
    engine::rows::columns,
    error::{Error, Result, unique},
};

impl ProjectApi {
    pub async fn prompts(&self, it: v1::ListPromptsRequest) -> Result<v1::ListPromptsResponse> {
        let page = Page::<String>::new(it.page_size, &it.page_token, OF_SMALL_ITEMS)?;
        let after = page.after.as_deref().unwrap_or_default();
        let (mut db, mut prompts) = (self.store.read().await?, Vec::new());
        for (name, versions) in db.all_series(after, page.limit()).await? {
            let chosen =
                db.chosen(&name).await?.map(|version| version.id.to_string()).unwrap_or_default();
            prompts.push((name.clone(), v1::Prompt { name, versions, chosen }));
        }
        let (prompts, next_page_token) = page.fill(prompts);
        Ok(v1::ListPromptsResponse { prompts, next_page_token })
    }

    pub async fn versions(&self, it: v1::ListVersionsRequest) -> Result<v1::ListVersionsResponse> {
        let page = Page::new(it.page_size, &it.page_token, OF_LARGE_ITEMS)?;
        let found = self.store.read().await?.series(&it.name, page.after, page.limit()).await?;
        let version =
            |NumberedVersion { number, version }| (number, lathe_proto::version(number, version));
        let (versions, next_page_token) = page.fill(found.into_iter().map(version));
        Ok(v1::ListVersionsResponse { versions, next_page_token })
    }

    pub async fn datasets(&self, it: v1::ListDatasetsRequest) -> Result<v1::ListDatasetsResponse> {
        let page = Page::new(it.page_size, &it.page_token, OF_LARGE_ITEMS)?;
        let found = self.store.read().await?.datasets(page.after, page.limit()).await?;
        let view = |ListedDataset { seq, dataset, uploaded_at, runs }| {
            let (id, columns, rows) = (dataset.id.to_string(), dataset.columns, dataset.rows);
            (
                seq,
                v1::DatasetSummary { id, columns, rows, runs, upload_time: timestamp(uploaded_at) },
            )
        };
        let (datasets, next_page_token) = page.fill(found.into_iter().map(view));
        Ok(v1::ListDatasetsResponse { datasets, next_page_token })
    }

    pub async fn dataset_rows(&self, it: v1::ListRowsRequest) -> Result<v1::ListRowsResponse> {
        let page = Page::<u32>::new(it.page_size, &it.page_token, OF_SMALL_ITEMS)?;
        let mut db = self.store.snapshot().await?;
        let id = unique("dataset", &it.dataset, db.find_datasets(&it.dataset).await?)?;
        let missing = || Error::NotFound { what: "dataset", id: id.to_string() };
        let Dataset { columns, rows: all, .. } = db.dataset(id).await?.ok_or_else(missing)?;
        let start = page.after.unwrap_or(0).min(all);
        let end = all.min(start + page.limit());
        let read = db.first_dataset_page(id, start..end).await?;
        let cut = (read.end < end).then_some(read.end);
        let found = db.dataset_rows(id, read).await?;
        let found = found.iter().map(|(number, row)| (*number, to_json(row).to_string()));
        let (rows, next_page_token) = page.fill_to(found, cut);
        let dataset = Some(v1::Dataset { id: id.to_string(), columns, rows: all });
        Ok(v1::ListRowsResponse { rows, next_page_token, dataset })
    }

    pub async fn runs(&self, it: v1::ListRunsRequest) -> Result<v1::ListRunsResponse> {
        let page = Page::new(it.page_size, &it.page_token, OF_LARGE_ITEMS)?;
        let is_wide = it.all_projects && self.caller.may(Right::Operate);
        let store = if is_wide { self.store.fleet() } else { self.store.clone() };
        let roots = store.read().await?.roots(page.after, page.limit()).await?;
        let mut views = Vec::new();
        for run in roots {
            let project = store.read().await?.enter(run.id).await?;
            views.push((run.seq, self.turned_to(project)?.view(run.id, run.root).await?));
        }
        let (runs, next_page_token) = page.fill(views);
        Ok(v1::ListRunsResponse { runs, next_page_token })
    }

    pub async fn rounds(&self, it: v1::ListRoundsRequest) -> Result<v1::ListRoundsResponse> {
        let page = Page::<u32>::new(it.page_size, &it.page_token, OF_LARGE_ITEMS)?;
        let run = self.find_run(&it.run).await?;
        let mut db = self.store.read().await?;
        let Workflow::Optimization(search) = db.machine(run.id).await?.workflow else {
            return Err(Invalid::new("run", "only an optimization has rounds").into());
        };
        let rest = search.rounds.iter().filter(|round| Some(round.number) > page.after);
        let (mut rounds, next_page_token) = page
            .fill(rest.map(|it| (it.number, lathe_proto::round(it, &search.design.goals, true))));
        if db.job(run.root).await?.data.labelled_by.is_some() {
            let candidates = rounds.iter_mut().flat_map(|it| &mut it.candidates);
            candidates.flat_map(|it| &mut it.metrics).for_each(v1::Metrics::name_agreement);
        }
        let spent = spent::by_round(&mut db, &run, &search).await?;
        Ok(v1::ListRoundsResponse { rounds, next_page_token, usage_by_round: spent })
    }

    pub async fn cells(&self, it: v1::ListCellsRequest) -> Result<v1::ListCellsResponse> {
        let page = Page::<u32>::new(it.page_size, &it.page_token, OF_SMALL_ITEMS)?;
        let run = self.find_run(&it.run).await?;
        let mut db = self.store.read().await?;
        let experiment = rows::experiment(&mut db, "run", &run).await?;
        let (prompt, scoring) = (db.version(experiment.version).await?.prompt, &experiment.scoring);
        let inputs = rows::inputs(&prompt, scoring);

        // A page's token counts cells, so that a row's repetitions may span pages.
        let (each, first) =
            (scoring.repetitions, page.after.map_or(0, |last| last.saturating_add(1)));
        let wanted = experiment.span.slice(first / each, page.limit().div_ceil(each) + 1);
        let span = db.first_page(wanted).await?;
        let cut = (span.end < wanted.end).then(|| span.end * each - 1);
        let fetched = db.placed(span, true).await?.into_iter().zip(db.cells(run.id, span).await?);
        let views = fetched.flat_map(|(placed, cells)| {
            (placed.position * each..).zip(cell_views(&placed, cells, scoring, &inputs))
        });
        let (cells, next_page_token) =
            page.fill_to(views.skip_while(|(place, _)| *place < first), cut);
        let columns = columns(&mut db, run.root).await?;
        Ok(v1::ListCellsResponse { cells, next_page_token, inputs, columns })
    }

    pub async fn calls(&self, it: v1::ListCallsRequest) -> Result<v1::ListCallsResponse> {
        let page = Page::new(it.page_size, &it.page_token, OF_SMALL_ITEMS)?;
        let (root, after) = (self.find_run(&it.run).await?.root, page.after.unwrap_or(0));
        let mut db = self.store.read().await?;
        let booked = db.calls(root, after, page.limit()).await?;
        let view = |BookedCall { seq, run, call }| (seq, v1::Call::new(run, call));
        let (calls, next_page_token) = page.fill(booked.into_iter().map(view));
        Ok(v1::ListCallsResponse { calls, next_page_token, tags: db.job(root).await?.tags })
    }

    pub async fn search_log(&self, it: v1::ListLogRequest) -> Result<v1::ListLogResponse> {
        let page = Page::<u32>::new(it.page_size, &it.page_token, OF_SMALL_ITEMS)?;
        let (run, from) =
            (self.find_run(&it.run).await?, page.after.map_or(0, |last| last.saturating_add(1)));
        let stored = self.store.read().await?.search_log(run.id, from, page.limit()).await?;
        let (entries, next_page_token) = page.fill(stored);
        Ok(v1::ListLogResponse { entries, next_page_token })
    }

    pub async fn events(&self, it: v1::ListEventsRequest) -> Result<v1::ListEventsResponse> {
        let page = Page::new(it.page_size, &it.page_token, OF_SMALL_ITEMS)?;
        let (root, after) = (self.find_run(&it.run).await?.root, page.after.unwrap_or(0));
        let history = self.store.read().await?.history(root, after, page.limit()).await?;
        let event = |Entry { seq, run, at, kind, detail, actor }| {
            let (run, kind) = (run.to_string(), kind.to_string());
            (seq, v1::Event { run, time: timestamp(at), kind, detail, actor })
        };
        let (events, next_page_token) = page.fill(history.into_iter().map(event));
        Ok(v1::ListEventsResponse { events, next_page_token })
    }
}

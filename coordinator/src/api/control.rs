//! The control plane's service.

use lathe_domain::{
    dataset::{Dataset, image::Image},
    invalid::Invalid,
    run::{Kind, Reason},
};
use lathe_proto::{
    applying,
    v1::{self, control_service_server::ControlService},
};
use tonic::{Request, Response, Streaming};

use crate::{
    api::{
        ProjectApi,
        bundles::Pieces,
        respond::{Reply, respond},
        view::Updates,
    },
    engine::{create::Submission, lifecycle::UserCommand},
    error::{Error, Result, find_version},
};

fn dataset(Dataset { id, columns, rows }: Dataset) -> Option<v1::Dataset> {
    Some(v1::Dataset { id: id.to_string(), columns, rows })
}

pub(super) fn request_id(given: String) -> Result<Option<String>> {
    if given.len() > 128 {
        return Err(Invalid::new("request_id", "keep it to 128 characters").into());
    }
    Ok(Some(given).filter(|id| !id.is_empty()))
}

impl ProjectApi {
    async fn commanded(
        &self,
        id: &str,
        given: UserCommand,
        request: String,
    ) -> Result<Option<v1::Run>> {
        let run = self.find_run(id).await?;
        self.engine.command(&self.store, &run, given, request_id(request)?).await?;
        Ok(Some(self.view(run.id, run.root).await?))
    }
}

#[tonic::async_trait]
impl ControlService for ProjectApi {
    async fn upload_dataset(
        &self,
        request: Request<Streaming<v1::UploadDatasetRequest>>,
    ) -> Reply<v1::UploadDatasetResponse> {
        // On a task of its own, so that it can clean up after a client that has hung up.
        let this = self.clone();
        let upload = tokio::spawn(async move { this.upload(request.into_inner()).await });
        let stored = upload.await.map_err(|_| Error::ShuttingDown)??;
        Ok(Response::new(v1::UploadDatasetResponse { dataset: dataset(stored) }))
    }

    async fn get_dataset(
        &self,
        request: Request<v1::GetDatasetRequest>,
    ) -> Reply<v1::GetDatasetResponse> {
        respond(request, async |request| {
            let id = request.id.parse().map_err(|_| Invalid::new("id", "give the whole id"))?;
            let stored = self.store.read().await?.dataset(id).await?;
            let stored = stored.ok_or(Error::NotFound { what: "dataset", id: request.id })?;
            Ok(v1::GetDatasetResponse { dataset: dataset(stored) })
        })
        .await
    }

    async fn list_datasets(
        &self,
        request: Request<v1::ListDatasetsRequest>,
    ) -> Reply<v1::ListDatasetsResponse> {
        Ok(Response::new(self.datasets(request.into_inner()).await?))
    }

    async fn list_rows(
        &self,
        request: Request<v1::ListRowsRequest>,
    ) -> Reply<v1::ListRowsResponse> {
        Ok(Response::new(self.dataset_rows(request.into_inner()).await?))
    }

    async fn delete_dataset(
        &self,
        request: Request<v1::DeleteDatasetRequest>,
    ) -> Reply<v1::DeleteDatasetResponse> {
        Ok(Response::new(self.remove_dataset(&request.into_inner().id).await?))
    }

    async fn delete_version(
        &self,
        request: Request<v1::DeleteVersionRequest>,
    ) -> Reply<v1::DeleteVersionResponse> {
        Ok(Response::new(self.remove_version(&request.into_inner().id).await?))
    }

    async fn upload_image(
        &self,
        request: Request<v1::UploadImageRequest>,
    ) -> Reply<v1::UploadImageResponse> {
        let image = self.store_image(&request.into_inner().image).await?;
        Ok(Response::new(v1::UploadImageResponse { reference: image.to_string() }))
    }

    async fn get_image(
        &self,
        request: Request<v1::GetImageRequest>,
    ) -> Reply<v1::GetImageResponse> {
        respond(request, async |request| {
            let Ok(Image::Stored(id)) = request.reference.parse() else {
                return Err(Invalid::new("reference", "give one that UploadImage returned").into());
            };
            let image = self.store.read().await?.image(id).await?;
            let image = image.ok_or(Error::NotFound { what: "image", id: request.reference })?;
            Ok(v1::GetImageResponse { image })
        })
        .await
    }

    async fn list_prompts(
        &self,
        request: Request<v1::ListPromptsRequest>,
    ) -> Reply<v1::ListPromptsResponse> {
        Ok(Response::new(self.prompts(request.into_inner()).await?))
    }

    async fn list_versions(
        &self,
        request: Request<v1::ListVersionsRequest>,
    ) -> Reply<v1::ListVersionsResponse> {
        Ok(Response::new(self.versions(request.into_inner()).await?))
    }

    async fn get_version(
        &self,
        request: Request<v1::GetVersionRequest>,
    ) -> Reply<v1::GetVersionResponse> {
        respond(request, async |request| {
            let found = find_version(&mut self.store.read().await?, &request.id).await?;
            Ok(v1::GetVersionResponse {
                version: Some(lathe_proto::version(found.number, found.version)),
            })
        })
        .await
    }

    type ExportBundleStream = Pieces;

    async fn export_bundle(&self, request: Request<v1::ExportBundleRequest>) -> Reply<Pieces> {
        respond(request, async |request| self.bundle(&request.version).await).await
    }

    async fn import_bundle(
        &self,
        request: Request<Streaming<v1::ImportBundleRequest>>,
    ) -> Reply<v1::ImportBundleResponse> {
        respond(request, async |pieces| {
            Ok(v1::ImportBundleResponse { version: Some(self.unbundle(pieces).await?) })
        })
        .await
    }

    async fn apply_version(
        &self,
        request: Request<v1::ApplyVersionRequest>,
    ) -> Reply<v1::ApplyVersionResponse> {
        respond(request, async |request| {
            let v1::ApplyVersionRequest { version, dataset, access, budget, tags, fresh, .. } =
                request;
            let found = find_version(&mut self.store.read().await?, &version).await?;
            let dataset = Some(v1::DatasetSpec { id: dataset, ..Default::default() });
            let rest = v1::Job { dataset, budget, tags, ..Default::default() };
            let job = applying::job(&found.version, access.unwrap_or_default(), rest)?;
            let submission = Submission {
                kind: Kind::Experiment,
                job,
                given: None,
                fresh,
                request_id: request_id(request.request_id)?,
            };
            let (root, created) = self.engine.submit(&self.store, submission).await?;
            Ok(v1::ApplyVersionResponse { run: Some(self.view(root, root).await?), created })
        })
        .await
    }

    async fn choose_version(
        &self,
        request: Request<v1::ChooseVersionRequest>,
    ) -> Reply<v1::ChooseVersionResponse> {
        respond(request, async |request| {
            let mut tx = self.store.begin().await?;
            let found = find_version(&mut tx, &request.id).await?;
            tx.choose(&found.version).await?;
            tx.commit().await?;
            Ok(v1::ChooseVersionResponse {
                version: Some(lathe_proto::version(found.number, found.version)),
            })
        })
        .await
    }

    async fn list_seen_rows(
        &self,
        request: Request<v1::ListSeenRowsRequest>,
    ) -> Reply<v1::ListSeenRowsResponse> {
        Ok(Response::new(self.seen_records(request.into_inner()).await?))
    }

    async fn add_seen_rows(
        &self,
        request: Request<v1::AddSeenRowsRequest>,
    ) -> Reply<v1::AddSeenRowsResponse> {
        self.add_seen_record(request.into_inner().record.unwrap_or_default()).await?;
        Ok(Response::new(v1::AddSeenRowsResponse {}))
    }

    async fn plan_run(&self, request: Request<v1::PlanRunRequest>) -> Reply<v1::PlanRunResponse> {
        respond(request, async |v1::PlanRunRequest { kind, job, fresh, list_cells }| {
            let plan = self.plan(Submission::new(kind, job, fresh)?, list_cells).await?;
            Ok(v1::PlanRunResponse { plan: Some(plan) })
        })
        .await
    }

    async fn create_run(
        &self,
        request: Request<v1::CreateRunRequest>,
    ) -> Reply<v1::CreateRunResponse> {
        respond(request, async |request| {
            let submission = Submission {
                request_id: request_id(request.request_id)?,
                ..Submission::new(request.kind, request.job, request.fresh)?
            };
            let (root, created) = self.engine.submit(&self.store, submission).await?;
            Ok(v1::CreateRunResponse { run: Some(self.view(root, root).await?), created })
        })
        .await
    }

    async fn get_run(&self, request: Request<v1::GetRunRequest>) -> Reply<v1::GetRunResponse> {
        respond(request, async |request| {
            let run = self.find_run(&request.id).await?;
            Ok(v1::GetRunResponse { run: Some(self.view(run.id, run.root).await?) })
        })
        .await
    }

    async fn get_job(&self, request: Request<v1::GetJobRequest>) -> Reply<v1::GetJobResponse> {
        respond(request, async |request| self.given_job(&request.run).await).await
    }

    async fn list_runs(
        &self,
        request: Request<v1::ListRunsRequest>,
    ) -> Reply<v1::ListRunsResponse> {
        Ok(Response::new(self.runs(request.into_inner()).await?))
    }

    type WatchRunStream = Updates;

    async fn watch_run(&self, request: Request<v1::WatchRunRequest>) -> Reply<Updates> {
        let v1::WatchRunRequest { id, cursor } = request.into_inner();
        Ok(Response::new(self.updates(self.find_run(&id).await?, cursor)))
    }

    async fn stop_run(&self, request: Request<v1::StopRunRequest>) -> Reply<v1::StopRunResponse> {
        let v1::StopRunRequest { id, interrupted, request_id } = request.into_inner();
        let reason = if interrupted { Reason::Interrupted } else { Reason::User };
        let run = self.commanded(&id, UserCommand::Stop(reason), request_id).await?;
        Ok(Response::new(v1::StopRunResponse { run }))
    }

    async fn resume_run(
        &self,
        request: Request<v1::ResumeRunRequest>,
    ) -> Reply<v1::ResumeRunResponse> {
        let v1::ResumeRunRequest { id, budget, request_id } = request.into_inner();
        let budget = budget.map(TryInto::try_into).transpose().map_err(Error::Invalid)?;
        let run = self.commanded(&id, UserCommand::Resume(budget), request_id).await?;
        Ok(Response::new(v1::ResumeRunResponse { run }))
    }

    async fn cancel_run(
        &self,
        request: Request<v1::CancelRunRequest>,
    ) -> Reply<v1::CancelRunResponse> {
        let v1::CancelRunRequest { id, request_id } = request.into_inner();
        let run = self.commanded(&id, UserCommand::Cancel, request_id).await?;
        Ok(Response::new(v1::CancelRunResponse { run }))
    }

    async fn delete_run(
        &self,
        request: Request<v1::DeleteRunRequest>,
    ) -> Reply<v1::DeleteRunResponse> {
        Ok(Response::new(self.remove_run(&request.into_inner().id).await?))
    }

    async fn diff_runs(
        &self,
        request: Request<v1::DiffRunsRequest>,
    ) -> Reply<v1::DiffRunsResponse> {
        let diff = self.diff(request.into_inner()).await?;
        Ok(Response::new(v1::DiffRunsResponse { diff: Some(diff) }))
    }

    async fn score_placebo(
        &self,
        request: Request<v1::ScorePlaceboRequest>,
    ) -> Reply<v1::ScorePlaceboResponse> {
        let v1::ScorePlaceboRequest { baseline, candidate } = request.into_inner();
        let root = self.start_placebo(&baseline, &candidate).await?;
        Ok(Response::new(v1::ScorePlaceboResponse { run: Some(self.view(root, root).await?) }))
    }

    async fn list_rounds(
        &self,
        request: Request<v1::ListRoundsRequest>,
    ) -> Reply<v1::ListRoundsResponse> {
        Ok(Response::new(self.rounds(request.into_inner()).await?))
    }

    async fn list_cells(
        &self,
        request: Request<v1::ListCellsRequest>,
    ) -> Reply<v1::ListCellsResponse> {
        Ok(Response::new(self.cells(request.into_inner()).await?))
    }

    async fn search_rows(
        &self,
        request: Request<v1::SearchRowsRequest>,
    ) -> Reply<v1::SearchRowsResponse> {
        Ok(Response::new(self.rows(request.into_inner()).await?))
    }

    async fn get_row(&self, request: Request<v1::GetRowRequest>) -> Reply<v1::GetRowResponse> {
        Ok(Response::new(self.row(request.into_inner()).await?))
    }

    async fn render_version(
        &self,
        request: Request<v1::RenderVersionRequest>,
    ) -> Reply<v1::RenderVersionResponse> {
        Ok(Response::new(self.render(request.into_inner()).await?))
    }

    async fn list_suspects(
        &self,
        request: Request<v1::ListSuspectsRequest>,
    ) -> Reply<v1::ListSuspectsResponse> {
        Ok(Response::new(self.suspects(&request.into_inner().run).await?))
    }

    async fn get_breakdown(
        &self,
        request: Request<v1::GetBreakdownRequest>,
    ) -> Reply<v1::GetBreakdownResponse> {
        Ok(Response::new(self.breakdown(request.into_inner()).await?))
    }

    async fn list_artifacts(
        &self,
        request: Request<v1::ListArtifactsRequest>,
    ) -> Reply<v1::ListArtifactsResponse> {
        Ok(Response::new(self.artifacts(request.into_inner()).await?))
    }

    async fn get_artifact(
        &self,
        request: Request<v1::GetArtifactRequest>,
    ) -> Reply<v1::GetArtifactResponse> {
        Ok(Response::new(self.artifact(request.into_inner()).await?))
    }

    async fn list_calls(
        &self,
        request: Request<v1::ListCallsRequest>,
    ) -> Reply<v1::ListCallsResponse> {
        Ok(Response::new(self.calls(request.into_inner()).await?))
    }

    async fn list_log(&self, request: Request<v1::ListLogRequest>) -> Reply<v1::ListLogResponse> {
        Ok(Response::new(self.search_log(request.into_inner()).await?))
    }

    async fn list_events(
        &self,
        request: Request<v1::ListEventsRequest>,
    ) -> Reply<v1::ListEventsResponse> {
        Ok(Response::new(self.events(request.into_inner()).await?))
    }
}

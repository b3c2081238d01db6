//! What each method takes. One that is not here is refused to everyone.

use lathe_domain::access::Right::{self, Administer, Identify, Operate, Read, Work, Write};

/// `path` is as gRPC sends it: `/lathe.v1.ControlService/GetRun`.
pub fn of(path: &str) -> Option<Right> {
    Some(match path.strip_prefix("/lathe.v1.")?.split_once('/')? {
        ("ControlService", "GetArtifact" | "GetBreakdown" | "GetDataset" | "GetImage") => Read,
        ("ControlService", "GetRow" | "GetRun" | "GetVersion" | "SearchRows" | "WatchRun") => Read,
        ("ControlService", "ListArtifacts" | "ListCalls" | "ListCells" | "ListDatasets") => Read,
        ("ControlService", "ListEvents" | "ListLog" | "ListPrompts" | "ListRounds") => Read,
        ("ControlService", "ListRuns" | "ListVersions" | "DiffRuns" | "PlanRun") => Read,
        ("ControlService", "CancelRun" | "CreateRun" | "ResumeRun" | "StopRun") => Write,
        ("ControlService", "DeleteDataset" | "DeleteRun" | "DeleteVersion") => Write,
        ("ControlService", "ScorePlacebo" | "UploadDataset" | "UploadImage") => Write,
        ("ControlService", "ListSeenRows" | "ListSuspects" | "RenderVersion") => Read,
        ("ControlService", "AddSeenRows" | "ChooseVersion") => Write,

        ("ControlService", "ExportBundle" | "GetJob" | "ListRows") => Read,
        ("ControlService", "ApplyVersion" | "ImportBundle") => Write,
        ("RouteService", "GetRoute" | "ListRequests" | "ListRouteEvents" | "ListRoutes") => Read,
        ("RouteService", "DrawForReview") => Read,
        ("RouteService", "AddLabel" | "ChangeRoute" | "DeleteRoute" | "ForgetUser") => Write,
        ("AdminService", "ListModels" | "ListProjects") => Read,
        ("AdminService", "CreateToken" | "ListTokens" | "RevokeToken") => Administer,
        ("AdminService", "DeleteModel" | "SetModel") => Administer,
        ("AdminService", "DeleteProject" | "FindRun" | "SetProject") => Operate,
        ("AdminService", "GetCaller") => Identify,

        ("WorkService", "Claim" | "FetchImage" | "Finish" | "Halt" | "Heartbeat") => Work,
        ("WorkService", "CountChat" | "Keep" | "Listen" | "Recall" | "Report") => Work,
        ("WorkService", "FetchPool" | "Linger" | "Scan" | "Settle") => Work,
        ("GatewayService", "FetchVersion" | "LogRequests" | "WatchRoutes") => Work,
        // An optimiser's own token ends at its worker, which passes its calls on.
        ("MethodService", "Begin" | "Choose" | "Evaluate" | "GetRows" | "SaveState") => Work,
        _ => return None,
    })
}

//! Every RPC and route, against every kind of caller.

use std::collections::{BTreeMap, BTreeSet};

use futures::stream;
use lathe_proto::{DESCRIPTOR, v1};
use prost::{
    Message,
    bytes::{Buf, BufMut},
};
use prost_types::{DescriptorProto, FileDescriptorSet};
use tonic::{
    Code, Request, Status,
    codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder},
};

use self::Reach::{Lists, Names, Own};
use super::{ADMIN_TOKEN, Server};
use crate::id;

const EVERYONE: &str = "worker caller viewer editor admin outsider operator";
const READERS: &str = "viewer editor admin outsider operator";
const WRITERS: &str = "editor admin outsider operator";
const ADMINS: &str = "admin outsider operator";
const OPERATORS: &str = "operator";
const WORKERS: &str = "worker";

/// How a request comes at things of the project "red". The outsider is an admin of "blue".
#[derive(Clone, Copy)]
enum Reach {
    /// By these fields, each given as `field=thing`. The outsider must be refused, and red not so.
    Names(&'static str),
    /// Red's answer holds this thing, and the outsider's must not.
    Lists(&'static str),
    /// It names nothing at its top level.
    Own,
}

/// In the order in which they are called, so deletions come last.
const RPCS: &[(&str, &str, Reach)] = &[
    ("ControlService/UploadDataset", WRITERS, Own),
    ("ControlService/GetDataset", READERS, Names("id=dataset")),
    ("ControlService/ListDatasets", READERS, Lists("dataset")),
    ("ControlService/ListRows", READERS, Names("dataset=dataset")),
    ("ControlService/GetJob", READERS, Names("run=run")),
    ("ControlService/UploadImage", WRITERS, Own),
    ("ControlService/GetImage", READERS, Names("reference=image")),
    ("ControlService/ListPrompts", READERS, Lists("series")),
    ("ControlService/ListVersions", READERS, Lists("version")),
    ("ControlService/GetVersion", READERS, Names("id=version")),
    ("ControlService/CreateRun", WRITERS, Own),
    ("ControlService/GetRun", READERS, Names("id=run")),
    ("ControlService/ListRuns", READERS, Lists("run")),
    ("ControlService/WatchRun", READERS, Names("id=run")),
    ("ControlService/StopRun", WRITERS, Names("id=run")),
    ("ControlService/ResumeRun", WRITERS, Names("id=run")),
    ("ControlService/CancelRun", WRITERS, Names("id=run")),
    ("ControlService/ListRounds", READERS, Names("run=run")),
    ("ControlService/ListCells", READERS, Names("run=run")),
    ("ControlService/SearchRows", READERS, Names("run=run")),
    ("ControlService/ListSuspects", READERS, Names("run=run")),
    ("ControlService/RenderVersion", READERS, Names("version=version")),
    ("ControlService/GetRow", READERS, Names("run=run")),
    ("ControlService/GetBreakdown", READERS, Names("run=run")),
    ("ControlService/ListCalls", READERS, Names("run=run")),
    ("ControlService/ListEvents", READERS, Names("run=run")),
    ("ControlService/ListLog", READERS, Names("run=run")),
    ("ControlService/ListArtifacts", READERS, Names("run=run")),
    ("ControlService/GetArtifact", READERS, Names("run=run")),
    ("ControlService/PlanRun", READERS, Own),
    ("ControlService/DiffRuns", READERS, Names("baseline=run candidate=run")),
    ("ControlService/ScorePlacebo", WRITERS, Names("baseline=run candidate=run")),
    ("ControlService/ExportBundle", READERS, Names("version=version")),
    ("ControlService/ImportBundle", WRITERS, Own),
    ("ControlService/ApplyVersion", WRITERS, Names("version=version")),
    ("RouteService/ChangeRoute", WRITERS, Own),
    ("RouteService/GetRoute", READERS, Names("name=route")),
    ("RouteService/ListRoutes", READERS, Lists("route")),
    ("RouteService/ListRouteEvents", READERS, Names("name=route")),
    ("RouteService/ListRequests", READERS, Names("name=route")),
    ("RouteService/ForgetUser", WRITERS, Names("name=route")),
    ("RouteService/DeleteRoute", WRITERS, Names("name=route")),
    ("RouteService/DrawForReview", READERS, Own),
    ("RouteService/AddLabel", WRITERS, Own),
    ("ControlService/DeleteRun", WRITERS, Names("id=run")),
    ("ControlService/DeleteDataset", WRITERS, Names("id=dataset")),
    ("ControlService/ChooseVersion", WRITERS, Names("id=version")),
    ("ControlService/ListSeenRows", READERS, Names("version=version")),
    ("ControlService/DeleteVersion", WRITERS, Names("id=version")),
    ("ControlService/AddSeenRows", WRITERS, Own),
    ("AdminService/SetProject", OPERATORS, Own),
    ("AdminService/DeleteProject", OPERATORS, Own),
    ("AdminService/FindRun", OPERATORS, Own),
    ("AdminService/GetCaller", EVERYONE, Own),
    ("AdminService/ListProjects", READERS, Lists("project")),
    ("AdminService/CreateToken", ADMINS, Names("project=project")),
    ("AdminService/ListTokens", ADMINS, Names("project=project")),
    ("AdminService/RevokeToken", ADMINS, Names("name=token")),
    ("AdminService/ListModels", READERS, Lists("model")),
    ("AdminService/SetModel", ADMINS, Names("name=model")),
    ("AdminService/DeleteModel", ADMINS, Names("name=model")),
    ("WorkService/Claim", WORKERS, Own),
    ("WorkService/Recall", WORKERS, Own),
    ("WorkService/FetchPool", WORKERS, Own),
    ("WorkService/FetchImage", WORKERS, Own),
    ("WorkService/Report", WORKERS, Own),
    ("WorkService/Settle", WORKERS, Own),
    ("WorkService/Keep", WORKERS, Own),
    ("WorkService/CountChat", WORKERS, Own),
    ("WorkService/Scan", WORKERS, Own),
    ("WorkService/Linger", WORKERS, Own),
    ("WorkService/Halt", WORKERS, Own),
    ("WorkService/Finish", WORKERS, Own),
    ("WorkService/Heartbeat", WORKERS, Own),
    ("WorkService/Listen", WORKERS, Own),
    ("GatewayService/WatchRoutes", WORKERS, Own),
    ("GatewayService/FetchVersion", WORKERS, Own),
    ("GatewayService/LogRequests", WORKERS, Own),
    ("MethodService/Begin", WORKERS, Own),
    ("MethodService/GetRows", WORKERS, Own),
    ("MethodService/Evaluate", WORKERS, Own),
    ("MethodService/SaveState", WORKERS, Own),
    ("MethodService/Choose", WORKERS, Own),
];

/// They hold nothing of any project's.
const OPEN_RPCS: [&str; 3] = [
    "/grpc.health.v1.Health/Check",
    "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo",
    "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
];
const OPEN_ROUTES: [&str; 3] = ["/healthz", "/readyz", "/metrics"];

/// Each RPC of the API, with its request's type.
fn described() -> BTreeMap<String, DescriptorProto> {
    let files = FileDescriptorSet::decode(DESCRIPTOR).unwrap().file;
    let messages: Vec<_> = files.iter().flat_map(|file| &file.message_type).collect();
    let mut rpcs = BTreeMap::new();
    for service in files.iter().flat_map(|file| &file.service) {
        for method in &service.method {
            let is_input =
                |it: &&&DescriptorProto| method.input_type() == format!(".lathe.v1.{}", it.name());
            let input = (*messages.iter().find(is_input).unwrap()).clone();
            rpcs.insert(format!("{}/{}", service.name(), method.name()), input);
        }
    }
    rpcs
}

#[test]
fn every_rpc_has_a_row() {
    let rows: BTreeSet<_> = RPCS.iter().map(|row| row.0.to_owned()).collect();
    assert_eq!(rows, described().into_keys().collect());
}

/// Everyone who may call, and the things that "red" has.
struct Cast {
    server: Server,
    /// In the order in which they call: the outsider before those who may delete.
    callers: Vec<(&'static str, Option<String>)>,
    things: BTreeMap<&'static str, String>,
}

impl Cast {
    async fn new() -> Self {
        let mut server = Server::unstarted(None).await;
        let allowed = format!("--allow-endpoints {}", server.provider.url());
        server = server.started(&allowed).await;
        let (red, _blue) = (server.team("red").await, server.team("blue").await);
        let mut callers = vec![("nobody", None), ("guesser", Some("lathe_guess".into()))];
        for (caller, project, role) in [
            ("revoked", "red", "admin"),
            ("worker", "default", "worker"),
            ("outsider", "blue", "admin"),
            ("viewer", "red", "viewer"),
            ("caller", "red", "caller"),
            ("editor", "red", "editor"),
            ("admin", "red", "admin"),
        ] {
            callers.push((caller, Some(server.token(project, caller, role).await)));
        }
        let admin = callers.last().unwrap().1.clone().unwrap();
        callers.push(("operator", Some(ADMIN_TOKEN.into())));
        server.home.json("token revoke revoked --project red").await;
        let model = format!("model set reds-own --base-url {}", server.provider.url());
        server.user(&admin).json(&model).await;

        let run = red.json("eval").await;
        red.json(&format!("deploy {} --route reds-route", id(&run))).await;
        let image = v1::UploadImageRequest { image: b"GIF89a, and then some pixels".to_vec() };
        let image = server.transport(Some(&admin)).control().upload_image(image).await.unwrap();
        let things = BTreeMap::from([
            ("run", id(&run).into()),
            ("version", run["version"].as_str().unwrap().into()),
            ("dataset", id(&red.json("dataset list").await[0]).into()),
            ("image", image.into_inner().reference),
            ("series", "tickets".into()),
            ("project", "red".into()),
            ("token", "revoked".into()),
            ("model", "reds-own".into()),
            ("route", "reds-route".into()),
        ]);
        Self { server, callers, things }
    }

    fn request(&self, input: &DescriptorProto, reach: Reach) -> Vec<u8> {
        let fields = match reach {
            Names(fields) => fields,
            Lists("version") => "name=series",
            Lists(_) | Own => "",
        };
        let mut bytes = Vec::new();
        for (name, thing) in fields.split(' ').filter_map(|it| it.split_once('=')) {
            let number = input.field.iter().find(|it| it.name() == name).unwrap().number();
            prost::encoding::string::encode(number as u32, &self.things[thing], &mut bytes);
        }
        bytes
    }

    /// The first message of the answer, if there is one.
    async fn call(
        &self,
        token: Option<&str>,
        path: &str,
        request: &[u8],
    ) -> Result<String, Status> {
        let mut client = self.server.transport(token).raw();
        client.ready().await?;
        let request = Request::new(stream::iter([request.to_vec()]));
        let mut answers = client.streaming(request, path.parse().unwrap(), Raw).await?.into_inner();
        Ok(String::from_utf8_lossy(&answers.message().await?.unwrap_or_default()).into())
    }
}

#[tokio::test]
async fn each_rpc_serves_its_roles_alone_and_nothing_of_another_projects() {
    let (cast, inputs) = (Cast::new().await, described());
    for &(rpc, served, reach) in RPCS {
        let (path, request) = (format!("/lathe.v1.{rpc}"), cast.request(&inputs[rpc], reach));
        let mut answers = BTreeMap::new();
        for (caller, token) in &cast.callers {
            let answer = cast.call(token.as_deref(), &path, &request).await;
            let code = answer.as_ref().map_or_else(Status::code, |_| Code::Ok);
            let is_expected = match (*caller, code) {
                ("nobody" | "guesser" | "revoked", _) => code == Code::Unauthenticated,
                _ if !served.contains(caller) => code == Code::PermissionDenied,
                // It has not started the run.
                ("editor", _) if rpc.ends_with("/DeleteRun") => code == Code::PermissionDenied,
                ("outsider", Code::PermissionDenied) => matches!(reach, Names("project=project")),
                (
                    _,
                    Code::Ok | Code::InvalidArgument | Code::FailedPrecondition | Code::NotFound,
                ) => true,
                _ => false,
            };
            assert!(is_expected, "{rpc} as {caller}: {answer:?}");
            answers.insert(*caller, answer.map_err(|it| (it.code(), it.message().to_owned())));
        }
        let insider = served.split(' ').next().unwrap();
        let (ours, theirs) = (&answers[insider], &answers["outsider"]);
        let is_apart = match (reach, ours, theirs) {
            (Names(_), _, Err((Code::NotFound | Code::PermissionDenied, _))) => ours != theirs,
            (Lists(it), Ok(ours), Ok(theirs)) => {
                ours.contains(&cast.things[it]) && !theirs.contains(&cast.things[it])
            }
            _ => matches!(reach, Own),
        };
        assert!(is_apart, "{rpc} gave {ours:?} to the {insider}, and {theirs:?} to the outsider");
    }

    let unlisted = cast.call(Some(ADMIN_TOKEN), "/lathe.v1.ControlService/Unlisted", &[]).await;
    assert!(unlisted.unwrap_err().message().contains("offers no such method"));
    for path in OPEN_RPCS {
        let answer = cast.call(None, path, &[]).await.map_err(|status| status.code());
        assert!(matches!(answer, Ok(_) | Err(Code::InvalidArgument)), "{path}: {answer:?}");
    }
}

#[tokio::test]
async fn the_open_routes_answer_everyone_and_name_no_run() {
    let Cast { server, callers, things } = &Cast::new().await;
    for (_, token) in callers {
        for route in OPEN_ROUTES {
            let (status, response) = server.get(route, token.as_deref()).await.unwrap();
            assert!(status == 200 && !response.contains(&things["run"]), "{route}: {response}");
        }
    }
}

/// Messages as their bytes.
struct Raw;

impl Codec for Raw {
    type Encode = Vec<u8>;
    type Decode = Vec<u8>;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for Raw {
    type Item = Vec<u8>;
    type Error = Status;

    fn encode(&mut self, message: Vec<u8>, buffer: &mut EncodeBuf) -> Result<(), Status> {
        buffer.put_slice(&message);
        Ok(())
    }
}

impl Decoder for Raw {
    type Item = Vec<u8>;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf) -> Result<Option<Vec<u8>>, Status> {
        Ok(Some(buffer.copy_to_bytes(buffer.remaining()).into()))
    }
}

//! The kubelet's part, without containers: each role gets the arguments, variables, files and
//! probes of its pod, and nothing else. Only the folder of its mounts differs.

use std::{collections::HashMap, fs};

use lathe_tests::{
    cluster::Urls,
    project::{Process, Project},
    provider::Provider,
    services::{Redis, free_port},
    tickets,
    wait::eventually,
    web::exchange,
};
use rustix::process::Signal;
use serde_json::Value;

use super::chart::{Namespace, find};
use crate::{ROWS, furnish, lathe};

const MOUNTS: &str = "/etc/lathe";

/// The Secrets that the manual has an operator make, by name and key.
type Secrets = HashMap<(&'static str, &'static str), String>;

struct Pod {
    spec: Value,
    process: Process,
    _folder: Project,
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

impl Pod {
    fn start(deployment: &Value, secrets: &Secrets) -> Self {
        let spec = deployment["spec"]["template"]["spec"].clone();
        let (container, mut folder) = (&spec["containers"][0], Project::new(lathe()));
        let mounts = folder.path("mounts").display().to_string();
        let secret = |name: &Value, key: &str| {
            let found = secrets.iter().find(|(it, _)| **it == (text(name), key));
            found.unwrap_or_else(|| panic!("{name} has no {key}")).1.clone()
        };
        for mount in items(&container["volumeMounts"]) {
            let volume = items(&spec["volumes"]).find(|it| it["name"] == mount["name"]).unwrap();
            let Some(source) = volume.get("secret") else { continue };
            let path =
                format!("{mounts}{}", text(&mount["mountPath"]).strip_prefix(MOUNTS).unwrap());
            let files = match source.get("items") {
                Some(chosen) => {
                    items(chosen).map(|it| (text(&it["key"]), text(&it["path"]))).collect()
                }
                None => vec![("tls.crt", "tls.crt"), ("tls.key", "tls.key")],
            };
            fs::create_dir_all(&path).unwrap();
            for (key, file) in files {
                fs::write(format!("{path}/{file}"), secret(&source["secretName"], key)).unwrap();
            }
        }
        for variable in items(&container["env"]) {
            let source = &variable["valueFrom"]["secretKeyRef"];
            let value = match variable["value"].as_str() {
                Some(value) => value.replace(MOUNTS, &mounts),
                None => secret(&source["name"], text(&source["key"])),
            };
            folder.set_env(text(&variable["name"]), value);
        }
        let process = folder.spawn(&Vec::from_iter(items(&container["args"]).map(text)).join(" "));
        Self { spec, process, _folder: folder }
    }

    async fn passes(&self, probe: &str, authority: &str) {
        let container = &self.spec["containers"][0];
        let request = &container[probe]["httpGet"];
        let port = items(&container["ports"]).find(|it| it["name"] == request["port"]).unwrap();
        let port = port["containerPort"].as_u64().unwrap() as u16;
        eventually(probe, async || {
            assert!(!self.process.stderr().contains("error:"), "{}", self.process.stderr());
            let authority = (request["scheme"] == "HTTPS").then_some(authority);
            let request = format!("GET {} HTTP/1.0\r\n\r\n", text(&request["path"]));
            exchange(port, authority, &request).await.filter(|(status, _)| *status == 200)
        })
        .await;
    }
}

pub async fn carry_out_a_job(namespace: &Namespace) {
    let (redis, provider) = (Redis::start().await, Provider::start(tickets::models).await);
    let urls = Urls::shared(&redis).await;
    let tls = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let secrets = Secrets::from([
        (("promptlathe", "database-url"), urls.database),
        (("promptlathe", "amqp-url"), urls.amqp),
        (("promptlathe", "redis-url"), urls.redis),
        (("promptlathe", "admin-token"), "ad".repeat(32)),
        (("promptlathe", "worker-token"), "b0".repeat(32)),
        (("promptlathe", "master-key"), "5e".repeat(32)),
        (("promptlathe-tls", "tls.crt"), tls.cert.pem()),
        (("promptlathe-tls", "tls.key"), tls.signing_key.serialize_pem()),
        (("promptlathe-tls", "ca.crt"), tls.cert.pem()),
    ]);

    let [grpc, http, worker_http] = [(); 3].map(|()| free_port());
    let server = format!("https://127.0.0.1:{grpc}");
    let values = [
        "bindAddress=127.0.0.1".to_owned(),
        format!("coordinator.grpcPort={grpc},coordinator.httpPort={http}"),
        format!("worker.server={server},worker.httpPort={worker_http}"),
        format!("coordinator.allow.endpoints[0]={},coordinator.retentionDays=30", provider.url()),
    ];
    let objects = namespace.admit(&format!("--set {}", values.join(","))).await;
    let pods = ["lathe-worker", "lathe-coordinator"]
        .map(|name| Pod::start(find(&objects, "Deployment", name), &secrets));
    for pod in pods.iter().rev() {
        pod.passes("livenessProbe", &tls.cert.pem()).await;
        pod.passes("readinessProbe", &tls.cert.pem()).await;
    }

    let mut user = Project::new(lathe());
    furnish(&user, &provider);
    user.write("ca.crt", tls.cert.pem());
    user.set_env("LATHE_SERVER", server);
    user.set_env("LATHE_CA_FILE", "ca.crt");
    let stranger = user.run("eval").await.says("token");
    assert!(stranger.code != Some(0) && provider.calls() == 0, "{stranger}");
    user.set_env("LATHE_TOKEN", &secrets[&("promptlathe", "admin-token")]);
    assert_eq!(user.json("eval").await["usage"]["calls"], ROWS);

    for Pod { process, .. } in pods {
        process.signal(Signal::TERM);
        let log = process.finish().await.exits(0).stderr;
        assert!(log.lines().all(|line| serde_json::from_str::<Value>(line).is_ok()), "{log}");
    }
}

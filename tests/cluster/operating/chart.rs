//! The chart, before a real API server.

use std::fs;

use lathe_tests::{project::Output, services::ApiServer};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::{NAMESPACE, pods, render, run, tool};

const EVERYTHING: &str = "--values helm/ci/everything-values.yaml";

/// A namespace at the `restricted` level of pod security.
pub struct Namespace(ApiServer);

impl Namespace {
    async fn new() -> Self {
        let this = Self(ApiServer::start().await);
        let labels = json!({
            "pod-security.kubernetes.io/enforce": "restricted",
            "pod-security.kubernetes.io/warn": "restricted",
        });
        let metadata = json!({ "name": NAMESPACE, "labels": labels });
        let objects = [
            json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": metadata }),
            json!({ "apiVersion": "v1", "kind": "ServiceAccount", "metadata": { "name": "default" } }),
            open_kind("monitoring.coreos.com", "v1", "ServiceMonitor"),
            open_kind("monitoring.coreos.com", "v1", "PrometheusRule"),
            open_kind("keda.sh", "v1alpha1", "ScaledObject"),
        ];
        this.create(&String::from_iter(objects.map(|it| it.to_string())), "").await.exits(0);
        run(this.0.kubectl("wait --for condition=Established crd --all")).await.exits(0);
        this
    }

    async fn create(&self, manifests: &str, flags: &str) -> Output {
        let file = NamedTempFile::new().unwrap();
        fs::write(&file, manifests).unwrap();
        let mut command = self.0.kubectl(&format!("create -n {NAMESPACE} {flags} --filename"));
        command.arg(file.path());
        run(command).await
    }

    async fn dry_run(&self, manifests: &str) -> Output {
        let flags = "--dry-run=server --validate=strict --warnings-as-errors --output json";
        self.create(manifests, flags).await
    }

    /// The chart's objects as the server would store them. Their pods must be admitted too.
    pub async fn admit(&self, flags: &str) -> Vec<Value> {
        let admitted = self.dry_run(&render(flags).await.exits(0).stdout).await.exits(0).stdout;
        let objects = serde_json::Deserializer::from_str(&admitted).into_iter();
        let objects: Vec<Value> = objects.map(Result::unwrap).collect();
        for name in ["lathe-coordinator", "lathe-worker"] {
            let spec = &find(&objects, "Deployment", name)["spec"]["template"]["spec"];
            let pod = json!({
                "apiVersion": "v1", "kind": "Pod", "metadata": { "name": name }, "spec": spec,
            });
            self.dry_run(&pod.to_string()).await.exits(0);
        }
        objects
    }
}

/// Stands in for an operator's own definition, so only these objects' metadata is validated.
fn open_kind(group: &str, version: &str, kind: &str) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({ "type": "object", "x-kubernetes-preserve-unknown-fields": true });
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": { "name": format!("{plural}.{group}") },
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": { "kind": kind, "plural": plural },
            "versions": [{
                "name": version, "served": true, "storage": true,
                "schema": { "openAPIV3Schema": schema },
            }],
        },
    })
}

pub fn find<'a>(objects: &'a [Value], kind: &str, name: &str) -> &'a Value {
    let found = objects.iter().find(|it| it["kind"] == kind && it["metadata"]["name"] == name);
    found.unwrap_or_else(|| panic!("no {kind} is named {name}"))
}

#[tokio::test]
#[ignore = "needs scripts/install-tools; .ci/run runs it"]
async fn the_chart_is_admitted_under_the_restricted_level() {
    let namespace = Namespace::new().await;
    let objects = namespace.admit("").await;
    let worker = find(&objects, "Deployment", "lathe-worker").to_string();
    for secret in ["database-url", "admin-token", "tls.key"] {
        assert!(!worker.contains(secret), "a worker has {secret}");
    }

    let objects = namespace.admit(EVERYTHING).await;
    let rules = find(&objects, "PrometheusRule", "lathe-alerts")["spec"].to_string();
    for part in [r#"namespace=\"prompts\""#, "example.com/runbook#lathe", "[1h])) > 7.5"] {
        assert!(rules.contains(part), "no {part} in {rules}");
    }
    let dashboard = &find(&objects, "ConfigMap", "lathe-dashboard")["data"]["promptlathe.json"];
    serde_json::from_str::<Value>(dashboard.as_str().unwrap()).unwrap();

    // A rule with no peers would admit everyone.
    let closed = "--set-json networkPolicy.http=[] --set-json networkPolicy.clients=[]";
    let objects = namespace.admit(&format!("{closed} --set tls.enabled=false")).await;
    assert!(find(&objects, "NetworkPolicy", "lathe-worker")["spec"]["ingress"].is_null());

    // The server does refuse what it should.
    let chart = render("").await.stdout;
    let unsafe_pods = chart.replace("runAsNonRoot: true", "runAsNonRoot: false");
    namespace.dry_run(&unsafe_pods).await.exits(1).says("PodSecurity");
    let misspelt = chart.replace("enableServiceLinks", "enableServiceLink");
    namespace.dry_run(&misspelt).await.exits(1).says("unknown field");
}

#[tokio::test]
#[ignore = "needs scripts/install-tools; .ci/run runs it"]
async fn both_roles_work_as_the_chart_starts_them() {
    pods::carry_out_a_job(&Namespace::new().await).await;
}

#[tokio::test]
#[ignore = "needs scripts/install-tools; .ci/run runs it"]
async fn bad_values_are_refused() {
    run(tool("helm lint --strict helm")).await.exits(0);
    render("--set worker.replica=3").await.exits(1).says("replica");
    render("--set leaseSeconds=0").await.exits(1).says("leaseSeconds");
    render("--set keda.enabled=true").await.exits(1).says("keda.prometheusUrl");
}

#[tokio::test]
#[ignore = "needs scripts/install-tools; .ci/run runs it"]
async fn the_compose_file_is_valid_and_has_no_default_secret() {
    let secrets = [
        "SERVICES_PASSWORD",
        "GRAFANA_PASSWORD",
        "LATHE_ADMIN_TOKEN",
        "LATHE_WORKER_TOKEN",
        "LATHE_MASTER_KEY",
    ];
    let config = || tool("docker-compose --env-file /dev/null config --format json");
    run(config()).await.exits(1).says("required variable");

    let mut config = config();
    config.envs(secrets.map(|name| (name, "secret")));
    for service in run(config).await.exits(0).json()["services"].as_object().unwrap().values() {
        let each = |key: &str| service[key].as_array().into_iter().flatten();
        assert!(each("ports").all(|port| port["host_ip"] == "127.0.0.1"), "{service}");
        for mount in each("volumes").filter(|it| it["type"] == "bind") {
            assert!(fs::exists(mount["source"].as_str().unwrap()).unwrap(), "{mount}");
        }
    }
}

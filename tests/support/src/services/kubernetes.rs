//! A Kubernetes API server with no nodes, which validates and admits as any cluster's does.

use std::{
    fs,
    hash::{BuildHasher, RandomState},
    process::Command,
};

use super::{
    installation::{Installation, succeeds},
    sandbox::{Sandbox, Server, free_port, listens},
};

pub struct ApiServer {
    _servers: [Server; 2],
    access: [String; 3],
    sandbox: Sandbox,
}

impl ApiServer {
    pub async fn start() -> Self {
        let sandbox = Sandbox::new("kubernetes");
        let [port, etcd_port, peer_port] = [(); 3].map(|()| free_port());
        let etcd_url = format!("http://127.0.0.1:{etcd_port}");
        let mut etcd = Installation::of("etcd").command("etcd");
        etcd.args(["--listen-client-urls", &etcd_url, "--advertise-client-urls", &etcd_url]);
        etcd.arg(format!("--listen-peer-urls=http://127.0.0.1:{peer_port}"));
        let etcd = sandbox.serve(etcd, "KILL", || listens(etcd_port)).await;

        let key = rcgen::KeyPair::generate().expect("a key");
        let token = format!("{:x}", RandomState::new().hash_one(port));
        let write = |name, text| fs::write(sandbox.folder().join(name), text).expect("a file");
        write("accounts.key", key.serialize_pem());
        write("accounts.pub", key.public_key_pem());
        write("tokens.csv", format!("{token},admin,admin,system:masters"));
        let mut server = Installation::of("kube-apiserver").command("kube-apiserver");
        server.args([
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            &format!("--secure-port={port}"),
            &format!("--etcd-servers={etcd_url}"),
            "--endpoint-reconciler-type=none",
            "--cert-dir=.",
            "--authorization-mode=RBAC",
            "--token-auth-file=tokens.csv",
            "--service-account-issuer=https://127.0.0.1",
            "--service-account-key-file=accounts.pub",
            "--service-account-signing-key-file=accounts.key",
            "--service-cluster-ip-range=10.0.0.0/24",
        ]);
        let access = [
            format!("--server=https://127.0.0.1:{port}"),
            format!("--token={token}"),
            "--certificate-authority=apiserver.crt".into(),
        ];
        let is_ready = || async {
            listens(port).await && succeeds(kubectl(&sandbox, &access, "get --raw /readyz")).await
        };
        let server = sandbox.serve(server, "KILL", is_ready).await;
        Self { _servers: [server, etcd], access, sandbox }
    }

    /// As the cluster's admin. The arguments are split at spaces.
    pub fn kubectl(&self, arguments: &str) -> tokio::process::Command {
        kubectl(&self.sandbox, &self.access, arguments).into()
    }
}

fn kubectl(sandbox: &Sandbox, access: &[String], arguments: &str) -> Command {
    let mut command = Installation::of("kubectl").command("kubectl");
    sandbox.enter(command.args(access).args(arguments.split_whitespace()));
    command
}

//! A throw-away PostgreSQL.

use std::{
    fs,
    process::Command,
    sync::atomic::{AtomicU32, Ordering},
};

use tokio::sync::OnceCell;

use super::{
    installation::{Installation, run, succeeds},
    sandbox::{Identity, Sandbox, Server, free_port},
};

pub struct Postgres {
    server: Option<Server>,
    sandbox: Sandbox,
    installation: Installation,
    port: u16,
    databases: AtomicU32,
}

impl Postgres {
    pub async fn start() -> Self {
        Self::start_with(None).await
    }

    /// With an identity it speaks only TLS.
    pub async fn start_with(identity: Option<&Identity>) -> Self {
        let mut postgres = Self {
            server: None,
            installation: Installation::of("initdb"),
            sandbox: Sandbox::unprivileged("postgres"),
            port: free_port(),
            databases: AtomicU32::new(0),
        };
        let mut initdb = postgres.command("initdb");
        initdb.args(["--username=lathe", "--auth=trust", "--no-sync"]);
        initdb.args(["--encoding=UTF8", "--no-locale"]);
        run(initdb).await;
        if let Some([certificate, key]) = identity.map(|it| postgres.sandbox.install(it)) {
            let tls =
                format!("ssl = on\nssl_cert_file = '{certificate}'\nssl_key_file = '{key}'\n");
            let rule = "hostssl all all 127.0.0.1/32 trust\n";
            for (name, text) in [("data/postgresql.auto.conf", &*tls), ("data/pg_hba.conf", rule)] {
                fs::write(postgres.sandbox.folder().join(name), text).expect("a writable file");
            }
        }
        postgres.restart().await;
        postgres
    }

    /// One server for the whole process. Keep tests apart with [`Self::new_database`].
    pub async fn shared() -> &'static Self {
        static SHARED: OnceCell<Postgres> = OnceCell::const_new();
        SHARED.get_or_init(Self::start).await
    }

    pub fn url(&self) -> String {
        self.url_of("postgres")
    }

    /// The URL of a new, empty database.
    pub async fn new_database(&self) -> String {
        let name = format!("lathe_{}", self.databases.fetch_add(1, Ordering::Relaxed));
        let mut createdb = self.command("createdb");
        createdb.arg(&name);
        run(createdb).await;
        self.url_of(&name)
    }

    /// Runs one of PostgreSQL's own programs in the server's folder, and returns what it prints.
    pub async fn tool(&self, program: &str, arguments: &[&str]) -> String {
        let mut command = self.command(program);
        command.args(arguments);
        run(command).await
    }

    pub fn process(&self) -> u32 {
        self.server.as_ref().expect("a server that runs").process()
    }

    /// Stops as a crash would: at once, leaving recovery to the next start.
    pub async fn stop(&mut self) {
        if let Some(server) = self.server.take() {
            server.stop().await;
        }
    }

    /// Stops if need be, and starts on the same port and data.
    pub async fn restart(&mut self) {
        self.stop().await;
        let mut postgres = self.command("postgres");
        postgres.args(["--listen_addresses=127.0.0.1", "--unix_socket_directories="]);
        postgres.arg("--max_connections=300");
        let ready = || succeeds(self.command("pg_isready"));
        self.server = Some(self.sandbox.serve(postgres, "QUIT", ready).await);
    }

    fn url_of(&self, database: &str) -> String {
        format!("postgres://lathe@127.0.0.1:{}/{database}", self.port)
    }

    fn command(&self, program: &str) -> Command {
        let mut command = self.installation.command(program);
        command.env("PGDATA", self.sandbox.folder().join("data"));
        command.env("PGHOST", "127.0.0.1").env("PGPORT", self.port.to_string());
        command.env("PGUSER", "lathe").env("PGDATABASE", "postgres");
        self.sandbox.enter(&mut command);
        command
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn query(postgres: &Postgres, url: &str, sql: &str) -> bool {
        let mut psql = postgres.command("psql");
        psql.args([url, "--command", sql]);
        succeeds(psql).await
    }

    #[tokio::test]
    async fn data_outlasts_a_restart_but_not_the_handle() {
        let mut postgres = Postgres::start().await;
        let (url, other) = (postgres.new_database().await, postgres.new_database().await);
        assert!(query(&postgres, &url, "CREATE TABLE kept ()").await);

        postgres.stop().await;
        assert!(!query(&postgres, &url, "SELECT").await);
        postgres.restart().await;
        assert!(query(&postgres, &url, "TABLE kept").await);
        assert!(!query(&postgres, &other, "TABLE kept").await);

        let folder = postgres.sandbox.folder().to_owned();
        drop(postgres);
        assert!(!folder.exists());
    }
}

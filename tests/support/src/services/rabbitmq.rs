//! A throw-away RabbitMQ.

use std::{
    fs,
    process::Command,
    sync::atomic::{AtomicU32, Ordering},
};

use tokio::sync::{Mutex, OnceCell};

use super::{
    installation::{Installation, run},
    sandbox::{Identity, Sandbox, Server, free_port, listens},
};

/// Each `rabbitmqctl` boots an Erlang machine, so virtual hosts are made several at a time.
const VHOST_BATCH: u32 = 8;

pub struct RabbitMq {
    server: Option<Server>,
    /// Erlang's name server, which would otherwise start as a daemon and stay.
    _epmd: Server,
    sandbox: Sandbox,
    installation: Installation,
    scheme: &'static str,
    port: u16,
    epmd_port: u16,
    distribution_port: u16,
    vhosts_taken: AtomicU32,
    vhosts_made: Mutex<u32>,
}

impl RabbitMq {
    pub async fn start() -> Self {
        Self::start_with(None).await
    }

    /// With an identity it speaks only TLS.
    pub async fn start_with(identity: Option<&Identity>) -> Self {
        let installation = Installation::of("rabbitmq-server");
        let sandbox = Sandbox::new("rabbitmq");
        let (port, epmd_port) = (free_port(), free_port());
        let config = match identity.map(|it| sandbox.install(it)) {
            Some([certificate, key]) => format!(
                "listeners.tcp = none\nlisteners.ssl.1 = 127.0.0.1:{port}\n\
                 ssl_options.certfile = {certificate}\nssl_options.keyfile = {key}\n"
            ),
            None => format!("listeners.tcp.1 = 127.0.0.1:{port}\n"),
        };
        fs::write(sandbox.folder().join("rabbitmq.conf"), config).expect("a writable folder");

        let mut epmd = installation.command("epmd");
        epmd.args(["-address", "127.0.0.1", "-port", &epmd_port.to_string()]);
        let mut rabbitmq = Self {
            server: None,
            _epmd: sandbox.serve(epmd, "KILL", || listens(epmd_port)).await,
            sandbox,
            installation,
            scheme: if identity.is_some() { "amqps" } else { "amqp" },
            port,
            epmd_port,
            distribution_port: free_port(),
            vhosts_taken: AtomicU32::new(0),
            vhosts_made: Mutex::new(0),
        };
        rabbitmq.restart().await;
        rabbitmq
    }

    /// One server for the whole process. Keep tests apart with [`Self::new_vhost`].
    pub async fn shared() -> &'static Self {
        static SHARED: OnceCell<RabbitMq> = OnceCell::const_new();
        SHARED.get_or_init(Self::start).await
    }

    pub fn url(&self) -> String {
        self.url_of("%2f")
    }

    /// The URL of a new, empty virtual host.
    pub async fn new_vhost(&self) -> String {
        let number = self.vhosts_taken.fetch_add(1, Ordering::Relaxed);
        let mut made = self.vhosts_made.lock().await;
        while *made <= number {
            let (first, last) = (*made, *made + VHOST_BATCH - 1);
            self.eval(&format!(
                r#"[begin
                    Vhost = <<"lathe-", (integer_to_binary(N))/binary>>,
                    ok = rabbit_vhost:add(Vhost, <<"guest">>),
                    ok = rabbit_auth_backend_internal:set_permissions(
                        <<"guest">>, Vhost, <<".*">>, <<".*">>, <<".*">>, <<"guest">>)
                end || N <- lists:seq({first}, {last})]."#
            ))
            .await;
            *made += VHOST_BATCH;
        }
        self.url_of(&format!("lathe-{number}"))
    }

    /// Drops the waiting messages of every queue in every virtual host.
    pub async fn purge(&self) {
        self.eval("[{ok, _} = rabbit_amqqueue:purge(Queue) || Queue <- rabbit_amqqueue:list()].")
            .await;
    }

    /// Has the broker act as if it were short of memory, until it is restarted.
    pub async fn raise_memory_alarm(&self) {
        self.eval("ok = vm_memory_monitor:set_vm_memory_high_watermark({absolute, 1}).").await;
    }

    pub fn process(&self) -> u32 {
        self.server.as_ref().expect("a server that runs").process()
    }

    /// Stops as a crash would.
    pub async fn stop(&mut self) {
        if let Some(server) = self.server.take() {
            // RabbitMQ 3.10 never recovers a quorum queue that was declared just before a crash,
            // because its name had yet to reach the disk.
            self.eval("[dets:sync(Table) || Table <- dets:all()].").await;
            server.stop().await;
        }
    }

    /// Stops if need be, and starts on the same port and data.
    pub async fn restart(&mut self) {
        self.stop().await;
        let mut rabbitmq = self.command("rabbitmq-server");
        // Makes the script give way to the broker, so that the signal reaches the broker itself.
        rabbitmq.env("RUNNING_UNDER_SYSTEMD", "true");
        self.server = Some(self.sandbox.serve(rabbitmq, "KILL", || listens(self.port)).await);
    }

    fn url_of(&self, vhost: &str) -> String {
        format!("{}://guest:guest@127.0.0.1:{}/{vhost}", self.scheme, self.port)
    }

    async fn eval(&self, erlang: &str) {
        let mut rabbitmqctl = self.command("rabbitmqctl");
        let port = free_port().to_string();
        rabbitmqctl.env("RABBITMQ_CTL_DIST_PORT_MIN", &port);
        rabbitmqctl.env("RABBITMQ_CTL_DIST_PORT_MAX", &port);
        rabbitmqctl.args(["eval", erlang]);
        run(rabbitmqctl).await;
    }

    fn command(&self, program: &str) -> Command {
        let folder = self.sandbox.folder();
        let mut command = self.installation.command(program);
        command
            .env("ERL_EPMD_PORT", self.epmd_port.to_string())
            .env("ERL_FLAGS", "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}")
            .env("RABBITMQ_NODENAME", "lathe@localhost")
            .env("RABBITMQ_DIST_PORT", self.distribution_port.to_string())
            .env("RABBITMQ_CONF_ENV_FILE", folder.join("rabbitmq-env.conf"))
            .env("RABBITMQ_CONFIG_FILE", folder.join("rabbitmq.conf"))
            .env("RABBITMQ_ADVANCED_CONFIG_FILE", folder.join("advanced.config"))
            .env("RABBITMQ_ENABLED_PLUGINS_FILE", folder.join("plugins"))
            .env("RABBITMQ_MNESIA_BASE", folder.join("data"))
            .env("RABBITMQ_LOG_BASE", folder)
            .env("RABBITMQ_LOGS", "-")
            .env("RABBITMQ_SCHEDULER_BIND_TYPE", "u");
        self.sandbox.enter(&mut command);
        command
    }
}

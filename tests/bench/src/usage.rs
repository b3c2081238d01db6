//! What processes use, as /proc tells it.

use std::{
    collections::{BTreeMap, HashMap},
    fs::{self, File},
    process::Command,
    time::{Duration, Instant},
};

use lathe_tests::cluster::Cluster;

/// Linux reports CPU time in hundredths of a second.
const TICK: f64 = 0.01;

#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub peak_mb: f64,
}

struct Stat {
    name: String,
    has_ended: bool,
    parent: u32,
    /// With that of the children that it has waited for.
    cpu_seconds: f64,
}

impl Stat {
    fn of(pid: u32) -> Option<Self> {
        let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
        let (name, rest) = stat.split_once('(')?.1.rsplit_once(") ")?;
        let fields: Vec<_> = rest.split(' ').collect();
        let ticks = fields[11..15].iter().filter_map(|it| it.parse::<f64>().ok());
        Some(Self {
            name: name.into(),
            has_ended: fields[0] == "Z",
            parent: fields[1].parse().ok()?,
            cpu_seconds: ticks.sum::<f64>() * TICK,
        })
    }
}

pub fn peak_mb(pid: u32) -> Option<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let kilobytes = status.split_once("VmHWM:")?.1.split_whitespace().next()?;
    Some(kilobytes.parse::<f64>().ok()? / 1024.0)
}

/// Runs a command that must succeed, from its start to its exit, with its output going to `out`.
pub async fn measure(mut command: Command, out: File) -> Usage {
    let errors = tempfile::NamedTempFile::new().expect("a temporary file");
    command.stdout(out).stderr(errors.reopen().expect("to open the file"));
    let (started, mut usage) = (Instant::now(), Usage::default());
    let mut child = command.spawn().expect("to start");
    // Until it is waited for, an ended process still shows its CPU time, but not its memory.
    while let Some(stat) = Stat::of(child.id()) {
        (usage.seconds, usage.cpu_seconds) = (started.elapsed().as_secs_f64(), stat.cpu_seconds);
        if stat.has_ended {
            break;
        }
        usage.peak_mb = peak_mb(child.id()).unwrap_or(usage.peak_mb);
        tokio::time::sleep((started.elapsed() / 200).min(Duration::from_millis(20))).await;
    }
    let said = || fs::read_to_string(errors.path()).unwrap_or_default();
    assert!(child.wait().expect("an exit").success(), "{command:?} failed:\n{}", said());
    usage
}

/// The CPU seconds of each part of a cluster.
#[derive(Default)]
pub struct Parts(pub BTreeMap<&'static str, f64>);

impl Parts {
    /// Of the services that this process has started, and of the cluster's nodes, if there is one.
    pub fn so_far(cluster: Option<&Cluster>) -> Self {
        let entries = fs::read_dir("/proc").expect("/proc").flatten();
        let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        let all: HashMap<u32, _> = pids.filter_map(|pid| Some((pid, Stat::of(pid)?))).collect();
        let is_ours = |pid| {
            std::iter::successors(Some(pid), |pid| Some(all.get(pid)?.parent))
                .any(|pid| pid == std::process::id())
        };
        let nodes = cluster.iter().flat_map(|it| {
            let coordinators = it.coordinators.iter().map(|node| (node, "coordinators"));
            coordinators.chain(it.workers.iter().map(|node| (node, "workers")))
        });
        let nodes: HashMap<_, _> = nodes.map(|(node, part)| (node.process().id(), part)).collect();

        let mut parts = Self::default();
        for (&pid, stat) in all.iter().filter(|(pid, _)| is_ours(**pid)) {
            let part = match stat.name.as_str() {
                "postgres" => Some("PostgreSQL"),
                "beam.smp" => Some("RabbitMQ"),
                "redis-server" => Some("Redis"),
                _ => nodes.get(&pid).copied(),
            };
            if let Some(part) = part {
                *parts.0.entry(part).or_default() += stat.cpu_seconds;
            }
        }
        parts
    }

    /// What each has used since `self` was taken.
    pub fn until_now(&self, cluster: Option<&Cluster>) -> Self {
        let mut now = Self::so_far(cluster);
        now.0.iter_mut().for_each(|(part, cpu)| *cpu -= self.0.get(part).unwrap_or(&0.0));
        now
    }

    pub fn print_per(&self, cells: usize) {
        let each = |(part, cpu): (_, &f64)| format!("{part} {:.0}", cpu * 1e6 / cells as f64);
        println!("    CPU µs a cell: {}", Vec::from_iter(self.0.iter().map(each)).join(", "));
    }
}

//! The simulated tasks. They were fixed before any strategy was tuned; add to them, but change none.

#[derive(Clone, Copy, Debug)]
pub struct Task {
    pub name: &'static str,
    pub train: u32,
    pub selection: u32,
    /// The share of rows that go wrong until the prompt has their hidden rule.
    pub headroom: f64,
    /// The nth governs 1/n as many rows as the first.
    pub rules: u32,
    /// The share of rows that no prompt gets right.
    pub mislabelled: f64,
    /// The chance that a row goes the other way under a given wording.
    pub jitter: f64,
    /// The chance that one error, shown to the rewriter, gives its cause away.
    pub insight: f64,
    /// The most causes that one rewrite mends.
    pub fixes: usize,
    /// The chance that a rewrite also does harm.
    pub harm: f64,
    /// The chance that a rule is learnt as a shortcut, which mends half of its rows and is never
    /// revised. Only another lineage gets past it.
    pub shortcuts: f64,
    /// The share of its rule's rows that a worked example mends.
    pub teaching: f64,
}

const USUAL: Task = Task {
    name: "usual",
    train: 400,
    selection: 300,
    headroom: 0.35,
    rules: 8,
    mislabelled: 0.05,
    jitter: 0.03,
    insight: 0.25,
    fixes: 2,
    harm: 0.3,
    shortcuts: 0.0,
    teaching: 0.0,
};

pub const TASKS: [Task; 8] = [
    USUAL,
    Task { name: "long tail", headroom: 0.5, rules: 40, fixes: 4, ..USUAL },
    Task { name: "noisy", headroom: 0.25, mislabelled: 0.15, jitter: 0.1, ..USUAL },
    Task { name: "weak rewriter", insight: 0.08, fixes: 1, harm: 0.6, ..USUAL },
    Task { name: "near the ceiling", headroom: 0.1, rules: 4, jitter: 0.01, ..USUAL },
    Task { name: "shortcuts", shortcuts: 0.4, ..USUAL },
    Task { name: "few rows", train: 80, selection: 60, ..USUAL },
    Task { name: "examples help", teaching: 0.3, ..USUAL },
];

/// Added after the tuning, as a check on it.
pub const LATER_TASKS: [Task; 2] = [
    Task { name: "harmful rewriter", insight: 0.03, harm: 0.9, ..USUAL },
    Task { name: "many rows", train: 1_600, selection: 1_200, ..USUAL },
];

/// No prompt is better than another, and each is lucky on different rows.
pub const LUCK: Task = Task { name: "luck", headroom: 0.0, harm: 0.0, jitter: 0.3, ..USUAL };

/// So many that a test score is close to the truth.
pub const TEST_ROWS: u32 = 2_000;
/// What every method may spend, in passes over selection.
const BUDGET: u32 = 20;

impl Task {
    pub fn budget(&self) -> u64 {
        (BUDGET * self.selection).into()
    }
}

//! The faults that a seed deals.

use fastrand::Rng;

lathe_domain::words! {
    pub enum Fault {
        WorkerCrash = "worker crash",
        WorkerFreeze = "worker freeze",
        WorkerCutOff = "worker cut off",
        CoordinatorCrash = "coordinator crash",
        CoordinatorFreeze = "coordinator freeze",
        /// Writers queue up, and then go on between one another's transactions.
        StoreStall = "store stall",
        LostTicket = "lost ticket",
        DuplicatedTicket = "duplicated ticket",
        LateTicket = "late ticket",
        /// The broker refuses a batch, and forgets what it held.
        BrokerRestart = "broker restart",
        LostRequest = "lost request",
        DuplicatedRequest = "duplicated request",
        LateRequest = "late request",
        LostResponse = "lost response",
        LateResponse = "late response",
        ServerError = "provider's 500",
        Throttle = "provider's 429",
        Rejection = "provider's 400",
        SpentQuota = "provider's spent quota",
        Silence = "provider's silence",
        BrokenConnection = "provider's broken connection",
        BatchExpiry = "provider's expired batch",
        Stop = "stop",
        Cancel = "cancel",
        CancelChild = "cancel of a child",
    }
}

const MAX_KINDS: usize = 8;

/// Faults are planned by the runs' progress and not by the clock, so none is wasted on a fleet that
/// only waits, and the last step of a run is as likely to be hit as the first.
#[derive(Default)]
pub struct Storm {
    /// Each with the step from which it strikes.
    planned: Vec<(Fault, u32)>,
    pub steps: u32,
}

impl Fault {
    /// In one seed. A search rightly goes another way if all cells of an experiment fail, or a task
    /// loses eight workers in a row, and these keep short of that.
    fn most(self) -> u32 {
        match self {
            Self::Rejection | Self::Silence | Self::Cancel | Self::CancelChild => 1,
            Self::DuplicatedRequest | Self::LostRequest | Self::LostResponse => 6,
            Self::DuplicatedTicket | Self::Stop | Self::Throttle => 3,
            _ => 2,
        }
    }
}

impl Storm {
    /// For runs that take so many steps undisturbed.
    pub fn new(rng: &mut Rng, steps: u32) -> Self {
        let mut kinds = Fault::ALL.to_vec();
        rng.shuffle(&mut kinds);
        kinds.truncate(rng.usize(1..=MAX_KINDS));
        // Half of them come together, since most bugs need one fault on top of another.
        let (centre, mut planned) = (rng.u32(..steps), Vec::new());
        for fault in kinds {
            for _ in 0..rng.u32(1..=fault.most()) {
                let step = if rng.bool() { centre + rng.u32(..3) } else { rng.u32(..steps) };
                planned.push((fault, step));
            }
        }
        Self { planned, steps: 0 }
    }

    pub fn is_due(&self, fault: Fault) -> bool {
        self.due(fault).is_some()
    }

    /// Whether the fault takes this chance. One that is due lets some pass.
    pub fn strikes(&mut self, fault: Fault, rng: &mut Rng) -> bool {
        self.due(fault).filter(|_| rng.u8(..3) == 0).map(|at| self.planned.remove(at)).is_some()
    }

    pub fn calm(&mut self) {
        self.planned.clear();
    }

    fn due(&self, fault: Fault) -> Option<usize> {
        self.planned.iter().position(|&(it, step)| it == fault && step <= self.steps)
    }
}

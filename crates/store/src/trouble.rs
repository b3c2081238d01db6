//! What is wrong with a database as a whole, so that only a person can mend it.

#[derive(Clone, Debug, thiserror::Error)]
pub enum Trouble {
    #[error("the disk is full{0}; make room on it and go on, since nothing recorded is lost")]
    Full(&'static str),
    #[error("the database cannot be written to; {0}")]
    ReadOnly(&'static str),
    #[error("the database is damaged ({0}); restore a backup, or move the data away to start anew")]
    Damaged(String),
    #[error(
        "the data is in format {found}, and this lathe reads up to format {known}; upgrade lathe"
    )]
    TooNew { found: u32, known: u32 },
}

impl Trouble {
    /// Whether this process must leave the database alone, rather than wait for it to be mended.
    pub fn is_final(&self) -> bool {
        matches!(self, Self::Damaged(_) | Self::TooNew { .. })
    }
}

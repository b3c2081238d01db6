//! A runtime swallows the panic of a task, and a lease would then hide that it had happened.

use std::{cell::Cell, panic, sync::Once};

thread_local! {
    static LATEST: Cell<Option<String>> = const { Cell::new(None) };
}

pub fn watch() {
    static HOOKED: Once = Once::new();
    HOOKED.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            LATEST.set(Some(panic.to_string()));
            usual(panic);
        }));
    });
}

/// This thread's latest, if it has had one since this was last asked.
pub fn take() -> Option<String> {
    LATEST.take()
}

//! What a trial prints at its end.

use std::collections::BTreeMap;

use lathe_tests::bill::dollars;

use crate::{audit::Audit, books::Books, bout::Bout, recipe::Recipe};

const BREACHES_SHOWN: usize = 5;

pub fn print(bouts: &[Bout], books: &[Books], audit: &Audit) {
    faults(bouts);
    runs(books);
    reconciliation(audit);
}

fn faults(bouts: &[Bout]) {
    let mut kinds = BTreeMap::<_, usize>::new();
    for fault in bouts.iter().flat_map(|bout| &bout.faults) {
        *kinds.entry((fault.to_string(), fault.can_lose_calls())).or_default() += 1;
    }
    println!("\n{:<34}times  can lose calls", "fault");
    for ((name, can_lose), times) in &kinds {
        println!("{name:<34}{times:>5}  {}", if *can_lose { "yes" } else { "no" });
    }
    println!("{:<34}{:>5}", format!("in {} bouts", bouts.len()), kinds.values().sum::<usize>());
}

fn runs(books: &[Books]) {
    println!("\n{:<20}runs  completed  capped  at the cap  stops", "job");
    for recipe in Recipe::ALL {
        let runs = Vec::from_iter(books.iter().filter(|it| it.given.recipe == recipe));
        let sum = |of: fn(&Books) -> usize| runs.iter().map(|it| of(it)).sum::<usize>();
        println!(
            "{:<20}{:>4}{:>11}{:>8}{:>12}{:>7}",
            format!("{recipe:?}"),
            runs.len(),
            sum(|it| it.is_complete().into()),
            sum(|it| it.given.cap.is_some().into()),
            sum(|it| (it.run["reason"] == "budget").into()),
            sum(|it| it.given.stops),
        );
    }
}

fn reconciliation(Audit { checks, repeats, calls, bill, ledger }: &Audit) {
    println!("\n{:<64}cases  breaches", "check");
    for check in checks {
        println!("{:<64}{:>5}{:>10}", check.claim, check.cases, check.breaches.len());
    }
    println!(
        "\nOf {calls} calls, {} were repeats; the faults could have lost {} in flight.",
        repeats.count, repeats.bound
    );
    println!("The bill is ${:.4}, and the ledger ${:.4}.", dollars(*bill), dollars(*ledger));
    for check in checks.iter().filter(|check| !check.breaches.is_empty()) {
        println!("\nBREACH of \"{}\":", check.claim);
        check.breaches.iter().take(BREACHES_SHOWN).for_each(|breach| println!("  {breach}"));
    }
}

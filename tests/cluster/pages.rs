//! A coordinator's pages, and reports through it.

use lathe_tests::{cluster::ENDLESS_LEASE, tickets, web::assert_says};

use crate::{Fixture, id, job};

#[tokio::test]
async fn a_search_on_the_cluster_has_its_report_and_its_pages() {
    let fixture = Fixture::new(ENDLESS_LEASE, 1, 1).await;
    fixture.project().write_rows(tickets::FILE, tickets::rows(80));
    fixture.project().write_job(&job(&fixture.provider).with("search.max_rounds", 1));
    let run = fixture.project().json("run").await;
    let report = fixture.project().read(&format!(".lathe/reports/{}.html", &id(&run)[..8]));
    assert_says(&report, &["Rows fixed 6 0 broken, 12 still wrong", "refund → account: 6"]);

    for (query, rows) in [("text=PARCEL&outcome=wrong", 6), ("text=label", 0), ("class=billing", 6)]
    {
        let path = format!("/runs/{}?{query}", id(&run));
        let page = fixture.cluster.coordinators[0].wait_for(&path, 200).await;
        assert_eq!(page.matches("<tr data-outcome").count(), rows, "{query}");
    }
}

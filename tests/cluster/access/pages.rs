//! Every route of the pages, against every kind of caller.

use lathe_pages::site::routes;
use lathe_tests::web::{assert_says, send};

use super::{Server, WORKER_TOKEN};
use crate::id;

#[tokio::test]
async fn pages_follow_tokens_roles_and_projects() {
    let server = Server::single().await;
    let (red, address) = (server.team("red").await, format!("127.0.0.1:{}", server.http));
    let run = red.json("eval").await;
    red.json(&format!("deploy {} --route desk", id(&run))).await;
    let dataset = id(&red.json("dataset list").await[0]).to_owned();
    // The statuses for the list, for a run's pages, and for its actions. The run has completed,
    // so an action that is allowed is still in conflict with its state.
    for (token, [list, read, act]) in [
        ("lathe_guess".into(), [401, 401, 401]),
        (WORKER_TOKEN.into(), [403, 403, 403]),
        (server.token("default", "out", "editor").await, [200, 404, 404]),
        (server.token("red", "vi", "viewer").await, [200, 200, 403]),
        (server.token("red", "ed", "editor").await, [200, 200, 409]),
    ] {
        for (method, route) in routes().filter(|(_, route)| !route.starts_with("/sign-")) {
            let path = route
                .replace("{id}", id(&run))
                .replace("{position}", "0")
                .replace("{name}", "desk")
                .replace("{dataset}", &dataset)
                .replace("{version}", run["version"].as_str().unwrap());
            // These posts give no label.
            let act = if route.ends_with("/review") && act == 409 { 400 } else { act };
            let may_write = [404, 409].contains(&act);
            let expected = match route {
                "/new" | "/new/job" if !may_write => act,
                "/new" | "/new/job" if method.is_safe() => 200,
                // They give no file, and no job.
                "/new" | "/new/job" => 400,
                "/runs/{id}/again" | "/datasets/{dataset}/job" => {
                    if act == 409 {
                        200
                    } else {
                        act
                    }
                }
                "/projects" if !method.is_safe() => {
                    if list == 200 {
                        403
                    } else {
                        list
                    }
                }
                _ if !route.contains('{') => list,
                _ if method.is_safe() => read,
                _ => act,
            };
            let (request, cookie) =
                (format!("{method} {path}"), format!("Cookie: a=b; lathe_token={token}"));
            let (status, page) = send(&address, &request, &[&cookie], "").await;
            assert_eq!(status, expected, "{request}: {page}");
            assert!(read == 200 || !page.contains("tickets"), "{request}");
            // A refusal may repeat the route's name only if that was asked for.
            assert!(read == 200 || path.contains("desk") || !page.contains("desk"), "{request}");
            assert_eq!(send(&address, &request, &[], "").await.0, 401, "{request}");
        }
    }
}

#[tokio::test]
async fn a_viewer_signs_in_with_a_token_and_is_offered_no_action() {
    let server = Server::single().await;
    let (red, address) = (server.team("red").await, format!("127.0.0.1:{}", server.http));
    let _eval = server.caught(&red, 4).await;
    let path = format!("/runs/{}", id(&red.json("list").await[0]));
    let (get, token) = (format!("GET {path}"), server.token("red", "vi", "viewer").await);
    assert_says(&send(&address, &get, &[], "").await.1, &["Sign in"]);

    let sign_in = async |form: String| send(&address, "POST /sign-in", &[], &form).await;
    for unfit in ["lathe_guess", WORKER_TOKEN] {
        let (status, response) = sign_in(format!("token={unfit}")).await;
        assert!(status == 401 && !response.contains("set-cookie"), "{response}");
        assert_says(&response, &["Sign in"]);
    }
    let response = sign_in(format!("token={token}&next={path}")).await.1;
    assert!(response.contains(&format!("lathe_token={token}; Path=/; HttpOnly; SameSite")));
    assert!(response.contains(&format!("location: {path}\r")), "{response}");
    let response = sign_in(format!("token={token}&next=//site.example")).await.1;
    assert!(response.contains("location: /\r"), "{response}");

    for (token, may_stop) in [(token, false), (server.token("red", "ed", "editor").await, true)] {
        let headers = ["Host: lathe.example", &format!("Authorization: Bearer {token}")];
        let (status, page) = send(&address, &get, &headers, "").await;
        assert_eq!((status, page.contains("/stop\"")), (200, may_stop));
        assert_eq!([page.contains("/again\""), page.contains("\"/new\"")], [may_stop; 2]);
    }
}

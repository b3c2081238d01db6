//! Plain HTTP, with full control of the headers.

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

/// Sends a request such as `GET /`, and returns the status and the whole response.
pub async fn send(address: &str, request: &str, headers: &[&str], body: &str) -> (u16, String) {
    let mut stream = TcpStream::connect(address).await.expect("to connect");
    let headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
    let length = body.len();
    let request = format!("{request} HTTP/1.0\r\n{headers}Content-Length: {length}\r\n\r\n{body}");
    stream.write_all(request.as_bytes()).await.expect("to send");
    let mut response = String::new();
    stream.read_to_string(&mut response).await.expect("a response");
    (response[9..12].parse().expect("a status"), response)
}

/// What a page says, without its markup, style or script.
pub fn words(page: &str) -> String {
    let main = page.split_once("<main").and_then(|(_, rest)| rest.split_once("</main>"));
    let texts = main.expect("a page").0.split('<').filter_map(|it| Some(it.split_once('>')?.1));
    texts.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ")
}

#[track_caller]
pub fn assert_says(page: &str, phrases: &[&str]) {
    let words = words(page);
    for phrase in phrases {
        assert!(words.contains(phrase), "no {phrase:?} in {words}");
    }
}

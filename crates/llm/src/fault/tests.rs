use serde_json::{Value, json};

use super::*;

fn fault(status: u16, headers: &[(&'static str, &str)], body: Value, sent: &str) -> Fault {
    let header = |&(name, value): &(&str, &str)| (name.parse().unwrap(), value.parse().unwrap());
    let headers = headers.iter().map(header).collect();
    Fault::of_response(&Response { status, headers, body: body.to_string().into_bytes() }, sent)
}

fn of_error(status: u16, error: Value) -> Fault {
    fault(status, &[], json!({"error": error}), "{}")
}

fn request(row: &str) -> String {
    let messages = json!([{"role": "user", "content": row}]);
    let format = json!({"type": "json_schema", "json_schema": {"schema": {"type": "object"}}});
    json!({"messages": messages, "temperature": 0, "max_tokens": 9, "response_format": format})
        .to_string()
}

#[test]
fn the_errors_that_providers_document_are_classed() {
    use Flaw::*;
    use Kind::*;
    let says = |message: &str| json!({"type": "invalid_request_error", "message": message});
    let coded = |code: &str, message: &str| json!({"code": code, "message": message});
    let quota = |id: &str| json!({"details": [{"violations": [{"quotaId": id}]}]});
    let out_of_tokens =
        "Could not finish the message because max_tokens or model output limit was reached.";
    for (status, error, kind) in [
        (429, json!({"type": "insufficient_quota"}), Quota),
        (429, coded("project_spend_limit_exceeded", "No."), Quota),
        (429, json!({"details": {"error_code": "enforced_spend_limit_reached"}}), Quota),
        (400, says("Your credit balance is too low to access the Anthropic API."), Quota),
        (400, says("You have reached your specified API usage limits."), Quota),
        (400, says("You have reached your specified workspace API usage limits."), Quota),
        (429, quota("GenerateRequestsPerDayPerProjectPerModel-FreeTier"), Quota),
        (402, says("Pay"), Quota),
        (429, quota("GenerateRequestsPerMinutePerProjectPerModel-FreeTier"), Throttled),
        (429, coded("rate_limit_exceeded", "Rate limit reached"), Throttled),
        (429, coded("rate_limit_exceeded", "Request too large for tokens per min"), Rejected),
        (529, json!({"type": "overloaded_error"}), Overloaded),
        (503, says("schema cache is warming up"), Overloaded),
        (400, says(out_of_tokens), Flawed(CutOff)),
        (400, coded("json_validate_failed", "JSON does not match the schema"), Flawed(NotJson)),
        (400, coded("invalid_prompt", "Your prompt was flagged."), Flawed(Refused)),
        (400, coded("content_filter", "Filtered."), Flawed(Refused)),
        (400, says("Output blocked by content filtering policy"), Flawed(Refused)),
        (403, says("It requires moderation. Your input was flagged for hate."), Flawed(Refused)),
        (400, coded("context_length_exceeded", "Too long."), Flawed(TooLong)),
        (400, json!({"type": "exceed_context_size_error"}), Flawed(TooLong)),
        (400, says("The count exceeds the maximum number of tokens allowed (9)."), Flawed(TooLong)),
        (400, says("input length and `max_tokens` exceed context limit: 9 + 9"), Flawed(TooLong)),
        (
            400,
            says("The input (9) is longer than the model's context length (8)."),
            Flawed(TooLong),
        ),
        (400, says("Upstream said {\"code\": \"context_length_exceeded\"}"), Flawed(TooLong)),
        (400, says("Bad role"), Rejected),
        (500, says("invalid JSON schema in format"), Rejected),
        (401, json!("Bad key"), Configuration),
        (404, says("No such model"), Configuration),
        (200, json!({"code": 429}), Throttled),
        (200, json!({"code": 401}), Configuration),
        (200, says("Upstream broke"), Transient),
    ] {
        assert_eq!(of_error(status, error.clone()).kind, kind, "{status} {error}");
    }
}

#[test]
fn free_text_does_not_overrule_a_code() {
    let error = json!({"code": "invalid_image", "message": "The prompt is too long"});
    assert_eq!(of_error(400, error).kind, Kind::Rejected);
}

#[test]
fn nothing_that_a_row_holds_changes_what_an_error_means() {
    let parameters = ["temperature in Oslo", "database schema", "unsupported max_tokens"];
    for trigger in rules::triggers().chain(parameters) {
        let row = format!("Please\nsee to this: {}.", trigger.replace(' ', "\n").to_uppercase());
        let sent = request(&row);
        for status in [200, 400, 403, 404, 429, 500, 503] {
            let meaning = |quoted: &str| {
                let error = json!({"error": {"message": format!("Bad: {quoted}")}});
                let Fault { kind, is_uncertain, objects_to, .. } = fault(status, &[], error, &sent);
                (kind, is_uncertain, objects_to)
            };
            assert_eq!(meaning(&row), meaning(""), "{status} {trigger}");
            assert_eq!(meaning(&sent), meaning(""), "{status} {trigger}");
        }
    }
}

#[test]
fn what_a_model_wrote_is_not_read_as_an_error() {
    let choice =
        json!({"message": {"content": "credit balance is too low"}, "finish_reason": "error"});
    assert_eq!(fault(200, &[], json!({"choices": [choice]}), "{}").kind, Kind::Transient);
}

#[test]
fn a_parameter_is_found_in_a_servers_own_words_beside_a_quotation() {
    let sent = request("Hello");
    let message = format!("This response_format type is unavailable now. Request: {sent}");
    let objects_to = fault(400, &[], json!({"error": {"message": message}}), &sent).objects_to;
    let has = |word: &str| objects_to.iter().any(|own| own == word);
    assert!(has("response_format") && !has("temperature"), "{objects_to:?}");
}

#[test]
fn the_providers_words_are_kept() {
    let body = json!([{"error": {"message": "Not\nsupported", "param": "top_p"}}]);
    assert_eq!(fault(400, &[], body, "{}").message, "HTTP 400: Not supported (top_p)");
}

#[test]
fn openrouters_upstream_error_is_read() {
    let raw = json!({"error": {"message": "Too long.", "code": "context_length_exceeded"}});
    let metadata = json!({"raw": raw.to_string()});
    let fault = of_error(400, json!({"message": "Provider returned error", "metadata": metadata}));
    assert_eq!(fault.message, "HTTP 400: Provider returned error: Too long.");
    assert_eq!(fault.kind, Kind::Flawed(Flaw::TooLong));
}

#[test]
fn a_wait_is_read_in_each_of_its_forms() {
    let wait = |headers| fault(429, headers, json!({}), "{}").wait.map(|wait| wait.as_millis());
    assert_eq!(wait(&[("retry-after", "1.5")]), Some(1500));
    assert_eq!(wait(&[("retry-after", "9"), ("retry-after-ms", "250")]), Some(250));
    assert_eq!(wait(&[("retry-after", "Sun, 06 Nov 1994 08:49:37 GMT")]), Some(0));
    assert_eq!(wait(&[("retry-after", "-1")]), None);
    let gemini = of_error(429, json!({"details": [{"retryDelay": "45.5s"}]}));
    assert_eq!(gemini.wait, Some(Duration::from_millis(45_500)));
}

#[test]
fn only_what_may_have_been_carried_out_is_booked() {
    let is_booked = |status, message| of_error(status, json!({"message": message})).is_uncertain;
    assert!(!is_booked(529, "Overloaded") && !is_booked(503, "The model is overloaded."));
    assert!(is_booked(503, "upstream reset") && is_booked(500, "Oops"));
}

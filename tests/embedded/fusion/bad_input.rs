//! What is refused before any call.

use lathe_tests::council;

use super::scene;

#[tokio::test]
async fn bad_input_is_named_and_costs_nothing() {
    let scene = scene(council::models, |job| job).await;
    scene.write("logo.png", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\0");
    scene.write("huge.log", "x".repeat((1 << 20) + 1));
    scene.write("long.txt", "x".repeat(200_000));
    for (arguments, message) in [
        ("", "the question is blank"),
        ("\u{feff}", "the question is blank"),
        ("Q --profile validate", "validate needs the work to review"),
        ("Q --profile validate --evidence pay.txt --capability reason", "validate must read"),
        ("Q --capability inspect", "nothing to inspect"),
        ("Q --evidence logo.png", "logo.png:1: this is not text"),
        ("Q --evidence huge.log", "huge.log: the file is larger than 1 MiB"),
        ("Q --evidence absent.md", "absent.md: cannot read"),
        ("Q --evidence pay.txt --evidence ./pay.txt", "\"pay.txt\" is attached twice"),
        (
            "Q --evidence long.txt --set fusion.merger.context_window=128000",
            "more than beaver has room for",
        ),
        ("Q --set fusion.quorum=1", "fusion.quorum: 1 is out of range; use 2 to 3"),
        ("Q --set fusion.max_draft_bytes=50000", "use 1 to 49152"),
        ("Q --set fusion.quorom=2", "did you mean \"quorum\"?"),
        ("Q --set fusion.merger.api_key_env=ABSENT", "fusion.merger.api_key_env"),
        ("Q --job absent.toml", "absent.toml"),
    ] {
        let output = scene.run(&format!("fuse {arguments}")).await.exits(2).says(message);
        assert_eq!(output.stdout, "");
    }
    assert_eq!(scene.provider.calls(), 0);
    assert_eq!(scene.json("list").await, serde_json::json!([]));
}

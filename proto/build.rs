//! Compiles the `.proto` files with protox, so that building needs no `protoc`.

use std::{collections::BTreeSet, env, error::Error, fs, path::PathBuf};

use protox::prost_reflect::prost_types::{FileDescriptorSet, field_descriptor_proto::Type};

const FILES: [&str; 5] = [
    "lathe/v1/admin.proto",
    "lathe/v1/control.proto",
    "lathe/v1/method.proto",
    "lathe/v1/route.proto",
    "lathe/v1/work.proto",
];

/// The messages that the command line prints as JSON and pages are drawn from, with all they hold.
const PRINTED: &[&str] = &[
    "Artifact",
    "Call",
    "ChangeRouteResponse",
    "DrawForReviewResponse",
    "LoggedRequest",
    "RouteEvent",
    "Cell",
    "DatasetSummary",
    "Diff",
    "Dispatch",
    "Event",
    "GetBreakdownResponse",
    "Plan",
    "Project",
    "Prompt",
    "Run",
    "SearchRowsResponse",
    "Token",
    "Version",
];

/// How fields appear in the command line's JSON, where serde's default will not do.
const JSON_FORMS: &[(&str, &[&str])] = &[
    ("word::<crate::v1::Kind, _>", &["Run.kind", "Child.kind", "Plan.kind"]),
    ("word::<crate::v1::State, _>", &["Run.state", "Child.state", "Plan.state"]),
    ("word::<crate::v1::Strategy, _>", &["Candidate.strategy"]),
    ("word::<crate::v1::Outcome, _>", &["RowSummary.outcome"]),
    ("word::<crate::v1::Grade, _>", &["Cell.grade"]),
    ("word::<crate::v1::Profile, _>", &["Fusion.profile"]),
    ("word::<crate::v1::Capability, _>", &["Seat.capability"]),
    ("word::<crate::v1::Standing, _>", &["Candidate.standing"]),
    ("word::<crate::v1::StepStatus, _>", &["Step.status"]),
    (
        "word::<crate::v1::Verdict, _>",
        &[
            "Test.verdict",
            "CrossValidation.verdict",
            "Margin.verdict",
            "ModelResult.verdict",
            "Precedent.verdict",
            "Confirmation.verdict",
        ],
    ),
    ("word::<crate::v1::Fate, _>", &["Trial.fate"]),
    ("word::<crate::v1::Objective, _>", &["Optimization.minimize"]),
    ("word::<crate::v1::GateVerdict, _>", &["Diff.verdict", "Ruling.verdict"]),
    ("word::<crate::v1::GateKind, _>", &["Ruling.gate"]),
    ("time", &["Run.create_time", "Run.update_time", "Step.start_time", "Step.end_time"]),
    ("time", &["FailureReceipt.time", "RouteEvent.time", "LoggedRequest.time", "Label.time"]),
    (
        "time",
        &["Event.time", "DatasetSummary.upload_time", "Token.create_time", "Token.revoke_time"],
    ),
    ("time", &["Token.expire_time"]),
    ("word::<crate::v1::Role, _>", &["Token.role"]),
    (
        "embedded",
        &["Example.inputs", "Example.expected", "Version.judgment", "Cell.inputs", "Cell.columns"],
    ),
    (
        "embedded_if_any",
        &[
            "Version.output_schema",
            "Candidate.findings",
            "Cell.expected",
            "Dispatch.output_schema",
            "Version.tools",
            "Dispatch.tools",
            "Dispatch.body",
            "LoggedRequest.variables",
            "Label.expected",
            "DrawForReviewResponse.fields",
        ],
    ),
];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=lathe");
    let mut compiler = protox::Compiler::new(["."])?;
    compiler.include_imports(true).include_source_info(true).open_files(FILES)?;
    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out.join("descriptor.bin"), compiler.encode_file_descriptor_set())?;

    let descriptors = compiler.file_descriptor_set();
    let mut builder = tonic_prost_build::configure()
        .build_transport(false)
        .btree_map(".")
        .enum_attribute(".lathe.v1.Run.details", "#[derive(serde::Serialize)] #[serde(untagged)]")
        .enum_attribute(".lathe.v1.Run.details", "#[allow(clippy::large_enum_variant)]")
        .field_attribute("Run.details", "#[serde(flatten)]")
        .field_attribute("LoggedRequest.answer", "#[serde(flatten)]")
        .enum_attribute(
            ".lathe.v1.ChangeRouteRequest.change",
            "#[allow(clippy::large_enum_variant)]",
        );
    let printed = printed(&descriptors);
    check_enums(&descriptors, &printed)?;
    for message in printed {
        builder = builder.message_attribute(message, "#[derive(serde::Serialize)]");
    }
    for &(form, fields) in JSON_FORMS {
        for field in fields {
            let attribute = format!("#[serde(serialize_with = \"crate::json::{form}\")]");
            builder = builder.field_attribute(format!(".lathe.v1.{field}"), attribute);
        }
    }
    let mut config = tonic_prost_build::Config::new();
    config.enable_type_names();
    Ok(builder.compile_fds_with_config(descriptors, config)?)
}

/// Without a form, an enum would be printed as its number, and that would have to stay.
fn check_enums(descriptors: &FileDescriptorSet, printed: &BTreeSet<String>) -> Result<(), String> {
    let messages = descriptors.file.iter().flat_map(|file| &file.message_type);
    for message in messages.filter(|it| printed.contains(&format!(".lathe.v1.{}", it.name()))) {
        for field in message.field.iter().filter(|field| field.r#type() == Type::Enum) {
            let name = format!("{}.{}", message.name(), field.name());
            if !JSON_FORMS.iter().any(|(_, fields)| fields.contains(&name.as_str())) {
                return Err(format!("{name} is printed, so add it to JSON_FORMS"));
            }
        }
    }
    Ok(())
}

/// The full names of [`PRINTED`], and of every message that one of them leads to.
fn printed(descriptors: &FileDescriptorSet) -> BTreeSet<String> {
    let path = |name: &str| format!(".lathe.v1.{name}");
    let (mut found, mut due) = (BTreeSet::new(), Vec::from_iter(PRINTED.iter().map(|it| path(it))));
    while let Some(name) = due.pop() {
        let mut messages = descriptors.file.iter().flat_map(|file| &file.message_type);
        if let Some(message) = messages.find(|it| path(it.name()) == name)
            && found.insert(name)
        {
            // A map's values are fields of a nested message.
            let fields = message.nested_type.iter().chain([message]).flat_map(|it| &it.field);
            due.extend(fields.filter_map(|field| field.type_name.clone()));
        }
    }
    found
}

//! `ringwright convert`, run as a user runs it.

use std::{
    io::Write,
    process::{Command, Stdio},
};

use serde_json::{Value, json};

const GUIDE: &str = concat!(include_str!("../../../docs/convert.md"), include_str!("../../../docs/migration.md"));
const SHOP: &str = include_str!("../../../fixtures/convert/cass-operator.yaml");

/// The exit code, standard output and standard error. Files are looked for among the fixtures.
fn ringwright(args: &str, input: &str) -> (Option<i32>, String, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ringwright"));
    command.args(args.split(' ')).current_dir("../../fixtures/convert");
    command.env("KUBECONFIG", "no-such-kubeconfig").env_remove("KUBERNETES_SERVICE_HOST");
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().expect("it is built");
    // A command that refuses its arguments reads nothing.
    let _ = child.stdin.take().expect("it is piped").write_all(input.as_bytes());
    let output = child.wait_with_output().expect("it ends");
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    (output.status.code(), text(&output.stdout), text(&output.stderr))
}

#[test]
fn the_output_plans_with_the_old_nodes_in_each_rack() {
    let (code, manifests, notes) = ringwright("convert --cassandra-version 5.0.9 - instaclustr.yaml", SHOP);
    assert_eq!(code, Some(0), "{notes}");
    assert!(
        notes.starts_with("clash: ") && notes.contains("dropped: standard input: north: spec.managementApiAuth"),
        "{notes}"
    );
    assert_eq!(ringwright("validate -", &manifests).0, Some(0));

    let plan: Value = serde_json::from_str(&ringwright("plan --to - -o json", &manifests).1).unwrap();
    let steps = plan["clusters"].as_array().unwrap().iter().flat_map(|cluster| cluster["steps"].as_array().unwrap());
    let starts = steps.filter(|step| step["action"] == "found" || step["action"] == "join");
    let mut racks: Vec<_> = starts.map(|step| step["rack"].as_str().unwrap()).collect();
    racks.sort_unstable();
    assert_eq!(racks.join(" "), "a b c c default default east east west");
}

#[test]
fn a_refusal_prints_no_manifest() {
    for (args, cause) in [("convert casskop.yaml instaclustr.yaml", "`3.11.9`"), ("convert absent.yaml", "absent.yaml")]
    {
        let (code, manifests, error) = ringwright(args, "");
        assert_eq!((code, &*manifests), (Some(2), ""));
        assert!(error.starts_with("error: ") && error.contains(cause), "{error}");
    }
}

#[test]
fn text_stays_text() {
    let texts = ["no", "007", "1e3", "a: b # c", "x\n---\nkind: Pod\n\n", " \u{85}\u{1b} ", "*a", "null"];
    let old = SHOP.replace(
        "concurrent_reads: 48",
        &format!("table_properties_warned: {}", json!(texts).to_string().replace('\u{85}', r"\u0085")),
    );
    let clusters = ringwright_api::load_str("new.yaml", &ringwright("convert -", &old).1).unwrap();
    assert_eq!(json!(clusters[0].spec)["config"]["cassandraYaml"]["table_properties_warned"], json!(texts));
}

/// The text of the guide's code block that has this text in it.
fn block(text: &str) -> &'static str {
    let block = GUIDE.split("```").skip(1).step_by(2).find(|block| block.contains(text)).expect("the guide has it");
    block.split_once('\n').map_or("", |(_language, text)| text)
}

#[test]
fn the_guides_notes_are_what_the_command_prints() {
    let notes = ringwright("convert casskop.yaml", "").2;
    for line in block("clash: ").lines() {
        assert!(notes.lines().any(|note| note == line), "{line}\nis not among\n{notes}");
    }
}

#[test]
fn the_guides_new_datacenter_joins_and_founds_nothing() {
    let (code, plan, error) = ringwright("plan --to - -o json", block("extraSeeds"));
    assert_eq!(code, Some(0), "{plan}{error}");
    assert!(plan.contains(r#""join""#) && !plan.contains(r#""found""#), "{plan}");
}

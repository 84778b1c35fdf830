use ringwright_convert::{
    Converter,
    NoteKind::{Check, Dropped},
};
use serde_json::{Value, json};

use crate::{assert_note, convert, converted, datacenter, refusal};

const FIXTURES: [&str; 3] = [
    include_str!("../../../../fixtures/convert/cass-operator.yaml"),
    include_str!("../../../../fixtures/convert/casskop.yaml"),
    include_str!("../../../../fixtures/convert/instaclustr.yaml"),
];

#[test]
fn the_output_of_kubectl_get_converts() {
    let mut stored = datacenter(json!({}));
    let annotations = json!({"kubectl.kubernetes.io/last-applied-configuration": "{}", "contact": "storage"});
    stored["metadata"] = json!({"name": "dc", "uid": "1", "resourceVersion": "2", "annotations": annotations});
    stored["status"] = json!({"cassandraOperatorProgress": "Ready"});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}});
    let result =
        convert(&json!({"apiVersion": "v1", "kind": "List", "items": [secret, stored]}).to_string(), None).unwrap();
    assert_eq!(json!(result.clusters[0].metadata), json!({"name": "shop", "annotations": {"contact": "storage"}}));
    assert_note(&result, Dropped, "status");
    assert_note(&result, Check, "login: this `Secret` is not converted");
}

#[test]
fn a_file_from_windows_gives_the_same_cluster() {
    let text = format!("\u{feff}{}", FIXTURES[0].replace('\n', "\r\n"));
    let wide: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.as_bytes(), &wide] {
        let result = Converter::new().read("old.yaml", bytes).unwrap().convert().unwrap();
        assert_eq!(result.clusters, convert(FIXTURES[0], None).unwrap().clusters);
    }
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    for (text, cause) in [
        ("", "nothing to convert"),
        ("just words", "needs an `apiVersion` and a `kind`"),
        ("a: 1\nb: [}", "line 2"),
        ("a:\u{a0}1\nb: 2", "line 1 has a no-break space"),
        ("a: 1\na: 2", "cannot read this as YAML"),
        ("a:\n\u{a0} b: 2", "line 2 has a no-break space"),
        ("a\0", "not UTF-8"),
        (&"#".repeat(5 << 20), "larger than the limit"),
    ] {
        let error = convert(text, None).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
    assert!(convert(FIXTURES[0], Some("5.0")).unwrap_err().contains("`5.0`; name a full"));
    assert!(refusal(json!({"size": "3"})).contains("spec.size: this is text, but must be a whole number"));
    assert!(refusal(json!({"serverVersion": 4.1})).contains("put it in quotes"));
    assert!(refusal(json!({"racks": vec![json!({"name": "a"}); 3000]})).contains("3000 rack(s)"));
}

#[test]
fn the_users_text_cannot_add_a_line_or_steer_a_terminal() {
    let result = converted(json!({"x\nclash: \u{1b}[2J\u{202e}": 1}));
    assert_note(&result, Check, r"spec.x\nclash: \u{1b}[2J\u{202e}");
    assert_eq!(refusal(json!({"serverType": "a\nb"})).lines().count(), 1);
}

fn pointers(value: &Value, at: &str, all: &mut Vec<String>) {
    let fields = value.as_object().into_iter().flatten().map(|(key, value)| (key.replace('/', "~1"), value));
    let items = value.as_array().into_iter().flatten().enumerate().map(|(index, value)| (index.to_string(), value));
    for (step, value) in fields.chain(items) {
        all.push(format!("{at}/{step}"));
        pointers(value, &format!("{at}/{step}"), all);
    }
}

#[test]
fn any_value_in_any_place_is_refused_reported_or_carried_over() {
    for fixture in FIXTURES {
        let (original, mut places) = (Value::from(serde_saphyr::from_multiple::<Value>(fixture).unwrap()), Vec::new());
        let before = convert(fixture, Some("5.0.9")).unwrap();
        pointers(&original, "", &mut places);
        for (place, odd) in places
            .iter()
            .flat_map(|place| [json!("odd"), json!(-1), json!([[1]]), json!({"odd": 1})].map(|odd| (place, odd)))
        {
            let mut changed = original.clone();
            *changed.pointer_mut(place).unwrap() = odd;
            let Ok(after) = convert(&changed.to_string(), Some("5.0.9")) else { continue };
            assert!(after.clusters.iter().all(|cluster| cluster.validate().is_empty()));
            let is_reported = |note: &ringwright_convert::Note| {
                !note.field().is_empty() && place.contains(&note.field().replace(['.', '['], "/").replace(']', ""))
            };
            let is_noticed = after.clusters != before.clusters || after.notes != before.notes;
            assert!(is_noticed || after.notes.iter().any(is_reported), "{place} is lost silently");
        }
    }
}

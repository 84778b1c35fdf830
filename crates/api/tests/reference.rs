//! What the CRDs say about themselves: to `kubectl explain`, and in the manual's reference.

use serde_json::{Value, json};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/reference.md");
const REGENERATE: &str = "RINGWRIGHT_REGENERATE=1 cargo test --workspace --test reference";

/// Each CRD's `spec`, and the schema of its resources.
fn definitions() -> Vec<(Value, Value)> {
    let specs = ringwright_api::crds().into_iter().map(|crd| json!(crd.spec));
    specs.map(|spec| (spec.clone(), spec["versions"][0]["schema"]["openAPIV3Schema"].clone())).collect()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The schema of what a field holds, past any list or map, and how a path goes on to there.
fn element(schema: &Value) -> (&Value, &'static str) {
    match (&schema["items"], &schema["additionalProperties"]) {
        (items @ Value::Object(_), _) => (items, "[]"),
        (_, values @ Value::Object(_)) => (values, ".*"),
        _ => (schema, ""),
    }
}

fn fields(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    element(schema).0["properties"].as_object().into_iter().flatten()
}

fn undescribed(path: &str, schema: &Value) -> Vec<String> {
    let own = text(&schema["description"]).trim().is_empty().then(|| path.to_owned());
    own.into_iter()
        .chain(fields(schema).flat_map(|(name, field)| undescribed(&format!("{path}.{name}"), field)))
        .collect()
}

#[test]
fn kubectl_explain_has_a_description_of_every_field() {
    let missing: Vec<_> =
        definitions().iter().flat_map(|(spec, schema)| undescribed(text(&spec["names"]["kind"]), schema)).collect();
    assert!(missing.is_empty(), "give these a doc comment: {missing:#?}");

    let planted =
        json!({"description": "x", "properties": {"a": {"description": "x", "items": {"properties": {"b": {}}}}}});
    assert_eq!(undescribed("root", &planted), ["root.a.b"]);
}

fn kind(schema: &Value) -> String {
    let words: Vec<_> =
        list(&schema["enum"]).iter().filter_map(Value::as_str).map(|word| format!("`{word}`")).collect();
    let (name, unit) = match (text(&schema["type"]), element(schema)) {
        _ if !words.is_empty() => return format!("one of {}", words.join(", ")),
        _ if schema["x-kubernetes-int-or-string"] == true => return "quantity".to_owned(),
        _ if schema["format"] == "date-time" => return "time".to_owned(),
        (_, (each, "[]")) => (format!("list of {}", text(&each["type"])), " items"),
        (_, (each, ".*")) => (format!("map of {}", kind(each)), " entries"),
        ("object", _) if schema["properties"].is_null() => return "any object".to_owned(),
        (other, _) => (other.to_owned(), if other == "string" { " characters" } else { "" }),
    };
    let bound = |keys: [&str; 4]| keys.iter().find_map(|key| schema[key].as_f64());
    let least = bound(["minimum", "minLength", "minItems", "minProperties"]);
    match (least, bound(["maximum", "maxLength", "maxItems", "maxProperties"])) {
        (Some(least), Some(most)) if least == most => format!("{name} ({most}{unit})"),
        (Some(least), Some(most)) => format!("{name} ({least} to {most}{unit})"),
        (Some(least), None) => format!("{name} (at least {least}{unit})"),
        (None, Some(most)) => format!("{name} (up to {most}{unit})"),
        (None, None) => name,
    }
}

/// Outside of code, Markdown takes `<name>` for a tag. A bar ends a table's cell even inside it.
fn prose(text: &str) -> String {
    let parts = text.split('`').enumerate();
    let escaped: Vec<_> =
        parts.map(|(n, part)| if n % 2 == 0 { part.replace('<', "&lt;") } else { part.into() }).collect();
    escaped.join("`").replace('|', "\\|").split_whitespace().collect::<Vec<_>>().join(" ")
}

#[derive(Default)]
struct Page {
    lines: Vec<String>,
    /// The objects that have been listed, so that one which comes up again is only referred to.
    listed: Vec<(String, Value)>,
}

impl Page {
    fn rows(&mut self, path: &str, schema: &Value, rules: &mut Vec<String>) {
        let (holder, step) = element(schema);
        let own = list(&schema["x-kubernetes-validations"]).iter().filter(|_| !step.is_empty());
        for rule in own.chain(list(&holder["x-kubernetes-validations"])) {
            rules.push(format!("- `{path}{step}`: {}", prose(text(&rule["message"]))));
        }
        let is_required = |name: &str| list(&holder["required"]).iter().any(|required| required == name);
        // An object's plain fields come first, and its lists of objects last.
        let mut sorted: Vec<_> = fields(schema).collect();
        sorted.sort_by_key(|(name, field)| (fields(field).next().map(|_| element(field).1), *name));
        for (name, field) in sorted {
            let (path, inner) = (format!("{path}{step}.{name}"), &element(field).0["properties"]);
            let alike = self.listed.iter().filter(|(_, listed)| listed == inner).map(|(other, _)| other);
            let same = alike.filter(|other| other.len() < path.len()).min_by_key(|other| other.len());
            let reference = match same {
                _ if path == "status.conditions" => " Each is a standard Kubernetes condition.".to_owned(),
                Some(first) => format!(" Its fields are those of `{first}`."),
                None => String::new(),
            };
            let (required, meaning) = (if is_required(name) { ", required" } else { "" }, text(&field["description"]));
            self.lines.push(format!("| `{path}` | {}{required} | {}{reference} |", kind(field), prose(meaning)));
            if reference.is_empty() {
                self.listed.extend(inner.is_object().then(|| (path.clone(), inner.clone())));
                self.rows(&path, field, rules);
            }
        }
    }

    fn resource(&mut self, spec: &Value, schema: &Value) {
        let (kind, version) = (text(&spec["names"]["kind"]), text(&spec["versions"][0]["name"]));
        let (group, short) = (text(&spec["group"]), text(&spec["names"]["shortNames"][0]));
        let about = prose(text(&schema["description"]));
        self.lines
            .push(format!("\n## {kind}\n\n{about} It is in `{group}/{version}`, and its short name is `{short}`."));
        self.listed.clear();
        for part in ["spec", "status"] {
            self.lines.push(format!("\n### {kind} {part}\n\n| Field | Type | Meaning |\n|---|---|---|"));
            let mut rules = Vec::new();
            self.rows(part, &schema["properties"][part], &mut rules);
            self.lines.extend((!rules.is_empty()).then(|| "\nThe API server also enforces:\n".to_owned()));
            self.lines.extend(rules);
        }
    }
}

#[test]
fn the_reference_matches_the_crds() {
    let mut page = Page::default();
    page.lines.push(format!(
        "# Reference\n\n<!-- Generated from the doc comments in crates/api, by: {REGENERATE} -->\n\n\
         Every field of the three resources, as `kubectl explain` describes it. [The resource](resource.md) and\n\
         [Tasks](tasks.md) say how they work together."
    ));
    definitions().iter().for_each(|(spec, schema)| page.resource(spec, schema));
    let expected = page.lines.join("\n") + "\n";
    if std::env::var_os("RINGWRIGHT_REGENERATE").is_some() {
        std::fs::write(PAGE, &expected).unwrap();
    }
    let found = std::fs::read_to_string(PAGE).unwrap_or_default();
    assert!(found.lines().eq(expected.lines()), "docs/reference.md is stale; regenerate it with\n\n    {REGENERATE}\n");
}

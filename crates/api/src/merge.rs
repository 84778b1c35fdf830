//! The one rule by which overrides and pod templates are combined.

use std::collections::BTreeMap;

use serde_json::Value;

/// Lays `over` on `base`. Maps merge by key, and lists whose items all have a `name` merge by it. Anything else is
/// replaced, and null leaves `base` as it is.
pub fn merge(base: &mut Value, over: &Value) {
    merge_by(base, over, "name");
}

fn merge_by(base: &mut Value, over: &Value, key: &str) {
    let keyed = |items: &[Value]| items.iter().all(|item| item.get(key).is_some_and(Value::is_string));
    match (base, over) {
        (_, Value::Null) => {}
        (Value::Object(base), Value::Object(over)) => {
            for (field, value) in over.iter().filter(|(_, value)| !value.is_null()) {
                // One volume may be mounted in several places, so there the name is no identity.
                let key = if field == "volumeMounts" { "mountPath" } else { "name" };
                merge_by(base.entry(field).or_insert(Value::Null), value, key);
            }
        }
        (Value::Array(base), Value::Array(over)) if keyed(base) && keyed(over) && !base.is_empty() => {
            // A search for each item would take minutes on the longest lists that a manifest can hold.
            let id = |item: &Value| item[key].as_str().unwrap_or_default().to_owned();
            let mut places = BTreeMap::new();
            for (place, item) in base.iter().enumerate() {
                places.entry(id(item)).or_insert(place);
            }
            for item in over {
                let place = *places.entry(id(item)).or_insert(base.len());
                match base.get_mut(place) {
                    Some(present) => merge(present, item),
                    None => base.push(item.clone()),
                }
            }
        }
        (base, over) => *base = over.clone(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::merge;

    #[test]
    fn maps_merge_by_key_named_lists_by_name_and_other_lists_replace() {
        let mut base = json!({"a": {"x": 1, "y": 2}, "named": [{"name": "p", "v": 1}], "plain": [1, 2], "kept": 1});
        merge(
            &mut base,
            &json!({"a": {"y": 3}, "named": [{"name": "q"}, {"name": "p", "w": 2}], "plain": [3], "kept": null}),
        );
        let named = json!([{"name": "p", "v": 1, "w": 2}, {"name": "q"}]);
        assert_eq!(base, json!({"a": {"x": 1, "y": 3}, "named": named, "plain": [3], "kept": 1}));
    }

    #[test]
    fn a_second_mount_of_a_volume_does_not_move_the_first() {
        let mut base = json!({"volumeMounts": [{"name": "data", "mountPath": "/data"}]});
        merge(&mut base, &json!({"volumeMounts": [{"name": "data", "mountPath": "/other"}]}));
        assert_eq!(base["volumeMounts"].as_array().map(Vec::len), Some(2));
    }
}

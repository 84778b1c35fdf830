//! Moves what all racks or datacenters have in common one level up. It is the inverse of `ringwright_api::merge`.

use serde_json::{Map, Value};

/// Takes out of `children` all that they share. Lists move whole or not at all, so no two are ever merged.
pub(crate) fn hoist(children: &mut [&mut Map<String, Value>]) -> Map<String, Value> {
    let mut common = Map::new();
    let keys: Vec<_> = children.first().into_iter().flat_map(|first| first.keys().cloned()).collect();
    for key in keys {
        let first = children.first().and_then(|first| first.get(&key)).cloned();
        if children.iter().all(|child| child.get(&key) == first.as_ref()) {
            children.iter_mut().for_each(|child| drop(child.remove(&key)));
            common.extend(first.map(|value| (key, value)));
            continue;
        }
        let maps: Option<Vec<_>> = children.iter_mut().map(|child| child.get_mut(&key)?.as_object_mut()).collect();
        let shared = maps.map(|mut maps| hoist(&mut maps)).unwrap_or_default();
        if !shared.is_empty() {
            for child in children.iter_mut().filter(|child| child[&key].as_object().is_some_and(Map::is_empty)) {
                child.remove(&key);
            }
            common.insert(key, shared.into());
        }
    }
    common
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn merging_gives_each_child_back() {
        let originals = [
            json!({"same": 1, "map": {"x": 1, "y": 2}, "list": [{"name": "a"}], "only": {}, "mixed": {"k": 1}}),
            json!({"same": 1, "map": {"x": 1}, "list": [{"name": "a"}, {"name": "b"}], "mixed": 2}),
        ];
        let mut children = originals.clone();
        let common = hoist(&mut children.iter_mut().filter_map(Value::as_object_mut).collect::<Vec<_>>());
        assert_eq!(json!(common), json!({"same": 1, "map": {"x": 1}}));
        for (child, original) in children.iter().zip(originals) {
            let mut merged = json!(common);
            ringwright_api::merge(&mut merged, child);
            assert_eq!(merged, original);
        }
    }
}

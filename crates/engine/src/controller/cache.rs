//! One cluster's cached objects, as compressed JSON text.
//!
//! Parsed, they take many times the room, in small pieces that keep the allocator from giving pages back. So they are
//! held parsed only while their cluster is busy.

use std::{collections::BTreeMap, sync::Arc};

use kube::ResourceExt;

use crate::{
    Error,
    objects::{ByName, Object, ObjectName, Objects},
};

/// By kind, and then by name.
#[derive(Clone, Default)]
pub(crate) struct Texts(BTreeMap<String, BTreeMap<String, Arc<[u8]>>>);

impl Texts {
    pub fn is_empty(&self) -> bool {
        self.0.values().all(BTreeMap::is_empty)
    }

    fn of_kind<K: Object>(&mut self) -> &mut BTreeMap<String, Arc<[u8]>> {
        self.0.entry(K::kind(&()).into_owned()).or_default()
    }

    /// Returns whether this is news.
    pub fn put<K: Object>(&mut self, object: &K) -> bool {
        // Text that failed to be written fails the pass that reads it.
        let text: Arc<[u8]> =
            lz4_flex::compress_prepend_size(&serde_json::to_vec(object).unwrap_or_default())[..].into();
        self.of_kind::<K>().insert(object.name_any(), Arc::clone(&text)) != Some(text)
    }

    /// Returns whether any has gone.
    pub fn remove<K: Object>(&mut self, is_gone: impl Fn(&String) -> bool) -> bool {
        self.of_kind::<K>().extract_if(.., |name, _| is_gone(name)).count() > 0
    }

    /// Whether anything is new since `earlier`, and none of the `changed` objects is still as it was there.
    pub fn shows(&self, changed: &[ObjectName], earlier: &Self) -> bool {
        let is_old =
            |(kind, name): &ObjectName| earlier.text(kind, name).is_some_and(|old| self.text(kind, name) == Some(old));
        self.0 != earlier.0 && !changed.iter().any(is_old)
    }

    fn text(&self, kind: &str, name: &str) -> Option<&Arc<[u8]>> {
        self.0.get(kind)?.get(name)
    }

    pub fn all<K: Object>(&self) -> Result<ByName<K>, Error> {
        self.parse(&Self::default(), &ByName::new())
    }

    /// Parses the objects of one kind, apart from those that are the same as in `earlier`, where they are `known`.
    fn parse<K: Object>(&self, earlier: &Self, known: &ByName<K>) -> Result<ByName<K>, Error> {
        let kind = K::kind(&());
        let one = |(name, text): (&String, &Arc<[u8]>)| {
            let is_same = earlier.text(&kind, name) == Some(text);
            let parsed = match known.get(name).filter(|_| is_same) {
                Some(object) => Ok(Arc::clone(object)),
                None => serde_json::from_slice(&lz4_flex::decompress_size_prepended(text).unwrap_or_default()),
            };
            // Left out, it would look deleted.
            let unreadable = |error| Error::Internal(format!("cannot read the cached {kind} {name}: {error}"));
            Ok((name.clone(), parsed.map_err(unreadable)?))
        };
        self.0.get(&*kind).into_iter().flatten().map(one).collect()
    }
}

/// The objects that were last parsed, and the text that they came from.
#[derive(Default)]
pub(crate) struct Parsed {
    from: Arc<Texts>,
    pub objects: Objects,
}

impl Parsed {
    pub fn update(&mut self, to: Arc<Texts>) -> Result<&Objects, Error> {
        let (from, known) = (&*self.from, &self.objects);
        self.objects = Objects {
            stateful_sets: to.parse(from, &known.stateful_sets)?,
            pods: to.parse(from, &known.pods)?,
            claims: to.parse(from, &known.claims)?,
            config_maps: to.parse(from, &known.config_maps)?,
            services: to.parse(from, &known.services)?,
            budgets: to.parse(from, &known.budgets)?,
            policies: to.parse(from, &known.policies)?,
            tasks: to.parse(from, &known.tasks)?,
            keyspaces: to.parse(from, &known.keyspaces)?,
            roles: to.parse(from, &known.roles)?,
            schedules: to.parse(from, &known.schedules)?,
        };
        self.from = to;
        Ok(&self.objects)
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::{ConfigMap, Pod};
    use serde_json::json;

    use super::*;

    fn object<K: Object>(name: &str, version: &str) -> K {
        serde_json::from_value(json!({"metadata": {"name": name, "resourceVersion": version}})).unwrap()
    }

    #[test]
    fn what_is_parsed_follows_every_change_and_only_changes_are_parsed_again() {
        let (mut texts, mut parsed) = (Texts::default(), Parsed::default());
        for name in ["same", "edited", "gone"] {
            assert!(texts.put::<Pod>(&object(name, "1")));
        }
        assert!(texts.put::<ConfigMap>(&object("gone", "1")));
        let before = parsed.update(Arc::new(texts.clone())).unwrap().clone();

        assert!(!texts.put::<Pod>(&object("same", "1")) && texts.put::<Pod>(&object("edited", "2")));
        assert!(texts.remove::<Pod>(|name| name == "gone") && !texts.remove::<Pod>(|name| name == "gone"));
        let after = parsed.update(Arc::new(texts)).unwrap();
        assert!(Arc::ptr_eq(&before.pods["same"], &after.pods["same"]));
        assert_eq!(*after.pods["edited"], object("edited", "2"));
        assert_eq!((after.pods.len(), after.config_maps.len()), (2, 1));
    }

    #[test]
    fn writes_are_shown_once_the_last_of_them_is() {
        let mut earlier = Texts::default();
        for name in ["edited", "deleted"] {
            earlier.put::<Pod>(&object(name, "1"));
        }
        let changed = [("Pod", "edited"), ("Pod", "deleted"), ("Secret", "never cached")];
        let changed = changed.map(|(kind, name)| (kind.into(), name.to_owned()));
        let mut now = earlier.clone();
        assert!(!now.shows(&[], &earlier));
        now.put::<Pod>(&object("edited", "2"));
        assert!(now.shows(&[], &earlier) && !now.shows(&changed, &earlier));
        now.remove::<Pod>(|name| name == "deleted");
        assert!(now.shows(&changed, &earlier));
    }

    #[test]
    fn an_object_that_cannot_be_parsed_is_not_taken_for_absent() {
        let mut texts = Texts::default();
        texts.of_kind::<Pod>().insert("a".to_owned(), Arc::from(*b"\x01\0\0\0\x10["));
        assert!(Parsed::default().update(Arc::new(texts)).is_err());
    }
}

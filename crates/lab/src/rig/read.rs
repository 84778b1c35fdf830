//! Tells what a GET asks for, and how to ask for the same at an earlier revision.

use http::Uri;

#[derive(Debug, PartialEq, Eq)]
pub enum Read<'a> {
    Watch,
    List,
    Object {
        collection: String,
        name: &'a str,
    },
    /// Has no history (discovery, logs), or is pinned to a revision already (the later pages of a list).
    Other,
}

impl<'a> Read<'a> {
    pub fn of(uri: &'a Uri) -> Self {
        if parameters(uri).any(|pair| matches!(pair, "watch=true" | "watch=1")) {
            return Self::Watch;
        }
        if parameters(uri).any(|pair| pair.strip_prefix("continue=").is_some_and(|token| !token.is_empty())) {
            return Self::Other;
        }
        let segments: Vec<_> = uri.path().trim_matches('/').split('/').collect();
        let (["api", _, scoped @ ..] | ["apis", _, _, scoped @ ..]) = segments.as_slice() else { return Self::Other };
        let resource = match scoped {
            ["namespaces", _, "status"] => scoped,
            ["namespaces", _, rest @ ..] if !rest.is_empty() => rest,
            _ => scoped,
        };
        match resource {
            [_] => Self::List,
            [_, name] | [_, name, "status"] => {
                let end = segments.len() - resource.len();
                Self::Object { collection: format!("/{}", segments[..=end].join("/")), name }
            }
            _ => Self::Other,
        }
    }
}

pub fn list_at(uri: &Uri, revision: u64) -> String {
    let kept = parameters(uri).filter(|pair| !pair.starts_with("resourceVersion"));
    let query: String = kept.flat_map(|pair| [pair, "&"]).collect();
    format!("{}?{query}{}", uri.path(), exactly(revision))
}

/// A GET cannot name an exact revision, but a list of one can.
pub fn object_at(collection: &str, name: &str, revision: u64) -> String {
    format!("{collection}?fieldSelector=metadata.name%3D{name}&{}", exactly(revision))
}

fn exactly(revision: u64) -> String {
    format!("resourceVersion={revision}&resourceVersionMatch=Exact")
}

fn parameters(uri: &Uri) -> impl Iterator<Item = &str> {
    uri.query().unwrap_or_default().split('&').filter(|pair| !pair.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_are_told_apart() {
        let object = |collection: &str, name| Read::Object { collection: collection.into(), name };
        for (uri, expected) in [
            ("/apis/apps/v1", Read::Other),
            ("/api/v1/namespaces", Read::List),
            ("/api/v1/namespaces/a", object("/api/v1/namespaces", "a")),
            ("/api/v1/namespaces/a/pods?&limit=5", Read::List),
            ("/api/v1/namespaces/a/pods?continue=x", Read::Other),
            ("/api/v1/pods?&watch=true", Read::Watch),
            ("/api/v1/namespaces/a/pods/b/log", Read::Other),
            (
                "/apis/apps/v1/namespaces/a/statefulsets/b/status",
                object("/apis/apps/v1/namespaces/a/statefulsets", "b"),
            ),
        ] {
            assert_eq!(Read::of(&Uri::from_static(uri)), expected, "{uri}");
        }
    }
}

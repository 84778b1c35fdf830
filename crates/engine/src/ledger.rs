//! Keeps the ledger in a ConfigMap, written by compare-and-swap.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ConfigMap;
use ringwright_planner::{BlockReason, Ledger};
use serde_json::Value;

use crate::{Error, cluster::Cluster, objects::Kube, render};

/// Marks a ConfigMap as a ledger.
pub(crate) const LABEL: &str = "ringwright.dev/ledger";
const KEY: &str = "ledger.json";

/// A ledger, and the version of the object that it came from.
pub(crate) struct Stored {
    pub ledger: Ledger,
    pub object: ConfigMap,
}

pub(crate) fn reset_command(kube: &Kube) -> String {
    format!("kubectl -n {} delete configmap {}", kube.names.namespace(), kube.names.ledger())
}

fn open(kube: &Kube, object: ConfigMap) -> Result<Stored, Error> {
    kube.check_ours(&object)?;
    let unreadable = |message| Error::blocked(BlockReason::LedgerUnreadable, message);
    let text = object.data.as_ref().and_then(|data| data.get(KEY)).map_or("", String::as_str);
    let ledger = serde_json::from_str(text).map_err(|error| {
        let version = serde_json::from_str(text).ok().and_then(|ledger: Value| ledger["version"].as_u64());
        unreadable(match version.filter(|version| *version > Ledger::VERSION.into()) {
            Some(newer) => {
                format!("the ledger has format {newer}, and this operator reads {}; upgrade it", Ledger::VERSION)
            }
            None => {
                format!("the ledger is damaged ({error}); `{}` has it rebuilt from the volumes", reset_command(kube))
            }
        })
    })?;
    Ok(Stored { ledger, object })
}

pub(crate) async fn read(kube: &Kube) -> Result<Option<Stored>, Error> {
    kube.get(&kube.names.ledger()).await?.map(|object| open(kube, object)).transpose()
}

/// Stores `ledger` in place of `previous`, and fails if that is no longer what is stored.
pub(crate) async fn write(
    kube: &Kube,
    cluster: &Cluster,
    previous: Option<&Stored>,
    ledger: &Ledger,
) -> Result<Stored, Error> {
    let text =
        serde_json::to_string(ledger).map_err(|error| Error::Internal(format!("cannot write the ledger: {error}")))?;
    let data = Some(BTreeMap::from([(KEY.to_owned(), text.clone())]));
    let object = match previous {
        Some(previous) => kube.replace(&ConfigMap { data, ..previous.object.clone() }).await?,
        None => {
            let mut metadata = render::lasting_metadata(cluster, kube.names.ledger());
            metadata.labels.get_or_insert_default().insert(LABEL.to_owned(), "true".to_owned());
            kube.create(&ConfigMap { metadata, data, ..ConfigMap::default() }).await?
        }
    };
    // An admission webhook can alter a write. Only what came back as stored may be acted on.
    kube.check_ours(&object)?;
    if object.data.as_ref().and_then(|data| data.get(KEY)) != Some(&text) {
        return Err(Error::blocked(
            BlockReason::WriteRefused,
            "something alters the ledger as it is written; exempt it".to_owned(),
        ));
    }
    Ok(Stored { ledger: ledger.clone(), object })
}

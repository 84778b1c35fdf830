//! Makes and deletes the pod that tries an image and a configuration.

use k8s_openapi::api::core::v1::Pod;
use kube::api::{DeleteParams, PostParams};
use ringwright_planner::RackId;

use crate::{Error, error::During, observe, pass::Pass};

impl Pass<'_> {
    pub(super) async fn start_trial(&self, rack: &RackId) -> Result<(), Error> {
        let Some(identity) = self.ledger().and_then(|ledger| ledger.cluster.as_ref()) else { return Ok(()) };
        let pod =
            ringwright_api::pod::trial(self.cluster, identity, rack, &self.context.launcher_image, self.user().await?);
        let mut pod: Pod = serde_json::from_value(pod)
            .map_err(|error| Error::Internal(format!("cannot make the trial's pod: {error}")))?;
        pod.metadata.owner_references = self.cluster.as_owner().map(|owner| vec![owner]);
        match self.kube.api().create(&PostParams::default(), &pod).await.during("create the trial's pod") {
            // A pod that is no trial of ours has the name.
            Err(Error::Outdated(_)) if observe::trial::pod(self.kube).await?.is_none() => self.kube.check_ours(&pod),
            created => created.map(drop),
        }
    }

    pub(super) async fn end_trial(&self) -> Result<(), Error> {
        let Some(pod) = observe::trial::pod(self.kube).await? else { return Ok(()) };
        self.kube.delete_with(&pod, DeleteParams::background().grace_period(0)).await
    }
}

//! The statuses of declared keyspaces and roles.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::core::ObjectMeta;
use ringwright_api::{CassandraKeyspace, CassandraRole, DeclaredStatus};
use ringwright_planner::{
    DeclaredReport, Timestamp,
    declared::{Reason, Standing},
};

use super::time;
use crate::{
    Error,
    objects::{ByName, Kube, Object, Objects},
};

/// A resource with a [`DeclaredStatus`].
pub(crate) trait Declared: Object {
    fn status(&self) -> Option<&DeclaredStatus>;
    fn with_status(&self, status: DeclaredStatus) -> Self;
}

impl Declared for CassandraKeyspace {
    fn status(&self) -> Option<&DeclaredStatus> {
        self.status.as_ref()
    }

    fn with_status(&self, status: DeclaredStatus) -> Self {
        Self { status: Some(status), ..self.clone() }
    }
}

impl Declared for CassandraRole {
    fn status(&self) -> Option<&DeclaredStatus> {
        self.status.as_ref()
    }

    fn with_status(&self, status: DeclaredStatus) -> Self {
        Self { status: Some(status), ..self.clone() }
    }
}

/// With no `standing`, a status of this generation stays as it is.
fn project(
    metadata: &ObjectMeta,
    before: Option<&DeclaredStatus>,
    standing: Option<&Standing>,
    now: Timestamp,
) -> Option<DeclaredStatus> {
    let unknown = Standing::new(Reason::Waiting, "waiting for the cluster to serve");
    let is_current = before.is_some_and(|before| before.observed_generation == metadata.generation);
    let Standing { reason, message, .. } = standing.or((!is_current).then_some(&unknown))?;
    let value = if *reason == Reason::Settled { "True" } else { "False" };
    let alike = before.and_then(|before| before.conditions.first()).filter(|before| before.status == value);
    let mut status = DeclaredStatus::default();
    status.observed_generation = metadata.generation;
    status.conditions.push(Condition {
        type_: "Ready".to_owned(),
        status: value.to_owned(),
        reason: format!("{reason:?}"),
        message: message.chars().take(8000).collect(),
        observed_generation: metadata.generation,
        last_transition_time: alike.map_or_else(|| time(now), |before| before.last_transition_time.clone()),
    });
    (before != Some(&status)).then_some(status)
}

/// Those of `all` whose status is to change, with the new one.
pub(crate) fn news<'s, K: Declared>(
    all: &ByName<K>,
    standing: impl Fn(&str) -> Option<&'s Standing>,
    now: Timestamp,
) -> Vec<K> {
    let changed =
        |(name, one): (&String, &K)| Some(one.with_status(project(one.meta(), one.status(), standing(name), now)?));
    all.iter().map(|(name, one)| (name, &**one)).filter_map(changed).collect()
}

pub(crate) async fn write<K: Declared>(kube: &Kube, news: Vec<K>) -> Result<(), Error> {
    for resource in news {
        kube.replace_status(&resource).await?;
    }
    Ok(())
}

pub(crate) async fn publish(
    kube: &Kube,
    objects: &Objects,
    report: &DeclaredReport,
    now: Timestamp,
) -> Result<(), Error> {
    write(kube, news(&objects.keyspaces, |name| report.keyspaces.get(name), now)).await?;
    write(kube, news(&objects.roles, |name| report.roles.get(name), now)).await
}

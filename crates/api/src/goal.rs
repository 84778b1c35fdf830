//! From a resource to the planner's goal.

use std::{collections::BTreeMap, time::Duration};

use kube::{ResourceExt, core::ObjectMeta};
use ringwright_planner::{
    Block, BlockReason, DatacenterGoal, Encryption, EncryptionChoice, Goal, Pins, RackId, Series, Source, StorageMode,
    Timestamp, Uid, Version,
};
use serde_json::Value;

use crate::{
    Backup, CassandraCluster, Datacenter, ExposeType, Parallelism, Quantity, Repair, names::Names, problem::Problems,
    rack::PINNED_KEYS,
};

pub(crate) fn count(size: i32) -> u32 {
    u32::try_from(size).unwrap_or(0)
}

pub(crate) fn source_of(metadata: &ObjectMeta) -> Source {
    let created = metadata.creation_timestamp.as_ref().and_then(|time| time.0.as_millisecond().try_into().ok());
    let uid = Uid::new(metadata.uid.clone().unwrap_or_default());
    Source::new(uid, Timestamp(created.unwrap_or(0)), metadata.generation.unwrap_or(0))
}

impl CassandraCluster {
    /// The names of this cluster's objects. A manifest without a namespace is taken to be in `default`.
    pub fn names(&self) -> Names {
        Names::new(self.metadata.namespace.as_deref().unwrap_or("default"), &self.name_any())
            .with_inherited(self.spec.inherited_racks.clone().unwrap_or_default())
    }

    /// The Secret with the superuser's login.
    pub fn superuser_secret_name(&self) -> String {
        let supplied = self.spec.authentication.as_ref().and_then(|it| it.superuser_secret_name.clone());
        supplied.unwrap_or_else(|| self.names().superuser_secret())
    }

    /// Which generation of which resource this is.
    pub fn source(&self) -> Source {
        source_of(&self.metadata)
    }

    /// What the planner is to work towards. A spec that fails [`Self::validate`] gives a goal that says so.
    pub fn goal(&self) -> Goal {
        let mut goal = Goal::new().with_backend(self.spec.backend());
        goal.source = self.source();
        goal.keeps_default_role = self.spec.keeps_cassandra_role();
        // Repair goes on under a spec that is refused, and must not begin where it was turned off.
        goal.repair = self.spec.repair.as_ref().map(Repair::policy).unwrap_or_default();
        // So do backups, unless the fault is in their own part.
        let mut own = Problems::default();
        self.spec.backup.iter().for_each(|backup| backup.check(&mut own));
        goal.backup = self.spec.backup.as_ref().filter(|_| own.0.is_empty()).and_then(Backup::policy);
        let problems: Vec<_> = self.validate().iter().map(ToString::to_string).collect();
        if !problems.is_empty() {
            goal.refusal = Some(Block::new(BlockReason::InvalidSpec, problems.join("\n")));
            return goal;
        }
        goal.pins = self.pins();
        goal.restore_from = self.restore_request();
        goal.default_settings = self.default_settings(&goal.pins);
        goal.cool_down = Duration::from_secs(count(self.spec.cool_down_seconds.unwrap_or(0)).into());
        let rollout = self.spec.rollout.clone().unwrap_or_default();
        goal.rollout.by_rack = rollout.parallelism == Some(Parallelism::Rack);
        (goal.rollout.canary, goal.rollout.paused) = (rollout.canary.map(count), rollout.paused.unwrap_or(false));
        goal.encryption = if self.spec.encrypts_internode() { Encryption::Required } else { Encryption::Off };
        goal.encryption_choice = match self.spec.tls.as_ref().and_then(|tls| tls.internode) {
            Some(_) => EncryptionChoice::Stated,
            None if self.spec.encrypts_internode() => EncryptionChoice::Default,
            None => EncryptionChoice::Keep,
        };
        goal.offers_client_tls = self.spec.offers_client_tls();
        goal.separate_copy = self.spec.separate_copy.as_deref().map(Uid::new);
        goal.stopped = self.spec.stopped.unwrap_or(false);
        goal.finalize_upgrade = self.spec.upgrade.as_ref().is_some_and(|upgrade| upgrade.finalize.is_some());
        goal.extra_seeds = self.spec.extra_seeds.clone().unwrap_or_default();
        goal.pins.guest = !goal.extra_seeds.is_empty();
        for datacenter in &self.spec.datacenters {
            goal.datacenters.insert(datacenter.name.as_str().into(), self.datacenter_goal(datacenter));
        }
        self.describe_adoption(&mut goal);
        goal
    }

    fn datacenter_goal(&self, datacenter: &Datacenter) -> DatacenterGoal {
        let racks = datacenter.racks_or_default();
        let mut goal =
            DatacenterGoal::per_rack(racks.iter().map(|rack| (rack.name.as_str(), rack.size.map_or(0, count))));
        goal.total = datacenter.size.map(count);
        goal.balanced = self.spec.expose_of(&datacenter.name).is_some_and(|it| it.type_ == ExposeType::LoadBalancer);
        for (name, rack) in &mut goal.racks {
            let settings = self.spec.rack_settings(&RackId::new(datacenter.name.as_str(), name.clone()));
            rack.revision = settings.revision();
            rack.trial =
                self.spec.rollout.as_ref().is_none_or(|rollout| rollout.trial != Some(false)).then(|| settings.trial());
            rack.storage = settings.storage.revision();
            rack.volumes = settings.storage.sizes();
            rack.volume_limit = settings.storage.max_size.as_ref().and_then(Quantity::value);
            rack.zone = settings.zone.as_deref().map(Into::into);
        }
        for keyspace in datacenter.keyspaces.iter().flatten() {
            let replicas = keyspace.replicas.map_or_else(|| u32::try_from(goal.size().min(3)).unwrap_or(3), count);
            goal.keyspaces.insert(keyspace.name.as_str().into(), replicas);
        }
        goal
    }

    fn pins(&self) -> Pins {
        let series = self.spec.version.parse().map(|version: Version| version.series.to_string()).unwrap_or_default();
        let mut pins = Pins::new(series, self.spec.authenticates());
        pins.settings.extend(self.spec.cluster_name.clone().map(|name| ("cluster_name".to_owned(), name)));
        let yaml = self.spec.defaults.config.as_ref().and_then(|config| config.cassandra_yaml.as_ref());
        for key in PINNED_KEYS {
            match yaml.and_then(|yaml| yaml.get(key)) {
                Some(Value::String(text)) => pins.settings.insert(key.to_owned(), text.clone()),
                Some(Value::Number(number)) => pins.settings.insert(key.to_owned(), number.to_string()),
                _ => None,
            };
        }
        pins
    }

    fn default_settings(&self, pins: &Pins) -> BTreeMap<String, String> {
        let names = self.names();
        let mut settings = vec![
            ("cluster_name", format!("{}.{}", names.resource(), names.namespace())),
            ("num_tokens", "16".to_owned()),
            ("partitioner", "org.apache.cassandra.dht.Murmur3Partitioner".to_owned()),
        ];
        // Left alone, even a new 5.0 cluster writes the files of 4.1.
        settings.extend(
            (pins.release_series() == Some(Series::V5_0))
                .then(|| (StorageMode::SETTING, StorageMode::None.to_string())),
        );
        settings.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
    }
}

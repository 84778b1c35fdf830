//! From what was found to what is to be done, or to every reason why not. Nothing here does any I/O.

mod checks;
mod config;
mod handover;
mod manifest;
mod racks;
mod volumes;

use ringwright_api::CassandraCluster;
use ringwright_node::Credentials;
use ringwright_planner::Keyspaces;
use serde_json::{Value, json};

use crate::{Error, Kind, Namespace, Record, Survey, record::made_by_us};

const BY_DATACENTER: &str = "move the data by a new datacenter instead";

/// What the user has decided.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// The new resource's name. The default is that of the first source.
    pub name: Option<String>,
    /// The repository and tag of an image with the official layout, in place of the one that would be chosen.
    pub image: Option<String>,
    /// Side containers that the new pods do without.
    pub dropped_containers: Vec<String>,
    /// Whether a keyspace may lose its quorum while a node restarts.
    pub accepts_outage: bool,
    /// Whether a `preStop` hook that cannot be read is harmless.
    pub accepts_hooks: bool,
}

/// An adoption that nothing stands in the way of.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Proposal {
    /// The checks that have passed.
    pub checks: Vec<&'static str>,
    /// What will be different afterwards.
    pub notes: Vec<String>,
    /// The new resource.
    pub cluster: CassandraCluster,
    /// The ring's keyspaces.
    pub keyspaces: Keyspaces,
    /// What is to be changed, and how that is undone.
    pub record: Record,
    login: Option<Credentials>,
}

#[derive(Default)]
struct Findings {
    refusals: Vec<String>,
    notes: Vec<String>,
}

impl Findings {
    fn refuse(&mut self, message: String) {
        self.refusals.extend(Some(message).filter(|message| !self.refusals.contains(message)));
    }

    fn note(&mut self, message: String) {
        self.notes.extend(Some(message).filter(|message| !self.notes.contains(message)));
    }

    fn verdict(&mut self) -> Result<(), Error> {
        if self.refusals.is_empty() { Ok(()) } else { Err(Error::Refused(std::mem::take(&mut self.refusals))) }
    }
}

impl Survey {
    /// What an adoption of this would be.
    ///
    /// # Errors
    /// With all that cannot be carried over safely, as far as it can be told.
    pub fn propose(&self, options: &Options) -> Result<Proposal, Error> {
        let findings = &mut Findings::default();
        checks::managers(self, findings);
        let racks = racks::pair_off(self, findings);
        findings.verdict()?;
        let first = racks
            .first()
            .and_then(|rack| rack.members.first())
            .ok_or_else(|| Error::refused("there is no pod to adopt"))?;
        let keyspaces = first.node.testimony.keyspaces.clone();
        checks::ring(&racks, &keyspaces, options, findings);
        checks::pods(&racks, options, findings);
        let manifest = manifest::write(self, &racks, options, findings);
        findings.verdict()?;
        let cluster: CassandraCluster = serde_json::from_value(manifest)
            .map_err(|error| Error::refused(format!("the manifest would not be valid: {error}")))?;
        cluster
            .validate()
            .iter()
            .for_each(|problem| findings.refuse(format!("the manifest would not be valid: {problem}")));
        let record = handover::record(self, &racks, &cluster, findings);
        checks::names(self, &cluster, &record, findings);
        findings.verdict()?;
        let login = self.login.clone().filter(|_| cluster.spec.authenticates()).map(|(_, login)| login);
        Ok(Proposal {
            checks: checks::PASSED.to_vec(),
            notes: std::mem::take(&mut findings.notes),
            cluster,
            keyspaces,
            record,
            login,
        })
    }
}

impl Proposal {
    /// Hands the cluster over. The operator then does the rest.
    ///
    /// # Errors
    /// If Kubernetes refuses a change. Once there is a [`Record`], that goes on from there, or back.
    pub async fn apply(&self, namespace: &Namespace) -> Result<(), Error> {
        let names = self.cluster.names();
        // So that a missing CRD or right shows before anything has been changed.
        namespace.create(Kind::CassandraCluster, &json!(self.cluster), true).await?;
        if let Some(login) = &self.login {
            let data = json!({"username": login.username(), "password": login.expose_password()});
            let secret: Value =
                json!({"metadata": made_by_us(&names, &manifest::login_secret(&names)), "stringData": data});
            if !namespace.create(Kind::Secret, &secret, false).await? {
                namespace.patch(Kind::Secret, &manifest::login_secret(&names), &secret).await?;
            }
        }
        self.record.store(namespace).await?;
        self.record.hand_over(namespace).await
    }
}

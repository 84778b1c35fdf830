//! What each backend's real server said in the same situations.

use ringwright_node::{
    Http, Job, NodeClient, Tcp, cql::WithCql, jolokia::Jolokia, management_api::ManagementApi, sidecar::Icarus,
};

use crate::stage::Stage;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Backend {
    /// With the folder of its agent's recordings.
    Jolokia(&'static str),
    ManagementApi,
    Icarus,
}

impl Backend {
    pub fn client(self, stage: &Stage) -> Box<dyn NodeClient> {
        let (http, port, cql) = (Http::new().expect("a client"), stage.http_port, Tcp::new(stage.cql_port));
        match self {
            Self::Jolokia(_) => Box::new(Jolokia::new(http).with_port(port)),
            Self::ManagementApi => Box::new(WithCql::through(ManagementApi::new(http).with_port(port), cql)),
            Self::Icarus => Box::new(WithCql::through(Icarus::new(http).with_port(port), cql)),
        }
    }

    /// The host that gave the recordings.
    pub fn host(self) -> &'static str {
        match self {
            Self::Jolokia("agent-2.3") => "5f0c0bcd-d2ed-4238-be17-3510632089e1",
            _ => "15a4b877-691c-4f09-94fb-b9c45ec5a4be",
        }
    }

    /// An idle member of a healthy ring, whose work all succeeds.
    pub async fn healthy(self) -> (Stage, Box<dyn NodeClient>) {
        let stage = Stage::new().await;
        stage.say("TRUNCATE", 200, [""]);
        match self {
            Self::Jolokia(agent) => healthy_jolokia(&stage, agent),
            Self::ManagementApi => healthy_management_api(&stage),
            Self::Icarus => healthy_icarus(&stage),
        }
        let client = self.client(&stage);
        (stage, client)
    }

    /// `situation` is `joining`, `one-dead` or `after-a-departure`.
    pub fn ring(self, stage: &Stage, situation: &str) {
        match self {
            Self::Jolokia(agent) => {
                stage.on("JoiningNodes", 200, &[&format!("jolokia/{agent}/ring-{situation}.json")]);
            }
            Self::ManagementApi => {
                stage.on("/metadata/endpoints", 200, &[&format!("management-api/endpoints-{situation}.json")]);
            }
            Self::Icarus => tables(stage, situation),
        }
    }

    pub fn fail_cleanups(self, stage: &Stage) {
        match self {
            Self::Jolokia(agent) => stage.on("Cleanup(", 200, &[&format!("jolokia/{agent}/cleanup-failed.json")]),
            Self::ManagementApi => stage.on("job_id=f0e47fd1", 200, &["management-api/cleanup-failed.json"]),
            // The flush comes first.
            Self::Icarus => stage.on("GET /operations/", 200, &["icarus/cleanup.json", "icarus/cleanup-failed.json"]),
        };
    }

    /// A job that the node knows nothing of.
    pub fn forget(self, stage: &Stage) -> Job {
        match self {
            Self::Jolokia(agent) => stage.on("RepairStatus", 200, &[&format!("jolokia/{agent}/repair-unknown.json")]),
            Self::ManagementApi => stage.on("job_id=", 404, &["management-api/job-unknown.json"]),
            Self::Icarus => stage.on("GET /operations/", 500, &["icarus/operation-unknown.txt"]),
        };
        Job("99".to_owned())
    }
}

pub fn tables(stage: &Stage, situation: &str) {
    let gossip = ["", "-later"].map(|when| format!("cql/gossip-{situation}{when}.jsonl"));
    stage.on("JSON address", 200, &[&gossip[0], &gossip[1]]);
    stage.on("system.peers_v2", 200, &[&format!("cql/peers-{situation}.jsonl")]);
}

fn healthy_jolokia(stage: &Stage, agent: &str) {
    for (text, name) in [
        ("exec", "done"),
        ("OperationMode", "status"),
        ("NonLocalStrategy", "keyspaces"),
        ("ReplicationInfo", "replication"),
        ("Cleanup(", "cleanup"),
    ] {
        stage.on(text, 200, &[&format!("jolokia/{agent}/{name}.json")]);
    }
}

fn healthy_management_api(stage: &Stage) {
    for (text, status, name) in [
        ("/metadata/endpoints", 200, "endpoints.json"),
        ("/streaminfo", 200, "streams-idle.json"),
        ("/compactions", 200, "compactions-idle.json"),
        ("/ops/keyspace ", 200, "keyspaces.json"),
        ("/flush", 202, "flush-accepted.txt"),
        ("job_id=6605e9a0", 200, "flush.json"),
        ("/cleanup", 202, "cleanup-accepted.txt"),
        ("job_id=f0e47fd1", 200, "cleanup.json"),
        ("/decommission", 202, "decommission-running-accepted.txt"),
    ] {
        stage.on(text, status, &[&format!("management-api/{name}")]);
    }
    stage.on("job_id=550a71e6", 200, &["management-api/decommission-running.json", "management-api/decommission.json"]);
    for keyspace in ["shop", "system", "system_auth", "system_distributed", "system_schema", "system_traces"] {
        stage.on(&format!("keyspaceName={keyspace} "), 200, &[&format!("management-api/replication-{keyspace}.json")]);
    }
}

fn healthy_icarus(stage: &Stage) {
    stage
        .on("GET /status", 200, &["icarus/status.json"])
        .on("GET /topology", 200, &["icarus/topology.json"])
        .on("GET /operations?", 200, &["icarus/none-running.json"])
        .on("POST /operations", 201, &["icarus/cleanup-accepted.json"])
        .on("GET /operations/", 200, &["icarus/cleanup-accepted.json", "icarus/cleanup.json"])
        .on(r#""type":"decommission""#, 201, &["icarus/decommission-accepted.json"])
        .on("system.local", 200, &["cql/local.jsonl"])
        .on("JSON load", 200, &["cql/load.jsonl"])
        .on("system_schema.keyspaces", 200, &["cql/keyspaces.jsonl"]);
}

//! A `K8ssandraCluster`, and the backups and repairs of Medusa, Reaper and CassKop.

use serde_json::{Value, json};

use crate::{convert, spec};

fn cluster(over: Value) -> Value {
    let storage = json!({"cassandraDataVolumeClaimSpec": {"resources": {"requests": {"storage": "5Gi"}}}});
    let datacenters = json!([{"metadata": {"name": "east"}, "size": 3}, {"metadata": {"name": "west"}, "size": 2, "config": {"jvmOptions": {"heapSize": "2Gi"}}}]);
    let mut spec = json!({"cassandra": {"serverVersion": "4.1.10", "storageConfig": storage, "datacenters": datacenters,
        "config": {"cassandraYaml": {"concurrent_reads": 8}, "jvmOptions": {"heapSize": "512Mi", "gc": "G1GC"}}}});
    ringwright_convert::api::merge(&mut spec, &over);
    json!({"apiVersion": "k8ssandra.io/v1alpha1", "kind": "K8ssandraCluster", "metadata": {"name": "demo"}, "spec": spec})
}

#[test]
fn each_datacenter_gets_the_clusters_options_and_passwords_are_on_by_default() {
    let ours = spec(&convert(&cluster(json!({})).to_string(), None).unwrap());
    assert_eq!((&ours["clusterName"], &ours["authentication"]["enabled"]), (&json!("demo"), &Value::Null));
    let yaml = &ours["config"]["cassandraYaml"];
    assert_eq!(
        [&yaml["concurrent_reads"], &yaml["authorizer"], &yaml["num_tokens"]],
        [&json!(8), &json!("CassandraAuthorizer"), &json!(16)]
    );
    let sizes = [0, 1]
        .map(|index| &ours["datacenters"][index])
        .map(|one| json!([one["name"], one["size"], one["config"]["jvm"]["heap"]]));
    assert_eq!(sizes, [json!(["east", 3, "512Mi"]), json!(["west", 2, "2Gi"])]);
    assert_eq!(
        spec(&convert(&cluster(json!({"auth": false})).to_string(), None).unwrap())["authentication"]["enabled"],
        false
    );
}

#[test]
fn medusa_and_reaper_become_backup_and_repair() {
    let store = json!({"storageProvider": "s3_compatible", "bucketName": "saves", "prefix": "demo", "storageSecretRef": {"name": "keys"},
        "host": "minio.test", "port": 9000, "secure": true, "maxBackupAge": 30, "transferMaxBandwidth": "20MB/s"});
    let old = cluster(
        json!({"medusa": {"storageProperties": store}, "reaper": {"autoScheduling": {"enabled": true, "excludedKeyspaces": ["logs"]}}}),
    );
    let schedule = json!({"apiVersion": "medusa.k8ssandra.io/v1alpha1", "kind": "MedusaBackupSchedule", "metadata": {"name": "nightly"},
        "spec": {"cronSchedule": "30 1 * * *", "backupSpec": {"cassandraDatacenter": "west"}}});
    let conversion = convert(&json!([schedule, old]).to_string(), None).unwrap();
    let backup = json!({"url": "s3://saves/demo/ringwright", "credentialsSecretName": "keys", "endpoint": "https://minio.test:9000",
        "retention": "30d", "bytesPerSecond": "20M", "schedule": "30 1 * * *"});
    assert_eq!((&spec(&conversion)["backup"], &spec(&conversion)["repair"]), (&backup, &json!({"exclude": ["logs"]})));
    assert!(conversion.notes.iter().any(|note| note.to_string().contains("the old ones cannot be restored")));
}

#[test]
fn a_scheduled_backup_of_casskop_becomes_ours() {
    let cluster = json!({"apiVersion": "db.orange.com/v2", "kind": "CassandraCluster", "metadata": {"name": "events"},
        "spec": {"cassandraImage": "cassandra:4.1.10", "dataCapacity": "5Gi"}});
    let with = |schedule: &str, of: &str| {
        let backup = json!({"apiVersion": "db.orange.com/v2", "kind": "CassandraBackup", "metadata": {"name": "nightly"},
            "spec": {"cassandraCluster": of, "storageLocation": "gcp://saves", "secret": "keys", "schedule": schedule}});
        spec(&convert(&json!([cluster, backup]).to_string(), None).unwrap())["backup"].take()
    };
    assert_eq!(
        with("@midnight", "events"),
        json!({"url": "gs://saves/ringwright", "credentialsSecretName": "keys", "schedule": "0 0 * * *"})
    );
    assert_eq!((&with("@every 1m", "events")["schedule"], with("@daily", "other")), (&Value::Null, Value::Null));
}

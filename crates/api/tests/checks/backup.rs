//! `spec.backup` and `spec.restoreFrom`.

use super::{assert_refused, in_spec, valid};

fn in_store(fields: &str) -> String {
    format!("backup: {{<<: [{{{fields}}}, {{url: 's3://bucket', credentialsSecretName: store}}]}}")
}

#[test]
fn a_store_that_could_not_work_is_refused() {
    assert_refused(
        in_store,
        &[
            ("url: 'https://bucket'", "a server's address goes in `endpoint`"),
            ("url: 's3://bucket/../other'", "plain folders"),
            ("url: 's3://user:password@bucket'", "no port or password"),
            ("endpoint: 'minio:9000'", "spec.backup.endpoint"),
            ("region: 'eu/../x'", "such as eu-west-1"),
            ("claimName: backups", "does not take this"),
            ("encryptionSecretName: other/key", "not an object's name"),
            ("retention: 2w", "days or hours"),
            ("retention: 0d", "days or hours"),
            ("schedule: '61 * * * *'", "spec.backup.schedule"),
            ("timeZone: Nowhere", "spec.backup.timeZone"),
            ("bytesPerSecond: 1", "at least 64Ki"),
        ],
    );
    assert_refused(
        in_spec,
        &[
            ("restoreFrom: {url: 'file:///a', claimName: a, at: '2027-01-05 14:02'}", "a time with its offset"),
            (
                "restoreFrom: {url: 'file:///a', claimName: a, at: '2027-01-05T14:02:00Z', backup: latest}",
                "remove either",
            ),
            (
                "backup: {url: 'file:///a', claimName: a}, config: {cassandraYaml: {commitlog_compression: [{class_name: LZ4Compressor}]}}",
                "cannot be shipped with commitlog_compression",
            ),
            (
                "backup: {url: 'file:///a', claimName: a}, config: {files: {commitlog_archiving.properties: 'a=b'}}",
                "cannot be shipped with commitlog_archiving.properties",
            ),
            ("backup: {url: 'gs://bucket'}", "needs credentials"),
            ("backup: {url: 'az://bucket', workloadIdentity: true}", "the account's name"),
            ("backup: {url: 'file:///backups'}", "needs a claim"),
            ("restoreFrom: {url: 'file:///a', claimName: a, backup: yesterday}", "not a backup's ID"),
            (
                "restoreFrom: {url: 'file:///a', claimName: a}, extraSeeds: [10.0.0.1], clusterName: theirs, \
                 authentication: {superuserSecretName: theirs}",
                "someone else's ring",
            ),
        ],
    );
}

#[test]
fn a_backup_is_due_every_night_in_its_time_zone() {
    let times = |fields: &str| {
        let (backup, now) = (valid(&in_store(fields)).spec.backup.unwrap(), "2027-03-28T12:00:00Z".parse().unwrap());
        [backup.last_time(now), backup.next_time(now)].map(|time| time.unwrap().to_string())
    };
    assert_eq!(times(""), ["2027-03-28T03:00:00Z", "2027-03-29T03:00:00Z"]);
    assert_eq!(times("timeZone: Asia/Tokyo"), ["2027-03-27T18:00:00Z", "2027-03-28T18:00:00Z"]);
}

//! TLS comes to a running 4.1 cluster, whose certificates then move to someone else's CA.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use k8s_openapi::{api::core::v1::Secret, jiff::Timestamp};
use kube::api::{Patch, PatchParams};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, PKCS_RSA_SHA256};
use ringwright_pod::CQL_PORT;
use serde_json::json;

use super::{
    evidence, hands, operator,
    tls::{self, INTERNODE_PORT},
    workload::{self, Workload},
};
use crate::{
    handle::{Handle, until},
    lab::{self, OLD_CASSANDRA_VERSION},
};

const SUPPLIED: &str = "shop-tls";

pub async fn run() -> Result<()> {
    lab::load_cassandra(OLD_CASSANDRA_VERSION)?;
    let mut cluster = Handle::new(&operator::install().await?, "encryption").await?;
    cluster.patience *= 2;
    cluster.edit(&json!({"version": OLD_CASSANDRA_VERSION, "tls": {"internode": false, "client": false}}));
    cluster.resize(3).await?;
    let workload = Workload::light(&cluster, "three", 3).await?;

    println!("   turning TLS on, under a client that still speaks plain text");
    let start = Timestamp::now();
    cluster.edit(&json!({"tls": {"internode": true, "client": true, "allowPlainClients": true}}));
    let nodes = workload::addresses(&cluster.resize(3).await?)?;
    let steps = evidence::steps_taken(&cluster.namespace, start)?;
    ensure!(steps.len() == 9 && steps.iter().all(|step| step.starts_with("restart")), "the steps were {steps:?}");
    let generated = tls::client(&cluster).await?;
    for node in &nodes {
        workload::login_with(*node, Some(&cluster.superuser().await?), Some(&generated)).await?;
        tls::ensure_mutual(&generated, *node, INTERNODE_PORT).await?;
    }

    println!("   a supplied certificate for another name is refused");
    let (start, pods) = (Timestamp::now(), cluster.pod_uids().await?);
    supply(&cluster, "elsewhere.example").await?;
    cluster.edit(&json!({"tls": {"secretName": SUPPLIED}}));
    cluster.apply().await?;
    let (message, host) = (cluster.blocked("SecretUnusable").await?, tls::names(&cluster).pod_domain());
    ensure!(message.contains(&host), "the message does not say which name is needed: {message}");

    println!("   a right one takes the place of the generated CA, with no restart");
    let authority = supply(&cluster, &host).await?;
    until("the old CA to be dropped", cluster.patience, async || {
        tokio::time::sleep(Duration::from_secs(1)).await;
        Ok((tls::authorities(&cluster).await? == authority).then_some(()))
    })
    .await?;
    let supplied = tls::trusting(&cluster, &authority)?;
    for node in &nodes {
        tls::expiry(&supplied, *node, CQL_PORT).await?;
        tls::expiry(&supplied, *node, INTERNODE_PORT).await?;
    }
    ensure!(cluster.kept(&pods).await? == 3, "a pod was restarted");
    println!("   that took {} s", Timestamp::now().duration_since(start).as_secs());

    hands::task(&cluster, "restart", "--rack b").await?;
    cluster.ready().await?;
    evidence::ensure_peers_encrypt(&cluster.namespace, start)?;
    let tally = workload.stop().await?;
    tally.ensure_kept(&cluster).await?;
    ensure!(tally.failures.is_empty(), "requests failed: {:?}", tally.failures);
    operator::remove(&cluster)
}

/// Writes the Secret as cert-manager does by default, with an RSA key in PKCS #1, and returns its CA.
async fn supply(cluster: &Handle, host: &str) -> Result<String> {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, "Another CA");
    let authority = CertifiedIssuer::self_signed(params, KeyPair::generate()?)?;
    let key = KeyPair::generate_for(&PKCS_RSA_SHA256)?;
    let certificate = CertificateParams::new([host.to_owned()])?.signed_by(&key, &authority)?;
    // PKCS #8 is a header of this length, and then PKCS #1.
    let pkcs1 = pem::encode(&pem::Pem::new("RSA PRIVATE KEY", key.serialized_der().get(26..).context("no key")?));
    let files = json!({"ca.crt": authority.pem(), "tls.crt": certificate.pem(), "tls.key": pkcs1});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": SUPPLIED}, "type": "kubernetes.io/tls", "stringData": files});
    cluster.api::<Secret>().patch(SUPPLIED, &PatchParams::apply("lab"), &Patch::Apply(secret)).await?;
    Ok(authority.pem())
}

//! The way into a pod for whoever holds the door's certificate.

use std::{net::IpAddr, sync::Arc};

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use ringwright_api::names;
use ringwright_node::{Target, Tls};
use ringwright_pod::PORT;
use rustls::{
    ClientConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::{CertifiedKey, SingleCertAndKey},
};
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::tls;
use crate::handle::Handle;

#[derive(Clone)]
pub struct Key {
    pub tls: Tls,
    /// Trusts the door, and shows no certificate.
    pub anonymous: Arc<ClientConfig>,
    pub config: Arc<ClientConfig>,
}

impl Key {
    pub async fn of(cluster: &Handle) -> Result<Self> {
        let names = tls::names(cluster);
        let entry = async |key| cluster.entry(&names.management_keystore_secret(), key).await;
        let (authorities, chain, key) = (entry("ca.crt").await?, entry("tls.crt").await?, entry("tls.key").await?);
        let anonymous = tls::trusting(cluster, &authorities)?;
        let tls = Tls::from_pem(&authorities, &chain, &key, &names.pod_domain())?;
        Ok(Self { tls, config: showing(&anonymous, &chain, &key)?, anonymous })
    }

    pub fn target(&self, node: IpAddr) -> Target {
        Target::new(node).with_door(self.tls.clone())
    }

    /// Sends these bytes, and returns all that comes back.
    pub async fn exchange(&self, node: IpAddr, request: &str) -> Result<String> {
        let (mut stream, mut reply) = (tls::handshake(&self.config, node, PORT).await?, String::new());
        stream.write_all(request.as_bytes()).await?;
        stream.read_to_string(&mut reply).await?;
        Ok(reply)
    }

    pub async fn jolokia(&self, node: IpAddr, request: &Value) -> Result<Value> {
        let body = request.to_string();
        let head =
            format!("POST /jolokia/ HTTP/1.0\r\nContent-Type: application/json\r\nContent-Length: {}", body.len());
        let reply = self.exchange(node, &format!("{head}\r\n\r\n{body}")).await?;
        let body = reply.split_once("\r\n\r\n").and_then(|(_, body)| serde_json::from_str(body).ok());
        body.with_context(|| format!("Jolokia at {node} answered: {reply}"))
    }
}

/// `config` with a certificate of its own.
pub fn showing(config: &ClientConfig, chain: &str, key: &str) -> Result<Arc<ClientConfig>> {
    let chain = CertificateDer::pem_slice_iter(chain.as_bytes()).collect::<Result<_, _>>()?;
    let key = CertifiedKey::from_der(chain, PrivateKeyDer::from_pem_slice(key.as_bytes())?, config.crypto_provider())?;
    let mut config = config.clone();
    config.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(key));
    Ok(Arc::new(config))
}

/// A pod of the released operator has no door, and takes Jolokia's password.
pub async fn target(cluster: &Handle, pod: &str) -> Result<Target> {
    let pod = cluster.api::<Pod>().get(pod).await?;
    let address =
        pod.status.as_ref().and_then(|status| status.pod_ip.as_ref()).context("the pod has no address")?.parse()?;
    if pod.annotations().contains_key(names::DOOR) {
        return Ok(Key::of(cluster).await?.target(address));
    }
    Ok(Target::new(address).with_credentials(cluster.credentials(&tls::names(cluster).management_secret()).await?))
}

//! etcd, the API server and the controller manager, as both the lab and the rig run them.

use std::fs::{self, File};
use std::io::Read;
use std::net::{Ipv4Addr, SocketAddrV4, TcpListener};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config};
use serde_json::{Value, json};

use crate::command::{Daemons, run};
use crate::tools;

/// The lab's address on its pod network.
pub const GATEWAY: Ipv4Addr = Ipv4Addr::new(10, 244, 0, 1);
const SERVICE_RANGE: &str = "10.96.0.0/24";

pub struct Options<'a> {
    /// Receives `kubeconfig`, `pki`, `etcd` and `log`.
    pub dir: &'a Path,
    pub address: Ipv4Addr,
    pub api_server_flags: &'a [&'a str],
    pub controller_flags: &'a [&'a str],
}

/// Adds the three servers to `daemons`, and returns an administrator's client once pods can be created.
pub async fn start(options: Options<'_>, daemons: &mut Daemons) -> Result<Client> {
    let Options { dir, address, api_server_flags, controller_flags } = options;
    let bin = tools::kubernetes()?;
    let program = |name: &str| {
        let mut command = Command::new(bin.join(name));
        // The runs are short of processor time, and not of memory.
        command.current_dir(dir).env("GOGC", "300");
        command
    };
    let log = |name: &str| dir.join(format!("log/{name}.log"));
    fs::create_dir_all(dir.join("log"))?;
    // The folder holds an administrator's credentials.
    fs::set_permissions(dir, fs::Permissions::from_mode(0o700))?;
    fs::write(dir.join("kubeadm.yaml"), kubeadm_config(dir))?;
    run(program("kubeadm").args(["init", "phase", "certs", "all", "--config=kubeadm.yaml"]))?;

    let [etcd_port, peer_port, api_port] = free_ports()?;
    write_credentials(dir, SocketAddrV4::new(address, api_port))?;
    let (etcd, peer) = (format!("http://127.0.0.1:{etcd_port}"), format!("http://127.0.0.1:{peer_port}"));
    daemons.spawn(
        program("etcd")
            .args(["--data-dir=etcd", "--unsafe-no-fsync", &format!("--initial-cluster=default={peer}")])
            .args(["--listen-client-urls", &etcd, "--advertise-client-urls", &etcd])
            .args(["--listen-peer-urls", &peer, "--initial-advertise-peer-urls", &peer]),
        log("etcd"),
    )?;
    daemons.spawn(
        program("kube-apiserver")
            .args([format!("--etcd-servers={etcd}"), format!("--service-cluster-ip-range={SERVICE_RANGE}")])
            .args([format!("--bind-address={address}"), format!("--advertise-address={address}")])
            .arg(format!("--secure-port={api_port}"))
            .args(["--tls-cert-file=pki/apiserver.crt", "--tls-private-key-file=pki/apiserver.key"])
            .args(["--client-ca-file=pki/ca.crt", "--token-auth-file=pki/tokens.csv", "--authorization-mode=RBAC"])
            .args(["--service-account-key-file=pki/sa.pub", "--service-account-signing-key-file=pki/sa.key"])
            .arg("--service-account-issuer=https://kubernetes.default.svc")
            .args(api_server_flags),
        log("apiserver"),
    )?;
    let client = connect(&kubeconfig(dir)).await?;
    wait_for("the API server", daemons, || async {
        let Ok(request) = http::Request::get("/readyz").body(Vec::new()) else { return false };
        client.request_text(request).await.is_ok()
    })
    .await?;

    daemons.spawn(
        program("kube-controller-manager")
            .args(["--kubeconfig=kubeconfig", "--leader-elect=false", "--secure-port=0", "--root-ca-file=pki/ca.crt"])
            .args(["--service-account-private-key-file=pki/sa.key", "--kube-api-qps=2000", "--kube-api-burst=4000"])
            .args(controller_flags),
        log("controllers"),
    )?;
    let accounts = Api::<ServiceAccount>::namespaced(client.clone(), "default");
    wait_for("the default service account", daemons, || async { accounts.get("default").await.is_ok() }).await?;
    Ok(client)
}

pub fn kubeconfig(dir: &Path) -> PathBuf {
    dir.join("kubeconfig")
}

/// A kubeconfig whose one context is named `lab`.
pub fn kubeconfig_text(cluster: &Value, user: &Value) -> String {
    let config = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "lab",
        "clusters": [{"name": "lab", "cluster": cluster}],
        "users": [{"name": "lab", "user": user}],
        "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
    });
    format!("{config:#}\n")
}

/// A client that never retries, so that tests and the proxy see each answer as it was given.
pub async fn connect(kubeconfig: &Path) -> Result<Client> {
    // Fails only if a provider is installed already.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let file = Kubeconfig::read_from(kubeconfig)?;
    let mut config = Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?;
    config.default_retry = false;
    config.proxy_url = None;
    config.read_timeout = None;
    Ok(Client::try_from(config)?)
}

/// Polls `done`, giving up early if a server stops.
pub async fn wait_for<F: Future<Output = bool>>(what: &str, daemons: &mut Daemons, done: impl Fn() -> F) -> Result<()> {
    let deadline = Instant::now() + Duration::from_secs(180);
    while tokio::time::timeout(Duration::from_secs(10), done()).await != Ok(true) {
        daemons.ensure_running()?;
        ensure!(Instant::now() < deadline, "timed out waiting for {what}");
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    Ok(())
}

/// kubeadm refuses to advertise a loopback address, so one certificate names the lab's and the rig's.
fn kubeadm_config(dir: &Path) -> String {
    let init = json!({
        "apiVersion": "kubeadm.k8s.io/v1beta4", "kind": "InitConfiguration",
        "localAPIEndpoint": {"advertiseAddress": GATEWAY},
        "nodeRegistration": {"name": "lab", "criSocket": "unix:///unused.sock"},
    });
    let cluster = json!({
        "apiVersion": "kubeadm.k8s.io/v1beta4", "kind": "ClusterConfiguration",
        "kubernetesVersion": format!("v{}", tools::KUBERNETES_VERSION),
        "certificatesDir": dir.join("pki").to_string_lossy(),
        // RSA keys take seconds to generate.
        "encryptionAlgorithm": "ECDSA-P256",
        "apiServer": {"certSANs": [Ipv4Addr::LOCALHOST]},
        "networking": {"serviceSubnet": SERVICE_RANGE},
    });
    format!("---\n{init}\n---\n{cluster}\n")
}

fn write_credentials(dir: &Path, server: SocketAddrV4) -> Result<()> {
    let mut random = [0; 16];
    File::open("/dev/urandom")?.read_exact(&mut random)?;
    let token = format!("{:032x}", u128::from_le_bytes(random));
    fs::write(dir.join("pki/tokens.csv"), format!("{token},admin,admin,system:masters\n"))?;
    let authority = dir.join("pki/ca.crt");
    let cluster = json!({"server": format!("https://{server}"), "certificate-authority": authority.to_string_lossy()});
    Ok(fs::write(kubeconfig(dir), kubeconfig_text(&cluster, &json!({"token": token})))?)
}

fn free_ports() -> Result<[u16; 3]> {
    // All are held at once, or one port could be handed out twice.
    let bind = || TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).context("cannot listen on loopback");
    let (first, second, third) = (bind()?, bind()?, bind()?);
    Ok([first.local_addr()?.port(), second.local_addr()?.port(), third.local_addr()?.port()])
}

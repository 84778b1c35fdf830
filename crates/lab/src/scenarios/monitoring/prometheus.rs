//! A real Prometheus, which finds its targets by the chart's PodMonitors and loads the chart's rules.
//!
//! No Prometheus operator is here, so this turns the selector and the ports of each PodMonitor into a scrape job.

use std::{fs, net::Ipv4Addr, process::Command};

use anyhow::{Context, Result, ensure};
use ringwright_api::json::items;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    command::{Daemons, run},
    lab,
    scenarios::{install::CHART, operator::NAMESPACE},
    stores::free_port,
    tools,
};

pub struct Prometheus {
    url: String,
    /// By the file's name.
    pub dashboards: Vec<(String, Value)>,
    _server: Daemons,
    _folder: TempDir,
}

fn jobs(monitor: &Value) -> Vec<Value> {
    let spec = &monitor["spec"];
    let label = |kind: &str, key: &str| format!("__meta_kubernetes_pod_{kind}_{}", key.replace(['.', '/', '-'], "_"));
    let keep = |source: String, value: &Value| json!({"action": "keep", "source_labels": [source], "regex": value});
    let labels = spec["selector"]["matchLabels"]
        .as_object()
        .into_iter()
        .flatten()
        .map(|(key, value)| keep(label("label", key), value));
    let present = items(&spec["selector"]["matchExpressions"]).iter().filter(|rule| rule["operator"] == "Exists");
    let present = present.filter_map(|rule| Some(keep(label("labelpresent", rule["key"].as_str()?), &json!("true"))));
    let own = (spec["namespaceSelector"]["any"] != true)
        .then(|| keep("__meta_kubernetes_namespace".to_owned(), &json!(NAMESPACE)));
    let rules: Vec<_> = labels.chain(present).chain(own).collect();
    let job = |(index, endpoint): (usize, &Value)| {
        let port = keep("__meta_kubernetes_pod_container_port_name".to_owned(), &endpoint["port"]);
        json!({
            "job_name": format!("{}/{index}", monitor["metadata"]["name"].as_str().unwrap_or_default()),
            "kubernetes_sd_configs": [{"role": "pod", "kubeconfig_file": lab::state_dir().join("kubeconfig")}],
            "relabel_configs": ([&rules[..], &[port]].concat()),
        })
    };
    items(&spec["podMetricsEndpoints"]).iter().enumerate().map(job).collect()
}

impl Prometheus {
    pub fn start() -> Result<Self> {
        let values = "monitoring.podMonitor=true,monitoring.alerts=true,monitoring.dashboards=true,crds=false";
        let rendered =
            run(tools::helm()?.args(["template", "ringwright", CHART, "--namespace", NAMESPACE, "--set", values]))?;
        let (objects, folder): (Vec<Value>, _) = (serde_saphyr::from_multiple(&rendered)?, TempDir::new()?);
        let of = |kind: &'static str| objects.iter().filter(move |object| object["kind"] == kind);
        let config = json!({
            "global": {"scrape_interval": "5s", "scrape_timeout": "5s", "evaluation_interval": "5s"},
            "rule_files": ["rules.json"],
            "scrape_configs": of("PodMonitor").flat_map(jobs).collect::<Vec<_>>(),
        });
        fs::write(
            folder.path().join("rules.json"),
            of("PrometheusRule").next().context("there are no rules")?["spec"].to_string(),
        )?;
        fs::write(folder.path().join("prometheus.yml"), config.to_string())?;
        let files = of("ConfigMap").filter_map(|map| map["data"].as_object()).flatten();
        let parse = |(name, text): (&String, &Value)| {
            Ok((name.clone(), serde_json::from_str(text.as_str().unwrap_or_default())?))
        };
        let dashboards = files.map(parse).collect::<Result<_>>()?;

        let (socket, mut server) = (free_port(Ipv4Addr::LOCALHOST.into())?, Daemons::default());
        let mut prometheus = Command::new(tools::prometheus()?.join("prometheus"));
        prometheus.arg(format!("--web.listen-address={socket}")).current_dir(&folder);
        server.spawn(&mut prometheus, lab::state_dir().join("log/prometheus.log"))?;
        Ok(Self { url: format!("http://{socket}/api/v1/query"), dashboards, _server: server, _folder: folder })
    }

    /// The value of each series.
    pub fn query(&self, expression: &str) -> Result<Vec<f64>> {
        let mut curl = Command::new("curl");
        curl.args([
            "--silent",
            "--show-error",
            "--noproxy",
            "*",
            "--data-urlencode",
            &format!("query={expression}"),
            &self.url,
        ]);
        let reply: Value = serde_json::from_str(&run(&mut curl)?)?;
        ensure!(reply["status"] == "success", "{expression}: {reply}");
        items(&reply["data"]["result"])
            .iter()
            .map(|one| Ok(one["value"][1].as_str().context("no value")?.parse()?))
            .collect()
    }
}

//! The chart's alerts and dashboards.

use std::process::Command;

use anyhow::Result;
use ringwright_api::json::items;
use serde_json::{Value, json};

use crate::{chart::objects, helm, output};

#[test]
fn every_alert_fires_as_its_test_says_and_links_to_its_runbook() -> Result<()> {
    output(Command::new(ringwright_lab::promtool()?).args(["test", "rules", "deploy/alerts.test.yaml"]))?;

    let values = "monitoring.alerts=true,monitoring.docsUrl=https://example.com/manual/";
    let all = objects(&mut helm(&format!("template ringwright CHART --namespace ops --set {values}"))?)?;
    let rules: Vec<_> = items(&all["PrometheusRule/ops/ringwright"]["spec"]["groups"])
        .iter()
        .flat_map(|it| items(&it["rules"]))
        .collect();
    let runbooks = include_str!("../../../../docs/runbooks/alerts.md");
    assert_eq!(rules.len(), runbooks.matches("\n## ").count());
    for rule in rules {
        let name = rule["alert"].as_str().unwrap();
        let link = format!("https://example.com/manual/runbooks/alerts.md#{}", name.to_lowercase());
        assert_eq!(rule["annotations"]["runbook_url"], link);
        assert!(runbooks.contains(&format!("\n## {name}\n")), "{name} has no runbook");
        assert!(include_str!("../../deploy/alerts.test.yaml").contains(name), "{name} has no test");
    }
    Ok(())
}

#[test]
fn the_dashboards_arrive_whole_and_the_nodes_are_scraped_where_the_operator_watches() -> Result<()> {
    let values = "monitoring.dashboards=true,monitoring.podMonitor=true,namespaces={shop}";
    let all = objects(&mut helm(&format!("template ringwright CHART --namespace ops --set {values}"))?)?;
    for name in ["ringwright-cluster.json", "ringwright-fleet.json"] {
        let shipped = all["ConfigMap/ops/ringwright-dashboards"]["data"][name].as_str().unwrap();
        let written = std::fs::read_to_string(format!("deploy/chart/files/dashboards/{name}"))?;
        assert_eq!(serde_json::from_str::<Value>(shipped)?, serde_json::from_str::<Value>(&written)?);
    }
    assert_eq!(all["PodMonitor/ops/ringwright-nodes"]["spec"]["namespaceSelector"], json!({"matchNames": ["shop"]}));
    Ok(())
}

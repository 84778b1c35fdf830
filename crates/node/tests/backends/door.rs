//! What is asked of a node behind a door, where there is always Jolokia.

use std::sync::{Arc, Mutex};

use ringwright_node::{
    NodeClient, NodeError, Operation, Request, Response, Scope, Target, Transport, async_trait, jolokia::Jolokia,
    management_api::ManagementApi,
};
use serde_json::{Value, json};

/// Answers each request to Jolokia with `value`, and has no other server.
#[derive(Clone)]
struct Agent {
    value: fn(&Value) -> Value,
    asked: Arc<Mutex<Vec<Value>>>,
}

#[async_trait]
impl Transport for Agent {
    async fn send(&self, _: &Target, request: Request<'_>) -> Result<Response, NodeError> {
        assert!(request.path.starts_with("/jolokia/"), "{}", request.path);
        let requests: Vec<Value> = serde_json::from_slice(&request.body).expect("a bulk request");
        let replies: Value = requests.iter().map(|one| json!({"status": 200, "value": (self.value)(one)})).collect();
        self.asked.lock().expect("no test has failed").extend(requests);
        Ok(Response::new(200, replies.to_string().into()))
    }
}

fn node() -> Target {
    let mut node = Target::new([127, 0, 0, 1].into());
    node.door = true;
    node
}

#[tokio::test]
async fn work_that_the_management_api_would_call_done_fails_if_it_was_aborted() {
    use Operation::{Cleanup, GarbageCollect, Scrub, UpgradeSstables};
    for operation in [Cleanup, Scrub, UpgradeSstables, GarbageCollect].map(|work| work(Scope::new("shop"))) {
        let run =
            async |value| ManagementApi::new(Agent { value, asked: Arc::default() }).run(&node(), &operation).await;
        assert_eq!(run(|_| json!(0)).await, Ok(()));
        let aborted = run(|_| json!(1)).await;
        assert!(
            matches!(&aborted, Err(NodeError::Refused { detail, .. }) if detail.contains("aborted")),
            "{aborted:?}"
        );
    }
}

#[tokio::test]
async fn a_status_tells_of_running_work_without_a_list_of_files() {
    let value = |request: &Value| match request["attribute"].as_str() {
        Some("CompactionSummary") => json!(["Cleanup(id, 1 / 2 bytes)@id(shop, rows)"]),
        Some("CurrentStreams") => json!([{"description": "Rebuild"}]),
        _ => json!("NORMAL"),
    };
    let agent = Agent { value, asked: Arc::default() };
    let status = Jolokia::new(agent.clone()).status(&node()).await.unwrap();
    assert!(status.cleaning && status.maintaining && !status.decommissioning);
    let asked = agent.asked.lock().unwrap();
    let depths = |name: &str| -> Vec<_> {
        asked.iter().filter(|one| one["attribute"] == name).map(|one| one["config"]["maxDepth"].as_u64()).collect()
    };
    assert_eq!((depths("CurrentStreams"), depths("Compactions")), (vec![Some(2)], vec![]));
}

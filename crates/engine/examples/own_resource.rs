//! An operator with its own resource, `Store`, which has the engine run a Cassandra cluster for each.
//!
//! ```sh
//! cargo run --example own_resource -- crd | kubectl apply -f -
//! cargo run --example own_resource -- run LAUNCHER_IMAGE REGION   # somewhere that can reach the pods
//! ```

use std::{error::Error, sync::Arc, time::Duration};

use futures::StreamExt;
use ringwright_engine::{
    Engine,
    api::{CassandraClusterSpec, CassandraClusterStatus, CassandraTask, CassandraTaskSpec, Datacenter, TaskOperation},
    k8s_openapi::api::core::v1::Pod,
    kube::{
        Api, Client, CustomResource, CustomResourceExt, ResourceExt,
        api::PostParams,
        runtime::{Controller, controller::Action, reflector::ObjectRef, watcher},
    },
    node::{Capabilities, Http, Job, NodeClient, NodeError, Operation, Target, async_trait, jolokia::Jolokia},
    planner::{
        Keyspaces, Name,
        observation::{NodeStatus, Ring},
    },
    prometheus_client::{encoding::text::encode, registry::Registry},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[kube(group = "example.com", version = "v1", kind = "Store", namespaced, status = "CassandraClusterStatus")]
struct StoreSpec {
    nodes: i32,
    /// The host IDs of members to replace, such as one whose worker is gone.
    #[serde(default)]
    replace: Vec<String>,
}

struct Context {
    client: Client,
    engine: Engine,
    registry: Registry,
}

async fn reconcile(store: Arc<Store>, context: Arc<Context>) -> Result<Action, ringwright_engine::Error> {
    let spec = CassandraClusterSpec::new("5.0.9", "10Gi", Datacenter::new("dc1", store.spec.nodes));
    let replacement = |host: &String| {
        let mut task = CassandraTaskSpec::new(&store.name_any(), TaskOperation::Replace);
        task.host_id = Some(host.clone());
        CassandraTask::new(&format!("replace-{host}"), task)
    };
    let tasks = store.spec.replace.iter().map(replacement).collect();
    let reconciled = context.engine.reconcile_with_tasks(&*store, spec, store.status.clone(), tasks).await?;
    for (name, status) in reconciled.tasks {
        println!("task {name}: {:?}: {}", status.phase, status.message);
    }
    if let Some(status) = reconciled.status {
        if status.condition("Ready").is_some_and(|ready| ready.status == "True") {
            // A real operator would serve these at `/metrics`.
            let mut metrics = String::new();
            encode(&mut metrics, &context.registry).into_iter().for_each(|()| print!("{metrics}"));
        }
        let stores = Api::<Store>::namespaced(context.client.clone(), &store.namespace().unwrap_or_default());
        let updated = Store { status: Some(status), ..(*store).clone() };
        // Nothing depends on the status, and the next pass gives it again.
        if let Err(error) = stores.replace_status(&store.name_any(), &PostParams::default(), &updated).await {
            eprintln!("cannot store the status of {}: {error}", store.name_any());
        }
    }
    Ok(Action::requeue(reconciled.requeue_after))
}

/// Jolokia, with a record of every command.
struct Audited(Jolokia);

#[async_trait]
impl NodeClient for Audited {
    fn capabilities(&self) -> Capabilities {
        self.0.capabilities()
    }

    async fn status(&self, node: &Target) -> Result<NodeStatus, NodeError> {
        self.0.status(node).await
    }

    async fn ring(&self, node: &Target) -> Result<Ring, NodeError> {
        self.0.ring(node).await
    }

    async fn keyspaces(&self, node: &Target) -> Result<Keyspaces, NodeError> {
        self.0.keyspaces(node).await
    }

    async fn snapshots(&self, node: &Target) -> Result<Vec<Name>, NodeError> {
        self.0.snapshots(node).await
    }

    async fn invalidate_logins(&self, node: &Target) -> Result<(), NodeError> {
        self.0.invalidate_logins(node).await
    }

    async fn start(&self, node: &Target, operation: &Operation) -> Result<Option<Job>, NodeError> {
        println!("audit: {} on {}", operation.kind(), node.address);
        self.0.start(node, operation).await
    }

    async fn follow(&self, node: &Target, job: &Job) -> Result<(), NodeError> {
        self.0.follow(node, job).await
    }
}

async fn run(launcher_image: &str, region: String) -> Result<(), Box<dyn Error>> {
    let (client, mut registry) = (Client::try_default().await?, Registry::default());
    let engine = Engine::new(client.clone(), launcher_image)?
        .with_metrics(&mut registry)
        .with_node_client(Audited(Jolokia::new(Http::new()?)))
        .with_pod_hook(move |_cluster, _rack, pod| {
            pod.metadata.get_or_insert_default().labels =
                Some([("example.com/region".to_owned(), region.clone())].into());
        });
    let context = Arc::new(Context { client: client.clone(), engine, registry });

    // Without this watch it would work too, only a little later.
    let (pods, label) = (Api::<Pod>::all(client.clone()), ringwright_engine::api::names::CLUSTER);
    let store_of = move |pod: Pod| Some(ObjectRef::new(pod.labels().get(label)?).within(&pod.namespace()?));
    let retry = |store: Arc<Store>, error: &ringwright_engine::Error, _| {
        eprintln!("the pass over {} failed: {error}", store.name_any());
        Action::requeue(Duration::from_secs(3))
    };
    Controller::new(Api::<Store>::all(client), watcher::Config::default())
        .watches(pods, watcher::Config::default().labels(label), store_of)
        .run(reconcile, retry, Arc::clone(&context))
        .for_each(async |outcome| {
            if let Err(ringwright_engine::kube::runtime::controller::Error::ObjectNotFound(gone)) = outcome {
                context.engine.forget(gone.namespace.as_deref().unwrap_or_default(), &gone.name);
            }
        })
        .await;
    Ok(())
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    // The program chooses the provider that its Kubernetes client uses. This fails only if it has one already.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    match &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        [command] if command == "crd" => println!("{}", serde_json::to_string(&Store::crd())?),
        [command, image, region] if command == "run" => run(image, region.clone()).await?,
        _ => return Err("usage: own_resource crd | run LAUNCHER_IMAGE REGION".into()),
    }
    Ok(())
}

//! Growth and shrinkage through each backend.

use anyhow::Result;

use super::{operator, workload::Workload};
use crate::handle::Handle;

pub async fn run() -> Result<()> {
    let mut cluster = Handle::new(&operator::install().await?, "backends").await?;
    cluster.resize(2).await?;
    let workload = Workload::start(&cluster, "one", 1, 100).await?;
    cluster.resize(3).await?;
    cluster.resize(2).await?;
    workload.stop().await?.ensure_intact(&cluster).await?;
    operator::remove(&cluster)
}

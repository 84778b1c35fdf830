//! Keeps containers' logs after the kubelet has removed them.

use std::fs;
use std::path::Path;
use std::time::Duration;

use super::state_dir;
use super::worker::Worker;

pub async fn run() {
    loop {
        keep();
        // Shorter than any pod's life: its removal alone takes the kubelet a second.
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
}

/// Links each log into `log/pods`. A hard link also gets the lines that are written later.
pub fn keep() {
    for worker in Worker::ALL {
        link_tree(&worker.pod_logs(), &state_dir().join("log/pods"));
    }
}

fn link_tree(from: &Path, to: &Path) {
    for entry in fs::read_dir(from).into_iter().flatten().flatten() {
        let link = to.join(entry.file_name());
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            link_tree(&entry.path(), &link);
        } else if !link.exists() {
            // The kubelet may have just removed the file; anything else is tried again.
            let _ = fs::create_dir_all(to).and_then(|()| fs::hard_link(entry.path(), link));
        }
    }
}

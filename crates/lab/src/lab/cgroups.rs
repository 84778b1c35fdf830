//! The lab's own control groups, which unlike its processes and mounts do not vanish with it.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io, thread};

use anyhow::{Context, Result};

use super::state_dir;
use crate::command::run_line;

const ROOT: &str = "/sys/fs/cgroup";

struct Hierarchy {
    dir: String,
    kind: String,
    options: String,
}

fn hierarchies() -> Result<Vec<Hierarchy>> {
    let mounts = fs::read_to_string("/proc/self/mounts")?;
    let parse = |line: &str| match line.split(' ').collect::<Vec<_>>()[..] {
        [_, dir, kind @ ("cgroup" | "cgroup2"), options, ..] if dir.starts_with(ROOT) => {
            Some(Hierarchy { dir: dir.into(), kind: kind.into(), options: options.into() })
        }
        _ => None,
    };
    Ok(mounts.lines().filter_map(parse).collect())
}

fn only_v2() -> bool {
    Path::new(ROOT).join("cgroup.controllers").exists()
}

/// Where the lab's groups go: under the caller's, so that pods stay within the caller's limits.
pub fn parents() -> Result<Vec<PathBuf>> {
    let memberships = fs::read_to_string("/proc/self/cgroup")?;
    let own_group = |hierarchy: &Hierarchy| {
        memberships.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
            let matches = match controllers.split(',').next()? {
                "" => hierarchy.kind == "cgroup2",
                first => hierarchy.options.split(',').any(|option| option == first),
            };
            let group = Path::new(&hierarchy.dir).join(path.trim_start_matches('/'));
            // A container may have its own group mounted as the whole hierarchy.
            matches.then(|| if group.exists() { group } else { PathBuf::from(&hierarchy.dir) })
        })
    };
    let groups: Vec<_> = hierarchies()?.iter().filter_map(own_group).collect();
    let first = groups.first().context("the lab needs control groups mounted at /sys/fs/cgroup")?;
    if !only_v2() {
        return Ok(groups);
    }
    // A v2 group with processes cannot pass controllers on, so take the nearest ancestor that does.
    let delegates = |group: &&Path| {
        let enabled = fs::read_to_string(group.join("cgroup.subtree_control")).unwrap_or_default();
        ["cpu", "memory", "pids"].iter().all(|needed| enabled.split_whitespace().any(|name| name == *needed))
    };
    let parent = first.ancestors().find(delegates);
    let parent =
        parent.context("the lab needs cpu, memory and pids enabled in /sys/fs/cgroup/cgroup.subtree_control")?;
    Ok(vec![parent.to_owned()])
}

fn record() -> PathBuf {
    state_dir().join("cgroups.json")
}

/// Moves this process into a new group in every hierarchy.
pub fn create_and_join(name: &str) -> Result<()> {
    let parents = parents()?;
    fs::write(record(), serde_json::to_vec(&parents.iter().map(|parent| parent.join(name)).collect::<Vec<_>>())?)?;
    for parent in parents {
        let group = parent.join(name);
        fs::create_dir_all(&group).with_context(|| format!("cannot create {}", group.display()))?;
        // A new v1 cpuset has no processors or memory, and so takes no process.
        for file in ["cpuset.cpus", "cpuset.mems"].into_iter().filter(|file| !only_v2() && group.join(file).exists()) {
            fs::write(group.join(file), fs::read(parent.join(file))?)?;
        }
        fs::write(group.join("cgroup.procs"), "0").with_context(|| format!("cannot join {}", group.display()))?;
    }
    Ok(())
}

/// Mounts each hierarchy afresh, which inside the cgroup namespace roots it at the lab's group.
pub fn remount() -> Result<()> {
    let (hierarchies, only_v2) = (hierarchies()?, only_v2());
    let aliases: Vec<_> = fs::read_dir(ROOT)?
        .flatten()
        .filter_map(|entry| Some((fs::read_link(entry.path()).ok()?, entry.path())))
        .collect();
    run_line(&format!("mount -t tmpfs tmpfs {ROOT}"))?;
    for Hierarchy { dir, kind, options } in hierarchies {
        fs::create_dir_all(&dir)?;
        run_line(&format!("mount -t {kind} -o {options} {kind} {dir}"))?;
    }
    for (target, alias) in aliases {
        std::os::unix::fs::symlink(target, alias)?;
    }
    if only_v2 { delegate() } else { Ok(()) }
}

/// Empties the lab's v2 group into a leaf, so that it can pass its controllers on to pods.
fn delegate() -> Result<()> {
    let root = Path::new(ROOT);
    fs::create_dir_all(root.join("servers"))?;
    for pid in fs::read_to_string(root.join("cgroup.procs"))?.lines() {
        fs::write(root.join("servers/cgroup.procs"), pid)?;
    }
    for controller in fs::read_to_string(root.join("cgroup.controllers"))?.split_whitespace() {
        fs::write(root.join("cgroup.subtree_control"), format!("+{controller}"))?;
    }
    Ok(())
}

/// Removes the recorded groups. The kernel refuses to remove one that has a process.
pub fn remove() -> Result<()> {
    let Ok(recorded) = fs::read(record()) else { return Ok(()) };
    for group in serde_json::from_slice::<Vec<PathBuf>>(&recorded).unwrap_or_default() {
        // A group stays busy for a moment after its last process has ended.
        let mut retries = 0..50;
        while let Err(error) = remove_tree(&group) {
            retries.next().ok_or(error).with_context(|| format!("cannot remove {}", group.display()))?;
            thread::sleep(Duration::from_millis(100));
        }
    }
    Ok(fs::remove_file(record())?)
}

fn remove_tree(group: &Path) -> io::Result<()> {
    if !group.exists() {
        return Ok(());
    }
    for entry in fs::read_dir(group)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            remove_tree(&entry.path())?;
        }
    }
    fs::remove_dir(group)
}

//! Furnishes the lab's new namespaces.

use std::fs;
use std::path::Path;

use anyhow::Result;

use super::cgroups;
use crate::command::run_line;
use crate::control_plane::GATEWAY;

pub const BRIDGE: &str = "lab0";
pub const POD_RANGE: &str = "10.244.0.0/24";

/// No namespace covers these, and a kubelet would set them for the whole host.
const HOST_SETTINGS: [&str; 6] = [
    "vm/overcommit_memory",
    "vm/panic_on_oom",
    "kernel/panic",
    "kernel/panic_on_oops",
    "kernel/keys/root_maxkeys",
    "kernel/keys/root_maxbytes",
];

pub fn set_up() -> Result<()> {
    run_line("mount -t proc proc /proc")?;
    cgroups::remount()?;
    cover(&["/run", "/var/lib/cni"])?;
    for setting in HOST_SETTINGS {
        let (real, copy) = (format!("/proc/sys/{setting}"), format!("/run/{}", setting.replace('/', ".")));
        if Path::new(&real).exists() {
            fs::write(&copy, fs::read(&real)?)?;
            run_line(&format!("mount --bind {copy} {real}"))?;
        }
    }
    // Volumes mounted later must reach the workers.
    run_line("mount --make-rshared /")?;

    run_line("ip link set lo up")?;
    // Without a fixed address a bridge borrows a port's, and pods lose the gateway when that port goes.
    run_line(&format!("ip link add {BRIDGE} address 02:00:00:00:00:01 type bridge"))?;
    run_line(&format!("ip address add {GATEWAY}/24 dev {BRIDGE}"))?;
    run_line(&format!("ip link set {BRIDGE} up"))?;
    // Leads nowhere, but Service addresses need a route before they are rewritten.
    run_line(&format!("ip route add default dev {BRIDGE}"))?;
    Ok(fs::write("/proc/sys/net/ipv4/ip_forward", "1")?)
}

/// Hides the host's folders behind empty ones.
pub fn cover(dirs: &[&str]) -> Result<()> {
    for dir in dirs {
        fs::create_dir_all(dir)?;
        run_line(&format!("mount -t tmpfs tmpfs {dir}"))?;
    }
    Ok(())
}

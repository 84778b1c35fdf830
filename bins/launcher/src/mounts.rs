//! What is really mounted where Cassandra writes. An admission webhook can change a pod after the operator has made it.

use std::path::Path;

use ringwright_pod::mounts::DATA;
use ringwright_vocabulary::Name;

#[derive(Debug, Default, PartialEq)]
pub struct Mounts {
    /// The type of the data volume's filesystem, and the directory of it that is mounted.
    pub filesystem: Option<Name>,
    /// Why no new node may be started here.
    pub fault: Option<String>,
    /// Whether a member may not start either, since it would serve without some of its tables.
    pub hides_tables: bool,
}

struct Mount<'a> {
    root: &'a str,
    point: &'a Path,
    kind: &'a str,
}

impl<'a> Mount<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let (own, filesystem) = line.split_once(" - ")?;
        let mut fields = own.split(' ').skip(3);
        Some(Self { root: fields.next()?, point: Path::new(fields.next()?), kind: filesystem.split(' ').next()? })
    }

    fn goes_with_pod(&self) -> bool {
        self.root.contains("/kubernetes.io~empty-dir/")
    }
}

/// `table` is the text of `/proc/self/mountinfo`.
pub fn check(table: &str, commit_log: &Path) -> Mounts {
    let all: Vec<_> = table.lines().filter_map(Mount::parse).collect();
    let Some(data) = all.iter().rfind(|mount| mount.point == Path::new(DATA)) else {
        return Mounts { fault: Some(format!("no volume is mounted at {DATA}")), ..Mounts::default() };
    };
    let (tables, hints) = (Path::new(DATA).join("data"), Path::new(DATA).join("hints"));
    let covering = |place: &Path| {
        // Of the mounts above a place, only the nearest holds it.
        let above = all.iter().filter(|mount| place.starts_with(mount.point));
        let holder = above.max_by_key(|mount| mount.point.components().count());
        holder
            .into_iter()
            .chain(all.iter().filter(|mount| mount.point.starts_with(place)))
            .find(|mount| mount.goes_with_pod())
    };
    let fault = [&tables, commit_log, &hints].into_iter().find_map(covering);
    Mounts {
        filesystem: Some(format!("{} {}", data.kind, data.root).into()),
        fault: fault.map(|mount| format!("an emptyDir is mounted at {}", mount.point.display())),
        hides_tables: covering(&tables).is_some(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLAIM: &str = "9 1 8:16 / /var/lib/cassandra rw,relatime shared:5 - xfs /dev/sdb rw\n";

    fn with_empty_dir(point: &str) -> Mounts {
        let line = format!(
            "10 1 8:1 /var/lib/kubelet/pods/u/volumes/kubernetes.io~empty-dir/x {point} rw - ext4 /dev/sda1 rw"
        );
        let log = CLAIM.replace("cassandra", "cassandra-commitlog");
        check(&format!("{CLAIM}{log}{line}"), Path::new("/var/lib/cassandra-commitlog/commitlog"))
    }

    #[test]
    fn an_empty_dir_is_a_fault_only_where_data_would_be() {
        for point in ["/tmp", "/var/lib", "/var/lib/cassandra/saved_caches", "/var/lib/cassandra/database"] {
            assert_eq!(
                with_empty_dir(point),
                Mounts { filesystem: Some("xfs /".into()), ..Mounts::default() },
                "{point}"
            );
        }
        for (point, hides_tables) in [
            ("/var/lib/cassandra", true),
            ("/var/lib/cassandra/data/shop", true),
            ("/var/lib/cassandra/hints", false),
            ("/var/lib/cassandra-commitlog", false),
        ] {
            let mounts = with_empty_dir(point);
            assert_eq!(
                (mounts.fault, mounts.hides_tables),
                (Some(format!("an emptyDir is mounted at {point}")), hides_tables)
            );
        }
        assert!(check("", Path::new("/log")).fault.unwrap().contains("no volume"));
    }
}

//! The JVM's heap, direct memory and collector: Cassandra's stock settings, within the container's limit.

use ringwright_pod::NodeConfig;

const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;

const G1: [&str; 6] = [
    "-XX:+UseG1GC",
    "-XX:+ParallelRefProcEnabled",
    "-XX:MaxTenuringThreshold=1",
    "-XX:G1RSetUpdatingPauseTimePercent=5",
    "-XX:MaxGCPauseMillis=300",
    "-XX:InitiatingHeapOccupancyPercent=70",
];
/// Settings by which a user gives direct memory more to hold than Cassandra's defaults do.
const DIRECT_USERS: [&str; 2] = ["file_cache_size", "networking_cache_size"];

/// `dump` is where a heap dump may go, and how many bytes are free there.
pub fn options(config: &NodeConfig, dump: Option<(&str, u64)>) -> Vec<String> {
    // Cassandra needs as much again outside the heap, and past 31 GiB object pointers double in size.
    let heap = config.heap_bytes.or(config.memory_limit_bytes.map(|limit| (limit / 2).min(31 * GIB))).unwrap_or(GIB);
    let yaml = &config.cassandra_yaml;
    let needs_more = yaml.keys().any(|key| DIRECT_USERS.iter().any(|name| key.starts_with(name)))
        || yaml.get("memtable_allocation_type").is_some_and(|kind| kind == "offheap_buffers");
    let beside_heap = config.memory_limit_bytes.map_or(u64::MAX, |limit| limit.saturating_sub(heap));
    let direct = if needs_more { heap } else { heap / 2 }.min(beside_heap);
    let mut options = vec![
        format!("-Xms{}m", heap / MIB),
        format!("-Xmx{}m", heap / MIB),
        format!("-XX:MaxDirectMemorySize={}m", direct / MIB),
    ];
    // The JVM refuses two collectors.
    if !config.jvm_options.iter().any(|option| option.starts_with("-XX:+Use") && option.ends_with("GC")) {
        options.extend(G1.map(str::to_owned));
        // A smaller heap would have too few regions of this size.
        options.extend((heap >= GIB).then(|| "-XX:G1HeapRegionSize=16m".to_owned()));
    }
    // The JVM overwrites no dump, so there is one at most, and it must leave the node its room.
    if let Some((file, _)) = dump.filter(|(_, free)| *free / 4 >= heap) {
        options.extend(["-XX:+HeapDumpOnOutOfMemoryError".to_owned(), format!("-XX:HeapDumpPath={file}")]);
    }
    options
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(heap_bytes: Option<u64>, memory_limit_bytes: Option<u64>) -> Vec<String> {
        options(&NodeConfig { heap_bytes, memory_limit_bytes, ..NodeConfig::default() }, Some(("/dump", 20 * GIB)))
    }

    #[test]
    fn the_heap_follows_the_limit_unless_it_is_stated_and_direct_memory_fits_beside_it() {
        for (heap, limit, megabytes) in [
            (None, None, (1024, 512)),
            (None, Some(8 * GIB), (4096, 2048)),
            (None, Some(256 * GIB), (31744, 15872)),
            (Some(7 * GIB), Some(8 * GIB), (7168, 1024)),
        ] {
            let expected = [format!("-Xmx{}m", megabytes.0), format!("-XX:MaxDirectMemorySize={}m", megabytes.1)];
            assert_eq!(with(heap, limit)[1..3], expected);
        }
    }

    #[test]
    fn g1_has_its_stock_settings_and_a_heap_dump_is_taken_only_where_it_fits() {
        let has = |heap, option: &str| with(Some(heap), None).iter().any(|one| one == option);
        assert!(has(4 * GIB, "-XX:G1HeapRegionSize=16m") && has(4 * GIB, "-XX:InitiatingHeapOccupancyPercent=70"));
        assert!(has(4 * GIB, "-XX:HeapDumpPath=/dump") && !has(8 * GIB, "-XX:HeapDumpPath=/dump"));
    }
}

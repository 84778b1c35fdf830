//! The JVM option that each of the config builders' words stands for.

pub(super) enum Flag {
    /// The value follows this text.
    Prefix(&'static str),
    /// The options for true and for false.
    Switch(String, String),
}

const PREFIXES: [(&str, &str); 24] = [
    ("cassandra_available_processors", "-Dcassandra.available_processors="),
    ("cassandra_disable_auth_caches_remote_configuration", "-Dcassandra.disable_auth_caches_remote_configuration="),
    ("cassandra_expiration_date_overflow_policy", "-Dcassandra.expiration_date_overflow_policy="),
    ("cassandra_load_ring_state", "-Dcassandra.load_ring_state="),
    ("cassandra_max_hint_ttl", "-Dcassandra.maxHintTTL="),
    ("cassandra_ring_delay_ms", "-Dcassandra.ring_delay_ms="),
    ("cassandra_triggers_dir", "-Dcassandra.triggers_dir="),
    ("cassandra_write_survey", "-Dcassandra.write_survey="),
    ("cms_initiating_occupancy_fraction", "-XX:CMSInitiatingOccupancyFraction="),
    ("cms_wait_duration", "-XX:CMSWaitDuration="),
    ("conc_gc_threads", "-XX:ConcGCThreads="),
    ("g1r_set_updating_pause_time_percent", "-XX:G1RSetUpdatingPauseTimePercent="),
    ("heap_size_young_generation", "-Xmn"),
    ("initiating_heap_occupancy_percent", "-XX:InitiatingHeapOccupancyPercent="),
    ("io_netty_eventloop_maxpendingtasks", "-Dio.netty.eventLoop.maxPendingTasks="),
    ("jdk_nio_maxcachedbuffersize", "-Djdk.nio.maxCachedBufferSize="),
    ("max_direct_memory", "-XX:MaxDirectMemorySize="),
    ("max_gc_pause_millis", "-XX:MaxGCPauseMillis="),
    ("max_tenuring_threshold", "-XX:MaxTenuringThreshold="),
    ("parallel_gc_threads", "-XX:ParallelGCThreads="),
    ("per_thread_stack_size", "-Xss"),
    ("print_heap_histogram_on_out_of_memory_error", "-Dcassandra.printHeapHistogramOnOutOfMemoryError="),
    ("string_table_size", "-XX:StringTableSize="),
    ("survivor_ratio", "-XX:SurvivorRatio="),
];

const SWITCHES: [(&str, &str); 10] = [
    ("always_pre_touch", "AlwaysPreTouch"),
    ("crash_on_out_of_memory_error", "CrashOnOutOfMemoryError"),
    ("exit_on_out_of_memory_error", "ExitOnOutOfMemoryError"),
    ("heap_dump_on_out_of_memory_error", "HeapDumpOnOutOfMemoryError"),
    ("perf_disable_shared_mem", "PerfDisableSharedMem"),
    ("preserve-frame-pointer", "PreserveFramePointer"),
    ("resize_tlb", "ResizeTLAB"),
    ("use_numa", "UseNUMA"),
    ("use_thread_priorities", "UseThreadPriorities"),
    ("use_tlb", "UseTLAB"),
];

/// The beginnings of Java 8's options that later releases refuse.
const GONE_FROM_11: [&str; 13] = [
    "GCLogFileSize",
    "NumberOfGCLogFiles",
    "PrintAdaptiveSizePolicy",
    "PrintFLSStatistics",
    "PrintGCApplication",
    "PrintGCDateStamps",
    "PrintGCTimeStamps",
    "PrintHeapAtGC",
    "PrintPromotionFailure",
    "PrintTenuringDistribution",
    "ThreadPriorityPolicy=42",
    "UseGCLogFileRotation",
    "UseParNewGC",
];
const GONE_FROM_17: [&str; 3] = ["CMS", "UseCMS", "UseConcMarkSweepGC"];

pub(super) fn flag(word: &str) -> Option<Flag> {
    let find = |table: &[(&str, &'static str)]| table.iter().find(|(known, _)| *known == word).map(|(_, text)| *text);
    match word {
        "enable_assertions" => Some(Flag::Switch("-ea".to_owned(), "-da".to_owned())),
        // It went to a file in /var/log/cassandra, which is now read-only.
        "log_gc" => Some(Flag::Switch("-Xlog:gc".to_owned(), "-Xlog:gc=off".to_owned())),
        _ => find(&PREFIXES)
            .map(Flag::Prefix)
            .or_else(|| find(&SWITCHES).map(|name| Flag::Switch(format!("-XX:+{name}"), format!("-XX:-{name}")))),
    }
}

pub(super) fn collector(name: &str) -> Option<&'static [&'static str]> {
    Some(match name {
        // The launcher's own choice, which it also tunes.
        "G1GC" => &[],
        "CMS" => &["-XX:+UseConcMarkSweepGC"],
        "Shenandoah" => &["-XX:+UseShenandoahGC"],
        "ZGC" => &["-XX:+UnlockExperimentalVMOptions", "-XX:+UseZGC"],
        _ => return None,
    })
}

/// Whether this Java would refuse to start with `option`.
pub(super) fn is_gone(option: &str, java: u32) -> bool {
    let Some(name) = option.strip_prefix("-XX:").map(|name| name.trim_start_matches(['+', '-'])) else { return false };
    let later = if java >= 17 { &GONE_FROM_17[..] } else { &[] };
    GONE_FROM_11.iter().chain(later).any(|gone| name.starts_with(gone))
}

//! How long a replacement listens for the node that it replaces.

use ringwright_pod::NodeConfig;
use ringwright_vocabulary::Series;

const RING_DELAY: (&str, u32) = ("-Dcassandra.ring_delay_ms=", 30_000);
const BROADCAST_INTERVAL: (&str, u32) = ("-Dcassandra.broadcast_interval_ms=", 60_000);

/// An option to follow the user's, if those would have the dead node taken for a live one at every try.
///
/// Cassandra 4.1 listens for one broadcast interval, and then wants its last news of that node to be a ring delay old.
/// Its first gossip counts as such news. 5.0 listens for at least two ring delays, and this has 4.1 do the same.
pub fn longer_wait(config: &NodeConfig) -> Option<String> {
    let value = |(prefix, default): (&str, u32)| {
        let last = config.jvm_options.iter().rev().find_map(|option| option.strip_prefix(prefix));
        last.and_then(|text| text.parse().ok()).unwrap_or(default)
    };
    let needed = value(RING_DELAY).saturating_mul(2);
    let is_4_1 = config.series() == Some(Series::V4_1);
    (is_4_1 && needed > value(BROADCAST_INTERVAL)).then(|| format!("{}{needed}", BROADCAST_INTERVAL.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replacement_on_4_1_listens_for_two_ring_delays() {
        let wait = |version: &str, options: &[&str]| {
            let jvm_options = options.iter().map(|option| format!("-Dcassandra.{option}")).collect();
            longer_wait(&NodeConfig { version: version.into(), jvm_options, ..NodeConfig::default() })
        };
        let of = |ms: u32| Some(format!("-Dcassandra.broadcast_interval_ms={ms}"));
        assert_eq!(wait("4.1.10", &["ring_delay_ms=90000"]), of(180_000));
        assert_eq!(wait("4.1.10", &["broadcast_interval_ms=2000"]), of(60_000));
        assert_eq!(wait("4.1.10", &["ring_delay_ms=1", "broadcast_interval_ms=2000", "ring_delay_ms=4000"]), of(8000));
        assert_eq!(wait("4.1.10", &[]), None);
        assert_eq!(wait("4.1.10", &["ring_delay_ms=90000", "broadcast_interval_ms=200000"]), None);
        assert_eq!(wait("5.0.9", &["ring_delay_ms=90000"]), None);
    }
}

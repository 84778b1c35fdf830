//! The commit log, from a node's segments to those that a restore replays.

use std::{fs, sync::Arc, time::Duration};

use ringwright_backup::{
    BackupId, BackupName, Baseline, Error, Meter, Moment, Replay, Repository, Secrets, Selection, Source,
    StoreSettings,
    object_store::{ObjectStoreExt, memory::InMemory},
};
use ringwright_pod::backup::{End, SHIPPED, Shipped, TableSchema};
use ringwright_vocabulary::{HostId, Timestamp};
use tempfile::TempDir;

use crate::{commit_log::*, node::*};

const SECOND: Duration = Duration::from_secs(1);

struct Bench {
    store: Arc<InMemory>,
    repository: Arc<Repository>,
    node: Node,
    log: CommitLog,
}

/// Some days ago, so that the present is in its window.
fn past(number: u64) -> BackupName {
    BackupName { id: BackupId::next(Timestamp(1_700_000_000_000 + number * 86_400_000), None), ..day(0) }
}

async fn replayed(repository: &Repository, backup: &BackupName, moment: Moment) -> Result<Vec<String>, Error> {
    let (to, selection, restore) =
        (TempDir::new().unwrap(), Selection { tables: vec!["rows".into()], ..Selection::default() }, day(9).id);
    let replay = Replay { backup, moment, selection: &selection, restore, share: (0, 1) };
    let all: Vec<_> =
        repository.download_log(replay, to.path(), |_| Ok(())).await?.iter().flat_map(mutations).collect();
    assert!(all.iter().all(|(table, _)| *table == ROWS ^ u128::from(restore.time().0)));
    Ok(all.into_iter().map(|(_, key)| key).collect())
}

impl Bench {
    async fn new() -> Result<Self, Error> {
        let (store, node) = (Arc::new(InMemory::new()), Node::new(1));
        let mut bench =
            Self { repository: Arc::new(on(&store, "shop", Some(KEY))), store, log: CommitLog::new(node.log()), node };
        bench.log.row("in the snapshot", now()).add(&[update(TABLES, "shop", now(), "id", b"")]).sync();
        bench.back_up(1).await.map(|()| bench)
    }

    async fn back_up(&self, number: u64) -> Result<(), Error> {
        self.cut(&past(number)).await?;
        self.upload(&past(number)).await
    }

    async fn cut(&self, backup: &BackupName) -> Result<(), Error> {
        let host = self.node.host;
        let keyspaces = [("shop".into(), OLDEST.0.cast_signed() * 1000 + 50)].into();
        let baseline = Baseline { ring: vec![host], keyspaces, read_at: Timestamp(OLDEST.0 + 1) };
        self.node.log().cut((&self.repository, &StoreSettings::default()), (backup, None), host, baseline).await
    }

    async fn upload(&self, backup: &BackupName) -> Result<(), Error> {
        let mut description = description();
        for keyspace in description.schema.values_mut() {
            keyspace
                .tables
                .values_mut()
                .for_each(|table| table.columns = [("value".to_owned(), Default::default())].into());
            keyspace.tables.insert("other".into(), TableSchema { id: "ef-01".to_owned(), ..TableSchema::default() });
        }
        let other = self.node.table().with_file_name("other-ef01").join("snapshots").join(backup.snapshot());
        fs::create_dir_all(&other).and_then(|()| fs::write(other.join("manifest.json"), r#"{"files": []}"#)).unwrap();
        description.read_at = backup.id.time().after(SECOND);
        self.repository.describe(backup, &description).await?;
        self.node.flush(1, b"rows").back_up(&self.repository, backup).await.map(drop)
    }

    async fn ship(&self) -> Result<(), Error> {
        while !self.node.log().ship(|_| Ok(Arc::clone(&self.repository))).await? {}
        Ok(())
    }

    async fn all(&self, number: u64) -> Result<Vec<String>, Error> {
        self.ship().await?;
        replayed(&self.repository, &past(number), Moment::Latest).await
    }

    fn shipped(&self) -> Shipped {
        serde_json::from_slice(&fs::read(self.log.log.spool.join(SHIPPED)).unwrap()).unwrap()
    }

    async fn pieces(&self) -> Vec<String> {
        objects(&*self.store).await.keys().map(ToString::to_string).filter(|name| name.contains("/log/")).collect()
    }

    async fn find(&self, time: Timestamp) -> Result<BackupName, Error> {
        self.repository.find(&Source { moment: Moment::At(time), ..Source::default() }).await
    }
}

#[tokio::test]
async fn every_write_after_the_snapshot_is_shipped_once_from_open_and_deleted_segments() -> Test {
    let mut bench = Bench::new().await?;
    bench.log.row("synced", now()).sync().row("unsynced", now());
    assert_eq!(bench.all(1).await?, ["synced", "unsynced"]);
    bench
        .log
        .row("a", now())
        .turn()
        .row("b", now())
        .turn()
        .add(&[update(LOCAL, "local", now(), "tokens", b"")])
        .row("c", now())
        .sync();
    assert_eq!(bench.all(1).await?, ["synced", "unsynced", "a", "b", "c"]);
    assert_eq!(fs::read_dir(&bench.log.log.spool)?.count(), 1);
    for name in bench.pieces().await {
        assert!(!String::from_utf8_lossy(&bench.store.get(&name.into()).await?.bytes().await?).contains("synced"));
    }
    Ok(bench.repository.verify(&past(1), &Meter::default()).await?)
}

#[tokio::test]
async fn a_quiet_node_keeps_its_window_open_with_one_object() -> Test {
    let bench = Bench::new().await?;
    for _ in 0..3 {
        let before = now().before(SECOND);
        bench.ship().await?;
        assert!(bench.repository.window(&past(1)).await?.is_some_and(|window| window.to >= before));
    }
    assert_eq!(bench.pieces().await.len(), 1);
    Ok(())
}

#[tokio::test]
async fn a_time_takes_what_came_before_it_and_one_outside_is_refused_with_the_window() -> Test {
    let (mut bench, time) = (Bench::new().await?, now().before(SECOND * 60));
    let batch = |key, at| [update(OTHER, key, at, "any", b"y"), update(ROWS, key, at, "value", b"x")];
    bench
        .log
        .row("before", time)
        .add(&batch("batch", time))
        .row("after", Timestamp(time.0 + 1))
        .add(&batch("late", now()))
        .sync();
    bench.ship().await?;
    assert_eq!(replayed(&bench.repository, &bench.find(time).await?, Moment::At(time)).await?, ["before", "batch"]);
    let window = bench.repository.window(&past(1)).await?.ok_or("no window")?;
    for outside in [Timestamp(window.from.0 - 1), Timestamp(window.to.0 + 1)] {
        assert!(says(bench.find(outside).await, &format!("choose a time from {window}")));
    }
    Ok(())
}

#[tokio::test]
async fn what_a_replay_would_not_repeat_ends_the_window_until_the_next_backup() -> Test {
    let [own, stranger] = [1, 2].map(|host| HostId::from_u128(host).as_u128().to_be_bytes());
    let causes = [
        (End::Schema, update(TABLES, "shop", now(), "id", b""), update(TABLES, "system_auth", now(), "id", b"")),
        (
            End::Truncation,
            update(LOCAL, "local", now(), "truncated_at", &ROWS.to_be_bytes()),
            update(LOCAL, "local", now(), "truncated_at", &PEERS.to_be_bytes()),
        ),
        (End::Ring, update(PEERS, "peer", now(), "host_id", &stranger), update(PEERS, "peer", now(), "host_id", &own)),
    ];
    for (why, cause, harmless) in causes {
        let mut bench = Bench::new().await?;
        bench.log.add(&[harmless]).row("before", now()).add(&[cause]).row("after", now()).sync();
        bench.back_up(2).await?;
        bench.log.row("next", now()).sync();
        assert_eq!((bench.all(1).await?, bench.all(2).await?), (vec!["before".to_owned()], vec!["next".to_owned()]));
        let (at, found) = bench.shipped().end_of(past(1).id).ok_or("it has not ended")?;
        assert_eq!((found, bench.shipped().end_of(past(2).id)), (why, None));
        assert_eq!(bench.repository.window(&past(1)).await?.map(|window| window.to), Some(at));
    }
    Ok(())
}

#[tokio::test]
async fn a_schema_that_is_written_again_ends_the_window_only_if_it_differs() -> Test {
    let cases = [
        ("as it was", schema("shop", None, Some(50)), None),
        ("once dropped, and as it was", schema("shop", Some(9), Some(50)), None),
        ("dropped before", schema("gone", Some(9), None), None),
        ("changed", schema("shop", None, Some(51)), Some(End::Schema)),
        ("changed by a slow clock", schema("shop", None, Some(49)), Some(End::Schema)),
        ("dropped", schema("shop", Some(9), None), Some(End::Schema)),
        ("dropped and created", schema("shop", Some(9), Some(51)), Some(End::Schema)),
        ("created meanwhile, and dropped", schema("new", Some(1000), None), Some(End::Schema)),
        ("created", schema("new", None, Some(50)), Some(End::Schema)),
        ("with nothing for the keyspace", schema("new", None, None), Some(End::Schema)),
    ];
    for (case, mutation, end) in cases {
        let mut bench = Bench::new().await?;
        bench.log.add(&mutation).row("after", now()).sync();
        assert_eq!(bench.all(1).await?.len(), usize::from(end.is_none()), "{case}");
        assert_eq!(bench.shipped().end_of(past(1).id).map(|(_, why)| why), end, "{case}");
    }
    Ok(())
}

#[tokio::test]
async fn any_pull_ends_the_window_of_a_node_that_disagreed_with_its_peers() -> Test {
    for mutation in [schema("shop", None, Some(50)), schema("gone", Some(9), None)] {
        let mut bench = Bench::new().await?;
        let (store, host) = (StoreSettings::default(), bench.node.host);
        let baseline = Baseline { ring: vec![host], ..Baseline::default() };
        bench.node.log().cut((&bench.repository, &store), (&past(2), None), host, baseline).await?;
        bench.log.add(&mutation).sync();
        bench.ship().await?;
        assert_eq!(bench.shipped().end_of(past(2).id).map(|(_, why)| why), Some(End::Schema));
    }
    Ok(())
}

#[tokio::test]
async fn a_lost_spool_a_lost_piece_or_a_new_key_never_passes_for_a_whole_log() -> Test {
    let mut bench = Bench::new().await?;
    for key in ["a", "b", "c"] {
        bench.log.row(key, now()).sync();
        bench.ship().await?;
    }
    let pieces = bench.pieces().await;
    bench.store.put(&pieces[2].as_str().into(), "rot".into()).await?;
    assert!(says(bench.repository.verify(&past(1), &Meter::default()).await, "is not what was stored"));
    bench.store.delete(&pieces[1].as_str().into()).await?;
    assert_eq!(bench.all(1).await?, ["a"]);

    bench.back_up(2).await?;
    fs::remove_dir_all(&bench.log.log.spool)?;
    let lost = now();
    bench.log.row("lost", now()).turn().row("d", now()).sync();
    bench.back_up(3).await?;
    bench.log.row("e", now()).sync();
    assert_eq!((bench.all(2).await?, bench.all(3).await?), (vec![], vec!["e".to_owned()]));
    assert!(bench.repository.window(&past(2)).await?.is_some_and(|window| window.to < lost));
    assert_eq!(bench.shipped().since, past(3).id);

    bench.node.log().ship(|_| Ok(Arc::new(on(&bench.store, "shop", Some(&[7; 40]))))).await?;
    assert_eq!(bench.shipped().end_of(past(3).id).map(|(_, why)| why), Some(End::Key));
    Ok(())
}

#[tokio::test]
async fn a_store_that_is_down_a_crash_or_a_late_cut_loses_nothing() -> Test {
    let mut bench = Bench::new().await?;
    bench.log.row("a", now()).turn().row("b", now()).sync();
    assert!(bench.node.log().ship(|_| Err(Error::Store("is down".to_owned()))).await.is_err());
    assert_eq!(bench.shipped().error.as_deref(), Some("the store is down"));
    bench.ship().await?;

    // The piece is stored, and the record is not.
    let record = fs::read(bench.log.log.spool.join(SHIPPED))?;
    bench.log.row("c", now());
    bench.ship().await?;
    fs::write(bench.log.log.spool.join(SHIPPED), record)?;
    bench.log.row("d", now()).sync();
    let cut = bench.node.log().cut_of(&past(1))?;
    bench
        .node
        .log()
        .cut((&bench.repository, &StoreSettings::default()), (&past(1), None), bench.node.host, Baseline::default())
        .await?;
    assert_eq!((bench.all(1).await?.concat(), bench.node.log().cut_of(&past(1))?), ("abccd".to_owned(), cut));
    Ok(())
}

#[tokio::test]
async fn a_damaged_segment_ends_the_window_and_an_unknown_column_is_never_replayed() -> Test {
    let mut bench = Bench::new().await?;
    bench.log.add(&[update(ROWS, "a", now(), "added", b"")]).turn().row("b", now()).put(50, b"rot");
    bench.log.turn().row("c", now()).sync();
    assert!(says(bench.all(1).await, "has a column added that its schema lacks"));
    assert_eq!(bench.shipped().end_of(past(1).id).map(|(_, why)| why), Some(End::Damage));
    Ok(())
}

#[tokio::test]
async fn the_log_goes_with_the_backup_that_it_follows() -> Test {
    let mut bench = Bench::new().await?;
    for (number, key) in [(2, "a"), (3, "b"), (4, "c")] {
        bench.log.row(key, now()).sync();
        bench.back_up(number).await?;
    }
    bench.repository.collect(&past(4), past(3).id.time()).await?;
    assert_eq!(bench.pieces().await.len(), 2);
    assert_eq!(bench.all(3).await?, ["c"]);
    Ok(())
}

#[tokio::test]
async fn the_time_at_which_a_node_got_a_write_decides_also_while_the_store_is_down() -> Test {
    let mut bench = Bench::new().await?;
    let down = async |bench: &Bench| bench.node.log().ship(|_| Err(Error::Store("is down".to_owned()))).await.is_err();
    bench.log.row("from a fast clock", now().after(SECOND * 3600)).sync();
    assert!(down(&bench).await);
    let time = now();
    tokio::time::sleep(SECOND * 11 / 10).await;
    assert!(down(&bench).await);
    bench.log.row("a backfill", time.before(SECOND * 3600)).sync();
    bench.ship().await?;
    assert_eq!(replayed(&bench.repository, &past(1), Moment::At(time)).await?, ["from a fast clock"]);
    Ok(())
}

#[tokio::test]
async fn an_unfinished_entry_holds_the_window_back() -> Test {
    let mut bench = Bench::new().await?;
    let before = bench.shipped().until;
    bench.log.turn().row("a", now()).sync().put(50, b"rot");
    tokio::time::sleep(SECOND * 11 / 10).await;
    bench.ship().await?;
    assert_eq!(bench.repository.window(&past(1)).await?.map(|window| window.to), Some(before));
    Ok(())
}

#[tokio::test]
async fn a_log_that_ended_before_the_snapshot_is_not_replayed() -> Test {
    let mut bench = Bench::new().await?;
    let backup = BackupName { id: BackupId::next(now().after(SECOND * 60), None), ..day(0) };
    bench.cut(&backup).await?;
    bench.log.row("truncated", now()).add(&[update(LOCAL, "local", now(), "truncated_at", &ROWS.to_be_bytes())]).sync();
    bench.upload(&backup).await?;
    bench.ship().await?;
    assert_eq!(replayed(&bench.repository, &backup, Moment::Latest).await?, [""; 0]);
    Ok(())
}

/// It was written by the first release that had backups, and has to open in every later one.
#[tokio::test]
async fn the_log_of_format_1_can_be_replayed() -> Test {
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures/formats");
    let settings = StoreSettings { url: "file:///commit-log-v1".to_owned(), ..StoreSettings::default() };
    let repository = Repository::open(&settings, &Secrets { key: Some(KEY.to_vec()), ..Secrets::default() }, &folder)?;
    assert_eq!(replayed(&repository, &past(1), Moment::Latest).await?, ["a", "b"]);
    assert!(repository.window(&past(1)).await?.is_some());
    Ok(())
}

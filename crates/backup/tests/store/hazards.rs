//! What makes a backup look whole when it is not, or loses one.

use std::{fs, sync::Arc, time::Duration};

use ringwright_backup::{
    BackupName, Meter, Repository, Secrets, Selection, Source, StoreSettings,
    object_store::{ObjectStoreExt, memory::InMemory, path::Path},
};
use ringwright_pod::backup::TableSchema;
use ringwright_vocabulary::{Timestamp, Uid};
use tempfile::TempDir;

use crate::node::*;

fn empty() -> (Arc<InMemory>, Repository, Node) {
    let store = Arc::new(InMemory::new());
    (Arc::clone(&store), on(&store, "shop", Some(KEY)), Node::new(1))
}

async fn largest(store: &InMemory) -> Path {
    objects(store).await.into_iter().max_by_key(|(_, size)| *size).expect("there is an object").0
}

async fn bytes(store: &InMemory) -> usize {
    objects(store).await.values().sum::<u64>() as usize
}

#[tokio::test]
async fn a_name_that_recurs_or_a_component_that_changes_leaves_both_backups_right() -> Test {
    let (_, repository, node) = empty();
    node.flush(1, &noise(1, 2 * MIB)).write("nb-1-big-Statistics.db", b"level 0").back_up(&repository, &day(1)).await?;
    let first = node.files();
    node.flush(1, &noise(2, 2 * MIB)).write("nb-1-big-Statistics.db", b"level 1").back_up(&repository, &day(2)).await?;
    assert!(restored(&repository, &day(1)).await? == first && restored(&repository, &day(2)).await? == node.files());
    Ok(())
}

#[tokio::test]
async fn an_index_with_the_names_and_sizes_of_its_table_is_kept_apart() -> Test {
    let (_, repository, node) = empty();
    let table = node.flush(1, &noise(1, MIB)).files();
    node.write(".by_state/nb-1-big-Data.db", &noise(2, MIB)).write("nb-1-big-SAI+aa+by_price+Meta.db", &noise(3, MIB));
    assert!(node.back_up(&repository, &day(1)).await?.added > 3 * MIB as u64);
    repository.verify(&day(1), &Meter::default()).await?;
    assert!(restored(&repository, &day(1)).await? == table);
    Ok(())
}

#[tokio::test]
async fn only_what_has_changed_or_gone_missing_is_sent() -> Test {
    let (store, repository, node) = empty();
    node.flush(1, &noise(1, 9 * MIB)).back_up(&repository, &day(1)).await?;
    assert_eq!(node.back_up(&repository, &day(2)).await?.added, 0);
    // As after a restore of the volume, every file is another one with the same content.
    assert_eq!(node.flush(1, &noise(1, 9 * MIB)).back_up(&repository, &day(3)).await?.added, 0);
    store.delete(&largest(&store).await).await?;
    assert!(says(repository.verify(&day(3), &Meter::default()).await, "is missing"));
    assert_eq!(node.back_up(&repository, &day(4)).await?.added, 8 * MIB as u64);
    assert!(restored(&repository, &day(4)).await? == node.files());
    Ok(())
}

#[tokio::test]
async fn a_backup_exists_only_once_every_node_has_uploaded() -> Test {
    let ((_, repository, node), other) = (empty(), Node::new(2));
    for one in [&node, &other] {
        one.flush(1, b"rows").snapshot(&day(1));
    }
    node.upload(&repository, &day(1)).await?;
    assert!(says(repository.commit(&day(1), &[node.host, other.host]).await, &other.host.to_string()));
    assert_eq!(repository.list().await?, []);
    other.upload(&repository, &day(1)).await?;
    repository.commit(&day(1), &[node.host, other.host]).await?;
    assert_eq!(repository.list().await?, [day(1)]);
    Ok(())
}

#[tokio::test]
async fn a_table_that_is_created_as_the_backup_begins_is_in_it_with_no_rows() -> Test {
    // These IDs are of 100 ns before the backup began, and of that very time.
    for (id, is_new) in
        [("d3dfffff-1182-11f2-8001-0123456789ab", false), ("d3e00000-1182-11f2-8001-0123456789ab", true)]
    {
        let ((_, repository, node), mut description) = (empty(), description());
        let table = TableSchema { id: id.to_owned(), ..TableSchema::default() };
        description.schema.get_mut("shop").ok_or("no keyspace")?.tables.insert("new".into(), table);
        repository.describe(&day(1), &description).await?;
        let outcome = node.flush(1, b"rows").back_up(&repository, &day(1)).await;
        if is_new {
            outcome?;
            assert_eq!(restored(&repository, &day(1)).await?, node.files());
        } else {
            assert!(says(outcome, "lacks the files of shop.new"));
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_snapshot_that_is_missing_partial_or_rotten_fails() -> Test {
    let (_, repository, node) = empty();
    assert!(says(node.flush(1, b"rows").upload(&repository, &day(1)).await, "lacks the files of shop.rows"));
    fs::remove_file(node.snapshot(&day(2)).join("nb-1-big-Data.db"))?;
    assert!(says(node.upload(&repository, &day(2)).await, "lacks nb-1-big-Data.db"));
    assert!(says(
        node.write("nb-1-big-Data.db", b"rust").back_up(&repository, &day(3)).await,
        "does not match its Digest"
    ));
    assert_eq!(repository.list().await?, []);
    Ok(())
}

#[tokio::test]
async fn collection_beside_a_running_backup_or_long_after_its_time_removes_nothing_needed() -> Test {
    let (store, repository, node) = empty();
    node.flush(1, &noise(1, 2 * MIB)).flush(2, &noise(2, 2 * MIB)).back_up(&repository, &day(1)).await?;
    node.flush(2, &noise(3, 2 * MIB)).back_up(&repository, &day(2)).await?;
    // The very content that is about to be collected comes back.
    node.flush(3, &noise(2, 2 * MIB)).snapshot(&day(3));
    node.upload(&repository, &day(3)).await?;
    repository.collect(&day(2), Timestamp(u64::MAX)).await?;
    repository.commit(&day(3), &[node.host]).await?;
    repository.collect(&day(2), Timestamp(u64::MAX)).await?;
    assert_eq!(repository.list().await?, [day(2), day(3)]);
    repository.collect(&day(3), Timestamp(u64::MAX)).await?;
    assert!(says(repository.collect(&day(2), Timestamp(u64::MAX)).await, "there is no backup"));
    assert!(restored(&repository, &day(3)).await? == node.files());
    assert_eq!((repository.list().await?, bytes(&store).await / MIB), (vec![day(3)], 6));
    Ok(())
}

#[tokio::test]
async fn collection_finishes_what_was_interrupted_and_clears_failed_backups_and_departed_nodes() -> Test {
    let ((store, repository, node), departed) = (empty(), Node::new(2));
    departed.flush(1, &noise(1, MIB)).back_up(&repository, &day(1)).await?;
    node.flush(1, &noise(2, MIB)).back_up(&repository, &day(2)).await?;
    node.flush(1, &noise(3, MIB)).snapshot(&day(3));
    node.upload(&repository, &day(3)).await?;
    node.flush(1, &noise(4, MIB)).back_up(&repository, &day(4)).await?;
    let kept = node.files();
    node.flush(1, &noise(5, MIB)).back_up(&repository, &day(5)).await?;
    // An earlier collection came as far as this.
    store.delete(&format!("shop/cluster/commits/{}", day(2).id).into()).await?;
    assert!(says(repository.commit(&day(3), &[node.host]).await, "cannot be finished"));
    repository.collect(&day(5), day(4).id.time()).await?;
    assert_eq!((repository.list().await?, bytes(&store).await / MIB), (vec![day(4), day(5)], 2));
    let of_others = [1, 2, 3].map(|earlier| format!("backups/{}", day(earlier).id));
    assert!(objects(&*store).await.keys().all(|name| !of_others.iter().any(|other| name.as_ref().contains(other))));
    assert!(restored(&repository, &day(4)).await? == kept);
    Ok(())
}

#[tokio::test]
async fn collection_keeps_to_its_own_prefix_and_cluster_and_stops_at_a_manifest_that_it_cannot_read() -> Test {
    let (store, repository, node) = empty();
    let (neighbour, sibling) = (on(&store, "shop-2", None), BackupName { cluster: Uid::new("cluster-2"), ..day(0) });
    node.flush(1, &noise(1, MIB)).back_up(&neighbour, &day(1)).await?;
    node.back_up(&repository, &sibling).await?;
    node.back_up(&repository, &day(2)).await?;
    node.flush(1, &noise(2, MIB)).back_up(&repository, &day(3)).await?;
    store.put(&format!("shop/cluster/backups/{}/{}", day(2).id, node.host).into(), "{}".into()).await?;
    let before = objects(&*store).await;
    assert!(says(repository.collect(&day(3), Timestamp(0)).await, "damaged"));
    assert_eq!(objects(&*store).await, before);
    repository.collect(&day(3), Timestamp(u64::MAX)).await?;
    neighbour.verify(&day(1), &Meter::default()).await?;
    repository.verify(&sibling, &Meter::default()).await?;
    assert!(says(repository.find(&Source::default()).await, "2 clusters have backups there"));
    assert_eq!(repository.find(&Source { id: Some(sibling.id), ..Source::default() }).await?, sibling);
    Ok(())
}

#[tokio::test]
async fn nothing_is_readable_without_the_key_and_a_new_key_loses_no_old_backup() -> Test {
    let (store, repository, node) = empty();
    node.flush(1, b"a secret row").back_up(&repository, &day(1)).await?;
    for name in objects(&*store).await.keys() {
        let text = String::from_utf8_lossy(&store.get(name).await?.bytes().await?).into_owned();
        assert!(!text.contains("secret") && !text.contains("rows"), "{name}");
    }
    let (keyless, rekeyed) = (on(&store, "shop", None), on(&store, "shop", Some(&[7; 40])));
    assert!(
        says(restored(&keyless, &day(1)).await, "no key was given") && keyless.commit_of(&day(1)).await?.key.is_some()
    );
    assert!(says(restored(&rekeyed, &day(1)).await, "was encrypted with the key whose ID"));
    node.back_up(&rekeyed, &day(2)).await?;
    rekeyed.collect(&day(2), Timestamp(0)).await?;
    let with_line_end = on(&store, "shop", Some(&[KEY, b"\r\n"].concat()));
    assert!(
        restored(&with_line_end, &day(1)).await? == node.files() && restored(&rekeyed, &day(2)).await? == node.files()
    );
    Ok(())
}

#[tokio::test]
async fn a_damaged_chunk_is_named_and_leaves_no_whole_looking_file_and_the_download_resumes() -> Test {
    for key in [None, Some(KEY)] {
        let ((store, _, node), to) = (empty(), TempDir::new()?);
        let repository = on(&store, "shop", key);
        node.flush(1, &noise(1, 9 * MIB)).back_up(&repository, &day(1)).await?;
        let chunk = largest(&store).await;
        let good = store.get(&chunk).await?.bytes().await?;
        store.put(&chunk, [&[!good[0]], &good[1..]].concat().into()).await?;
        assert!(says(download(&repository, &day(1), to.path()).await, chunk.filename().unwrap_or("?")));
        assert!(read(to.path()).keys().all(|name| !name.ends_with("Data.db")));
        store.put(&chunk, good.into()).await?;
        assert!(download(&repository, &day(1), to.path()).await? == node.files());
    }
    Ok(())
}

#[tokio::test]
async fn a_download_that_would_not_fit_writes_nothing() -> Test {
    let ((_, repository, node), to) = (empty(), TempDir::new()?);
    node.flush(1, &noise(1, MIB)).back_up(&repository, &day(1)).await?;
    let refuse = |bytes: u64| Err(format!("no room for {} MiB", bytes >> 20));
    let outcome =
        repository.download(&day(1), &Selection::default(), (0, 1), to.path(), refuse, &Meter::default()).await;
    assert!(says(outcome, "no room for 1 MiB") && fs::read_dir(to.path())?.count() == 0);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn an_upload_keeps_to_its_rate_and_resumes_where_it_was_cut_off() -> Test {
    let (folder, node) = (TempDir::new()?, Node::new(1));
    let settings =
        StoreSettings { url: "file:///x".to_owned(), bytes_per_second: Some(MIB as u64), ..StoreSettings::default() };
    let open = || Repository::open(&settings, &Secrets::default(), folder.path());
    (0..10).for_each(|generation| _ = node.flush(generation, &noise(generation.into(), MIB)));
    node.snapshot(&day(1));
    // The clock is the test's own, and stands still while a disk is busy.
    let within = async |seconds| {
        tokio::time::timeout(Duration::from_secs_f64(seconds), node.upload(&open()?, &day(1))).await.ok().transpose()
    };
    assert!(within(5.5).await?.is_none() && within(5.5).await?.is_some());
    open()?.commit(&day(1), &[node.host]).await?;
    assert!(restored(&open()?, &day(1)).await? == node.files());
    Ok(())
}

#[test]
fn no_client_is_built_without_its_credentials_or_its_key() {
    let open = |url: &str, encrypted| {
        Repository::open(
            &StoreSettings { url: url.to_owned(), encrypted, ..StoreSettings::default() },
            &Secrets::default(),
            "/".as_ref(),
        )
    };
    for (url, name) in [
        ("s3://b", "AWS_ACCESS_KEY_ID"),
        ("gs://b", "GOOGLE_SERVICE_ACCOUNT_KEY"),
        ("az://b", "AZURE_STORAGE_ACCOUNT_KEY"),
    ] {
        assert!(says(open(url, false), name));
    }
    assert!(
        says(open("file:///tmp", true), "encryption key is missing")
            && says(open("file:///a/../b", false), "plain folders")
    );
    assert!(says(Repository::on(Arc::new(InMemory::new()), "".into(), Some(b"hunter2")), "under 32 bytes"));
}

/// It was written by the first release that had backups, and has to open in every later one.
#[tokio::test]
async fn format_1_can_be_restored() -> Test {
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures/formats");
    let settings = StoreSettings { url: "file:///backups-v1".to_owned(), ..StoreSettings::default() };
    let open = |key: Option<&[u8]>| {
        Repository::open(&settings, &Secrets { key: key.map(<[u8]>::to_vec), ..Secrets::default() }, &folder)
    };
    let node = Node::new(1);
    node.flush(1, b"the rows");
    for backup in [day(1), day(2)] {
        assert!(restored(&open(Some(KEY))?, &backup).await? == node.files());
        assert_eq!(open(Some(KEY))?.contents(&backup).await?.description, description());
    }
    assert!(restored(&open(None)?, &day(1)).await.is_ok() && restored(&open(None)?, &day(2)).await.is_err());
    Ok(())
}

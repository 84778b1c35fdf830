//! The same on real servers, on loopback.

use std::net::{Ipv4Addr, TcpListener};

use ringwright_backup::{Meter, Repository, Secrets, StoreSettings};
use ringwright_lab::stores::{BUCKET, Server};
use ringwright_vocabulary::Timestamp;

use crate::node::*;

async fn goes_round(server: Server, scheme: &str, [no_bucket, wrong_key]: [&str; 2]) -> Test {
    let credentials =
        server.credentials.iter().map(|(name, value)| ((*name).to_owned(), format!("{value}\n").into_bytes()));
    let secrets = Secrets { credentials: credentials.collect(), key: Some(KEY.to_vec()) };
    let open = |bucket: &str, endpoint: &str, secrets: &Secrets| {
        let (url, endpoint) = (format!("{scheme}://{bucket}/team a/shop"), Some(endpoint.to_owned()));
        Repository::open(&StoreSettings { url, endpoint, ..StoreSettings::default() }, secrets, "/".as_ref())
    };
    let (repository, node) = (open(BUCKET, &server.endpoint, &secrets)?, Node::new(1));
    node.flush(1, &noise(1, 9 * MIB)).flush(2, b"old").back_up(&repository, &day(1)).await?;
    node.flush(2, b"new").snapshot(&day(2));

    let mut expired = secrets.clone();
    expired.credentials.insert(server.credentials[1].0.to_owned(), b"ZXhwaXJlZA==".to_vec());
    assert!(says(node.upload(&open(BUCKET, &server.endpoint, &expired)?, &day(2)).await, wrong_key));
    assert!(says(node.upload(&open("other", &server.endpoint, &secrets)?, &day(2)).await, no_bucket));
    let closed = format!("http://{}", TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?);
    assert!(says(node.upload(&open(BUCKET, &closed, &secrets)?, &day(2)).await, "Connection refused"));

    node.upload(&repository, &day(2)).await?;
    assert!(repository.commit(&day(2), &[node.host]).await?.added < 100);
    repository.collect(&day(2), Timestamp(u64::MAX)).await?;
    repository.verify(&day(2), &Meter::default()).await?;
    assert!(repository.list().await? == [day(2)] && restored(&repository, &day(2)).await? == node.files());
    Ok(())
}

#[tokio::test]
async fn minio_takes_backups_and_its_refusals_are_told() -> Test {
    goes_round(Server::minio(Ipv4Addr::LOCALHOST.into()).await?, "s3", ["NoSuchBucket", "SignatureDoesNotMatch"]).await
}

#[tokio::test]
async fn azurite_takes_backups_and_its_refusals_are_told() -> Test {
    goes_round(Server::azurite().await?, "az", ["ContainerNotFound", "AuthorizationFailure"]).await
}

#[tokio::test]
async fn a_store_that_takes_a_request_and_never_answers_is_given_up() -> Test {
    let listener = tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let credentials = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"].map(|name| (name.to_owned(), b"static".to_vec()));
    let endpoint = Some(format!("http://{}", listener.local_addr()?));
    let settings = StoreSettings { url: format!("s3://{BUCKET}"), endpoint, ..StoreSettings::default() };
    let repository =
        Repository::open(&settings, &Secrets { credentials: credentials.into(), key: None }, "/".as_ref())?;
    let stall = async {
        let (connection, _) = listener.accept().await?;
        connection.readable().await?;
        tokio::time::pause();
        std::io::Result::Ok(connection)
    };
    let (listed, _kept_open) = tokio::join!(repository.list(), stall);
    assert!(says(listed, "deadline has elapsed"));
    Ok(())
}

//! Prints a node's view of its ring, through Jolokia.
//!
//! ```sh
//! JOLOKIA_USER=… JOLOKIA_PASSWORD=… cargo run --example ring -- ADDRESS
//! ```

use std::{env, error::Error};

use ringwright_node::{Credentials, Http, NodeClient, Target, jolokia::Jolokia};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let mut node = Target::new(env::args().nth(1).ok_or("name a node's address")?.parse()?);
    if let (Ok(user), Ok(password)) = (env::var("JOLOKIA_USER"), env::var("JOLOKIA_PASSWORD")) {
        node = node.with_credentials(Credentials::new(user, password));
    }
    for peer in Jolokia::new(Http::new()?).ring(&node).await?.peers {
        println!("{} {} {:?} {}", peer.host, peer.address, peer.state, if peer.alive { "up" } else { "down" });
    }
    Ok(())
}

//! Where the servers in this pod are reached.

use std::{
    net::{IpAddr, Ipv4Addr, SocketAddr},
    time::Duration,
};

use ringwright_pod::CQL_PORT;

pub fn loopback(port: u16) -> SocketAddr {
    (Ipv4Addr::LOCALHOST, port).into()
}

pub fn accepts_clients(address: IpAddr) -> bool {
    std::net::TcpStream::connect_timeout(&SocketAddr::new(address, CQL_PORT), Duration::from_secs(1)).is_ok()
}

//! Bounds the connections that have shown no certificate.

use std::{cmp::Reverse, collections::HashMap, net::IpAddr};

use tokio::sync::oneshot;

const PLACES: usize = 256;

/// The open connections, oldest first.
#[derive(Default)]
pub struct Strangers(Vec<(IpAddr, oneshot::Sender<()>)>);

impl Strangers {
    /// Takes a connection, which has to end once the result resolves, and gives up its place by dropping that.
    ///
    /// If newcomers were turned away instead, whoever held every place could fail the kubelet's probe.
    pub fn admit(&mut self, from: IpAddr) -> oneshot::Receiver<()> {
        self.0.retain(|(_, connection)| !connection.is_closed());
        if self.0.len() >= PLACES {
            let mut held = HashMap::<IpAddr, usize>::new();
            self.0.iter().for_each(|(address, _)| *held.entry(*address).or_default() += 1);
            let greediest = self.0.iter().enumerate().min_by_key(|(_, (address, _))| Reverse(held.get(address)));
            if let Some((oldest, _)) = greediest {
                self.0.remove(oldest);
            }
        }
        let (sender, receiver) = oneshot::channel();
        self.0.push((from, sender));
        receiver
    }
}

#[cfg(test)]
mod tests {
    use oneshot::error::TryRecvError;

    use super::*;

    #[test]
    fn a_flood_displaces_only_its_own_connections() {
        let mut strangers = Strangers::default();
        let mut probe = strangers.admit([127, 0, 0, 1].into());
        let mut flood: Vec<_> = (0..1000).map(|_| strangers.admit([127, 0, 0, 2].into())).collect();
        let open = flood.iter_mut().filter_map(|one| one.try_recv().err()).filter(|why| *why == TryRecvError::Empty);
        assert_eq!((probe.try_recv(), open.count()), (Err(TryRecvError::Empty), PLACES - 1));
    }
}

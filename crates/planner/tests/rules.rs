//! The rules that stand alone: splitting racks, and the gate on every start.

use std::net::IpAddr;

use proptest::{prelude::*, test_runner::RngSeed};
use ringwright_planner::{HostId, Ledger, Pins, Source, Uid, split_racks};
use ringwright_pod::{
    Grant, Home, Identity, Marker, Role, Roster, Run, Start, Ticket, Volume, next_marker, start_rule,
};

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn racks_share_every_node_within_one_of_each_other_remainder_first(nodes in 0..5000_u32, racks in 1..64_u32) {
        let sizes = split_racks(nodes, racks);
        prop_assert_eq!((sizes.iter().sum::<u32>(), sizes.len()), (nodes, racks as usize));
        prop_assert!(sizes.is_sorted_by(|a, b| a >= b) && sizes[0] - sizes[sizes.len() - 1] <= 1);
    }
}

const HOST: HostId = HostId::from_u128(1);
const HERE: IpAddr = IpAddr::V4(std::net::Ipv4Addr::new(127, 0, 0, 1));
const THERE: IpAddr = IpAddr::V4(std::net::Ipv4Addr::new(127, 0, 0, 2));

fn cluster(id: &str) -> Identity {
    Identity::new(Uid::new(id), Pins::default())
}

fn marked(role: Role) -> Volume {
    Volume::Marked(Marker::new(cluster("ours"), role, &Home::default()))
}

fn roster() -> Roster {
    Ledger::new(Source::default(), Some(cluster("ours"))).roster()
}

/// What a launcher in run `now` does.
fn launch(volume: Volume, roster: &Roster, ticket: Option<(&str, Grant)>) -> Option<Start> {
    let (run, ticket) =
        (Uid::new("now"), ticket.map(|(run, grant)| Ticket::new(Uid::new(run), cluster("ours"), grant)));
    let run = Run { id: &run, home: &Home::default(), address: HERE, owns_address: true };
    let volume = next_marker(&volume, run, ticket.as_ref()).map_or(volume, Volume::Marked);
    start_rule(&volume, run, roster, ticket.as_ref()).ok()
}

fn join(seed: IpAddr) -> Grant {
    Grant::Join { seeds: vec![seed], allocation_factor: 3 }
}

#[test]
fn a_member_starts_by_itself_unless_it_is_foreign_retired_or_at_anothers_address() {
    let member = || marked(Role::Member(HOST));
    assert_eq!(launch(member(), &roster(), None), Some(Start::Member));
    let objections: [fn(&mut Roster); 5] = [
        |roster| roster.cluster = Some(Uid::new("theirs")),
        |roster| roster.cluster = None,
        |roster| roster.retired.push(HOST),
        |roster| roster.addresses.push((HostId::from_u128(2), HERE)),
        |roster| roster.reserved.push(HERE),
    ];
    for object in objections {
        let mut roster = roster();
        object(&mut roster);
        assert_eq!(launch(member(), &roster, None), None, "{roster:?}");
    }
}

#[test]
fn anything_else_needs_a_ticket_for_this_very_run() {
    let resume = Grant::Resume { host: HOST };
    for (volume, grant) in
        [(Volume::Empty, join(THERE)), (marked(Role::Joining), join(THERE)), (marked(Role::Leaving(HOST)), resume)]
    {
        assert_eq!(launch(volume.clone(), &roster(), None), None);
        assert_eq!(launch(volume.clone(), &roster(), Some(("earlier", grant.clone()))), None);
        assert!(launch(volume, &roster(), Some(("now", grant))).is_some());
    }
}

#[test]
fn no_ticket_starts_a_node_without_its_data_or_as_its_own_seed() {
    let gutted = Volume::Gutted(Marker::new(cluster("ours"), Role::Member(HOST), &Home::default()));
    for (volume, grant) in [
        (Volume::Empty, join(HERE)),
        (Volume::Empty, Grant::Stay { host: HOST }),
        (Volume::Unmarked, join(THERE)),
        (gutted, join(THERE)),
    ] {
        assert_eq!(launch(volume, &roster(), Some(("now", grant))), None);
    }
}

//! Creating roles, and keeping them as they are declared.

use ringwright_sim::{
    Failure, Fault, Scenario, Sim,
    planner::{
        Goal,
        declared::{DeclaredKeyspace, DeclaredRole, Permission, Reason, Right},
    },
};

use super::version;
use crate::common::*;

fn may(permission: Permission) -> Right {
    Right::On(permission, "shop".into(), None)
}

fn app() -> DeclaredRole {
    DeclaredRole::new("app", [may(Permission::Select), may(Permission::Modify)])
}

fn with(roles: impl IntoIterator<Item = DeclaredRole>) -> Goal {
    roles.into_iter().fold(zones(3).with_keyspace(DeclaredKeyspace::new("shop", [("dc1", 3)])), Goal::with_role)
}

fn declare(sim: &mut Sim, roles: impl IntoIterator<Item = DeclaredRole>) -> Test {
    sim.edit(with(roles));
    settles_at(sim, 3).map(drop)
}

fn having(role: DeclaredRole) -> Result<Sim, Failure> {
    let mut sim = running(with([])).start();
    declare(&mut sim, [role])?;
    Ok(sim)
}

/// Empty if there is no such role.
fn rights(sim: &Sim, role: &str) -> Vec<String> {
    sim.world().accounts().roles.get(role).iter().flat_map(|view| &view.rights).map(ToString::to_string).collect()
}

fn password(sim: &Sim) -> Option<u64> {
    sim.world().accounts().passwords.get("app").copied()
}

fn secret(sim: &Sim) -> Option<u64> {
    sim.world().accounts().secrets.get("app").copied()
}

fn reason(sim: &Sim, resource: &str) -> Option<Reason> {
    sim.declared_report().roles.get(resource).map(|standing| standing.reason)
}

const DECLARED: [&str; 2] = ["SELECT on shop", "MODIFY on shop"];

#[test]
fn one_that_is_declared_with_its_cluster_never_has_another_password_than_its_secret_whatever_fails() -> Test {
    let scenario = Scenario::new(with([app()])).with_invariant("the Secret logs in", |world| {
        let accounts = world.accounts();
        let is_right = accounts.passwords.get("app").is_none_or(|held| accounts.secrets.get("app") == Some(held));
        if is_right { Ok(()) } else { Err("the role has another password".to_owned()) }
    });
    let mut sim = scenario.start();
    settles_at(&mut sim, 3)?;
    assert_eq!(rights(&sim, "app"), DECLARED);
    assert_eq!((password(&sim).is_some(), reason(&sim, "app")), (true, Some(Reason::Settled)));
    scenario.verify(20, 0, |_, _| {}).map(drop)
}

#[test]
fn a_grant_waits_for_its_table_and_holds_up_no_other() -> Test {
    let orders = Right::On(Permission::Modify, "shop".into(), Some("orders".into()));
    let mut sim = having(DeclaredRole::new("app", [orders, may(Permission::Select)]))?;
    assert_eq!((rights(&sim, "app"), reason(&sim, "app")), (vec!["SELECT on shop".into()], Some(Reason::Waiting)));
    sim.set_tables("shop", [table("orders", DAY, 1)]);
    settles_at(&mut sim, 3)?;
    assert_eq!((rights(&sim, "app").len(), reason(&sim, "app")), (2, Some(Reason::Settled)));
    Ok(())
}

#[test]
fn a_role_goes_with_its_resource_only_if_that_asked_for_it_and_has_created_it() -> Test {
    for (drops, existed) in [(false, false), (false, true), (true, true), (true, false)] {
        let (mut sim, mut role) = (running(with([])).start(), app());
        if existed {
            sim.accounts_mut().add("app", 7);
            sim.accounts_mut().secrets.insert("app".into(), 8);
        }
        (role.drops, role.takes_over) = (drops, true);
        declare(&mut sim, [role])?;
        declare(&mut sim, [])?;
        let expected: &[_] = if drops && !existed { &[] } else { &DECLARED };
        assert_eq!(rights(&sim, "app"), expected, "drops: {drops}, existed: {existed}");
        assert!(sim.ledger().is_some_and(|ledger| ledger.roles.is_empty()));
    }
    Ok(())
}

#[test]
fn the_ledger_finishes_a_deletion_that_the_operator_did_not_see() -> Test {
    let scenario = Scenario::new(with([])).starting_from(with([dropping()]));
    let undisturbed = scenario.run(&[])?;
    assert_eq!(count(&undisturbed, "dropRole"), 1);
    for passes in 0..undisturbed.passes.len() {
        let mut sim = scenario.start();
        pass(&mut sim, passes)?;
        sim.inject(Fault::Crash, 0);
        settles_at(&mut sim, 3)?;
        assert!(sim.ledger().is_some_and(|ledger| ledger.pending == Default::default()), "after {passes} passes");
    }

    scenario.verify(20, 0, |_, _| {}).map(drop)
}

#[test]
fn only_what_we_granted_is_revoked_and_what_someone_revoked_comes_back() -> Test {
    let mut sim = having(app())?;
    let view = sim.accounts_mut().roles.get_mut("app").unwrap();
    view.rights.insert(may(Permission::Alter));
    view.rights.remove(&may(Permission::Select));
    declare(&mut sim, [DeclaredRole::new("app", [may(Permission::Select)])])?;
    assert_eq!(rights(&sim, "app"), ["SELECT on shop", "ALTER on shop"]);
    assert!(sim.declared_report().roles["app"].message.contains("from elsewhere ALTER on shop"));
    Ok(())
}

#[test]
fn a_role_that_exists_is_taken_over_only_on_request() -> Test {
    let (mut sim, mut role) = (running(with([])).start(), app());
    sim.accounts_mut().add("app", 7);
    sim.accounts_mut().secrets.insert("app".into(), 8);
    declare(&mut sim, [role.clone()])?;
    assert_eq!(
        (password(&sim), rights(&sim, "app").len(), reason(&sim, "app")),
        (Some(7), 0, Some(Reason::RoleExists))
    );
    role.takes_over = true;
    declare(&mut sim, [role])?;
    assert_eq!((password(&sim), rights(&sim, "app").len(), reason(&sim, "app")), (Some(8), 2, Some(Reason::Settled)));
    Ok(())
}

#[test]
fn no_superuser_is_taken_over_or_joined() -> Test {
    let mut sim = running(with([])).start();
    sim.accounts_mut().add("admin", 7).superuser = true;
    sim.accounts_mut().add("deputy", 7).rights.insert(Right::Role("admin".into()));
    for name in ["admin", "deputy", "cassandra"] {
        let mut role = DeclaredRole::new(name, []);
        role.takes_over = true;
        sim.accounts_mut().secrets.insert(name.into(), 8);
        declare(&mut sim, [role, DeclaredRole::new("app", [Right::Role(name.into())])])?;
        assert_eq!((reason(&sim, name), rights(&sim, "app").len()), (Some(Reason::Unsupported), 0));
        assert_ne!(sim.world().accounts().passwords.get(name), Some(&8));
    }
    Ok(())
}

#[test]
fn the_older_of_two_resources_has_the_role() -> Test {
    let (mut older, mut newer) = (app(), DeclaredRole::new("app", [may(Permission::Drop)]));
    older.declaration.source = version(1, 1);
    (newer.declaration.resource, newer.declaration.source, newer.takes_over) = ("a-copy".into(), version(2, 1), true);
    let mut sim = running(with([])).start();
    declare(&mut sim, [newer, older])?;
    assert_eq!(rights(&sim, "app"), DECLARED);
    assert_eq!((password(&sim), reason(&sim, "a-copy")), (secret(&sim), Some(Reason::Duplicate)));
    Ok(())
}

#[test]
fn a_missing_secret_changes_no_password_and_a_new_one_does() -> Test {
    let mut sim = having(app())?;
    let before = password(&sim);
    sim.accounts_mut().secrets.clear();
    for loses_ledger in [false, true] {
        if loses_ledger {
            sim.delete_ledger();
        }
        settles_at(&mut sim, 3)?;
        assert_eq!((password(&sim), secret(&sim)), (before, None));
        assert!(reason(&sim, "app").is_some_and(Reason::is_refusal));
    }
    let mut sim = having(app())?;
    sim.accounts_mut().secrets.insert("app".into(), 8);
    settles_at(&mut sim, 3)?;
    assert_eq!((password(&sim), reason(&sim, "app")), (Some(8), Some(Reason::Settled)));
    Ok(())
}

#[test]
fn after_a_lost_ledger_a_role_is_ours_again_by_its_password_and_is_never_dropped() -> Test {
    let mut sim = having(dropping())?;
    sim.delete_ledger();
    settles_at(&mut sim, 3)?;
    assert_eq!(reason(&sim, "app"), Some(Reason::Settled));
    declare(&mut sim, [])?;
    assert_eq!(rights(&sim, "app"), DECLARED);
    Ok(())
}

#[test]
fn two_logins_share_the_grants_of_a_group_in_whichever_order_they_are_declared() -> Test {
    let mut group = app();
    group.login = false;
    let member = |name: &str| DeclaredRole::new(name, [Right::Role("app".into())]);
    let mut sim = having(member("blue"))?;
    assert_eq!(reason(&sim, "blue"), Some(Reason::Waiting));
    declare(&mut sim, [member("blue"), member("green"), group])?;
    assert_eq!([rights(&sim, "blue"), rights(&sim, "green")], [["membership of app"]; 2]);
    assert_eq!((password(&sim), secret(&sim)), (None, None));
    Ok(())
}

fn dropping() -> DeclaredRole {
    let mut role = app();
    role.drops = true;
    role
}

#[test]
fn a_copy_of_the_cluster_without_the_resources_drops_no_role() -> Test {
    let mut sim = having(dropping())?;
    sim.copy_elsewhere();
    let mut goal = with([]);
    goal.separate_copy = Some(sim.world().goal().source.uid.clone());
    sim.edit(goal);
    assert_eq!(count(&settles_at(&mut sim, 3)?, "separate"), 3);
    assert_eq!(rights(&sim, "app"), DECLARED);
    Ok(())
}

#[test]
fn a_change_to_retain_counts_while_the_cluster_is_stopped() -> Test {
    let mut sim = having(dropping())?;
    for mut goal in [with([dropping()]), with([app()]), with([])] {
        goal.stopped = true;
        sim.edit(goal);
        sim.settle()?;
    }
    declare(&mut sim, [])?;
    assert_eq!(rights(&sim, "app"), DECLARED);
    Ok(())
}

#[test]
fn a_role_that_another_resource_declares_is_not_dropped() -> Test {
    let (mut sim, mut renamed) = (having(dropping())?, app());
    let before = password(&sim);
    renamed.declaration.resource = "renamed".into();
    sim.accounts_mut().secrets.extend(before.map(|password| ("renamed".into(), password)));
    declare(&mut sim, [renamed])?;
    assert_eq!(
        (password(&sim), count(sim.outcome(), "dropRole"), reason(&sim, "renamed")),
        (before, 0, Some(Reason::Settled))
    );
    Ok(())
}

#[test]
fn a_role_that_someone_makes_just_before_we_would_is_theirs() -> Test {
    let mut sim = running(with([])).start();
    sim.edit(with([dropping()]));
    sim.run_until(|sim| sim.ledger().is_some_and(|ledger| !ledger.roles.is_empty()))?;
    sim.accounts_mut().add("app", 7);
    settles_at(&mut sim, 3)?;
    assert_eq!(reason(&sim, "app"), Some(Reason::RoleExists));
    declare(&mut sim, [])?;
    assert_eq!(password(&sim), Some(7));
    Ok(())
}

#[test]
fn what_a_role_had_when_it_was_taken_over_is_never_revoked() -> Test {
    let (mut sim, mut role) = (running(with([])).start(), app());
    sim.accounts_mut().add("app", 7).rights.insert(may(Permission::Select));
    sim.accounts_mut().secrets.insert("app".into(), 8);
    role.takes_over = true;
    declare(&mut sim, [role])?;
    declare(&mut sim, [DeclaredRole::new("app", [])])?;
    assert_eq!(rights(&sim, "app"), ["SELECT on shop"]);
    Ok(())
}

#[test]
fn a_group_is_taken_up_again_unless_that_would_give_its_members_more() -> Test {
    let mut group = app();
    group.login = false;
    let mut sim = having(group.clone())?;
    for expected in [Reason::Settled, Reason::RoleExists] {
        declare(&mut sim, [])?;
        declare(&mut sim, [group.clone()])?;
        assert_eq!(reason(&sim, "app"), Some(expected));
        group.rights.insert(may(Permission::Drop));
    }
    Ok(())
}

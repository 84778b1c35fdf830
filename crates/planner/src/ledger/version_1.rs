//! Turns a ledger of format 1 into one of format 2.

use serde_json::{Value, json};

/// Format 1 kept a set of hosts for each kind of owed work, and the tries in a list of their own.
pub(super) fn migrate(mut ledger: Value) -> Value {
    let open_task =
        list(&ledger["tasks"]).find(|run| run["queued"] == true && run["end"].is_null()).map(|run| &run["id"]);
    let mut pending = owed(&ledger);
    let tries: Vec<_> = list(&ledger["attempts"]).filter_map(|one| attempt(one, open_task, &pending)).collect();
    pending.extend(tries);

    let upgrade = ledger["upgrade"].as_object().map(|upgrade| {
        let running = upgrade.get("running").filter(|series| !series.is_null());
        json!({"tag": upgrade.get("tag"), "phase": running.map_or(json!("mixed"), |series| json!({"all": series}))})
    });
    let changed = [
        ("version", json!(2)),
        ("change", change(&ledger)),
        ("deadMember", ledger["rescue"].clone()),
        ("budgetClosed", json!(ledger["guarded"] == true)),
        ("upgrade", json!(upgrade)),
        ("logins", json!({"secured": ledger["auth"]["secured"], "replication": ledger["auth"]["replication"]})),
        ("pending", json!(pending)),
    ];
    ledger.as_object_mut().into_iter().for_each(|all| all.extend(changed.clone().map(|(key, new)| (key.into(), new))));
    let runs = ledger.get_mut("tasks").and_then(Value::as_array_mut).into_iter().flatten();
    for run in runs.filter_map(Value::as_object_mut) {
        let queued = run.remove("queued");
        run.extend(queued.map(|queued| ("heavy".to_owned(), queued)));
    }
    ledger
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn change(ledger: &Value) -> Value {
    let old = &ledger["change"];
    let join = |phase| {
        let addresses = &ledger["joinerAddresses"];
        json!({"kind": "join", "slot": old["slot"], "phase": phase, "spare": old["spare"], "addresses": addresses})
    };
    let decommission = |phase, host| json!({"kind": "decommission", "slot": old["slot"], "host": host, "phase": phase});
    match old["kind"].as_str() {
        Some("join") if old["ticketed"] == true => join("ticketed"),
        Some("join") => join("recorded"),
        Some("abandonment") => join("abandoned"),
        Some("departure") if old["left"] == true => decommission("left", old.get("host")),
        Some("departure") if old["sent"] == true => decommission("sent", old.get("host")),
        Some("departure") => decommission("recorded", old.get("host")),
        Some("retirement") => decommission("retired", list(&ledger["retired"]).last()),
        _ => old.clone(),
    }
}

fn owed(ledger: &Value) -> Vec<Value> {
    let sets = [
        ("cleanup", &ledger["cleanups"]),
        ("repair", &ledger["repairs"]),
        ("repairRoles", &ledger["auth"]["repairs"]),
        ("snapshot", &ledger["upgrade"]["snapshots"]),
        ("upgradeSstables", &ledger["rewrites"]),
        ("forgetPeers", &ledger["stalePeers"]),
    ];
    let rebuilds =
        ledger["rebuilds"].as_object().into_iter().flatten().map(|(name, hosts)| ("rebuild", Some(name), hosts));
    let all = sets.into_iter().map(|(kind, hosts)| (kind, None, hosts)).chain(rebuilds);
    let entry = |(kind, scope, hosts)| json!({"kind": kind, "scope": scope, "hosts": hosts});
    all.filter(|(.., hosts)| list(hosts).next().is_some()).map(entry).collect()
}

/// An entry for one try, unless that was at owed work which is no longer `owed`.
fn attempt(old: &Value, open_task: Option<&Value>, owed: &[Value]) -> Option<Value> {
    let (kind, of) = (old["work"]["kind"].as_str().unwrap_or_default(), &old["work"]["of"]);
    let (roles, none) = (json!("system_auth"), &Value::Null);
    let (kind, scope, host, is_debt) = match kind {
        "cleanup" | "repair" | "snapshot" | "forgetPeers" => (kind, none, of, true),
        "repairAuth" => ("repairRoles", none, of, true),
        "rewrite" => ("upgradeSstables", none, of, true),
        "rebuild" => (kind, &of[1], &of[0], true),
        "remove" => ("removeNode", none, of, false),
        "banish" => ("assassinate", of, none, false),
        "replicate" => ("alterKeyspace", of, none, false),
        "replicateAuth" => ("alterKeyspace", &roles, none, false),
        "task" => (kind, open_task?, of, false),
        _ => (kind, none, of, false),
    };
    let is_it =
        |one: &Value| one["kind"] == kind && one["scope"] == *scope && list(&one["hosts"]).any(|one| one == host);
    let hosts: Vec<_> = Some(host).filter(|host| !host.is_null()).into_iter().collect();
    (!is_debt || owed.iter().any(is_it)).then(|| json!({"kind": kind, "scope": scope, "hosts": hosts, "attempt": old}))
}

//! When certificates change, and in which order. Nodes take up a change one by one, and have to accept each other
//! throughout: a CA is trusted by all before any shows a certificate from it, and until none does.

use std::collections::BTreeSet;

use ringwright_planner::Uid;

use super::{
    authority::{Authority, YEAR, is_generated, is_own},
    material::Material,
};
use crate::Error;

/// A generated CA gets its successor at the first renewal within this time of its end.
const SUCCESSION: i64 = 3 * YEAR;
/// This close to its end, a certificate is replaced even if a node has not loaded the new CA.
const LAST_CALL: i64 = 600;
/// How far the clocks of two operators may differ before one takes a new certificate for too long-lived.
const SLACK: i64 = 60;

/// What a generated keystore should hold at `now`. Times are in seconds.
pub(crate) fn generated(
    present: Option<&Material>,
    names: &BTreeSet<String>,
    copy: Option<&Uid>,
    lifetime: i64,
    now: i64,
) -> Result<Material, Error> {
    let lasting = present
        .and_then(|present| present.authority.clone())
        .filter(|ca| ca.certificate.expires >= now + lifetime && is_own(&ca.certificate.subject, copy));
    let mut authority = lasting.map_or_else(|| Authority::generate(copy, now), Ok)?;
    let good = present.filter(|Material { leaf, .. }| {
        let left = leaf.certificate.expires - now;
        is_generated(&leaf.certificate)
            && is_own(&leaf.certificate.issuer, copy)
            && leaf.certificate.names == *names
            && (lifetime / 3..=lifetime + SLACK).contains(&left)
    });
    let Some(Material { leaf, trusted, .. }) = good else {
        let leaf = authority.issue(names, now, lifetime)?;
        return Ok(Material { trusted: vec![authority.certificate.clone()], leaf, authority: Some(authority) });
    };
    // Clients then have until the next renewal to learn of the successor.
    if authority.certificate.expires < now + SUCCESSION && leaf.certificate.expires > now + lifetime * 2 / 3 {
        authority = Authority::generate(copy, now)?;
    }
    let mut trusted: Vec<_> = trusted.iter().filter(|ca| ca.subject == leaf.certificate.issuer).cloned().collect();
    trusted.extend(Some(authority.certificate.clone()).filter(|ca| !trusted.contains(ca)));
    Ok(Material { trusted, leaf: leaf.clone(), authority: Some(authority) })
}

/// The next content on the way to `wanted`, if it is time for one. `all_loaded` is whether every node has `present`.
pub(crate) fn next(present: Option<&Material>, wanted: Material, all_loaded: bool, now: i64) -> Option<Material> {
    let Some(present) = present else { return Some(wanted) };
    // A generated CA is kept for as long as its certificate is shown, so that a change can be taken back.
    let kept = present.authority.clone().filter(|_| present.leaf != wanted.leaf);
    let mut next = Material { authority: wanted.authority.clone().or(kept), ..present.clone() };
    next.trusted.extend(wanted.trusted.iter().filter(|ca| !present.trusted.contains(ca)).cloned());
    if next != *present {
        return Some(next);
    }
    if present.leaf != wanted.leaf {
        let (old, new) = (&present.leaf.certificate, &wanted.leaf.certificate);
        let same_issuer = old.issuer_key.is_some() && (&old.issuer, &old.issuer_key) == (&new.issuer, &new.issuer_key);
        let is_safe = same_issuer || all_loaded || old.expires < now + LAST_CALL;
        return is_safe.then_some(Material { leaf: wanted.leaf, authority: wanted.authority, ..next });
    }
    next.trusted.retain(|ca| wanted.trusted.contains(ca));
    (all_loaded && next != *present).then_some(next)
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Secret;

    use super::*;

    const NAME: &str = "shop-nodes.prod.svc";
    const DAY: i64 = 86_400;

    fn wanted(present: Option<&Material>, lifetime: i64, now: i64) -> Material {
        generated(present, &[NAME.to_owned()].into(), None, lifetime, now).unwrap()
    }

    fn accepts(node: &Material, peer: &Material) -> bool {
        node.trusted.iter().any(|ca| ca.subject == peer.leaf.certificate.issuer)
    }

    #[test]
    fn for_thirty_years_nothing_expires_and_a_client_that_is_months_behind_is_served() {
        let mut history = vec![wanted(None, YEAR, 0)];
        for now in (0..30 * YEAR).step_by(30 * DAY as usize) {
            let present = history.last().unwrap();
            let new = next(Some(present), wanted(Some(present), YEAR, now), true, now).unwrap_or(present.clone());
            assert!(new.leaf.certificate.expires > now + 60 * DAY && new.trusted.len() <= 2);
            assert!(new.trusted.iter().all(|ca| ca.expires > now));
            assert!(history.iter().rev().take(4).all(|old| accepts(old, &new)) && accepts(&new, present));
            history.push(new);
        }
        assert!(!accepts(history.last().unwrap(), &history[0]));
    }

    #[test]
    fn another_ca_takes_three_steps_and_each_waits_for_every_node() {
        let (mut present, supplied) = (wanted(None, YEAR, 0), Material { authority: None, ..wanted(None, YEAR, 0) });
        for step in 0..3 {
            assert_eq!(next(Some(&present), supplied.clone(), false, 0).is_some(), step == 0);
            let new = next(Some(&present), supplied.clone(), true, 0).unwrap();
            assert!(accepts(&present, &new) && accepts(&new, &present));
            present = new;
        }
        assert!(present == supplied && next(Some(&present), supplied, true, 0).is_none());
    }

    #[test]
    fn a_move_to_a_supplied_ca_can_be_taken_back_until_its_certificate_is_shown() {
        let (first, supplied) = (wanted(None, YEAR, 0), Material { authority: None, ..wanted(None, YEAR, 0) });
        let begun = next(Some(&first), supplied, false, 0).unwrap();
        assert!(next(Some(&begun), wanted(Some(&begun), YEAR, 0), true, 0).unwrap() == first);
    }

    #[test]
    fn a_separated_copy_ends_up_sharing_no_ca_with_its_original() {
        let (original, id) = (wanted(None, YEAR, 0), Uid::new("copy"));
        let step = |present: &Material| {
            next(
                Some(present),
                generated(Some(present), &[NAME.to_owned()].into(), Some(&id), YEAR, 0).unwrap(),
                true,
                0,
            )
        };
        let steps: Vec<_> = std::iter::successors(Some(original.clone()), step).take(9).collect();
        assert!(
            steps.len() == 4 && steps.windows(2).all(|pair| accepts(&pair[0], &pair[1]) && accepts(&pair[1], &pair[0]))
        );
        assert!(!accepts(&steps[3], &original) && !accepts(&original, &steps[3]));
    }

    #[test]
    fn one_name_does_not_prove_one_issuer() {
        let mut present = Material { authority: None, ..wanted(None, YEAR, 0) };
        present.leaf.certificate.issuer_key = None;
        let mut renewed = present.clone();
        renewed.leaf.certificate.expires += DAY;
        assert!(next(Some(&present), renewed, false, 0).is_none());
    }

    #[test]
    fn a_node_that_is_down_holds_up_no_renewal() {
        let first = wanted(None, YEAR, 0);
        let renewed = |lifetime, now| next(Some(&first), wanted(Some(&first), lifetime, now), false, now);
        assert!(renewed(YEAR, YEAR / 2).is_none());
        assert_eq!(renewed(YEAR, 300 * DAY).unwrap().leaf.certificate.expires, 300 * DAY + YEAR);
        assert_eq!(renewed(DAY, 0).unwrap().leaf.certificate.expires, DAY);
    }

    #[test]
    fn what_is_generated_reads_back_and_is_accepted_only_under_its_name_and_ca() {
        let now = time::OffsetDateTime::now_utc().unix_timestamp();
        let made = wanted(None, DAY, now);
        assert!(Material::read(&Secret { data: Some(made.data()), ..Secret::default() }).unwrap() == made);
        let verdict =
            |material: &Material, name| material.tls(name).and_then(|tls| tls.verify()).map_err(|e| e.to_string());
        assert_eq!(verdict(&made, NAME), Ok(()));
        assert!(verdict(&made, "other.prod.svc").unwrap_err().contains("other.prod.svc"));
        assert!(verdict(&wanted(None, DAY, now - 2 * DAY), NAME).unwrap_err().contains("expired"));
        let other = wanted(None, DAY, now);
        assert!(verdict(&Material { trusted: other.trusted, ..made.clone() }, NAME).is_err());
        let mut mismatched = made;
        mismatched.leaf.key = other.leaf.key;
        assert!(verdict(&mismatched, NAME).unwrap_err().contains("does not fit"));
    }
}

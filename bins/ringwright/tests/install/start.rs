//! The CRD check, the probes and the election, on a real API server.

use anyhow::Result;

use crate::plane::Plane;

#[tokio::test]
async fn an_operator_with_only_roles_waits_for_its_crds_and_then_works() -> Result<()> {
    let plane = Plane::start().await?;
    plane.kubectl("create namespace shop")?;
    let chart = "upgrade --install ringwright CHART --namespace ops --set namespaces={shop}";
    plane.helm(&format!("{chart} --set crds=false"))?;
    let mut operator = plane.operator("a", "--namespace shop")?;
    operator.says("the CRD cassandraclusters.ringwright.dev is not installed")?;
    let (code, why) = operator.get("/readyz")?;
    assert!(code == 503 && why.contains("ringwright manifests --crds"), "{code} {why}");
    assert_eq!(operator.get("/healthz")?.0, 200);
    assert_eq!(plane.kubectl("get leases --namespace ops --output name")?, "");

    plane.helm(chart)?;
    operator.says("watching")?;
    assert_eq!(operator.get("/readyz")?.0, 200);
    plane.kubectl("apply --namespace shop --filename ../../docs/examples/minimal.yaml")?;
    plane.kubectl("wait --namespace shop --for create statefulset/shop-dc1-rack1 --timeout 180s")?;
    let (_, metrics) = operator.get("/metrics")?;
    assert!(metrics.contains("\nringwright_leader 1\n") && metrics.contains("cassandra_cluster=\"shop\""), "{metrics}");
    operator.terminate()?;
    operator.says("released the Lease")?;
    assert!(!operator.said.contains("forbidden"), "{}", operator.said);
    for forbidden in ["get pods --namespace default", "get secrets --namespace shop", "get crds"] {
        let answer = plane.kubectl(&format!("{forbidden} --as system:serviceaccount:ops:ringwright"));
        assert!(answer.is_err_and(|error| error.to_string().contains("forbidden")), "{forbidden}");
    }

    let field = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/coolDownSeconds";
    let patch = format!(r#"[{{"op":"remove","path":"{field}"}}]"#);
    plane.kubectl(&format!("patch crd cassandraclusters.ringwright.dev --type json --patch {patch}"))?;
    // The OpenAPI document follows the CRD, a little later.
    let mut documents = (0..1000).map(|_| plane.kubectl("get --raw /openapi/v3/apis/ringwright.dev/v1beta1"));
    assert!(documents.any(|document| document.is_ok_and(|text| !text.contains("\"coolDownSeconds\""))));
    let mut operator = plane.operator("b", "--namespace shop")?;
    operator.says("is older than this operator: it lacks spec.coolDownSeconds")?;
    plane.apply("--crds")?;
    operator.says("watching")?;

    plane.helm("uninstall ringwright --namespace ops")?;
    plane.kubectl("get --namespace shop cassandracluster/shop").map(drop)
}

#[tokio::test]
async fn the_lead_is_handed_over_on_shutdown_and_losing_it_ends_the_process() -> Result<()> {
    let plane = Plane::start().await?;
    plane.apply("")?;
    let mut first = plane.operator("first", "")?;
    first.says("watching")?;
    let mut second = plane.operator("second", "")?;
    assert_eq!(second.says("standing by")?["leader"], "first");
    assert_eq!(second.get("/readyz")?.0, 200);
    assert!(second.get("/metrics")?.1.contains("\nringwright_leader 0\n"));

    first.terminate()?;
    first.says("released the Lease")?;
    assert_eq!(first.exit_code()?, Some(0));
    second.says("leading")?;
    assert!(!second.said.contains("watching"), "it worked before it led: {}", second.said);

    // A Lease of one second, which nobody renews.
    let theft = r#"{"spec":{"holderIdentity":"thief","leaseDurationSeconds":1}}"#;
    plane.kubectl(&format!("patch lease ringwright --namespace ops --type merge --patch {theft}"))?;
    second.says("lost the Lease ringwright: thief holds it")?;
    assert_eq!(second.exit_code()?, Some(3));

    let mut third = plane.operator("third", "")?;
    assert_eq!(third.says("standing by")?["leader"], "thief");
    third.says("leading")?;
    plane.kubectl("delete rolebinding ringwright-lease --namespace ops")?;
    let reason = third.says("lost the Lease ringwright: it was not renewed")?.to_string();
    assert!(reason.contains("forbidden"), "{reason}");
    assert_eq!(third.exit_code()?, Some(3));
    Ok(())
}

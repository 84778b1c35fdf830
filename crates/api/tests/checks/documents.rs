use std::{
    fs,
    path::{Path, PathBuf},
};

use ringwright_api::{Manifests, load_str};

fn files(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files(&entry.expect("it can be listed").path())).collect(),
        Err(_) => vec![path.to_owned()],
    }
}

#[test]
fn every_manifest_of_the_docs_and_the_lab_is_valid() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let mut checked = 0;
    for file in ["docs", "README.md", "fixtures/lab/cluster.yaml"].iter().flat_map(|path| files(&root.join(path))) {
        let text = String::from_utf8_lossy(&fs::read(&file).unwrap()).into_owned();
        let blocks: Vec<_> = match file.extension().and_then(|extension| extension.to_str()) {
            Some("yaml") => vec![&*text],
            _ => text.split("```").skip(1).step_by(2).filter_map(|block| block.strip_prefix("yaml")).collect(),
        };
        for block in blocks.into_iter().filter(|block| block.contains("apiVersion: ringwright.dev/")) {
            let result = Manifests::from_reader(&file.to_string_lossy(), block.as_bytes());
            assert_eq!(result.err().map(|error| error.to_string()), None);
            checked += 1;
        }
    }
    assert!(checked >= 6, "only {checked} manifests were found");
}

#[test]
fn a_quota_beside_a_cluster_without_resources_is_not_judged_offline() {
    let quota = "apiVersion: v1\nkind: ResourceQuota\nmetadata: {name: compute}\nspec: {hard: {limits.cpu: '4'}}";
    assert_eq!(load_str("f", &format!("{quota}\n---\n{}", crate::manifest(""))).unwrap().len(), 1);
}

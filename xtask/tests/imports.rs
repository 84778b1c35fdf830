//! No modules of a crate import each other in a circle.
//!
//! Modules are compared with their siblings, each together with all that is below it. A crate's root is a sibling of
//! its top modules. Re-exports are followed to where the name is defined, and unit tests are left out.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use syn::{ItemMod, ItemUse, UseTree, Visibility, visit::Visit};

type Module = Vec<String>;

#[derive(Default)]
struct Mentions {
    paths: Vec<Module>,
    reexports: Vec<Module>,
}

fn flatten(tree: &UseTree, prefix: &[String]) -> Vec<Module> {
    let with = |name: &syn::Ident| [prefix, &[name.to_string()]].concat();
    match tree {
        UseTree::Path(path) => flatten(&path.tree, &with(&path.ident)),
        UseTree::Name(name) => vec![with(&name.ident)],
        UseTree::Rename(name) => vec![with(&name.ident)],
        UseTree::Glob(_) => vec![prefix.to_vec()],
        UseTree::Group(group) => group.items.iter().flat_map(|tree| flatten(tree, prefix)).collect(),
    }
}

impl Visit<'_> for Mentions {
    fn visit_item_use(&mut self, item: &ItemUse) {
        let list = if matches!(item.vis, Visibility::Inherited) { &mut self.paths } else { &mut self.reexports };
        list.extend(flatten(&item.tree, &[]));
    }

    fn visit_path(&mut self, path: &syn::Path) {
        let names = path.segments.iter().map(|segment| segment.ident.to_string());
        self.paths.extend((path.segments.len() > 1).then(|| names.collect()));
        syn::visit::visit_path(self, path);
    }

    fn visit_item_mod(&mut self, _: &ItemMod) {}
}

#[derive(Default)]
struct Crate(BTreeMap<Module, Mentions>);

impl Crate {
    fn add(&mut self, module: Module, source: &str) {
        self.0.entry(module).or_default().visit_file(&syn::parse_file(source).expect("it is Rust"));
    }

    fn read(&mut self, folder: &Path, module: &[String]) {
        for path in fs::read_dir(folder).expect("it is a folder").map(|entry| entry.expect("it is listed").path()) {
            let name = path.file_stem().expect("it has a name").to_string_lossy().into_owned();
            let is_own = ["lib", "main", "mod"].contains(&&*name);
            let inner = if is_own { module.to_vec() } else { [module, std::slice::from_ref(&name)].concat() };
            if path.is_dir() {
                self.read(&path, &inner);
            } else if name != "tests" && path.extension().is_some_and(|extension| extension == "rs") {
                self.add(inner, &fs::read_to_string(path).expect("it is text"));
            }
        }
    }

    /// The module that defines what `path` names in `from`, unless another crate does.
    fn home(&self, from: &[String], path: &[String]) -> Option<Module> {
        let Some((first, rest)) = path.split_first() else { return Some(from.to_vec()) };
        let child = [from, std::slice::from_ref(first)].concat();
        let inner = match &**first {
            "crate" => Vec::new(),
            "self" => from.to_vec(),
            "super" => from.split_last()?.1.to_vec(),
            _ if self.0.contains_key(&child) => child,
            _ => return None,
        };
        self.home(&inner, rest).or_else(|| {
            let reexport = self.0[&inner].reexports.iter().find(|path| path.last() == rest.first());
            reexport.map_or_else(|| Some(inner.clone()), |path| self.home(&inner, path))
        })
    }

    fn circles(&self) -> Vec<String> {
        let mut edges = BTreeSet::new();
        for (from, mentions) in &self.0 {
            for to in mentions.paths.iter().filter_map(|path| self.home(from, path)) {
                let depth = from.iter().zip(&to).take_while(|(one, other)| one == other).count() + 1;
                if *from != to && (depth == 1 || depth <= from.len().min(to.len())) {
                    let name = |module: &Module| module[..depth.min(module.len())].join("::");
                    edges.insert((name(from), name(&to)));
                }
            }
        }
        // What is left once no edge leads to a dead end, or comes from nowhere, lies on a circle.
        loop {
            let all = edges.clone();
            edges.retain(|(from, to)| all.iter().any(|edge| edge.0 == *to) && all.iter().any(|edge| edge.1 == *from));
            if edges.len() == all.len() {
                return edges.iter().map(|(from, to)| format!("`{from}` uses `{to}`")).collect();
            }
        }
    }
}

#[test]
fn no_crate_has_a_circle() {
    let folders = ["../crates", "../bins"].into_iter().flat_map(|folder| fs::read_dir(folder).unwrap());
    let mut found = BTreeMap::new();
    for folder in folders.map(|entry| entry.unwrap().path()) {
        let mut one = Crate::default();
        one.read(&folder.join("src"), &[]);
        found.insert(folder, one.circles());
    }
    assert!(found.len() >= 10 && found.values().all(Vec::is_empty), "{found:#?}");
}

#[test]
fn a_circle_is_seen_through_a_reexport() {
    let mut one = Crate::default();
    one.add(Vec::new(), "pub use a::Thing;");
    one.add(vec!["a".to_owned()], "pub struct Thing(super::b::Other);");
    one.add(vec!["b".to_owned()], "use crate::Thing;");
    assert_eq!(one.circles(), ["`a` uses `b`", "`b` uses `a`"]);
}

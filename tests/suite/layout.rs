//! The shape of the source, as `docs/architecture.md` describes it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use syn::visit::{self, Visit};
use syn::{Item, UseTree};

/// A module's path below the crate's root.
type Module = Vec<String>;

/// Every path that a file names outside its tests, as it is written.
#[derive(Default)]
struct Paths(Vec<Vec<String>>);

impl Paths {
    fn add(&mut self, mut path: Vec<String>, tree: &UseTree) {
        match tree {
            UseTree::Path(step) => {
                self.add([path, vec![step.ident.to_string()]].concat(), &step.tree)
            }
            UseTree::Group(group) => {
                group.items.iter().for_each(|tree| self.add(path.clone(), tree))
            }
            UseTree::Glob(_) => self.0.push(path),
            UseTree::Name(syn::UseName { ident })
            | UseTree::Rename(syn::UseRename { ident, .. }) => {
                path.push(ident.to_string());
                self.0.push(path);
            }
        }
    }
}

impl Visit<'_> for Paths {
    fn visit_item(&mut self, item: &Item) {
        match item {
            Item::Use(import) => self.add(Vec::new(), &import.tree),
            Item::Mod(module) if module.ident == "tests" => {}
            _ => visit::visit_item(self, item),
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            self.0.push(path.segments.iter().map(|step| step.ident.to_string()).collect());
        }
        visit::visit_path(self, path);
    }

    fn visit_visibility(&mut self, _: &syn::Visibility) {}
}

fn read(directory: &Path, module: &[String], files: &mut BTreeMap<Module, Paths>) {
    for path in std::fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
        let own = if name == "mod" { module.to_vec() } else { [module, &[name]].concat() };
        if path.is_dir() {
            read(&path, &own, files);
        } else if path.extension().unwrap() == "rs" && !["lib", "main"].contains(&own[0].as_str()) {
            files
                .entry(own)
                .or_default()
                .visit_file(&syn::parse_file(&std::fs::read_to_string(path).unwrap()).unwrap());
        }
    }
}

fn files() -> BTreeMap<Module, Paths> {
    let mut files = BTreeMap::new();
    read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &[], &mut files);
    files
}

/// For each file, the other files whose items it names or re-exports.
fn imports() -> BTreeMap<Module, BTreeSet<Module>> {
    let files = files();
    let target = |from: &Module, path: &Vec<String>| {
        let mut full = from.clone();
        for step in path {
            match step.as_str() {
                "crate" => full.clear(),
                "super" => drop(full.pop()),
                "self" => {}
                _ => full.push(step.clone()),
            }
        }
        let mut prefixes = (1..=full.len()).rev().map(|length| full[..length].to_vec());
        prefixes.find(|prefix| files.contains_key(prefix)).filter(|found| found != from)
    };
    let of_file = |(module, paths): (&Module, &Paths)| {
        (module.clone(), paths.0.iter().filter_map(|path| target(module, path)).collect())
    };
    files.iter().map(of_file).collect()
}

#[test]
fn no_import_runs_in_a_circle() {
    let mut left = imports();
    assert!(left.len() > 100);
    // A file that imports none of those that are left, or that none of them imports, is in no circle.
    while let Some(outside) = left.keys().find(|file| {
        left[*file].iter().all(|other| !left.contains_key(other))
            || left.values().all(|others| !others.contains(*file))
    }) {
        left.remove(&outside.clone());
    }
    assert_eq!(Vec::from_iter(left.keys().map(|module| module.join("::"))), [""; 0]);
}

#[test]
fn only_db_knows_which_database_it_is() {
    for (module, paths) in files().iter().filter(|(module, _)| module[0] != "db") {
        let is_a_dialect = |path: &&Vec<String>| {
            ["MySql", "Postgres", "Sqlite"].contains(&path.last().unwrap().as_str())
        };
        assert_eq!(paths.0.iter().find(is_a_dialect), None, "in {module:?}");
    }
}

#[test]
fn the_manual_draws_the_dependencies_as_they_are() {
    let page = include_str!("../../docs/architecture.md");
    let drawing = page.split("```text\n").nth(1).unwrap().split("```").next().unwrap();
    let words = drawing
        .lines()
        .map(|line| Vec::from_iter(line.split([' ', ',', '→']).filter(|word| !word.is_empty())));
    let drawn = BTreeMap::from_iter(
        words.map(|words| (words[0], BTreeSet::from_iter(words[1..].to_vec()))),
    );
    let (imports, mut real) = (imports(), BTreeMap::<_, BTreeSet<_>>::new());
    for (from, all) in &imports {
        let others = all.iter().map(|to| to[0].as_str()).filter(|to| *to != from[0]);
        real.entry(from[0].as_str()).or_default().extend(others);
    }
    // The drawing leaves out the helpers, which import none of the modules that it has.
    real.values_mut().for_each(|imports| imports.retain(|module| drawn.contains_key(module)));
    real.retain(|module, imports| drawn.contains_key(module) || !imports.is_empty());
    assert_eq!(drawn, real);
}

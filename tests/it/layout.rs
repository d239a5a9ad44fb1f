//! Imports point one way: between crates, and between the modules of each.
//!
//! A parent and its own children may name each other. Any other import counts as one between the two siblings that
//! hold its ends, and a name that a parent passes on counts for the module that defines it. Unit tests may
//! name anything.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use itertools::Itertools;
use perfql_tests::{Scratch, workspace};
use proc_macro2::{Delimiter, TokenStream, TokenTree};

type ItemPath = Vec<String>;

/// For each module of a crate, the paths that it names, as they are written.
#[derive(Default)]
struct Modules(BTreeMap<ItemPath, Vec<Mention>>);

struct Mention {
    path: ItemPath,
    /// The name that it gets here, if this is a `use`.
    binds: Option<String>,
}

fn joined(path: &[String], name: impl ToString) -> ItemPath {
    [path, &[name.to_string()]].concat()
}

impl Modules {
    fn of(source: &Path) -> Modules {
        let mut modules = Modules::default();
        modules.read_file(&source.join("lib.rs"), source, &[]);
        modules
    }

    /// `folder` holds the files of the module's children.
    fn read_file(&mut self, file: &Path, folder: &Path, module: &[String]) {
        let text = fs::read_to_string(file).unwrap_or_else(|error| panic!("{}: {error}", file.display()));
        self.read(text.parse().unwrap(), folder, module, &[], false);
    }

    /// Inside the braces of a `use`, each path starts with `prefix`.
    fn read(&mut self, tokens: TokenStream, folder: &Path, module: &[String], prefix: &[String], in_use: bool) {
        self.0.entry(module.into()).or_default();
        let (mut tokens, mut path, mut is_use) = (tokens.into_iter().peekable(), prefix.to_vec(), in_use);
        while let Some(token) = tokens.next() {
            match token {
                TokenTree::Ident(word) if word == "mod" => {
                    let name = tokens.next().unwrap().to_string();
                    let (child, inner) = (joined(module, &name), folder.join(&name));
                    match tokens.next().unwrap() {
                        _ if name == "tests" => {}
                        TokenTree::Group(body) => self.read(body.stream(), &inner, &child, &[], false),
                        _ if inner.join("mod.rs").exists() => self.read_file(&inner.join("mod.rs"), &inner, &child),
                        _ => self.read_file(&inner.with_extension("rs"), &inner, &child),
                    }
                }
                TokenTree::Ident(word) if word == "use" => is_use = true,
                TokenTree::Ident(word) => {
                    path.push(word.to_string());
                    let is_colon = |next: &TokenTree| next.to_string() == ":";
                    if tokens.next_if(is_colon).and_then(|_| tokens.next_if(is_colon)).is_none() {
                        let path = std::mem::replace(&mut path, prefix.to_vec());
                        let alias =
                            tokens.next_if(|next| is_use && next.to_string() == "as").and_then(|_| tokens.next());
                        let binds = is_use.then(|| alias.map_or(word.to_string(), |alias| alias.to_string()));
                        self.0.get_mut(module).unwrap().extend((path.len() > 1).then_some(Mention { path, binds }));
                    }
                }
                TokenTree::Group(group) => {
                    let is_tree = is_use && group.delimiter() == Delimiter::Brace;
                    self.read(group.stream(), folder, module, if is_tree { &path } else { &[] }, is_tree);
                    path = prefix.to_vec();
                }
                other => {
                    if other.to_string() == "*" && path.len() > prefix.len() {
                        self.0.get_mut(module).unwrap().push(Mention { path: joined(&path, "*"), binds: None });
                    }
                    (path, is_use) = (prefix.to_vec(), is_use && !matches!(other.to_string().as_str(), ";" | "<"));
                }
            }
        }
    }

    /// The module that defines what `path` names in `from`. `None` if it is another crate's.
    fn definer(&self, from: &[String], path: &[String]) -> Option<ItemPath> {
        let mut module = from.to_vec();
        for (position, name) in path.iter().enumerate() {
            match name.as_str() {
                "crate" => module.clear(),
                "super" => drop(module.pop()),
                "self" => {}
                _ if self.0.contains_key(&joined(&module, name)) => module.push(name.clone()),
                _ if position == 0 => return None,
                _ => {
                    let passes_on = |mention: &&Mention| mention.binds.as_ref() == Some(name);
                    return match self.0[&module].iter().find(passes_on).filter(|_| module != from) {
                        Some(mention) => self.definer(&module, &mention.path),
                        None => Some(module),
                    };
                }
            }
        }
        Some(module)
    }

    /// Each import between siblings that lies on a cycle, with an example of it.
    fn cycles(&self) -> Vec<String> {
        let mut imports: BTreeMap<(ItemPath, ItemPath), String> = BTreeMap::new();
        for (module, Mention { path, .. }) in
            self.0.iter().flat_map(|(module, all)| all.iter().map(move |it| (module, it)))
        {
            let Some(definer) = self.definer(module, path) else { continue };
            if let Some(fork) = module.iter().zip(&definer).position(|(a, b)| a != b) {
                let example = format!("{} names {}", module.join("::"), path.join("::"));
                imports.entry((module[..=fork].into(), definer[..=fork].into())).or_insert(example);
            }
        }
        let reaches = |start: &ItemPath, goal: &ItemPath| {
            let (mut seen, mut next) = (BTreeSet::new(), vec![start]);
            while let Some(module) = next.pop() {
                next.extend(imports.keys().filter(|(from, to)| from == module && seen.insert(to)).map(|(_, to)| to));
            }
            seen.contains(goal)
        };
        let on_cycles = imports.iter().filter(|((from, to), _)| reaches(to, from));
        on_cycles.map(|((from, to), example)| format!("{} -> {}: {example}", from.join("::"), to.join("::"))).collect()
    }
}

#[track_caller]
fn assert_no_cycles(crates: impl IntoIterator<Item = PathBuf>) {
    let cycles = |folder: PathBuf| {
        let name = folder.file_name().unwrap().display().to_string();
        Modules::of(&folder.join("src")).cycles().into_iter().map(move |import| format!("{name}: {import}"))
    };
    let found = crates.into_iter().flat_map(cycles).join("\n");
    assert!(found.is_empty(), "these imports lie on cycles:\n{found}");
}

#[test]
fn the_modules_of_each_engine_crate_have_no_import_cycle() {
    let crates = workspace().join("engine").read_dir().unwrap().map(|entry| entry.unwrap().path()).collect_vec();
    assert!(crates.len() >= 5, "{crates:?}");
    assert_no_cycles(crates);
}

#[test]
fn the_modules_of_the_shell_have_no_import_cycle() {
    assert_no_cycles([workspace().join("shell")]);
}

#[test]
fn a_cycle_is_found_through_children_and_names_that_are_passed_on() {
    let scratch = Scratch::new();
    scratch.write("lib.rs", "mod a; mod b; mod c; pub use b::{B, Other};");
    scratch.write("a/mod.rs", "mod inner; use inner::f; pub struct A;");
    scratch.write("a/inner.rs", "use super::A; use crate::{B, c::C}; pub fn f() {}");
    scratch.write("b.rs", "pub struct B(crate::a::A);");
    scratch.write("c.rs", "/// Not crate::a::A.\npub struct C; #[cfg(test)] mod tests { use crate::a::A; }");
    assert_eq!(Modules::of(&scratch).cycles(), ["a -> b: a::inner names crate::B", "b -> a: b names crate::a::A"]);
}

/// The names of all the crates that a package links.
fn linked_by(arguments: &[&str]) -> BTreeSet<String> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(workspace()).args(["tree", "--frozen", "--edges=normal", "--prefix=none", "--package"]);
    let output = cargo.args(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().lines().filter_map(|line| Some(line.split_once(' ')?.0.into())).collect()
}

#[test]
fn the_profile_crate_links_neither_arrow_nor_datafusion() {
    let linked = linked_by(&["perfql-profile"]);
    assert!(linked.contains("perfql-symbols"), "{linked:?}");
    assert!(!linked.iter().any(|name| name.starts_with("arrow") || name.starts_with("datafusion")), "{linked:?}");
}

#[test]
fn grpc_is_linked_only_with_the_workers_feature() {
    let (with, without) = (linked_by(&["perfql-engine"]), linked_by(&["perfql-engine", "--no-default-features"]));
    for name in ["tonic", "datafusion-distributed", "datafusion-proto"] {
        assert!(with.contains(name) && !without.contains(name), "{name}");
    }
}

#[test]
fn only_binaries_set_a_global_allocator() {
    let mut unread = ["engine", "queries", "shell", "udfs"].map(|folder| workspace().join(folder)).to_vec();
    let mut setters = Vec::new();
    while let Some(path) = unread.pop() {
        if path.is_dir() {
            unread.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
        } else if fs::read_to_string(&path).is_ok_and(|text| text.contains("#[global_allocator]")) {
            setters.push(path);
        }
    }
    assert_eq!(setters, [workspace().join("shell/src/main.rs")]);
}

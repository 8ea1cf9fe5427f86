//! The command's modules import each other in one direction only.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// A module's path from the root, such as `["inputs", "feed"]`.
type Module = Vec<String>;
/// What each module imports. Declaring a module counts as importing it.
type Imports = BTreeMap<Module, BTreeSet<Module>>;

/// Adds the code of each module in `folder`, which is that of `parent`, without comments and unit tests.
fn read_modules(folder: &Path, parent: &[String], sources: &mut BTreeMap<Module, String>) {
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap();
        let module = if ["main", "mod"].contains(&name) { parent.to_vec() } else { [parent, &[name.into()]].concat() };
        if path.is_dir() {
            read_modules(&path, &module, sources);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let text = fs::read_to_string(&path).unwrap();
            let code = text.lines().take_while(|line| *line != "#[cfg(test)]");
            let code = Vec::from_iter(code.filter(|line| !line.trim_start().starts_with("//")));
            sources.insert(module, code.join("\n"));
        }
    }
}

/// Takes one path, or a tree of them such as `a::{b, c::D}`, off the front of `text`, and resolves each from `start`.
fn take_paths(text: &mut &str, start: &[String]) -> Vec<Module> {
    if let Some(inside) = text.strip_prefix('{') {
        *text = inside.trim_start();
        let mut paths = Vec::new();
        while !text.starts_with('}') {
            paths.extend(take_paths(text, start));
            let end_of_item = text.find([',', '}']).expect("the braces match");
            *text = text[end_of_item..].trim_start_matches(',').trim_start();
        }
        *text = &text[1..];
        return paths;
    }
    let (name, rest) =
        text.split_at(text.find(|next: char| !next.is_alphanumeric() && next != '_').unwrap_or(text.len()));
    let path = match name {
        "crate" => Vec::new(),
        "super" => start[..start.len() - 1].to_vec(),
        _ => [start, &[name.into()]].concat(),
    };
    *text = rest.strip_prefix("::").unwrap_or(rest);
    if rest.starts_with("::") { take_paths(text, &path) } else { vec![path] }
}

fn imports_of(sources: &BTreeMap<Module, String>) -> Imports {
    let module_of = |mut path: Module| {
        while !sources.contains_key(&path) {
            path.pop();
        }
        path
    };
    let imported_by = |module: &Module, code: &str| {
        let starts = code.match_indices("crate::").chain(code.match_indices("super::")).map(|(start, _)| start);
        // The second `super` of `super::super` starts no path.
        let starts = starts.filter(|&start| !code[..start].ends_with("::"));
        let named = starts.flat_map(|start| take_paths(&mut &code[start..], module)).map(module_of);
        let children = sources.keys().filter(|other| other.split_last().is_some_and(|(_, parent)| parent == module));
        named.chain(children.cloned()).filter(|other| other != module).collect()
    };
    sources.iter().map(|(module, code)| (module.clone(), imported_by(module, code))).collect()
}

/// The modules that lie on a cycle, or on the way from one cycle to another.
fn entangled(mut imports: Imports) -> Vec<String> {
    loop {
        let is_entangled = |module: &Module| {
            imports[module].iter().any(|other| imports.contains_key(other))
                && imports.values().any(|imported| imported.contains(module))
        };
        match imports.keys().find(|module| !is_entangled(module)).cloned() {
            Some(free) => imports.remove(&free),
            None => return imports.keys().map(|module| module.join("::")).collect(),
        };
    }
}

fn imports_of_the_command() -> Imports {
    let mut sources = BTreeMap::new();
    read_modules(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &[], &mut sources);
    imports_of(&sources)
}

#[test]
fn no_modules_import_each_other_in_a_circle() {
    let imports = imports_of_the_command();
    assert!(imports.values().map(BTreeSet::len).sum::<usize>() > 100, "the imports were not found");
    assert_eq!(entangled(imports), [""; 0]);
}

#[test]
fn only_the_command_line_imports_a_subcommand() {
    let subcommand = |module: &Module| module.get(1).filter(|_| module[0] == "commands").cloned();
    for (module, imported) in imports_of_the_command() {
        if module != ["command_line"] && module != ["commands"] {
            let mut foreign =
                imported.iter().filter_map(subcommand).filter(|other| Some(other) != subcommand(&module).as_ref());
            assert_eq!(foreign.next(), None, "{} imports a subcommand", module.join("::"));
        }
    }
}

#[test]
fn a_circle_is_found_however_its_imports_are_written() {
    let found = |last: &str| {
        let files = [
            ("", ""),
            ("a", "use crate::{\n    b::{self, Thing},\n    d,\n};"),
            ("b", "mod c;"),
            ("b c", last),
            ("d", ""),
        ];
        let module = |path: &str| Vec::from_iter(path.split_whitespace().map(String::from));
        entangled(imports_of(&files.into_iter().map(|(path, code)| (module(path), code.into())).collect()))
    };
    assert_eq!(found("use crate::d::Thing;"), [""; 0]);
    assert_eq!(found("use super::Thing;"), ["b", "b::c"]);
    assert_eq!(found("let value = crate::a::make();"), ["a", "b", "b::c"]);
    assert_eq!(found("use super::super::{d as other, a::*};"), ["a", "b", "b::c"]);
}

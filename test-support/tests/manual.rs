//! The manual's relative links lead to files and headings that exist, and the README leads to every page.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

fn is_page(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "md")
}

fn pages_in(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths
        .flat_map(|path| if path.is_dir() { pages_in(&path) } else { vec![path] })
        .filter(|path| is_page(path))
        .collect()
}

/// The text of a page without its code blocks, in which a comment looks like a heading.
fn prose(page: &Path) -> String {
    fs::read_to_string(page).unwrap().split("```").step_by(2).collect()
}

/// The targets of the links and pictures in `prose`, except those on the web.
fn relative_links(prose: &str) -> Vec<&str> {
    let links = prose.split("](").skip(1).filter_map(|rest| rest.split(')').next());
    let pictures = prose.split("src=\"").skip(1).filter_map(|rest| rest.split('"').next());
    links.chain(pictures).filter(|target| !target.contains("://")).collect()
}

/// The anchor that GitHub gives a heading.
fn anchor(heading: &str) -> String {
    let title = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
    title.chars().filter(|&letter| letter.is_alphanumeric() || letter == '-' || letter == '_').collect()
}

fn has_anchor(page: &Path, wanted: &str) -> bool {
    prose(page).lines().any(|line| line.starts_with('#') && anchor(line) == wanted)
}

#[test]
fn links_lead_somewhere_and_every_page_is_reached() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").canonicalize().unwrap();
    let mut unread = vec![root.join("README.md")];
    let mut reached = BTreeSet::from_iter(unread.clone());
    let mut faults = Vec::new();
    while let Some(page) = unread.pop() {
        for link in relative_links(&prose(&page)) {
            let (file, wanted_anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let Ok(target) = target.canonicalize() else {
                faults.push(format!("{}: no such file: {link}", page.display()));
                continue;
            };
            if !is_page(&target) {
                continue;
            }
            if !wanted_anchor.is_empty() && !has_anchor(&target, wanted_anchor) {
                faults.push(format!("{}: no such heading: {link}", page.display()));
            }
            if reached.insert(target.clone()) {
                unread.push(target);
            }
        }
    }
    let orphans = pages_in(&root.join("docs")).into_iter().filter(|page| !reached.contains(page));
    faults.extend(orphans.map(|page| format!("{}: no link from the README leads here", page.display())));
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}

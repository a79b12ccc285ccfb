//! The shape of the source.

use std::path::Path;

fn sources(path: &Path) -> Vec<(String, String)> {
    if path.is_dir() {
        let entries = std::fs::read_dir(path).unwrap();
        return entries
            .flat_map(|entry| sources(&entry.unwrap().path()))
            .collect();
    }
    vec![(
        path.display().to_string(),
        std::fs::read_to_string(path).unwrap(),
    )]
}

fn sources_of(module: &str) -> Vec<(String, String)> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("src")
        .join(module);
    sources(&if folder.exists() {
        folder
    } else {
        folder.with_extension("rs")
    })
}

/// The first word after each occurrence of `prefix`.
fn words_after<'a>(text: &'a str, prefix: &'a str) -> impl Iterator<Item = &'a str> {
    let is_letter = |letter: char| letter.is_alphanumeric() || letter == '_';
    text.split(prefix)
        .skip(1)
        .map(move |rest| &rest[..rest.find(|letter| !is_letter(letter)).unwrap()])
}

#[test]
fn a_module_imports_only_from_those_before_it() {
    let layers: Vec<_> = words_after(include_str!("../../src/lib.rs"), "\nmod ").collect();
    assert!(layers.len() > 20);
    for (position, layer) in layers.iter().enumerate() {
        for (path, text) in sources_of(layer) {
            for import in words_after(&text, "crate::") {
                assert!(
                    layers[..=position].contains(&import),
                    "{path} imports {import:?}"
                );
            }
        }
    }
}

#[test]
fn the_files_of_dispatch_import_in_no_circle() {
    let mut left = sources_of("dispatch");
    while !left.is_empty() {
        let is_left = |name: &str| {
            left.iter()
                .any(|(path, _)| path.ends_with(&format!("/{name}.rs")))
        };
        let leaf = left
            .iter()
            .position(|(_, text)| !words_after(text, "super::").any(is_left));
        let paths: Vec<_> = left.iter().map(|(path, _)| path).collect();
        let leaf = leaf.unwrap_or_else(|| panic!("there is a circle among {paths:?}"));
        left.remove(leaf);
    }
}

/// A thread that ran another task unknowingly could go to rest, and leave that one waiting.
#[test]
fn tasks_are_started_in_one_place() {
    for (path, text) in sources(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src")) {
        let starts_task = text.contains("tokio::spawn") || text.contains("task::spawn(");
        assert!(!starts_task || path.contains("/src/threads/"), "{path}");
    }
}

#[test]
fn storage_names_no_type() {
    for module in ["keyspace", "journal", "persist", "rdb"] {
        for (path, text) in sources_of(module) {
            let named =
                words_after(&text, "types::").find(|name| name.starts_with(char::is_lowercase));
            assert!(
                named.is_none() || path.ends_with("tests.rs"),
                "{path} names {named:?}"
            );
        }
    }
}

//! The test that each layer uses only those below it. The compiler lets modules import each other.

use std::fs;
use std::path::Path;

/// Each with those that it may use.
const LAYERS: [(&str, &[&str]); 6] = [
    ("model", &[]),
    ("state", &["model"]),
    ("share", &["model", "state"]),
    ("place", &["model", "state"]),
    ("evict", &["model", "state", "share", "place"]),
    ("commit", &["model", "state", "share", "place", "evict"]),
];

/// The lines of a module's source that lead out of its layer, other than by `crate::` and a layer
/// that it may use. `depth` is 1 for the layer's own module.
fn trespasses<'s>(source: &'s str, layer: &str, depth: usize) -> Vec<&'s str> {
    let (_, below) =
        LAYERS.iter().find(|(name, _)| *name == layer).expect("it is listed in LAYERS");
    let is_allowed = |path: &str| {
        below.iter().chain([&layer]).any(|name| path.starts_with(&format!("::{name}::")))
    };
    let trespasses = |line: &&str| {
        let code = line.split("//").next().unwrap_or_default().replace("pub(crate)", "");
        let code = code.replace("pub(super)", "").replace(&format!("pub(in crate::{layer})"), "");
        code.split("crate").skip(1).any(|path| !is_allowed(path))
            || code.contains(&"super::".repeat(depth))
    };
    source.lines().filter(trespasses).collect()
}

/// `depth` is that of the folder's own module.
fn check_folder(folder: &Path, layer: &str, depth: usize) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            check_folder(&path, layer, depth + 1);
        } else {
            let (source, depth) = (
                fs::read_to_string(&path).unwrap(),
                depth + usize::from(!path.ends_with("mod.rs")),
            );
            assert_eq!(
                trespasses(&source, layer, depth),
                [""; 0],
                "{} leaves its layer",
                path.display()
            );
        }
    }
}

#[test]
fn each_layer_uses_only_those_below_it() {
    // Tests are run in their crate's folder.
    for path in fs::read_dir("src").unwrap().map(|entry| entry.unwrap().path()) {
        match path.file_name().unwrap().to_str().unwrap() {
            "lib.rs" | "layers.rs" => {}
            layer => check_folder(&path, layer, 1),
        }
    }
}

#[test]
fn each_way_out_of_a_layer_is_seen() {
    let ways = [
        "use crate::commit::Engine;",
        "use crate::share::Line;",
        "use crate::Engine;",
        "use crate::{model::Name, evict::Field};",
        "use crate as root;",
        "use super::super::evict;",
        "let field = crate::evict::Field::default();",
    ];
    assert_eq!(trespasses(&ways.join("\n"), "place", 2), ways);
    let fine =
        "use crate::state::Ledger;\nuse super::Placer;\npub(crate) fn f() {} // crate::commit";
    assert_eq!(trespasses(fine, "place", 2), [""; 0]);
}

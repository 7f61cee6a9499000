//! The rules of the source tree.

use std::path::{Path, PathBuf};

use regex::Regex;

/// A module imports only from rows above its own.
const ROWS: [&[&str]; 15] = [
    &["units", "tuning"],
    &["spec", "admission"],
    &["forecast", "measure"],
    &["plan"],
    &["allocate", "actuate"],
    &["scaler"],
    &["simulate"],
    &["evaluate"],
    &["report"],
    &["observe", "cluster", "server"],
    &["files", "proxy"],
    &["gpu", "sidecar", "gateway"],
    &["control"],
    &["serve", "doctor"],
    &["cli"],
];
const PURE_ROWS: usize = 9;

/// Each file's path under src/ and its code, without comments or tests.
fn sources(folder: &Path) -> Vec<(PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let read = |path: PathBuf| {
        let under = path.strip_prefix(&root).unwrap().to_owned();
        if path.is_dir() {
            return sources(&under);
        }
        let is_code =
            path.extension().is_some_and(|it| it == "rs") && !under.iter().any(|it| it == "tests" || it == "tests.rs");
        let text = if is_code { std::fs::read_to_string(&path).unwrap() } else { String::new() };
        let lines = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
        vec![(under, lines.filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n"))]
    };
    std::fs::read_dir(root.join(folder)).unwrap().flat_map(|entry| read(entry.unwrap().path())).collect()
}

fn row_of(module: &str) -> Option<usize> {
    ROWS.iter().position(|row| row.contains(&module))
}

/// The first name of each path under `parent`, inside braces too.
fn imported_from(parent: &str, code: &str) -> Vec<String> {
    let token = Regex::new(r"\w+|[{},]").unwrap();
    let mut names = Vec::new();
    for path in code.split(&format!("{parent}::")).skip(1) {
        let (mut depth, mut starts_a_path) = (0, true);
        for token in token.find_iter(path).map(|found| found.as_str()) {
            match token {
                "{" => depth += 1,
                "}" => depth -= 1,
                name if starts_a_path => names.push(name.to_owned()),
                _ => {}
            }
            starts_a_path = depth == 1 && matches!(token, "{" | ",");
            if depth == 0 {
                break;
            }
        }
    }
    names
}

#[test]
fn a_module_imports_only_from_rows_above_its_own() {
    assert_eq!(imported_from("crate", "use crate::{a::{b, c::{d}}, e::F};\ncrate::g::h(x, y)"), ["a", "e", "g"]);
    for (path, code) in sources(Path::new("")).into_iter().filter(|(path, _)| path.iter().count() > 1) {
        let module = path.iter().next().unwrap().to_str().unwrap();
        let row = row_of(module).unwrap_or_else(|| panic!("{module} has no row"));
        for imported in imported_from("crate", &code).into_iter().filter(|imported| imported != module) {
            assert!(row_of(&imported).is_some_and(|it| it < row), "{} imports {imported}", path.display());
        }
    }
}

#[test]
fn no_command_imports_another() {
    let sources = sources(Path::new("cli"));
    let (_, root) = sources.iter().find(|(path, _)| path == Path::new("cli/mod.rs")).unwrap();
    let variant = Regex::new(r"\((\w+)::Args\)").unwrap();
    let commands: Vec<String> = variant.captures_iter(root).map(|found| found[1].to_owned()).collect();
    assert!(commands.contains(&"simulate".to_owned()), "{commands:?}");
    for (path, code) in &sources {
        let module = Path::new(path.iter().nth(1).unwrap()).file_stem().unwrap().to_str().unwrap();
        let is_top_file = path.iter().count() == 2 || path.ends_with("mod.rs");
        let siblings = imported_from(if is_top_file { "super" } else { "super::super" }, code);
        for imported in imported_from("cli", code).into_iter().chain(siblings) {
            assert!(imported == module || !commands.contains(&imported), "{} imports {imported}", path.display());
        }
    }
}

#[test]
fn pure_modules_use_no_runtime_network_file_or_clock() {
    let impure = r"\b(tokio|kube|k8s_openapi|tonic|reqwest|hyper|axum|clap|fs|net::Tcp\w*|env)::|\b(Instant|SystemTime|Timestamp|Zoned)::now";
    let impure = Regex::new(impure).unwrap();
    for (path, code) in ROWS[..PURE_ROWS].concat().into_iter().flat_map(|module| sources(Path::new(module))) {
        assert_eq!(impure.find(&code).map(|found| found.as_str()), None, "{}", path.display());
    }
}

#[test]
fn burn_appears_only_in_the_networks() {
    for (path, code) in sources(Path::new("")) {
        assert!(!code.contains("burn::") || path.starts_with("forecast/net"), "{}", path.display());
    }
}

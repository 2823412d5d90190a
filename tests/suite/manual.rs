//! The manual's links, and its translations.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

struct Page {
    prose: String,
    /// Each with its language, and without its comments.
    code_blocks: Vec<String>,
}

impl Page {
    fn read(path: impl AsRef<Path>) -> Self {
        let text = std::fs::read_to_string(Path::new(ROOT).join(path)).unwrap();
        let without_comments = |block: &str| {
            let lines = block.lines().map(|line| line.split(" # ").next().unwrap().trim_end());
            Vec::from_iter(lines).join("\n")
        };
        Self {
            prose: text.split("```").step_by(2).collect(),
            code_blocks: text.split("```").skip(1).step_by(2).map(without_comments).collect(),
        }
    }

    fn links(&self) -> impl Iterator<Item = &str> {
        self.prose.split("](").skip(1).map(|rest| rest.split(')').next().unwrap())
    }

    /// As a forge derives them from the headings.
    fn anchors(&self) -> Vec<String> {
        let headings = self.prose.lines().filter(|line| line.starts_with('#'));
        let anchor = |heading: &str| {
            let words = heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
            words.replace(|c: char| !c.is_alphanumeric() && c != '-' && c != '_', "")
        };
        headings.map(anchor).collect()
    }

    /// What a translation must keep of the prose: its code, its links and its figures.
    fn facts(&self) -> BTreeSet<String> {
        let code = self.prose.split('`').skip(1).step_by(2);
        let numbers = self.prose.split(|c: char| !c.is_ascii_digit() && c != '.' && c != ',');
        let numbers = numbers.map(|number| number.trim_matches(['.', ',']));
        code.chain(numbers).chain(self.links()).map(|fact| fact.replace(".zh-CN", "")).collect()
    }
}

#[test]
fn the_chinese_pages_have_the_commands_configs_links_and_figures_of_the_english_ones() {
    for name in ["README", "docs/getting-started"] {
        let [english, chinese] =
            ["md", "zh-CN.md"].map(|ending| Page::read(format!("{name}.{ending}")));
        assert!(english.code_blocks.len() > 1);
        assert_eq!(chinese.code_blocks, english.code_blocks, "in {name}");
        let differences = &chinese.facts() ^ &english.facts();
        assert_eq!(differences, BTreeSet::new(), "only one version of {name} has these");
    }
}

#[test]
fn every_link_within_the_project_leads_somewhere() {
    let files = |directory| std::fs::read_dir(Path::new(ROOT).join(directory)).unwrap();
    let paths = files("").chain(files("docs")).map(|entry| entry.unwrap().path());
    let pages: Vec<PathBuf> =
        paths.filter(|path| path.extension() == Some("md".as_ref())).collect();
    assert!(pages.len() > 20);
    for path in pages {
        for link in Page::read(&path).links().filter(|link| !link.starts_with("https://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            assert!(target.exists(), "{path:?} links to {link}");
            let has_anchor = || Page::read(&target).anchors().iter().any(|own| own == anchor);
            assert!(anchor.is_empty() || has_anchor(), "{path:?} links to {link}");
        }
    }
}

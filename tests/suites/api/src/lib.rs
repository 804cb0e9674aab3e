//! Makes each Rust block in the README and the manual a doctest, and checks the links between pages.

macro_rules! pages {
    ($($name:ident: $path:literal,)*) => {
        $(
            #[cfg(doctest)]
            #[doc = include_str!(concat!("../../../../", $path))]
            mod $name {}
        )*

        #[cfg(test)]
        const PAGES: &[&str] = &[$($path),*];
    };
}

pages! {
    readme: "README.md",
    changelog: "CHANGELOG.md",
    contributing: "CONTRIBUTING.md",
    architecture: "docs/architecture.md",
    collectives: "docs/collectives.md",
    cpp_kernels: "docs/cpp-kernels.md",
    dialect: "docs/dialect.md",
    guide: "docs/guide.md",
    images: "docs/images.md",
    llm: "docs/llm.md",
    matmul: "docs/matmul.md",
    migrating: "docs/migrating.md",
    ops: "docs/ops.md",
    ordering: "docs/ordering.md",
    performance: "docs/performance.md",
    platforms: "docs/platforms.md",
    primitives: "docs/primitives.md",
    rust_kernels: "docs/rust-kernels.md",
    soundness: "docs/soundness.md",
    tensors: "docs/tensors.md",
    attention: "docs/attention.md",
    testing: "docs/testing.md",
    troubleshooting: "docs/troubleshooting.md",
    tutorial: "docs/tutorial.md",
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::{Path, PathBuf};

    use super::PAGES;

    fn path_of(page: &str) -> PathBuf {
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../../..").join(page)
    }

    fn has_heading(text: &str, anchor: &str) -> bool {
        let mut headings = text.lines().filter_map(|line| line.strip_prefix('#'));
        headings.any(|heading| {
            let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
            words.chars().filter(|&c| c.is_alphanumeric() || "-_".contains(c)).eq(anchor.chars())
        })
    }

    #[test]
    fn every_page_is_tested() {
        for file in fs::read_dir(path_of("docs")).unwrap() {
            let page = format!("docs/{}", file.unwrap().file_name().display());
            assert!(!page.ends_with(".md") || PAGES.contains(&&*page), "{page} is not listed");
        }
    }

    /// rustdoc hides a line that starts with `#`, and plain Markdown shows it.
    #[test]
    fn no_snippet_has_a_hidden_line() {
        for page in PAGES {
            let text = fs::read_to_string(path_of(page)).unwrap();
            let snippets = text.split("```").skip(1).step_by(2).filter(|it| it.starts_with("rust"));
            let hidden = snippets.flat_map(str::lines).find(|line| line.trim().starts_with("# "));
            assert_eq!(hidden, None, "in {page}");
        }
    }

    #[test]
    fn the_readme_quotes_the_real_mandelbrot_kernel() {
        let [readme, source] = ["README.md", "examples/packages/mandelbrot/kernel.rs"]
            .map(|file| fs::read_to_string(path_of(file)).unwrap());
        let quote = readme.split("```rust,ignore\n").nth(1).unwrap().split("```").next().unwrap();
        assert!(quote.contains("#[kernel]") && source.contains(quote));
    }

    #[test]
    fn every_link_leads_somewhere() {
        for page in PAGES {
            let text = fs::read_to_string(path_of(page)).unwrap();
            let links = text.split("](").skip(1).filter_map(|rest| rest.split(')').next());
            for link in links.filter(|link| !link.contains("://")) {
                let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
                let own = path_of(page);
                let target = if file.is_empty() { own } else { own.with_file_name(file) };
                assert!(target.exists(), "{page} links to {link}");
                let found = || has_heading(&fs::read_to_string(&target).unwrap(), anchor);
                assert!(anchor.is_empty() || found(), "{page} links to {link}");
            }
        }
    }
}

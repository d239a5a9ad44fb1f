//! The page as one HTML document, which loads nothing.

use std::sync::LazyLock;

use itertools::Itertools;
use perfql_engine::Session;
use perfql_render::palette;
use regex::Regex;
use serde_json::json;

use crate::questions::Scope;

macro_rules! modules {
    ($($name:literal)*) => { [$(include_str!(concat!("../page/", $name, ".js"))),*] };
}

/// Each comes after those that it imports. A file on disk may not import modules, so they are joined into one, and no
/// two may declare the same name.
const MODULES: &[&str] = &modules!(
    "dom" "format" "boot" "theme" "view" "answers" "server" "sums" "file" "panel" "canvas" "flame_canvas" "flame" "table"
    "functions" "time_axis" "overview" "lanes_canvas" "timeline" "summary" "compare" "fleet" "completion" "reports"
    "editor" "scope" "toolbar" "help" "main"
);

static SCRIPT: LazyLock<String> = LazyLock::new(|| {
    let linking = Regex::new(r"(?m)^(import [^;]*;|export )").expect("a valid pattern");
    MODULES.iter().map(|module| linking.replace_all(module, "")).join("\n")
});

/// What the page is of.
#[derive(Clone, Debug)]
pub struct Subject {
    pub title: String,
    /// The old and the new side of the comparison that it opens on, as `in_profiles()` takes them.
    pub sides: Option<[String; 2]>,
}

impl Subject {
    /// Fails if a side has no profile.
    pub async fn check(&self, session: &Session) -> anyhow::Result<()> {
        for side in self.sides.iter().flatten() {
            Scope::of(session, side).await?;
        }
        Ok(())
    }
}

pub(crate) fn random_word() -> String {
    hex::encode(rand::random::<[u8; 16]>())
}

/// `stored` is what a file answers from. Without it, the page asks its server.
pub(crate) fn html(subject: &Subject, stored: Option<&str>) -> String {
    let colors = |shades: palette::Shades| shades.iter().map(|rgb| format!("#{rgb:06x}")).collect_vec();
    let palette = json!({
        "code": colors(palette::CODE), "kernel": colors(palette::KERNEL), "inlined": colors(palette::INLINED),
        "waiting": colors(palette::WAITING), "grew": colors(palette::GREW), "shrank": colors(palette::SHRANK),
        "unchanged": colors(palette::UNCHANGED),
    });
    let boot = json!({"title": subject.title, "sides": subject.sides, "palette": palette, "stored": stored});
    // Without a `<`, no text can end the element.
    let boot = boot.to_string().replace('<', r"\u003c");
    let (nonce, servers) = (random_word(), if stored.is_some() { "'none'" } else { "'self'" });
    let (style, script) = (include_str!("../page/style.css"), &*SCRIPT);
    format!(
        r#"<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; img-src data:; connect-src {servers}; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="referrer" content="no-referrer">
<title>perfql</title>
<link rel="icon" href="data:,">
<style nonce="{nonce}">{style}</style>
<main aria-busy="true"><noscript>This page needs JavaScript.</noscript></main>
<script id="boot" type="application/json">{boot}</script>
<script nonce="{nonce}" type="module">{script}</script>
</html>
"#
    )
}

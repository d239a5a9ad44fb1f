//! The servers in `DEBUGINFOD_URLS`.

use std::path::PathBuf;
use std::sync::Once;
use std::time::Instant;

use parking_lot::Mutex;
use url::Url;

use crate::options::Announcer;

pub(super) struct Server {
    pub url: String,
    /// For a `file://` URL.
    pub folder: Option<PathBuf>,
    /// Whether it is under `ima:enforcing`. gdb then takes every file in the shared cache to have a checked signature.
    pub must_sign: bool,
    /// A slow server is skipped until this time, so that each further object does not wait for it again.
    pub rests_until: Mutex<Option<Instant>>,
    announced: Once,
}

impl Server {
    pub fn all(words: &[String]) -> Vec<Server> {
        let (mut servers, mut must_sign) = (Vec::new(), false);
        for word in words.iter().map(|word| word.trim()) {
            match word.strip_prefix("ima:") {
                Some(policy) => must_sign = policy != "ignore",
                None => servers.push(Server::new(word, must_sign)),
            }
        }
        servers
    }

    fn new(url: &str, must_sign: bool) -> Server {
        let folder = Url::parse(url).ok().filter(|url| url.scheme() == "file").and_then(|url| url.to_file_path().ok());
        let scheme = if url.contains("://") { "" } else { "http://" };
        let url = format!("{scheme}{}", url.trim_end_matches('/'));
        Server { url, folder, must_sign, rests_until: Mutex::default(), announced: Once::new() }
    }

    /// The URL without credentials.
    pub fn name(&self) -> &str {
        self.url.rsplit_once('@').filter(|_| self.folder.is_none()).map_or(&self.url, |(_, host)| host)
    }

    pub fn announce(&self, Announcer(announce): Announcer) {
        let Some(announce) = announce else { return };
        self.announced.call_once(|| {
            let signatures = if self.must_sign { ", without checking their IMA signatures" } else { "" };
            announce(&format!(
                "asking the debuginfod server {} for missing files by build id{signatures}; unset DEBUGINFOD_URLS to ask none",
                self.name()
            ));
        });
    }
}

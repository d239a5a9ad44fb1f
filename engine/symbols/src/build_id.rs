//! Build ids as profiles record them: cut or zero-padded to 20 bytes.

use std::fmt;

const RECORDED_LEN: usize = 20;

#[derive(Clone, Debug)]
pub(crate) struct BuildId(Vec<u8>);

impl BuildId {
    /// An empty or all-zero id stands for none.
    pub fn new(bytes: &[u8]) -> Option<Self> {
        bytes.iter().any(|&byte| byte != 0).then(|| Self(bytes.to_vec()))
    }

    pub fn recorded(bytes: &Option<Vec<u8>>) -> Option<Self> {
        Self::new(bytes.as_deref()?)
    }

    pub fn padded(mut self) -> Vec<u8> {
        self.0.resize(self.0.len().max(RECORDED_LEN), 0);
        self.0
    }

    pub fn matches(&self, other: &Self) -> bool {
        (0..RECORDED_LEN).all(|at| self.0.get(at).unwrap_or(&0) == other.0.get(at).unwrap_or(&0))
    }

    /// The hex forms under which the id may be filed, likeliest first. Padding hides its length,
    /// so these are the lengths that linkers write.
    pub fn spellings(&self) -> impl Iterator<Item = String> {
        let len = self.0.len();
        let used = self.0.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
        [8, 16]
            .into_iter()
            .filter(move |short| (used..len).contains(short))
            .chain([len])
            .map(|len| hex::encode(&self.0[..len]))
    }
}

impl fmt::Display for BuildId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.spellings().next().unwrap_or_default())
    }
}

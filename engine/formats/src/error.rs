//! Why a file gives no profile. The caller puts the file's name before the message.

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The file is of some other kind, which a folder of profiles may well hold.
    #[error("not a profile: {0}")]
    NotAProfile(String),
    /// The file is a profile, but of a kind or size that is not read.
    #[error("{0}")]
    Unsupported(String),
    /// The offset counts unpacked bytes. JSON that is well formed has none, and `what` then names the entry.
    #[error("damaged{}: {what}; copy the file again or record a new one", at(*offset))]
    Damaged { offset: Option<usize>, what: String },
}

fn at(offset: Option<usize>) -> String {
    offset.map(|offset| format!(" at byte {offset}")).unwrap_or_default()
}

impl Error {
    pub(crate) fn at(offset: usize, what: impl Into<String>) -> Error {
        Error::Damaged { offset: Some(offset), what: what.into() }
    }

    pub(crate) fn damaged(what: impl Into<String>) -> Error {
        Error::Damaged { offset: None, what: what.into() }
    }

    pub(crate) fn too_many(most: usize, what: &str) -> Error {
        Error::Unsupported(format!("it holds more than {most} {what}, which is the limit; record a shorter profile"))
    }

    pub(crate) fn negative_weight() -> Error {
        let advice = "give the two profiles themselves to `perfql diff`";
        Error::Unsupported(format!("it holds a negative weight, as the difference of two profiles does; {advice}"))
    }
}

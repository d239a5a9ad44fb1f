//! The output formats.

use std::path::Path;

use clap::ValueEnum;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Table,
    Csv,
    Tsv,
    Json,
    Ndjson,
    Markdown,
    Parquet,
    Arrow,
    ArrowStream,
    Svg,
    Folded,
    Pprof,
}

impl Format {
    /// The format that the ending of a file's name stands for.
    pub fn of_file(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()?.to_lowercase().as_str() {
            "md" => Some(Self::Markdown),
            "jsonl" => Some(Self::Ndjson),
            "pq" => Some(Self::Parquet),
            "feather" | "ipc" => Some(Self::Arrow),
            "arrows" => Some(Self::ArrowStream),
            "pb" => Some(Self::Pprof),
            "gz" if path.to_string_lossy().ends_with(".pb.gz") => Some(Self::Pprof),
            name => Self::from_str(name, true).ok(),
        }
    }

    pub fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default()
    }

    fn is_binary(self) -> bool {
        matches!(self, Self::Parquet | Self::Arrow | Self::ArrowStream | Self::Pprof)
    }

    /// Whether a file of this format has room for one result only.
    pub fn holds_one_result(self) -> bool {
        self.is_binary() || self == Self::Svg
    }
}

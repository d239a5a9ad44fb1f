//! Parses the value of `report -g`.

use std::str::FromStr;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Shape {
    None,
    #[default]
    Graph,
    /// A graph whose percentages are of the parent.
    Fractal,
    /// One line for each chain.
    Folded,
    /// One paragraph for each chain.
    Flat,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Amount {
    #[default]
    Percent,
    Period,
    Count,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct GraphOptions {
    pub shape: Shape,
    /// Whether chains start from the outermost caller. By default they do if Children is shown.
    pub starts_at_caller: Option<bool>,
    /// Chains below this percentage are left out.
    pub threshold: Option<f64>,
    /// The most chains to print for one row.
    pub limit: Option<usize>,
    pub amount: Amount,
    /// Whether frames are told apart by line, and not by function alone.
    pub by_line: bool,
}

impl GraphOptions {
    /// The smallest period that reaches the threshold, when `base` is 100%.
    pub(crate) fn least(&self, base: f64) -> f64 {
        const DEFAULT_THRESHOLD: f64 = 0.5;
        (base * self.threshold.unwrap_or(DEFAULT_THRESHOLD) / 100.0).floor()
    }
}

impl FromStr for GraphOptions {
    type Err = String;

    fn from_str(text: &str) -> Result<GraphOptions, String> {
        let mut options = GraphOptions::default();
        for word in text.split(',').map(str::trim).filter(|word| !word.is_empty()) {
            match word {
                "none" => options.shape = Shape::None,
                "graph" => options.shape = Shape::Graph,
                "fractal" => options.shape = Shape::Fractal,
                "folded" => options.shape = Shape::Folded,
                "flat" => options.shape = Shape::Flat,
                "caller" | "callee" => options.starts_at_caller = Some(word == "caller"),
                "function" | "srcline" | "address" => options.by_line = word != "function",
                "percent" => options.amount = Amount::Percent,
                "period" => options.amount = Amount::Period,
                "count" => options.amount = Amount::Count,
                _ if let (None, Ok(threshold @ 0.0..=100.0)) = (options.threshold, word.parse()) => {
                    options.threshold = Some(threshold)
                }
                _ if let (Some(_), Ok(limit)) = (options.threshold, word.parse()) => options.limit = Some(limit),
                _ => {
                    return Err(format!(
                        "'{word}' is none of: graph, fractal, folded, flat, none; a threshold; a limit; caller, callee; function, srcline; percent, period, count"
                    ));
                }
            }
        }
        Ok(options)
    }
}

//! How many threads ran when, and what ran alone, as a picture.

pub mod svg;
pub mod text;

/// More than this many colors cannot be told apart.
pub const NAMED_FUNCTIONS: usize = 6;

pub const MAX_LANES: usize = 24;

/// Its texts must be [printable](crate::printable) already.
pub struct Timeline {
    pub title: String,
    pub slices: Vec<Slice>,
    /// What ran alone, and for how many nanoseconds, the longest first.
    pub functions: Vec<(String, f64)>,
    pub lanes: Vec<Lane>,
    /// How many lanes are left out.
    pub other_lanes: usize,
}

/// A process or a thread, and its nanoseconds in each slice.
pub struct Lane {
    pub name: String,
    pub on_cpu: Vec<f64>,
    pub preempted: Vec<f64>,
}

impl Lane {
    /// Its name, cut to fit with its CPU time.
    fn label(&self, width: usize) -> String {
        let time = spell_time(self.on_cpu.iter().sum());
        format!("{}: {time}", crate::cut(&self.name, width.saturating_sub(time.len() + 2).max(20)))
    }
}

pub struct Slice {
    pub elapsed: f64,
    pub duration: f64,
    pub running: f64,
    pub runnable: f64,
    pub serial: f64,
    pub symbol: Option<String>,
}

impl Timeline {
    pub fn duration(&self) -> f64 {
        self.slices.iter().map(|slice| slice.duration).sum()
    }

    fn serial(&self) -> f64 {
        self.slices.iter().map(|slice| slice.serial).sum()
    }

    /// The top of the scale: at least 2, so that serial work never looks like a full machine.
    pub fn top(&self) -> f64 {
        self.slices.iter().map(|slice| slice.running).fold(2.0, f64::max).ceil()
    }

    /// Whether, for most of a slice, a thread was waiting for a CPU.
    fn is_starved(slice: &Slice) -> bool {
        slice.runnable - slice.running >= 0.5
    }

    fn lanes_note(&self) -> Option<String> {
        (self.other_lanes > 0).then(|| format!("and {} that ran less", self.other_lanes))
    }

    pub fn summary(&self) -> String {
        let mean = self.slices.iter().map(|slice| slice.running * slice.duration).sum::<f64>() / self.duration();
        let serial = 100.0 * self.serial() / self.duration();
        let starved: f64 = self.slices.iter().map(|slice| (slice.runnable - slice.running) * slice.duration).sum();
        let starved =
            (100.0 * starved >= self.duration()).then(|| format!("; threads waited {} for a CPU", spell_time(starved)));
        format!(
            "{}, {mean:.2} threads on average, {serial:.0}% serial{}",
            spell_time(self.duration()),
            starved.unwrap_or_default()
        )
    }

    /// How long a function ran alone, and what share of the run that is.
    pub fn cost(&self, nanoseconds: f64) -> String {
        format!("{}, {:.1}% of the run", spell_time(nanoseconds), 100.0 * nanoseconds / self.duration())
    }

    /// For a slice that is mostly serial, the place of its function in `functions`, or else `NAMED_FUNCTIONS`.
    pub fn serial_function(&self, slice: &Slice) -> Option<usize> {
        let named = self.functions.iter().position(|(name, _)| Some(name) == slice.symbol.as_ref());
        (2.0 * slice.serial > slice.duration).then_some(named.unwrap_or(NAMED_FUNCTIONS))
    }

    /// Round times from 0, at most `most` of them.
    pub fn ticks(&self, most: usize) -> impl Iterator<Item = f64> {
        let duration = self.duration();
        let least = duration / most.max(1) as f64;
        let power = 10f64.powf(least.log10().floor());
        let step = [1.0, 2.0, 5.0]
            .map(|factor| factor * power)
            .into_iter()
            .find(|step| *step >= least)
            .unwrap_or(10.0 * power);
        (0..).map(move |count| f64::from(count) * step).take_while(move |time| *time < duration)
    }
}

/// Three digits and a unit.
fn spell_time(nanoseconds: f64) -> String {
    let units = [(1e9, "s"), (1e6, "ms"), (1e3, "µs"), (1.0, "ns")];
    let Some((size, unit)) = units.into_iter().find(|(size, _)| nanoseconds >= *size) else { return "0".into() };
    let value = nanoseconds / size;
    let scale = 10f64.powi((2 - value.log10() as i32).max(0));
    format!("{} {unit}", (value * scale).round() / scale)
}

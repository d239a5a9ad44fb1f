//! Event order, and values that change along it.

/// A point in event order: a record's time, and then its `seq` to break ties.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment(u128);

impl Moment {
    pub const FIRST: Moment = Moment(0);
    pub const LAST: Moment = Moment(u128::MAX);

    #[inline]
    pub fn new(time: u64, seq: u64) -> Moment {
        Moment(u128::from(time) << 64 | u128::from(seq))
    }

    /// The time, or 0 if it is not known.
    #[inline]
    pub fn time(self) -> u64 {
        (self.0 >> 64) as u64
    }

    #[inline]
    pub fn seq(self) -> u64 {
        self.0 as u64
    }
}

/// A half-open range of moments. Lookups narrow one to where their results stay valid, so that callers can cache them.
#[derive(Clone, Copy, Debug, Default)]
pub struct Span {
    from: Moment,
    until: Moment,
}

impl Span {
    pub const ALWAYS: Span = Span { from: Moment::FIRST, until: Moment::LAST };

    /// `None` leaves that side unbounded.
    #[inline]
    pub fn new(from: Option<Moment>, until: Option<Moment>) -> Span {
        Span { from: from.unwrap_or(Moment::FIRST), until: until.unwrap_or(Moment::LAST) }
    }

    #[inline]
    pub fn contains(&self, moment: Moment) -> bool {
        self.from <= moment && moment < self.until
    }

    /// A record later than `inside` is still in the span if its time is below this. 0 if records have no times.
    #[inline]
    pub fn end_time(&self, inside: Moment) -> u64 {
        if inside.time() == 0 { 0 } else { self.until.time().min(i64::MAX as u64) }
    }
}

/// A value that changes at certain moments.
#[derive(Debug)]
pub(super) struct Timeline<T>(Vec<(Moment, T)>);

impl<T> Default for Timeline<T> {
    fn default() -> Self {
        Timeline(Vec::new())
    }
}

impl<T: Copy> Timeline<T> {
    /// Calls must come in event order.
    pub fn set(&mut self, from: Moment, value: T) {
        self.0.push((from, value));
    }

    pub fn latest(&self) -> Option<T> {
        self.0.last().map(|&(_, value)| value)
    }

    /// The value at `moment`. Narrows `span` to where that holds.
    pub fn at(&self, moment: Moment, span: &mut Span) -> Option<T> {
        let (earlier, later) = self.0.split_at(self.0.partition_point(|&(from, _)| from <= moment));
        if let Some(&(next, _)) = later.first() {
            span.until = span.until.min(next);
        }
        let &(from, value) = earlier.last()?;
        span.from = span.from.max(from);
        Some(value)
    }
}

//! How long to wait before another try.

use std::time::Duration;

/// The share by which a delay is shortened at random, so that replicas do not retry in step.
const JITTER: f64 = 0.125;

/// Delays that double after each failure, up to a limit.
#[derive(Clone, Copy)]
pub(crate) struct Backoff {
    pub first: Duration,
    pub longest: Duration,
}

impl Backoff {
    /// The delay after this many failures in a row, counted from 1.
    pub fn delay(self, failures: u32) -> Duration {
        let doubled = self.first.saturating_mul(2_u32.saturating_pow(failures.saturating_sub(1)));
        doubled.min(self.longest).mul_f64(1.0 - JITTER * fastrand::f64())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn delays_double_up_to_the_limit_and_are_spread_just_below_it() {
        let backoff = Backoff { first: Duration::from_secs(8), longest: Duration::from_secs(80) };
        for (failures, shortest, longest) in
            [(1, 7, 8), (2, 14, 16), (4, 56, 64), (u32::MAX, 70, 80)]
        {
            let delays = HashSet::<_>::from_iter((0..100).map(|_| backoff.delay(failures)));
            let range = Duration::from_secs(shortest)..=Duration::from_secs(longest);
            assert!(delays.len() > 1 && delays.iter().all(|delay| range.contains(delay)));
        }
    }
}

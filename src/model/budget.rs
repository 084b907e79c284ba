//! How much of the suite to run.

use std::fmt::{self, Display};
use std::str::FromStr;
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Budget {
    Everything,
    Tests(usize),
    /// A percentage of the suite's tests, rounded up.
    Percent(f64),
    /// Estimated wall time.
    Time(Duration),
    /// Until all that the suite covers is covered.
    Adequate,
}

impl Budget {
    /// The most tests that the budget allows in a suite of `suite` tests, if it counts tests.
    pub fn test_limit(self, suite: usize) -> Option<usize> {
        match self {
            Self::Tests(limit) => Some(limit),
            // The margin keeps an exact share, such as 1.1% of 1,000, from being rounded up.
            Self::Percent(percent) => {
                Some((suite as f64 * percent / 100.0 * (1.0 - 1e-12)).ceil() as usize)
            }
            Self::Everything | Self::Time(_) | Self::Adequate => None,
        }
    }

    /// Whether a test costs its duration, rather than one place in the selection.
    pub fn charges_time(self) -> bool {
        !matches!(self, Self::Tests(_) | Self::Percent(_))
    }
}

impl FromStr for Budget {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        if text == "adequate" {
            Ok(Self::Adequate)
        } else if let Some(number) = text.strip_suffix('%') {
            let percent = number.trim().parse().ok().filter(|p| (0.0..=100.0).contains(p));
            percent.map(Self::Percent).ok_or("a percentage is a number from 0 to 100, as in `10%`")
        } else if let Ok(tests) = text.parse() {
            Ok(Self::Tests(tests))
        } else {
            humantime::parse_duration(text).map(Self::Time).map_err(|_| {
                "give a number of tests (`50`), a share (`10%`), a time (`30s`, `2m`) or `adequate`"
            })
        }
    }
}

impl Display for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Everything => f.write_str("100%"),
            Self::Tests(tests) => tests.fmt(f),
            Self::Percent(percent) => write!(f, "{percent}%"),
            Self::Time(time) => humantime::format_duration(*time).fmt(f),
            Self::Adequate => f.write_str("adequate"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentages_round_up_unless_exact() {
        let limit = |budget: &str, suite| budget.parse::<Budget>().unwrap().test_limit(suite);
        assert_eq!(limit("10%", 34), Some(4));
        assert_eq!(limit("10%", 30), Some(3));
        assert_eq!(limit("1.1%", 1000), Some(11));
        assert_eq!(limit("0.001%", 3), Some(1));
        assert_eq!(limit("0%", 30), Some(0));
        assert_eq!(limit("100%", 30), Some(30));
    }

    #[test]
    fn times_need_a_unit() {
        assert_eq!("1.5m".parse(), Ok(Budget::Time(Duration::from_secs(90))));
        assert_eq!("1m30s".parse(), Ok(Budget::Time(Duration::from_secs(90))));
        for wrong in ["1.5", "-3", "101%", "NaN%", "ten", ""] {
            assert!(wrong.parse::<Budget>().is_err(), "{wrong}");
        }
    }
}

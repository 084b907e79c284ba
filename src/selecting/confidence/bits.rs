//! A set of small numbers, with a bit for each.

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Bits(Vec<u64>);

impl Bits {
    /// An empty set with room for the numbers below `end`.
    pub fn with_room(end: usize) -> Self {
        Self(vec![0; end.div_ceil(64)])
    }

    /// The positions of the `values` that meet a condition.
    pub fn matching<T: Copy>(values: &[T], condition: impl Fn(T) -> bool) -> Self {
        let word = |chunk: &[T]| {
            chunk.iter().rev().fold(0, |word, &value| word << 1 | u64::from(condition(value)))
        };
        Self(values.chunks(64).map(word).collect())
    }

    pub fn insert(&mut self, number: usize) {
        self.0[number / 64] |= 1 << (number % 64);
    }

    pub fn intersect(&mut self, other: &Self) {
        for (word, other) in self.0.iter_mut().zip(&other.0) {
            *word &= other;
        }
    }

    pub fn len(&self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    /// The numbers in the set, in ascending order.
    pub fn iter(&self) -> impl Iterator<Item = usize> {
        self.0.iter().enumerate().flat_map(|(position, &word)| {
            let mut rest = word;
            std::iter::from_fn(move || {
                if rest == 0 {
                    return None;
                }
                let bit = rest.trailing_zeros() as usize;
                // This clears the lowest bit that is set.
                rest &= rest - 1;
                Some(position * 64 + bit)
            })
        })
    }
}

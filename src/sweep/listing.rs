//! A list that may be too long to keep whole.

use std::collections::VecDeque;

use serde::{Serialize, Serializer};

/// Keeps its first and its last entries, and counts those in between.
pub(crate) struct Listing<T> {
    /// How many it keeps from each end.
    ends: usize,
    head: Vec<T>,
    tail: VecDeque<T>,
    left_out: usize,
}

impl<T> Listing<T> {
    pub fn new(ends: usize) -> Self {
        Self { ends, head: Vec::new(), tail: VecDeque::new(), left_out: 0 }
    }

    pub fn push(&mut self, entry: T) {
        if self.head.len() < self.ends {
            return self.head.push(entry);
        }
        self.tail.push_back(entry);
        if self.tail.len() > self.ends {
            self.tail.pop_front();
            self.left_out += 1;
        }
    }

    /// The count includes the entries that are left out.
    pub fn len(&self) -> usize {
        self.head.len() + self.left_out + self.tail.len()
    }

    /// The place at which entries are left out, and how many.
    pub fn gap(&self) -> Option<(usize, usize)> {
        (self.left_out > 0).then_some((self.head.len(), self.left_out))
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &T> {
        self.head.iter().chain(&self.tail)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.head.iter_mut().chain(&mut self.tail)
    }
}

impl<T> Extend<T> for Listing<T> {
    fn extend<I: IntoIterator<Item = T>>(&mut self, entries: I) {
        entries.into_iter().for_each(|entry| self.push(entry));
    }
}

impl<T: Serialize> Serialize for Listing<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_ends_of_a_long_list_are_kept() {
        let mut listing = Listing::new(2);
        listing.extend(1..=4);
        assert_eq!(listing.gap(), None);
        listing.extend(5..=1000);
        assert_eq!(Vec::from_iter(listing.iter().copied()), [1, 2, 999, 1000]);
        assert_eq!((listing.len(), listing.gap()), (1000, Some((2, 996))));
    }
}

//! From a delivered pixel back to a stored one. Every move treats the height and the width apart, so a row needs only a
//! short table for each axis.

use super::moves::{MAX_MOVES, Move, Resize};
use crate::order::Chance;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub(crate) enum Axis {
    Height,
    Width,
    Channels,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Image {
    /// The delivered axes in order, and their lengths. A row of two axes has one channel, which comes first.
    pub axes: [Axis; 3],
    pub lengths: [u32; 3],
    /// In stored elements: where the image starts, and a step along each [`Axis`].
    pub first: u32,
    pub strides: [u32; 3],
    /// It comes before the moves.
    pub resize: Option<Resize>,
    pub is_bilinear: bool,
    pub moves: Vec<Move>,
}

/// What one row has drawn.
#[derive(Default)]
pub(crate) struct Drawn {
    /// Of the window that is resized.
    pub corner: [u32; 2],
    pub window: [u32; 2],
    moves: [[i32; 2]; MAX_MOVES],
}

impl Image {
    pub fn is_random(&self) -> bool {
        self.resize.is_some() || self.moves.iter().any(|it| it.is_random() || it.blanks())
    }

    /// A bit for each move that pads.
    pub fn pads(&self) -> u8 {
        self.moves.iter().rfold(0, |bits, it| bits << 1 | u8::from(it.pads()))
    }

    /// For the `nth` row of a gather, whose number in the files is `row`.
    pub fn draw(&self, chance: Chance, row: u64, nth: u64) -> Drawn {
        let [corner, window] = self.resize.map_or([[0; 2]; 2], |it| it.draw(chance.dice(it.salt, row, nth)));
        let mut drawn = Drawn { corner, window, ..Drawn::default() };
        drawn.moves.iter_mut().zip(&self.moves).for_each(|(drawn, it)| *drawn = it.draw(chance, row, nth));
        drawn
    }

    /// Where `at` lay along `axis` before the moves, and a bit for each move that marks it.
    ///
    /// A pixel is padding where any of its axes is marked, and in a hole where all are.
    #[inline(always)]
    pub fn undo(&self, drawn: &Drawn, axis: Axis, at: u32) -> (u32, u8) {
        let (mut at, mut marks) = (at as i32, 0);
        if axis == Axis::Channels {
            return (at as u32, !self.pads());
        }
        for (it, drawn) in self.moves.iter().zip(&drawn.moves).rev() {
            marks = marks << 1 | u8::from(it.undo(axis as usize, drawn[axis as usize], &mut at));
        }
        (at as u32, marks)
    }

    /// What `at` along `axis` adds to the place of the nearest stored element, and its marks.
    #[inline(always)]
    pub fn trace(&self, drawn: &Drawn, axis: Axis, at: u32) -> (u32, u8) {
        let ((mut at, marks), nth) = (self.undo(drawn, axis, at), axis as usize);
        if let Some(resize) = self.resize.as_ref().filter(|_| axis != Axis::Channels) {
            at = drawn.corner[nth] + drawn.window[nth] * (2 * at + 1) / (2 * resize.size[nth]);
        }
        (at * self.strides[nth], marks)
    }

    /// The stored element behind each delivered one, where nothing is random.
    pub(super) fn sources(&self) -> impl Iterator<Item = u32> {
        let (drawn, [outer, middle, inner]) = (self.draw(Chance::default(), 0, 0), self.lengths);
        (0..outer * middle * inner).map(move |at| {
            let place = [at / inner / middle, at / inner % middle, at % inner];
            self.axes.iter().zip(place).fold(self.first, |sum, (&axis, at)| sum + self.trace(&drawn, axis, at).0)
        })
    }
}

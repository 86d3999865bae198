//! The lines of a delivered image. All take their bytes from the same offsets, each from a start of its own, so one set
//! of byte shuffles serves them all, whatever the crop, the flip and the order of the axes.

use super::picked::by_size;
use crate::device::cpu::simd::Level;

/// The start of a line, or the offset of an element, that is all zero bits.
pub(super) const ZERO: u32 = u32::MAX;
const LANE: usize = 16;
/// The most lanes that one lane is shuffled from. That is enough for one of four channels.
const MOST_LANES: usize = 4;

/// For each of `starts`, writes the elements of `size` bytes that lie at `offsets` from it. Both count bytes.
pub(super) fn copy(level: Level, size: usize, row: &[u8], starts: &[u32], offsets: &[u32], out: &mut [u8]) {
    let (line_bytes, reach) = (offsets.len() * size, starts.iter().filter(|&&it| it != ZERO).max());
    let Some(&last_start) = reach else { return out.fill(0) };
    let last_lane =
        row.len().checked_sub(last_start as usize + LANE).filter(|_| level.shuffles() && line_bytes >= LANE);
    let Some(last_lane) = last_lane else { return by_size!(size, one_by_one(row, starts, offsets, line_bytes, out)) };
    level.run(
        #[inline(always)]
        move || {
            for at in (0..line_bytes).step_by(LANE) {
                // The last lane reaches back, so that it is whole.
                let (at, mut sources) = (at.min(line_bytes - LANE), [0; LANE]);
                let (offsets, out) = (&offsets[at / size..][..LANE / size], &mut out[at..]);
                by_size!(size, spell_out(offsets, &mut sources));
                let (low, high) =
                    sources.iter().fold((ZERO, 0), |(low, high), &it| (low.min(it), it.wrapping_add(1).max(high)));
                let shuffle = Shuffle { level, row, starts, sources, low: low as usize, last_lane, line_bytes };
                match (high.saturating_sub(low) as usize).div_ceil(LANE) {
                    0 | 1 => shuffle.run::<1>(out),
                    2 => shuffle.run::<2>(out),
                    3 => shuffle.run::<3>(out),
                    MOST_LANES => shuffle.run::<MOST_LANES>(out),
                    _ => by_size!(size, one_by_one(row, starts, offsets, line_bytes, out)),
                }
            }
        },
    );
}

/// The offset of each byte of some elements.
#[inline(always)]
fn spell_out<const SIZE: usize>(offsets: &[u32], sources: &mut [u32; LANE]) {
    let offsets = &offsets[..LANE / SIZE];
    for (at, source) in sources.iter_mut().enumerate() {
        *source = offsets[at / SIZE].saturating_add((at % SIZE) as u32);
    }
}

fn one_by_one<const SIZE: usize>(row: &[u8], starts: &[u32], offsets: &[u32], line_bytes: usize, out: &mut [u8]) {
    for (&start, out) in starts.iter().zip(out.chunks_mut(line_bytes)) {
        let line = row.get(start as usize..).unwrap_or_default();
        for (out, &offset) in out.as_chunks_mut::<SIZE>().0.iter_mut().zip(offsets) {
            *out = line.get(offset as usize..).and_then(<[u8]>::first_chunk).copied().unwrap_or([0; SIZE]);
        }
    }
}

/// One lane of every line.
struct Shuffle<'a> {
    level: Level,
    row: &'a [u8],
    starts: &'a [u32],
    /// The offset of each of its bytes, and the least of them.
    sources: [u32; LANE],
    low: usize,
    /// The greatest offset from which every line can load a lane.
    last_lane: usize,
    line_bytes: usize,
}

impl Shuffle<'_> {
    #[inline(always)]
    fn run<const LANES: usize>(&self, out: &mut [u8]) {
        let (mut offsets, mut picks) = ([0; LANES], [[0; LANE]; LANES]);
        for (nth, (offset, picks)) in offsets.iter_mut().zip(&mut picks).enumerate() {
            *offset = (self.low + nth * LANE).min(self.last_lane);
            for (pick, source) in picks.iter_mut().zip(self.sources) {
                let within = source.wrapping_sub(*offset as u32);
                *pick = if within < LANE as u32 { within as u8 } else { 0x80 };
            }
        }
        // Lines of one length let the compiler check the lanes' bounds once.
        let Self { level, row, starts, line_bytes, .. } = *self;
        let reach = offsets[LANES - 1] + LANE;
        for (nth, &start) in starts.iter().enumerate() {
            let mut merged = [0; LANE];
            if start != ZERO {
                let line = &row[start as usize..start as usize + reach];
                // Where two lanes overlap they give the same byte, so they can be merged by OR.
                for (&offset, &picks) in offsets.iter().zip(&picks) {
                    level.shuffle(
                        *line[offset..].first_chunk().expect("the line reaches that far"),
                        picks,
                        &mut merged,
                    );
                }
            }
            out[nth * line_bytes..][..LANE].copy_from_slice(&merged);
        }
    }
}

//! A resident fill's narrow rows, with their small columns beside them.
//!
//! A GPU fetches at least 32 bytes at a time, so a label that lies apart costs several times its size.

use std::cmp::Reverse;

use crate::device::{Backend, Bytes, Cached, Memory, Queue, Spaced};
use crate::dtype::Field;
use crate::error::{Error, Result};
use crate::transform::Transform;

/// Beside longer rows, a label's fetch hardly counts.
const LONGEST_ROW_BYTES: usize = 256;
/// The most that a small column has in a row.
const SMALL_BYTES: usize = 8;
const FETCH_BYTES: usize = 32;
/// Less than this is gathered in no time either way, and is too little for the scatter to check itself in.
const FEWEST_BYTES: u64 = 16 << 10;
/// The copy takes no more than this part of the device, whatever the budget, since the model needs the rest.
const MOST_DEVICE_SHARE: u64 = 32;

/// A copy of some columns of a fill, row by row and in the same order.
pub(super) struct Joined {
    pub rows: Cached,
    /// For each output that is gathered from it, how.
    pub transforms: Vec<Option<Transform>>,
}

/// A column of the fill that is joined.
struct Member<'a> {
    index: usize,
    memory: &'a Memory,
    row_bytes: usize,
    offset: usize,
}

/// Gives each member its offset, and returns the length of a joined row, unless joining them gains nothing.
fn lay_out(members: &mut [Member]) -> Option<usize> {
    members.sort_by_key(|member| Reverse(member.row_bytes));
    let mut end = 0usize;
    for member in members.iter_mut() {
        member.offset = end.next_multiple_of(member.row_bytes.min(SMALL_BYTES).next_power_of_two());
        end = member.offset + member.row_bytes;
    }
    // A second long column would have a launch of its own, and so fetch its rows again.
    let gains = members.get(1).is_some_and(|second| second.row_bytes <= SMALL_BYTES) && end <= LONGEST_ROW_BYTES;
    gains.then(|| end.next_power_of_two().min(end.next_multiple_of(FETCH_BYTES)))
}

impl Joined {
    /// Queues the copy on the gather queue, if it gains something and fits `room` bytes. Each of the `outputs` is the
    /// column of `fill` that it is gathered from, and its transform, unless it takes no part.
    pub fn new(
        backend: &dyn Backend,
        fill: &[Cached],
        outputs: &[Option<(usize, &Transform)>],
        room: u64,
    ) -> Result<Option<Self>> {
        let member = |index: usize| {
            let Cached::Dense(Bytes::Copied(memory)) = &fill[index] else { return None };
            let row_bytes = outputs.iter().flatten().find(|output| output.0 == index)?.1.stored.row_bytes();
            (1..=LONGEST_ROW_BYTES).contains(&row_bytes).then_some(Member { index, memory, row_bytes, offset: 0 })
        };
        let mut members: Vec<_> = (0..fill.len()).filter_map(member).collect();
        let Some(stride) = lay_out(&mut members) else { return Ok(None) };
        let rows = members[0].memory.len() / members[0].row_bytes;
        // Slabs are allocated as they are needed, and on a crowded device they count on what is free.
        let free = backend.free_bytes().map_or(u64::MAX, |free| free / 4);
        let most = room.min(free).min(backend.total_bytes() / MOST_DEVICE_SHARE);
        if !(FEWEST_BYTES..=most).contains(&((rows * stride) as u64)) {
            return Ok(None);
        }
        let mut memory = match backend.allocate(rows * stride, "the joined rows") {
            Err(Error::OutOfMemory { .. }) => return Ok(None),
            memory => memory?,
        };
        if !backend.can_scatter(&mut memory)? {
            return Ok(None);
        }
        for member in &members {
            let to = Spaced { target: memory.target(member.offset..rows * stride), stride, places: None };
            backend.scatter(Queue::Gather, member.memory.origin(0..rows * member.row_bytes), member.row_bytes, to)?;
        }
        // To a gather, a member is a slice of the joined row.
        let transform = |output: &Option<(usize, &Transform)>| {
            let Some((index, transform)) = *output else { return Ok(None) };
            let Some(Member { offset, .. }) = members.iter().find(|it| it.index == index) else { return Ok(None) };
            let Transform { stored, part, .. } = transform;
            let stored = Field::new(stored.name(), stored.dtype(), &[stride / stored.dtype().size()])?;
            Ok(Some(Transform { stored, part: offset + part.start..offset + part.end, ..transform.clone() }))
        };
        let transforms = outputs.iter().map(transform).collect::<Result<_>>()?;
        Ok(Some(Self { rows: Cached::Dense(Bytes::Copied(memory)), transforms }))
    }
}

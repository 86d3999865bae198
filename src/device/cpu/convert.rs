//! One row's cast and normalisation, compiled for each pair of types.

use bytemuck::{Pod, cast_slice_mut, pod_read_unaligned};
use half::{bf16, f16};

use super::simd::Level;
use crate::dtype::DType;
use crate::prefetch::{LINE, prefetch};
use crate::transform::Action;
use crate::transform::cast::{Delivered, Flag, Stored};

/// Turns a stored row, which may be misaligned, into a delivered one. Meanwhile it requests as many bytes from `later`.
pub(super) type Convert = fn(Level, &Action, row: &[u8], later: *const u8, out: &mut [u8]);

pub(super) fn converter(from: DType, to: DType) -> Convert {
    fn into<S: Stored>(to: DType) -> Convert {
        match to {
            DType::F32 => convert::<S, f32>,
            DType::F16 => convert::<S, f16>,
            DType::BF16 => convert::<S, bf16>,
            // Loading has checked that the values fit, so signed and unsigned types get the same bits.
            DType::I64 | DType::U64 => convert::<S, i64>,
            DType::I32 | DType::U32 => shorten::<S, 4>,
            DType::I16 | DType::U16 => shorten::<S, 2>,
            DType::I8 | DType::U8 => shorten::<S, 1>,
            _ => unreachable!("no transform gives {to}"),
        }
    }
    match from {
        DType::Bool => into::<Flag>(to),
        DType::U8 => into::<u8>(to),
        DType::I8 => into::<i8>(to),
        DType::U16 => into::<u16>(to),
        DType::I16 => into::<i16>(to),
        DType::U32 => into::<u32>(to),
        DType::I32 => into::<i32>(to),
        DType::U64 => into::<u64>(to),
        DType::I64 => into::<i64>(to),
        DType::F16 => into::<f16>(to),
        DType::BF16 => into::<bf16>(to),
        DType::F32 => into::<f32>(to),
        DType::F64 => into::<f64>(to),
        DType::QFloat => unreachable!("no field is quantized"),
    }
}

#[inline(always)]
fn one_hot<S: Stored, D: Pod>(classes: usize, one: D, row: &[u8], out: &mut [u8]) {
    out.fill(0);
    for (out, label) in cast_slice_mut::<u8, D>(out).chunks_exact_mut(classes).zip(row.chunks_exact(size_of::<S>())) {
        // The label's bits, unsigned, as in the kernel. The loader refuses those out of range.
        let label = label.iter().rev().fold(0, |bits, &byte| bits << 8 | usize::from(byte));
        out.get_mut(label).into_iter().for_each(|place| *place = one);
    }
}

/// To an integer type of `BYTES`.
fn shorten<S: Stored, const BYTES: usize>(_: Level, action: &Action, row: &[u8], later: *const u8, out: &mut [u8])
where
    [u8; BYTES]: Pod,
{
    let low_bytes = |value: i64| *value.to_le_bytes().first_chunk::<BYTES>().expect("no integer is wider");
    if let &Action::OneHot { classes } = action {
        return one_hot::<S, _>(classes, low_bytes(1), row, out);
    }
    by_lines::<S, _>(row, later, out.as_chunks_mut().0, |_, line, out| {
        for (out, stored) in out.iter_mut().zip(line.chunks_exact(size_of::<S>())) {
            *out = low_bytes(pod_read_unaligned::<S>(stored).to_i64());
        }
    });
}

fn convert<S: Stored, D: Delivered>(level: Level, action: &Action, row: &[u8], later: *const u8, out: &mut [u8]) {
    level.run(
        #[inline(always)]
        move || {
            if let &Action::OneHot { classes } = action {
                return one_hot::<S, D>(classes, D::from_f32(1.0), row, out);
            }
            let out = cast_slice_mut::<u8, D>(out);
            let stored = |bytes| <[u8]>::chunks_exact(bytes, size_of::<S>()).map(pod_read_unaligned::<S>);
            match action {
                Action::Copy | Action::Cast | Action::OneHot { .. } => by_lines::<S, D>(
                    row,
                    later,
                    out,
                    #[inline(always)]
                    |_, line, out| {
                        for (out, x) in out.iter_mut().zip(stored(line)) {
                            *out = D::cast(x);
                        }
                    },
                ),
                &Action::NormalizeAll { mean, scale } => by_lines::<S, D>(
                    row,
                    later,
                    out,
                    #[inline(always)]
                    |_, line, out| {
                        for (out, x) in out.iter_mut().zip(stored(line)) {
                            *out = D::from_f32_of::<S>((x.to_f32() - mean) * scale);
                        }
                    },
                ),
                Action::NormalizeEach { means, scales } => {
                    let (means, scales) = (&means[..], &scales[..]);
                    by_lines::<S, D>(
                        row,
                        later,
                        out,
                        #[inline(always)]
                        |first, line, out| {
                            let tables = means[first..][..out.len()].iter().zip(&scales[first..][..out.len()]);
                            for ((out, x), (mean, scale)) in out.iter_mut().zip(stored(line)).zip(tables) {
                                *out = D::from_f32_of::<S>((x.to_f32() - mean) * scale);
                            }
                        },
                    )
                }
            }
        },
    );
}

/// Calls `convert` with each cache line's worth of `row`, after the number of its first element, and requests a line
/// from `later` for each.
#[inline(always)]
fn by_lines<'a, S, D>(row: &'a [u8], later: *const u8, out: &mut [D], convert: impl Fn(usize, &'a [u8], &mut [D])) {
    let ((lines, rest), width) = (row.as_chunks::<LINE>(), LINE / size_of::<S>());
    let (whole, last) = out.split_at_mut(lines.len() * width);
    for (index, (line, out)) in lines.iter().zip(whole.chunks_exact_mut(width)).enumerate() {
        prefetch(later.wrapping_add(index * LINE));
        convert(index * width, line, out);
    }
    prefetch(later.wrapping_add(row.len() - rest.len()));
    prefetch(later.wrapping_add(row.len().saturating_sub(1)));
    convert(whole.len(), rest, last);
}

//! A batch of rows to stored chunks and their checksums, on several threads.

use std::ops::Range;

use super::batch::Batch;
use super::layout::Layout;
use crate::codec::xxh3;
use crate::error::{Error, Failure, Result};
use crate::{memory, parallel};

/// Chunks that share one trial of whether shuffling helps.
const GROUP_CHUNKS: u64 = 16;
const MAX_THREADS: usize = 16;
/// What the lists of results take for each job and chunk, at most. Tiny tiles make these outweigh the rows.
const JOB_BYTES: usize = 512;
const CHUNK_ENTRY_BYTES: usize = 64;
const PURPOSE: &str = "the list of a batch's chunks";

/// What a run of a stream's chunks becomes. A plain stream has only checksums.
#[derive(Default)]
pub(super) struct Encoded {
    pub stored: Vec<Vec<u8>>,
    pub checksums: Vec<u64>,
}

/// Encodes each stream. The result does not depend on the threads.
pub(super) fn encode(layout: &Layout, batch: &Batch) -> Result<Vec<Encoded>> {
    let grids = (0..batch.streams.len()).map(|stream| batch.grid(layout, stream)).collect::<Result<Vec<_>>>()?;
    let groups = |stream: usize| {
        let chunks = grids[stream].chunks();
        (0..chunks).step_by(GROUP_CHUNKS as usize).map(move |start| (stream, start..chunks.min(start + GROUP_CHUNKS)))
    };
    let jobs = memory::collect((0..batch.streams.len()).flat_map(groups), PURPOSE)?;
    let chunks: u64 = grids.iter().map(|grid| grid.chunks()).sum();
    let lists = jobs.len() * JOB_BYTES + chunks as usize * CHUNK_ENTRY_BYTES;
    memory::require(lists, PURPOSE)?;
    let run = |(stream, chunks): &(usize, Range<u64>)| -> Result<Encoded, Failure> {
        let (grid, pipeline) = (&grids[*stream], &layout.streams[*stream].pipeline);
        let bytes = |chunk| &batch.streams[*stream][grid.span(chunk..chunk + 1)];
        // The lists grow while the chunks do, so they count towards the margin too.
        memory::require(JOB_BYTES + GROUP_CHUNKS as usize * CHUNK_ENTRY_BYTES, PURPOSE)?;
        if pipeline.is_empty() {
            return Ok(Encoded { stored: Vec::new(), checksums: chunks.clone().map(bytes).map(xxh3).collect() });
        }
        let mask = pipeline.choose(bytes(chunks.start))?;
        let stored = chunks.clone().map(|chunk| pipeline.encode(mask, bytes(chunk))).collect::<Result<Vec<_>, _>>()?;
        Ok(Encoded { checksums: stored.iter().map(|chunk| xxh3(chunk)).collect(), stored })
    };

    let filtered = jobs.iter().filter(|(stream, _)| !layout.streams[*stream].pipeline.is_empty()).count();
    let done = parallel::map(jobs.len(), parallel::threads(memory::threads(MAX_THREADS)).min(filtered), |job| {
        let name = &layout.streams[jobs[job].0].names[0];
        run(&jobs[job])
            .map_err(|failure| failure.or(|reason| Error::Data(format!("cannot encode {name:?}: {}", reason.text))))
    })?;

    let mut encoded: Vec<_> = batch.streams.iter().map(|_| Encoded::default()).collect();
    for ((stream, _), group) in jobs.iter().zip(done) {
        let Encoded { stored, checksums } = &mut encoded[*stream];
        memory::reserve(stored, group.stored.len(), PURPOSE)?;
        stored.extend(group.stored);
        memory::extend(checksums, &group.checksums, PURPOSE)?;
    }
    Ok(encoded)
}

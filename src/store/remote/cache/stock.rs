//! The bytes of one object, wherever they are: in a piece, in a cell, or only at the server.

use std::collections::VecDeque;
use std::fs;
use std::ops::Range;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use bytes::Bytes;
use futures_util::FutureExt;

use super::cell::{CELL_BYTES, Cell, PAGE_BYTES, cut, key_of, pages_around};
use super::folder::Folder;
use super::piece::{Owner, PIECE_BYTES, Piece, Stretch};
use super::transfer::{Disk, Transfer};
use crate::error::{Error, Result, panic_text};
use crate::fork::PerProcess;
use crate::store::held::{Charge, Held};
use crate::store::ranges::Request;
use crate::store::remote::object::Object;
use crate::{temporary, watch};

/// How much one read asks for before it waits.
const AWAITED_BYTES: u64 = 16 << 20;
/// The most that is queued for readers who may never come. Only what is in flight takes memory.
const HINTED_BYTES: u64 = 256 << 20;

static HINTED: PerProcess<Arc<AtomicU64>> = PerProcess::new();

/// Why a piece is fetched.
#[derive(Clone, Copy, PartialEq)]
enum Need {
    /// A reader waits for it.
    Awaited,
    /// A [`Held`] keeps it until it is read.
    Held,
    /// It goes to the disk, where a reader may find it.
    Hinted,
}

pub(in crate::store::remote) struct Stock {
    pub object: Arc<dyn Object>,
    disk: Option<Disk>,
    key: [u64; 2],
    owner: Owner,
}

/// The cell that a call used last, with its file if it has one. No descriptor outlives a call.
type LastCell = Option<(Cell, Option<fs::File>)>;

impl Stock {
    pub fn new(object: Arc<dyn Object>, folder: Option<Arc<Folder>>, limit: Option<u64>) -> Result<Self> {
        // Where nothing would show a change, the bytes serve this opening alone.
        let identity = object.identity().map_or_else(temporary::unique, |identity| Ok(identity.into()));
        let identity = identity.map_err(|cause| Error::io(object.url(), cause))?;
        let owner =
            key_of(format!("{:?} {} {identity}", folder.as_ref().map(|it| &it.fetched), object.len()).as_bytes());
        Ok(Self { object, disk: folder.map(|folder| Disk { folder, limit }), key: key_of(identity.as_bytes()), owner })
    }

    fn cell(&self, offset: u64) -> Option<(&Disk, Cell)> {
        self.disk.as_ref().map(|disk| (disk, Cell::new(&disk.folder.fetched, self.key, self.object.len(), offset)))
    }

    fn open_cell<'a>(&self, last: &'a mut LastCell, offset: u64) -> Option<(&'a Cell, Option<&'a fs::File>)> {
        if !last.as_ref().is_some_and(|(cell, _)| cell.bytes.contains(&offset)) {
            *last = self.cell(offset).map(|(_, cell)| (cell.open(), cell)).map(|(file, cell)| (cell, file));
        }
        last.as_ref().map(|(cell, file)| (cell, file.as_ref()))
    }

    /// The pages of `bytes`, in runs that each suit one request and lie in one cell.
    fn runs(&self, bytes: &Range<u64>) -> impl Iterator<Item = Range<u64>> + use<> {
        let pages = if bytes.is_empty() { 0..0 } else { pages_around(bytes, self.object.len()) };
        cut(pages, CELL_BYTES).flat_map(|part| {
            part.clone().step_by(PIECE_BYTES as usize).map(move |start| start..part.end.min(start + PIECE_BYTES))
        })
    }

    /// Keeps the whole pages among `bytes`, which came by another way.
    pub fn add(&self, offset: u64, bytes: &Bytes) {
        let (end, length) = (offset + bytes.len() as u64, self.object.len());
        let pages = offset.next_multiple_of(PAGE_BYTES)..if end >= length { length } else { end - end % PAGE_BYTES };
        let part = |pages: &Range<u64>| bytes.slice((pages.start - offset) as usize..(pages.end - offset) as usize);
        for run in self.runs(&pages) {
            let is_kept = self.cell(run.start).is_some_and(|(Disk { folder, limit }, cell)| {
                let missing = cell.missing(cell.open().as_ref(), run.clone());
                missing.iter().filter(|pages| !folder.keep(&cell, pages.start, &part(pages), *limit)).count() == 0
            });
            let pieces = if is_kept { Vec::new() } else { Piece::cover(self.owner, run) };
            for (piece, _) in pieces.into_iter().filter(|(_, is_new)| *is_new) {
                piece.arrival.settle(Ok(part(&piece.bytes)));
                piece.linger();
            }
        }
    }

    /// The pieces that cover `pages`, which lie in one run. The first new one carries `charge`.
    fn obtain(&self, pages: Range<u64>, need: Need, mut charge: Option<Charge>) -> Result<Vec<Arc<Piece>>> {
        let runtime = self.object.runtime()?;
        let pieces = Piece::cover(self.owner, pages);
        for (piece, _) in pieces.iter().filter(|(_, is_new)| *is_new) {
            let disk = self.cell(piece.bytes.start).map(|(disk, cell)| (disk.clone(), cell));
            let (object, pages) = (self.object.clone(), piece.bytes.clone());
            let transfer = Transfer { object, disk, pages, is_awaited: need == Need::Awaited };
            let (wanted, hinted) = (Arc::downgrade(piece), (need == Need::Hinted).then(|| piece.clone()));
            let arrival = piece.arrival.clone();
            let task = runtime.spawn(async move {
                let outcome = AssertUnwindSafe(transfer.run()).catch_unwind().await;
                let panicked = |payload: Box<_>| Err(Error::Worker(format!("it panicked: {}", panic_text(&*payload))));
                let outcome = outcome.unwrap_or_else(panicked);
                if need != Need::Held && outcome.as_ref().is_ok_and(|(_, is_kept)| !is_kept) {
                    wanted.upgrade().into_iter().for_each(Piece::linger);
                }
                drop(hinted);
                arrival.settle(outcome.map(|(bytes, _)| bytes));
            });
            piece.started(task.abort_handle(), charge.take());
        }
        Ok(pieces.into_iter().map(|(piece, _)| piece).collect())
    }

    /// Starts to bring `ranges` from the server or the disk. With `held`, what is fetched waits there.
    pub fn fetch(&self, ranges: &[Range<u64>], mut held: Option<&mut Held>) {
        let need = if held.is_some() { Need::Held } else { Need::Hinted };
        // What is on disk now may be gone by the time that it is read, so it is taken into memory too.
        let holds_all = held.is_some() && self.disk.as_ref().is_some_and(|disk| disk.folder.is_tight());
        let mut last = None;
        for stretch in ranges.iter().flat_map(|bytes| self.runs(bytes)).flat_map(|run| Piece::find(self.owner, run)) {
            let missing = match stretch {
                Ok(piece) => {
                    held.iter_mut().for_each(|held| held.keep(piece.clone()));
                    continue;
                }
                Err(pages) => match self.open_cell(&mut last, pages.start) {
                    Some((cell, Some(file))) if !holds_all => {
                        let missing = cell.missing(Some(file), pages.clone());
                        if missing.is_empty() {
                            cell.warm(file, pages);
                        }
                        missing
                    }
                    _ => vec![pages],
                },
            };
            for pages in missing {
                let charge = match &mut held {
                    Some(held) => held.charge(Piece::weight(&pages)),
                    None => Charge::within(HINTED.get(), Piece::weight(&pages), HINTED_BYTES),
                };
                let Some(Ok(pieces)) = charge.map(|charge| self.obtain(pages, need, Some(charge))) else { return };
                held.iter_mut().for_each(|held| pieces.iter().for_each(|piece| held.keep(piece.clone())));
            }
        }
    }

    pub fn read(&self, requests: &mut [Request]) -> Result<()> {
        let (mut last, mut due) = (None, Due { stock: self, parts: VecDeque::new(), bytes: 0 });
        for mut request in requests.iter_mut().map(Request::reborrow) {
            for run in self.runs(&request.bytes()) {
                for stretch in Piece::find(self.owner, run.clone()) {
                    let end = stretch.as_ref().map_or_else(|pages| pages.end, |piece| piece.bytes.end).min(run.end);
                    self.read_stretch(stretch, take_until(&mut request, end), &mut last, &mut due)?;
                }
                due.copy_beyond(AWAITED_BYTES)?;
                if !request.out.is_empty() {
                    watch::check()?;
                }
            }
        }
        due.copy_beyond(0)
    }

    fn read_stretch<'a>(
        &self,
        stretch: Stretch,
        mut request: Request<'a>,
        last: &mut LastCell,
        due: &mut Due<'a>,
    ) -> Result<()> {
        let missing = match stretch {
            Ok(piece) => {
                due.push(piece, request);
                return Ok(());
            }
            Err(pages) => match self.open_cell(last, pages.start) {
                Some((cell, file)) => cell.read(file, request.reborrow()),
                None => vec![pages],
            },
        };
        for pages in missing {
            take_until(&mut request, pages.start);
            for piece in self.obtain(pages.clone(), Need::Awaited, None)? {
                let part = take_until(&mut request, piece.bytes.end.min(pages.end));
                due.push(piece, part);
            }
        }
        Ok(())
    }
}

fn take_until<'a>(request: &mut Request<'a>, end: u64) -> Request<'a> {
    request.split_off(end.saturating_sub(request.offset))
}

/// The parts of a read that are yet to be copied from their pieces.
struct Due<'a> {
    stock: &'a Stock,
    parts: VecDeque<(Arc<Piece>, Request<'a>)>,
    bytes: u64,
}

impl<'a> Due<'a> {
    fn push(&mut self, piece: Arc<Piece>, part: Request<'a>) {
        self.bytes += Piece::weight(&part.bytes());
        self.parts.push_back((piece, part));
    }

    /// Waits for the oldest until at most `bytes` are due.
    fn copy_beyond(&mut self, bytes: u64) -> Result<()> {
        while self.bytes > bytes {
            let (piece, mut part) = self.parts.pop_front().expect("the bytes are those of the parts");
            self.bytes -= Piece::weight(&part.bytes());
            part.copy_from(piece.bytes.start, &piece.wait(self.stock.object.url())?);
        }
        Ok(())
    }
}

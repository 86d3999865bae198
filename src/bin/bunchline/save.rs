//! `--save`: delivered bunches to a burnpack file, or past Burn's limits to a packed set.

use std::path::Path;

use bunchline::{Bunch, BurnpackWriter, Dataset, Error, Loader, PackWriter, Packer, Result, Tail};

/// Writes every bunch of some epochs, padding included. The file appears only in [`finish`](Self::finish).
pub struct Saver {
    writer: Writer,
    /// Each column of a bunch.
    host: Vec<Vec<u8>>,
}

enum Writer {
    File(BurnpackWriter),
    Set(Box<PackWriter>),
}

impl Saver {
    pub fn create(path: &Path, packer: Packer, loader: &Loader, epochs: u64, shard_size: Option<u64>) -> Result<Self> {
        if let Some(name) = loader.fields().find(|field| field.varies()).map(|field| field.name()) {
            return Err(Error::Usage(format!(
                "--save needs rows of one shape, and {name:?} has none; give its length with --pad NAME=N"
            )));
        }
        let rows = match loader.tail() {
            Tail::Pad => loader.steps() * loader.bunch_size() as u64,
            _ => loader.rows() + loader.repeats(),
        };
        let (rows, fields) = (rows.saturating_mul(epochs), Vec::from_iter(loader.fields().cloned()));
        let bytes = rows.saturating_mul(fields.iter().map(|field| field.row_bytes() as u64).sum());
        let columns: Vec<_> = fields.iter().map(|field| (field.clone(), rows)).collect();
        let file = shard_size.is_none_or(|most| bytes <= most).then(|| BurnpackWriter::create(path, &columns));
        let writer = match file {
            Some(Ok(file)) => Writer::File(file),
            // Past Burn's limits, or at a URL. A set meets any other fault again.
            _ => {
                let set = shard_size.into_iter().fold(packer, Packer::shard_size).writer(path, &fields)?;
                set.check_rows(rows)?;
                Writer::Set(Box::new(set))
            }
        };
        Ok(Self { writer, host: vec![Vec::new(); fields.len()] })
    }

    pub fn append(&mut self, bunch: &Bunch) -> Result<()> {
        for (bytes, tensor) in self.host.iter_mut().zip(bunch.tensors()) {
            bytes.resize(tensor.byte_len(), 0);
            tensor.copy_to_host(bytes)?;
        }
        let columns = self.host.iter().map(Vec::as_slice);
        match &mut self.writer {
            Writer::File(file) => columns.enumerate().try_for_each(|(column, bytes)| file.append(column, bytes)),
            Writer::Set(set) => set.append(bunch.rows() as u64, &Vec::from_iter(columns)),
        }
    }

    pub fn finish(self) -> Result<()> {
        match self.writer {
            Writer::File(file) => file.finish(),
            Writer::Set(set) => set.finish().map(drop),
        }
    }
}

/// Fails if `out` is one of the files of `data`, under any name or link.
pub fn refuse_inputs(out: &Path, data: &Dataset) -> Result<()> {
    match data.file_replaced_by(out) {
        Some(input) => {
            Err(Error::Usage(format!("saving to {out:?} would replace an input, {input:?}; save to another file")))
        }
        None => Ok(()),
    }
}

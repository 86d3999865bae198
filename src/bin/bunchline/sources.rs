//! The sources that a command takes, and the flags with which they are opened.

use std::ffi::OsString;
use std::path::PathBuf;

use bunchline::{Dataset, OpenOptions, Packer};

use crate::{terminal, view};

#[derive(clap::Args)]
pub struct Sources {
    /// PATH or NAME=PATH, where the path is a data file, a folder, a glob or a URL. Quote a glob, as in 'x-*.npy', to join
    /// its files as shards of one column. Raw bytes need the type and shape of a row, as in 'x:f32[28,28]=x.bin'
    #[arg(value_name = "SOURCE", required = true)]
    sources: Vec<OsString>,
    /// Give two columns: `labels`, which is this one, and `features`, an f32 matrix of all the others
    #[arg(long, value_name = "COLUMN")]
    label: Option<String>,
    /// The label's values, in the order of their codes [default: sorted, for text]. Write a comma in a name as \,
    #[arg(long, value_name = "A,B,...", requires = "label", allow_hyphen_values = true)]
    classes: Option<String>,
    /// The value for blanks, nulls and stray words in a table's numeric columns, which are otherwise errors. Repeat it
    /// with COLUMN= to give columns values of their own
    #[arg(long, value_name = "[COLUMN=]NUMBER", allow_hyphen_values = true, value_parser = column_number)]
    fill: Vec<(Option<String>, f64)>,
    /// Text columns of a table to keep, as i64 codes
    #[arg(long, value_name = "A,B,...")]
    codes: Vec<String>,
    /// The class that a blank or unseen value gets, in the label and in the columns of --codes
    #[arg(long, value_name = "CLASS", allow_hyphen_values = true)]
    unknown: Option<String>,
    /// Columns of timestamps, dates or durations to keep, as i64
    #[arg(long, value_name = "A,B,...")]
    times: Vec<String>,
    /// Take the first line of a text file as the names of its columns [default: its cells decide]
    #[arg(long, conflicts_with = "no_header")]
    header: bool,
    /// Take the first line of a text file as a row
    #[arg(long)]
    no_header: bool,
    /// Columns to leave out, before --label takes the rest as features
    #[arg(long, value_name = "A,B,...")]
    skip: Vec<String>,
    /// Give the data the columns, order, dtypes, classes and fills of this training set. A packed file remembers them,
    /// and a table is opened with the same flags
    #[arg(long, value_name = "SOURCE")]
    like: Option<OsString>,
    /// Decode a folder or a column of JPEG, PNG and WebP images to this size. Each is scaled to cover it, and its
    /// centre is kept
    #[arg(long, value_name = "HEIGHTxWIDTH", value_parser = image_size)]
    image_size: Option<(usize, usize)>,
    /// The channels of decoded images: 3 for RGB, or 1 for grey [default: 3]
    #[arg(long, value_name = "N")]
    image_channels: Option<usize>,
    /// Leave out the images that cannot be decoded, and count them in a warning
    #[arg(long)]
    skip_damaged: bool,
    /// Add the column @file, whose classes are the paths of the images
    #[arg(long)]
    file_names: bool,
    /// Where to put converted copies of files that cannot be mapped [default: $BUNCHLINE_TMPDIR, or the system's]
    #[arg(long, value_name = "FOLDER")]
    temp_dir: Option<PathBuf>,
    /// Keep converted files here, for other processes and later runs [default: $BUNCHLINE_CACHE_DIR, or keep none]
    #[arg(long, value_name = "FOLDER")]
    cache_dir: Option<OsString>,
    /// A setting for URLs, such as region=eu-west-1, endpoint=URL or timeout=10s. Repeat it for more. Other users can
    /// see a command's arguments, so give keys in variables such as AWS_SECRET_ACCESS_KEY
    #[arg(long = "storage-option", value_name = "NAME=VALUE")]
    storage_options: Vec<String>,
    /// The most of remote files to keep on this machine's disk, as in 200GiB
    #[arg(long, value_name = "SIZE", value_parser = bunchline::parse_size)]
    disk_cache: Option<u64>,
    /// Give no hint to pack a file that is converted each time it is opened
    #[arg(long)]
    no_pack_hint: bool,
    #[command(flatten)]
    view: view::View,
}

impl Sources {
    pub fn options(&self) -> OpenOptions {
        let mut options = Dataset::options()
            .skip_damaged(self.skip_damaged)
            .file_names(self.file_names)
            .pack_hint(!self.no_pack_hint)
            .codes(self.codes.iter().flat_map(|list| names(list)))
            .times(self.times.iter().flat_map(|list| names(list)))
            .skip(self.skip.iter().flat_map(|list| names(list)));
        if let Some(label) = &self.label {
            options = options.label(label);
        }
        if let Some(classes) = &self.classes {
            options = options.classes(names(classes));
        }
        for (column, value) in &self.fill {
            options = match column {
                Some(column) => options.fill_column(column, *value),
                None => options.fill(*value),
            };
        }
        if let Some(class) = &self.unknown {
            options = options.unknown(class);
        }
        if self.header || self.no_header {
            options = options.header(self.header);
        }
        if let Some((height, width)) = self.image_size {
            options = options.image_size(height, width);
        }
        if let Some(channels) = self.image_channels {
            options = options.image_channels(channels);
        }
        if let Some(folder) = &self.temp_dir {
            options = options.temp_dir(folder);
        }
        if let Some(folder) = &self.cache_dir {
            options = options.cache_dir(folder);
        }
        if let Some(bytes) = self.disk_cache {
            options = options.disk_cache(bytes);
        }
        options.storage_options(self.storage_pairs())
    }

    /// clap would quote a value that it refuses, which may be a secret.
    fn storage_pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.storage_options.iter().map(|pair| pair.split_once('=').unwrap_or(("", pair)))
    }

    /// One that reaches a URL as the sources do.
    pub fn packer(&self) -> Packer {
        self.temp_dir.iter().fold(Packer::new().storage_options(self.storage_pairs()), Packer::temp_dir)
    }

    pub fn open(&self) -> bunchline::Result<Dataset> {
        self.open_with(self.options())
    }

    pub fn open_with(&self, options: OpenOptions) -> bunchline::Result<Dataset> {
        terminal::watched(|| {
            let options = self.like.iter().try_fold(options, OpenOptions::like_source)?;
            self.view.of(options.open_all(&self.sources)?)
        })
    }
}

fn image_size(text: &str) -> Result<(usize, usize), &'static str> {
    let (height, width) = text.split_once(['x', 'X']).unwrap_or((text, text));
    height.parse().ok().zip(width.parse().ok()).ok_or("give a height and a width, as in 64x48, or one side of a square")
}

pub fn column_number(text: &str) -> Result<(Option<String>, f64), &'static str> {
    let (column, number) = text.rsplit_once('=').map_or((None, text), |(column, number)| (Some(column.into()), number));
    Ok((column, number.parse().map_err(|_| "give a number, as in 0, or a column and a number, as in age=-1")?))
}

/// Cuts a list at its commas, except those written `\,`. No argument can hold a zero byte.
pub fn names(list: &str) -> Vec<String> {
    list.replace("\\,", "\0").split(',').map(|name| name.replace('\0', ",")).collect()
}

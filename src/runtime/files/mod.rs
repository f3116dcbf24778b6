//! `load` and `save`, which go by extension.

mod contents;
mod json;
mod names;
mod npy;
mod npz;
mod table;

use std::fs::{self, File};
use std::io::{self, BufWriter};
use std::path::Path;

use crate::diagnostic::{Error, Result};

pub use contents::Contents;

#[derive(Clone, Copy)]
enum Format {
    Npy,
    Npz,
    Json,
    /// With the separator that the extension stands for.
    Table(u8),
}

pub fn load(path: &Path) -> Result<Contents> {
    let read = || {
        let (file, format) = (File::open(path)?, Format::of(path)?);
        let length = file.metadata()?.len();
        match format {
            Format::Npy => npy::read(file, length),
            Format::Npz => npz::read(file, length),
            Format::Json => json::read(file),
            Format::Table(separator) => table::read(file, length, separator),
        }
    };
    read().map_err(|why| Error::new(format!("cannot load `{}`: {why}", path.display())))
}

pub fn save(path: &Path, contents: &Contents) -> Result<()> {
    let write = |format| {
        replace(path, |file| match format {
            Format::Npy => npy::write(file, contents),
            Format::Npz => npz::write(file, contents),
            Format::Json => json::write(file, contents),
            Format::Table(separator) => table::write(file, contents, separator),
        })
    };
    let outcome = Format::of(path).and_then(write);
    outcome.map_err(|why| Error::new(format!("cannot save `{}`: {why}", path.display())))
}

impl Format {
    fn of(path: &Path) -> io::Result<Format> {
        match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("npy") => Ok(Format::Npy),
            Some("npz") => Ok(Format::Npz),
            Some("json") => Ok(Format::Json),
            Some("csv") => Ok(Format::Table(b',')),
            Some("tsv") => Ok(Format::Table(b'\t')),
            _ => refuse("the format goes by the extension: `.npy`, `.npz`, `.csv`, `.tsv` or `.json`"),
        }
    }
}

/// Writes beside the file and renames, so that a failure leaves the old contents whole.
pub fn replace(path: &Path, write: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>) -> io::Result<()> {
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let folder = path.parent().ok_or(io::ErrorKind::IsADirectory)?;
    if !folder.is_dir() {
        return refuse(format!("there is no folder `{}`", folder.display()));
    }
    let draft = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
    if let Ok(old) = fs::metadata(&path) {
        if old.permissions().readonly() {
            return refuse("the file is read-only");
        }
        draft.as_file().set_permissions(old.permissions())?;
    }
    let mut writer = BufWriter::with_capacity(1 << 16, draft.as_file());
    write(&mut writer)?;
    writer.into_inner()?.sync_data()?;
    draft.persist(&path)?;
    Ok(())
}

/// Text as UTF-8 without a byte-order mark.
fn decoded(file: File) -> impl io::Read {
    encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file)
}

fn refuse<T>(why: impl Into<String>) -> io::Result<T> {
    Err(io::Error::other(why.into()))
}

/// A piece of a file as a message quotes it: short, and without control characters.
fn quoted(text: &str) -> String {
    const LONGEST: usize = 40;
    let shown = text.chars().take(LONGEST).map(|c| if c.is_control() { '·' } else { c });
    let more = text.chars().nth(LONGEST).map(|_| '…');
    format!("`{}`", shown.chain(more).collect::<String>())
}

//! `load` and `save`, which go by extension.

use std::fs::{self, File};
use std::io::{self, BufWriter};
use std::path::Path;

use super::{Value, npy};
use crate::diagnostic::{Error, Result};

pub fn load(path: &Path) -> Result<Value> {
    let read = || {
        require_npy(path)?;
        npy::read(File::open(path)?)
    };
    read().map_err(|why| Error::new(format!("cannot load `{}`: {why}", path.display())))
}

pub fn save(path: &Path, value: &Value) -> Result<()> {
    let write = || {
        require_npy(path)?;
        replace(path, |file| npy::write(file, value))
    };
    write().map_err(|why| Error::new(format!("cannot save `{}`: {why}", path.display())))
}

fn require_npy(path: &Path) -> io::Result<()> {
    match path.extension() {
        Some(extension) if extension.eq_ignore_ascii_case("npy") => Ok(()),
        _ => Err(io::Error::other("the format goes by the extension, which must be `.npy`")),
    }
}

/// Writes beside the file and renames, so that a failure leaves the old contents whole.
fn replace(path: &Path, write: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>) -> io::Result<()> {
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let folder = path.parent().ok_or(io::ErrorKind::IsADirectory)?;
    let draft = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
    if let Ok(old) = fs::metadata(&path) {
        draft.as_file().set_permissions(old.permissions())?;
    }
    let mut writer = BufWriter::new(draft.as_file());
    write(&mut writer)?;
    writer.into_inner()?.sync_data()?;
    draft.persist(&path)?;
    Ok(())
}

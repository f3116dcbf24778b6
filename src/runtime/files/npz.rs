//! NumPy's `.npz` format: a zip archive with a `.npy` file for each field, and a folder for each inner
//! record.

use std::fs::File;
use std::io::{self, BufReader, Error, Read, Seek, Write};

use indexmap::IndexMap;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::{Contents, names, npy, quoted, refuse};

/// Deflate cannot shrink anything by more than this factor.
const BEST_COMPRESSION: u64 = 1032;
const DEEPEST: usize = 64;

pub fn read(file: File, length: u64) -> io::Result<Contents> {
    let archive = ZipArchive::new(BufReader::new(file));
    let mut archive =
        archive.map_err(|why| Error::other(format!("it is damaged, or no `.npz` file ({why})")))?;
    let (mut members, mut unclaimed) = (vec![], length);
    for position in 0..archive.len() {
        let mut member = archive.by_index(position)?;
        let (path, size, stored) = (member.name()?.into_owned(), member.size(), member.compressed_size());
        let factor = if member.compression() == CompressionMethod::Stored { 1 } else { BEST_COMPRESSION };
        if stored > unclaimed || size > stored.saturating_mul(factor) {
            return refuse(format!(
                "{} claims {size} bytes, which is more than the file holds",
                quoted(&path)
            ));
        }
        unclaimed -= stored;
        if !member.is_dir() {
            let contents = read_member(&mut member, &path, size);
            members.push((
                path.clone(),
                contents.map_err(|why| Error::other(format!("in {}, {why}", quoted(&path))))?,
            ));
        }
    }
    record(members, 0)
}

fn read_member(mut member: impl Read, path: &str, size: u64) -> io::Result<Contents> {
    if !path.ends_with(".npy") {
        return Ok(Contents::Unusable("it is no `.npy` file".into()));
    }
    let contents = npy::read_member(&mut member, size)?;
    // The checksum is tested when the end is reached.
    io::copy(&mut member, &mut io::sink())?;
    Ok(contents)
}

fn record(members: Vec<(String, Contents)>, depth: usize) -> io::Result<Contents> {
    // A member is filed under its path, and a folder under its name and `/`.
    let mut groups: IndexMap<String, Vec<(String, Contents)>> = IndexMap::new();
    for (path, contents) in members {
        let (key, rest) =
            path.split_at(path.find('/').filter(|_| depth < DEEPEST).map_or(path.len(), |k| k + 1));
        groups.entry(key.into()).or_default().push((rest.into(), contents));
    }
    let keys: Vec<&str> =
        groups.keys().map(|key| key.strip_suffix(".npy").or(key.strip_suffix('/')).unwrap_or(key)).collect();
    let names = names::distinct(&keys, names::of_key)?;
    let field = |(name, (key, mut group)): (String, (String, Vec<_>))| {
        Ok((name, if key.ends_with('/') { record(group, depth + 1)? } else { group.remove(0).1 }))
    };
    names.into_iter().zip(groups).map(field).collect::<io::Result<_>>().map(Contents::Record)
}

pub fn write(out: impl Write + Seek, contents: &Contents) -> io::Result<()> {
    let Contents::Record(fields) = contents else {
        return refuse("a `.npz` file holds a record, such as `(x = a)`; one array goes in a `.npy` file");
    };
    let mut archive = ZipWriter::new(out);
    write_fields(&mut archive, "", fields)?;
    archive.finish()?;
    Ok(())
}

fn write_fields(
    archive: &mut ZipWriter<impl Write + Seek>,
    folder: &str,
    fields: &[(String, Contents)],
) -> io::Result<()> {
    let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(true);
    fields.iter().try_for_each(|(name, contents)| match contents {
        Contents::Record(inner) => write_fields(archive, &format!("{folder}{name}/"), inner),
        _ => {
            archive.start_file(format!("{folder}{name}.npy"), options)?;
            npy::write(&mut *archive, contents)
        }
    })
}

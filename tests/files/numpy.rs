use std::io::{Cursor, Write};

use zip::write::SimpleFileOptions;

use crate::{Desk, assert_refused};

fn npy(dtype: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': {dtype}, 'fortran_order': False, 'shape': {shape}, }}\n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data].concat()
}

/// Compressed, as by `numpy.savez_compressed`.
fn npz(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(vec![]));
    for (name, bytes) in members {
        archive.start_file(name, SimpleFileOptions::default()).unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

#[test]
fn each_dtype_widens() {
    let cases = [
        (npy("'|i1'", "(2,)", &[0xff, 1]), "[-1, 1]"),
        (npy("'>u2'", "()", &[0xff, 0]), "65280"),
        (npy("'<f2'", "(1,)", &[0, 0x3e]), "[1.5]"),
        (npy("'>f8'", "(1,)", &2.5f64.to_be_bytes()), "[2.5]"),
        (npy("'|b1'", "(1, 2)", &[0, 2]), "[[false, true]]"),
        (npy("'<f8'", "(2, 0)", &[]), "[[], []]"),
        (npy("'<U2'", "()", &[0xe9, 0, 0, 0, 0, 0, 0, 0]), "é"),
    ];
    let mut desk = Desk::new();
    for (bytes, wanted) in cases {
        assert_eq!(desk.read("t.npy", bytes, "t").as_deref(), Ok(wanted));
    }
}

#[test]
fn a_header_is_not_taken_on_trust() {
    let cases = [
        (npy("'<f8'", "(1000000000000,)", &[0; 8]), "needs 8000000000000 bytes, and it holds 8"),
        (npy("'<f8'", "(4294967296, 4294967296)", &[]), "no file could hold its shape"),
        (npy("'<f8'", "(1,)", &[0; 9]), "something follows the array"),
        (npy("'<f8'", "(1, 1, 1, 1, 1, 1, 1, 1, 1)", &[0; 8]), "9 axes"),
        (npy("'<f8'", &("(".repeat(200) + &")".repeat(200)), &[]), "is no bool, int or float"),
        (npy("'<c16'", "(1,)", &[0; 16]), "'<c16' is no bool, int or float"),
        (npy("'<u8'", "(1,)", &[0xff; 8]), "18446744073709551615, which is too large for an int"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff".into(), "its header is damaged"),
    ];
    let mut desk = Desk::new();
    cases.iter().for_each(|(bytes, phrase)| assert_refused(desk.read("t.npy", bytes, "t"), phrase));
}

#[test]
fn an_archive_is_a_record() {
    let (x, labels) = (npy("'|u1'", "(2,)", &[1, 2]), npy("'|S1'", "(2,)", b"ab"));
    let archive = npz(&[("X.npy", &x), ("layer/w.npy", &x), ("labels.npy", &labels), ("a b.npy", &x)]);
    let (mut desk, wanted) =
        (Desk::new(), "(X = [1, 2], layer = (w = [1, 2]), labels = <not numbers>, a_b = [1, 2])");
    assert_eq!(desk.read("t.npz", archive, "t").unwrap(), wanted);
    assert_refused(desk.value("t.labels"), "'|S1' is no bool, int or float");
}

#[test]
fn a_damaged_archive_is_refused() {
    let whole = npz(&[("x.npy", &npy("'|u1'", "(2,)", &[1, 2]))]);
    let entry = whole.windows(4).position(|bytes| bytes == b"PK\x01\x02").unwrap();
    let with_word = |offset: usize| {
        let mut bytes = whole.clone();
        bytes[entry + offset..][..4].copy_from_slice(&0x7000_0000u32.to_le_bytes());
        bytes
    };
    let (checksum, size) = (16, 24);
    let cases = [
        (whole[..whole.len() / 2].into(), "it is damaged"),
        (with_word(checksum), "checksum"),
        (with_word(size), "more than the file holds"),
        (npz(&[("x.npy", &npy("'<f8'", "(1000000000000,)", &[]))]), "in `x.npy`, it is cut short"),
    ];
    let mut desk = Desk::new();
    cases.iter().for_each(|(bytes, phrase)| assert_refused(desk.read("t.npz", bytes, "t"), phrase));
}

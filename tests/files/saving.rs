use std::fs;

use crate::{Desk, assert_refused};

fn save(desk: &mut Desk, name: &str, value: &str) -> Result<(), String> {
    desk.run(&format!("save(\"{{dir}}/{name}\", {value})"))
}

#[test]
fn what_is_saved_comes_back() {
    let nested = r#"(w = transpose([[1, 2], [3, 4]]), Inner = (on = [true], name = "é\n"), n = 3, x = 1.0)"#;
    let (columns, matrix) = ("(x = [nan, -inf, 1e-7], k = [1.0, 1.234, 3.0])", "[[nan, 1.5], [inf, nan]]");
    let cases: [(&str, &[&str]); 6] = [
        (nested, &["npz", "json"]),
        (columns, &["npz", "json", "csv", "tsv"]),
        (matrix, &["npy", "json", "csv", "tsv"]),
        ("(x = [nan, 1.0])", &["csv", "tsv"]),
        ("(x = [], y = [])", &["npz", "json", "csv"]),
        ("true", &["npy", "json"]),
    ];
    let mut desk = Desk::new();
    for (value, extensions) in cases {
        for extension in extensions {
            save(&mut desk, &format!("t.{extension}"), value).unwrap();
            desk.run(&format!("t = load(\"{{dir}}/t.{extension}\"); v = {value}")).unwrap();
            assert_eq!(desk.value("t"), desk.value("v"), "{extension}");
        }
    }
}

#[test]
fn text_files_are_plain() {
    let cases = [
        ("t.csv", "(n = [1, 2], on = [true, false], x = [0.5, nan])", "n,on,x\n1,1,0.5\n2,0,nan\n"),
        ("t.tsv", "(a = 1, b = 2.0)", "a\tb\n1\t2.0\n"),
        ("t.csv", "[1, 2]", "1\n2\n"),
        (
            "t.json",
            "(x = [nan, inf], p = (n = 1))",
            "{\n  \"x\": [null, 1e999],\n  \"p\": {\n    \"n\": 1\n  }\n}\n",
        ),
    ];
    let mut desk = Desk::new();
    for (name, value, wanted) in cases {
        save(&mut desk, name, value).unwrap();
        assert_eq!(fs::read_to_string(desk.path(name)).unwrap(), wanted);
    }
}

#[test]
fn a_failed_save_leaves_the_old_file_and_no_other() {
    let cases = [
        ("t.csv", "(a = [1, 2], b = [3])", "`a` has 2 and `b` has 1"),
        ("t.csv", "(a = eye(2))", "`a` is float[,]"),
        ("t.csv", "zeros(1, 1, 1)", "this is float[,,]"),
        ("t.csv", "(x = [1], X = [2])", "would both be named `x`"),
        ("t.npy", "(a = 1)", "a record goes in a `.npz` file"),
        ("t.npz", "[1]", "holds a record"),
        ("t.json", "(1, 2)", "(int, int) cannot be saved"),
        ("t.txt", "1", "the format goes by the extension"),
    ];
    for (name, value, phrase) in cases {
        let mut desk = Desk::new();
        fs::write(desk.path(name), "old").unwrap();
        assert_refused(save(&mut desk, name, value), phrase);
        assert_eq!(fs::read_to_string(desk.path(name)).unwrap(), "old");
        assert_eq!(fs::read_dir(desk.folder.path()).unwrap().count(), 1);
    }
}

#[test]
fn a_column_of_text_is_not_lost_by_saving_over_its_file() {
    let (mut desk, text) = (Desk::new(), "site,level\nnorth,1\n");
    desk.read("t.csv", text, "t").unwrap();
    assert_refused(save(&mut desk, "t.csv", "t"), "`north` on line 2");
    assert_eq!(fs::read_to_string(desk.path("t.csv")).unwrap(), text);
}

#[test]
fn a_read_only_file_or_a_missing_folder_is_named() {
    let mut desk = Desk::new();
    save(&mut desk, "t.npy", "1").unwrap();
    let mut permissions = fs::metadata(desk.path("t.npy")).unwrap().permissions();
    permissions.set_readonly(true);
    fs::set_permissions(desk.path("t.npy"), permissions).unwrap();
    assert_refused(save(&mut desk, "t.npy", "2"), "read-only");
    assert_refused(save(&mut desk, "nowhere/t.npy", "2"), "there is no folder");
}

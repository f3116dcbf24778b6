use crate::{Desk, assert_refused};

#[test]
fn values_keep_their_kind_and_order() {
    let cases = [
        ("3", "3"),
        ("\u{feff} 3.0\r\n", "3.0"),
        ("[[1, 2], [3, 9007199254740993]]", "[[1, 2], [3, 9007199254740993]]"),
        ("[1, 2.5, null, 1E2]", "[1.0, 2.5, nan, 100.0]"),
        ("[[], []]", "[[], []]"),
        (
            r#"{"z": [true], "A": {"learning rate": 1}, "e": {}}"#,
            "(z = [true], A = (learning_rate = 1), e = ())",
        ),
        (r#"[{"x": 1, "v": [1, 2]}, {"v": [3, 4], "x": 2.5}]"#, "(x = [1.0, 2.5], v = [[1, 2], [3, 4]])"),
        (r#"{"s": "\"NaN\\", "x": [NaN, -Infinity]}"#, r#"(s = "\"NaN\\", x = [nan, -inf])"#),
        (r#"{"tags": ["a", "b"], "n": 2}"#, "(tags = <not numbers>, n = 2)"),
    ];
    let mut desk = Desk::new();
    for (text, wanted) in cases {
        assert_eq!(desk.read("t.json", text, "t").as_deref(), Ok(wanted));
    }
    assert_refused(desk.value("t.tags"), "`\"a\"` on line 1 is text in a list");
}

#[test]
fn a_fault_is_named_with_its_line() {
    let (nested, deep) = ("[".repeat(9) + &"]".repeat(9), "{\"a\":".repeat(5000) + "1" + &"}".repeat(5000));
    let cases = [
        ("{\"a\": 1,\n\"b\": }", "line 2"),
        ("[1, 2]\n[3]", "trailing characters at line 2"),
        ("", "EOF"),
        ("[[1, 2],\n[3]]", "`[3]` on line 2 has length 1, but the list before has 2"),
        ("[[1],\n2]", "`2` on line 2 stands among lists"),
        ("[1,\n[2]]", "`[2]` on line 2 stands among numbers"),
        ("[1, true]", "`true` on line 1 stands among numbers"),
        ("[true, null]", "`null` on line 1 stands among bools"),
        ("[{\"a\": 1},\n{\"b\": 1}]", "on line 2 has other keys"),
        ("\n9223372036854775808", "on line 2 is too large for an int"),
        ("{\"a\": 1, \"a\": 2}", "would both be named `a`"),
        (&nested, "more than 8 axes"),
        (&deep, "nested more than 64 deep"),
    ];
    let mut desk = Desk::new();
    cases.iter().for_each(|(text, phrase)| assert_refused(desk.read("t.json", text, "t"), phrase));
}

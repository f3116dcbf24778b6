use std::fmt::Write;

use crate::{Desk, assert_refused};

#[track_caller]
fn assert_all_read_as(texts: &[&str], expression: &str, wanted: &str) {
    let mut desk = Desk::new();
    for text in texts {
        assert_eq!(desk.read("t.csv", text, expression).as_deref(), Ok(wanted), "{text:?}");
    }
}

#[track_caller]
fn assert_all_refused(cases: &[(&str, &str)], expression: &str) {
    let mut desk = Desk::new();
    for (text, phrase) in cases {
        let outcome = desk.read("t.csv", text, expression);
        assert_refused(outcome.clone(), phrase);
        assert_refused(outcome, "t.csv");
    }
}

const CLEAN: &str = "(time = [0.5, 1.5], depth = [10.0, -2.25])";

#[test]
fn separators_quotes_and_padding_change_nothing() {
    let texts = [
        "time,depth\n0.5,10\n1.5,-2.25",
        "time;depth\n0.5;10\n1.5;-2.25\n",
        "time;depth\n0,5;10\n1,5;\u{2212}2,25\n",
        "time\tdepth\n0,5\t10\n1,5\t-2,25\n",
        "time|depth\n0.5|10\n1.5|-2.25\n",
        "time,depth\n\"0,5\",10\n\"1,5\",\"-2,25\"\n",
        " \"time\" ,  \"depth\"\n\"0.5\", \" 10\"\n\u{a0}1.5\t, -2.25 \n",
        "# time depth\n5.0e-01   1.0e+01\n  1.5 -2.25\n",
        "sep=;\ntime;depth\n0,5;10\n1,5;-2,25\n",
        "time,depth,\n0.5,10,\n1.5,-2.25,\n",
        "time,depth\n0.5,10,\n1.5,-2.25,\n",
        "time,depth,\n0.5,10\n1.5,-2.25\n",
        ",,\n,time,depth\n,0.5,10\n,1.5,-2.25\n",
    ];
    assert_all_read_as(&texts, "t", CLEAN);
}

#[test]
fn line_ends_and_empty_rows_change_nothing() {
    let texts = [
        "\u{feff}time,depth\r\n0.5,10\r\n1.5,-2.25\r\n",
        "time,depth\r0.5,10\r\r1.5,-2.25\r",
        "\n\ntime,depth\n\n0.5,10\r\n   \n,\n\"\",\"\"\n,,,\n# paused\n1.5,-2.25\n\n",
    ];
    assert_all_read_as(&texts, "t", CLEAN);
    assert_all_read_as(&["x\n1\n\n \n\"\"\n3\n"], "t.x", "[1.0, nan, 3.0]");
    let utf16 = "\u{feff}time\tdepth\r\n0.5\t10\r\n1.5\t-2.25".encode_utf16().flat_map(u16::to_le_bytes);
    assert_eq!(Desk::new().read("T.TSV", utf16.collect::<Vec<u8>>(), "t").unwrap(), CLEAN);
}

#[test]
fn what_stands_above_the_header_changes_nothing() {
    let tops = [
        "Probe 4\n",
        "Probe 4,\n,\n",
        "Probe 4, north shore\n",
        "Probe; north; 2nd run\n",
        "Probe,north\n\n",
        "Probe 4, north shore, 2024\n",
        "# rate, 100\n# a,b\n",
        "Rate,100\nGain,2\n",
        "Model,X1\nRate,100\nBy,Ann\nGain,2.5\n\n",
        "Exported:,2024-01-15\n",
    ];
    for table in ["time,depth\n0.5,10\n1.5,-2.25\n", "time;depth\n0,5;10\n1,5;-2,25\n"] {
        let texts = tops.map(|top| format!("{top}{table}"));
        assert_all_read_as(&texts.each_ref().map(String::as_str), "t", CLEAN);
    }
}

#[test]
fn a_table_without_a_header_is_a_matrix() {
    let texts = [
        "1.5,2,3\n4,5,\n",
        "1,5;2;3\n4;5;NA\n",
        "1.5 2 3\n4 5 nan\n",
        "Probe 4\n1.5,2,3,\n4,5,,\n",
        "Probe 4,,\n1.5,2,3\n4,5,N/A\n",
        "Rate,100\n1.5,2,3\n4,5,\n",
        "Probe,north\n\n1.5,2,3\n4,5,\n",
    ];
    assert_all_read_as(&texts, "t", "[[1.5, 2.0, 3.0], [4.0, 5.0, nan]]");
    assert_all_read_as(&["NA,NA\n1,2\n"], "t", "[[nan, nan], [1.0, 2.0]]");
    assert_all_read_as(&["1\n2\n"], "t", "[[1.0], [2.0]]");
}

#[test]
fn headings_become_names_that_can_be_typed() {
    let text = ",Time (s),Tempe\u{301}rature °C,2nd,End,NA,\"Mass,\nkg\"\n0,1,2,3,4,5,6\n";
    let fields = "concat(t.column_1, t.time_s, t.température_c, t._2nd, t.end, t.na, t.mass_kg)";
    assert_all_read_as(&[text], fields, "[0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0]");
    assert_all_read_as(&["a,b\n", "a;b", "Title\na\tb\n"], "t", "(a = [], b = [])");
    assert_all_refused(&[("Time (s),time_s\n1,2\n", "`Time (s)` and `time_s` would both be named")], "t");
}

#[test]
fn text_and_dates_fail_only_when_used() {
    let texts = [
        "site,day,level\nnorth,2024-01-15,\nsouth,2024-01-16,2\n",
        "site,day,level\nnorth,15.01.2024,NA\n\"a,\n\"\"b\"\"\",16.01.2024,2\n",
        "site;day;level\nnorth;1/15/2024;\n5\" pipe, bent;1/16/2024;2,0\n",
    ];
    assert_all_read_as(&texts, "t", "(site = <not numbers>, day = <not numbers>, level = [nan, 2.0])");
    assert_all_refused(&texts.map(|text| (text, "`north` on line 2 is no number")), "t.site");
    let dirty = [
        ("a,b\r\n\r\n1,2\r\n\r\n3,4 m\r\n", "`4 m` on line 5"),
        ("a,b\nnorth,1\nsouth,n.d.\neast,2\n", "`n.d.` on line 3"),
        ("a,b\n1,2\na,b\n3,4\n", "`b` on line 3"),
        ("a,b\n1,#DIV/0!\n", "`#DIV/0!`"),
    ];
    assert_all_refused(&dirty, "t.b");
}

#[test]
fn thousands_are_read_where_the_file_shows_which_mark_is_which() {
    let texts = [
        "a,b\n\"1,234.5\",1\n0.125,1\n",
        "a;b\n1.234,5;1\n0,125;1\n",
        "a;b\n1\u{a0}234,5;1\n0,125;1\n",
        "a;b\n1'234.5;1\n0.125;1\n",
    ];
    assert_all_read_as(&texts, "t.a", "[1234.5, 0.125]");
    let decimals = ["a,b\n1.234,1\n", "a;b\n1,234;1\n", "a;b\n1.234;0.5\n", "a\tb\n1,234\t0,5\n"];
    assert_all_read_as(&decimals, "t.a", "[1.234]");
    let doubtful = ["a,b\n\"1,234\",1\n", "a;b\n1.234;0,5\n", "a;b\n1.234;1\n", "a\tb\n1,234\t0.5\n"];
    assert_all_refused(&doubtful.map(|text| (text, "234` on line 2 could have three decimals")), "t.a");
}

#[test]
fn no_row_is_dropped_or_padded() {
    let cases = [
        ("a,b\n1,2\n\n3\n", "line 4 has 1 cell, but line 1 has 2"),
        ("a,b,c\n1,2\n3,4,5\n6,7,8\n", "line 2 has 2 cells, but line 1 has 3"),
        ("a,b\n1,2,3\n4,5,6\n", "line 2 has 3 cells, but line 1 has 2"),
        ("a,b,c\nx,1\ny,2,3\n", "line 2 has 2 cells"),
        ("1,2\n3,4,5\n6,7,8\n", "line 2 has 3 cells"),
        ("a;b\r1,5;2\r3,5\r", "line 3 has 1 cell"),
        ("a,b\n1,\"x\ny\"\n2,3,4\n", "line 4 has 3 cells"),
        ("a,b\n1,x\n2,\"y\n3,z\n", "a quote on line 3 is never closed"),
        ("a,b\n1,2\n\nc,d,e\n3,4,5\n", "line 4 has 3 cells"),
        ("1,2\nx,y\n3,4\n", "`x` on line 2 is no number"),
        ("name,2020\nx,1\n", "`name` on line 1 is no number"),
        ("", "it is empty"),
        (",\n\n", "it holds no table"),
    ];
    assert_all_refused(&cases, "t");
}

#[test]
fn an_ambiguity_is_named_with_its_cure() {
    let cases = [
        ("time,depth\ns,m\n1,2\n", "line 1 and line 2 could each be the header"),
        ("depth\n1,5\n2\n", "line 2 could be two cells, or one with a decimal comma"),
    ];
    assert_all_refused(&cases, "t");
    assert_all_read_as(&["time,depth\n# s,m\n1,1.5\n", "sep=;\ndepth\n1,5\n"], "t.depth", "[1.5]");
}

#[test]
fn a_long_table_keeps_its_rows_and_line_numbers() {
    const ROWS: usize = 60_000;
    let mut desk = Desk::new();
    for (note, lines) in [("plain", 1), ("\"two\r\nlines, quoted\"", 2), ("5\" pipe", 1)] {
        let mut text = String::from("i,note\r\n");
        (0..ROWS).for_each(|i| write!(text, "{i},{note}\r\n").unwrap());
        assert_eq!(desk.read("t.csv", &text, &format!("all(t.i == (0..{ROWS}))")).unwrap(), "true");
        assert_refused(desk.read("t.csv", text + "1,2,3", "t"), &format!("line {} has 3", 2 + ROWS * lines));
    }
}

#[test]
fn later_rows_may_be_shorter_than_the_first() {
    let text = format!("{:200},2\n", 1).repeat(1000) + &"3,4\n".repeat(200_000);
    assert_all_read_as(&[&text], "(shape(t), sum(t, axis = 0))", "((201000, 2), [601000.0, 802000.0])");
}

#[test]
fn a_row_may_be_longer_than_a_block() {
    let row = "1.25,".repeat(100_000) + "2\n";
    assert_all_read_as(&[&row.repeat(3)], "(shape(t), sum(t))", "((3, 100001), 375006.0)");
}

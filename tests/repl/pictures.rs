//! `:egraph` and `plot`.

use super::*;

const SMALL: &str = "fn f(k) = k * 8 + k - k\n";

/// What the command answers, and the file that it writes.
fn egraph(definitions: &str, call: &str, file: &str) -> (String, String) {
    let folder = Folder::new();
    (folder.piped(&[], format!("{definitions}\n:egraph {call} {file}")).success(), folder.read(file))
}

#[test]
fn the_summary_marks_what_was_extracted() {
    assert_holds(
        &repl(&format!("{SMALL}:egraph f(1)")).success(),
        &["round 1 of 1", "saturated", "*k << 3  |  "],
    );
}

#[test]
fn the_json_is_egraph_serialize() {
    let graph: egraph_serialize::EGraph = serde_json::from_str(&egraph(SMALL, "f(1)", "f.json").1).unwrap();
    let results = &graph[&graph[&graph.root_eclasses[0]].nodes[0]];
    let value = graph.nid_to_class(&results.children[0]);
    let operations: Vec<&str> = value.nodes.iter().map(|node| graph[node].op.as_str()).collect();
    assert!(["mul", "sub", "shl"].iter().all(|op| operations.contains(op)), "{operations:?}");
    let extracted: egraph_serialize::NodeId = graph.class_data[&value.id].extra["extracted"].clone().into();
    assert_eq!(graph[&extracted].op, "shl");
}

#[test]
fn the_pictures_mark_what_was_extracted() {
    let extracted = regex_lite::Regex::new(r#"class="node extracted[^>]*><title>shl"#).unwrap();
    assert!(extracted.is_match(&egraph(SMALL, "f(1)", "f.svg").1));
    assert_holds(&egraph(SMALL, "f(1)", "f.dot").1, &["digraph", "[label=\"k << 3\", fillcolor=palegreen"]);
    let (answer, page) = egraph(SMALL, "f(1)", "F.HTML");
    assert!(
        page.matches("<section").count() > 2 && extracted.is_match(&page) && !page.contains("http"),
        "{answer}"
    );
    assert_holds(&page, &["at the start", "after iteration 1", ", collect_terms\">"]);
}

#[test]
fn a_large_graph_is_cut_down_and_says_so() {
    let long = format!("fn f(x) {{ {} x }}", "x = sin(x) * x + 1.0;".repeat(100));
    for file in ["f.svg", "f.html", "f.dot"] {
        let (answer, picture) = egraph(&long, "f(1.0)", file);
        assert!(answer.contains("cut down") && picture.contains("cut down"), "{answer}");
    }
    assert!(egraph(&long, "f(1.0)", "f.json").1.matches("\"sin\"").count() == 100);
}

#[test]
fn a_users_text_stays_text() {
    let call = r#"print("</svg><script>alert(1)</script> \" & {{}} \\")"#;
    for file in ["f.svg", "f.html"] {
        assert!(!egraph("", call, file).1.contains("<script>alert"));
    }
    let title = egraph("", call, "f.dot").1.lines().nth(1).unwrap().replace("\\\\", "").replace("\\\"", "");
    assert_eq!(title.matches('"').count(), 2, "{title}");
}

#[test]
fn a_wrong_file_is_refused() {
    let input = format!("{SMALL}:egraph f(1) f.png\n:egraph f.svg\n:egraph f(1) no/such.svg");
    repl(&input).failure(
        1,
        &["must be `.svg`, `.html`", "written `:egraph CALL [FILE]`", "cannot write `no/such.svg`"],
    );
}

#[test]
fn plot_labels_its_axes_and_keeps_a_spike() {
    let chart = repl("y = zeros(1000000); y[123456] = 8.0\nplot(y)").success();
    let lines: Vec<&str> = chart.lines().collect();
    assert!(lines[0].starts_with("8 ┤") && lines[0].chars().count() == 3 + 9, "{chart}");
    assert!(lines[7].starts_with("4 ┤") && lines[14].starts_with("0 ┤⣀⣀"), "{chart}");
    assert_eq!(lines[16].split_whitespace().collect::<Vec<_>>(), ["0", "1000000"]);
}

#[test]
fn plot_draws_the_same_in_every_engine() {
    let chart = |engine| {
        Folder::new()
            .whisk(&[engine, "-e", "for k in 1..3 { plot([1, 2, 4], [[0, k, nan], [2, 1, 0]]) }"])
            .success()
    };
    assert_eq!(chart("-O1").lines().count(), 34);
    assert!(chart("-O1") == chart("-O0") && chart("-O1") == chart("--interpret"));
}

#[test]
fn plot_writes_a_line_for_each_row_to_a_file() {
    let folder = Folder::new();
    let input =
        "x = linspace(0, 1, 100000)\nplot(x, [x, x * x], file = \"a.svg\")\nplot([5], file = \"b.svg\")";
    assert_eq!(folder.piped(&[], input).success(), "");
    assert_holds(&folder.read("a.svg"), &["<svg", "y[0]", "y[1]", "#0072B2", "#D55E00"]);
    assert!(folder.read("a.svg").len() < 100_000);
    assert_holds(&folder.read("b.svg"), &["<circle"]);
}

#[test]
fn plot_refuses_what_it_cannot_draw() {
    let input = "plot(3)\nplot([1], [1, 2])\nplot([])\nplot([nan])\nplot([1], file = \"a.png\")\nplot([1], title = \"a\")\nplot([1e308])";
    let phrases = [
        "a vector or a matrix",
        "a `y` for each `x`",
        "nothing to plot",
        "must end in `.svg`",
        "named `title`",
        "up to 1e300",
    ];
    assert_eq!(repl(input).failure(1, &phrases), "");
}
